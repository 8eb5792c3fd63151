"""Gates for compositions and closures with a relation like po, which is dense but hardly varies.

The rows of such a join take a gate for every three events. Chains take one for every two.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from relmodel.query.relation import Array, Relation, edge_keys, notes_of, ranges, renumber, union
from relmodel.sat.circuit import FALSE, Circuit


class Frame:
    """Relations as square tables of literals, over the events that some of them have."""

    def __init__(self, circuit: Circuit, *relations: Relation) -> None:
        ends = [end for x in relations for end in (x.src, x.dst)]
        self._circuit = circuit
        self._events, self._place = renumber(np.concatenate(ends))

    def table(self, relation: Relation) -> Array:
        table = np.full((len(self._events),) * 2, FALSE)
        table[self._place[relation.src], self._place[relation.dst]] = notes_of(
            relation, self._circuit
        )
        return table

    def relation(self, table: Array) -> Relation:
        i, j = (table != FALSE).nonzero()
        return Relation(edge_keys(self._events[i], self._events[j]), table[i, j])


class Fixed(NamedTuple):
    """A relation in which an edge holds wherever a literal of its target does."""

    edges: Array
    guards: Array

    @classmethod
    def of(cls, table: Array) -> Fixed | None:
        edges = table != FALSE
        guards = table[edges.argmax(axis=0), np.arange(len(table))]
        return cls(edges, guards) if (table == guards)[edges].all() else None

    @property
    def is_order(self) -> bool:
        edges = self.edges.astype(np.float32)
        return bool(self.edges[edges @ edges > 0].all() and not self.edges.diagonal().any())


def _both(circuit: Circuit, table: Array, literals: Array) -> Array:
    i, j = (table != FALSE).nonzero()
    result = np.full(table.shape, FALSE)
    result[i, j] = circuit.both(table[i, j], np.broadcast_to(literals, table.shape)[i, j])
    return result


def _either(circuit: Circuit, a: Array, b: Array) -> Array:
    return -circuit.both(-a.ravel(), -b.ravel()).reshape(a.shape)


def _times(circuit: Circuit, table: Array, edges: Array) -> Array:
    """Compose with edges that always hold. A column starts from the largest that it includes."""
    rows, inner = ((table != FALSE).any(axis=axis).nonzero()[0] for axis in (1, 0))
    result, table = np.full((len(table), edges.shape[1]), FALSE), table[np.ix_(rows, inner)]
    if not len(rows):
        return result
    first: dict[bytes, int] = {}
    alike = [first.setdefault(column.tobytes(), i) for i, column in enumerate(edges[inner].T)]
    kinds, kind = renumber(np.array(alike))
    columns = edges[np.ix_(inner, kinds)]
    sizes, counted = columns.sum(axis=0), columns.astype(np.float32)
    includes = (counted.T @ counted == sizes) & (sizes < sizes[:, None])
    bases = (includes * (sizes + 1)).argmax(axis=1)
    found = np.full((len(rows), len(kinds)), FALSE)
    groups = np.arange(len(rows))
    for i in sizes.argsort(kind="stable").tolist():
        if includes[i, base := bases[i]]:
            parts = np.column_stack([found[:, base], table[:, columns[:, i] & ~columns[:, base]]])
        else:
            parts = table[:, columns[:, i]]
        found[:, i] = circuit.gates(
            len(rows), groups.repeat(parts.shape[1]), parts.ravel(), circuit.true(parts.size)
        )
    result[rows] = found[:, kind[alike]]
    return result


def _after(circuit: Circuit, table: Array, fixed: Fixed) -> Array:
    return _both(circuit, _times(circuit, table, fixed.edges), fixed.guards)


def _before(circuit: Circuit, fixed: Fixed, table: Array) -> Array:
    return _times(circuit, _both(circuit, table.T, fixed.guards), fixed.edges.T).T


def composed(circuit: Circuit, left: Relation, right: Relation) -> Relation | None:
    """Return `left ; right`, if one of them or its inverse is `Fixed`."""
    frame = Frame(circuit, left, right)
    a, b = frame.table(left), frame.table(right)
    if fixed := Fixed.of(b):
        return frame.relation(_after(circuit, a, fixed))
    if fixed := Fixed.of(a):
        return frame.relation(_before(circuit, fixed, b))
    if fixed := Fixed.of(b.T):
        return frame.relation(_before(circuit, fixed, a.T).T)
    if fixed := Fixed.of(a.T):
        return frame.relation(_after(circuit, b.T, fixed).T)
    return None


class Closure(NamedTuple):
    steps: Relation
    edges: Relation
    #: Literals that may be made true wherever their edge is in the closure. The others follow.
    heads: Relation


class Paths:
    """Paths along an order and some jumps, for a formula that only ever forbids them.

    The gates rest on themselves, so they may hold where there is no path. A path that comes back
    to before its start is not followed any further.
    """

    def __init__(self, circuit: Circuit, frame: Frame, order: Fixed, jumps: Array) -> None:
        self._circuit, self._frame, self._order = circuit, frame, order
        self._jumps = np.where(order.edges, FALSE, jumps)

    @classmethod
    def of(cls, circuit: Circuit, order: Relation, jumps: Sequence[Relation]) -> Paths | None:
        frame = Frame(circuit, order, *jumps)
        if not (fixed := Fixed.of(frame.table(order))) or not fixed.is_order:
            return None
        return cls(circuit, frame, fixed, frame.table(union(jumps, circuit)))

    def _from_jumps(self, passes: Array) -> tuple[Array, Array]:
        """Return the paths that start with a jump, and variables for those that end with one too.

        They jump again from where `passes` says.
        """
        circuit, order, jumps = self._circuit, self._order, self._jumps
        passes = passes & ~(order.edges | order.edges.T)
        possible = jumps != FALSE
        onwards = (order.edges | np.eye(len(jumps), dtype=np.bool_)).astype(np.float32)
        landed = possible
        while True:
            going = (landed.astype(np.float32) @ onwards > 0) & passes
            further = possible | (going.astype(np.float32) @ possible > 0) & ~order.edges
            if np.array_equal(further, landed):
                break
            landed = further
        ends = np.full(jumps.shape, FALSE)
        ends[landed] = circuit.fresh(int(landed.sum()))
        reached = _either(circuit, ends, _after(circuit, ends, order))
        circuit.define_rows(ends[landed], jumps[landed], circuit.true(int(landed.sum())))
        src, dst = possible.nonzero()
        counts = np.bincount(src, minlength=len(jumps))
        for start in going.any(axis=1).nonzero()[0].tolist():
            middle = going[start].nonzero()[0]
            rows = ranges(src.searchsorted(middle), counts[middle])
            rows = rows[landed[start, dst[rows]]]
            via, to = src[rows], dst[rows]
            circuit.define_rows(ends[start, to], reached[start, via], jumps[via, to])
        return reached, ends

    def closure(self) -> Closure:
        circuit, order = self._circuit, self._order
        reached, ends = self._from_jumps(~np.eye(len(self._jumps), dtype=np.bool_))
        reached = _either(circuit, reached, _before(circuit, order, reached))
        reached = np.where(order.edges, order.guards, reached)
        steps = np.where(order.edges, order.guards, self._jumps)
        return Closure(*map(self._frame.relation, (steps, reached, ends)))

    def on_cycles(self) -> Relation:
        """Each cycle is followed from the first of the events at which it jumps."""
        loops, _ = self._from_jumps(np.triu(np.ones(self._jumps.shape, np.bool_), 1))
        return self._frame.relation(np.where(np.eye(len(loops), dtype=np.bool_), loops, FALSE))
