"""Random executions, on which most false claims fail at once, so that no proof of them is tried.

Nothing is ever proved by them. A relation is a matrix of words, with a bit for each execution, and
a set is a diagonal one.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relmodel.algebra import terms
from relmodel.algebra.terms import Kind, Op, Shape, Term
from relmodel.tools.proofs import laws
from relmodel.tools.proofs.normal import normal

#: The events of a sample, the initial writes among them, and the samples. With these, and the odds
#: below, a sample is like a litmus test: about three threads, on two locations.
_EVENTS, _INITIAL, _COUNT = 10, 2, 1024
#: Indexed by source, target and execution. Matrices have 64 executions to a word.
_Edges = NDArray[np.bool_]
_Matrix = NDArray[np.uint64]
_DIAGONAL = np.eye(_EVENTS, dtype=np.bool_)[:, :, None]


def _packed(edges: _Edges) -> _Matrix:
    whole = np.broadcast_to(edges, (_EVENTS, _EVENTS, _COUNT))
    return np.ascontiguousarray(np.packbits(whole, axis=2)).view(np.uint64)


def _unpacked(matrix: _Matrix) -> _Edges:
    return np.unpackbits(np.ascontiguousarray(matrix).view(np.uint8), axis=2).astype(np.bool_)


def _compose(left: _Matrix, right: _Matrix) -> _Matrix:
    joined: _Matrix = np.bitwise_or.reduce(left[:, :, None] & right[None], axis=1)
    return joined


def _closure(matrix: _Matrix) -> _Matrix:
    for _ in range(_EVENTS.bit_length()):
        matrix = matrix | _compose(matrix, matrix)
    return matrix


def _same(column: NDArray[Any]) -> _Edges:
    """Relate the events that have the same value, unless that is negative."""
    related: _Edges = (column[:, None] == column[None]) & (column >= 0)
    return related


_ID, _ALL = _packed(_DIAGONAL), _packed(np.ones(1, np.bool_))


class Samples:
    def __init__(self, known: laws.Laws) -> None:
        self._random = random = np.random.default_rng(0)
        shape, number = (_EVENTS, _COUNT), np.arange(_EVENTS)[:, None]
        initial = np.broadcast_to(number < _INITIAL, shape)
        thread = np.where(initial, -1, (random.random(shape) < 0.25).cumsum(axis=0))
        step = (random.random(shape) < 0.85).cumsum(axis=0)
        reads = ~initial & (random.random(shape) < 0.45)
        writes = initial | (random.random(shape) < np.where(reads, 0.15, 0.7))
        if laws.UPDATES in known.empty:
            writes &= ~reads
        place = np.where(initial, number, random.random(shape) < 0.3)
        located = _same(np.where(reads | writes, place, -1))
        last = self._one_of(located & writes[:, None] & ~initial[:, None])
        sets = {
            laws.R: reads,
            laws.W: writes,
            laws.M: reads | writes,
            laws.F: ~reads & ~writes & (random.random(shape) < 0.8),
            laws.IW: initial,
            laws.SPURIOUS: np.zeros(shape, np.bool_),
            terms.FW: last[:, :_INITIAL].any(axis=1),
        }
        relations = {
            laws.INT: _same(thread),
            laws.EXT: thread[:, None] != thread[None],
            laws.PO: _same(thread) & (step[:, None] < step[None]),
            laws.SAME_INSTANCE: _same(thread) & _same(step),
            terms.LOC: located,
            terms.RF: self._one_of(located & writes[:, None] & reads[None] & ~_DIAGONAL),
        }
        self._values = {x: _packed(_DIAGONAL & members) for x, members in sets.items()}
        self._values |= {x: _packed(edges) for x, edges in relations.items()}

    def _one_of(self, edges: _Edges) -> _Edges:
        """Keep one edge into each event."""
        weights = self._random.random(edges.shape) * edges
        kept: _Edges = edges & (weights == weights.max(axis=0))
        return kept

    def refute(self, part: Term, whole: Term) -> bool:
        return bool((self._value(part, {}) & ~self._value(whole, {})).any())

    def _value(self, term: Term, variables: dict[Term, _Matrix]) -> _Matrix:
        known = variables if term.free else self._values
        if term not in known:
            known[term] = self._compute(term, variables)
        return known[term]

    def _compute(self, term: Term, variables: dict[Term, _Matrix]) -> _Matrix:
        if term.op is Op.COMPONENT and terms.is_monotone(term.args[0]):
            return self._least(term, variables)
        if term.op in (Op.COMPONENT, Op.SELECT):
            return self._anything(term.kind)
        args = [self._value(normal(x) if term.op is Op.CHOICE else x, variables) for x in term.args]
        match term.op:
            case Op.EMPTY:
                return ~_ALL
            case Op.UNIVERSE:
                return _ID if term.kind is Kind.SET else _ALL
            case Op.UNION:
                return reduce(np.bitwise_or, args)
            case Op.INTERSECTION | Op.IDENTITY:
                return reduce(np.bitwise_and, args)
            case Op.DIFFERENCE:
                return args[0] & ~args[1]
            case Op.SEQUENCE:
                return reduce(_compose, args)
            case Op.INVERSE:
                return args[0].swapaxes(0, 1)
            case Op.CLOSURE:
                return _closure(args[0])
            case Op.DOMAIN:
                return _compose(args[0], _ALL) & _ID
            case Op.CHOICE if term.data.shape is Shape.SUBSET:
                return args[0] & self._anything(term.kind) | args[1]
            case Op.CHOICE:
                earlier = _unpacked(_closure(args[1])).sum(axis=0)
                rank = earlier + self._random.random(earlier.shape)
                return args[0] & _packed(rank[:, None] < rank[None])
        return self._anything(term.kind)

    def _anything(self, kind: Kind) -> _Matrix:
        """Some executions have many members and others few, or else closures would have all."""
        density = self._random.random(_COUNT)
        if kind is Kind.SET:
            return _packed(_DIAGONAL & (self._random.random((_EVENTS, _COUNT)) < density))
        return _packed(self._random.random((_EVENTS, _EVENTS, _COUNT)) < density**4 / 4)

    def _least(self, component: Term, outer: Mapping[Term, _Matrix]) -> _Matrix:
        (recursion,) = component.args
        depth, bodies = recursion.data, recursion.args
        names = [terms.variable(depth, i, body.kind) for i, body in enumerate(bodies)]
        bound = {x: value for x, value in outer.items() if x.op is Op.VARIABLE}
        values, before = [~_ALL] * len(bodies), None
        while before is None or not np.array_equal(values, before):
            variables = bound | dict(zip(names, values, strict=True))
            before, values = values, [self._value(body, variables) for body in bodies]
        return values[int(component.data)]
