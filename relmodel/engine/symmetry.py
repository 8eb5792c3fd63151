"""Threads that nothing tells apart, so that one order of them can stand for every order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import combinations, permutations, product
from math import factorial, prod

import numpy as np

from relmodel.algebra import terms
from relmodel.algebra.plan import Plan
from relmodel.algebra.terms import Kind, Op, Shape
from relmodel.engine.space import FIRST_CHOICE, RF, Space, add_choices
from relmodel.engine.states import State
from relmodel.events.paths import Path
from relmodel.events.skeletons import Skeleton
from relmodel.program.expressions import Apply, Expr, Slot
from relmodel.program.litmus import Test
from relmodel.query.evaluator import Evaluator
from relmodel.query.relation import Array, Relation, edge_keys

_COMMUTATIVE = ("and", "or", "==", "!=", "+")


def with_twins_ordered(statics: Evaluator, plan: Plan, space: Space, asked: Expr = 1) -> Space:
    """Return a space that has one of each set of candidates that differ by swapping twins.

    Twins are put in order by one access of each that a choice orders totally, as co does writes.
    No two orders of twins then give the same candidate, so counts can be multiplied.
    A proposition that is `asked` about must not tell them apart either.
    """
    skeleton = space.skeleton
    alike: dict[Hashable, list[int]] = {}
    for thread in range(len(skeleton.paths)):
        alike.setdefault(_signature(skeleton, thread), []).append(thread)
    if len(alike) == len(skeleton.paths):
        return space
    swaps = _Swaps(statics, plan, space, asked)
    imposed: dict[int, list[int]] = {}
    twins = []
    for group in (x for threads in alike.values() for x in swaps.groups(threads) if len(x) > 1):
        if found := _ordering(plan, space, group):
            imposed.setdefault(found[0], []).extend(found[1])
            twins.append(group)
    if not twins:
        return space
    add_choices(statics, [ordered := Space(skeleton, space.number)], plan.choices, imposed)
    ordered.twins = twins
    return ordered


def _places(test: Test, thread: int) -> list[int]:
    """Return where a thread's registers are among the observed values, in the order of names."""
    own = (i for i, observed in enumerate(test.observed) if observed.thread == thread)
    return sorted(own, key=lambda i: str(test.observed[i].place))


def _signature(skeleton: Skeleton, thread: int) -> Hashable:
    path, test = skeleton.paths[thread], skeleton.test
    events = tuple(event._replace(instruction=0, keys=()) for event in path.events)
    values = tuple(x for event in path.events for x in event.keys if x[0] == "value")
    registers = tuple(
        (i < test.shown, skeleton.register(test.observed[i])) for i in _places(test, thread)
    )
    return events, values, registers, *map(tuple, (path.constraints, path.guards, path.splits))


class _Swaps:
    """Checks that swapping two threads changes nothing that the model or the filter can see."""

    def __init__(self, statics: Evaluator, plan: Plan, space: Space, asked: Expr) -> None:
        self._skeleton, self._propositions = space.skeleton, (space.skeleton.filter, asked)
        parts = terms.walk([*(check.query.term for check in plan.checks), *plan.choices])
        # Equal signatures have settled the sets that events are tagged with.
        leaves = (
            x for x in parts if x.op is Op.CONSTANT or (x.op is Op.BASE and x.kind is Kind.RELATION)
        )
        self._edges = [statics.value_in(space.number, x) for x in leaves]
        self._edges.append(Relation(_keys(space, RF)))

    def groups(self, threads: Sequence[int]) -> list[list[int]]:
        groups: list[list[int]] = []
        for thread in threads:
            if group := next((x for x in groups if self._is_unseen(x[0], thread)), None):
                group.append(thread)
            else:
                groups.append([thread])
        return groups

    def _is_unseen(self, a: int, b: int) -> bool:
        skeleton = self._skeleton
        pairs = list(zip(_places(skeleton.test, a), _places(skeleton.test, b), strict=True))
        swapped = dict(pairs) | {y: x for x, y in pairs}
        if any(_canonical(x, swapped) != _canonical(x, {}) for x in self._propositions):
            return False
        own = np.arange(len(skeleton.paths[a].events))
        first, second = skeleton.starts[a] + own, skeleton.starts[b] + own
        image = np.arange(len(skeleton.events))
        image[first], image[second] = second, first
        images = (np.sort(edge_keys(image[x.src], image[x.dst])) for x in self._edges)
        return all(map(np.array_equal, images, (x.keys for x in self._edges)))


def _keys(space: Space, input_: int) -> Array:
    return np.sort(np.array(space.keys, np.int64)[np.array(space.inputs) == input_])


def _canonical(expr: Expr, places: Mapping[int, int]) -> Hashable:
    """Return a form of a proposition in which the order of operands does not show."""
    if type(expr) is not Apply:
        return Slot(places.get(expr.number, expr.number)) if type(expr) is Slot else expr
    args, parts = list(expr.args), []
    for arg in args:
        if expr.name in ("and", "or") and type(arg) is Apply and arg.name == expr.name:
            args += arg.args
        else:
            parts.append(_canonical(arg, places))
    return expr.name, frozenset(Counter(parts).items()) if expr.name in _COMMUTATIVE else (*parts,)


def _ordering(plan: Plan, space: Space, group: Sequence[int]) -> tuple[int, list[int]] | None:
    """Return an input, and edges of it that put a group in the order of its threads."""
    skeleton = space.skeleton
    path, starts = skeleton.paths[group[0]], [skeleton.starts[thread] for thread in group]
    found = []
    for input_, choice in enumerate(plan.choices, FIRST_CHOICE):
        if choice.data.shape is Shape.ORDER:
            keys = set(_keys(space, input_).tolist())
            ordered: dict[object, list[int]] = {}
            for i, event in enumerate(path.events):
                if (starts[0] + i) << 32 | (starts[1] + i) in keys:
                    ordered.setdefault(event.location, []).append(i)
            for anchors in filter(None, (_one_of(path, 0, x) for x in ordered.values())):
                pairs = product(combinations(starts, 2), anchors, anchors)
                edges = [(a + i) << 32 | (b + j) for (a, b), i, j in pairs]
                if keys.issuperset(edges):
                    found.append((min(anchors), input_, edges))
    return min(found)[1:] if found else None


def _one_of(path: Path, guard: int, events: Sequence[int]) -> list[int]:
    """Return some of the events, such that just one of them exists wherever a guard holds."""
    covers = {path.guards[x] if path.guards else 0: [x] for x in reversed(events)}
    # A guard's parts may come before it or after it, so this goes round until nothing is gained.
    while guard not in covers:
        ready = (x for x in path.splits if x.whole not in covers and covers.keys() >= {*x.parts})
        if not (split := next(ready, None)):
            return []
        covers[split.whole] = [event for part in split.parts for event in covers[part]]
    return covers[guard]


def in_every_order(
    test: Test, twins: Sequence[Sequence[int]], states: Mapping[State, int]
) -> Iterator[tuple[State, int]]:
    """Yield the states of all the executions that some stand for, with their counts."""
    if not twins:
        yield from states.items()
        return
    places = [[i for i in _places(test, thread) if i < test.shown] for thread in twins[0]]
    flat = [i for own in places for i in own]
    sorted_states: Counter[tuple[State, tuple[State, ...]]] = Counter()
    for state, count in in_every_order(test, twins[1:], states):
        own = sorted((tuple(state[i] for i in x) for x in places), key=repr)
        others = tuple(0 if i in flat else x for i, x in enumerate(state))
        sorted_states[others, tuple(own)] += count
    for (others, values), count in sorted_states.items():
        repeats = Counter(values)
        weight, merged = count * prod(map(factorial, repeats.values())), list(others)
        for order in _orders(repeats):
            for i, value in zip(flat, (x for own in order for x in own), strict=True):
                merged[i] = value
            yield tuple(merged), weight


def _orders(repeats: Counter[State]) -> Iterator[tuple[State, ...]]:
    """Yield each distinct order of a multiset."""
    if repeats.total() == len(repeats):
        yield from permutations(repeats)
        return
    for first in repeats:
        yield from ((first, *rest) for rest in _orders(repeats - Counter([first])))
