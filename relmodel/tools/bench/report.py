"""A benchmark as text, JSON and an SVG plot."""

from __future__ import annotations

import html
from collections.abc import Iterator
from math import ceil, floor, log10

from relmodel.base.errors import printable
from relmodel.running.results import table
from relmodel.running.wording import as_text, counted
from relmodel.tools.bench.timing import Benchmark, Timing

_HEADINGS = ("Model", "Median s", "Min", "Max", "Deviation", "CPU s", "Ratio", "Peak memory")
_NAMES_LISTED = 5

# Lengths are in pixels.
_CHARACTER, _LONGEST_LABEL = 7.5, 44
_TOP, _ROW, _BOTTOM, _PLOT, _RIGHT = 64, 40, 52, 460, 190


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
    names = benchmark.disagreements
    listed = ", ".join(names[:_NAMES_LISTED]) + ", ..." * (len(names) > _NAMES_LISTED)
    notes = [
        f"{counted(repeats, 'run')} of each model, "
        + ("interleaved" if repeats > 1 else "which cannot tell a difference from noise"),
        *(
            f"{x.model} and {timings[0].model} are within the noise of each other"
            for x in timings[1:]
            if x.ratio_low < 1 < x.ratio_high
        ),
        agreement(benchmark) + f": {listed}" * bool(names),
    ]
    return table(_HEADINGS, rows) + "\n" + as_text(notes)


def record(benchmark: Benchmark) -> dict[str, object]:
    return {
        "tests": len(benchmark.lines),
        "agreed": benchmark.agreed,
        "disagreements": benchmark.disagreements,
        "timings": [timing._asdict() for timing in benchmark.timings],
        "samples": [sample._asdict() for sample in benchmark.samples],
        "failures": [row._asdict() for row in benchmark.failures],
    }


def _label(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{html.escape(printable(words))}</text>'


def _ticks(greatest: float) -> list[float]:
    """Return a few round numbers from 0 to at least `greatest`."""
    unit = 10.0 ** floor(log10(greatest / 6))
    step = next(unit * x for x in (1, 2, 5, 10) if unit * x * 6 >= greatest * 0.999)
    return [step * i for i in range(ceil(greatest / step) + 1)]


def benchmark_svg(benchmark: Benchmark) -> str:
    """Draw a bar for each model's median, and a dot for each run."""
    timings = benchmark.timings
    left = 28 + _CHARACTER * min(_LONGEST_LABEL, max(len(x.model) for x in timings))
    width, height = left + _PLOT + _RIGHT, _TOP + _ROW * len(timings) + _BOTTOM
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:g}" height="{height}" '
        f'viewBox="0 0 {width:g} {height}" font-family="sans-serif" font-size="13" fill="#1f2328">',
        '<rect width="100%" height="100%" fill="white"/>',
        _label(16, 26, "Time to check all tests", 'font-size="16" font-weight="bold"'),
        _label(16, 45, agreement(benchmark), 'fill="#59636e"'),
        *_chart(benchmark, left),
        "</svg>\n",
    ])  # fmt: skip


def _chart(benchmark: Benchmark, left: float) -> Iterator[str]:
    timings = benchmark.timings
    ticks, bottom = _ticks(max(x.maximum for x in timings)), _TOP + _ROW * len(timings)
    scale, middle = _PLOT / ticks[-1], 'text-anchor="middle"'
    for tick in ticks:
        x = left + tick * scale
        yield f'<path d="M{x:.1f} {_TOP}V{bottom}" stroke="#d8dee4"/>'
        yield _label(x, bottom + 17, f"{tick:g}", middle)
    yield _label(left + _PLOT / 2, bottom + 38, "seconds (bar: median; dots: runs)", middle)
    for i, timing in enumerate(timings):
        y, name = _TOP + _ROW * (i + 0.5), timing.model
        name = name if len(name) <= _LONGEST_LABEL else name[: _LONGEST_LABEL - 3] + "..."
        yield _label(left - 10, y + 4, name, 'text-anchor="end"')
        length = timing.median * scale
        yield f'<rect x="{left}" y="{y - 11}" width="{length:.1f}" height="22" fill="#a9c8f0"/>'
        for sample in benchmark.samples_of(timing.model):
            x = left + sample.seconds * scale
            yield f'<circle cx="{x:.1f}" cy="{y}" r="3.5" fill="#0a3069" opacity="0.6"/>'
        yield _label(left + _PLOT + 16, y + 4, f"ratio {timing.ratio:.2f}, {_memory(timing)}")
