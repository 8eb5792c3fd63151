"""The rows of many tests under many models, computing only those that a store lacks."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cache
from typing import NamedTuple

from relmodel import __version__
from relmodel.base.errors import InputError, LimitError, RelmodelError
from relmodel.base.files import PathLike
from relmodel.base.source import Source
from relmodel.cat.syntax import Include
from relmodel.engine.model import Model, all_nodes
from relmodel.engine.outcome import Failure, Result
from relmodel.engine.settings import Settings
from relmodel.formats import Options
from relmodel.program.architecture import Architecture
from relmodel.program.litmus import Test
from relmodel.running.api import ModelLike, as_model, check_all
from relmodel.running.loading import (
    Item,
    Tests,
    listed,
    parsed,
    read_once,
    shared_options,
)
from relmodel.running.rows import Row, row_of
from relmodel.running.variants import together
from relmodel.tools.compare.store import Store

#: Models, or models by the names that results should give them.
Models = ModelLike | Iterable[ModelLike] | Mapping[str, ModelLike]

#: Rows are stored once they have cost the least of these to compute. That grows to the most with
#: the work done, so that a long run does not leave countless small files.
_LEAST_UNSAVED_SECONDS, _MOST_UNSAVED_SECONDS = 0.25, 30.0
_UNSAVED_SHARE = 0.05


class Task(NamedTuple):
    """One row to fill."""

    test: Test | Failure
    position: int
    name: str
    model: Model
    key: str


def named_models(models: Models) -> dict[str, Model]:
    """Load the models, and give them names that differ."""
    given = list(models.values()) if isinstance(models, Mapping) else listed(models)
    loaded = together([as_model(model) for model in given])
    if not loaded:
        raise InputError("no model was given")
    if isinstance(models, Mapping):
        return dict(zip(models, loaded, strict=True))
    named: dict[str, Model] = {}
    for model in loaded:
        name = base = model.name()
        namesakes = {x.source.name for x in loaded if x.source and x.name() == name}
        if model.source and not model.label and len(namesakes) > 1:
            name = base = model.source.name
        serial = 1
        while name in named:
            name = f"{base}#{(serial := serial + 1)}"
        named[name] = model
    return named


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _fingerprint(model: Model, architecture: Architecture) -> str:
    """Digest the text of a model with all that it may include, and its options."""
    try:
        request = model.request(architecture, (), {})
        includes = (node for node in all_nodes(request) if isinstance(node, Include))
        texts = [source.text for source in (request.library.find("stdlib.cat"), *request.sources)]
    except RelmodelError as error:
        return digest(str(error))
    for include in includes:
        try:
            texts.append(request.library.find(include.file, include.span).text)
        except RelmodelError:
            texts.append(f"no {include.file}")
    return digest(texts, sorted(model.variants), sorted(model.skip), model.defines)


def tasks_for(
    tests: Tests, models: Mapping[str, Model], settings: Settings, macros: PathLike | Source | None
) -> list[list[Task]]:
    """Parse the tests, and return for each a task for every model."""
    options = dict(zip(models, shared_options(models.values(), macros), strict=True))
    # Some formats name their tests after the file.
    content = cache(lambda source: digest(os.path.basename(source.name), source.text))

    @cache
    def context(name: str, architecture: Architecture) -> str:
        definitions = options[name].macros
        settled = settings.unroll, settings.verdict_only, definitions and definitions.text
        return digest(__version__, *settled, _fingerprint(models[name], architecture))

    def task(test: Test | Failure, position: int, name: str) -> Task:
        key = ""
        if isinstance(test, Test):
            own = content(test.span.source), position, test.name
            key = digest(*own, context(name, test.architecture))
        return Task(test, position, name, models[name], key)

    return [
        [task(readings[options[name]], position, name) for name in models]
        for item in read_once(tests)
        for position, readings in enumerate(_readings(item, set(options.values())))
    ]


def _readings(item: Item, options: set[Options]) -> Iterator[dict[Options, Test | Failure]]:
    """Yield each test of a file as it reads under each set of options, as a rule only one."""
    found = {x: list(parsed([item], x)) for x in options}
    for position in range(max(map(len, found.values()))):
        # A reading that is short has one failure for the whole file.
        yield {x: tests[min(position, len(tests) - 1)] for x, tests in found.items()}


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
                for i in missing[test][model]:
                    row = row_of(result, tasks[i].position, tasks[i].name)
                    rows[i] = row._replace(key=tasks[i].key, limits=self._limits * late)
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
            together, tests = alike.popitem()
            with closing(check_all(tests, together, self._settings)) as lines:
                for test, results in zip(tests, lines, strict=True):
                    for model, result in zip(together, results, strict=True):
                        if result.status == LimitError.status and len(together) > 1:
                            # Models share a test's time, so another may be the slow one.
                            alike.setdefault((model,), []).append(test)
                        else:
                            yield test, model, result
