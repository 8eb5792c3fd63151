"""The choices that make up a skeleton's candidates."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from copy import copy
from itertools import chain, compress, pairwise

import numpy as np

from relmodel.algebra import terms
from relmodel.algebra.bounds import is_local
from relmodel.algebra.terms import Op, Shape, Term
from relmodel.base import limits
from relmodel.base.errors import OversizeError
from relmodel.base.memos import memo
from relmodel.events.skeletons import Skeleton
from relmodel.query.evaluator import Evaluator
from relmodel.query.relation import Relation, distinct, edge_keys, renumber, run_starts
from relmodel.query.table import EventTable
from relmodel.query.words import connected
from relmodel.sat.domains import Domain, LongOrder, domain, one_of

RF, FW, GUARD, FIRST_CHOICE = range(4)
#: Up to this many events, tests share an order's domain. Longer ones keep their edges in arrays.
_SHORT_ORDER = 24
#: Sizes stop growing here, so that they stay quick to compute and convert to floats.
_COUNTLESS = 1 << 256


class Space:
    """A variable for each edge that a choice may pick: rf's, FW's, the guards, then the model's.

    Consecutive variables make up independent parts, each with its `Domain`.
    """

    def __init__(self, skeleton: Skeleton, number: int) -> None:
        self.skeleton = skeleton
        #: The skeleton's number in its table.
        self.number = number
        #: Each variable's edge, in the skeleton's event numbers. Options and guards have a number.
        self.keys = [w << 32 | r for r, writes in skeleton.sources.items() for w in writes]
        #: Which input each variable belongs to: RF, FW, GUARD, or FIRST_CHOICE and up.
        self.inputs = [RF] * len(self.keys)
        self.parts = [one_of(len(writes)) for writes in skeleton.sources.values()]
        for writes in skeleton.finals.values():
            self.add(FW, [one_of(len(writes))], [w << 32 | w for w in writes])
        if guards := skeleton.guard_starts[-1]:
            free = domain(Shape.SUBSET, tuple((i, i) for i in range(guards)))
            self.add(GUARD, [free], range(1, guards + 1))
        #: Groups of threads that its candidates have in one order only, to stand for all orders.
        self.twins: Sequence[Sequence[int]] = ()
        #: The pairs of its events, which is what a word of notes on a relation may cost.
        self.pairs = max(1, len(skeleton.events) ** 2)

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
        """An upper bound on the number of candidates, or else more than could ever be listed."""
        return self.size_of(range(len(self.parts)))

    def size_of(self, parts: Iterable[int]) -> int:
        size = 1
        for part in parts:
            if (size := size * self.parts[part].size) > _COUNTLESS:
                return _COUNTLESS
        return size

    def variables(self) -> list[range]:
        """Return each part's variables."""
        spans, end = [], 0
        for part in self.parts:
            spans.append(range(end, end := end + part.variables))
        return spans


def input_terms(choices: Sequence[Term]) -> list[Term]:
    return [terms.RF, terms.FW, terms.EXISTS, *choices]


def by_location(space: Space, choices: Sequence[Term]) -> dict[Hashable, list[int]]:
    """Group the parts of a space without guards. Those that span locations go under None."""
    is_own = _are_local(tuple(choices))
    events, groups = space.skeleton.events, dict[Hashable, list[int]]()
    for part, variables in enumerate(space.variables()):
        first = variables[0]
        location = events[space.keys[first] >> 32].location if is_own[space.inputs[first]] else None
        groups.setdefault(location, []).append(part)
    return groups


@memo(64)
def _are_local(choices: tuple[Term, ...]) -> list[bool]:
    return [is_local(term) for term in input_terms(choices)]


def spaces(statics: Evaluator, numbers: Sequence[int], choices: Sequence[Term]) -> list[Space]:
    """Return the spaces of some of a table's skeletons."""
    found = [Space(statics.table.skeletons[number], number) for number in numbers]
    add_choices(statics, found, choices)
    return found


def add_choices(
    statics: Evaluator,
    found: Sequence[Space],
    choices: Sequence[Term],
    imposed: Mapping[int, Sequence[int]] = {},
) -> None:
    """Give new spaces the model's choices. A lone one may have further edges `imposed`."""
    for input_, choice in enumerate(choices, FIRST_CHOICE):
        if choice.op is Op.SELECT:
            for space in found:
                space.add(input_, [one_of(len(choice.args))], range(len(choice.args)))
        elif len(among := statics.value(choice.args[0])):
            forced = statics.value(choice.args[1])
            if input_ in imposed:
                start = statics.table.starts[found[0].number]
                further = np.array(imposed[input_]) + (start << 32 | start)
                forced = Relation(distinct(np.append(forced.keys, further)))
            shape = Shape.OPTION if choice.data.one_per_target else choice.data.shape
            _add_parts(statics.table, found, input_, shape, among, forced)


def refuse_long_orders(space: Space, shapes: Collection[Shape]) -> None:
    """Encoding an order takes a clause for every three of its events."""
    for part, variables in zip(space.parts, space.variables(), strict=True):
        if part.shape in shapes and part.nodes > limits.ORDERED_EVENTS + 1:
            span = space.skeleton.position(space.keys[variables[-1]] >> 32)
            hint = "; try --verdict-only" * (part.shape is Shape.ORDER)
            raise OversizeError(f"an order of more than {limits.ORDERED_EVENTS} events{hint}", span)


def _add_parts(
    table: EventTable,
    found: Sequence[Space],
    input_: int,
    shape: Shape,
    edges: Relation,
    forced: Relation,
) -> None:
    """Split a choice into independent parts, for all the spaces at once."""
    by_number = {space.number: space for space in found}
    is_wanted = np.zeros(len(table.skeletons), np.bool_)
    is_wanted[list(by_number)] = True
    edges = edges.where(is_wanted[table.owners[edges.src]])
    labels = np.arange(len(edges))
    if shape is Shape.OPTION:
        labels = edges.dst
    elif shape is not Shape.SUBSET:
        edges = edges.where(edges.src != edges.dst)
        labels = connected(len(table.owners), edges.src, edges.dst)[edges.src]
    order = labels.argsort(kind="stable")
    edges, firsts = edges.take(order), run_starts(labels[order])
    is_forced = forced.find(edges.keys)[0] if len(forced) else edges.keys < 0
    owners = table.owners[edges.src]
    starts = np.array(table.starts)[owners]
    local = Relation(edges.keys - edge_keys(starts, starts))
    keys, flags = local.keys.tolist(), is_forced.tobytes()
    spans = pairwise([*firsts.tolist(), len(keys)])
    for number, (start, end) in zip(owners[firsts].tolist(), spans, strict=True):
        if shape is Shape.ORDER and end - start > _SHORT_ORDER * (_SHORT_ORDER - 1):
            ends = np.stack([local.src[start:end], local.dst[start:end]], axis=1)
            part: Domain = LongOrder(renumber(ends)[1][ends], is_forced[start:end])
        else:
            part = _short_part(shape, tuple(keys[start:end]), flags[start:end])
        by_number[number].add(input_, [part], keys[start:end])


@memo(2048)
def _short_part(shape: Shape, keys: tuple[int, ...], forced: bytes) -> Domain:
    if shape is Shape.OPTION:
        return one_of(len(keys))
    ends = [divmod(key, 1 << 32) for key in keys]
    place = {event: i for i, event in enumerate(sorted(set(chain(*ends))))}
    edges = tuple((place[a], place[b]) for a, b in ends)
    return domain(shape, edges, frozenset(compress(edges, forced)))
