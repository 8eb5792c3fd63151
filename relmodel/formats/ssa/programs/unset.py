"""Values of which some bits have never been set, such as a structure with its padding.

They may be copied, and their other bits may be taken out. Any other use is a memory error.
"""

from __future__ import annotations

from collections.abc import Iterable

from relmodel.formats.ssa.llvm.pointers import TAGGING, low_bits, tagged
from relmodel.formats.ssa.operands import UNSET, Partial
from relmodel.program.expressions import (
    SYMBOLIC,
    Address,
    Expr,
    Invalid,
    Value,
    call,
    op,
    signed,
    unsigned,
)
from relmodel.program.logic import equal

#: The operators by which clang reads and writes bit-fields. Shifts need all of their count.
BITWISE = ("and", "or", "shl", "lshr", "ashr")


def _ones(bits: int) -> int:
    return (1 << bits) - 1


def _split(value: int | Partial, bits: int) -> tuple[int, int]:
    """Return a number, and a mask of the bits of it that are set."""
    return (value.number, value.known) if isinstance(value, Partial) else (value, _ones(bits))


def _value(number: int, known: int, bits: int) -> Value:
    number, known = number & known & _ones(bits), known & _ones(bits)
    return number if known == _ones(bits) else Partial.of(number, known)


def _resized(width: int, bits: int, value: Value) -> Value:
    if not isinstance(value, Partial):
        return low_bits(bits, value)
    return _value(value.number, value.known | ~_ones(width), bits)


def _bitwise(opcode: str, bits: int, a: Value, b: Value) -> Value:
    if opcode in TAGGING and Address in (type(a), type(b)):
        return tagged(opcode, a, b)
    if not (isinstance(a, int | Partial) and isinstance(b, int | Partial)):
        return Invalid(f"cannot compute {a} {opcode} {b}")
    (x, x_known), (y, y_known) = _split(a, bits), _split(b, bits)
    if opcode == "and":
        return _value(x & y, x_known & y_known | x_known & ~x | y_known & ~y, bits)
    if opcode == "or":
        return _value(x | y, x_known & y_known | x | y, bits)
    count = min(y, bits)
    if opcode == "shl":
        return _value(x << count, x_known << count | _ones(count), bits)
    if opcode == "lshr":
        return _value(x >> count, (x_known | ~_ones(bits)) >> count, bits)
    number, known = (op(">>", signed(z, bits), count) for z in (x, x_known))
    return _value(number, known, bits)  # type: ignore[arg-type]  # both are numbers


def _is_partial(value: Value) -> Value:
    return int(isinstance(value, Partial))


def _or_zero(value: Value) -> Value:
    return 0 if isinstance(value, Partial) else value


class Unset:
    """Knows which of a thread's expressions may have unset bits. The others cost nothing."""

    def __init__(self) -> None:
        #: For each, whether it may have set bits beside those. If not, it is whole or `UNSET`.
        self._expressions: dict[Expr, bool] = {}

    def __contains__(self, value: object) -> bool:
        return isinstance(value, Partial) or value in self._expressions

    def may_be_mixed(self, value: Expr) -> bool:
        if isinstance(value, Partial):
            return value != UNSET
        return self._expressions.get(value, False)

    def add(self, value: Expr, may_be_mixed: bool = True) -> Expr:
        if type(value) in SYMBOLIC:
            self._expressions[value] = may_be_mixed
        return value

    def one_of(self, result: Expr, values: Iterable[Expr]) -> Expr:
        """Return an expression that is equal to one of some others."""
        if lacking := [x for x in values if x in self]:
            self.add(result, any(map(self.may_be_mixed, lacking)))
        return result

    def is_lacking(self, value: Expr) -> Expr:
        """Return the condition that some bit is unset."""
        if self.may_be_mixed(value):
            return call(_is_partial, value)
        return equal(value, UNSET) if value in self else 0

    def or_zero(self, value: Expr) -> Expr:
        """Return what to compute with, on a way that stops if the value `is_lacking`."""
        if self.may_be_mixed(value):
            return call(_or_zero, value)
        return op("if", equal(value, UNSET), 0, value) if value in self else value

    def resized(self, value: Expr, width: int, bits: int) -> Expr:
        """Truncate, or extend with zeros."""
        if value not in self and not isinstance(value, Address):
            return unsigned(value, bits)
        return self.add(call(_resized, value, bound=(width, bits)))

    def bitwise(self, opcode: str, a: Expr, b: Expr, bits: int) -> Expr:
        return self.add(call(_bitwise, a, b, bound=(opcode, bits)))

    def part(self, value: Expr, start: int, size: int) -> Expr:
        """Return some bytes of a value."""
        if value in (0, UNSET):
            return value
        end = 8 * (start + size)
        if start and value in self:
            value = self.bitwise("lshr", self.resized(value, end, end), 8 * start, end)
        elif start:
            value = op(">>", value, 8 * start)
        return self.resized(value, end, 8 * size)

    def joined(self, parts: Iterable[tuple[Expr, int]]) -> Expr:
        """Put values together, each with its size in bytes. The lowest comes first."""
        (whole, filled), *others = parts
        for value, size in others:
            low, bits = 8 * filled, 8 * (filled + size)
            if whole in self or value in self:
                high = self.bitwise("shl", self.resized(value, 8 * size, bits), low, bits)
                whole = self.bitwise("or", self.resized(whole, low, bits), high, bits)
            elif value != 0:
                whole = op("|", whole, op("<<", value, low))
            filled += size
        return whole
