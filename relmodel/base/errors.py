"""The errors that users see."""

from __future__ import annotations

from collections.abc import Iterable

from relmodel.base.source import Source, Span

_EXCERPT_WIDTH = 160
_LONGEST_MESSAGE = 2_000


class RelmodelError(Exception):
    """Anything that stops a test from getting a verdict."""

    label = "error"
    status = 2

    def __init__(self, message: str, span: Span | None = None) -> None:
        super().__init__(message, span)
        self.message = message
        self.span = span

    def at(self, span: Span) -> RelmodelError:
        """Return this error with a position, unless it already has one."""
        return self if self.span else type(self)(self.message, span)

    def moved(self, source: Source, start: int) -> RelmodelError:
        """Take an error that was found in a piece of a source, and place it in the whole."""
        assert self.span
        return type(self)(self.message, source.at(start + self.span.offset))

    def __str__(self) -> str:
        return describe(self.label, self.message, self.span)


class InputError(RelmodelError):
    """The input is malformed."""


class UnsupportedError(RelmodelError):
    """The input may be fine, but any verdict would be a guess."""

    label = "unsupported"


class OversizeError(UnsupportedError):
    """The input needs more events or values than a fixed limit allows."""


class LimitError(RelmodelError):
    """A time or memory limit cut the work short."""

    label = "limit"
    status = 3


class TimeLimitError(LimitError):
    """The limit was the one on time."""


class InconclusiveError(LimitError):
    """The limit was one on loops, or on how much of a kernel is run."""

    label = "inconclusive"

    @classmethod
    def at_loop(cls, span: Span) -> InconclusiveError:
        return cls(
            "this loop may go on changing something for more turns than can be explored; "
            "-unroll N gives the verdict for N",
            span,
        )


def printable(text: str) -> str:
    """Escape control characters, which must not get from a file to the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def describe(label: str, message: str, span: Span | None) -> str:
    """Format a message as compilers do: the position, the text, the line and a caret."""
    if len(message) > _LONGEST_MESSAGE:  # it quotes a long stretch of the input
        message = f"{message[:_EXCERPT_WIDTH]} ... {message[-_EXCERPT_WIDTH:]}"
    message = "\n".join(map(printable, message.split("\n")))
    if span is None:
        return f"{label}: {message}"
    skipped = max(0, span.column - _EXCERPT_WIDTH // 2)
    line = span.line_text[skipped : skipped + _EXCERPT_WIDTH]
    line = "".join(c if c.isprintable() else " " for c in line)
    return f"{span}: {label}: {message}\n  {line}\n  {' ' * (span.column - 1 - skipped)}^"


def nearest(name: str, known: Iterable[str]) -> str | None:
    """Return the known name that was most likely meant, if one is near."""
    from difflib import get_close_matches

    by_lower = {other.lower(): other for other in sorted(known)}
    close = get_close_matches(name.lower(), by_lower, n=1)
    return by_lower[close[0]] if close else None


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return the end of a message that proposes the nearest known name, if one is near."""
    meant = nearest(name, known)
    return f"; did you mean '{meant}'?" if meant else ""
