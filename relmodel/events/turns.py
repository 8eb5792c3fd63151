"""Telling the turns of a loop that change something from those that do not.

Take out of an execution a stretch that brings a thread back to the same instruction, with the same
live registers and the same memory, and the final state stays the same. So a bound on a loop loses
no state unless some execution reaches it without such an idle stretch.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from relmodel.events.executor import Unrolling
from relmodel.events.exploration import Watched, explore
from relmodel.events.paths import Cut, Event, Path, Visit
from relmodel.program.expressions import Address, Expr, Slot, fold
from relmodel.program.instructions import (
    Assume,
    Emit,
    Instruction,
    Jump,
    flattened,
    labels_of,
)
from relmodel.program.litmus import Test
from relmodel.program.liveness import live_registers


class Prefixes(NamedTuple):
    """The ways in which one thread can start."""

    #: By loop, the paths that reach its bound. Their constraints say that no stretch was idle.
    overrunning: dict[str, list[Path]]
    #: The paths that the thread can be on while another overruns.
    beside: list[Path]


def prefixes(test: Test, unrollings: Sequence[Unrolling], detailed: bool) -> list[Prefixes]:
    watched = [_watched(test, thread) for thread in range(len(test.threads))]
    threads = explore(test, unrollings, detailed, watched)
    found = []
    for number, paths in enumerate(threads):
        others = [path for i, theirs in enumerate(threads) if i != number for path in theirs]
        found.append(_Thread(test, number, others).prefixes(paths))
    return found


def _may_wait(instruction: Instruction) -> bool:
    """Whether there may be no way past an instruction until another thread has gone on."""
    return any(type(x) is Assume for x in instruction.operations) or any(
        type(x) is Emit and x.address is not None and not x.reads and x.value is None
        for x in flattened(instruction.operations)
    )


def _watched(test: Test, thread: int) -> Watched:
    """Watch the heads of loops, and their reads: a register is often dead only just before one."""
    code = test.threads[thread].code
    labels, points = labels_of(code), {i for i, x in enumerate(code) if _may_wait(x)}
    reading = [
        i
        for i, instruction in enumerate(code)
        if any(type(x) is Emit and x.reads for x in flattened(instruction.operations))
    ]
    for end, instruction in enumerate(code):
        for jump in flattened(instruction.operations):
            if type(jump) is Jump and (head := labels[jump.label]) <= end:
                points.update([head], (i for i in reading if head <= i <= end))
    live = live_registers(code, [str(x.place) for x in test.observed if x.thread == thread])
    return {i: sorted(live[i]) for i in points}


class _Thread:
    def __init__(self, test: Test, number: int, others: Sequence[Path]) -> None:
        self._memory = test.memory
        self._waits = {i for i, x in enumerate(test.threads[number].code) if _may_wait(x)}
        self._shared = {address for path in others for address, _ in path.accesses}
        self._contended = {event.location for path in others for _, event in path.writes}

    def prefixes(self, paths: Sequence[Path]) -> Prefixes:
        overrunning: dict[str, list[Path]] = {}
        whole: list[Path] = []
        stopped: dict[object, Path] = {}
        for path in paths:
            busy: list[Expr] = []
            for visit, idle in self._stretches(path):
                if idle == 1 or visit.instruction in self._waits:
                    start = _prefix(path, visit)
                    stopped.setdefault((*start.events, *start.constraints, visit), start)
                if idle == 1:
                    break
                busy += [] if idle == 0 else [fold("not", idle)]
            else:
                whole.append(path)
                if path.cut:
                    changing = Path(path.events, path.edges, path.constraints + busy, {}, path.cut)
                    overrunning.setdefault(path.cut.loop, []).append(changing)
        return Prefixes(overrunning, [*whole, *stopped.values()])

    def _stretches(self, path: Path) -> Iterator[tuple[Visit, Expr]]:
        """Yield each visit, with when the stretch since the last one there is idle."""
        last: dict[int, Visit] = {}
        for visit in path.visits:
            before = last.get(visit.instruction)
            yield visit, self._idle(path, before, visit) if before else 0
            last[visit.instruction] = visit

    def _idle(self, path: Path, start: Visit, end: Visit) -> Expr:
        same = list(zip(start.registers, end.registers, strict=True))
        private: dict[object, tuple[Expr, Expr]] = {}
        for number in range(start.events, end.events):
            event = path.events[number]
            if event.value is None:
                continue
            if event.location not in self._shared:
                # As with a register, only what it holds at the end matters.
                private[event.location] = self._held(path, event, start.events), event.value
            elif (read := _paired_read(path.events, number)) is not None:
                same.append((Slot(read), event.value))
            elif event.location not in self._contended:
                same.append((self._held(path, event, number), event.value))
            else:
                return 0
        tests = [fold("==", old, new) for old, new in (*same, *private.values())]
        return 0 if 0 in tests else fold("and", 1, *(test for test in tests if test != 1))

    def _held(self, path: Path, write: Event, before: int) -> Expr:
        """Return what a location that no other thread writes holds before an event."""
        for event in reversed(path.events[:before]):
            if event.location == write.location and event.value is not None:
                return event.value
        assert isinstance(write.location, Address)
        return self._memory.get(write.location, 0)


def _paired_read(events: Sequence[Event], number: int) -> int | None:
    """Return the read that makes an atomic update together with a write."""
    write = events[number]
    for earlier in range(number, -1, -1):
        read = events[earlier]
        if read.reads and read.location == write.location:
            exclusive = "EX" in read.tags and "EX" in write.tags
            return earlier if exclusive or read.step == write.step else None
    return None


def _prefix(path: Path, visit: Visit) -> Path:
    edges = {
        name: [edge for edge in pairs if max(edge) < visit.events]
        for name, pairs in path.edges.items()
    }
    constraints = path.constraints[: visit.constraints]
    return Path(path.events[: visit.events], edges, constraints, {}, Cut("", visit.instruction))
