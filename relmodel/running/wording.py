"""The turns of phrase that reports share."""

from __future__ import annotations

from collections.abc import Iterable

from relmodel.base.errors import printable


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def state_text(values: Iterable[tuple[str, object]]) -> str:
    """Write labels and their values as herd7 does."""
    return " ".join(f"{label}={value};" for label, value in values)


def as_text(lines: Iterable[str]) -> str:
    """End each line. What comes from users' files must not drive the terminal."""
    return "".join(printable(line).rstrip() + "\n" for line in lines)
