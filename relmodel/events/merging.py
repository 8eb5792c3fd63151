"""Symbolic execution in which paths that come to the same instruction go on as one."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Self, TypeVar

from relmodel.base import limits
from relmodel.events.executor import Executor, Possible, Request, TooManyPathsError, loop_of
from relmodel.events.flowchart import Ending, Flowchart, chosen
from relmodel.events.paths import UNSETTLED, Cut, Event, Fault, guard_slot
from relmodel.events.state import NO_EVENTS, ZERO, Events, Flow, Past, State, by_relation
from relmodel.program.expressions import SYMBOLIC, Expr, fold
from relmodel.program.instructions import (
    Emit,
    Instruction,
    Jump,
    Link,
    flattened,
    written_from,
)
from relmodel.program.liveness import Registers, Use, live_registers

K = TypeVar("K")
V = TypeVar("V")

#: With more states than this side by side, merging has failed to keep their number down.
_MOST_STATES = 512
_SHARED = frozenset({"events", "edges", "computed", "_blocks", "_pasts"})


class _Merged(State):
    """All states of a thread add to one list of events, and to one of edges."""

    def __init__(self, registers: dict[str, Flow], detailed: bool) -> None:
        super().__init__(registers, detailed)
        self._blocks: list[int] = []
        self._pasts: list[Past] = []
        self.chart = Flowchart(self.events, {}, [], {}, guards=self._blocks, computed=self.computed)
        self.block, self.history = 0, Past(0, 0)

    def split(self, count: int) -> list[Self]:
        parent = self.block
        ways = [*(self._copy(_SHARED) for _ in range(count - 1)), self][:count]
        for way in ways:
            way.block = self.chart.block(parent)
        return ways

    def assume(self, condition: Expr) -> None:
        self.chart.constraints.append(fold("if", guard_slot(self.block), condition, 1))

    def add(self, event: Event, origins: Events) -> int:
        self._blocks.append(self.block)
        number = super().add(event, origins)
        self._pasts.append(self.history)
        self.history = Past(*(mask | 1 << number for mask in self.history))
        return number

    def link(self, relation: str, sources: Iterable[int], target: int) -> None:
        # The edge would be taken to hold also on the ways that have its ends but do not come here.
        if self._blocks[target] != self.block:
            raise TooManyPathsError("too many paths that cannot be merged")
        super().link(relation, sources, target)

    def past(self, event: int | None = None) -> Past:
        return self.history if event is None else self._pasts[event]

    def exists(self, event: int) -> Expr:
        return guard_slot(self._blocks[event])

    def links(self, registers: Registers, names: Collection[str]) -> dict[object, Events]:
        """Return the sets of events from which edges may still start, each under its own key."""
        found: dict[object, Events] = {("ctrl", until): x for until, x in self.control.items()}
        found |= {("named", name): self.named.get(name, NO_EVENTS) for name in names}
        for name in registers:
            _, found["dependencies", name], found["origins", name] = self.registers.get(name, ZERO)
            found["write", name] = self.last_writes.get(name, NO_EVENTS)
        return found

    def agrees_with(self, other: _Merged, registers: Registers, names: Collection[str]) -> bool:
        """Whether each event that only one would draw an edge from cannot exist for the other.

        After merging, an edge must hold wherever both its ends exist.
        """
        mine, theirs = self.links(registers, names), other.links(registers, names)
        for key in mine.keys() | theirs.keys():
            own, foreign = mine.get(key, NO_EVENTS), theirs.get(key, NO_EVENTS)
            for events, state in ((own - foreign, other), (foreign - own, self)):
                if any(state.history.possible >> max(x, ~x) & 1 for x in events):
                    return False
        return True

    def counts_like(self, other: _Merged, registers: Registers) -> bool:
        """Whether merging keeps known each value that is known to either."""
        for name in registers:
            mine, theirs = self.registers.get(name, ZERO), other.registers.get(name, ZERO)
            if mine[:2] != theirs[:2] and not (mine.dependencies and theirs.dependencies):
                return False
        return self.last_choice == other.last_choice

    def absorb(self, other: _Merged, values: Registers, links: Registers) -> None:
        """Stand for both states from here on. Registers are needed for `values` or for `links`."""
        flows = {}
        for name in values | links:
            mine, theirs = self.registers.get(name, ZERO), other.registers.get(name, ZERO)
            cases = [(other.block, theirs.value), (self.block, mine.value)]
            flows[name] = Flow(
                chosen(cases) if name in values else 0,
                mine.dependencies | theirs.dependencies,
                mine.origins | theirs.origins,
            )
        self.registers, self.block = flows, self.chart.block(self.block, other.block)
        self.control = _united(self.control, other.control)
        self.named = _united(self.named, other.named)
        self.last_writes = _united(self.last_writes, other.last_writes)
        self.settled = _common(self.settled, other.settled)
        self.visits = _common(self.visits, other.visits)
        self.since_fork = dict.fromkeys(self.since_fork.keys() & other.since_fork.keys())
        self.step = max(self.step, other.step)
        self.known_turns = max(self.known_turns, other.known_turns)
        possible, certain = other.history
        self.history = Past(self.history.possible | possible, self.history.certain & certain)


def _united(a: Mapping[K, Events], b: Mapping[K, Events]) -> dict[K, Events]:
    return {key: a.get(key, NO_EVENTS) | b.get(key, NO_EVENTS) for key in {**a, **b}}


def _common(a: Mapping[K, V], b: Mapping[K, V]) -> dict[K, V]:
    return {key: value for key, value in a.items() if b.get(key) == value}


def _named_elsewhere(instruction: Instruction) -> set[str]:
    """Return the names by which an instruction links events of earlier ones."""
    operations = flattened(instruction.operations)
    linked = {name for x in operations if type(x) is Link for name in (x.source, x.target)}
    return linked - {x.name for x in operations if type(x) is Emit}


class Merger(Executor):
    """Its one path is a `Flowchart`. The state that is least far on goes first, to catch up."""

    def __init__(self, request: Request, possible: Possible, observed: Collection[str]) -> None:
        super().__init__(request, possible)
        self._observed = observed
        self._needed = live_registers(self._code, observed, Use.VALUE)
        #: A register that only ends up in the final state is the source of no edge.
        self._linking = live_registers(
            self._code, (), Use.READ if self._detailed else Use.DEPENDENCY
        )
        self._names = {name for x in self._code for name in _named_elsewhere(x)}

    def _explore(self, registers: dict[str, Flow]) -> None:
        first = _Merged(registers, self._detailed)
        self._states, self._paths = [first], [first.chart]
        while self._states:
            limits.budget().check()
            if len(self._states) > _MOST_STATES:
                raise TooManyPathsError("too many paths that cannot be merged")
            for state in self._next():
                if self._step(state):
                    self._states.append(state)
        first.chart.edges = by_relation(first.edges)
        first.chart.index_events()

    def _next(self) -> Sequence[State]:
        """Take the states whose turn it is."""
        if len(self._states) == 1 or self._states[-1].pending:
            return [self._states.pop()]
        if halfway := next((state for state in self._states if state.pending), None):
            self._states.remove(halfway)
            return [halfway]
        here = min(state.next_instruction for state in self._states)
        due = [state for state in self._states if state.next_instruction == here]
        self._states = [state for state in self._states if state.next_instruction != here]
        merged: list[_Merged] = []
        for state in due:
            assert isinstance(state, _Merged)
            if twin := next((x for x in merged if self._can_merge(x, state, here)), None):
                twin.absorb(state, self._needed[here], self._linking[here])
            else:
                merged.append(state)
        return merged

    def _can_merge(self, a: _Merged, b: _Merged, here: int) -> bool:
        for jump in self._loops_ahead(here):
            if a.back_jumps.get(loop_of(jump)) != b.back_jumps.get(loop_of(jump)):
                return False
        if self._has_unbounded_loop(here) and not a.counts_like(b, self._needed[here]):
            return False
        return here == len(self._code) or a.agrees_with(b, self._linking[here], self._names)

    def _has_unbounded_loop(self, here: int) -> bool:
        """Whether a loop ahead escapes -unroll on just those paths that know its count."""
        return self._unrolling.strict and any(x.unrolls_known for x in self._loops_ahead(here))

    def _loops_ahead(self, here: int) -> Iterator[Jump]:
        """Yield the backward jumps that a state may still come to."""
        for head, end, jump in reversed(self._loops):
            if end >= here:
                here = min(here, head)
                yield jump

    def _end(self, state: State, cut: Cut | None = None, fault: Fault | None = None) -> None:
        assert isinstance(state, _Merged)
        unsettled = written_from(self._code, fault.instruction) if fault else set[str]()
        registers = {
            name: UNSETTLED if cut or name in unsettled else state.registers.get(name, ZERO).value
            for name in self._observed
        }
        state.chart.endings.append(Ending(state.block, registers, cut, fault))


class UncountedError(Exception):
    """What is read decides when a loop ends."""


class TurnCounter(Merger):
    """Runs one loop for as long as all paths stay in it together, whatever they do inside."""

    def __init__(self, request: Request, possible: Possible, loop: str) -> None:
        super().__init__(request, possible, ())
        self._loop = loop
        self.turns = 0

    def _may_go_round(self, jump: Jump, condition: Flow, state: State) -> bool:
        if jump.label != self._loop:
            return super()._may_go_round(jump, condition, state)
        head, end = self._labels[jump.label], state.instruction
        has_left = any(head <= x.instruction <= end < x.next_instruction for x in self._states)
        turns = state.back_jumps[loop_of(jump)] = state.back_jumps.get(loop_of(jump), 0) + 1
        if has_left or type(condition.value) in SYMBOLIC or turns > limits.COUNTED_TURNS:
            raise UncountedError
        self.turns = max(self.turns, turns)
        return True
