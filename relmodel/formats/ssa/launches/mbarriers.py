"""Barriers in shared memory that count arrivals and bytes, in phases.

Every operation reads the barrier's word, which only `init` writes. So the model judges whether it
is ordered after `init`. The counts are kept here, for the one order in which the threads are run,
and the trace lists what must be ordered for that to be the only outcome.
"""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from relmodel.events.traces import (
    MEETS,
    Actor,
    Control,
    Datum,
    Either,
    Ending,
    Event,
    Number,
    Order,
    Stop,
    Trace,
    Unknown,
    Why,
    apply,
)
from relmodel.formats.ssa.launches.accesses import Access, Target, touch, write
from relmodel.formats.ssa.launches.code import (
    Compute,
    Jump,
    Patience,
    Running,
    StopError,
    Wait,
)
from relmodel.formats.ssa.launches.meetings import hub

if TYPE_CHECKING:
    from relmodel.formats.ssa.launches.threads import Thread

SIZE = 8
#: The largest count of arrivals or bytes.
_MOST = 2**20 - 1
_OPAQUE = Unknown(Why.UNMODELLED, "the bits of an mbarrier")
_TIMING = "which phase of the mbarrier this belongs to depends on how quick its thread is"
#: How many operations a wait looks ahead for its loop. It is enough for libcu++'s unrolled waits.
_FARTHEST = 500


class Change(NamedTuple):
    arrivals: int = 0
    #: Bytes that are expected or, below 0, that have come.
    bytes: int = 0
    #: Whether the arrivals are also taken off every later phase.
    drops: bool = False
    #: Whether it only takes back an arrival that was added for it.
    repays: bool = False


class _Phase:
    def __init__(self) -> None:
        self.changes: list[Event] = []
        #: Those that the phase would still wait for, if none of its delays had come yet.
        self.arrivals: list[Event] = []
        #: The changes that only make the phase longer, and so have to come before one of those.
        self.delays: list[Event] = []
        #: The arrivals that must not be the last.
        self.early: list[Event] = []
        self.waits: list[Event] = []
        self.hub: Event | None = None


class MBarrier:
    def __init__(self, trace: Trace, count: int) -> None:
        self._trace = trace
        self.expected, self.pending, self.bytes = count, count, 0
        self.phases = [_Phase()]

    def _order(self, first: Event, second: Event, blamed: Event) -> None:
        self._trace.orders.append(Order(first, second, Stop(Ending.TIMING, _TIMING, blamed)))

    def follow(self, event: Event, phase: int) -> None:
        """Require that an event comes after the end of a phase."""
        if phase >= 0:
            ended = self.phases[phase]
            if ended.hub and any(x.actor is not event.actor for x in ended.changes):
                self._order(ended.hub, event, event)

    def change(self, event: Event, change: Change) -> None:
        phase = self.phases[-1]
        self.follow(event, len(self.phases) - 2)
        self.pending -= change.arrivals
        if change.drops:
            self.expected -= change.arrivals
        self.bytes += change.bytes
        if not 0 <= self.pending <= _MOST or abs(self.bytes) > _MOST:
            text = (
                f"an mbarrier is left with {self.pending} arrivals and {self.bytes} bytes pending"
            )
            raise StopError(Ending.MEMORY, text)
        is_delay = change.arrivals < 0 or (change.bytes > 0 and not change.arrivals)
        (phase.delays if is_delay else phase.changes).append(event)
        if change.arrivals > 0 and not change.repays:
            phase.arrivals.append(event)
        if not self.pending and not self.bytes:
            self._complete(phase, event)

    def _complete(self, phase: _Phase, last: Event) -> None:
        changes = phase.changes or [last]
        phase.hub = hub(self._trace, changes, (x.control for x in [*changes, *phase.delays]))
        self._trace.link(MEETS, changes, [phase.hub])
        self._trace.link(MEETS, [phase.hub], phase.waits)
        self._trace.link("awaited", phase.changes, phase.waits)
        # A wait that is a whole phase late would miss the one that it is for.
        if len(self.phases) > 1:
            for event in self.phases[-2].waits:
                self._order(event, phase.hub, event)
        if firsts := [*phase.delays, *phase.early]:
            arrived, early = hub(self._trace, changes, [phase.hub.control]), set(phase.early)
            self._trace.link(MEETS, [x for x in phase.arrivals if x not in early], [arrived])
            for event in firsts:
                self._order(event, arrived, event)
        self.phases.append(_Phase())
        self.pending = self.expected


def use(
    thread: Thread, actor: Actor, tags: frozenset[str], target: Target
) -> Generator[Wait, None, tuple[MBarrier, Event]]:
    barrier = yield from _found(thread, target)
    cells = target.region.cells(target.offset, SIZE)
    events = [touch(thread, actor, tags, target, cell) for cell in cells]
    for event in events:
        event.value = _OPAQUE
    return barrier, events[0]


def own(thread: Thread, target: Target) -> Target:
    """Another block's mbarrier takes only arrivals and bytes."""
    if target.block != thread.place.block:
        text = f"an mbarrier in {target.region.variable.name} is outside this block's shared memory"
        raise StopError(Ending.MEMORY, text)
    return target


def _found(thread: Thread, target: Target) -> Generator[Wait, None, MBarrier]:
    cell, barriers = target.region.cells(target.offset, SIZE)[0], thread.machine.mbarriers
    if cell not in barriers:
        # If its init comes later, the model finds that the two race.
        yield Wait(lambda: cell in barriers, Patience.POLL)
    if cell not in barriers:
        raise StopError(Ending.MEMORY, f"the mbarrier in {cell.region} is not initialised")
    return barriers[cell]


@dataclass(eq=False)
class Init(Access):
    """With no count after the address, it invalidates the barrier."""

    def run(self, thread: Thread) -> Running:
        target, machine = own(thread, self.target(thread)), thread.machine
        counts = [thread.operand(x, "a count") for x in self.operands[1:]]
        if counts and not 0 < counts[0] <= _MOST:
            raise StopError(Ending.MEMORY, f"an mbarrier cannot expect {counts[0]} arrivals")
        cells = target.region.cells(target.offset, SIZE)
        if not counts:
            yield from _found(thread, target)
        elif cells[0] in machine.mbarriers:
            text = f"the mbarrier in {cells[0].region} is initialised again, with no mbarrier.inval"
            raise StopError(Ending.MEMORY, text)
        for cell in cells:
            machine.mbarriers.pop(cell, None)
        # It is an operation of its own, as a fence can release it and nothing that came before.
        issue = thread.emit()
        actor = thread.spawn(thread.actor.name)
        events = write(thread, actor, self.tags, target, _OPAQUE)
        thread.trace.link("issues", [issue], events)
        thread.trace.link("completes", events, [thread.emit_next()])
        thread.turns.changes += 1
        if counts:
            machine.mbarriers |= dict.fromkeys(cells, MBarrier(thread.trace, counts[0]))
            machine.groups[thread].initialised += events


@dataclass(eq=False)
class Arrive(Access):
    """The operands after the address are arrivals and bytes. The result names the phase."""

    bytes_sign: int = 1
    drops: bool = False
    may_complete: bool = True

    def run(self, thread: Thread) -> Running:
        target = self.target(thread)
        arrivals, size = (thread.operand(x, "a count") for x in self.operands[1:])
        barrier, event = yield from use(thread, thread.actor, self.tags, target)
        thread.turns.changes += 1
        phase = len(barrier.phases) - 1
        for register in self.results:
            thread.registers[register] = phase
        barrier.change(event, Change(arrivals, self.bytes_sign * size, self.drops))
        if self.may_complete:
            return
        if len(barrier.phases) - 1 > phase:
            raise StopError(Ending.MEMORY, "an arrival with .noComplete completes its phase")
        barrier.phases[phase].early.append(event)


class _Ahead(NamedTuple):
    position: int
    #: What is live there.
    registers: dict[int, Datum]


@dataclass(eq=False)
class TryWait(Access):
    """The second operand names a phase, by an arrival's result or by its parity."""

    by_parity: bool

    def run(self, thread: Thread) -> Running:
        target = own(thread, self.target(thread))
        named = thread.operand(self.operands[1], "a phase")
        barrier = yield from _found(thread, target)

        def is_complete() -> bool:
            current = len(barrier.phases) - 1
            return current % 2 != named % 2 if self.by_parity else current > named

        def lack() -> str:
            return (
                f"waits for a phase of an mbarrier that is still {barrier.pending} arrivals "
                f"and {barrier.bytes} bytes short"
            )

        if self._is_repeated(thread):
            yield Wait(is_complete, text=lack)
        else:
            # It may say no at any time.
            if thread.scripted("wait") != 0:
                yield Wait(is_complete, Patience.POLL)
            answer = Either(int(is_complete()), lambda _: not succeeds and is_complete())
            succeeds: Number = thread.decide(answer, "wait")
            if not succeeds:
                thread.registers[self.results[0]] = 0
                return
            if not is_complete():
                raise StopError(Ending.ABANDONED, "")
        yield from self._succeed(thread, target, barrier, named)

    def _succeed(self, thread: Thread, target: Target, barrier: MBarrier, named: int) -> Running:
        index = len(barrier.phases) - 2
        if not self.by_parity and named != index:
            raise StopError(Ending.MEMORY, "a wait for a phase of an mbarrier that is long over")
        if index >= 0 and (ended := barrier.phases[index].hub) and ended.control:
            thread.control = Control([thread.control, ended.control])
        _, event = yield from use(thread, thread.actor, self.tags, target)
        # A new barrier behaves as if a phase of parity 1 had just ended.
        waits = barrier.phases[index].waits if index >= 0 else barrier.phases[0].delays
        waits.append(event)
        if self.by_parity:
            barrier.follow(event, index - 1)
        thread.registers[self.results[0]] = 1

    def _is_repeated(self, thread: Thread) -> bool:
        """Whether the thread, if it fails, does nothing but try again until it succeeds."""
        code, states = thread.flow.code, list[_Ahead]()
        state = _Ahead(thread.position, {})
        wanted, success = self._asked(thread, state), _ahead(thread, state, 1)
        while state not in states:
            states.append(state)
            state = _ahead(thread, state, 0)
            other = code[state.position] if state.position < len(code) else None
            if not isinstance(other, TryWait) or other._asked(thread, state) != wanted:
                return False
            if _ahead(thread, state, 1) != success or len(states) > _FARTHEST:
                return False
        return True

    def _asked(self, thread: Thread, state: _Ahead) -> Sequence[object]:
        operands = [state.registers.get(x, thread.registers[x]) for x in self.operands]
        return [*operands, self.offset, self.space, self.tags, self.by_parity]


def _ahead(thread: Thread, start: _Ahead, answer: int) -> _Ahead:
    """Follow the arithmetic and the jumps that come after a wait with this answer."""
    flow = thread.flow
    changed = start.registers | {flow.code[start.position].results[0]: answer}
    position = flow.after[start.position]
    for _ in range(_FARTHEST):
        operation = flow.code[position] if position < len(flow.code) else None
        if not isinstance(operation, Compute | Jump):
            break
        operands = [changed.get(x, thread.registers[x]) for x in operation.operands]
        if any(type(x) is not int for x in operands):
            break
        if isinstance(operation, Compute):
            changed[operation.results[0]] = apply(operation.function, operands)
        if isinstance(operation, Jump) and operands in ([], [operation.when]):
            position = operation.target
        else:
            position = flow.after[position]
    live = (x for x in changed if flow.is_live(position, x) and changed[x] != thread.registers[x])
    return _Ahead(position, {x: changed[x] for x in live})
