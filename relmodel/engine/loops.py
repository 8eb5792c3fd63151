"""Unrolling each loop until no allowed execution needs more, or a limit is reached."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from math import prod

from relmodel.algebra.plan import Plan
from relmodel.base import limits
from relmodel.base.errors import LimitError, TimeLimitError, UnsupportedError
from relmodel.engine.goal import Goal, Job, Loops, Wish
from relmodel.engine.model import Model
from relmodel.engine.settings import Settings
from relmodel.engine.tables import Tables
from relmodel.engine.tally import with_values
from relmodel.events.executor import Unrolling
from relmodel.events.paths import Path
from relmodel.events.skeletons import Skeleton, skeletons
from relmodel.events.turns import prefixes
from relmodel.program.litmus import Test


def first_bounds(test: Test, settings: Settings) -> Loops:
    if settings.unroll is None:
        return Loops((Unrolling(test.architecture.unroll),) * len(test.threads))
    return Loops((Unrolling(settings.unroll, strict=True),) * len(test.threads))


class Deepening:
    """Finds the bounds for one test under one model."""

    def __init__(self, job: Job, model: Model, settings: Settings) -> None:
        # What a thread would do after the bound may be just what the filter asks for.
        self._test = replace(job.test, filter=1)
        self._budget, self._model = job.budget, model
        self._settings = replace(settings, share=(0, 1))
        self._detailed = model.is_detailed(job.test.architecture)

    def loops(self) -> Loops:
        unrollings = first_bounds(self._test, self._settings).unrollings
        with self._budget:
            while overrun := next(self._overruns(unrollings), None):
                thread, path = overrun
                assert path.cut
                if not (deeper := self._deepened(unrollings, thread, path.cut.loop)):
                    return Loops(unrollings, self._test.position(thread, path.cut.instruction))
                unrollings = deeper
        return Loops(unrollings)

    def _deepened(
        self, unrollings: tuple[Unrolling, ...], thread: int, loop: str
    ) -> tuple[Unrolling, ...] | None:
        """Return bounds that one loop stays within, unless the limits come first."""
        turns = unrollings[thread].bound(loop)
        while turns < limits.LOOP_TURNS:
            # Each further turn may multiply the paths, so the steps are short.
            turns = min(turns + 1 + turns // 3, limits.LOOP_TURNS)
            own = unrollings[thread].with_bound(loop, turns)
            deeper = (*unrollings[:thread], own, *unrollings[thread + 1 :])
            try:
                if not any(self._overruns(deeper, (thread, loop))):
                    return deeper
            except TimeLimitError:
                raise
            except (LimitError, UnsupportedError):
                break
        return None

    def _overruns(
        self, unrollings: Sequence[Unrolling], only: tuple[int, str] | None = None
    ) -> Iterator[tuple[int, Path]]:
        """Yield each thread that can reach a loop's bound by turns that all change something."""
        threads = prefixes(self._test, unrollings, self._detailed)
        beside = [thread.beside for thread in threads]
        if only and prod(map(len, beside)) > limits.LOOP_SKELETONS:
            raise LimitError("too many paths")
        for thread, (overrunning, _) in enumerate(threads):
            for loop, paths in overrunning.items():
                if only in (None, (thread, loop)):
                    if self._is_allowed([*beside[:thread], paths, *beside[thread + 1 :]]):
                        yield thread, paths[0]

    def _is_allowed(self, threads: Sequence[Sequence[Path]]) -> bool:
        job = Job(self._test, self._budget)
        tables = Tables({0: self._model}, self._settings, Goal(wishes=_any_allowed))
        for batch in chain(tables.add(job, skeletons(job.test, threads)), tables.finish()):
            if any(with_values(x.candidates, x.allowed) for x in batch.sifted()):
                return True
        if job.errors:
            raise job.errors[0]
        return False


def _any_allowed(_job: Job, _model: int, _skeleton: Skeleton, plan: Plan) -> list[Wish]:
    return [Wish(plan.axioms, lambda: False)]
