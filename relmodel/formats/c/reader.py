"""A .litmus file whose threads are C functions."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from relmodel.base.errors import InputError, RelmodelError, UnsupportedError
from relmodel.base.source import Source
from relmodel.base.tokens import blank_comments
from relmodel.formats.c.expressions import Dialect, Expressions, local_address
from relmodel.formats.c.parser import Parser
from relmodel.formats.c.statements import Statements
from relmodel.formats.litmus.columns import assemble
from relmodel.formats.litmus.frame import Frame, read_frame
from relmodel.formats.litmus.initial import INT, Initial, Syntax, Type, read_value, stride
from relmodel.program.architecture import Architecture
from relmodel.program.expressions import Address, Value
from relmodel.program.instructions import Instruction
from relmodel.program.litmus import Test, Thread

_COMMENTS = re.compile(r'"[^"\n]*"|\(\*|/\*|//')
_OUTSIDE_CODE = re.compile(r'"[^"\n]*"|\(\*.*?(?:\*\)|\Z)|/\*.*?(?:\*/|\Z)|//[^\n]*|[{}]', re.S)
_IN_CODE = re.compile(r"/\*.*?(?:\*/|\Z)|//[^\n]*|[{}]", re.DOTALL)
_BRACE = re.compile(r"[{}]")
_GAP = re.compile(r"[\s;]*")
_HEADING = re.compile(r"(?:void\b[\s*]*)?[Pp]([0-9]{1,6})\b([^(){}]*)")
_PARAMETERS = re.compile(r"\(([^{};]*)\)\s*(?=\{)")
_PARAMETER = re.compile(r"([\w\s*()<>]*\*)[\s*]*(?:(?:const|volatile)\s+)*([A-Za-z_]\w*)\s*", re.A)
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_DARTAGNAN_ADDRESS = re.compile(r"\*?\s*\(\s*(&\s*\w+)\s*\)")
_LONGEST_PARAMETER = 200


class Function(NamedTuple):
    offset: int
    #: What stands between the thread's name and its parameters.
    heading: str
    #: The words of each parameter's type.
    parameters: Mapping[str, list[str]]
    body: slice


class _Lowered(NamedTuple):
    code: tuple[Instruction, ...]
    offsets: list[int]
    #: The locals that live in memory.
    cells: Mapping[str, Address]


def _value(text: str) -> Value | None:
    match = _DARTAGNAN_ADDRESS.fullmatch(text)
    return read_value(match[1] if match else text)


def _register(word: str) -> str | None:
    return word if _NAME.fullmatch(word) else None


def _without_comments(source: Source) -> str:
    """In a function's body, `(*` starts no comment. It is hidden while the others are blanked."""
    text, pieces, done = source.text, [], 0
    position = depth = 0
    in_code = False
    while match := (_IN_CODE if in_code else _OUTSIDE_CODE).search(text, position):
        position = match.end()
        depth += {"{": 1, "}": -1}.get(match[0], 0)
        if match[0] == "}" and not depth:
            pieces.append(text[done:position].replace("(*", "(\0" if in_code else "(*"))
            done, in_code = position, False
        elif match[0] == "{" and depth == 1 and pieces:
            pieces.append(text[done:position])
            done, in_code = position, True
    pieces.append(text[done:].replace("(*", "(\0" if in_code else "(*"))
    try:
        return blank_comments(source._replace(text="".join(pieces)), _COMMENTS).replace("\0", "*")
    except InputError as error:
        raise _moved(error, source, 0) from None


def _moved(error: RelmodelError, source: Source, start: int) -> RelmodelError:
    assert error.span
    return type(error)(error.message, source.at(start + error.span.offset))


def _skip(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    assert gap
    return gap.end()


def _functions(frame: Frame) -> Iterator[Function]:
    text, source, number = frame.text, frame.source, 0
    position = _skip(text, frame.code.start)
    while (heading := _HEADING.match(text, position)) or not number:
        if not heading or int(heading[1]) != number:
            raise InputError(f"expected the thread P{number}", source.at(position))
        listed = _PARAMETERS.match(text, heading.end())
        if not listed:
            message = "expected the thread's parameters in ( ), and then its code in { }"
            raise InputError(message, source.at(heading.end()))
        depth = 0
        for brace in _BRACE.finditer(text, listed.end()):
            depth += 1 if brace[0] == "{" else -1
            if not depth:
                break
        else:
            raise InputError("this '{' is never closed", source.at(listed.end()))
        parameters = dict(_parameters(listed[1], source, listed.start(1)))
        yield Function(position, heading[2].strip(), parameters, slice(listed.end(), brace.end()))
        position, number = _skip(text, brace.end()), number + 1


def _parameters(text: str, source: Source, offset: int) -> Iterator[tuple[str, list[str]]]:
    for part in text.split(","):
        if (written := part.strip()) not in ("", "void"):
            match = len(written) < _LONGEST_PARAMETER and _PARAMETER.fullmatch(written)
            if not match:
                at = source.at(offset + part.index(written))
                raise InputError("expected a pointer to a shared variable, such as 'int *x'", at)
            yield match[2], _NAME.findall(match[1])
        offset += len(part) + 1


@lru_cache(maxsize=4096)
def _lower(
    text: str, dialect: Dialect, parameters: tuple[str, ...], given: tuple[str, ...], thread: int
) -> _Lowered:
    """Positions are within `text`. `given` are the variables that the initial state sets."""
    source = Source("", text)
    parser = Parser(source, text)
    body, cells = parser.block(), dict[str, Address]()
    while True:
        lowering = Expressions(dialect, set(parameters), parser.declared.union(given), cells)
        try:
            Statements(lowering).thread(body)
        except RelmodelError as error:
            raise error.at(source.at(lowering.code.place.offset)) from None
        if not lowering.escaped:
            return _Lowered(tuple(lowering.code.instructions), lowering.code.offsets, cells)
        cells = cells | {name: local_address(thread, name) for name in sorted(lowering.escaped)}


def read_outline(source: Source) -> tuple[Frame, list[Function]]:
    frame = read_frame(source, _without_comments(source))
    functions = list(_functions(frame))
    end = _skip(frame.text, functions[-1].body.stop)
    if frame.text.startswith(("scopes", "regions", "levels"), end):
        raise UnsupportedError("scopes and regions in a C test", source.at(end))
    return frame._replace(final=slice(end, len(frame.text))), functions


def read_test(
    frame: Frame, functions: list[Function], architecture: Architecture, dialect: Dialect
) -> Test:
    syntax = Syntax(_register, Type(dialect.bits, True), _value, rank=str)
    initial, threads = Initial(frame, syntax), []
    try:
        initial.memory = {x: dialect.fitted(value) for x, value in initial.memory.items()}
        for values in initial.registers.values():
            values |= {x: dialect.fitted(value) for x, value in values.items()}
    except RelmodelError as error:
        raise error.at(frame.source.at(frame.init.start)) from None
    cells: dict[tuple[int | None, object], Address] = {}
    for number, registers in enumerate(initial.thread_registers(len(functions))):
        _, _, parameters, body = functions[number]
        given = dict(registers)
        try:
            lowered = _lower(frame.text[body], dialect, tuple(parameters), tuple(given), number)
        except RelmodelError as error:
            raise _moved(error, frame.source, body.start) from None
        for name, address in lowered.cells.items():
            cells[number, name] = address
            initial.memory[address] = given.get(name, 0)
        given |= {name: Address(name) for name in parameters}
        offsets = [body.start + offset for offset in lowered.offsets]
        threads.append(Thread(lowered.code, offsets, tuple(given.items())))
    test = assemble(frame, architecture, syntax, initial, threads)
    test.observed = [
        x._replace(thread=None, place=cells[x.thread, x.place]) if x[1:3] in cells else x
        for x in test.observed
    ]
    test.sizes = {}
    if initial.lengths:
        _count_in_elements(test, initial)
    return test


def _count_in_elements(test: Test, initial: Initial) -> None:
    """Pointer arithmetic in C counts elements, where the initial state counts bytes."""

    def scaled(address: Address) -> Address:
        size = stride(initial.types.get((None, address.name), INT))
        return address._replace(offset=address.offset // size)

    test.memory = {scaled(address): value for address, value in test.memory.items()}
    test.observed = [
        x._replace(place=scaled(x.place)) if isinstance(x.place, Address) else x
        for x in test.observed
    ]
