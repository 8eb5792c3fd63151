"""A kernel as one list of operations on numbered registers, with its calls inlined."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

from relmodel.events.traces import Ending, Event, Function, Site, Stop

if TYPE_CHECKING:
    from relmodel.formats.ssa.launches.threads import Thread


class Patience(IntEnum):
    """When no thread can go on, the least patient one stops waiting."""

    #: For other threads to go first.
    SCRIPT = 0
    #: For the write that a script wants a read to see.
    SOURCE = 1
    #: For memory to change, in a spin.
    RETRY = 2
    #: For an mbarrier, where the wait may also fail.
    POLL = 3
    FOREVER = 4


class Wait(NamedTuple):
    is_over: Callable[[], object]
    patience: Patience = Patience.FOREVER
    #: Says what the thread waits for, should that never come.
    text: Callable[[], str] = str


Running = Iterator[Wait]


class StopError(Exception):
    """The running thread cannot go on."""

    def __init__(self, ending: Ending, text: str, others: Sequence[Event] = ()) -> None:
        self.ending, self.text, self.others = ending, text, others


@dataclass(eq=False)
class Operation:
    """Constants are registers too, which nothing writes."""

    site: Site
    results: Sequence[int]
    operands: Sequence[int]

    def run(self, thread: Thread) -> Running | None:
        """Carry it out. One that may have to wait is a generator."""
        raise NotImplementedError


@dataclass(eq=False)
class Compute(Operation):
    function: Function


@dataclass(eq=False)
class Jump(Operation):
    """It is taken if it has no operand, or if that is `when`."""

    target: int = -1
    when: int = 1


@dataclass(eq=False)
class Fail(Operation):
    ending: Ending
    #: Makes the message from the operands.
    text: Callable[..., str]

    def run(self, thread: Thread) -> None:
        raise StopError(self.ending, self.text(*map(thread.operand, self.operands)))


@dataclass(eq=False)
class Doubt(Operation):
    """What follows is only one of the things that may happen."""

    text: str

    def run(self, thread: Thread) -> None:
        thread.trace.doubts.append(Stop(Ending.OPEN, self.text, thread.here()))


@dataclass(eq=False)
class Fence(Operation):
    tags: frozenset[str]

    def run(self, thread: Thread) -> None:
        thread.emit(self.tags)
