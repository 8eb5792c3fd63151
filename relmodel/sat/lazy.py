"""Solving for graphs without cycles, where the graphs are too large to encode.

The solver starts with next to no clauses. Each of its models is completed from a topological order,
and it is told only of the cycles and the gates that this gets wrong.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from relmodel.query import graphs
from relmodel.query.relation import Array, distinct
from relmodel.sat.circuit import FALSE, TRUE, Circuit, Clause
from relmodel.sat.saturation import Graph, Saturated, assign, propagate
from relmodel.sat.solver import satisfiable


class Problem(NamedTuple):
    #: Nodes are numbered in the order that is likeliest to suit the graphs.
    state: Saturated
    #: The graphs from this one on are orders: an edge is a variable, its converse the negation.
    first_order: int
    clauses: list[Clause]
    #: A likely value for each variable that is neither a gate nor in an order.
    likely: Array
    #: How far each of those is to be trusted, in steps from node to node.
    trust: Array

    @property
    def orders(self) -> Sequence[Graph]:
        return self.state.graphs[self.first_order :]


def rounds(problem: Problem, literals: Array) -> Iterator[Array | None]:
    """Yield each assignment of `literals` once, and None for each round that finds none.

    As with `Circuit.clauses`, the gates of a `let rec` may admit more than they should.
    """
    from pysat.solvers import Minisat22

    state = problem.state
    with Minisat22() as solver:
        search = _Search(problem, solver)
        while search.solve():
            truth = search.completed_model()
            lemmas = search.lemmas(truth)
            if lemmas:
                yield None
            else:
                yield truth[literals] > 0
                chosen = (literals * truth[literals])[state.truth[literals] == 0]
                lemmas = [distinct(-chosen).tolist()]
            search.add(lemmas)


class _Search:
    def __init__(self, problem: Problem, solver: Any) -> None:
        self._problem, self._solver = problem, solver
        self._fixed, gates = problem.state.truth, problem.state.gates.copy()
        self._count = len(self._fixed) // 2
        # With settled inputs as constants, a settled gate is a constraint on its own few inputs.
        gates[:, 1:] = self._folded(gates[:, 1:])
        gates[:, 1:] = np.where(gates[:, 1:2] == TRUE, gates[:, :0:-1], gates[:, 1:])
        self._gates, self._circuit = gates, Circuit.of(gates, self._count)
        outputs = distinct(gates[:, 0])
        self._required = (outputs * self._fixed[outputs])[self._fixed[outputs] != 0]
        self._is_open = self._fixed == 0
        self._is_open[outputs] = self._is_open[-outputs] = False
        #: The solver's own number for each variable that it knows. Its models list them all.
        self._numbers = {TRUE: 1}
        self._sent: set[int] = set()
        self._order = list(range(len(problem.state.graphs[0].sure))) if problem.state.graphs else []
        self._trust = np.zeros(len(self._fixed), np.int32)
        for graph in problem.orders:
            self._trust[graph.literals] = np.maximum(graph.dst - graph.src, 0)
        self._trust[problem.likely] = problem.trust
        self._trust[~self._is_open] = 0
        literals = np.fromiter(chain.from_iterable(problem.clauses), np.int64)
        flat = iter(self._folded(literals).tolist())
        clauses = (list(islice(flat, len(clause))) for clause in problem.clauses)
        self._send([[TRUE], *(x for x in clauses if TRUE not in x)])

    def _folded(self, literals: Array) -> Array:
        values = self._fixed[literals]
        return np.where(values == 0, literals, values)

    def _known(self) -> Array:
        return np.fromiter(self._numbers, np.int64)

    def add(self, lemmas: list[Clause]) -> None:
        roots = {literal for lemma in lemmas for literal in lemma}
        self._send([*lemmas, *self._circuit.clauses(roots, self._sent)])

    def _send(self, clauses: Sequence[Clause]) -> None:
        numbers = self._numbers
        for clause in clauses:
            own = [
                numbers.setdefault(abs(x), len(numbers) + 1) * (1 if x > 0 else -1) for x in clause
            ]
            self._solver.add_clause(own or [FALSE])

    def solve(self) -> bool:
        """Assume the likely values, and give up the least trusted of each set that cannot hold.

        A solver left to itself mends a cycle by changes far away, which make several new ones.
        """
        known = self._known()
        own = (known <= self._count).nonzero()[0]
        literals, own = np.append(known[own], -known[own]), np.append(own + 1, -own - 1)
        trust = self._trust[literals]
        rows = (-trust).argsort(kind="stable")[: np.count_nonzero(trust)]
        assumed = dict(zip(own[rows].tolist(), literals[rows].tolist(), strict=True))
        while not satisfiable(self._solver, list(assumed), self._problem.state.deadline):
            if not (core := self._solver.get_core()):
                return False
            weakest = min(core, key=lambda x: self._trust[assumed[x]])
            self._trust[assumed.pop(weakest)] = 0
        return True

    def completed_model(self) -> Array:
        problem, truth = self._problem, self._fixed.copy()
        truth[self._required] = truth[-self._required] = 0
        model = np.array(self._solver.get_model(), np.int64)
        chosen = self._known()[: len(model)] * np.sign(model)
        chosen = chosen[np.abs(chosen) <= self._count]
        assign(truth, chosen[self._is_open[chosen]])
        assign(truth, problem.likely[truth[problem.likely] == 0])
        gates = propagate(self._gates, truth, problem.state.deadline)
        if problem.orders:
            order = self._order
            for graph in problem.state.graphs:
                parts = graphs.components(graph.with_sure(graph.holding(truth)), reversed(order))
                order = [node for part in reversed(parts) for node in graphs.members(part)]
            rank = np.argsort(order)
            for graph in problem.orders:
                forwards = graph.literals[rank[graph.src] < rank[graph.dst]]
                assign(truth, forwards[truth[forwards] == 0])
            propagate(gates, truth, problem.state.deadline)
        return truth

    def lemmas(self, truth: Array) -> list[Clause]:
        """Return clauses that every solution meets, and that these values do not."""
        broken = [[x] for x in self._required[truth[self._required] < 0].tolist()]
        cycles = (x for graph in self._problem.state.graphs for x in graph.cycles(truth))
        return broken + [[-literal for literal in cycle] for cycle in cycles]
