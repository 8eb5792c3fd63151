"""python-sat: all solutions of a formula, or one at a time of a growing circuit."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from operator import neg
from typing import Any

import numpy as np

from relmodel.base.limits import Deadline
from relmodel.query.relation import Array, distinct
from relmodel.sat.circuit import TRUE, Circuit, Clause, by_length

#: The solver comes back this often, so that time limits and Ctrl-C are noticed.
_CONFLICTS_BETWEEN_CHECKS = 1000
#: A conjecture gets this many times those conflicts.
_SHORT_SEARCH = 10
#: With more blocking clauses than this, the solver slows down by more than splitting costs.
_MOST_BLOCKED = 768
#: As lists, a million clauses would take more memory than they do in the solver.
_CLAUSES_AT_A_TIME = 1 << 15
#: Nanoseconds for a call from Python, and for each variable of a solution.
_CALL_COST, _VARIABLE_COST = 15_000, 30
#: Nanoseconds for each of what the solver counts.
_COSTS = {"propagations": 60, "conflicts": 14_000}


class Solver:
    """Answers many questions about one circuit, and is sent only the gates that they need."""

    def __init__(self, circuit: Circuit, deadline: Deadline) -> None:
        from pysat.solvers import Cadical153

        self._circuit, self._deadline = circuit, deadline
        self._solver = Cadical153()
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
        if not satisfiable(self._solver, assumptions, self._deadline):
            return None
        model = self._solver.get_model()
        return {*model, *range(-self._circuit.variables, -len(model))}


def satisfiable(solver: Any, assumptions: Sequence[int], deadline: Deadline) -> bool:
    while (answer := _attempt(solver, assumptions, deadline)) is None:
        pass
    return answer


def _attempt(solver: Any, assumptions: Sequence[int], deadline: Deadline) -> bool | None:
    deadline.check()
    solver.conf_budget(_CONFLICTS_BETWEEN_CHECKS)
    try:
        # This way python-sat leaves SIGINT to Python, for the solvers that let it.
        return solver.solve_limited(assumptions, expect_interrupt=True)  # type: ignore[no-any-return]
    except import_module("pysolvers").error:  # It takes SIGINT for itself while CaDiCaL runs.
        raise KeyboardInterrupt from None


def _work(solver: Any) -> int:
    counts: dict[str, int] = solver.accum_stats()
    return sum(counts[name] * cost for name, cost in _COSTS.items())


class Lister:
    """Finds each assignment of some literals that extends to a solution, once for each question.

    The solver has its own numbers for variables, without gaps, as each solution lists them all.
    """

    def __init__(
        self,
        clauses: list[Clause],
        literals: Sequence[int],
        deadline: Deadline,
        is_deep: bool = False,
    ) -> None:
        from pysat.solvers import Cadical153, Glucose4

        # Glucose propagates twice as fast, but CaDiCaL needs far fewer conflicts for a deep proof.
        self._solver, self._deadline = Cadical153() if is_deep else Glucose4(), deadline
        self._numbers, self._variables = np.zeros(1, np.int64), 0
        wanted = np.array([TRUE, *literals], np.int64)
        self._rows, self._positive = np.abs(self._own(wanted))[1:] - 1, (wanted > 0)[1:, None]
        #: How many variables tell solutions apart, and how many clauses there are.
        self.inputs, self.size = self._variables, 0
        self._solver.append_formula([[1], [1, self.inputs]])
        self.add(clauses)
        #: The work on the latest question, in about nanoseconds.
        self.cost = 0.0
        self.found, self.finished = 0, False

    def _own(self, literals: Array) -> Array:
        variables = np.abs(literals)
        if (missing := int(variables.max(initial=0)) + 1 - len(self._numbers)) > 0:
            self._numbers = np.append(self._numbers, np.zeros(missing, np.int64))
        new = distinct(variables[self._numbers[variables] == 0])
        self._numbers[new] = np.arange(len(new)) + self._variables + 1
        self._variables += len(new)
        return self._numbers[variables] * np.sign(literals)

    def add(self, clauses: Sequence[Clause]) -> None:
        self._add_tables(by_length(clauses))

    def _add_tables(self, tables: Iterable[Array]) -> None:
        for table in tables:
            self.size += len(table)
            for start in range(0, len(table), _CLAUSES_AT_A_TIME):
                self._deadline.check()
                self._solver.append_formula(self._own(table[start:][:_CLAUSES_AT_A_TIME]).tolist())

    def try_to_prove(self, literals: Sequence[int]) -> None:
        """Keep each literal in turn, for as long as a short search shows that it holds."""
        for own in self._own(np.array(literals, np.int64)).tolist():
            answers = (_attempt(self._solver, [-own], self._deadline) for _ in range(_SHORT_SEARCH))
            if next((x for x in answers if x is not None), True):
                return
            self._solver.add_clause([own])

    def tables(self, most: int, assumed: Sequence[int] = ()) -> Iterator[Array]:
        """Yield tables with a row for each literal, and up to `most` columns.

        They start small for callers that stop, and an empty one comes whenever the search is long.
        """
        self.cost, self.found, self.finished = 0.0, 0, False
        models: list[Clause] = []
        for model in self._models(self._own(np.array(assumed, np.int64)).tolist()):
            models += [model] if model else []
            if len(models) > min(self.found, most - 1) or not model:
                yield self._table(models)
                models = []
        self.finished = True
        yield self._table(models)

    def _table(self, models: list[Clause]) -> Array:
        self.found += len(models)
        values = np.array(models, np.int32).reshape(-1, self.inputs).T > 0
        return values[self._rows] == self._positive  # type: ignore[no-any-return]

    def _models(self, assumed: Clause) -> Iterator[Clause | None]:
        """Every solution is blocked by a clause, and a solver slows down as those pile up. So a
        cube with many solutions is split in two, and each cube's clauses are retired along with it.
        """
        solver, calls = self._solver, 0
        before = _work(solver)
        cubes: list[tuple[Clause, list[Clause]]] = [(assumed, [])]
        while cubes:
            cube, found = cubes.pop()
            active = self._variables = self._variables + 1
            solver.append_formula([-active, *map(neg, model)] for model in found)
            while len(found) < _MOST_BLOCKED:
                answer = _attempt(solver, [active, *cube], self._deadline)
                calls += 1
                self.cost = calls * (_CALL_COST + _VARIABLE_COST * active) + _work(solver) - before
                if answer is False:
                    break
                if answer:
                    found.append(solver.get_model()[: self.inputs])
                    solver.add_clause([-active, *map(neg, found[-1])])
                yield found[-1] if answer else None
            else:
                place = int(np.abs(np.sign(found).sum(axis=0)).argmin())
                for literal in (place + 1, -place - 1):
                    cubes.append(([*cube, literal], [x for x in found if x[place] == literal]))
            solver.add_clause([-active])


class CircuitLister(Lister):
    """A lister for a growing circuit, which is sent only the gates that its clauses need."""

    def __init__(self, circuit: Circuit, literals: Sequence[int], is_deep: bool) -> None:
        super().__init__([], literals, circuit.deadline, is_deep)
        self._circuit, self._sent = circuit, np.empty(0, np.int64)
        self.require([], [*literals, *map(neg, literals)])

    def require(self, clauses: Sequence[Clause], further: Sequence[int] = ()) -> None:
        """Add clauses, with the gates of their literals and of some further ones."""
        tables = list(by_length(clauses))
        roots = np.concatenate([np.array(further, np.int64), *(x.ravel() for x in tables)])
        gates, defined = self._circuit.definitions(roots, self._sent)
        self._sent = np.append(self._sent, defined)
        self._add_tables([*tables, *gates])
