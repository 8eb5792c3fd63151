"""Running, creating and joining threads.

A signal is a releasing event that an acquiring one reads from, with no location. It orders
threads under any model that knows `rf`, and leaves nothing to choose.
"""

from __future__ import annotations

from contextlib import suppress
from typing import NoReturn

from relmodel.base.errors import UnsupportedError
from relmodel.base.source import Span
from relmodel.formats.ssa.programs.code import Flag, Line, Stopped
from relmodel.formats.ssa.programs.context import Pass, Spawn
from relmodel.formats.ssa.programs.footprint import Topic
from relmodel.formats.ssa.programs.machine import Machine
from relmodel.program.expressions import SYMBOLIC, Address, Expr
from relmodel.program.instructions import Assign, Either, Emit, Halt
from relmodel.program.logic import differ
from relmodel.program.stops import Fate

#: What the register named after a join's signal holds.
JOINED, JOINING = 1, 2
#: More come as a rule from threads that create threads without end.
_MOST_THREADS = 64


def _signal(name: str) -> Emit:
    return Emit(frozenset({"SIGNAL", "W", "M", "A", "REL"}), keys=(("same-signal", name),))


def _await(name: str) -> Emit:
    return Emit(frozenset({"AWAIT", "R", "M", "A", "ACQ"}), keys=(("same-signal", name),))


class Life:
    """One thread, from its start to its end. Its handle is its number plus one."""

    def __init__(self, run: Pass, number: int, machine: Machine) -> None:
        self._run, self._number, self._machine = run, number, machine
        self._code, self._memory = machine.code, machine.memory
        self._effects, self._lifetimes = machine.effects, machine.lifetimes
        self._facts = run.program.footprint
        #: The latest creation and the latest join: its signal and its last line.
        self._latest: dict[str, tuple[str, Line]] = {}
        self._joins = 0
        #: The blocks in which it ends, each with its place in the source.
        self._exits: list[tuple[list[Line], Span]] = []

    def run(self) -> None:
        spawn, code = self._run.spawns[self._number], self._code
        code.state.cells = dict(spawn.cells)
        if not spawn.is_certain:
            code.may_stop(Fate.UNBORN, "is never created")
        if self._number and self._run.program.may_not_start:
            code.may_stop(Fate.STALLED, "is never started")
        if spawn.signal:
            code.add(_await(spawn.signal))
        with suppress(Stopped):
            result = self._machine.call(spawn.function, self._arguments())
            self.exit(0 if isinstance(result, list) else result)

    def _arguments(self) -> list[Expr]:
        """main gets an empty name, no arguments and no environment."""
        if self._number:
            given = self._run.spawns[self._number].argument
            if given is None:
                given = self._memory.load(self._mailbox("argument", self._number), 8)
            return [given]
        objects = self._run.objects
        argv = objects.own("main's argv", 16)
        self._memory.store(argv, 8, objects.own("the program's name", 1))
        return [1, argv, argv._replace(offset=8)]

    def lines(self) -> list[Line]:
        """Finish the code. Which joins its end answers is known only once all threads have run."""
        joins = self._run.joins.items()
        signals = [_signal(signal) for signal, (_, joined) in joins if self._number in joined]
        for block, span in self._exits:
            block += (Line(span, (signal,)) for signal in signals)
            block.append(Line(span, (Halt(),)))
        return self._code.lines()

    def _mailbox(self, what: str, thread: int) -> Address:
        return self._run.objects.own(f"the {what} of thread {thread}", 8)

    def exit(self, result: Expr) -> NoReturn:
        self._memory.may_stall()
        self._machine.unwind()
        if self._number:
            for name in self._facts.noted((Topic.LENT, self._number)):
                self._lifetimes.release(name, "exits, which ends")
        if self._number in self._facts.noted(Topic.RESULT_WANTED):
            self._memory.store(self._mailbox("result", self._number), 8, result)
        self._exits.append((self._code.state.block, self._code.span))
        raise Stopped

    def _continued(self, kind: str) -> str | None:
        """Return the signal of the last creation or join, if nothing has happened since."""
        signal, line = self._latest.get(kind, ("", None))
        block = self._code.state.block
        return signal if block and block[-1] is line else None

    def create(self, routine: Expr, argument: Expr) -> int:
        run, code, child = self._run, self._code, len(self._run.spawns)
        function = isinstance(routine, Address) and run.program.module.functions.get(routine.name)
        if not function:
            raise UnsupportedError("a thread whose function the program does not define")
        if child >= _MOST_THREADS:
            raise UnsupportedError(f"more than {_MOST_THREADS} threads")
        run.start_events()
        self._effects.mark(Flag.CHANGED)
        self._memory.may_stall()
        self._lifetimes.lose(argument)
        if is_computed := type(argument) in SYMBOLIC:
            self._memory.store(self._mailbox("argument", child), 8, argument)
        signal = self._continued("create") or ""
        if not signal and (self._number or code.lines()):
            code.add(_signal(signal := f"creation {child}"), Assign(signal, 1), text="creates")
            self._latest["create"] = signal, code.state.block[-1]
        given = None if is_computed else argument
        cells = {} if self._number else self._memory.bequest(child)
        run.spawns.append(Spawn(function, given, self._number, signal, code.is_certain, cells))
        return child + 1

    def detach(self, handle: Expr) -> None:
        """Use up a thread's handle, as a join does too."""
        code, memory = self._code, self._memory
        if type(handle) is not int or not 1 <= handle <= _MOST_THREADS:
            code.stop(Fate.MEMORY, "join or detach of something that is not a thread")
        self._facts.note((Topic.JOINED_BY, handle), self._number)
        self._effects.mark(Flag.CHANGED)
        is_used = code.flag(Flag.JOINED, handle)
        if len(self._facts.noted((Topic.JOINED_BY, handle))) > 1:
            place = self._mailbox("handle", handle - 1)
            is_used = differ(memory.modify(place, 8, lambda _: 1, ("A", "RLX")), 0)
        code.stop_if(is_used, Fate.MEMORY, "a thread is joined or detached for a second time")
        code.set_flag(Flag.JOINED, handle, 1)

    def join(self, handle: Expr, wants_result: bool) -> Expr:
        code = self._code
        self.detach(handle)
        assert isinstance(handle, int)
        self._run.start_events()
        if not (signal := self._continued("join")):
            self._joins += 1
            signal = f"join {self._joins} of thread {self._number}"
            waits = (Assign(signal, JOINING), *code.halt(Fate.BLOCKED, "waits for ever to join"))
            code.add(Either(((Assign(signal, JOINED), _await(signal)), waits)), text="joins")
            self._latest["join"] = signal, code.state.block[-1]
        self._run.joins.setdefault(signal, (self._number, []))[1].append(handle - 1)
        if not wants_result:
            return 0
        self._facts.note(Topic.RESULT_WANTED, handle - 1)
        return self._memory.load(self._mailbox("result", handle - 1), 8, ("COPY",))
