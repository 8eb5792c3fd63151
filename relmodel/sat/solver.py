"""python-sat: all solutions of a formula, or one at a time of a growing circuit."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import chain
from operator import neg
from typing import Any

import numpy as np

from relmodel.base.limits import Deadline
from relmodel.query.relation import Array, distinct
from relmodel.sat.circuit import TRUE, Circuit, Clause

#: The solver comes back this often, so that time limits and Ctrl-C are noticed.
_CONFLICTS_BETWEEN_CHECKS = 1000
_MOST_BLOCKED = 768
#: Nanoseconds for a call from Python, for each variable of a solution, and for a propagation.
_CALL_COST, _VARIABLE_COST, _PROPAGATION_COST = 15_000, 30, 80


class Solver:
    """Answers many questions about one circuit, and is sent only the gates that they need."""

    def __init__(self, circuit: Circuit, deadline: Deadline) -> None:
        import pysolvers  # type: ignore[import-not-found]  # python-sat's C extension
        from pysat.solvers import Cadical153

        self._circuit, self._deadline = circuit, deadline
        self._solver = Cadical153()
        #: python-sat takes SIGINT for itself while CaDiCaL runs, and raises this.
        self._interrupted = pysolvers.error
        self._sent: set[int] = set()

    def add(self, clauses: Sequence[Clause]) -> None:
        self._define(literal for clause in clauses for literal in clause)
        self._solver.append_formula(clauses)

    def _define(self, literals: Iterable[int]) -> None:
        if new := set(literals) - self._sent:
            self._solver.append_formula(self._circuit.clauses(new, self._sent))

    def solve(self, assumptions: Sequence[int]) -> set[int] | None:
        """Return the true literals of a solution. Only those of variables can be trusted."""
        self._define(assumptions)
        try:
            if not satisfiable(self._solver, assumptions, self._deadline):
                return None
        except self._interrupted:
            raise KeyboardInterrupt from None
        model = self._solver.get_model()
        return {*model, *range(-self._circuit.variables, -len(model))}


def satisfiable(solver: Any, assumptions: Sequence[int], deadline: Deadline) -> bool:
    while (answer := _attempt(solver, assumptions, deadline)) is None:
        pass
    return answer


def _attempt(solver: Any, assumptions: Sequence[int], deadline: Deadline) -> bool | None:
    deadline.check()
    solver.conf_budget(_CONFLICTS_BETWEEN_CHECKS)
    # This way python-sat leaves SIGINT to Python, for the solvers that let it.
    return solver.solve_limited(assumptions, expect_interrupt=True)  # type: ignore[no-any-return]


class Lister:
    """Finds each assignment of some literals that extends to a solution, once."""

    def __init__(self, clauses: list[Clause], literals: Sequence[int], deadline: Deadline) -> None:
        wanted = np.array(literals, np.int64)
        shown = distinct(np.abs(np.append(wanted, TRUE)))
        clauses, number = _renumbered([[TRUE], *clauses], shown)
        self._rows, self._positive = number[np.abs(wanted)] - 1, (wanted > 0)[:, None]
        self._clauses, self._count = [*clauses, [1, len(shown)]], len(shown)
        self._deadline = deadline
        #: The work so far, in about nanoseconds. It is counted, so each process comes to the same.
        self.cost = 0.0
        self.finished = False

    def tables(self, most: int) -> Generator[Array, None, None]:
        """Yield tables with a row for each literal, and up to `most` columns.

        They start small for callers that stop, and an empty one comes whenever the search is long.
        """
        found: list[Clause] = []
        size = 1
        for model in self._models():
            found += [model] if model else []
            if len(found) == size or not model:
                yield self._table(found)
                found, size = [], min(size + len(found), most)
        self.finished = True
        yield self._table(found)

    def _table(self, models: list[Clause]) -> Array:
        values = np.array(models, np.int32).reshape(-1, self._count).T > 0
        return values[self._rows] == self._positive  # type: ignore[no-any-return]

    def _models(self) -> Iterator[Clause | None]:
        """Every solution is blocked by a clause, and a solver slows down as those pile up. So a
        cube with many solutions is split in two, and each cube's clauses are retired along with it.
        """
        from pysat.solvers import Glucose4

        with Glucose4(bootstrap_with=self._clauses) as solver:
            active = solver.nof_vars()
            cubes: list[tuple[Clause, list[Clause]]] = [([], [])]
            calls = 0
            while cubes:
                cube, found = cubes.pop()
                active += 1
                solver.append_formula([-active, *map(neg, model)] for model in found)
                while len(found) < _MOST_BLOCKED:
                    answer = _attempt(solver, [active, *cube], self._deadline)
                    calls += 1
                    self.cost = calls * (_CALL_COST + _VARIABLE_COST * active)
                    self.cost += _PROPAGATION_COST * solver.accum_stats()["propagations"]
                    if answer is False:
                        break
                    if answer:
                        found.append(solver.get_model()[: self._count])
                        solver.add_clause([-active, *map(neg, found[-1])])
                    yield found[-1] if answer else None
                else:
                    place = int(np.abs(np.sign(found).sum(axis=0)).argmin())
                    for literal in (place + 1, -place - 1):
                        cubes.append(([*cube, literal], [x for x in found if x[place] == literal]))
                solver.add_clause([-active])


def _renumbered(clauses: list[Clause], first: Array) -> tuple[list[Clause], Array]:
    """Number variables from 1 without gaps, `first` first: each solution lists them all."""
    flat = np.fromiter(chain.from_iterable(clauses), np.int64)
    number = np.zeros(int(max(np.abs(flat).max(), first[-1])) + 1, np.int64)
    number[np.abs(flat)] = -1
    number[first] = np.arange(1, len(first) + 1)
    rest = (number < 0).nonzero()[0]
    number[rest] = np.arange(len(rest)) + len(first) + 1
    literals, ends = (
        (number[np.abs(flat)] * np.sign(flat)).tolist(),
        np.cumsum(list(map(len, clauses))),
    )
    return [literals[a:b] for a, b in zip([0, *ends.tolist()], ends.tolist(), strict=False)], number
