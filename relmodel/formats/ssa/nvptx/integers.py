"""PTX's integer instructions, on unsigned bit patterns (PTX ISA 9.7.1 and 9.7.8)."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection
from typing import NamedTuple, cast

from relmodel.events.traces import Function, Number, Unknown, Why, equal, unequal
from relmodel.program.expressions import compute

_UNDEFINED = Unknown(Why.UNMODELLED, "the result of a division by zero")
#: These give the same bits whether or not their operands are signed.
_ON_PATTERNS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add, "sub": operator.sub,
    "and": operator.and_, "or": operator.or_, "xor": operator.xor,
    "inc": lambda old, limit: 0 if old >= limit else old + 1,
    "dec": lambda old, limit: limit if old == 0 or old > limit else old - 1,
}  # fmt: skip
_ON_VALUES: dict[str, Callable[[int, int], object]] = {
    "min": min, "max": max,
    "div": lambda a, b: compute("/", (a, b)), "rem": lambda a, b: compute("%", (a, b)),
}  # fmt: skip
RELATIONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_UNSIGNED_TESTS = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
#: For each mode of prmt and each value of its selector, the bytes that it takes, lowest last.
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543), "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333), "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210), "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}  # fmt: skip


class Type(NamedTuple):
    bits: int
    is_signed: bool

    @property
    def mask(self) -> int:
        return (1 << self.bits) - 1

    def value(self, pattern: int) -> int:
        sign = 1 << (self.bits - 1) if self.is_signed else 0
        return ((pattern + sign) & self.mask) - sign

    def clamped(self, value: int) -> int:
        least = -(1 << (self.bits - 1)) if self.is_signed else 0
        return max(least, min(value, least + self.mask))


class Formula(NamedTuple):
    #: The bits of each operand.
    operands: tuple[int, ...]
    function: Function


def binary(name: str, of: Type) -> Function:
    mask = of.mask
    if on_patterns := _ON_PATTERNS.get(name):
        return lambda a, b: on_patterns(a, b) & mask

    def function(a: int, b: int) -> Number:
        value = _ON_VALUES[name](of.value(a), of.value(b))
        return value & mask if type(value) is int else _UNDEFINED

    return function


def comparison(test: str, of: Type) -> Function | None:
    if test in ("eq", "ne"):
        return equal if test == "eq" else unequal
    if not (relation := RELATIONS.get(_UNSIGNED_TESTS.get(test, test))):
        return None
    # Flipping the sign bit puts signed patterns in the order of their values.
    sign = 1 << (of.bits - 1) if of.is_signed else 0
    return lambda a, b: int(relation(a ^ sign, b ^ sign))


def _product(name: str, of: Type, words: Collection[str]) -> Formula:
    factor = of._replace(bits=24) if name.endswith("24") else of
    bits = 2 * of.bits if "wide" in words else of.bits
    high_part = 16 if name.endswith("24") else of.bits
    shift = high_part if "hi" in words else 0
    mask = (1 << bits) - 1
    # The low half is the same whether or not the factors are signed.
    extend = int if "lo" in words and factor is of else factor.value
    if name.startswith("mul"):
        return Formula((of.bits,) * 2, lambda a, b: ((extend(a) * extend(b)) >> shift) & mask)
    operands = of.bits, of.bits, bits
    return Formula(operands, lambda a, b, c: (((extend(a) * extend(b)) >> shift) + c) & mask)


def _field(of: Type, a: int, start: int, length: int) -> int:
    length = min(length & 0xFF, of.bits)
    return of._replace(bits=length).value(of.value(a) >> (start & 0xFF)) if length else 0


def _inserted(a: int, b: int, start: int, length: int) -> int:
    start, length = start & 0xFF, length & 0xFF
    mask = ((1 << length) - 1) << start
    return (b & ~mask) | ((a << start) & mask)


def _leading_bit(of: Type, a: int, as_shift: bool) -> int:
    value = of.value(a)
    place = max(value, ~value).bit_length() - 1
    return (of.bits - 1 - place if as_shift and place >= 0 else place) & 0xFFFFFFFF


def _nth_set(mask: int, base: int, offset: int) -> int:
    offset = Type(32, is_signed=True).value(offset)
    if offset == 0:
        return base if mask >> base & 1 else -1
    places = range(base, 32) if offset > 0 else range(min(base, 31), -1, -1)
    found = [x for x in places if mask >> x & 1]
    return found[abs(offset) - 1] if abs(offset) <= len(found) else -1


def _permuted(a: int, b: int, selectors: int) -> int:
    result = 0
    for i in range(4):
        selector = selectors >> 4 * i
        byte = (b << 32 | a) >> 8 * (selector & 7) & 0xFF
        result |= (0xFF * (byte >> 7) if selector & 8 else byte) << 8 * i
    return result


def _looked_up(a: int, b: int, c: int, table: int) -> int:
    rows = (row for row in range(8) if table >> row & 1)
    return sum((a if x & 4 else ~a) & (b if x & 2 else ~b) & (c if x & 1 else ~c) for x in rows)


def _others(of: Type, words: Collection[str]) -> dict[str, tuple[tuple[int, ...], Function]]:
    """Return the instructions whose results are still to be cut to the type."""
    bits, value = of.bits, of.value
    mode = next((_PERMUTATIONS[x] for x in words if x in _PERMUTATIONS), None)
    count: Callable[[int], int] = (lambda n: min(n, 32)) if "clamp" in words else lambda n: n & 31
    funnel = 32 if "l" in words else 0
    return {
        "neg": ((bits,), lambda a: -a),
        "not": ((bits,), lambda a: ~a),
        "cnot": ((bits,), lambda a: int(not a)),
        "abs": ((bits,), lambda a: abs(value(a))),
        "sad": ((bits,) * 3, lambda a, b, c: abs(value(a) - value(b)) + c),
        "shl": ((bits, 32), lambda a, b: a << min(b, bits)),
        "shr": ((bits, 32), lambda a, b: value(a) >> b),
        "shf": ((32,) * 3, lambda a, b, c: (b << 32 | a) >> abs(funnel - count(c))),
        "popc": ((bits,), int.bit_count),
        "clz": ((bits,), lambda a: bits - a.bit_length()),
        "brev": ((bits,), lambda a: int(f"{a:0{bits}b}"[::-1], 2)),
        "bfind": ((bits,), lambda a: _leading_bit(of, a, "shiftamt" in words)),
        "fns": ((32,) * 3, _nth_set),
        "bfe": ((bits, 32, 32), lambda a, b, c: _field(of, a, b, c)),
        "bfi": ((bits, bits, 32, 32), _inserted),
        "szext": ((32, 32), lambda a, b: _field(of, a, 0, count(b))),
        "bmsk": ((32, 32), lambda a, b: ((1 << count(b)) - 1) << count(a)),
        "prmt": ((32,) * 3, lambda a, b, c: _permuted(a, b, mode[c & 3] if mode else c)),
        "lop3": ((32,) * 4, _looked_up),
    }  # fmt: skip


def formula(name: str, of: Type, words: Collection[str]) -> Formula | None:
    """Return what an instruction computes, if that is modelled."""
    if "sat" in words and name in ("add", "sub"):
        sign = 1 if name == "add" else -1
        return Formula(
            (32, 32), lambda a, b: of.clamped(of.value(a) + sign * of.value(b)) & of.mask
        )
    if "sat" in words or "relu" in words:
        return None
    if name in _ON_PATTERNS or name in _ON_VALUES:
        return Formula((of.bits,) * 2, binary(name, of))
    if name in ("mul", "mad", "mul24", "mad24"):
        return _product(name, of, words)
    if not (found := _others(of, words).get(name)):
        return None
    operands, function, mask = *found, of.mask
    return Formula(operands, lambda *args: cast("int", function(*args)) & mask)
