"""Single and double precision, rounded to nearest. Values are bit patterns."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Sequence
from fractions import Fraction

from relmodel.base.memos import memo
from relmodel.events.traces import Function
from relmodel.formats.ssa.nvptx.integers import RELATIONS
from relmodel.formats.ssa.nvptx.syntax import Real

_FORMATS = {16: struct.Struct("<e"), 32: struct.Struct("<f"), 64: struct.Struct("<d")}
#: The bits of a significand, and the least normal number.
_PRECISION, _LEAST_NORMAL = {32: 24, 64: 53}, 2.0**-126


def decoded(pattern: int, bits: int) -> float:
    return float(_FORMATS[bits].unpack((pattern % (1 << bits)).to_bytes(bits // 8, "little"))[0])


def encoded(value: float, bits: int) -> int:
    if math.isnan(value):
        return (1 << (bits - 1)) - 1
    try:
        return int.from_bytes(_FORMATS[bits].pack(value), "little")
    except OverflowError:
        return encoded(math.copysign(math.inf, value), bits)


def literal(real: Real, bits: int) -> int:
    text, sign = real.text.lstrip("-").lower(), real.text.startswith("-")
    own = {"0f": 32, "0d": 64}.get(text[:2])
    if own == bits:
        return int(text[2:], 16) ^ (sign << (bits - 1))
    value = decoded(int(text[2:], 16), own) if own else float(text)
    return encoded(-value if sign else value, bits if bits in _FORMATS else 64)


def nearest(exact: Fraction | int, bits: int) -> float:
    """Return a double that rounds to this precision as the exact number does."""
    try:
        double = float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
    # Rounding twice is harmless if an inexact first result is odd.
    if bits == 64 or double == exact or encoded(double, 64) & 1:
        return double
    return math.nextafter(double, math.inf if exact > double else -math.inf)


def _fused(a: float, b: float, c: float, bits: int) -> float:
    product, total = a * b, a * b + c
    is_exact = bits == 32 and total - product == c and total - c == product
    if is_exact or not all(map(math.isfinite, (a, b, c))):
        return total
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    return nearest(exact, bits) if exact else total * 0


def _divided(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _extreme(pick: Callable[..., float]) -> Callable[..., float]:
    def extreme(*values: float) -> float:
        numbers = [x for x in values if not math.isnan(x)]
        return pick(numbers, key=lambda x: (x, math.copysign(1, x)), default=math.nan)

    return extreme


#: With the number of their operands.
OPERATIONS: dict[str, tuple[int, Callable[..., float]]] = {
    "add": (2, operator.add), "sub": (2, operator.sub), "mul": (2, operator.mul),
    "div": (2, _divided), "rcp": (1, lambda a: _divided(1, a)),
    "sqrt": (1, lambda a: math.sqrt(a) if a >= 0 else math.nan),
    "neg": (1, operator.neg), "abs": (1, abs), "copysign": (2, lambda a, b: math.copysign(b, a)),
    "min": (2, _extreme(min)), "max": (2, _extreme(max)),
}  # fmt: skip
TO_INTEGRAL: dict[str, Callable[[float], int]] = {
    "rni": round, "rzi": math.trunc, "rmi": math.floor, "rpi": math.ceil,
}  # fmt: skip


def _flushed(value: float) -> float:
    return math.copysign(0, value) if abs(value) < _LEAST_NORMAL else value


def reader(bits: int, flushes: bool) -> Callable[[int], float]:
    if flushes and bits == 32:
        return lambda pattern: _flushed(decoded(pattern, 32))
    return lambda pattern: decoded(pattern, bits)


def writer(bits: int, flushes: bool, saturates: bool) -> Callable[[float], int]:
    def write(value: float) -> int:
        if saturates:
            value = min(value, 1.0) if value > 0 else 0.0
        pattern = encoded(value, bits)
        return encoded(_flushed(decoded(pattern, 32)), 32) if flushes and bits == 32 else pattern

    return write


def arithmetic(
    name: str, bits: int, flushes: bool = False, saturates: bool = False
) -> tuple[int, Function]:
    """Return the number of operands of an operation, or of `fma`, and its function."""
    read, write = reader(bits, flushes), writer(bits, flushes, saturates)
    if name == "fma":
        return 3, lambda a, b, c: write(_fused(read(a), read(b), read(c), bits))
    count, function = OPERATIONS[name]
    return count, lambda *patterns: write(function(*map(read, patterns)))


def comparison(test: str, bits: int, flushes: bool) -> Function | None:
    if test not in ("num", "nan") and test.removesuffix("u") not in RELATIONS:
        return None
    read, relation = reader(bits, flushes), RELATIONS.get(test[:2])

    def compare(*patterns: int) -> int:
        a, b = map(read, patterns)
        if math.isnan(a) or math.isnan(b):
            return int(test == "nan" or test.endswith("u"))
        return int(relation(a, b) if relation else test == "num")

    return compare


@memo(len(_PRECISION))  # Updates are pooled only if they have the very same test.
def sums_alike(bits: int) -> Callable[[Sequence[int]], bool]:
    """Return a test of whether some numbers, added to a first, give one sum in any order."""

    def test(patterns: Sequence[int]) -> bool:
        values = [decoded(x, bits) for x in patterns]
        if len(set(patterns[1:])) == 1:
            return True
        if not all(map(math.isfinite, values)):
            return False
        exact = [abs(Fraction(x)) for x in values if x]
        unit = min((Fraction(x.numerator & -x.numerator, x.denominator) for x in exact), default=1)
        return sum(exact) / unit <= 1 << _PRECISION[bits]

    return test
