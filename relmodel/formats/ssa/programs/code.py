"""A thread's code as it is being written, and the states of the ways through it.

All jumps go forward and each register is set once, so an expression keeps its value.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import count
from typing import NamedTuple, NoReturn

from relmodel.base.errors import UnsupportedError
from relmodel.base.source import Span
from relmodel.formats.ssa.operands import Operand
from relmodel.formats.ssa.programs.unset import Unset
from relmodel.program.expressions import Apply, Expr, Reg
from relmodel.program.instructions import (
    Assign,
    Assume,
    Either,
    Emit,
    Halt,
    Jump,
    Label,
    Link,
    Operation,
)
from relmodel.program.logic import given, negation
from relmodel.program.stops import Fate, StopPoint, StopPoints

#: An object's values, by offset and size.
Cells = dict[tuple[int, int], Expr]
_TESTS = ("==", "<", "<=", "not", "and", "or")


class Flag(Enum):
    """What the checker keeps track of on each way, for one subject."""

    #: Of the current turn of the running loop at some depth: that it has changed something,
    CHANGED = auto()
    #: that it has had a spurious failure or wakeup,
    SPURIOUS = auto()
    #: that it has an access that may race, and that another turn may lack,
    EXPOSED = auto()
    #: and that it has come back from a condition variable.
    WOKEN = auto()
    #: Of the thread: that it has made the one needless turn that a race may need.
    HAS_IDLED = auto()
    #: Of an object: that no other thread can have its address yet.
    UNPUBLISHED = auto()
    #: Of an address: that it had a plain write before its object was published.
    FILLED = auto()
    #: Of an address: that the thread's latest atomic store to it was relaxed.
    RELAXED = auto()
    #: Of a mutex, or of all together: how many times the thread holds it.
    LOCKS = auto()
    #: Of a mutex: how many of the thread's critical sections a trylock is taken to have seen.
    SEEN = auto()
    #: Of a thread's handle: that it has been joined or detached.
    JOINED = auto()


TURN_FLAGS = (Flag.CHANGED, Flag.SPURIOUS, Flag.EXPOSED, Flag.WOKEN)


class Line(NamedTuple):
    span: Span
    operations: tuple[Operation, ...]
    #: What a story calls it, if not a read or a write.
    text: str = ""
    #: For an access through a computed address: its place in the module, and its offset.
    site: Hashable = None


class Stopped(Exception):
    """No way goes on from here."""


@dataclass
class State:
    block: list[Line]
    #: Those of the function that is running.
    values: dict[str, Operand] = field(default_factory=dict)
    #: What only this thread writes. The inner dictionaries are shared, and so never changed.
    cells: dict[str, Cells] = field(default_factory=dict)
    #: Each is under its kind and its subject. One that is absent is 0.
    flags: dict[tuple[Flag, Hashable], Expr] = field(default_factory=dict)
    #: The conditions that were decided on the way.
    known: dict[Expr, int] = field(default_factory=dict)

    def copy(self, block: list[Line]) -> State:
        return State(block, {**self.values}, {**self.cells}, {**self.flags}, {**self.known})


class Code:
    """`state` is the way that is being written."""

    def __init__(self, stops: StopPoints, span: Span, on_choice: Callable[[], None]) -> None:
        self.stops, self._on_choice = stops, on_choice
        #: The instruction that is running, by its place in the source and in the module.
        self.span, self.site = span, 0
        self._blocks: list[list[Line]] = [[]]
        self.state = State(self._blocks[0])
        self._numbers = count()
        self._conditions: set[Expr] = set()
        self.unset = Unset()
        #: Whether every execution gets as far as this.
        self.is_certain = True
        #: The names of the accesses so far.
        self.accesses: list[str] = []
        #: The conditions on which ways have parted so far.
        self.forks: list[Expr] = []
        #: For a register in which ways meet: what each had decided, and its value.
        self._meetings: dict[Expr, list[tuple[dict[Expr, int], Expr]]] = {}
        #: The depths of the running loops whose turns are of use only if they are idle.
        self.trials: list[int] = []

    @contextmanager
    def on_trial(self, depth: int) -> Iterator[None]:
        """Drop the ways that stop, as an ordinary turn has them too."""
        self.trials.append(depth)
        yield
        self.trials.pop()

    def lines(self) -> list[Line]:
        return [line for block in self._blocks for line in block]

    def add(self, *operations: Operation, text: str = "", site: Hashable = None) -> None:
        self.state.block.append(Line(self.span, operations, text, site))

    def flag(self, kind: Flag, subject: Hashable = None) -> Expr:
        return self.state.flags.get((kind, subject), 0)

    def set_flag(self, kind: Flag, subject: Hashable, value: Expr) -> None:
        self.state.flags[kind, subject] = value

    def new_access(self) -> str:
        """Return a name for the next access."""
        self.accesses.append(f"access {len(self.accesses)}")
        return self.accesses[-1]

    def register(self, is_condition: bool = False) -> Reg:
        register = Reg(f"r{next(self._numbers)}")
        if is_condition:
            self._conditions.add(register)
        return register

    def is_condition(self, value: Expr) -> bool:
        """Whether a value is sure to be 0 or 1."""
        is_test = type(value) is Apply and value.name in _TESTS
        return is_test or value in (0, 1) or value in self._conditions

    def choice(self, options: Sequence[Expr]) -> Expr:
        if len(options) == 1:
            return options[0]
        self._on_choice()
        register = self.register(all(map(self.is_condition, options)))
        self.add(Either(tuple((Assign(register.name, x),) for x in options)))
        return register

    def _block(self) -> tuple[str, list[Line]]:
        label = f"block {len(self._blocks)}"
        self._blocks.append([Line(self.span, (Label(label),))])
        return label, self._blocks[-1]

    def fork(self, condition: Expr) -> tuple[State | None, State | None]:
        """Return the ways on which a condition holds, and does not."""
        state = self.state
        if (condition := given(condition, state.known)) in (0, 1):
            return (state, None) if condition else (None, state)
        self.is_certain = False
        self.forks.append(condition)
        (first, taken), (second, other) = self._block(), self._block()
        self.add(Jump(first, condition), Jump(second))
        yes, no = state.copy(taken), state.copy(other)
        yes.known |= {condition: 1, negation(condition): 0}
        no.known |= {condition: 0, negation(condition): 1}
        return yes, no

    def halt(self, fate: Fate, text: str, loop: Hashable = None) -> tuple[Operation, ...]:
        self.is_certain = False
        if self.trials:
            return Assume(0), Halt()
        return self.stops.halt(StopPoint(fate, text, self.span, loop))

    def may_stop(self, fate: Fate, text: str) -> None:
        self.add(Either(((), self.halt(fate, text))))

    def stop(self, fate: Fate, text: str, loop: Hashable = None) -> NoReturn:
        self.add(*self.halt(fate, text, loop))
        raise Stopped

    def stop_if(self, condition: Expr, fate: Fate, text: str, repeated: Iterable[str] = ()) -> None:
        """`repeated` names the accesses that the thread would then make for ever."""
        stopping, going = self.fork(condition)
        if stopping:
            self.state = stopping
            if links := [Link("last-turn", name, "stuck") for name in repeated]:
                self.add(Emit(frozenset({"STUCK", fate.name}), name="stuck"), *links)
            self.add(*self.halt(fate, text))
        if not going:
            raise Stopped
        self.state = going

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """What cannot be checked stops the way that comes to it, and no other."""
        try:
            yield
        except UnsupportedError as error:
            self.stop(Fate.REFUSED, error.message)

    def used(self, value: Expr) -> Expr:
        """Return a value to compute with, once it is sure to have all its bits."""
        if value in self.unset:
            self.stop_if(self.unset.is_lacking(value), Fate.MEMORY, "use of what has no value")
        return self.unset.or_zero(value)

    def rule_out(self, condition: Expr) -> None:
        """Drop the executions in which a condition holds. Others must stand for them."""
        if (condition := given(condition, self.state.known)) != 0:
            self.add(Assume(negation(condition)))
        if condition == 1:
            self.add(Halt())
            raise Stopped

    def either(self, states: Sequence[State], values: Sequence[Expr]) -> Expr:
        """Return what has the value of each of some ways, once they have met."""
        if len(set(values)) == 1:
            return values[0]
        register = self.register(all(map(self.is_condition, values)))
        self.unset.one_of(register, values)
        self._meetings[register] = list(zip((x.known for x in states), values, strict=True))
        for state, value in zip(states, values, strict=True):
            state.block.append(Line(self.span, (Assign(register.name, value),)))
        return register

    def resolved(self, value: Expr) -> Expr:
        """Return what a register was given, if only one of the ways that met can be this one."""
        known = self.state.known
        while ways := self._meetings.get(value):
            left = {x for own, x in ways if all(known.get(y, z) == z for y, z in own.items())}
            if len(left) != 1:
                break
            (value,) = left
        return value

    def meet(self, states: Sequence[State], merged: State) -> None:
        """Let some ways go on as one."""
        label, merged.block = self._block()
        for state in states:
            state.block.append(Line(self.span, (Jump(label),)))
        first, *others = (state.known for state in states)
        merged.known = {x: y for x, y in first.items() if all(z.get(x) == y for z in others)}
        self.state = merged
