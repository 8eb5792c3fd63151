"""A thread partway through symbolic execution: its registers, events and dependencies."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable
from typing import NamedTuple, Self

from relmodel.base.memos import memo
from relmodel.events.paths import NO_STEP, Cut, Event, Fault, Path
from relmodel.program.expressions import Apply, Expr, Invalid, Reg, subexpressions, substitute
from relmodel.program.instructions import Annotate, Operation

Events = frozenset[int]
NO_EVENTS: Events = frozenset()
_MUTABLE = frozenset({list, dict})
_REGISTER_WRITE = frozenset({"Wreg"})
#: The tags of a register's read, by the port that it feeds.
_REGISTER_READS = {port: frozenset({"Rreg", port or "Rreg"}) for port in (None, "ADDR", "DATA")}


class Flow(NamedTuple):
    """A value, with where it came from."""

    value: Expr
    #: The events that it depends on, for addr, data and ctrl; ~n if event n only picked it.
    dependencies: Events = NO_EVENTS
    #: The events of this instruction that it comes straight from, for iico_data.
    origins: Events = NO_EVENTS

    def picked_by(self, reads: Events) -> Flow:
        picks = (min(event, ~event) for event in reads)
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
def _registers(expr: Expr) -> tuple[str, ...]:
    return tuple(part.name for part in subexpressions(expr) if type(part) is Reg)


@memo(1 << 14, typed=True)
def _evaluated(expr: Expr, *values: Expr) -> Expr:
    """`values` are those of the expression's registers. Paths and tests repeat them."""
    return substitute(expr, dict(zip(map(Reg, _registers(expr)), values, strict=True)))


#: Threads have the same events at the same places, and finding one is quicker than making it.
shared_event = memo(1 << 14, typed=True)(Event)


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
        other.__dict__ = fields = self.__dict__.copy()
        for name, value in fields.items():
            if type(value) in _MUTABLE and name not in shared:
                fields[name] = value.copy()
        return other

    def assume(self, condition: Expr) -> None:
        self.constraints.append(condition)

    def past(self, event: int | None = None) -> Past:
        """Return what comes before an event, or by default before what comes next."""
        every = (1 << (len(self.events) if event is None else event)) - 1
        return Past(every, every)

    def exists(self, event: int) -> Expr:  # noqa: ARG002
        return 1

    def value(self, expr: Expr) -> Expr:
        """Evaluate an expression without making events."""
        if type(expr) is Reg:
            return self.registers.get(expr.name, ZERO).value
        if type(expr) is not Apply:
            return expr
        values = []
        for name in _registers(expr):
            values.append(self.registers.get(name, ZERO).value)
        return _evaluated(expr, *values)

    def dependencies(self, expr: Expr) -> Events:
        flows = (self.registers.get(name, ZERO) for name in _registers(expr))
        return NO_EVENTS.union(*(flow.dependencies for flow in flows))

    def read(self, expr: Expr, port: str | None = None) -> Flow:
        """Evaluate an expression. `port` tags the register reads: ADDR or DATA."""
        values = []
        dependencies = origins = NO_EVENTS
        for name in _registers(expr):
            value, its_dependencies, its_origins = self.registers.get(name, ZERO)
            values.append(value)
            if its_dependencies:
                dependencies = dependencies | its_dependencies
            if its_origins:
                origins = origins | its_origins
            if self.detailed and name[0] != "%":
                origins = origins | {self._add_read(name, port)}
        if type(expr) is Reg:
            return Flow(values[0], dependencies, origins)
        value = _evaluated(expr, *values) if values else expr
        if type(value) in (Apply, Invalid):
            self.computed.append((value, self.instruction))
        return Flow(value, dependencies, origins)

    def _add_read(self, register: str, port: str | None) -> int:
        event = shared_event(_REGISTER_READS[port], register, self.step, self.instruction)
        number = self.add(event, NO_EVENTS)
        if register in self.last_writes:
            self.link("rf-reg", self.last_writes[register], number)
        return number

    def write(self, register: str, flow: Flow) -> None:
        if register[0] != "%":
            if self.detailed:
                event = shared_event(_REGISTER_WRITE, register, self.step, self.instruction)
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
        if self.guard and (not origins or max(origins) <= max(self.guard)):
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
        for source in sources:
            self.edges.append((relation, source, target))

    def finish(self, cut: Cut | None, fault: Fault | None) -> Path:
        registers = {name: flow.value for name, flow in self.registers.items()}
        edges, computed = by_relation(self.edges), self.computed
        return Path(self.events, edges, self.constraints, registers, cut, fault, computed=computed)


def by_relation(links: Iterable[tuple[str, int, int]]) -> dict[str, list[tuple[int, int]]]:
    edges: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
    for relation, source, target in links:
        if source < 0:
            edges[f"pick-{relation}"].append((~source, target))
        else:
            edges[relation].append((source, target))
    return dict(edges)
