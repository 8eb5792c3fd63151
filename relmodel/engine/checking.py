"""Checking a batch of tests against models, in one process."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from relmodel.algebra.plan import Plan
from relmodel.base.errors import LimitError, RelmodelError
from relmodel.base.limits import deep_recursion
from relmodel.engine.batch import Batch
from relmodel.engine.equations import UnlistedError
from relmodel.engine.goal import Goal, HugeError, Job, Wish
from relmodel.engine.model import Model
from relmodel.engine.outcome import Failure, Outcome, Result
from relmodel.engine.search import search
from relmodel.engine.settings import Settings
from relmodel.engine.tally import Tally
from relmodel.events.skeletons import Skeleton
from relmodel.program.expressions import op
from relmodel.program.litmus import Test

#: So many candidates, after pruning, take minutes at best. Such a test gets its verdict alone.
_HUGE = 1 << 32


def check_batch(
    tests: Sequence[Test], models: Sequence[Model], settings: Settings
) -> list[list[Result]]:
    """Return, for each test, its result under each model."""
    jobs = [Job.of(test, settings) for test in tests]
    checker = _Checker(jobs, models, settings)
    try:
        with deep_recursion():
            checker.run()
    except (RelmodelError, MemoryError) as error:
        failed = error if isinstance(error, RelmodelError) else LimitError("out of memory")
        for job in jobs:
            job.errors = dict.fromkeys(range(len(models)), failed)
            job.unlucky.update(job.errors)
    alone = len(jobs) == len(models) == 1
    # Another search divides the candidates otherwise, and the other shares may not start again.
    whole = replace(settings, share=(0, 1))
    again = _run_again([job for job in jobs if job.unlucky and not alone], models, whole)
    for job in jobs:
        if _settles_for_a_verdict(job):
            (again[job],) = check_batch([job.test], models, replace(whole, verdict_only=True))
    return [again.get(job) or checker.results(job) for job in jobs]


def _settles_for_a_verdict(job: Job) -> bool:
    """Whether the executions proved too many, or the states where any of a free value counts."""
    kinds = set(map(type, job.errors.values()))
    return HugeError in kinds or (
        UnlistedError in kinds and job.test.architecture.free_values_match
    )


def _run_again(
    jobs: Sequence[Job], models: Sequence[Model], settings: Settings
) -> dict[Job, list[Result]]:
    """A shared query has failed, which says nothing of most that shared it. So share less."""
    tests = [job.test for job in jobs]
    if len(tests) > 1:
        halves = tests[: len(tests) // 2], tests[len(tests) // 2 :]
        rows = [row for half in halves for row in check_batch(half, models, settings)]
        return dict(zip(jobs, rows, strict=True))
    return {job: [check_batch(tests, [model], settings)[0][0] for model in models] for job in jobs}


class _Checker:
    def __init__(self, jobs: Sequence[Job], models: Sequence[Model], settings: Settings) -> None:
        self._jobs, self._models, self._settings = jobs, models, settings
        self._tallies = {
            job: [Tally(settings.memory, not settings.verdict_only) for _ in models] for job in jobs
        }

    def run(self) -> None:
        for job in self._jobs:
            job.largest = _HUGE
            if job.test.architecture.verdict_only and not self._settings.verdict_only:
                job.errors |= dict.fromkeys(range(len(self._models)), HugeError())
        goal = Goal(wishes=self._wishes, summary=True)
        for batch in search(self._jobs, self._models, self._settings, goal):
            with batch.budget:
                self._add(batch)

    def _add(self, batch: Batch) -> None:
        try:
            members = batch.sifted()
        except RelmodelError as error:
            batch.fail(error)
            return
        for sifted in members:
            try:
                self._tallies[sifted.job][batch.model].add(sifted)
            except RelmodelError as error:
                sifted.job.errors.setdefault(batch.model, error)
                if isinstance(error, LimitError) and batch.budget is not sifted.job.budget:
                    sifted.job.unlucky.add(batch.model)

    def _wishes(self, job: Job, model: int, skeleton: Skeleton, plan: Plan) -> list[Wish] | None:
        tally = self._tallies[job][model]
        assertions = (check.query.negation() for _, check in plan.phases if check)
        wishes = [Wish([*plan.pruning, failing], lambda: False) for failing in assertions]
        if skeleton.error():
            return [Wish(plan.axioms, lambda: False), *wishes]
        if not skeleton.complete:
            return [Wish(plan.axioms, lambda: tally.cut_loops), *wishes]
        if not self._settings.verdict_only:
            return None
        for proposition in (x.proposition for x in job.test.conditions):
            for goal in (proposition, op("not", proposition)):
                wishes += [Wish(plan.axioms, partial(tally.has, goal), goal)] if goal != 0 else []
        for name, query in plan.flags:
            wishes.append(Wish([*plan.axioms, query], partial(tally.flags.__contains__, name)))
        return wishes

    def results(self, job: Job) -> list[Result]:
        return [self._result(job, i, model) for i, model in enumerate(self._models)]

    def _result(self, job: Job, number: int, model: Model) -> Result:
        test, tally, settings = job.test, self._tallies[job][number], self._settings
        if error := job.errors.get(number):
            return Failure.of(test, model, error)
        is_share = settings.share[1] > 1
        # One share of a test may well have no execution.
        if job.stray and not tally.states and not is_share:
            return Failure.of(test, model, job.stray)
        open_loop = job.loops[number].still_open
        return Outcome(
            test=test.name,
            file=test.span.source.name,
            architecture=test.architecture.name,
            model=model.name(test.architecture),
            labels=[observed.label for observed in test.observed[: test.shown]],
            states=dict.fromkeys(tally.states, 1) if settings.verdict_only else tally.states,
            conditions=test.conditions,
            flags=frozenset(tally.flags),
            cut_loops=tally.cut_loops or bool(open_loop),
            open_loop=open_loop,
            exhaustive=not settings.verdict_only,
            seconds=job.budget.spent / len(self._models),
            notes=test.notes,
            stated_result=test.stated_result,
            bits=[observed.bits for observed in test.observed[: test.shown]],
            is_share=is_share,
            stray=job.stray if is_share else None,
        )
