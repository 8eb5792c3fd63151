"""A Dask cluster, watched so that a run which cannot go on says so and ends."""

from __future__ import annotations

import logging
import pickle
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

from relmodel import __version__
from relmodel.base.errors import InputError, LimitError
from relmodel.running.workers import Pending, WorkerLostError

T = TypeVar("T")

_CONNECT_SECONDS = 10
_ANSWER_SECONDS = 30
_CLOSE_SECONDS = 3
#: Workers that are starting, or that their nanny restarts, need a few seconds.
_WORKERLESS_SECONDS = 15.0
_WATCH_SECONDS = 1.0
_LOGGERS = ("distributed", "distributed.client", "tornado.application", "asyncio")


def _errand() -> Callable[[str, bytes], object]:
    """Return what a worker runs. Being nested, it is sent as code, and needs no relmodel there."""

    def run(version: str, call: bytes) -> object:
        import relmodel

        if (own := getattr(relmodel, "__version__", "none")) != version:
            raise ImportError(f"its version of relmodel is {own}")
        function, arguments = pickle.loads(call)
        return function(*arguments)

    return run


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs tracebacks of the failures that we report in a line."""
    with ExitStack() as stack:
        for logger in map(logging.getLogger, _LOGGERS):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        yield


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError("--scheduler needs Dask: install relmodel's 'cluster' extra") from None
        self._address = address
        with ExitStack() as stack:
            stack.enter_context(_quiet())
            # In two steps: a client that fails to start needs closing too, or our exit hangs.
            self._client: Any = Client.__new__(Client)
            stack.callback(self._disconnect)
            try:
                self._client.__init__(address, timeout=_CONNECT_SECONDS, set_as_default=False)
            except Exception as error:  # Dask has no one class for a bad address or a bad answer.
                raise InputError(f"cannot reach the scheduler at {address}: {error}") from None
            self._executor = self._client.get_executor(pure=False)
            self.count = max(1, self._threads())
            self._opened = stack.pop_all()

    def _lost(self) -> LimitError:
        return LimitError(f"lost the scheduler at {self._address}; results so far stand")

    def _threads(self) -> int:
        if self._client.status != "running":
            raise self._lost()
        try:
            ask = self._client.scheduler.ncores
            return sum(self._client.sync(ask, callback_timeout=_ANSWER_SECONDS).values())
        except Exception:  # Which one depends on how far the client is in closing.
            raise self._lost() from None

    def submit(self, function: Callable[..., T], *arguments: object) -> Pending[T]:
        call = pickle.dumps((function, arguments))
        try:
            future = self._executor.submit(_errand(), __version__, call)
        except Exception:  # As in `_threads`.
            raise self._lost() from None
        return Pending(function, arguments, future)

    def result(self, pending: Pending[T]) -> T:
        from distributed import KilledWorker

        self._watch(pending.future)
        try:
            return pending.future.result()
        except KilledWorker:  # The scheduler has already tried other workers.
            raise WorkerLostError from None
        except (CancelledError, OSError):
            raise self._lost() from None
        except ImportError as error:
            raise InputError(
                f"a worker at {self._address} cannot run tests ({error});"
                f" install relmodel {__version__} on every worker"
            ) from None

    def _watch(self, future: Future[T]) -> None:
        """Wait for a call, for as long as there is someone to run it."""
        staffed = time.monotonic()
        while not wait([future], _WATCH_SECONDS).done:
            if self._threads():
                staffed = time.monotonic()
            elif time.monotonic() - staffed > _WORKERLESS_SECONDS:
                raise LimitError(
                    f"the cluster at {self._address} has had no workers for"
                    f" {_WORKERLESS_SECONDS:g} s; 'dask worker {self._address}' starts one"
                )

    def _disconnect(self) -> None:
        with suppress(OSError):  # The scheduler may be gone, and our work with it.
            self._client.close(timeout=_CLOSE_SECONDS)

    def close(self) -> None:
        self._opened.close()
