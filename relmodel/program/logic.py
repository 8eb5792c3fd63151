"""Conditions, which are 0 or 1, kept as simple as constants let them be."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from relmodel.program.expressions import Apply, Expr, op


def _joined(name: str, neutral: int, conditions: Iterable[Expr]) -> Expr:
    parts = [x for x in dict.fromkeys(conditions) if x != neutral]
    if 1 - neutral in parts:
        return 1 - neutral
    if len(parts) > 1:
        return op(name, *parts)
    return parts[0] if parts else neutral


def all_of(conditions: Iterable[Expr]) -> Expr:
    return _joined("and", 1, conditions)


def any_of(conditions: Iterable[Expr]) -> Expr:
    return _joined("or", 0, conditions)


def negation(condition: Expr) -> Expr:
    if type(condition) is Apply and condition.name == "not":
        return condition.args[0]
    return op("not", condition)


def implies(premise: Expr, conclusion: Expr) -> Expr:
    return any_of([negation(premise), conclusion])


def equal(a: Expr, b: Expr) -> Expr:
    return 1 if a == b else op("==", a, b)


def differ(a: Expr, b: Expr) -> Expr:
    return negation(equal(a, b))


def given(condition: Expr, known: Mapping[Expr, int]) -> Expr:
    """Return what is left of a condition once some of its parts are known."""
    if condition in known:
        return known[condition]
    if type(condition) is not Apply or condition.name not in ("not", "and", "or"):
        return condition
    parts = [given(part, known) for part in condition.args]
    if condition.name == "not":
        return negation(parts[0])
    return all_of(parts) if condition.name == "and" else any_of(parts)
