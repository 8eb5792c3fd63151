"""The source files that compiled code names in its debug information."""

from __future__ import annotations

import os
from contextlib import suppress
from itertools import accumulate

from relmodel.base import files
from relmodel.base.errors import RelmodelError
from relmodel.base.source import Source, Span


class Original:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._starts = [0, *accumulate(len(line) + 1 for line in source.text.split("\n"))]

    def at(self, line: int, column: int) -> Span | None:
        """A file that was edited since may no longer have the line."""
        if not 0 < line < len(self._starts):
            return None
        offset = self._starts[line - 1] + max(column - 1, 0)
        return self._source.at(min(offset, self._starts[line] - 1))


def original(*paths: str) -> Original | None:
    """Return the first of some files that can be read."""
    for path in filter(os.path.isfile, paths):
        with suppress(RelmodelError):
            is_near = not (relative := os.path.relpath(path)).startswith("..")
            return Original(files.read(relative if is_near else os.path.normpath(path)))
    return None
