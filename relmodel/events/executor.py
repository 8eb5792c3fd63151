"""Symbolic execution of one thread, along each of its paths."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Hashable, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

from relmodel.base import limits
from relmodel.base.errors import LimitError, OversizeError
from relmodel.events.paths import NO_STEP, Cut, Event, Fault, Path
from relmodel.events.state import NO_EVENTS, ZERO, Flow, Scope, State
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
    Operation,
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
    most_paths: int = limits.THREAD_PATHS


class Executor:
    def __init__(self, request: Request, possible: Possible) -> None:
        self._request, self._possible = request, possible
        self._code, _, self._unrolling, self._detailed, self._watcher, _ = request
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
                self._explore({name: Flow(value) for name, value in self._request.registers})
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
        if len(self._paths) > self._request.most_paths:
            raise TooManyPathsError(f"a thread has more than {self._request.most_paths} paths")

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
            if not self._visit(state.instruction, state):
                return False
            state.next_instruction += 1
            state.step += 1
            state.guard, state.annotation = NO_EVENTS, None
            pending += self._code[state.instruction].operations[::-1]
        while pending:
            operation = pending.pop()
            try:
                if not self._perform(operation, state):
                    return False
            except _Fork as fork:
                pending.append(operation)
                for value, way in zip(
                    fork.values, self._fork(state, len(fork.values)), strict=True
                ):
                    way.settled[fork.expr] = value
                    way.assume(fold("==", fork.expr, value))
                return False
        return True

    def _fork(self, state: State, count: int) -> list[State]:
        state.since_fork.clear()
        ways = state.split(count)
        self._states += ways
        return ways

    def _perform(self, operation: Operation | Scope, state: State) -> bool:
        """Return whether the state goes on."""
        match operation:
            case Assign():
                flow = state.read(operation.value, operation.port)
                if operation.picked_by is not None:
                    flow = flow.picked_by(state.peek(operation.picked_by))
                state.write(operation.register, flow)
            case Emit():
                return self._emit(operation, state)
            case Settle():
                state.registers[operation.register] = Flow(self._settle(operation.value, state))
            case Label():
                state.since_fork.setdefault(operation.name)
                state.control.pop(operation.name, None)
                state.back_jumps.pop(f"until {operation.name}", None)
            case Jump():
                return self._jump(operation, state)
            case If(condition, then, otherwise, tags):
                taken = self._truth(condition, state)
                guard = self._decide(state.read(condition), tags, state)
                body = then if taken else otherwise
                state.pending += (Scope(state.guard), *body[::-1])
                state.guard = guard or state.guard
            case Scope():
                state.guard = operation.origins
            case Either():
                state.last_choice = state.instruction
                ways = operation.ways
                for way, other in zip(ways, self._fork(state, len(ways)), strict=True):
                    other.pending += way[::-1]
                return False
            case Assume():
                value = state.peek(operation.condition).value
                if type(value) is int:
                    return bool(value)
                state.assume(value)
            case Link(relation, source, target):
                for event in state.named[target]:
                    state.link(relation, state.named.get(source, NO_EVENTS), event)
            case Refuse():
                self._end(state, fault=Fault(operation.reason, state.instruction, True))
                return False
            case Halt(is_void):
                if is_void:
                    state.assume(0)
                self._end(state)
                return False
            case Confine(address, size, extents, otherwise):
                place = self._settle(address, state)
                room = extents.get(place.name, 0) if isinstance(place, Address) else 0
                is_inside = isinstance(place, Address) and 0 <= place.offset <= room - size
                if not is_inside and type(place) is not Invalid:
                    state.pending += otherwise[::-1]
            case Annotate():
                state.annotation, state.annotated = operation, 0
        return True

    def _settle(self, expr: Expr, state: State) -> Value:
        value = state.peek(expr).value
        if type(value) in SYMBOLIC:
            if value not in state.settled:
                raise _Fork(value, self._possible(value, state.events))
            value = state.settled[value]
        return value  # type: ignore[return-value]  # no longer symbolic

    def _truth(self, condition: Expr, state: State) -> bool:
        value, wanted = state.peek(condition).value, True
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
        event = Event(tags, None, state.step, state.instruction)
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
            value = state.peek(emit.value).value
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
        condition = state.peek(jump.condition).value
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
            self._perform(operation, through)
        merged = through.registers
        for name, flow in merged.items():
            before = state.registers.get(name, ZERO)
            if flow is not before and name[0] != "%":
                if flow.dependencies != before.dependencies:
                    return None
                value = fold("if", condition, before.value, flow.value)
                merged[name] = Flow(value, flow.dependencies)
        return merged
