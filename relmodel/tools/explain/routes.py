"""A relation in one execution, and the shortest ways through it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, reduce
from operator import or_

from relmodel.base.masks import members
from relmodel.query import graphs
from relmodel.tools.explain.explanation import Pair


class Graph:
    """Each event's successors are the bits of a number, as po alone can have a million edges."""

    def __init__(self, rows: Mapping[int, int]) -> None:
        self._rows = rows

    @classmethod
    def of(cls, edges: Iterable[Pair]) -> Graph:
        rows: dict[int, int] = {}
        for a, b in edges:
            rows[a] = rows.get(a, 0) | 1 << b
        return cls(rows)

    def __contains__(self, edge: Pair) -> bool:
        return bool(self._rows.get(edge[0], 0) >> edge[1] & 1)

    def __iter__(self) -> Iterator[Pair]:
        return ((a, b) for a in sorted(self._rows) for b in members(self._rows[a]))

    def __le__(self, other: Graph) -> bool:
        return not any(row & ~other._rows.get(a, 0) for a, row in self._rows.items())

    @cached_property
    def loops(self) -> list[int]:
        return [a for a in sorted(self._rows) if (a, a) in self]

    def within(self, events: int) -> Graph:
        return Graph({a: self._rows.get(a, 0) & events for a in members(events)})

    def covering(self) -> Graph:
        """Return the edges of an order that have no event between their ends."""
        strict = Graph({a: row & ~(1 << a) for a, row in self._rows.items()})
        return Graph({a: row & ~strict.after(strict._rows[a]) for a, row in self._rows.items()})

    def after(self, events: int) -> int:
        return reduce(or_, (self._rows.get(a, 0) for a in members(events)), 0)

    def one_before(self, event: int, among: int) -> int:
        return next(a for a in members(among) if (a, event) in self)

    def shortest(self, start: int, end: int, most: float = float("inf")) -> list[int]:
        """Return the events of a shortest path of 1 to `most` edges, or nothing."""
        levels, seen = [1 << start], 0
        while len(levels) <= most and (fresh := self.after(levels[-1]) & ~seen):
            if fresh >> end & 1:
                route = [end]
                for level in reversed(levels):
                    route.append(self.one_before(route[-1], level))
                return route[::-1]
            levels.append(fresh)
            seen |= fresh
        return []

    def shortest_cycles(self) -> list[list[int]]:
        """Return cycles with the fewest edges, each through another set of events."""
        found: dict[frozenset[int], list[int]] = {}
        fewest = len(self._rows)
        size = max((max(a + 1, row.bit_length()) for a, row in self._rows.items()), default=0)
        rows = [self._rows.get(a, 0) for a in range(size)]
        for part in sorted(graphs.cyclic(rows, graphs.components(rows)), key=lambda x: x & -x):
            inside = self.within(part)
            for start in members(part):
                if cycle := inside.shortest(start, start, fewest):
                    if len(cycle) - 1 < fewest:
                        found, fewest = {}, len(cycle) - 1
                    found.setdefault(frozenset(cycle), cycle)
        return list(found.values())


def through(factors: Sequence[Graph], start: int, end: int) -> list[int]:
    """Return the events of a way through a sequence that stands still as often as it can."""
    # reached[k][m] has the events that the first k factors lead to with at most m moves.
    reached = [[1 << start] * (len(factors) + 1)]
    for factor in factors:
        still, before = sum(1 << a for a in factor.loops), reached[-1]
        onward = {events: factor.after(events) for events in set(before)}
        moved = [0, *(onward[events] for events in before)]
        reached.append([events & still | moved[m] for m, events in enumerate(before)])
    moves = next(m for m, events in enumerate(reached[-1]) if events >> end & 1)
    route = [end]
    for factor, before in zip(reversed(factors), reversed(reached[:-1]), strict=True):
        here = route[-1]
        if not (before[moves] >> here & 1 and (here, here) in factor):
            moves -= 1
            here = factor.one_before(here, before[moves])
        route.append(here)
    return route[::-1]
