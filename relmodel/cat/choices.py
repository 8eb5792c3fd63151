"""What `with ... from` and an architecture's built-in choices become."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from itertools import combinations

from relmodel.algebra import terms
from relmodel.algebra.bounds import static_bound, upper_bound
from relmodel.algebra.conditions import (
    ALWAYS,
    NEVER,
    Condition,
    all_of,
    any_of,
    are_equal,
    is_empty,
    negation,
    when,
)
from relmodel.algebra.plan import Check, Plan, Predicate, Role
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import ID, NOTHING, NUMBERED_BEFORE, Choice, Kind, Op, Shape, Term
from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.source import Span
from relmodel.cat.conditional import either, equal
from relmodel.cat.members import Lister
from relmodel.cat.primitives import arguments, lift, relation
from relmodel.cat.values import (
    EMPTY,
    Linearisations,
    Members,
    OneSourceEach,
    Orders,
    Orientations,
    Value,
    as_term,
    common_kind,
    in_order,
    kind_of,
    singleton,
)

_BUILT_IN = "built-in"


def possibility(check: Check) -> Check | None:
    """For a check that a `with` implies, return one that fails where there is nothing to choose.

    A candidate that fails only the first has picked outside the set, and is no execution at all.
    """
    if check.term.static:
        return check
    if check.term.op is Op.DIFFERENCE and check.term.args[1].op is Op.CHOICE:
        if check.name != _BUILT_IN:
            return replace(check, predicate=Predicate.ACYCLIC, term=check.term.args[0])
    return None


def _needed(factor: Linearisations) -> Term:
    """Return edges whose closure is `base+ & pairs`. That needs none unless base leaves pairs."""
    pairs, base = factor
    steps = terms.optional(terms.closure(base))
    detours = terms.sequence(steps, terms.difference(base, pairs), steps)
    return terms.intersection(terms.union(base, detours), pairs)


def _widened(factor: Linearisations) -> Linearisations:
    """For events that differ between candidates, return static orders that extend all of theirs."""
    pairs = simplify(factor.pairs)
    forced = NOTHING
    # Several classes that are ordered each on its own could close a cycle with the base.
    if pairs.op is Op.PRODUCT or (pairs.op is Op.RESTRICT and pairs.args[0].static):
        paths = terms.closure(static_bound(factor.base))
        forced = terms.difference(paths, terms.inverse(paths))
    return Linearisations(terms.closure(upper_bound(pairs)), forced)


def _shared(first: Linearisations, second: Linearisations) -> Term:
    return terms.difference(terms.intersection(first.pairs, second.pairs), ID)


def _conflicts(first: Term, second: Term, disputed: Term) -> Term:
    """Return a term that is empty if two relations extend to orders that differ on `disputed`.

    This is to extend a transitive orientation, and following what the edges imply decides that.
    """
    orders = [terms.variable(0, i, Kind.RELATION) for i in range(2)]
    bodies = tuple(
        terms.union(
            given, terms.sequence(own, own), terms.intersection(terms.inverse(other), disputed)
        )
        for given, own, other in zip((first, second), orders, orders[::-1], strict=True)
    )
    recursion = terms.make(Op.RECURSION, Kind.RELATION, bodies, 0)
    implied = (terms.make(Op.COMPONENT, Kind.RELATION, (recursion,), i) for i in range(2))
    return terms.intersection(terms.union(*implied), ID)


def _last_of_equals(options: list[Value], members: Members) -> Iterator[Condition]:
    """Yield for each option where it is a member, and no later one that equals it is."""
    # Constant terms differ, and there may be thousands of them.
    known = {x for x in options if isinstance(x, Term) and x.op in (Op.CONSTANT, Op.EMPTY)}
    for i, option in enumerate(options):
        later = (x for x in options[i + 1 :] if option not in known or x not in known)
        again = any_of(*(all_of(members[x], equal(option, x)) for x in later))
        yield all_of(members.get(option, NEVER), negation(again))


class Chooser:
    """Adds choices to a plan, with the checks that keep each inside its set.

    Where a `with` is not `reached`, its choice has one value, and so does not multiply executions.
    """

    def __init__(self, plan: Plan, lister: Lister) -> None:
        self._plan, self._lister = plan, lister
        self._serials: Counter[Hashable] = Counter()
        self._provisos: list[tuple[Term, Check]] = []

    def _new(self, op: Op, shape: Shape, kind: Kind, args: tuple[Term, ...]) -> Term:
        args = tuple(map(simplify, args))
        # A SELECT is known by its serial alone, so that other operands can follow its choice.
        key = (shape, args if op is Op.CHOICE else ())
        self._serials[key] += 1
        return terms.make(op, kind, args, Choice(shape, self._serials[key]))

    def _among(self, shape: Shape, pairs: Term, forced: Term) -> Term:
        if not simplify(pairs).static:
            raise UnsupportedError("a choice among events that depend on rf or on another choice")
        forced = terms.intersection(static_bound(forced), pairs)
        return self._new(Op.CHOICE, shape, pairs.kind, (pairs, forced))

    def _counted(self, choice: Term) -> Term:
        """Make a choice multiply the executions even if no check depends on it."""
        if simplify(choice).op is Op.CHOICE:
            self._plan.choices.append(choice)
        return choice

    def _require(self, term: Term, name: str, span: Span, negated: bool = False) -> None:
        check = Check(Role.AXIOM, Predicate.EMPTY, negated, term, name, span, implied=True)
        self._plan.checks.append(check)

    def order(self, orders: Orders, reached: Condition, name: str, span: Span) -> Value:
        label = f"with-{name}"
        factors = [x._replace(pairs=when(reached, x.pairs)) for x in orders.factors]
        parts = [self._order(factor, label, span) for factor in factors]
        if len(factors) == 2:
            for repeated in self._repetitions(factors, parts):
                self._require(repeated, label, span)
        for first, second in combinations(factors if len(factors) > 2 else (), 2):
            reason = "combining the orders of more than two sets, of which some overlap"
            shared = _shared(first, second)
            check = Check(Role.ASSERTION, Predicate.EMPTY, False, shared, reason, span, True)
            self._plan.checks.append(check)
        chosen = terms.union(*parts)
        if orders.conditions:
            self._require(when(reached, orders.admits(chosen)), label, span)
        return lift(orders.lifted, chosen) if orders.lifted else chosen

    def _order(self, factor: Linearisations, label: str, span: Span) -> Term:
        is_static = simplify(factor.pairs).static
        pairs, forced = factor if is_static else _widened(factor)
        choice = order = self._counted(self._among(Shape.ORDER, pairs, forced))
        self._require(terms.difference(_needed(factor), choice), label, span)
        if not is_static:
            # Of the ways to order the other events too, only the first in the dictionary counts:
            # no event could move ahead of one with a greater number.
            order = terms.intersection(choice, factor.pairs)
            fixed = terms.union(order, terms.intersection(forced, pairs))
            inversions = terms.intersection(choice, terms.inverse(NUMBERED_BEFORE))
            blocked = terms.sequence(terms.optional(choice), fixed)
            self._require(terms.difference(inversions, blocked), label, span)
        return order

    def _repetitions(self, factors: list[Linearisations], orders: list[Term]) -> Iterator[Term]:
        """Yield terms that are empty for just one of the pairs of orders that have one union.

        Such pairs differ only in which order has which way of the edges that they disagree on. The
        pair counts in which no edge, with those before it left alone, could be the other way round.
        """
        shared = list(self._lister.by_rank(terms.intersection(_shared(*factors), NUMBERED_BEFORE)))
        if not shared:
            return
        backward = terms.intersection(terms.inverse(orders[0]), orders[1])
        disputed = terms.union(backward, terms.inverse(backward))
        needed = [_needed(factor) for factor in factors]
        # A set that is given twice is one member.
        carriers = (terms.difference(factor.pairs, ID) for factor in factors)
        yield when(all_of(are_equal(*carriers), are_equal(*map(terms.closure, needed))), disputed)
        first, second = (
            terms.union(terms.difference(order, disputed), edges)
            for order, edges in zip(orders, needed, strict=True)
        )
        before = NOTHING
        for edge in map(singleton, shared):
            given = terms.union(first, terms.intersection(orders[0], before), edge)
            can_turn = is_empty(_conflicts(given, second, disputed))
            yield when(can_turn, terms.intersection(edge, backward))
            before = terms.union(before, edge, terms.inverse(edge))

    def orientation(self, options: Orientations) -> Term:
        pairs = options.pairs
        forward = self._counted(self._among(Shape.SUBSET, pairs, NOTHING))
        return terms.union(options.given, forward, terms.inverse(terms.difference(pairs, forward)))

    def sources(self, options: OneSourceEach, name: str, span: Span) -> Term:
        subset = self._among(Shape.SUBSET, options.pairs, NOTHING)
        hinted = subset.data._replace(one_per_target=True)
        chosen = self._counted(terms.make(Op.CHOICE, Kind.RELATION, subset.args, hinted))
        served = terms.range_(options.pairs)
        for wrong in (
            terms.difference(options.targets, served),
            terms.difference(served, terms.range_(chosen)),
            terms.difference(terms.sequence(chosen, terms.inverse(chosen)), ID),
        ):
            self._require(wrong, f"with-{name}", span)
        return chosen

    def option(self, members: Members, reached: Condition, name: str, span: Span) -> Value:
        """Choose a member of a set that is written out."""
        label = f"with-{name}"
        if not members and reached is ALWAYS:
            self._require(NOTHING, label, span, negated=True)
            return EMPTY
        if kind_of(frozenset(members)) is Kind.SET:
            raise InputError("'with' takes a set of relations or of sets, not a set of events")
        options = in_order(members) or [EMPTY]
        kind = common_kind(options)
        allowed = [all_of(reached, x) for x in _last_of_equals(options, members)]
        allowed[0] = any_of(allowed[0], negation(reached))
        if len(options) == 1:
            if allowed[0] is not ALWAYS:
                self._require(allowed[0], label, span)
            return options[0]
        operands = [as_term(x, kind) if kind else NEVER for x in options]
        selected = self._new(Op.SELECT, Shape.OPTION, kind or Kind.SET, tuple(operands))
        self._plan.choices.append(selected)

        def among(conditions: Iterable[Condition]) -> Condition:
            """The same choice, selecting among other operands."""
            return terms.make(Op.SELECT, Kind.SET, tuple(conditions), selected.data)

        if any(condition is not ALWAYS for condition in allowed):
            self._require(among(allowed), label, span)
        if kind:
            return selected
        chosen = options[-1]
        for option in reversed(options[:-1]):
            is_taken = among(ALWAYS if x is option else NEVER for x in options)
            chosen = either(is_taken, option, chosen)
        return chosen

    def built_in(self, span: Span) -> dict[str, Callable[[Value], Value]]:
        """Return the primitives for choices that exist only if a check depends on them."""

        def some(shape: Shape) -> Callable[[Value], Value]:
            return lambda value: self._among(shape, *map(relation, arguments(value, 2)))

        def provided(value: Value) -> Value:
            choice, wrong = map(relation, arguments(value, 2))
            check = Check(Role.AXIOM, Predicate.EMPTY, False, wrong, _BUILT_IN, span, implied=True)
            self._provisos.append((simplify(choice), check))
            return choice

        def anything(kind: Kind) -> Callable[[Value], Value]:
            return lambda _: self._among(Shape.SUBSET, terms.universe(kind), terms.empty(kind))

        return {
            "some-order": some(Shape.ORDER),
            "some-partial-order": some(Shape.PARTIAL_ORDER),
            "some-subset": some(Shape.SUBSET),
            "provided": provided,
            "newSet": anything(Kind.SET),
            "newRelation": anything(Kind.RELATION),
        }

    def finish(self) -> None:
        """Add the built-in choices that the model turned out to use."""
        plan = self._plan
        while True:
            roots = [check.query.term for check in plan.checks]
            used = dict.fromkeys(terms.walk([*roots, *map(simplify, plan.shown.values())]))
            due = [check for choice, check in self._provisos if choice in used]
            if not due:
                break
            self._provisos = [entry for entry in self._provisos if entry[0] not in used]
            plan.checks[:0] = due
        built_in = [term for term in used if term.op is Op.CHOICE]
        plan.choices = list(dict.fromkeys(map(simplify, [*plan.choices, *built_in])))
