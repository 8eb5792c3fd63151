"""Witnesses for a skeleton of up to thousands of events. Cycles are left to `sat.lazy`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from itertools import chain, islice, pairwise

import numpy as np

from relmodel.algebra.bounds import rising_bound
from relmodel.algebra.plan import Query
from relmodel.algebra.terms import Op, Shape, Term
from relmodel.base import limits
from relmodel.base.errors import LimitError
from relmodel.base.limits import Deadline
from relmodel.engine.encoding import Encoding
from relmodel.engine.space import FIRST_CHOICE, Space, refuse_long_orders
from relmodel.events.skeletons import Skeleton
from relmodel.query.evaluator import Evaluator
from relmodel.query.relation import Array, Relation, notes_of
from relmodel.sat.circuit import BYTES_PER_UNSENT_GATE, FALSE, TRUE, Clause, TooLargeError
from relmodel.sat.domains import one_of
from relmodel.sat.lazy import Problem, rounds
from relmodel.sat.saturation import ContradictionError, Graph, Saturated, no_values

#: So many gates take no time to speak of, so even the first attempt may have them.
_FEWEST_GATES = 20_000
#: A search of the likeliest sources that is not done by then is better off with more of them.
_ROUNDS_FOR_A_GUESS = 400
#: Past this, it is not worth encoding every source of a read only to find a better example.
_FEW_SOURCES = 32
#: A read takes a later write about as seldom as one that is this many times as far back.
_LATER = 8


def likely_times(skeleton: Skeleton) -> Array:
    """Number the events in an order in which they may well have happened.

    Where the text mixes its threads, as a log does, that is the text's order. Otherwise the threads
    keep pace with each other. Only speed depends on this.
    """
    threads = skeleton.test.threads
    times = [
        [thread.offsets[event.instruction] for event in path.events]
        for thread, path in zip(threads, skeleton.paths, strict=True)
    ]
    spans = sorted((min(x), max(x)) for x in times if x)
    in_turn = all(a[1] < b[0] for a, b in pairwise(spans))
    each = [
        np.linspace(0, 1, len(x)) if in_turn else np.maximum.accumulate([0, *x])[1:] for x in times
    ]
    initial = np.full(skeleton.starts[0], -1)
    return np.concatenate([initial, *each]).argsort(kind="stable").argsort().astype(np.int16)


class LongEncoding(Encoding):
    """Orders have no clauses here: each is one more graph that must have no cycle.

    A read may take only its `nearest` likeliest sources. With 0, a read that has a choice takes
    none, and the axioms are weakened to match, which serves to refute them.
    """

    def __init__(
        self, statics: Evaluator, choices: Sequence[Term], space: Space, deadline: Deadline,
        nearest: int,
    ) -> None:  # fmt: skip
        self._nearest = nearest
        self._start = statics.table.starts[space.number]
        self._times = likely_times(space.skeleton)
        #: The likely values of the variables outside orders, with the trust in each.
        self._likely: dict[int, int] = {}
        self._orders: list[Graph] = []
        super().__init__(statics, choices, space, deadline)
        self.array = np.array(self.literals, np.int64)
        #: Whether the latest problem has all its queries.
        self.is_whole = False

    def _encode_parts(self) -> list[tuple[list[int], list[Clause]]]:
        space = self._space
        refuse_long_orders(space, (Shape.PARTIAL_ORDER,))
        encoded = [self._source(read, writes) for read, writes in space.skeleton.sources.items()]
        for writes in space.skeleton.finals.values():
            encoded.append(self._one_of(len(self._times) - self._times[writes], len(writes)))
        ordered = {
            input_: self._order(choice, input_)
            for input_, choice in enumerate(self._choices, FIRST_CHOICE)
            if choice.data.shape is Shape.ORDER
        }
        chosen = islice(zip(space.parts, space.variables(), strict=True), len(encoded), None)
        for part, variables in chosen:
            if part.shape is Shape.ORDER:
                literals = ordered[space.inputs[variables.start]]
                encoded.append((literals[variables.start : variables.stop].tolist(), []))
            else:
                encoded.append(part.encode(self.circuit))
                self._likely |= {-x: 0 for x in encoded[-1][0] if abs(x) != TRUE}
        return encoded

    def _source(self, read: int, writes: list[int]) -> tuple[list[int], list[Clause]]:
        if len(writes) == 1:
            return [TRUE], []
        if not self._nearest:
            return [FALSE] * len(writes), []
        ages = (self._times[read] - self._times[writes]).astype(np.int64)
        return self._one_of(np.where(ages > 0, ages, -_LATER * ages), self._nearest)

    def _one_of(self, costs: Array, most: int) -> tuple[list[int], list[Clause]]:
        """Choose among the cheapest few options."""
        literals, options = np.full(len(costs), FALSE), costs.argsort()[:most]
        literals[options], clauses = one_of(len(options)).encode(self.circuit)
        first, *others = options.tolist()
        self._likely |= {literals[first]: 0, **{-literals[x]: costs[x] for x in others}}
        return literals.tolist(), clauses

    def _order(self, choice: Term, input_: int) -> Array:
        """Return literals for the space's variables, of which this order's count."""
        size = len(self._times)
        variables = (np.array(self._space.inputs) == input_).nonzero()[0]
        edges = Relation(self._keys[variables])
        holds = np.zeros((size, size), np.int32)
        holds[edges.src, edges.dst] = holds[edges.dst, edges.src] = TRUE
        forced = self._statics.value_in(self._space.number, choice.args[1])
        is_forced = np.zeros((size, size), np.bool_)
        is_forced[forced.src, forced.dst] = True
        a, b = np.triu(holds).nonzero()
        literals = np.where(is_forced[a, b], TRUE, FALSE)
        free = ~(is_forced[a, b] | is_forced[b, a])
        literals[free] = self.circuit.fresh(int(free.sum()))
        holds[a, b], holds[b, a] = literals, -literals
        both_ways = np.append(a, b), np.append(b, a), np.append(literals, -literals)
        self._orders.append(self._graph(*both_ways))
        found = np.zeros(len(self._keys), np.int64)
        found[variables] = holds[edges.src, edges.dst]
        return found

    @cached_property
    def _keys(self) -> Array:
        return np.array(self._space.keys, np.int64)

    def _graph(self, src: Array, dst: Array, literals: Array) -> Graph:
        times = self._times
        return Graph.of(len(times), times[src], times[dst], literals.astype(np.int32))

    def graph(self, term: Term) -> Graph:
        """The operands of a union stay side by side: merging them would take gates and time."""
        term = self._weakened(term)
        parts = [self._evaluator.value(x) for x in (term.args if term.op is Op.UNION else [term])]
        edges = Relation(np.concatenate([x.keys for x in parts]))
        literals = np.concatenate([notes_of(x, self.circuit) for x in parts])
        return self._graph(edges.src - self._start, edges.dst - self._start, literals)

    def problem(
        self, queries: Sequence[Query], budget: float, assumed: Array, further: Sequence[Graph] = ()
    ) -> Problem:
        """Return, saturated, the queries that fit in `budget` more gates.

        `assumed` has 1, -1 or 0 for each variable of the space. `further` graphs get gates only.
        """
        graphs, roots = [], []
        if self._nearest and self._space.skeleton.constrained:
            roots += self.constraints
        self.circuit.budget, self.is_whole = self.circuit.size + budget, False
        with suppress(TooLargeError):
            for query in filter(self._is_exact, queries):
                if query.acyclic and not query.negated:
                    graphs.append(self.graph(query.term))
                elif self._nearest or not query.negated:
                    weaker = query._replace(term=self._weakened(query.term))
                    roots.append(int(self._evaluator.answer(weaker, self._skeletons)[0]))
            self.is_whole = True
        if FALSE in roots:
            raise ContradictionError
        self.circuit.budget = float("inf")
        clauses = [clause for domain in self.domains for clause in domain]
        # As gates, the clauses that say "one of these" take part in saturation.
        roots += (self.circuit.any(x) for x in clauses if x and min(x) > 0)
        required = np.append(np.array(roots, np.int64), (self.array * assumed)[assumed != 0])
        mentioned = np.fromiter(chain.from_iterable(clauses), np.int64)
        edges = (x.literals for x in [*graphs, *further])
        gates = self.circuit.table(np.concatenate([required, mentioned, *edges]))
        unknown = no_values(self.circuit.variables)
        start = Saturated(unknown, gates, graphs + self._orders, self.circuit.deadline)
        likely, trust = np.array(list(self._likely.items()), np.int64).reshape(-1, 2).T
        return Problem(start.assuming(required), len(graphs), clauses, likely, trust)

    def _weakened(self, term: Term) -> Term:
        return term if self._nearest else rising_bound(term)

    def events(self, nodes: Sequence[int]) -> list[int]:
        return self._times.argsort()[list(nodes)].tolist()  # type: ignore[no-any-return]


class LongSearch:
    """Tries each read's likeliest sources first: the gates for all can be far too many."""

    def __init__(
        self, statics: Evaluator, choices: Sequence[Term], space: Space, deadline: Deadline
    ) -> None:
        self._encoding = lru_cache(2)(partial(LongEncoding, statics, choices, space, deadline))
        self._sources = max(map(len, space.skeleton.sources.values()), default=1)
        self._pairs = len(space.skeleton.events) ** 2
        self._most_gates = limits.budget().memory // BYTES_PER_UNSENT_GATE
        self._nothing = np.zeros(len(space.keys), np.int8)
        #: The events of a cycle that the latest proposal has, and that no choice of its own avoids.
        self.cycle: list[int] = []

    def rounds(self, queries: Sequence[Query]) -> Iterator[Array | None]:
        """Yield the variables' values, for all candidates that pass, and None for idle rounds."""
        if cyclic := next((x for x in queries if x.acyclic and x.negated), None):
            others = [x for x in queries if x is not cyclic]
            assumed = self._nothing
            unavoidable_cycle = partial(self._unavoidable_cycle, others, cyclic.term)
            try:
                with suppress(TooLargeError):
                    if self._sources > 1:
                        assumed, self.cycle = unavoidable_cycle(0)
                    if not self.cycle and self._sources <= _FEW_SOURCES:
                        assumed, self.cycle = unavoidable_cycle(self._sources)
            except ContradictionError:
                return
            for found in self._widening(others, assumed):
                yield found
                if found is not None:
                    break
            self.cycle = []
        yield from self._widening(queries, self._nothing)

    def _unavoidable_cycle(
        self, others: Sequence[Query], term: Term, nearest: int
    ) -> tuple[Array, list[int]]:
        encoding, budget = self._encoding(nearest), self._budget(nearest)
        encoding.circuit.budget = encoding.circuit.size + budget
        graph = encoding.graph(term)
        problem = encoding.problem(others, budget, self._nothing, [graph])
        # With writes in their likely order, the cycle goes through the read that contradicts it.
        forwards = (x.literals[x.src < x.dst] for x in problem.orders)
        likely = np.concatenate([problem.likely, *forwards])
        state, nodes = problem.state.unavoidable_cycle(graph, likely)
        is_variable = np.abs(encoding.array) != TRUE
        return state.truth[encoding.array] * is_variable, encoding.events(nodes)

    def _budget(self, nearest: int) -> int:
        return min(_FEWEST_GATES + self._pairs * max(nearest, 1), self._most_gates)

    def _widening(self, queries: Sequence[Query], assumed: Array) -> Iterator[Array | None]:
        nearest = 1
        while nearest * 2 <= self._sources:
            yield from islice(self._solutions(queries, nearest, assumed), _ROUNDS_FOR_A_GUESS)
            if nearest == 1 and self._is_refuted(queries):
                return
            nearest *= 4
        yield from self._solutions(queries, self._sources, assumed)

    def _is_refuted(self, queries: Sequence[Query]) -> bool:
        """Whether the reads that have one source are enough to break an axiom."""
        return all(x is None for x in self._solutions(queries, 0, self._nothing))

    def _solutions(
        self, queries: Sequence[Query], nearest: int, assumed: Array
    ) -> Iterator[Array | None]:
        encoding, budget = self._encoding(nearest), self._budget(nearest)
        while True:
            try:
                problem = encoding.problem(queries, budget, assumed)
            except ContradictionError:
                return
            is_whole = encoding.is_whole
            for found in rounds(problem, encoding.array):
                yield found
                if found is not None and not is_whole:
                    break
            else:
                return
            if budget == self._most_gates:
                raise LimitError(
                    f"the axioms take more than {self._most_gates:,} gates: past the memory limit"
                )
            budget = min(8 * budget, self._most_gates)
