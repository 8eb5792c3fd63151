"""Registers, immediates, shifts and addresses."""

from __future__ import annotations

import re
from typing import NamedTuple

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.formats.litmus.operands import number
from relmodel.formats.widths import (
    BYTES,
    extended,
)
from relmodel.program.expressions import Expr, Reg, op, signed, unsigned
from relmodel.program.instructions import Assign

_ZERO = "XZR"
VECTOR = re.compile(r"\{.*|(?:[vqdshbzp][0-9]{1,2}|za[0-9]*[hv]?)(?:[./\[].*)?", re.IGNORECASE)
_SYMBOLIC = re.compile(r"([wx]?)%(\w+)", re.IGNORECASE)
_MODIFIER = re.compile(r"(lsl|lsr|asr|ror|[su]xt[bhwx]) ?(.*)", re.IGNORECASE)
_BRACKETS = re.compile(r"\[(.*)\] ?(!?)")


class Register(NamedTuple):
    """A view of the low `bits` of a register, which is kept under its 64-bit name."""

    name: str
    bits: int

    @property
    def is_zero(self) -> bool:
        return self.name == _ZERO

    @property
    def value(self) -> Expr:
        """The contents, as an unsigned number."""
        return 0 if self.is_zero else unsigned(Reg(self.name), self.bits)

    def set(self, value: Expr, picked_by: Expr | None = None) -> Assign:
        """Writing a W register clears the upper half."""
        name = "%discarded" if self.is_zero else self.name
        return Assign(name, unsigned(value, self.bits), picked_by=picked_by)


_REGISTERS = {
    **{
        f"{view}{suffix}": Register(f"X{suffix}", bits)
        for view, bits in (("W", 32), ("X", 64))
        for suffix in (*range(31), "ZR")
    },
    "SP": Register("SP", 64),
    "WSP": Register("SP", 32),
    "FP": Register("X29", 64),
    "LR": Register("X30", 64),
}


def find_register(word: str) -> Register | None:
    if found := _REGISTERS.get(word.upper()):
        return found
    if match := _SYMBOLIC.fullmatch(word):
        # The instruction language keeps a leading % for temporaries.
        return Register(f"${match[2]}", 8 * BYTES[match[1].lower() or "x"])
    if VECTOR.fullmatch(word):
        feature = "scalable vectors" if word.lstrip("{ ")[:1] in "zZpP" else "a vector here"
        raise UnsupportedError(f"{feature} ({word})")
    if re.fullmatch(r"[cC][0-9]{1,2}", word):
        raise UnsupportedError(f"Morello capabilities ({word})")
    return None


def register(word: str, bits: int | None = None) -> Register:
    """Return a register, which must have `bits` if they are given."""
    found = find_register(word)
    if found is None:
        raise InputError(f"'{word}' is not a register")
    if bits and found.bits != bits:
        raise InputError(f"expected {'a W' if bits == 32 else 'an X'} register, found '{word}'")
    return found


def registers(words: list[str]) -> list[Register]:
    """Return registers that must all have one width."""
    first = register(words[0])
    return [first, *(register(word, first.bits) for word in words[1:])]


def immediate(text: str, below: int | None = None) -> int:
    value = number(text.removeprefix("#"))
    if below is not None and not 0 <= value < below:
        raise InputError(f"expected a number from 0 to {below - 1}, found '{text}'")
    return value


def is_immediate(text: str) -> bool:
    return text[:1] in "#+-0123456789"


def shifted(kind: str, value: Expr, amount: Expr, bits: int) -> Expr:
    """Shift or rotate an unsigned value. The result may need cutting to `bits`."""
    if amount == 0:
        return value
    if kind == "ror":
        return op("|", op(">>", value, amount), op("<<", value, op("-", bits, amount)))
    if kind == "lsl":
        return op("<<", value, amount)
    return op(">>", signed(value, bits) if kind == "asr" else value, amount)


def with_extension(kind: str, value: Expr) -> Expr:
    """Apply an extension such as sxtw."""
    return extended(value, BYTES[kind[-1]], sign=kind[0] == "s")


def flexible(operands: list[str], bits: int) -> Expr:
    """Return a register or an immediate, with the shift or extension that may follow it."""
    if len(operands) not in (1, 2):
        raise InputError("expected a register or an immediate, and at most one shift after it")
    kind, amount = "lsl", 0
    if operands[1:]:
        match = _MODIFIER.fullmatch(operands[1])
        if not match or not (match[2] or "xt" in match[1].lower()):
            raise InputError(f"expected a shift such as LSL #2 or SXTW, found '{operands[1]}'")
        kind, amount = match[1].lower(), immediate(match[2] or "0", bits)
    value = immediate(operands[0]) if is_immediate(operands[0]) else register(operands[0]).value
    if "xt" in kind:
        kind, value = "lsl", with_extension(kind, value)
    return unsigned(shifted(kind, value, amount, bits), bits)


ADDRESS = Reg("%address")


def address(operands: list[str]) -> tuple[Assign, list[Assign]]:
    """Return the operation that computes ADDRESS, and any update of the base register."""
    match = _BRACKETS.fullmatch(operands[0]) if len(operands) in (1, 2) else None
    if not match:
        raise InputError(f"expected an address such as [X1], found '{','.join(operands)}'")
    first, *index = (part.strip() for part in match[1].split(","))
    base = register(first, 64)
    place = op("+", base.value, flexible(index, 64)) if index else base.value
    compute = Assign(ADDRESS.name, place, "ADDR")
    if operands[1:]:
        if index or match[2]:
            raise InputError("a post-indexed address takes no offset inside the brackets")
        return compute, [base.set(op("+", ADDRESS, immediate(operands[1])))]
    return compute, [base.set(ADDRESS)] if match[2] else []


def element(index: int, bits: int) -> Expr:
    """Return the address of the first or second access of an instruction."""
    return op("+", ADDRESS, bits // 8) if index else ADDRESS
