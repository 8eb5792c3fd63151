"""Filling the rows of a comparison, computing only those that a store lacks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing

from relmodel.base.errors import LimitError
from relmodel.engine.model import Model
from relmodel.engine.outcome import Failure, Result
from relmodel.engine.settings import Settings
from relmodel.program.litmus import Test
from relmodel.running.api import check_all
from relmodel.running.rows import Row, row_of
from relmodel.tools.compare.matrix import Task
from relmodel.tools.compare.store import Store

#: Rows are stored once they have cost the least of these to compute. That grows to the most with
#: the work done, so that a long run does not leave countless small files.
_LEAST_UNSAVED_SECONDS, _MOST_UNSAVED_SECONDS = 0.25, 30.0
_UNSAVED_SHARE = 0.05


class Runner:
    """`progress` is told how many rows are done, and of how many."""

    def __init__(
        self,
        settings: Settings,
        store: Store | None,
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        self._settings, self._store, self._progress = settings, store, progress
        self._limits = f"timeout={settings.timeout} memory={settings.memory}"
        #: How many rows came from the store.
        self.reused = 0

    def rows(self, tasks: Sequence[Task]) -> list[Row]:
        rows: dict[int, Row] = {}
        missing: dict[Test, dict[Model, list[int]]] = {}
        for i, task in enumerate(tasks):
            if isinstance(task.test, Failure):
                rows[i] = row_of(task.test, task.position, task.name)
            elif self._store and (stored := self._store.find(task.key, self._limits)):
                rows[i] = stored.moved(task.test.span.source.name, task.name)
                self.reused += 1
            else:
                missing.setdefault(task.test, {}).setdefault(task.model, []).append(i)
        unsaved, cost, saved_cost = list(rows.values()), 0.0, 0.0
        try:
            for test, model, result in self._results(missing):
                late = result.status == LimitError.status
                limits = self._limits if late else ""
                for i in missing[test][model]:
                    row = row_of(result, tasks[i].position, tasks[i].name)
                    rows[i] = row._replace(key=tasks[i].key, limits=limits)
                    unsaved.append(rows[i])
                    cost += row.seconds
                at_risk = max(_LEAST_UNSAVED_SECONDS, _UNSAVED_SHARE * saved_cost)
                if late or cost > min(at_risk, _MOST_UNSAVED_SECONDS):
                    self._save(unsaved)
                    cost, saved_cost = 0.0, saved_cost + cost
                if self._progress:
                    self._progress(len(rows), len(tasks))
        finally:
            self._save(unsaved)
        return [rows[i] for i in range(len(tasks))]

    def _save(self, rows: list[Row]) -> None:
        if self._store:
            self._store.add(rows)
        rows.clear()

    def _results(
        self, wanted: Mapping[Test, Iterable[Model]]
    ) -> Iterator[tuple[Test, Model, Result]]:
        alike: dict[tuple[Model, ...], list[Test]] = {}
        for test, models in wanted.items():
            alike.setdefault(tuple(models), []).append(test)
        while alike:
            group, tests = alike.popitem()
            with closing(check_all(tests, group, self._settings)) as lines:
                for test, results in zip(tests, lines, strict=True):
                    for model, result in zip(group, results, strict=True):
                        if result.status == LimitError.status and len(group) > 1:
                            # Models share a test's time, so another may be the slow one.
                            alike.setdefault((model,), []).append(test)
                        else:
                            yield test, model, result
