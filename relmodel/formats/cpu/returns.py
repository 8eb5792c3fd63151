"""herd7's variant telechat, for compiled functions: a bare `ret` ends its thread."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from relmodel.formats import Options
from relmodel.formats.litmus.columns import Column, LayOut, Lower
from relmodel.formats.litmus.frame import Frame
from relmodel.formats.litmus.initial import Initial
from relmodel.program.instructions import Instruction, Jump, Label, Operation

#: No label in a test has a space.
_END = "the end"
_RETURN, _LAST = (Jump(_END),), Instruction("", (Label(_END),))


def with_returns(frame: Frame, options: Options, lower: Lower) -> tuple[Lower, LayOut | None]:
    """Return how to read a test's code, given how it is read without the variant."""
    if "telechat" not in {*frame.variants, *options.variants}:
        return lower, None

    def ended(_frame: Frame, _initial: Initial, columns: list[Column]) -> list[Column]:
        return list(map(_ended, columns))

    return _passing_returns(lower), ended


def _is_return(text: str) -> bool:
    return text.lower() in ("ret", "retq")


@cache
def _passing_returns(lower: Lower) -> Lower:
    def lowered(text: str) -> Sequence[Operation]:
        return () if _is_return(text) else lower(text)

    return lowered


def _ended(column: Column) -> Column:
    code = [Instruction(x.text, _RETURN) if _is_return(x.text) else x for x in column.code]
    return column._replace(code=[*code, _LAST], offsets=[*column.offsets, column.offset])
