"""Following all the paths of a relation while an automaton reads along, as Kater does.

Each step is split into cases, by the transitions that the automaton is then sure to have.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache
from heapq import heappop, heappush
from itertools import compress, count, product
from typing import Generic, NamedTuple, TypeVar

from relmodel.algebra.terms import EVENTS, ID, Kind, Op, Term
from relmodel.tools.proofs.logic import targets
from relmodel.tools.proofs.normal import arms, both, either, ends, operands, star, test, then

State = TypeVar("State", bound=Hashable)
#: From a relation and some labels to cases that cover its edges, with the labels that each has.
Split = Callable[[Term, tuple[Term, ...]], list[list[bool]]]
_PATHS = (Op.EMPTY, Op.IDENTITY, Op.UNION, Op.SEQUENCE, Op.CLOSURE)
#: The cases of an intersection's operands multiply. An operand that would pass this is ignored.
_MOST_MERGED = 64


class _Case(NamedTuple):
    """What is known at the end of some paths."""

    #: The automaton can be in each of the states with these numbers.
    states: frozenset[int]
    #: The last event is in each of these.
    sets: frozenset[Term]

    def is_within(self, other: _Case) -> bool:
        return self.states <= other.states and self.sets <= other.sets

    def together(self, other: _Case) -> _Case:
        return _Case(self.states | other.states, self.sets | other.sets)

    @property
    def event(self) -> Term:
        return test(both(sorted(self.sets, key=lambda x: x.serial)))


def _hardest(cases: Iterable[_Case]) -> list[_Case]:
    """A case that knows more than another needs no proof of its own."""
    kept: list[_Case] = []
    for case in sorted(dict.fromkeys(cases), key=lambda x: len(x.states) + len(x.sets)):
        if not any(x.is_within(case) for x in kept):
            kept.append(case)
    return kept


def _conjuncts(events: Term) -> frozenset[Term]:
    return frozenset(operands(Op.INTERSECTION, events)) - {EVENTS}


class Reader(Generic[State]):
    """`accepting` gives the events at which a path may end in a state."""

    def __init__(
        self,
        transitions: Callable[[State], Iterable[tuple[Term, State]]],
        accepting: Callable[[State], Term],
        split: Split,
    ) -> None:
        self._transitions, self._accepting, self._split = transitions, accepting, split
        self._states: list[State] = []
        self._number = cache(self._new_number)
        self._across = cache(self._step)
        self._leaving = cache(self._labels)

    def _new_number(self, state: State) -> int:
        self._states.append(state)
        return len(self._states) - 1

    def accepts(self, term: Term, start: Iterable[State]) -> bool:
        """Whether the automaton accepts every path of a relation."""
        for case in self._after(term, _Case(frozenset(map(self._number, start)), frozenset())):
            ending = either((self._accepting(self._states[x]) for x in case.states), Kind.SET)
            if not all(map(all, self._split(case.event, (test(ending),)))):
                return False
        return True

    def _after(self, term: Term, start: _Case) -> Iterator[_Case]:
        """Yield cases that cover the paths of a relation. The likeliest to fail come early."""
        order = count()
        pending = [(0, next(order), term, start)]
        seen: dict[Term, list[_Case]] = {}
        while pending:
            _, _, rest, case = heappop(pending)
            if any(x.is_within(case) for x in seen.setdefault(rest, [])):
                continue
            seen[rest].append(case)
            if rest is ID:
                yield case
                continue
            for left, following in self._onward(rest, case):
                # Without a state, all that is left to see is whether the path can be finished.
                turn = next(order) if following.states else -next(order)
                heappush(pending, (len(following.states), turn, left, following))

    def _onward(self, rest: Term, case: _Case) -> list[tuple[Term, _Case]]:
        """Deal with the first factor of what is left of a path."""
        first, *others = operands(Op.SEQUENCE, rest)
        match first.op:
            case Op.EMPTY | Op.UNION:
                return [(then(arm, *others), case) for arm in arms(first)]
            case Op.CLOSURE:
                return [(then(first.args[0], star(first), *others), case)]
            case Op.IDENTITY:
                case = case._replace(sets=case.sets | _conjuncts(first.args[0]))
                return [(then(*others), case)] if self._split(case.event, ()) else []
        # A step is taken together with the set that it leads into.
        if others and others[0].op is Op.IDENTITY:
            first = then(first, others.pop(0))
        return [(then(*others), x) for x in self._across(first, case)]

    def _labels(self, states: frozenset[int]) -> dict[int, Term]:
        labels: dict[int, list[Term]] = {}
        for state in sorted(states):
            for label, following in self._transitions(self._states[state]):
                labels.setdefault(self._number(following), []).append(label)
        return {following: either(options) for following, options in labels.items()}

    def _step(self, edge: Term, case: _Case) -> list[_Case]:
        labels, sets = self._leaving(case.states), _conjuncts(targets(edge))
        splits = self._split(then(case.event, edge), tuple(labels.values()))
        cases = [_Case(frozenset(compress(labels, x)), sets) for x in splits]
        # The ends of an intersection are also joined by a path of each operand.
        for path in operands(Op.INTERSECTION, ends(edge)[1]):
            if path.op in _PATHS:
                pairs = list(product(cases, _hardest(self._after(path, case))))
                if len(pairs) <= _MOST_MERGED:
                    cases = _hardest(a.together(b) for a, b in pairs)
        return cases
