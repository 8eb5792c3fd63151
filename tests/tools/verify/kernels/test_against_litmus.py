"""Random programs, as kernels and as litmus tests. The two share the model and no search."""

import os
import random

import pytest

import relmodel
from relmodel.base.source import Source
from tests.tools.verify.kernels import run

SEEDS = range(*map(int, os.environ.get("RELMODEL_SEEDS", "0:12").split(":")))


def instruction(chance, result, loaded):
    """Return an instruction with `{}` for its address, and whether it loads."""
    scope = chance.choice(["cta", "gpu", "gpu"])
    value = chance.choice([*loaded, "1", "2"])
    order = chance.choice(["relaxed", "acquire", "release", "acq_rel"])
    update = chance.choice(["add", "exch"])
    load = chance.choice(["weak", f"relaxed.{scope}", f"relaxed.{scope}", f"acquire.{scope}"])
    return chance.choice([
        *[(f"ld.{load}.u32 {result}, {{}}", True)] * 2,
        *[(f"st.{load.replace('acquire', 'release')}.u32 {{}}, {value}", False)] * 2,
        (f"atom.{order}.{scope}.{update}.u32 {result}, {{}}, {value}", True),
        (f"fence.{chance.choice(['sc', 'acq_rel'])}.{scope}", False),
    ])  # fmt: skip


def program(chance, threads):
    """Return each thread's litmus lines and PTX lines, and the registers that are loaded."""
    columns, bodies, registers = [], [], []
    for thread in range(threads):
        column, body, loaded = [], [], []
        for i in range(chance.choice((2, 3))):
            text, loads = instruction(chance, f"r{i}", loaded)
            place = chance.choice("xy")
            column.append(text.format(place).replace(".u32", ""))
            body.append(text.format(f"[{place}]") + ";")
            if loads and chance.random() < 0.3:
                skipping = chance.choice((0, 1))
                column.append(f"beq r{i}, {skipping}, END{thread}")
                body.append(f"setp.eq.u32 p1, r{i}, {skipping}; @p1 bra END{thread};")
            loaded += [f"r{i}"] * loads
        columns.append([*column, f"END{thread}:"])
        bodies.append([*body, f"END{thread}:"])
        registers += [(thread, name) for name in loaded]
    return columns, bodies, registers


def as_kernel(bodies, wanted):
    """Each thread counts itself in if it read what is wanted, and the last of them traps."""
    lines = ["mov.b32 r0, 0; mov.b32 r1, 0; mov.b32 r2, 0; mad.lo.u32 r8, b, 2, t;"]
    for thread, body in enumerate(bodies):
        lines += [f"setp.ne.u32 p1, r8, {thread}; @p1 bra NEXT{thread};", *body]
        own = ((name, value) for (owner, name), value in wanted.items() if owner == thread)
        lines += [f"setp.ne.u32 p1, {name}, {value}; @p1 ret;" for name, value in own]
        lines.append(
            f"atom.add.u32 r9, [x+64], 1; setp.eq.u32 p1, r9, {len(bodies) - 1}; @p1 trap;"
        )
        lines.append(f"ret; NEXT{thread}:")
    return "\n".join(lines)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_same_races_and_outcomes(seed):
    chance = random.Random(seed)
    columns, bodies, registers = program(chance, 3)
    rows = [[own[i] if i < len(own) else "" for own in columns] for i in range(7)]
    shown = " /\\ ".join(f"P{thread}:{name} == 0" for thread, name in registers) or "x == 0"
    heading = " | ".join(f"P{i}@cta {i // 2}, gpu 0" for i in range(3))
    lines = ["PTX t", "{ x=0; y=0; }", f"{heading} ;", *(" | ".join(row) + " ;" for row in rows)]
    outcome = relmodel.check(Source("t.litmus", "\n".join([*lines, f"exists ({shown})"])))
    places = [tuple(label.split(":")) for label in outcome.labels if ":" in label]
    states = sorted({state[: len(places)] for state in outcome.states})
    # Half the time it is a state that is allowed, and else a neighbour of one.
    state = list(chance.choice(states))
    if state and seed % 2:
        state[chance.randrange(len(state))] = chance.randrange(3)
    wanted = {(int(thread), name): x for (thread, name), x in zip(places, state, strict=True)}
    for kind, expected in (("race", bool(outcome.flags)), ("assertion", tuple(state) in states)):
        found = run(as_kernel(bodies, wanted), grid=2, block=2, find=kind)
        assert found.verdict == ("faulty" if expected else "ok")
