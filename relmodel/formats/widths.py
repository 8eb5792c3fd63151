"""What instruction sets do alike with the widths of values and accesses."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from relmodel.program.expressions import Expr, Reg, op, signed, unsigned
from relmodel.program.instructions import Emit, store

#: The bytes that a letter in a mnemonic stands for. AArch64 writes x for d.
BYTES = {"b": 1, "h": 2, "w": 4, "d": 8, "x": 8}
#: The temporary that holds what a load has read, before it is extended.
LOADED = Reg("%value")

#: Takes two operands and their width in bits, which an instruction table learns later.
Binary = Callable[[Expr, Expr, int], Expr]


def on_bits(name: str) -> Binary:
    return lambda a, b, _: op(name, a, b)


def on_signed(name: str) -> Binary:
    return lambda a, b, bits: op(name, signed(a, bits), signed(b, bits))


def on_unsigned(name: str) -> Binary:
    return lambda a, b, bits: op(name, unsigned(a, bits), unsigned(b, bits))


def shift(name: str, extend: Callable[[Expr, int], Expr]) -> Binary:
    """A shift whose count is taken modulo the width."""
    return lambda a, b, bits: op(name, extend(a, bits), op("&", b, bits - 1))


def extended(value: Expr, size: int, sign: bool) -> Expr:
    """Return the low `size` bytes of a value, with their sign or with zeros above."""
    return (signed if sign else unsigned)(value, 8 * size)


def store_low(address: Expr, value: Expr, size: int, tags: Iterable[str] = ()) -> Emit:
    """Store the low `size` bytes of a value. Memory holds them as an unsigned number."""
    return store(address, extended(value, size, sign=False), size, tags)
