"""The values in many candidates at once.

An expression's spread maps each value that it takes to the candidates in which it takes it. Those
are a bit mask when candidates are evaluated, and a literal when they are left to the SAT solver.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

from relmodel.events.skeletons import Skeleton, shown_as
from relmodel.program.expressions import Address, Apply, Expr, Invalid, Slot, Value, compute

Spread = dict[Value, int]


@lru_cache(maxsize=1 << 12, typed=True)
def _computed(name: str, value: Value, constant: int) -> Value:
    return compute(name, (value, constant))


class Logic(NamedTuple):
    true: int
    false: int
    both: Callable[[int, int], int]
    either: Callable[[int, int], int]
    #: Further values of a spread are left unknown, which can only let more candidates through.
    most_values: float = float("inf")


class Valuation:
    """A candidate in which values depend on themselves is in no entry of their spreads.

    `picks` says where each source is chosen: those of `sources` in order, then those of `finals`.
    """

    def __init__(self, skeleton: Skeleton, picks: Sequence[int], logic: Logic) -> None:
        self._skeleton, self.logic = skeleton, logic
        remaining = iter(picks)
        self.sources = {
            r: list(zip(x, remaining, strict=False)) for r, x in skeleton.sources.items()
        }
        self.finals = {a: list(zip(x, remaining, strict=False)) for a, x in skeleton.finals.items()}
        self._reads: dict[int, Spread] = {}
        self._memo: dict[tuple[int, Expr], Spread] = {}
        #: The candidates in which every read has a value.
        self.determined = logic.true
        self._propagate()

    def _propagate(self) -> None:
        logic, reads, events = self.logic, self._reads, self._skeleton.events
        computed = []
        for read, sources in self.sources.items():
            reads[read] = {}
            for write, _ in sources:
                if type(events[write].value) in (Slot, Apply):
                    computed.append(read)
                    break
            else:
                reads[read] = self._merge(sources)
        for _ in computed:
            before = [reads[read] for read in computed]
            for read in computed:
                self._memo.clear()
                reads[read] = self._merge(self.sources[read])
            known = (reduce(logic.either, reads[x].values(), logic.false) for x in computed)
            self.determined = reduce(logic.both, known)
            if self.determined == logic.true or before == [reads[read] for read in computed]:
                break
        self._memo.clear()

    def _merge(self, sources: list[tuple[int, int]]) -> Spread:
        _, false, both, either, most = self.logic
        events = self._skeleton.events
        # As a rule the sources write distinct numbers.
        spread: Spread = {
            x: picked for write, picked in sources if type(x := events[write].value) is int
        }
        if len(spread) == len(sources):
            return spread
        spread = {}
        for write, picked in sources:
            if picked != false:
                for value, holds in self.written(write).items():
                    if (where := both(picked, holds)) == false:
                        continue
                    if value in spread:
                        spread[value] = either(spread[value], where)
                    elif len(spread) < most:
                        spread[value] = where
        return spread

    def written(self, write: int) -> Spread:
        skeleton = self._skeleton
        value = skeleton.events[write].value
        assert value is not None
        if type(value) is int:
            return {value: self.logic.true}
        return self._spread(value, skeleton.starts[skeleton.thread_of(write)])

    def of_event(self, number: int) -> Spread:
        """Return the value of a plain read or write. As in herd7, an update has none."""
        event = self._skeleton.events[number]
        if event.reads == (event.value is not None):
            return {x: self.logic.true for name, x in event.keys if name == "value"}  # type: ignore[misc]
        return self._reads[number] if event.reads else self.written(number)

    def _spread(self, expr: Expr, start: int) -> Spread:
        """`start` is the first event of the expression's thread, or -1 for a proposition."""
        if type(expr) is Slot:
            return self.observed(expr.number) if start < 0 else self._reads[start + expr.number]
        if type(expr) is not Apply:
            return {expr: self.logic.true}  # type: ignore[dict-item]  # registers are gone
        spread = self._memo.get((start, expr))
        if spread is None:
            name, args = expr.name, expr.args
            if len(args) == 2 and type(args[1]) is int:
                spread = self._with_constant(name, self._spread(args[0], start), args[1])
            elif name in ("and", "or"):
                spreads = [self._spread(arg, start) for arg in args]
                spread = reduce(lambda a, b: self._apply(name, [a, b]), spreads)
            else:
                spread = self._apply(name, [self._spread(arg, start) for arg in args])
            self._memo[start, expr] = spread
        return spread

    def _with_constant(self, name: str, operand: Spread, constant: int) -> Spread:
        """Most operators are casts, which as a rule leave the values distinct."""
        spread = {_computed(name, value, constant): where for value, where in operand.items()}
        if len(spread) == len(operand):
            return spread
        return self._apply(name, [operand, {constant: self.logic.true}])

    def _apply(self, name: str, args: list[Spread]) -> Spread:
        _, false, both, either, most = self.logic
        cases: list[tuple[tuple[Value, ...], int]] = [((x,), at) for x, at in args[0].items()]
        for arg in args[1:]:
            cases = [
                ((*values, value), where)
                for values, before in cases
                for value, holds in arg.items()
                if (where := both(before, holds)) != false
            ]
        spread: Spread = {}
        for values, where in cases:
            result = compute(name, values)
            if result in spread:
                spread[result] = either(spread[result], where)
            elif len(spread) < most:
                spread[result] = where
        return spread

    def observed(self, index: int) -> Spread:
        skeleton = self._skeleton
        observed = skeleton.test.observed[index]
        if observed.thread is not None:
            return self._spread(skeleton.register(observed), skeleton.starts[observed.thread])
        assert isinstance(observed.place, Address)
        stored, cast = self._merge(self.finals[observed.place]), shown_as(observed, Slot(0))
        if type(cast) is not Apply:
            return stored
        return self._with_constant(cast.name, stored, observed.bits)

    def _constraints(self) -> Iterator[Spread]:
        skeleton = self._skeleton
        for path, start in zip(skeleton.paths, skeleton.starts, strict=True):
            for constraint in path.constraints:
                yield self._spread(constraint, start)
        yield self._spread(skeleton.filter, -1)

    def excluded(self) -> int:
        """Return the candidates whose values contradict their paths or the filter."""
        broken = (spread[0] for spread in self._constraints() if 0 in spread)
        return reduce(self.logic.either, broken, self.logic.false)

    def undefined(self) -> Iterator[tuple[Invalid, int]]:
        """Yield each reason why a branch cannot be decided, with the candidates that it affects."""
        for spread in self._constraints():
            yield from ((x, where) for x, where in spread.items() if isinstance(x, Invalid))
