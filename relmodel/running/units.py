"""Units: the tests that one process reads and checks together."""

from __future__ import annotations

import gc
import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from relmodel import formats
from relmodel.base.errors import TimeLimitError
from relmodel.base.limits import COLLECT_AFTER, Budget
from relmodel.engine.checking import check_batch
from relmodel.engine.model import Model
from relmodel.engine.outcome import Failure, Result
from relmodel.engine.settings import Settings
from relmodel.program.litmus import Test
from relmodel.running.loading import Item, parsed

#: A test's result under each model.
Row = list[Result]

#: Tests in the first unit, which shows how long they take, and the most that fit in memory.
FIRST_UNIT, LARGEST_UNIT = 24, 2048
#: Units are sized to take about this long, so that results keep coming.
SECONDS_PER_UNIT = 2.0
#: Work that would end sooner than this does not repay starting processes, or splitting a test.
WORTH_SHARING = 1.0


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


class Backlog:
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


def impatient(task: Task) -> Task:
    return task.with_settings(timeout=min(task.settings.timeout or WORTH_SHARING, WORTH_SHARING))


def overran(rows: Iterable[Row], task: Task) -> bool:
    """Whether an impatient run gave up on a test that the real time limit may allow."""
    failures = (x for row in rows for x in row if isinstance(x, Failure))
    has_time = not task.settings.timeout or task.settings.timeout > WORTH_SHARING
    return has_time and any(isinstance(failure.error, TimeLimitError) for failure in failures)
