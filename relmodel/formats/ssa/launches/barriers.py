"""Barriers of blocks and clusters, and the meetings that a warp's instructions also use.

A barrier is one hub: an event that every arrival leads to, and that leads to every wait.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import TYPE_CHECKING, NamedTuple

from relmodel.events.traces import (
    MEETS,
    Actor,
    Control,
    Datum,
    Ending,
    Event,
    Function,
    Order,
    Stop,
    Trace,
    apply,
)
from relmodel.formats.ssa.launches.code import Operation, Running, StopError, Wait

if TYPE_CHECKING:
    from relmodel.formats.ssa.launches.threads import Thread

#: How many a block has.
BARRIERS = 16
_PASSING = frozenset({"F", "CBAR"})
ARRIVING = _PASSING | {"ARRIVE"}


class Arrival(NamedTuple):
    operation: Operation
    event: Event
    datum: Datum = 0


def _after_all(controls: Iterable[Control | None]) -> Control:
    return Control(list(dict.fromkeys(filter(None, controls))))


def hub(trace: Trace, arrivals: Sequence[Event], controls: Iterable[Control | None]) -> Event:
    first = arrivals[0]
    actor = Actor(None, "", first.actor.scopes if first.actor else {})
    event = Event(actor, 0, frozenset({"CBAR"}), _after_all(controls), first.site)
    trace.events.append(event)
    return event


class Meeting:
    """It is over once no thread is missing. One that has exited is not missed."""

    def __init__(self, trace: Trace, members: Iterable[Thread]) -> None:
        self._trace, self.members = trace, list(members)
        self.missing = dict.fromkeys(x for x in self.members if not x.has_exited)
        self.arrivals: dict[Thread, Arrival] = {}
        #: Operations that a fence has released, without what came before them.
        self.released: list[Event] = []
        self._results: dict[Hashable, Datum] = {}
        #: At a cluster's barrier, the first arrival and the first wait of each warp.
        self._leaders: dict[Hashable, tuple[ClusterArrive | ClusterWait, Event]] = {}

    def is_over(self) -> bool:
        return not self.missing

    def absentees(self) -> str:
        first, *others = (thread.actor.name for thread in self.missing)
        return f"waits for {first}" + (f" and {len(others)} more" if others else "")

    @cached_property
    def control(self) -> Control:
        absent = (x.control for x in self.members if x not in self.arrivals)
        return _after_all([*(x.event.control for x in self.arrivals.values()), *absent])

    @cached_property
    def hub(self) -> Event:
        events = [x.event for x in self.arrivals.values()]
        event = hub(self._trace, events, [self.control])
        self._trace.link("syncbar", [x for x in events if "CBAR" in x.tags], [event])
        self._trace.link(MEETS, self.relaxed, [event])
        self._trace.link("completes", self.released, [event])
        return event

    @cached_property
    def relaxed(self) -> list[Event]:
        return [x.event for x in self.arrivals.values() if "ARRIVAL" in x.event.tags]

    @cached_property
    def strays(self) -> Sequence[Event]:
        """Two arrivals from different instructions, of which one must be reached by all."""
        arrivals = list(self.arrivals.values())
        for one in arrivals:
            if isinstance(one.operation, Barrier) and one.operation.is_aligned:
                others = (x.event for x in arrivals if x.operation is not one.operation)
                return [one.event, other] if (other := next(others, None)) else []
        return []

    @cached_property
    def data(self) -> dict[int, Datum]:
        """What each lane gave."""
        return {x.place.thread % x.machine.warp_size: y.datum for x, y in self.arrivals.items()}

    def once(self, key: Hashable, compute: Callable[[], Datum]) -> Datum:
        """Return a result that is the same for every thread."""
        if key not in self._results:
            self._results[key] = compute()
        return self._results[key]

    def fold(self, function: Function) -> Datum:
        data = (x.datum for x in self.arrivals.values())
        return self.once(function, lambda: reduce(lambda a, b: apply(function, [a, b]), data))

    def align(self, thread: Thread, operation: ClusterArrive | ClusterWait, event: Event) -> None:
        """Stop a thread that is at another instruction than its warp, if either is `.aligned`."""
        key = warp_of(thread)[0], isinstance(operation, ClusterWait)
        other, there = self._leaders.setdefault(key, (operation, event))
        if other is not operation and (other.is_aligned or operation.is_aligned):
            thread.control = _after_all([thread.control, there.control])
            raise StopError(Ending.DIVERGENCE, _DIVERGED, [there])

    def join(self, thread: Thread) -> Running:
        if self.missing:
            yield Wait(self.is_over, text=self.absentees)
        thread.control = Control([thread.control, self.control])
        thread.turns.meetings.append(self.arrivals)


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
                    here.control = _after_all([here.control, there.control])
                    stop = Stop(Ending.DIVERGENCE, _DIVERGED, here, None, [there])
            self._trace.stops.append(stop)


_DIVERGED = "threads that must reach one barrier together are at different ones"


def warp_of(thread: Thread) -> Sequence[Thread]:
    size = thread.machine.warp_size
    first = thread.place.thread // size * size
    return thread.machine.blocks[thread.place.block][first : first + size]


def go_past(thread: Thread, meeting: Meeting, tags: frozenset[str] = _PASSING) -> Event:
    sources = [meeting.hub]
    event = thread.emit_next(tags)
    thread.trace.link("syncbar", sources, [event])
    return event


@dataclass(eq=False)
class Barrier(Operation):
    """A block's barrier. The operands are its number, its count or 0, and a value to combine."""

    is_aligned: bool
    waits: bool = True
    #: Combines two threads' values.
    combine: Function | None = None

    def run(self, thread: Thread) -> Running:
        machine, barriers = thread.machine, thread.machine.barriers
        name, count = (thread.operand(x, "a barrier") for x in self.operands[:2])
        if name >= BARRIERS:
            raise StopError(
                Ending.DIVERGENCE, f"there is no barrier {name}; a block has {BARRIERS}"
            )
        if count % machine.warp_size:
            text = f"a barrier's count is {count}, and must be a multiple of {machine.warp_size}"
            raise StopError(Ending.DIVERGENCE, text)
        members = warp_of(thread) if count else machine.blocks[thread.place.block]
        datum = thread.registers[self.operands[2]] if self.combine else 0
        arrival = Arrival(self, thread.emit(ARRIVING), datum)
        meeting = barriers.arrive(thread, (members[0], name, bool(count)), members, arrival)
        yield from meeting.join(thread)
        if meeting.strays:
            raise StopError(Ending.DIVERGENCE, _DIVERGED, meeting.strays)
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
class ClusterArrive(Operation):
    #: For an arrival that does not release.
    relaxed_tags: frozenset[str] | None
    is_aligned: bool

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
class ClusterWait(Operation):
    tags: frozenset[str]
    is_aligned: bool

    def run(self, thread: Thread) -> Running:
        barriers = thread.machine.barriers
        if thread not in barriers.pending:
            text = "waits at its cluster's barrier, and has not arrived there"
            yield Wait(lambda: False, text=lambda: text)
        meeting = barriers.pending.pop(thread)
        meeting.align(thread, self, thread.here())
        yield from meeting.join(thread)
        event = go_past(thread, meeting, _PASSING | self.tags)
        thread.trace.link("awaited", meeting.relaxed, [event])
