"""What the lanes of a warp do together: its barrier, and the exchanges of its registers."""

from __future__ import annotations

from collections.abc import Callable, Generator, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from relmodel.events.traces import Datum, Ending, Event, Stop
from relmodel.formats.ssa.launches.code import Operation, Patience, Running, StopError, Wait
from relmodel.formats.ssa.launches.meetings import ARRIVING, Arrival, Meeting, go_past, warp_of

if TYPE_CHECKING:
    from relmodel.formats.ssa.launches.threads import Thread


def _meet_lanes(
    thread: Thread, operation: Operation, kind: Hashable, event: Event, datum: Datum = 0
) -> Generator[Wait, None, Meeting]:
    """Wait for the lanes in the mask, which is the first operand."""
    mask, warp = thread.operand(operation.operands[0], "a mask of lanes"), warp_of(thread)
    lane = thread.place.thread % thread.machine.warp_size
    if not mask >> lane & 1:
        raise StopError(Ending.DIVERGENCE, f"lane {lane} is not in its own mask {mask:#x}")
    event.control = thread.control
    members = (x for i, x in enumerate(warp) if mask >> i & 1)
    arrival = Arrival(operation, event, datum)
    meeting = thread.machine.barriers.arrive(thread, (warp[0], mask, kind), members, arrival)
    yield from meeting.join(thread)
    return meeting


@dataclass(eq=False)
class WarpBarrier(Operation):
    def run(self, thread: Thread) -> Running:
        meeting = yield from _meet_lanes(thread, self, None, thread.emit(ARRIVING))
        go_past(thread, meeting)


@dataclass(eq=False)
class ActiveLanes(Operation):
    """The mask of the lanes that happen to run together. A run has each alone, or all that come."""

    def run(self, thread: Thread) -> Running:
        machine, warp, here = thread.machine, warp_of(thread), thread.here()
        if not thread.flow.is_live(thread.position + 1, self.results[0]):
            return
        if len(warp) > 1:
            text = "activemask may give any lanes that happen to run together"
            thread.trace.doubts.append(Stop(Ending.TIMING, text, here))
        key, gathering = (warp[0], self), machine.barriers.gathering
        meeting = gathering.setdefault(key, Meeting(thread.trace, ()))
        meeting.arrivals[thread] = Arrival(self, here)
        if machine.manner.lanes_converge:
            yield Wait(lambda: gathering.get(key) is not meeting, Patience.SCRIPT)
        if gathering.get(key) is meeting:
            del gathering[key]
        yield from meeting.join(thread)
        thread.registers[self.results[0]] = sum(1 << lane for lane in meeting.data)


class Lanes(NamedTuple):
    """What a thread has after an exchange."""

    own: int
    meeting: Meeting
    #: The operands after the mask and the value, as numbers.
    operands: Sequence[int]


@dataclass(eq=False)
class Exchange(Operation):
    """The lanes in a mask each give a value, which is the second operand. It orders no memory."""

    #: Only exchanges of one kind meet.
    kind: Hashable
    outcome: Callable[[Lanes], Sequence[Datum]]

    def run(self, thread: Thread) -> Running:
        operands = [thread.operand(x, "a lane") for x in self.operands[2:]]
        datum, size = thread.registers[self.operands[1]], thread.machine.warp_size
        meeting = yield from _meet_lanes(thread, self, self.kind, thread.here(), datum)
        data = self.outcome(Lanes(thread.place.thread % size, meeting, operands))
        for register, result in zip(self.results, data, strict=False):
            thread.registers[register] = result
