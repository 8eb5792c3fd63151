"""32-bit x86, in Intel notation."""

from __future__ import annotations

import re

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.source import Source
from relmodel.base.tokens import integer
from relmodel.formats import Options
from relmodel.formats.cpu.intel import (
    DARTAGNAN_NAMES,
    FLUSHES,
    MNEMONICS,
    NAMES,
    Lowering,
    Memory,
    Operand,
    Register,
    read_locked_frame,
    split_address,
    without_data,
)
from relmodel.formats.litmus.columns import read_test
from relmodel.formats.litmus.initial import Syntax, read_value
from relmodel.formats.litmus.operands import split_instruction
from relmodel.program.architecture import Architecture
from relmodel.program.expressions import Address, Reg, op
from relmodel.program.instructions import Operation
from relmodel.program.litmus import Test

ARCHITECTURE = Architecture(
    name="X86",
    default_model="tso",
    own_names=NAMES,
    dartagnan_names=DARTAGNAN_NAMES,
    two_event_updates=True,
    other_accesses=tuple(FLUSHES.values()),
)

_REGISTERS = ("EAX", "EBX", "ECX", "EDX", "ESI", "EDI", "EBP", "ESP")
_BASE_AND_OFFSET = re.compile(r"(%?[\w.]+)\s*([-+]\s*\w+)?")


def _register_name(word: str) -> str | None:
    if word.startswith("%") and word[1:]:
        return word[1:]
    return word.upper() if word.upper() in _REGISTERS else None


def _operand(text: str) -> Operand:
    if name := _register_name(text):
        return Register(name, 32)
    if (value := integer(text.removeprefix("$"))) is not None:
        return value
    displacement, inside = split_address(text) or (0, "")
    if match := _BASE_AND_OFFSET.fullmatch(inside):
        register, offset = _register_name(match[1]), integer((match[2] or "0").replace(" ", ""))
        base = Reg(register) if register else read_value(match[1])
        if offset is not None and isinstance(base, Reg | Address):
            return Memory(op("+", base, displacement + offset))
    raise InputError(f"expected a register, $number or [location], found '{text}'")


def _lower(text: str) -> list[Operation]:
    locked = text.lower().startswith("lock ")
    mnemonic, operands = split_instruction(text[5:] if locked else text)
    if not locked and (operations := without_data(mnemonic, operands)) is not None:
        return operations
    if mnemonic.removesuffix("l") in MNEMONICS and mnemonic not in MNEMONICS:
        mnemonic = mnemonic[:-1]
    if mnemonic == "movnti":
        raise UnsupportedError("non-temporal stores on X86, which has no set NT; use X86_64")
    decoded = list(map(_operand, operands)) if mnemonic in MNEMONICS else []
    return Lowering(32, locked, "EAX").lower(mnemonic, decoded)


_SYNTAX = Syntax(_register_name, rank=lambda name: ((*_REGISTERS, name).index(name), name))


def parse(source: Source, _: Options) -> list[Test]:
    return [read_test(read_locked_frame(source), ARCHITECTURE, _SYNTAX, _lower)]
