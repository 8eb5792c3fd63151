"""The paths of all of a test's threads, with computed addresses resolved."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from relmodel.base.errors import UnsupportedError
from relmodel.base.memos import Memo
from relmodel.events.contents import Contents, most_writes
from relmodel.events.executor import Executor, Possible, Request, TooManyPathsError, Unrolling
from relmodel.events.flowchart import Flowchart
from relmodel.events.paths import Event, Path
from relmodel.program.expressions import Expr, Value
from relmodel.program.litmus import Test

_Resolution = tuple[list[list[Path]], Contents]

_RUNS_OF_A_THREAD, _FEW_EVENTS = 4, 512


def requests(test: Test, unrollings: Sequence[Unrolling], detailed: bool) -> list[Request]:
    both = zip(test.threads, unrollings, strict=True)
    return [Request(x.code, x.registers, unrolling, detailed) for x, unrolling in both]


def explore(test: Test, threads: Sequence[Request]) -> list[list[Path]]:
    """Return each thread's paths."""
    latest: dict[int, _Run] = {}

    def paths(thread: int, possible: Possible) -> list[Path]:
        if thread not in latest or not latest[thread].holds(possible):
            latest[thread] = _run(threads[thread], possible)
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
            if contents.is_like(later := Contents.after(test.memory, found, astray)):
                break
            found, contents = executed(later), later
        return found, contents

    first = Contents(test.memory)
    found = executed(first)
    if not first.asked:
        return found
    least = settled(found, first, astray=False)
    if not any("addr" in path.edges for paths in least[0] for path in paths):
        return least[0]
    # A store may also be what gives it its own address. That shows only if it is first assumed to
    # go anywhere, and what nothing bears out is then dropped.
    return settled(*settled(*least, astray=True), astray=False)[0]


class _Run(NamedTuple):
    """A thread's paths, with all that it was told about the values that it loads."""

    answers: list[tuple[Expr, Sequence[Event], list[Value]]]
    paths: list[Path]

    def holds(self, possible: Possible) -> bool:
        return all(list(possible(expr, events)) == told for expr, events, told in self.answers)


#: Batches repeat their threads.
_runs = Memo[list[_Run]](4096)


def _run(request: Request, possible: Possible) -> _Run:
    earlier = _runs.get(request, [])
    for run in earlier:
        if run.holds(possible):
            return run
    answers: list[tuple[Expr, Sequence[Event], list[Value]]] = []

    def noted(expr: Expr, events: Sequence[Event]) -> Collection[Value]:
        answers.append((expr, tuple(events), list(possible(expr, events))))
        return answers[-1][2]

    run = _Run(answers, Executor(request, noted).paths())
    if not request.watcher and sum(len(path.events) for path in run.paths) <= _FEW_EVENTS:
        _runs.keep(request, [run, *earlier][:_RUNS_OF_A_THREAD])
    return run
