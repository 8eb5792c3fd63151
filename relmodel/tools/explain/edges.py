"""Why an edge is in a term: its derivation through the model's names, in one execution."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import NamedTuple

from relmodel.algebra import terms
from relmodel.algebra.plan import Predicate
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import Kind, Op, Term
from relmodel.cat.printer import written
from relmodel.cat.unfold import is_predefined
from relmodel.tools.explain.explanation import Edge, Position, leaves, path
from relmodel.tools.explain.routes import Graph, through

Edges = tuple[Edge, ...]

_CHOSEN = (Op.CHOICE, Op.SELECT, Op.CONSTANT)
#: Of equally short cycles, this many are unfolded to find the one that is easiest to read.
_COMPARED = 12


class _Earlier(NamedTuple):
    """The name of a recursive definition's value in an earlier round."""

    text: str
    component: Term


class Deriver:
    """Explains raw terms. `evaluate` gives the edges of a simplified term without variables."""

    def __init__(self, evaluate: Callable[[Term], Graph]) -> None:
        self._evaluate = evaluate
        self._values: dict[Term, Graph] = {}
        self._derived: dict[tuple[Term, int, int], Edges] = {}
        self._rounds: dict[Term, list[list[Term]]] = {}

    def pairs(self, term: Term) -> Graph:
        term = simplify(term)
        if term not in self._values:
            self._values[term] = self._evaluate(term)
        return self._values[term]

    def counterexample(
        self, predicate: Predicate, term: Term, preferred: Sequence[int] = ()
    ) -> tuple[Edges, tuple[int, ...]]:
        """Return why a predicate is false, if it is, and for `empty` the member's events.

        A cycle keeps to the `preferred` events if it can.
        """
        # An error is left only beside an empty operand, where any value gives the same result.
        term = terms.substitute(term, lambda x: terms.NOTHING if x.op is Op.ERROR else None)
        graph = self.pairs(term)
        if predicate is Predicate.EMPTY:
            if not (pairs := list(islice(graph, _COMPARED))):
                return (), ()
            a, b = min(pairs, key=lambda pair: _size(self.derive(term, *pair)))
            return self.derive(term, a, b), (a,) if term.kind is Kind.SET else (a, b)
        loops = [[a, a] for a in graph.loops]
        if predicate is Predicate.ACYCLIC:
            among = graph.within(sum(1 << event for event in set(preferred)))
            loops = among.shortest_cycles() or graph.shortest_cycles()
        cycles = [self._along(term, events) for events in loops[:_COMPARED]]
        return min(cycles, key=lambda x: (len(path(x)), _size(x)), default=()), ()

    def _along(self, term: Term, events: Sequence[int]) -> Edges:
        return tuple(edge for a, b in pairwise(events) for edge in self.derive(term, a, b))

    def derive(self, term: Term, a: int, b: int) -> Edges:
        """Return the outermost named edges that put (a, b) in a term. It must be in it."""
        if (term, a, b) not in self._derived:
            self._derived[term, a, b] = self._derive(term, a, b)
        return self._derived[term, a, b]

    def _derive(self, term: Term, a: int, b: int) -> Edges:
        args = term.args
        match term.op:
            case Op.NAMED:
                return self._named(term, a, b)
            case Op.UNION:
                return min(
                    (self.derive(x, a, b) for x in args if (a, b) in self.pairs(x)), key=_size
                )
            case Op.INTERSECTION:
                return self._intersection(args, a, b)
            case Op.DIFFERENCE if not _is_complement(term):
                return self.derive(args[0], a, b) + _absent(term, a, b)
            case Op.SEQUENCE:
                return self._sequence(args, a, b)
            case Op.INVERSE:
                forwards = self.derive(args[0], b, a)
                return tuple(replace(x, backwards=not x.backwards) for x in reversed(forwards))
            case Op.CLOSURE:
                return self._along(args[0], self.pairs(args[0]).shortest(a, b))
            case Op.IDENTITY:
                return self.derive(args[0], a, a)
            case Op.PRODUCT:
                ends = self.derive(args[0], a, a) + self.derive(args[1], b, b)
                return (replace(_plain(term, a, b), steps=ends),)
            case Op.DOMAIN | Op.RANGE:
                end = 1 if term.op is Op.RANGE else 0
                edge = next(pair for pair in self.pairs(args[0]) if pair[end] == a)
                return (replace(_plain(term, a, a), steps=self.derive(args[0], *edge)),)
            case Op.COMPONENT:
                return self._component(term, a, b)
            case Op.UNIVERSE if term.kind is Kind.SET:
                return ()
        return (_plain(term, a, b),)

    def _named(self, term: Term, a: int, b: int) -> Edges:
        name, (body,) = term.data, term.args
        if isinstance(name, _Earlier):
            return self.derive(name.component, a, b)
        edge = _plain(term, a, b)
        if edge.position is None or simplify(body).op in _CHOSEN:
            return (edge,)
        steps: list[Edge] = []
        for step in self.derive(body, a, b):
            # A recursive definition is named twice: as a whole, and in each of its rounds.
            again = step == replace(edge, steps=step.steps)
            steps += step.steps if again else [step]
        if [step.relation for step in steps] == [edge.relation] and not steps[0].position:
            # As in `let X = try X with {}`, which only passes a predefined name on.
            return tuple(steps)
        return (replace(edge, steps=tuple(steps)),)

    def _intersection(self, operands: Sequence[Term], a: int, b: int) -> Edges:
        """The operand that takes the most steps is the path, and the others run beside it."""
        filters = [x for x in operands if x.op is Op.PRODUCT or _is_complement(x)]
        paths = [x for x in operands if x not in filters] or [filters.pop(0)]
        paths.sort(key=lambda x: x.static)  # Of two single steps, rf tells more than loc.
        main, *others = sorted((self.derive(x, a, b) for x in paths), key=lambda x: -len(leaves(x)))
        for x in filters:
            others.append(self.derive(x, a, b)[0].steps if x.op is Op.PRODUCT else _absent(x, a, b))
        return main + tuple(replace(edge, aside=True) for edges in others for edge in edges)

    def _sequence(self, factors: Sequence[Term], a: int, b: int) -> Edges:
        route = through([self.pairs(factor) for factor in factors], a, b)
        hops = zip(factors, pairwise(route), strict=True)
        return tuple(edge for factor, hop in hops for edge in self.derive(factor, *hop))

    def _component(self, term: Term, a: int, b: int) -> Edges:
        (recursion,), index = term.args, term.data
        if not terms.is_monotone(recursion):
            return ()  # Its rounds rest on edges that later rounds may take back.
        first = self._unrolled(recursion)[0][index]
        if simplify(term) is simplify(terms.closure(first)):
            # For `r = s | r ; r`, a path in s is shorter and plainer than a tree of rounds.
            if first.op is Op.NAMED:
                first = first.with_args([terms.closure(first.args[0])])
            return self.derive(first, a, b)
        bodies = (bodies[index] for bodies in self._unrolled(recursion))
        return self.derive(next(x for x in bodies if (a, b) in self.pairs(x)), a, b)

    def _unrolled(self, recursion: Term) -> list[list[Term]]:
        """Return the bodies of each round, with constants for the variables.

        An edge is derived in the first round that has it, and so only from edges found earlier.
        """
        if recursion not in self._rounds:
            rounds = self._rounds[recursion] = []
            known: list[Graph] = [Graph({})] * len(recursion.args)
            growing = True
            while growing:
                growing = False
                rounds.append([])
                for i, body in enumerate(recursion.args):
                    rounds[-1].append(closed := _with_values(body, recursion, known))
                    growing |= not self.pairs(closed) <= known[i]
                    known[i] = self.pairs(closed)
        return self._rounds[recursion]


def _with_values(body: Term, recursion: Term, known: Sequence[Graph]) -> Term:
    def value(part: Term) -> Term | None:
        if recursion.data not in part.free:
            return part
        if part.op is not Op.VARIABLE:
            return None
        index = part.data[1]
        component = terms.make(Op.COMPONENT, part.kind, (recursion,), index)
        name = _Earlier(written(recursion.args[index]), component)
        return terms.make(Op.NAMED, part.kind, (terms.constant(known[index], part.kind),), name)

    return terms.substitute(body, value)


def _plain(term: Term, a: int, b: int) -> Edge:
    defined = term.op is Op.NAMED and isinstance(term.data, terms.Name)
    position = Position.of(term.data.span) if defined and not is_predefined(term.data) else None
    return Edge(written(term), a, b, term.kind is Kind.SET, position)


def _is_complement(term: Term) -> bool:
    return term.op is Op.DIFFERENCE and term.args[0].op is Op.UNIVERSE


def _absent(difference: Term, a: int, b: int) -> Edges:
    """Say that an edge is not in what a difference subtracts, unless that is plain to see."""
    removed = difference.args[1]
    return () if simplify(removed) is terms.ID else (replace(_plain(removed, a, b), absent=True),)


def _size(edges: Iterable[Edge]) -> int:
    return sum(1 + _size(edge.steps) for edge in edges)
