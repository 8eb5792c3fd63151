"""Tests whose threads are columns of assembly code."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from relmodel.base.errors import InputError, RelmodelError, UnsupportedError, suggestion
from relmodel.base.memos import memo
from relmodel.base.tokens import single_spaced
from relmodel.formats.litmus.final import read_final
from relmodel.formats.litmus.frame import Frame, stated_bound
from relmodel.formats.litmus.initial import Initial, Syntax
from relmodel.program.architecture import Architecture
from relmodel.program.expressions import Address, subexpressions
from relmodel.program.instructions import (
    Assign,
    Emit,
    Instruction,
    Jump,
    Label,
    Operation,
    flattened,
)
from relmodel.program.litmus import Test, Thread

#: Turns the text of one instruction into operations. Its errors need no position.
Lower = Callable[[str], Sequence[Operation]]

_LABEL = re.compile(r"([A-Za-z_.$0-9][\w.$]*)\s*:(?!:)\s*(.*)", re.DOTALL)
_HEADING = re.compile(r"[Pp]([0-9]{1,6})\b(.*)", re.DOTALL)


class Column(NamedTuple):
    #: What follows the thread's name in its heading, and where the heading is.
    heading: str
    offset: int
    code: list[Instruction]
    offsets: list[int]
    thread: int


#: Finishes the instructions whose meaning depends on their place in the code.
LayOut = Callable[[Frame, Initial, list[Column]], list[Column]]


def read_columns(frame: Frame, lower: Lower) -> list[Column]:
    source, columns = frame.source, list[Column]()
    offset = frame.code.start
    rows = frame.text[frame.code].split(";")
    for row in rows:
        start, offset = offset, offset + len(row) + 1
        if row.isspace() or not row:
            continue
        cells = row.split("|")
        if not columns:
            columns = _headings(frame, cells, start)
            continue
        if len(cells) != len(columns):
            raise _bad_row(frame, row, start, len(columns))
        for cell, column in zip(cells, columns, strict=True):
            if text := cell.strip():
                at = start + cell.index(text[0])
                try:
                    column.code.extend(found := _instructions(text, lower))
                except RelmodelError as error:
                    if "\n" in text and not _LABEL.match(text):
                        raise _bad_row(frame, row, start, len(columns)) from None
                    raise error.at(source.at(at)) from None
                column.offsets.extend([at] * len(found))
            start += len(cell) + 1
    if not columns:
        raise InputError("expected the threads' code", source.at(frame.code.start))
    for column in columns:
        if mistake := _misused_label(tuple(column.code)):
            raise InputError(mistake[1], source.at(column.offsets[mistake[0]]))
    return columns


def _headings(frame: Frame, cells: list[str], offset: int) -> list[Column]:
    columns = []
    number = 0
    for cell in cells:
        at = offset + len(cell) - len(cell.lstrip())
        match = _HEADING.fullmatch(cell.strip())
        # A heading such as P0.F starts a further column of a thread.
        is_further = bool(match and match[2].startswith("."))
        if not match or not (is_further or int(match[1]) == number):
            raise InputError(f"expected the heading P{number}", frame.source.at(at))
        columns.append(Column(match[2].strip().removesuffix(":"), at, [], [], int(match[1])))
        number += not is_further
        offset += len(cell) + 1
    return columns


def _bad_row(frame: Frame, row: str, start: int, threads: int) -> InputError:
    start += len(row) - len(row.lstrip())
    first_line, _, rest = row.strip().partition("\n")
    if rest:
        end = start + len(first_line.rstrip())
        return InputError("expected ';' at the end of this row", frame.source.at(end))
    message = f"this row has {row.count('|') + 1} of the {threads} columns that the threads need"
    return InputError(message, frame.source.at(start))


@memo(8192)
def _instructions(text: str, lower: Lower) -> tuple[Instruction, ...]:
    labels, text = [], single_spaced(text)
    while match := _LABEL.fullmatch(text):
        labels.append(Instruction(f"{match[1]}:", (Label(match[1]),)))
        text = match[2]
    if not text:
        return tuple(labels)
    return (*labels, _instruction(text, lower))


@memo(8192)
def _instruction(text: str, lower: Lower) -> Instruction:
    return Instruction(text, tuple(lower(text)))


@memo(4096)
def _misused_label(code: tuple[Instruction, ...]) -> tuple[int, str] | None:
    operations = [(i, x) for i, instruction in enumerate(code) for x in instruction.operations]
    labels = set()
    for i, operation in operations:
        if type(operation) is Label:
            if operation.name in labels:
                return i, f"the label {operation.name} is defined twice"
            labels.add(operation.name)
    for i, operation in operations:
        if type(operation) is Jump and operation.label not in labels:
            hint = suggestion(operation.label, labels)
            return i, f"this thread has no label {operation.label}{hint}"
    return None


@memo(8192)
def _variables_in(operations: tuple[Operation, ...]) -> frozenset[str]:
    exprs = [x.value for x in flattened(operations) if isinstance(x, Emit | Assign)]
    exprs += [x.address for x in flattened(operations) if isinstance(x, Emit)]
    parts = (part for expr in exprs if expr is not None for part in subexpressions(expr))
    return frozenset(part.name for part in parts if isinstance(part, Address))


def assemble(
    frame: Frame,
    architecture: Architecture,
    syntax: Syntax,
    initial: Initial,
    threads: Sequence[Thread],
) -> Test:
    """Read the final condition, and put the test together."""

    @cache
    def variables() -> list[str]:
        values = [*initial.memory, *initial.memory.values()]
        values += [value for thread in threads for _, value in thread.registers]
        names = [value.name for value in values if isinstance(value, Address)]
        return names + [x for t in threads for i in t.code for x in _variables_in(i.operations)]

    final = read_final(frame, syntax, initial, len(threads), variables)
    return Test(
        name=frame.name,
        architecture=architecture,
        span=frame.source.at(0),
        threads=threads,
        memory=initial.memory,
        observed=final.observed,
        shown=final.shown,
        conditions=[final.condition],
        filter=final.filter,
        variants=frozenset(frame.variants),
        variant_spans=frame.variants,
        sizes=initial.sizes,
        unroll=stated_bound(frame),
    )


def read_test(
    frame: Frame,
    architecture: Architecture,
    syntax: Syntax,
    lower: Lower,
    lay_out: LayOut | None = None,
) -> Test:
    """Read a test that needs nothing but its registers' names and its instructions' meaning."""
    initial = Initial(frame, syntax)
    columns = read_columns(frame, lower)
    if lay_out:
        columns = lay_out(frame, initial, columns)
    for column in columns:
        if column.heading:
            message = f"'{column.heading[:40]}' in a thread's heading"
            raise UnsupportedError(message, frame.source.at(column.offset))
    threads = [
        Thread(tuple(column.code), column.offsets, registers)
        for column, registers in zip(columns, initial.thread_registers(len(columns)), strict=True)
    ]
    return assemble(frame, architecture, syntax, initial, threads)
