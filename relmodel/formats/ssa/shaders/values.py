"""What a shader's register may hold in place of a number."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from relmodel.base.errors import InputError, RelmodelError, UnsupportedError
from relmodel.base.source import Span


class Opaque(NamedTuple):
    """A value that is not evaluated, and why."""

    #: Where it comes from, if no flag could supply it.
    origin: Span | None = None
    #: The flags that would supply it. For --args, also the buffer and the word's number.
    missing: frozenset[tuple[str, str, int]] = frozenset()
    #: A value that it was computed from before anything had set that.
    unset: str = ""


class Pointer(NamedTuple):
    buffer: str
    offset: int = 0


class Descriptor(NamedTuple):
    """A place in a table of descriptors, which stands for the buffer described there."""

    table: int
    offset: int = 0


#: Numbers are kept unsigned.
Value = int | Pointer | Descriptor | Opaque


def merged(values: Iterable[Value], span: Span) -> Opaque:
    """Return the result of a step at `span` that cannot compute with these operands."""
    if not (opaque := [x for x in values if type(x) is Opaque]):
        return Opaque(span)
    origin = next((x.origin for x in opaque if x.origin), None)
    missing = frozenset().union(*(x.missing for x in opaque))
    return Opaque(origin, missing, max(x.unset for x in opaque))


def needed(value: Value, span: Span, what: str, detail: str = "") -> RelmodelError:
    """Return the error for an address or a branch that cannot be evaluated."""
    if not isinstance(value, Opaque):
        return UnsupportedError(f"cannot evaluate {what}{detail}", span)
    if value.unset:
        return InputError(f"{value.unset} is not defined, or has no value yet", span)
    if value.origin:
        return UnsupportedError(
            f"cannot evaluate {what}{detail}: it depends on line {value.origin.line}, "
            "which reads memory or is not integer arithmetic that is evaluated",
            span,
        )
    needs = []
    for (flag, buffer), entries in groupby(sorted(value.missing), lambda x: x[:2]):
        numbers = [str(number) for *_, number in entries]
        needs.append(_words_needed(flag, buffer, numbers) if buffer else flag)
    subject = f"{what}{detail}," if detail else what
    return InputError(f"{subject} needs {'; and '.join(needs)}", span)


def _words_needed(flag: str, buffer: str, numbers: list[str]) -> str:
    noun = "words" if len(numbers) > 1 else "word"
    prefix = "" if buffer == "0" else f"{buffer}="
    return (
        f"{noun} {', '.join(numbers)} (counting from 0) of constant buffer {buffer}: "
        f"give {flag} {prefix}WORD,WORD,..."
    )
