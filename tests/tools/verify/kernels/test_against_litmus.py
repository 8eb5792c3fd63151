"""Random programs, as kernels and as litmus tests. The two share the model and no search."""

import itertools
import os
import random
from functools import cache

import pytest

import relmodel
from relmodel.base import files
from relmodel.base.source import Source
from tests.tools.verify.kernels import run

SEEDS = range(*map(int, os.environ.get("RELMODEL_SEEDS", "0:12").split(":")))
#: Edits of ptx.cat. The first changes nothing.
CHANGES = [
    ("", ""),
    ("(rf & morally-strong | rmw)+", "rf & morally-strong"),
    ("release-acquire | sync_fence", "release-acquire"),
    ("empty rmw & (fr & morally-strong ; co & morally-strong) | torn", "empty torn"),
    ("acyclic po | sync_fence", "acyclic po | sync_fence | rf"),
]


@cache
def changed_model(old, new):
    text = files.read(files.bundled("cat") / "ptx.cat").text
    assert old in text
    return relmodel.load_model(Source("changed.cat", text.replace(old, new)))


def instruction(chance, result, loaded):
    """Return an instruction with `{}` for its address."""
    scope = chance.choice(["cta", "cluster", "gpu", "gpu", "gpu", "sys"])
    value, expected = chance.choice([*loaded, "1", "2"]), chance.choice([*loaded, "0", "1"])
    order = chance.choice(["relaxed", "acquire", "release", "acq_rel"])
    load = chance.choice(["weak", f"relaxed.{scope}", f"relaxed.{scope}", f"acquire.{scope}"])
    return chance.choice([
        *[f"ld.{load}.u32 {result}, {{}}"] * 3,
        *[f"st.{load.replace('acquire', 'release')}.u32 {{}}, {value}"] * 3,
        f"atom.{order}.{scope}.{chance.choice(['add', 'exch'])}.u32 {result}, {{}}, {value}",
        f"atom.{order}.{scope}.cas.u32 {result}, {{}}, {expected}, {value}",
        f"red.{chance.choice(['relaxed', 'release'])}.{scope}.add.u32 {{}}, {value}",
        *[f"fence.{chance.choice(['sc', 'sc', 'acq_rel', 'acquire', 'release'])}.{scope}"] * 2,
    ])  # fmt: skip


def thread_code(chance, thread, length, has_barrier):
    """Return a thread's litmus lines, its PTX lines, and the registers that it loads."""
    column, body, loaded = [], [], []
    barrier = chance.randrange(length + 1) if has_barrier else None
    for i in range(length + 1):
        if i == barrier:
            column.append("bar.cta.sync 0")
            body.append("barrier.sync 0;")
        if i == length:
            break
        text, place, label = instruction(chance, f"r{i}", loaded), chance.choice("xy"), ""
        if loaded and chance.random() < 0.4:
            tested, skipping, label = chance.choice(loaded), chance.randrange(2), f"L{thread}{i}"
            column.append(f"beq {tested}, {skipping}, {label}")
            body.append(f"setp.eq.u32 p1, {tested}, {skipping}; @p1 bra {label};")
        column += [text.format(place).replace(".u32", ""), *[f"{label}:"] * bool(label)]
        body += [text.format(f"[{place}]") + ";", *[f"{label}:"] * bool(label)]
        loaded += [f"r{i}"] * text.startswith(("ld", "atom"))
    return column, body, loaded


def as_litmus(places, columns, registers):
    heading = [f"P{i}@cta {x // 2}, cluster {x // 4}, gpu 0" for i, x in enumerate(places)]
    rows = [heading, *itertools.zip_longest(*columns, fillvalue="")]
    shown = " /\\ ".join(f"P{thread}:{name} == 0" for thread, name in registers) or "x == 0"
    lines = ["PTX t", "{ x=0; y=0; }", *(" | ".join(row) + " ;" for row in rows)]
    return Source("t.litmus", "\n".join([*lines, f"exists ({shown})"]))


def as_kernel(places, bodies, wanted):
    """Each thread counts itself in if it read what is wanted, and the last of them traps."""
    lines = ["mov.b32 r0, 0; mov.b32 r1, 0; mov.b32 r2, 0; mov.b32 r3, 0; mad.lo.u32 r8, b, 2, t;"]
    for thread, (place, body) in enumerate(zip(places, bodies, strict=True)):
        lines += [f"setp.ne.u32 p1, r8, {place}; @p1 bra NEXT{thread};", *body]
        own = ((name, value) for (owner, name), value in wanted.items() if owner == thread)
        lines += [f"setp.ne.u32 p1, {name}, {value}; @p1 ret;" for name, value in own]
        lines.append(f"atom.add.u32 r9, [x+64], 1; setp.eq.u32 p1, r9, {len(bodies) - 1};")
        lines.append(f"@p1 trap; ret; NEXT{thread}:")
    return "\n".join(lines)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_same_races_and_outcomes(seed):
    chance = random.Random(seed)
    model = changed_model(*chance.choice([CHANGES[0], chance.choice(CHANGES)]))
    # Blocks have two threads, and clusters two blocks.
    places, has_barrier = sorted(chance.sample(range(5), chance.randint(2, 4))), seed % 3 == 0
    columns, bodies, registers = [], [], []
    for thread in range(len(places)):
        length = chance.randint(2, 6 - len(places))
        column, body, loaded = thread_code(chance, thread, length, has_barrier)
        columns.append(column)
        bodies.append(body)
        registers += [(thread, name) for name in loaded]
    outcome = relmodel.check(as_litmus(places, columns, registers), model)
    labels = [tuple(label.split(":")) for label in outcome.labels if ":" in label]
    states = sorted({state[: len(labels)] for state in outcome.states})
    # Half the time it is a state that is allowed, and else a mixture of those that is not.
    mixtures = itertools.product(*(sorted(set(values)) for values in zip(*states, strict=True)))
    forbidden = [x for x in itertools.islice(mixtures, 2000) if x not in states]
    state = chance.choice(forbidden if forbidden and seed % 2 else states)
    wanted = {(int(thread), name): x for (thread, name), x in zip(labels, state, strict=True)}
    kernel = as_kernel(places, bodies, wanted)
    for kind, expected in (("race", bool(outcome.flags)), ("assertion", state in states)):
        found = run(kernel, grid=4, block=2, cluster="2", find=kind, model=model)
        assert found.verdict == ("faulty" if expected else "ok")
