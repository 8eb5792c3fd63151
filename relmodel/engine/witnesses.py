"""Finding one allowed execution with SAT, without enumerating the others."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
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
from relmodel.sat.enumeration import Search, raced, survey_cost
from relmodel.sat.solver import Lister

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
    """Proposes candidates for the evaluator to confirm; if it runs out, there is no witness."""

    def __init__(
        self,
        statics: Evaluator,
        plan: Plan,
        space: Space,
        deadline: Deadline,
        by_symmetry: bool,
        proves: bool = False,
    ) -> None:
        self._statics, self._plan, self._space, self._deadline = statics, plan, space, deadline
        self._by_symmetry, self._proves = by_symmetry, proves
        self._spaces: dict[Expr, Space] = {}
        self._long: dict[Expr, tuple[Space, LongSearch]] = {}
        self._provers: dict[Hashable, _Prover | None] = {}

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
        if prover := self._prover(space, queries):
            for table in prover.solutions(queries, proposition, most):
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

    def _prover(self, space: Space, queries: Sequence[Query]) -> _Prover | None:
        """Questions that have the same twins and axioms share their bounds, gates and solver."""
        axioms = tuple(query for query in queries if query in self._plan.pruning)
        if (key := (axioms, *map(tuple, space.twins))) not in self._provers:
            first = first_encoding(self._statics, self._plan.choices, space, axioms, self._deadline)
            encoding, has_all = bounded(first, axioms), len(axioms) >= len(self._plan.pruning)
            self._provers[key] = (
                _Prover(encoding, axioms, has_all and not self._proves, self._proves)
                if encoding
                else None
            )
        return self._provers[key]


class _Prover:
    """Costly queries are encoded only once the others have let too many wrong proposals through."""

    def __init__(
        self, encoding: Encoding, axioms: Sequence[Query], has_all: bool, proves: bool
    ) -> None:
        self._encoding, self._axioms, self._has_all = encoding, axioms, has_all
        #: The literals that the solver has the gates of, and those that it knows to be true.
        self._sent: set[int] = set()
        self._required: set[int] = set()
        domains = [clause for clauses in encoding.domains for clause in clauses]
        clauses = encoding.circuit.with_gates(domains, encoding.literals, self._sent)
        self._lister = Lister(clauses, encoding.literals, encoding.circuit.deadline, proves)
        self._is_listed = False

    def solutions(self, queries: Sequence[Query], proposition: Expr, most: int) -> Iterator[Array]:
        encoding, circuit, gates = self._encoding, self._encoding.circuit, _FIRST_BUDGET
        while not self._is_listed:
            budget = circuit.size + gates
            required, has_axioms = encoding.require(self._axioms, budget)
            asked, whole = encoding.require((x for x in queries if x not in self._axioms), budget)
            required += encoding.constraints
            asked += encoding.meeting(proposition)
            if FALSE in required or FALSE in asked:
                return
            whole &= has_axioms
            rivals = self._rivals() if whole else [_RIVAL_PER_GATE * gates]
            for table in raced(self._lister, rivals, most, [self._pose(required, asked)]):
                yield table
                if self._lister.found > _PATIENCE and not whole:
                    break
            else:
                if self._lister.finished:
                    return
            if whole:
                yield from self._everything.tables(most)
                self._is_listed = True
            gates *= 8

    def _pose(self, required: Sequence[int], asked: Sequence[int]) -> int:
        """Tell the solver what always holds, and return a literal that asks for the rest."""
        circuit = self._encoding.circuit
        question = int(circuit.fresh(1)[0])
        clauses = [[x] for x in dict.fromkeys(required) if x not in self._required]
        clauses += [[-question, x] for x in dict.fromkeys(asked)]
        self._required.update(required)
        self._lister.add(circuit.with_gates(clauses, sent=self._sent))
        return question

    @cached_property
    def _everything(self) -> Search:
        return Search(
            self._encoding.formula(sorted(self._required)), self._encoding.circuit.deadline
        )

    def _rivals(self) -> Iterator[float]:
        """Where a proof is hard, it can be quicker to list all allowed candidates."""
        yield survey_cost(self._lister) if self._has_all else inf
        yield self._everything.tree_cost()
