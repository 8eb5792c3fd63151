"""BPF, in the C-like notation of LLVM and the kernel's verifier."""

from __future__ import annotations

import re
from collections.abc import Callable

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.source import Source
from relmodel.formats import Options
from relmodel.formats.litmus.columns import read_test
from relmodel.formats.litmus.frame import read_frame
from relmodel.formats.litmus.operands import number
from relmodel.formats.litmus.registers import Registers, depending_on
from relmodel.formats.widths import (
    LOADED,
    extended,
    shift,
    store_low,
)
from relmodel.program.architecture import Architecture, event_set
from relmodel.program.expressions import Expr, op, signed, unsigned
from relmodel.program.instructions import (
    BRANCH,
    Assume,
    Either,
    Jump,
    Link,
    Operation,
    load,
    update,
)
from relmodel.program.litmus import Test

ARCHITECTURE = Architecture(
    name="BPF",
    default_model="ebpf",
    # Published tests use u64 atomics on an int, and index past it, as herd7 lets them.
    confined_accesses=True,
    own_names={
        "X": event_set("atomic updates: one event in R and W, or the two of a successful cmpxchg"),
        "SC": event_set("the events in X whose instruction returns a value"),
        "AQ": event_set("load_acquire"),
        "RL": event_set("store_release"),
    },
)

_REGISTERS = Registers([*(f"r{i}" for i in range(10)), "fp"], {"r10": "fp"})
_read = _REGISTERS.read
#: Stands for the `|` of `|=` while the rows are split into columns.
_OR = "\N{BROKEN BAR}"
_ATOMIC = {"add": "+", "and": "&", "or": "|", "xor": "^"}

#: The parts of instructions. They match text without spaces.
_PARTS = {
    "REG": r"(%?\w+?)",
    "ANY": r"([-+%]?\w+)",
    "TYPE": r"\(([us](?:8|16|32|64))\*\)",
    "PLACE": r"(%?\w+(?:[-+]\w+)?)",
    "WIDTH": r"(?:_|32_|_32_)(32|64)",
}
Form = Callable[..., list[Operation]]
_FORMS: list[tuple[re.Pattern[str], Form]] = []
_JUMP = re.compile(
    r"(?:if\s+(%?\w+?)\s*(s?[<>]=?|[=!]=)\s*([-+%]?\s*\w+)\s+)?goto\s+(\S+)", re.IGNORECASE
)


def _form(pattern: str) -> Callable[[Form], Form]:
    """Register the function that lowers the instructions of a pattern, given its groups."""

    def register(lower: Form) -> Form:
        expanded = re.sub("|".join(_PARTS), lambda part: _PARTS[part[0]], pattern)
        _FORMS.append((re.compile(expanded, re.IGNORECASE), lower))
        return lower

    return register


def _operand(word: str) -> Expr:
    return signed(number(word), 64) if word[0] in "+-0123456789" else _read(word)


def _address(place: str) -> Expr:
    base, *offset = re.split("(?=[-+])", place)
    distance = number(offset[0]) if offset else 0
    return op("+", _read(base), distance) if distance else _read(base)


def _loaded(register: str, bits: int, *, extend: bool = False) -> Operation:
    return _REGISTERS.write(register, extended(LOADED, bits // 8, extend or bits == 64))


@_form(r"REG=\*TYPE\(PLACE\)")
def _load(register: str, type_: str, place: str, *tags: str) -> list[Operation]:
    bits = int(type_[1:])
    read = load(LOADED.name, _address(place), bits // 8, tags)
    return [read, _loaded(register, bits, extend=type_[0] in "sS")]


@_form(r"\*TYPE\(PLACE\)=ANY")
def _store(type_: str, place: str, value: str, *tags: str) -> list[Operation]:
    bits = int(type_[1:])
    return [store_low(_address(place), _operand(value), bits // 8, tags)]


@_form(r"REG=load_acquire\(TYPE\(PLACE\)\)")
def _load_acquire(register: str, type_: str, place: str) -> list[Operation]:
    return _load(register, type_, place, "AQ")


@_form(r"store_release\(TYPE\(PLACE\),REG\)")
def _store_release(type_: str, place: str, value: str) -> list[Operation]:
    return _store(type_, place, value, "RL")


@_form("REG=ANY")
def _move(register: str, value: str) -> list[Operation]:
    return [_REGISTERS.write(register, _operand(value))]


@_form(r"REG([-+*/%&|^]|<<|s?>>)=ANY")
def _arithmetic(register: str, operator: str, operand: str) -> list[Operation]:
    a: Expr = _read(register)
    b = _operand(operand)
    if operator in ("/", "%"):
        # Division is unsigned. By 0, it gives 0 and leaves the remainder as it was.
        result = op(operator, unsigned(a, 64), unsigned(b, 64))
        result = op("if", b, result, 0 if operator == "/" else a)
    elif operator[-1] in "<>":
        result = shift(operator[-2:], unsigned if operator == ">>" else signed)(a, b, 64)
    else:
        result = op(operator, a, b)
    return [_REGISTERS.write(register, signed(result, 64))]


def _update(place: str, bits: int, operator: str | None, operand: str, *tags: str) -> Operation:
    new = op(operator, LOADED, _read(operand)) if operator else _read(operand)
    # herd7 takes every input of an event that reads to be an address dependency.
    address = depending_on(_address(place), _read(operand))
    return update(LOADED.name, address, unsigned(new, bits), bits // 8, ["X", *tags])


@_form(r"lock\*TYPE\(PLACE\)([+&|^])=REG")
def _locked(type_: str, place: str, operator: str, operand: str) -> list[Operation]:
    return [_update(place, int(type_[1:]), operator, operand)]


# These two have one register for the operand and the result. herd7 takes the operand's.
@_form(r"REG=atomic_fetch_(add|and|or|xor)\(TYPE\(PLACE\),REG\)")
def _fetch(register: str, name: str, type_: str, place: str, operand: str) -> list[Operation]:
    _REGISTERS.name(register)
    bits = int(type_[1:])
    return [_update(place, bits, _ATOMIC[name.lower()], operand, "SC"), _loaded(operand, bits)]


@_form(r"REG=xchgWIDTH\(PLACE,REG\)")
def _exchange(register: str, width: str, place: str, operand: str) -> list[Operation]:
    _REGISTERS.name(register)
    return [_update(place, int(width), None, operand, "SC"), _loaded(operand, int(width))]


@_form(r"REG=cmpxchgWIDTH\(PLACE,REG,REG\)")
def _compare_exchange(
    register: str, width: str, place: str, expected: str, new: str
) -> list[Operation]:
    if {_REGISTERS.name(register), _REGISTERS.name(expected)} != {"r0"}:
        raise InputError("cmpxchg compares with r0, and leaves its result there")
    bits, address, tags = int(width), _address(place), ("X", "SC")
    equal = op("==", unsigned(LOADED, bits), unsigned(_read(expected), bits))
    success = (
        load(LOADED.name, address, bits // 8, tags)._replace(name="read"),
        Assume(equal),
        store_low(address, _read(new), bits // 8, tags)._replace(name="write"),
        Link("iico_ctrl", "read", "write"),
    )
    failure = (load(LOADED.name, address, bits // 8), Assume(op("not", equal)))
    return [Either((success, failure)), _loaded(register, bits)]


def _jump(first: str | None, comparison: str, second: str, label: str) -> list[Operation]:
    if first is None:
        return [Jump(label)]
    pair = [_read(first), _operand(second.replace(" ", ""))]
    if comparison[0] in "<>":
        pair = [unsigned(value, 64) for value in pair]
    else:
        pair = [signed(value, 64) for value in pair]
    name = comparison.lstrip("sS")
    if ">" in name:
        name, pair = name.replace(">", "<"), pair[::-1]
    return [Jump(label, op(name, *pair), BRANCH)]


def _lower(text: str) -> list[Operation]:
    if jump := _JUMP.fullmatch(text):
        return _jump(*jump.groups())
    compact = text.replace(_OR, "|").replace(" ", "")
    for pattern, lower in _FORMS:
        if match := pattern.fullmatch(compact):
            return lower(*match.groups())
    raise UnsupportedError(f"unknown instruction '{text[:60].replace(_OR, '|')}'")


def parse(source: Source, _: Options) -> list[Test]:
    frame = read_frame(source)
    frame = frame._replace(text=frame.text.replace("|=", f"{_OR}="))
    return [read_test(frame, ARCHITECTURE, _REGISTERS.syntax, _lower)]
