"""A thread partway through symbolic execution: its registers, events and dependencies."""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import NamedTuple, Self

from relmodel.base.memos import memo
from relmodel.events.paths import NO_STEP, Cut, Event, Fault, Path
from relmodel.program.expressions import Apply, Expr, Invalid, Reg, subexpressions, substitute
from relmodel.program.instructions import Annotate, Operation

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


class Past(NamedTuple):
    """The events on the way to some point, as bit masks. They differ once paths are merged."""

    possible: int
    certain: int


class Visit(NamedTuple):
    """How far a thread had come as it started an instruction."""

    past: Past
    #: The values of the live registers.
    registers: tuple[Expr, ...]


@memo(1 << 14)
def _registers(expr: Expr) -> tuple[Reg, ...]:
    return tuple(part for part in subexpressions(expr) if type(part) is Reg)


@memo(1 << 14, typed=True)
def _evaluated(expr: Expr, *values: Expr) -> Expr:
    """`values` are those of the expression's registers. Paths and tests repeat them."""
    return substitute(expr, dict(zip(_registers(expr), values, strict=True)))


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
        self.computed: list[tuple[Expr, int]] = []
        #: The values that this path has settled on for symbolic expressions.
        self.settled: dict[Expr, Expr] = {}
        #: What later events are ctrl-after, by the label at which that ends.
        self.control: dict[str | None, Events] = {}
        self.guard = NO_EVENTS
        #: What the events of this instruction get besides, and how many have got it.
        self.annotation: Annotate | None = None
        self.annotated = 0
        self.back_jumps: dict[str, int] = {}
        self.known_turns = 0
        #: The labels passed since the path last forked, with the registers at the last jump back.
        self.since_fork: dict[str, dict[str, Flow] | None] = {}
        #: The latest visit to each instruction that is watched.
        self.visits: dict[int, Visit] = {}
        #: The latest instruction that made a free choice.
        self.last_choice = -1
        self.named: dict[str, Events] = {}
        self.last_writes: dict[str, Events] = {}

    def split(self, count: int) -> list[Self]:
        """Return a state for each way on from here. The last is this one."""
        return [*(self._copy() for _ in range(count - 1)), self][:count]

    def _copy(self, shared: Container[str] = ()) -> Self:
        other = object.__new__(type(self))
        other.__dict__ = {
            name: value.copy() if isinstance(value, list | dict) and name not in shared else value
            for name, value in self.__dict__.items()
        }
        return other

    def assume(self, condition: Expr) -> None:
        self.constraints.append(condition)

    def past(self, event: int | None = None) -> Past:
        """Return what comes before an event, or by default before what comes next."""
        every = (1 << (len(self.events) if event is None else event)) - 1
        return Past(every, every)

    def exists(self, event: int) -> Expr:  # noqa: ARG002
        return 1

    def peek(self, expr: Expr) -> Flow:
        """Evaluate an expression without making events."""
        if type(expr) is Reg:
            return self.registers.get(expr.name, ZERO)
        if type(expr) is not Apply:
            return Flow(expr)
        values = []
        dependencies = origins = NO_EVENTS
        for (name,) in _registers(expr):
            value, more_dependencies, more_origins = self.registers.get(name, ZERO)
            values.append(value)
            dependencies |= more_dependencies
            origins |= more_origins
        return Flow(_evaluated(expr, *values), dependencies, origins)

    def read(self, expr: Expr, port: str | None = None) -> Flow:
        """Evaluate an expression. `port` tags the register reads: ADDR or DATA."""
        flow = self.peek(expr)
        if type(expr) in (Apply, Invalid):
            self.computed.append((flow.value, self.instruction))
        if not self.detailed:
            return flow
        tags = frozenset(filter(None, ("Rreg", port)))
        reads = []
        for (name,) in _registers(expr):
            if name[0] != "%":
                reads.append(self.add(Event(tags, name, self.step, self.instruction), NO_EVENTS))
                self.link("rf-reg", self.last_writes.get(name, ()), reads[-1])
        return flow._replace(origins=flow.origins.union(reads))

    def write(self, register: str, flow: Flow) -> None:
        if register[0] != "%":
            if self.detailed:
                event = Event(_REGISTER_WRITE, register, self.step, self.instruction)
                self.last_writes[register] = frozenset((self.add(event, flow.origins),))
            if flow.origins:
                flow = Flow(flow.value, flow.dependencies)
        self.registers[register] = flow

    def add(self, event: Event, origins: Events) -> int:
        number = len(self.events)
        self.events.append(self._with(self.annotation, event) if self.annotation else event)
        if event.step == NO_STEP:
            return number
        if origins:
            self.link("iico_data", origins, number)
        # Only the first events under a decision are linked to it; data flow orders the rest.
        if self.guard and max(origins, default=0) <= max(self.guard):
            self.link("iico_ctrl", self.guard, number)
        if self.control and type(event.location) is not str:
            self.link("ctrl", NO_EVENTS.union(*self.control.values()), number)
        return number

    def _with(self, annotation: Annotate, event: Event) -> Event:
        name, key = annotation.numbered
        self.annotated += 1
        # The tags tell apart the events of alternatives, such as those of a store-exclusive.
        keys = (*event.keys, *annotation.keys, (name, (key, self.annotated, event.tags)))
        return event._replace(tags=event.tags | annotation.tags, keys=keys)

    def link(self, relation: str, sources: Iterable[int], target: int) -> None:
        self.edges += [(relation, source, target) for source in sources]

    def finish(self, cut: Cut | None, fault: Fault | None) -> Path:
        registers = {name: flow.value for name, flow in self.registers.items()}
        edges, computed = by_relation(self.edges), self.computed
        return Path(self.events, edges, self.constraints, registers, cut, fault, computed=computed)


def by_relation(links: Iterable[tuple[str, int, int]]) -> dict[str, list[tuple[int, int]]]:
    edges: dict[str, list[tuple[int, int]]] = {}
    for relation, source, target in links:
        if source < 0:
            edges.setdefault(f"pick-{relation}", []).append((~source, target))
        else:
            edges.setdefault(relation, []).append((source, target))
    return edges
