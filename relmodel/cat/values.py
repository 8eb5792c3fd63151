"""The values that cat expressions have while a model is unfolded."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from relmodel.algebra import terms
from relmodel.algebra.conditions import Condition, all_of, choose
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import Kind, Term
from relmodel.base.errors import InputError, RelmodelError
from relmodel.base.records import Record
from relmodel.cat import syntax

#: A Term, a tuple, a frozenset of values, or an instance of a class below.
Value = Any


class Lazy:
    """A binding that is evaluated when first used, so that an unused one cannot fail."""

    __slots__ = ("_compute", "_value")

    def __init__(self, compute: Callable[[], Value]) -> None:
        self._compute: Callable[[], Value] | None = compute
        self._value: Value = None

    def force(self) -> Value:
        if self._compute is not None:
            self._value = self._compute()
            self._compute = None
        return self._value


Environment = dict[str, Value]
#: What a set may have, each with the condition under which it does.
Members = dict[Value, Condition]


class Tag(Record):
    """A member of an `enum`."""

    name: str


class Event(Record):
    """An event by its number in a skeleton."""

    number: int


class SomeEvent(Record):
    """An event that differs between candidates: the only one that a set has."""

    events: Term


class Guarded(Record):
    """A set of values that has each of them under a condition. One of events is a term instead."""

    members: frozenset[tuple[Value, Condition]]


class Either:
    """One of two values, such as tags or functions, that no single value can stand for."""

    def __init__(self, condition: Condition, then: Value, otherwise: Value) -> None:
        self.condition, self.then, self.otherwise = condition, then, otherwise


class Universe:
    """`_`, whose type comes from where it is used."""


class Unknown:
    """Stands in for a value with a mistake in it, so that lint can go on to the next mistake."""


class FollowOnError(InputError):
    """Something is wrong only because a value is unknown."""


UNIVERSE = Universe()
UNKNOWN = Unknown()
UNKNOWN_TERMS = {kind: terms.base("<unknown>", kind) for kind in Kind}
EMPTY: frozenset[Value] = frozenset()
#: Stands for the order in question, in the conditions of `Orders`.
SOME_ORDER = terms.make(terms.Op.INPUT, Kind.RELATION, data="<some order>")


class Closure:
    """A function or a procedure, with the names that it can see."""

    def __init__(
        self, definition: syntax.Function | syntax.Procedure, environment: Environment
    ) -> None:
        self.definition, self.environment = definition, environment


class Classes(Record):
    """The classes of an equivalence, which is a relation on the events that it covers."""

    equivalence: Term


class Lifted(Record):
    """A relation between classes, given by the relation between their events."""

    classes: Classes
    edges: Term


class Linearisations(NamedTuple):
    """Orders of `pairs`, an equivalence, that are total on each class and extend `base`."""

    pairs: Term
    base: Term


class Orders(Record):
    """A set of relations, too large to list: the unions of one order from each factor."""

    factors: tuple[Linearisations, ...]
    #: Set when the orders are between classes, each standing in by one of its events.
    lifted: Classes | None
    #: What the members meet besides, said of SOME_ORDER.
    conditions: tuple[Condition, ...]

    @staticmethod
    def of(*factors: Linearisations) -> Orders:
        return Orders(factors, None, ())

    def admits(self, order: Term) -> Condition:
        return all_of(*(terms.substitute(x, {SOME_ORDER: order}.get) for x in self.conditions))


class Deferred(Record):
    """A set that a function was recognised to build. It is run only if the set must be listed."""

    listed: Lazy


class Orientations(Deferred):
    """The relations that are `given`, with each of `pairs` one way or the other."""

    given: Term
    pairs: Term


class SingleEdges(Deferred):
    """The relations that are one of `pairs` alone."""

    pairs: Term


class EdgesByTarget(Deferred):
    """For each of `targets`, the SingleEdges of the `pairs` that end there."""

    targets: Term
    pairs: Term


class OneSourceEach(Deferred):
    """The relations that give each of `targets` just one of the `pairs` that end there."""

    targets: Term
    pairs: Term


class OrdersByClass(Record):
    """For each class of an equivalence, the set of its orders."""

    orders: Linearisations


#: The kinds of set whose members are listed only if there is no other way.
UNLISTED = (Classes, Orders, OrdersByClass, Deferred)


def describe(value: Value) -> str:
    """Say what a value is, for an error about it."""
    if value is UNKNOWN:
        raise FollowOnError("an earlier mistake leaves this value unknown")
    if isinstance(value, Term):
        return value.kind.value
    if isinstance(value, Closure) and isinstance(value.definition, syntax.Procedure):
        return "a procedure"
    if isinstance(value, Closure) or callable(value):
        return "a function"
    if isinstance(value, Either):
        return " or ".join(dict.fromkeys(map(describe, (value.then, value.otherwise))))
    if _is_event(value):
        return "an event"
    words = {Tag: "a tag", tuple: "a tuple", Lifted: "a relation on classes"}
    return words.get(type(value), "a set of values")


def _is_event(value: Value) -> bool:
    return isinstance(value, (Event, SomeEvent))


def _is_pair(value: Value) -> bool:
    return isinstance(value, tuple) and len(value) == 2 and all(map(_is_event, value))


def kind_of(value: Value) -> Kind | None:
    """Return the kind of term that a value stands for, if it stands for just one."""
    if isinstance(value, Term):
        return value.kind
    if isinstance(value, frozenset) and value:
        if all(map(_is_event, value)):
            return Kind.SET
        if all(map(_is_pair, value)):
            return Kind.RELATION
    return None


def common_kind(values: Iterable[Value]) -> Kind | None:
    for value in values:
        if kind := kind_of(value):
            return kind
    return None


def as_term(value: Value, kind: Kind) -> Term:
    if isinstance(value, Term) and value.kind is kind:
        return value
    if isinstance(value, Either):
        return choose(value.condition, as_term(value.then, kind), as_term(value.otherwise, kind))
    if value is UNIVERSE:
        return terms.universe(kind)
    if value is UNKNOWN:
        return UNKNOWN_TERMS[kind]
    if value == EMPTY:
        return terms.empty(kind)
    if kind_of(value) is not kind:
        raise InputError(f"expected {kind.value}, found {describe(value)}")
    pairs = value if kind is Kind.RELATION else ((event, event) for event in value)
    return terms.constant(((a.number, b.number) for a, b in pairs), kind)


def singleton(member: Value) -> Term:
    """Return the set that has just one event, or the relation that has just one pair."""
    if isinstance(member, SomeEvent):
        return member.events
    if is_constant(member):
        return as_term(frozenset([member]), Kind.SET if _is_event(member) else Kind.RELATION)
    return terms.product(*map(singleton, member))


def canonical(value: Value) -> Value:
    """Return what a value is as a member of a set, where the names in a term do not count."""
    return simplify(value) if isinstance(value, Term) else value


def make_set(members: Iterable[Value]) -> frozenset[Value]:
    return frozenset(map(canonical, members))


def is_constant(value: Value) -> bool:
    """Whether a value is made of tags and known events, so that any other such value differs."""
    if isinstance(value, tuple | frozenset):
        return all(map(is_constant, value))
    return isinstance(value, Tag | Event)


def in_order(members: Iterable[Value]) -> list[Value]:
    """Sort values, so that unfolding does not depend on hash seeds."""
    return sorted(members, key=_rank)


def _rank(value: Value) -> tuple[str, Any]:
    match value:
        case Term():
            return "term", value.serial
        case Event(key) | Tag(key):
            return type(value).__name__, key
        case tuple():
            return "tuple", [_rank(part) for part in value]
        case frozenset():
            return "set", sorted(map(_rank, value))
        case Record():
            return type(value).__name__, _rank(value.fields())
        case Either():
            return "either", _rank((value.condition, value.then, value.otherwise))
        case Closure():
            return "function", value.definition.span.offset
    return type(value).__name__, 0


def unfinished(term: Term) -> RelmodelError | None:
    """Return an error that simplification did not remove from a term."""
    parts = terms.walk([simplify(term)], lambda part: part.has_error) if term.has_error else ()
    return next((part.data for part in parts if part.op is terms.Op.ERROR), None)
