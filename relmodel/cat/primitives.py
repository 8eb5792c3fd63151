"""The functions that cat predefines."""

from __future__ import annotations

from collections.abc import Callable

from relmodel.algebra import terms
from relmodel.algebra.terms import LOC, Kind, Op, Term
from relmodel.base.errors import InputError, UnsupportedError
from relmodel.cat.members import leaders
from relmodel.cat.values import (
    EMPTY,
    Classes,
    Lifted,
    Linearisations,
    Orders,
    Tag,
    Value,
    as_term,
    describe,
)

_PO = terms.base("po", Kind.RELATION)


def relation(value: Value) -> Term:
    return as_term(value, Kind.RELATION)


def arguments(value: Value, count: int) -> tuple[Value, ...]:
    if not isinstance(value, tuple) or len(value) != count:
        raise InputError(f"expected {count} arguments in parentheses")
    return value


def _tag(value: Value) -> str:
    if not isinstance(value, Tag):
        raise InputError(f"expected a tag, found {describe(value)}")
    return value.name


def annotated(tag: str, kind: Kind = Kind.SET) -> Term:
    """Return the events with a bell annotation, or the relation of a scope."""
    return terms.base(f"'{tag}", kind)


def _square(events: Term) -> Term:
    return terms.product(events, events)


def _classes_loc(events: Value) -> Value:
    return Classes(terms.intersection(LOC, _square(as_term(events, Kind.SET))))


def _classes(edges: Value) -> Value:
    related = relation(edges)
    return Classes(terms.closure(terms.union(related, terms.inverse(related))))


def _linearisations(value: Value) -> Value:
    carrier, base = arguments(value, 2)
    if not isinstance(carrier, Classes):
        return Orders.of(Linearisations(_square(as_term(carrier, Kind.SET)), relation(base)))
    edges = terms.NOTHING if base == EMPTY else _lifted(base).edges
    return Orders((Linearisations(_square(leaders(carrier.equivalence)), edges),), carrier, ())


def _lifted(value: Value) -> Lifted:
    if not isinstance(value, Lifted):
        raise InputError(f"expected a relation on classes, found {describe(value)}")
    return value


def lift(classes: Classes, edges: Term) -> Lifted:
    same = classes.equivalence
    return Lifted(classes, terms.sequence(same, edges, same))


def _lift(value: Value) -> Value:
    classes, edges = arguments(value, 2)
    if not isinstance(classes, Classes):
        raise InputError(f"expected classes, found {describe(classes)}")
    return lift(classes, relation(edges))


def _deliftinter(value: Value) -> Value:
    edges, lifted = arguments(value, 2)
    return terms.intersection(_lifted(lifted).edges, relation(edges))


def _bisimulation(value: Value) -> Value:
    """The greatest bisimulation inside `equivalence`, found as the least set of pairs outside."""
    step, equivalence = map(relation, arguments(value, 2))
    # Deeper than the variables in the operands, so that it captures none of them.
    depth = max(step.free | equivalence.free, default=0) + 1
    broken = terms.variable(depth, 0, Kind.RELATION)
    related = terms.difference(equivalence, broken)
    back = terms.inverse(step)
    body = terms.union(
        terms.sequence(step, terms.complement(terms.sequence(related, back))),
        terms.sequence(terms.complement(terms.sequence(step, related)), back),
    )
    recursion = terms.make(Op.RECURSION, Kind.RELATION, (body,), depth)
    return terms.difference(equivalence, terms.make(Op.COMPONENT, Kind.RELATION, (recursion,), 0))


def _fromto(fences: Value) -> Value:
    barriers = terms.intersection(as_term(fences, Kind.SET), terms.base("F", Kind.SET))
    return terms.sequence(_PO, terms.identity(barriers), _PO)


#: From a write to the events that have its value. Only writes are marked by their descriptors.
_CARRIED = terms.optional(terms.RF)
_ENTRIES = terms.base("PTE", Kind.SET)


def _same_oa(edges: Value) -> Value:
    writes = terms.intersection(terms.base("same-page", Kind.RELATION), _square(_ENTRIES))
    same = terms.sequence(terms.inverse(_CARRIED), writes, _CARRIED)
    return terms.intersection(relation(edges), same)


def _at_least_one_writable(edges: Value) -> Value:
    writes = terms.identity(terms.base("Writable", Kind.SET))
    ends, pairs = terms.identity(terms.range_(terms.sequence(writes, _CARRIED))), relation(edges)
    return terms.union(terms.sequence(ends, pairs), terms.sequence(pairs, ends))


def _fail(value: Value) -> Value:
    raise InputError(f"the model called fail on {describe(value)}")


def _tag2fenced(value: Value) -> Value:
    return _fromto(annotated(_tag(value)))


def _tag2level(_: Value) -> Value:
    raise UnsupportedError("level trees (tag2level)")


PRIMITIVES: dict[str, Callable[[Value], Value]] = {
    "domain": lambda edges: terms.domain(relation(edges)),
    "range": lambda edges: terms.range_(relation(edges)),
    "different-values": lambda edges: terms.difference(relation(edges), terms.SAME_VALUE),
    "linearisations": _linearisations,
    "linearizations": _linearisations,
    "classes-loc": _classes_loc,
    "classes": _classes,
    "lift": _lift,
    "delift": lambda lifted: _lifted(lifted).edges,
    "deliftinter": _deliftinter,
    "bisimulation": _bisimulation,
    "tag2events": lambda tag: annotated(_tag(tag)),
    "tag2scope": lambda tag: annotated(_tag(tag), Kind.RELATION),
    "tag2level": _tag2level,
    "tag2fenced": _tag2fenced,
    "loc2events": lambda tag: terms.base(f"@{_tag(tag)}", Kind.SET),
    "fromto": _fromto,
    "same-oa": _same_oa,
    "at-least-one-writable": _at_least_one_writable,
    "as_transitive": lambda edges: terms.closure(relation(edges)),
    "fail": _fail,
}
