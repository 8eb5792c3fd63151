"""The form that proofs work on, and functions that build terms in it.

Inverses stand on leaves, and a complement is the only difference of relations. A product is
`[S] ; _*_ ; [T]`, so that whatever a relation asks of single events is a factor of a sequence.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import product
from math import prod

from relmodel.algebra import terms
from relmodel.algebra.terms import EVENTS, ID, NOTHING, Kind, Op, Term
from relmodel.base.memos import memo
from relmodel.query.base import BASE_RELATIONS

ALL = terms.universe(Kind.RELATION)
_SYMMETRIC = {terms.base(x, Kind.RELATION) for x, base in BASE_RELATIONS.items() if not base.rising}
#: An intersection of unions is multiplied out only up to this many arms, as each needs a proof.
_MOST_ARMS = 48

#: A proof asks for the same few thousand terms again and again. This has room for a large model's.
memoised = memo(1 << 16)


def operands(op: Op, term: Term) -> tuple[Term, ...]:
    return term.args if term.op is op else (term,)


def arms(term: Term) -> tuple[Term, ...]:
    return () if term.op is Op.EMPTY else operands(Op.UNION, term)


def _joined(op: Op, args: Iterable[Term], unit: Term, zero: Term) -> Term:
    flat = tuple(dict.fromkeys(x for arg in args for x in operands(op, arg) if x is not unit))
    if zero in flat:
        return zero
    return terms.make(op, unit.kind, flat) if len(flat) > 1 else next(iter(flat), unit)


def either(args: Iterable[Term], kind: Kind = Kind.RELATION) -> Term:
    return _joined(Op.UNION, args, terms.empty(kind), terms.universe(kind))


def both(args: Iterable[Term], kind: Kind = Kind.SET) -> Term:
    """Return an intersection as it is. For relations, `meet` gives the normal form."""
    return _joined(Op.INTERSECTION, args, terms.universe(kind), terms.empty(kind))


def negation(term: Term) -> Term:
    """Return a complement as it is. For relations, `complement` gives the normal form."""
    if term.op is Op.DIFFERENCE:
        return term.args[1]
    if term.op is Op.UNIVERSE:
        return terms.empty(term.kind)
    return terms.universe(term.kind) if term.op is Op.EMPTY else terms.complement(term)


def test(events: Term) -> Term:
    return NOTHING if events.op is Op.EMPTY else terms.identity(events)


@memoised
def then(*args: Term) -> Term:
    factors: list[Term] = []
    for factor in (x for arg in args for x in operands(Op.SEQUENCE, arg) if x is not ID):
        if factors and factors[-1].op is factor.op is Op.IDENTITY:
            factor = test(both([factors.pop().args[0], factor.args[0]]))
        factors.append(factor)
    if NOTHING in factors:
        return NOTHING
    return terms.sequence(*factors) if len(factors) > 1 else next(iter(factors), ID)


def plus(term: Term) -> Term:
    inner = either(x.args[0] if x.op is Op.CLOSURE else x for x in arms(term))
    return inner if inner.op in (Op.EMPTY, Op.UNIVERSE, Op.IDENTITY) else terms.closure(inner)


def star(term: Term) -> Term:
    return either([ID, plus(term)])


def between(sources: Term, term: Term, targets: Term) -> Term:
    return then(test(sources), term, test(targets))


@memoised
def ends(term: Term) -> tuple[Term, Term, Term]:
    """Return S, r and T, where the term is [S] ; r ; [T]."""
    factors = list(operands(Op.SEQUENCE, term))
    sources = factors.pop(0).args[0] if factors[0].op is Op.IDENTITY else EVENTS
    targets = factors.pop().args[0] if factors and factors[-1].op is Op.IDENTITY else EVENTS
    return sources, then(*factors), targets


@memoised
def spread(term: Term) -> tuple[Term, ...]:
    """Return the arms of a relation, those of a union between two sets included."""
    if term.op in (Op.UNION, Op.EMPTY):
        return tuple(dict.fromkeys(x for arm in arms(term) for x in spread(arm)))
    sources, core, targets = ends(term)
    if core.op is not Op.UNION:
        return (term,)
    return arms(either(between(sources, x, targets) for x in spread(core)))


def meet(*args: Term) -> Term:
    options = [spread(x) for arg in args for x in operands(Op.INTERSECTION, arg)]
    if prod(map(len, options)) > _MOST_ARMS:
        return both(args, Kind.RELATION)
    picks = (zip(*map(ends, pick), strict=True) for pick in product(*options))
    return either(between(both(s), both(cores, Kind.RELATION), both(t)) for s, cores, t in picks)


def complement(term: Term) -> Term:
    def outside(arm: Term) -> Term:
        sources, core, targets = ends(arm)
        leaving, entering = then(test(negation(sources)), ALL), then(ALL, test(negation(targets)))
        return either([leaving, entering, negation(core)])

    return meet(ALL, *map(outside, spread(term)))


@memoised
def converse(term: Term) -> Term:
    match term.op:
        case Op.INVERSE:
            return term.args[0]
        case Op.SEQUENCE:
            return then(*map(converse, reversed(term.args)))
        case Op.UNION | Op.INTERSECTION | Op.DIFFERENCE | Op.CLOSURE:
            return term.with_args(map(converse, term.args))
    is_own = term.op in (Op.EMPTY, Op.UNIVERSE, Op.IDENTITY) or term in _SYMMETRIC
    return term if is_own else terms.inverse(term)


def _domain(term: Term) -> Term:
    def of_arm(arm: Term) -> Term:
        sources, core, targets = ends(arm)
        rest = targets if core is ID else terms.domain(then(core, test(targets)))
        return both([sources, rest])

    return either(map(of_arm, spread(term)), Kind.SET)


def _regular(recursion: Term) -> Term | None:
    """Solve x = a | b;x | x;c | x;d;x, where x is in none of a to d."""
    (body,), depth = recursion.args, recursion.data
    itself = terms.variable(depth, 0, body.kind)
    parts: dict[tuple[bool, ...], list[Term]] = {x: [] for x in product((False, True), repeat=2)}
    for arm in _alternatives(body, depth):
        factors = operands(Op.SEQUENCE, arm)
        opens, closes = factors[0] is itself, factors[-1] is itself
        rest = then(*factors[opens : len(factors) - closes])
        if depth in rest.free:
            return None
        if arm is not itself:
            parts[opens, closes].append(rest)
    a, b, c, d = map(either, parts.values())
    once = then(star(b), a, star(c))
    return plus(once) if d is ID else then(once, star(then(d, once)))


def _alternatives(body: Term, depth: int) -> list[Term]:
    """Return the arms of a body, with a sequence multiplied out over its one recursive factor."""
    if body.op is Op.UNION:
        return [x for arm in body.args for x in _alternatives(arm, depth)]
    factors = operands(Op.SEQUENCE, body)
    match [i for i, factor in enumerate(factors) if depth in factor.free]:
        case [i] if factors[i].op is Op.UNION:
            options = (then(*factors[:i], x, *factors[i + 1 :]) for x in factors[i].args)
            return _alternatives(either(options), depth)
    return [body]


@memoised
def normal(term: Term) -> Term:
    """Return a term of the same value in normal form."""
    if term.op in (Op.CHOICE, Op.SELECT):
        # Two choices among the same things are still two.
        return term
    args = [normal(arg) for arg in term.args]
    is_set = term.kind is Kind.SET
    match term.op:
        case Op.NAMED:
            return args[0]
        case Op.UNION:
            return either(args, term.kind)
        case Op.INTERSECTION:
            return both(args) if is_set else meet(*args)
        case Op.DIFFERENCE if is_set:
            return both([args[0], negation(args[1])])
        case Op.DIFFERENCE:
            return meet(args[0], complement(args[1]))
        case Op.SEQUENCE:
            return then(*args)
        case Op.INVERSE:
            return converse(*args)
        case Op.CLOSURE:
            return plus(*args)
        case Op.IDENTITY:
            return test(*args)
        case Op.PRODUCT:
            return between(args[0], ALL, args[1])
        case Op.RESTRICT:
            return between(args[1], args[0], args[2])
        case Op.DOMAIN:
            return _domain(*args)
        case Op.RANGE:
            return _domain(converse(*args))
        case Op.COMPONENT if not is_set and len(args[0].args) == 1:
            return _regular(*args) or term.with_args(args)
    return term.with_args(args)


def unfolded(recursion: Term, values: list[Term]) -> list[Term]:
    """Return the bodies of a recursion, given terms without free variables for its own."""

    def replacement(part: Term) -> Term | None:
        if recursion.data not in part.free:
            return part
        return values[part.data[1]] if part.op is Op.VARIABLE else None

    return [terms.substitute(body, replacement) for body in recursion.args]


def opaque(label: object, kind: Kind) -> Term:
    """Return a set or a relation of which nothing is known."""
    return terms.base(f"<unknown {label}>", kind)


def components(recursion: Term) -> list[Term]:
    bodies = enumerate(recursion.args)
    return [terms.make(Op.COMPONENT, body.kind, (recursion,), i) for i, body in bodies]
