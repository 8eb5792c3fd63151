"""Registers with plain names, and what load-store architectures do with them alike."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.formats.litmus.initial import Syntax, read_value
from relmodel.formats.litmus.operands import split_displaced
from relmodel.program.expressions import Expr, Reg, Value, op
from relmodel.program.instructions import Assign

_LABEL = re.compile(r'(?:label:")?P?([0-9]{1,6}) ?: ?([A-Za-z_.][\w.]*)"?')
_INSTRUCTION = re.compile(r'instr:\s*"([^"]*)"')


def read_label(text: str) -> tuple[int, str] | None:
    """Return the thread and the label of a value such as `P0:next`."""
    match = _LABEL.fullmatch(text)
    return (int(match[1]), match[2]) if match else None


def label_text(thread: int, label: str) -> str:
    """Return the address of a label as a state shows it."""
    return f'label:"P{thread}:{label}"'


def read_value_or_instruction(text: str) -> Value | None:
    """An instruction as a value can only be copied and compared, by its text."""
    if read_label(text):
        raise UnsupportedError("the address of a label as a value")
    match = _INSTRUCTION.fullmatch(text)
    words = " ".join(match[1].split()).replace(", ", ",") if match else text
    if text == "NOP" or (match and words.upper() == "NOP"):
        return "NOP"
    return f'instr:"{words}"' if match else read_value(text)


def symbolic_register(word: str) -> str | None:
    # A leading % marks a temporary, and without it %r1 would be r1.
    return f"${word[1:]}" if word.startswith("%") and word[1:].isidentifier() else None


class Registers:
    """An architecture's registers, in any letter case, and herd7's symbolic ones such as %x0."""

    def __init__(
        self, names: Iterable[str], aliases: Mapping[str, str] | None = None, zero: str = ""
    ) -> None:
        """The register `zero` always reads as 0."""
        self._zero = zero
        self._names = {name.lower(): name for name in names} | dict(aliases or {})
        self.syntax = Syntax(self.find, value=read_value_or_instruction)

    def find(self, word: str) -> str | None:
        return self._names.get(word.lower()) or symbolic_register(word)

    def name(self, word: str) -> str:
        name = self.find(word.strip())
        if name is None:
            raise InputError(f"'{word[:40]}' is not a register")
        return name

    def read(self, word: str) -> Expr:
        name = self.name(word)
        return 0 if name == self._zero else Reg(name)

    def write(self, word: str, value: Expr) -> Assign:
        name = self.name(word)
        return Assign("%discarded" if name == self._zero else name, value)

    def displaced(self, text: str, example: str) -> Expr:
        """Return an address such as `8(r2)`."""
        offset, base = split_displaced(text, example)
        return op("+", self.read(base), offset) if offset else self.read(base)


def depending_on(value: Expr, *sources: Expr) -> Expr:
    """Return `value`, with the dependencies of `sources` too."""
    for source in sources:
        value = op("+", value, op("*", source, 0))
    return value
