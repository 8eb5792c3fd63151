"""Gathering candidates into batches, many skeletons to a query."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from relmodel.algebra import terms
from relmodel.algebra.bounds import without_closures
from relmodel.algebra.plan import Plan, Query
from relmodel.base.limits import budget
from relmodel.base.memos import memo
from relmodel.engine.batch import Batch, Evaluation
from relmodel.engine.candidates import Candidates, from_words, to_masks
from relmodel.engine.goal import Job
from relmodel.engine.space import Space
from relmodel.query.bits import words_for
from relmodel.query.evaluator import Evaluator

#: Words. Wider rows would leave the processor's cache.
_WIDEST = 1024
#: The candidates to take at a time where nearly each has a value of its own.
_NARROW = 2048
#: A large prime, so that a sample keeps step with no factor of a product.
_STRIDE = 2_654_435_761
#: Packing the survivors and starting again pays once it saves this factor of the words.
_WORTH_PACKING = 3
#: Words. Narrower rows gain too little by packing to repay a trial, which is a weaker axiom.
_WIDE = 8
#: Words on all pairs of events. With fewer, the real axiom takes only milliseconds.
_WORTH_A_TRIAL = 200_000
#: Coherence and atomicity cost less than this, and need no trial.
_COSTLY = 64
#: This many idle words, on all pairs of events together, cost as much as starting the queries.
_MOST_PADDING = 300_000
#: Bytes that one word on every pair of events may come to, over all terms of a large model.
_BYTES_PER_CELL = 4096
#: Slices grow until their terms take this much. The next may well need more.
_PART_OF_MEMORY = 1 / 16


class Sieve:
    """The plans, by model number, have the same choices, and so share candidates and terms.

    Unless `rejected` ones are wanted, candidates that fail an axiom of all plans may be dropped.
    """

    def __init__(
        self,
        statics: Evaluator,
        jobs: Mapping[int, Job],
        plans: Mapping[int, Plan],
        rejected: bool,
    ) -> None:
        self._statics, self._jobs, self._plans = statics, jobs, plans
        self._memory = budget().memory
        self._cells = self._memory // _BYTES_PER_CELL
        self._waiting: dict[int, Candidates] = {}
        #: For a skeleton, the words that its last full slice has shown there to be room for.
        self._proven: dict[int, int] = {}
        self._is_varied: dict[int, bool] = {}
        self._first, *others = plans.values()
        common = [x for x in self._first.pruning if all(x in plan.pruning for plan in others)]
        #: The axioms by which a candidate may be dropped.
        self.pruning = [] if rejected else common
        has_more = others or self._first.flags or self._first.phases[1:]
        #: The axioms after which there is still work that packing the survivors would save.
        self._early = self.pruning if has_more else self.pruning[:-1]

    def capacity(self, space: Space) -> int:
        """Return how many candidates of a skeleton to evaluate at a time."""
        if self._is_varied.get(space.number):
            return _NARROW
        guess = self._cells // space.pairs
        return 64 * max(1, min(_WIDEST, max(guess, self._proven.get(space.number, 0))))

    def add(self, candidates: Candidates) -> Iterator[Batch]:
        if candidates.count > _NARROW and self._has_many_values(candidates):
            for piece in candidates.pieces(_NARROW):
                yield from self.add(piece)
            return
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
                yield from self._evaluate([larger])
                candidates = smaller
        self._waiting[number] = candidates

    def _has_many_values(self, candidates: Candidates) -> bool:
        """Each value has a mask, so a wide slice in which most differ takes its width squared."""
        number = candidates.space.number
        if number not in self._is_varied:
            # Only computed values can outnumber the writes.
            paths = candidates.space.skeleton.paths
            self._is_varied[number] = any(path.computed for path in paths)
            if self._is_varied[number]:
                sample = candidates.select(_scattered(candidates.count))
                self._is_varied[number] = sample.values.most_values() > sample.count // 4
        return self._is_varied[number]

    def take_back(self, most: int) -> list[Candidates]:
        """Return the candidates that are waiting, of each skeleton that has no more than `most`."""
        few = [number for number, waiting in self._waiting.items() if waiting.count <= most]
        return [self._waiting.pop(number) for number in few]

    def finish(self) -> Iterator[Batch]:
        """Evaluate what is waiting, widest first: its survivors join narrower groups."""
        while self._waiting:
            yield from self._evaluate([self._waiting.pop(x) for x in self._widest()])

    def _widest(self) -> list[int]:
        """Return the widest skeletons that wait, with the narrower ones that pay to join them."""
        by_width: dict[int, list[int]] = {}
        for number, candidates in self._waiting.items():
            by_width.setdefault(words_for(candidates.count), []).append(number)
        widest = max(by_width)
        taken: list[int] = []
        cells = padding = 0
        for width in sorted(by_width, reverse=True):
            pairs = {number: self._waiting[number].space.pairs for number in by_width[width]}
            padding += sum(pairs.values()) * (widest - width)
            if padding > _MOST_PADDING:
                break
            for number, count in pairs.items():
                taken.append(number)
                cells += count * widest
                if cells > 2 * self._cells:
                    return sorted(taken)
        return sorted(taken)

    def _evaluate(self, members: list[Candidates]) -> Iterator[Batch]:
        evaluation = Evaluation(self._statics, self._first.choices, members)
        alive, width = evaluation.feasible, evaluation.width
        pairs = np.array([x.space.pairs for x in members])
        cells = pairs @ [words_for(x.count) for x in members]
        is_large = width >= _WIDE and cells >= _WORTH_A_TRIAL
        early = _with_trial(*self._early) if is_large else self._early
        for query in early if width >= _WORTH_PACKING else ():
            alive = evaluation.passing(alive, query)
            needed = (np.bitwise_count(alive).sum(axis=1) + 63) // 64
            if pairs @ needed * _WORTH_PACKING <= cells:
                del evaluation
                for candidates, mask in zip(members, from_words(alive), strict=True):
                    if mask:
                        yield from self.add(candidates.select(mask))
                return
        for model, plan in self._plans.items():
            yield Batch(evaluation, self._jobs, model, plan)
        if len(members) == 1:
            room = _PART_OF_MEMORY * self._memory / max(1, evaluation.bytes)
            self._proven[members[0].space.number] = int(width * min(room, 4))


@memo(64)
def _with_trial(*axioms: Query) -> Sequence[Query]:
    """Look for the short cycles of the first costly axiom before its long ones.

    Under locks those reject nearly all, and take a third of the time that a closure does.
    """
    for i, axiom in enumerate(axioms):
        if axiom.acyclic and not axiom.negated and terms.cost(axiom.term) > _COSTLY:
            short = without_closures(axiom.term, set(terms.walk([x.term for x in axioms[:i]])))
            if short is not axiom.term:
                return (*axioms[:i], axiom._replace(term=short), *axioms[i:])
    return axioms


def _scattered(count: int) -> int:
    """Return a mask of a sample of `count` candidates."""
    bits = np.zeros((1, count), np.bool_)
    bits[0, np.arange(_NARROW // 4) * _STRIDE % count] = True
    return to_masks(bits)[0]
