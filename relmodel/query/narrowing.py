"""Listing only part of a static term. A long thread's po has far more edges than get used."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from relmodel.algebra import terms
from relmodel.algebra.terms import Op, Term
from relmodel.query import relation as ops
from relmodel.query.relation import NO_EDGES, Array, Relation, edge_keys
from relmodel.query.words import without_shortcuts

if TYPE_CHECKING:
    from relmodel.query.evaluator import Evaluator

#: Events are few if the largest skeleton has this many for each of them.
_FEW_ASKED = 64
#: An order of this many events takes longer to list than two or three small joins do.
_LONG = 128


class Narrowing:
    """Asks an evaluator of static terms for as little as it can."""

    def __init__(self, statics: Evaluator) -> None:
        self._statics, self._table = statics, statics.table
        self.has_long_skeleton = statics.table.largest >= _LONG

    def are_few(self, count: int) -> bool:
        return count * _FEW_ASKED < self._table.largest

    def is_long(self, term: Term) -> bool:
        """Whether listing a term would list the likes of po between many events."""
        if not self.has_long_skeleton or not term.static or self._statics.knows(term):
            return False
        if term.op is Op.SEQUENCE:
            return any(map(self.is_long, term.args))
        inner, *ends = _as_restriction(term)
        return bool(self._statics.decided(inner)) and min(map(len, self._events(ends))) >= _LONG

    def _events(self, sets: Sequence[Term]) -> list[Array]:
        return [self._statics.value(events).src for events in sets]

    def between(self, term: Term, sources: Array, targets: Array) -> Relation:
        """Return the edges of a term from some events to some others."""
        statics, algebra = self._statics, self._statics.algebra
        if not len(sources) or not len(targets):
            return NO_EDGES
        if statics.knows(term):
            return self._cut(statics.value(term), sources, targets)
        if names := statics.decided(term):
            return self._table.pairs(names, sources, targets)
        if term.op is Op.RESTRICT:
            before, after = self._events(term.args[1:])
            return self.between(term.args[0], _both(sources, before), _both(targets, after))
        if term.op is Op.UNION:
            return ops.union([self.between(x, sources, targets) for x in term.args], algebra)
        if term.op is Op.DIFFERENCE:
            return statics.without(self.between(term.args[0], sources, targets), term.args[1])
        if term.op is Op.SEQUENCE and self.are_few(len(sources)):
            return self._cut(self._onward(sources, term.args), sources, targets)
        if term.op is Op.SEQUENCE and self.are_few(len(targets)):
            return self._cut(self._back(targets, term.args), sources, targets)
        return self._cut(statics.value(term), sources, targets)

    def _onward(self, sources: Array, factors: Sequence[Term]) -> Relation:
        edges = Relation(edge_keys(sources, sources))
        for factor in factors:
            step = self.between(factor, ops.distinct(edges.dst), self._table.everything)
            edges = ops.compose(edges, step, self._statics.algebra)
        return edges

    def _back(self, targets: Array, factors: Sequence[Term]) -> Relation:
        edges = Relation(edge_keys(targets, targets))
        for factor in reversed(factors):
            step = self.between(factor, self._table.everything, ops.distinct(edges.src))
            edges = ops.compose(step, edges, self._statics.algebra)
        return edges

    def _cut(self, edges: Relation, sources: Array, targets: Array) -> Relation:
        inside = np.zeros((2, len(self._table.everything)), np.bool_)
        inside[0, sources] = inside[1, targets] = True
        return edges.where(inside[0, edges.src] & inside[1, edges.dst])

    def generators(self, term: Term) -> Relation:
        """Return edges with the same transitive closure as a term's, and as few as is easy."""
        parts = term.args if term.op is Op.UNION and not self._statics.knows(term) else [term]
        links = ops.union([self._links(part) for part in parts], self._statics.algebra)
        return without_shortcuts(links)

    def _links(self, term: Term) -> Relation:
        if term.op is Op.SEQUENCE or not self.is_long(term):
            return self._statics.value(term)
        inner, *ends = _as_restriction(term)
        names, (sources, targets) = self._statics.decided(inner), self._events(ends)
        return self._table.pairs(names, sources, targets, shortcuts=False)


def _as_restriction(term: Term) -> Sequence[Term]:
    return term.args if term.op is Op.RESTRICT else (term, terms.EVENTS, terms.EVENTS)


def _both(some: Array, others: Array) -> Array:
    return some[np.isin(some, others, kind="table")]
