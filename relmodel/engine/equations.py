"""The final states that the equations of a value cycle give, found with SAT on their bits."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.limits import Deadline
from relmodel.engine.states import State, satisfies
from relmodel.program.expressions import (
    CASTS,
    SYMBOLIC,
    Address,
    Apply,
    Expr,
    Free,
    Invalid,
    Slot,
    Value,
    fold,
    op,
    subexpressions,
    substitute,
)
from relmodel.sat.bits import Base, Blaster, base_of
from relmodel.sat.circuit import Circuit
from relmodel.sat.solver import Solver

#: A byte's worth. More would not be read, and each costs a call of the solver.
MOST_LISTED = 256
#: Of a value that no cast confines. No language that leaves its integers unbounded has wider ones.
_WIDEST_TYPE = 64


class UnlistedError(UnsupportedError):
    """The states can neither be listed nor shown with S, though there is a verdict."""


class Equation(NamedTuple):
    """A read whose value, `written`, depends on that value."""

    read: Slot
    written: Expr
    #: The width that its values must fill to be called free.
    bits: int


class Problem(NamedTuple):
    """Everything is over the reads of the equations, except where it says otherwise."""

    equations: tuple[Equation, ...]
    #: The paths' conditions and the filter, none of which may be 0.
    constraints: tuple[Expr, ...]
    observed: tuple[Expr, ...]
    #: For each observed value, the width that it is shown at, or 0.
    shown_bits: tuple[int, ...]
    #: In these, Slot(i) is the i-th observed value.
    propositions: tuple[Expr, ...]

    def over_reads(self, proposition: Expr) -> Expr:
        return substitute(proposition, {Slot(i): x for i, x in enumerate(self.observed)})

    def carried(self, index: int, *, copied: bool = False) -> Slot | None:
        """Return the read that an observed value stands for, one to one or as a mere copy."""
        source, narrowest = origin(self.observed[index], copied=copied)
        for read, _, bits in self.equations:
            if source == read and narrowest >= min(bits, self.shown_bits[index] or bits):
                return read
        return None


def origin(expr: Expr, *, copied: bool) -> tuple[Expr, float]:
    """Return what is left without the casts, and their least width.

    Unless the value is to be `copied`, operations that can be undone are taken off too.
    """
    narrowest = float("inf")
    while True:
        match expr:
            case Apply(name="signed" | "unsigned", args=(inner, int(bits))):
                narrowest = min(narrowest, bits)
            case Apply(name="+" | "-" | "^" | "*", args=(inner, int(n)) | (int(n), inner)):
                if copied or (expr.name == "*" and n % 2 == 0):
                    return expr, narrowest
            case _:
                return expr, narrowest
        expr = inner


def with_names(values: Iterable[Expr]) -> State:
    """Call each value that is not settled S and a number, the same for copies of one value."""
    names: dict[Expr, Free] = {}

    def named(value: Expr) -> Value:
        if type(value) in SYMBOLIC or type(value) is Free:
            return names.setdefault(origin(value, copied=True)[0], Free(f"S{len(names) + 1}"))
        return value  # type: ignore[return-value]  # not symbolic

    return tuple(map(named, values))


def slots(*exprs: Expr) -> set[Slot]:
    return {part for part in _parts(exprs) if type(part) is Slot}


def _parts(exprs: Iterable[Expr]) -> Iterator[Expr]:
    return (part for expr in exprs for part in subexpressions(expr))


def _casts(exprs: Iterable[Expr]) -> list[tuple[str, int]]:
    casts = (x for x in _parts(exprs) if type(x) is Apply and x.name in CASTS)
    return [(x.name, x.args[1]) for x in casts]  # type: ignore[misc]  # a width is a number


def _in_its_type(equation: Equation) -> Expr:
    """Return the claim that a read is in the type that the outermost cast gives its write."""
    wide = (cast for cast in _casts([equation.written]) if cast[1] >= equation.bits)
    name, bits = next(wide, ("signed", _WIDEST_TYPE))
    return op("==", equation.read, op(name, equation.read, bits))


def _bases(exprs: Iterable[Expr]) -> list[Base]:
    """A value on a cycle may be a pointer, to anything that it could be compared with."""
    named = (x for x in _parts(exprs) if type(x) in (Address, str))
    return list(dict.fromkeys(map(base_of, named)))  # type: ignore[arg-type]  # as just tested


class Solutions:
    """A value that is undefined is never stored, and so solves no equation."""

    def __init__(self, problem: Problem, deadline: Deadline) -> None:
        self._problem = problem
        equations, observed = problem.equations, problem.observed
        self._asked = [problem.over_reads(x) for x in problem.propositions]
        everything = [
            *(x.written for x in equations),
            *problem.constraints,
            *observed,
            *self._asked,
        ]
        # The bit to spare is for unsigned types.
        width = 1 + max([_WIDEST_TYPE, *(bits for _, bits in _casts(everything))])
        self._circuit = circuit = Circuit(deadline)
        self._blaster = blaster = Blaster(circuit)
        self._reads = {
            x.read: blaster.unknown(x.read, width, _bases(everything)) for x in equations
        }
        #: Says that the reads' values are a solution. A test that is undefined rules none out.
        self._solved = blaster.every([
            *(blaster.holds(fold("==", read, written)) for read, written, _ in equations),
            *(-blaster.holds(op("not", x)) for x in problem.constraints),
        ])  # fmt: skip
        self._solver = Solver(circuit, deadline)
        self._solver.add(blaster.clauses)

    def _find(self, *literals: int) -> dict[Expr, Expr] | None:
        """Return the values of the reads in some solution."""
        solution = self._solver.solve([self._solved, *literals])
        return {x: word.value(solution) for x, word in self._reads.items()} if solution else None

    def _state(self, reads: dict[Expr, Expr]) -> State:
        """Return the state for some values of the reads, with an S where they leave it open."""
        known = dict(reads)
        return with_names([substitute(x, known) for x in self._problem.observed])

    def states(self, exhaustive: bool) -> list[State]:
        """Return every state, or else only enough to make each proposition true and false."""
        first = self._find()
        if first is None:
            return []
        self._check_defined()
        states = self._listed() if exhaustive else [self._state(first)]
        if exhaustive and Free not in {type(value) for state in states for value in state}:
            return states
        # An S is equal to nothing, so it may hide a solution's truth, or have one that none has.
        for proposition, asked in zip(self._problem.propositions, self._asked, strict=True):
            false = self._blaster.holds(op("not", asked))
            for truth, literal in ((True, -false), (False, false)):
                is_shown = any(satisfies(state, proposition) == truth for state in states)
                witness = self._find(literal)
                if witness and not is_shown:
                    states.append(self._state(witness))
                elif is_shown and not witness:
                    raise _unlisted()
        return states

    def _check_defined(self) -> None:
        used = [*self._problem.constraints, *self._problem.observed]
        if reads := self._find(self._blaster.some(self._blaster.word(x).undefined for x in used)):
            values = (substitute(x, reads) for x in used)
            raise InputError(next((x for x in values if type(x) is Invalid), "an undefined value"))

    def _listed(self) -> list[State]:
        states: list[State] = []
        observed, (listing,) = self._problem.observed, self._circuit.fresh(1).tolist()
        while reads := self._find(listing):
            if len(states) == MOST_LISTED:
                raise _unlisted()
            fixed = self._without_free(reads)
            states.append(state := self._state(fixed))
            # The next solution differs in some value that is no S.
            parts = {x: y for x, y in zip(observed, state, strict=True) if type(y) is not Free}
            self._solver.add([[-listing, *(-x for x in self._matching(parts))]])
        return states

    def _matching(self, values: Mapping[Expr, Expr]) -> list[int]:
        words = ((self._blaster.word(expr), value) for expr, value in values.items())
        return [x for word, value in words for x in word.matching(value)]  # type: ignore[arg-type]

    def _without_free(self, reads: dict[Expr, Expr]) -> dict[Expr, Expr]:
        """Leave out of a solution the observed reads that could be anything, given the others."""
        fixed, typed = dict(reads), list[int]()
        for equation in self._freeable:
            others = {read: value for read, value in fixed.items() if read != equation.read}
            in_type = self._blaster.holds(_in_its_type(equation))
            if not self._solver.solve([-self._solved, *typed, in_type, *self._matching(others)]):
                fixed = others
                typed.append(in_type)
        return fixed

    @cached_property
    def _freeable(self) -> Sequence[Equation]:
        """The equations whose reads are observed, and only in values that could be called S."""
        problem = self._problem
        hidden = slots(*(x for i, x in enumerate(problem.observed) if not problem.carried(i)))
        reads = slots(*problem.observed) - hidden
        return [equation for equation in problem.equations if equation.read in reads]


def _unlisted() -> UnlistedError:
    return UnlistedError(
        "this value depends on itself, and has too many solutions to list without being free; "
        "--verdict-only gives the verdict"
    )
