"""Telling the turns of a loop that change something from those that do not.

Take out of an execution a stretch that brings a thread back to the same instruction, with the same
live registers and the same memory, and the final state stays the same. So a bound on a loop loses
no state unless some execution reaches it without such an idle stretch.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from relmodel.events.paths import Event, Path
from relmodel.events.state import ZERO, Past, State, Visit
from relmodel.program.expressions import Address, Expr, Slot, fold
from relmodel.program.instructions import (
    Assume,
    Emit,
    Instruction,
    flattened,
    loops_of,
)
from relmodel.program.litmus import Test
from relmodel.program.liveness import Use, live_registers


def _may_wait(instruction: Instruction) -> bool:
    """Whether there may be no way past an instruction until another thread has gone on."""
    return any(type(x) is Assume for x in instruction.operations) or any(
        type(x) is Emit and x.address is not None and not x.reads and x.value is None
        for x in flattened(instruction.operations)
    )


def _reads(instruction: Instruction) -> bool:
    return any(type(x) is Emit and x.reads for x in flattened(instruction.operations))


class IdleWatcher:
    """Stops a thread after an idle stretch, and lets it stop wherever it may have to wait.

    `others` has the accesses of the other threads.
    """

    def __init__(self, test: Test, thread: int, others: Sequence[Path]) -> None:
        code = test.threads[thread].code
        self._memory = test.memory
        self._shared = {address for path in others for address, _ in path.accesses}
        self._contended = {event.location for path in others for _, event in path.writes}
        self._live = live_registers(code, test.observed_registers(thread), Use.VALUE)
        self._waits = {i for i, instruction in enumerate(code) if _may_wait(instruction)}
        self.points = set(self._waits)
        # Reads are watched beside the heads of loops: a register is often dead only before one.
        for head, end, _ in loops_of(code):
            self.points.update([head], (i for i in range(head, end + 1) if _reads(code[i])))

    def visit(self, instruction: int, state: State) -> tuple[Expr, Expr]:
        live = sorted(self._live[instruction])
        now = Visit(state.past(), tuple(state.registers.get(x, ZERO).value for x in live))
        before, state.visits[instruction] = state.visits.get(instruction), now
        idle = self._idle(state, before, now) if before else 0
        return 1 if instruction in self._waits else idle, fold("not", idle)

    def _idle(self, state: State, start: Visit, end: Visit) -> Expr:
        tests = [fold("==", *x) for x in zip(start.registers, end.registers, strict=True)]
        stretch = Past(end.past.possible & ~start.past.possible, end.past.certain)
        for number, event, exists in _latest_first(state, stretch):
            if event.value is None:
                continue
            if event.location not in self._shared:
                # As with a register, only what it holds at the end matters.
                same = fold("==", *(self._held(state, event, x.past) for x in (start, end)))
            elif (read := _paired_read(state, number)) is not None:
                same = fold("==", Slot(read), event.value)
            elif event.location not in self._contended:
                same = fold("==", self._held(state, event, state.past(number)), event.value)
            else:
                same = 0
            tests.append(fold("if", exists, same, 1))
        return 0 if 0 in tests else fold("and", 1, *dict.fromkeys(x for x in tests if x != 1))

    def _held(self, state: State, write: Event, past: Past) -> Expr:
        """Return what a location that no other thread writes holds after some events."""
        assert isinstance(write.location, Address)
        cases: list[tuple[Expr, Expr]] = []
        for _, event, exists in _latest_first(state, past):
            if event.location == write.location and event.value is not None:
                cases.append((exists, event.value))
                if exists == 1:
                    break
        held: Expr = self._memory.get(write.location, 0)
        for exists, value in reversed(cases):
            held = fold("if", exists, value, held)
        return held


def _latest_first(state: State, past: Past) -> Iterator[tuple[int, Event, Expr]]:
    """Yield events with their numbers, and the conditions under which they were on the way."""
    left = past.possible
    while left:
        number = left.bit_length() - 1
        left ^= 1 << number
        exists = 1 if past.certain >> number & 1 else state.exists(number)
        yield number, state.events[number], exists


def _paired_read(state: State, number: int) -> int | None:
    """Return the read that makes an atomic update together with a write."""
    write = state.events[number]
    if write.reads:
        return number
    for earlier, read, exists in _latest_first(state, state.past(number)):
        if read.reads and read.location == write.location:
            exclusive = "EX" in read.tags and "EX" in write.tags
            # A plain INC, or `*x = *x`, can undo another thread's write on every turn.
            atomic = read.step == write.step and read.tags & write.tags & {"X", "RMW"}
            return earlier if exists == 1 and (exclusive or atomic) else None
    return None
