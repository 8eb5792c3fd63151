"""Asynchronous copies. Each is an actor of its own, which its thread starts and later waits for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from relmodel.events.traces import Actor, Datum, Ending, Event, Stop
from relmodel.formats.ssa.launches import mbarriers
from relmodel.formats.ssa.launches.accesses import (
    Access,
    Space,
    Target,
    Updating,
    locate,
    read,
    update,
    write,
)
from relmodel.formats.ssa.launches.code import Operation, Running, StopError
from relmodel.formats.ssa.launches.mbarriers import Change

if TYPE_CHECKING:
    from relmodel.formats.ssa.launches.threads import Thread


class _Copy(NamedTuple):
    has_read: Event
    has_ended: Event


@dataclass
class Groups:
    """A thread's asynchronous operations, by the kind of group that they are in."""

    uncommitted: dict[str, list[_Copy]] = field(default_factory=dict)
    committed: dict[str, list[list[_Copy]]] = field(default_factory=dict)
    #: How many of the oldest committed groups are known to have read their sources.
    read: Counter[str] = field(default_factory=Counter)
    #: Events that come after all the copies so far, whether or not it has waited for them.
    ends: dict[str, list[Event]] = field(default_factory=dict)
    #: Its writes of new mbarriers, before and after a fence for those.
    initialised: list[Event] = field(default_factory=list)
    fenced: list[Event] = field(default_factory=list)

    def take_fenced(self) -> list[Event]:
        fenced, self.fenced = self.fenced, []
        return fenced


class Pointer(NamedTuple):
    register: int
    offset: int
    space: Space

    def address(self, thread: Thread) -> int:
        return thread.operand(self.register, "an address") + self.offset


class Route(NamedTuple):
    """How a kind of copy gets to memory."""

    read_tags: frozenset[str]
    write_tags: frozenset[str]
    #: The proxy fence that its completion brings, if it needs one.
    fence_tags: frozenset[str]
    signal_tags: frozenset[str]
    #: Whether it goes on after its block has ended, when another block may have that memory.
    outlasts_block: bool = False


@dataclass(eq=False)
class Copy(Operation):
    """It moves `size` bytes, of which those past `taken` are zeros. Both are registers.

    Without a source, it writes the registers in `data`. It signals an mbarrier, or joins a group.
    """

    route: Route
    destination: Pointer
    source: Pointer | None
    size: int
    taken: int
    alignment: int
    #: The bytes in each access.
    unit: int
    completion: Pointer | str
    data: Sequence[int] = ()
    updating: Updating | None = None
    #: A register, and what gives from an address and it the addresses in all receiving blocks.
    multicast: tuple[int, Callable[[int, int], list[int]]] | None = None

    def run(self, thread: Thread) -> Running:
        size, taken = (thread.operand(x, "a copy's size") for x in (self.size, self.taken))
        if size % self.alignment or taken > size:
            text = f"a copy of {taken} bytes into {size}, in units of {self.alignment}"
            raise StopError(Ending.MEMORY, text)
        destinations = self._targets(thread, self.destination, size, self.alignment)
        signalled = []
        if isinstance(self.completion, Pointer):
            signalled = self._targets(thread, self.completion, mbarriers.SIZE, mbarriers.SIZE)
            if [x.block for x in signalled] != [x.block for x in destinations]:
                text = "a copy's mbarrier is not in the block that it writes to"
                raise StopError(Ending.MEMORY, text)
        sources = self._sources(thread, taken)
        issue, actor = thread.emit(), thread.spawn(f"a copy of {thread.actor.name}")
        thread.turns.changes += 1
        first, data = len(thread.events), [thread.registers[x] for x in self.data]
        for source in sources:
            data.append((yield from read(thread, actor, self.route.read_tags, source))[0])
        has_read = thread.emit_next(self.route.fence_tags, actor)
        thread.step += 1
        for destination in destinations:
            yield from self._write(thread, actor, destination, data)
        has_ended = thread.emit_next(self.route.fence_tags, actor)
        thread.step += 1
        for target in signalled:
            barrier, event = yield from mbarriers.use(thread, actor, self.route.signal_tags, target)
            barrier.change(event, Change(bytes=-size))
        if isinstance(self.completion, str):
            groups = thread.machine.groups[thread]
            groups.uncommitted.setdefault(self.completion, []).append(_Copy(has_read, has_ended))
            groups.ends.setdefault(self.completion, []).append(has_ended)
        thread.trace.link("issues", [issue], [x for x in thread.events[first:] if x.cell])
        if self.route.outlasts_block:
            # Only a wait in another block could be passed on through atomics.
            is_local = all(x.block == thread.place.block for x in signalled)
            _hold_block(thread, issue, sources[:1], has_read, "read", is_local)
            _hold_block(thread, issue, destinations, has_ended, "written", True)

    def _targets(self, thread: Thread, pointer: Pointer, size: int, alignment: int) -> list[Target]:
        addresses = [pointer.address(thread)]
        if self.multicast:
            mask = thread.operand(self.multicast[0], "a mask of blocks")
            addresses = self.multicast[1](addresses[0], mask)
        return [locate(thread, pointer.space, x, size, alignment) for x in addresses]

    def _sources(self, thread: Thread, taken: int) -> list[Target]:
        if not (self.source and taken):
            return []
        address = self.source.address(thread)
        region, offset, _ = locate(thread, self.source.space, address, taken, self.alignment)
        starts = range(0, taken, self.unit)
        return [Target(region, offset + x, min(self.unit, taken - x)) for x in starts]

    def _write(self, thread: Thread, actor: Actor, whole: Target, data: list[Datum]) -> Running:
        step, first = thread.step, whole._replace(size=self.unit)
        for i in range(whole.size // self.unit):
            thread.step = step  # The elements have no order among themselves.
            datum = data[i] if i < len(data) else 0
            if self.updating:
                yield from update(thread, actor, self.updating, first.element(i), [datum])
            else:
                write(thread, actor, self.route.write_tags, first.element(i), datum)


def _hold_block(
    thread: Thread, issue: Event, targets: list[Target], done: Event, verb: str, is_local: bool
) -> None:
    """Require that a copy is done with its own block's memory before that block ends."""
    block = thread.place.block
    for name in (x.region.variable.name for x in targets if x.block == block):
        stop = Stop(Ending.MEMORY, f"the block may end before this copy has {verb} {name}", issue)
        thread.machine.lifetimes.outlive(block, done, stop, needs_barriers=is_local)


@dataclass(eq=False)
class Commit(Operation):
    kind: str

    def run(self, thread: Thread) -> None:
        groups = thread.machine.groups[thread]
        groups.committed.setdefault(self.kind, []).append(groups.uncommitted.pop(self.kind, []))
        thread.turns.changes += 1


@dataclass(eq=False)
class WaitGroup(Operation):
    """It waits for all but as many of the newest groups as its operand says."""

    kind: str
    only_reads: bool = False

    def run(self, thread: Thread) -> None:
        groups = thread.machine.groups[thread]
        committed, read = groups.committed.get(self.kind, []), groups.read[self.kind]
        done = max(0, len(committed) - thread.operand(self.operands[0]))
        if self.only_reads:
            ends = [copy.has_read for group in committed[read:done] for copy in group]
            groups.read[self.kind] = max(read, done)
        else:
            ends = [copy.has_ended for group in committed[:done] for copy in group]
            groups.read[self.kind] = max(0, read - done)
            del committed[:done]
        thread.trace.link("completes", ends, [thread.emit()])


@dataclass(eq=False)
class ArriveAfterCopies(Access):
    """An arrival at an mbarrier, once all the thread's copies of a kind have ended."""

    kind: str
    #: Whether it first adds one to the pending arrivals, so that it does not count.
    increments: bool

    def run(self, thread: Thread) -> Running:
        target, groups = mbarriers.own(thread, self.target(thread)), thread.machine.groups[thread]
        thread.turns.changes += 1
        if self.increments:
            barrier, event = yield from mbarriers.use(thread, thread.actor, self.tags, target)
            barrier.change(event, Change(arrivals=-1))
        issue, actor = thread.emit_next(), thread.spawn(f"a copy of {thread.actor.name}")
        all_ended = thread.emit(actor=actor)
        thread.trace.link("completes", groups.ends.get(self.kind, ()), [all_ended])
        groups.ends[self.kind] = [all_ended]
        thread.step += 1
        barrier, event = yield from mbarriers.use(thread, actor, self.tags, target)
        thread.trace.link("issues", [issue], [event])
        barrier.change(event, Change(arrivals=1, repays=self.increments))


@dataclass(eq=False)
class FenceInit(Operation):
    """It lets the thread's next arrival at its cluster's barrier release its new mbarriers."""

    def run(self, thread: Thread) -> None:
        groups = thread.machine.groups[thread]
        groups.fenced += groups.initialised
        groups.initialised = []
