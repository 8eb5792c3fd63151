"""The values that each location may hold, from which loaded addresses get theirs."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from itertools import product
from math import prod

from relmodel.base.errors import UnsupportedError
from relmodel.base.limits import budget
from relmodel.events.paths import Event, Path
from relmodel.program.expressions import (
    Address,
    Apply,
    Expr,
    Slot,
    Value,
    compute,
    subexpressions,
    substitute,
)

#: None where the values are too many to list.
Values = dict[Value, None] | None
_Operands = tuple[tuple[Value, ...], ...]

_MOST_VALUES = 4096
_TRUTHS: Values = {0: None, 1: None}
_TESTS = ("==", "!=", "<", "<=", "not", "and", "or")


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
        contents, stores = cls(memory), {}
        for path in (path for paths in threads for path in paths):
            loaded = {target for _, target in path.edges.get("addr", ()) if astray}
            for i, event in path.writes:
                assert event.value is not None
                sources = (path.events[x.number].location for x in _slots(event.value, reads=True))
                stores[None if i in loaded else event.location, event.value, *sources] = path
        # Each round follows one more write in a chain, and no chain has more than an execution.
        for _ in range(most_writes(threads)):
            budget().check()
            written = [(x[0], contents._list(x[1], path.events, {})) for x, path in stores.items()]  # type: ignore[arg-type]
            if not sum(contents._add(location, values) for location, values in written):
                break
        return contents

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
            raise UnsupportedError(f"an address with more than {_MOST_VALUES} possible values")
        return values

    def _list(self, expr: Expr, events: Sequence[Event], known: dict[Expr, Values]) -> Values:
        if type(expr) is Slot and expr.number < 0:
            return _TRUTHS
        if type(expr) is Slot:
            return _either(self._held.get(events[expr.number].location, {0: None}), self._anywhere)
        if type(expr) is not Apply:
            return {expr: None}  # type: ignore[dict-item]  # registers are gone
        if expr not in known:
            slots = _slots(expr, reads=False)
            operands = _few([self._list(slot, events, known) for slot in slots])
            # Trying every case is exact. Guards are too many for that, and hardly gain from it.
            if operands is not None and all(slot.number >= 0 for slot in slots):
                places: dict[Expr, Expr] = {slot: Slot(i) for i, slot in enumerate(slots)}
                known[expr] = _in_every_case(substitute(expr, places), operands)
            else:
                known[expr] = _applied(expr, [self._list(x, events, known) for x in expr.args])
        return known[expr]


def most_writes(threads: Sequence[Sequence[Path]]) -> int:
    return sum(max((len(path.writes) for path in paths), default=0) for paths in threads)


def _slots(expr: Expr, reads: bool) -> list[Slot]:
    return [x for x in subexpressions(expr) if type(x) is Slot and (x.number >= 0 or not reads)]


def _either(a: Values, b: Values) -> Values:
    return None if a is None or b is None or len(a) > _MOST_VALUES else a | b


def _few(operands: Sequence[Values]) -> _Operands | None:
    listed = tuple(tuple(values) for values in operands if values is not None)
    if len(listed) < len(operands) or prod(map(len, listed)) > _MOST_VALUES:
        return None
    return listed


@lru_cache(maxsize=64)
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
