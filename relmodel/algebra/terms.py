"""Typed, immutable, shared terms. Equal terms are the same object."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from enum import Enum, auto
from functools import partial
from itertools import count
from operator import attrgetter
from typing import Any, NamedTuple
from weakref import ref

from relmodel.base.source import Span


class Kind(Enum):
    SET = "a set of events"
    RELATION = "a relation"

    __hash__ = object.__hash__


class Op(Enum):
    """Operators. The comments give a term's `args` and `data`."""

    EMPTY = auto()
    UNIVERSE = auto()
    BASE = auto()  # data: a name that the test's events define
    CONSTANT = auto()  # data: pairs of event numbers; a set is given by its diagonal
    INPUT = auto()  # data: the name of something that every candidate defines, such as rf
    CHOICE = auto()  # args: the static pairs to choose among, and those forced; data: Choice
    SELECT = auto()  # args: the options; data: Choice
    UNION = auto()
    INTERSECTION = auto()
    DIFFERENCE = auto()
    SEQUENCE = auto()
    INVERSE = auto()
    CLOSURE = auto()  # transitive, not reflexive
    IDENTITY = auto()
    PRODUCT = auto()
    RESTRICT = auto()  # args: r, S, T for [S] ; r ; [T]
    DOMAIN = auto()
    RANGE = auto()
    VARIABLE = auto()  # data: (depth of its recursion, position in it)
    RECURSION = auto()  # args: the bodies of a `let rec`; data: the depth
    COMPONENT = auto()  # args: a RECURSION; data: the position
    NAMED = auto()  # args: the body; data: Name. Simplification removes these.
    ERROR = auto()  # data: the error to raise if a check turns out to need this term

    __hash__ = object.__hash__


class Shape(Enum):
    """What a choice ranges over."""

    ORDER = auto()  # acyclic orientations of the pairs: total orders, on an equivalence
    PARTIAL_ORDER = auto()  # strict partial orders inside the pairs
    SUBSET = auto()
    OPTION = auto()  # one of a SELECT's operands


class Choice(NamedTuple):
    """`serial` tells apart choices of one model that range over the same things."""

    shape: Shape
    serial: int
    #: Whether checks reject every SUBSET but those with one edge into each target, so that a
    #: search may leave the others out.
    one_per_target: bool = False


class Name(NamedTuple):
    text: str
    span: Span


_DYNAMIC = (Op.INPUT, Op.CHOICE, Op.SELECT)
_COMMUTATIVE = (Op.UNION, Op.INTERSECTION)
_WEIGHT = {Op.SEQUENCE: 4, Op.CLOSURE: 12, Op.RECURSION: 40}
# Python 3.11 is slow to look up the member of an enum, and every new term asks for these.
_ERROR, _VARIABLE, _RECURSION = Op.ERROR, Op.VARIABLE, Op.RECURSION
_CLOSED: frozenset[int] = frozenset()
_serials = count()
_serial = attrgetter("serial")


class Term:
    """A set of events or a relation. Build one with `make` or the functions below."""

    __slots__ = (
        "__weakref__", "args", "data", "dynamic", "free", "has_error", "height", "kind", "op",
        "serial", "simplified", "static",
    )  # fmt: skip

    def __init__(self, op: Op, kind: Kind, args: tuple[Term, ...], data: Any) -> None:
        self.op, self.kind, self.args, self.data = op, kind, args, data
        self.serial = next(_serials)
        self.simplified: Term | None = None
        dynamic, has_error, height = op in _DYNAMIC, op is _ERROR, 0
        free = frozenset([data[0]]) if op is _VARIABLE else _CLOSED
        for arg in args:
            dynamic |= arg.dynamic
            has_error |= arg.has_error
            if arg.height > height:
                height = arg.height
            if arg.free:
                free |= arg.free
        #: Whether the value differs between the candidates of one skeleton.
        self.dynamic: bool = dynamic
        #: The depths of the enclosing recursions whose variables occur here.
        self.free: frozenset[int] = free - {data} if op is _RECURSION else free
        #: Whether the events alone settle the value.
        self.static: bool = not (dynamic or self.free)
        self.has_error: bool = has_error
        #: A rough cost, by which cheap operands go first.
        self.height: int = height + _WEIGHT.get(op, 1)

    def with_args(self, args: Iterable[Term]) -> Term:
        args = tuple(args)
        return self if args == self.args else make(self.op, self.kind, args, self.data)

    def __repr__(self) -> str:
        if self.op is Op.NAMED:
            return str(self.data.text)
        if self.op in (Op.BASE, Op.INPUT):
            return str(self.data)
        parts = [*map(repr, self.args), *([] if self.data is None else [repr(self.data)])]
        return f"{self.op.name.lower()}({', '.join(parts)})"


#: A WeakValueDictionary would double the time to make a term.
_interned: dict[Hashable, ref[Term]] = {}


def make(op: Op, kind: Kind, args: tuple[Term, ...] = (), data: Hashable = None) -> Term:
    # Serials, not operands: a key must not keep a term alive through `simplified`.
    serials = map(_serial, args)
    key = (op, kind, data, *(sorted(serials) if op in _COMMUTATIVE else serials))
    known = _interned.get(key)
    term = known() if known else None
    if term is None:
        term = Term(op, kind, args, data)
        _interned[key] = ref(term, partial(_interned.pop, key))
    return term


def empty(kind: Kind) -> Term:
    return make(Op.EMPTY, kind)


def universe(kind: Kind) -> Term:
    return make(Op.UNIVERSE, kind)


def base(name: str, kind: Kind) -> Term:
    return make(Op.BASE, kind, data=name)


def constant(pairs: Iterable[tuple[int, int]], kind: Kind) -> Term:
    return make(Op.CONSTANT, kind, data=frozenset(pairs))


def union(*args: Term) -> Term:
    return make(Op.UNION, args[0].kind, args)


def intersection(*args: Term) -> Term:
    return make(Op.INTERSECTION, args[0].kind, args)


def difference(left: Term, right: Term) -> Term:
    return make(Op.DIFFERENCE, left.kind, (left, right))


def complement(term: Term) -> Term:
    return difference(universe(term.kind), term)


def sequence(*args: Term) -> Term:
    return make(Op.SEQUENCE, Kind.RELATION, args)


def inverse(term: Term) -> Term:
    return make(Op.INVERSE, Kind.RELATION, (term,))


def closure(term: Term) -> Term:
    return make(Op.CLOSURE, Kind.RELATION, (term,))


def optional(term: Term) -> Term:
    return union(ID, term)


def identity(events: Term) -> Term:
    return make(Op.IDENTITY, Kind.RELATION, (events,))


def product(left: Term, right: Term) -> Term:
    return make(Op.PRODUCT, Kind.RELATION, (left, right))


def domain(term: Term) -> Term:
    return make(Op.DOMAIN, Kind.SET, (term,))


def range_(term: Term) -> Term:
    return make(Op.RANGE, Kind.SET, (term,))


def variable(depth: int, position: int, kind: Kind) -> Term:
    return make(Op.VARIABLE, kind, data=(depth, position))


def named(name: Name, term: Term) -> Term:
    return make(Op.NAMED, term.kind, (term,), name)


EVENTS = universe(Kind.SET)
NOTHING = empty(Kind.RELATION)
ID = identity(EVENTS)
LOC = base("loc", Kind.RELATION)
#: A strict total order of all events, for picking one event out of several.
NUMBERED_BEFORE = base("numbered-before", Kind.RELATION)
RF = make(Op.INPUT, Kind.RELATION, data="rf")
FW = make(Op.INPUT, Kind.SET, data="FW")
#: The events that a candidate has, in a skeleton with guards.
EXISTS = make(Op.INPUT, Kind.SET, data="exists")
SAME_VALUE = make(Op.INPUT, Kind.RELATION, data="same-value")


def walk(roots: Iterable[Term], enter: Callable[[Term], bool] = lambda _: True) -> Iterator[Term]:
    """Yield each subterm once, leaving out the operands of those that `enter` refuses."""
    stack, seen = list(roots)[::-1], set()
    while stack:
        term = stack.pop()
        if term not in seen:
            seen.add(term)
            yield term
            if enter(term):
                stack += reversed(term.args)


def cost(term: Term) -> int:
    """Estimate the work that each candidate adds to the evaluation of a term."""
    parts = walk([term], lambda part: part.dynamic or bool(part.free))
    return sum(_WEIGHT.get(part.op, 1) for part in parts if not part.static)


def substitute(term: Term, replace: Callable[[Term], Term | None]) -> Term:
    """Rebuild a term with the outermost subterms that `replace` gives a replacement for."""
    done: dict[Term, Term] = {}

    def visit(part: Term) -> Term:
        if part not in done:
            done[part] = replace(part) or part.with_args([visit(arg) for arg in part.args])
        return done[part]

    return visit(term)


def without(term: Term, parts: Container[Term]) -> Term:
    """Return what a term would be if some of its parts were empty."""
    return substitute(term, lambda part: empty(part.kind) if part in parts else None)


def is_monotone(recursion: Term) -> bool:
    """Whether no variable of a RECURSION occurs under an odd number of negations."""
    depth, seen = recursion.data, set()
    stack = [(body, True) for body in recursion.args]
    while stack:
        term, positive = item = stack.pop()
        if item in seen or depth not in term.free:
            continue
        seen.add(item)
        if term.op is Op.VARIABLE and not positive:
            return False
        if term.op is Op.RECURSION and not is_monotone(term):
            return False
        negates = term.op is Op.DIFFERENCE
        stack += [(arg, positive != (negates and i == 1)) for i, arg in enumerate(term.args)]
    return True
