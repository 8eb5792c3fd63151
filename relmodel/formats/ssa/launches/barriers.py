"""Barriers of blocks and clusters."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

from relmodel.events.traces import (
    Control,
    Ending,
    Event,
    Function,
    Order,
    Stop,
    Trace,
)
from relmodel.formats.ssa.launches.code import Operation, Running, StopError, Wait
from relmodel.formats.ssa.launches.meetings import (
    ARRIVING,
    DIVERGED,
    PASSING,
    Arrival,
    Gate,
    Meeting,
    after_all,
    go_past,
    hub,
    warp_of,
)

if TYPE_CHECKING:
    from relmodel.formats.ssa.launches.threads import Thread

#: How many a block has.
BARRIERS = 16


class _Counted(Meeting):
    """Whole warps arrive, until there are enough."""

    def __init__(self, trace: Trace, count: int, previous: _Counted | None) -> None:
        super().__init__(trace, ())
        self.count, self.arrived, self.previous = count, 0, previous
        self.warps: list[Meeting] = []

    def is_over(self) -> bool:
        return self.arrived >= self.count

    def absentees(self) -> str:
        return f"waits at a barrier for {self.count} threads, and {self.arrived} arrive"

    @cached_property
    def control(self) -> Control:
        return Control([warp.control for warp in self.warps])

    @cached_property
    def hub(self) -> Event:
        events = [x.event for warp in self.warps for x in warp.arrivals.values()]
        event = hub(self._trace, events, [self.control])
        self._trace.link("syncbar", events, [event])
        return event


class Barriers:
    """The meetings that are not over yet."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._open: dict[int, dict[Hashable, Meeting]] = {}
        self._counted: dict[Hashable, _Counted] = {}
        self._counted_in: dict[Meeting, _Counted] = {}
        #: The cluster's barrier that each thread has arrived at and not yet waited for.
        self.pending: dict[Thread, Meeting] = {}
        #: The lanes of each warp that are gathering at an instruction.
        self.gathering: dict[tuple[Thread, Operation], Meeting] = {}

    def arrive(
        self, thread: Thread, key: Hashable, members: Iterable[Thread], arrival: Arrival
    ) -> Meeting:
        meetings = self._open.setdefault(thread.place.cluster, {})
        meeting = meetings.get(key)
        if meeting is None or meeting.is_over():
            meeting = meetings[key] = Meeting(self._trace, members)
        meeting.arrivals[thread] = arrival
        meeting.missing.pop(thread, None)
        return meeting

    def leave(self, thread: Thread) -> None:
        for meeting in self._open.get(thread.place.cluster, {}).values():
            meeting.missing.pop(thread, None)

    def count(self, key: Hashable, warp: Meeting, count: int, warp_size: int) -> _Counted:
        """Let a warp, whose threads are all there, arrive at a barrier with a count."""
        if warp in self._counted_in:
            return self._counted_in[warp]
        meeting = self._counted.get(key)
        if meeting is None or meeting.is_over():
            meeting = self._counted[key] = _Counted(self._trace, count, meeting)
        if meeting.count != count:
            text = f"one barrier is given the counts {meeting.count} and {count}"
            first = next(iter(meeting.arrivals.values()))
            raise StopError(Ending.DIVERGENCE, text, [first.event])
        if meeting.previous:
            self._follow(meeting.previous, warp)
        meeting.arrived += warp_size
        meeting.warps.append(warp)
        meeting.arrivals |= warp.arrivals
        self._counted_in[warp] = meeting
        return meeting

    def _follow(self, earlier: _Counted, later: Meeting) -> None:
        text = "which use of this barrier a warp arrives for depends on how quick it is"
        for _, event, _ in later.arrivals.values():
            self._trace.orders.append(Order(earlier.hub, event, Stop(Ending.TIMING, text, event)))

    def is_free(self, key: Hashable, block: Meeting) -> bool:
        """Return whether a barrier that a block has used without a count was free for that."""
        earlier = self._counted.get(key)
        if earlier and earlier.is_over():
            self._follow(earlier, block)
        return earlier is None or earlier.is_over()

    def give_up(self, waits: Mapping[Thread, Wait]) -> None:
        """Stop the threads that are left waiting."""
        aligned: dict[Hashable, tuple[Operation, Event]] = {}
        for thread, wait in waits.items():
            operation, here = thread.flow.code[thread.position], thread.here()
            stop = Stop(Ending.BLOCKED, wait.text(), here)
            if isinstance(operation, Barrier) and operation.is_aligned:
                warp = thread.place.block, thread.place.thread // thread.machine.warp_size
                other, there = aligned.setdefault(warp, (operation, here))
                if other is not operation:
                    here.control = after_all([here.control, there.control])
                    stop = Stop(Ending.DIVERGENCE, DIVERGED, here, None, [there])
            self._trace.stops.append(stop)


@dataclass(eq=False)
class Barrier(Gate):
    """A block's barrier. The operands are its number, its count or 0, and a value to combine."""

    waits: bool = True
    #: Combines two threads' values.
    combine: Function | None = None

    def run(self, thread: Thread) -> Running:
        machine, barriers = thread.machine, thread.machine.barriers
        name, count = (thread.operand(x, "a barrier") for x in self.operands[:2])
        if name >= BARRIERS:
            text = f"there is no barrier {name}; a block has {BARRIERS}"
            raise StopError(Ending.DIVERGENCE, text)
        if count % machine.warp_size:
            text = f"a barrier's count is {count}, and must be a multiple of {machine.warp_size}"
            raise StopError(Ending.DIVERGENCE, text)
        members = warp_of(thread) if count else machine.blocks[thread.place.block]
        datum = thread.registers[self.operands[2]] if self.combine else 0
        arrival = Arrival(self, thread.emit(ARRIVING), datum)
        meeting = barriers.arrive(thread, (members[0], name, bool(count)), members, arrival)
        yield from meeting.join(thread)
        if meeting.strays:
            raise StopError(Ending.DIVERGENCE, DIVERGED, meeting.strays)
        key = thread.place.block, name
        if count:
            meeting = barriers.count(key, meeting, count, machine.warp_size)
            if not self.waits:
                thread.turns.changes += 1
                return
            if not meeting.is_over():
                yield Wait(meeting.is_over, text=meeting.absentees)
            yield from meeting.join(thread)
        elif not meeting.once("is free", partial(barriers.is_free, key, meeting)):
            raise StopError(Ending.UNSUPPORTED, "a barrier in use both with and without a count")
        go_past(thread, meeting)
        if self.combine:
            thread.registers[self.results[0]] = meeting.fold(self.combine)


@dataclass(eq=False)
class ClusterArrive(Gate):
    #: For an arrival that does not release.
    relaxed_tags: frozenset[str] | None

    def run(self, thread: Thread) -> None:
        barriers = thread.machine.barriers
        if thread in barriers.pending:
            text = "a thread arrives at its cluster's barrier twice, with no wait between"
            raise StopError(Ending.DIVERGENCE, text)
        event = thread.emit(self.relaxed_tags or ARRIVING)
        members = thread.machine.clusters[thread.place.cluster]
        meeting = barriers.arrive(thread, "cluster", members, Arrival(self, event))
        meeting.align(thread, self, event)
        barriers.pending[thread] = meeting
        meeting.released += thread.machine.groups[thread].take_fenced()


@dataclass(eq=False)
class ClusterWait(Gate):
    tags: frozenset[str]

    def run(self, thread: Thread) -> Running:
        barriers = thread.machine.barriers
        if thread not in barriers.pending:
            text = "waits at its cluster's barrier, and has not arrived there"
            yield Wait(lambda: False, text=lambda: text)
        meeting = barriers.pending.pop(thread)
        meeting.align(thread, self, thread.here())
        yield from meeting.join(thread)
        event = go_past(thread, meeting, PASSING | self.tags)
        thread.trace.link("awaited", meeting.relaxed, [event])
