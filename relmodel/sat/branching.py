"""All solutions of a formula, by splitting and propagating thousands of assignments at a time.

A node is a partial assignment: a column of words with a bit for each input that is true, above as
many words for those that are false. The bits are in the order in which the inputs are decided.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from relmodel.base.limits import Deadline
from relmodel.query.bits import to_columns, to_rows, unpacked, words_for
from relmodel.query.relation import Array
from relmodel.sat.circuit import Clause
from relmodel.sat.propagation import Propagator, consistent, inputs_of

#: A third sweep costs more than the nodes that it saves.
_SWEEPS = 2
#: Nodes that are propagated together: more would leave the processor's cache.
_IN_FLIGHT = 8192
#: Nodes of each level of the tree that a survey keeps, for each order.
_SAMPLED = 256
#: A share of a search starts from this many nodes, so that shares come out about equal.
_NODES_PER_SHARE = 1024
#: Nanoseconds to split and move a node, and to apply one rule to it.
_NODE_COST, _RULE_COST = 100, 0.017


class Estimate(NamedTuple):
    """What a sample says of the search tree under one order of the inputs."""

    nodes: float
    solutions: float
    order: Array


class Tree:
    """The solutions of `clauses`, told apart by `literals`.

    Each meets `exact`, a part of the clauses. A few may break others, as a node is not propagated
    again once it is whole.
    """

    def __init__(
        self,
        clauses: Sequence[Clause],
        exact: Sequence[Clause],
        literals: Sequence[int],
        deadline: Deadline,
    ) -> None:
        self._literals, self._deadline = np.array(literals, np.int64), deadline
        self._inputs = inputs_of(literals)
        self._propagator = Propagator(clauses, self._inputs)
        self._exact = self._propagator if exact is clauses else Propagator(exact, self._inputs)
        self._kept = len(self._propagator.kept)
        self._root = np.zeros((2, words_for(self._kept), 1), np.uint64)
        #: The bits of the inputs. Only those are split on.
        self._decided = to_columns(np.ones((len(self._inputs), 1), np.uint64))[:, :1]

    @property
    def node_cost(self) -> float:
        """In about nanoseconds."""
        return _NODE_COST + _RULE_COST * _SWEEPS * self._propagator.size

    def order(self, places: Sequence[int]) -> Array:
        """Return the order of inputs that decides the literals at these places first."""
        first = self._inputs.searchsorted(np.abs(self._literals[list(places)])).tolist()
        return np.array(list(dict.fromkeys([*first, *range(self._kept)])), np.int64)

    def survey(self, orders: Sequence[Array]) -> list[Estimate]:
        """Walk down the tree of each order, thinning each level to a random sample."""
        random = Random(0)
        levels, weights = [self._root] * len(orders), [1.0] * len(orders)
        nodes, solutions = [0.0] * len(orders), [0.0] * len(orders)
        while any(level.size for level in levels):
            for i, level in enumerate(self._propagated(levels, orders)):
                nodes[i] += weights[i] * levels[i].shape[-1]
                whole, levels[i] = _split(level, self._decided)
                solutions[i] += weights[i] * whole.shape[-1]
                if (count := levels[i].shape[-1]) > _SAMPLED:
                    weights[i] *= count / _SAMPLED
                    levels[i] = levels[i][..., random.sample(range(count), _SAMPLED)]
        return list(map(Estimate, nodes, solutions, orders))

    def solutions(self, order: Array, most: int, share: tuple[int, int]) -> Iterator[Array]:
        """Yield tables of about `most` columns, with a row for each literal."""
        found: list[Array] = []
        for whole in self._leaves(order, share):
            found.append(whole)
            if sum(x.shape[-1] for x in found) >= most:
                yield self._table(np.concatenate(found, axis=-1), order)
                found = []
        if found:
            yield self._table(np.concatenate(found, axis=-1), order)

    def _leaves(self, order: Array, share: tuple[int, int]) -> Iterator[Array]:
        mine, shares = share
        stack, is_shared = [self._root], shares == 1
        in_flight = min(_IN_FLIGHT, self._propagator.capacity)
        while stack:
            level = stack.pop()
            while stack and level.shape[-1] < in_flight:
                level = np.concatenate([stack.pop(), level], axis=-1)
            if not is_shared and level.shape[-1] >= _NODES_PER_SHARE * shares:
                level, is_shared = level[..., mine::shares], True
            if is_shared and level.shape[-1] > in_flight:
                stack.append(level[..., :-in_flight])
                level = level[..., -in_flight:]
            whole, children = _split(next(self._propagated([level], [order])), self._decided)
            if whole.size and (is_shared or not mine):
                yield whole
            if children.size:
                stack.append(children)

    def _propagated(self, levels: Sequence[Array], orders: Sequence[Array]) -> Iterator[Array]:
        """Yield each level with what follows in each node, less the nodes that contradict."""
        self._deadline.check()
        values = [self._values(level, order) for level, order in zip(levels, orders, strict=True)]
        truth = self._propagator.propagate(np.concatenate(values, axis=-1), _SWEEPS)
        start = 0
        for level, order, before in zip(levels, orders, values, strict=True):
            width, count = before.shape[-1], level.shape[-1]
            if count:
                after = truth[order, :, start : start + width]
                start += width
                level = np.stack([to_columns(after[:, 0]), to_columns(after[:, 1])])
                level = level.take(consistent(after, count).nonzero()[0], axis=-1)
            yield level

    def _values(self, nodes: Array, order: Array) -> Array:
        """Return nodes as the propagator takes them."""
        width = words_for(nodes.shape[-1])
        values = np.empty((len(order), 2, width), np.uint64)
        for side in (0, 1) if width else ():
            values[order, side] = to_rows(nodes[side])[: len(order)]
        return values

    def _table(self, whole: Array, order: Array) -> Array:
        count, values = whole.shape[-1], self._values(whole, order)
        meets = consistent(self._exact.propagate(values[: len(self._inputs)], 1), count)
        rows = self._inputs.searchsorted(np.abs(self._literals))
        table = unpacked(values[rows, (self._literals < 0).astype(np.int64)], count)
        return table if meets.all() else table[:, meets]


def _split(nodes: Array, inputs: Array) -> tuple[Array, Array]:
    """Return the nodes that are whole, and both ways on from the first open input of the others."""
    undecided: Array = inputs & ~(nodes[0, : len(inputs)] | nodes[1, : len(inputs)])
    first = undecided & -undecided
    is_open = np.zeros(nodes.shape[-1], np.bool_)
    for word in first:
        word[is_open] = 0
        is_open |= word != 0
    rows = is_open.nonzero()[0]
    children, first = nodes.take(rows.repeat(2), axis=-1), first.take(rows, axis=-1)
    children[0, : len(inputs), 1::2] |= first
    children[1, : len(inputs), 0::2] |= first
    return nodes.take((~is_open).nonzero()[0], axis=-1), children
