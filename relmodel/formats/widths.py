"""Binary operators for instruction tables, in which the operands' width comes later."""

from __future__ import annotations

from collections.abc import Callable

from relmodel.program.expressions import Expr, op, signed, unsigned

#: Takes two operands and their width in bits.
Binary = Callable[[Expr, Expr, int], Expr]


def on_bits(name: str) -> Binary:
    return lambda a, b, _: op(name, a, b)


def on_signed(name: str) -> Binary:
    return lambda a, b, bits: op(name, signed(a, bits), signed(b, bits))


def on_unsigned(name: str) -> Binary:
    return lambda a, b, bits: op(name, unsigned(a, bits), unsigned(b, bits))
