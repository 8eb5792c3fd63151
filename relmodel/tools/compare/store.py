"""Results kept in a folder of Parquet files, which only ever gains files."""

from __future__ import annotations

import os
import re
import uuid
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from relmodel import __version__
from relmodel.base import inputs
from relmodel.base.errors import InputError, LimitError, UnsupportedError
from relmodel.base.files import PathLike
from relmodel.base.writing import write_atomically
from relmodel.running.rows import OK, Row, frame_of

if TYPE_CHECKING:
    import polars as pl

#: Raise this when a column changes its meaning, and teach `_read_part` the older one.
FORMAT_VERSION = 1

_PART = re.compile(r"results-(\d{6,})-[0-9a-f]{12}\.parquet")
#: The folder with copies of the rows whose tests have gone from their files.
_GONE = "gone"

Place = tuple[str, int, str]


class Store:
    """Remembers rows by key. Several runs may write to one folder at the same time."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        self._reusable: dict[tuple[str, str], Row] = {}
        self._latest: dict[Place, Row] = {}
        self._serial = 0
        parts = [(serial, True, path) for serial, path in _parts(self.folder)]
        parts += [(serial, False, path) for serial, path in _parts(self.folder / _GONE)]
        for serial, is_results, path in sorted(parts):
            self._serial = serial
            if is_results:
                self._remember(_read_part(path))
            else:
                self._forget(_read_part(path))

    def _remember(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self._latest[_place(row)] = row
            # An error is quick to find again, and may have gone with a missing file's return.
            if row.status in (OK, LimitError.label):
                self._reusable[row.key, row.limits] = row

    def find(self, key: str, limits: str) -> Row | None:
        """Return a verdict, or else a failure to reach one within the same limits."""
        return self._reusable.get((key, "")) or self._reusable.get((key, limits))

    def latest(self) -> list[Row]:
        return [self._latest[place] for place in sorted(self._latest)]

    def _forget(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self._latest.pop(_place(row), None)

    def add(self, rows: Iterable[Row]) -> None:
        """Write, as one new file, the rows that are not already the latest in their place."""
        if new := [row for row in rows if self._latest.get(_place(row)) != row]:
            self._write(self.folder, new)
            self._remember(new)

    def retire_gone(self, present: Iterable[Row]) -> None:
        """Given rows for all the tests of some files, retire the rows of their former tests.

        A test that cannot be read has no name, and may be any.
        """
        names: dict[str, dict[int, str]] = {}
        for row in present:
            names.setdefault(os.path.abspath(row.file), {})[row.position] = row.test

        def is_gone(row: Row) -> bool:
            if (tests := names.get(os.path.abspath(row.file))) is None:
                return False
            now = tests.get(row.position)
            return now is None or bool(now and row.test and now != row.test)

        if gone := list(filter(is_gone, self._latest.values())):
            self._write(self.folder / _GONE, gone)
            self._forget(gone)

    def _write(self, folder: Path, rows: list[Row]) -> None:
        import polars as pl

        frame = frame_of(Row, rows).with_columns(
            format_version=pl.lit(FORMAT_VERSION, pl.Int64), relmodel_version=pl.lit(__version__)
        )
        frame.write_parquet(data := BytesIO())
        self._serial += 1
        name = f"results-{self._serial:06}-{uuid.uuid4().hex[:12]}.parquet"
        write_atomically(folder / name, data.getvalue())


def read_results(folder: PathLike) -> pl.DataFrame:
    """Return the latest stored row for each model and each test that is still in its file."""
    if not _parts(Path(folder)):
        raise InputError(f"{os.fspath(folder)} holds no stored results")
    return frame_of(Row, Store(folder).latest())


def _place(row: Row) -> Place:
    return row.file, row.position, row.model


def _parts(folder: Path) -> list[tuple[int, Path]]:
    """Return our files, oldest first."""
    try:
        matches = [_PART.fullmatch(name) for name in os.listdir(folder)]
    except FileNotFoundError:
        return []
    except OSError as error:
        raise InputError(f"cannot keep results in {folder}: {error.strerror}") from None
    return sorted((int(match[1]), folder / match[0]) for match in matches if match)


def _read_part(path: Path) -> list[Row]:
    import polars as pl

    inputs.note(str(path))
    try:
        # Given a path, polars would take brackets and stars in it for a pattern.
        frame = pl.read_parquet(path.read_bytes())
        version = max(frame["format_version"], default=FORMAT_VERSION)
        if version > FORMAT_VERSION:
            raise UnsupportedError(
                f"{path} has format version {version}, and relmodel {__version__} reads up to "
                f"{FORMAT_VERSION}; upgrade relmodel, or keep results in another folder"
            )
        rows = map(Row._make, frame.select(Row._fields).iter_rows())
        return [row._replace(states=tuple(row.states), flags=tuple(row.flags)) for row in rows]
    except (OSError, TypeError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0]
        advice = "move it away, and its results will be computed again"
        raise InputError(f"cannot read {path} ({reason}); {advice}") from None
