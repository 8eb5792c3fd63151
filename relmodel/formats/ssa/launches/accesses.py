"""Loads, stores and atomic updates."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from relmodel.events.traces import (
    Actor,
    Cell,
    Commuting,
    Datum,
    Ending,
    Event,
    Untaken,
    apply,
    equal,
    number,
)
from relmodel.formats.ssa.launches.code import Operation, Running, StopError, Wait
from relmodel.formats.ssa.launches.memory import Region, Variable, part, whole

if TYPE_CHECKING:
    from relmodel.formats.ssa.launches.threads import Place, Thread

#: Finds the variable that an address is in for a thread, and the offset there.
Space = Callable[["Place", int], tuple[Variable, int]]
#: The label of the decision whether a compare-and-swap writes.
SWAPS = "swaps"


class Target(NamedTuple):
    """Bytes that one access takes at once."""

    region: Region
    offset: int
    size: int

    @property
    def block(self) -> int | None:
        """Whose shared memory it is in, if any."""
        return self.region.variable.block

    def element(self, index: int) -> Target:
        return Target(self.region, self.offset + index * self.size, self.size)


def locate(thread: Thread, space: Space, address: int, size: int, alignment: int) -> Target:
    variable, offset = space(thread.place, address)
    region = thread.machine.region(variable)
    region.check(offset, size, alignment)
    return Target(region, offset, size)


def touch(thread: Thread, actor: Actor, tags: frozenset[str], target: Target, cell: Cell) -> Event:
    event = thread.emit(tags, actor)
    event.cell, event.extent, event.source = cell, target[1:], cell.writer
    if cell.user is not actor:
        cell.is_shared |= cell.user is not None
        cell.user = actor
    if target.block not in (None, thread.place.block):
        thread.machine.lifetimes.visit(event, target.region.variable)
    return event


def _ordinary(thread: Thread, target: Target) -> Sequence[Cell]:
    cells = target.region.cells(target.offset, target.size)
    if thread.machine.mbarriers and any(cell in thread.machine.mbarriers for cell in cells):
        raise StopError(Ending.MEMORY, f"an ordinary access to the mbarrier in {cells[0].region}")
    return cells


def read(
    thread: Thread, actor: Actor, tags: frozenset[str], target: Target
) -> Generator[Wait, None, tuple[Datum, Sequence[Event]]]:
    """Return the value, and an event for each cell."""
    steering, cells = thread.machine.steering, _ordinary(thread, target)
    if target.region.variable.is_private:
        return whole(cells, [cell.writer.written for cell in cells]), ()
    if steering.is_on:
        yield from steering.hold((actor.key, thread.step), cells)
    events = [touch(thread, actor, tags, target, cell) for cell in cells]
    for event, cell in zip(events, cells, strict=True):
        event.source = steering.source(event, cell) if steering.is_on else cell.writer
        event.value = number(event.source.written)
    return whole(cells, events), events


def write(
    thread: Thread, actor: Actor, tags: frozenset[str], target: Target, datum: Datum
) -> Sequence[Event]:
    variable, cells, events = target.region.variable, _ordinary(thread, target), []
    if variable.is_constant:
        raise StopError(Ending.MEMORY, f"a write to {variable.name}, which is constant")
    for cell in cells:
        written = part(datum, cell.offset - target.offset, cell.size) if cells[1:] else datum
        if variable.is_private:
            thread.turns.set_private(cell, written)
            continue
        events.append(event := touch(thread, actor, tags, target, cell))
        event.written = written
        thread.machine.steering.commit(event, cell)
    return events


def update(
    thread: Thread, actor: Actor, how: Updating, target: Target, operands: Sequence[Datum]
) -> Generator[Wait, None, Datum]:
    old, reads = yield from read(thread, actor, how.read_tags, target)
    thread.step += 1
    new = how.function([old, *operands])
    thread.turns.rewrites(old, new)
    if how.compares:
        swaps = thread.decide(apply(equal, [old, operands[0]]), SWAPS)
        if swaps == 0:
            for own in reads:
                thread.machine.unwritten.append((own, _unwritten(thread, how, own, operands[1])))
            return old
        new = operands[1] if swaps == 1 else new
    writes = write(thread, actor, how.write_tags, target, new)
    for halves in zip(reads, writes, strict=True):
        thread.trace.link("same-update", halves[:1], halves[1:])
        if len(reads) == 1:
            halves[0].commutes = halves[1].commutes = how.commutes
    return old


def _unwritten(thread: Thread, how: Updating, read: Event, new: Datum) -> Event:
    """Return the write that a compare-and-swap would have made, had it not failed.

    With it, a formula knows that rivals cannot all succeed. Nothing follows it in program order, so
    it binds nothing where it does not happen.
    """
    assert read.cell
    event = thread.here(how.write_tags, replace(thread.actor))
    event.control, event.cell, event.extent = Untaken(thread.decisions[-1]), read.cell, read.extent
    event.written = part(new, read.cell.offset - read.extent[0], read.cell.size)
    return event


class Updating(NamedTuple):
    #: Takes the old value, and then the operands.
    function: Callable[[Sequence[Datum]], Datum]
    read_tags: frozenset[str]
    write_tags: frozenset[str]
    commutes: Commuting | None = None
    #: Whether it only reads, unless the old value is its first operand.
    compares: bool = False


@dataclass(eq=False)
class Access(Operation):
    """The first operand, plus `offset`, is the address of one or more elements of `size` bytes."""

    space: Space
    offset: int
    size: int
    tags: frozenset[str]

    def target(self, thread: Thread, count: int = 1) -> Target:
        address = thread.operand(self.operands[0], "an address") + self.offset
        found = locate(thread, self.space, address, self.size * count, self.size * count)
        return Target(found.region, found.offset, self.size) if count > 1 else found


@dataclass(eq=False)
class Load(Access):
    #: Whether it takes a path to memory that may not even show its own thread's writes.
    is_incoherent: bool = False

    def run(self, thread: Thread) -> Running:
        control, first = thread.control, self.target(thread, len(self.results))
        for i, register in enumerate(self.results):
            value, events = yield from read(thread, thread.actor, self.tags, first.element(i))
            thread.registers[register] = value
            if self.is_incoherent:
                for cell in filter(None, (event.cell for event in events)):
                    cell.is_shared = True
        # What follows does not depend on the address, unless the value is passed on as it is.
        if not first.region.variable.is_private:
            thread.control = control


@dataclass(eq=False)
class Store(Access):
    def run(self, thread: Thread) -> None:
        control, first = thread.control, self.target(thread, len(self.operands) - 1)
        for i, register in enumerate(self.operands[1:]):
            datum = thread.registers[register]
            for event in write(thread, thread.actor, self.tags, first.element(i), datum):
                if "RLX" in self.tags and type(datum) is int and event.written == datum:
                    event.commutes = Commuting(f"store {datum} in {event.extent}")
                # Another thread's write in between would race, or be in a turn that is no spin.
                if (old := event.source) and old.actor is thread.actor and "WEAK" in self.tags:
                    thread.turns.rewrites(old.written, event.written)
                else:
                    thread.turns.changes += 1
        if not first.region.variable.is_private:
            thread.control = control


@dataclass(eq=False)
class Update(Access):
    how: Updating

    def run(self, thread: Thread) -> Running:
        control, target = thread.control, self.target(thread)
        if target.region.variable.is_private:
            raise StopError(Ending.MEMORY, "an atomic update of a thread's local memory")
        operands = [thread.registers[x] for x in self.operands[1:]]
        old = yield from update(thread, thread.actor, self.how, target, operands)
        thread.registers[self.results[0]], thread.control = old, control
