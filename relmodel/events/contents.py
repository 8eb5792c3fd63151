"""The values that each location may hold, from which loaded addresses get theirs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

from relmodel.base.errors import OversizeError
from relmodel.base.limits import budget
from relmodel.base.memos import memo
from relmodel.events.paths import Event, Path
from relmodel.events.skeletons import reads_in
from relmodel.program.expressions import (
    SYMBOLIC,
    Address,
    Apply,
    Expr,
    Slot,
    Value,
    compute,
    slots_in,
    substitute,
)

#: None where the values are too many to list.
Values = dict[Value, None] | None
_Operands = tuple[tuple[Value, ...], ...]

#: A path forks for each value of a loaded address, so more than this could not be searched.
_MOST_VALUES = 4096
_TRUTHS: Values = {0: None, 1: None}
_TESTS = ("==", "!=", "<", "<=", "not", "and", "or")


class _Store(NamedTuple):
    #: None if it may go anywhere.
    location: object
    value: Expr
    #: The locations that the value is computed from.
    sources: tuple[object, ...]


def _stores(path: Path, astray: bool) -> dict[_Store, int]:
    """Return how often a path has each store."""
    counts: dict[_Store, int] = {}
    for i, event in path.writes:
        assert event.value is not None
        location = None if astray and i in path.indirect_writes else event.location
        sources = [path.events[read].location for read in reads_in(event.value)]
        store = _Store(location, event.value, tuple(sources))
        counts[store] = counts.get(store, 0) + 1
    return counts


def _groups(stores: Collection[_Store]) -> list[list[_Store]]:
    """Group the stores whose locations feed each other. Each group follows those that feed it."""
    direct: dict[object, set[object]] = {}
    for store in stores:
        direct.setdefault(store.location, {store.location}).update(store.sources)
    if None in direct:
        return [list(stores)]
    needs = {}
    for location in direct:
        reached = {location}
        while len(further := reached.union(*(direct.get(x, ()) for x in reached))) > len(reached):
            reached = further
        needs[location] = frozenset(reached)
    groups: dict[frozenset[object], list[_Store]] = {}
    for store in stores:
        groups.setdefault(needs[store.location], []).append(store)
    return [groups[x] for x in sorted(groups, key=len)]


class Contents:
    def __init__(self, memory: Mapping[Address, Value]) -> None:
        self._held: dict[object, Values] = {address: {x: None} for address, x in memory.items()}
        #: What every location may hold, beside its own values.
        self._anywhere: Values = {}
        self.asked = False

    @classmethod
    def after(
        cls, memory: Mapping[Address, Value], threads: Sequence[Sequence[Path]], astray: bool
    ) -> Contents:
        """Add what some paths write. With `astray`, a store to a loaded address goes anywhere."""
        contents = cls(memory)
        computed: dict[_Store, Path] = {}
        counts = [[_stores(path, astray) for path in paths] for paths in threads]
        for paths, own in zip(threads, counts, strict=True):
            for path, stores in zip(paths, own, strict=True):
                for store in stores:
                    if type(store.value) in SYMBOLIC:
                        computed[store] = path
                    else:
                        contents._add(store.location, {store.value: None})  # type: ignore[dict-item]  # a constant
        for group in _groups(computed):
            places = {store.location for store in group}
            inner = [x for x in group if None in places or not places.isdisjoint(x.sources)]
            # Each round follows one more write in a chain, and no chain has more than an execution.
            longest = sum(_most_among(inner, own) for own in counts) if inner else 0
            for _ in range(longest + (len(inner) < len(group))):
                budget().check()
                if not contents._follow(group, computed):
                    break
        return contents

    def _follow(self, stores: Sequence[_Store], paths: Mapping[_Store, Path]) -> bool:
        """Add what some stores write, given the values so far. Return whether any is new."""
        known: dict[Path, dict[Expr, Values]] = defaultdict(dict)
        written = [self._list(x.value, paths[x].events, known[paths[x]]) for x in stores]
        return bool(sum(map(self._add, (store.location for store in stores), written)))

    def _add(self, location: object, values: Values) -> bool:
        old = self._anywhere if location is None else self._held.get(location, {0: None})
        new = _either(old, values)
        if location is None:
            self._anywhere = new
        else:
            self._held[location] = new
        return new != old

    def has_more_than(self, count: int) -> bool:
        return any(values is None or len(values) > count for values in self._held.values())

    def is_like(self, other: Contents) -> bool:
        return (self._held, self._anywhere) == (other._held, other._anywhere)

    def possible(self, expr: Expr, events: Sequence[Event]) -> Collection[Value]:
        self.asked = True
        values = self._list(expr, events, {})
        if values is None:
            raise OversizeError(f"an address with more than {_MOST_VALUES} possible values")
        return values

    def _list(self, expr: Expr, events: Sequence[Event], known: dict[Expr, Values]) -> Values:
        if type(expr) is Slot and expr.number < 0:
            return _TRUTHS
        if type(expr) is Slot:
            return _either(self._held.get(events[expr.number].location, {0: None}), self._anywhere)
        if type(expr) is not Apply:
            return {expr: None}  # type: ignore[dict-item]  # registers are gone
        if expr not in known:
            slots = slots_in(expr)
            operands = _few([self._list(slot, events, known) for slot in slots])
            # Trying every case is exact. Guards are too many for that, and hardly gain from it.
            if operands is not None and all(slot.number >= 0 for slot in slots):
                known[expr] = _in_every_case(_renumbered(expr), operands)
            else:
                known[expr] = _applied(expr, [self._list(x, events, known) for x in expr.args])
        return known[expr]


def _most_among(stores: Sequence[_Store], paths: Sequence[Mapping[_Store, int]]) -> int:
    return max((sum(counts.get(store, 0) for store in stores) for counts in paths), default=0)


def most_writes(threads: Sequence[Sequence[Path]]) -> int:
    return sum(max((len(path.writes) for path in paths), default=0) for paths in threads)


@memo(1 << 12)
def _renumbered(expr: Expr) -> Expr:
    return substitute(expr, {slot: Slot(i) for i, slot in enumerate(slots_in(expr))})


def _either(a: Values, b: Values) -> Values:
    return None if a is None or b is None or len(a) > _MOST_VALUES else a | b


def _few(operands: Sequence[Values]) -> _Operands | None:
    listed = tuple(tuple(values) for values in operands if values is not None)
    if len(listed) < len(operands) or prod(map(len, listed)) > _MOST_VALUES:
        return None
    return listed


@memo(256)
def _in_every_case(expr: Expr, operands: _Operands) -> Values:
    """Slot(i) takes the values of the i-th operand. Paths and rounds ask the same many times."""
    budget().check()
    slots = [Slot(i) for i in range(len(operands))]
    results = (substitute(expr, dict(zip(slots, x, strict=True))) for x in product(*operands))
    return dict.fromkeys(results)  # type: ignore[arg-type]  # no slot is left


def _applied(expr: Apply, operands: Sequence[Values]) -> Values:
    name, last = expr.name, expr.args[-1]
    if name == "if":
        return _either(*operands[1:])
    if (few := _few(operands)) is not None:
        return dict.fromkeys(compute(name, case) for case in product(*few))
    if name in ("&", "%") and type(last) is int and 0 < last < _MOST_VALUES // 2:
        every = range(1 - last, last) if name == "%" else (x & last for x in range(last + 1))
        return dict.fromkeys(every)
    return _TRUTHS if name in _TESTS else None
