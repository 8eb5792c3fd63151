"""A .litmus file whose threads are C functions."""

from __future__ import annotations

import re
from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from relmodel.base.errors import InputError, RelmodelError, UnsupportedError
from relmodel.base.memos import memo
from relmodel.base.source import Source
from relmodel.base.tokens import blank_comments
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

_COMMENTS = re.compile(r'"[^"\n]*"|\(\*|/\*|//')
_OUTSIDE_CODE = re.compile(r'"[^"\n]*"|\(\*.*?(?:\*\)|\Z)|/\*.*?(?:\*/|\Z)|//[^\n]*|[{}]', re.S)
_IN_CODE = re.compile(r"/\*.*?(?:\*/|\Z)|//[^\n]*|[{}]", re.DOTALL)
_BRACE = re.compile(r"[{}]")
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
    variables: Variables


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
        parameters = tuple(_parameters(listed[1], source, listed.start(1)))
        yield Function(position, heading[2].strip(), parameters, slice(listed.end(), brace.end()))
        position, number = _skip(text, brace.end()), number + 1


def _parameters(text: str, source: Source, offset: int) -> Iterator[Parameter]:
    for part in text.split(","):
        if part.strip() not in ("", "void"):
            try:
                yield _parameter(part)
            except RelmodelError as error:
                raise _moved(error, source, offset) from None
        offset += len(part) + 1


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
            return _Lowered(tuple(lowering.code.instructions), lowering.code.offsets, variables)
        variables.restart()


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
    syntax = Syntax(_register, UNBOUNDED, _value, str, _one_element, _equal_value)
    initial, threads = Initial(frame, syntax), []
    _type_shared_variables(frame, initial, functions, dialect)
    cells: dict[tuple[int | None, object], Address] = {}
    for number, registers in enumerate(initial.thread_registers(len(functions))):
        _, _, parameters, body = functions[number]
        values = dict(registers)
        given = _given_locals(initial, number, values)
        try:
            lowered = _lower(frame.text[body], dialect, parameters, given, number)
        except RelmodelError as error:
            raise _moved(error, frame.source, body.start) from None
        variables = lowered.variables
        for name, final in variables.types.items():
            types = [
                dialect.arithmetic.storage(x) for x in variables.declarations.get(name, [final])
            ]
            if name in values:
                values[name] = _initial_value(frame, values[name], types[0])
            initial.types.setdefault((number, name), _shown_as(types))
        for name in sorted(variables.escaped):
            cells[number, name] = address = local_address(number, name)
            initial.memory[address] = values.get(name, 0)
        values |= {x.name: Address(x.name) for x in parameters}
        offsets = [body.start + offset for offset in lowered.offsets]
        threads.append(Thread(lowered.code, offsets, tuple(values.items())))
    test = assemble(frame, architecture, syntax, initial, threads)
    test.observed = [
        x._replace(thread=None, place=cells[x.thread, x.place]) if x[1:3] in cells else x
        for x in test.observed
    ]
    test.sizes = {}
    return test


def _given_locals(
    initial: Initial, thread: int, values: dict[str, Value]
) -> tuple[tuple[str, CType | None], ...]:
    """Return the locals that the initial state mentions, with the types that it declares."""
    given: dict[str, CType | None] = dict.fromkeys(values)
    for (owner, name), declared in initial.types.items():
        if owner == thread:
            given[name] = (
                Pointer(None) if declared == POINTER else declared if declared.bits else None
            )
    return tuple(given.items())


def _shown_as(types: list[Type]) -> Type:
    """A local that is declared with several types holds a value of one of them."""
    return types[0] if len(set(types)) == 1 else UNBOUNDED


def _type_shared_variables(
    frame: Frame, initial: Initial, functions: list[Function], dialect: Dialect
) -> None:
    """Give a variable that the initial state does not declare the widest type of its parameters."""
    targets: dict[str, list[CType]] = {}
    for function in functions:
        for name, pointer, _ in function.parameters:
            if pointer.target:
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
