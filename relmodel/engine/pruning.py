"""The candidates of a large space, less those that SAT shows the model to reject.

A candidate costs about a thousand times more from the solver than from a product of words. So the
solver gets a chance on each location, then on the whole, and gives way if solutions are dense.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, product
from math import prod
from operator import mul

import numpy as np

from relmodel.algebra.bounds import is_local, local_bound
from relmodel.algebra.plan import Plan, Query
from relmodel.algebra.simplify import generators
from relmodel.base.limits import Deadline
from relmodel.engine.candidates import Candidates, Factor, slices
from relmodel.engine.encoding import Encoding
from relmodel.engine.space import Space, input_terms
from relmodel.program.expressions import Address
from relmodel.query.evaluator import Evaluator
from relmodel.query.relation import Array
from relmodel.sat.circuit import TRUE, Clause, TooLargeError
from relmodel.sat.solver import solutions

#: Up to this many candidates, evaluating them all is quicker than encoding the model.
SMALL = 1 << 16
_SOLVER_COST = 1024
_FEWEST_TRIED = 128
_MOST_FOR_A_LOCATION = 8192
_MOST_LISTED = 1 << 20
_WORTH_PRUNING = 8
_MOST_ASIDE = 64
_LEAST_GATES, _MOST_GATES = 30_000, 1_000_000
_CUBES_PER_SHARE = 16


class Pruner:
    def __init__(self, statics: Evaluator, plan: Plan, space: Space, deadline: Deadline) -> None:
        self._statics, self._plan, self._space, self._deadline = statics, plan, space, deadline
        self._encoding = Encoding(statics, plan.choices, space, deadline)
        self._variables = space.variables()

    def candidates(self, most: int, share: tuple[int, int]) -> Iterator[Candidates]:
        space, encoding = self._space, self._encoding
        factors, rest = self._by_location()
        total = prod(x.table.shape[1] for x in factors) * prod(space.parts[i].size for i in rest)
        if total > SMALL:
            budget = min(max(total // 16, _LEAST_GATES), _MOST_GATES)
            formula = encoding.formula(encoding.require(self._plan.pruning, budget)[0])
            aside = _smallest(factors)
            left_out = {variable for factor in aside for variable in factor.variables}
            variables = [x for x in range(len(space.keys)) if x not in left_out]
            limit = total // _SOLVER_COST
            if limit > _MOST_LISTED or any(space.parts[i].size > _MOST_LISTED for i in rest):
                for factor in self._stream(variables, formula, most, share):
                    yield from slices(space, [factor, *aside], most)
                return
            if whole := self._factor(variables, formula, limit):
                factors, rest = [whole, *aside], []
        yield from slices(space, factors + self._unpruned(rest), most, share)

    def _unpruned(self, parts: list[int]) -> list[Factor]:
        domains = self._space.parts
        tables = {x: x.values(self._deadline) for x in {domains[part] for part in parts}}
        return [Factor(self._variables[part], tables[domains[part]]) for part in parts]

    def _by_location(self) -> tuple[list[Factor], list[int]]:
        """Return a factor for each location that pruning settles, and the other parts."""
        space, events = self._space, self._space.skeleton.events
        local = [is_local(term) for term in input_terms(self._plan.choices)]
        groups: dict[Address | str | None, list[int]] = {}
        for part, (first, *_) in enumerate(self._variables):
            location = (
                events[space.keys[first] >> 32].location if local[space.inputs[first]] else None
            )
            groups.setdefault(location, []).append(part)
        factors, rest, small = [], groups.pop(None, []), []
        roots: dict[object, list[int]] | None = None
        limit = min(space.size // _SOLVER_COST, _MOST_FOR_A_LOCATION)
        for location, parts in groups.items():
            if prod(space.parts[part].size for part in parts) < _WORTH_PRUNING:
                small += parts
                continue
            roots = self._local_axioms() if roots is None else roots
            formula = self._encoding.part_formula(parts, roots.get(location, []))
            variables = [x for part in parts for x in self._variables[part]]
            if factor := self._factor(variables, formula, limit):
                factors.append(factor)
            else:
                rest += parts
        return factors + self._unpruned(small), rest

    def _local_axioms(self) -> dict[object, list[int]]:
        """Return, for each location, literals that hold in every allowed candidate."""
        events, start = self._space.skeleton.events, self._statics.table.starts[self._space.number]
        roots: dict[object, list[int]] = {}
        self._encoding.circuit.budget = _MOST_GATES
        for query in self._plan.pruning:
            if not query.negated:
                try:
                    edges = self._encoding.violations(_local(query))
                except TooLargeError:
                    break
                assert edges.notes is not None
                for event, literal in zip(edges.src.tolist(), edges.notes.tolist(), strict=True):
                    roots.setdefault(events[event - start].location, []).append(-literal)
        return roots

    def _factor(self, variables: list[int], formula: list[Clause], limit: int) -> Factor | None:
        """Return the solutions of a formula, unless they are more than about `limit`."""
        literals = [self._encoding.literals[variable] for variable in variables]
        tables: list[Array] = [np.empty((len(variables), 0), np.bool_)]
        room = max(limit, _FEWEST_TRIED)
        for table in solutions(formula, literals, self._deadline, batch=_FEWEST_TRIED):
            tables.append(table)
            room -= table.shape[1]
            if room < 0:
                return None
        return Factor(variables, np.hstack(tables))

    def _stream(
        self, variables: list[int], formula: list[Clause], most: int, share: tuple[int, int]
    ) -> Iterator[Factor]:
        literals = [self._encoding.literals[variable] for variable in variables]
        for table in solutions(formula + _cubes(literals, share), literals, self._deadline, most):
            yield Factor(variables, table)


def _smallest(factors: list[Factor]) -> list[Factor]:
    """Return factors that cost less to multiply each solution by than one more solution does."""
    ordered = sorted(factors, key=lambda factor: factor.table.shape[1])
    sizes = accumulate((factor.table.shape[1] for factor in ordered), mul)
    return [factor for factor, size in zip(ordered, sizes, strict=True) if size <= _MOST_ASIDE]


def _cubes(literals: list[int], share: tuple[int, int]) -> list[Clause]:
    """Return clauses that leave one of n shares: by turns, the values of a few variables."""
    mine, shares = share
    if shares == 1:
        return []
    free = list(dict.fromkeys(abs(x) for x in literals[::-1] if abs(x) != TRUE))
    count = (shares * _CUBES_PER_SHARE - 1).bit_length()
    split = free[:: max(1, len(free) // (2 * count))][:count]
    cubes = enumerate(product(*((x, -x) for x in split)))
    return [[-x for x in cube] for i, cube in cubes if hash((i,)) % shares != mine]


@lru_cache(maxsize=1024)
def _local(query: Query) -> Query:
    bound = local_bound(query.term)
    return query._replace(term=generators(bound) if query.acyclic else bound)
