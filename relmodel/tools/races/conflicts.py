"""Which accesses of a dispatch meet in memory, and the small test that says whether they race."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from relmodel.base.errors import InconclusiveError
from relmodel.base.limits import budget
from relmodel.base.source import Span
from relmodel.formats.ssa.shaders.dispatch import Launch
from relmodel.formats.ssa.shaders.effects import Access, Trace
from relmodel.formats.ssa.shaders.steps import Kind, Ordering, Scope, Storage, Triple
from relmodel.formats.ssa.shaders.vulkan import Actor, CellAccess

#: Each takes a few microseconds.
MOST_COMPARISONS = 5_000_000
#: A barrier is three events of each thread in a test, whose relations grow with their square.
MOST_BARRIERS_BETWEEN = 256

Situation = tuple[Actor, ...]
#: An access, and how many barriers its invocation has passed.
_Entry = tuple[Access, int]


class _Route:
    """The barriers that an invocation passes. Invocations with the same ones share an object."""

    def __init__(self, barriers: tuple[Ordering, ...]) -> None:
        self.barriers = barriers
        meetings = [i for i, x in enumerate(barriers) if x.execution is Scope.WORKGROUP]
        #: The workgroup's control barriers cut the route into phases. These are their places.
        self.cuts = [-1, *meetings, len(barriers)]

    def phase(self, position: int) -> int:
        return bisect_left(self.cuts, position) - 1

    def window(self, first: int, last: int) -> slice:
        """Return the places of the barriers within and between some phases."""
        return slice(self.cuts[first] + 1, self.cuts[last + 1])


class _Standing(NamedTuple):
    """All that the model can tell about an access, within its workgroup."""

    subgroup: int
    route: _Route
    position: int
    kind: Kind
    storage: Storage
    #: For an atomic, its bytes.
    extent: tuple[int, int] | None


#: The subgroups and routes of a workgroup's invocations, each once.
_Crew = tuple[tuple[int, _Route], ...]
#: The accesses of one workgroup that have one standing.
_Party = tuple[Triple, _Standing]


class Conflicts:
    """Yields the groups of accesses that meet in a cell, one of them writing, with their test."""

    def __init__(self, runs: Sequence[Trace], launch: Launch, span: Span) -> None:
        self._span = span
        #: The workgroup, the subgroup and the route of each invocation.
        self._places: dict[Triple, tuple[Triple, int, _Route]] = {}
        memories: dict[object, list[_Entry]] = defaultdict(list)
        self._situations: dict[object, Situation] = {}
        routes: dict[tuple[Ordering, ...], _Route] = {}
        crews: dict[Triple, dict[tuple[int, _Route], None]] = {}
        orderings = {x.ordering for run in runs for x in run.barriers}
        has_subgroups = any(Scope.SUBGROUP in (x.execution, x.memory) for x in orderings)
        width = launch.subgroup_size if has_subgroups else None
        for invocation, accesses, barriers in runs:
            budget().check()
            passed = tuple(x.ordering for x in barriers)
            route = routes.get(passed) or routes.setdefault(passed, _Route(passed))
            group = launch.workgroup(invocation)
            subgroup = launch.local_index(invocation) // width if width else 0
            crews.setdefault(group, {})[subgroup, route] = None
            self._places[invocation] = group, subgroup, route
            for entry in dict.fromkeys(accesses):
                owner = group if entry[0].storage is Storage.SHARED else None
                memories[entry[0].buffer, owner].append(entry)
        self._cells = [cell for entries in memories.values() for cell in _contested_cells(entries)]
        self._crews = {group: tuple(crew) for group, crew in crews.items()}

    def __iter__(self) -> Iterator[tuple[Situation, list[Access], list[Access]]]:
        comparisons = 0
        for cell in map(self._by_party, self._cells):
            writers = [party for party in cell if party[1].kind.writes]
            parties = [*writers, *(party for party in cell if not party[1].kind.writes)]
            for i, party in enumerate(writers):
                budget().check()
                comparisons += len(parties) - i
                if comparisons > MOST_COMPARISONS:
                    message = f"more than {MOST_COMPARISONS:,} kinds of overlap"
                    raise InconclusiveError(f"{message}; use fewer invocations", self._span)
                for other in parties[i:]:
                    some, others = cell[party], cell[other]
                    if _has_two_invocations(some, others):
                        yield self._situation(party, other), some, others

    def _by_party(self, cell: Sequence[_Entry]) -> dict[_Party, list[Access]]:
        parties: dict[_Party, list[Access]] = defaultdict(list)
        for access, position in cell:
            group, subgroup, route = self._places[access.invocation]
            extent = (access.start, access.end) if access.kind.atomic else None
            standing = _Standing(subgroup, route, position, access.kind, access.storage, extent)
            parties[group, standing].append(access)
        return parties

    def _situation(self, party: _Party, other: _Party) -> Situation:
        (group, a), (other_group, b) = party, other
        fits = not a.extent or not b.extent or a.extent == b.extent
        first = CellAccess(a.kind, a.storage)
        # To an atomic on other bytes, an atomic is a plain access.
        plain = Kind.STORE if b.kind.writes else Kind.LOAD
        second = CellAccess(b.kind if fits else plain, b.storage)
        if group != other_group:
            # No control barrier joins two workgroups.
            return Actor(0, 0, (first,)), Actor(1, 0, (second,))
        key = a[:3], b[:3], first, second, self._crews[group]
        if key not in self._situations:
            self._situations[key] = _within(self._crews[group], (a, first), (b, second), self._span)
        return self._situations[key]


def _within(
    crew: _Crew, one: tuple[_Standing, CellAccess], other: tuple[_Standing, CellAccess], span: Span
) -> Situation:
    """Return the test for two accesses of one workgroup."""
    first, last = sorted(x.route.phase(x.position) for x, _ in (one, other))
    if last - first > MOST_BARRIERS_BETWEEN:
        message = f"more than {MOST_BARRIERS_BETWEEN} barriers between two accesses to one place"
        raise InconclusiveError(message, span)
    # An invocation with other fences than these two may pass a write on from one to the other.
    others = dict.fromkeys(Actor(0, i, x.barriers[x.window(first, last)]) for i, x in crew)
    actors = []
    for (subgroup, route, position, *_), access in (one, other):
        window = route.window(first, last)
        others.pop(Actor(0, subgroup, route.barriers[window]), None)
        before = route.barriers[window.start : position]
        after = route.barriers[position : window.stop]
        actors.append(Actor(0, subgroup, (*before, access, *after)))
    return (*actors, *(actor for actor in others if actor.code))


def _has_two_invocations(some: Sequence[Access], others: Sequence[Access]) -> bool:
    """Accesses are listed in the order of their invocations."""
    one = some[0].invocation
    return any(x.invocation != one for x in (some[-1], others[0], others[-1]))


def _contested_cells(entries: Sequence[_Entry]) -> Iterator[list[_Entry]]:
    """Cut memory at the ends of all accesses, and yield the cells that two invocations touch."""
    if not any(access.kind.writes for access, _ in entries):
        return
    cuts = sorted({access.start for access, _ in entries} | {access.end for access, _ in entries})
    following = dict(pairwise(cuts))
    cells: dict[int, list[_Entry]] = defaultdict(list)
    deadline = budget()
    for entry in entries:
        deadline.check()
        cut, end = entry[0].start, entry[0].end
        while cut < end:
            cells[cut].append(entry)
            cut = following[cut]
    for members in filter(None, map(cells.get, cuts)):
        if members[0][0].invocation != members[-1][0].invocation:
            yield members
