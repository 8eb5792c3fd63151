"""Values that depend on themselves."""

import random

import pytest

from relmodel import InputError, Settings, UnsupportedError, check, explain, text
from relmodel.base.errors import TimeLimitError
from relmodel.base.limits import NO_DEADLINE
from relmodel.engine.equations import Equation, Problem, Solutions
from relmodel.program.expressions import Address, Invalid, Slot, op, signed, substitute
from tests.families import columns

VERDICT_ONLY = Settings(verdict_only=True)


def cycle(*computation, load="lw", store="sw"):
    """Two harts copy x to y and y to x, the first through a computation from a2 to a3."""
    threads = [
        [f"{load} a2,0(a0)", *computation, f"{store} a3,0(a1)"],
        [f"{load} a2,0(a1)", f"{store} a2,0(a0)"],
    ]
    test = columns("RISCV T", "0:a0=x; 0:a1=y; 1:a0=x; 1:a1=y;", threads, "locations [0:a2]")
    return {value for (value,) in check(text(test), "coherence").states}


def in_c(body, condition, kind="int"):
    """P0 reads t on line 4, and P1 copies whatever P0 stores in b back to it."""
    return text(
        f"C T\n{{}}\nP0({kind} *a, {kind} *b) {{\n  {kind} t = *a;\n  {body}\n}}\n"
        f"P1({kind} *a, {kind} *b) {{\n  {kind} u = *b;\n  *a = u;\n}}\n{condition}\n"
    )


def run(body, condition="exists (0:t=5)", settings=None, kind="int"):
    return check(in_c(body, condition, kind), "coherence", settings)


@pytest.mark.parametrize(
    ("computation", "values"),
    [
        (["mv a3,a2"], {0, "S1"}),
        (["addi a3,a2,1", "addi a3,a3,-1"], {0, "S1"}),
        (["addi a3,a2,1"], {0}),
        (["addi a3,a2,6", "sub a3,a3,a2"], {0, 6}),
        (["add a3,a2,a2", "addi a3,a3,-5"], {0, 5}),
        (["andi a3,a2,64", "addi a3,a3,1"], {0, 1, 65}),
        (["andi a3,a2,255"], set(range(256))),
        (["li a3,2", "sub a3,a3,a2"], {0, 1, 1 - 2**31}),
        (["mul a3,a2,a2"], {0, 1}),
        (["xori a3,a2,1"], {0}),
        (["addi a3,a2,1", "srai a3,a3,1"], {0, 1}),
        (["li a4,42", "bne a2,a4,end", "fence", "mv a3,a2", "end:"], {0, 42}),
    ],
)
def test_solutions(computation, values):
    assert cycle(*computation) == values


def test_the_width_is_that_of_the_access():
    assert cycle("li a3,2", "sub a3,a3,a2", load="lb", store="sb") == {0, 1, -127}
    assert cycle("mv a3,a2", load="lbu", store="sb") == {0, "S1"}


@pytest.mark.parametrize(
    ("body", "kind", "values"),
    [
        ("if (t > 4) if (t < 7) *b = t;", "int", {0, 5, 6}),
        ("*b = t / 2 + 3;", "int", {0, 5, 6}),
        ("*b = t % 3;", "int", {-2, -1, 0, 1, 2}),
        ("*b = 6 / (t < 2);", "int", {0}),
        ("*b = 1 << (t & 1);", "int", {0}),
        ("if (t > 2147483646) *b = t;", "int", {0, 2**31 - 1}),
        ("if (t < 3) *b = t;", "unsigned", {0, 1, 2}),
        ("*b = (t ^ 5) ^ 5;", "unsigned", {0, "S1", 5}),
    ],
)
def test_solutions_in_c(body, kind, values):
    assert set(run(body, kind=kind).states) == {(value,) for value in values}


@pytest.mark.parametrize("kind", ["char", "unsigned short", "unsigned", "long", "bool"])
def test_a_copy_is_free_in_each_type(kind):
    free = (1,) if kind == "bool" else ("S1",)
    assert set(run("*b = t;", "exists (0:t=1)", kind=kind).states) == {(0,), free}


def test_a_mere_copy_equals_no_constant_as_in_herd7():
    assert set(run("*b = t;").states) == {(0,), ("S1",)}
    assert (
        run("*b = t;").observation == run("*b = t;", settings=VERDICT_ONLY).observation == "Never"
    )


def test_any_other_free_value_meets_the_condition():
    assert set(run("*b = t + 1 - 1;").states) == {(0,), ("S1",), (5,)}
    later = run("*b = t; int v = t + 1;", r"exists (0:t=5 /\ 0:v=6)")
    assert set(later.states) == {(0, 1), ("S1", "S2"), (5, 6)}
    assert run("*b = t; int v = t + 1;", r"exists (0:t=5 /\ 0:v=7)").observation == "Never"


@pytest.mark.parametrize(
    ("body", "condition", "observation"),
    [
        ("if (t > 4) *b = t;", "exists (0:t=5)", "Sometimes"),
        ("if (t > 4) *b = t;", "exists (0:t=3)", "Never"),
        ("if (t != 5) *b = t;", "exists (0:t=5)", "Never"),
        ("*b = t; int v = t * 2;", "exists (0:v=8)", "Sometimes"),
        ("*b = t; int v = t * 2;", "exists (0:v=7)", "Never"),
    ],
)
def test_many_solutions_have_a_verdict_but_no_list(body, condition, observation):
    with pytest.raises(UnsupportedError, match="--verdict-only") as raised:
        run(body, condition)
    assert raised.value.span.line == 4
    assert run(body, condition, VERDICT_ONLY).observation == observation
    assert explain(in_c(body, condition), "coherence")


def test_only_the_values_shown_need_be_few():
    assert set(run("if (t > 4) *b = t; int v = t > 9;", "exists (0:v=1)").states) == {(0,), (1,)}
    filtered = run("*b = t; int v = t > 9;", "filter (~0:t=0) exists (0:v=1)")
    assert filtered.states == {(0,): 1, (1,): 1}


def test_an_undefined_value_in_a_solution_is_an_error():
    with pytest.raises(InputError, match="6 / 0 is undefined") as raised:
        run("*b = t & 1; int v = 6 / (t - 1);", "exists (0:v=1)")
    assert raised.value.span.line == 4


def test_but_not_in_a_forbidden_execution():
    test = in_c("*b = t & 1; int v = 6 / (t - 1);", "exists (0:v=1)")
    assert check(test, "sc").observation == "Never"
    assert explain(test, "sc")


def test_a_pointer_comes_from_thin_air():
    threads = [
        ["ld a2,0(a0)", "bne a2,a4,end", "sd a2,0(a1)", "end:"],
        ["ld a2,0(a1)", "sd a2,0(a0)"],
    ]
    init = "0:a0=x; 0:a1=y; 0:a4=z; 1:a0=x; 1:a1=y;"
    test = text(columns("RISCV T", init, threads, "exists (0:a2=z)"))
    assert set(check(test, "coherence").states) == {(0,), (Address("z"),)}


@pytest.mark.parametrize(("guard", "exhaustive"), [([], True), (["beq r0, 0, LC0"], False)])
def test_on_a_gpu_the_condition_gets_any_value_that_it_asks_for(guard, exhaustive):
    threads = [
        ["ld.weak r0, x", *guard, "st.weak y, r0", "LC0:"],
        ["ld.weak r1, y", "st.weak x, r1"],
    ]
    test = columns("PTX T", "", threads, "exists (P0:r0 == 42)")
    test = test.replace("P0 ", "P0@cta 0,gpu 0 ", 1).replace("P1 ", "P1@cta 0,gpu 0 ", 1)
    outcome = check(text(test), text('"No axioms"'))
    assert (outcome.observation, outcome.exhaustive) == ("Sometimes", exhaustive)


def test_the_time_limit_holds():
    """The cycle's solutions are the factors of a prime."""
    body = f"*b = t; long p = t >> 32; long q = t & 4294967295; int v = p * q == {2**61 - 1};"
    with pytest.raises(TimeLimitError):
        run(body, "exists (0:v=1)", Settings(timeout=0.3), "long")


@pytest.mark.parametrize("seed", range(30))
def test_random_equations_against_trying_every_value(seed):
    chance, reads = random.Random(seed), (Slot(0), Slot(1))

    def expression(depth):
        if not depth:
            return chance.choice([*reads, *reads, chance.randint(-3, 3)])
        name = chance.choice([*"+-*/%&|^<", ">>", "==", "max"])
        return op(name, expression(depth - 1), expression(chance.randrange(depth)))

    equations = tuple(Equation(x, signed(expression(chance.randint(0, 2)), 3), 3) for x in reads)
    constraints = (op("!=", chance.choice(reads), chance.randint(-4, 9)),)
    expected = set()
    for values in ((a, b) for a in range(-4, 4) for b in range(-4, 4)):
        known = dict(zip(reads, values, strict=True))
        written = tuple(substitute(x.written, known) for x in equations)
        if written == values and substitute(constraints[0], known):
            expected.add(values)
    problem = Problem(equations, constraints, reads, (3, 3), ())
    found = Solutions(problem, NO_DEADLINE).states(exhaustive=True)
    assert not any(isinstance(value, Invalid) for state in found for value in state)
    spelt_out = [[[x] if isinstance(x, int) else range(-4, 4) for x in state] for state in found]
    assert {(a, b) for first, second in spelt_out for a in first for b in second} == expected
