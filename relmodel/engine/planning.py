"""Matching each skeleton with the plans that its models unfold to on it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from operator import and_
from typing import NamedTuple

import numpy as np

from relmodel.algebra.plan import Facts, Pairs, Plan
from relmodel.algebra.terms import Term
from relmodel.engine.model import Model
from relmodel.events.skeletons import Skeleton
from relmodel.query.evaluator import Evaluator, Watch
from relmodel.query.table import EventTable

#: Sets up to this size share a plan, and larger ones do if their sizes are within a factor of two.
#: Evaluating a plan for a few members too many costs less than evaluating a second plan.
_SMALL_SET = 16


class Planned(NamedTuple):
    #: An evaluator of static terms, on a table that has the skeletons.
    statics: Evaluator
    #: The skeletons' numbers in that table.
    numbers: list[int]
    #: One for each model.
    plans: list[Plan]


def planned(
    skeletons: Sequence[Skeleton], models: Sequence[Model], watch: Watch | None = None
) -> Iterator[Planned]:
    """Group skeletons of one architecture and the same variants. As a rule there is one group.

    A model that takes sets of events apart, as the kernel's does with failed locks, first presumes
    them empty. It is unfolded again for the skeletons on which they are not.
    """
    test = skeletons[0].test
    pending: list[tuple[Sequence[Skeleton], Facts]] = [(skeletons, {})]
    while pending:
        skeletons, facts = pending.pop()
        plans = [model.plan(test.architecture, test.variants, facts) for model in models]
        statics = Evaluator(EventTable(skeletons), watch=watch)
        if skeletons[0].guards:
            # It was given guards only because the plans hold on it as they are.
            yield Planned(statics, [0], plans)
            return
        numbers, others = _sort_out(statics, plans, facts)
        pending += others
        if not numbers:
            continue
        meets = _meet_static_assertions(statics, plans)
        if passing := [number for number in numbers if meets[number]]:
            yield Planned(statics, passing, [plan.unasserted for plan in plans])
        if failing := [number for number in numbers if not meets[number]]:
            yield Planned(statics, failing, plans)


def _sort_out(
    statics: Evaluator, plans: Sequence[Plan], facts: Facts
) -> tuple[list[int], list[tuple[Sequence[Skeleton], Facts]]]:
    """Return the skeletons that the plans hold on, and the others in groups with their facts."""
    skeletons = statics.table.skeletons
    # An error may come from members that a skeleton does not have.
    exact = {x for plan in plans for x in plan.facts if plan.error or x not in plan.counted}
    actual: dict[Term, list[Pairs]] = {}
    holds = [True] * len(skeletons)
    for term in dict.fromkeys(term for plan in plans for term in plan.facts):
        fact = facts.get(term, frozenset())
        actual[term] = _by_skeleton(statics, term)
        fits = [x == fact if term in exact else len(x) <= len(fact) for x in actual[term]]
        if fact and not all(fits) and term in exact:
            # Later terms name these events by number, and must not be evaluated on other skeletons.
            holds = [False] * len(skeletons)
            break
        holds = list(map(and_, holds, fits))
    groups: dict[Hashable, list[int]] = {}
    for i in (i for i, is_held in enumerate(holds) if not is_held):
        key = tuple(x[i] if term in exact else _size_class(x[i]) for term, x in actual.items())
        groups.setdefault(key, []).append(i)
    others: list[tuple[Sequence[Skeleton], Facts]] = []
    for group in groups.values():
        largest = {term: max((x[i] for i in group), key=len) for term, x in actual.items()}
        others.append(([skeletons[i] for i in group], {**facts, **largest}))
    return [i for i, is_held in enumerate(holds) if is_held], others


def _by_skeleton(statics: Evaluator, term: Term) -> list[Pairs]:
    lists = statics.table.split(statics.value(term))
    return [frozenset(divmod(key, 1 << 32) for key in keys.tolist()) for keys in lists]


def _size_class(pairs: Pairs) -> int:
    return (max(len(pairs), _SMALL_SET) - 1).bit_length()


def _meet_static_assertions(statics: Evaluator, plans: Sequence[Plan]) -> list[bool]:
    everything = np.arange(len(statics.table.skeletons))
    meets = np.ones(len(everything), np.bool_)
    for check in (check for plan in plans for check in plan.static_assertions):
        meets &= statics.algebra.possible(statics.answer(check.query, everything))
    return meets.tolist()
