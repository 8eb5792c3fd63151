"""Threads that wait for each other, at a barrier or at an instruction of their warp.

A meeting is one hub: an event that every arrival leads to, and that leads to every wait.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import TYPE_CHECKING, NamedTuple

from relmodel.events.traces import (
    MEETS,
    Actor,
    Control,
    Datum,
    Ending,
    Event,
    Function,
    Trace,
    apply,
)
from relmodel.formats.ssa.launches.code import Operation, Running, StopError, Wait

if TYPE_CHECKING:
    from relmodel.formats.ssa.launches.threads import Thread

PASSING = frozenset({"F", "CBAR"})
ARRIVING = PASSING | {"ARRIVE"}
DIVERGED = "threads that must reach one barrier together are at different ones"


@dataclass(eq=False)
class Gate(Operation):
    """An instruction at which the threads of a block or of a cluster meet."""

    #: Whether a warp's threads must all reach this very instruction.
    is_aligned: bool


class Arrival(NamedTuple):
    operation: Operation
    event: Event
    datum: Datum = 0


def after_all(controls: Iterable[Control | None]) -> Control:
    return Control(list(dict.fromkeys(filter(None, controls))))


def hub(trace: Trace, arrivals: Sequence[Event], controls: Iterable[Control | None]) -> Event:
    first = arrivals[0]
    actor = Actor(None, "", first.actor.scopes if first.actor else {})
    event = Event(actor, 0, frozenset({"CBAR"}), after_all(controls), first.site)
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
        self._leaders: dict[tuple[Thread, type], tuple[Gate, Event]] = {}

    def is_over(self) -> bool:
        return not self.missing

    def absentees(self) -> str:
        first, *others = (thread.actor.name for thread in self.missing)
        return f"waits for {first}" + (f" and {len(others)} more" if others else "")

    @cached_property
    def control(self) -> Control:
        absent = (x.control for x in self.members if x not in self.arrivals)
        return after_all([*(x.event.control for x in self.arrivals.values()), *absent])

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
            if isinstance(one.operation, Gate) and one.operation.is_aligned:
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

    def align(self, thread: Thread, operation: Gate, event: Event) -> None:
        """Stop a thread that is at another instruction than its warp, if either is `.aligned`."""
        key = warp_of(thread)[0], type(operation)
        other, there = self._leaders.setdefault(key, (operation, event))
        if other is not operation and (other.is_aligned or operation.is_aligned):
            thread.control = after_all([thread.control, there.control])
            raise StopError(Ending.DIVERGENCE, DIVERGED, [there])

    def join(self, thread: Thread) -> Running:
        if self.missing:
            yield Wait(self.is_over, text=self.absentees)
        thread.control = Control([thread.control, self.control])
        thread.turns.meetings.append(self.arrivals)


def warp_of(thread: Thread) -> Sequence[Thread]:
    size = thread.machine.warp_size
    first = thread.place.thread // size * size
    return thread.machine.blocks[thread.place.block][first : first + size]


def go_past(thread: Thread, meeting: Meeting, tags: frozenset[str] = PASSING) -> Event:
    sources = [meeting.hub]
    event = thread.emit_next(tags)
    thread.trace.link("syncbar", sources, [event])
    return event
