"""Labels as values, and jumps through registers, where code cannot be read or written.

The address of a label can only be copied, compared and jumped to.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

from relmodel.base.errors import InputError, suggestion
from relmodel.base.memos import memo
from relmodel.formats import Options
from relmodel.formats.litmus.columns import Column, LayOut
from relmodel.formats.litmus.frame import Frame
from relmodel.formats.litmus.initial import Initial
from relmodel.formats.litmus.registers import label_text, read_label, read_value_or_instruction
from relmodel.program.expressions import Expr, Reg, Value, op
from relmodel.program.instructions import (
    Assign,
    Assume,
    Either,
    Halt,
    Instruction,
    Jump,
    Operation,
    Refuse,
    labels_of,
)

_TARGET, _RETURNS = Reg("%target"), Reg("%returns")
#: Ends a jump until `with_jumps` knows where it may go.
_PENDING = Refuse("a jump through a register")


def read_value_or_label(text: str) -> Value | None:
    label = read_label(text)
    return label_text(*label) if label else read_value_or_instruction(text)


def jump_through(register: Reg, is_link: bool) -> list[Operation]:
    """As in herd7, it gives no control dependency.

    A link register that was never set stands for the caller, so that jump ends the thread.
    """
    returns = op("==", register, 0) if is_link else 0
    return [Assign(_TARGET.name, register), Assign(_RETURNS.name, returns), _PENDING]


def with_jumps(options: Options) -> LayOut:
    """Return what completes each `jump_through`."""
    return partial(_laid_out, options)


def _laid_out(
    options: Options, frame: Frame, initial: Initial, columns: list[Column]
) -> list[Column]:
    targets = _targets(initial.values(), columns, frame)
    # In compiled functions, any jump that is not to a label returns.
    always_returns = "telechat" in frame.variants or "telechat" in options.variants
    for thread, column in enumerate(columns):
        for i in _pending(tuple(column.code)):
            jump = _jump(thread, targets[thread], 1 if always_returns else _RETURNS)
            instruction = column.code[i]
            column.code[i] = Instruction(instruction.text, (*instruction.operations[:-1], jump))
    return columns


@memo(4096)
def _pending(code: tuple[Instruction, ...]) -> list[int]:
    return [i for i, x in enumerate(code) if x.operations and x.operations[-1] is _PENDING]


def _targets(values: Iterable[Value], columns: Sequence[Column], frame: Frame) -> list[list[str]]:
    """Return each thread's labels that are among some values."""
    targets: list[list[str]] = [[] for _ in columns]
    for value in values:
        if isinstance(value, str) and (found := read_label(value)):
            thread, label = found
            known = labels_of(columns[thread].code) if thread < len(columns) else {}
            if label not in known:
                span = frame.source.at(frame.text.find(label, frame.init.start))
                raise InputError(f"P{thread} has no label {label}{suggestion(label, known)}", span)
            targets[thread].append(label)
    return targets


def _jump(thread: int, labels: Sequence[str], returns: Expr) -> Either:
    hits = {label: op("==", _TARGET, label_text(thread, label)) for label in labels}
    ways: list[tuple[Operation, ...]] = [(Assume(hit), Jump(x)) for x, hit in hits.items()]
    misses = Assume(op("not", op("or", 0, *hits.values())))
    stray = Refuse("a jump to outside the thread's own labels")
    ways += [(misses, Assume(returns), Halt()), (misses, Assume(op("not", returns)), stray)]
    return Either(tuple(ways))
