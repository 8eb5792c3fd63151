"""Candidates that are evaluated together, and what a model says of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from relmodel.algebra.plan import Check, Plan, Query, Role
from relmodel.algebra.terms import Term
from relmodel.base.errors import RelmodelError
from relmodel.base.limits import Budget, budget
from relmodel.base.memos import memo
from relmodel.cat.choices import possibility
from relmodel.engine.candidates import Candidates, from_words, to_words
from relmodel.engine.goal import Job
from relmodel.engine.inputs import evaluator_for
from relmodel.query.bits import words_for
from relmodel.query.evaluator import CandidateEvaluator, Evaluator
from relmodel.query.relation import Array, Relation
from relmodel.query.table import EventTable


@memo(1024)
def stated(check: Check) -> Check | None:
    """Return a check as users know it. A `with` stands for having something to choose from."""
    return possibility(check) if check.implied else check


class Evaluation:
    """Terms on the candidates of some skeletons. An array of words has a row for each member."""

    def __init__(
        self, statics: Evaluator, choices: Sequence[Term], members: Sequence[Candidates]
    ) -> None:
        self._statics, self._choices, self.members = statics, choices, members
        self.table = statics.table
        self.width = words_for(max(candidates.count for candidates in members))
        self._answers: dict[Query, Array] = {}

    @classmethod
    def apart(cls, choices: Sequence[Term], members: Sequence[Candidates]) -> Evaluation:
        """Evaluate candidates that were kept from batches, on a table of their own."""
        table = EventTable([candidates.space.skeleton for candidates in members])
        moved = [Candidates(x.space.numbered(i), x.count, x.masks) for i, x in enumerate(members)]
        return cls(Evaluator(table), choices, moved)

    @cached_property
    def _evaluator(self) -> tuple[CandidateEvaluator, Array]:
        return evaluator_for(self._statics, self._choices, self.members)

    @cached_property
    def feasible(self) -> Array:
        return to_words([candidates.feasible for candidates in self.members], self.width)

    @property
    def bytes(self) -> int:
        """What the terms evaluated so far take."""
        return self._evaluator[0].bytes

    def value(self, term: Term) -> Relation:
        """Return a simplified term's edges, between the table's events."""
        return self._evaluator[0].value(term)

    def answer(self, query: Query) -> Array:
        if query not in self._answers:
            evaluator, skeletons = self._evaluator
            self._answers[query] = evaluator.answer(query, skeletons)
        return self._answers[query]

    def passing(self, alive: Array, query: Query) -> Array:
        return alive & self.answer(query) if alive.any() else alive


class Sifted(NamedTuple):
    """What a model says of one member of a batch."""

    job: Job
    #: Its place among the members.
    row: int
    candidates: Candidates
    allowed: int
    #: For each flag, the allowed candidates that raise it.
    flags: dict[str, int]
    broken_assertion: Check | None


class Batch:
    """What `search` yields. Work on it belongs inside `with batch.budget`."""

    def __init__(
        self, evaluation: Evaluation, jobs: Mapping[int, Job], model: int, plan: Plan
    ) -> None:
        self.evaluation, self.model, self.plan = evaluation, model, plan
        self.members = evaluation.members
        #: One for each member.
        self.jobs = [jobs[candidates.space.number] for candidates in self.members]
        self.budget: Budget = budget()

    def struck(self, check: Check) -> Array:
        """Return where a flag is raised, or where any other check fails."""
        return self.evaluation.answer(check.striking)

    @cached_property
    def real(self) -> Array:
        """The candidates, less those whose choices lie outside their sets and so are none.

        Where a `with` has nothing to choose from, they stay, to be rejected by it.
        """
        real = self.evaluation.feasible
        for check in self.plan.checks:
            if check.implied and check.role is Role.AXIOM and not check.query.trivial:
                inside = ~self.struck(check)
                if something := stated(check):
                    inside = inside | self.struck(something)
                real = real & inside
        return real

    @cached_property
    def _verdicts(self) -> tuple[Array, dict[int, Check]]:
        passing, allowed = self.evaluation.passing, self.evaluation.feasible
        broken: dict[int, Check] = {}
        for axioms, assertion in self.plan.phases:
            allowed = reduce(passing, axioms, allowed)
            if assertion:
                rows = np.flatnonzero(passing(allowed, assertion.query.negation()).any(axis=1))
                broken = dict.fromkeys(rows.tolist(), assertion) | broken
        return allowed, broken

    @property
    def allowed(self) -> Array:
        return self._verdicts[0]

    def sifted(self) -> list[Sifted]:
        """Return the members that have an allowed candidate, or that break an assertion."""
        allowed, broken = self._verdicts
        raised = [(name, self.evaluation.passing(allowed, x)) for name, x in self.plan.flags]
        flags = [(name, from_words(words)) for name, words in raised if words.any()]
        found = []
        for row, mask in enumerate(from_words(allowed)):
            if mask or row in broken:
                mine: dict[str, int] = {}
                for name, masks in flags:
                    mine[name] = mine.get(name, 0) | masks[row]
                job, candidates = self.jobs[row], self.members[row]
                found.append(Sifted(job, row, candidates, mask, mine, broken.get(row)))
        return found

    def fail(self, error: RelmodelError) -> None:
        """Give up on the members, as a query on all of them has failed."""
        for job in self.jobs:
            job.errors.setdefault(self.model, error)
            if self.budget is not job.budget:
                job.unlucky.add(self.model)
