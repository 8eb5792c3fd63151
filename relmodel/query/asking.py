"""An evaluator for thousands of events, which lists no relation that it can test instead.

Of `loc & hb`, only `loc` is listed. Then `hb` is asked about those pairs, and passes the question
on to its operands. Which operand is listed goes by an estimate of their sizes.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from math import prod

import numpy as np

from relmodel.algebra import terms
from relmodel.algebra.plan import Query
from relmodel.algebra.terms import EVENTS, Kind, Op, Term
from relmodel.base.limits import budget
from relmodel.query import relation as ops
from relmodel.query.evaluator import Evaluator
from relmodel.query.paths import Chains, Paths, closed
from relmodel.query.relation import NO_EDGES, Array, Notes, Relation, edge_keys
from relmodel.query.table import EventTable

_PO = terms.base("po", Kind.RELATION)
_EVERY_PAIR = terms.universe(Kind.RELATION)
#: A relation of no more edges is listed whole and kept, which saves the many small queries.
_FEW_EDGES = 40_000
#: Pairs that would make more rows are asked about in halves, as each row takes 60 bytes.
_MOST_ROWS = 1 << 20
#: A guess at how much a closure adds. Without program order, paths are a few edges long.
_GROWTH = 4
_OPERATORS = frozenset({
    Op.UNION, Op.INTERSECTION, Op.DIFFERENCE, Op.SEQUENCE, Op.INVERSE, Op.CLOSURE, Op.PRODUCT,
    Op.RESTRICT,
})  # fmt: skip


class CountingTable(EventTable, ABC):
    chains: Chains

    @abstractmethod
    def count(self, names: Sequence[str], sources: Array, targets: Array) -> int:
        """Return at least the number of rows that the join of `pairs` has."""


def _parts(term: Term, op: Op) -> list[Term]:
    return [x for arg in term.args for x in _parts(arg, op)] if term.op is op else [term]


class Asker(Evaluator):
    def __init__(
        self, table: CountingTable, algebra: Notes, inputs: Mapping[Term, Relation]
    ) -> None:
        """`inputs` has the values of rf and the choices, and of names that the table lacks."""
        super().__init__(table, algebra)
        self._counting, self._inputs = table, inputs
        self._all = np.ones(len(table.everything), np.bool_)
        self._sizes: dict[Term, float] = {}
        self._paths: dict[Term, Paths] = {}

    def _is_composite(self, term: Term) -> bool:
        is_operator = term.op in _OPERATORS and term.kind is Kind.RELATION and not term.free
        return is_operator or bool(self.decided(term))

    def compute(self, term: Term) -> Relation:
        if term in self._inputs:
            return self._inputs[term]
        if self._is_composite(term):
            return self._listed(term, self._all, self._all)
        return super().compute(term)

    def _members(self, events: Array) -> Array:
        inside = np.zeros_like(self._all)
        inside[events] = True
        return inside

    def _size(self, term: Term) -> float:
        """Estimate the rows that listing a term takes. It is 0 only if there are none."""
        if term not in self._sizes:
            self._sizes[term] = len(self.value(term)) if term in self._known else self._guess(term)
        return self._sizes[term]

    def _guess(self, term: Term) -> float:
        count, everything = self._counting.count, self.table.everything
        if names := self.decided(term):
            return count(names, everything, everything)
        if not self._is_composite(term):
            return len(self.value(term))
        if term.op in (Op.RESTRICT, Op.PRODUCT):
            inner, ends = (term.args[0] if term.args[2:] else _EVERY_PAIR), term.args[-2:]
            sources, targets = (self.value(x).src for x in ends)
            rows = count(self.decided(inner) or ["skeleton"], sources, targets)
            return rows and min(rows, self._size(inner))
        if term.op is Op.INTERSECTION:
            return self._size(self._operands(term)[0])
        if term.op is Op.DIFFERENCE:
            return self._size(term.args[0])
        sizes, most = [self._size(arg) for arg in term.args], self._size(_EVERY_PAIR)
        if term.op is Op.SEQUENCE:
            joined = prod(sizes) / len(everything) ** (len(sizes) - 1)
            return joined and min(most, max(joined, *sizes))
        if term.op is Op.CLOSURE:
            return most if self._has_chains(term.args[0]) else min(most, _GROWTH * sizes[0])
        return sum(sizes)

    def _operands(self, term: Term) -> list[Term]:
        """Return an intersection's operands, smallest first. One join lists all decided ones."""
        parts = _parts(term, Op.INTERSECTION)
        decided = [x for x in parts if self.decided(x)]
        joined = [terms.intersection(*decided)] if decided[1:] else decided
        return sorted([*joined, *(x for x in parts if x not in decided)], key=self._size)

    def _spanning(self, term: Term, sources: Array, targets: Array) -> Relation:
        """Return the edges from some events to some others, which are given as masks."""
        if not (sources.any() and targets.any() and self._size(term)):
            return NO_EDGES
        if self._is_kept(term):
            edges = self.value(term)
            return edges.where(sources[edges.src] & targets[edges.dst])
        return self._listed(term, sources, targets)

    def _is_kept(self, term: Term) -> bool:
        return term in self._known or not self._is_composite(term) or self._size(term) <= _FEW_EDGES

    def _listed(self, term: Term, sources: Array, targets: Array) -> Relation:
        args = term.args
        if not self._size(term):
            return NO_EDGES
        if names := self.decided(term):
            ends = sources.nonzero()[0], targets.nonzero()[0]
            budget().afford(self._counting.count(names, *ends) * ops.BYTES_PER_EDGE, "a relation")
            return self.table.pairs(names, *ends)
        match term.op:
            case Op.UNION:
                return ops.union([self._spanning(x, sources, targets) for x in args], self.algebra)
            case Op.INTERSECTION:
                first, *others = self._operands(term)
                return self._meeting(self._spanning(first, sources, targets), others)
            case Op.DIFFERENCE:
                return self.without(self._spanning(args[0], sources, targets), args[1])
            case Op.INVERSE:
                return ops.inverse(self._spanning(args[0], targets, sources))
            case Op.SEQUENCE:
                return self._chained(args, sources, targets)
            case Op.CLOSURE if self._has_chains(args[0]):
                return self.among(self._listed(_EVERY_PAIR, sources, targets), term, whole=False)
            case Op.CLOSURE:
                edges = closed(self.value(args[0]), self.algebra)
                return edges.where(sources[edges.src] & targets[edges.dst])
        before, after = (self._members(self.value(x).src) for x in args[-2:])
        inner = args[0] if term.op is Op.RESTRICT else _EVERY_PAIR
        return self._inside(self._spanning(inner, sources & before, targets & after), *args[-2:])

    def _inside(self, edges: Relation, sources: Term, targets: Term) -> Relation:
        for events, side in ((sources, "src"), (targets, "dst")):
            if events is not EVENTS:
                end = getattr(edges, side)
                edges = ops.keep(edges, edge_keys(end, end), self.value(events), self.algebra)
        return edges

    def _meeting(self, edges: Relation, operands: Sequence[Term]) -> Relation:
        for operand in sorted(operands, key=lambda x: x.height):
            edges = ops.keep(edges, edges.keys, self.among(edges, operand), self.algebra)
        return edges

    def without(self, edges: Relation, term: Term) -> Relation:
        return ops.difference(edges, self.among(edges, term), self.algebra)

    def _chained(self, factors: Sequence[Term], sources: Array, targets: Array) -> Relation:
        """List the smallest factor, and then only what joins on to it."""
        last, everything = len(factors) - 1, self._all
        sizes = [self._size(x) for x in factors]
        sizes[0] *= sources.mean()
        sizes[-1] *= targets.mean()
        i = sizes.index(min(sizes))
        ends = [
            (everything if k else sources, everything if k < last else targets)
            for k in range(last + 1)
        ]
        edges = self._spanning(factors[i], *ends[i])
        for k in range(i + 1, last + 1):
            after = self._spanning(factors[k], self._members(edges.dst), ends[k][1])
            edges = ops.compose(edges, after, self.algebra)
        for k in reversed(range(i)):
            before = self._spanning(factors[k], ends[k][0], self._members(edges.src))
            edges = ops.compose(before, edges, self.algebra)
        return edges

    def among(self, edges: Relation, term: Term, whole: bool = True) -> Relation:
        """Return those of some pairs that are in a term, with the term's notes."""
        if not len(edges) or not self._size(term):
            return NO_EDGES
        pairs, args = Relation(edges.keys), term.args
        if whole and self._is_kept(term):
            return ops.keep(pairs, pairs.keys, self.value(term), self.algebra)
        budget().check()
        if names := self.decided(term):
            return pairs.where(self.table.holds(names, pairs))
        match term.op:
            case Op.UNION:
                return self._in_any(pairs, args)
            case Op.INTERSECTION:
                return self._meeting(pairs, self._operands(term))
            case Op.DIFFERENCE:
                return self.without(self.among(pairs, args[0]), args[1])
            case Op.INVERSE:
                return ops.inverse(self.among(ops.inverse(pairs), args[0]))
            case Op.SEQUENCE:
                return self._in_sequence(pairs, args)
            case Op.CLOSURE:
                return self._closure(args[0]).among(pairs)
        return self._meeting(self._inside(pairs, *args[-2:]), args[:-2])

    def _in_any(self, pairs: Relation, options: Sequence[Term]) -> Relation:
        found = []
        for option in sorted(options, key=lambda x: x.height):
            found.append(self.among(pairs, option))
            pairs = Relation(ops.difference(pairs, found[-1], self.algebra).keys)
        return ops.union(found, self.algebra)

    def _in_sequence(self, pairs: Relation, factors: Sequence[Term]) -> Relation:
        """List the smaller of the outer factors, and ask the others about the rest of the way."""
        is_first = self._size(factors[0]) <= self._size(factors[-1])
        others = factors[1:] if is_first else factors[:-1]
        near, far = (pairs.src, pairs.dst) if is_first else (pairs.dst, pairs.src)
        if is_first:
            steps = self._spanning(factors[0], self._members(near), self._all)
        else:
            steps = ops.inverse(self._spanning(factors[-1], self._all, self._members(near)))
        fan_out = np.bincount(steps.src, minlength=len(self._all))
        if len(pairs) > 1 and fan_out[near].sum() > _MOST_ROWS:
            halves = np.array_split(pairs.keys, 2)
            return ops.union(
                [self._in_sequence(Relation(x), factors) for x in halves], self.algebra
            )
        i, j = ops.matches(near, steps.src)
        keys = edge_keys(steps.dst[j], far[i]) if is_first else edge_keys(far[i], steps.dst[j])
        rest = terms.sequence(*others) if others[1:] else others[0]
        if not len(found := self.among(Relation(ops.distinct(keys)), rest)):
            return NO_EDGES
        holds, rows = found.find(keys)
        notes = (steps.notes, j[holds]), (found.notes, rows[holds])
        return ops.group(pairs.keys[i[holds]], self.algebra, *notes)

    @staticmethod
    def _has_chains(term: Term) -> bool:
        return _PO in _parts(term, Op.UNION)

    def _closure(self, term: Term) -> Paths:
        if term not in self._paths:
            parts = [self.value(x) for x in _parts(term, Op.UNION) if x is not _PO]
            everything = self.table.everything
            chains = (
                self._counting.chains if self._has_chains(term) else Chains(everything, everything)
            )
            self._paths[term] = Paths(ops.union(parts, self.algebra), chains, self.algebra)
        return self._paths[term]

    def offenders(self, query: Query) -> Relation:
        """Return the edges of a term that should be empty, or loops that stand for its cycles."""
        return self._closure(query.term).cycles() if query.acyclic else self.value(query.term)
