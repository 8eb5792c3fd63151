"""Solving the equations of values that depend on themselves."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from relmodel.program.expressions import (
    SYMBOLIC,
    Apply,
    Expr,
    Slot,
    conjuncts,
    fold,
    subexpressions,
    substitute,
)

_TESTS = ("==", "!=", "<", "<=", "not", "and", "or")
_LOW_TO_HIGH = ("+", "-", "*", "&", "|", "^", "signed", "unsigned")
_BITS, _MOST_ROOTS = 64, 64
_WIDEST_SPLIT = 8
_MOST_TRIALS = 4096

#: Constraints that are left, and the observed values, over the reads that are still unknown.
Problem = tuple[list[Expr], list[Expr]]


def bind(problem: Problem, known: Mapping[Expr, Expr]) -> Problem:
    memo = dict(known)
    constraints, observed = ([substitute(expr, memo) for expr in part] for part in problem)
    return constraints, observed


def solutions(problem: Problem, split: frozenset[Expr] = frozenset()) -> Iterator[Problem]:
    """Solve linear equations, and split on the small-ranged parts of the others."""
    constraints = [y for x in problem[0] for y in conjuncts(_plain(x))]
    if 0 in constraints:
        return
    constraints = [x for x in constraints if type(x) in SYMBOLIC]
    observed = problem[1]
    for i, constraint in enumerate(constraints):
        if type(constraint) is not Apply or constraint.name != "==":
            continue
        form = _Linear(fold("-", *constraint.args))
        others = constraints[:i] + constraints[i + 1 :]
        if not form.terms and not form.constant:
            yield from solutions((others, observed), split)
            return
        if not form.terms and form.constant % 2**form.bits:
            return
        if binding := form.solve():
            # The equation stays, to be confirmed at its true width.
            yield from solutions(bind((constraints, observed), binding), split)
            return
    for constraint in constraints:
        for part in list(subexpressions(constraint))[:0:-1]:
            if part not in split and (values := _small_range(part)):
                for value in values:
                    rest, shown = bind((constraints, observed), {part: value})
                    yield from solutions(([*rest, fold("==", part, value)], shown), split | {part})
                return
    for constraint in constraints:
        if (roots := _roots(constraint)) is not None:
            for binding in roots:
                yield from solutions(bind((constraints, observed), binding), split)
            return
    yield constraints, observed


def _carries_upward(expr: Expr) -> bool:
    """Whether the low bits of a value depend on the low bits of its unknowns alone."""
    return all(
        type(part) in (int, Slot)
        or (type(part) is Apply and part.name in _LOW_TO_HIGH)
        or (type(part) is Apply and part.name == "<<" and type(part.args[1]) is int)
        for part in subexpressions(expr)
    )


def _roots(constraint: Expr) -> list[dict[Expr, Expr]] | None:
    """Solve an equation in one unknown bit by bit, unless it has too many solutions."""
    if type(constraint) is not Apply or constraint.name != "==":
        return None
    excess = fold("-", *constraint.args)
    unknowns = [part for part in subexpressions(excess) if type(part) is Slot]
    if len(unknowns) != 1 or not _carries_upward(excess):
        return None
    roots = [0]
    for bit in range(_BITS):
        longer = [low | high for low in roots for high in (0, 1 << bit)]
        errors = (substitute(excess, {unknowns[0]: x}) for x in longer)
        roots = [
            x for x, e in zip(longer, errors, strict=True) if fold("unsigned", e, bit + 1) == 0
        ]
        if len(roots) > _MOST_ROOTS:
            return None
    # The caller checks the whole equation, which tells which reading of the top bit is meant.
    return [{unknowns[0]: y} for x in roots for y in {x, fold("signed", x, _BITS)}]


def _plain(constraint: Expr) -> Expr:
    """Rewrite `test == 1` as the test, and `test == 0` as its opposite."""
    match constraint:
        case Apply(name="==", args=(Apply(name=name) as test, 0 | 1 as truth)) if name in _TESTS:
            return _plain(test if truth else fold("not", test))
    return constraint


def _small_range(expr: Expr) -> list[int]:
    if type(expr) is not Apply:
        return []
    if expr.name in _TESTS:
        return [0, 1]
    for mask in expr.args if expr.name == "&" else ():
        if type(mask) is int and mask > 0 and mask.bit_count() <= _WIDEST_SPLIT:
            bits = [(0, 1 << i) for i in range(mask.bit_length()) if mask >> i & 1]
            return [sum(picks) for picks in product(*bits)]
    return []


class _Linear:
    """An expression as a sum of multiples, modulo the narrowest width that it passes through."""

    def __init__(self, expr: Expr) -> None:
        self.constant, self.bits = 0, 64
        self._sum: Counter[Expr] = Counter()
        self._add(expr, 1)
        self.terms = {term: times for term, times in self._sum.items() if times}

    def _add(self, expr: Expr, times: int) -> None:
        match expr:
            case int():
                self.constant += times * expr
            case Apply(name="+" | "-", args=(a, b)):
                self._add(a, times)
                self._add(b, times if expr.name == "+" else -times)
            case Apply(name="*", args=(a, int(factor)) | (int(factor), a)):
                self._add(a, times * factor)
            case Apply(name="signed" | "unsigned", args=(a, int(bits))):
                self.bits = min(self.bits, bits)
                self._add(a, times)
            case _:
                self._sum[expr] += times

    def solve(self) -> dict[Expr, Expr] | None:
        """Return a value for one unknown that makes the sum 0."""
        for unknown, times in self.terms.items():
            others = {term: n for term, n in self.terms.items() if term != unknown}
            if type(unknown) is not Slot or abs(times) != 1:
                continue
            if not any(unknown in subexpressions(term) for term in others):
                value: Expr = -times * self.constant
                for term, n in others.items():
                    value = fold("+", value, fold("*", term, -times * n))
                return {unknown: value}
        return None


def trials(problem: Problem, hints: Sequence[Expr]) -> Iterator[Problem]:
    """Yield the solutions that give each unknown a number near one that is mentioned."""
    parts = [part for expr in (*problem[0], *problem[1]) for part in subexpressions(expr)]
    unknowns = list(dict.fromkeys(part for part in parts if type(part) is Slot))
    mentioned = [*parts, *(part for expr in hints for part in subexpressions(expr)), 0]
    numbers = {x + step for x in mentioned if type(x) is int for step in (0, 1, -1)}
    guesses = product(sorted(numbers, key=abs), repeat=len(unknowns))
    for _, guess in zip(range(_MOST_TRIALS), guesses, strict=False):
        trial = bind(problem, dict(zip(unknowns, guess, strict=True)))
        if 0 not in trial[0]:
            yield trial


def satisfiable(constraints: list[Expr]) -> bool:
    """Whether unknowns that are left can be said to be free: many values meet the constraints."""
    unsolved = [x for x in constraints if type(x) is Apply and x.name == "=="]
    if not all(_carries_upward(fold("-", *x.args)) for x in unsolved):
        return False
    return any(trials((constraints, []), ()))
