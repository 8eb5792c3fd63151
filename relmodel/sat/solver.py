"""python-sat: all solutions of a formula, or one at a time of a growing circuit."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from operator import neg
from typing import Any

import numpy as np

from relmodel.base.limits import Deadline
from relmodel.query.relation import Array, distinct
from relmodel.sat.circuit import TRUE, Circuit, Clause

#: The solver comes back this often, so that time limits and Ctrl-C are noticed.
_CONFLICTS_BETWEEN_CHECKS = 2000
_MOST_BLOCKED = 768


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
    answer: bool | None = None
    while answer is None:
        deadline.check()
        solver.conf_budget(_CONFLICTS_BETWEEN_CHECKS)
        # This way python-sat leaves SIGINT to Python, for the solvers that let it.
        answer = solver.solve_limited(assumptions, expect_interrupt=True)
    return answer


def solutions(
    clauses: list[Clause], literals: Sequence[int], deadline: Deadline, batch: int = 4096
) -> Iterator[Array]:
    """Yield each assignment of `literals` once, in tables of a row for each literal.

    The tables have up to `batch` columns, and start with one and double, for callers that stop.
    """
    wanted = np.array(literals, np.int64)
    shown = distinct(np.abs(np.append(wanted, TRUE)))
    clauses, number = _renumbered([[TRUE], *clauses], shown)
    rows, positive = number[np.abs(wanted)] - 1, (wanted > 0)[:, None]
    with closing(_models([*clauses, [1, len(shown)]], len(shown), deadline)) as models:
        size = 1
        while found := list(islice(models, size)):
            yield (np.array(found).T > 0)[rows] == positive
            size = min(2 * size, batch)


def _models(clauses: list[Clause], count: int, deadline: Deadline) -> Generator[Clause, None, None]:
    """Yield each assignment of the first `count` variables that extends to a solution.

    Every solution is blocked by a clause, and a solver slows down as those pile up. So a cube with
    many solutions is split in two, and each cube's clauses are retired along with it.
    """
    from pysat.solvers import Minisat22

    with Minisat22(bootstrap_with=clauses) as solver:
        active = solver.nof_vars()
        cubes: list[tuple[Clause, list[Clause]]] = [([], [])]
        while cubes:
            cube, found = cubes.pop()
            active += 1
            solver.append_formula([-active, *map(neg, model)] for model in found)
            while len(found) < _MOST_BLOCKED:
                if not satisfiable(solver, [active, *cube], deadline):
                    break
                found.append(model := solver.get_model()[:count])
                solver.add_clause([-active, *map(neg, model)])
                yield model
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
