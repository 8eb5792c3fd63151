"""The sets that choices range over, as CNF."""

from __future__ import annotations

from functools import cached_property, lru_cache
from itertools import combinations, pairwise, permutations
from math import factorial

import numpy as np

from relmodel.algebra.terms import Shape
from relmodel.base.limits import NO_DEADLINE, Deadline
from relmodel.query.relation import Array
from relmodel.sat.circuit import FALSE, TRUE, Circuit, Clause
from relmodel.sat.solver import solutions

Edge = tuple[int, int]
_MOST_PREFIXES = 2_000
_FEW_OPTIONS = 32


class Domain:
    """The values of one choice on nodes numbered from 0. A value says which of `edges` hold."""

    def __init__(self, shape: Shape, edges: tuple[Edge, ...], forced: frozenset[Edge]) -> None:
        self.shape, self.edges, self._forced = shape, edges, forced
        self.nodes = 1 + max(map(max, edges))
        self.variables = len(edges)

    def encode(self, circuit: Circuit) -> tuple[list[int], list[Clause]]:
        """Return a literal for each edge, and the clauses that keep them in the domain."""
        circuit.deadline.check()
        if self.shape is Shape.OPTION:
            options = circuit.fresh(len(self.edges)).tolist() if len(self.edges) > 1 else [TRUE]
            return options, [options, *_at_most_one(options, circuit)]
        holds: dict[Edge, int] = {}
        ordered = self.shape is Shape.ORDER
        pairs = combinations(range(self.nodes), 2) if ordered else self.edges
        for a, b in pairs:
            holds[a, b] = int(circuit.fresh(1)[0])
            if (a, b) in self._forced or (ordered and (b, a) in self._forced):
                holds[a, b] = TRUE if (a, b) in self._forced else FALSE
            if ordered:
                holds[b, a] = -holds[a, b]
        clauses = [[holds.get(edge, FALSE)] for edge in self._forced]
        if ordered:
            for a, b, c in combinations(range(self.nodes), 3):
                circuit.deadline.check()
                cycle = [holds[a, b], holds[b, c], holds[c, a]]
                clauses += (cycle, [-literal for literal in cycle])
        elif self.shape is Shape.PARTIAL_ORDER:
            clauses += [[-holds[a, b], -holds[b, a]] for a, b in holds if (b, a) in holds]
            clauses += [
                [-holds[a, b], -holds[b, c], holds.get((a, c), FALSE)]
                for a, b, c in permutations(range(self.nodes), 3)
                if (a, b) in holds and (b, c) in holds
            ]
        return [holds[edge] for edge in self.edges], [x for x in clauses if TRUE not in x]

    @cached_property
    def size(self) -> int:
        """An upper bound on the number of values, found without listing them."""
        if self.shape is Shape.OPTION:
            return len(self.edges)
        free = [edge for edge in self.edges if not {edge, edge[::-1]} & self._forced]
        if self.shape is Shape.ORDER:
            return min(self._linear_extensions(), 1 << len(free) // 2)
        if self.shape is Shape.PARTIAL_ORDER:
            return int(3 ** len({frozenset(edge) for edge in free}))
        return 1 << len(self.edges) - len(self._forced)

    def _linear_extensions(self) -> int:
        before = [0] * self.nodes
        for a, b in self._forced:
            before[b] |= 1 << a
        ways = {0: 1}
        for _ in before:
            longer: dict[int, int] = {}
            for placed, count in ways.items():
                for node, needed in enumerate(before):
                    if not placed >> node & 1 and not needed & ~placed:
                        longer[placed | 1 << node] = longer.get(placed | 1 << node, 0) + count
            ways = longer
            if len(ways) > _MOST_PREFIXES:
                return factorial(self.nodes)
        return sum(ways.values())

    @cached_property
    def table(self) -> Array:
        """The values of a small domain, kept for the many skeletons that share it."""
        return self.values(NO_DEADLINE)

    def values(self, deadline: Deadline) -> Array:
        """Return every value: a row for each edge and a column for each value."""
        literals, clauses = self.encode(Circuit(deadline))
        none = np.empty((len(literals), 0), np.bool_)
        return np.hstack([none, *solutions(clauses, literals, deadline)])


def _at_most_one(options: list[int], circuit: Circuit) -> list[Clause]:
    if len(options) <= _FEW_OPTIONS:
        return [[-a, -b] for a, b in combinations(options, 2)]
    # A further variable for each option says that it, or an earlier one, is taken.
    taken = circuit.fresh(len(options)).tolist()
    return [
        *([-option, so_far] for option, so_far in zip(options, taken, strict=True)),
        *([-before, after] for before, after in pairwise(taken)),
        *([-before, -option] for before, option in zip(taken, options[1:], strict=False)),
    ]


class LongOrder(Domain):
    """An order whose edges, up to a million, stay in an array unless it has to be encoded."""

    def __init__(self, edges: Array, is_forced: Array) -> None:
        self.shape, self.nodes, self.variables = Shape.ORDER, int(edges.max()) + 1, len(edges)
        self._array, self._is_forced = edges, is_forced

    def encode(self, circuit: Circuit) -> tuple[list[int], list[Clause]]:
        edges, forced = (
            map(tuple, x.tolist()) for x in (self._array, self._array[self._is_forced])
        )
        return Domain(self.shape, tuple(edges), frozenset(forced)).encode(circuit)

    @cached_property
    def size(self) -> int:
        free = np.zeros((self.nodes, self.nodes), np.bool_)
        free[tuple(self._array.T)] = True
        free |= free.T
        a, b = self._array[self._is_forced].T
        free[a, b] = free[b, a] = False
        return min(factorial(self.nodes), 1 << int(free.sum()) // 2)


@lru_cache(maxsize=4096)
def domain(shape: Shape, edges: tuple[Edge, ...], forced: frozenset[Edge] = frozenset()) -> Domain:
    """Batches repeat a few shapes, so each is solved once."""
    return Domain(shape, edges, forced)


@lru_cache(maxsize=256)
def one_of(count: int) -> Domain:
    return domain(Shape.OPTION, tuple((i, i) for i in range(count)))
