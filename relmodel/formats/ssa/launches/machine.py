"""All the threads of a launch, taking turns."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from relmodel.base.errors import InconclusiveError
from relmodel.base.limits import budget
from relmodel.events.traces import (
    Actor,
    Cell,
    Control,
    Datum,
    Event,
    Final,
    Last,
    Script,
    Site,
    Trace,
)
from relmodel.formats.ssa.launches.barriers import Barriers
from relmodel.formats.ssa.launches.code import Patience, Running, Wait
from relmodel.formats.ssa.launches.copies import Groups
from relmodel.formats.ssa.launches.flow import Flow
from relmodel.formats.ssa.launches.lifetimes import Lifetimes
from relmodel.formats.ssa.launches.mbarriers import MBarrier
from relmodel.formats.ssa.launches.memory import Region, Variable, whole
from relmodel.formats.ssa.launches.steering import Steering
from relmodel.formats.ssa.launches.threads import Place, Thread

#: Turns of all the loops of all threads in one run. It ends an endless loop within a minute.
_MOST_TURNS = 1_000_000
#: With its cell, what was computed from it, and its row in the frame.
BYTES_PER_EVENT = 1500


class Expected(NamedTuple):
    """Some bytes, and what they must hold at the end."""

    variable: Variable
    offset: int
    size: int
    accepts: Callable[[int], bool]
    complaint: Callable[[int], str]
    site: Site


@dataclass(frozen=True, eq=False)
class Launch:
    flow: Flow
    #: The threads of each block in order.
    threads: Mapping[Place, Actor]
    #: Gives a thread's registers at its start.
    registers: Callable[[Place], list[Datum]]
    #: The name of each cluster that is owed no progress until it starts.
    optional: Mapping[int, str] = field(default_factory=dict)
    expected: Sequence[Expected] = ()
    warp_size: int = 32
    #: By a variable's name, where its cells have to be cut. Runs add to it.
    cuts: dict[str, set[int]] = field(default_factory=dict)


class Manner(NamedTuple):
    """What a run takes for things that no script decides."""

    #: How often a loop may go round again by what an atomic or volatile read sees. More turns
    #: would, as a rule, make more writes to one place than a solver can order.
    unroll: int = 16
    #: A byte for unset memory. Without one, what it holds is unknown.
    fill: int | None = None
    #: Whether the last thread goes first.
    is_backwards: bool = False
    #: Whether the lanes of a warp run together where they can.
    lanes_converge: bool = False


def run(launch: Launch, manner: Manner, script: Script) -> Trace:
    while True:
        machine = Machine(launch, manner, script)
        machine.run()
        if not any(region.is_recut for region in machine.regions.values()):
            return machine.trace


class Machine:
    def __init__(self, launch: Launch, manner: Manner, script: Script) -> None:
        self._launch, self.manner = launch, manner
        self.flow, self.warp_size = launch.flow, launch.warp_size
        self.trace, self.steering = Trace(), Steering(script)
        self.trace.events.append(Event(None, 0, frozenset(), None, None))  # So none is empty.
        self.regions: dict[str, Region] = {}
        self.mbarriers: dict[Cell, MBarrier] = {}
        self.barriers = Barriers(self.trace)
        self.groups: dict[Thread, Groups] = defaultdict(Groups)
        #: The events of turns that were taken back.
        self.undone: set[Event] = set()
        #: The read of each compare-and-swap that failed, and the write that it did not make.
        self.unwritten: list[tuple[Event, Event]] = []
        self.blocks: dict[int, list[Thread]] = {}
        self.clusters: dict[int, list[Thread]] = {}
        self.lifetimes = Lifetimes(self.trace, self.blocks)
        self._turns = 0
        starts: dict[int, Control] = defaultdict(lambda: Control(()))
        for place, actor in launch.threads.items():
            thread = Thread(self, place, actor, launch.registers(place), starts[place.cluster])
            self.blocks.setdefault(place.block, []).append(thread)
            self.clusters.setdefault(place.cluster, []).append(thread)
        self.trace.starts = {starts[x]: name for x, name in launch.optional.items()}

    def region(self, variable: Variable) -> Region:
        if variable.name not in self.regions:
            cuts = self._launch.cuts.setdefault(variable.name, set())
            self.regions[variable.name] = Region(variable, cuts, self.manner.fill)
        return self.regions[variable.name]

    def count_turn(self, thread: Thread) -> None:
        self._turns += 1
        if not self._turns % 1024:  # Reading the clock would cost more than a short turn.
            self._check_limits()
            if self._turns > _MOST_TURNS:
                site = self.flow.code[thread.position].site
                text = f"the threads go round their loops more than {_MOST_TURNS:,} times in all"
                raise InconclusiveError(f"{text}; try a smaller launch", site.span)

    def _check_limits(self) -> None:
        budget().check()
        budget().afford(len(self.trace.events) * BYTES_PER_EVENT, "the launch's events")

    def exit(self, thread: Thread) -> None:
        thread.has_exited = True
        self.trace.ends.append(thread.control)
        self.barriers.leave(thread)

    def run(self) -> None:
        threads = [thread for block in self.blocks.values() for thread in block]
        order = threads[::-1] if self.manner.is_backwards else threads
        self.barriers.give_up(self._schedule({thread: thread.run() for thread in order}))
        self.lifetimes.add_orders(self.undone)
        for read, write in (x for x in self.unwritten if x[0] not in self.undone):
            self.trace.events.append(write)
            for name in ("same-update", "completes"):
                self.trace.link(name, [read], [write])
        for expected in self._launch.expected:
            budget().check()
            cells = self.region(expected.variable).cells(expected.offset, expected.size)
            self.trace.finals.append(Final(whole(cells, [*map(Last, cells)]), *expected[3:]))
        self.trace.decisions = [x for thread in threads for x in thread.decisions]
        if self.undone:
            self._forget_undone()

    def _schedule(self, running: Mapping[Thread, Running]) -> dict[Thread, Wait]:
        """Run each thread until it has to wait, and return those that are left waiting."""
        waits = dict.fromkeys(running, Wait(lambda: True))

        def resume(thread: Thread) -> None:
            if wait := next(running[thread], None):
                waits[thread] = wait
            else:
                del waits[thread]
            self._check_limits()

        while waits:
            is_stuck = True
            for thread in list(waits):
                if waits[thread].is_over():
                    is_stuck = False
                    resume(thread)
            if is_stuck:
                thread = min(waits, key=lambda x: waits[x].patience)
                if waits[thread].patience is Patience.FOREVER:
                    break
                resume(thread)
        return waits

    def _forget_undone(self) -> None:
        """An idle write has the value of the write before it, which takes its place."""
        trace = self.trace
        trace.events = [x for x in trace.events if x not in self.undone]
        for event in trace.events:
            while event.source in self.undone:
                event.source = event.source.source
        for cell in {x.cell for x in self.undone if x.cell}:
            while cell.writer in self.undone:
                cell.writer = cell.writer.source or cell.initial
