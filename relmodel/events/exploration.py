"""The paths of all of a test's threads, with computed addresses resolved."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from relmodel.base import limits
from relmodel.base.errors import UnsupportedError
from relmodel.base.memos import Memo
from relmodel.events.contents import Contents, most_writes
from relmodel.events.executor import Executor, Possible, Request, TooManyPathsError, Unrolling
from relmodel.events.flowchart import Flowchart
from relmodel.events.paths import Event, Path
from relmodel.program.expressions import Expr, Value
from relmodel.program.litmus import Test

_Resolution = tuple[list[list[Path]], Contents]

#: A thread that loads addresses has a run for each round of each test. The latest few are kept.
_RUNS_OF_A_THREAD = 4
#: Larger runs seldom come again, and 4,096 of them would take much memory.
_FEW_EVENTS = 512


def requests(test: Test, unrollings: Sequence[Unrolling], detailed: bool) -> list[Request]:
    both = zip(test.threads, unrollings, strict=True)
    return [Request(x.code, x.registers, unrolling, detailed) for x, unrolling in both]


def explore(
    test: Test, threads: Sequence[Request], most_paths: int = limits.THREAD_PATHS
) -> list[list[Path]]:
    """Return each thread's paths."""
    latest: dict[int, _Run] = {}

    def paths(thread: int, possible: Possible) -> list[Path]:
        if thread not in latest or not latest[thread].holds(possible):
            latest[thread] = _run(threads[thread], possible, most_paths)
        return latest[thread].paths

    return _resolved(test, paths)


def flowcharts(test: Test, threads: Sequence[Request]) -> list[Flowchart]:
    from relmodel.events.merging import Merger

    def merged(i: int, possible: Possible) -> list[Path]:
        return Merger(threads[i], possible, test.observed_registers(i)).paths()

    return [x for paths in _resolved(test, merged) for x in paths if isinstance(x, Flowchart)]


def counted_turns(test: Test, request: Request, loop: str) -> int:
    """Return how often a loop seems to go round whatever it reads, or else 0. It is a guess."""
    from relmodel.events.merging import TurnCounter, UncountedError

    counter = TurnCounter(request, Contents(test.memory).possible, loop)
    try:
        counter.paths()
    except (UncountedError, TooManyPathsError, UnsupportedError):
        return 0
    return counter.turns


def unrolled(test: Test, turns: int, detailed: bool = False) -> list[list[Path]]:
    """Return each thread's paths, as under `-unroll`."""
    unrollings = [Unrolling(turns, strict=True)] * len(test.threads)
    return explore(test, requests(test, unrollings, detailed))


def _resolved(test: Test, execute: Callable[[int, Possible], list[Path]]) -> list[list[Path]]:
    """An address that is loaded can be whatever some path stores, so the two are found by turns."""

    def executed(contents: Contents) -> list[list[Path]]:
        return [execute(thread, contents.possible) for thread in range(len(test.threads))]

    def settled(found: list[list[Path]], contents: Contents, astray: bool) -> _Resolution:
        rounds = 0
        while (rounds := rounds + 1) <= most_writes(found):
            later = Contents.after(test.memory, found, astray)
            if contents.is_like(later):
                break
            before, found, contents = found, executed(later), later
            if found == before:
                break
        return found, contents

    first = Contents(test.memory)
    found = executed(first)
    if not first.asked:
        return found
    found, contents = settled(found, first, astray=False)
    if any(path.indirect_writes for paths in found for path in paths):
        # A store may also be what gives it its own address. That shows only if it is first assumed
        # to go anywhere, and what nothing bears out is then dropped.
        found, contents = settled(found, contents, astray=True)
        found, contents = settled(found, contents, astray=False)
    return found


class _Run(NamedTuple):
    """A thread's paths, with all that it was told about the values that it loads."""

    answers: list[tuple[Expr, Sequence[Event], list[Value]]]
    paths: list[Path]

    def holds(self, possible: Possible) -> bool:
        return all(list(possible(expr, events)) == told for expr, events, told in self.answers)


#: Batches repeat their threads.
_runs = Memo[list[_Run]](4096)


def _run(request: Request, possible: Possible, most_paths: int) -> _Run:
    earlier = _runs.get(request, [])
    for run in earlier:
        if len(run.paths) <= most_paths and run.holds(possible):
            return run
    answers: list[tuple[Expr, Sequence[Event], list[Value]]] = []

    def noted(expr: Expr, events: Sequence[Event]) -> Collection[Value]:
        answers.append((expr, tuple(events), list(possible(expr, events))))
        return answers[-1][2]

    run = _Run(answers, Executor(request, noted, most_paths).paths())
    if not request.watcher and sum(len(path.events) for path in run.paths) <= _FEW_EVENTS:
        _runs.keep(request, [run, *earlier][:_RUNS_OF_A_THREAD])
    return run
