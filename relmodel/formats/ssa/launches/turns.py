"""Turns of loops that change nothing. A thread stays after one, as nothing is lost by that."""

from __future__ import annotations

import operator
from collections.abc import Collection, Sequence, Sized
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from relmodel.events.traces import Cell, Control, Datum, Either, Lenient, Spin, Traced, apply, equal

if TYPE_CHECKING:
    from relmodel.formats.ssa.launches.threads import Thread

#: What is unknown may have changed.
_KNOWN = Lenient(lambda is_same: int(is_same == 1))


class Turn(NamedTuple):
    """A thread at the head of a loop."""

    registers: Sequence[Datum]
    step: int
    control: Control
    changes: int
    branches: int
    #: How many events it had when the turns began that have made no change since.
    quiet: int
    #: The lengths of its lists.
    rewritten: int
    meetings: int
    events: int
    decisions: int


class Turns:
    def __init__(self, thread: Thread) -> None:
        self._thread = thread
        #: Counts what it has done that another turn would not do alike.
        self.changes = 0
        #: Counts its branches on values that are not constants.
        self.branches = 0
        #: What memory held and what the thread wrote there, where those may be the same. A cell
        #: is given if it is private, and so has no events to undo.
        self._rewritten: list[tuple[Datum, Datum, Cell | None]] = []
        #: Those that it has met at each barrier or exchange.
        self.meetings: list[Collection[Thread]] = []
        self.latest: dict[int, Turn] = {}
        #: While it waits to learn whether its whole group spins, the meetings of its last turn.
        self.resting: Sequence[Collection[Thread]] | None = None

    def rewrites(self, old: Datum, new: Datum, private: Cell | None = None) -> None:
        if isinstance(old, Traced) or isinstance(new, Traced):
            self._rewritten.append((old, new, private))
        elif old != new:
            self.changes += 1

    def set_private(self, cell: Cell, datum: Datum) -> None:
        old, cell.writer.written = cell.writer.written, datum
        self.rewrites(old, datum, cell)

    def begin(self, head: int) -> None:
        thread = self._thread
        registers = [thread.registers[x] for x in thread.flow.heads[head]]
        lists: list[Sized] = [self._rewritten, self.meetings, thread.events, thread.decisions]
        last = self.latest.get(head)
        quiet = last.quiet if last and last.changes == self.changes else len(thread.events)
        counts = self.changes, self.branches, quiet, *map(len, lists)
        self.latest[head] = Turn(registers, thread.step, thread.control, *counts)

    def spin(self, head: int) -> Spin | None:
        """Return the turn that ends if the thread goes to a loop's head now, if it may be idle."""
        thread, turn = self._thread, self.latest.get(head)
        if turn is None or turn.changes != self.changes:
            return None
        now = (thread.registers[x] for x in thread.flow.heads[head])
        pairs = []
        for old, new in zip(turn.registers, now, strict=True):
            if isinstance(old, Traced) or isinstance(new, Traced):
                if old is not new:
                    pairs.append((old, new))
            elif old != new:
                return None
        if self._has_new_access(turn):
            return None
        is_idle: Datum = 1
        for pair in [*pairs, *(x[:2] for x in self._rewritten[turn.rewritten :])]:
            is_idle = apply(operator.and_, [is_idle, apply(_KNOWN, [apply(equal, pair)])])
        data = (decision.datum for decision in thread.decisions[turn.decisions :])
        passing = [partial(x.passes, head) for x in data if isinstance(x, Either)]
        return Spin(thread.events[turn.events :], is_idle, passing)

    def has_polled(self, head: int) -> bool:
        """Whether the last turn may have gone by what an atomic or volatile read saw."""
        if (turn := self.latest.get(head)) is None or turn.branches == self.branches:
            return False
        reads = (x for x in self._thread.events[turn.events :] if "R" in x.tags and not x.commutes)
        return any(x.tags.isdisjoint({"WEAK", "ARRIVAL", "WAIT"}) for x in reads)

    def _has_new_access(self, turn: Turn) -> bool:
        """An access may race with what comes after its turn, so the thread goes on from it once.

        That is needless before a turn's first branch or barrier, as the next turn does the same.
        """
        thread = self._thread
        events = thread.events[turn.events :]
        steps = [x.at.step for x in thread.decisions[turn.decisions :]]
        steps += (x.step for x in events if "CBAR" in x.tags)
        first = min(steps, default=thread.step)
        if not (later := {(x.site, x.cell) for x in events if x.cell and x.step > first}):
            return False
        return not later <= {(x.site, x.cell) for x in thread.events[turn.quiet : turn.events]}

    def met(self, head: int) -> Sequence[Collection[Thread]]:
        return self.meetings[self.latest[head].meetings :]

    def undo(self, head: int) -> None:
        """Forget an idle turn in which the thread met no one."""
        thread, turn = self._thread, self.latest[head]
        thread.machine.undone.update(thread.events[turn.events :])
        del thread.events[turn.events :], thread.decisions[turn.decisions :]
        while len(self._rewritten) > turn.rewritten:
            old, _, private = self._rewritten.pop()
            if private:
                private.writer.written = old
        thread.step, thread.control = turn.step, turn.control
        for register, datum in zip(thread.flow.heads[head], turn.registers, strict=True):
            thread.registers[register] = datum
        self.latest = {x: y for x, y in self.latest.items() if y.step < turn.step}

    def all_rest(self) -> bool:
        """Whether those that it met in its last turn, and so on, have all had that idle turn."""
        pending, seen = list(self.resting or ()), set[int]()
        while pending:
            if id(meeting := pending.pop()) not in seen:
                seen.add(id(meeting))
                for other in meeting:
                    if not any(x is meeting for x in other.turns.resting or ()):
                        return False
                    pending += other.turns.resting or ()
        return True
