"""Recognising the table of a recorded execution, and turning one of any kind into CSV text.

As text it has positions for errors, and goes to workers and into stores like any other test.
"""

from __future__ import annotations

import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from relmodel.base import files, limits
from relmodel.base.errors import InputError, RelmodelError, UnsupportedError
from relmodel.base.source import Source

SUFFIXES = (".csv", ".tsv", ".parquet")
FRAME = "<frame>"
REQUIRED = ("thread", "kind", "location", "value")
#: Each column, with what logs also call it.
COLUMNS = {
    "thread": ("tid", "hart", "core", "cpu"),
    "kind": ("op", "operation", "type"),
    "location": ("loc", "address", "addr"),
    "value": ("val", "data"),
    "old": (),
    "tags": ("tag",),
    "id": (),
    "source": ("rf",),
    "co": (),
    "size": (),
}
#: A title or comments may take this many lines above the header.
_HEADER_LINES = 64
#: Events, and an initial value for each.
_MOST_ROWS = 2 * limits.EVENTS
_NAMES = {name: column for column, others in COLUMNS.items() for name in (column, *others)}


def column_name(heading: str) -> str | None:
    return _NAMES.get(heading.strip().lower())


def is_header(line: str) -> bool:
    """One required column may be missing: that is an error, and not another kind of file."""
    found = {column_name(cell.strip('"# ')) for cell in re.split("[,;\t]", line)}
    return len(found.intersection(REQUIRED)) >= len(REQUIRED) - 1


def top(text: str) -> list[str]:
    """Return the lines among which the header is."""
    return text.split("\n", _HEADER_LINES)[:_HEADER_LINES]


def may_be_test(path: Path) -> bool:
    """Whether a file that is found in a folder is anything but some other table."""
    if path.suffix.lower() not in SUFFIXES:
        return True
    with suppress(OSError, RelmodelError):
        if path.suffix.lower() == ".parquet":
            return is_header(_parquet(str(path), 0).text)
        with path.open(encoding="utf-8-sig", errors="replace") as stream:
            return any(map(is_header, top(stream.read(2**16))))
    # Its error is worth seeing.
    return True


def read(path: str) -> Source:
    """Read a test's file, which is text unless it is Parquet."""
    return _parquet(path, _MOST_ROWS + 1) if path.lower().endswith(".parquet") else files.read(path)


def _parquet(path: str, rows: int) -> Source:
    import polars as pl

    try:
        # Given a name, polars would take it for a pattern or a URL.
        with open(path, "rb") as stream:
            return from_frame(pl.read_parquet(stream, n_rows=rows), path)
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        ) from None


def is_frame(given: object) -> bool:
    polars = sys.modules.get("polars")
    return polars is not None and isinstance(given, polars.DataFrame | polars.LazyFrame)


def from_frame(frame: Any, name: str = FRAME) -> Source:
    import polars as pl

    cells: list[pl.Expr] = []
    for heading, kind in frame.collect_schema().items():
        column = pl.nth(len(cells))
        if not column_name(heading):
            # The heading stays, in case it is a misspelling.
            column = pl.lit(None, pl.String)
        elif isinstance(kind, pl.List):
            column = column.cast(pl.List(pl.String)).list.join(" ")
        cells.append(column.cast(pl.String).alias(heading))
    try:
        table = frame.lazy().select(cells).head(_MOST_ROWS + 1).collect()
    except pl.exceptions.PolarsError as error:
        raise InputError(f"cannot read {name}: {error}") from None
    if len(table) > _MOST_ROWS:
        raise UnsupportedError(f"{name} has more than {limits.EVENTS} events")
    return files.from_text(table.write_csv(), name)
