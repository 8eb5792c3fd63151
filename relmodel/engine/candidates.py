"""Candidates as bit masks, and products of choices built directly in that form."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from itertools import islice, product
from math import ceil, prod
from typing import NamedTuple

import numpy as np

from relmodel.base.memos import memo
from relmodel.engine.space import Space
from relmodel.events.values import Logic, Valuation
from relmodel.query.bits import words_for
from relmodel.query.relation import Array
from relmodel.sat.domains import Domain

#: The masks of a product of up to so many are short enough to keep, and many tests share them.
_LARGEST_CACHED = 4096


class Candidates:
    """Some candidates of one skeleton. Bit k of a variable's mask is its value in candidate k."""

    def __init__(
        self, space: Space, count: int, masks: list[int], cycle: Sequence[int] = ()
    ) -> None:
        self.space, self.count, self.masks = space, count, masks
        #: For a lone candidate that was asked to have a cycle, the events of an unavoidable one.
        self.cycle = cycle

    @cached_property
    def values(self) -> Valuation:
        everything = (1 << self.count) - 1
        logic = Logic(everything, 0, operator.and_, operator.or_, everything.__xor__)
        return Valuation(self.space.skeleton, self.masks, logic)

    @cached_property
    def feasible(self) -> int:
        """The candidates whose values agree with their paths and with the filter."""
        breaches = self.values.breaches() if self.space.skeleton.constrained else []
        return (1 << self.count) - 1 & ~reduce(operator.or_, breaches, 0)

    def select(self, mask: int) -> Candidates:
        """Return the candidates in a mask, packed together."""
        rows = to_words([mask, *self.masks], words_for(self.count)).view(np.uint8)
        kept = np.unpackbits(rows[0], bitorder="little").nonzero()[0]
        bits = rows[1:].take(kept >> 3, axis=1) & (1 << (kept & 7)).astype(np.uint8)
        return Candidates(self.space, len(kept), to_masks(bits))

    def pieces(self, most: int) -> Iterator[Candidates]:
        for start in range(0, self.count, most):
            count = min(most, self.count - start)
            yield Candidates(self.space, count, [x >> start & (1 << count) - 1 for x in self.masks])

    def __add__(self, other: Candidates) -> Candidates:
        masks = [a | b << self.count for a, b in zip(self.masks, other.masks, strict=True)]
        return Candidates(self.space, self.count + other.count, masks)


def to_words(masks: Sequence[int], width: int) -> Array:
    if width == 1:
        return np.array(masks, np.uint64)[:, None]
    data = b"".join([mask.to_bytes(8 * width, "little") for mask in masks])
    return np.frombuffer(data, "<u8").reshape(len(masks), width)


def from_words(words: Array) -> list[int]:
    if words.shape[1] == 1:
        return words[:, 0].tolist()  # type: ignore[no-any-return]
    return [int.from_bytes(row.tobytes(), "little") for row in words]


def to_masks(bits: Array) -> list[int]:
    """Return a mask for each row of a table."""
    packed = np.packbits(bits, axis=1, bitorder="little")
    if packed.shape[1] == 1:
        return packed[:, 0].tolist()  # type: ignore[no-any-return]
    return [int.from_bytes(row.tobytes(), "little") for row in packed]


class Factor(NamedTuple):
    """The joint values of some variables: a row for each variable, a column for each value."""

    variables: Sequence[int]
    table: Array


def _expand(table: Array, stride: int, total: int) -> list[int]:
    """Return the masks of a factor that takes its next value every `stride` candidates."""
    if table.shape[1] == 1:
        return [(1 << total) - 1 if bit else 0 for bit in table[:, 0].tolist()]
    period = table.repeat(stride, axis=1) if stride > 1 else table
    masks, length = to_masks(period), period.shape[1]
    if length == total:
        return masks
    while length < total:
        masks = [mask | mask << length for mask in masks]
        length *= 2
    everything = (1 << total) - 1
    return [mask & everything for mask in masks]


@memo(8192)
def _expand_part(part: Domain, stride: int, total: int) -> list[int]:
    return _expand(part.table, stride, total)


def every_candidate(space: Space, most: int) -> Iterator[Candidates]:
    """Yield the whole product of a space's parts, in slices of up to `most`."""
    sizes = [part.table.shape[1] for part in space.parts]
    total = prod(sizes)
    if not 0 < total <= min(most, _LARGEST_CACHED):
        factors = map(Factor, space.variables(), (part.table for part in space.parts))
        yield from slices(space, list(factors), most)
        return
    masks, stride = [], 1
    for part, size in zip(space.parts, sizes, strict=True):
        masks += _expand_part(part, stride if size > 1 else 1, total)
        stride *= size
    yield Candidates(space, total, masks)


def slices(
    space: Space, factors: Sequence[Factor], most: int, share: tuple[int, int] = (0, 1)
) -> Iterator[Candidates]:
    """Yield the product of factors in slices of up to `most`; of each n slices, the i-th."""
    if not all(factor.table.shape[1] for factor in factors):
        return
    factors = sorted(factors, key=lambda factor: factor.table.shape[1])
    pieces, room = [], most
    for _, table in factors:
        size = table.shape[1]
        cuts = ceil(size / room)
        step = ceil(size / cuts)
        pieces.append([table[:, i : i + step] for i in range(0, size, step)])
        room //= step
    expanded: dict[int, tuple[tuple[int, int, int], list[int]]] = {}
    for tables in islice(product(*pieces), share[0], None, share[1]):
        total, stride = prod(table.shape[1] for table in tables), 1
        masks = [0] * len(space.keys)
        for i, table in enumerate(tables):
            # The factors that a slice holds whole have the same masks in the next one.
            key = (id(table), stride, total)
            if i not in expanded or expanded[i][0] != key:
                expanded[i] = key, _expand(table, stride, total)
            for variable, mask in zip(factors[i].variables, expanded[i][1], strict=True):
                masks[variable] = mask
            stride *= table.shape[1]
        yield Candidates(space, total, masks)
