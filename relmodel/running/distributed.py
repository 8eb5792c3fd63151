"""Sharing units of tests among workers, and one slow test in shares."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace

from relmodel import formats
from relmodel.base.errors import LimitError, RelmodelError
from relmodel.base.source import Source
from relmodel.engine.model import Model, all_nodes
from relmodel.engine.outcome import Failure, Outcome, Result
from relmodel.program.architecture import Architecture
from relmodel.program.litmus import Test
from relmodel.running import units
from relmodel.running.loading import Item, parsed
from relmodel.running.units import Backlog, Interrupted, Row, Task, impatient, overran
from relmodel.running.workers import Pending, Pool, WorkerLostError, Workers

#: Results come in order, so each worker needs this many in hand while a slow unit is awaited.
_UNITS_PER_WORKER = 4


def on_workers(backlog: Backlog, task: Task, count: int) -> Iterator[Row]:
    with closing(_start_workers(count, task.settings.scheduler)) as workers:
        yield from _Distributed(task, workers).run(backlog)


def _start_workers(count: int, scheduler: str | None) -> Workers:
    if not scheduler:
        return Pool(count)
    from relmodel.running.cluster import Cluster

    return Cluster(scheduler)


#: In a worker, the models of the latest run, so that each unit need not compile them again.
_compiled: dict[str, Sequence[Model]] = {}


def _check_in_worker(task: Task, items: Sequence[Item]) -> list[Row]:
    if task.token not in _compiled:
        _compiled.clear()
    models = _compiled.setdefault(task.token, task.models)
    for kept, sent in zip(models, task.models, strict=True):
        kept.library.found.update(sent.library.found)
    return replace(task, models=models).check(items)


class _Distributed:
    def __init__(self, task: Task, workers: Workers) -> None:
        self._task, self._workers = task, workers
        self._prepared: set[Architecture | None] = set()

    def _read_includes(self, unit: Sequence[Item]) -> None:
        """Read what the models may need for these tests, so that workers open no file."""
        found = {formats.peek(x) for x in unit if isinstance(x, Source)}
        found.update(x.architecture for x in unit if isinstance(x, Test))
        for architecture in filter(None, found - self._prepared):
            for model in self._task.models:
                with suppress(RelmodelError):  # the worker meets the same error, and reports it
                    all_nodes(model.request(architecture, (), {}))
        self._prepared |= found

    def _submit(self, task: Task, unit: Sequence[Item]) -> Pending[list[Row]]:
        self._read_includes(unit)
        return self._workers.submit(_check_in_worker, task, unit)

    def run(self, backlog: Backlog) -> Iterator[Row]:
        count = self._workers.count
        if backlog.slow and len(backlog.known) == 1:
            yield from self._in_shares(backlog.take(1))
        #: Each unit under way, and whether it is a lone test that may be split if it is slow.
        window: deque[tuple[list[Item], bool, Pending[list[Row]]]] = deque()
        size = units.FIRST_UNIT
        try:
            while backlog.known or window:
                while backlog.known and len(window) < _UNITS_PER_WORKER * count:
                    last = len(backlog.known) < count or (len(backlog.known) == 1 and not window)
                    unit = backlog.take(max(1, min(size, len(backlog.known) // (2 * count))))
                    task = impatient(self._task) if last else self._task
                    window.append((unit, last, self._submit(task, unit)))
                unit, last, pending = window[0]
                rows = self._rows(self._task, unit, pending)
                if last and overran(rows, self._task):
                    rows = self._in_shares(unit)
                window.popleft()
                seconds = sum(x.seconds for row in rows for x in row if isinstance(x, Outcome))
                fitting = int(units.SECONDS_PER_UNIT * len(unit) / (seconds + 1e-3))
                size = min(units.LARGEST_UNIT, 1 + fitting)
                yield from rows
        except KeyboardInterrupt:
            waiting: list[Row] = []
            for _, last, pending in window:
                done = pending.finished() or []
                waiting += [] if last and overran(done, self._task) else done
            raise Interrupted(waiting) from None

    def _rows(self, task: Task, unit: Sequence[Item], pending: Pending[list[Row]]) -> list[Row]:
        try:
            return self._workers.result(pending)
        except WorkerLostError:
            if len(unit) > 1:
                halves = unit[: len(unit) // 2], unit[len(unit) // 2 :]
                return [
                    x for half in halves for x in self._rows(task, half, self._submit(task, half))
                ]
        error = LimitError("every worker that ran this test died, perhaps for lack of memory")
        return [
            [
                Failure.of(test, model, error) if isinstance(test, Test) else test
                for model in self._task.models
            ]
            for test in parsed(unit, self._task.options)
        ]

    def _in_shares(self, unit: Sequence[Item]) -> list[Row]:
        count = self._workers.count
        tasks = [self._task.with_settings(share=(i, count)) for i in range(count)]
        running = [(task, self._submit(task, unit)) for task in tasks]
        shares = [self._rows(task, unit, pending) for task, pending in running]
        return [
            [_merged(results) for results in zip(*rows, strict=True)]
            for rows in zip(*shares, strict=True)
        ]


def _merged(shares: Sequence[Result]) -> Result:
    if failure := next((x for x in shares if isinstance(x, Failure)), None):
        return failure
    whole = Outcome.merged([x for x in shares if isinstance(x, Outcome)])
    if whole.stray and not whole.states:
        return Failure(whole.test, whole.file, whole.model, whole.stray)
    return whole
