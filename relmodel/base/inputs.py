"""Which files a command has read, so that none of its outputs replaces one.

Files are known by device and inode, so names, suffixes and links make no difference. For
--watch, it also keeps where the command looked for more.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from relmodel.base.errors import InputError

_names: ContextVar[dict[tuple[int, int], str] | None] = ContextVar("inputs", default=None)
_sought: ContextVar[set[str] | None] = ContextVar("sought", default=None)


@contextmanager
def guarded() -> Iterator[None]:
    """Keep track of the inputs of one command."""
    names, sought = _names.set({}), _sought.set(set())
    try:
        yield
    finally:
        _names.reset(names)
        _sought.reset(sought)


def _identity(file: str | os.PathLike[str] | int) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        # A terminal or a pipe loses nothing by being both read and written.
        if stat.S_ISREG((status := os.stat(file)).st_mode):
            return status.st_dev, status.st_ino
    return None


def note(name: str, descriptor: int | None = None) -> None:
    """Record that a file is read, or is going to be."""
    names = _names.get()
    if names is not None and (identity := _identity(name if descriptor is None else descriptor)):
        names.setdefault(identity, name)


def noted() -> list[str]:
    return list((_names.get() or {}).values())


def note_sought(*paths: str) -> None:
    """Record files that could not be read, and folders in which inputs were looked for."""
    if (known := _sought.get()) is not None:
        known.update(paths)


def sought() -> set[str]:
    return _sought.get() or set()


def refuse_to_replace(path: str | os.PathLike[str]) -> None:
    if (identity := _identity(path)) and (name := (_names.get() or {}).get(identity)):
        raise InputError(f"writing {os.fspath(path)} would overwrite {name}, which this run reads")
