"""The sets that choices range over, as CNF."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations, compress, permutations
from math import factorial
from typing import NamedTuple

import numpy as np

from relmodel.algebra.terms import Shape
from relmodel.base.limits import NO_DEADLINE, Deadline
from relmodel.base.memos import memo
from relmodel.query.relation import Array, Relation, edge_keys, notes_of
from relmodel.sat.circuit import FALSE, TRUE, Circuit, Clause
from relmodel.sat.enumeration import Formula, Search

Edge = tuple[int, int]
Literals = dict[Edge, int]
#: Counting orders exactly is given up past so many prefixes, for a rough bound serves as well.
_MOST_PREFIXES = 2_000
#: Up to this many options exclude each other pair by pair, which propagates best.
_FEW_OPTIONS = 32


class Given(NamedTuple):
    """What is known of a domain's edges."""

    #: For each, a literal that says that its ends exist.
    present: Sequence[int]
    #: For each, whether it is ruled out.
    barred: Sequence[bool]
    #: Where one of some options has to be taken. Elsewhere none is.
    needed: int = TRUE
    #: If not, an order may have cycles. That is enough to find bounds.
    transitive: bool = True


class Domain:
    """The values of one choice on nodes numbered from 0. A value says which of `edges` hold."""

    def __init__(self, shape: Shape, edges: tuple[Edge, ...], forced: frozenset[Edge]) -> None:
        self.shape, self.edges, self._forced = shape, edges, forced
        self.nodes = 1 + max(map(max, edges))
        self.variables = len(edges)

    def encode(
        self, circuit: Circuit, given: Given | None = None
    ) -> tuple[list[int], list[Clause]]:
        """Return a literal for each edge, and the clauses that keep them in the domain."""
        circuit.deadline.check()
        given = given or Given([TRUE] * self.variables, [False] * self.variables)
        present = dict(zip(self.edges, given.present, strict=True))
        barred = set(compress(self.edges, given.barred))
        if self.shape is Shape.OPTION:
            holds, clauses = self._options(barred, given.needed, circuit)
        elif self.shape is Shape.ORDER:
            holds = self._pairs(present, barred, circuit)
            clauses = self._acyclic(holds, circuit) if given.transitive else []
        else:
            holds, clauses = self._subset(present, barred, circuit)
        clauses += ([-holds[x], FALSE if x in barred else present[x]] for x in self.edges)
        clauses += ([holds[edge], -present[edge]] for edge in self._forced)
        needed = [x for x in clauses if TRUE not in x and (len(x) != 2 or x[0] != -x[1])]
        return [holds[edge] for edge in self.edges], needed

    def _options(
        self, barred: set[Edge], needed: int, circuit: Circuit
    ) -> tuple[Literals, list[Clause]]:
        left = [edge for edge in self.edges if edge not in barred]
        options = circuit.fresh(len(left)).tolist() if len(left) != 1 else [needed]
        holds = dict.fromkeys(barred, FALSE) | dict(zip(left, options, strict=True))
        return holds, one_just_if(options, needed, circuit)

    def _pairs(self, present: Literals, barred: set[Edge], circuit: Circuit) -> Literals:
        holds: Literals = {}
        for (a, b), both_exist in present.items():
            if (a, b) in holds:
                continue
            if (b, a) in self._forced or (a, b) in barred:
                holds[a, b] = FALSE
            elif (a, b) in self._forced or (b, a) in barred:
                holds[a, b] = both_exist
            else:
                holds[a, b] = int(circuit.fresh(1)[0])
            holds[b, a] = circuit.and_(both_exist, -holds[a, b])
        return holds

    def _acyclic(self, holds: Literals, circuit: Circuit) -> list[Clause]:
        matrix = np.full((self.nodes, self.nodes), FALSE)
        matrix[tuple(np.array(list(holds)).T)] = list(holds.values())
        if len(holds) == self.nodes * (self.nodes - 1):
            return list(_no_triangles(matrix, circuit.deadline))
        src, dst = (matrix != FALSE).nonzero()
        if not len(src):
            return []
        loops = circuit.on_cycles(Relation(edge_keys(src, dst), matrix[src, dst]))
        return [[-literal] for literal in notes_of(loops, circuit).tolist()]

    def _subset(
        self, present: Literals, barred: set[Edge], circuit: Circuit
    ) -> tuple[Literals, list[Clause]]:
        holds = {edge: present[edge] for edge in self._forced} | dict.fromkeys(barred, FALSE)
        holds |= {edge: int(circuit.fresh(1)[0]) for edge in self.edges if edge not in holds}
        clauses: list[Clause] = []
        if self.shape is Shape.PARTIAL_ORDER:
            clauses += [[-holds[a, b], -holds[b, a]] for a, b in holds if (b, a) in holds]
            clauses += [
                [-holds[a, b], -holds[b, c], holds.get((a, c), FALSE)]
                for a, b, c in permutations(range(self.nodes), 3)
                if (a, b) in holds and (b, c) in holds
            ]
        return holds, clauses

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
        literals, clauses = self.encode(circuit := Circuit(deadline))
        clauses = circuit.with_gates(clauses, literals)
        search = Search(Formula(clauses, clauses, literals), deadline)
        if (table := search.few()) is not None:
            return table
        return search.joined(search.tables())


def _no_triangles(order: Array, deadline: Deadline) -> Iterator[Clause]:
    """Where each pair is ordered one way or the other, any cycle has a shortcut."""
    for a in range(len(order) - 2):
        deadline.check()
        later = slice(a + 1, None)
        out, across, back = order[a, later], order[later, later], order[later, a]
        b, c = ((out != FALSE)[:, None] & (across != FALSE) & (back != FALSE)).nonzero()
        yield from (-np.stack([out[b], across[b, c], back[c]], axis=1)).tolist()


def some_just_if(options: Sequence[int], needed: int) -> list[Clause]:
    return [[-needed, *options], *([-option, needed] for option in options)]


def one_just_if(options: Sequence[int], needed: int, circuit: Circuit) -> list[Clause]:
    clauses = some_just_if(options, needed)
    if len(options) <= _FEW_OPTIONS:
        return clauses + [[-a, -b] for a, b in combinations(options, 2)]
    # In a tree of gates, no two halves both have an option.
    halves = list(options)
    while len(halves) > 1:
        pairs = list(zip(halves[::2], halves[1::2], strict=False))
        clauses += ([-a, -b] for a, b in pairs)
        halves = [circuit.or_(a, b) for a, b in pairs] + halves[2 * len(pairs) :]
    return clauses


class LongOrder(Domain):
    """An order whose edges, up to a million, stay in an array unless it has to be encoded."""

    def __init__(self, edges: Array, is_forced: Array) -> None:
        self.shape, self.nodes, self.variables = Shape.ORDER, int(edges.max()) + 1, len(edges)
        self._array, self._is_forced = edges, is_forced

    def encode(
        self, circuit: Circuit, given: Given | None = None
    ) -> tuple[list[int], list[Clause]]:
        edges, forced = (
            map(tuple, x.tolist()) for x in (self._array, self._array[self._is_forced])
        )
        return Domain(self.shape, tuple(edges), frozenset(forced)).encode(circuit, given)

    @cached_property
    def size(self) -> int:
        free = np.zeros((self.nodes, self.nodes), np.bool_)
        free[tuple(self._array.T)] = True
        free |= free.T
        a, b = self._array[self._is_forced].T
        free[a, b] = free[b, a] = False
        return min(factorial(self.nodes), 1 << int(free.sum()) // 2)


@memo(4096)
def domain(shape: Shape, edges: tuple[Edge, ...], forced: frozenset[Edge] = frozenset()) -> Domain:
    """Batches repeat a few shapes, so each is solved once."""
    return Domain(shape, edges, forced)


@memo(256)
def one_of(count: int) -> Domain:
    return domain(Shape.OPTION, tuple((i, i) for i in range(count)))
