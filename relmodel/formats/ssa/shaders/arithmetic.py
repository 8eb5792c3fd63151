"""The integer operations that are evaluated, by NIR's names. All others give opaque values."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from functools import partial

from relmodel.base.errors import InputError
from relmodel.base.source import Span
from relmodel.formats.ssa.shaders.kernel import Compute, Datum, Descriptor, Operand, Pointer, Select
from relmodel.program.expressions import compute

_Function = Callable[..., object]


def _sign_extend(value: int, bits: int) -> int:
    return value - ((value >> (bits - 1) & 1) << bits)


def _field(value: int, start: int, bits: int) -> int:
    return value >> start & ((1 << bits) - 1)


def _signed_field(value: int, start: int, bits: int) -> int:
    return _sign_extend(_field(value, start, bits), bits) if bits else 0


def _core(name: str) -> _Function:
    return lambda a, b: compute(name, (a, b))


def _test(relation: Callable[[int, int], bool]) -> _Function:
    """True is all ones, which suits booleans of 1 bit and of 32 alike."""
    return lambda a, b: -relation(a, b)


_UNSIGNED: dict[str, _Function] = {
    "iadd": operator.add, "isub": operator.sub, "imul": operator.mul, "amul": operator.mul,
    "ineg": operator.neg, "inot": operator.invert, "u2u": operator.pos,
    "iand": operator.and_, "ior": operator.or_, "ixor": operator.xor,
    "udiv": _core("/"), "umod": _core("%"), "umin": min, "umax": max,
    "ieq": _test(operator.eq), "ine": _test(operator.ne),
    "ult": _test(operator.lt), "uge": _test(operator.ge),
    "umul_2x32_64": operator.mul, "bit_count": int.bit_count,
    "iadd3": lambda a, b, c: a + b + c,
    "imad": lambda a, b, c: a * b + c,
    "umul24": lambda a, b: _field(a, 0, 24) * _field(b, 0, 24),
    "umad24": lambda a, b, c: _field(a, 0, 24) * _field(b, 0, 24) + c,
    "imul24": lambda a, b: _signed_field(a, 0, 24) * _signed_field(b, 0, 24),
    "usub_sat": lambda a, b: max(a - b, 0),
    "usub_borrow": lambda a, b: int(a < b),
    "ufind_msb": lambda a: a.bit_length() - 1,
    "find_lsb": lambda a: (a & -a).bit_length() - 1,
    "b2i": lambda a: int(a != 0), "i2b": lambda a: -(a != 0), "b2b": lambda a: -(a != 0),
    "ubfe": lambda a, start, bits: _field(a, start & 31, bits & 31),
    "ubitfield_extract": lambda a, start, n: _field(a, start, n) if start + n <= 32 else None,
    "bitfield_select": lambda mask, a, b: mask & a | ~mask & b,
    "extract_u8": lambda a, i: _field(a, 8 * i, 8),
    "extract_u16": lambda a, i: _field(a, 16 * i, 16),
    "extract_i8": lambda a, i: _signed_field(a, 8 * i, 8),
    "extract_i16": lambda a, i: _signed_field(a, 16 * i, 16),
    "pack_64_2x32_split": lambda low, high: high << 32 | low,
    "pack_32_2x16_split": lambda low, high: high << 16 | low,
    "unpack_64_2x32_split_x": operator.pos, "unpack_64_2x32_split_y": lambda a: a >> 32,
    "unpack_32_2x16_split_x": operator.pos, "unpack_32_2x16_split_y": lambda a: a >> 16,
}  # fmt: skip
_SIGNED: dict[str, _Function] = {
    "idiv": _core("/"), "irem": _core("%"), "imod": lambda a, b: a % b if b else None,
    "imin": min, "imax": max, "iabs": abs, "i2i": operator.pos, "imul_2x32_64": operator.mul,
    "ilt": _test(operator.lt), "ige": _test(operator.ge),
    "isign": lambda a: (a > 0) - (a < 0),
}  # fmt: skip
#: These take the width of their first operand before the operands.
_SIZED: dict[str, _Function] = {
    "ishl": lambda bits, a, b: a << b % bits,
    "ushr": lambda bits, a, b: a >> b % bits,
    "ishr": lambda bits, a, b: _sign_extend(a, bits) >> b % bits,
    "umul_high": lambda bits, a, b: a * b >> bits,
    "imul_high": lambda bits, a, b: _sign_extend(a, bits) * _sign_extend(b, bits) >> bits,
    "uadd_carry": lambda bits, a, b: (a + b) >> bits,
    "uadd_sat": lambda bits, a, b: min(a + b, (1 << bits) - 1),
}
_WIDTH_IN_NAME = re.compile(r"(u2u|i2i|b2i|i2b|b2b|ieq|ine|[iu]lt|[iu]ge)(?:1|8|16|32|64)")


def copy(span: Span, result: str, operand: Operand) -> Compute:
    return Compute(span, result, (operand,), lambda value: value)


def operation(
    span: Span, result: str, bits: int, name: str, operands: Sequence[Operand], width: int
) -> Compute | Select:
    """`bits` is the width of the result, and `width` that of the first operand."""
    if name == "mov" and len(operands) == 1:
        return copy(span, result, operands[0])
    if re.fullmatch(r"b(8|16|32)?csel", name) and len(operands) == 3:
        return Select(span, result, tuple(operands))
    name = match[1] if (match := _WIDTH_IN_NAME.fullmatch(name)) else name
    function = partial(_SIZED[name], width) if name in _SIZED else (_UNSIGNED | _SIGNED).get(name)
    if function is None:
        return Compute(span, result)
    is_signed, mask = name in _SIGNED, (1 << bits) - 1

    def evaluate(*values: Datum) -> Datum | None:
        numbers = [_sign_extend(x, width) if is_signed else x for x in values if type(x) is int]
        if len(numbers) < len(values):
            place = next(x for x in values if type(x) is not int)
            if name == "iadd" and numbers and isinstance(place, Descriptor):
                return place._replace(offset=place.offset + numbers[0] & mask)
            return None
        try:
            value = function(*numbers)
        except TypeError:
            raise InputError(f"{name} cannot have {len(values)} operand(s)", span) from None
        return value & mask if isinstance(value, int) else None

    return Compute(span, result, tuple(operands), evaluate)


def pointer(
    span: Span,
    result: str,
    buffer: str | Sequence[Operand],
    index: Operand,
    scale: int,
    base: int,
    bits: int = 32,
) -> Compute:
    """Point at `base + scale * index` in a buffer, given by its name or by its handle's parts.

    The sum wraps at `bits`, which is how a negative index or base takes effect.
    """

    def locate(index: Datum, *handle: Datum) -> Pointer | None:
        if type(index) is not int:
            return None
        offset = (base + scale * index) % (1 << bits)
        if isinstance(buffer, str):
            return Pointer(buffer, offset)
        if all(type(part) is int for part in handle):
            return Pointer(".".join(map(str, handle)), offset)
        match list(set(handle)):
            case [Pointer(name, start)]:
                return Pointer(name, start + offset)
            case [Descriptor(table, place)]:
                return Pointer(f"{table}.{place}", offset)
        return None

    return Compute(span, result, (index, *(() if isinstance(buffer, str) else buffer)), locate)
