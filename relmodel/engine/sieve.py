"""Evaluating the axioms on candidates, many skeletons to a query."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from relmodel.algebra.plan import Check, Plan, Query
from relmodel.engine.candidates import Candidates, from_words, to_words, words_for
from relmodel.engine.inputs import evaluator_for
from relmodel.engine.space import Space
from relmodel.query.evaluator import Evaluator
from relmodel.query.relation import Array

_WIDEST = 1024
#: Packing the survivors and starting again pays once it saves this factor of the words.
_WORTH_PACKING = 4
#: Bytes that one word on every pair of events may come to, over all terms of a large model.
_BYTES_PER_CELL = 4096


class Sifted(NamedTuple):
    """What one plan says of some candidates."""

    candidates: Candidates
    allowed: int
    #: For each flag, the allowed candidates that raise it.
    flags: dict[str, int]
    broken_assertion: Check | None


class Sieve:
    """Gathers candidates, and reports them to `sink` with the number of each plan.

    The plans have the same choices, so that they share candidates and common terms.
    """

    def __init__(
        self,
        statics: Evaluator,
        plans: Sequence[Plan],
        sink: Callable[[int, Sifted], None],
        memory: int,
    ) -> None:
        self._statics, self._plans, self._sink = statics, plans, sink
        self._cells = memory // _BYTES_PER_CELL
        self._waiting: dict[int, Candidates] = {}
        self._common = [q for q in plans[0].pruning if all(q in plan.pruning for plan in plans)]

    def capacity(self, space: Space) -> int:
        """Return how many candidates of a skeleton to evaluate at a time."""
        return 64 * max(1, min(_WIDEST, self._cells // _pairs(space)))

    def add(self, candidates: Candidates) -> None:
        feasible = candidates.feasible
        if not feasible:
            return
        if candidates.count > 64 and feasible.bit_count() * 2 <= candidates.count:
            candidates = candidates.select(feasible)
        number = candidates.space.number
        while waiting := self._waiting.pop(number, None):
            if waiting.count + candidates.count <= self.capacity(candidates.space):
                candidates = waiting + candidates
            else:
                smaller, larger = sorted((waiting, candidates), key=lambda x: x.count)
                self._evaluate([larger])
                candidates = smaller
        self._waiting[number] = candidates

    def finish(self) -> None:
        """Evaluate what is waiting, widest first: its survivors join narrower groups."""
        while self._waiting:
            widths = {number: _width_class(x.count) for number, x in self._waiting.items()}
            widest = max(widths.values())
            batch: list[Candidates] = []
            cells = 0
            for number in sorted(number for number, width in widths.items() if width == widest):
                batch.append(self._waiting.pop(number))
                cells += _pairs(batch[-1].space) * 4**widest
                if cells > 2 * self._cells:
                    break
            self._evaluate(batch)

    def _evaluate(self, batch: list[Candidates]) -> None:
        evaluator, skeletons = evaluator_for(self._statics, self._plans[0].choices, batch)
        width = words_for(max(candidates.count for candidates in batch))
        answers: dict[Query, Array] = {}

        def passing(alive: Array, query: Query) -> Array:
            if not alive.any():
                return alive
            if query not in answers:
                answers[query] = evaluator.answer(query, skeletons)
            return alive & answers[query]

        alive = to_words([candidates.feasible for candidates in batch], width)
        for query in self._common:
            alive = passing(alive, query)
            if width >= _WORTH_PACKING and (query != self._common[-1] or self._has_more):
                needed = (np.bitwise_count(alive).sum(axis=1) + 63) // 64
                if needed.sum() * _WORTH_PACKING <= alive.size and needed.max() < width:
                    for candidates, mask in zip(batch, from_words(alive), strict=True):
                        if mask:
                            self.add(candidates.select(mask))
                    return
        for number, plan in enumerate(self._plans):
            allowed = alive
            broken: dict[int, Check] = {}
            for axioms, assertion in plan.phases:
                allowed = reduce(passing, axioms, allowed)
                if assertion:
                    rows = np.flatnonzero(passing(allowed, assertion.query.negation()).any(axis=1))
                    broken = dict.fromkeys(rows.tolist(), assertion) | broken
            raised = [(name, passing(allowed, query)) for name, query in plan.flags]
            flags = [(name, from_words(words)) for name, words in raised if words.any()]
            for row, mask in enumerate(from_words(allowed)):
                if mask or row in broken:
                    mine: dict[str, int] = {}
                    for name, masks in flags:
                        mine[name] = mine.get(name, 0) | masks[row]
                    self._sink(number, Sifted(batch[row], mask, mine, broken.get(row)))

    @property
    def _has_more(self) -> bool:
        """Whether anything is evaluated after the axioms that all plans have."""
        return len(self._plans) > 1 or bool(self._plans[0].flags or self._plans[0].phases[1:])


def _pairs(space: Space) -> int:
    return max(1, len(space.skeleton.events) ** 2)


def _width_class(count: int) -> int:
    """Return the least n for which 4**n words hold `count` candidates."""
    return ((words_for(count) - 1).bit_length() + 1) // 2
