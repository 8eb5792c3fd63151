"""Results as JSON records and as a plain table."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from relmodel.base.errors import RelmodelError, printable
from relmodel.engine.outcome import Failure, Outcome, Result
from relmodel.program.expressions import Value


def error_record(error: RelmodelError) -> dict[str, object]:
    span = error.span
    place = {"file": span.source.name, "line": span.line, "column": span.column} if span else {}
    return {"kind": error.label, "message": error.message, **place}


def _plain(value: Value) -> int | str:
    return value if isinstance(value, int) else str(value)


def condition_records(outcome: Outcome) -> list[dict[str, Any]]:
    """Return what each condition comes to. What was not computed, or is not known, is None."""
    return [
        {
            "name": verdict.condition.name,
            "condition": verdict.condition.text,
            "observation": str(verdict.observation),
            "holds": verdict.holds if verdict.conclusive else None,
            "expected": verdict.condition.expected,
            "positive": verdict.positive if outcome.exhaustive else None,
            "negative": verdict.negative if outcome.exhaustive else None,
        }
        for verdict in outcome.verdicts
    ]


def summary_rows(result: Result) -> list[dict[str, Any]]:
    """Return a row for each condition, or one for a failure."""
    names = {"test": result.test, "file": result.file, "model": result.model}
    if isinstance(result, Failure):
        return [names | {"error": str(result.error)}]
    shared = {
        "states": len(result.states) if result.exhaustive else None,
        "flags": sorted(result.flags),
        "cut_loops": result.cut_loops,
        "seconds": result.seconds,
        "error": str(result.inconclusive) if result.open_loop else None,
    }
    return [names | shared | condition for condition in condition_records(result)]


def record(result: Result) -> dict[str, object]:
    names = {"test": result.test, "file": result.file, "model": result.model}
    if isinstance(result, Failure):
        return {**names, "error": error_record(result.error)}
    exact = result.exhaustive
    states = [
        {"values": dict(zip(result.labels, map(_plain, x), strict=True)), "count": result.states[x]}
        for x in (result.sorted_states() if exact else ())
    ]
    return {
        **names,
        "architecture": result.architecture,
        "conditions": condition_records(result),
        "states": states if exact else None,
        "flags": sorted(result.flags),
        "cut_loops": result.cut_loops,
        "inconclusive": bool(result.open_loop),
        "notes": dict(result.notes),
        "seconds": round(result.seconds, 6),
    }


#: A name of up to this length always lines up with the others.
_USUAL_NAME = 40
HEADINGS = ("Test", "Model", "Observation", "Holds", "States", "Positive", "Negative", "Remarks")


def table_rows(result: Result) -> list[list[str]]:
    if isinstance(result, Failure):
        name = result.test or result.file
        return [[name, result.model, result.error.label, "", "", "", "", result.error.message]]
    remarks = [*sorted(result.flags), *["loop bound reached"] * result.cut_loops]
    remarks += ["no execution"] * (not result.states)
    remarks += [f"{name} = {value}" for name, value in result.notes.items() if value]
    return [
        [
            " ".join(filter(None, [row["test"], row["name"]])),
            row["model"],
            row["observation"],
            {True: "yes", False: "no", None: "-"}[row["holds"]],
            *("-" if row[x] is None else str(row[x]) for x in ("states", "positive", "negative")),
            ", ".join(remarks),
        ]
        for row in summary_rows(result)
    ]


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, snug: bool = False) -> str:
    """Lay out text in columns. If `snug`, an unusually long first cell widens only its own row."""
    cells = [[printable(str(cell)) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    if snug:
        lengths = sorted(len(row[0]) for row in cells)
        usual = max(_USUAL_NAME, 2 * lengths[(len(lengths) - 1) // 2])
        widths[0] = max(x for x in lengths if x <= usual)
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in cells)
