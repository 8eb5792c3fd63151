"""Results as JSON records and as a plain table."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from relmodel.base.errors import RelmodelError, printable
from relmodel.engine.outcome import Failure, Result
from relmodel.program.expressions import Value


def error_record(error: RelmodelError) -> dict[str, object]:
    span = error.span
    place = {"file": span.source.name, "line": span.line, "column": span.column} if span else {}
    return {"kind": error.label, "message": error.message, **place}


def _plain(value: Value) -> int | str:
    return value if isinstance(value, int) else str(value)


def record(result: Result) -> dict[str, object]:
    names = {"test": result.test, "file": result.file, "model": result.model}
    if isinstance(result, Failure):
        return {**names, "error": error_record(result.error)}
    exact = result.exhaustive
    states = [
        {"values": dict(zip(result.labels, map(_plain, x), strict=True)), "count": result.states[x]}
        for x in (result.sorted_states() if exact else ())
    ]
    conditions = [
        {
            "name": verdict.condition.name,
            "condition": verdict.condition.text,
            "observation": verdict.observation,
            "holds": verdict.holds,
            "expected": verdict.condition.expected,
            "positive": verdict.positive if exact else None,
            "negative": verdict.negative if exact else None,
        }
        for verdict in result.verdicts
    ]
    return {
        **names,
        "architecture": result.architecture,
        "conditions": conditions,
        "states": states if exact else None,
        "flags": sorted(result.flags),
        "cut_loops": result.cut_loops,
        "notes": dict(result.notes),
        "seconds": round(result.seconds, 6),
    }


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
            result.test + (f" {verdict.condition.name}" if verdict.condition.name else ""),
            result.model,
            verdict.observation,
            "yes" if verdict.holds else "no",
            *(
                str(count) if result.exhaustive else "-"
                for count in (len(result.states), verdict.positive, verdict.negative)
            ),
            ", ".join(remarks),
        ]
        for verdict in result.verdicts
    ]


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Lay out text in columns."""
    cells = [[printable(str(cell)) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in cells)
