"""Terms as literals, with recursion unrolled."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from relmodel.algebra.plan import Query
from relmodel.algebra.terms import Kind, Op, Term, make, walk
from relmodel.base.errors import UnsupportedError
from relmodel.events.skeletons import Skeleton
from relmodel.program.expressions import Address
from relmodel.program.litmus import Test
from relmodel.query.evaluator import Evaluator
from relmodel.query.relation import NO_EDGES, Array, Relation, difference, notes_of
from relmodel.query.table import EventTable
from relmodel.sat.circuit import FALSE, TRUE, Circuit

#: A literal for each pair of events that may be related. A set is given by its diagonal.
Edges = Mapping[tuple[int, int], int]


class Gates(Circuit):
    """A circuit that unrolls recursion, as a fixed point past the least would forbid too much."""

    def __init__(self, rounds: int) -> None:
        super().__init__()
        self._rounds = rounds
        #: For each recursion unrolled, a literal that says that another round would add to it.
        self.unfinished: list[int] = []

    def variable(self) -> int:
        return int(self.fresh(1)[0])

    def every(self, literals: Iterable[int]) -> int:
        return reduce(self.and_, literals, TRUE)

    def some(self, literals: Iterable[int]) -> int:
        return reduce(self.or_, literals, FALSE)

    def fixpoint(
        self,
        size: int,
        step: Callable[[int, list[Relation]], Relation],
        monotone: bool,
        owners: Array,  # noqa: ARG002
    ) -> list[Relation]:
        if not monotone:
            raise UnsupportedError(
                "distinguish cannot search with a 'let rec' that is not monotone"
            )
        values = [NO_EDGES] * size
        for _ in range(self._rounds):
            for i in range(size):
                values[i] = step(i, values)
        gains = [difference(step(i, values), old, self) for i, old in enumerate(values)]
        self.unfinished.append(self.some(x for new in gains for x in notes_of(new, self).tolist()))
        return values


class Answer(NamedTuple):
    """Literals on either side of the truth. They differ where a recursion is unfinished."""

    surely: int
    maybe: int


class Symbols(Evaluator):
    """Evaluates terms over anonymous events, of which only the leaves made here know anything."""

    def __init__(self, like: Test, events: int, gates: Gates) -> None:
        memory = {Address(str(i)): 0 for i in range(events)}
        blank = replace(like, threads=[], memory=memory, observed=[])
        super().__init__(EventTable([Skeleton(blank, [])]), gates)
        self.events = range(events)
        self._gates = gates
        self._leaves: dict[Term, Relation] = {}
        self._unfinished: dict[Term, list[int]] = {}

    def leaf(self, kind: Kind, edges: Edges) -> Term:
        possible = sorted((a << 32 | b, x) for (a, b), x in edges.items() if x != FALSE)
        if not possible:
            return make(Op.EMPTY, kind)
        term = make(Op.INPUT, kind, data=f"unknown {len(self._leaves)}")
        self._leaves[term] = Relation(*np.array(possible, np.int64).T)
        return term

    def compute(self, term: Term) -> Relation:
        if term.op is Op.COMPONENT:
            before = len(self._gates.unfinished)
            value = super().compute(term)
            self._unfinished.setdefault(term.args[0], []).extend(self._gates.unfinished[before:])
            return value
        if term.op is not Op.INPUT:
            return super().compute(term)
        if term not in self._leaves:
            raise UnsupportedError("distinguish cannot search with a model that compares values")
        return self._leaves[term]

    def all_hold(self, queries: Iterable[Query]) -> Answer:
        gates, surely, maybe = self._gates, TRUE, TRUE
        for query in queries:
            holds = int(self.answer(query, np.zeros(1, np.int64))[0])
            doubt = gates.some(x for t in walk([query.term]) for x in self._unfinished.get(t, ()))
            surely = gates.and_(surely, gates.and_(holds, -doubt))
            maybe = gates.and_(maybe, gates.or_(holds, doubt))
        return Answer(surely, maybe)
