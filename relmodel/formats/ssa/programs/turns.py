"""The turns of a loop that need not be followed by another, as they add no new execution.

An idle turn leaves all as it was, so the execution is the same without it.

A retry ends with a compare-and-swap that fails, and only keeps what that has read as the next value
to expect. Take two in a row, of which the first expects `a` and the second reads `c`. If `a` is
`c`, the two together are idle. If not, the first turn can end with the second's compare-and-swap,
which fails there too, and the rest of the second can go. Either way the thread goes on with `c`,
in an execution that has only lost events. That takes away no finding, as long as:

- nothing after the compare-and-swap depends on what it has read, or is an event;
- neither turn has an access that may race, other than one with which every turn starts.

The thread is stopped after the second retry, so what that turn itself runs into is still found.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from relmodel.formats.ssa.operands import UNSET, Operand
from relmodel.formats.ssa.programs.code import Code, Flag, State
from relmodel.formats.ssa.programs.context import Pass
from relmodel.formats.ssa.programs.effects import Effects, Swap
from relmodel.formats.ssa.programs.memory import Memory
from relmodel.formats.ssa.programs.objects import Storage
from relmodel.program.expressions import Address, Expr
from relmodel.program.logic import all_of, any_of, differ, equal, given, negation
from relmodel.program.stops import Fate


class _Retry(NamedTuple):
    """A turn that has only found out what its compare-and-swap should expect."""

    swap: Swap
    #: The variables that held what it expected, and now hold what it has read.
    holders: frozenset[Hashable]
    #: That the turn has changed nothing else, and cannot race.
    is_quiet: Expr

    def is_like(self, other: _Retry) -> bool:
        mine, theirs = ((x.swap.site, x.swap.pointer, x.holders) for x in (self, other))
        return mine == theirs


class Turns:
    """Judges each turn of one running loop, on the way that has come back to its head."""

    def __init__(self, run: Pass, code: Code, memory: Memory, effects: Effects) -> None:
        self._run, self._code, self._memory = run, code, memory
        self._effects = effects
        self.depth = effects.depth
        self._was_woken_for_nothing: Expr = 0
        self._retry: _Retry | None = None

    def _flag(self, kind: Flag) -> Expr:
        return self._code.flag(kind, self.depth)

    def _compared(self, start: State) -> Iterator[tuple[Hashable, Operand, Operand]]:
        """Yield each part of the thread's own state, as it was at the start and as it is."""
        state, held = self._code.state, self._memory.held
        for name, value in state.values.items():
            yield name, start.values.get(name, UNSET), value
        for name, before in start.cells.items():
            cells = state.cells.get(name, before)
            if cells is not before and self._run.objects[name].storage is Storage.PRIVATE:
                for offset, size in {**before, **cells}:
                    place = Address(name, offset), size
                    yield place, held(start, *place), held(state, *place)
        for key, count in state.flags.items():
            if key[0] is Flag.LOCKS:
                yield key, start.flags.get(key, 0), count

    def _is_idle(self, start: State) -> Expr:
        same = (
            int(old == new) if isinstance(old, list) or isinstance(new, list) else equal(new, old)
            for _, old, new in self._compared(start)
        )
        return given(all_of([negation(self._flag(Flag.CHANGED)), *same]), self._code.state.known)

    def may_race(self, start: State) -> Expr:
        """Whether a turn has been idle, and has an access that the last turn may lack."""
        parts = [self._flag(Flag.EXPOSED), negation(self._flag(Flag.WOKEN)), self._is_idle(start)]
        return given(all_of(parts), self._code.state.known)

    def end(self, start: State, accesses: Sequence[str]) -> bool:
        """Stop the ways that need no further turn. Return whether this one may have been idle."""
        earlier, self._retry = self._retry, self._as_retry(start)
        may_idle = self._stop_if_idle(start, accesses)
        if earlier and self._retry and earlier.is_like(self._retry):
            self._stop_after_two(earlier, self._retry)
        return may_idle

    def _stop_after_two(self, first: _Retry, second: _Retry) -> None:
        conditions = [first.is_quiet, second.is_quiet]
        if self._run.program.dependencies:
            # Without both turns, what follows would depend on an earlier read than it does.
            conditions.append(differ(first.swap.expected, second.swap.old))
        self._code.stop_if(all_of(conditions), Fate.DISCARDED, "retries twice in a row")

    def _stop_if_idle(self, start: State, accesses: Sequence[str]) -> bool:
        code, is_idle = self._code, self._is_idle(start)
        spurious, woken = self._flag(Flag.SPURIOUS), self._flag(Flag.WOKEN)
        spins = all_of([is_idle, negation(woken)])
        needless = all_of([is_idle, woken, self._was_woken_for_nothing])
        self._was_woken_for_nothing = all_of([is_idle, woken, spurious])
        code.rule_out(all_of([spins, spurious]))
        code.stop_if(spins, Fate.SPINNING, "spins for ever", accesses)
        self._stop_if_needless(start, needless)
        return any_of([needless, spins]) != 0

    def _stop_if_needless(self, start: State, needless: Expr) -> None:
        """An idle turn after a spurious wakeup can go, with its wait made part of the one before.

        Its own accesses may be faulty, so the thread stops after it and not before. Another thread
        may race with one only after it has seen this one go on, so one such turn may be kept.
        """
        code, has_idled = self._code, start.flags.get((Flag.HAS_IDLED, None), 0)
        is_kept = all_of([needless, self._flag(Flag.EXPOSED), negation(has_idled)])
        code.set_flag(Flag.HAS_IDLED, None, any_of([code.flag(Flag.HAS_IDLED), is_kept]))
        code.stop_if(all_of([needless, negation(is_kept)]), Fate.DISCARDED, "waits once too often")

    def _as_retry(self, start: State) -> _Retry | None:
        code, swap = self._code, self._effects.latest_swap
        if not swap or code.state.known.get(swap.succeeded) != 0:
            return None
        if set(code.forks[swap.forks :]) - {swap.succeeded, negation(swap.succeeded)}:
            return None
        holders = []
        for part, old, new in self._compared(start):
            if isinstance(old, list) or isinstance(new, list):
                return None
            change = code.resolved(old), code.resolved(new)
            if change == (code.resolved(swap.expected), swap.old):
                holders.append(part)
            elif change[0] != change[1]:
                return None
        is_quiet = all_of(negation(self._flag(x)) for x in (Flag.CHANGED, Flag.EXPOSED, Flag.WOKEN))
        return _Retry(swap, frozenset(holders), is_quiet) if holders else None
