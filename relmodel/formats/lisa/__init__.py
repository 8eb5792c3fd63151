"""LISA: instructions of no particular machine, with the annotations that a bell file declares."""

from __future__ import annotations

import re
from functools import partial

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.memos import memo
from relmodel.base.source import Source
from relmodel.base.tokens import integer
from relmodel.cat.library import Library
from relmodel.formats import Options
from relmodel.formats.lisa.bell import Bell, read_bell
from relmodel.formats.lisa.topology import START, Topology
from relmodel.formats.litmus.columns import Lower, read_test
from relmodel.formats.litmus.frame import read_frame
from relmodel.formats.litmus.initial import Syntax
from relmodel.formats.litmus.operands import exactly, unknown_instruction
from relmodel.formats.litmus.registers import symbolic_register
from relmodel.program.architecture import Architecture, event_set
from relmodel.program.expressions import Address, Expr, Reg, op, signed, substitute
from relmodel.program.instructions import BRANCH, Assign, Jump, Link, Operation, fence, load, store
from relmodel.program.litmus import Test

ARCHITECTURE = Architecture(
    name="LISA",
    default_model="sc",
    own_names={
        "X": event_set("the read and the write of each rmw"),
        "RMW": event_set("another name for X", "X"),
        "Ftotal": event_set("fences without sets of labels: all of F", "F"),
    },
)

#: Each mnemonic's kind in a bell file.
_KINDS = {"r": "R", "w": "W", "f": "F", "rmw": "RMW", "b": "B"}
_OPERATORS = {"add": "+", "and": "&", "xor": "^", "eq": "==", "ne": "!=", "neq": "!="}
_INSTRUCTION = re.compile(r"(\w*)\s*(?:\[([^\]]*)\])?(.*)")
_OPERAND = re.compile(r"\([^()]*\)|[^\s()]+|\S")
_VARIABLE = re.compile(r"[A-Za-z_]\w*").fullmatch
_REGISTER = re.compile(r"r[0-9]+").fullmatch
_READ = Reg("%value")


def _register_name(word: str) -> str | None:
    return word if _REGISTER(word) else symbolic_register(word)


def _register(word: str) -> Reg:
    name = _register_name(word)
    if name is None:
        raise InputError(f"expected a register such as r1, found '{word[:40]}'")
    return Reg(name)


def _value(word: str) -> Expr:
    if name := _register_name(word):
        return Reg(name)
    if (constant := integer(word)) is not None:
        return constant
    if not _VARIABLE(word):
        raise InputError(f"expected a register, a number or a location, found '{word[:40]}'")
    return Address(word)


def _address(word: str) -> Expr:
    base, plus, offset = word.partition("+")
    return op("+", _value(base), _value(offset)) if plus else _value(base)


def _operation(text: str, standing_for: dict[Expr, Expr]) -> Expr:
    def operand(word: str) -> Expr:
        return substitute(_value(word), standing_for)

    if not text.startswith("("):
        return operand(text)
    name, *words = text[1:-1].split() or [""]
    if name.lower() not in _OPERATORS:
        raise unknown_instruction(name, _OPERATORS)
    return signed(op(_OPERATORS[name.lower()], *map(operand, exactly(2, words))), 64)


def _lower(bell: Bell | None, text: str) -> list[Operation]:
    match = _INSTRUCTION.fullmatch(text)
    assert match
    mnemonic, operands = match[1].lower(), _OPERAND.findall(re.sub(r" ?\+ ?", "+", match[3]))
    if mnemonic == "mov" and match[2] is None:
        register, value = exactly(2, operands)
        return [Assign(_register(register).name, _operation(value, {}))]
    if mnemonic not in _KINDS:
        raise unknown_instruction(mnemonic or text[:40], [*_KINDS, "mov"])
    given = (match[2] or "").replace(",", " ").split()
    tags = [f"'{tag}" for tag in (bell.checked(_KINDS[mnemonic], given) if bell else given)]
    if mnemonic == "r":
        register, address = exactly(2, operands)
        return [load(_register(register).name, _address(address), tags=tags)]
    if mnemonic == "w":
        address, value = exactly(2, operands)
        return [store(_address(address), _value(value), tags=tags)]
    if mnemonic == "rmw":
        return _update(operands, [*tags, "X"])
    if mnemonic == "f":
        if "{" in match[3]:
            raise UnsupportedError("a fence between sets of labels")
        exactly(0, operands)
        return [fence(*tags)]
    if len(operands) == 1:
        return [Jump(operands[0])]
    register, label = exactly(2, operands)
    return [Jump(label, _register(register), BRANCH)]


def _update(operands: list[str], tags: list[str]) -> list[Operation]:
    """In the operation, the result's register stands for the value read."""
    register, operation, place = exactly(3, operands)
    result, address = _register(register), _address(place)
    return [
        load(_READ.name, address, tags=tags)._replace(name="read"),
        store(address, _operation(operation, {result: _READ}), tags=tags)._replace(name="write"),
        Link("iico_ctrl", "read", "write"),
        Assign(result.name, _READ),
    ]


@memo(16)
def _dialect(source: Source | None, library: Library | None) -> tuple[Bell | None, Lower]:
    bell = read_bell(source, library or Library(), ARCHITECTURE.names) if source else None
    return bell, partial(_lower, bell)


_SYNTAX = Syntax(_register_name)


def parse(source: Source, options: Options) -> list[Test]:
    bell, lower = _dialect(options.bell, options.library)
    frame = read_frame(source)
    found = START.search(frame.text, frame.code.start, frame.code.stop)
    end = found.start() if found else frame.code.stop
    code = frame._replace(code=slice(frame.code.start, end))
    test = read_test(code, ARCHITECTURE, _SYNTAX, lower)
    topology = Topology(frame, end, len(test.threads), bell)
    test.threads = [
        thread._replace(scopes=topology.scopes.get(i, ())) for i, thread in enumerate(test.threads)
    ]
    test.regions = topology.regions
    return [test]
