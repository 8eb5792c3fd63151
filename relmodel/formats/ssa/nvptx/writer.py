"""What the lowering of one instruction works with: its words, its operands, and the code so far."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.events.traces import Datum, Function, Number, Site, Unknown, Why
from relmodel.formats.ssa.launches.code import Compute, Operation
from relmodel.formats.ssa.launches.copies import Pointer
from relmodel.formats.ssa.nvptx import floats
from relmodel.formats.ssa.nvptx.addresses import CLUSTER_SHARED, SHARED_WINDOW, Addresses
from relmodel.formats.ssa.nvptx.integers import Type
from relmodel.formats.ssa.nvptx.syntax import (
    Indirect,
    Instruction,
    Name,
    Operand,
    Real,
    flattened,
    width,
)

_SPACES = ("global", "shared", "local", "const", "param")
_UNDEFINED = Unknown(Why.UNMODELLED, "a register that nothing has set")


def same(value: Number) -> Number:
    return value


class Register(NamedTuple):
    number: int
    bits: int


class Symbol(NamedTuple):
    space: str
    address: int


class Code:
    def __init__(self, addresses: Addresses) -> None:
        self.addresses = addresses
        self.operations: list[Operation] = []
        #: What each register holds at the start.
        self.registers: list[Datum] = []
        self._constants: dict[Number, int] = {}
        self.carry = self.register()

    def register(self, value: Number = _UNDEFINED) -> int:
        self.registers.append(value)
        return len(self.registers) - 1

    def constant(self, value: Number) -> int:
        if value not in self._constants:
            self._constants[value] = self.register(value)
        return self._constants[value]


class Writer:
    def __init__(
        self,
        code: Code,
        instruction: Instruction,
        site: Site,
        find: Callable[[str], Register | Symbol],
    ) -> None:
        self.code, self.site, self.find = code, site, find
        self.opcode, self.operands = instruction.opcode, instruction.operands
        self.name, *self.words = instruction.opcode.split(".")
        self.types = [word for word in self.words if width(word)]

    def expected(self, what: str) -> InputError:
        return InputError(f"{self.opcode}: expected {what}", self.site.code)

    def refusal(self, what: str = "") -> UnsupportedError:
        return UnsupportedError(what or f"the instruction {self.opcode}", self.site.code)

    def unknown(self) -> Unknown:
        return Unknown(Why.UNMODELLED, f"the result of {self.opcode}, which is not modelled")

    def word(self, options: Collection[str], default: str = "") -> str:
        return next((word for word in self.words if word in options), default)

    def allow(self, known: Collection[str]) -> None:
        """Refuse a qualifier whose effect on memory is not known."""
        for word in self.words:
            is_hint = word.startswith(("L1::", "L2::"))
            if not (word in known or width(word) or is_hint or word.split("::")[0] in _SPACES):
                raise self.refusal(f"the qualifier .{word} of {self.name}")

    def spaces(self) -> list[str]:
        return [stem for word in self.words if (stem := word.split("::")[0]) in _SPACES]

    def windows(self) -> list[str]:
        """Return the state spaces, with a cluster's shared memory told from a block's own."""
        named = (x if x == CLUSTER_SHARED else x.split("::")[0] for x in self.words)
        return [x for x in named if x in (*_SPACES, CLUSTER_SHARED)]

    def type(self, index: int = -1) -> Type:
        if len(self.types) < max(index + 1, -index):
            raise self.expected("a type, such as .u32")
        return Type(width(self.types[index]) or 0, self.types[index][0] == "s")

    def take(self, least: int, most: int | None = None) -> Sequence[Operand]:
        if not least <= len(self.operands) <= (most or least):
            raise self.expected(f"{least}{f' to {most}' if most else ''} operands")
        return self.operands

    def add(self, operation: Operation) -> None:
        self.code.operations.append(operation)

    def compute(self, function: Function, operands: Iterable[int], into: int | None = None) -> int:
        into = self.code.register() if into is None else into
        self.add(Compute(self.site, (into,), tuple(operands), function))
        return into

    def _only(self, operand: Operand) -> Operand:
        if len(parts := flattened(operand)) != 1:
            raise self.expected("one value, and not a list")
        return parts[0]

    def destination(self, operand: Operand) -> Register:
        name = self._only(operand)
        if name == Name("_"):
            return Register(self.code.register(), 0)
        found = self.find(name.text) if isinstance(name, Name) else None
        if not isinstance(found, Register) or not found.bits:
            raise self.expected("a register to write")
        return found

    def is_predicate(self, operand: Operand) -> bool:
        found = self.find(operand.text) if isinstance(operand, Name) else None
        return isinstance(found, Register) and found.bits == 1

    def destinations(self, operand: Operand) -> list[int]:
        return [self.destination(x).number for x in flattened(operand)]

    def source(self, operand: Operand, bits: int = 32) -> int:
        """Return a register with the operand's value, which has no more bits than these."""
        operand, mask = self._only(operand), (1 << bits) - 1
        if isinstance(operand, int):
            return self.code.constant(int(operand != 0) if bits == 1 else operand & mask)
        if isinstance(operand, Real):
            return self.code.constant(floats.literal(operand, bits) & mask)
        if not isinstance(operand, Name):
            raise self.expected("a register or a constant")
        found, offset = self.find(operand.text), operand.offset
        if isinstance(found, Symbol):
            return self.code.constant((found.address + offset) & mask)
        if operand.is_negated:
            return self.compute(negated, [found.number])
        if offset or found.bits > bits:
            return self.compute(lambda value: (value + offset) & mask, [found.number])
        return found.number

    def pointer(self, operand: Operand, space: str | None) -> Pointer:
        if not isinstance(operand, Indirect):
            raise self.expected("an address in square brackets")
        base, finder = operand.base, self.code.addresses.space(space)
        if isinstance(base, int):
            return Pointer(self.code.constant(base), 0, finder)
        if isinstance(found := self.find(base.text), Register):
            return Pointer(found.number, base.offset, finder)
        window = SHARED_WINDOW if found.space == "shared" and not space else 0
        return Pointer(self.code.constant(window + found.address), base.offset, finder)


def negated(predicate: int) -> int:
    return int(not predicate)
