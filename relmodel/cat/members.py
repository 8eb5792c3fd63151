"""Taking sets apart, which needs to know a test's events."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations, islice, product
from math import prod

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
    is_within,
    negation,
    when,
)
from relmodel.algebra.plan import Facts, Pairs
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import NUMBERED_BEFORE, Kind, Op, Term
from relmodel.base.errors import InputError, UnsupportedError
from relmodel.cat.conditional import as_set, either, gathered, ways, written
from relmodel.cat.values import (
    UNIVERSE,
    Classes,
    Deferred,
    Either,
    Event,
    Guarded,
    Members,
    Orders,
    OrdersByClass,
    SomeEvent,
    Value,
    describe,
    in_order,
    singleton,
    unfinished,
)

#: Where a set is empty and, for elsewhere, a member between the sets of the others.
Split = tuple[Condition, tuple[Value, Value, Value]]
_NO_MEMBER: Split = ALWAYS, (None, None, None)
#: The orders of seven events. Each listed order is a term that every candidate pays for.
_MOST_ORDERS = 5040


class Lister:
    """Knows of the test's events only what `facts` say.

    A static term is presumed empty if the facts do not give it. `consulted` records what was
    relied on, for the caller to confirm on each skeleton. Any other term is known by static bounds.
    """

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self.consulted: dict[Term, Pairs] = {}
        #: Those of which only the size was used, so that tests with other events can share a plan.
        self.counted: set[Term] = set()
        #: While this is set, no fact may be asked for.
        self.is_blind = False
        #: For what `split` has left of a set: a static bound, and its size.
        self._left: dict[Term, tuple[Term, int]] = {}

    def _fact(self, static: Term) -> Pairs:
        if static.op in (Op.EMPTY, Op.CONSTANT):
            return static.data or frozenset()
        if self.is_blind:
            raise UnsupportedError("taking apart a set of unknown events")
        if static not in self.consulted:
            self.consulted[static] = self._facts.get(static, frozenset())
            self.counted.add(static)
        return self.consulted[static]

    def _bound(self, term: Term) -> tuple[Term, int]:
        """Return a static term with all that a term may have, and a size that it does not pass."""
        term = simplify(term)
        if term in self._left:
            return self._left[term]
        if error := unfinished(term):
            raise error
        bound = term if term.static else upper_bound(term)
        return bound, len(self._fact(bound))

    def size(self, term: Term) -> int:
        """Return a number of members that a term does not pass."""
        return self._bound(term)[1]

    def possible(self, term: Term) -> Pairs:
        """Return the pairs that a term may have. For a static one they are those that it has."""
        bound, _ = self._bound(term)
        if pairs := self._fact(bound):
            self.counted.discard(bound)
        return pairs

    def by_rank(self, term: Term) -> Iterator[Value]:
        """Yield the first member that a term may have, the second, and so on.

        In a test that has fewer, the last ones stand for nothing: their singletons are empty.
        """
        left, size = self._bound(term)
        for _ in range(size):
            yield (member := _first_member(left))
            left = terms.difference(left, singleton(member))

    def settled(self, condition: Condition) -> Condition:
        """Return ALWAYS or NEVER for a condition that the events alone decide."""
        if condition is NEVER or not simplify(condition).static:
            return condition
        if not self.size(condition):
            return ALWAYS
        if simplify(condition).op is Op.CONSTANT:
            return NEVER
        # This is the first event or nothing, so that all tests fall into two groups.
        return ALWAYS if self.possible(_first(negation(condition))) else NEVER

    def members(self, value: Value) -> Members:
        match value:
            case frozenset() | Guarded():
                return written(value)
            case Term():
                return self._of_term(value)
            case Either():
                lists = ((self.members(way), taken) for way, taken in ways(value).items())
                return gathered((x, all_of(c, d)) for some, c in lists for x, d in some.items())
            case Classes(equivalence):
                return self._classes(equivalence)
            case OrdersByClass(orders):
                return {
                    Orders.of(orders._replace(pairs=terms.product(events, events))): there
                    for events, there in self._classes(orders.pairs).items()
                }
            case Deferred():
                return self.members(value.listed.force())
            case Orders(lifted=None):
                return self._unions(value)
            case Orders():
                raise UnsupportedError("listing the orders of classes one by one")
        if value is UNIVERSE:
            return self.members(terms.EVENTS)
        raise InputError(f"expected a set, found {describe(value)}")

    def _of_term(self, term: Term) -> Members:
        if not simplify(term).static:
            return {x: _meet(singleton(x), term) for x in self.by_rank(term)}
        pairs = [(Event(a), Event(b)) for a, b in sorted(self.possible(term))]
        return dict.fromkeys((x[0] if term.kind is Kind.SET else x for x in pairs), ALWAYS)

    def _classes(self, equivalence: Term) -> Members:
        if simplify(equivalence).op is Op.PRODUCT:
            whole = simplify(equivalence).args[0]
            return gathered([(whole, self.settled(negation(is_empty(whole))))])
        if simplify(equivalence).static:
            classes: dict[int, list[tuple[int, int]]] = {}
            for a, b in sorted(self.possible(equivalence)):
                classes.setdefault(a, []).append((b, b))
            return dict.fromkeys((terms.constant(x, Kind.SET) for x in classes.values()), ALWAYS)
        found, firsts = {}, leaders(equivalence)
        for leader in map(singleton, self.by_rank(terms.domain(equivalence))):
            fellows = terms.range_(terms.sequence(terms.identity(leader), equivalence))
            found[simplify(fellows)] = _meet(leader, firsts)
        return found

    def _unions(self, orders: Orders) -> Members:
        lists = [
            self._orders(when(there, events), factor.base)
            for factor in orders.factors
            for events, there in self._classes(factor.pairs).items()
        ]
        if prod(map(len, lists)) > _MOST_ORDERS:
            raise UnsupportedError(f"listing more than {_MOST_ORDERS} orders one by one")
        found = []
        for picks in product(*lists):
            union = terms.union(terms.NOTHING, *(order for order, _ in picks))
            found.append((union, all_of(orders.admits(union), *(there for _, there in picks))))
        return gathered(found)

    def _orders(self, events: Term, base: Term) -> list[tuple[Term, Condition]]:
        """List the orders of a set that extend a relation, but no more than one too many."""
        return list(islice(self._each_order(events, base), _MOST_ORDERS + 1))

    def _each_order(self, events: Term, base: Term) -> Iterator[tuple[Term, Condition]]:
        needed = terms.intersection(terms.closure(base), terms.product(events, events))
        forced = self.possible(static_bound(terms.closure(base)))
        certain = {a for a, _ in self.possible(static_bound(events))}
        optional = sorted({a for a, _ in self.possible(events)} - certain)
        for size in range(len(optional) + 1):
            for present in map(certain.union, combinations(optional, size)):
                is_set = are_equal(events, terms.constant(((x, x) for x in present), Kind.SET))
                for line in _linear_extensions(present, forced):
                    order = terms.constant(combinations(line, 2), Kind.RELATION)
                    extends = ALWAYS if simplify(base).static else is_within(needed, order)
                    yield order, all_of(is_set, extends)

    def split(self, value: Value, middle: bool) -> Split:
        """Take out the first member, unless one from the `middle` is wanted and can be had."""
        if isinstance(value, Term) and not simplify(value).static:
            return self._split_term(value)
        if isinstance(value, frozenset):
            return _split_line(in_order(value), middle)
        members = {x: self.settled(there) for x, there in self.members(value).items()}
        line = in_order(x for x, there in members.items() if there is not NEVER)
        if all(members[x] is ALWAYS for x in line):
            return _split_line(line, middle)
        first, others, found = line[-1], [], NEVER
        for member in reversed(line[:-1]):
            first = either(members[member], member, first)
        for member in line:
            others.append((member, all_of(found, members[member])))
            found = any_of(found, members[member])
        return negation(found), (frozenset(), first, as_set(others))

    def _split_term(self, term: Term) -> Split:
        """The member differs between candidates. One possible pair less ends the recursion."""
        bound, size = self._bound(term)
        if not size:
            return _NO_MEMBER
        member = _first_member(term)
        left = simplify(terms.difference(bound, singleton(_first_member(bound))))
        rest = terms.intersection(terms.difference(term, singleton(member)), left)
        self._left[simplify(rest)] = left, size - 1
        return is_empty(term), (frozenset(), member, rest)


def _split_line(line: list[Value], middle: bool) -> Split:
    if not line:
        return _NO_MEMBER
    at = len(line) // 2 if middle else 0
    return NEVER, (frozenset(line[:at]), line[at], frozenset(line[at + 1 :]))


def leaders(equivalence: Term) -> Term:
    """Return one event of each class."""
    followers = terms.range_(terms.intersection(equivalence, NUMBERED_BEFORE))
    return terms.difference(terms.domain(equivalence), followers)


def _first(events: Term) -> Term:
    later = terms.range_(terms.sequence(terms.identity(events), NUMBERED_BEFORE))
    return terms.difference(events, later)


def _first_member(term: Term) -> Value:
    if term.kind is Kind.SET:
        return SomeEvent(_first(term))
    source = _first(terms.domain(term))
    target = _first(terms.range_(terms.sequence(terms.identity(source), term)))
    return SomeEvent(source), SomeEvent(target)


def _meet(first: Term, second: Term) -> Condition:
    return negation(is_empty(terms.intersection(first, second)))


def _linear_extensions(events: set[int], forced: Pairs) -> Iterator[tuple[int, ...]]:
    if not events:
        yield ()
    elif not any((x, x) in forced for x in events):
        for first in sorted(events):
            if not any((x, first) in forced for x in events):
                yield from ((first, *x) for x in _linear_extensions(events - {first}, forced))
