"""Checking tests against models."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import polars as pl

from relmodel.base.errors import InputError
from relmodel.base.files import PathLike
from relmodel.base.memos import one_run, streamed_run
from relmodel.base.source import Source
from relmodel.engine.model import Model
from relmodel.engine.outcome import Failure, Outcome, Result
from relmodel.engine.settings import Settings
from relmodel.running import runner
from relmodel.running.loading import Item, TestLike, listed, load_model, read_items, shared_options
from relmodel.running.results import summary_rows
from relmodel.running.units import Task

#: A model, its text, its file, a bundled name, or None for each architecture's default.
ModelLike = Model | Source | PathLike | None


def as_model(model: ModelLike) -> Model:
    return model if isinstance(model, Model) else load_model(model)


@streamed_run
def check_all(
    tests: Iterable[TestLike],
    models: Sequence[Model],
    settings: Settings | None = None,
    macros: PathLike | Source | None = None,
) -> Generator[list[Result], None, None]:
    """Yield each test's result under each model, in order and as they come."""
    settings = settings or Settings()
    # A bell and some variants change what a test's text means, so such models cannot share it.
    readings = zip(shared_options(models, macros), models, strict=True)
    runs = [
        (options, [model for _, model in alike])
        for options, alike in groupby(readings, lambda reading: reading[0])
    ]
    items: Iterable[Item] = read_items(tests)
    if len(runs) > 1:
        items = list(items)
    streams = [runner.run(items, Task(alike, settings, options)) for options, alike in runs]
    try:
        for parts in zip(*streams, strict=True):
            yield [result for part in parts for result in part]
    finally:
        for stream in streams:
            stream.close()


@dataclass(frozen=True)
class Results(Sequence[Result]):
    """The results of a batch, in the order of its tests."""

    results: list[Result]

    def __len__(self) -> int:
        return len(self.results)

    def __getitem__(self, index: int) -> Result:  # type: ignore[override]
        return self.results[index]

    @property
    def outcomes(self) -> list[Outcome]:
        return [result for result in self.results if isinstance(result, Outcome)]

    @property
    def failures(self) -> list[Failure]:
        return [result for result in self.results if isinstance(result, Failure)]

    def frame(self) -> pl.DataFrame:
        """Return a row for each condition of each test, and one for each failure."""
        schema = {
            **dict.fromkeys(("test", "file", "model", "condition", "observation"), pl.String),
            "holds": pl.Boolean,
            **dict.fromkeys(("positive", "negative", "states"), pl.Int64),
            "flags": pl.List(pl.String),
            "cut_loops": pl.Boolean,
            "seconds": pl.Float64,
            "error": pl.String,
        }
        rows = [row for result in self.results for row in summary_rows(result)]
        for row in rows:
            row["condition"] = row.get("name") or row.get("condition")
        return pl.DataFrame(rows, schema=schema)  # type: ignore[arg-type]


@one_run()
def check_many(
    tests: TestLike | Iterable[TestLike],
    model: ModelLike = None,
    settings: Settings | None = None,
    macros: PathLike | Source | None = None,
) -> Results:
    """Check tests against one model. A test that gets no verdict is a `Failure` among the rest."""
    rows = check_all(listed(tests), [as_model(model)], settings, macros)
    return Results([row[0] for row in rows])


def check(
    test: TestLike,
    model: ModelLike = None,
    settings: Settings | None = None,
    macros: PathLike | Source | None = None,
) -> Outcome:
    """Check one test, and raise its error if it gets no verdict."""
    results = check_many([test], model, settings, macros)
    for failure in results.failures:
        raise failure.error
    if len(results) != 1:
        raise InputError(f"expected one test, found {len(results)}; use check_many")
    return results.outcomes[0]
