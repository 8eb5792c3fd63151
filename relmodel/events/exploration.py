"""The paths of all of a test's threads, with computed addresses resolved."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from itertools import product
from math import prod

from relmodel.base.errors import UnsupportedError
from relmodel.base.limits import budget
from relmodel.events.executor import Executor, Unrolling
from relmodel.events.paths import Event, Path
from relmodel.program.expressions import Expr, Slot, Value, subexpressions, substitute
from relmodel.program.litmus import Test, Thread

Watched = Mapping[int, Sequence[str]]

_MOST_VALUES = 4096
_MOST_REMEMBERED, _FEW_EVENTS = 4096, 512


def explore(
    test: Test, unrollings: Sequence[Unrolling], detailed: bool, watched: Sequence[Watched] = ()
) -> list[list[Path]]:
    """Return each thread's paths. `watched` is for `Executor`, and also has one for each thread."""
    threads = list(zip(test.threads, unrollings, watched or [{}] * len(unrollings), strict=True))
    found = [
        None if watching else _independent(thread, unrolling, detailed)
        for thread, unrolling, watching in threads
    ]
    if None not in found:
        return found  # type: ignore[return-value]  # None is excluded above
    # An address that is loaded can be whatever some path stores. Each round follows one more
    # write in a chain, and no chain is longer than there are writes.
    contents, rounds = _Contents(test), 0
    while True:
        grown = [
            Executor(thread.code, unrolling, detailed, contents.possible, watching).paths(
                thread.registers
            )
            if paths is None
            else paths
            for (thread, unrolling, watching), paths in zip(threads, found, strict=True)
        ]
        rounds += 1
        writes = sum(max((len(path.writes) for path in paths), default=0) for paths in grown)
        if rounds > writes or not contents.asked:
            return grown
        if not contents.grow([path for paths in grown for path in paths]):
            return grown


def unrolled(test: Test, turns: int, detailed: bool = False) -> list[list[Path]]:
    """Return each thread's paths, as under `-unroll`."""
    return explore(test, [Unrolling(turns, strict=True)] * len(test.threads), detailed)


class _DependsOnMemoryError(Exception):
    pass


#: Batches repeat their threads.
_explored: dict[Hashable, list[Path] | None] = {}


def _independent(thread: Thread, unrolling: Unrolling, detailed: bool) -> list[Path] | None:
    """Return the paths of a thread, unless it loads an address."""

    def refuse(*_: object) -> Collection[Value]:
        raise _DependsOnMemoryError

    key = (thread.code, thread.registers, unrolling, detailed)
    if key in _explored:
        return _explored[key]
    try:
        paths = Executor(thread.code, unrolling, detailed, refuse, {}).paths(thread.registers)
    except _DependsOnMemoryError:
        paths = None
    if len(_explored) >= _MOST_REMEMBERED:
        _explored.clear()
    if paths is None or sum(len(path.events) for path in paths) <= _FEW_EVENTS:
        _explored[key] = paths
    return paths


class _Contents:
    """The values that each location may hold; None where they are too many to list."""

    def __init__(self, test: Test) -> None:
        self._values: dict[object, dict[Value, None] | None] = {
            address: {value: None} for address, value in test.memory.items()
        }
        self.asked = False

    def _list(self, expr: Expr, events: Sequence[Event]) -> dict[Value, None] | None:
        slots = [part for part in subexpressions(expr) if type(part) is Slot]
        held = [self._values.get(events[slot.number].location, {0: None}) for slot in slots]
        options = [values for values in held if values is not None]
        if len(options) < len(held) or prod(map(len, options)) > _MOST_VALUES:
            return None
        results = (substitute(expr, dict(zip(slots, x, strict=True))) for x in product(*options))
        return dict.fromkeys(results)  # type: ignore[arg-type]  # every slot has a value

    def possible(self, expr: Expr, events: Sequence[Event]) -> Collection[Value]:
        self.asked = True
        values = self._list(expr, events)
        if values is None:
            raise UnsupportedError(f"an address with more than {_MOST_VALUES} possible values")
        return values

    def grow(self, paths: Sequence[Path]) -> bool:
        """Add what the paths write, and return whether any of it is new."""
        before = dict(self._values)
        for path in paths:
            budget().check()
            for _, event in path.writes:
                assert event.value is not None
                old = self._values.get(event.location, {0: None})
                new = self._list(event.value, path.events)
                self._values[event.location] = None if old is None or new is None else old | new
        return self._values != before
