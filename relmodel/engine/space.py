"""The choices that make up a skeleton's candidates."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from functools import lru_cache
from math import prod

import numpy as np

from relmodel.algebra import terms
from relmodel.algebra.terms import Op, Shape, Term
from relmodel.base import limits
from relmodel.base.errors import UnsupportedError
from relmodel.events.skeletons import Skeleton
from relmodel.query.evaluator import Evaluator
from relmodel.query.relation import Relation
from relmodel.query.table import EventTable
from relmodel.sat.domains import Domain, Edge, domain, one_of

RF, FW, FIRST_CHOICE = range(3)


class Space:
    """A variable for each edge that a choice may pick: first rf's, then FW's, then the model's.

    Consecutive variables make up independent parts, each with its `Domain`.
    """

    def __init__(self, skeleton: Skeleton, number: int) -> None:
        self.skeleton = skeleton
        #: The skeleton's number in its table.
        self.number = number
        #: Each variable's edge, in the skeleton's event numbers; for a SELECT, its option.
        self.keys = [w << 32 | r for r, writes in skeleton.sources.items() for w in writes]
        #: Which input each variable belongs to: RF, FW, or FIRST_CHOICE and up.
        self.inputs = [RF] * len(self.keys)
        self.parts = [one_of(len(writes)) for writes in skeleton.sources.values()]
        for writes in skeleton.finals.values():
            self.add(FW, [one_of(len(writes))], [w << 32 | w for w in writes])

    def add(self, input_: int, parts: Sequence[Domain], keys: Sequence[int]) -> None:
        self.parts += parts
        self.keys += keys
        self.inputs += [input_] * len(keys)

    def numbered(self, number: int) -> Space:
        """Return the same space, for the skeleton's place in another table."""
        other = copy(self)
        other.number = number
        return other

    @property
    def size(self) -> int:
        """An upper bound on the number of candidates."""
        return prod([part.size for part in self.parts])

    def variables(self) -> list[range]:
        """Return each part's variables."""
        spans, end = [], 0
        for part in self.parts:
            spans.append(range(end, end := end + len(part.edges)))
        return spans


def input_terms(choices: Sequence[Term]) -> list[Term]:
    return [terms.RF, terms.FW, *choices]


def spaces(statics: Evaluator, numbers: Sequence[int], choices: Sequence[Term]) -> list[Space]:
    """Return the spaces of some of a table's skeletons."""
    table = statics.table
    found = [Space(table.skeletons[number], number) for number in numbers]
    for input_, choice in enumerate(choices, FIRST_CHOICE):
        if choice.op is Op.SELECT:
            for space in found:
                space.add(input_, [one_of(len(choice.args))], range(len(choice.args)))
        elif len(among := statics.value(choice.args[0])):
            if choice.data.shape is not Shape.SUBSET:
                _refuse_long_orders(table, among)
            pairs, forced = table.split(among), table.split(statics.value(choice.args[1]))
            for space in found:
                edges = pairs[space.number].tobytes(), forced[space.number].tobytes()
                space.add(input_, *_parts(choice.data.shape, *edges))
    return found


def _refuse_long_orders(table: EventTable, pairs: Relation) -> None:
    """An order takes a clause for every three of its events."""
    partners = np.bincount(pairs.src)
    if partners.max() > limits.ORDERED_EVENTS:
        event = int(np.flatnonzero(partners > limits.ORDERED_EVENTS)[-1])
        number = int(table.owners[event])
        span = table.skeletons[number].position(event - table.starts[number])
        raise UnsupportedError(f"an order of more than {limits.ORDERED_EVENTS} events", span)


def _edges(keys: bytes) -> list[Edge]:
    return [divmod(key, 1 << 32) for key in np.frombuffer(keys, np.int64).tolist()]


@lru_cache(maxsize=2048)
def _parts(shape: Shape, pairs: bytes, forced: bytes) -> tuple[list[Domain], list[int]]:
    """Split a choice into independent parts, and return them with their edges' keys."""
    must = set(_edges(forced))
    if shape is Shape.SUBSET:
        groups = [[edge] for edge in _edges(pairs)]
    else:
        groups = _components([(a, b) for a, b in _edges(pairs) if a != b])
    parts = []
    for edges in groups:
        node = {event: i for i, event in enumerate(sorted({x for edge in edges for x in edge}))}
        local = [(node[a], node[b]) for a, b in edges]
        needed = frozenset([mine for mine, edge in zip(local, edges, strict=True) if edge in must])
        parts.append(domain(shape, tuple(local), needed))
    return parts, [a << 32 | b for edges in groups for a, b in edges]


def _components(edges: list[Edge]) -> list[list[Edge]]:
    parent: dict[int, int] = {}

    def root(node: int) -> int:
        while node in parent:
            node = parent[node]
        return node

    for a, b in edges:
        if (first := root(a)) != (second := root(b)):
            parent[second] = first
    groups: dict[int, list[Edge]] = {}
    for edge in edges:
        groups.setdefault(root(edge[0]), []).append(edge)
    return list(groups.values())
