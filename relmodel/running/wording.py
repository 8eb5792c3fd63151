"""The turns of phrase that reports share."""

from __future__ import annotations

from collections.abc import Iterable

from relmodel.base.errors import printable
from relmodel.engine.states import listed_faults
from relmodel.program.litmus import FAULT


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def state_text(values: Iterable[tuple[str, object]]) -> str:
    """Write labels and their values as herd7 does."""
    pairs = list(values)
    plain = [f"{label}={value};" for label, value in pairs if not label.startswith(FAULT)]
    return " ".join([*plain, *listed_faults(x for x in pairs if x[0].startswith(FAULT))])


def as_text(lines: Iterable[str]) -> str:
    """End each line. What comes from users' files must not drive the terminal."""
    return "".join(printable(line).rstrip() + "\n" for line in lines)


def inert(value: object) -> object:
    """Keep a spreadsheet from taking text for a formula."""
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)


def valid(text: str) -> str:
    """Escape the bytes of a file name that are not UTF-8, which a frame cannot hold."""
    return text.encode(errors="backslashreplace").decode()
