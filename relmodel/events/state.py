"""A thread partway through symbolic execution: its registers, events and dependencies."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from relmodel.events.paths import Cut, Event, Fault, Path, Visit
from relmodel.program.expressions import Apply, Expr, Reg, subexpressions, substitute
from relmodel.program.instructions import Operation

Events = frozenset[int]
NO_EVENTS: Events = frozenset()
_REGISTER_WRITE = frozenset({"Wreg"})


class Flow(NamedTuple):
    """A value, with where it came from."""

    value: Expr
    #: The events that it depends on, for addr, data and ctrl; ~n if event n only picked it.
    dependencies: Events = NO_EVENTS
    #: The events of this instruction that it comes straight from, for iico_data.
    origins: Events = NO_EVENTS

    def picked_by(self, condition: Flow) -> Flow:
        picks = (min(event, ~event) for event in condition.dependencies)
        return self._replace(dependencies=self.dependencies.union(picks))


ZERO = Flow(0)


class Scope(NamedTuple):
    """A pending step that makes the following events iico_ctrl-after `origins`."""

    origins: Events


@lru_cache(maxsize=1 << 14)
def _registers(expr: Expr) -> tuple[Reg, ...]:
    return tuple(part for part in subexpressions(expr) if type(part) is Reg)


class State:
    """With `detailed`, reads and writes of registers are events too."""

    def __init__(self, registers: dict[str, Flow], detailed: bool) -> None:
        self.detailed = detailed
        self.instruction = self.step = -1
        self.next_instruction = 0
        #: What is left of the instruction, last first.
        self.pending: list[Operation | Scope] = []
        self.registers = registers
        self.events: list[Event] = []
        self.edges: list[tuple[str, int, int]] = []
        self.constraints: list[Expr] = []
        #: The values that this path has settled on for symbolic expressions.
        self.settled: dict[Expr, Expr] = {}
        #: What later events are ctrl-after, by the label at which that ends.
        self.control: dict[str | None, Events] = {}
        self.guard = NO_EVENTS
        self.back_jumps: dict[str, int] = {}
        self.known_turns = 0
        #: How often the path has forked, in all and by the time that it last passed each label.
        self.forks = 0
        self.forks_at: dict[str, int] = {}
        self.visits: list[Visit] = []
        #: The latest instruction that made a free choice.
        self.last_choice = -1
        self.named: dict[str, int] = {}
        self._last_write: dict[str, int] = {}

    def copy(self) -> State:
        other = State.__new__(State)
        other.__dict__ = {
            name: value.copy() if isinstance(value, list | dict) else value
            for name, value in self.__dict__.items()
        }
        return other

    def peek(self, expr: Expr) -> Flow:
        """Evaluate an expression without making events."""
        if type(expr) is Reg:
            return self.registers.get(expr.name, ZERO)
        if type(expr) is not Apply:
            return Flow(expr)
        known: dict[Expr, Expr] = {}
        dependencies = origins = NO_EVENTS
        for register in _registers(expr):
            known[register], more_dependencies, more_origins = self.registers.get(
                register.name, ZERO
            )
            dependencies |= more_dependencies
            origins |= more_origins
        return Flow(substitute(expr, known), dependencies, origins)

    def read(self, expr: Expr, port: str | None = None) -> Flow:
        """Evaluate an expression. `port` tags the register reads: ADDR or DATA."""
        flow = self.peek(expr)
        if not self.detailed:
            return flow
        tags = frozenset(filter(None, ("Rreg", port)))
        reads = []
        for (name,) in _registers(expr):
            if name[0] != "%":
                reads.append(self.add(Event(tags, name, self.step, self.instruction), NO_EVENTS))
                if name in self._last_write:
                    self.edges.append(("rf-reg", self._last_write[name], reads[-1]))
        return flow._replace(origins=flow.origins.union(reads))

    def write(self, register: str, flow: Flow) -> None:
        if register[0] != "%":
            if self.detailed:
                event = Event(_REGISTER_WRITE, register, self.step, self.instruction)
                self._last_write[register] = self.add(event, flow.origins)
            if flow.origins:
                flow = Flow(flow.value, flow.dependencies)
        self.registers[register] = flow

    def add(self, event: Event, origins: Events) -> int:
        number = len(self.events)
        self.events.append(event)
        if origins:
            self.link("iico_data", origins, number)
        # Only the first events under a decision are linked to it; data flow orders the rest.
        if self.guard and max(origins, default=0) <= max(self.guard):
            self.link("iico_ctrl", self.guard, number)
        if self.control and type(event.location) is not str:
            self.link("ctrl", NO_EVENTS.union(*self.control.values()), number)
        return number

    def link(self, relation: str, sources: Iterable[int], target: int) -> None:
        self.edges += [(relation, source, target) for source in sources]

    def finish(self, *, cut: Cut | None = None, fault: Fault | None = None) -> Path:
        edges: dict[str, list[tuple[int, int]]] = {}
        for relation, source, target in self.edges:
            if source < 0:
                edges.setdefault(f"pick-{relation}", []).append((~source, target))
            else:
                edges.setdefault(relation, []).append((source, target))
        registers = {name: flow.value for name, flow in self.registers.items()}
        return Path(self.events, edges, self.constraints, registers, cut, fault, self.visits)
