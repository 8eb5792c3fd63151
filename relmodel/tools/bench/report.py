"""A benchmark as text, JSON and an SVG plot."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from math import ceil, floor, log10

from relmodel.running.results import table
from relmodel.running.wording import as_text, counted
from relmodel.tools.bench.timing import Benchmark, Timing

_HEADINGS = ("Model", "Median s", "Min", "Max", "Deviation", "CPU s", "Ratio", "Peak memory")
#: So many fit on a line. `compare` lists them all.
_NAMES_LISTED = 5
#: On the plot's axis, where more labels would run into each other.
_MOST_STEPS = 6


def _memory(timing: Timing) -> str:
    return f"{timing.peak_bytes / 2**20:,.0f} MiB" if timing.peak_bytes else "unknown"


def agreement(benchmark: Benchmark) -> str:
    tests, differing = counted(len(benchmark.lines), "test"), benchmark.disagreements
    if differing:
        return f"The models disagree on {len(differing):,} of {tests}"
    if benchmark.failures:
        failed = sum(not rows[0].ok for rows in benchmark.lines)
        return f"No verdict on {failed:,} of {tests}; no disagreement on the others"
    return f"The models agree on every result of {tests}" if len(benchmark.rows) > 1 else tests


def text(benchmark: Benchmark) -> str:
    timings = benchmark.timings
    repeats = len(benchmark.samples) // len(timings)
    rows: list[list[str]] = []
    for x in timings:
        seconds = (f"{s:.3f}" for s in (x.median, x.minimum, x.maximum, x.deviation, x.cpu_median))
        spread = f" ({x.ratio_low:.2f} to {x.ratio_high:.2f})" if rows and repeats > 1 else ""
        rows.append([x.model, *seconds, f"{x.ratio:.2f}{spread}", _memory(x)])
    return table(_HEADINGS, rows) + "\n" + as_text(_notes(benchmark, repeats))


def _notes(benchmark: Benchmark, repeats: int) -> Iterator[str]:
    how = "interleaved" if repeats > 1 else "which cannot tell a difference from noise"
    yield f"{counted(repeats, 'run')} of each model, {how}"
    first, *others = benchmark.timings
    for timing in others:
        if timing.ratio_low < 1 < timing.ratio_high:
            yield f"{timing.model} and {first.model} are within the noise of each other"
    for model, failed in Counter(row.model for row in benchmark.failures).items():
        yield f"{model} has no verdict on {counted(failed, 'test')}, so its times leave work out"
    names = benchmark.disagreements
    listed = ", ".join(names[:_NAMES_LISTED]) + (", ..." if len(names) > _NAMES_LISTED else "")
    yield f"{agreement(benchmark)}: {listed}" if names else agreement(benchmark)


def record(benchmark: Benchmark) -> dict[str, object]:
    return {
        "tests": len(benchmark.lines),
        "agreed": benchmark.agreed,
        "disagreements": benchmark.disagreements,
        "timings": [timing._asdict() for timing in benchmark.timings],
        "samples": [sample._asdict() for sample in benchmark.samples],
        "failures": [row._asdict() for row in benchmark.failures],
    }


def _ticks(greatest: float) -> list[float]:
    """Return a few round numbers from 0 to at least `greatest`."""
    least_step = greatest / _MOST_STEPS
    unit = 10.0 ** floor(log10(least_step))
    step = next((unit * x for x in (1, 2, 5) if unit * x >= least_step), unit * 10)
    return [step * i for i in range(ceil(greatest / step) + 1)]


def benchmark_svg(benchmark: Benchmark) -> str:
    """Draw a bar for each model's median, and a dot for each run."""
    from relmodel.base.templates import environment

    timings = benchmark.timings
    template = environment(__package__).get_template("plot.svg")
    return template.render(
        benchmark=benchmark,
        timings=timings,
        ticks=_ticks(max(x.maximum for x in timings)),
        agreement=agreement(benchmark),
        memory=_memory,
    )
