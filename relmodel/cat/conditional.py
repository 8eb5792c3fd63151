"""Values that differ between candidates, though they are no sets of events or relations.

Where a model decides on `rf` or on a choice, both ways are unfolded, and their values merged.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from relmodel.algebra import terms
from relmodel.algebra.conditions import (
    ALWAYS,
    NEVER,
    Condition,
    all_of,
    any_of,
    are_equal,
    choose,
    negation,
    when,
)
from relmodel.algebra.terms import Kind, Term
from relmodel.base.errors import InputError, UnsupportedError
from relmodel.cat.values import (
    EMPTY,
    UNIVERSE,
    UNKNOWN,
    Either,
    Event,
    Guarded,
    Linearisations,
    Members,
    Orders,
    SomeEvent,
    Tag,
    Value,
    as_term,
    canonical,
    common_kind,
    describe,
    is_constant,
    kind_of,
    singleton,
)


def written(value: frozenset[Value] | Guarded) -> Members:
    return dict(value.members) if isinstance(value, Guarded) else dict.fromkeys(value, ALWAYS)


def gathered(members: Iterable[tuple[Value, Condition]]) -> Members:
    """A member that is there twice is there if either of its conditions holds."""
    found: Members = {}
    for member, condition in members:
        if condition is not NEVER:
            member = canonical(member)
            found[member] = any_of(found.get(member, NEVER), condition)
    return found


def as_set(members: Iterable[tuple[Value, Condition]]) -> Value:
    """Return the plainest value for a set."""
    found = gathered(members)
    values = frozenset(found)
    is_certain = all(condition is ALWAYS for condition in found.values())
    if kind_of(values) and not (is_certain and is_constant(values)):
        return terms.union(*(when(condition, singleton(x)) for x, condition in found.items()))
    return values if is_certain else Guarded(frozenset(found.items()))


def either(condition: Condition, then: Value, otherwise: Value) -> Value:
    """Return the value that is `then` where the condition holds, and `otherwise` elsewhere."""
    both = (then, otherwise)
    if condition is ALWAYS or then == otherwise:
        return then
    if condition is NEVER:
        return otherwise
    if UNKNOWN in both:
        return UNKNOWN
    kind = common_kind(both)
    if kind and all(x is UNIVERSE or x == EMPTY or kind_of(x) is kind for x in both):
        return choose(condition, as_term(then, kind), as_term(otherwise, kind))
    match both:
        case Event() | SomeEvent(), Event() | SomeEvent():
            return SomeEvent(choose(condition, singleton(then), singleton(otherwise)))
        case tuple(), tuple() if len(then) == len(otherwise):
            return tuple(either(condition, *parts) for parts in zip(then, otherwise, strict=True))
        case frozenset() | Guarded(), frozenset() | Guarded():
            return _either_set(condition, written(then), written(otherwise))
        case Orders((first,), None, ()), Orders((second,), None, ()):
            parts = (choose(condition, *x) for x in zip(first, second, strict=True))
            return Orders.of(Linearisations(*parts))
    return Either(condition, then, otherwise)


def _either_set(condition: Condition, then: Members, otherwise: Members) -> Value:
    members = []
    for member in then | otherwise:
        first, second = then.get(member, NEVER), otherwise.get(member, NEVER)
        if first is not second:
            first = any_of(all_of(condition, first), all_of(negation(condition), second))
        members.append((member, first))
    return as_set(members)


def each_way(function: Callable[[Value], Value], value: Value) -> Value:
    """Apply a function that knows nothing of `Either`, to a value or a tuple that may have one."""
    if isinstance(value, Either):
        ways = (each_way(function, way) for way in (value.then, value.otherwise))
        return either(value.condition, *ways)
    for i, part in enumerate(value if isinstance(value, tuple) else ()):
        if isinstance(part, Either):
            tuples = ((*value[:i], way, *value[i + 1 :]) for way in (part.then, part.otherwise))
            return each_way(function, Either(part.condition, *tuples))
    return function(value)


def ways(value: Value) -> Members:
    """Return each value that one may be, with where it is."""
    if not isinstance(value, Either):
        return {value: ALWAYS}
    sides = ((value.then, value.condition), (value.otherwise, negation(value.condition)))
    return gathered(
        (way, all_of(outer, inner)) for side, outer in sides for way, inner in ways(side).items()
    )


def equal(left: Value, right: Value) -> Condition:
    if left == right:
        return ALWAYS
    if isinstance(left, Either) or isinstance(right, Either):
        lefts, rights = ways(left).items(), ways(right).items()
        return any_of(*(all_of(c, d, equal(x, y)) for x, c in lefts for y, d in rights))
    if UNIVERSE in (left, right) or isinstance(left, Term) or isinstance(right, Term):
        kind = common_kind([left, right]) or Kind.SET
        return are_equal(as_term(left, kind), as_term(right, kind))
    match left, right:
        case (Tag(), Tag()) | (Event(), Event()):
            return NEVER
        case Event() | SomeEvent(), Event() | SomeEvent():
            return are_equal(singleton(left), singleton(right))
        case tuple(), tuple() if len(left) == len(right):
            return all_of(*map(equal, left, right))
        case frozenset() | Guarded(), frozenset() | Guarded():
            left, right = written(left), written(right)
            return all_of(subset(left, right), subset(right, left))
    if describe(left) == describe(right) == describe(EMPTY):
        raise UnsupportedError("comparing sets whose members are sets of orders or of classes")
    raise InputError(f"cannot compare {describe(left)} with {describe(right)}")


def contains(members: Members, value: Value) -> Condition:
    if members.get(value) is ALWAYS:
        return ALWAYS
    return any_of(*(all_of(there, equal(value, x)) for x, there in members.items()))


def subset(part: Members, whole: Members) -> Condition:
    return all_of(*(any_of(negation(there), contains(whole, x)) for x, there in part.items()))


def combine(operator: str, left: Value, right: Value) -> Value:
    """Apply `|`, `&` or `\\` to sets that are written out."""
    if isinstance(left, frozenset) and isinstance(right, frozenset):
        if operator == "|":
            return left | right
        if is_constant(left) and is_constant(right):
            return left & right if operator == "&" else left - right
    first, second = written(left), written(right)
    if operator == "|":
        return as_set([*first.items(), *second.items()])
    inside = {member: contains(second, member) for member in first}
    kept = inside if operator == "&" else {x: negation(there) for x, there in inside.items()}
    return as_set((member, all_of(there, kept[member])) for member, there in first.items())
