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
        numbers = [str(entry[2]) for entry in entries]
        words = f"word{'s' * (len(numbers) > 1)} {', '.join(numbers)} (counting from 0)"
        usage = f"{flag} {f'{buffer}=' * (buffer != '0')}WORD,WORD,..."
        needs.append(f"{words} of constant buffer {buffer}: give {usage}" if buffer else flag)
    return InputError(f"{what}{detail and f'{detail},'} needs {'; and '.join(needs)}", span)
