"""Accesses of mixed sizes."""

import os
from collections import Counter
from functools import cache
from random import Random

import pytest

import relmodel
from relmodel import Address, InputError, Settings, UnsupportedError, check, text
from tests.engine.test_properties import force
from tests.families import columns
from tests.naive.machine import Machine, Place
from tests.tools.plan.solving import assert_agrees

SEEDS = range(*map(int, os.environ.get("RELMODEL_SEEDS", "0:12").split(":")))
LETTERS = {1: "b", 2: "h", 4: "w", 8: "d"}
#: x is one variable of 64 bits, and y is two of 32.
BASES = {"x": "s2", "y": "s3"}


def random_thread(random):
    code, loaded = [], []
    for _ in range(random.randint(2, 3)):
        if loaded and random.random() < 0.3:
            code.append(("skip", random.choice(loaded)))
        kind = random.choice(["load"] * 4 + ["store"] * 4 + ["add", "fence"])
        size = random.choice([4, 8] if kind == "add" else [1, 2, 4, 4, 8])
        offset = random.choice(range(0, 8, size)[:3])
        may_move = loaded and offset + size < 8 and random.random() < 0.3
        place = Place(random.choice("xxy"), offset, size, loaded[-1] if may_move else None)
        value = loaded[-1] if loaded and random.random() < 0.4 else random.getrandbits(63)
        register = f"a{len(loaded)}"
        operands = {"load": [register], "store": [value], "add": [register, value]}
        code.append((kind, *operands[kind], place) if kind in operands else (kind,))
        loaded += [register] * (kind in ("load", "add"))
    return code


def assembly(code):
    for number, (kind, *operands) in enumerate(code):
        yield f"L{number}:"
        if kind in ("fence", "skip"):
            yield f"beqz {operands[0]},L{number + 2}" if operands else "fence"
            continue
        variable, offset, size, index = operands[-1]
        yield f"addi t0,{BASES[variable]},{offset}"
        if index:
            yield from [f"andi t1,{index},1", f"slli t1,t1,{size // 2}", "add t0,t0,t1"]
        if kind != "load":
            yield f"{'mv' if type(operands[-2]) is str else 'li'} t2,{operands[-2]}"
        yield {
            "load": f"l{LETTERS[size]} {operands[0]},0(t0)",
            "store": f"s{LETTERS[size]} t2,0(t0)",
            "add": f"amoadd.{LETTERS[size]} {operands[0]},t2,(t0)",
        }[kind]
    yield f"L{len(code)}:"


def numbers(memory):
    parts = memory["x"], memory["y"][:4], memory["y"][4:]
    return [int.from_bytes(part, "little") for part in parts]


@cache
def case(seed, model):
    """Return a test, and the number of the machine's executions that end in each state."""
    random = Random(seed)
    code = [random_thread(random) for _ in range(random.choice([2, 2, 3]))]
    initial = {"x": random.choice([bytes(8), random.randbytes(8)]), "y": random.randbytes(8)}
    shown = [(i, f"a{k}") for i in range(len(code)) for k in range(3)]
    expected = Counter(
        (*(registers[i].get(name, 0) for i, name in shown), *numbers(memory))
        for registers, memory in Machine(initial, code, model == "tso").executions()
    )
    init = "uint64_t x={}; uint32_t y[2]={{{},{}}};".format(*numbers(initial))
    init += "".join(f"{i}:s2=x; {i}:s3=y;" for i in range(len(code)))
    init += "".join(f"int64_t {i}:{name};" for i, name in shown)
    places, wanted = "; ".join(f"{i}:{name}" for i, name in shown), min(expected)
    final = f"locations [{places}; y] exists x={wanted[-3]} /\\ 1:a0={wanted[3]}"
    return columns("RISCV T", init, [list(assembly(x)) for x in code], final), expected


@pytest.mark.parametrize("path", ["default", "merged", "pruned", "merged-propagated"])
@pytest.mark.parametrize("seed", SEEDS)
def test_random_programs_agree_with_a_machine_of_bytes(seed, path, monkeypatch):
    name = ("sc", "tso")[seed % 2]
    source, expected = case(seed, name)
    force(path, monkeypatch)
    model = relmodel.load_model(name, variants=["mixed"] * (seed % 3 == 0))
    outcome = check(text(source), model)
    assert outcome.states == expected, source
    quick = check(text(source), model, Settings(verdict_only=True))
    assert quick.observation == outcome.observation, source


def run(architecture, init, threads, final, model=None, **options):
    source = columns(f"{architecture} T", init, [x.split(";") for x in threads], final)
    return check(text(source), relmodel.load_model(model, **options))


def riscv(threads, final, init="uint64_t x;", model=None, **options):
    init += "".join(f"{i}:s2=x; {i}:s3=y; {i}:t0=-1;" for i in range(len(threads)))
    return run("RISCV", init, threads, final, model, **options)


def cells(init, code, **options):
    source = text(columns("RISCV T", f"{init} 0:s2=x; 0:s3=y;", [code.split(";")], ""))
    (test,) = relmodel.load_tests(source, model=relmodel.load_model(**options))
    return {str(cell): size for cell, size in test.cells.items()}


def test_only_what_overlaps_is_cut_and_only_where_it_must_be():
    code = "sd t0,0(s2); lb a0,1(s2); sd t0,0(s3)"
    assert cells("uint64_t x; uint64_t y;", code) == {"x": 1, "x+1": 1, "x+2": 6}
    assert cells("uint64_t x;", "sd t0,0(s2); sw t0,0(s3)") == {}


@pytest.mark.parametrize(
    ("code", "machsize", "size"),
    [("ld a0,0(s2)", [], 4), ("lh a0,0(s2)", [], 2), ("ld a0,0(s2)", ["machsize:byte"], 1)],
)
def test_the_variant_cuts_to_herd7s_size(code, machsize, size):
    found = cells("uint64_t x;", code, variants=["mixed", *machsize])
    assert list(found.values()) == [size] * (8 // size)


def test_machsize_is_an_option_and_a_key(cli, tmp_path):
    test, conf = tmp_path / "t.litmus", tmp_path / "m.cfg"
    test.write_text(columns("X86_64 T", "", [["movl $1,(x)"], ["movl $2,(x)"]], "exists x=1"))
    conf.write_text("variant mixed\nmachsize byte\n")
    # This model orders the writes of each piece, and does not tie the pieces together.
    options = ["-m", "coherence", "-skipcheck", "no-tearing", "-conf", str(conf), str(test)]
    assert "Sometimes 8 8" in cli(*options).out
    assert "Sometimes 2 2" in cli(*options, "-machsize", "auto").out
    assert "machsize is 8 bytes" in cli(*options, "-machsize", "quad").err
    assert "expected auto, byte" in cli(*options, "-machsize", "bit").err


def test_no_model_sees_a_torn_access():
    outcome = riscv(["sd t0,0(s2)", "ld a0,0(s2); lb a1,7(s2)"], "locations [1:a0; x]",
                    "int64_t x; int64_t 1:a0;", text("let pieces = sm"))  # fmt: skip
    assert outcome.states == {(0, -1): 2, (-1, -1): 2}


def test_a_model_without_sm_is_refused_unless_pieces_are_asked_for():
    code = ["sd t0,0(s2)", "lb a0,7(s2)"]
    with pytest.raises(UnsupportedError, match="does not use 'sm'"):
        riscv(code, "", model="coherence")
    assert riscv(code, "", model="coherence", variants=["mixed"]).states


def test_clingo_agrees():
    threads = [["li t0,-1", "amoadd.d a0,t0,(s2)"], ["li t0,5", "sh t0,2(s2)", "lw a0,0(s2)"]]
    source = columns("RISCV T", "uint64_t x; 0:s2=x; 1:s2=x;", threads, "locations [x; 1:a0]")
    assert_agrees(text(source), "rvwmo")


@pytest.mark.parametrize(("offset", "observation"), [(0, "Never"), (1, "Sometimes")])
def test_riscv_makes_only_aligned_accesses_atomic(offset, observation):
    reader = f"lb a0,{offset + 1}(s2); fence r,r; lb a1,{offset}(s2)"
    outcome = riscv([f"sh t0,{offset}(s2)", reader], r"exists 1:a0=-1 /\ 1:a1=0")
    assert outcome.observation == observation


def test_riscv_reserves_all_that_lr_reads():
    threads = [f"lr.d a0,(s2); addi s2,s2,{offset}; sc.w a1,t0,(s2)" for offset in (0, 4)]
    final = r"filter 0:a1=0 /\ 1:a1=0 locations [0:a0; 1:a0]"
    outcome = riscv(threads, final, "uint64_t x; uint64_t 0:a0; uint64_t 1:a0;")
    assert set(outcome.states) == {(0, 0xFFFFFFFF), (0xFFFFFFFF << 32, 0)}


@pytest.mark.parametrize(
    ("between", "observation"),
    [("nop", "Sometimes"), ("lwsync", "Never"), ("xor r5,r3,r3; add r2,r2,r5", "Never")],
)
def test_a_write_reaches_a_power_thread_whole(between, observation):
    threads = ["li r1,0x101; sth r1,0(r2)", f"lbz r3,1(r2); {between}; lbz r4,0(r2)"]
    outcome = run("PPC", "uint16_t x; 0:r2=x; 1:r2=x;", threads, r"exists 1:r3=1 /\ 1:r4=0")
    assert outcome.observation == observation


def test_power_threads_may_see_halves_in_different_orders():
    threads = ["li r1,1; stb r1,0(r2)", "li r1,1; stb r1,1(r2)", "lhz r3,0(r2)", "lhz r3,0(r2)"]
    init = "uint16_t x;" + "".join(f"{i}:r2=x;" for i in range(4))
    final = r"exists 2:r3=1 /\ 3:r3=0x100"
    assert run("PPC", init, threads, final).observation == "Sometimes"
    assert run("PPC", init, threads, final, "tso").observation == "Never"


@pytest.mark.parametrize(("load", "observation"), [("LDP", "Sometimes"), ("LDXP", "Never")])
def test_a_pair_on_128_bits(load, observation):
    threads = ["LDXP X4,X5,[X2]; STXP W6,X0,X0,[X2]", f"{load} X4,X5,[X2]"]
    arguments = "AArch64", "__uint128_t x; 0:X0=1; 0:X2=x; 1:X2=x;", threads
    assert run(*arguments, r"exists 1:X4=1 /\ 1:X5=0").observation == observation
    assert set(run(*arguments, "locations [x]").states) == {(0,), (1 << 64 | 1,)}


def test_an_exclusive_store_of_another_size_fails():
    outcome = run("AArch64", "0:X2=x;", ["LDXRH W1,[X2]; STXR W4,W3,[X2]"], "forall 0:X4=1")
    assert outcome.observation == "Always"


def test_a_spin_on_half_of_a_word():
    threads = ["sw t0,0(s3); fence w,w; sd t0,0(s2)"]
    threads += ["L: lw a0,4(s2); beqz a0,L; fence r,r; lw a1,0(s3)"]
    assert riscv(threads, "forall 1:a1=-1").observation == "Always"


def test_a_pointer_leads_to_a_variable_that_is_cut():
    threads = ["sd s3,0(s2); sb t0,1(s3)", "ld a0,0(s2); lw a1,0(a0)"]
    outcome = riscv(threads, "locations [1:a0; 1:a1]", "int *x=z; int z=0x10002;")
    y, z = Address("y"), Address("z")
    assert set(outcome.states) == {(z, 0x10002), (y, 0), (y, 0xFF00)}


def test_a_value_that_goes_round_through_pieces():
    threads = ["lhu a0,0(s2); andi a0,a0,0x100; sh a0,0(s3)", "lbu a0,1(s3); sb a0,1(s2)"]
    model = text('include "coherence.cat"\nlet pieces = sm')
    outcome = riscv(threads, "locations [x]", "uint16_t x; uint16_t y;", model)
    assert set(outcome.states) == {(0,), (0x100,)}


@pytest.mark.parametrize(
    ("architecture", "code", "kind", "words"),
    [
        ("RISCV", "sw t0,0(a0); ld a1,0(a0)", InputError, r"x\+4 is outside the variable"),
        (
            "RISCV",
            "lb t0,0(a0); addi a0,a0,2; amoadd.w a1,t0,(a0)",
            UnsupportedError,
            "misaligned atomic",
        ),
        ("RISCV", "sw a0,0(a0); sb t0,1(a0); lw a1,0(a0); beqz a1,L; L:", InputError, "cannot"),
        ("AArch64", "STR W0,[X10]; LDRH W0,[X10,#1]", UnsupportedError, "misaligned"),
        ("ARM", "STR R0,[R10]; LDRB R0,[R10]", UnsupportedError, "mixed-size"),
    ],
)
def test_refusals(architecture, code, kind, words):
    register = {"RISCV": "a0", "AArch64": "X10", "ARM": "R10"}[architecture]
    with pytest.raises(kind, match=words):
        run(architecture, f"int x; 0:{register}=x;", [code], "locations [x]")


def test_an_overlap_in_a_late_turn_of_a_loop_is_refused():
    code = "li a2,0; L: add a3,s2,a2; sw t0,0(a3); addi a2,a2,4; lw a0,0(s3); beqz a0,L"
    source = columns("RISCV T", "int x[8]; 0:s2=x; 0:s3=y; 1:s2=x;",
                     [code.split(";"), ["lb a0,17(s2)"]], "")  # fmt: skip
    assert check(text(source), settings=Settings(unroll=2)).cut_loops
    with pytest.raises(UnsupportedError, match="mixed-size"):
        check(text(source), settings=Settings(unroll=5))


@pytest.mark.parametrize(
    ("architecture", "init", "code"),
    [("X86_64", "", "ret; movl $1,(x)"), ("AArch64", "0:X1=x; 0:X0=1;", "RET; STR W0,[X1]")],
)
def test_under_telechat_a_return_ends_the_thread(architecture, init, code):
    assert run(architecture, init, [code], "exists x=1", variants=["telechat"]).states == {(0,): 1}
