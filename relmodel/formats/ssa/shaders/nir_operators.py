"""NIR's integer operators, most of which are PTX's under other names. Any other is opaque."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

from relmodel.base.memos import memo
from relmodel.formats.ssa.nvptx.integers import Type, comparison, formula

#: Its result is a number, unless it is undefined.
Operator = Callable[..., object]

_IN_PTX = {
    "iadd": "add", "isub": "sub", "imul": "mul.lo", "amul": "mul.lo", "imad": "mad.lo",
    "ineg": "neg", "inot": "not", "iand": "and", "ior": "or", "ixor": "xor", "iabs": "abs.s",
    "udiv": "div", "idiv": "div.s", "umod": "rem", "irem": "rem.s",
    "umin": "min", "imin": "min.s", "umax": "max", "imax": "max.s",
    "umul_high": "mul.hi", "imul_high": "mul.hi.s",
    "umul_2x32_64": "mul.wide", "imul_2x32_64": "mul.wide.s",
    "umul24": "mul24.lo", "imul24": "mul24.lo.s", "umad24": "mad24.lo",
    "uadd_sat": "add.sat", "usub_sat": "sub.sat", "bit_count": "popc", "ufind_msb": "bfind",
}  # fmt: skip
#: Each takes an instruction of PTX and the width of its first operand, before the operands.
_ADAPTED: dict[str, tuple[str, Operator]] = {
    "ishl": ("shl", lambda shl, bits, a, b: shl(a, b % bits)),
    "ushr": ("shr", lambda shr, bits, a, b: shr(a, b % bits)),
    "ishr": ("shr.s", lambda shr, bits, a, b: shr(a, b % bits)),
    "iadd3": ("add", lambda add, _, a, b, c: add(add(a, b), c)),
    "uadd_carry": ("add", lambda add, _, a, b: int(add(a, b) < a)),
    "usub_borrow": ("sub", lambda sub, _, a, b: int(sub(a, b) > a)),
    "find_lsb": ("bfind", lambda bfind, _, a: bfind(a & -a)),
    "ubfe": ("bfe", lambda bfe, _, a, start, n: bfe(a, start & 31, n & 31)),
    "ubitfield_extract": ("bfe", lambda bfe, _, a, i, n: bfe(a, i, n) if i + n <= 32 else None),
    "extract_u8": ("bfe", lambda bfe, _, a, i: bfe(a, 8 * i, 8)),
    "extract_i8": ("bfe.s", lambda bfe, _, a, i: bfe(a, 8 * i, 8)),
    "extract_u16": ("bfe", lambda bfe, _, a, i: bfe(a, 16 * i, 16)),
    "extract_i16": ("bfe.s", lambda bfe, _, a, i: bfe(a, 16 * i, 16)),
    "bitfield_select": ("lop3", lambda lop3, _, mask, a, b: lop3(mask, a, b, 0xCA)),
}
#: Each takes the signed type of its first operand, before the operands. True is all ones.
_OTHERS: dict[str, Operator] = {
    "u2u": lambda _, a: a,
    "i2i": lambda of, a: of.value(a),
    "b2i": lambda _, a: int(a != 0),
    **dict.fromkeys(("i2b", "b2b"), lambda _, a: -(a != 0)),
    "isign": lambda of, a: max(-1, min(of.value(a), 1)),
    "imod": lambda of, a, b: of.value(a) % of.value(b) if of.value(b) else None,
    "pack_split": lambda of, low, high: high << of.bits | low,
    "unpack_split_x": lambda _, a: a,
    "unpack_split_y": lambda of, a: a >> of.bits // 2,
}
_COMPARISON = re.compile(r"i(eq|ne)|[iu](lt|ge)")
_WIDTH_IN_NAME = re.compile(
    r"(u2u|i2i|b2i|i2b|b2b|ieq|ine|[iu]lt|[iu]ge)(?:1|8|16|32|64)"
    r"|((?:un)?pack)_(?:64_2x32|32_2x16)(_split\w*)"
)


@memo(1024)
def operator(name: str, width: int, count: int) -> Operator | None:
    """Return an operator on `count` numbers, the first of `width` bits. Its result is not cut."""
    name = "".join(match.groups("")) if (match := _WIDTH_IN_NAME.fullmatch(name)) else name
    if name in _IN_PTX:
        function, taken = _instruction(_IN_PTX[name], width)
    elif name in _ADAPTED:
        mnemonic, adapter = _ADAPTED[name]
        function = partial(adapter, _instruction(mnemonic, width)[0], width)
        taken = adapter.__code__.co_argcount - 2
    elif name in _OTHERS:
        function = partial(_OTHERS[name], Type(width, is_signed=True))
        taken = _OTHERS[name].__code__.co_argcount - 1
    elif _COMPARISON.fullmatch(name):
        test = comparison(name[1:], Type(width, name[0] == "i"))
        assert test
        function, taken = partial(_all_ones_if, test), 2
    else:
        return None
    return function if count == taken else None


def _instruction(mnemonic: str, width: int) -> tuple[Operator, int]:
    """Return what it computes, and from how many operands. With `.s` they are signed."""
    name, *words = mnemonic.split(".")
    # bfind's -1 has 32 bits, however narrow the operand.
    bits = max(width, 32) if name == "bfind" else width
    found = formula(name, Type(bits, "s" in words), words)
    assert found
    return found.function, len(found.operands)


def _all_ones_if(test: Operator, a: int, b: int) -> int:
    """That suits booleans of 1 bit and of 32 alike."""
    return -1 if test(a, b) else 0
