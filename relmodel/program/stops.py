"""Programs without loops, in which each thread says in a register how it has ended.

A thread that fails, waits for ever or comes to the bound of a loop ends like any other. So one
formula has every execution, and each question about them is a proposition or a flag.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from relmodel.base.source import Span
from relmodel.program.architecture import event_set, relation
from relmodel.program.expressions import Address, Expr, Slot, Value, op
from relmodel.program.instructions import Assign, Halt, Operation
from relmodel.program.litmus import Observed, Test
from relmodel.program.logic import any_of

FATE, STOP = "how it ended", "where it stopped"
#: The names by which the check for hangs knows the events that would repeat for ever.
REPEATING_NAMES = {
    "REPEATED": event_set("events that a thread goes on repeating"),
    "STUCK": event_set("the ends of threads that go on repeating their last turn"),
    "last-turn": relation("from each access of such a turn to that end"),
}


class Fate(IntEnum):
    DONE = 0
    #: Nothing has created it.
    UNBORN = 1
    #: The scheduler does not run it any further.
    STALLED = 2
    #: It is back where it was, and has changed nothing.
    SPINNING = 3
    #: At a mutex, a join, a barrier or a condition variable.
    BLOCKED = 4
    #: What would follow is of no interest, or is in another execution.
    DISCARDED = 5
    #: At the bound of a loop.
    CUT = 6
    ASSERTION = 7
    MEMORY = 8
    #: At something that cannot be checked.
    REFUSED = 9


class StopPoint(NamedTuple):
    fate: Fate
    text: str
    span: Span
    #: What to raise the bound of.
    loop: Hashable = None


class StopPoints:
    """Numbers the places where threads stop, from 1. Threads with one text get the same numbers."""

    def __init__(self) -> None:
        self._numbers: dict[StopPoint, int] = {}

    def number(self, stop: StopPoint) -> int:
        return self._numbers.setdefault(stop, len(self._numbers) + 1)

    def halt(self, stop: StopPoint) -> tuple[Operation, ...]:
        return Assign(FATE, int(stop.fate)), Assign(STOP, self.number(stop)), Halt()

    def __getitem__(self, number: int) -> StopPoint:
        return list(self._numbers)[number - 1]

    def of(self, fate: Fate) -> list[StopPoint]:
        return [stop for stop in self._numbers if stop.fate is fate]


class Finals:
    """The final values that propositions speak of."""

    def __init__(self, observed: Sequence[Observed] = ()) -> None:
        self.observed = list(observed)

    def register(self, thread: int, name: str) -> Slot:
        if (wanted := Observed(name, thread, name)) not in self.observed:
            self.observed.append(wanted)
        return Slot(self.observed.index(wanted))

    def ended(self, thread: int, *fates: Fate) -> Expr:
        return any_of(op("==", self.register(thread, FATE), int(x)) for x in fates)


def _plain_name(address: Address, _size: int) -> str:
    return str(address)


def _plain_value(value: Value, _address: Address, _size: int) -> str:
    return str(value)


@dataclass
class Unrolled:
    test: Test
    stops: StopPoints
    #: It has FATE and STOP for every thread, and `test.observed` is its list.
    finals: Finals
    #: For each thread, where each instruction is in the source.
    spans: Sequence[Sequence[Span]]
    #: That the threads have ended as in a hang, provided that what they repeat can go on.
    hangs: Expr
    is_c: bool = False
    #: What to call some bytes, and a value that they hold.
    name: Callable[[Address, int], str] = _plain_name
    shown: Callable[[Value, Address, int], str] = _plain_value

    def position(self, thread: int, instruction: int) -> Span:
        return self.spans[thread][instruction]
