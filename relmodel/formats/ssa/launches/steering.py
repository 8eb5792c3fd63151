"""Making a run's reads see what a script says that they do."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from math import inf

from relmodel.events.traces import Cell, Event, Script
from relmodel.formats.ssa.launches.code import Patience, Running, Wait


class Steering:
    def __init__(self, script: Script) -> None:
        self.script = script
        self.is_on = bool(script.cells)
        self._left = set(script.sources)
        self._writes: dict[Hashable, Event] = {}

    def hold(self, step: tuple[Hashable, int], cells: Sequence[Cell]) -> Running:
        """Keep a read until its source is there or, if it has none, until the script is over."""
        for cell in cells:
            key = (*step, cell.offset)
            if key in self.script.sources:
                if (source := self.script.sources[key]) and source not in self._writes:
                    yield Wait(lambda: source in self._writes, Patience.SOURCE)
            elif self._left and (cell.region, cell.offset) in self.script.cells:
                yield Wait(lambda: not self._left, Patience.SCRIPT)

    def source(self, read: Event, cell: Cell) -> Event:
        if (key := read.key) not in self._left:
            return cell.writer
        self._left.remove(key)
        if (wanted := self.script.sources[key]) is None:
            return cell.initial
        write = self._writes.get(wanted)
        return write if write and write.cell is cell else cell.writer

    def commit(self, write: Event, cell: Cell) -> None:
        if self.is_on and (cell.region, cell.offset) in self.script.cells:
            self._writes[write.key], ranks = write, self.script.ranks
            if cell.writer.actor and ranks.get(write.key, inf) < ranks.get(cell.writer.key, inf):
                return
        cell.writer = write
