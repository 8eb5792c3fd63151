"""Symbolic execution of one thread, along each of its paths."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import NamedTuple

from relmodel.base import limits
from relmodel.base.errors import LimitError, UnsupportedError
from relmodel.events.paths import Cut, Event, Fault, Path, Visit
from relmodel.events.state import NO_EVENTS, ZERO, Flow, Scope, State
from relmodel.program.expressions import SYMBOLIC, Address, Apply, Expr, Invalid, Slot, Value, fold
from relmodel.program.instructions import (
    Assign,
    Assume,
    Either,
    Emit,
    If,
    Instruction,
    Jump,
    Label,
    Link,
    Operation,
    Refuse,
    labels_of,
)

#: Gives every value that an expression over a path's reads could have.
Possible = Callable[[Expr, Sequence[Event]], Collection[Value]]

#: What paths were measured to take. They get half of the budget, and their skeletons the rest.
_BYTES_PER_PATH, _BYTES_PER_EDGE, _BYTES_PER_ENTRY = 2 * 1500, 2 * 70, 2 * 40


class _Fork(Exception):
    """An operation needs the value of `expr`; it starts again once for each."""

    def __init__(self, expr: Expr, values: Collection[Value]) -> None:
        self.expr, self.values = expr, values


class _EndlessError(Exception):
    """A loop that was being run to its end shows no sign of one."""

    def __init__(self, loop: str) -> None:
        self.loop = loop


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


class Executor:
    """`watched` has instructions whose visits to record, each with the registers to record."""

    def __init__(
        self,
        code: Sequence[Instruction],
        unrolling: Unrolling,
        detailed: bool,
        possible: Possible,
        watched: Mapping[int, Sequence[str]],
    ) -> None:
        self._code, self._unrolling, self._detailed = code, unrolling, detailed
        self._possible, self._watched = possible, watched
        self._labels = labels_of(code)
        self._states: list[State] = []
        self._endless: set[str] = set()

    def paths(self, registers: Sequence[tuple[str, Value]]) -> list[Path]:
        while True:
            try:
                return self._paths(registers)
            except _EndlessError as error:
                self._endless.add(error.loop)

    def _paths(self, registers: Sequence[tuple[str, Value]]) -> list[Path]:
        self._states = [State({name: Flow(value) for name, value in registers}, self._detailed)]
        paths: list[Path] = []
        allowance, size = limits.budget(), 0
        while self._states:
            allowance.check()
            state = self._states.pop()
            if path := self._run(state):
                paths.append(path)
                size += _BYTES_PER_PATH + _BYTES_PER_EDGE * len(state.edges)
                size += _BYTES_PER_ENTRY * (len(state.events) + len(state.registers))
                allowance.afford(size, "the paths of a thread")
            if len(paths) > limits.THREAD_PATHS:
                raise LimitError(f"a thread has more than {limits.THREAD_PATHS} paths")
        return paths

    def _visit(self, instruction: int, state: State) -> None:
        values = tuple(state.registers.get(x, ZERO).value for x in self._watched[instruction])
        state.visits.append(Visit(instruction, len(state.events), len(state.constraints), values))

    def _run(self, state: State) -> Path | None:
        """Run to the end of a path, or return None if the state dies or is replaced by others."""
        pending = state.pending
        while True:
            if not pending:
                if state.next_instruction == len(self._code):
                    return state.finish()
                if len(state.events) > limits.EVENTS:
                    raise UnsupportedError(f"a thread has more than {limits.EVENTS} events")
                state.instruction = state.next_instruction
                if state.instruction in self._watched:
                    self._visit(state.instruction, state)
                state.next_instruction += 1
                state.step += 1
                state.guard = NO_EVENTS
                pending += self._code[state.instruction].operations[::-1]
                continue
            operation = pending.pop()
            try:
                result = self._perform(operation, state)
            except _Fork as fork:
                pending.append(operation)
                state.forks += 1
                for value in fork.values:
                    other = state.copy()
                    other.settled[fork.expr] = value
                    other.constraints.append(fold("==", fork.expr, value))
                    self._states.append(other)
                return None
            if result is not True:
                return result or None

    def _perform(self, operation: Operation | Scope, state: State) -> Path | bool:
        """Return whether the state goes on, or the path that it ends as."""
        match operation:
            case Assign():
                flow = state.read(operation.value, operation.port)
                if operation.picked_by is not None:
                    flow = flow.picked_by(state.peek(operation.picked_by))
                state.write(operation.register, flow)
            case Emit():
                return self._emit(operation, state)
            case Label():
                state.forks_at[operation.name] = state.forks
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
                state.forks += 1
                for way in operation.ways:
                    self._states.append(other := state.copy())
                    other.pending += way[::-1]
                return False
            case Assume():
                value = state.peek(operation.condition).value
                if type(value) is int:
                    return bool(value)
                state.constraints.append(value)
            case Link(relation, source, target):
                state.edges.append((relation, state.named[source], state.named[target]))
            case Refuse():
                return state.finish(fault=Fault(operation.reason, state.instruction, True))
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

    def _emit(self, emit: Emit, state: State) -> Path | bool:
        location = None if emit.address is None else self._settle(emit.address, state)
        if location is not None and not isinstance(location, Address):
            reason = f"{location} is used as an address, but is not one"
            reason = location if isinstance(location, Invalid) else reason
            return state.finish(fault=Fault(reason, state.instruction))
        keys: tuple[tuple[str, Hashable], ...] = ()
        if emit.keys:
            keys = tuple((name, self._settle(value, state)) for name, value in emit.keys)
        address = ZERO if emit.address is None else state.read(emit.address, "ADDR")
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
        event = Event(
            emit.tags, location, state.step, state.instruction, emit.reads, value, emit.size, keys
        )
        state.add(event, address.origins | data.origins)
        if address.dependencies:
            state.link("addr", address.dependencies, number)
        if data.dependencies:
            state.link("data", data.dependencies, number)
        if emit.name:
            state.named[emit.name] = number
        if emit.result:
            itself = frozenset((number,))
            state.write(emit.result, Flow(Slot(number) if emit.reads else 0, itself, itself))
        return True

    def _jump(self, jump: Jump, state: State) -> Path | bool:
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
                if target in self._watched:
                    self._visit(target, state)
                return state.finish(cut=Cut(jump.label, state.instruction))
            state.pending.clear()
            state.next_instruction = target
        return True

    def _may_go_round(self, jump: Jump, condition: Flow, state: State) -> bool:
        if jump.label not in self._endless and self._is_known(jump, condition, state):
            state.known_turns += 1
            # What follows the loop needs some of the events that a test may have.
            if state.known_turns > limits.KNOWN_TURNS or len(state.events) > limits.EVENTS // 2:
                raise _EndlessError(jump.label)
            return True
        loop = f"until {jump.until}" if jump.until else jump.label
        state.back_jumps[loop] = state.back_jumps.get(loop, 0) + 1
        return state.back_jumps[loop] <= self._unrolling.bound(jump.label)

    def _is_known(self, jump: Jump, condition: Flow, state: State) -> bool:
        """Whether a turn was bound to be taken, so that the loop bound does not count it."""
        if not self._unrolling.strict:
            return state.forks_at.get(jump.label) == state.forks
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
