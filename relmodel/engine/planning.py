"""Matching each skeleton with the plans that its models unfold to on it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from relmodel.algebra.plan import Facts, Plan
from relmodel.engine.model import Model
from relmodel.events.skeletons import Skeleton
from relmodel.query.evaluator import Evaluator, Watch
from relmodel.query.table import EventTable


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

    Only a model that takes sets of events apart, as the kernel's does with failed locks, is
    unfolded again for the skeletons on which those sets are not as it presumed.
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
        presumed = list({term: None for plan in plans for term in plan.facts if term not in facts})
        actual = [statics.table.split(statics.value(term)) for term in presumed]
        numbers: list[int] = []
        others: dict[tuple[tuple[int, ...], ...], list[Skeleton]] = {}
        for number, skeleton in enumerate(skeletons):
            if any(len(keys[number]) for keys in actual):
                values = tuple(tuple(keys[number].tolist()) for keys in actual)
                others.setdefault(values, []).append(skeleton)
            else:
                numbers.append(number)
        for values, members in others.items():
            edges = (frozenset(divmod(key, 1 << 32) for key in keys) for keys in values)
            pending.append((members, {**facts, **dict(zip(presumed, edges, strict=True))}))
        meets = _meet_static_assertions(statics, plans)
        if passing := [number for number in numbers if meets[number]]:
            yield Planned(statics, passing, [plan.unasserted for plan in plans])
        if failing := [number for number in numbers if not meets[number]]:
            yield Planned(statics, failing, plans)


def _meet_static_assertions(statics: Evaluator, plans: Sequence[Plan]) -> list[bool]:
    everything = np.arange(len(statics.table.skeletons))
    meets = np.ones(len(everything), np.bool_)
    for check in (check for plan in plans for check in plan.static_assertions):
        meets &= statics.algebra.possible(statics.answer(check.query, everything))
    return meets.tolist()
