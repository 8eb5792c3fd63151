"""How a 64-bit load is shown, on the architectures whose mixed-size tests are not herd7's."""

from __future__ import annotations

from relmodel.base.memos import memo
from relmodel.formats.litmus.columns import Column, LayOut
from relmodel.formats.litmus.frame import Frame
from relmodel.formats.litmus.initial import Initial
from relmodel.formats.litmus.types import LONG
from relmodel.program.instructions import Assign, Emit, Instruction, flattened


def with_whole_loads(lay_out: LayOut) -> LayOut:
    """A register without a type is an `int`, which would hide the store to an upper half.

    So in a test with narrower stores, one that is loaded with 64 bits is shown with them all.
    """

    def widened(frame: Frame, initial: Initial, columns: list[Column]) -> list[Column]:
        if 8 in initial.sizes.values() and any(any(map(_stores_narrowly, x.code)) for x in columns):
            for thread, column in enumerate(columns):
                for register in filter(None, map(_loaded_whole, column.code)):
                    initial.types.setdefault((thread, register), LONG)
        return lay_out(frame, initial, columns)

    return widened


@memo(4096)
def _stores_narrowly(instruction: Instruction) -> bool:
    operations = flattened(instruction.operations)
    return any(type(x) is Emit and "W" in x.tags and x.size < 8 for x in operations)


def _loaded_whole(instruction: Instruction) -> str | None:
    """Return the register that an instruction loads with 64 bits."""
    operations = instruction.operations
    if any(type(x) is Emit and x.reads and x.size == 8 for x in flattened(operations)):
        return operations[-1].register if type(operations[-1]) is Assign else None
    return None
