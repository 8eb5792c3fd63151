"""A .litmus file whose threads are C functions."""

from __future__ import annotations

import re
from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from relmodel.base.errors import InputError, RelmodelError, UnsupportedError
from relmodel.base.memos import memo
from relmodel.base.source import Source
from relmodel.base.tokens import blanked, comment_end
from relmodel.formats.c.expressions import Dialect, Expressions, local_address
from relmodel.formats.c.parser import Parser
from relmodel.formats.c.statements import Statements
from relmodel.formats.c.types import CType, Pointer, mixed_sizes, promoted
from relmodel.formats.c.variables import Variables
from relmodel.formats.litmus.columns import assemble
from relmodel.formats.litmus.frame import Frame, read_frame
from relmodel.formats.litmus.initial import Initial, Syntax, read_value
from relmodel.formats.litmus.types import INT, POINTER, UNBOUNDED, Type
from relmodel.program.architecture import Architecture
from relmodel.program.expressions import Address, Value
from relmodel.program.instructions import Instruction
from relmodel.program.litmus import Test, Thread

_OUTSIDE_CODE = re.compile(r'"[^"\n]*"|\(\*|/\*|//|\{|\}')
_IN_CODE = re.compile(r"/\*|//|\{|\}")
_GAP = re.compile(r"[\s;]*")
_HEADING = re.compile(r"(?:void\b[\s*]*)?[Pp]([0-9]{1,6})\b([^(){}]*)")
_PARAMETERS = re.compile(r"\(([^{};]*)\)\s*(?=\{)")
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_DARTAGNAN_ADDRESS = re.compile(r"\*?\s*\(\s*(&\s*\w+)\s*\)")
_SUFFIX = re.compile(r"\b(0[xX][0-9a-fA-F]+|[0-9]+)[uUlL]{1,3}\b")
_LONGEST_PARAMETER = 200


class Parameter(NamedTuple):
    name: str
    type: Pointer
    #: The words of its type, qualifiers included.
    words: tuple[str, ...]


class Function(NamedTuple):
    offset: int
    #: What stands between the thread's name and its parameters.
    heading: str
    parameters: tuple[Parameter, ...]
    body: slice


class _Lowered(NamedTuple):
    code: tuple[Instruction, ...]
    offsets: list[int]
    #: For each local, the type that its initial value gets, and the type that it is shown in.
    types: dict[str, tuple[Type, Type]]
    #: The locals that live in memory.
    escaped: list[str]
    #: The parameters' values.
    pointers: dict[str, Address]


def _value(text: str) -> Value | None:
    if text in ("true", "false"):
        return int(text == "true")
    match = _DARTAGNAN_ADDRESS.fullmatch(text)
    return read_value(match[1] if match else _SUFFIX.sub(r"\1", text))


def _fits(value: int, bits: int) -> bool:
    """Whether a number is a value of the signed or the unsigned type of some width."""
    return -1 << bits - 1 <= value < 1 << bits


def _equal_value(place: Type, constant: Value) -> Value:
    """As in C, -1 equals the largest `unsigned`, but 256 equals no `unsigned char`."""
    if isinstance(constant, int) and place.bits >= INT.bits and _fits(constant, place.bits):
        return place.cast(constant)
    return constant


def _one_element(_: Type) -> int:
    """Addresses count elements, as C's pointer arithmetic does."""
    return 1


def _register(word: str) -> str | None:
    return word if _NAME.fullmatch(word) else None


_SYNTAX = Syntax(_register, UNBOUNDED, _value, str, _one_element, _equal_value)


def _scan(source: Source) -> tuple[str, dict[int, int]]:
    """Return the text without comments, and where each outermost pair of braces starts and ends.

    The first pair is the initial state. The others are code, in which `(*` starts no comment.
    """
    text, comments, blocks = source.text, list[tuple[int, int]](), dict[int, int]()
    position = depth = start = 0
    while match := (_IN_CODE if depth and blocks else _OUTSIDE_CODE).search(text, position):
        mark, position = match[0], match.end()
        if mark == "{":
            start = start if depth else position - 1
            depth += 1
        elif mark == "}":
            if depth == 1:
                blocks[start] = position
            depth = max(depth - 1, 0)
        elif mark[0] != '"':
            position = comment_end(source, match)
            comments.append((match.start(), position))
    return blanked(text, comments), blocks


def _skip(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    assert gap
    return gap.end()


def _functions(frame: Frame, blocks: dict[int, int]) -> Iterator[Function]:
    text, source, number = frame.text, frame.source, 0
    position = _skip(text, frame.code.start)
    while (heading := _HEADING.match(text, position)) or not number:
        if not heading or int(heading[1]) != number:
            raise InputError(f"expected the thread P{number}", source.at(position))
        listed = _PARAMETERS.match(text, heading.end())
        if not listed:
            message = "expected the thread's parameters in ( ), and then its code in { }"
            raise InputError(message, source.at(heading.end()))
        start = listed.end()
        if start not in blocks:
            raise InputError("this '{' is never closed", source.at(start))
        try:
            parameters = _parameters(listed[1])
        except RelmodelError as error:
            raise error.moved(source, listed.start(1)) from None
        yield Function(position, heading[2].strip(), parameters, slice(start, blocks[start]))
        position, number = _skip(text, blocks[start]), number + 1


@memo(1024)
def _parameters(text: str) -> tuple[Parameter, ...]:
    parameters, offset = [], 0
    for part in text.split(","):
        if part.strip() not in ("", "void"):
            try:
                parameters.append(_parameter(part))
            except RelmodelError as error:
                raise error.moved(Source("", text), offset) from None
        offset += len(part) + 1
    return tuple(parameters)


@memo(1024)
def _parameter(text: str) -> Parameter:
    source = Source("", text)
    if len(text.strip()) > _LONGEST_PARAMETER:
        raise UnsupportedError("a parameter of this length", source.at(0))
    name, declared = Parser(source, text).parameter()
    return Parameter(name, declared, tuple(_NAME.findall(text.partition("[")[0])[:-1]))


@memo(4096)
def _lower(
    text: str,
    dialect: Dialect,
    parameters: tuple[Parameter, ...],
    given: tuple[tuple[str, CType | None], ...],
    thread: int,
) -> _Lowered:
    """Positions are within `text`. `given` are the locals of the initial state, and their types."""
    source, pointers = Source("", text), {x.name: x.type for x in parameters}
    parser = Parser(source, text, [*pointers, *dict(given)])
    body = parser.block()
    variables = Variables(pointers, parser.variables, {name: x for name, x in given if x})
    while True:
        lowering = Expressions(dialect, variables, thread)
        try:
            Statements(lowering).thread(body)
        except RelmodelError as error:
            raise error.at(source.at(lowering.code.place.offset)) from None
        if not variables.stale:
            break
        variables.restart()
    types = {}
    for name, final in variables.types.items():
        declared = [
            dialect.arithmetic.storage(x) for x in variables.declarations.get(name, [final])
        ]
        # A local that is declared with several types holds a value of one of them.
        types[name] = declared[0], declared[0] if len(set(declared)) == 1 else UNBOUNDED
    code, addresses = lowering.code, {name: Address(name) for name in pointers}
    escaped = sorted(variables.escaped)
    return _Lowered(tuple(code.instructions), code.offsets, types, escaped, addresses)


def read_outline(source: Source) -> tuple[Frame, list[Function]]:
    text, blocks = _scan(source)
    frame = read_frame(source, text)
    functions = list(_functions(frame, blocks))
    end = _skip(frame.text, functions[-1].body.stop)
    if frame.text.startswith(("scopes", "regions", "levels"), end):
        raise UnsupportedError("scopes and regions in a C test", source.at(end))
    return frame._replace(final=slice(end, len(frame.text))), functions


def read_test(
    frame: Frame, functions: list[Function], architecture: Architecture, dialect: Dialect
) -> Test:
    initial, threads = Initial(frame, _SYNTAX), []
    stated: dict[int | None, dict[str, Type]] = {}
    for (owner, name), declared in initial.types.items():
        stated.setdefault(owner, {})[name] = declared
    _type_shared_variables(frame, initial, functions, dialect)
    cells: dict[tuple[int | None, object], Address] = {}
    for number, registers in enumerate(initial.thread_registers(len(functions))):
        _, _, parameters, body = functions[number]
        values = dict(registers)
        given = _given_locals(values, stated.get(number, {}))
        try:
            lowered = _lower(frame.text[body], dialect, parameters, given, number)
        except RelmodelError as error:
            raise error.moved(frame.source, body.start) from None
        for name, (first, shown) in lowered.types.items():
            if name in values:
                values[name] = _initial_value(frame, values[name], first)
            initial.types.setdefault((number, name), shown)
        for name in lowered.escaped:
            cells[number, name] = address = local_address(number, name)
            initial.memory[address] = values.get(name, 0)
        values |= lowered.pointers
        offsets = [body.start + offset for offset in lowered.offsets]
        threads.append(Thread(lowered.code, offsets, tuple(values.items())))
    test = assemble(frame, architecture, _SYNTAX, initial, threads)
    if cells:
        test.observed = [
            x._replace(thread=None, place=cell) if (cell := cells.get((x.thread, x.place))) else x
            for x in test.observed
        ]
    test.sizes = {}
    return test


def _given_locals(
    values: dict[str, Value], stated: dict[str, Type]
) -> tuple[tuple[str, CType | None], ...]:
    """Return the locals that the initial state mentions, with the types that it declares."""
    given: dict[str, CType | None] = dict.fromkeys(values)
    for name, declared in stated.items():
        if declared == POINTER:
            given[name] = Pointer(None)
        else:
            given[name] = declared if declared.bits else None
    return tuple(given.items())


def _type_shared_variables(
    frame: Frame, initial: Initial, functions: list[Function], dialect: Dialect
) -> None:
    """Give a variable that the initial state does not declare the widest type of its parameters."""
    targets: dict[str, list[CType]] = {}
    for function in functions:
        for name, pointer, _ in function.parameters:
            if pointer.target and pointer.target not in targets.get(name, ()):
                if any(mixed_sizes(pointer.target, x) for x in targets.get(name, ())):
                    message = f"mixed-size accesses: another thread gives {name} another size"
                    raise UnsupportedError(message, frame.source.at(function.offset))
                targets.setdefault(name, []).append(pointer.target)
    widest = {
        name: max(map(dialect.arithmetic.storage, types), key=lambda x: x.bits or inf)
        for name, types in targets.items()
        if (None, name) not in initial.types
    }
    initial.types |= {(None, name): x for name, x in widest.items()}
    for address, value in initial.memory.items():
        if address.name in widest:
            initial.memory[address] = _initial_value(frame, value, widest[address.name])


def _initial_value(frame: Frame, value: Value, declared: Type) -> Value:
    """Convert a value to a type that the initial state itself does not state."""
    bits = promoted(declared).bits
    if isinstance(value, int) and declared.bits and not _fits(value, bits):
        message = f"the initial value {value} needs more than {bits} bits; declare a wider type"
        raise InputError(message, frame.source.at(frame.init.start))
    return declared.cast(value)
