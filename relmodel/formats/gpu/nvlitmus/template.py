"""Templates: a test with holes `$0`, `$1` and so on, then `$$`, then a row for each use."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from relmodel.base import limits
from relmodel.base.errors import InputError, RelmodelError, UnsupportedError
from relmodel.base.source import Source, Span
from relmodel.base.tokens import blank_comments

_COMMENTS = re.compile(r"//|/\*")
#: A cell that is only `//` is no comment: it turns off the rest of the line that it fills.
_ROW_COMMENTS = re.compile(r"//(?![ \t]*(?:\||$))|/\*|^[ \t]*#", re.MULTILINE)
_SEPARATOR = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)|(\$\$)", re.DOTALL)
_HOLE = re.compile(r"\$([0-9]{1,9})")
_ROW = re.compile(r"\S[^\n]*")


class Instance:
    """The text of one test, in pieces that each come from somewhere in the file."""

    def __init__(self, file: Source, body: str, row: re.Match[str] | None = None, number: int = 0):
        self.file, self.number = file, number
        self._body, self._row = body, row
        #: The text that fills each hole.
        self.cells: dict[str, str] = {}
        self._starts, self._origins = [0], [0]

    @cached_property
    def source(self) -> Source:
        """The test, with its holes filled and its comments blanked."""
        if not self._row:
            return self.file._replace(text=self._body)
        cells, offset = [], self._row.start()
        for cell in self._row[0].split("|"):
            cells.append((cell.strip(), offset + len(cell) - len(cell.lstrip())))
            offset += len(cell) + 1
        pieces, length, done, used = list[str](), 0, 0, set()
        for hole in _HOLE.finditer(self._body):
            if (index := int(hole[1])) >= len(cells):
                message = f"this row has no cell for {hole[0]}; cells count from $0"
                raise InputError(message, self.file.at(self._row.start()))
            cell, origin = cells[index]
            used.add(index)
            pieces += (self._body[done : hole.start()], cell)
            length += hole.start() - done + len(cell)
            self._starts += (length - len(cell), length)
            done = hole.end()
            self._origins += (origin, done)
        self.cells = {f"${index}": " ".join(cells[index][0].split()) for index in sorted(used)}
        filled = self.file._replace(text="".join(pieces) + self._body[done:])
        return filled._replace(text=blank_comments(filled, _COMMENTS))

    def origin(self, offset: int) -> int:
        """Return where in the file a place in the test's text comes from."""
        piece = bisect_right(self._starts, offset) - 1
        return self._origins[piece] + offset - self._starts[piece]

    def blame(self, error: RelmodelError) -> RelmodelError:
        """Return an error in the test's text as one in the file."""
        span = error.span
        if span and span.source is not self.file:
            span = Span(self.file, self.origin(span.offset))
        row = f"row {self.number}: " if self._row else ""
        return type(error)(row + error.message, span)


def _rows(file: Source, body: str, table: str) -> Iterator[re.Match[str]]:
    uses, length = Counter(map(int, _HOLE.findall(body))), 0
    for count, row in enumerate(_ROW.finditer(table)):
        cells = row[0].split("|")
        length += len(body) + sum(uses[i] * len(cell.strip()) for i, cell in enumerate(cells))
        if count == limits.TEMPLATE_ROWS:
            raise UnsupportedError(f"more than {count} rows", file.at(row.start()))
        if length > limits.FILE_BYTES:
            message = f"the rows make more than {limits.FILE_BYTES // 2**20} MiB of tests"
            raise UnsupportedError(message, file.at(row.start()))
        yield row


def instances(file: Source) -> list[Instance]:
    separator = next((x for x in _SEPARATOR.finditer(file.text) if x[1]), None)
    if not separator:
        body = blank_comments(file, _COMMENTS)
        if hole := _HOLE.search(body):
            message = f"{hole[0]} needs a table: a line '$$', and then rows"
            raise InputError(message, file.at(hole.start()))
        return [Instance(file, body)]
    start, end = separator.span()
    body = blank_comments(file._replace(text=file.text[:start]), _COMMENTS)
    before = re.sub(r"[^\n]", " ", file.text[:end])
    table = blank_comments(file._replace(text=before + file.text[end:]), _ROW_COMMENTS)
    if "$$" in table:
        raise InputError("a template has only one '$$'", file.at(table.index("$$")))
    rows = list(_rows(file, body, table))
    if not rows:
        raise InputError("expected rows after '$$'", file.at(start))
    return [Instance(file, body, row, number) for number, row in enumerate(rows, 1)]
