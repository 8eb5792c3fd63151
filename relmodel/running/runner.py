"""Running units of tests: here, on local processes or on a cluster, always in order."""

from __future__ import annotations

import gc
import os
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from itertools import islice

from relmodel import formats
from relmodel.base.errors import LimitError, RelmodelError, TimeLimitError
from relmodel.base.limits import COLLECT_AFTER, Budget
from relmodel.base.source import Source
from relmodel.engine.checking import check_batch
from relmodel.engine.model import Model, all_nodes
from relmodel.engine.outcome import Failure, Outcome, Result
from relmodel.engine.settings import Settings
from relmodel.program.architecture import Architecture
from relmodel.program.litmus import Test
from relmodel.running.loading import Item, parsed
from relmodel.running.workers import Pending, Pool, WorkerLostError, Workers

#: A test's result under each model.
Row = list[Result]

#: Tests in the first unit, which shows how long they take, and the most that fit in memory.
_FIRST_UNIT, _LARGEST_UNIT = 24, 2048
#: Units are sized to take about this long, so that results keep coming.
_SECONDS_PER_UNIT = 2.0
#: While the work may yet be shared out, units grow by no more than this, so as to learn that soon.
_GROWTH = 12
#: A test in a large unit takes about so many times less than one in a small unit.
_SAVING_OF_A_BATCH = 4
#: Work that would end sooner than this does not repay starting processes, or splitting a test.
_WORTH_SHARING = 1.0
#: Results come in order, so each worker needs this many in hand while a slow unit is awaited.
_UNITS_PER_WORKER = 4


class Interrupted(KeyboardInterrupt):
    """Has the rows that were finished out of turn. To yield them would misplace them."""

    def __init__(self, rows: list[Row]) -> None:
        super().__init__()
        self.rows = rows


@dataclass(frozen=True)
class Task:
    """What every unit of a run has in common."""

    models: Sequence[Model]
    settings: Settings
    options: formats.Options
    token: str = field(default_factory=lambda: os.urandom(16).hex())

    def check(self, items: Sequence[Item]) -> list[Row]:
        thresholds = gc.get_threshold()
        gc.set_threshold(COLLECT_AFTER)
        try:
            tests = [test for item in items for test in self._read(item)]
            good = [test for test in tests if isinstance(test, Test)]
            rows = iter(check_batch(good, self.models, self.settings))
            return [next(rows) if isinstance(x, Test) else [x] * len(self.models) for x in tests]
        finally:
            gc.set_threshold(*thresholds)

    def _read(self, item: Item) -> Iterator[Test | Failure]:
        """Finding a test's cells runs its threads, which may take long."""
        return Budget(self.settings.timeout, self.settings.memory).over(
            parsed([item], self.options)
        )

    def with_settings(self, **changes: object) -> Task:
        return replace(self, settings=replace(self.settings, **changes))  # type: ignore[arg-type]


#: In a worker, the models of the latest run, so that each unit need not compile them again.
_compiled: dict[str, Sequence[Model]] = {}


def _check_in_worker(task: Task, items: Sequence[Item]) -> list[Row]:
    if task.token not in _compiled:
        _compiled.clear()
    models = _compiled.setdefault(task.token, task.models)
    for kept, sent in zip(models, task.models, strict=True):
        kept.library.found.update(sent.library.found)
    return replace(task, models=models).check(items)


class _Backlog:
    """The items still to run, read a little ahead so that the end can be seen coming."""

    def __init__(self, items: Iterable[Item], ahead: int) -> None:
        self._items, self._ahead = iter(items), ahead
        self.known: deque[Item] = deque(islice(self._items, ahead))
        #: Whether the next items have already proved slow.
        self.slow = False

    def take(self, count: int) -> list[Item]:
        taken = [self.known.popleft() for _ in range(min(count, len(self.known)))]
        self.known += islice(self._items, max(0, self._ahead - len(self.known)))
        return taken


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run(items: Iterable[Item], task: Task) -> Generator[Row, None, None]:
    settings = task.settings
    jobs = settings.jobs or cores()
    backlog = _Backlog(items, _LARGEST_UNIT * (1 if jobs == 1 else 2 * jobs))
    if not settings.jobs and len(backlog.known) == 1 and _is_one_search(backlog.known[0]):
        jobs = 1
    if settings.scheduler is None and (jobs == 1 or not settings.jobs):
        yield from _run_here(backlog, task, may_leave=jobs > 1)
    if backlog.known:
        with closing(_start_workers(jobs, settings.scheduler)) as workers:
            yield from _Distributed(task, workers).run(backlog)


def _start_workers(count: int, scheduler: str | None) -> Workers:
    if not scheduler:
        return Pool(count)
    from relmodel.running.cluster import Cluster

    return Cluster(scheduler)


def _is_one_search(item: Item) -> bool:
    """Whether a test is a search for one witness, which more processes would not speed up."""
    found = formats.peek(item) if isinstance(item, Source) else getattr(item, "architecture", None)
    return found is not None and found.verdict_only


def _impatient(task: Task) -> Task:
    return task.with_settings(timeout=min(task.settings.timeout or _WORTH_SHARING, _WORTH_SHARING))


def _overran(rows: Iterable[Row], task: Task) -> bool:
    """Whether an impatient run gave up on a test that the real time limit may allow."""
    failures = (x for row in rows for x in row if isinstance(x, Failure))
    has_time = not task.settings.timeout or task.settings.timeout > _WORTH_SHARING
    return has_time and any(isinstance(failure.error, TimeLimitError) for failure in failures)


def _run_here(backlog: _Backlog, task: Task, may_leave: bool) -> Iterator[Row]:
    """With `may_leave`, stop as soon as the rest proves worth sharing out."""
    size = 1 if may_leave else _FIRST_UNIT
    while unit := backlog.take(size):
        began = time.perf_counter()
        rows = (_impatient(task) if may_leave else task).check(unit)
        if may_leave and _overran(rows, task):
            backlog.known.extendleft(reversed(unit))
            backlog.slow = True
            return
        each = (time.perf_counter() - began) / len(unit)
        yield from rows
        # Small units say little: most of their time goes to compiling the models.
        telling = len(unit) > _FIRST_UNIT or each * len(unit) > _WORTH_SHARING / 2
        if may_leave and telling and each * len(backlog.known) > _WORTH_SHARING:
            return
        largest = min(_GROWTH * size, _LARGEST_UNIT) if may_leave else _LARGEST_UNIT
        size = max(1, int(_SECONDS_PER_UNIT / each) * _SAVING_OF_A_BATCH)
        # Each unit starts all queries afresh, which a few tests at the end would not repay.
        size = min(largest, 2 * size if len(backlog.known) < 2 * size else size)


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

    def run(self, backlog: _Backlog) -> Iterator[Row]:
        count = self._workers.count
        if backlog.slow and len(backlog.known) == 1:
            yield from self._in_shares(backlog.take(1))
        #: Each unit under way, and whether it is a lone test that may be split if it is slow.
        window: deque[tuple[list[Item], bool, Pending[list[Row]]]] = deque()
        size = _FIRST_UNIT
        try:
            while backlog.known or window:
                while backlog.known and len(window) < _UNITS_PER_WORKER * count:
                    last = len(backlog.known) < count or (len(backlog.known) == 1 and not window)
                    unit = backlog.take(max(1, min(size, len(backlog.known) // (2 * count))))
                    task = _impatient(self._task) if last else self._task
                    window.append((unit, last, self._submit(task, unit)))
                unit, last, pending = window[0]
                rows = self._rows(self._task, unit, pending)
                if last and _overran(rows, self._task):
                    rows = self._in_shares(unit)
                window.popleft()
                seconds = sum(x.seconds for row in rows for x in row if isinstance(x, Outcome))
                size = min(_LARGEST_UNIT, 1 + int(_SECONDS_PER_UNIT * len(unit) / (seconds + 1e-3)))
                yield from rows
        except KeyboardInterrupt:
            waiting: list[Row] = []
            for _, last, pending in window:
                done = pending.finished() or []
                waiting += [] if last and _overran(done, self._task) else done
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
    return Outcome.merged([x for x in shares if isinstance(x, Outcome)])
