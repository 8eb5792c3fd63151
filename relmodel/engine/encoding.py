"""One skeleton's choices, values and axioms as a formula."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from relmodel.algebra.plan import Query
from relmodel.algebra.terms import SAME_VALUE, Shape, Term, walk
from relmodel.base.limits import Deadline
from relmodel.engine.inputs import Choices
from relmodel.engine.space import Space, refuse_long_orders
from relmodel.events.values import Logic, Valuation
from relmodel.query.evaluator import CandidateEvaluator, Evaluator
from relmodel.query.relation import Relation, notes_of
from relmodel.sat.circuit import FALSE, TRUE, Circuit, Clause, TooLargeError

_MOST_VALUES = 64


class Encoding:
    """Every formula here is satisfied by all allowed candidates, and maybe by others."""

    def __init__(
        self, statics: Evaluator, choices: Sequence[Term], space: Space, deadline: Deadline
    ) -> None:
        self._space = space
        self.circuit = Circuit(deadline)
        encoded = self._encode_parts()
        #: A literal for each variable of the space.
        self.literals = list(chain.from_iterable(literals for literals, _ in encoded))
        #: For each part, the clauses that keep it in its domain.
        self.domains = [clauses for _, clauses in encoded]
        inputs = Choices(
            statics,
            choices,
            [space],
            self.circuit,
            self.literals,
            lambda literals: np.array(literals, np.int64),
            lambda _: self._values,
            TRUE,
        )
        self._skeletons = inputs.skeletons
        self._evaluator = CandidateEvaluator(statics, inputs.skeletons, self.circuit, inputs)

    def _encode_parts(self) -> list[tuple[list[int], list[Clause]]]:
        refuse_long_orders(self._space, (Shape.ORDER, Shape.PARTIAL_ORDER))
        return [part.encode(self.circuit) for part in self._space.parts]

    @cached_property
    def _values(self) -> Valuation:
        logic = Logic(TRUE, FALSE, self.circuit.and_, self.circuit.or_, _MOST_VALUES)
        return Valuation(self._space.skeleton, self.literals, logic)

    def violations(self, query: Query) -> Relation:
        """Return edges, each noted with a literal under which a plain query fails there."""
        edges = self._evaluator.value(query.term)
        if query.acyclic and len(edges):
            edges = self.circuit.on_cycles(edges)
        return Relation(edges.keys, notes_of(edges, self.circuit))

    def require(self, queries: Iterable[Query], budget: float) -> tuple[list[int], bool]:
        """Return a literal for each query that fits in `budget` gates, and whether all did."""
        self.circuit.budget = budget
        roots = []
        try:
            for query in queries:
                if self._is_exact(query):
                    roots.append(int(self._evaluator.answer(query, self._skeletons)[0]))
        except TooLargeError:
            return roots, False
        return roots, True

    def _is_exact(self, query: Query) -> bool:
        """Spreads are cut short here, so equality of values is exact only where none is asked."""
        if SAME_VALUE not in walk([query.term]):
            return True
        parts = (x for x in walk([query.term]) if SAME_VALUE in x.args)
        others = (arg for part in parts for arg in part.args if arg is not SAME_VALUE)
        return query.term is not SAME_VALUE and not any(
            x.free or len(self._evaluator.value(x)) for x in others
        )

    def formula(self, roots: Sequence[int]) -> list[Clause]:
        """Return clauses for the whole space, its paths, its filter, and the roots."""
        if self._space.skeleton.constrained:
            roots = [*roots, -self._values.excluded()]
        return self.part_formula(range(len(self.domains)), roots)

    def part_formula(self, parts: Iterable[int], roots: Sequence[int]) -> list[Clause]:
        clauses = [clause for part in parts for clause in self.domains[part]]
        return clauses + [[root] for root in roots] + self.circuit.clauses(roots)
