"""Which way each skeleton's candidates are found: all of them, pruned, or witnesses only."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from relmodel.algebra.plan import Plan, Query
from relmodel.base.errors import LimitError, RelmodelError
from relmodel.base.limits import Deadline
from relmodel.engine.candidates import every_candidate
from relmodel.engine.outcome import satisfies
from relmodel.engine.pruning import SMALL, Pruner
from relmodel.engine.settings import Settings
from relmodel.engine.sieve import Sieve, Sifted
from relmodel.engine.space import Space, spaces
from relmodel.engine.tally import Tally
from relmodel.engine.witnesses import Proposer
from relmodel.program.expressions import Expr
from relmodel.program.litmus import Test
from relmodel.query.evaluator import Evaluator

#: Evaluating this many candidates along with a batch is quicker than encoding one SAT query.
_ONE_QUERY = 4096
_HUGE = 1 << 30


class HugeError(LimitError):
    """The test is to be run again, for its verdict alone."""


class Job(NamedTuple):
    test: Test
    #: One for each model.
    tallies: list[Tally]
    deadline: Deadline
    #: When only verdicts are wanted: the proposition that the test's filter was narrowed to.
    goal: Expr | None = None


class Search:
    """Runs plans with the same choices, by model number, on some skeletons of a table."""

    def __init__(
        self,
        statics: Evaluator,
        jobs: Mapping[int, Job],
        plans: Mapping[int, Plan],
        settings: Settings,
    ) -> None:
        self._statics, self._jobs, self._plans, self._settings = statics, jobs, plans, settings

    def run(self) -> None:
        models, plans = list(self._plans), list(self._plans.values())
        mine, shares = self._settings.share
        sieve = Sieve(
            self._statics,
            plans,
            lambda i, x: self._jobs[x.candidates.space.number].tallies[models[i]].add(x),
            self._settings.memory,
        )
        found = spaces(self._statics, list(self._jobs), plans[0].choices)
        # A huge space may end its test's enumeration, so the others should not run before it.
        for space in sorted(found, key=lambda space: space.size <= _HUGE):
            my_turn = shares == 1 or space.skeleton.serial % shares == mine
            if space.size <= (_ONE_QUERY if self._settings.verdict_only else SMALL):
                for candidates in every_candidate(space, sieve.capacity(space)) if my_turn else ():
                    sieve.add(candidates)
            elif not self._settings.verdict_only:
                self._each_model(self._enumerate, space)
            elif my_turn:
                self._each_model(self._find_witnesses, space)
        sieve.finish()

    def _each_model(
        self, search: Callable[[Space, Plan, Tally, Sieve], None], space: Space
    ) -> None:
        """A search that uses a model's axioms is that model's alone."""
        job = self._jobs[space.number]
        for model, plan in self._plans.items():
            tally = job.tallies[model]
            if tally.error:
                continue
            sieve = Sieve(self._statics, [plan], partial(_report, tally), self._settings.memory)
            try:
                with job.deadline:
                    search(space, plan, tally, sieve)
            except RelmodelError as error:
                tally.error = error

    def _enumerate(self, space: Space, plan: Plan, tally: Tally, sieve: Sieve) -> None:
        if space.size > _HUGE and space.skeleton.test.architecture.states_optional:
            raise HugeError("too many candidates")
        deadline = self._jobs[space.number].deadline
        pruner = Pruner(self._statics, plan, space, deadline)
        for candidates in pruner.candidates(sieve.capacity(space), self._settings.share):
            deadline.check()
            sieve.add(candidates)
            if tally.error:
                return
        sieve.finish()

    def _find_witnesses(self, space: Space, plan: Plan, tally: Tally, sieve: Sieve) -> None:
        job, skeleton = self._jobs[space.number], space.skeleton
        tally.has_gaps = True
        axioms = [query for queries, _ in plan.phases for query in queries]
        #: What to look for: the queries that it passes, and whether it has been found.
        wanted: list[tuple[Sequence[Query], Callable[[], bool]]] = []
        if (goal := job.goal) is not None:
            if skeleton.complete:
                wanted.append((axioms, lambda: any(satisfies(x, goal) for x in tally.states)))
        elif skeleton.error():
            wanted.append((axioms, lambda: False))
        elif not skeleton.complete:
            wanted.append((axioms, lambda: tally.cut_loops))
        else:
            wanted += [
                ([*axioms, query], partial(tally.flags.__contains__, name))
                for name, query in plan.flags
            ]
            wanted += [
                ([*plan.pruning, assertion.query.negation()], lambda: False)
                for _, assertion in plan.phases
                if assertion
            ]
        proposer = None
        for queries, found in wanted:
            if tally.error or found():
                continue
            proposer = proposer or Proposer(self._statics, plan, space, job.deadline)
            for candidates in proposer.proposals(queries, sieve.capacity(space)):
                sieve.add(candidates)
                sieve.finish()
                if tally.error or found():
                    break


def _report(tally: Tally, _: int, sifted: Sifted) -> None:
    tally.add(sifted)
