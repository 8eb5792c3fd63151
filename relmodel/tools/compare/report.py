"""A comparison as text, JSON and CSV."""

from __future__ import annotations

import csv
import io
import os
from collections import Counter
from collections.abc import Iterator

from relmodel.running.results import table
from relmodel.running.rows import Row
from relmodel.running.wording import as_text, counted, inert
from relmodel.tools.compare.comparison import Comparison, Line, Rank
from relmodel.tools.compare.expectations import Unseen, first_of

_VERBS = {
    "stronger": "is stronger than",
    "weaker": "is weaker than",
    "equal": "is equal to",
    "incomparable": "is incomparable with",
    "unknown": "cannot be ranked against",
}
_UNSEEN_HEADINGS = ("Test", "Model", "Seen", "Condition", "Allowed, and never seen")
_CSV_COLUMNS = (
    "file", "position", "test", "model", "status", "observation", "validation", "positive",
    "negative", "states", "flags", "axioms", "differs", "cut_loops", "seconds", "message",
)  # fmt: skip


def short_place(place: str) -> str:
    """Return `tso.cat:13` for `/some/folder/tso.cat:13:1`."""
    return os.path.basename(place).rpartition(":")[0]


def result_text(row: Row) -> str:
    if not row.ok:
        return row.status
    count = [f"({len(row.states)})"] if row.exhaustive else []
    marks = [f"+{flag}" for flag in row.flags] + (["+loop"] if row.cut_loops else [])
    return " ".join([row.observation.replace(" ", ","), *count, *marks])


def ranking_lines(comparison: Comparison) -> list[str]:
    compared = "verdicts" if comparison.settings.verdict_only else "states"
    return [_rank_text(rank, compared) for rank in comparison.ranking]


def _rank_text(rank: Rank, compared: str) -> str:
    sides = (rank.first, rank.only_first), (rank.second, rank.only_second)
    reasons = [f"{name} allows more in {counted(count, 'test')}" for name, count in sides if count]
    if not reasons:
        reasons = [f"the same {compared} in {counted(rank.compared, 'test')}"]
    for what, count in (("verdicts", rank.verdicts_differ), ("flags", rank.flags_differ)):
        if count:
            reasons.append(f"{what} differ in {count:,}")
    detail = "; ".join(reasons) if rank.compared else "no test has a verdict under both"
    return f"{rank.first} {_VERBS[rank.relation]} {rank.second}: {detail}"


def axiom_counts(comparison: Comparison) -> list[tuple[str, str, str, int]]:
    """Return each responsible axiom's model, name and place, and its number of tests."""
    counts = Counter(
        blamed
        for line in comparison.lines
        for blamed in dict.fromkeys((x.forbidden_by, x.axiom, x.axiom_at) for x in line.differences)
    )
    return [
        (model, axiom or "(not found)", short_place(place), count)
        for name in comparison.models
        for (model, axiom, place), count in counts.most_common()
        if model == name
    ]


def summary(comparison: Comparison) -> list[str]:
    lines, rows = comparison.lines, comparison.rows
    start = f"{counted(len(lines), 'test')}, {counted(len(comparison.models), 'model')}"
    differing = sum(line.differs for line in lines)
    found = [f"{start}: they differ on {differing:,}" if len(comparison.models) > 1 else start]
    if failed := sum(not row.ok for row in rows):
        found.append(f"No verdict for {failed:,} of {counted(len(rows), 'result')}")
    if cut := sum(row.cut_loops for row in rows):
        found.append(f"The loop bound was reached in {counted(cut, 'result')}")
    if comparison.expected:
        met = comparison.expected - len(comparison.mismatches)
        others = len(rows) - failed - comparison.expected
        rest = f"; nothing is expected of {counted(others, 'result')}" if others else ""
        found.append(f"{met:,} of {counted(comparison.expected, 'expectation')} met{rest}")
    if names := comparison.unchecked:
        some = ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
        found.append(f"Not checked, for want of a test or a verdict: {len(names):,} more ({some})")
    for model in comparison.models:
        if unseen := [x for x in comparison.unseen if x.model == model]:
            states = counted(sum(len(x.states) for x in unseen), "state")
            found.append(
                f"{model} allows {states} that the hardware never showed, in "
                f"{counted(len(unseen), 'test')}; in {sum(x.condition for x in unseen):,} it never "
                "showed the condition"
            )
    return found


def _cells(line: Line, name: str) -> list[str]:
    cells = [name]
    for model, row in line.rows.items():
        by = " by " if row.observation == "Never" else ", fewer by "
        axioms = line.axioms(model)
        cells.append(result_text(row) + (by + ", ".join(axioms) if axioms else ""))
    return cells


def _unseen_cells(unseen: Unseen, name: str) -> list[str]:
    states = unseen.states
    seen = f"{unseen.allowed - len(states)} of {unseen.allowed}"
    return [name, unseen.model, seen, "never seen" if unseen.condition else "", first_of(states)]


def text(comparison: Comparison, everything: bool = False) -> str:
    """List the tests on which the models differ or fail, or else `everything`."""
    lines = [
        line
        for line in comparison.lines
        if everything or line.differs or not all(row.ok for row in line.rows.values())
    ]
    uses = Counter(line.name for line in comparison.lines)

    def shown(name: str, file: str) -> str:
        return f"{name} ({file})" if uses[name] > 1 else name

    cells = [_cells(x, shown(x.name, x.file)) for x in lines]
    unseen = [_unseen_cells(x, shown(x.test, x.file)) for x in comparison.unseen]
    axioms = axiom_counts(comparison)
    parts = [
        table(["Test", *comparison.models], cells, snug=True) if cells else "",
        table(_UNSEEN_HEADINGS, unseen, snug=True) if unseen else "",
        table(["Model", "Axiom responsible", "At", "Tests"], axioms) if axioms else "",
        as_text(
            f"{shown(x.test, x.file)} under {x.model}: {x.message} ({x.expected_at})"
            for x in comparison.mismatches
        ),
        as_text([*summary(comparison), *ranking_lines(comparison)]),
    ]
    return "\n".join(filter(None, parts))


def record(comparison: Comparison) -> dict[str, object]:
    return {
        "models": list(comparison.models),
        "ranking": [rank._asdict() for rank in comparison.ranking],
        "differences": [difference._asdict() for difference in comparison.differences],
        "mismatches": [mismatch._asdict() for mismatch in comparison.mismatches],
        "expected": comparison.expected,
        "unseen": [unseen._asdict() for unseen in comparison.unseen],
        "unchecked": list(comparison.unchecked),
        "reused": comparison.reused,
        "results": [row._asdict() for row in comparison.rows],
    }


def comparison_csv(comparison: Comparison) -> str:
    """Return a row for each test and model."""
    writer = csv.writer(buffer := io.StringIO())
    writer.writerow(_CSV_COLUMNS)
    writer.writerows(map(inert, row) for row in _csv_rows(comparison))
    return buffer.getvalue()


def _csv_rows(comparison: Comparison) -> Iterator[list[object]]:
    for line in comparison.lines:
        for model, row in line.rows.items():
            values = row._asdict() | {
                "states": len(row.states),
                "flags": " ".join(row.flags),
                "axioms": " ".join(line.axioms(model)),
                "differs": line.differs,
                "seconds": f"{row.seconds:.6f}",
                "message": row.message.partition("\n")[0],
            }
            if not (row.ok and row.exhaustive):
                values |= dict.fromkeys(("positive", "negative", "states"), "")
            yield [values[column] for column in _CSV_COLUMNS]
