"""What `with ... from` and an architecture's built-in choices become."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import replace
from itertools import combinations

from relmodel.algebra import terms
from relmodel.algebra.bounds import static_bound
from relmodel.algebra.plan import Check, Plan, Predicate, Role
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import NOTHING, Choice, Kind, Op, Shape, Term
from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.source import Span
from relmodel.cat.primitives import arguments, lift, relation
from relmodel.cat.values import Linearisations, Orders, Value, as_term, in_order, kind_of

_BUILT_IN = "built-in"


def possibility(check: Check) -> Check | None:
    """For a check that a `with` implies, return one that fails where there is nothing to choose.

    A candidate that fails only the first has picked outside the set, and is no execution at all.
    """
    if check.term is NOTHING:
        return check
    if check.term.op is Op.DIFFERENCE and check.term.args[1].op is Op.CHOICE:
        if check.name != _BUILT_IN:
            return replace(check, predicate=Predicate.ACYCLIC, term=check.term.args[0])
    return None


class Chooser:
    """Adds choices to a plan, with the checks that keep each inside its set."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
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

    def _require(self, term: Term, name: str, span: Span, negated: bool = False) -> None:
        check = Check(Role.AXIOM, Predicate.EMPTY, negated, term, name, span, implied=True)
        self._plan.checks.append(check)

    def order(self, orders: Orders, name: str, span: Span) -> Value:
        # Different orders of the same pairs can have one union, which herd7 counts once.
        for first, second in combinations(orders.factors, 2):
            shared = terms.difference(terms.intersection(first.pairs, second.pairs), terms.ID)
            reason = "combining orders of sets that overlap"
            check = Check(
                Role.ASSERTION, Predicate.EMPTY, False, shared, reason, span, implied=True
            )
            self._plan.checks.append(check)
        chosen = terms.union(*(self._order(factor, name, span) for factor in orders.factors))
        return lift(orders.lifted, chosen) if orders.lifted else chosen

    def _order(self, factor: Linearisations, name: str, span: Span) -> Term:
        pairs, base = factor
        order = self._among(Shape.ORDER, pairs, base)
        if simplify(order).op is Op.CHOICE:
            self._plan.choices.append(order)
        # This is `base+ & pairs` inside the order, but needs no closure unless base leaves pairs.
        steps = terms.optional(terms.closure(base))
        detours = terms.sequence(steps, terms.difference(base, pairs), steps)
        needed = terms.intersection(terms.union(base, detours), pairs)
        self._require(terms.difference(needed, order), f"with-{name}", span)
        return order

    def option(self, members: frozenset[Value], name: str, span: Span) -> Value:
        """Choose a member of a set that is written out."""
        if not members:
            self._require(NOTHING, f"with-{name}", span, negated=True)
            return members
        if kind_of(members) is Kind.SET:
            raise InputError("'with' takes a set of relations or of sets, not a set of events")
        if len(members) == 1:
            return next(iter(members))
        kind = next(filter(None, map(kind_of, members)), None)
        if kind is None:
            raise UnsupportedError("'with' over values other than relations and sets of events")
        options = tuple(dict.fromkeys(simplify(as_term(x, kind)) for x in in_order(members)))
        selected = self._new(Op.SELECT, Shape.OPTION, kind, options)
        self._plan.choices.append(selected)
        if any(option.op not in (Op.CONSTANT, Op.EMPTY) for option in options):
            self._count_equal_options_once(selected, name, span)
        return selected

    def _count_equal_options_once(self, selected: Term, name: str, span: Span) -> None:
        options, everything = selected.args, terms.universe(selected.kind)
        for i, first in enumerate(options[:-1]):
            differences = [
                terms.union(terms.difference(first, later), terms.difference(later, first))
                for later in options[i + 1 :]
            ]
            # The same choice, selecting among other operands.
            view = selected.with_args([*[everything] * (i + 1), *differences])
            self._require(view, f"with-{name}", span, negated=True)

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
