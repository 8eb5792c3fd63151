"""Finding one allowed execution with SAT, without enumerating the others."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from math import inf

from relmodel.algebra.plan import Plan, Query
from relmodel.base import limits
from relmodel.base.limits import Deadline
from relmodel.engine.candidates import Candidates, to_masks
from relmodel.engine.encoding import Encoding
from relmodel.engine.locality import bounded, first_encoding
from relmodel.engine.long import LongSearch
from relmodel.engine.space import Space, add_choices
from relmodel.engine.symmetry import with_twins_ordered
from relmodel.events.skeletons import Skeleton
from relmodel.program.expressions import Expr
from relmodel.query.evaluator import Evaluator
from relmodel.query.relation import Array
from relmodel.sat.circuit import FALSE
from relmodel.sat.enumeration import Search

#: Gates that take about as long to encode as the first few proposals take to evaluate.
_FIRST_BUDGET = 200_000
#: With axioms left out, more are encoded after so many proposals, or nanoseconds for each gate.
_PATIENCE, _RIVAL_PER_GATE = 32, 10_000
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

    def __init__(
        self, statics: Evaluator, plan: Plan, space: Space, deadline: Deadline, by_symmetry: bool
    ) -> None:
        self._statics, self._plan, self._space, self._deadline = statics, plan, space, deadline
        self._by_symmetry = by_symmetry
        self._spaces: dict[Expr, Space] = {}
        self._long: dict[Expr, tuple[Space, LongSearch]] = {}
        self._encodings: dict[Hashable, Encoding | None] = {}
        self._everything: dict[Encoding, Search] = {}
        #: The encodings whose allowed candidates have all been proposed.
        self._listed: set[Encoding] = set()

    def proposals(
        self, queries: Sequence[Query], proposition: Expr, most: int
    ) -> Iterator[Candidates]:
        """Yield, in growing batches, candidates that include all that pass and meet these."""
        space = self._space_for(proposition)
        if is_long(space.skeleton) and not space.skeleton.guards and not space.twins:
            if not (found := self._long_search(proposition)):
                return
            narrowed, long = found
            can_encode = len(space.skeleton.events) <= limits.ORDERED_EVENTS
            for count, values in enumerate(long.rounds(queries)):
                if values is not None:
                    yield Candidates(narrowed, 1, to_masks(values[:, None]), long.cycle)
                if can_encode and count >= _LAZY_ROUNDS:
                    break
            else:
                return
        if encoding := self._encoding(space, queries):
            for table in self._solutions(encoding, queries, proposition, most):
                yield Candidates(space, table.shape[1], to_masks(table))

    def _space_for(self, proposition: Expr) -> Space:
        if self._by_symmetry and proposition not in self._spaces:
            self._spaces[proposition] = with_twins_ordered(
                self._statics, self._plan, self._space, proposition
            )
        return self._spaces.get(proposition, self._space)

    def _long_search(self, proposition: Expr) -> tuple[Space, LongSearch] | None:
        """As a filter, a proposition leaves most reads of a long test a single source."""
        if proposition not in self._long:
            space, choices = self._space, self._plan.choices
            if proposition != 1:
                old = space.skeleton
                skeleton = Skeleton(old.test.narrowed(proposition), old.paths, old.serial)
                if not skeleton.feasible:
                    return None
                add_choices(self._statics, [space := Space(skeleton, space.number)], choices)
            self._long = {
                proposition: (space, LongSearch(self._statics, choices, space, self._deadline))
            }
        return self._long[proposition]

    def _encoding(self, space: Space, queries: Sequence[Query]) -> Encoding | None:
        """Questions that have the same twins and axioms share their bounds and gates."""
        axioms = tuple(query for query in queries if query in self._plan.pruning)
        if (key := (axioms, *map(tuple, space.twins))) not in self._encodings:
            first = first_encoding(self._statics, self._plan.choices, space, axioms, self._deadline)
            self._encodings[key] = bounded(first, axioms)
        return self._encodings[key]

    def _solutions(
        self, encoding: Encoding, queries: Sequence[Query], proposition: Expr, most: int
    ) -> Iterator[Array]:
        gates = _FIRST_BUDGET
        while encoding not in self._listed:
            roots, whole = encoding.require(queries, encoding.circuit.size + gates)
            roots += [*encoding.constraints, *encoding.meeting(proposition)]
            if FALSE in roots:
                return
            search, proposed = Search(encoding.formula(roots), self._deadline), 0
            rivals = self._rivals(encoding, queries, search) if whole else [_RIVAL_PER_GATE * gates]
            for table in search.by_solver(rivals, most):
                yield table
                proposed += table.shape[1]
                if proposed > _PATIENCE and not whole:
                    break
            if search.finished:
                return
            if whole:
                yield from self._everything[encoding].tables(most)
                self._listed.add(encoding)
            gates *= 8

    def _rivals(self, encoding: Encoding, queries: Sequence[Query], own: Search) -> Iterator[float]:
        """Where a proof is hard, it can be quicker to list all allowed candidates."""
        axioms = self._plan.pruning
        if not set(axioms) <= set(queries):
            yield inf
        yield own.survey_cost
        if encoding not in self._everything:
            roots = [*encoding.require(axioms, inf)[0], *encoding.constraints]
            self._everything[encoding] = Search(encoding.formula(roots), self._deadline)
        yield self._everything[encoding].tree_cost()
