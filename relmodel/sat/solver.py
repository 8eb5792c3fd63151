"""Enumeration of a formula's solutions with python-sat."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from relmodel.limits import Deadline
from relmodel.query.relation import Array, distinct
from relmodel.sat.circuit import TRUE, Clause

#: The solver comes back this often, so that time limits and Ctrl-C are noticed.
_CONFLICTS_BETWEEN_CHECKS = 2000


def solutions(
    clauses: list[Clause], literals: Sequence[int], deadline: Deadline, batch: int = 4096
) -> Iterator[Array]:
    """Yield each assignment of `literals` once, in tables of a row for each literal.

    The tables have up to `batch` columns, and start with one and double, for callers that stop.
    """
    from pysat.solvers import Minisat22

    wanted = np.array(literals, np.int64)
    shown = distinct(np.abs(np.append(wanted, TRUE)))
    clauses, number = _renumbered([[TRUE], *clauses], shown)
    count = len(shown)
    rows, positive = number[np.abs(wanted)] - 1, (wanted > 0)[:, None]
    with Minisat22(bootstrap_with=[*clauses, [1, count]]) as solver:
        found: list[list[int]] = []
        size = 1
        while True:
            deadline.check()
            solver.conf_budget(_CONFLICTS_BETWEEN_CHECKS)
            # This way python-sat leaves SIGINT to Python.
            satisfiable = solver.solve_limited(expect_interrupt=True)
            if satisfiable:
                found.append(model := solver.get_model()[:count])
                solver.add_clause([-literal for literal in model])
            if found and (len(found) == size or satisfiable is False):
                yield (np.array(found).T > 0)[rows] == positive
                found, size = [], min(2 * size, batch)
            if satisfiable is False:
                return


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
