"""Local processes and Dask workers behind one interface, which outlasts the death of a worker."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from relmodel.base.libraries import import_libraries

T = TypeVar("T")

#: One death may be another program's fault, as when the system runs out of memory.
_ATTEMPTS = 2
#: ProcessPoolExecutor refuses more there.
_MOST_ON_WINDOWS = 61


class WorkerLostError(Exception):
    """A call keeps taking its worker down with it."""


@dataclass(eq=False)
class Pending(Generic[T]):
    function: Callable[..., T]
    arguments: tuple[object, ...]
    future: Future[T]

    def finished(self) -> T | None:
        """Return the result, if there is one already."""
        future = self.future
        arrived = future.done() and not future.cancelled() and not future.exception()
        return future.result() if arrived else None


class Workers(Protocol):
    count: int

    def submit(self, function: Callable[..., T], *arguments: object) -> Pending[T]: ...

    def result(self, pending: Pending[T]) -> T: ...

    def close(self) -> None:
        """Stop at once, whatever is running."""


class Pool:
    def __init__(self, count: int) -> None:
        self.count = min(count, _MOST_ON_WINDOWS) if sys.platform == "win32" else count
        self._open: list[Pending[Any]] = []
        self._executor = _local_pool(self.count)

    def _start(self, function: Callable[..., T], arguments: tuple[object, ...]) -> Future[T]:
        try:
            return self._executor.submit(function, *arguments)
        except BrokenExecutor as error:
            failed: Future[T] = Future()
            failed.set_exception(error)
            return failed

    def submit(self, function: Callable[..., T], *arguments: object) -> Pending[T]:
        self._open.append(pending := Pending(function, arguments, self._start(function, arguments)))
        return pending

    def result(self, pending: Pending[T]) -> T:
        self._open.remove(pending)
        with suppress(BrokenExecutor):
            return pending.future.result()
        try:
            return self._alone(pending)
        finally:
            for other in self._open:
                if other.finished() is None:
                    other.future = self._start(other.function, other.arguments)

    def _alone(self, pending: Pending[T]) -> T:
        """A death breaks a whole local pool, so only a call that runs alone can be blamed."""
        for _ in range(_ATTEMPTS):
            self._restart()
            try:
                return self._start(pending.function, pending.arguments).result()
            except BrokenExecutor:
                continue
        self._restart()
        raise WorkerLostError

    def _restart(self) -> None:
        self.close()
        self._executor = _local_pool(self.count)

    def close(self) -> None:
        # Before Python 3.14 a pool has no public way to stop a call that is under way.
        for process in list((self._executor._processes or {}).values()):  # type: ignore[attr-defined]
            process.kill()
        self._executor.shutdown(cancel_futures=True)


def _local_pool(count: int) -> Executor:
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    # A forked copy of polars' thread pool would deadlock.
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _start_worker)


def _start_worker() -> None:
    _follow_parent()
    import_libraries()


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""
    import multiprocessing
    import threading

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
