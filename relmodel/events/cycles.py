"""Values that depend on themselves through rf, solved for one candidate."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from relmodel.errors import UnsupportedError
from relmodel.events.skeletons import Skeleton, shown_as
from relmodel.program.expressions import (
    SYMBOLIC,
    Address,
    Apply,
    Expr,
    Free,
    Slot,
    Value,
    conjuncts,
    fold,
    subexpressions,
    substitute,
)

_TESTS = ("==", "!=", "<", "<=", "not", "and", "or")
_WIDEST_SPLIT = 8
_MOST_TRIALS = 4096

#: Constraints that are left, and the observed values, over the reads that are still unknown.
_Problem = tuple[list[Expr], list[Expr]]


def final_states(
    skeleton: Skeleton, sources: Mapping[int, int], finals: Mapping[Address, int]
) -> list[tuple[Value, ...]]:
    """Return the observed values of each solution that passes the filter."""
    test = skeleton.test
    equations, (constraints, observed) = _state_problem(skeleton, sources, finals)
    solved: dict[Expr, Expr] = {}
    for read, written in equations:
        value = substitute(written, dict(solved))
        if read in subexpressions(value):
            constraints.append(fold("==", read, value))
        else:
            solved = {x: substitute(y, {read: value}) for x, y in solved.items()} | {read: value}
    asked = [test.filter, *(condition.proposition for condition in test.conditions)]
    states: dict[tuple[Value, ...], None] = {}
    for rest, values in _solutions(_bind((constraints, observed), solved)):
        if not _satisfiable(rest):
            raise UnsupportedError("values that depend on themselves in this way", test.span)
        found = [_with_names(values)]
        if test.architecture.free_values_match:
            found += (x for _, x in _trials((rest, values), asked))  # type: ignore[misc]
        for state in found:
            known: dict[Expr, Expr] = {Slot(i): value for i, value in enumerate(state)}
            if substitute(skeleton.filter, known) != 0:
                states[tuple(state)] = None
    return list(states)


def _state_problem(
    skeleton: Skeleton, sources: Mapping[int, int], finals: Mapping[Address, int]
) -> tuple[list[tuple[Slot, Expr]], _Problem]:
    """Return each read's equation and the rest, with slots numbered across all threads."""

    def renumber(expr: Expr | None, thread: int) -> Expr:
        assert expr is not None
        slots = (part for part in subexpressions(expr) if type(part) is Slot)
        return substitute(expr, {x: Slot(skeleton.starts[thread] + x.number) for x in slots})

    def written(write: int) -> Expr:
        return renumber(skeleton.events[write].value, skeleton.thread_of(write))

    constraints = [
        renumber(c, t) for t, path in enumerate(skeleton.paths) for c in path.constraints
    ]
    observed = [
        shown_as(x, written(finals[x.place]))
        if isinstance(x.place, Address)
        else renumber(skeleton.register(x), x.thread or 0)
        for x in (skeleton.test.observed if skeleton.complete else ())
    ]
    return [(Slot(r), written(w)) for r, w in sources.items()], (constraints, observed)


def _bind(problem: _Problem, known: Mapping[Expr, Expr]) -> _Problem:
    memo = dict(known)
    constraints, observed = ([substitute(expr, memo) for expr in part] for part in problem)
    return constraints, observed


def _solutions(problem: _Problem, split: frozenset[Expr] = frozenset()) -> Iterator[_Problem]:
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
            yield from _solutions((others, observed), split)
            return
        if not form.terms and form.constant % 2**form.bits:
            return
        if binding := form.solve():
            # The equation stays, to be confirmed at its true width.
            yield from _solutions(_bind((constraints, observed), binding), split)
            return
    for constraint in constraints:
        for part in list(subexpressions(constraint))[:0:-1]:
            if part not in split and (values := _small_range(part)):
                for value in values:
                    rest, shown = _bind((constraints, observed), {part: value})
                    yield from _solutions(([*rest, fold("==", part, value)], shown), split | {part})
                return
    yield constraints, observed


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


def _trials(problem: _Problem, hints: Sequence[Expr]) -> Iterator[_Problem]:
    """Yield the solutions that give each unknown a number near one that is mentioned."""
    parts = [part for expr in (*problem[0], *problem[1]) for part in subexpressions(expr)]
    unknowns = list(dict.fromkeys(part for part in parts if type(part) is Slot))
    mentioned = [*parts, *(part for expr in hints for part in subexpressions(expr)), 0]
    numbers = {x + step for x in mentioned if type(x) is int for step in (0, 1, -1)}
    guesses = product(sorted(numbers, key=abs), repeat=len(unknowns))
    for _, guess in zip(range(_MOST_TRIALS), guesses, strict=False):
        trial = _bind(problem, dict(zip(unknowns, guess, strict=True)))
        if 0 not in trial[0]:
            yield trial


def _satisfiable(constraints: list[Expr]) -> bool:
    return any(_trials((constraints, []), ()))


def _with_names(observed: list[Expr]) -> list[Value]:
    """Call each undetermined value S and a number, the same for equal ones."""
    names: dict[Expr, Free] = {}
    state: list[Value] = []
    for expr in observed:
        value = expr
        while type(value) is Apply and value.name in ("signed", "unsigned"):
            value = value.args[0]
        if type(value) in SYMBOLIC:
            value = names.setdefault(value, Free(f"S{len(names) + 1}"))
        state.append(value)  # type: ignore[arg-type]  # no longer symbolic
    return state
