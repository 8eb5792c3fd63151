"""Buffers and variables, cut into cells wherever an access begins or ends."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from relmodel.base.memos import memo
from relmodel.events.traces import Cell, Datum, Ending, Function, Unknown, Why, apply
from relmodel.formats.ssa.launches.code import StopError

#: No scalar access has more bytes.
_WIDEST = 16


class Variable(NamedTuple):
    """Its name is unique in a launch."""

    name: str
    size: int
    #: Its first bytes, after which come zeros. None if it starts unset.
    initial: bytes | None = None
    #: Whether it belongs to one thread, so that its accesses are no events.
    is_private: bool = False
    is_constant: bool = False
    #: The block that it lives and dies with.
    block: int | None = None


@memo(_WIDEST**2)
def _extracting(offset: int, size: int) -> Function:
    return lambda value: (value >> (8 * offset)) % (1 << (8 * size))


@memo(_WIDEST)
def _joining(offset: int) -> Function:
    return lambda low, high: low | (high << (8 * offset))


def part(datum: Datum, offset: int, size: int) -> Datum:
    return apply(_extracting(offset, size), [datum])


def whole(cells: Sequence[Cell], data: Sequence[Datum]) -> Datum:
    joined = data[0]
    for cell, datum in zip(cells[1:], data[1:], strict=True):
        joined = apply(_joining(cell.offset - cells[0].offset), [joined, datum])
    return joined


class Region:
    """A variable in one run."""

    def __init__(self, variable: Variable, cuts: set[int], fill: int | None) -> None:
        """`cuts` are where earlier runs had to split a cell. Unset bytes hold `fill`, if given."""
        self.variable, self._cuts, self._fill = variable, cuts, fill
        self._cells: dict[int, Cell] = {}
        #: Whether a cell was split after it had been accessed, which leaves its events wrong.
        self.is_recut = False

    def check(self, offset: int, size: int, alignment: int) -> None:
        name, length = self.variable.name, self.variable.size
        if offset < 0 or offset + size > length:
            text = f"{size} bytes at offset {offset} are outside {name}, which has {length}"
            raise StopError(Ending.MEMORY, text)
        if offset % alignment:
            text = f"offset {offset} of {name} is not aligned to {alignment} bytes"
            raise StopError(Ending.MEMORY, text)

    def cells(self, offset: int, size: int) -> Sequence[Cell]:
        if (cell := self._cells.get(offset)) and cell.size == size:
            return (cell,)
        end, found = offset + size, []
        self._cut(offset)
        self._cut(end)
        while offset < end:
            found.append(self._cells.get(offset) or self._new(offset, end))
            offset += found[-1].size
        return found

    def _new(self, start: int, end: int) -> Cell:
        taken = (x for x in range(start + 1, end) if x in self._cuts or x in self._cells)
        size, variable = next(taken, end) - start, self.variable
        value: Datum = Unknown(Why.UNSET, f"{variable.name} before anything has written it")
        if variable.initial is not None:
            value = int.from_bytes(variable.initial[start : start + size], "little")
        elif self._fill is not None:
            value = int.from_bytes([self._fill] * size)
        self._cells[start] = Cell(variable.name, start, size, value, variable.block is not None)
        return self._cells[start]

    def _cut(self, at: int) -> None:
        before = (self._cells[x] for x in range(at, at - _WIDEST, -1) if x in self._cells)
        cell = next(before, None)
        if cell is None or not cell.offset < at < cell.offset + cell.size:
            return
        for start, end in ((cell.offset, at), (at, cell.offset + cell.size)):
            value = part(cell.writer.written, start - cell.offset, end - start)
            self._cells[start] = Cell(cell.region, start, end - start, value, cell.is_of_block)
        if not self.variable.is_private:
            self._cuts.add(at)
            self.is_recut = True
