"""Finding one allowed execution with SAT, without enumerating the others."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

from relmodel.algebra.plan import Plan, Query
from relmodel.base import limits
from relmodel.base.limits import Deadline
from relmodel.engine.candidates import Candidates, to_masks
from relmodel.engine.encoding import Encoding
from relmodel.engine.long import LongSearch
from relmodel.engine.space import Space
from relmodel.events.skeletons import Skeleton
from relmodel.query.evaluator import Evaluator
from relmodel.sat.circuit import FALSE
from relmodel.sat.solver import solutions

_FIRST_BUDGET = 20_000
_PATIENCE = 32
#: Encoding acyclicity takes about n^3/3 gates for n events.
_LONG = 64
#: Where it can be encoded, that is better for a hard problem: the solver learns more.
_LAZY_ROUNDS = 64


def is_long(skeleton: Skeleton) -> bool:
    return len(skeleton.events) > _LONG


class Proposer:
    """Proposes candidates for the evaluator to confirm; if it runs out, there is no witness.

    Costly axioms are encoded only once the cheap ones have let too many wrong proposals through.
    """

    def __init__(self, statics: Evaluator, plan: Plan, space: Space, deadline: Deadline) -> None:
        self._space, self._deadline = space, deadline
        self._arguments = statics, plan.choices, space, deadline
        self._long = LongSearch(*self._arguments) if is_long(space.skeleton) else None

    @cached_property
    def _encoding(self) -> Encoding:
        return Encoding(*self._arguments)

    def proposals(self, queries: Sequence[Query], most: int) -> Iterator[Candidates]:
        """Yield, in growing batches, candidates that include all that pass the queries."""
        if self._long:
            can_encode = len(self._space.skeleton.events) <= limits.ORDERED_EVENTS
            for count, values in enumerate(self._long.rounds(queries)):
                if values is not None:
                    yield Candidates(self._space, 1, to_masks(values[:, None]), self._long.cycle)
                if can_encode and count >= _LAZY_ROUNDS:
                    break
            else:
                return
        yield from self._encoded_proposals(queries, most)

    def _encoded_proposals(self, queries: Sequence[Query], most: int) -> Iterator[Candidates]:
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
