"""Finding one allowed execution with SAT, without enumerating the others."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from relmodel.algebra.plan import Plan, Query
from relmodel.base.limits import Deadline
from relmodel.engine.candidates import Candidates, to_masks
from relmodel.engine.encoding import Encoding
from relmodel.engine.space import Space
from relmodel.query.evaluator import Evaluator
from relmodel.sat.circuit import FALSE
from relmodel.sat.solver import solutions

_FIRST_BUDGET = 20_000
_PATIENCE = 32


class Proposer:
    """Proposes candidates for the evaluator to confirm; if it runs out, there is no witness.

    Costly axioms are encoded only once the cheap ones have let too many wrong proposals through.
    """

    def __init__(self, statics: Evaluator, plan: Plan, space: Space, deadline: Deadline) -> None:
        self._space, self._deadline = space, deadline
        self._encoding = Encoding(statics, plan.choices, space, deadline)

    def proposals(self, queries: Sequence[Query], most: int) -> Iterator[Candidates]:
        """Yield, in growing batches, candidates that include all that pass the queries."""
        encoding, budget = self._encoding, _FIRST_BUDGET
        while True:
            roots, whole = encoding.require(queries, encoding.circuit.size + budget)
            if FALSE in roots:
                return
            proposed = 0
            for table in solutions(
                encoding.formula(roots), encoding.literals, self._deadline, most
            ):
                yield Candidates(self._space, table.shape[1], to_masks(table))
                proposed += table.shape[1]
                if proposed > _PATIENCE and not whole:
                    break
            else:
                return
            budget *= 8
