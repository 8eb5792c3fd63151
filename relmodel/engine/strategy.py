"""Which way each skeleton's candidates are found: all of them, pruned, or witnesses only."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from relmodel.algebra.guards import guarded
from relmodel.algebra.plan import Plan
from relmodel.base import limits
from relmodel.base.errors import RelmodelError
from relmodel.engine.batch import Batch
from relmodel.engine.candidates import Candidates, every_candidate, slices
from relmodel.engine.goal import Goal, HugeError, Job, Wish
from relmodel.engine.orders import sifted
from relmodel.engine.sieve import Sieve
from relmodel.engine.space import Space, spaces
from relmodel.engine.symmetry import with_twins_ordered
from relmodel.engine.tally import with_values
from relmodel.engine.unmerging import unmerged
from relmodel.query.evaluator import Evaluator

# The searches are imported where they are used. Most runs need none, and start 2% sooner.
if TYPE_CHECKING:
    from relmodel.engine.pruning import Pruner

#: Up to this many candidates, a skeleton is evaluated whole, in queries that it shares with others.
SMALL = 1 << 16
#: For so few candidates, starting the queries takes longer than running them.
_FEW_LEFT = 1 << 14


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
        self._statics, self._jobs, self._unguarded = statics, jobs, plans
        self._goal, self._share = goal, share
        has_guards = statics.table.skeletons[0].guards
        self._plans = {i: guarded(plan) for i, plan in plans.items()} if has_guards else plans
        self._large: list[Space] = []
        #: For each model, the few candidates that searches have left.
        self._left: dict[int, list[Candidates]] = {}

    def _is_mine(self, turn: int) -> bool:
        mine, shares = self._share
        return turn % shares == mine

    def together(self) -> Iterator[Batch]:
        """Yield every candidate of the small skeletons, which share their queries."""
        goal, choices = self._goal, next(iter(self._plans.values())).choices
        sieve = Sieve(self._statics, self._jobs, self._plans, goal.rejected)
        found = spaces(self._statics, list(self._jobs), choices)
        # All shares must agree on which spaces are large, whatever else is in their tables.
        tried = found if self._share[1] == 1 else [x for x in found if x.size <= SMALL]
        # Sifting changes the order of the candidates, by which other callers number them.
        left = sifted(self._statics, choices, sieve.pruning, tried, SMALL) if goal.summary else {}
        for space in found:
            job, size = self._jobs[space.number], space.size
            if size > job.largest and not goal.pruned:
                job.errors |= dict.fromkeys(self._plans, HugeError())
            elif (size > SMALL and space not in left) or space.skeleton.guards:
                self._large.append(space)
            elif self._is_mine(space.skeleton.serial):
                most, factors = sieve.capacity(space), left.get(space)
                listed = slices(space, factors, most) if factors else every_candidate(space, most)
                for candidates in listed:
                    yield from sieve.add(candidates)
        yield from sieve.finish()

    def apart(self) -> Iterator[Batch]:
        """Then search the large ones. That uses a model's axioms, and so is the model's alone."""
        for space in self._large:
            job = self._jobs[space.number]
            for model in self._plans:
                try:
                    if model not in job.errors:
                        with job.budget:
                            batches = self._search(space, model)
                        for batch in job.budget.over(batches):
                            yield batch
                            if model in job.errors:
                                break
                except RelmodelError as error:
                    job.errors[model] = error

    def last(self) -> Iterator[Batch]:
        """Yield what little those searches have left, which again shares its queries."""
        for model, left in self._left.items():
            sieve = self._sieve(model)
            for candidates in left:
                yield from sieve.add(candidates)
            yield from sieve.finish()

    def _sieve(self, model: int) -> Sieve:
        return Sieve(self._statics, self._jobs, {model: self._plans[model]}, self._goal.rejected)

    def _search(self, space: Space, model: int) -> Iterator[Batch]:
        from relmodel.engine.pruning import Pruner

        goal, job, plan = self._goal, self._jobs[space.number], self._plans[model]
        skeleton = space.skeleton
        if goal.pruned:
            job.thinned.add(model)
        wishes = goal.wishes(job, model, skeleton, plan) if goal.wishes else None
        if wishes is None:
            space = with_twins_ordered(self._statics, plan, space) if goal.summary else space
            pruning = plan if goal.pruned else Plan([], plan.choices)
            return self._listed(Pruner(self._statics, pruning, space, job.budget), model)
        if goal.summary and skeleton.complete and len(skeleton.events) <= limits.ORDERED_EVENTS:
            # One witness must not take longer to find than all candidates would.
            if (pruner := Pruner(self._statics, plan, space, job.budget)).is_quick:
                return self._listed(pruner, model)
        batches = self._witnesses(space, model, wishes)
        is_merged = skeleton.guards and skeleton.complete
        return self._unmerged(batches, model) if is_merged and not goal.summary else batches

    def _listed(self, pruner: Pruner, model: int) -> Iterator[Batch]:
        job, sieve = self._jobs[pruner.space.number], self._sieve(model)
        for candidates in pruner.candidates(sieve.capacity(pruner.space), self._share, job.largest):
            job.budget.check()
            yield from sieve.add(candidates)
        self._left.setdefault(model, []).extend(sieve.take_back(_FEW_LEFT))
        yield from sieve.finish()

    def _witnesses(self, space: Space, model: int, wishes: Iterable[Wish]) -> Iterator[Batch]:
        from relmodel.engine.witnesses import Proposer

        goal, plan, budget = self._goal, self._plans[model], self._jobs[space.number].budget
        proposer = Proposer(self._statics, plan, space, budget, goal.may_merge)
        sieve = self._sieve(model)
        for turn, wish in enumerate(wishes, space.skeleton.serial):
            if not self._is_mine(turn) or wish.granted():
                continue
            for candidates in proposer.proposals(wish, sieve.capacity(space)):
                yield from sieve.add(candidates)
                yield from sieve.finish()
                if wish.granted():
                    break

    def _unmerged(self, batches: Iterable[Batch], model: int) -> Iterator[Batch]:
        """Yield on its own paths one allowed candidate of each batch, and one for each flag."""
        plan = self._unguarded[model]
        for batch in batches:
            for job, _, candidates, allowed, flags, assertion in batch.sifted():
                if assertion:
                    yield batch
                real = with_values(candidates, allowed)
                masks = (real & mask for mask in (allowed, *flags.values()))
                for bit in dict.fromkeys(mask & -mask for mask in masks if mask):
                    yield Batch(unmerged(candidates, bit, plan.choices), {0: job}, model, plan)
