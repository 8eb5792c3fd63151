"""The values in many candidates at once.

An expression's spread maps each value that it takes to the candidates in which it takes it. Those
are a bit mask when candidates are evaluated, and a literal when they are left to the SAT solver.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import accumulate, chain, islice, starmap
from operator import and_, or_
from typing import NamedTuple

from relmodel.base.errors import InputError
from relmodel.base.memos import memo
from relmodel.base.source import Span
from relmodel.events.skeletons import Skeleton, shown_as
from relmodel.program.expressions import (
    Address,
    Apply,
    Expr,
    Invalid,
    Slot,
    Value,
    compute,
    subexpressions,
)
from relmodel.program.litmus import Site

Spread = dict[Value, int]

_NUMBERS = frozenset({int})


@memo(1 << 12, typed=True)
def _computed(name: str, value: Value, constant: int) -> Value:
    return compute(name, (value, constant))


@memo(1 << 10)
def _has_order(proposition: Expr) -> bool:
    return any(type(x) is Apply and x.name in ("<", "<=") for x in subexpressions(proposition))


class Logic(NamedTuple):
    true: int
    false: int
    both: Callable[[int, int], int]
    either: Callable[[int, int], int]
    negate: Callable[[int], int]
    #: Further values of a spread are left unknown, which can only let more candidates through.
    most_values: float = float("inf")


class Valuation:
    """A candidate in which values depend on themselves is in no entry of their spreads.

    `picks` says where each source is chosen: those of `sources` in order, then those of `finals`.
    Then it says where each guard holds. A read that does not exist has the value 0.
    """

    def __init__(self, skeleton: Skeleton, picks: Sequence[int], logic: Logic) -> None:
        self._skeleton, self.logic = skeleton, logic
        remaining = iter(picks)
        self.sources = {
            r: list(zip(x, remaining, strict=False)) for r, x in skeleton.sources.items()
        }
        self.finals = {a: list(zip(x, remaining, strict=False)) for a, x in skeleton.finals.items()}
        #: Where each guard holds.
        self.guards = [logic.true, *islice(remaining, skeleton.guard_starts[-1])]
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
                reads[read] = self._read(read)
        for _ in computed:
            before = [reads[read] for read in computed]
            for read in computed:
                self._memo.clear()
                reads[read] = self._read(read)
            known = (reduce(logic.either, reads[x].values(), logic.false) for x in computed)
            self.determined = reduce(logic.both, known)
            if self.determined == logic.true or before == [reads[read] for read in computed]:
                break
        self._memo.clear()

    def _read(self, read: int) -> Spread:
        spread, logic = self._merge(self.sources[read]), self.logic
        if guard := self._skeleton.guard(read):
            if (absent := logic.negate(self.guards[guard])) != logic.false:
                spread[0] = logic.either(spread.get(0, logic.false), absent)
        return spread

    def _merge(self, sources: list[tuple[int, int]]) -> Spread:
        false = self.logic.false
        events = self._skeleton.events
        # As a rule the sources write distinct numbers.
        spread: Spread = {
            x: picked for write, picked in sources if type(x := events[write].value) is int
        }
        if len(spread) == len(sources):
            return spread
        return self._mixed((self.written(w), picked) for w, picked in sources if picked != false)

    def _mixed(self, cases: Iterable[tuple[Spread, int]]) -> Spread:
        """Return the spread that is each of several where that one is picked."""
        _, false, both, either, _, most = self.logic
        spread: Spread = {}
        for values, picked in cases:
            if picked != false:
                for value, holds in values.items():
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
        return self._spread(value, skeleton.thread_of(write))

    def of_event(self, number: int) -> Spread:
        """Return the value of a plain read or write. As in herd7, an update has none."""
        event = self._skeleton.events[number]
        if event.reads == (event.value is not None):
            return {x: self.logic.true for name, x in event.keys if name == "value"}  # type: ignore[misc]
        return self._reads[number] if event.reads else self.written(number)

    def _spread(self, expr: Expr, thread: int) -> Spread:
        """`thread` is that of the expression, or -1 for a proposition."""
        if type(expr) is Slot:
            if thread < 0:
                return self.observed(expr.number)
            if expr.number >= 0:
                return self._reads[self._skeleton.starts[thread] + expr.number]
            holds = self.guards[self._skeleton.guard_starts[thread] + ~expr.number]
            return {1: holds, 0: self.logic.negate(holds)}
        if type(expr) is not Apply:
            return {expr: self.logic.true}  # type: ignore[dict-item]  # registers are gone
        spread = self._memo.get((thread, expr))
        if spread is None:
            name, args = expr.name, expr.args
            if len(args) == 2 and type(args[1]) is int:
                spread = self._with_constant(name, self._spread(args[0], thread), args[1])
            elif name in ("and", "or"):
                spreads = [self._spread(arg, thread) for arg in args]
                truths = [self._with_constant("!=", spread, 0) for spread in spreads]
                spread = reduce(lambda a, b: self._apply(name, [a, b]), truths)
            elif name == "if":
                spread = self._mixed(self._arms(expr, thread))
            else:
                spread = self._apply(name, [self._spread(arg, thread) for arg in args])
            self._memo[thread, expr] = spread
        return spread

    def _arms(self, expr: Apply, thread: int) -> Iterator[tuple[Spread, int]]:
        """An `if` needs no value from the arm that it does not take."""
        truths = self._with_constant("!=", self._spread(expr.args[0], thread), 0)
        for truth, where in truths.items():
            if where != self.logic.false:
                arm = truth if type(truth) is Invalid else expr.args[1 if truth else 2]
                yield self._spread(arm, thread), where

    def _with_constant(self, name: str, operand: Spread, constant: int) -> Spread:
        """Most operators are casts, which as a rule leave the values distinct."""
        spread = {_computed(name, value, constant): where for value, where in operand.items()}
        if len(spread) == len(operand):
            return spread
        return self._apply(name, [operand, {constant: self.logic.true}])

    def _compared(self, equal: bool, left: Spread, right: Spread) -> Spread:
        """Compare two spreads without going through each pair of their values."""
        _, false, both, either, _, _ = self.logic
        before = [false, *accumulate(right.values(), either)]
        after = [*accumulate(reversed(right.values()), either, initial=false)][::-1]
        place = {value: i for i, value in enumerate(right)}
        same = differ = false
        for value, where in left.items():
            others = before[-1]
            if (i := place.get(value)) is not None:
                same = either(same, both(where, right[value]))
                others = either(before[i], after[i + 1])
            differ = either(differ, both(where, others))
        return {int(equal): same, int(not equal): differ}

    def _apply(self, name: str, args: list[Spread]) -> Spread:
        if name in ("==", "!=") and Invalid not in map(type, chain(*args)):
            return self._compared(name == "==", *args)
        _, false, both, either, _, most = self.logic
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
            return self._spread(skeleton.register(observed), observed.thread)
        assert isinstance(observed.place, Address)
        stored, cast = self._merge(self.finals[observed.place]), shown_as(observed, Slot(0))
        if type(cast) is not Apply:
            return stored
        return self._with_constant(cast.name, stored, observed.bits)

    def breaches(self) -> Iterator[int]:
        """Yield, for each constraint of the paths and for the filter, where it is broken."""
        return starmap(self.breach, self._skeleton.constraints())

    def most_values(self) -> int:
        """Return the size of the largest spread that a constraint or a final state needs."""
        skeleton = self._skeleton
        list(self.breaches())
        shown = map(self.observed, range(skeleton.test.shown if skeleton.complete else 0))
        return max(map(len, [*shown, *self._reads.values(), *self._memo.values()]), default=0)

    def breach(self, thread: int, constraint: Expr) -> int:
        return self._spread(constraint, thread).get(0, self.logic.false)

    def undefined(
        self,
        among: int,
        observed: Sequence[Spread] = (),
        position: Callable[[int, int], Span] | None = None,
    ) -> InputError | None:
        """Return the error of a branch that cannot be decided, or of one of the first observed
        values or a condition on them that has none, in some of these candidates.

        `position` stands in for that of the test, if its instructions come from other files.
        """
        test = self._skeleton.test
        asked = [(*x, self._spread(x[1], x[0])) for x in self._skeleton.constraints()]
        has_others = not _NUMBERS.issuperset(map(type, chain(*observed)))
        asked += [(-1, Slot(i), x) for i, x in enumerate(observed) if has_others]
        for thread, expr, spread in asked:
            for value, where in spread.items():
                if type(value) is Invalid and where & among:
                    site = self._origin(expr, thread, value, where & among)
                    span = (position or test.position)(*site) if site else test.span
                    return InputError(value, span)
        propositions = [x.proposition for x in test.conditions] if has_others else []
        for true, false in map(self._truths, filter(_has_order, propositions)):
            if among & self.determined & ~(true | false):
                message = "the condition compares by order a place that may hold an address"
                return InputError(message, test.span.source.at(test.final_offset))
        return None

    def _truths(self, proposition: Expr) -> tuple[int, int]:
        """Return masks of where it is true and false, whatever a part without a value would be."""
        if type(proposition) is Apply and proposition.name == "not":
            return self._truths(proposition.args[0])[::-1]
        if type(proposition) is Apply and proposition.name in ("and", "or"):
            trues, falses = zip(*map(self._truths, proposition.args), strict=True)
            if proposition.name == "and":
                return reduce(and_, trues), reduce(or_, falses)
            return reduce(or_, trues), reduce(and_, falses)
        spread = self._with_constant("!=", self._spread(proposition, -1), 0)
        return spread.get(1, 0), spread.get(0, 0)

    def _origin(self, expr: Expr, thread: int, invalid: Invalid, among: int) -> Site | None:
        """Follow an undefined value back to the operation that gave it."""
        skeleton, one = self._skeleton, among & -among
        parts: list[tuple[Expr | None, int]] = []
        sources: list[tuple[int, int]] = []
        if type(expr) is Apply:
            parts = [(arg, thread) for arg in expr.args if type(arg) is not Invalid]
        elif type(expr) is Slot and thread >= 0:
            sources = self.sources[skeleton.starts[thread] + expr.number]
        elif type(expr) is Slot and (observed := skeleton.test.observed[expr.number]):
            if isinstance(observed.place, Address):
                sources = self.finals[observed.place]
            else:
                parts = [(skeleton.register(observed), observed.thread or 0)]
        parts += [(skeleton.events[w].value, skeleton.thread_of(w)) for w, x in sources if x & one]
        for part, owner in parts:
            if part is not None and self._spread(part, owner).get(invalid, 0) & one:
                return self._origin(part, owner, invalid, one)
        for result, instruction in skeleton.paths[thread].computed if thread >= 0 else ():
            if expr in subexpressions(result):
                return thread, instruction
        return None
