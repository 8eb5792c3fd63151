"""A block's shared memory is there from when some thread of it starts until its last one ends."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from relmodel.events.traces import MEETS, Control, Ending, Event, Order, Stop, Trace
from relmodel.formats.ssa.launches.memory import Variable

if TYPE_CHECKING:
    from relmodel.formats.ssa.launches.threads import Thread


class Lifetimes:
    def __init__(self, trace: Trace, blocks: Mapping[int, Sequence[Thread]]) -> None:
        self._trace, self._blocks = trace, blocks
        #: The accesses to another block's memory, with that block and the variable's name.
        self._visits: list[tuple[Event, int, str]] = []
        #: What a block must outlive: the block, the event, and the rest of an `Order`.
        self._pending: list[tuple[int, Event, Stop, bool]] = []
        self._lives: dict[int, tuple[Event, Event | None]] = {}

    def visit(self, access: Event, variable: Variable) -> None:
        assert variable.block is not None
        self._visits.append((access, variable.block, variable.name))

    def outlive(self, block: int, event: Event, otherwise: Stop, needs_barriers: bool) -> None:
        self._pending.append((block, event, otherwise, needs_barriers))

    def add_orders(self, undone: Collection[Event]) -> None:
        """Call this after the run, with the events that were taken back."""
        orders = self._trace.orders
        for access, block, name in self._visits:
            if access not in undone:
                text = f"an access to {name}, when that block may"
                early = Stop(Ending.MEMORY, f"{text} not have started", access)
                orders.append(Order(self._life(block)[0], access, early))
                late = Stop(Ending.MEMORY, f"{text} have ended", access)
                self.outlive(block, access, late, needs_barriers=False)
        for block, event, otherwise, needs_barriers in self._pending:
            if end := self._life(block)[1]:
                orders.append(Order(event, end, otherwise, needs_barriers))

    def _life(self, block: int) -> tuple[Event, Event | None]:
        """Return events for a block's start and, if all its threads exit, for its end."""
        if block not in self._lives:
            trace, threads, end = self._trace, self._blocks[block], None
            firsts = [Event(x.actor, -1, frozenset(), None, None) for x in threads]
            start = Event(None, 0, frozenset(), None, None)
            trace.events += [start, *firsts]
            trace.link(MEETS, [start], firsts)
            if all(x.has_exited for x in threads):
                end = Event(None, 0, frozenset(), Control([x.control for x in threads]), None)
                trace.link(MEETS, [x.emit_next() for x in threads], [end])
                trace.events.append(end)
            self._lives[block] = start, end
        return self._lives[block]
