"""Running units of tests: here, on local processes or on a cluster, always in order."""

from __future__ import annotations

import os
import time
from collections.abc import Generator, Iterable, Iterator

from relmodel import formats
from relmodel.base.source import Source
from relmodel.running import units
from relmodel.running.loading import Item
from relmodel.running.units import Backlog, Row, Task, impatient, overran

#: While the work may yet be shared out, units grow by no more than this, so as to learn that soon.
_GROWTH = 12
#: A test in a large unit takes about so many times less than one in a small unit.
_SAVING_OF_A_BATCH = 4


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run(items: Iterable[Item], task: Task) -> Generator[Row, None, None]:
    settings = task.settings
    jobs = settings.jobs or cores()
    backlog = Backlog(items, units.LARGEST_UNIT * (1 if jobs == 1 else 2 * jobs))
    if not settings.jobs and len(backlog.known) == 1 and _is_one_search(backlog.known[0]):
        jobs = 1
    if settings.scheduler is None and (jobs == 1 or not settings.jobs):
        yield from _run_here(backlog, task, may_leave=jobs > 1)
    if backlog.known:
        from relmodel.running.distributed import on_workers

        yield from on_workers(backlog, task, jobs)


def _is_one_search(item: Item) -> bool:
    """Whether a test is a search for one witness, which more processes would not speed up."""
    found = formats.peek(item) if isinstance(item, Source) else getattr(item, "architecture", None)
    return found is not None and found.verdict_only


def _run_here(backlog: Backlog, task: Task, may_leave: bool) -> Iterator[Row]:
    """With `may_leave`, stop as soon as the rest proves worth sharing out."""
    size = 1 if may_leave else units.FIRST_UNIT
    while unit := backlog.take(size):
        began = time.perf_counter()
        rows = (impatient(task) if may_leave else task).check(unit)
        if may_leave and overran(rows, task):
            backlog.known.extendleft(reversed(unit))
            backlog.slow = True
            return
        each = (time.perf_counter() - began) / len(unit)
        yield from rows
        # Small units say little: most of their time goes to compiling the models.
        telling = len(unit) > units.FIRST_UNIT or each * len(unit) > units.WORTH_SHARING / 2
        if may_leave and telling and each * len(backlog.known) > units.WORTH_SHARING:
            return
        largest = min(_GROWTH * size, units.LARGEST_UNIT) if may_leave else units.LARGEST_UNIT
        size = max(1, int(units.SECONDS_PER_UNIT / each) * _SAVING_OF_A_BATCH)
        # Each unit starts all queries afresh, which a few tests at the end would not repay.
        size = min(largest, 2 * size if len(backlog.known) < 2 * size else size)
