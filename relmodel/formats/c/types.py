"""The types of C's values, and its rules for computing with them (C11, 6.3 and 6.5).

A value is always the number that C means: an `unsigned` is never negative. So widening needs no
operation, and neither does an operator whose result cannot leave its type.
"""

from __future__ import annotations

from typing import NamedTuple

from relmodel.formats.litmus.types import INT, LONG, POINTER, Type
from relmodel.program.expressions import Expr, Invalid, op, signed, unsigned


class Pointer(NamedTuple):
    #: None for `void`, and wherever the code does not say.
    target: CType | None
    #: Whether it was cast from a pointer to an integer of another size.
    resized: bool = False


CType = Type | Pointer


class Typed(NamedTuple):
    expr: Expr
    type: CType = INT


def pointee(pointer: CType) -> CType:
    """Tests also dereference integers and `void *`. Reading those as `long` loses no bits."""
    return (pointer.target if isinstance(pointer, Pointer) else None) or LONG


def mixed_sizes(a: CType | None, b: CType | None) -> bool:
    """Whether accesses of two types to one variable would overlap in part.

    The kernel's tests call one variable both `int` and `intptr_t`, and mean all of it by each.
    """
    if isinstance(a, Type) and isinstance(b, Type):
        return a.bits != b.bits and {a, b} != {INT, LONG}
    return False


def promoted(narrow: Type) -> Type:
    return INT if narrow.bits < INT.bits else narrow


def common(a: CType, b: CType) -> CType:
    """Return the type that the usual arithmetic conversions give two operands."""
    if isinstance(a, Pointer):
        return b if isinstance(b, Pointer) and a.target is None else a
    if isinstance(b, Pointer):
        return b
    return max(promoted(a), promoted(b), key=lambda x: (x.bits, not x.signed))


def literal_type(value: int, suffix: str, decimal: bool) -> Type:
    """Return the first type that holds a numeral, of those that its spelling allows."""
    signs = (False,) if "u" in suffix else (True,) if decimal else (True, False)
    allowed = (Type(bits, x) for bits in ((64,) if "l" in suffix else (32, 64)) for x in signs)
    return next((x for x in allowed if x.cast(value) == value), Type(128, signs[0]))


def _holds(wide: Type, narrow: CType) -> bool:
    """Whether every value of one type is a value of another."""
    if isinstance(narrow, Pointer):
        return False
    if wide.boolean or narrow.boolean:
        return narrow.boolean
    if wide.signed == narrow.signed:
        return wide.bits >= narrow.bits
    return wide.signed and wide.bits > narrow.bits


class Arithmetic(NamedTuple):
    #: The least width at which `int` and `long` wrap round. herd7's variant S128 raises it.
    signed_bits: int = 32

    def storage(self, declared: CType) -> Type:
        """Return the range that the values of a type really have."""
        if isinstance(declared, Pointer):
            return POINTER
        if declared.signed and INT.bits <= declared.bits < self.signed_bits:
            return Type(self.signed_bits, True)
        return declared

    def wrapped(self, expr: Expr, target: CType) -> Typed:
        """Bring any number into a type."""
        bits, is_signed, boolean = self.storage(target)
        if boolean:
            expr = op("!=", expr, 0)
        elif bits:
            expr = (signed if is_signed else unsigned)(expr, bits)
        return Typed(expr, target)

    def converted(self, value: Typed, target: CType) -> Expr:
        if value.type == target or isinstance(target, Pointer):
            return value.expr
        if _holds(self.storage(target), value.type):
            return value.expr
        return self.wrapped(value.expr, target).expr

    def unary(self, sign: str, operand: Typed) -> Typed:
        if sign == "!":
            return Typed(op("==", operand.expr, 0))
        if sign == "~":
            return self.binary("^", operand, Typed(-1))
        return self.binary(sign, Typed(0), operand)

    def binary(self, sign: str, left: Typed, right: Typed) -> Typed:
        if sign in (">", ">="):
            return self.binary(sign.replace(">", "<"), right, left)
        if sign in ("<<", ">>"):
            return self._shift(sign, left, right.expr)
        result = common(left.type, right.type)
        a, b = self.converted(left, result), self.converted(right, result)
        if sign in ("==", "!=", "<", "<="):
            return Typed(op(sign, a, b))
        if sign == "&~":
            return Typed(op("&", a, op("^", b, -1)), result)
        if sign == "-" and isinstance(left.type, Pointer) and isinstance(right.type, Pointer):
            result = LONG
        if sign in ("+", "-", "*", "/"):
            return self.wrapped(op(sign, a, b), result)
        return Typed(op(sign, a, b), result)

    def _shift(self, sign: str, left: Typed, count: Expr) -> Typed:
        result = common(left.type, INT)
        bits = self.storage(result).bits or LONG.bits
        shifted = op(sign, left.expr, count)
        if not (isinstance(count, int) and 0 <= count < bits):
            undefined = Invalid(f"a shift by less than 0 or more than {bits - 1} is undefined")
            shifted = op("if", op("<", unsigned(count, 128), bits), shifted, undefined)
        return self.wrapped(shifted, result) if sign == "<<" else Typed(shifted, result)
