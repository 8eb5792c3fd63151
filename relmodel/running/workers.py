"""Local processes and Dask workers behind one interface, which outlasts the death of a worker."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from relmodel.base.errors import InputError

T = TypeVar("T")

_ATTEMPTS = 2
_CONNECT_SECONDS = 10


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


class Workers:
    def __init__(self, count: int, scheduler: str | None) -> None:
        self.count = count
        self._client: Any = None
        self._open: list[Pending[Any]] = []
        self._lost: tuple[type[Exception], ...] = (BrokenExecutor,)
        self._executor = self._connect(scheduler) if scheduler else _local_pool(count)

    def _connect(self, address: str) -> Executor:
        try:
            from distributed import Client, KilledWorker
        except ImportError:
            raise InputError("--scheduler needs Dask: install relmodel's 'cluster' extra") from None
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach the scheduler at {address}: {error}") from None
        self.count = max(1, sum(self._client.nthreads().values()))
        self._lost = (KilledWorker,)
        return self._client.get_executor(pure=False)  # type: ignore[no-any-return]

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
        try:
            return pending.future.result()
        except self._lost:
            if self._client:  # The scheduler has already tried other workers.
                raise WorkerLostError from None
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
        """Stop at once, whatever is running."""
        if self._client:
            self._client.close()
            return
        # Before Python 3.14 a pool has no public way to stop a call that is under way.
        for process in list((self._executor._processes or {}).values()):  # type: ignore[attr-defined]
            process.kill()
        self._executor.shutdown(cancel_futures=True)


def _local_pool(count: int) -> Executor:
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    # A forked copy of polars' thread pool would deadlock.
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _follow_parent)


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
