"""All solutions of a formula, from the solver or from a tree of propagation: whichever is cheaper.

The solver learns, which pays where most choices fail. But it takes a hundred times as long for a
solution as the tree does. Costs here are in about nanoseconds, and are counted and never timed, so
that the processes that share a test all decide alike.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import product
from math import inf
from typing import NamedTuple

import numpy as np

from relmodel.base.limits import Deadline
from relmodel.query.relation import Array
from relmodel.sat.branching import Estimate, Tree
from relmodel.sat.circuit import TRUE, Clause
from relmodel.sat.solver import Lister

#: What a survey of the tree costs at least, and for each clause and input.
_LEAST_SURVEY, _SURVEY_COST = 2e7, 90
#: The solver gets this part of what the next best way costs, in case it is far quicker.
_CHANCE = 1 / 4
#: A tree that would take over five minutes is no use as something to fall back on.
_HOPELESS = 3e11
#: Cubes differ widely in their solutions, so each share takes several.
_CUBES_PER_SHARE = 16
#: Solutions in a table, for callers that do not mind. That keeps a table within megabytes.
_COLUMNS = 4096


class Formula(NamedTuple):
    clauses: list[Clause]
    #: Those of the clauses that every solution must meet. The rest only save work.
    exact: list[Clause]
    #: What tells solutions apart. Tables have a row for each, and a column for each solution.
    literals: Sequence[int]
    #: Orders in which it may be good to decide the literals, by their places.
    orders: Sequence[Sequence[int]] = ((),)


def survey_cost(lister: Lister) -> float:
    return _LEAST_SURVEY + _SURVEY_COST * lister.size * lister.inputs


def raced(
    lister: Lister, rivals: Iterable[float], most: int = _COLUMNS, assumed: Sequence[int] = ()
) -> Iterator[Array]:
    """Yield the solver's solutions until it has had its chance against the last of `rivals`.

    Those are the costs of other ways. Each is worked out only once the one before is passed.
    """
    remaining = iter(rivals)
    rival = next(remaining, None)
    for table in lister.tables(most, assumed):
        if table.shape[1]:
            yield table
        while rival is not None and lister.cost > _CHANCE * rival and not lister.finished:
            rival = next(remaining, None)
        if rival is None:
            return


class Search:
    def __init__(self, formula: Formula, deadline: Deadline) -> None:
        self._formula, self._deadline = formula, deadline
        #: If `few` has given up: about what `tables` would cost, and how many it would give.
        self.cost = self.count = inf
        self._by_tree = True

    @cached_property
    def _tree(self) -> Tree:
        clauses, exact, literals, _ = self._formula
        return Tree(clauses, exact, literals, self._deadline)

    @cached_property
    def _estimate(self) -> Estimate:
        orders = {x.tobytes(): x for x in map(self._tree.order, self._formula.orders)}
        return min(self._tree.survey(list(orders.values())), key=lambda x: x.nodes)

    def tree_cost(self) -> float:
        """Survey the tree. Infinity stands for so much that it is no use to fall back on."""
        cost = self._estimate.nodes * self._tree.node_cost
        return cost if cost < _HOPELESS else inf

    def few(self, alternative: float = inf, surveys: bool = True) -> Array | None:
        """Return all solutions, if the solver beats both the tree and the cost of another way."""
        lister = Lister(self._formula.clauses, self._formula.literals, self._deadline)
        table = self.joined(raced(lister, self._rivals(lister, alternative, surveys)))
        return table if lister.finished else None

    def _rivals(self, lister: Lister, alternative: float, surveys: bool) -> Iterator[float]:
        yield min(survey_cost(lister), alternative)
        if alternative < survey_cost(lister) or not surveys:
            return
        self.count = self._estimate.solutions
        self.cost = self._estimate.nodes * self._tree.node_cost
        by_solver = self.count * lister.cost / lister.found if lister.found else 0
        if by_solver > min(self.cost, alternative):
            return
        if (best := min(self.tree_cost(), alternative)) < _HOPELESS:
            yield best
        else:
            self.cost, self._by_tree = by_solver, False

    def joined(self, tables: Iterable[Array]) -> Array:
        return np.hstack([np.empty((len(self._formula.literals), 0), np.bool_), *tables])

    def tables(self, most: int = _COLUMNS, share: tuple[int, int] = (0, 1)) -> Iterator[Array]:
        """Yield all solutions, about `most` at a time; or the i-th of n shares of them."""
        if self._by_tree:
            return self._tree.solutions(self._estimate.order, most, share)
        clauses, _, literals, _ = self._formula
        tables = Lister(clauses + _cubes(literals, share), literals, self._deadline).tables(most)
        return (table for table in tables if table.shape[1])


def _cubes(literals: Sequence[int], share: tuple[int, int]) -> list[Clause]:
    """Return clauses that leave one of n shares: by turns, the values of a few variables."""
    mine, shares = share
    if shares == 1:
        return []
    free = list(dict.fromkeys(abs(x) for x in literals[::-1] if abs(x) != TRUE))
    count = (shares * _CUBES_PER_SHARE - 1).bit_length()
    split = free[:: max(1, len(free) // (2 * count))][:count]
    cubes = enumerate(product(*((x, -x) for x in split)))
    return [[-x for x in cube] or [-TRUE] for i, cube in cubes if hash((i,)) % shares != mine]
