"""Evaluating many mutants in one query.

Each bit of a note is a *lane*, which stands for one candidate under one mutant.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from relmodel.algebra import terms
from relmodel.algebra.plan import Check
from relmodel.algebra.terms import Kind, Op, Term
from relmodel.base.source import Span
from relmodel.engine.batch import Evaluation
from relmodel.query.bits import unpacked, words_for
from relmodel.query.evaluator import Evaluator
from relmodel.query.relation import NO_EDGES, Array, Relation
from relmodel.query.words import Words
from relmodel.tools.coverage.marking import NOTHING, mark_of
from relmodel.tools.coverage.mutants import Mutant

#: The lanes of one skeleton in one query. Wider rows would leave the processor's cache.
_MOST_LANES = 1 << 14
#: The words of one query, if each pair of events had an edge. More take memory and save no time.
_MOST_CELLS = 1 << 19


class Lanes(NamedTuple):
    """For a member of a batch, the numbers of a mutant and of a candidate for each lane."""

    row: int
    mutants: Array
    candidates: Array


def to_bits(words: Array) -> Array:
    return unpacked(words, 64 * words.shape[1])


def _to_words(bits: Array) -> Array:
    return np.packbits(bits, axis=1, bitorder="little").view(np.uint64)


def in_lanes(rows: Array, mutants: Array, needed: Array) -> Iterator[Lanes]:
    """Each member and mutant comes with words for the candidates that it needs. Members ascend."""
    counts, members = np.bitwise_count(needed).sum(axis=1).tolist(), rows.tolist()
    start = total = 0
    for end, (row, count) in enumerate(zip(members, counts, strict=True), 1):
        total += count
        # A mutant's lanes stay together, as it is all of them that make up its states.
        if end == len(members) or members[end] != row or total + counts[end] > _MOST_LANES:
            which, candidates = to_bits(needed[start:end]).nonzero()
            yield Lanes(row, mutants[start + which].astype(np.int32), candidates.astype(np.int32))
            start, total = end, 0


def strikes(
    evaluation: Evaluation, checks: Sequence[Check], mutants: Sequence[Mutant], work: list[Lanes]
) -> Iterator[tuple[Lanes, Mapping[Check, Array]]]:
    """Yield for each entry in which lanes a check strikes, if one of their mutants is in it."""
    for group in _groups(evaluation, work):
        evaluator = _LaneEvaluator(evaluation, group)
        numbers = np.unique(np.concatenate([lanes.mutants for lanes in group])).tolist()
        switched = _Switcher({mutants[i].key: i for i in numbers}).switched
        struck = {}
        for check in checks:
            if (term := switched(check.term)) is not check.term:
                query = replace(check, term=term).striking
                struck[check] = to_bits(evaluator.answer(query, evaluator.skeletons))
        for i, lanes in enumerate(group):
            yield lanes, {check: bits[i, : len(lanes.mutants)] for check, bits in struck.items()}


def _groups(evaluation: Evaluation, work: list[Lanes]) -> Iterator[list[Lanes]]:
    """Gather entries of about one width. A query has the events of a member only once."""
    while work:
        work = sorted(work, key=lambda lanes: -len(lanes.mutants))
        width, cells = words_for(len(work[0].mutants)), 0
        group: dict[int, Lanes] = {}
        left = []
        for lanes in work:
            if cells < _MOST_CELLS and lanes.row not in group:
                group[lanes.row] = lanes
                cells += width * len(evaluation.members[lanes.row].space.skeleton.events) ** 2
            else:
                left.append(lanes)
        yield [group[row] for row in sorted(group)]
        work = left


class _Switcher:
    """Puts a switch at each mark: a set that has every event in the mutant's lanes, else none."""

    def __init__(self, numbers: Mapping[Span, int]) -> None:
        self._numbers = numbers
        self.switched = cache(self._switched)

    def _switch(self, term: Term) -> Term | None:
        if (mark := mark_of(term)) and mark.span in self._numbers:
            return terms.make(Op.INPUT, Kind.SET, data=self._numbers[mark.span])
        return None

    def _switched(self, term: Term) -> Term:
        if term.op is Op.INTERSECTION and term.kind is Kind.RELATION:
            if any(map(self._switch, term.args)):
                return self._widened(term.args)
        if not (switch := self._switch(term)):
            return term.with_args(map(self.switched, term.args)) if term.args else term
        inner = self.switched(term.args[0])
        if term.data.text == NOTHING and term.kind is Kind.SET:
            return terms.difference(inner, switch)
        if term.data.text == NOTHING:
            return terms.sequence(terms.identity(terms.complement(switch)), inner)
        everything = switch if term.kind is Kind.SET else terms.product(switch, terms.EVENTS)
        return terms.union(inner, everything)

    def _widened(self, operands: Sequence[Term]) -> Term:
        """A lane has one mutant, so it leaves out one operand at most. This lists no universe."""
        inner = [self.switched(x.args[0] if self._switch(x) else x) for x in operands]
        wider = (
            terms.sequence(terms.identity(switch), terms.intersection(*inner[:i], *inner[i + 1 :]))
            for i, switch in enumerate(map(self._switch, operands))
            if switch
        )
        return terms.union(terms.intersection(*inner), *wider)


class _LaneEvaluator(Evaluator):
    def __init__(self, evaluation: Evaluation, group: Sequence[Lanes]) -> None:
        width = words_for(max(len(lanes.mutants) for lanes in group))
        super().__init__(evaluation.table, Words(width))
        self._evaluation = evaluation
        self.skeletons = np.array([evaluation.members[x.row].space.number for x in group])
        places = np.full(len(self.table.skeletons), -1)
        places[self.skeletons] = np.arange(len(group))
        #: For each event, its place in the group, or -1.
        self._places = places[self.table.owners]
        self._mutants = np.full((len(group), 64 * width), -1, np.int32)
        for i, lanes in enumerate(group):
            self._mutants[i, : len(lanes.mutants)] = lanes.mutants
        self._group = group

    def compute(self, term: Term) -> Relation:
        if term.op is Op.ERROR:
            # A mutant that would reach it is not run here.
            return NO_EDGES
        if term.op is Op.INPUT and isinstance(term.data, int):
            events, words = self.value(terms.EVENTS), _to_words(self._mutants == term.data)
            places = self._places[events.src]
            is_on = self.algebra.possible(words)[places]
            return Relation(events.keys[is_on], words[places[is_on]])
        if term.static or term.op in (Op.INPUT, Op.CHOICE, Op.SELECT):
            return self._in_lanes(self._evaluation.value(term))
        return super().compute(term)

    def among(self, edges: Relation, term: Term) -> Relation:  # noqa: ARG002
        return self.value(term)

    def _in_lanes(self, edges: Relation) -> Relation:
        """Give each lane the bit of its candidate."""
        edges = edges.where(self._places[edges.src] >= 0)
        if not len(edges):
            return NO_EDGES
        if edges.notes is None:
            return edges
        old = np.ascontiguousarray(edges.notes).view(np.uint8)
        new = np.zeros((len(edges), self._mutants.shape[1]), np.uint8)
        bounds = self._places[edges.src].searchsorted(np.arange(len(self._group) + 1)).tolist()
        for (_, _, candidates), (first, end) in zip(self._group, pairwise(bounds), strict=True):
            byte, bit = candidates >> 3, (1 << (candidates & 7)).astype(np.uint8)
            new[first:end, : len(candidates)] = old[first:end].take(byte, axis=1) & bit
        notes = _to_words(new)
        return Relation(edges.keys, notes).where(self.algebra.possible(notes))
