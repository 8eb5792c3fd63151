"""What to say of a check whose outcome does not depend on the execution."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from relmodel.algebra import terms
from relmodel.algebra.plan import Check, Role
from relmodel.algebra.terms import Op, Term
from relmodel.tools.lint.axioms import is_always_true
from relmodel.tools.lint.loops import INITIAL, breaking_set


def vacuity(instances: Sequence[Check], unfilled: Mapping[str, str]) -> str | None:
    """Return a warning about a written check, given each time that unfolding met it.

    `unfilled` has the names that the architecture leaves empty, each with the reason.
    """
    check = instances[0]
    subject, predicate = f"'{check.name}'" if check.name else "this check", check.predicate.value
    if all(map(is_always_true, instances)):
        return f"{subject} {_effect(check, True)}: what it checks is always {predicate}"
    breaking = set(map(breaking_set, instances))
    if breaking == {INITIAL}:
        return f"{subject} {_effect(check, False)}: what it checks is never {predicate}"
    if len(breaking) == 1 and (name := breaking.pop()):
        if check.role is not Role.FLAG and not check.negated:
            return f"{subject} fails on any event in {name}: it relates each of them to itself"
    for reason in dict.fromkeys(unfilled.values()):
        names = {name for name in unfilled if unfilled[name] == reason}
        if all(is_always_true(_emptied(x, names)) for x in instances):
            return f"{subject} {_effect(check, True)} {reason}"
    return None


def _effect(check: Check, predicate_holds: bool) -> str:
    holds = predicate_holds != check.negated
    if check.role is Role.FLAG:
        return "is always raised" if holds else "can never be raised"
    return "can never fail" if holds else "always fails"


def _emptied(check: Check, names: set[str]) -> Check:
    parts = {x for x in terms.walk([check.term]) if _standard_name(x) in names}
    return replace(check, term=terms.without(check.term, parts))


def _standard_name(term: Term) -> str | None:
    """Return the name of a term, unless the model itself gave it."""
    if term.op is Op.NAMED and Path(term.data.span.source.name).name == "stdlib.cat":
        return str(term.data.text)
    return term.data if term.op is Op.BASE else None
