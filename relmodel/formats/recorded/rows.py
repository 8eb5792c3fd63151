"""The rows of a recorded execution's table, from its CSV text."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, product

from relmodel.base.errors import InputError
from relmodel.base.source import Source, Span
from relmodel.base.tokens import integer
from relmodel.formats import tables

#: What programs write where they have no value.
_BLANKS = frozenset({"", "-", "na", "n/a", "nan", "null", "none"})
#: How spreadsheets and pandas write a long number, without its last digits.
_ROUNDED = re.compile(r"-?[0-9]+([.,][0-9]+)?[eE]\+[0-9]+")
#: A row of several cells is no comment without a space, as a spreadsheet may start one with #N/A.
_COMMENT = re.compile(r"\s*#++(\s.*|[^,;\t]*)")


@dataclass(eq=False)
class Row:
    """A line of the table. Its cells are stripped, and blank if the table lacks the column."""

    start: Span
    delimiter: str
    columns: dict[str, int]
    cells: list[str]

    def __getitem__(self, column: str) -> str:
        place = self.columns.get(column, len(self.cells))
        return self.cells[place] if place < len(self.cells) else ""

    def has(self, column: str) -> bool:
        return self[column].lower() not in _BLANKS

    def error(self, column: str, message: str) -> InputError:
        """Return an error at the start of a cell."""
        cell = rf'(?: *"[^"]*")*[^{self.delimiter}]*{self.delimiter}? *'
        before = re.match(rf"(?:{cell}){{{self.columns.get(column, 0)}}}", self.start.line_text)
        offset = self.start.offset + (before.end() if before else 0)
        return InputError(message, self.start.source.at(offset))

    def required(self, column: str) -> str:
        if not self.has(column):
            reason = f", as '{self[column]}' stands for an empty cell" if self[column] else ""
            raise self.error(column, f"this row has no {column}{reason}")
        return self[column]

    def number(self, column: str, text: str | None = None) -> int:
        text = self.required(column) if text is None else text.strip()
        if (value := _integer(text)) is None:
            hint = "; write hexadecimal with 0x" if re.fullmatch("[0-9a-fA-F]+", text) else ""
            raise self.error(column, f"expected a whole number for {column}, found '{text}'{hint}")
        return value

    def key(self, column: str) -> int | str:
        """Return a name, or a number however it is spelt."""
        text = self.required(column)
        if _ROUNDED.fullmatch(text):
            raise self.error(column, f"'{text}' has been rounded; save the {column} in full")
        number = _integer(text)
        return text if number is None else number


def _integer(text: str) -> int | None:
    # A column with gaps comes out of pandas as floats, which are exact to 15 digits.
    whole = re.fullmatch(r"(-?[0-9]{1,15})\.0", text)
    return integer(whole[1] if whole else text)


def read_rows(source: Source) -> Iterator[Row]:
    lines = source.text.split("\n")
    offsets = list(accumulate((len(line) + 1 for line in lines), initial=0))
    first = _header_line(tables.top(source.text))
    delimiter = max(",;\t", key=lines[first].count)
    body = [
        lines[first].lstrip("# "),
        *("" if _COMMENT.fullmatch(x) else x for x in lines[first + 1 :]),
    ]
    reader = csv.reader(
        (line + "\n" for line in body), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    start, header = source.at(offsets[first]), None
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if header is None:
                header = Row(start, delimiter, _columns(cells, start), cells)
            elif any(cells) and cells != header.cells:
                if any(cells[len(header.cells) :]):
                    message = f"this row has more cells than the {len(header.cells)} of the header"
                    raise InputError(message, start)
                if cells[0].startswith("#"):
                    raise InputError("if this row is a comment, put a space after the #", start)
                yield Row(start, delimiter, header.columns, cells)
            start = source.at(offsets[first + reader.line_num])
    except csv.Error as error:
        raise InputError(f"this row is not valid CSV: {error}", start) from None


def _header_line(lines: Sequence[str]) -> int:
    """A header in a comment is second best. With none, the first text gets the error."""
    headers = [i for i, line in enumerate(lines) if tables.is_header(line)]
    if headers:
        return min(headers, key=lambda i: lines[i].startswith("#"))
    return next((i for i, line in enumerate(lines) if line.strip()), 0)


def _columns(headings: Sequence[str], span: Span) -> dict[str, int]:
    found, lowered = {}, [heading.lower() for heading in headings]
    for column, others in tables.COLUMNS.items():
        places = [i for i, x in enumerate(lowered) if x == column]
        places = places or [i for i, x in enumerate(lowered) if x in others]
        if len(places) > 1:
            both = " and ".join(f"'{headings[i]}'" for i in places[:2])
            raise InputError(f"the columns {both} could both be the {column}", span)
        if places:
            found[column] = places[0]
        elif column in tables.REQUIRED:
            hint = f"a recorded execution has a header with {', '.join(tables.REQUIRED)}"
            raise InputError(f"there is no column '{column}'; {hint}", span)
    # Left out, these would weaken the check without a word.
    for heading, column in product(headings, ("tags", "source")):
        if column not in found and _is_typo(heading.lower(), column):
            raise InputError(f"unknown column '{heading}'; did you mean '{column}'?", span)
    return found


def _is_typo(word: str, meant: str) -> bool:
    """Whether a word has the right letters in another order, or one too many."""
    return sorted(word) == sorted(meant) or any(
        word[:i] + word[i + 1 :] == meant for i in range(len(word))
    )
