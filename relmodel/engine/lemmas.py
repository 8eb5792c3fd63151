"""What holds of every candidate, whatever the model, and takes a solver N! steps to find out.

N threads can take a lock or add to a counter in N! orders. With these lemmas the solver need only
look at two writes that are next to each other in the order.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from relmodel.algebra.terms import Shape
from relmodel.base.memos import memo
from relmodel.engine.space import Space
from relmodel.engine.spreads import MOST_VALUES, LiteralValuation
from relmodel.events.skeletons import Skeleton
from relmodel.events.values import Spread
from relmodel.program.expressions import Expr, Slot, Value, subexpressions, substitute
from relmodel.query.relation import Array, Relation, edge_keys, notes_of
from relmodel.sat.chains import Closure
from relmodel.sat.circuit import FALSE, TRUE, Circuit
from relmodel.sat.induction import Lemma, Order

#: Fewer writes have too few orders to need a lemma, and more take too many gates.
_FEWEST, _MOST = 4, 64
#: With fewer threads, what a closure says of their writes is soon proved as it is.
_MANY_THREADS = 5
_OLD = Slot(0)


class Lemmas:
    def __init__(self, space: Space, start: int, literals: Sequence[int], circuit: Circuit) -> None:
        """`start` is the number of the skeleton's first event in its table."""
        self._skeleton, self._start, self._circuit = space.skeleton, start, circuit
        #: For each total order, its edges with their literals.
        self._orders: list[Relation] = []
        for part, own in zip(space.parts, space.variables(), strict=True):
            is_total = part.shape is Shape.ORDER and len(own) == part.nodes * (part.nodes - 1)
            if is_total and part.nodes >= _FEWEST:
                span = slice(own.start, own.stop)
                edges = Relation(np.array(space.keys[span]), np.array(literals[span]))
                self._orders.append(edges.take(edges.keys.argsort()))

    def _table(self, relation: Relation, events: Array) -> Array:
        if not len(relation):
            return np.full((len(events),) * 2, FALSE)
        found, rows = relation.find(edge_keys(events[:, None], events))
        return np.where(found, notes_of(relation, self._circuit)[rows], FALSE)

    def of_closure(self, closure: Closure) -> Iterator[Lemma]:
        """If each write has an edge to the next, then it has one to all that are later."""
        for edges in self._orders:
            events = np.unique(edges.src)
            heads = self._table(closure.heads, events + self._start) != FALSE
            np.fill_diagonal(heads, False)
            events = events[heads.any(axis=0) | heads.any(axis=1)]
            events = events[events >= self._skeleton.starts[0]]
            if len({*map(self._skeleton.thread_of, events)}) < _MANY_THREADS or len(events) > _MOST:
                continue
            order = Order(self._circuit, self._table(edges, events))
            steps, paths, heads = (self._table(x, events + self._start) for x in closure)
            a, b = ((order.before != FALSE) & (heads != FALSE)).nonzero()
            # Single steps make the stronger hypothesis, and paths the likelier one.
            for links in (steps, paths):
                unbroken, lemma = order.induction(links)
                ends = np.stack([-unbroken[b], -order.before[a, b], heads[a, b]], axis=1)
                lemma.conclusions.extend(ends.tolist())
                yield lemma

    def of_counters(self, values: LiteralValuation) -> Iterator[Lemma]:
        """If each write changes the value of the one before, and the changes commute, then a
        value depends on which writes are earlier and not on their order.
        """
        for edges in self._orders:
            initial, *others = np.unique(edges.src).tolist()
            changes = {x: change for x in others if (change := _change(self._skeleton, x))}
            first = self._skeleton.events[initial].value
            is_initial = self._skeleton.thread_of(initial) < 0
            if is_initial and type(first) is int and _FEWEST <= len(changes) <= _MOST:
                functions = [change.function for change in changes.values()]
                reads = [values.of_read(change.read) for change in changes.values()]
                if _commute(functions, first) and not values.is_cut:
                    order = Order(self._circuit, self._table(edges, np.array([*changes])))
                    yield self._counter(order, (initial, first), changes, reads, values)

    def _counter(
        self,
        order: Order,
        initial: tuple[int, Value],
        changes: Mapping[int, _Change],
        reads: Sequence[Spread],
        values: LiteralValuation,
    ) -> Lemma:
        """`initial` is the initial write, with its value."""
        circuit, skeleton, (start, first) = self._circuit, self._skeleton, initial
        sources = [dict(values.sources[change.read]) for change in changes.values()]
        links = np.array([[own.get(write, FALSE) for own in sources] for write in changes])
        exists = [values.guards[skeleton.guard(write)] for write in changes]
        starts = [
            circuit.any([-exists[i], own.get(start, FALSE), *order.before[:, i].tolist()])
            for i, own in enumerate(sources)
        ]
        unbroken, lemma = order.induction(links, np.array(starts))
        functions = [x.function for x in changes.values()]
        for i, column in enumerate(order.before.T.tolist()):
            unless, sums = [-int(unbroken[i]), -exists[i]], {first: TRUE}
            for function, is_earlier in zip(functions, column, strict=True):
                sums = self._changed(sums, function, is_earlier)
            for value in (x for x in sums if x in reads[i]):
                lemma.premises.append(-sums[value])
                lemma.conclusions.append([*unless, -sums[value], reads[i][value]])
            # A value such as 0 in a count of references tells at once which writes are earlier.
            for j, is_earlier in enumerate(column):
                others = tuple(x for k, x in enumerate(functions) if k not in (i, j))
                left = (reads[i].get(x, FALSE) for x in _reached(others, first))
                lemma.conclusions.append([*unless, is_earlier, *left])
        return lemma

    def _changed(self, old: Spread, function: Expr, condition: int) -> Spread:
        circuit, new = self._circuit, Spread()
        for value, holds in old.items():
            for result, way in ((_applied(function, value), condition), (value, -condition)):
                if (where := circuit.and_(holds, way)) != FALSE:
                    new[result] = circuit.or_(new.get(result, FALSE), where)
        return new


class _Change(NamedTuple):
    read: int
    #: What is written, in terms of `_OLD`.
    function: Expr


def _change(skeleton: Skeleton, write: int) -> _Change | None:
    """Return how a write's value comes from one read of its own location, if it does."""
    event = skeleton.events[write]
    slots = {x for x in subexpressions(event.value or 0) if type(x) is Slot}
    if len(slots) != 1 or (slot := slots.pop()).number < 0:
        return None
    read = skeleton.starts[skeleton.thread_of(write)] + slot.number
    if skeleton.events[read].location != event.location:
        return None
    return _Change(read, substitute(event.value or 0, {slot: _OLD}))


@memo(1 << 12)
def _applied(function: Expr, value: Value) -> Value:
    return substitute(function, {_OLD: value})  # type: ignore[return-value]  # no slot is left


@memo(1 << 10)
def _reached(functions: tuple[Expr, ...], first: Value) -> list[Value]:
    """Return the values that some of the functions lead to in turn, or else too many of those."""
    reached = {first: None}
    for function in functions:
        if len(reached) < MOST_VALUES:
            reached |= {_applied(function, value): None for value in reached}
    return list(reached)


def _commute(functions: Sequence[Expr], first: Value) -> bool:
    """Whether they do on all the values that they lead to, and those are few."""
    reached = _reached(tuple(functions), first)
    return len(reached) < MOST_VALUES and all(
        _applied(f, _applied(g, x)) == _applied(g, _applied(f, x))
        for (f, g), x in product(combinations(set(functions), 2), reached)
    )
