"""A test's threads, as separate paths or as flowcharts, and the skeletons that they make."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Protocol

from relmodel.base.errors import InputError
from relmodel.events.flowchart import Ending, Flowchart
from relmodel.events.paths import Cut, Fault, Path
from relmodel.events.skeletons import Skeleton, skeletons, stray_access, stray_accesses
from relmodel.program.litmus import Test


class Threads(Protocol):
    @property
    def paths(self) -> Sequence[Sequence[Path]]:
        """For each thread, paths that have all its events between them."""

    def skeletons(self) -> Iterator[Skeleton]:
        """Yield skeletons that have each complete execution once, and the others at least once."""

    def cuts(self) -> Iterator[tuple[int, Cut]]:
        """Yield each place where a thread may stop short, after the thread."""

    def reaching(self, thread: int, loop: str) -> Iterator[Skeleton]:
        """Yield skeletons for the executions in which a thread comes to the bound of a loop."""

    def stray(self) -> InputError | None:
        """Return the error of an access outside its variable, if a path has one."""


class Separate:
    """A skeleton for each combination of paths."""

    def __init__(self, test: Test, paths: Sequence[Sequence[Path]]) -> None:
        self._test, self.paths = test, paths

    def skeletons(self) -> Iterator[Skeleton]:
        return skeletons(self._test, self.paths)

    def cuts(self) -> Iterator[tuple[int, Cut]]:
        return ((i, path.cut) for i, paths in enumerate(self.paths) for path in paths if path.cut)

    def reaching(self, thread: int, loop: str) -> Iterator[Skeleton]:
        own = [path for path in self.paths[thread] if path.cut and path.cut.loop == loop]
        return skeletons(self._test, [*self.paths[:thread], own, *self.paths[thread + 1 :]])

    def stray(self) -> InputError | None:
        paths = ((i, path) for i, own in enumerate(self.paths) for path in own)
        return next(filter(None, (stray_access(self._test, *x) for x in paths)), None)


class Merged:
    """One skeleton for all complete executions, and one for each way of stopping short."""

    def __init__(self, test: Test, charts: Sequence[Flowchart]) -> None:
        self._test, self._charts = test, charts
        self.paths = [[chart] for chart in charts]

    def _paths(self, thread: int, wanted: Callable[[Ending], bool]) -> list[Path]:
        chart = self._charts[thread]
        endings = list(filter(wanted, chart.endings))
        return [chart.path(endings)] if endings else []

    @cached_property
    def _any(self) -> list[list[Path]]:
        return [self._paths(thread, lambda _: True) for thread in range(len(self._charts))]

    @cached_property
    def widest(self) -> Skeleton | None:
        """A skeleton with the events of all the others."""
        return next((Skeleton(self._test, paths) for paths in product(*self._any)), None)

    def skeletons(self) -> Iterator[Skeleton]:
        every = (skeletons(self._test, threads) for threads in self._families())
        for serial, skeleton in enumerate(x for family in every for x in family):
            skeleton.serial = serial
            yield skeleton

    def _families(self) -> Iterator[list[list[Path]]]:
        threads, others = range(len(self._charts)), self._any
        for thread in threads:
            yield [*others[:thread], list(self._faulting(thread)), *others[thread + 1 :]]
        complete = [self._paths(thread, lambda x: not (x.cut or x.fault)) for thread in threads]
        yield complete
        for thread in threads:
            cut = self._paths(thread, lambda x: x.cut is not None)
            yield [*complete[:thread], cut, *others[thread + 1 :]]

    def _faulting(self, thread: int) -> Iterator[Path]:
        chart = self._charts[thread]
        for fault in dict.fromkeys(ending.fault for ending in chart.endings if ending.fault):
            yield chart.path([ending for ending in chart.endings if ending.fault == fault])
        for fault, blocks in self._strays(chart).items() if chart.endings else ():
            yield replace(chart.path(chart.endings, blocks), fault=fault)

    def _strays(self, chart: Flowchart) -> dict[Fault, list[int]]:
        """Return the blocks that have each access outside a variable."""
        found: dict[Fault, list[int]] = {}
        for address, reason in stray_accesses(self._test, chart):
            for event, block in zip(chart.events, chart.guards, strict=True):
                if event.location == address:
                    found.setdefault(Fault(reason, event.instruction), []).append(block)
        return found

    def cuts(self) -> Iterator[tuple[int, Cut]]:
        return ((i, x.cut) for i, chart in enumerate(self._charts) for x in chart.endings if x.cut)

    def reaching(self, thread: int, loop: str) -> Iterator[Skeleton]:
        own = self._paths(thread, lambda x: x.cut is not None and x.cut.loop == loop)
        return skeletons(self._test, [*self._any[:thread], own, *self._any[thread + 1 :]])

    def stray(self) -> InputError | None:
        return Separate(self._test, self.paths).stray()
