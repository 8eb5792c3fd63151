"""Which way each skeleton's candidates are found: all of them, pruned, or witnesses only."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from relmodel.algebra.plan import Plan
from relmodel.base.errors import RelmodelError
from relmodel.engine.batch import Batch
from relmodel.engine.candidates import every_candidate
from relmodel.engine.goal import Goal, HugeError, Job
from relmodel.engine.pruning import SMALL, Pruner
from relmodel.engine.sieve import Sieve
from relmodel.engine.space import Space, spaces
from relmodel.engine.witnesses import Proposer
from relmodel.query.evaluator import Evaluator

#: Evaluating this many candidates along with a batch is quicker than encoding one SAT query.
_ONE_QUERY = 4096


class Strategy:
    """Runs plans with the same choices, by model number, on some skeletons of a table."""

    def __init__(
        self,
        statics: Evaluator,
        jobs: Mapping[int, Job],
        plans: Mapping[int, Plan],
        goal: Goal,
        share: tuple[int, int],
    ) -> None:
        self._statics, self._jobs, self._plans = statics, jobs, plans
        self._goal, self._share = goal, share
        self._large: list[Space] = []

    def _is_mine(self, space: Space) -> bool:
        mine, shares = self._share
        return space.skeleton.serial % shares == mine

    def together(self) -> Iterator[Batch]:
        """Yield every candidate of the small skeletons, which share their queries."""
        goal, choices = self._goal, next(iter(self._plans.values())).choices
        sieve = Sieve(self._statics, self._jobs, self._plans, goal.rejected)
        most = _ONE_QUERY if goal.wishes and not goal.rejected else SMALL
        for space in spaces(self._statics, list(self._jobs), choices):
            job, size = self._jobs[space.number], space.size
            if size > job.largest:
                job.errors |= dict.fromkeys(self._plans, HugeError("too many candidates"))
            elif size > most:
                self._large.append(space)
            elif self._is_mine(space):
                for candidates in every_candidate(space, sieve.capacity(space)):
                    yield from sieve.add(candidates)
        yield from sieve.finish()

    def apart(self) -> Iterator[Batch]:
        """Then search the large ones. That uses a model's axioms, and so is the model's alone."""
        search = self._witnesses if self._goal.wishes else self._enumerate
        for space in self._large:
            job = self._jobs[space.number]
            for model, plan in self._plans.items():
                try:
                    if model not in job.errors:
                        for batch in job.budget.over(search(space, model, plan)):
                            yield batch
                            if model in job.errors:
                                break
                except RelmodelError as error:
                    job.errors[model] = error

    def _sieve(self, model: int, plan: Plan) -> Sieve:
        return Sieve(self._statics, self._jobs, {model: plan}, self._goal.rejected)

    def _enumerate(self, space: Space, model: int, plan: Plan) -> Iterator[Batch]:
        job, sieve = self._jobs[space.number], self._sieve(model, plan)
        if self._goal.pruned:
            job.thinned.add(model)
        else:
            plan = Plan([], plan.choices)
        pruner = Pruner(self._statics, plan, space, job.budget)
        for candidates in pruner.candidates(sieve.capacity(space), self._share):
            job.budget.check()
            yield from sieve.add(candidates)
        yield from sieve.finish()

    def _witnesses(self, space: Space, model: int, plan: Plan) -> Iterator[Batch]:
        if not self._is_mine(space):
            return
        assert self._goal.wishes
        job, sieve = self._jobs[space.number], self._sieve(model, plan)
        job.thinned.add(model)
        proposer = None
        for queries, granted in self._goal.wishes(job, model, space.skeleton, plan):
            if granted():
                continue
            proposer = proposer or Proposer(self._statics, plan, space, job.budget)
            for candidates in proposer.proposals(queries, sieve.capacity(space)):
                yield from sieve.add(candidates)
                yield from sieve.finish()
                if granted():
                    break
