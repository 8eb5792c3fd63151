"""Where a thread's instructions stand: their labels, their addresses, and what they hold."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from relmodel.base.errors import InputError, UnsupportedError, suggestion
from relmodel.base.source import Source
from relmodel.formats.cpu.aarch64.branches import BRANCHES
from relmodel.formats.cpu.aarch64.system.code_values import instruction_value, label_address
from relmodel.formats.cpu.aarch64.system.faults import HANDLER
from relmodel.formats.litmus.columns import Column
from relmodel.formats.litmus.operands import number, split_instruction
from relmodel.program.expressions import Address, Value
from relmodel.program.instructions import Label

_RELATIVE = re.compile(r"\. ?([-+]) ?(\w+)")
_BYTES = 4
#: Where herd7 puts the code of each thread, and in that its handler. Tests can see these numbers.
_THREAD_BYTES, _HANDLER_START = 100_000, 1000


class Line(NamedTuple):
    #: Empty at the end of a column.
    text: str
    offset: int


class Listing:
    """A thread's column and then its handler, each with a line for its end.

    A place counts the lines before it.
    """

    def __init__(self, source: Source, column: Column, handler: Column | None) -> None:
        self.thread, self.has_handler = column.thread, handler is not None
        self.lines: list[Line] = []
        #: The place of each label: the test's own, and those that jumps have asked for.
        self.places: dict[str, int] = {}
        #: The label of each place whose address is a value.
        self.exposed: dict[int, str] = {}
        self._add(source, column)
        self._handler = len(self.lines)
        if handler:
            self._add(source, handler)
        self._names: dict[int, tuple[str, ...]] = {}
        for name, place in sorted(self.places.items()):
            self._names[place] = (*self.names_at(place), name)
        if handler:
            self.places[HANDLER] = self._handler

    def _add(self, source: Source, column: Column) -> None:
        for instruction, offset in zip(column.code, column.offsets, strict=True):
            match instruction.operations:
                case ():
                    self.lines.append(Line(instruction.text, offset))
                case (Label(name),) if name in self.places:
                    raise InputError(f"the label {name} is defined twice", source.at(offset))
                case (Label(name),):
                    self.places[name] = len(self.lines)
        self.lines.append(Line("", column.offset))

    def names_at(self, place: int) -> tuple[str, ...]:
        """Return the labels that the test gives a place."""
        return self._names.get(place, ())

    def label_at(self, place: int) -> str:
        self.places[label := f"+{place * _BYTES}"] = place
        return label

    def label(self, word: str, place: int = 0) -> str:
        """Return a label for the target that the instruction at `place` names."""
        if match := _RELATIVE.fullmatch(word):
            steps, rest = divmod(number(match[1] + match[2]), _BYTES)
            target = place + steps
            is_apart = (place < self._handler) != (target < self._handler)
            if rest or is_apart or not 0 <= target < len(self.lines):
                raise InputError(f"{word} is not an instruction of this thread")
            return self.exposed.get(target) or min(
                self.names_at(target), default=self.label_at(target)
            )
        if word not in self.places:
            raise InputError(f"this thread has no label {word}{suggestion(word, self.places)}")
        return word

    def expose(self, word: str, place: int = 0) -> Address:
        label = self.label(word, place)
        if (other := self.exposed.setdefault(self.places[label], label)) != label:
            raise UnsupportedError(f"{other} and {label} as values, which label one instruction")
        return label_address(self.thread, label)

    def number(self, place: int) -> int:
        """Return the address of an instruction as a number."""
        start = _HANDLER_START - self._handler * _BYTES if place >= self._handler else 0
        return (self.thread + 1) * _THREAD_BYTES + start + place * _BYTES

    def address(self, place: int) -> Value:
        """Return the address of an instruction, as a label if it has one."""
        if label := self.exposed.get(place):
            return label_address(self.thread, label)
        names = self.names_at(place)
        return label_address(self.thread, names[0]) if names else self.number(place)

    def label_numbers(self) -> Iterator[tuple[str, int]]:
        for name, place in self.places.items():
            yield label_address(self.thread, name).name, self.number(place)

    def contents(self, place: int) -> str:
        mnemonic, operands = split_instruction(self.lines[place].text or "NOP")
        if operands and mnemonic in (*BRANCHES, "adr", "bl"):
            steps = self.places[self.label(operands[-1], place)] - place
            operands[-1] = f".{steps * _BYTES:+}"
        return instruction_value(f"{mnemonic} {','.join(operands)}")
