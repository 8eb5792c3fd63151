"""Checking a batch of tests against models, in one process."""

from __future__ import annotations

import time
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from relmodel.algebra.plan import Plan
from relmodel.base.errors import LimitError, RelmodelError
from relmodel.base.limits import Deadline, deep_recursion
from relmodel.engine.model import Model
from relmodel.engine.outcome import Failure, Outcome, Result
from relmodel.engine.planning import planned
from relmodel.engine.search import HugeError, Job, Search
from relmodel.engine.settings import Settings
from relmodel.engine.tally import Tally
from relmodel.events.skeletons import Skeleton, skeletons
from relmodel.program.expressions import op
from relmodel.program.litmus import Test

#: A table is evaluated once it has this many pairs of events.
_PAIRS_PER_TABLE = 1_000_000


def check_batch(
    tests: Sequence[Test], models: Sequence[Model], settings: Settings
) -> list[list[Result]]:
    """Return, for each test, its result under each model."""
    try:
        with deep_recursion():
            return _check(tests, models, settings)
    except (RelmodelError, MemoryError) as error:
        # A query on the whole batch failed, which says nothing of most of its members.
        if len(tests) > 1:
            halves = tests[: len(tests) // 2], tests[len(tests) // 2 :]
            return [row for half in halves for row in check_batch(half, models, settings)]
        if len(models) > 1:
            return [[check_batch(tests, [model], settings)[0][0] for model in models]]
        failed = error if isinstance(error, RelmodelError) else LimitError("out of memory")
        return [[Failure.of(tests[0], models[0], failed)]]


def _check(
    tests: Sequence[Test], models: Sequence[Model], settings: Settings
) -> list[list[Result]]:
    jobs = [
        Job(test, [Tally(settings.memory) for _ in models], Deadline(settings.timeout))
        for test in tests
    ]
    alike: dict[Hashable, list[Job]] = {}
    for job in jobs:
        alike.setdefault((job.test.architecture, job.test.variants), []).append(job)
    for group in alike.values():
        for detailed, numbers in _by_detail(group, models).items():
            _Run({i: models[i] for i in numbers}, detailed, settings).check(group)
    return [
        _check([job.test], models, replace(settings, verdict_only=True))[0]
        if any(isinstance(tally.error, HugeError) for tally in job.tallies)
        else [_result(job, i, x, settings) for i, x in enumerate(models)]
        for job in jobs
    ]


def _by_detail(jobs: Sequence[Job], models: Sequence[Model]) -> dict[bool, list[int]]:
    """Group the models by whether they want register events; fail the jobs for broken ones."""
    test = jobs[0].test
    groups: dict[bool, list[int]] = {}
    for i, model in enumerate(models):
        try:
            plan = model.plan(test.architecture, test.variants, {})
            error = None if plan.facts else plan.error
        except RelmodelError as raised:
            error = raised
        if error is None:
            groups.setdefault(model.is_detailed(test.architecture), []).append(i)
        for job in jobs:
            job.tallies[i].error = error
    return groups


class _Run:
    """Feeds tests' skeletons, a table at a time, to the models that can share them."""

    def __init__(self, models: dict[int, Model], detailed: bool, settings: Settings) -> None:
        self._models, self._detailed, self._settings = models, detailed, settings
        self._pending: dict[Skeleton, Job] = {}
        self._pairs = 0

    def check(self, jobs: Sequence[Job]) -> None:
        self._feed(jobs)
        unsettled = (job for job in jobs if any(job.tallies[i].has_gaps for i in self._models))
        self._feed(goal for job in unsettled for goal in _goals(job))

    def _feed(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            for skeleton in self._skeletons(job):
                self._pending[skeleton] = job
                self._pairs += len(skeleton.events) ** 2
                if self._pairs > _PAIRS_PER_TABLE:
                    self._flush()
        self._flush()

    def _skeletons(self, job: Job) -> Iterator[Skeleton]:
        unroll = self._settings.unroll_for(job.test.architecture)
        found = skeletons(job.test, unroll, self._detailed, job.deadline)
        while not all(job.tallies[i].error for i in self._models):
            try:
                with job.deadline:
                    skeleton = next(found, None)
            except RelmodelError as error:
                for i in self._models:
                    job.tallies[i].error = error
                return
            if skeleton is None:
                return
            yield skeleton

    def _flush(self) -> None:
        jobs, self._pending, self._pairs = self._pending, {}, 0
        if not jobs:
            return
        deadlines = {job.deadline for job in jobs.values()}
        began = time.perf_counter() - sum(deadline.spent for deadline in deadlines)
        for statics, numbers, plans in planned(list(jobs), list(self._models.values())):
            owners = {number: jobs[statics.table.skeletons[number]] for number in numbers}
            sharing: dict[Hashable, dict[int, Plan]] = {}
            for i, plan in zip(self._models, plans, strict=True):
                if plan.error:
                    for job in owners.values():
                        job.tallies[i].error = plan.error
                else:
                    sharing.setdefault(tuple(plan.choices), {})[i] = plan
            for together in sharing.values():
                Search(statics, owners, together, self._settings).run()
        # The time of the shared queries is spread evenly over the skeletons.
        shared = time.perf_counter() - began - sum(deadline.spent for deadline in deadlines)
        for job in jobs.values():
            job.deadline.spent += shared / len(jobs)


def _goals(job: Job) -> Iterator[Job]:
    """Yield a job for a witness of each proposition and of its negation."""
    test = job.test
    for condition in test.conditions:
        for goal in (condition.proposition, op("not", condition.proposition)):
            narrowed = replace(
                test, filter=goal if test.filter == 1 else op("and", test.filter, goal)
            )
            yield job._replace(test=narrowed, goal=goal)


def _result(job: Job, number: int, model: Model, settings: Settings) -> Result:
    test, tally = job.test, job.tallies[number]
    if tally.error:
        return Failure.of(test, model, tally.error)
    return Outcome(
        test=test.name,
        file=test.span.source.name,
        architecture=test.architecture.name,
        model=model.name(test.architecture),
        labels=[observed.label for observed in test.observed[: test.shown]],
        states=dict.fromkeys(tally.states, 1) if settings.verdict_only else tally.states,
        conditions=test.conditions,
        flags=frozenset(tally.flags),
        cut_loops=tally.cut_loops,
        exhaustive=not settings.verdict_only,
        seconds=job.deadline.spent / len(job.tallies),
        notes=test.notes,
        stated_result=test.stated_result,
    )
