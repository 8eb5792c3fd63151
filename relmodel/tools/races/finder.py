"""Data races between the invocations of a compute kernel, under the Vulkan model.

Whether two accesses race is always the model's answer, on a small test that has the two and the
barriers between them. Nothing else can matter, as no address or branch depends on memory: for any
order that atomics would give, there is a schedule in which they do not give it. Most pairs share
their test with many others, so the engine sees few.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice, pairwise, product
from typing import NamedTuple

from relmodel.base import files
from relmodel.base.errors import InconclusiveError, LimitError
from relmodel.base.files import PathLike
from relmodel.base.limits import MEMORY, Budget, budget
from relmodel.base.memos import one_run
from relmodel.base.source import Source, Span
from relmodel.engine.settings import Settings
from relmodel.formats.ssa.shaders import read_kernel
from relmodel.formats.ssa.shaders.dispatch import Dispatch, Launch
from relmodel.formats.ssa.shaders.effects import Access, Trace
from relmodel.formats.ssa.shaders.invocations import traces
from relmodel.formats.ssa.shaders.steps import Kind, Ordering, Scope, Storage, Triple
from relmodel.formats.ssa.shaders.vulkan import Actor, CellAccess, as_test

__all__ = ["Access", "Dispatch", "Race", "RaceReport", "find_races"]

MOST_RACES = 100_000
MOST_COMPARISONS = 5_000_000
MOST_BARRIERS_BETWEEN = 256

_GLSL_BARRIER = Ordering(Scope.WORKGROUP, Scope.WORKGROUP, frozenset({Storage.SHARED}))
_Situation = tuple[Actor, ...]


class Race(NamedTuple):
    first: Access
    second: Access

    @property
    def overlap(self) -> range:
        return range(max(self.first.start, self.second.start), min(self.first.end, self.second.end))


@dataclass(frozen=True)
class RaceReport:
    file: str
    language: str
    invocations: Triple
    local_size: Triple
    #: How many accesses the invocations made in all.
    accesses: int
    #: Each racing pair once, in the order of the invocations.
    races: Sequence[Race]
    #: Whether that is all of them, and not just MOST_RACES.
    complete: bool
    #: The races that would go if GLSL's barrier() acquired buffers as well as shared memory.
    strict_only: frozenset[Race] = frozenset()

    @property
    def status(self) -> int:
        return int(bool(self.races))


@one_run()
def find_races(
    kernel: PathLike | Source, dispatch: Dispatch, *, timeout: float | None = None
) -> RaceReport:
    """Check a NIR print or a DXIL dump. After `timeout` seconds there is a `LimitError`."""
    source = files.read(kernel)
    try:
        with Budget(timeout, MEMORY):
            return _report(source, dispatch)
    except LimitError as error:
        raise error.at(source.at(0)) from None


def _report(source: Source, dispatch: Dispatch) -> RaceReport:
    code = read_kernel(source)
    launch = Launch(code, dispatch)
    runs = traces(code, launch)
    conflicts = _Conflicts(runs, launch, code.span)
    situations = list(dict.fromkeys(situation for situation, _, _ in conflicts))
    racy = set(_racy(situations, code.span))
    found = _first_pairs(conflicts, racy)
    return RaceReport(
        file=source.name,
        language=code.language,
        invocations=launch.size,
        local_size=launch.local_size,
        accesses=sum(len(run.accesses) for run in runs),
        races=sorted(found[:MOST_RACES], key=lambda race: [_rank(x) for x in race]),
        complete=len(found) <= MOST_RACES,
        strict_only=_strict_only(conflicts, racy, found[:MOST_RACES], code.span),
    )


def _rank(access: Access) -> tuple[object, ...]:
    return access.invocation[::-1], access.span.offset, access.start


def _racy(situations: Sequence[_Situation], span: Span) -> Iterator[_Situation]:
    if not situations:
        return
    # Importing the engine takes longer than all else, for a kernel whose accesses never meet.
    from relmodel.running.api import check_many
    from relmodel.running.loading import load_model

    model = load_model()
    # The engine allows each test of a batch the whole time, so under a limit they go one by one.
    for batch in [[x] for x in situations] if budget().left() else [situations]:
        tests = [as_test(situation, span) for situation in batch]
        results = check_many(tests, model, Settings(timeout=budget().left()))
        for failure in results.failures:
            budget().check()  # Its message has the limit that the user gave.
            raise failure.error
        for situation, test, outcome in zip(batch, tests, results.outcomes, strict=True):
            if outcome.flags & test.architecture.race_flags:
                yield situation


def _strict_only(
    conflicts: _Conflicts, racy: set[_Situation], races: Sequence[Race], span: Span
) -> frozenset[Race]:
    lenient = {x: other for x in racy if (other := tuple(map(_leniently, x))) != x}
    still_racy = set(_racy(list(set(lenient.values())), span))
    if not (excused := {x for x, other in lenient.items() if other not in still_racy}):
        return frozenset()
    # One pair may meet in several situations, as in a loop.
    others = _first_pairs(conflicts, racy - excused)
    return frozenset(races).difference(others) if len(others) <= MOST_RACES else frozenset()


def _leniently(actor: Actor) -> Actor:
    """Let each barrier that GLSL's barrier() may have become acquire buffers too."""
    code: list[CellAccess | Ordering] = []
    for step in actor.code:
        code.append(step)
        if step == _GLSL_BARRIER:
            code.append(Ordering(None, Scope.WORKGROUP, frozenset({Storage.BUFFER}), release=False))
    return actor._replace(code=tuple(code))


def _first_pairs(conflicts: _Conflicts, racy: set[_Situation]) -> list[Race]:
    """Return one more than MOST_RACES if there are as many."""
    return list(islice(_pairs(conflicts, racy), MOST_RACES + 1)) if racy else []


def _pairs(conflicts: _Conflicts, racy: set[_Situation]) -> Iterator[Race]:
    seen: set[Race] = set()
    for situation, some, others in conflicts:
        if situation in racy:
            for a, b in combinations(some, 2) if some is others else product(some, others):
                budget().check()
                race = Race(a, b) if _rank(a) < _rank(b) else Race(b, a)
                if a.invocation != b.invocation and race not in seen:
                    seen.add(race)
                    yield race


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


_Crew = tuple[tuple[int, _Route], ...]
_Party = tuple[Triple, _Standing]


class _Conflicts:
    """Yields the groups of accesses that meet in a cell, one of them writing, with their test."""

    def __init__(self, runs: Sequence[Trace], launch: Launch, span: Span) -> None:
        self._span = span
        self._memories: dict[object, list[tuple[Access, _Party]]] = {}
        self._situations: dict[object, _Situation] = {}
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
            for access, position in dict.fromkeys(accesses):
                extent = (access.start, access.end) if access.kind.atomic else None
                standing = _Standing(subgroup, route, position, access.kind, access.storage, extent)
                memory = access.buffer, group if access.storage is Storage.SHARED else None
                self._memories.setdefault(memory, []).append((access, (group, standing)))
        self._crews = {group: tuple(crew) for group, crew in crews.items()}

    def __iter__(self) -> Iterator[tuple[_Situation, list[Access], list[Access]]]:
        comparisons = 0
        for entries in self._memories.values():
            for cell in _contested_cells(entries):
                parties = sorted(cell, key=lambda party: not party[1].kind.writes)
                for i, party in enumerate(parties):
                    if not party[1].kind.writes:
                        break
                    comparisons += len(parties) - i
                    if comparisons > MOST_COMPARISONS:
                        message = f"more than {MOST_COMPARISONS:,} kinds of overlap"
                        raise InconclusiveError(f"{message}; use fewer invocations", self._span)
                    for other in parties[i:]:
                        budget().check()
                        some, others = cell[party], cell[other]
                        if _has_two_invocations(some, others):
                            yield self._situation(party, other), some, others

    def _situation(self, party: _Party, other: _Party) -> _Situation:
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
) -> _Situation:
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
        before, after = (
            route.barriers[window.start : position],
            route.barriers[position : window.stop],
        )
        actors.append(Actor(0, subgroup, (*before, access, *after)))
    return (*actors, *(actor for actor in others if actor.code))


def _has_two_invocations(some: Sequence[Access], others: Sequence[Access]) -> bool:
    """Accesses are listed in the order of their invocations."""
    return len({x.invocation for x in (some[0], some[-1], others[0], others[-1])}) > 1


def _contested_cells(
    entries: Sequence[tuple[Access, _Party]],
) -> Iterator[dict[_Party, list[Access]]]:
    """Cut memory at the ends of all accesses, and yield the cells that two invocations touch."""
    if not any(access.kind.writes for access, _ in entries):
        return
    cuts = sorted({end for access, _ in entries for end in (access.start, access.end)})
    following = dict(pairwise(cuts))
    cells: dict[int, list[tuple[Access, _Party]]] = {cut: [] for cut in cuts}
    for entry in entries:
        budget().check()
        cut = entry[0].start
        while cut < entry[0].end:
            cells[cut].append(entry)
            cut = following[cut]
    for members in cells.values():
        budget().check()
        if members and members[0][0].invocation != members[-1][0].invocation:
            parties: dict[_Party, list[Access]] = {}
            for access, party in members:
                parties.setdefault(party, []).append(access)
            yield parties
