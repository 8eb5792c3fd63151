"""Input text, and positions in it."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import PurePath
from typing import NamedTuple


class Source(NamedTuple):
    """A file's text, with the name that messages call it by."""

    name: str
    text: str

    def at(self, offset: int) -> Span:
        return Span(self, offset)

    @property
    def test_name(self) -> str:
        """For a test that states none. It is one word, as those who parse a log expect."""
        return "_".join(PurePath(self.name).stem.split())


class Span(NamedTuple):
    """A position. Line and column are worked out only when someone asks."""

    source: Source
    offset: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.offset) + 1

    @property
    def column(self) -> int:
        return self.offset - self.source.text.rfind("\n", 0, self.offset)

    @property
    def line_text(self) -> str:
        return self.source.text[self.offset - self.column + 1 :].partition("\n")[0]

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def __repr__(self) -> str:
        return f"<{self}>"


def words(lists: Iterable[str]) -> list[str]:
    """Return the names in an option that takes `A,B` and may be repeated."""
    return [word for text in lists for word in text.replace(",", " ").split()]
