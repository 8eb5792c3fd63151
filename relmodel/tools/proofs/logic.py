"""Propositional reasoning about one pair of events. A term stands for "the pair is in it"."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from relmodel.algebra import terms
from relmodel.algebra.terms import EVENTS, ID, Kind, Op, Term
from relmodel.tools.proofs import normal
from relmodel.tools.proofs.normal import memoised

ENDS = (0, 1)
_TRUE = 1
_BOOLEAN = (Op.UNION, Op.INTERSECTION, Op.DIFFERENCE)


def _parts(term: Term) -> tuple[Term, ...] | None:
    """Return the terms of which a term is a Boolean function, or None for an atom."""
    if term.op in _BOOLEAN:
        return term.args
    if term.op in (Op.EMPTY, Op.UNIVERSE):
        return ()
    if term.op in (Op.SEQUENCE, Op.IDENTITY) and normal.ends(term)[1] is not term:
        return normal.ends(term)
    return None


@memoised
def atoms(term: Term) -> tuple[Term, ...]:
    parts = _parts(term)
    if parts is None:
        return (term,)
    return tuple(dict.fromkeys(x for part in parts for x in atoms(part)))


@memoised
def sources(term: Term) -> Term:
    """Return a set that has the domain of a relation, made of the domains of leaves."""
    match term.op:
        case Op.EMPTY:
            return terms.empty(Kind.SET)
        case Op.UNIVERSE | Op.DIFFERENCE:
            return EVENTS
        case Op.IDENTITY:
            return term.args[0]
        case Op.UNION:
            return normal.either(map(sources, term.args), Kind.SET)
        case Op.INTERSECTION | Op.CLOSURE:
            return normal.both(map(sources, term.args))
        case Op.SEQUENCE:
            count = 2 if term.args[0].op is Op.IDENTITY else 1
            return normal.both(map(sources, term.args[:count]))
    return terms.domain(term)


def targets(term: Term) -> Term:
    return sources(normal.converse(term))


class Logic:
    """The pair has the ends 0 and 1. A relation is read from one end to the other."""

    def __init__(self, empty: Iterable[Term]) -> None:
        from pysat.solvers import Minisat22

        self._solver, self._variables = Minisat22(), _TRUE
        self._solver.add_clause([_TRUE])
        self._literals: dict[tuple[Term, int], int] = {}
        self._gates: dict[frozenset[int], int] = {}
        for term in empty:
            self.imply(term, terms.empty(term.kind))

    def add(self, clause: Sequence[int]) -> None:
        self._solver.add_clause(clause)

    def _fresh(self) -> int:
        self._variables += 1
        return self._variables

    def every(self, literals: Iterable[int]) -> int:
        inputs = frozenset(literals) - {_TRUE}
        if len(inputs) < 2:
            return next(iter(inputs), _TRUE)
        if inputs not in self._gates:
            gate = self._gates[inputs] = self._fresh()
            self._solver.append_formula([[gate, *(-x for x in inputs)]])
            self._solver.append_formula([-gate, x] for x in inputs)
        return self._gates[inputs]

    def some(self, literals: Iterable[int]) -> int:
        return -self.every(-x for x in literals)

    def holds(self, term: Term, end: int = 0) -> int:
        """Return the literal of a set at one end, or of a relation from that end."""
        if (term, end) not in self._literals:
            if (parts := _parts(term)) is None:
                self._new_atom(term)
            else:
                self._literals[term, end] = self._gate(term, parts, end)
        return self._literals[term, end]

    def _gate(self, term: Term, parts: Sequence[Term], end: int) -> int:
        if term.op in (Op.SEQUENCE, Op.IDENTITY):
            return self.every(map(self.holds, parts, (end, end, 1 - end)))
        literals = [self.holds(part, end) for part in parts]
        if term.op is Op.DIFFERENCE:
            return self.every([literals[0], -literals[1]])
        return self.some(literals) if term.op in (Op.UNION, Op.EMPTY) else self.every(literals)

    def _new_atom(self, atom: Term) -> None:
        is_set = atom.kind is Kind.SET
        back = atom if is_set else normal.converse(atom)
        here = self._fresh()
        there = here if back is atom and not is_set else self._fresh()
        self._literals[back, 0], self._literals[back, 1] = there, here
        self._literals[atom, 0], self._literals[atom, 1] = here, there
        self.add([-self.holds(ID), -here, there])
        self.add([-self.holds(ID), here, -there])
        if atom.op is Op.DOMAIN:
            self.imply(atom, sources(atom.args[0]))
        elif not is_set and atom is not ID:
            self.imply(atom, terms.domain(atom))
            self.imply(back, terms.domain(back))

    def imply(self, term: Term, consequence: Term) -> None:
        for end in ENDS:
            self.add([-self.holds(term, end), self.holds(consequence, end)])

    def is_possible(self, literals: Sequence[int]) -> bool:
        return bool(self._solver.solve(literals))

    def _solution(self, assumed: list[int], wanted: Sequence[int]) -> set[int] | None:
        """Return those of the wanted literals that some solution makes true."""
        if not self.is_possible(assumed):
            return None
        model = self._solver.get_model()
        # A variable that no clause mentions may be missing, and is then taken as false.
        return {x for x in wanted if (model[abs(x) - 1] == x if abs(x) <= len(model) else x < 0)}

    def cases(
        self,
        given: int,
        labels: Sequence[int],
        watched: Sequence[int],
        refute: Callable[[set[int]], bool],
    ) -> Iterator[set[int]]:
        """Yield least sets of labels, such that `given` implies all the labels of one of them.

        `refute` sees the watched literals that are true in a solution, and may add a clause
        that rules it out.
        """
        assumed, wanted = [given], [*labels, *watched]
        while (true := self._solution(assumed, wanted)) is not None:
            while True:
                fewer = -self.every(true.intersection(labels))
                no_more = [-x for x in labels if x not in true]
                if (smaller := self._solution([*assumed, *no_more, fewer], wanted)) is None:
                    break
                true = smaller
            if not refute(true):
                yield true.intersection(labels)
                assumed.append(fewer)
