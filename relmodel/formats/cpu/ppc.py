"""Power (64-bit)."""

from __future__ import annotations

import re
from collections.abc import Callable

from relmodel.base.errors import InputError
from relmodel.base.source import Source
from relmodel.formats import Options
from relmodel.formats.cpu.doublewords import with_whole_loads
from relmodel.formats.cpu.jumps import jump_through, read_value_or_label, with_jumps
from relmodel.formats.cpu.reservations import load_exclusive, store_exclusive
from relmodel.formats.litmus.columns import read_test
from relmodel.formats.litmus.frame import read_frame
from relmodel.formats.litmus.operands import (
    exactly,
    number,
    split_displaced,
    split_instruction,
    unknown_instruction,
)
from relmodel.formats.litmus.registers import Registers
from relmodel.formats.widths import BYTES, LOADED, extended, store_low
from relmodel.program.architecture import Architecture, event_set
from relmodel.program.dartagnan import renamed
from relmodel.program.expressions import Expr, Reg, op, signed, unsigned
from relmodel.program.instructions import BRANCH, Assign, Jump, Operation, fence, load
from relmodel.program.litmus import Test

ARCHITECTURE = Architecture(
    name="PPC",
    default_model="power",
    two_event_updates=True,
    mixed_sizes=True,
    bytewise_if_misaligned=True,
    dartagnan_names=renamed(["SYNC", "LWSYNC", "ISYNC"]),
    own_names={
        "SYNC": event_set("sync, also written hwsync"),
        "LWSYNC": event_set("lwsync"),
        "EIEIO": event_set("eieio"),
        "ISYNC": event_set("isync"),
        "EX": event_set("load-and-reserve and successful store-conditional accesses"),
        "X": event_set("atomic updates in one instruction: none", "{}"),
    },
)

_REGISTERS = Registers([*(f"r{i}" for i in range(32)), "lr"])
_read = _REGISTERS.read
_FENCES = {x: x.upper() for x in ("sync", "lwsync", "eieio", "isync")} | {"hwsync": "SYNC"}
_ACCESS = re.compile(r"(?P<kind>l[bhw]z|l[hw]a|ld|st[bhwd])(?P<update>u?)(?P<indexed>x?)")
_EXCLUSIVE = re.compile(r"l([bhwd])arx|st([bhwd])cx\.")
_COMPARE = re.compile(r"cmp(l?)([wd])(i?)")
_FIELD = re.compile(r"(?:cr)?([0-7])", re.IGNORECASE)
#: The bit of a condition field that a branch tests, and whether it must be set.
_BRANCHES = {
    **{f"b{bit}": (bit, True) for bit in ("lt", "gt", "eq")},
    **dict.fromkeys(("bge", "bnl"), ("lt", False)),
    **dict.fromkeys(("ble", "bng"), ("gt", False)),
    "bne": ("eq", False),
}


def _mask(first: int, last: int) -> int:
    """Return ones from bit `first` round to bit `last`, where bit 0 is the highest of 64."""
    from_first, after_last = (1 << 64 - first) - 1, (1 << 63 - last) - 1
    return from_first & ~after_last if first <= last else from_first | ~after_last


def _rotated_word(value: Expr, count: int) -> Expr:
    word = unsigned(value, 32)
    word = unsigned(op("|", op("<<", word, count), op(">>", word, 32 - count)), 32)
    return op("|", op("<<", word, 32), word)


#: Instructions on registers alone.
_UNARY: dict[str, Callable[[Expr], Expr]] = {
    "mr": lambda a: a,
    "neg": lambda a: op("-", 0, a),
    "not": lambda a: op("^", a, -1),
    "extsb": lambda a: signed(a, 8),
    "extsh": lambda a: signed(a, 16),
    "extsw": lambda a: signed(a, 32),
}
_BINARY: dict[str, Callable[[Expr, Expr], Expr]] = {
    "add": lambda a, b: op("+", a, b),
    "sub": lambda a, b: op("-", a, b),
    "subf": lambda a, b: op("-", b, a),
    "and": lambda a, b: op("&", a, b),
    "or": lambda a, b: op("|", a, b),
    "xor": lambda a, b: op("^", a, b),
    "nor": lambda a, b: op("^", op("|", a, b), -1),
    "mulld": lambda a, b: op("*", a, b),
    "divd": lambda a, b: op("/", signed(a, 64), signed(b, 64)),
    "mullw": lambda a, b: op("*", signed(a, 32), signed(b, 32)),
    "divw": lambda a, b: op("/", signed(a, 32), signed(b, 32)),
    "slw": lambda a, b: unsigned(op("<<", a, op("&", b, 63)), 32),
    "srw": lambda a, b: op(">>", unsigned(a, 32), op("&", b, 63)),
    "sraw": lambda a, b: op(">>", signed(a, 32), op("&", b, 63)),
}
#: For an instruction with a constant, its form with two registers.
_IMMEDIATE = {
    "addi": "add", "subi": "sub", "andi": "and", "ori": "or", "xori": "xor", "mulli": "mulld",
    "slwi": "slw", "srwi": "srw", "srawi": "sraw",
}  # fmt: skip


def _read_or_zero(word: str) -> Expr:
    """In some operands r0 stands for the number 0."""
    return 0 if word.lower() in ("0", "r0") else _read(word)


def _bit_number(word: str, bits: int) -> int:
    if not 0 <= (value := number(word)) < bits:
        raise InputError(f"expected a number from 0 to {bits - 1}, found {value}")
    return value


def _field(operands: list[str], others: int) -> tuple[str, list[str]]:
    """Split off the optional first operand that names a condition field."""
    if len(operands) == others + 1 and (field := _FIELD.fullmatch(operands[0])):
        return f"cr{field[1]}", operands[1:]
    return "cr0", exactly(others, operands)


def _compare(field: str, a: Expr, b: Expr) -> list[Assign]:
    bits = {"lt": op("<", a, b), "gt": op("<", b, a), "eq": op("==", a, b)}
    return [Assign(f"{field}.{name}", value) for name, value in bits.items()]


def _lower(text: str) -> list[Operation]:
    mnemonic, operands = split_instruction(text)
    if access := _ACCESS.fullmatch(mnemonic):
        return _access(access, operands)
    if mnemonic in _FENCES:
        exactly(0, operands)
        return [fence(_FENCES[mnemonic])]
    if mnemonic in ("nop", "dcbf"):
        exactly(0 if mnemonic == "nop" else 2, operands)
        return []
    if exclusive := _EXCLUSIVE.fullmatch(mnemonic):
        return _exclusive(exclusive, operands)
    if mnemonic == "b":
        return [Jump(exactly(1, operands)[0])]
    if mnemonic == "blr":
        exactly(0, operands)
        return jump_through(Reg("lr"), is_link=True)
    if branch := _BRANCHES.get(mnemonic.rstrip("+-")):
        field, (label,) = _field(operands, 1)
        bit = Reg(f"{field}.{branch[0]}")
        return [Jump(label, bit if branch[1] else op("not", bit), BRANCH)]
    if compare := _COMPARE.fullmatch(mnemonic):
        field, (first, second) = _field(operands, 2)
        extend, bits = unsigned if compare[1] else signed, 8 * BYTES[compare[2]]
        other = number(second) if compare[3] else _read(second)
        return [*_compare(field, extend(_read(first), bits), extend(other, bits))]
    value = signed(_computed(mnemonic.removesuffix("."), operands), 64)
    flags = _compare("cr0", value, 0) if mnemonic.endswith(".") else []
    return [*flags, _REGISTERS.write(operands[0], value)]


def _computed(name: str, operands: list[str]) -> Expr:
    if name in ("li", "lis"):
        constant = number(exactly(2, operands)[1])
        return constant if name == "li" else signed(constant << 16, 32)
    if name in _UNARY:
        return _UNARY[name](_read(exactly(2, operands)[1]))
    if name in _BINARY:
        return _BINARY[name](*map(_read, exactly(3, operands)[1:]))
    if (unshifted := name.removesuffix("s")) in _IMMEDIATE:
        _, first, second = exactly(3, operands)
        adds = unshifted in ("addi", "subi")
        other: Expr = number(second)
        if name != unshifted:
            other = (signed if adds else unsigned)(number(second) << 16, 32)
        return _BINARY[_IMMEDIATE[unshifted]]((_read_or_zero if adds else _read)(first), other)
    if name == "clrldi":
        _, first, second = exactly(3, operands)
        return op("&", _read(first), signed(_mask(_bit_number(second, 64), 63), 64))
    if name in ("rlwinm", "rlwimi"):
        count, start, end = (_bit_number(word, 32) for word in exactly(5, operands)[2:])
        mask = _mask(start + 32, end + 32)
        value = op("&", _rotated_word(_read(operands[1]), count), mask)
        return value if name == "rlwinm" else op("|", value, op("&", _read(operands[0]), ~mask))
    known = [*_UNARY, *_BINARY, *_IMMEDIATE, *_FENCES, *_BRANCHES]
    raise unknown_instruction(name, [*known, "lwz", "stw", "lwarx", "stwcx.", "cmpw", "cmpwi"])


def _indexed(operands: list[str]) -> Expr:
    _, base, index = exactly(3, operands)
    return op("+", _read_or_zero(base), _read(index))


def _displaced(operands: list[str]) -> tuple[str, Expr]:
    """Return the base register and the address of `d(rA)`, or of herd7's `d,rA`."""
    if len(operands) == 3:
        displacement, base = number(operands[1] or "0"), operands[2]
    else:
        displacement, base = split_displaced(exactly(2, operands)[1], "0(r2)")
    return base, op("+", _read(base), displacement) if displacement else _read(base)


def _access(access: re.Match[str], operands: list[str]) -> list[Operation]:
    kind = access["kind"]
    if access["indexed"]:
        address, base = _indexed(operands), operands[1]
    else:
        base, address = _displaced(operands)
    moved = [_REGISTERS.write(base, address)] if access["update"] else []
    if kind.startswith("st"):
        return [store_low(address, _read(operands[0]), BYTES[kind[2]]), *moved]
    size = BYTES[kind[1]]
    value = extended(LOADED, size, sign=kind[-1] != "z")
    return [load(LOADED.name, address, size), *moved, _REGISTERS.write(operands[0], value)]


def _exclusive(access: re.Match[str], operands: list[str]) -> list[Operation]:
    address, size = _indexed(operands), BYTES[access[1] or access[2]]
    if access[1]:
        value = extended(LOADED, size, sign=size == 8)
        return [*load_exclusive(LOADED.name, address, size), _REGISTERS.write(operands[0], value)]
    return store_exclusive(store_low(address, _read(operands[0]), size), _report)


def _report(failed: Expr) -> list[Assign]:
    zero = op("*", failed, 0)
    return [Assign("cr0.lt", zero), Assign("cr0.gt", zero), Assign("cr0.eq", op("not", failed))]


_SYNTAX = _REGISTERS.syntax._replace(value=read_value_or_label)


def parse(source: Source, options: Options) -> list[Test]:
    lay_out = with_whole_loads(with_jumps(options))
    return [read_test(read_frame(source), ARCHITECTURE, _SYNTAX, _lower, lay_out)]
