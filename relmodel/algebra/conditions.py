"""Conditions on a candidate, as terms.

A condition is a set of events that is empty in just the candidates where the condition holds.
"""

from __future__ import annotations

from relmodel.algebra import terms
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import EVENTS, Kind, Op, Term

Condition = Term
ALWAYS: Condition = terms.empty(Kind.SET)
NEVER: Condition = EVENTS


def is_empty(term: Term) -> Condition:
    if simplify(term).op is Op.EMPTY:
        return ALWAYS
    if simplify(term).op is Op.CONSTANT:
        return NEVER
    return term if term.kind is Kind.SET else terms.domain(term)


def is_within(part: Term, whole: Term) -> Condition:
    return is_empty(terms.difference(part, whole))


def are_equal(left: Term, right: Term) -> Condition:
    return all_of(is_within(left, right), is_within(right, left))


def all_of(*conditions: Condition) -> Condition:
    open_ones = list(dict.fromkeys(x for x in conditions if x is not ALWAYS))
    if NEVER in open_ones:
        return NEVER
    return terms.union(*open_ones) if len(open_ones) > 1 else next(iter(open_ones), ALWAYS)


def any_of(*conditions: Condition) -> Condition:
    open_ones = list(dict.fromkeys(x for x in conditions if x is not NEVER))
    if ALWAYS in open_ones:
        return ALWAYS
    if len(open_ones) > 1:
        return terms.intersection(*map(_all_or_none, open_ones))
    return next(iter(open_ones), NEVER)


def negation(condition: Condition) -> Condition:
    if condition in (ALWAYS, NEVER):
        return NEVER if condition is ALWAYS else ALWAYS
    return terms.complement(_all_or_none(condition))


def _all_or_none(condition: Condition) -> Condition:
    """Return the same condition, such that it has every event wherever it has one."""
    return terms.range_(terms.product(condition, EVENTS))


def when(condition: Condition, term: Term) -> Term:
    """Return a term that is empty where the condition fails."""
    if condition in (ALWAYS, NEVER):
        return term if condition is ALWAYS else terms.empty(term.kind)
    # Its negation has every event where it holds.
    if term.kind is Kind.SET:
        return terms.intersection(term, negation(condition))
    return terms.sequence(terms.identity(negation(condition)), term)


def choose(condition: Condition, then: Term, otherwise: Term) -> Term:
    if condition is ALWAYS or then is otherwise:
        return then
    return terms.union(when(condition, then), when(negation(condition), otherwise))
