"""Finding the executions that an explanation shows: witnesses, flags and rejected candidates."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from relmodel.algebra.plan import Check, Plan, Role
from relmodel.base.errors import LimitError, RelmodelError
from relmodel.base.limits import Budget
from relmodel.engine.batch import Batch, Sifted
from relmodel.engine.candidates import from_words
from relmodel.engine.goal import Goal, Job, Wish
from relmodel.engine.model import Model
from relmodel.engine.search import search
from relmodel.engine.settings import Settings
from relmodel.engine.tally import Tally, with_values
from relmodel.events.skeletons import Skeleton
from relmodel.program.expressions import SYMBOLIC, Apply, Expr, Slot, conjuncts
from relmodel.program.litmus import Test
from relmodel.tools.explain.example import Example
from relmodel.tools.explain.explanation import Finding, Violation
from relmodel.tools.explain.groups import Groups, check_key

#: Work that has no bearing on the verdict is not worth a longer wait.
_SAMPLING_SECONDS = 20


class Searcher:
    def __init__(self, test: Test, model: Model, settings: Settings) -> None:
        self._model, self._settings = model, settings
        self.job = Job.of(test, settings)

    def _batches(self, job: Job, goal: Goal) -> Iterator[Batch]:
        yield from search([job], [self._model], self._settings, goal)
        if error := job.errors.get(0):
            raise error

    def _allowed(self, job: Job, goal: Goal, tally: Tally) -> Iterator[tuple[Batch, Sifted]]:
        """Yield the executions that reach a final state."""
        for batch in self._batches(job, goal):
            for sifted in batch.sifted():
                # The tally knows which allowed executions are errors, or were cut short.
                tally.add(sifted)
                if sifted.candidates.space.skeleton.complete:
                    if real := with_values(sifted.candidates, sifted.allowed):
                        yield batch, sifted._replace(allowed=real)

    def _aside(self, goal: Expr) -> Job:
        """Return a job whose failure leaves the verdict standing."""
        seconds = min(self._settings.timeout or _SAMPLING_SECONDS, _SAMPLING_SECONDS)
        budget = Budget(seconds, self._settings.memory)
        return replace(self.job.narrowed(goal), budget=budget, errors={}, thinned=set())

    def witness(self, goal: Expr) -> tuple[Example | None, bool]:
        """Return an allowed execution that ends with `goal` true, and whether a loop was cut."""
        tally = Tally(self._settings.memory, exhaustive=False)

        def wishes(_job: Job, _model: int, skeleton: Skeleton, plan: Plan) -> list[Wish]:
            cut = not (skeleton.complete or skeleton.error())
            return [Wish(plan.axioms, lambda: cut and tally.cut_loops)]

        job = self.job.narrowed(goal)
        with job.budget:
            for batch, sifted in self._allowed(job, Goal(wishes=wishes), tally):
                return Example(batch.plan, sifted.candidates, sifted.allowed), tally.cut_loops
        self.job.stray = job.stray
        return None, tally.cut_loops

    def finding(self, outcome: str, goal: Expr) -> Finding:
        """Explain the final states in which `goal` is true."""
        example, cut_loops = self.witness(goal)
        if example:
            with self.job.budget:
                return Finding(outcome, example.execution)
        if self.job.loops[0].still_open:
            return Finding(outcome, None, cut_loops=True, conclusive=False)
        groups = self._groups(goal)
        finding = Finding(outcome, None, groups.rejections(), groups.complete, cut_loops)
        if groups.found or not groups.complete:
            return finding
        return replace(finding, unreachable=tuple(self._unreachable(goal)), built_in=groups.reached)

    def _groups(self, goal: Expr) -> Groups:
        """Sort the candidates that reach a forbidden goal by the axiom that rejects them."""
        job, groups = self._aside(goal), Groups()
        with suppress(RelmodelError), job.budget:
            for batch in self._batches(job, Goal(rejected=True, wishes=groups.wishes)):
                groups.add(batch)
                if groups.has_enough:
                    break
            else:
                groups.complete = not groups.sampled
        return groups

    def _unreachable(self, goal: Expr) -> Iterator[str]:
        """Yield each `place=value` that a goal demands and that no candidate ends with."""
        with suppress(LimitError):
            for part in conjuncts(goal):
                match part:
                    case Apply(name="==", args=(Slot(number), value)):
                        if type(value) not in SYMBOLIC and not self._has_candidate(part):
                            yield f"{self.job.test.observed[number].label}={value}"

    def _has_candidate(self, goal: Expr) -> bool:
        def wishes(_job: Job, _model: int, skeleton: Skeleton, _plan: Plan) -> list[Wish]:
            return [Wish([], lambda: not skeleton.complete)]

        batches = self._batches(self._aside(goal), Goal(rejected=True, wishes=wishes))
        return any(x.space.skeleton.complete for batch in batches for x in batch.members)

    def flags(self) -> tuple[Violation, ...]:
        """Return an allowed execution for each flag that one raises."""
        test = self.job.test
        plan = self._model.plan(test.architecture, test.variants, {})
        if not plan.facts and not plan.flags:
            return ()
        found: dict[Hashable, Violation] = {}

        def wishes(_job: Job, _model: int, skeleton: Skeleton, plan: Plan) -> Iterator[Wish]:
            for flag in _flags(plan) if skeleton.complete else ():
                yield Wish(
                    [*plan.axioms, flag.striking], partial(found.__contains__, check_key(flag))
                )

        tally = Tally(self._settings.memory, exhaustive=False)
        with self.job.budget:
            for batch, sifted in self._allowed(self.job, Goal(wishes=wishes), tally):
                for flag in (x for x in _flags(batch.plan) if check_key(x) not in found):
                    if mask := sifted.allowed & from_words(batch.struck(flag))[sifted.row]:
                        example = Example(batch.plan, sifted.candidates, mask)
                        found[check_key(flag)] = example.violation(flag)
        return tuple(found.values())


def _flags(plan: Plan) -> list[Check]:
    return [check for check in plan.checks if check.role in (Role.FLAG, Role.UNDEFINED)]
