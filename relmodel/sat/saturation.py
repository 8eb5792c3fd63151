"""What follows, without any guess, from a circuit and from graphs that must have no cycle.

An edge that would close a cycle with those that hold is false. That settles variables through the
gates, which makes further edges hold, and so on.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from relmodel.base.limits import Deadline
from relmodel.query import graphs
from relmodel.query.relation import Array, edge_keys, run_starts
from relmodel.sat.circuit import TRUE

#: Cycles are sought from so many nodes at a time. More would mostly find the same ones.
_MOST_STARTS = 128


class ContradictionError(Exception):
    """Nothing extends the values assumed."""


def no_values(variables: int) -> Array:
    """Return a table of 1 for true, -1 for false and 0 for unknown, indexed by literal."""
    truth = np.zeros(2 * variables + 1, np.int8)
    assign(truth, np.array([TRUE]))
    return truth


def assign(truth: Array, literals: Array) -> None:
    before = truth[literals]
    truth[literals] = 1
    truth[-literals] = -1
    if (before < 0).any() or (truth[literals] < 0).any():
        raise ContradictionError


def propagate(gates: Array, truth: Array, deadline: Deadline) -> Array:
    """Do unit propagation on a `Circuit.table`. Return the rows that may still matter."""
    while len(gates):
        deadline.check()
        gate, a, b = gates.T
        starts = run_starts(gate)
        lengths = np.diff(starts, append=len(gate))
        output, left, right = truth[gate], truth[a], truth[b]
        row = np.minimum(left, right)
        value = np.maximum.reduceat(row, starts)
        live = (row == 0) & (value == 0).repeat(lengths)
        found = [(gate[starts] * value)[value != 0]]
        if output.any():
            only = (np.add.reduceat(live, starts) == 1).repeat(lengths)
            needed, barred = live & only & (output > 0), live & (output < 0)
            found += a[needed], b[needed], -a[barred & (right > 0)], -b[barred & (left > 0)]
        gates = gates[live]
        if not len(literals := np.concatenate(found)):
            break
        assign(truth, literals)
    return gates


class Graph(NamedTuple):
    """Edges that each hold under a literal."""

    #: The edges that are known to hold, and their transitive closure.
    sure: graphs.Rows
    closed: graphs.Rows
    #: The others.
    src: Array
    dst: Array
    literals: Array

    @classmethod
    def of(cls, size: int, src: Array, dst: Array, literals: Array) -> Graph:
        return cls([0] * size, [0] * size, src, dst, literals)

    def holding(self, truth: Array) -> list[int]:
        """Return the edges, other than the sure ones, whose literals are true."""
        rows = (truth[self.literals] > 0).nonzero()[0]
        return graphs.to_rows(len(self.sure), self.src[rows], self.dst[rows])

    def with_sure(self, rows: graphs.Rows) -> list[int]:
        return [a | b for a, b in zip(self.sure, rows, strict=True)]

    def updated(self, truth: Array) -> Graph:
        """Return the graph without the edges that are false, and with the true ones sure."""
        values, sure, closed = truth[self.literals], self.sure, self.closed
        if not values.any():
            return self
        if values.max() > 0:
            sure = self.with_sure(self.holding(truth))
            closed = graphs.closure(sure, graphs.components(sure))
        rows = (values == 0).nonzero()[0]
        return Graph(sure, closed, self.src[rows], self.dst[rows], self.literals[rows])

    @property
    def has_cycle(self) -> bool:
        return any(row >> node & 1 for node, row in enumerate(self.closed))

    def closing(self) -> Array:
        """Return the literals of the edges that would each close a cycle."""
        backwards = graphs.to_matrix(self.closed)[self.dst, self.src]
        return self.literals[backwards | (self.src == self.dst)]  # type: ignore[no-any-return]

    def cycles(self, truth: Array) -> list[list[int]]:
        """Return the literals of some cycles of true edges, with as few as can be found."""
        holding = self.holding(truth)
        cycles = _short_cycles(holding, self.closed, self.with_sure(holding))
        if not cycles:
            return []
        keys = edge_keys(self.src.astype(np.int64), self.dst)
        wanted = [a << 32 | b for x in cycles for a, b in x]
        rows = np.isin(keys, wanted) & (truth[self.literals] > 0)
        literal = dict(zip(keys[rows].tolist(), self.literals[rows].tolist(), strict=True))
        return [[literal[a << 32 | b] for a, b in cycle] for cycle in cycles]

    def sure_cycle(self) -> list[int]:
        """Return the nodes of a short cycle of sure edges, which there must be."""
        cycles = _short_cycles(self.sure, [0] * len(self.sure), self.sure)
        return [node for node, _ in min(cycles, key=len)]


def _short_cycles(
    counted: graphs.Rows, free: graphs.Rows, rows: graphs.Rows
) -> list[list[tuple[int, int]]]:
    found: dict[frozenset[tuple[int, int]], list[tuple[int, int]]] = {}
    for part in graphs.cyclic(rows, graphs.components(rows)):
        # Every cycle has an edge that leads back, to a node with no higher number.
        starts = [x for x in graphs.members(part) if rows[x] & part & (2 << x) - 1]
        for start in starts[:: ceil(len(starts) / _MOST_STARTS)]:
            cycle = graphs.shortest_cycle(counted, free, part, start)
            found[frozenset(cycle)] = cycle
    return list(found.values())


class Saturated(NamedTuple):
    """Values of literals, with what they leave open of the gates and the graphs."""

    truth: Array
    gates: Array
    graphs: Sequence[Graph]
    deadline: Deadline

    def assuming(self, literals: Array) -> Saturated:
        truth, gates, current = self.truth.copy(), self.gates, list(self.graphs)
        assign(truth, literals)
        gates, settled = propagate(gates, truth, self.deadline), False
        while not settled:
            settled = True
            for i, before in enumerate(current):
                self.deadline.check()
                if (graph := before.updated(truth)) is before:
                    continue
                if graph.has_cycle:
                    raise ContradictionError
                current[i] = graph
                if len(closing := graph.closing()):
                    assign(truth, -closing)
                    gates, settled = propagate(gates, truth, self.deadline), False
        return Saturated(truth, gates, current, self.deadline)

    def unavoidable_cycle(self, graph: Graph, likely: Array) -> tuple[Saturated, list[int]]:
        """Keep one more graph free of cycles for as long as that can be done without a guess.

        Return the values then, and the nodes of the cycle that they give it, if any. Where
        either value of a variable closes one, it gets its `likely` value.
        """
        state = self
        while not (graph := graph.updated(state.truth)).has_cycle:
            if not len(closing := graph.closing()):
                return state, []
            if len(both := closing[np.isin(closing, -closing)]):
                state = state.assuming(np.append(both[np.isin(both, likely)], both)[:1])
            else:
                state = state._without(closing)
        return state, graph.sure_cycle()

    def _without(self, literals: Array) -> Saturated:
        """Make these literals false in turn, up to one that is then bound to be true."""
        state = self
        try:
            return state.assuming(-literals)
        except ContradictionError:
            pass
        while len(literals) > 1:
            first, second = np.array_split(literals, 2)
            try:
                state, literals = state.assuming(-first), second
            except ContradictionError:
                literals = first
        return state.assuming(literals)
