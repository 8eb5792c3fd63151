"""Timing models against each other."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median, stdev
from typing import TYPE_CHECKING, NamedTuple

from relmodel.base.errors import InputError
from relmodel.base.files import PathLike
from relmodel.base.memos import one_run
from relmodel.base.source import Source
from relmodel.engine.settings import Settings
from relmodel.running.loading import Tests, options_for, read_once
from relmodel.running.rows import Row, comparable, frame_of
from relmodel.tools.bench.measuring import Sample, measured
from relmodel.tools.compare.matrix import Models, named_models

if TYPE_CHECKING:
    import polars as pl


class Timing(NamedTuple):
    """A model's samples in sum, in seconds."""

    model: str
    median: float
    minimum: float
    maximum: float
    deviation: float
    cpu_median: float
    #: Its median over the first model's, and the least and greatest ratio within one repeat.
    ratio: float
    ratio_low: float
    ratio_high: float
    peak_bytes: int


@dataclass
class Benchmark:
    #: In the order in which they were taken.
    samples: Sequence[Sample]
    #: Each model's results in its first run.
    rows: Mapping[str, Sequence[Row]]

    def samples_of(self, model: str) -> list[Sample]:
        return [sample for sample in self.samples if sample.model == model]

    @property
    def timings(self) -> list[Timing]:
        timings, baseline = [], self.samples_of(next(iter(self.rows)))
        for model in self.rows:
            mine = self.samples_of(model)
            seconds = [sample.seconds for sample in mine]
            ratios = [x.seconds / base.seconds for x, base in zip(mine, baseline, strict=True)]
            timings.append(
                Timing(
                    model,
                    median(seconds),
                    min(seconds),
                    max(seconds),
                    stdev(seconds) if len(seconds) > 1 else 0.0,
                    median(sample.cpu_seconds for sample in mine),
                    median(seconds) / median(base.seconds for base in baseline),
                    min(ratios),
                    max(ratios),
                    max(sample.peak_bytes for sample in mine),
                )
            )
        return timings

    @property
    def lines(self) -> list[list[Row]]:
        """Each test's rows. A model that cannot read a file of several tests has only one."""
        lines: dict[tuple[str, int], list[Row]] = {}
        for rows in self.rows.values():
            for row in rows:
                lines.setdefault((row.file, row.position), []).append(row)
        return list(map(comparable, lines.values()))

    @property
    def disagreements(self) -> list[str]:
        """The tests on which the models differ in verdict, states or flags, or in having any."""
        differing = (rows for rows in self.lines if len({row.answer for row in rows}) > 1)
        return [rows[0].test or rows[0].file for rows in differing]

    @property
    def failures(self) -> list[Row]:
        return [row for rows in self.rows.values() for row in rows if not row.ok]

    @property
    def agreed(self) -> bool:
        """Whether every test has a result, and the same one under every model."""
        return not (self.disagreements or self.failures)

    @property
    def status(self) -> int:
        return max((row.exit_status for row in self.failures), default=0)

    def samples_frame(self) -> pl.DataFrame:
        return frame_of(Sample, self.samples)

    def timings_frame(self) -> pl.DataFrame:
        return frame_of(Timing, self.timings)


@one_run()
def benchmark(
    tests: Tests,
    models: Models,
    settings: Settings | None = None,
    *,
    macros: PathLike | Source | None = None,
    repeats: int = 5,
    progress: Callable[[int, int], None] | None = None,
) -> Benchmark:
    """Time each model `repeats` times on one core. The models take turns at going first."""
    if repeats < 1:
        raise InputError("a benchmark needs at least one repeat")
    named, items = named_models(models), read_once(tests)
    alone = replace(settings or Settings(), jobs=1, scheduler=None)
    names, samples = list(named), []
    rows: dict[str, list[Row]] = {}
    for repeat in range(repeats):
        first = repeat % len(names)
        for name in names[first:] + names[:first]:
            model = named[name]
            sample, results = measured(name, items, model, alone, options_for(model, macros).macros)
            samples.append(sample._replace(repeat=repeat + 1))
            rows.setdefault(name, results)
            if progress:
                progress(len(samples), repeats * len(names))
    return Benchmark(samples, rows)
