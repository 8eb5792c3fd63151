"""Timing models against each other. Each run has a new process, and so no warm caches."""

from __future__ import annotations

import os
import pickle
import re
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from statistics import median, stdev
from typing import TYPE_CHECKING, NamedTuple

from relmodel.base.errors import InputError, LimitError
from relmodel.base.files import PathLike
from relmodel.base.memos import one_run
from relmodel.base.source import Source
from relmodel.engine.settings import Settings
from relmodel.running.api import check_all
from relmodel.running.loading import Tests, options_for, read_once
from relmodel.running.rows import Row, comparable, frame_of, row_of
from relmodel.tools.compare.matrix import Models, named_models
from relmodel.tools.profile.accounts import warm_up

if TYPE_CHECKING:
    import polars as pl


class Sample(NamedTuple):
    """One run of all the tests, without the start of Python and its imports."""

    model: str
    repeat: int
    seconds: float
    cpu_seconds: float
    #: The most memory that the process held; 0 where the system does not tell.
    peak_bytes: int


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
    jobs = {
        name: pickle.dumps((name, items, model, alone, options_for(model, macros).macros))
        for name, model in named.items()
    }
    names, samples = list(named), []
    rows: dict[str, list[Row]] = {}
    for repeat in range(repeats):
        first = repeat % len(names)
        for name in names[first:] + names[:first]:
            sample, results = _in_new_process(name, jobs[name])
            samples.append(sample._replace(repeat=repeat + 1))
            rows.setdefault(name, results)
            if progress:
                progress(len(samples), repeats * len(names))
    return Benchmark(samples, rows)


def _in_new_process(name: str, job: bytes) -> tuple[Sample, list[Row]]:
    # Unlike multiprocessing, this does not run the caller's main module again.
    command = [sys.executable, "-P", "-c", f"from {__name__} import _measure; _measure()"]
    search_path = os.pathsep.join(map(os.path.abspath, sys.path))
    environment = os.environ | {"PYTHONPATH": search_path, "POLARS_MAX_THREADS": "1"}
    done = subprocess.run(command, input=job, capture_output=True, env=environment)
    if done.returncode:
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise LimitError(f"the run of {name} ended with status {done.returncode} {last_words}")
    return pickle.loads(done.stdout)  # type: ignore[no-any-return]


def _measure() -> None:
    name, items, model, settings, macros = pickle.load(sys.stdin.buffer)
    warm_up(items)
    began, cpu_began = time.perf_counter(), time.process_time()
    results = [result for (result,) in check_all(items, [model], settings, macros)]
    seconds = time.perf_counter() - began, time.process_time() - cpu_began
    sample = Sample(name, 0, *seconds, _peak_bytes())
    rows = [
        row_of(result, position, name)
        for _, of_one_file in groupby(results, lambda result: result.file)
        for position, result in enumerate(of_one_file)
    ]
    pickle.dump((sample, rows), sys.stdout.buffer)


def _peak_bytes() -> int:
    # On Linux, getrusage also counts the parent's size at the time of the fork.
    with suppress(OSError):
        if peak := re.search(rb"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_bytes()):
            return int(peak[1]) * 1024
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return 0
