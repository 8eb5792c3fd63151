"""Rejected candidates, grouped by the first axiom that they fail."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import count
from operator import or_

from relmodel.algebra.plan import Check, Plan, Query, Role
from relmodel.engine.batch import Batch, stated
from relmodel.engine.candidates import Candidates, from_words
from relmodel.engine.goal import Job, Wish
from relmodel.engine.tally import with_values
from relmodel.engine.witnesses import is_long
from relmodel.events.skeletons import Skeleton
from relmodel.tools.explain.example import Example
from relmodel.tools.explain.explanation import Rejection

#: Grouping has no bearing on the verdict, so it stops after a few seconds' worth of these.
_MOST_CANDIDATES, _MOST_SKELETONS = 1 << 20, 1024
#: The solver is asked about this many large skeletons. Each needs a formula of its own.
_MOST_SAMPLED_SKELETONS = 16
#: The solver's batches grow, so a few of them give enough examples of an axiom to choose from.
_SAMPLE_BATCHES = 6


def check_key(check: Check) -> Hashable:
    """Return what a check keeps when the model is unfolded again for other skeletons."""
    return check.span, check.name


def _rules(plan: Plan) -> list[Check]:
    return [x for x in plan.checks if x.role is Role.AXIOM and not x.query.trivial]


def _failing_first(plan: Plan, rule: Check) -> Iterator[list[Query]]:
    """Yield queries for candidates that one rule is the first to reject, the best first."""
    rules, axiom = _rules(plan), stated(rule)
    assert axiom
    earlier, later = rules[: rules.index(rule)], rules[rules.index(rule) + 1 :]
    first = [*(x.query for x in filter(None, map(stated, earlier))), axiom.striking]
    implied = [x.query for x in rules if x.implied]
    yield [*implied, *first, *(x.query for x in filter(None, map(stated, later)))]
    yield [*implied, *first]
    yield [*(x.query for x in earlier if x.implied), *first]


@dataclass
class _Group:
    axiom: Check
    #: Its place among the model's axioms.
    place: int
    example: Example
    also: list[Check]
    count: int = 0
    alone: int = 0

    def rejection(self) -> Rejection:
        is_chosen = not any(check.implied for check in (self.axiom, *self.also))
        also = tuple(dict.fromkeys(check.label for check in self.also))
        example = self.example.violation(self.axiom, chosen=is_chosen)
        return Rejection(example, self.count, self.alone, also)


class Groups:
    def __init__(self) -> None:
        self.found: dict[Hashable, _Group] = {}
        #: Whether every candidate was seen.
        self.complete = False
        #: Whether anything reaches the outcome, even by a choice outside its set.
        self.reached = False
        #: The skeletons that were too large to see whole.
        self.sampled = 0
        self._candidates = self._skeletons = 0

    @property
    def has_enough(self) -> bool:
        many = self._candidates > _MOST_CANDIDATES or self._skeletons > _MOST_SKELETONS
        return many and bool(self.found)

    def wishes(self, _job: Job, _model: int, skeleton: Skeleton, plan: Plan) -> Iterator[Wish]:
        """Ask for a few candidates of each axiom that has no example yet."""
        self.sampled += skeleton.complete
        if skeleton.complete and is_long(skeleton):
            # Nearly all its candidates fail some early axiom needlessly. The last axiom that any
            # candidate gets to is the one that none can pass.
            for rule in filter(stated, reversed(_rules(plan))):
                _, *attempts = _failing_first(plan, rule)
                for attempt in dict.fromkeys(map(tuple, attempts)):
                    yield Wish(attempt, lambda: bool(self.found))
        elif skeleton.complete and self.sampled <= _MOST_SAMPLED_SKELETONS:
            for rule in filter(stated, reversed(_rules(plan))):
                for queries in _failing_first(plan, rule):
                    if check_key(rule) not in self.found:
                        yield Wish(queries, _true_after(_SAMPLE_BATCHES))

    def add(self, batch: Batch) -> None:
        axioms = list(filter(None, map(stated, _rules(batch.plan))))
        struck = {axiom: from_words(batch.struck(axiom)) for axiom in axioms}
        for row, real in enumerate(from_words(batch.real)):
            candidates = batch.members[row]
            if candidates.space.skeleton.complete:
                self._candidates += candidates.count
                self._skeletons += 1
                reaching = with_values(candidates, candidates.feasible)
                self.reached |= bool(reaching)
                failing = {axiom: masks[row] for axiom, masks in struck.items()}
                self._add(batch.plan, candidates, real & reaching, failing)

    def _add(
        self, plan: Plan, candidates: Candidates, left: int, failing: dict[Check, int]
    ) -> None:
        for place, axiom in enumerate(failing):
            if not (mine := left & failing[axiom]):
                continue
            left &= ~mine
            others = [x for x in failing if check_key(x) != check_key(axiom)]
            alone = mine & ~reduce(or_, map(failing.__getitem__, others), 0)
            example = Example(plan, candidates, alone or mine)
            also = [x for x in others if failing[x] & example.bit]
            group = self.found.setdefault(check_key(axiom), _Group(axiom, place, example, also))
            if alone and not group.alone:
                group.axiom, group.example, group.also = axiom, example, also
            group.count += mine.bit_count()
            group.alone += alone.bit_count()

    def rejections(self) -> tuple[Rejection, ...]:
        """Models start with their basic axioms, so a later one tells more about a test."""
        groups = sorted(self.found.values(), key=lambda x: (not x.alone, -x.place))
        return tuple(group.rejection() for group in groups)


def _true_after(calls: int) -> Callable[[], bool]:
    counter = count()
    return lambda: next(counter) >= calls
