"""The values that cat expressions have while a model is unfolded."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from relmodel.algebra import terms
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import Kind, Term
from relmodel.base.errors import InputError, RelmodelError, UnsupportedError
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


@dataclass(frozen=True)
class Tag:
    name: str


@dataclass(frozen=True)
class Event:
    number: int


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


@dataclass(eq=False)
class Closure:
    definition: syntax.Function | syntax.Procedure
    environment: Environment


@dataclass(frozen=True)
class Classes:
    """The classes of an equivalence, which is a relation on the events that it covers."""

    equivalence: Term


@dataclass(frozen=True)
class Lifted:
    """A relation between classes, given by the relation between their events."""

    classes: Classes
    edges: Term


class Linearisations(NamedTuple):
    """Orders of `pairs`, an equivalence, that are total on each class and extend `base`."""

    pairs: Term
    base: Term


@dataclass(frozen=True)
class Orders:
    """A set of relations, too large to list: the unions of one order from each factor."""

    factors: tuple[Linearisations, ...]
    #: Set when the orders are between classes, each standing in by one of its events.
    lifted: Classes | None = None


@dataclass(frozen=True)
class OrdersByClass:
    """For each class of an equivalence, the set of its orders."""

    orders: Linearisations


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
    words = {Tag: "a tag", Event: "an event", tuple: "a tuple", Lifted: "a relation on classes"}
    return words.get(type(value), "a set of values")


def _is_pair(value: Value) -> bool:
    return isinstance(value, tuple) and [type(part) for part in value] == [Event, Event]


def kind_of(value: Value) -> Kind | None:
    """Return the kind of term that a value stands for, if it stands for just one."""
    if isinstance(value, Term):
        return value.kind
    if isinstance(value, frozenset) and value:
        if all(isinstance(member, Event) for member in value):
            return Kind.SET
        if all(map(_is_pair, value)):
            return Kind.RELATION
    return None


def as_term(value: Value, kind: Kind) -> Term:
    if value is UNIVERSE:
        return terms.universe(kind)
    if value is UNKNOWN:
        return UNKNOWN_TERMS[kind]
    if value == EMPTY:
        return terms.empty(kind)
    if kind_of(value) is not kind:
        raise InputError(f"expected {kind.value}, found {describe(value)}")
    if isinstance(value, Term):
        return value
    pairs = value if kind is Kind.RELATION else ((event, event) for event in value)
    return terms.constant(((a.number, b.number) for a, b in pairs), kind)


def from_pairs(pairs: Iterable[tuple[int, int]], kind: Kind) -> frozenset[Value]:
    return frozenset(Event(a) if kind is Kind.SET else (Event(a), Event(b)) for a, b in pairs)


def make_set(members: Iterable[Value]) -> frozenset[Value]:
    """Return a set in which terms that differ only by their names count once."""
    return frozenset(simplify(x) if isinstance(x, Term) else x for x in members)


def _is_exact(value: Value) -> bool:
    """Whether a value can equal another only by being spelt alike."""
    if isinstance(value, tuple | frozenset):
        return all(map(_is_exact, value))
    if isinstance(value, Term):
        return simplify(value).op in (terms.Op.CONSTANT, terms.Op.EMPTY)
    return isinstance(value, Tag | Event)


def outside(left: frozenset[Value], right: frozenset[Value]) -> frozenset[Value]:
    """Return the members of one set that another lacks, unless that depends on the test."""
    rest = left - right
    if rest and right and not _is_exact(rest | right):
        raise UnsupportedError("comparing sets whose members are relations or sets of events")
    return rest


def in_order(members: Iterable[Value]) -> list[Value]:
    """Sort values, so that unfolding does not depend on hash seeds."""
    return sorted(members, key=_rank)


def _rank(value: Value) -> tuple[str, Any]:
    match value:
        case Event(number):
            return "event", number
        case Term():
            return "term", value.serial
        case tuple():
            return "tuple", [_rank(part) for part in value]
        case frozenset():
            return "set", sorted(map(_rank, value))
    return "other", repr(value)


def unfinished(term: Term) -> RelmodelError | None:
    """Return an error that simplification did not remove from a term."""
    errors = (part.data for part in terms.walk([simplify(term)]) if part.op is terms.Op.ERROR)
    return next(errors, None)
