"""Rewrites that keep a term's value and make it cheaper to evaluate."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import groupby

from relmodel.algebra import terms
from relmodel.algebra.terms import EVENTS, ID, NOTHING, Kind, Op, Term, make


def simplify(term: Term) -> Term:
    if term.simplified is None:
        args = [simplify(arg) for arg in term.args]
        rule = _RULES.get(term.op)
        term.simplified = rule(term, args) if rule else term.with_args(args)
    return term.simplified


def _flat(op: Op, args: Iterable[Term]) -> list[Term]:
    return list(dict.fromkeys(x for arg in args for x in (arg.args if arg.op is op else (arg,))))


def _gather(op: Op, args: list[Term]) -> Term:
    """Build an operator with its static operands under one node, which is evaluated once."""
    # A product has so many edges that it stays apart, where it can be tested and not listed.
    static = [arg for arg in args if arg.static and arg.op is not Op.PRODUCT]
    if len(static) > 1 and not all(arg.static for arg in args):
        args = [make(op, args[0].kind, tuple(static)), *(arg for arg in args if arg not in static)]
    return args[0] if len(args) == 1 else make(op, args[0].kind, tuple(args))


def _constant(pairs: frozenset[tuple[int, int]], kind: Kind) -> Term:
    return terms.constant(pairs, kind) if pairs else terms.empty(kind)


def _union(kind: Kind, operands: Iterable[Term]) -> Term:
    args = _flat(Op.UNION, _flat(Op.UNION, operands))
    args = [arg for arg in args if arg.op is not Op.EMPTY]
    if any(arg.op is Op.UNIVERSE for arg in args):
        return terms.universe(kind)
    if all(arg.op is Op.CONSTANT for arg in args):
        return _constant(frozenset().union(*(arg.data for arg in args)), kind)
    if all(arg.op is Op.IDENTITY for arg in args):
        return terms.identity(_union(Kind.SET, (arg.args[0] for arg in args)))
    return _gather(Op.UNION, args)


def _intersection(kind: Kind, operands: Iterable[Term]) -> Term:
    args = _flat(Op.INTERSECTION, _flat(Op.INTERSECTION, operands))
    args = [arg for arg in args if arg.op is not Op.UNIVERSE]
    if not args:
        return terms.universe(kind)
    if any(arg.op is Op.EMPTY for arg in args):
        return terms.empty(kind)
    if len(args) == 1:
        return args[0]
    # Complements and products filter the other operands, and so are never built.
    for arg in args:
        others = [other for other in args if other is not arg]
        if arg.op is Op.PRODUCT:
            return _restrict(_intersection(kind, others), *arg.args)
        if arg.op is Op.UNION and all(x.op is Op.PRODUCT for x in arg.args):
            rest = _intersection(kind, others)
            return _union(kind, (_restrict(rest, *product.args) for product in arg.args))
        if arg.op is Op.DIFFERENCE and arg.args[0].op in (Op.UNIVERSE, Op.PRODUCT):
            return _difference(_intersection(kind, [*others, arg.args[0]]), arg.args[1])
        if arg.op is Op.RESTRICT and arg.args[0].op is Op.BASE and arg.static:
            return _restrict(_intersection(kind, [*others, arg.args[0]]), *arg.args[1:])
    return _gather(Op.INTERSECTION, args)


def _difference(left: Term, right: Term) -> Term:
    if left.op is Op.EMPTY or right.op is Op.UNIVERSE or left is right:
        return terms.empty(left.kind)
    if right.op is Op.EMPTY:
        return left
    if left.op is right.op is Op.CONSTANT:
        return _constant(left.data - right.data, left.kind)
    if right.op is Op.DIFFERENCE and right.args[0].op is Op.UNIVERSE:
        return _intersection(left.kind, (left, right.args[1]))
    if right.op is Op.INTERSECTION and left in right.args:
        rest = [arg for arg in right.args if arg is not left]
        return _difference(left, _intersection(left.kind, rest))
    return terms.difference(left, right)


def _restrict(relation: Term, sources: Term, targets: Term) -> Term:
    if Op.EMPTY in (relation.op, sources.op, targets.op):
        return NOTHING
    if sources is EVENTS and targets is EVENTS:
        return relation
    if relation.op is Op.UNIVERSE:
        return terms.product(sources, targets)
    if relation.op is Op.IDENTITY:
        return _identity(_meet(relation.args[0], sources, targets))
    if relation.op is Op.PRODUCT:
        return terms.product(_meet(relation.args[0], sources), _meet(relation.args[1], targets))
    if relation.op is Op.DIFFERENCE and relation.static and sources.static and targets.static:
        # What is left to subtract from may well be nothing.
        return _difference(_restrict(relation.args[0], sources, targets), relation.args[1])
    if relation.op is Op.RESTRICT:
        relation, before, after = relation.args
        sources, targets = _meet(before, sources), _meet(after, targets)
    return make(Op.RESTRICT, Kind.RELATION, (relation, sources, targets))


def _meet(*sets: Term) -> Term:
    return _intersection(Kind.SET, sets)


def _identity(events: Term) -> Term:
    return NOTHING if events.op is Op.EMPTY else terms.identity(events)


def _sequence(args: list[Term]) -> Term:
    """Fold each [S] into its neighbours. Nested sequences stay whole, to be shared."""
    factors: list[Term] = []
    between = EVENTS
    for arg in args:
        if arg.op is Op.IDENTITY:
            between = _meet(between, arg.args[0])
            continue
        if factors and between.static:
            factors[-1] = _restrict(factors[-1], EVENTS, between)
        factors.append(_restrict(arg, between, EVENTS))
        between = EVENTS
    if not factors:
        return _identity(between)
    factors[-1] = _restrict(factors[-1], EVENTS, between)
    if NOTHING in factors:
        return NOTHING
    grouped: list[Term] = []
    for static, run in groupby(factors, lambda factor: factor.static):
        members = list(run)
        grouped += [terms.sequence(*members)] if static and len(members) > 1 else members
    return grouped[0] if len(grouped) == 1 else terms.sequence(*grouped)


def _inverse(term: Term) -> Term:
    if term.op in (Op.EMPTY, Op.UNIVERSE, Op.IDENTITY):
        return term
    if term.op is Op.CONSTANT:
        return terms.constant(((b, a) for a, b in term.data), Kind.RELATION)
    return term.args[0] if term.op is Op.INVERSE else terms.inverse(term)


def generators(term: Term) -> Term:
    """Return a relation with the same transitive closure, without the closures inside it."""
    if term.op is Op.CLOSURE:
        return generators(term.args[0])
    if term.op is Op.UNION:
        return _union(term.kind, [generators(arg) for arg in term.args])
    return term


def _closure(term: Term) -> Term:
    if term.op in (Op.EMPTY, Op.UNIVERSE, Op.IDENTITY, Op.PRODUCT):
        return term
    return terms.closure(generators(term))


def _product(left: Term, right: Term) -> Term:
    return _restrict(terms.universe(Kind.RELATION), left, right)


def _projection(term: Term, args: list[Term]) -> Term:
    if args[0].op is Op.EMPTY:
        return terms.empty(Kind.SET)
    return args[0].args[0] if args[0].op is Op.IDENTITY else term.with_args(args)


def _component(term: Term, args: list[Term]) -> Term:
    (recursion,) = args
    depth, body = recursion.data, recursion.args[int(term.data)]
    if depth not in body.free:
        # A non-monotone neighbour cannot stop the iteration before its first round ends.
        return body
    if len(recursion.args) == 1 and body.op is Op.UNION:
        itself = terms.variable(depth, 0, term.kind)
        rest = _union(term.kind, [x for x in body.args if x is not terms.sequence(itself, itself)])
        if depth not in rest.free:
            return _closure(rest)
    return term.with_args(args)


def _choice(term: Term, args: list[Term]) -> Term:
    return terms.empty(term.kind) if args[0].op is Op.EMPTY else term.with_args(args)


_RULES: dict[Op, Callable[[Term, list[Term]], Term]] = {
    Op.NAMED: lambda _, args: args[0],
    Op.CONSTANT: lambda term, _: _constant(term.data, term.kind),
    Op.CHOICE: _choice,
    Op.UNION: lambda term, args: _union(term.kind, args),
    Op.INTERSECTION: lambda term, args: _intersection(term.kind, args),
    Op.DIFFERENCE: lambda _, args: _difference(*args),
    Op.SEQUENCE: lambda _, args: _sequence(args),
    Op.INVERSE: lambda _, args: _inverse(*args),
    Op.CLOSURE: lambda _, args: _closure(*args),
    Op.IDENTITY: lambda _, args: _identity(*args),
    Op.PRODUCT: lambda _, args: _product(*args),
    Op.RESTRICT: lambda _, args: _restrict(*args),
    Op.DOMAIN: _projection,
    Op.RANGE: _projection,
    Op.COMPONENT: _component,
}


def diagonal(term: Term) -> Term:
    """Return a simplified term that is empty exactly when a simplified one is irreflexive."""
    if term.op is Op.SEQUENCE:
        # a ; b has a loop where an edge of a meets one of b going back, which needs no join.
        first, last = _sequence(list(term.args[:-1])), term.args[-1]
        return _intersection(term.kind, (first, _inverse(last)))
    return _intersection(term.kind, (term, ID))
