"""Conditions on a candidate, as terms.

A condition is a set of events that is empty in just the candidates where the condition holds.
"""

from __future__ import annotations

from relmodel.algebra import terms
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import EVENTS, Kind, Op, Term
from relmodel.base.memos import memo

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
    if len(open_ones) < 2:
        return next(iter(open_ones), ALWAYS)
    # The others are then likely to be needed in that form too, and the union takes no join.
    is_mixed = any(map(_is_all_or_none, open_ones))
    return terms.union(*(map(_all_or_none, open_ones) if is_mixed else open_ones))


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
    whole = _all_or_none(condition)
    is_negation = whole.op is Op.DIFFERENCE and whole.args[0] is EVENTS
    return whole.args[1] if is_negation else terms.complement(whole)


def _all_or_none(condition: Condition) -> Condition:
    """Return the same condition, such that it has every event wherever it has one."""
    if _is_all_or_none(condition):
        return condition
    return terms.range_(terms.product(condition, EVENTS))


@memo(4096)
def _is_all_or_none(events: Term) -> bool:
    if events.op in (Op.UNION, Op.INTERSECTION, Op.DIFFERENCE):
        return all(map(_is_all_or_none, events.args))
    if events.op is Op.RANGE:
        return events.args[0].op is Op.PRODUCT and events.args[0].args[1] is EVENTS
    return events is EVENTS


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
