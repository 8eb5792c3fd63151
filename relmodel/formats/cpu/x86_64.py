"""x86-64, in AT&T notation."""

from __future__ import annotations

from relmodel.base.errors import InputError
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
from relmodel.formats.litmus.operands import number, split_instruction
from relmodel.program.architecture import Architecture, event_set
from relmodel.program.expressions import Address, Expr, Reg, op
from relmodel.program.instructions import Halt, Operation
from relmodel.program.litmus import Test

ARCHITECTURE = Architecture(
    name="X86_64",
    default_model="tso",
    two_event_updates=True,
    other_accesses=tuple(FLUSHES.values()),
    mixed_sizes=True,
    dartagnan_names=DARTAGNAN_NAMES,
    own_names=NAMES | {"NT": event_set("non-temporal stores")},
)

_WIDTHS = {"q": 64, "l": 32, "w": 16, "b": 8}
_SPELLINGS = [
    *((f"r{x}x", f"e{x}x", f"{x}x", f"{x}l") for x in "abcd"),
    *((f"r{x}", f"e{x}", x, f"{x}l") for x in ("si", "di", "bp", "sp")),
    *((f"r{n}", f"r{n}d", f"r{n}w", f"r{n}b") for n in range(8, 16)),
]
_REGISTERS = {
    name: Register(names[0], bits)
    for names in _SPELLINGS
    for name, bits in zip(names, _WIDTHS.values(), strict=True)
} | {f"{x}h": Register(f"r{x}x", 8, 8) for x in "abcd"}


def _register_name(word: str) -> str | None:
    """In a state, a 32-bit name stands for its register, whose value is an int by default."""
    if word.lower() in ("rip", "cs"):
        return word.lower()
    register = _REGISTERS.get(word.lower().removeprefix("%"))
    return register.name if register and register.bits >= 32 else None


def _register(text: str) -> Register:
    register = _REGISTERS.get(text.strip().lower().removeprefix("%"))
    if register is None:
        raise InputError(f"'{text}' is not a register")
    return register


def _operand(text: str) -> Operand:
    if text.startswith("%"):
        return _register(text)
    if (value := integer(text.removeprefix("$"))) is not None:
        return value
    parts = split_address(text)
    if not parts:
        raise InputError(f"expected %register, $number or (location), found '{text}'")
    displacement, inside = parts
    base, *index = (part.strip() for part in inside.split(","))
    address: Expr | None = Reg(_register(base).name) if base.startswith("%") else read_value(base)
    if not isinstance(address, Reg | Address) or len(index) > 2:
        raise InputError(f"expected an address such as (x) or 8(%rax,%rbx,4), found '{text}'")
    if index:
        scale = number(index[1]) if index[1:] else 1
        address = op("+", address, op("*", Reg(_register(index[0]).name), scale))
    return Memory(op("+", address, displacement))


def _lower(text: str) -> list[Operation]:
    locked = text.lower().startswith("lock ")
    mnemonic, operands = split_instruction(text[5:] if locked else text)
    if not locked and (operations := without_data(mnemonic, operands)) is not None:
        return operations
    bits = 8 if mnemonic.startswith("set") else None
    if mnemonic not in MNEMONICS and mnemonic[:-1] in MNEMONICS and mnemonic[-1] in _WIDTHS:
        mnemonic, bits = mnemonic[:-1], _WIDTHS[mnemonic[-1]]
    decoded = [_operand(operand) for operand in operands[::-1] if mnemonic in MNEMONICS]
    bits = bits or next((x.bits for x in decoded if isinstance(x, Register)), 64)
    return Lowering(bits, locked, "rax").lower(mnemonic, decoded)


def _lower_function(text: str) -> list[Operation]:
    """Under herd7's variant telechat, a thread is a compiled function."""
    return [Halt()] if text.lower() in ("ret", "retq") else _lower(text)


_SYNTAX = Syntax(_register_name, rank=lambda name: ([*_REGISTERS, name].index(name), name))


def parse(source: Source, options: Options) -> list[Test]:
    frame = read_locked_frame(source)
    is_compiled = "telechat" in frame.variants or "telechat" in options.variants
    return [read_test(frame, ARCHITECTURE, _SYNTAX, _lower_function if is_compiled else _lower)]
