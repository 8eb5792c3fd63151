"""One skeleton's choices, values and axioms as a formula."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache, cached_property, partial
from itertools import chain

import numpy as np

from relmodel.algebra import terms
from relmodel.algebra.bounds import static_bound
from relmodel.algebra.guards import bound
from relmodel.algebra.plan import Query
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import SAME_VALUE, Op, Shape, Term, walk
from relmodel.base.limits import Deadline
from relmodel.engine.blasting import BitValuation
from relmodel.engine.chained import ChainedEvaluator, forbids_closures
from relmodel.engine.inputs import Choices
from relmodel.engine.lemmas import Lemmas
from relmodel.engine.space import FIRST_CHOICE, FW, GUARD, RF, Space, refuse_long_orders
from relmodel.engine.spreads import LiteralValuation
from relmodel.program.expressions import Expr
from relmodel.query.evaluator import CandidateEvaluator, Evaluator
from relmodel.query.relation import Array, Relation, notes_of
from relmodel.sat.circuit import FALSE, TRUE, Circuit, Clause, TooLargeError
from relmodel.sat.domains import Domain, Given, one_just_if, some_just_if
from relmodel.sat.enumeration import Formula
from relmodel.sat.induction import Lemma


class Encoding:
    """Every formula here is satisfied by all allowed candidates, and maybe by others.

    `known` has TRUE, FALSE or 0 for each variable: what holds in all allowed candidates.
    """

    def __init__(
        self,
        statics: Evaluator,
        choices: Sequence[Term],
        space: Space,
        deadline: Deadline,
        known: Array | None = None,
        transitive: bool = True,
    ) -> None:
        self._statics, self._choices, self._space = statics, choices, space
        self._transitive = transitive
        self._violations: dict[Query, Relation] = {}
        self._known = np.zeros(len(space.keys), np.int64) if known is None else known
        self.circuit = Circuit(deadline)
        encoded = self._encode_parts()
        #: A literal for each variable of the space.
        self.literals = list(chain.from_iterable(literals for literals, _ in encoded))
        #: For each part, the clauses that keep it in its domain.
        self.domains = [clauses for _, clauses in encoded]
        # The evaluators must not hold `self`: a cycle would keep all their relations in memory.
        values = cache(partial(LiteralValuation, space.skeleton, self.literals, self.circuit))
        self._valuation = values
        inputs = Choices(
            statics,
            choices,
            [space],
            self.circuit,
            self.literals,
            lambda literals: np.array(literals, np.int64),
            lambda _: values(),
            TRUE,
        )
        self._skeletons = inputs.skeletons
        self._evaluator = CandidateEvaluator(statics, inputs.skeletons, self.circuit, inputs)
        self._chained = ChainedEvaluator(statics, inputs.skeletons, self.circuit, inputs)

    def knowing(self, known: Array) -> Encoding:
        return Encoding(self._statics, self._choices, self._space, self.circuit.deadline, known)

    def _encode_parts(self) -> list[tuple[list[int], list[Clause]]]:
        refuse_long_orders(self._space, (Shape.ORDER, Shape.PARTIAL_ORDER))
        return list(map(self._encode_part, self._space.parts, self._space.variables()))

    @cached_property
    def _guards(self) -> list[int]:
        known = self._known[np.array(self._space.inputs) == GUARD].tolist()
        return [TRUE, *(value or int(self.circuit.fresh(1)[0]) for value in known)]

    def _exists(self, event: int) -> int:
        return self._guards[self._space.skeleton.guard(event)]

    def _encode_part(self, part: Domain, variables: range) -> tuple[list[int], list[Clause]]:
        space, own = self._space, slice(variables.start, variables.stop)
        input_, barred = space.inputs[variables[0]], (self._known[own] == FALSE).tolist()
        if input_ == GUARD:
            return self._guards[1:], self._splits()
        if not space.skeleton.guards or (part.shape is Shape.OPTION and input_ not in (RF, FW)):
            given = Given([TRUE] * len(barred), barred, TRUE, self._transitive)
            return part.encode(self.circuit, given)
        ends = [[*map(self._exists, divmod(key, 1 << 32))] for key in space.keys[own]]
        if input_ == RF:
            return part.encode(self.circuit, Given([x for x, _ in ends], barred, ends[0][1]))
        present = [self.circuit.and_(*both) for both in ends]
        given = Given(present, barred, TRUE, self._transitive)
        literals, clauses = part.encode(self.circuit, given)
        if input_ == FW and space.skeleton.thread_of(space.keys[own][0] >> 32) < 0:
            # The initial write is final only where there is no other.
            clauses += ([-literals[0], -other] for other in present[1:])
        return literals, clauses

    def _splits(self) -> list[Clause]:
        clauses: list[Clause] = []
        for whole, parts, exclusive in self._space.skeleton.splits:
            ways, needed = [self._guards[part] for part in parts], self._guards[whole]
            if exclusive:
                clauses += one_just_if(ways, needed, self.circuit)
            else:
                clauses += some_just_if(ways, needed)
        return clauses

    @property
    def _values(self) -> LiteralValuation:
        return self._valuation()

    @cached_property
    def _bits(self) -> BitValuation:
        return BitValuation(self._space.skeleton, self._values, self.circuit)

    @cached_property
    def constraints(self) -> list[int]:
        """Literals that say that the values agree with the paths and with the filter."""
        constraints = self._space.skeleton.constraints()
        return [x for thread, expr in constraints for x in self.meeting(expr, thread)]

    def meeting(self, constraint: Expr, thread: int = -1) -> list[int]:
        """Return literals that say that a thread's constraint, or else a proposition, holds."""
        if constraint == 1:
            return []
        roots = [-self._values.breach(thread, constraint)]
        return roots + self._bits.meeting(thread, constraint) if self._values.is_cut else roots

    def violations(self, query: Query, chained: bool = False) -> Relation:
        """Return edges, each noted with a literal under which a plain query fails there."""
        if query not in self._violations:
            if chained and query.acyclic:
                edges = self._chained.on_cycles(query.term)
            else:
                edges = (self._chained if chained else self._evaluator).value(query.term)
                if query.acyclic and len(edges):
                    edges = self.circuit.on_cycles(edges)
            self._violations[query] = Relation(edges.keys, notes_of(edges, self.circuit))
        return self._violations[query]

    def require(
        self, queries: Iterable[Query], budget: float, is_chained: bool = False
    ) -> tuple[list[int], bool]:
        """Return literals for the queries that fit in `budget` gates, and whether all did.

        Chained gates are far fewer, but suit only a solver: propagation would make little of them.
        """
        self.circuit.budget = budget
        roots: list[int] = []
        try:
            for query in filter(self._is_exact, queries):
                chained = is_chained and forbids_closures(query)
                if query.negated:
                    evaluator = self._chained if chained else self._evaluator
                    roots.append(int(evaluator.answer(query, self._skeletons)[0]))
                else:
                    roots += (-notes_of(self.violations(query, chained), self.circuit)).tolist()
        except TooLargeError:
            return roots, False
        finally:
            self.circuit.budget = float("inf")
        return roots, True

    def single_values(self, axioms: Sequence[Query]) -> list[Clause]:
        """Say that each read has one of its values, if no value can come out of thin air.

        That spares a search from following each chain of writes back to the initial one. It covers
        the reads that the constraints, and the propositions so far, have asked about.
        """
        if not any(map(self._forbids_thin_air, axioms)) or FALSE in self.constraints:
            return []
        return self._values.one_each()

    def _forbids_thin_air(self, axiom: Query) -> bool:
        """Whether it forbids each cycle of rf and of the ways from reads to what is written."""
        whole = simplify(terms.substitute(axiom.term, {terms.EXISTS: terms.EVENTS}.get))
        arms = whole.args if whole.op is Op.UNION else ()
        if not axiom.acyclic or axiom.negated or terms.RF not in arms:
            return False
        sure = self._statics.value_in(self._space.number, bound(static_bound(whole), upper=False))
        skeleton = self._space.skeleton
        writes = range(len(skeleton.events))
        flows = [r << 32 | w for w in writes for r in skeleton.reads_for(w) if r != w]
        return bool(np.isin(flows, sure.keys).all())

    def lemmas(self) -> list[Lemma]:
        """Return lemmas about the counters, and the closures that a solver's queries have."""
        start = self._statics.table.starts[self._space.number]
        lemmas = Lemmas(self._space, start, self.literals, self.circuit)
        closures = (x for closure in self._chained.closures for x in lemmas.of_closure(closure))
        return [*closures, *lemmas.of_counters(self._values)]

    def _is_exact(self, query: Query) -> bool:
        """Spreads are cut short here, so equality of values is exact only where none is asked."""
        if SAME_VALUE not in walk([query.term]):
            return True
        parts = (x for x in walk([query.term]) if SAME_VALUE in x.args)
        others = (arg for part in parts for arg in part.args if arg is not SAME_VALUE)
        return query.term is not SAME_VALUE and not any(
            x.free or len(self._evaluator.value(x)) for x in others
        )

    def formula(
        self,
        roots: Sequence[int],
        parts: Sequence[int] | None = None,
        further: Sequence[Clause] = (),
    ) -> Formula:
        """Return a formula for some parts of the space, or for all, in which the roots hold."""
        spans = self._space.variables()
        chosen = range(len(spans)) if parts is None else parts
        variables = [x for part in chosen for x in spans[part]]
        literals = [self.literals[x] for x in variables]
        domains = [clause for part in chosen for clause in self.domains[part]]
        required = [[x] for x in dict.fromkeys(roots)]
        # Propagation takes a clause to define its first literal.
        required += ([FALSE, *clause] for clause in further)
        clauses = self.circuit.with_gates(domains + required, literals)
        place = {variable: i for i, variable in enumerate(variables)}
        orders = [
            [place[x] for part in order for x in spans[part]] for order in self._sequences(chosen)
        ]
        return Formula(clauses, self.circuit.with_gates(domains, literals), literals, orders)

    def _sequences(self, parts: Sequence[int]) -> list[list[int]]:
        """Return orders in which to decide the parts: each input first, or the reads in step."""
        space, spans = self._space, self._space.variables()

        def undecided(part: int) -> int:
            return sum(abs(self.literals[x]) != TRUE for x in spans[part])

        def step(part: int) -> int:
            return space.skeleton.events[space.keys[spans[part][0]] & 0xFFFFFFFF].step

        by_input: dict[int, list[int]] = {}
        for part in sorted(filter(undecided, parts), key=undecided, reverse=True):
            by_input.setdefault(space.inputs[spans[part][0]], []).append(part)
        by_input.pop(FW, None)
        # Guards mostly follow from the other choices, so they come after those.
        chosen = [x for input_, own in by_input.items() if input_ >= FIRST_CHOICE for x in own]
        return [*by_input.values(), sorted(by_input.get(RF, []), key=step) + chosen]
