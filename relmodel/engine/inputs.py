"""The relations that candidates give the evaluator, from words or from literals alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain, groupby
from operator import itemgetter

import numpy as np

from relmodel.algebra.terms import EXISTS, Op, Term
from relmodel.engine.candidates import Candidates, to_words
from relmodel.engine.space import Space, input_terms
from relmodel.events.values import Valuation
from relmodel.query.bits import words_for
from relmodel.query.evaluator import CandidateEvaluator, Evaluator
from relmodel.query.relation import Array, Notes, Relation, edge_keys, notes_of
from relmodel.query.words import Words


class Choices:
    """The variables of some spaces, in the order of their skeletons, with a note for each."""

    def __init__(
        self,
        statics: Evaluator,
        choices: Sequence[Term],
        spaces: Sequence[Space],
        algebra: Notes,
        variables: Sequence[int],
        to_notes: Callable[[Sequence[int]], Array],
        values: Callable[[int], Valuation],
        certain: int,
    ) -> None:
        """`values` gives the valuation of the space at a position in `spaces`.

        A variable that is `certain` holds in every candidate.
        """
        self._certain = to_notes([certain])
        self._table, self._terms = statics.table, input_terms(choices)
        self._algebra, self._to_notes, self._values = algebra, to_notes, values
        self.skeletons = np.array([space.number for space in spaces])
        self._notes = to_notes(variables)
        self._owners = self.skeletons.repeat([len(space.keys) for space in spaces])
        self._keys = np.fromiter(chain.from_iterable(x.keys for x in spaces), np.int64)
        self._inputs = np.fromiter(chain.from_iterable(x.inputs for x in spaces), np.int64)

    def _relation(self, keys: Array, rows: Array) -> Relation:
        order = keys.argsort(kind="stable")
        return self._plainest(Relation(keys[order], self._notes.take(rows[order], 0)))

    def _plainest(self, edges: Relation) -> Relation:
        edges = edges.where(self._algebra.possible(notes_of(edges, self._algebra)))
        # Edges without notes have quicker joins, closures and cycles.
        return Relation(edges.keys) if np.all(edges.notes == self._certain) else edges

    def _existing(self, guards: Array) -> Relation:
        (number,) = self.skeletons
        own = np.array(self._table.skeletons[number].guards)
        events = np.arange(len(own)) + self._table.starts[number]
        notes = np.concatenate([self._certain, self._notes.take(guards, 0)]).take(own, 0)
        return self._plainest(Relation(edge_keys(events, events), notes))

    def chosen(self, term: Term) -> Relation:
        rows = (self._inputs == self._terms.index(term)).nonzero()[0]
        if term is EXISTS:
            return self._existing(rows)
        starts = np.array(self._table.starts)[self._owners[rows]]
        return self._relation(self._keys[rows] + edge_keys(starts, starts), rows)

    def option(self, select: Term, index: int) -> Relation:
        input_ = [x.op is Op.SELECT and x.data for x in self._terms].index(select.data)
        rows = ((self._inputs == input_) & (self._keys == index)).nonzero()[0]
        return self._relation(self._owners[rows], rows)

    def same_value(self, among: Relation) -> Relation:
        owners, same = self._table.owners[among.src], []
        places = self.skeletons.searchsorted(owners).tolist()
        starts = np.array(self._table.starts)[owners]
        ends = (among.src - starts).tolist(), (among.dst - starts).tolist()
        for place, pairs in groupby(zip(places, *ends, strict=True), itemgetter(0)):
            values = self._values(place)
            spread_of, (_, false, both, either, *_) = cache(values.of_event), values.logic
            for _, src, dst in pairs:
                first, second, where = spread_of(src), spread_of(dst), false
                for value in first:
                    if value in second:
                        where = either(where, both(first[value], second[value]))
                same.append(where)
        return Relation(among.keys, self._to_notes(same))


def evaluator_for(
    statics: Evaluator, choices: Sequence[Term], batch: Sequence[Candidates]
) -> tuple[CandidateEvaluator, Array]:
    """Return an evaluator on candidates, and their skeletons' numbers, which must ascend."""
    count = max(candidates.count for candidates in batch)
    words = Words(words_for(count))
    inputs = Choices(
        statics,
        choices,
        [candidates.space for candidates in batch],
        words,
        list(chain.from_iterable(candidates.masks for candidates in batch)),
        lambda masks: to_words(masks, words.width),
        lambda place: batch[place].values,
        (1 << count) - 1,
    )
    return CandidateEvaluator(statics, inputs.skeletons, words, inputs), inputs.skeletons
