"""A relation as `relmodel query` prints it."""

from __future__ import annotations

import polars as pl

from relmodel.running.results import table
from relmodel.running.wording import inert
from relmodel.tools.executions.api import Executions

_COLUMNS = ("test", "candidate", "src", "dst", "allowed", "src_event", "dst_event")
_HEADINGS = ("Test", "Candidate", "Allowed", "From", "To")


def readable(found: Executions, expression: str) -> pl.DataFrame:
    """Return a relation with its candidates' verdicts, and its events as `a: P0 W x=1`."""
    col = pl.col
    label = pl.concat_str(
        col("name") + ":", "P" + col("thread").cast(pl.String), "kind", "location",
        separator=" ", ignore_nulls=True,
    )  # fmt: skip
    events = found.events.select("test", "event", label=label)
    values = found.values.select("test", "candidate", "event", "text")
    edges = found.relation(expression).join(
        found.candidates.select("test", "candidate", "allowed"),
        on=["test", "candidate"],
        maintain_order="left",
    )
    described = pl.concat_str("label", "text", separator="=", ignore_nulls=True)
    for end in ("src", "dst"):
        edges = (
            edges.with_columns(event=end)
            .join(events, on=["test", "event"], maintain_order="left")
            .join(values, on=["test", "candidate", "event"], how="left", maintain_order="left")
            .with_columns(described.alias(f"{end}_event"))
            .drop("label", "text")
        )
    return edges.select(_COLUMNS)


def as_table(edges: pl.DataFrame) -> str:
    allowed = pl.when("allowed").then(pl.lit("yes")).otherwise(pl.lit("no"))
    return table(
        _HEADINGS, edges.select("test", "candidate", allowed, "src_event", "dst_event").rows()
    )


def as_csv(edges: pl.DataFrame, header: bool) -> str:
    texts = (column for column in edges if column.dtype == pl.String)
    safe = (column.replace({x: inert(x) for x in column.unique()}) for column in texts)
    return edges.with_columns(*safe).write_csv(include_header=header)
