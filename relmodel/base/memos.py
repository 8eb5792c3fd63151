"""Results that the tests of a run share, such as a parsed instruction or a listed domain.

Each memo has a size, so that a long run's memory stays flat. All are emptied when the last open
run ends, so that a notebook keeps nothing but the objects that it holds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
V = TypeVar("V")

_emptiers: list[Callable[[], None]] = []
_open_runs: set[object] = set()


def memo(size: int, typed: bool = False) -> Callable[[F], F]:
    """Remember a function's latest `size` results until the run ends."""

    def remembering(function: F) -> F:
        cached = lru_cache(size, typed)(function)
        _emptiers.append(cached.cache_clear)
        return cast(F, cached)

    return remembering


class Memo(dict[object, V]):
    """A memo for results that depend on more than their key. It starts afresh when full."""

    def __init__(self, size: int) -> None:
        self._size = size
        _emptiers.append(self.clear)

    def keep(self, key: object, value: V) -> V:
        if len(self) >= self._size:
            self.clear()
        self[key] = value
        return value


@contextmanager
def one_run() -> Iterator[None]:
    """Open a run. It decorates each public function that reads tests or models."""
    _open_runs.add(token := object())
    try:
        yield
    finally:
        _open_runs.remove(token)
        if not _open_runs:
            for empty in _emptiers:
                empty()


def open_lasting_run() -> None:
    """Open a run that ends with the process, which frees the memos more quickly than we can."""
    _open_runs.add(object())


def streamed_run(function: F) -> F:
    """Like `one_run`, for a function that returns an iterator: the run ends with the iterator."""

    def stream(items: Iterator[object]) -> Iterator[object]:
        with one_run():
            yield from items

    @wraps(function)
    def call(*arguments: object, **keywords: object) -> Iterator[object]:
        with one_run():
            return stream(function(*arguments, **keywords))

    return cast(F, call)
