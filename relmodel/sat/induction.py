"""Induction along a total order, which a solver would otherwise do once for each order."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from relmodel.query.relation import Array
from relmodel.sat.circuit import FALSE, Circuit, Clause


def _any_in_columns(circuit: Circuit, a: Array, b: Array) -> Array:
    """Return, for each column of two tables, whether some row has both."""
    columns = np.broadcast_to(np.arange(a.shape[1]), a.shape)
    return circuit.gates(a.shape[1], columns.ravel(), a.ravel(), b.ravel())


class Lemma(NamedTuple):
    clauses: list[Clause]
    #: Further clauses, whose literals need no gates beyond those of `clauses` and `premises`.
    conclusions: list[Clause]
    premises: list[int]
    #: Worth trying to prove. If they all hold, the order is unbroken.
    conjectures: list[int]


class Order:
    """`before` has a literal for each pair of nodes. It orders those that exist, and no others."""

    def __init__(self, circuit: Circuit, before: Array) -> None:
        self._circuit, self.before = circuit, before
        spread = (np.broadcast_to(row[:, None], before.shape) for row in before)
        apart = np.array([_any_in_columns(circuit, row, before) for row in spread])
        self._is_next = circuit.both(before.ravel(), -apart.ravel()).reshape(before.shape)

    def _neighbours(self) -> Iterator[Clause]:
        """Say that a node with any after it has a next one, and likewise backwards."""
        for before, is_next in ((self.before, self._is_next), (self.before.T, self._is_next.T)):
            for others, neighbours in zip(before.tolist(), is_next.tolist(), strict=True):
                yield [-self._circuit.any(others), *neighbours]

    def induction(self, links: Array, starts: Array | None = None) -> tuple[Array, Lemma]:
        """Return for each node a variable that holds if the order is unbroken as far as that.

        It breaks at a node that has no link from the one before, or whose `starts` is false.
        The lemma says that if it breaks, then it does so for a first time.
        """
        circuit, size = self._circuit, len(links)
        breaks = _any_in_columns(circuit, self._is_next, -links)
        if starts is not None:
            breaks = -circuit.both(-breaks, starts)
        first, unbroken, whole = circuit.fresh(size), circuit.fresh(size), int(circuit.fresh(1)[0])
        a, b = (self.before != FALSE).nonzero()
        clauses = [
            [whole, *first.tolist()],
            *([-whole, x] for x in unbroken.tolist()),
            *np.stack([-first, breaks], axis=1).tolist(),
            *np.stack([-first[b], -self.before[a, b], unbroken[a]], axis=1).tolist(),
            *self._neighbours(),
        ]
        linked = np.stack([-unbroken[b], -self._is_next[a, b], links[a, b]], axis=1)
        return unbroken, Lemma(clauses, linked.tolist(), [], (-first).tolist())
