"""The edges of rf and of the choices that the model's own axioms require or rule out.

An axiom says that a term has no edge. That is passed down to its operands: if `a ; b` must not have
some edges, and `b` always has certain others, then `a` must not have those that would join the two.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from relmodel.algebra import terms
from relmodel.algebra.plan import Query
from relmodel.algebra.simplify import diagonal, simplify
from relmodel.algebra.terms import LOC, RF, Kind, Op, Shape, Term
from relmodel.base.errors import UnsupportedError
from relmodel.engine.launches.table import TraceTable
from relmodel.query import relation as ops
from relmodel.query.asking import Asker
from relmodel.query.relation import Relation
from relmodel.query.words import Words

_WRITES, _READS = terms.base("W", Kind.SET), terms.base("R", Kind.SET)
_WORDS = Words(1)


class Bounds(NamedTuple):
    may: Relation
    must: Relation


def _pairs(leaf: Term) -> Term:
    if leaf is RF:
        return terms.make(Op.RESTRICT, Kind.RELATION, (LOC, _WRITES, _READS))
    if leaf.op is not Op.CHOICE or leaf.kind is Kind.SET:
        raise UnsupportedError("for a kernel, a model that compares values or picks among sets")
    if leaf.data.shape is Shape.SUBSET:
        return leaf.args[0]
    return terms.difference(leaf.args[0], terms.ID)


def leaves(roots: Sequence[Term]) -> list[Term]:
    """Return rf, and the choices that some terms depend on."""
    found = (x for x in terms.walk(roots) if x.op in (Op.INPUT, Op.CHOICE, Op.SELECT))
    return list(dict.fromkeys([RF, *found]))


def shape_axioms(leaf: Term) -> Iterator[Query]:
    """Yield what makes a subset of a choice's pairs one of its values."""
    shape, flipped = leaf.data.shape if leaf.op is Op.CHOICE else None, terms.inverse(leaf)
    if shape is Shape.ORDER:
        missing = terms.difference(simplify(_pairs(leaf)), terms.union(leaf, flipped))
        yield Query(leaf, acyclic=True, negated=False)
    elif shape is Shape.PARTIAL_ORDER:
        missing = terms.difference(terms.sequence(leaf, leaf), leaf)
    else:
        return
    # These are not simplified, as that could make the choice in them another term.
    for term in (missing, diagonal(terms.sequence(leaf, leaf))):
        yield Query(term, acyclic=False, negated=False)


class _Deduction:
    """Builds static terms, given one for the edges that each leaf is known to have."""

    def __init__(self, known: Mapping[Term, Term]) -> None:
        self._known = known
        self._bound: Callable[[Term, bool], Term] = cache(self._bounded)
        self.forbidden: dict[Term, list[Term]] = {leaf: [] for leaf in known}
        self.required: dict[Term, list[Term]] = {leaf: [] for leaf in known}

    def _bounded(self, term: Term, is_lower: bool) -> Term:
        if term.static:
            return term
        if term in self._known:
            return self._known[term] if is_lower else _pairs(term)
        if term.op is Op.COMPONENT:
            return terms.empty(term.kind) if is_lower else terms.universe(term.kind)
        sides = [is_lower != (term.op is Op.DIFFERENCE and i == 1) for i in range(len(term.args))]
        return simplify(term.with_args(map(self._bound, term.args, sides)))

    def _lower(self, term: Term) -> Term:
        return self._bound(term, True)

    def take(self, axioms: Sequence[Query]) -> _Deduction:
        for query in (x for x in axioms if not x.negated and x.term.kind is Kind.RELATION):
            back = terms.inverse(terms.closure(self._lower(query.term)))
            self._forbid(query.term, back if query.acyclic else terms.universe(Kind.RELATION))
        return self

    def _forbid(self, term: Term, edges: Term) -> None:
        edges, args = simplify(edges), term.args
        if term.static or edges.op is Op.EMPTY:
            return
        if term in self._known:
            self.forbidden[term].append(edges)
        elif term.op in (Op.UNION, Op.CLOSURE):
            for arg in args:
                self._forbid(arg, edges)
        elif term.op is Op.INVERSE:
            self._forbid(args[0], terms.inverse(edges))
        elif term.op is Op.RESTRICT:
            self._forbid(args[0], term.with_args([edges, *map(self._lower, args[1:])]))
        elif term.op is Op.DIFFERENCE:
            self._forbid(args[0], terms.difference(edges, self._bound(args[1], False)))
            if args[1] in self._known:
                self.required[args[1]].append(terms.intersection(edges, self._lower(args[0])))
        elif term.op is Op.INTERSECTION:
            for arg in args:
                others = (self._lower(x) for x in args if x is not arg)
                self._forbid(arg, terms.intersection(edges, *others))
        elif term.op is Op.SEQUENCE:
            back = [terms.inverse(self._lower(x)) for x in args]
            for i, arg in enumerate(args):
                before, after = reversed(back[:i]), reversed(back[i + 1 :])
                self._forbid(arg, terms.sequence(*before, edges, *after))


class Bounder:
    """A read need not have a source yet, so no edge of rf is taken for certain."""

    def __init__(self, inputs: Sequence[Term], axioms: Sequence[Query]) -> None:
        choices = [leaf for leaf in inputs if leaf is not RF]
        self._names = {x: terms.base(f"must {i}", Kind.RELATION) for i, x in enumerate(choices)}
        self._pairs = {leaf: simplify(_pairs(leaf)) for leaf in inputs}
        required = _Deduction(dict.fromkeys(inputs, terms.NOTHING)).take(axioms).required
        self._required = {x: simplify(terms.union(x.args[1], *required[x])) for x in choices}
        forbidden = _Deduction({RF: terms.NOTHING, **self._names}).take(axioms).forbidden
        for leaf, name in self._names.items():
            if leaf.data.shape is not Shape.SUBSET:
                forbidden[leaf].append(terms.inverse(name))
        self._forbidden = {x: simplify(terms.union(terms.NOTHING, *forbidden[x])) for x in inputs}

    def bounds(self, table: TraceTable) -> dict[Term, Bounds]:
        known: dict[Term, Relation] = {}
        asker, found = Asker(table, _WORDS, known), {}
        for leaf, name in self._names.items():
            known[name] = asker.among(asker.value(self._pairs[leaf]), self._required[leaf])
        for leaf, pairs in self._pairs.items():
            must = ops.NO_EDGES if leaf is RF else known[self._names[leaf]]
            left = ops.difference(asker.value(pairs), must, _WORDS)
            left = asker.without(left, self._forbidden[leaf])
            found[leaf] = Bounds(ops.union([must, left], _WORDS), must)
        return found
