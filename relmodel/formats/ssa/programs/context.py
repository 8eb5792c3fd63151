"""What the threads of a program share while they are translated."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

from relmodel.formats.ssa.llvm.debug import Debug
from relmodel.formats.ssa.llvm.ir import Function, Module
from relmodel.formats.ssa.programs.code import Cells
from relmodel.formats.ssa.programs.flow import Flow
from relmodel.formats.ssa.programs.footprint import Footprint
from relmodel.formats.ssa.programs.objects import Object, Objects
from relmodel.program.expressions import Expr
from relmodel.program.stops import StopPoints


@dataclass(eq=False)
class Program:
    """What lasts from one pass to the next."""

    module: Module
    #: Whether the model looks at dependencies, and whether races are looked for.
    dependencies: bool
    races: bool
    #: Unless memory errors are looked for, an object lasts for ever.
    frees: bool
    #: Whether an update is a read and then a write, as Dartagnan's models expect.
    splits: bool
    #: Whether the scheduler may leave a thread unstarted, and may leave one that has started.
    may_not_start: bool
    may_not_resume: bool

    def __post_init__(self) -> None:
        self.debug, self.footprint = Debug(self.module.source), Footprint()
        #: How often each loop may go round again, where nothing says when it ends.
        self.bounds: dict[Hashable, int] = {}
        #: The loops that seemed to be counted, and went on for too long.
        self.endless: set[Hashable] = set()
        self.allocations: dict[str, Object] = {}
        self._flows: dict[Function, Flow] = {}

    def is_below(self, limit: int, loop: Hashable) -> bool:
        return self.bounds.get(loop, 0) < limit

    def flow(self, function: Function) -> Flow:
        if function not in self._flows:
            self._flows[function] = Flow(function)
        return self._flows[function]


@dataclass
class Spawn:
    function: Function
    #: None if it is in memory, as it is not a constant.
    argument: Expr | None
    parent: int = 0
    #: Threads that are created with nothing in between have one signal. Empty if none is needed.
    signal: str = ""
    is_certain: bool = True
    #: What main has stored by the time that it creates the thread.
    cells: dict[str, Cells] = field(default_factory=dict)


@dataclass
class Pass:
    program: Program
    objects: Objects
    stops: StopPoints = field(default_factory=StopPoints)
    #: The threads so far, by number.
    spawns: list[Spawn] = field(default_factory=list)
    #: For each signal that a thread waits for in joining: that thread, and those that it joins.
    joins: dict[str, tuple[int, list[int]]] = field(default_factory=dict)
    #: Until main starts a thread or makes a choice, what it does only sets the initial state.
    is_alone: bool = True

    def start_events(self) -> None:
        self.is_alone = False
