"""The checks that one event is enough to break, as `irreflexive hb*` is."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache

from relmodel.algebra import terms
from relmodel.algebra.plan import Check, Predicate
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import Kind, Op, Term
from relmodel.cat.values import UNKNOWN_TERMS

#: Every test with a location has an event in this set.
INITIAL = "IW"

_ACCESS = {"M": True, "F": False, "loc": True}
_IN_A_THREAD = {"IW": False, "int": True, "same-instance": True}
#: For an event in a set: whether it is in other sets, and related to itself by some relations.
_KNOWN: Mapping[str, Mapping[str, bool]] = {
    INITIAL: {**_ACCESS, "W": True, "R": False},
    "R": _ACCESS | _IN_A_THREAD,
    "F": {"M": False, "R": False, "W": False, **_IN_A_THREAD},
}
_STRICT = {"po": False, "ext": False}
#: In these, a loop of all operands is a loop of the whole. The whole may have others.
_KEEP_LOOPS = frozenset({Op.SEQUENCE, Op.CLOSURE, Op.DOMAIN, Op.RANGE})
#: These have a loop just where all their operands do.
_MEET = frozenset({Op.INTERSECTION, Op.RESTRICT, Op.PRODUCT, Op.IDENTITY, Op.INVERSE, Op.UNIVERSE})


def breaking_set(check: Check) -> str | None:
    """Return a set any event of which makes the predicate false, leaving aside any `~`."""
    term = simplify(check.term)
    names = [INITIAL]
    # `empty S` is how a model forbids some instructions.
    if check.predicate is not Predicate.EMPTY:
        bases = (x for x in terms.walk([term]) if x.op is Op.BASE and x.kind is Kind.SET)
        names += [*_KNOWN, *(x.data for x in bases if x not in UNKNOWN_TERMS.values())]
    return next((name for name in dict.fromkeys(names) if _has_loop(term, name)), None)


def _has_loop(root: Term, name: str) -> bool | None:
    """Whether each event of a set has a loop in a term, or none has. None if it depends."""
    known = {name: True, **_STRICT, **_KNOWN.get(name, {})}

    @cache
    def visit(term: Term) -> bool | None:
        if term.op is Op.BASE:
            return known.get(term.data)
        if term.op is Op.COMPONENT:
            return visit(term.args[0].args[term.data]) or None
        if term.op is Op.UNION:
            return _not(_all(_not(visit(arg)) for arg in term.args))
        if term.op is Op.DIFFERENCE:
            return _all([visit(term.args[0]), _not(visit(term.args[1]))])
        if term.op in _MEET:
            return _all(map(visit, term.args))
        if term.op in _KEEP_LOOPS:
            return _all(map(visit, term.args)) or None
        return None

    return visit(root)


def _not(truth: bool | None) -> bool | None:
    return None if truth is None else not truth


def _all(truths: Iterable[bool | None]) -> bool | None:
    found = set(truths)
    if False in found:
        return False
    return None if None in found else True
