"""Bounds on what an input may ask for, and on the time that it may take."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextvars import ContextVar, Token
from typing import TypeVar

from relmodel.base.errors import LimitError, TimeLimitError, UnsupportedError

T = TypeVar("T")

FILE_BYTES = 16 * 2**20
LINE_LENGTH = 2**20
#: Python converts no more than 4,300 digits to a number, or back.
WORD_LENGTH = 4_000
INTEGER_BITS = 4_096
NESTING = 200
INCLUDE_DEPTH = 64
NESTED_INDEXES = 10_000
DEFINITIONS = 5_000
TUPLE_PARTS = 10_000
CALL_DEPTH = 1_000
UNFOLDING_STEPS = 1_000_000
FIXPOINT_ROUNDS = 10_000
TEMPLATE_ROWS = 10_000
EVENTS = 10_000
ORDERED_EVENTS = 200
#: Turns of a loop in which the thread decides nothing by what it reads.
KNOWN_TURNS = 10_000
#: Turns of a loop whose count is known, but which branches on what it reads.
COUNTED_TURNS = 1_000
#: Turns of any other loop, and the combinations of paths that they may lead to.
LOOP_TURNS = 64
LOOP_SKELETONS = 10_000
#: Turns of such a loop once another thread's has needed more. Two that keep each other going
#: would take minutes to reach `LOOP_TURNS`.
RIVAL_TURNS = 16
THREAD_PATHS = 100_000
ARRAY_CELLS = 4_096

#: The default budget of a process, in bytes.
MEMORY = 2 * 2**30

#: Objects between two searches for garbage. We make many small ones, and few cycles.
COLLECT_AFTER = 500_000

#: Python and its libraries take more than this, so refusing less would save nothing.
_LEAST_MEMORY = 2**25
_PYTHON_FRAMES = 30_000


class Deadline:
    """A test's allowance of time. It runs inside `with`, as tests in a batch take turns."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self.spent = 0.0
        self._since: float | None = None

    def __enter__(self) -> None:
        self._since = time.perf_counter()

    def __exit__(self, *_: object) -> None:
        self.spent += self._running()
        self._since = None

    def _running(self) -> float:
        return 0.0 if self._since is None else time.perf_counter() - self._since

    def left(self) -> float | None:
        """Return the seconds that remain, for work that keeps its own time."""
        self.check()
        return max(self._seconds - self.spent - self._running(), 1e-3) if self._seconds else None

    def check(self) -> None:
        if self._seconds and self.spent + self._running() > self._seconds:
            raise TimeLimitError(f"no verdict within the time limit of {self._seconds:g} s")


NO_DEADLINE = Deadline(None)


class Budget(Deadline):
    """Time and memory. Inside `with`, code at any depth finds it through `budget()`."""

    def __init__(self, seconds: float | None, memory: int) -> None:
        super().__init__(seconds)
        self.memory = memory
        self._entries: list[Token[Budget]] = []

    def __enter__(self) -> None:
        if not self._entries:
            super().__enter__()
        self._entries.append(_budget.set(self))

    def __exit__(self, *_: object) -> None:
        _budget.reset(self._entries.pop())
        if not self._entries:
            super().__exit__()

    def over(self, items: Iterator[T]) -> Iterator[T]:
        """Yield the items, paying for their making but not for what the caller does between."""
        while True:
            with self:
                try:
                    item = next(items)
                except StopIteration:
                    return
            yield item

    def afford(self, size: float, what: str) -> None:
        """Refuse to hold `size` bytes of something, if that passes the budget."""
        if size > max(self.memory, _LEAST_MEMORY):
            raise LimitError(f"{what} would pass the memory limit of {self.memory / 2**30:.3g} GB")


_budget = ContextVar("budget", default=Budget(None, MEMORY))  # noqa: B039


def budget() -> Budget:
    return _budget.get()


class _DeepRecursion:
    def __enter__(self) -> None:
        self._before = sys.getrecursionlimit()
        sys.setrecursionlimit(max(self._before, _PYTHON_FRAMES))

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        sys.setrecursionlimit(self._before)
        if isinstance(error, RecursionError):
            message = "too long a chain of operations, each on the one before"
            raise UnsupportedError(message) from None


def deep_recursion() -> _DeepRecursion:
    """Make room for the nesting that the limits above allow, and refuse what needs more.

    Flat text can need more: each of a long chain of definitions may rest on the one before.
    """
    return _DeepRecursion()
