"""The paths of all of a test's threads, with computed addresses resolved."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from relmodel.base.errors import UnsupportedError
from relmodel.events.contents import Contents, most_writes
from relmodel.events.executor import Executor, Possible, Request, TooManyPathsError, Unrolling
from relmodel.events.flowchart import Flowchart
from relmodel.events.merging import Merger, TurnCounter, UncountedError
from relmodel.events.paths import Path
from relmodel.program.expressions import Value
from relmodel.program.litmus import Test

_Resolution = tuple[list[list[Path]], Contents]

_MOST_REMEMBERED, _FEW_EVENTS = 4096, 512


def requests(test: Test, unrollings: Sequence[Unrolling], detailed: bool) -> list[Request]:
    both = zip(test.threads, unrollings, strict=True)
    return [Request(x.code, x.registers, unrolling, detailed) for x, unrolling in both]


def explore(test: Test, threads: Sequence[Request]) -> list[list[Path]]:
    """Return each thread's paths."""
    found = [None if request.watcher else _independent(request) for request in threads]
    if None not in found:
        return found  # type: ignore[return-value]  # None is excluded above
    return _resolved(test, lambda i, possible: found[i] or Executor(threads[i], possible).paths())


def flowcharts(test: Test, threads: Sequence[Request]) -> list[Flowchart]:
    def merged(i: int, possible: Possible) -> list[Path]:
        return Merger(threads[i], possible, test.observed_registers(i)).paths()

    return [x for paths in _resolved(test, merged) for x in paths if isinstance(x, Flowchart)]


def counted_turns(test: Test, request: Request, loop: str) -> int:
    """Return how often a loop seems to go round whatever it reads, or else 0. It is a guess."""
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
    # A store may also be what gives it its own address. That shows only if it is first assumed to
    # go anywhere, and what nothing bears out is then dropped.
    return settled(*settled(*least, astray=True), astray=False)[0]


class _DependsOnMemoryError(Exception):
    pass


#: Batches repeat their threads.
_explored: dict[Request, list[Path] | None] = {}


def _independent(request: Request) -> list[Path] | None:
    """Return the paths of a thread, unless it loads an address."""

    def refuse(*_: object) -> Collection[Value]:
        raise _DependsOnMemoryError

    if request in _explored:
        return _explored[request]
    try:
        paths = Executor(request, refuse).paths()
    except _DependsOnMemoryError:
        paths = None
    if len(_explored) >= _MOST_REMEMBERED:
        _explored.clear()
    if paths is None or sum(len(path.events) for path in paths) <= _FEW_EVENTS:
        _explored[request] = paths
    return paths
