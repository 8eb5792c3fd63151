"""Bounds of terms. Pruning by a lower one loses no execution that the model allows."""

from __future__ import annotations

from collections.abc import Callable, Container
from functools import cache

from relmodel.algebra import terms
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import LOC, Kind, Op, Term

_MONOTONE = frozenset({
    Op.UNION, Op.INTERSECTION, Op.SEQUENCE, Op.INVERSE, Op.CLOSURE, Op.IDENTITY, Op.PRODUCT,
    Op.RESTRICT, Op.DOMAIN, Op.RANGE,
})  # fmt: skip
_WRITES, _READS = (terms.base(name, Kind.SET) for name in "WR")
_INPUTS = {terms.RF: terms.intersection(LOC, terms.product(_WRITES, _READS)), terms.FW: _WRITES}


def _lower(term: Term, leaf: Callable[[Term], Term | None], exact: Callable[[Term], bool]) -> Term:
    """Replace subterms by `leaf`'s smaller ones; only an `exact` term may be subtracted."""

    @cache
    def visit(part: Term) -> Term:
        if replacement := leaf(part):
            return replacement
        if part.op in _MONOTONE:
            return part.with_args([visit(arg) for arg in part.args])
        if part.op is Op.DIFFERENCE and exact(part.args[1]):
            return terms.difference(visit(part.args[0]), part.args[1])
        return terms.empty(part.kind)

    return simplify(visit(simplify(term)))


def static_bound(term: Term) -> Term:
    """Return edges that the term has in every candidate."""
    return _lower(term, lambda part: part if part.static else None, lambda part: part.static)


def upper_bound(term: Term) -> Term:
    """Return a static term with every edge that the term has in some candidate."""

    @cache
    def visit(part: Term, recursion: int | None) -> Term:
        if part.static or (part.op is Op.VARIABLE and part.data[0] == recursion):
            return part
        if part.op is Op.COMPONENT and not part.free and terms.is_monotone(group := part.args[0]):
            return part.with_args([group.with_args(visit(x, group.data) for x in group.args)])
        if part.op in _MONOTONE:
            return part.with_args(visit(arg, recursion) for arg in part.args)
        if part.op is Op.DIFFERENCE:
            return terms.difference(visit(part.args[0], recursion), static_bound(part.args[1]))
        if part.op is Op.SELECT:
            return terms.union(*(visit(arg, recursion) for arg in part.args))
        if part.op is Op.CHOICE:
            return part.args[0]
        return _INPUTS.get(part, terms.universe(part.kind))

    return simplify(visit(simplify(term), None))


def rising_bound(term: Term) -> Term:
    """Return edges of the term that it cannot lose when rf gains some."""

    def is_free(part: Term) -> bool:
        return not part.free and {terms.RF, terms.SAME_VALUE}.isdisjoint(terms.walk([part]))

    return _lower(term, lambda part: part if part is terms.RF or is_free(part) else None, is_free)


def without_closures(term: Term, known: Container[Term] = ()) -> Term:
    """Return edges of the term that take each closure only one step. `known` terms stay whole."""

    def leaf(part: Term) -> Term | None:
        if part.static or part in known:
            return part
        if part.op is Op.CLOSURE:
            return without_closures(part.args[0], known)
        return None if part.op in _MONOTONE or part.op is Op.DIFFERENCE else part

    return _lower(term, leaf, lambda _: True)


def local_bound(term: Term) -> Term:
    """Return edges inside one location that the choices made for that location imply."""

    def leaf(part: Term) -> Term | None:
        if part.static:
            return part if part.kind is Kind.SET else terms.intersection(part, LOC)
        if part is terms.EXISTS:
            return part
        if part.op is Op.PRODUCT:
            return terms.intersection(part.with_args(map(local_bound, part.args)), LOC)
        return part if is_local(part) else None

    return _lower(term, leaf, lambda part: part.static or is_local(part))


def is_local(term: Term) -> bool:
    """Whether a dynamic term stays inside locations, and depends on each one's choices alone."""
    if term in (terms.RF, terms.FW):
        return True
    if term.op is Op.CHOICE:
        return _within_loc(term.args[0])
    if term.op in (Op.UNION, Op.SEQUENCE, Op.INVERSE, Op.CLOSURE):
        return term.dynamic and all(is_local(arg) or _within_loc(arg) for arg in term.args)
    if term.op in (Op.INTERSECTION, Op.DIFFERENCE, Op.RESTRICT):
        confined = term.args if term.op is Op.INTERSECTION else term.args[:1]
        return all(arg.static or is_local(arg) for arg in term.args) and any(
            map(is_local, confined)
        )
    return False


def _within_loc(term: Term) -> bool:
    if term.op in (Op.RESTRICT, Op.DIFFERENCE):
        return term.static and _within_loc(term.args[0])
    if term.op is Op.INTERSECTION:
        return term.static and any(map(_within_loc, term.args))
    return term is LOC
