"""Terms as literals, with recursion unrolled."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from relmodel.algebra.plan import Query
from relmodel.algebra.terms import Kind, Op, Term, make, walk
from relmodel.base.errors import UnsupportedError
from relmodel.base.limits import NO_DEADLINE, Deadline
from relmodel.events.skeletons import Skeleton
from relmodel.program.expressions import Address
from relmodel.program.litmus import Test
from relmodel.query.evaluator import Evaluator
from relmodel.query.relation import NO_EDGES, Array, Relation, difference, notes_of, union
from relmodel.query.table import EventTable
from relmodel.sat.circuit import FALSE, TRUE, Circuit

#: A literal for each pair of events that may be related. A set is given by its diagonal.
Edges = Mapping[tuple[int, int], int]
#: Up to so many literals, gates of two inputs are quicker to make than one wide gate.
_FEW = 16


class Gates(Circuit):
    """A circuit that unrolls recursion, as a fixed point past the least would forbid too much."""

    def __init__(self, rounds: int, deadline: Deadline = NO_DEADLINE) -> None:
        super().__init__(deadline)
        self._rounds = rounds
        #: For each recursion unrolled, a literal that says that another round would add to it.
        self.unfinished: list[int] = []
        #: Says so of some recursion that is not monotone.
        self.restless = FALSE

    def variable(self) -> int:
        return int(self.fresh(1)[0])

    def every(self, literals: Iterable[int]) -> int:
        return reduce(self.and_, literals, TRUE)

    def some(self, literals: Iterable[int]) -> int:
        possible = [literal for literal in literals if literal != FALSE]
        return self.any(possible) if len(possible) > _FEW else reduce(self.or_, possible, FALSE)

    def fixpoint(
        self,
        size: int,
        step: Callable[[int, list[Relation]], Relation],
        monotone: bool,
        owners: Array,  # noqa: ARG002
    ) -> list[Relation]:
        if not monotone:
            return self._iterated(size, step)
        values = [NO_EDGES] * size
        for _ in range(self._rounds):
            for i in range(size):
                values[i] = step(i, values)
        gains = [difference(step(i, values), old, self) for i, old in enumerate(values)]
        self.unfinished.append(self._any_edge(gains))
        return values

    def _iterated(
        self, size: int, step: Callable[[int, list[Relation]], Relation]
    ) -> list[Relation]:
        """As herd7 does, stop after the first round in which nothing gains an edge."""
        values, running = [NO_EDGES] * size, TRUE
        # A round may only undo what the one before has done.
        for _ in range(2 * self._rounds + 2):
            gains = []
            for i, old in enumerate(values):
                new = self._where(running, step(i, values))
                gains.append(difference(new, old, self))
                values[i] = union([new, self._where(-running, old)], self)
            running = self._any_edge(gains)
        self.unfinished.append(running)
        self.restless = self.or_(self.restless, running)
        return values

    def _any_edge(self, relations: Iterable[Relation]) -> int:
        return self.some(x for edges in relations for x in notes_of(edges, self).tolist())

    def _where(self, literal: int, edges: Relation) -> Relation:
        notes = self.both(notes_of(edges, self), np.full(len(edges), literal))
        return Relation(edges.keys, notes).where(self.possible(notes))


class Answer(NamedTuple):
    """Literals on either side of the truth. They differ where a recursion is unfinished."""

    surely: int
    maybe: int

    def negation(self) -> Answer:
        return Answer(-self.maybe, -self.surely)


class Symbols(Evaluator):
    """Evaluates terms over anonymous events, of which only the leaves made here know anything."""

    def __init__(self, like: Test, events: int, gates: Gates) -> None:
        memory = {Address(str(i)): 0 for i in range(events)}
        blank = replace(like, threads=[], memory=memory, observed=[])
        super().__init__(EventTable([Skeleton(blank, [])]), gates)
        self._gates = gates
        self._terms: dict[Hashable, Term] = {}
        self._leaves: dict[Term, Relation] = {}
        self._unfinished: dict[Term, list[int]] = {}
        self._answers: dict[Query, Answer] = {}

    def leaf(self, kind: Kind, edges: Edges) -> Term:
        possible = sorted((a << 32 | b, x) for (a, b), x in edges.items() if x != FALSE)
        if not possible:
            return make(Op.EMPTY, kind)
        if (key := (kind, *possible)) not in self._terms:
            term = self._terms[key] = make(Op.INPUT, kind, data=f"unknown {len(self._leaves)}")
            self._leaves[term] = Relation(*np.array(possible, np.int64).T)
        return self._terms[key]

    def compute(self, term: Term) -> Relation:
        if term.op is Op.COMPONENT:
            before = len(self._gates.unfinished)
            value = super().compute(term)
            self._unfinished.setdefault(term.args[0], []).extend(self._gates.unfinished[before:])
            return value
        if term.op is not Op.INPUT:
            return super().compute(term)
        if term not in self._leaves:
            raise UnsupportedError("the search cannot take a model that compares values")
        return self._leaves[term]

    def all_hold(self, queries: Iterable[Query]) -> Answer:
        return self.all_of(map(self._holds, queries))

    def all_of(self, answers: Iterable[Answer]) -> Answer:
        listed, every = list(answers), self._gates.every
        return Answer(every(x.surely for x in listed), every(x.maybe for x in listed))

    def _holds(self, query: Query) -> Answer:
        if query not in self._answers:
            gates, holds = self._gates, int(self.answer(query, np.zeros(1, np.int64))[0])
            doubt = gates.some(x for t in walk([query.term]) for x in self._unfinished.get(t, ()))
            self._answers[query] = Answer(gates.and_(holds, -doubt), gates.or_(holds, doubt))
        return self._answers[query]
