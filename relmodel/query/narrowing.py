"""Listing only the part of a term that its neighbours reach.

A long thread's po has far more edges than get used. So has, in a large batch, a costly relation
that a model consults only at rare events.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING
from weakref import proxy

import numpy as np

from relmodel.algebra import terms
from relmodel.algebra.terms import Kind, Op, Term
from relmodel.query import relation as ops
from relmodel.query.relation import NO_EDGES, Array, Relation, edge_keys
from relmodel.query.words import without_shortcuts

if TYPE_CHECKING:
    from relmodel.query.evaluator import Evaluator

#: Events are few if the largest skeleton has this many for each of them.
_FEW_ASKED = 64
#: An order of this many events takes longer to list than two or three small joins do.
_LONG = 128
#: In a batch, events are few if there are this many for each. The whole may be needed later.
_FEW_OF_A_BATCH = 4
_PASSED_THROUGH = (Op.UNION, Op.INTERSECTION, Op.DIFFERENCE, Op.RESTRICT, Op.INVERSE)


class Narrowing:
    """Asks an evaluator for as little as it can of its static terms."""

    def __init__(self, evaluator: Evaluator) -> None:
        # The evaluator holds this, and a cycle would keep its relations until garbage is sought.
        self._evaluator: Evaluator = proxy(evaluator)
        self._table = evaluator.table
        self.has_long_skeleton = self._table.largest >= _LONG

    def are_few(self, count: int) -> bool:
        return count * _FEW_ASKED < self._table.largest

    def applies(self, term: Term) -> bool:
        """Whether `between` can save any work on a term."""
        is_new = term.kind is Kind.RELATION and not self._evaluator.knows(term)
        return term.static and is_new

    def is_long(self, term: Term) -> bool:
        """Whether listing a term would list the likes of po between many events."""
        if not self.has_long_skeleton or not self.applies(term):
            return False
        if term.op is Op.SEQUENCE:
            return any(map(self.is_long, term.args))
        inner, *ends = _as_restriction(term)
        return bool(self._evaluator.decided(inner)) and min(map(len, self._events(ends))) >= _LONG

    def _events(self, sets: Sequence[Term]) -> list[Array]:
        return [self._evaluator.value(events).src for events in sets]

    def among(self, term: Term, edges: Relation) -> Relation | None:
        """Return a relation that agrees with a term on some edges, if they are few."""
        if not self.are_few(len(edges)):
            return None
        return self.between(term, ops.distinct(edges.src), ops.distinct(edges.dst))

    def between(self, term: Term, sources: Array, targets: Array) -> Relation:
        """Return the edges of a term from some events to some others."""
        evaluator, args = self._evaluator, term.args
        if not len(sources) or not len(targets):
            return NO_EDGES
        if evaluator.knows(term):
            return self._table.cut(evaluator.value(term), sources, targets)
        if names := evaluator.decided(term):
            return self._table.pairs(names, sources, targets)
        if term.op is Op.RESTRICT and args[1].static and args[2].static:
            before, after = self._events(args[1:])
            return self.between(args[0], _both(sources, before), _both(targets, after))
        if term.op is Op.PRODUCT and term.static:
            return self._product(term, sources, targets)
        if term.op is Op.UNION:
            return ops.union([self.between(x, sources, targets) for x in args], evaluator.algebra)
        if term.op is Op.DIFFERENCE:
            return evaluator.without(self.between(args[0], sources, targets), args[1])
        if term.op is Op.INTERSECTION:
            first, *others = evaluator.in_order(args)
            return evaluator.within(self.between(first, sources, targets), others)
        if term.op is Op.SEQUENCE and self.are_few(len(sources)):
            return self._table.cut(self._onward(sources, args), sources, targets)
        if term.op is Op.SEQUENCE and self.are_few(len(targets)):
            return self._table.cut(self._back(targets, args), sources, targets)
        return self._table.cut(evaluator.value(term), sources, targets)

    def _product(self, term: Term, sources: Array, targets: Array) -> Relation:
        before, after = self._events(term.args)
        return self._table.pairs(["skeleton"], _both(sources, before), _both(targets, after))

    def _onward(self, sources: Array, factors: Sequence[Term]) -> Relation:
        everything = self._table.everything
        edges = self.between(factors[0], sources, everything)
        for factor in factors[1:]:
            step = self.between(factor, self._table.occurring(edges.dst), everything)
            edges = ops.compose(edges, step, self._evaluator.algebra)
        return edges

    def _back(self, targets: Array, factors: Sequence[Term]) -> Relation:
        everything = self._table.everything
        edges = self.between(factors[-1], everything, targets)
        for factor in reversed(factors[:-1]):
            step = self.between(factor, everything, self._table.occurring(edges.src))
            edges = ops.compose(step, edges, self._evaluator.algebra)
        return edges

    def generators(self, term: Term) -> Relation:
        """Return edges with the same transitive closure as a term's, and as few as is easy."""
        parts = term.args if term.op is Op.UNION and not self._evaluator.knows(term) else [term]
        links = ops.union([self._links(part) for part in parts], self._evaluator.algebra)
        return without_shortcuts(links)

    def _links(self, term: Term) -> Relation:
        if term.op is Op.SEQUENCE or not self.is_long(term):
            return self._evaluator.value(term)
        inner, *ends = _as_restriction(term)
        names, (sources, targets) = self._evaluator.decided(inner), self._events(ends)
        return self._table.pairs(names, sources, targets, shortcuts=False)


class BatchNarrowing(Narrowing):
    """Evaluates the joins of dynamic terms only from the events asked about, and each once."""

    def __init__(self, evaluator: Evaluator, events: int) -> None:
        """`events` counts those of the skeletons that are being evaluated."""
        super().__init__(evaluator)
        self._size = events
        #: For a term, the events that it has been asked about, and its edges from those.
        self._rows: dict[Term, tuple[Array, Relation]] = {}

    def are_few(self, count: int) -> bool:
        return count * _FEW_OF_A_BATCH < self._size

    def applies(self, term: Term) -> bool:
        if not term.dynamic or term.free or self._evaluator.knows(term):
            return False
        if term.op in _PASSED_THROUGH:
            return term.kind is Kind.RELATION and any(map(self.applies, term.args))
        return term.op in (Op.SEQUENCE, Op.CLOSURE)

    def is_long(self, term: Term) -> bool:
        return self.applies(term)

    def among(self, term: Term, edges: Relation) -> Relation | None:
        if term.op is Op.INVERSE:
            found = self.among(term.args[0], Relation(edge_keys(edges.dst, edges.src)))
            return None if found is None else ops.inverse(found)
        sources = self._table.occurring(edges.src)
        if not self.are_few(len(sources)):
            return None
        return self.between(term, sources, self._table.occurring(edges.dst))

    def between(self, term: Term, sources: Array, targets: Array) -> Relation:
        if not len(sources) or not len(targets):
            return NO_EDGES
        if term.op is Op.PRODUCT and term.static and self.are_few(len(sources)):
            return self._product(term, sources, targets)
        # A path may pass through any event of its skeleton.
        wanted = self._table.beside(sources) if term.op is Op.CLOSURE else sources
        if self.applies(term) and self.are_few(len(wanted)):
            return self._table.cut(self._from(term, wanted), sources, targets)
        return self._table.cut(self._evaluator.value(term), sources, targets)

    def _from(self, term: Term, sources: Array) -> Relation:
        """Return the term's edges from at least these events."""
        evaluator, everything = self._evaluator, self._table.everything
        asked, edges = self._rows.get(term) or (self._table.marked(everything[:0]), NO_EDGES)
        if len(new := sources[~asked[sources]]):
            with (evaluator.watch or nullcontext)(term):
                if term.op is Op.CLOSURE:
                    steps = self.between(term.args[0], new, everything)
                    found = evaluator.algebra.closure(steps) if len(steps) else steps
                else:
                    found = super().between(term, new, everything)
            evaluator.pay_for(found)
            asked[new] = True
            edges = ops.union([edges, found], evaluator.algebra)
            self._rows[term] = asked, edges
        return edges


def _as_restriction(term: Term) -> Sequence[Term]:
    return term.args if term.op is Op.RESTRICT else (term, terms.EVENTS, terms.EVENTS)


def _both(some: Array, others: Array) -> Array:
    return some[np.isin(some, others, kind="table")]
