"""Cat's operators on values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce

from relmodel.algebra import terms
from relmodel.algebra.conditions import ALWAYS
from relmodel.algebra.terms import Kind, Term
from relmodel.base import limits
from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.source import Span
from relmodel.cat.conditional import as_set, combine, written
from relmodel.cat.values import (
    EMPTY,
    UNIVERSE,
    UNKNOWN,
    Event,
    Guarded,
    Lifted,
    SomeEvent,
    Value,
    as_term,
    canonical,
    common_kind,
    describe,
    kind_of,
    singleton,
)

#: For each operator with fixed types: the kind of its operands, and the term that it builds.
_TYPED: dict[str, tuple[Kind, Callable[..., Term]]] = {
    ";": (Kind.RELATION, terms.sequence),
    "*": (Kind.SET, terms.product),
    "[]": (Kind.SET, terms.identity),
    "?": (Kind.RELATION, terms.optional),
    "^+": (Kind.RELATION, terms.closure),
    "^*": (Kind.RELATION, lambda edges: terms.optional(terms.closure(edges))),
    "^-1": (Kind.RELATION, terms.inverse),
}
_ON_TERMS: dict[str, Callable[..., Term]] = {
    "|": terms.union,
    "&": terms.intersection,
    "\\": lambda *operands: reduce(terms.difference, operands),
}
_ON_LIFTED = ("|", "&", "\\", ";", "^+", "^-1")


def typed(values: Sequence[Value], spans: Sequence[Span], kind: Kind) -> list[Term]:
    operands = []
    for i, value in enumerate(values):
        try:
            operands.append(as_term(value, kind))
        except InputError as error:
            hint = "; [S] is the identity on S" if kind_of(value) is Kind.SET else ""
            raise InputError(error.message + hint, spans[i]) from None
    return operands


def _parts(value: Sequence[Value]) -> int:
    """Pairing a tuple with itself is free, but hashing the result takes twice as long."""
    return len(value) + sum(_parts(x) for x in value if isinstance(x, tuple))


def apply_operator(operator: str, values: Sequence[Value], spans: Sequence[Span]) -> Value:
    if operator == "{}":
        return _set_of(values)
    if operator == ",":
        if _parts(values) >= limits.TUPLE_PARTS:
            raise UnsupportedError(f"a tuple of more than {limits.TUPLE_PARTS} parts")
        return tuple(values)
    if operator == "++":
        return reduce(lambda rest, member: _add(member, rest), reversed(values))
    if operator == "[]" and isinstance(values[0], Event | SomeEvent):
        return terms.identity(singleton(values[0]))
    if operator == "~":
        return _complement(values[0])
    classes = set(map(type, values))
    if classes == {Lifted} and operator in _ON_LIFTED:
        edges = apply_operator(operator, [value.edges for value in values], spans)
        return Lifted(values[0].classes, edges)
    if operator in _TYPED:
        kind, build = _TYPED[operator]
        return build(*typed(values, spans, kind))
    if classes <= {frozenset, Guarded}:
        return reduce(partial(combine, operator), values)
    if found := common_kind(values):
        return _ON_TERMS[operator](*typed(values, spans, found))
    if all(value is UNIVERSE or value == EMPTY for value in values):
        sets = (frozenset({Event(0)} if x is UNIVERSE else ()) for x in values)
        return UNIVERSE if reduce(partial(combine, operator), sets) else EMPTY
    odd = next(value for value in values if value is not UNIVERSE and value != EMPTY)
    raise InputError(f"'{operator}' does not apply to {describe(odd)}")


def _complement(value: Value) -> Value:
    if value is UNKNOWN:
        return value
    if value is UNIVERSE or value == EMPTY:
        return EMPTY if value is UNIVERSE else UNIVERSE
    return terms.complement(as_term(value, kind_of(value) or Kind.RELATION))


def _set_of(members: Sequence[Value]) -> Value:
    return as_set((member, ALWAYS) for member in members)


def _add(member: Value, rest: Value) -> Value:
    if isinstance(rest, frozenset) and not kind_of(frozenset([member])):
        return rest | {canonical(member)}
    if isinstance(rest, frozenset | Guarded):
        return as_set([(member, ALWAYS), *written(rest).items()])
    if isinstance(rest, Term):
        return terms.union(as_term(_set_of([member]), rest.kind), rest)
    raise InputError(f"'++' adds to a set, not to {describe(rest)}")
