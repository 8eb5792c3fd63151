"""Symbolic execution of one thread, along each of its paths."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Hashable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from relmodel.base import limits
from relmodel.base.errors import LimitError, OversizeError
from relmodel.events.paths import NO_STEP, Cut, Event, Fault, Path
from relmodel.events.state import NO_EVENTS, ZERO, Flow, Scope, State, shared_event
from relmodel.program.expressions import (
    SYMBOLIC,
    Address,
    Apply,
    Expr,
    Invalid,
    Marks,
    Slot,
    Value,
    fold,
)
from relmodel.program.instructions import (
    Annotate,
    Assign,
    Assume,
    Confine,
    Either,
    Emit,
    Halt,
    If,
    Instruction,
    Jump,
    Label,
    Link,
    Refuse,
    Settle,
    labels_of,
    loops_of,
)

#: Gives every value that an expression over a path's reads could have.
Possible = Callable[[Expr, Sequence[Event]], Collection[Value]]

#: What paths were measured to take. They get half of the budget, and their skeletons the rest.
_BYTES_PER_PATH, _BYTES_PER_EDGE, _BYTES_PER_ENTRY = 2 * 1500, 2 * 70, 2 * 40


class TooManyPathsError(LimitError):
    pass


class _Fork(Exception):
    """An operation needs the value of `expr`; it starts again once for each."""

    def __init__(self, expr: Expr, values: Collection[Value]) -> None:
        self.expr, self.values = expr, values


class _EndlessError(Exception):
    """A loop that was being run to its end shows no sign of one."""

    def __init__(self, loop: str) -> None:
        self.loop = loop


def loop_of(jump: Jump) -> str:
    """Return the name under which a backward jump is counted."""
    return f"until {jump.until}" if jump.until else jump.label


class Unrolling(NamedTuple):
    """How often each loop of a thread may go round again."""

    turns: int
    #: Whether a turn counts even if the thread decided nothing in it, as with herd7's -unroll.
    strict: bool = False
    #: The loops that have a bound of their own.
    deeper: tuple[tuple[str, int], ...] = ()

    def bound(self, loop: str) -> int:
        return dict(self.deeper).get(loop, self.turns)

    def with_bound(self, loop: str, turns: int) -> Unrolling:
        return self._replace(deeper=tuple((dict(self.deeper) | {loop: turns}).items()))


class Watcher(Protocol):
    """Lets a thread stop short at some of its instructions."""

    @property
    def points(self) -> Container[int]: ...

    def visit(self, instruction: int, state: State) -> tuple[Expr, Expr]:
        """Return the conditions under which the thread may stop here, and may go on."""


class Request(NamedTuple):
    """A thread to execute, and how."""

    code: tuple[Instruction, ...]
    registers: tuple[tuple[str, Value], ...]
    unrolling: Unrolling
    detailed: bool
    watcher: Watcher | None = None


class Executor:
    def __init__(
        self, request: Request, possible: Possible, most_paths: int = limits.THREAD_PATHS
    ) -> None:
        self._possible, self._most_paths = possible, most_paths
        self._code, self._registers, self._unrolling, self._detailed, self._watcher = request
        self._labels = labels_of(self._code)
        self._states: list[State] = []
        self._endless: set[str] = set()
        self._paths: list[Path] = []
        self._bytes = 0

    @cached_property
    def _loops(self) -> list[tuple[int, int, Jump]]:
        return loops_of(self._code)

    def paths(self) -> list[Path]:
        while True:
            try:
                self._explore({name: Flow(value) for name, value in self._registers})
                return self._paths
            except _EndlessError as error:
                self._endless.add(error.loop)

    def _explore(self, registers: dict[str, Flow]) -> None:
        self._states, self._paths, self._bytes = [State(registers, self._detailed)], [], 0
        while self._states:
            limits.budget().check()
            state = self._states.pop()
            while self._step(state):
                pass

    def _end(self, state: State, cut: Cut | None = None, fault: Fault | None = None) -> None:
        self._paths.append(state.finish(cut, fault))
        self._bytes += _BYTES_PER_PATH + _BYTES_PER_EDGE * len(state.edges)
        self._bytes += _BYTES_PER_ENTRY * (len(state.events) + len(state.registers))
        limits.budget().afford(self._bytes, "the paths of a thread")
        if len(self._paths) > self._most_paths:
            raise TooManyPathsError(f"a thread has more than {self._most_paths} paths")

    def _visit(self, instruction: int, state: State) -> bool:
        """Return whether the state goes on to an instruction."""
        if not self._watcher or instruction not in self._watcher.points:
            return True
        stops, goes_on = self._watcher.visit(instruction, state)
        if stops != 0:
            stopped = state if goes_on == 0 else state.split(2)[0]
            if stops != 1:
                stopped.assume(stops)
            self._end(stopped, Cut("", instruction))
        if goes_on not in (0, 1):
            state.assume(goes_on)
        return goes_on != 0

    def _step(self, state: State) -> bool:
        """Run to the end of an instruction. If the state ends or forks first, return False."""
        pending = state.pending
        if not pending:
            if state.next_instruction == len(self._code):
                self._end(state)
                return False
            if len(state.events) > limits.EVENTS:
                raise OversizeError(f"a thread has more than {limits.EVENTS} events")
            state.instruction = state.next_instruction
            if self._watcher and not self._visit(state.instruction, state):
                return False
            state.next_instruction += 1
            state.step += 1
            state.guard, state.annotation = NO_EVENTS, None
            pending += self._code[state.instruction].operations[::-1]
        while pending:
            operation = pending.pop()
            try:
                if not _PERFORMERS[type(operation)](self, operation, state):
                    return False
            except _Fork as fork:
                pending.append(operation)
                ways = self._fork(state, len(fork.values))
                for value, way in zip(fork.values, ways, strict=True):
                    way.settled[fork.expr] = value
                    way.assume(fold("==", fork.expr, value))
                return False
        return True

    def _fork(self, state: State, count: int) -> list[State]:
        state.since_fork.clear()
        ways = state.split(count)
        self._states += ways
        return ways

    def _assign(self, assign: Assign, state: State) -> bool:
        flow = state.read(assign.value, assign.port)
        if assign.picked_by is not None:
            flow = flow.picked_by(state.dependencies(assign.picked_by))
        state.write(assign.register, flow)
        return True

    def _assign_settled(self, settle: Settle, state: State) -> bool:
        state.registers[settle.register] = Flow(self._settle(settle.value, state))
        return True

    def _label(self, label: Label, state: State) -> bool:
        state.since_fork.setdefault(label.name)
        state.control.pop(label.name, None)
        state.back_jumps.pop(f"until {label.name}", None)
        return True

    def _if(self, choice: If, state: State) -> bool:
        body = choice.then if self._truth(choice.condition, state) else choice.otherwise
        guard = self._decide(state.read(choice.condition), choice.tags, state)
        if guard and body:
            state.pending.append(Scope(state.guard))
            state.guard = guard
        state.pending += body[::-1]
        return True

    def _scope(self, scope: Scope, state: State) -> bool:
        state.guard = scope.origins
        return True

    def _either(self, either: Either, state: State) -> bool:
        state.last_choice = state.instruction
        for way, other in zip(either.ways, self._fork(state, len(either.ways)), strict=True):
            other.pending += way[::-1]
        return False

    def _assume(self, assume: Assume, state: State) -> bool:
        value = state.value(assume.condition)
        if type(value) is int:
            return bool(value)
        state.assume(value)
        return True

    def _link(self, link: Link, state: State) -> bool:
        for event in state.named[link.target]:
            state.link(link.relation, state.named.get(link.source, NO_EVENTS), event)
        return True

    def _refuse(self, refuse: Refuse, state: State) -> bool:
        self._end(state, fault=Fault(refuse.reason, state.instruction, unsupported=True))
        return False

    def _halt(self, halt: Halt, state: State) -> bool:
        if halt.is_void:
            state.assume(0)
        self._end(state)
        return False

    def _confine(self, confine: Confine, state: State) -> bool:
        place = self._settle(confine.address, state)
        if isinstance(place, Address):
            if 0 <= place.offset <= confine.extents.get(place.name, 0) - confine.size:
                return True
        if type(place) is not Invalid:
            state.pending += confine.otherwise[::-1]
        return True

    def _annotate(self, annotate: Annotate, state: State) -> bool:
        state.annotation, state.annotated = annotate, 0
        return True

    def _settle(self, expr: Expr, state: State) -> Value:
        value = state.value(expr)
        if type(value) in SYMBOLIC:
            if value not in state.settled:
                raise _Fork(value, self._possible(value, state.events))
            value = state.settled[value]
        return value  # type: ignore[return-value]  # no longer symbolic

    def _truth(self, condition: Expr, state: State) -> bool:
        value, wanted = state.value(condition), True
        if type(value) not in SYMBOLIC and type(value) is not Invalid:
            return value != 0
        # One spelling for a test and its opposite, so that a path never takes both.
        if type(value) is not Apply or value.name not in ("==", "!=", "<", "<=", "not"):
            value = fold("!=", value, 0)
        if type(value) is Apply and value.name == "!=":
            value, wanted = fold("==", *value.args), False
        if value not in state.settled:
            raise _Fork(value, (0, 1))
        return bool(state.settled[value]) == wanted

    @staticmethod
    def _decide(condition: Flow, tags: frozenset[str] | None, state: State) -> frozenset[int]:
        """Return the events that a decision's effects are iico_ctrl-after."""
        if tags is None:
            return condition.origins
        event = shared_event(tags, None, state.step, state.instruction)
        return frozenset((state.add(event, condition.origins),))

    def _emit(self, emit: Emit, state: State) -> bool:
        location = None if emit.address is None else self._settle(emit.address, state)
        if location is not None and not isinstance(location, Address):
            reason = f"{location} is used as an address, but is not one"
            reason = location if isinstance(location, Invalid) else reason
            self._end(state, fault=Fault(reason, state.instruction))
            return False
        keys: tuple[tuple[str, Hashable], ...] = ()
        if emit.keys:
            keys = tuple((name, self._settle(value, state)) for name, value in emit.keys)
        tags = emit.tags
        if emit.marks is not None and type(marks := self._settle(emit.marks, state)) is Marks:
            tags, keys = tags | marks.tags, keys + marks.keys
        operand = emit.operand if emit.address is None else emit.address
        address = ZERO if operand is None else state.read(operand, "ADDR")
        data, value = ZERO, None
        if emit.value is not None:
            if emit.reads and emit.result:
                state.registers[emit.result] = ZERO
            data = state.read(emit.value, "DATA")
            value = data.value
        number = len(state.events)
        if emit.reads and emit.result and emit.value is not None:
            state.registers[emit.result] = Flow(Slot(number))
            value = state.value(emit.value)
            state.computed.append((value, state.instruction))
        step = NO_STEP if emit.is_spontaneous else state.step
        event = Event(tags, location, step, state.instruction, emit.reads, value, emit.size, keys)
        state.add(event, address.origins | data.origins)
        if address.dependencies:
            state.link("addr", address.dependencies, number)
        if data.dependencies:
            state.link("data", data.dependencies, number)
        if emit.name:
            state.named[emit.name] = frozenset((number,))
        if emit.result:
            itself = frozenset((number,)) if emit.is_depended_on else NO_EVENTS
            state.write(emit.result, Flow(Slot(number) if emit.reads else 0, itself, itself))
        return True

    def _jump(self, jump: Jump, state: State) -> bool:
        target = self._labels[jump.label]
        merged = self._without_fork(jump, target, state)
        taken = merged is not None or self._truth(jump.condition, state)
        condition = state.read(jump.condition)
        self._decide(condition, jump.tags, state)
        if condition.dependencies:
            before = state.control.get(jump.until, NO_EVENTS)
            state.control[jump.until] = before | condition.dependencies
        if merged:
            state.registers = merged
        if taken:
            if target <= state.instruction and not self._may_go_round(jump, condition, state):
                if self._visit(target, state):
                    self._end(state, Cut(jump.label, state.instruction))
                return False
            state.pending.clear()
            state.next_instruction = target
        return True

    def _may_go_round(self, jump: Jump, condition: Flow, state: State) -> bool:
        loop = loop_of(jump)
        turns = state.back_jumps.get(loop, 0) + 1
        is_bounded = jump.label in self._endless or jump.label in dict(self._unrolling.deeper)
        if is_bounded or not self._is_known(jump, condition, state):
            state.back_jumps[loop] = turns
            return turns <= self._unrolling.bound(jump.label)
        # If a later turn has to be counted, herd7 has counted this one too.
        if turns <= self._unrolling.turns and not self._unrolling.strict:
            state.back_jumps[loop] = turns
        state.known_turns += 1
        # What follows the loop needs some of the events that a test may have.
        too_long = state.known_turns > limits.KNOWN_TURNS or len(state.events) > limits.EVENTS // 2
        if too_long or state.since_fork.get(jump.label) == state.registers:
            raise _EndlessError(jump.label)
        if jump.label in state.since_fork:
            state.since_fork[jump.label] = dict(state.registers)
        return True

    def _is_known(self, jump: Jump, condition: Flow, state: State) -> bool:
        """Whether a turn was bound to be taken, so that the loop bound does not count it."""
        if not self._unrolling.strict:
            return jump.label in state.since_fork
        chosen = self._labels[jump.label] <= state.last_choice <= state.instruction
        return jump.unrolls_known and not (condition.dependencies or chosen)

    def _without_fork(self, jump: Jump, target: int, state: State) -> dict[str, Flow] | None:
        """Return the registers after both ways of a branch, if they differ in values alone."""
        condition = state.value(jump.condition)
        if target <= state.instruction or type(condition) not in SYMBOLIC or state.pending:
            return None
        skipped = [x for i in self._code[state.instruction + 1 : target] for x in i.operations]
        if skipped and (self._detailed or any(type(x) is not Assign for x in skipped)):
            return None
        # A count that each way knows must stay known.
        if skipped and self._unrolling.strict and any(x.unrolls_known for *_, x in self._loops):
            return None
        through = State(dict(state.registers), detailed=False)
        for operation in skipped:
            _PERFORMERS[type(operation)](self, operation, through)
        merged = through.registers
        for name, flow in merged.items():
            before = state.registers.get(name, ZERO)
            if flow is not before and name[0] != "%":
                if flow.dependencies != before.dependencies:
                    return None
                value = fold("if", condition, before.value, flow.value)
                merged[name] = Flow(value, flow.dependencies)
        return merged


#: Each returns whether the state goes on. A `match` would try the kinds one by one.
_PERFORMERS: dict[type, Callable[[Executor, Any, State], bool]] = {
    Annotate: Executor._annotate,
    Assign: Executor._assign,
    Assume: Executor._assume,
    Confine: Executor._confine,
    Either: Executor._either,
    Emit: Executor._emit,
    Halt: Executor._halt,
    If: Executor._if,
    Jump: Executor._jump,
    Label: Executor._label,
    Link: Executor._link,
    Refuse: Executor._refuse,
    Scope: Executor._scope,
    Settle: Executor._assign_settled,
}
