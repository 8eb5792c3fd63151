"""Tests whose threads are columns of assembly code."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from relmodel.base.errors import InputError, RelmodelError, UnsupportedError, suggestion
from relmodel.base.memos import memo
from relmodel.base.source import Source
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
    columns: list[Column] = []
    start = frame.code.start
    try:
        for row in frame.text[frame.code].split(";"):
            if columns:
                for i, instruction, place in _read_row(row, len(columns), lower):
                    columns[i].code.append(instruction)
                    columns[i].offsets.append(start + place)
            elif row.strip():
                columns = [Column(x, start + at, [], [], i) for x, at, i in _read_headings(row)]
            start += len(row) + 1
    except RelmodelError as error:
        raise error.moved(frame.source, start) from None
    if not columns:
        raise InputError("expected the threads' code", frame.source.at(frame.code.start))
    for column in columns:
        if mistake := _misused_label(tuple(column.code)):
            i, message = mistake
            raise InputError(message, frame.source.at(column.offsets[i]))
    return columns


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())


@memo(1024)
def _read_headings(row: str) -> list[tuple[str, int, int]]:
    """Return (rest, place, thread) for each. Places, also of errors, are within the row."""
    headings, number, start = [], 0, 0
    for cell in row.split("|"):
        match, place = _HEADING.fullmatch(cell.strip()), start + _indent(cell)
        thread, rest = (int(match[1]), match[2].strip().removesuffix(":")) if match else (-1, "")
        # A heading such as P0.F starts a further column of a thread.
        if not rest.startswith("."):
            if thread != number:
                raise InputError(f"expected the heading P{number}", Source("", row).at(place))
            number += 1
        headings.append((rest, place, thread))
        start += len(cell) + 1
    return headings


@memo(1 << 13)
def _read_row(row: str, threads: int, lower: Lower) -> list[tuple[int, Instruction, int]]:
    """Return (column, instruction, place) for each. Places, also of errors, are within the row."""
    cells, found, start = row.split("|"), [], 0
    if len(cells) != threads and row.strip():
        raise _bad_row(row, threads)
    for i, cell in enumerate(cells):
        try:
            for instruction, indent in _read_cell(cell, lower):
                found.append((i, instruction, start + indent))
        except RelmodelError as error:
            if "\n" in cell.strip() and not _LABEL.match(cell.strip()):
                raise _bad_row(row, threads) from None
            raise error.at(Source("", row).at(start + _indent(cell))) from None
        start += len(cell) + 1
    return found


def _bad_row(row: str, threads: int) -> InputError:
    source, start = Source("", row), _indent(row)
    first_line, _, rest = row.strip().partition("\n")
    if rest:
        end = start + len(first_line.rstrip())
        return InputError("expected ';' at the end of this row", source.at(end))
    message = f"this row has {row.count('|') + 1} of the {threads} columns that the threads need"
    return InputError(message, source.at(start))


@memo(1 << 14)
def _read_cell(cell: str, lower: Lower) -> list[tuple[Instruction, int]]:
    """Return the labels and the instruction of a cell, each with its place in the cell."""
    found, text, indent = [], single_spaced(cell), _indent(cell)
    while ":" in text and (match := _LABEL.fullmatch(text)):
        found.append((_label(match[1]), indent))
        text = match[2]
    return [*found, (_instruction(text, lower), indent)] if text else found


@memo(1024)
def _label(name: str) -> Instruction:
    return Instruction(f"{name}:", (Label(name),))


@memo(8192)
def _instruction(text: str, lower: Lower) -> Instruction:
    return Instruction(text, tuple(lower(text)))


@memo(4096)
def _misused_label(code: tuple[Instruction, ...]) -> tuple[int, str] | None:
    labels, jumps = set(), []
    for i, instruction in enumerate(code):
        for operation in instruction.operations:
            if type(operation) is Jump:
                jumps.append((i, operation.label))
            elif type(operation) is Label:
                if operation.name in labels:
                    return i, f"the label {operation.name} is defined twice"
                labels.add(operation.name)
    for i, label in jumps:
        if label not in labels:
            return i, f"this thread has no label {label}{suggestion(label, labels)}"
    return None


@memo(8192)
def _variables_in(instruction: Instruction) -> frozenset[str]:
    operations = flattened(instruction.operations)
    exprs = [x.value for x in operations if isinstance(x, Emit | Assign)]
    exprs += [x.address for x in operations if isinstance(x, Emit)]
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

    def variables() -> Iterator[str]:
        for thread in threads:
            for _, value in thread.registers:
                if isinstance(value, Address):
                    yield value.name
        for value in (*initial.memory, *initial.memory.values()):
            if isinstance(value, Address):
                yield value.name
        for thread in threads:
            for instruction in thread.code:
                yield from _variables_in(instruction)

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
        final_offset=frame.final.start,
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
