"""What the current turn of each running loop has done so far. `turns.py` judges it at its end."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from relmodel.formats.ssa.programs.code import TURN_FLAGS, Code, Flag, Line
from relmodel.formats.ssa.programs.context import Pass
from relmodel.formats.ssa.programs.footprint import Topic
from relmodel.program.expressions import Address, Expr, op
from relmodel.program.instructions import Emit
from relmodel.program.logic import all_of, any_of, negation


@dataclass
class _Turn:
    #: What is added to this block is in every turn, whether or not the loop then ends.
    block: list[Line]
    #: How many mutexes the thread held at its start.
    locks: Expr
    #: The number of its first access.
    first: int
    #: The objects that it has read, or may have published.
    seen: set[str] = field(default_factory=set)


class Swap(NamedTuple):
    """A compare-and-swap of shared memory."""

    site: int
    pointer: Expr
    expected: Expr
    old: Expr
    succeeded: Expr
    #: How many the thread's code had just after it.
    forks: int


class Effects:
    """A turn's depth is the number of loops around its own, through all calls."""

    def __init__(self, run: Pass, thread: int, code: Code) -> None:
        self._program, self._thread, self._code = run.program, thread, code
        self._turns: list[_Turn] = []
        #: None once the thread has made a fence, or has touched anything that is not private.
        self.latest_swap: Swap | None = None

    @property
    def depth(self) -> int:
        """That of a turn that starts now."""
        return len(self._turns)

    @contextmanager
    def turn(self) -> Iterator[None]:
        code = self._code
        for kind in TURN_FLAGS:
            code.set_flag(kind, self.depth, 0)
        self._turns.append(_Turn(code.state.block, code.flag(Flag.LOCKS), len(code.accesses)))
        try:
            yield
        finally:
            self._turns.pop()

    def mark(self, kind: Flag, condition: Expr = 1) -> None:
        """Raise a flag of all the running turns, where a condition holds."""
        for depth in range(self.depth):
            self._raise(kind, depth, condition)

    def _raise(self, kind: Flag, depth: int, condition: Expr) -> None:
        code = self._code
        code.set_flag(kind, depth, any_of([code.flag(kind, depth), condition]))
        if kind is Flag.CHANGED and depth in code.trials and code.flag(kind, depth) == 1:
            code.rule_out(1)

    def change_if_woken(self) -> None:
        """A turn counts as idle only if a wait on a condition variable is the last that it does."""
        for depth in range(self.depth):
            self._raise(Flag.CHANGED, depth, self._code.flag(Flag.WOKEN, depth))

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """A wait's own accesses expose nothing, as two waits that are made one still have them."""
        self.change_if_woken()
        exposed = [self._code.flag(Flag.EXPOSED, depth) for depth in range(self.depth)]
        yield
        for depth, before in enumerate(exposed):
            self._code.set_flag(Flag.EXPOSED, depth, before)
        self.mark(Flag.WOKEN)

    def note_read(self, pointer: Expr) -> None:
        if isinstance(pointer, Address):
            self.note_seen(pointer.name)

    def note_seen(self, name: str) -> None:
        for turn in self._turns:
            turn.seen.add(name)

    def note_swap(self, pointer: Expr, expected: Expr, old: Expr, succeeded: Expr) -> None:
        code = self._code
        self.latest_swap = Swap(code.site, pointer, expected, old, succeeded, len(code.forks))

    def store(self, address: Address, is_new: Expr) -> None:
        """Nobody sees a store if the next turn overwrites it before the object is published."""
        code, self.latest_swap = self._code, None
        is_published = negation(code.flag(Flag.UNPUBLISHED, address.name))
        for depth, turn in enumerate(self._turns):
            is_redone = turn.block is code.state.block and address.name not in turn.seen
            is_visible = is_published if is_redone else 1
            self._raise(Flag.CHANGED, depth, all_of([is_new, is_visible]))

    def unlock(self) -> None:
        """A critical section that changes nothing is idle. Letting others in for a while is not."""
        for depth, turn in enumerate(self._turns):
            self._raise(Flag.CHANGED, depth, op("<=", self._code.flag(Flag.LOCKS), turn.locks))

    def expose(self, access: Emit, targets: Iterable[Address], has_one_way: bool) -> None:
        """A turn may race where the last one does not, if that makes other accesses."""
        if not self._turns or not any(self._may_conflict(access, x) for x in targets):
            return
        # If each turn starts with it, and it acquires nothing, it races alike in all of them.
        # A compare-and-swap does not: it may write in one turn, and acquire in another.
        is_relaxed = "A" not in access.tags or "RLX" in access.tags
        is_alike = isinstance(access.address, Address) and is_relaxed and has_one_way
        block, number = self._code.state.block, len(self._code.accesses) - 1
        for depth, turn in enumerate(self._turns):
            if not (is_alike and turn.block is block and turn.first == number):
                self._raise(Flag.EXPOSED, depth, 1)

    def _may_conflict(self, access: Emit, target: Address) -> bool:
        facts = self._program.footprint
        if facts.noted((Topic.FREED_BY, target.name)):
            return True
        if self._program.races and target in facts.noted(Topic.HANDED_OUT):
            return True
        is_plain, writes = "A" not in access.tags, access.value is not None
        return self._program.races and any(
            use.thread != self._thread
            and (writes or use.writes)
            and (is_plain or not use.is_atomic)
            for use in facts.uses(target, access.size)
        )
