"""The operands and instructions that Dartagnan's PTX and Vulkan syntaxes share."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable

from relmodel.base.errors import InputError, UnsupportedError, suggestion
from relmodel.base.tokens import integer
from relmodel.formats.litmus.operands import exactly, unknown_instruction
from relmodel.program.expressions import Address, Expr, Reg, op
from relmodel.program.instructions import Assign, Emit, If, Jump, Operation, load, store

ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|", "xor": "^"}
#: The comparison, and whether its operands are swapped.
_BRANCHES = {
    "beq": ("==", False), "bne": ("!=", False), "blt": ("<", False),
    "ble": ("<=", False), "bgt": ("<", True), "bge": ("<=", True),
}  # fmt: skip
_REGISTER = re.compile(r"[rR]0*([0-9]{1,9})")
_LOCATION = re.compile(r"(\[\s*)?([A-Za-z_]\w*)(?(1)\s*\])", re.ASCII)


def register_name(word: str) -> str | None:
    match = _REGISTER.fullmatch(word)
    return f"r{match[1]}" if match else None


def register(word: str) -> str:
    if name := register_name(word):
        return name
    raise InputError(f"expected a register such as r0, found '{word[:40]}'")


def value(word: str) -> Expr:
    if name := register_name(word):
        return Reg(name)
    if (number := integer(word)) is None:
        raise InputError(f"expected a number or a register, found '{word[:40]}'")
    return number


def location(word: str) -> str:
    match = _LOCATION.fullmatch(word)
    if not match:
        raise InputError(f"expected a location's name, found '{word[:40]}'")
    if register_name(match[2]):
        raise UnsupportedError("an address in a register")
    return match[2]


class Modifiers:
    """The words after an instruction's name, in any order. Each must be taken before `done`."""

    def __init__(self, mnemonic: str) -> None:
        self.name, *self._words = mnemonic.split(".")
        self._offered: list[str] = []

    def take_all(self, options: Collection[str]) -> list[str]:
        self._offered += options
        found = [word for word in self._words if word in options]
        self._words = [word for word in self._words if word not in options]
        return found

    def take(self, *options: str) -> str | None:
        found = self.take_all(options)
        if len(found) > 1:
            raise InputError(f"{self.name} cannot have both .{found[0]} and .{found[1]}")
        return found[0] if found else None

    def need(self, *options: str) -> str:
        if found := self.take(*options):
            return found
        raise self.missing(options)

    def missing(self, options: Iterable[str]) -> InputError:
        wanted = ", ".join(f".{option}" for option in options)
        found = f", found .{self._words[0][:40]}" if self._words else ""
        return InputError(f"this {self.name} needs one of {wanted}{found}")

    def done(self) -> None:
        if self._words:
            word = self._words[0][:40]
            hint = suggestion(word, self._offered)
            raise InputError(f"this {self.name} cannot have .{word}{hint}")


def _through(name: str, access: Emit) -> Emit:
    return access._replace(keys=(("vloc", name),))


def read(result: str, name: str, tags: Iterable[str]) -> Emit:
    """A read through a name, which `resolve` can later make an alias."""
    return _through(name, load(result, Address(name), tags=tags))


def write(name: str, written: Expr, tags: Iterable[str]) -> Emit:
    return _through(name, store(Address(name), written, tags=tags))


def atomic_update(
    result: str | None,
    name: str,
    new: Callable[[Expr], Expr],
    read_tags: Iterable[str],
    write_tags: Iterable[str],
    expected: Expr | None = None,
) -> list[Operation]:
    """If a value is `expected`, the update only reads unless it finds that value."""
    old = Reg("%old")
    written = write(name, new(old), ["RMW", *write_tags])
    return [
        read(old.name, name, ["RMW", *read_tags]),
        written if expected is None else If(op("==", old, expected), (written,)),
        *([Assign(result, old)] if result else []),
    ]


def local_instruction(mnemonic: str, operands: list[str], others: Iterable[str]) -> Operation:
    """Lower arithmetic or a jump. `others` are the format's own mnemonics, for a suggestion."""
    if mnemonic == "goto":
        return Jump(exactly(1, operands)[0])
    if mnemonic in ARITHMETIC:
        result, a, b = exactly(3, operands)
        return Assign(register(result), op(ARITHMETIC[mnemonic], value(a), value(b)))
    if mnemonic not in _BRANCHES:
        known = [*others, *ARITHMETIC, *_BRANCHES, "goto"]
        name = mnemonic.partition(".")[0]
        raise unknown_instruction((mnemonic if name in known else name)[:40], known)
    comparison, swapped = _BRANCHES[mnemonic]
    *pair, label = exactly(3, operands)
    return Jump(label, op(comparison, *map(value, pair[::-1] if swapped else pair)))
