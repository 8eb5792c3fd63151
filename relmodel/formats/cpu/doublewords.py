"""How a 64-bit load is shown, on the architectures whose mixed-size tests are not herd7's."""

from __future__ import annotations

from relmodel.formats.litmus.columns import Column, LayOut
from relmodel.formats.litmus.frame import Frame
from relmodel.formats.litmus.initial import Initial
from relmodel.formats.litmus.types import Type
from relmodel.program.instructions import Assign, Emit, flattened


def with_whole_loads(lay_out: LayOut) -> LayOut:
    """A register without a type is an `int`, which would hide the store to an upper half.

    So in a test with narrower stores, one that is loaded with 64 bits is shown with them all.
    """

    def widened(frame: Frame, initial: Initial, columns: list[Column]) -> list[Column]:
        if 8 in initial.sizes.values() and any(map(_has_narrow_stores, columns)):
            for thread, column in enumerate(columns):
                for *steps, last in (x.operations for x in column.code if x.operations):
                    loads = (x for x in flattened(steps) if isinstance(x, Emit) and x.reads)
                    if isinstance(last, Assign) and any(x.size == 8 for x in loads):
                        initial.types.setdefault((thread, last.register), Type(64, True))
        return lay_out(frame, initial, columns)

    return widened


def _has_narrow_stores(column: Column) -> bool:
    operations = (x for instruction in column.code for x in flattened(instruction.operations))
    return any(isinstance(x, Emit) and "W" in x.tags and x.size < 8 for x in operations)
