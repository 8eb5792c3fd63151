"""Data races between the invocations of a compute kernel, under the Vulkan model.

Whether two accesses race is always the model's answer, on a small test that has the two and the
barriers between them. Nothing else can matter, as no address or branch depends on memory: for any
order that atomics would give, there is a schedule in which they do not give it. Most pairs share
their test with many others, so the engine sees few.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice, product
from typing import TYPE_CHECKING, NamedTuple

from relmodel.base import files
from relmodel.base.errors import LimitError
from relmodel.base.files import PathLike
from relmodel.base.limits import MEMORY, Budget, budget
from relmodel.base.memos import Memo, memo, one_run
from relmodel.base.source import Source, Span
from relmodel.engine.settings import Settings
from relmodel.formats.ssa.shaders import read_kernel
from relmodel.formats.ssa.shaders.dispatch import Dispatch, Launch
from relmodel.formats.ssa.shaders.effects import Access
from relmodel.formats.ssa.shaders.invocations import traces
from relmodel.formats.ssa.shaders.steps import Ordering, Scope, Storage, Triple
from relmodel.formats.ssa.shaders.vulkan import Actor, CellAccess, as_test
from relmodel.tools.races.conflicts import Conflicts, Situation

if TYPE_CHECKING:
    from relmodel.engine.model import Model

__all__ = ["Access", "Dispatch", "Race", "RaceReport", "find_races"]

#: Pairs grow with the square of the invocations, and nobody reads more.
MOST_RACES = 100_000

_GLSL_BARRIER = Ordering(Scope.WORKGROUP, Scope.WORKGROUP, frozenset({Storage.SHARED}))
#: Whether each situation races. Kernels have few, and mostly the same ones.
_VERDICTS = Memo[bool](4096)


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
    conflicts = Conflicts(runs, launch, code.span)
    situations = list(dict.fromkeys(situation for situation, _, _ in conflicts))
    racy = _racy(situations, code.span)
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


def _racy(situations: Sequence[Situation], span: Span) -> set[Situation]:
    verdicts = {x: _VERDICTS[x] for x in situations if x in _VERDICTS}
    fresh = [x for x in situations if x not in verdicts]
    # The engine allows each test of a batch the whole time, so under a limit they go one by one.
    batches = [[x] for x in fresh] if budget().left() else [fresh]
    for batch in filter(None, batches):
        for situation, is_racy in zip(batch, _ask_model(batch, span), strict=True):
            verdicts[situation] = _VERDICTS.keep(situation, is_racy)
    return {situation for situation, is_racy in verdicts.items() if is_racy}


def _ask_model(situations: Sequence[Situation], span: Span) -> list[bool]:
    # Importing the engine takes longer than all else, for a kernel whose accesses never meet.
    from relmodel.running.api import check_many

    tests = [as_test(situation, span) for situation in situations]
    results = check_many(tests, _model(), Settings(timeout=budget().left()))
    if results.failures:
        budget().check()  # Its message has the limit that the user gave.
        raise results.failures[0].error
    return [bool(x.flags & tests[0].architecture.race_flags) for x in results.outcomes]


@memo(1)
def _model() -> Model:
    from relmodel.running.loading import load_model

    return load_model()


def _strict_only(
    conflicts: Conflicts, racy: set[Situation], races: Sequence[Race], span: Span
) -> frozenset[Race]:
    lenient = {x: other for x in racy if (other := tuple(map(_leniently, x))) != x}
    still_racy = _racy(list(set(lenient.values())), span)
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


def _first_pairs(conflicts: Conflicts, racy: set[Situation]) -> list[Race]:
    """Return one more than MOST_RACES if there are as many."""
    return list(islice(_pairs(conflicts, racy), MOST_RACES + 1)) if racy else []


def _pairs(conflicts: Conflicts, racy: set[Situation]) -> Iterator[Race]:
    seen: set[Race] = set()
    for situation, some, others in conflicts:
        if situation in racy:
            for a, b in combinations(some, 2) if some is others else product(some, others):
                budget().check()
                race = Race(a, b) if _rank(a) < _rank(b) else Race(b, a)
                if a.invocation != b.invocation and race not in seen:
                    seen.add(race)
                    yield race
