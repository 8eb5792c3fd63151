"""Filling tables with skeletons, and sharing each table's queries among tests and models."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from contextlib import nullcontext
from enum import StrEnum

from relmodel.algebra.plan import Plan
from relmodel.base.errors import LimitError, RelmodelError
from relmodel.base.limits import Budget
from relmodel.engine.batch import Batch
from relmodel.engine.goal import Goal, Job
from relmodel.engine.model import Model
from relmodel.engine.planning import planned
from relmodel.engine.settings import Settings
from relmodel.engine.strategy import Strategy
from relmodel.events.skeletons import Skeleton

#: A table is evaluated once its pairs of events, at this many bytes each, fill the budget.
_BYTES_PER_PAIR = 2048
#: A skeleton of this many events may take long, so it has a table, and a time limit, to itself.
_MANY_EVENTS = 200
#: A shared table has the time of one test, and this much more for each skeleton: ten times enough.
_SECONDS_PER_SKELETON = 0.02


class Stage(StrEnum):
    """What a `Goal.watch` is entered for, beside terms."""

    COMPILING = "compiling"
    EVENTS = "events"


class Tables:
    """Searches skeletons of one architecture and the same variants, under models by number."""

    def __init__(self, models: Mapping[int, Model], settings: Settings, goal: Goal) -> None:
        self._models, self._settings, self._goal = models, settings, goal
        self._watch = goal.watch or nullcontext
        self._pending: dict[Skeleton, Job] = {}
        self._pairs = 0

    def add(self, job: Job, skeletons: Iterator[Skeleton]) -> Iterator[Batch]:
        """Take a job's skeletons, and yield the batches of the tables that they fill."""
        while not job.errors.keys() >= self._models.keys():
            try:
                with job.budget, self._watch(Stage.EVENTS):
                    skeleton = next(skeletons, None)
            except RelmodelError as error:
                job.errors |= dict.fromkeys(self._models.keys() - job.errors.keys(), error)
                return
            if skeleton is None:
                return
            size = len(skeleton.events)
            is_apart = size > _MANY_EVENTS and next(iter(self._pending.values()), job) is not job
            # Guards need plans of their own.
            if is_apart or skeleton.guards:
                yield from self.finish()
            self._pending[skeleton] = job
            self._pairs += size**2
            is_full = self._pairs * _BYTES_PER_PAIR > self._settings.memory
            if is_full or size > _MANY_EVENTS or skeleton.guards:
                yield from self.finish()

    def finish(self) -> Iterator[Batch]:
        """Yield the batches of the skeletons that are waiting."""
        jobs, self._pending, self._pairs = self._pending, {}, 0
        if not jobs:
            return
        budget = self._budget(list(jobs.values()))
        shared = all(budget is not job.budget for job in jobs.values())
        try:
            for strategy in budget.over(self._strategies(jobs)):
                yield from budget.over(strategy.together())
                yield from strategy.apart()
                yield from budget.over(strategy.last())
        except (RelmodelError, MemoryError) as error:
            failed = error if isinstance(error, RelmodelError) else LimitError("out of memory")
            for job in jobs.values():
                models = self._models.keys() - job.errors.keys()
                job.errors |= dict.fromkeys(models, failed)
                job.unlucky |= models if shared or len(self._models) > 1 else set()
        else:
            for job in jobs.values() if shared else ():
                job.budget.spent += budget.spent / len(jobs)

    def _budget(self, jobs: list[Job]) -> Budget:
        if all(job.budget is jobs[0].budget for job in jobs):
            return jobs[0].budget
        timeout = self._settings.timeout
        return Budget(
            timeout and timeout + _SECONDS_PER_SKELETON * len(jobs), self._settings.memory
        )

    def _strategies(self, jobs: Mapping[Skeleton, Job]) -> Iterator[Strategy]:
        groups = planned(list(jobs), list(self._models.values()), self._goal.watch)
        for statics, numbers, plans in groups:
            owners = {number: jobs[statics.table.skeletons[number]] for number in numbers}
            sharing: dict[Hashable, dict[int, Plan]] = {}
            for i, plan in zip(self._models, plans, strict=True):
                if plan.error:
                    for job in owners.values():
                        job.errors[i] = plan.error
                else:
                    sharing.setdefault(tuple(plan.choices), {})[i] = plan
            for together in sharing.values():
                yield Strategy(statics, owners, together, self._goal, self._settings.share)
