"""The candidates of a large space, less those that SAT shows the model to reject.

A candidate costs about a thousand times more from the solver than from a product of words. So the
solver gets a chance on each location, then on the whole, and gives way if solutions are dense.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import product
from math import prod

import numpy as np

from relmodel.algebra.bounds import is_local, local_bound
from relmodel.algebra.plan import Plan, Query
from relmodel.algebra.simplify import generators
from relmodel.engine.candidates import Candidates, Factor, slices, to_masks
from relmodel.engine.encoding import Encoding
from relmodel.engine.space import Space, input_terms
from relmodel.limits import Deadline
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
_LEAST_GATES, _MOST_GATES = 30_000, 1_000_000
_CUBES_PER_SHARE = 16


class Pruner:
    def __init__(self, statics: Evaluator, plan: Plan, space: Space, deadline: Deadline) -> None:
        self._statics, self._plan, self._space, self._deadline = statics, plan, space, deadline
        self._encoding = Encoding(statics, plan.choices, space)
        self._variables = space.variables()

    def candidates(self, most: int, share: tuple[int, int]) -> Iterator[Candidates]:
        space, encoding = self._space, self._encoding
        factors, rest = self._by_location()
        total = prod(x.table.shape[1] for x in factors) * prod(space.parts[i].size for i in rest)
        if total > SMALL:
            budget = min(max(total // 16, _LEAST_GATES), _MOST_GATES)
            formula = encoding.formula(encoding.require(self._plan.pruning, budget)[0])
            limit = total // _SOLVER_COST
            if limit > _MOST_LISTED or any(space.parts[i].size > _MOST_LISTED for i in rest):
                yield from self._stream(formula, most, share)
                return
            if whole := self._factor(range(len(space.keys)), formula, limit):
                factors, rest = [whole], []
        tables = {part: part.values(self._deadline) for part in {space.parts[i] for i in rest}}
        factors += [Factor(self._variables[i], tables[space.parts[i]]) for i in rest]
        yield from slices(space, factors, most, share)

    def _by_location(self) -> tuple[list[Factor], list[int]]:
        """Return a factor for each location that pruning settles, and the other parts."""
        space, events = self._space, self._space.skeleton.events
        local = [is_local(term) for term in input_terms(self._plan.choices)]
        groups: dict[Address | str | None, list[int]] = {}
        for part, variables in enumerate(self._variables):
            first = variables[0]
            location = (
                events[space.keys[first] >> 32].location if local[space.inputs[first]] else None
            )
            groups.setdefault(location, []).append(part)
        factors, rest = [], groups.pop(None, [])
        roots: dict[object, list[int]] | None = None
        limit = min(space.size // _SOLVER_COST, _MOST_FOR_A_LOCATION)
        for location, parts in groups.items():
            factor = None
            if prod(space.parts[part].size for part in parts) >= _WORTH_PRUNING:
                roots = self._local_axioms() if roots is None else roots
                formula = self._encoding.part_formula(parts, roots.get(location, []))
                factor = self._factor(
                    [x for i in parts for x in self._variables[i]], formula, limit
                )
            if factor:
                factors.append(factor)
            else:
                rest += parts
        return factors, rest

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

    def _factor(self, variables: Iterable[int], formula: list[Clause], limit: int) -> Factor | None:
        """Return the solutions of a formula, unless they are more than about `limit`."""
        variables = list(variables)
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
        self, formula: list[Clause], most: int, share: tuple[int, int]
    ) -> Iterator[Candidates]:
        literals = self._encoding.literals
        for table in solutions(formula + self._cubes(share), literals, self._deadline, most):
            yield Candidates(self._space, table.shape[1], to_masks(table))

    def _cubes(self, share: tuple[int, int]) -> list[Clause]:
        """Return clauses that leave one of n shares: by turns, the values of a few variables."""
        mine, shares = share
        if shares == 1:
            return []
        free = list(dict.fromkeys(abs(x) for x in self._encoding.literals[::-1] if abs(x) != TRUE))
        count = (shares * _CUBES_PER_SHARE - 1).bit_length()
        split = free[:: max(1, len(free) // (2 * count))][:count]
        cubes = enumerate(product(*((x, -x) for x in split)))
        return [[-x for x in cube] for i, cube in cubes if hash((i,)) % shares != mine]


@lru_cache(maxsize=1024)
def _local(query: Query) -> Query:
    bound = local_bound(query.term)
    return query._replace(term=generators(bound) if query.acyclic else bound)
