"""Gates give what `compute` gives."""

import random

import pytest

from relmodel.base.errors import TimeLimitError
from relmodel.base.limits import NO_DEADLINE, Deadline
from relmodel.program.expressions import Address, Apply, Invalid, Slot, compute, op
from relmodel.sat.bits import Blaster
from relmodel.sat.circuit import Circuit, TooLargeError
from relmodel.sat.solver import Solver

BINARY = [*"+-*/%&|^<", "<<", ">>", "<=", "==", "!=", "min", "max"]
UNKNOWNS = [Slot(0), Slot(1)]
BASES = [Address("x"), Address("y"), "text"]
NUMBERS = [0, 0, 1, -1, 2, 3, -7, 8, 100, -128, 127]
OTHERS = [*BASES, Address("x", 8), Address("x", -1)]


def expression(chance, leaves, depth):
    def operands(count):
        return [expression(chance, leaves, depth - 1) for _ in range(count)]

    if not depth or chance.random() < 0.1:
        return chance.choice(chance.choice([UNKNOWNS, UNKNOWNS, leaves]))
    name = chance.choice([*BINARY, "signed", "unsigned", "not", "and", "or", "if"])
    if name in ("signed", "unsigned"):
        return op(name, *operands(1), chance.choice([1, 3, 8, 32]))
    return op(name, *operands({"not": 1, "if": 3, "and": 3}.get(name, 2)))


def computed(expr, values):
    if type(expr) is Apply:
        return compute(expr.name, tuple(computed(arg, values) for arg in expr.args))
    return values[expr.number] if type(expr) is Slot else expr


def check(expr, inputs, width=8):
    blaster = Blaster(circuit := Circuit())
    unknowns = [blaster.unknown(x, width, BASES) for x in UNKNOWNS]
    word, solver = blaster.word(expr), Solver(circuit, NO_DEADLINE)
    exact = ([x, -x] for x in (*word.bits, *word.bases.values(), word.undefined))
    solver.add([*blaster.clauses, *exact])
    for values in inputs:
        given = [
            x for unknown, v in zip(unknowns, values, strict=True) for x in unknown.matching(v)
        ]
        solution, expected = solver.solve(given), computed(expr, values)
        assert (word.undefined in solution) == isinstance(expected, Invalid), (expr, values)
        if not isinstance(expected, Invalid):
            assert word.value(solution) == expected, (expr, values)
            assert bool(solver.solve([*given, blaster.holds(expr)])) == (expected != 0)


@pytest.mark.parametrize("name", BINARY)
def test_each_operator(name):
    values = [*range(-8, 8), *OTHERS[:3], Address("x", 4)]
    check(op(name, *UNKNOWNS), [(a, b) for a in values for b in values], width=4)


@pytest.mark.parametrize("name", ["+", "-", "*", "/", "%", "<<", ">>"])
def test_the_ends_of_64_bits(name):
    values = [-(2**63), 2**63 - 1, -1, 256, 257, Address("x", 2**63 - 1)]
    check(op(name, *UNKNOWNS), [(a, b) for a in values for b in values], width=64)


@pytest.mark.parametrize("seed", range(40))
def test_random_expressions(seed):
    chance = random.Random(seed)
    leaves = NUMBERS if seed % 2 else NUMBERS + OTHERS
    for _ in range(3):
        # Without the cast, a product of long shifts would take most of the time.
        parts = [op("signed", expression(chance, leaves, 2), 12) for _ in range(2)]
        expr = op(chance.choice(BINARY), *parts)
        check(expr, [chance.choices(leaves, k=2) for _ in range(10)])


def test_limits():
    blaster, huge = Blaster(Circuit()), UNKNOWNS[0]
    blaster.unknown(huge, 8)
    for _ in range(20):
        huge = op("<<", huge, 256)
    with pytest.raises(TooLargeError):
        blaster.word(huge)
    deadline = Deadline(1e-9)
    with deadline, pytest.raises(TimeLimitError):
        Blaster(Circuit(deadline)).word(huge)
