"""What can be said of a model's checks for every test at once. Each answer errs towards silence."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from relmodel.algebra import terms
from relmodel.algebra.plan import Check, Predicate, Role
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import Kind, Op, Shape, Term
from relmodel.cat.values import UNKNOWN_TERMS

_PO = terms.base("po", Kind.RELATION)
#: Some models choose no co, and work out what reads observe by going back along rf.
_LIKE_CO = frozenset({terms.base("co", Kind.RELATION), terms.inverse(terms.RF)})
_EXT = terms.base("ext", Kind.RELATION)
_DEPENDENCIES = frozenset(terms.base(name, Kind.RELATION) for name in ("addr", "data", "ctrl"))
#: These are defined with po, but relate only the halves of one update.
_UPDATES = frozenset({"rmw", "amo", "lxsx"})


class _Within(NamedTuple):
    """A relation lies inside each of these strict orders, or inside the order and id together."""

    #: None stands for every order.
    orders: frozenset[Term] | None
    strictly: bool


_NO_ORDER = _Within(frozenset(), False)


def is_always_true(check: Check) -> bool:
    """Whether the check's predicate, leaving aside any `~`, holds in every execution."""
    term = simplify(check.term)
    if _has(term, UNKNOWN_TERMS.values()):
        return False
    if term.op is Op.EMPTY:
        return True
    if check.predicate is Predicate.EMPTY:
        return term.op is Op.DIFFERENCE and _is_inside(*term.args)
    if check.predicate is Predicate.IRREFLEXIVE and _has_no_loops(term):
        return True
    return _orders_around(term).strictly


def _has(term: Term, parts: Iterable[Term]) -> bool:
    return not set(parts).isdisjoint(terms.walk([term]))


def _is_inside(root: Term, outer: Term) -> bool:
    @cache
    def visit(part: Term, whole: Term) -> bool:
        if part is whole:
            return True
        if part.op is Op.UNION:
            return all(visit(arg, whole) for arg in part.args)
        if whole.op in (Op.UNION, Op.CLOSURE) and any(visit(part, arg) for arg in whole.args):
            return True
        return any(visit(arg, whole) for arg in _supersets(part))

    return visit(root, outer)


def _supersets(term: Term) -> tuple[Term, ...]:
    if term.op is Op.INTERSECTION:
        return term.args
    return term.args[:1] if term.op in (Op.DIFFERENCE, Op.RESTRICT) else ()


def _has_no_loops(root: Term) -> bool:
    @cache
    def visit(term: Term) -> bool:
        if term is _EXT or (term.op is Op.DIFFERENCE and term.args[1] is terms.ID):
            return True
        if term.op in (Op.UNION, Op.INVERSE):
            return all(map(visit, term.args))
        return any(map(visit, _supersets(term))) or _orders_around(term).strictly

    return visit(root)


def _orders_around(root: Term) -> _Within:
    @cache
    def visit(term: Term) -> _Within:
        if term is _PO or term in _DEPENDENCIES:
            return _Within(frozenset({_PO}), True)
        if term.op is Op.CHOICE and term.data.shape is not Shape.SUBSET:
            return _Within(frozenset({term}), True)
        if term.op is Op.IDENTITY:
            return _Within(None, False)
        if term.op in (Op.UNION, Op.SEQUENCE, Op.CLOSURE):
            parts = [visit(arg) for arg in term.args]
            limits = [part.orders for part in parts if part.orders is not None]
            orders = frozenset.intersection(*limits) if limits else None
            strictly = (any if term.op is Op.SEQUENCE else all)(part.strictly for part in parts)
            return _Within(orders, strictly and bool(orders))
        around = map(visit, _supersets(term))
        return max(around, key=lambda x: (x.strictly, x != _NO_ORDER), default=_NO_ORDER)

    return visit(root)


def constrains_coherence(checks: Iterable[Check], *, unknown_may_be_co: bool) -> bool:
    """Whether some axiom relates a chosen order to program order."""

    def matters(term: Term) -> bool:
        is_update = term.op is Op.NAMED and term.data.text in _UPDATES
        return not is_update and term.op is not Op.CHOICE and simplify(term).op is not Op.EMPTY

    for check in checks:
        if check.role is Role.AXIOM:
            parts = set(terms.walk([check.term], matters))
            unknown = not parts.isdisjoint(UNKNOWN_TERMS.values())
            chosen = any(x.op in (Op.CHOICE, Op.SELECT) or x in _LIKE_CO for x in parts)
            if (chosen or (unknown and unknown_may_be_co)) and (unknown or _PO in parts):
                return True
    return False
