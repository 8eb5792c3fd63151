"""Plans for skeletons whose events exist only in some candidates.

Static terms are computed as if all events existed. That is right between those that do, unless the
term goes through further events, as `po ; [F] ; po` does. So only those are restricted to EXISTS.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from relmodel.algebra import terms
from relmodel.algebra.plan import Check, Plan, Predicate, Role
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import EVENTS, EXISTS, Kind, Op, Term
from relmodel.base.memos import memo

#: Their edges come through further events.
_THROUGH = (Op.SEQUENCE, Op.CLOSURE, Op.DOMAIN, Op.RANGE, Op.COMPONENT)


def bound(term: Term, upper: bool) -> Term:
    """Return a bound of a static term, among the events that exist, whichever those are."""

    @cache
    def visit(part: Term, upper: bool) -> Term:
        if part.op in _THROUGH and not upper:
            return terms.empty(part.kind)
        if part.op is Op.COMPONENT and not terms.is_monotone(part.args[0]):
            return terms.universe(part.kind)
        negates = part.op is Op.DIFFERENCE
        args = (visit(x, upper != (negates and i == 1)) for i, x in enumerate(part.args))
        return part.with_args(args)

    return simplify(visit(simplify(term), upper))


def obstacles(plan: Plan) -> list[Term]:
    """Return static terms that must be empty on a skeleton for `guarded` to be right there."""
    asserted = [x.query for x in plan.static_assertions]
    chosen_among = [x.args[0] for x in plan.choices if x.op is Op.CHOICE]
    return [
        *(bound(term, upper=True) for term in plan.facts),
        *(EVENTS if x.negated else bound(x.term, upper=True) for x in asserted),
        *(simplify(terms.difference(bound(x, True), bound(x, False))) for x in chosen_among),
    ]


@memo(64)
def guarded(plan: Plan) -> Plan:
    """Return the plan with each of its queries asked about the events that exist."""
    choices = {x: _choice(x) for x in plan.choices}

    @cache
    def visit(part: Term) -> Term:
        if part.op is Op.CHOICE:
            return choices[part]
        args = list(map(visit, part.args))
        match part.op:
            case Op.SEQUENCE:
                args[:-1] = [_into_existing(arg) for arg in args[:-1]]
            case Op.CLOSURE | Op.DOMAIN:
                args = [_into_existing(args[0])]
            case Op.RANGE | Op.RECURSION:
                args = list(map(_existing, args))
        return part.with_args(args)

    def asked(check: Check) -> Check:
        term, acyclic, _ = check.query
        if acyclic:
            return replace(check, predicate=Predicate.ACYCLIC, term=_into_existing(visit(term)))
        return replace(check, predicate=Predicate.EMPTY, term=_existing(visit(term)))

    checks = list(map(asked, plan.unasserted.checks))
    for old, new in choices.items():
        if old is not new:
            # What is forced only in some candidates is left to a check.
            missing = _existing(visit(terms.difference(old.args[1], old)))
            span = plan.checks[0].span
            checks.insert(0, Check(Role.AXIOM, Predicate.EMPTY, False, missing, None, span, True))
    return Plan(checks, list(choices.values()))


def _choice(term: Term) -> Term:
    if term.op is not Op.CHOICE or (forced := bound(term.args[1], upper=False)) is term.args[1]:
        return term
    # The old term's serial keeps two choices apart that come to have the same operands.
    serial = term.data._replace(serial=~term.serial)
    return terms.make(Op.CHOICE, term.kind, (term.args[0], forced), serial)


def _restricted(term: Term, sources: Term, targets: Term) -> Term:
    return terms.make(Op.RESTRICT, Kind.RELATION, (term, sources, targets))


def _into_existing(term: Term) -> Term:
    if term.op is Op.UNION:
        # Arm by arm, so that a closure inside stays where `generators` looks for it.
        return term.with_args(map(_into_existing, term.args))
    return term if _ends_exist(term, 1) else _restricted(term, EVENTS, EXISTS)


def _existing(term: Term) -> Term:
    if term.kind is Kind.SET:
        return terms.intersection(term, EXISTS)
    return _restricted(term, *(EVENTS if _ends_exist(term, end) else EXISTS for end in (0, 1)))


@memo(1 << 14)
def _ends_exist(term: Term, end: int) -> bool:
    """Whether a relation's sources (0) or targets (1) exist, with no need to restrict it."""
    match term.op:
        case Op.RESTRICT:
            return term.args[1 + end] is EXISTS or _ends_exist(term.args[0], end)
        case Op.UNION:
            return all(_ends_exist(arg, end) for arg in term.args)
        case Op.INTERSECTION:
            return any(_ends_exist(arg, end) for arg in term.args)
        case Op.DIFFERENCE | Op.CLOSURE:
            return _ends_exist(term.args[0], end)
        case Op.SEQUENCE:
            return _ends_exist(term.args[-end], end)
        case Op.INVERSE:
            return _ends_exist(term.args[0], 1 - end)
    return term is terms.RF or term.op in (Op.CHOICE, Op.VARIABLE, Op.COMPONENT)
