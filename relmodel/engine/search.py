"""The engine's one door: from tests, models and a goal to batches of candidates."""

from __future__ import annotations

from collections.abc import Collection, Generator, Hashable, Iterator, Mapping, Sequence
from contextlib import nullcontext

from relmodel.base.errors import RelmodelError
from relmodel.engine.batch import Batch
from relmodel.engine.goal import Goal, Job, Loops
from relmodel.engine.layout import laid_out
from relmodel.engine.loops import Deepening, first_bounds, given_bound
from relmodel.engine.model import Model
from relmodel.engine.settings import Settings
from relmodel.engine.tables import Stage, Tables
from relmodel.events.exploration import explore, requests
from relmodel.events.skeletons import Skeleton
from relmodel.events.threads import Separate, Threads


def search(
    jobs: Sequence[Job], models: Sequence[Model], settings: Settings, goal: Goal
) -> Generator[Batch, None, None]:
    """Yield each candidate that the goal asks for, under each model, in no particular order.

    What stops a test is left in its job's `errors`, and the others go on. Deep terms need the
    caller to be inside `deep_recursion`.
    """
    alike: dict[Hashable, list[Job]] = {}
    for job in jobs:
        alike.setdefault((job.test.architecture, job.test.variants), []).append(job)
    for group in alike.values():
        with (goal.watch or nullcontext)(Stage.COMPILING):
            by_detail = _by_detail(group, models)
        for detailed, numbered in by_detail.items():
            yield from _Search(numbered, detailed, settings, goal).batches(group)


def _by_detail(jobs: Sequence[Job], models: Sequence[Model]) -> dict[bool, dict[int, Model]]:
    """Group the models by whether they want register events; fail the jobs for broken ones."""
    test = jobs[0].test
    groups: dict[bool, dict[int, Model]] = {}
    for i, model in enumerate(models):
        try:
            plan = model.plan(test.architecture, test.variants, {})
            if plan.error and not plan.facts:
                raise plan.error
            groups.setdefault(model.is_detailed(test.architecture), {})[i] = model
        except RelmodelError as error:
            for job in jobs:
                job.errors[i] = error
    return groups


class _Search:
    def __init__(
        self, models: Mapping[int, Model], detailed: bool, settings: Settings, goal: Goal
    ) -> None:
        self._models, self._detailed = models, detailed
        self._settings, self._goal = settings, goal
        self._watch = goal.watch or nullcontext

    def batches(self, jobs: Sequence[Job]) -> Iterator[Batch]:
        shared = Tables(self._models, self._settings, self._goal)
        for job in jobs:
            first = first_bounds(job.test, self._settings)
            try:
                with job.budget, self._watch(Stage.EVENTS):
                    threads = self._threads(job, first, self._models.values())
                    self._settle_loops(job, first, threads)
            except RelmodelError as error:
                job.errors |= dict.fromkeys(self._models.keys() - job.errors.keys(), error)
                continue
            if all(job.loops[i].unrollings == first.unrollings for i in self._models):
                yield from shared.add(job, threads.skeletons())
                continue
            # How far a loop goes depends on the model, and so then do the skeletons.
            for i, model in self._models.items():
                own = Tables({i: model}, self._settings, self._goal)
                yield from own.add(job, self._skeletons(job, i))
                yield from own.finish()
        yield from shared.finish()

    def _threads(self, job: Job, loops: Loops, models: Collection[Model]) -> Threads:
        test, asked = job.test, requests(job.test, loops.unrollings, self._detailed)
        if self._goal.may_merge:
            threads = laid_out(test, asked, models, job.charts)
        else:
            threads = Separate(test, explore(test, asked))
        if test.architecture.confined_accesses:
            job.stray = threads.stray()
        return threads

    def _skeletons(self, job: Job, model: int) -> Iterator[Skeleton]:
        yield from self._threads(job, job.loops[model], [self._models[model]]).skeletons()

    def _settle_loops(self, job: Job, first: Loops, threads: Threads) -> None:
        cut = given_bound(job.test, self._settings) is None and any(threads.cuts())
        for i, model in self._models.items():
            if i not in job.loops:
                job.loops[i] = first
                try:
                    if cut:
                        job.loops[i] = Deepening(job, model, self._settings).loops()
                except RelmodelError as error:
                    job.errors[i] = error
