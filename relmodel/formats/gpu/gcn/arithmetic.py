"""The values that GCN's integer instructions compute, for a wave with lane 0 alone."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import reduce

from relmodel.base.errors import UnsupportedError
from relmodel.formats.gpu.gcn.assembly import Statement, registers
from relmodel.formats.gpu.gcn.operands import ACTIVE, assign, destination, operand, word
from relmodel.formats.litmus.operands import exactly
from relmodel.program.expressions import Expr, Reg, op, signed, unsigned
from relmodel.program.instructions import Assign, If, Operation, Refuse

_SCC = "scc"

Function = Callable[..., Expr]


def _mask(
    names: Sequence[str], condition: Expr, then: Sequence[Expr], otherwise: Sequence[Expr]
) -> list[Operation]:
    """Choose a lane mask by path, so that all that is computed from it stays constant."""
    return [If(condition, tuple(assign(names, then)), tuple(assign(names, otherwise)))]


def _binary(name: str) -> Function:
    return lambda *args: reduce(lambda a, b: op(name, a, b), args)


def _signed(name: str) -> Function:
    return lambda a, b: op(name, signed(a, 32), signed(b, 32))


def _swapped(function: Function) -> Function:
    return lambda a, b: function(b, a)


def _not(a: Expr) -> Expr:
    return op("^", a, 2**32 - 1)


def _shift(name: str) -> Function:
    return lambda a, b: op(name, a, op("&", b, 31))


def _shift_signed(a: Expr, b: Expr) -> Expr:
    return _shift(">>")(signed(a, 32), b)


def _carry(total: Expr) -> Expr:
    # Casts leave a pointer as it is, which tells it from a number. Its sums never carry.
    return op("if", op("!=", unsigned(total, 0), 0), 0, op("!=", op(">>", total, 32), 0))


def _bit(a: Expr, index: int) -> Expr:
    return op("&", op(">>", a, index), 1)


def _reversed(a: Expr) -> Expr:
    return _binary("|")(*(op("<<", _bit(a, i), 31 - i) for i in range(32)))


_BITWISE: dict[str, Function] = {
    "and": _binary("&"), "or": _binary("|"), "xor": _binary("^"),
    "andn2": lambda a, b: op("&", a, _not(b)), "orn2": lambda a, b: op("|", a, _not(b)),
    "nand": lambda a, b: _not(op("&", a, b)), "nor": lambda a, b: _not(op("|", a, b)),
    "xnor": lambda a, b: _not(op("^", a, b)),
}  # fmt: skip
#: By name without s_ or v_: the number of operands read, and the result.
FUNCTIONS: dict[str, tuple[int, Function]] = {
    **{f"{name}_b32": (2, function) for name, function in _BITWISE.items()},
    "mov_b32": (1, lambda a: a), "not_b32": (1, _not),
    "brev_b32": (1, _reversed), "bfrev_b32": (1, _reversed),
    "bfi_b32": (3, lambda mask, a, b: op("|", op("&", mask, a), op("&", _not(mask), b))),
    "add_u32": (2, _binary("+")), "sub_u32": (2, _binary("-")),
    "add_i32": (2, _binary("+")), "sub_i32": (2, _binary("-")),
    "subrev_u32": (2, _swapped(_binary("-"))), "subrev_i32": (2, _swapped(_binary("-"))),
    "mul_i32": (2, _binary("*")), "mul_lo_u32": (2, _binary("*")), "mul_lo_i32": (2, _binary("*")),
    "mul_u32_u24": (2, lambda a, b: op("*", unsigned(a, 24), unsigned(b, 24))),
    "mad_u32_u24": (3, lambda a, b, c: op("+", op("*", unsigned(a, 24), unsigned(b, 24)), c)),
    "mul_i32_i24": (2, lambda a, b: op("*", signed(a, 24), signed(b, 24))),
    "mad_i32_i24": (3, lambda a, b, c: op("+", op("*", signed(a, 24), signed(b, 24)), c)),
    "min_u32": (2, _binary("min")), "max_u32": (2, _binary("max")),
    "min_i32": (2, _signed("min")), "max_i32": (2, _signed("max")),
    "lshl_b32": (2, _shift("<<")), "lshlrev_b32": (2, _swapped(_shift("<<"))),
    "lshr_b32": (2, _shift(">>")), "lshrrev_b32": (2, _swapped(_shift(">>"))),
    "ashr_i32": (2, _shift_signed), "ashrrev_i32": (2, _swapped(_shift_signed)),
    "add3_u32": (3, _binary("+")), "or3_b32": (3, _binary("|")),
    "and_or_b32": (3, lambda a, b, c: op("|", op("&", a, b), c)),
    "lshl_add_u32": (3, lambda a, b, c: op("+", _shift("<<")(a, b), c)),
    "add_lshl_u32": (3, lambda a, b, c: _shift("<<")(op("+", a, b), c)),
    "xad_u32": (3, lambda a, b, c: op("+", op("^", a, b), c)),
    "lshl_or_b32": (3, lambda a, b, c: op("|", _shift("<<")(a, b), c)),
    # No lane is below lane 0.
    "mbcnt_lo_u32_b32": (2, lambda _, b: b), "mbcnt_hi_u32_b32": (2, lambda _, b: b),
}  # fmt: skip
#: The operator, and whether its operands are swapped.
_COMPARISONS = {
    "eq": ("==", False), "ne": ("!=", False), "lg": ("!=", False),
    "lt": ("<", False), "le": ("<=", False), "gt": ("<", True), "ge": ("<=", True),
}  # fmt: skip
_COMPARE = re.compile(r"cmp(k?)_(eq|ne|lg|[lg][te])_([iu])(32|64)")
_WITH_CARRY = re.compile(r"(add|sub)([cb]?)(rev)?(?:_co)?_[iu]32")


def _one(text: str) -> Expr:
    return operand(text)[0]


def _compare(match: re.Match[str], texts: list[str]) -> Expr:
    name, swapped = _COMPARISONS[match[2]]
    if match[4] == "64":
        if name not in ("==", "!="):
            raise UnsupportedError("an ordering of 64-bit values")
        halves = zip(*(operand(text, 2) for text in texts), strict=True)
        return op("and" if name == "==" else "or", *(op(name, a, b) for a, b in halves))
    a, b = map(_one, texts)
    if match[1]:
        b = word(signed(b, 16)) if match[3] == "i" else unsigned(b, 16)
    function = _signed(name) if match[3] == "i" else _binary(name)
    return function(b, a) if swapped else function(a, b)


def _sum(match: re.Match[str], a: Expr, b: Expr, carry: Expr) -> Expr:
    a, b = (b, a) if match[3] else (a, b)
    return _binary("+" if match[1] == "add" else "-")(a, b, carry if match[2] else 0)


def _function(name: str, texts: list[str], mnemonic: str) -> Expr:
    if name not in FUNCTIONS:
        raise UnsupportedError(f"the value that {mnemonic} computes is not modelled")
    count, function = FUNCTIONS[name]
    return word(function(*map(_one, exactly(count + 1, texts)[1:])))


def lower_arithmetic(statement: Statement) -> list[Operation]:
    if statement.modifiers:
        raise UnsupportedError(f"the modifier {statement.modifiers[0][0]} in a litmus test")
    name, texts = statement.mnemonic[2:], list(statement.operands)
    if name in ("nop", "sleep", "setprio"):
        return []
    return _scalar(name, texts) if statement.mnemonic[0] == "s" else _vector(name, texts)


def _vector(name: str, texts: list[str]) -> list[Operation]:
    if match := _COMPARE.fullmatch(name):
        holds = _compare(match, exactly(3, texts)[1:])
        return _mask(destination(texts[0], 2), op("if", ACTIVE, holds, 0), [1, 0], [0, 0])
    if name == "readfirstlane_b32":
        return assign(destination(exactly(2, texts)[0]), operand(texts[1]))
    if name in ("readlane_b32", "writelane_b32"):
        elsewhere = If(_one(exactly(3, texts)[2]), (Refuse("a lane other than lane 0"),))
        return [elsewhere, *assign(destination(texts[0]), operand(texts[1]))]
    if (match := _WITH_CARRY.fullmatch(name)) and len(texts) > 3:
        exactly(5 if match[2] else 4, texts)
        carry = _bit(operand(texts[4], 2)[0], 0) if match[2] else 0
        total = _sum(match, _one(texts[2]), _one(texts[3]), carry)
        mask = destination(texts[1], 2)
        active = assign([*destination(texts[0]), *mask], [word(total), _carry(total), 0])
        return [If(ACTIVE, tuple(active), tuple(assign(mask, [0, 0])))]
    if name == "cndmask_b32":
        chosen = _bit(operand(exactly(4, texts)[3], 2)[0], 0)
        value = op("if", chosen, _one(texts[2]), _one(texts[1]))
    else:
        value = _function(name, texts, f"v_{name}")
    return [If(ACTIVE, (Assign(destination(texts[0])[0], value),))]


def _scalar(name: str, texts: list[str]) -> list[Operation]:
    if match := _COMPARE.fullmatch(name):
        return [Assign(_SCC, _compare(match, exactly(2, texts)))]
    if name in ("bitcmp0_b32", "bitcmp1_b32"):
        bit = op("&", _shift(">>")(*map(_one, exactly(2, texts))), 1)
        return [Assign(_SCC, op("==", bit, int(name[6])))]
    if name in ("movk_i32", "addk_i32", "mulk_i32"):
        constant = str(signed(_one(exactly(2, texts)[1]), 16))
        if name == "movk_i32":
            return _scalar("mov_b32", [texts[0], constant])
        return _scalar(name.replace("k", ""), [texts[0], texts[0], constant])
    if name.endswith("_b64"):
        return _scalar_pair(name.removesuffix("_b64"), texts)
    if name == "cselect_b32":
        chosen = op("if", Reg(_SCC), *map(_one, exactly(3, texts)[1:]))
        return assign(destination(texts[0]), [chosen])
    if (match := _WITH_CARRY.fullmatch(name)) and name.endswith("u32"):
        total = _sum(match, _one(exactly(3, texts)[1]), _one(texts[2]), Reg(_SCC))
        return assign([*destination(texts[0]), _SCC], [word(total), _carry(total)])
    value = _function(name, texts, f"s_{name}")
    flag = _flag(name, value, texts)
    return assign([*destination(texts[0]), _SCC], [value, flag])


def _flag(name: str, value: Expr, texts: list[str]) -> Expr:
    """Return scc after a scalar instruction."""
    kind = name.partition("_")[0]
    if kind in ("mov", "mul", "brev"):
        return Reg(_SCC)
    if kind in ("min", "max"):
        less = _signed("<") if name.endswith("i32") else _binary("<")
        return (less if kind == "min" else _swapped(less))(_one(texts[1]), _one(texts[2]))
    if kind in ("add", "sub"):
        exact = _signed("+" if kind == "add" else "-")(_one(texts[1]), _one(texts[2]))
        return op("!=", exact, signed(value, 32))
    return op("!=", value, 0)


def _scalar_pair(name: str, texts: list[str]) -> list[Operation]:
    if name == "getpc":
        return assign(destination(exactly(1, texts)[0], 2), [0, 0])
    if name in ("bcnt1_i32", "ff1_i32"):
        bits = [_bit(half, i) for half in operand(exactly(2, texts)[1], 2) for i in range(32)]
        if name == "ff1_i32":
            lowest = word(-1)
            for i in reversed(range(64)):
                lowest = op("if", bits[i], i, lowest)
            return assign(destination(texts[0]), [lowest])
        count = _binary("+")(*bits)
        return assign([*destination(texts[0]), _SCC], [count, op("!=", count, 0)])
    function = _BITWISE.get(name.removesuffix("_saveexec"))
    if not function and name not in ("mov", "not", "cselect", "lshl"):
        raise UnsupportedError(f"the value that s_{name}_b64 computes is not modelled")
    exactly(2 if name in ("mov", "not") or name.endswith("_saveexec") else 3, texts)
    names, first = destination(texts[0], 2), operand(texts[1], 2)
    if name == "mov":
        return assign(names, first)
    if name == "cselect":
        return _mask(names, Reg(_SCC), first, operand(texts[2], 2))
    saved: list[Expr] = []
    if name == "lshl":
        whole = op("|", first[0], op("<<", first[1], 32))
        shifted = op("<<", whole, op("&", _one(texts[2]), 63))
        values = [word(shifted), word(op(">>", shifted, 32))]
    elif function is None:
        values = [_not(half) for half in first]
    elif name.endswith("_saveexec"):
        saved, names = operand("exec", 2), (*names, *registers("exec"))
        values = list(map(function, first, saved))
    else:
        values = list(map(function, first, operand(texts[2], 2)))
    return assign([*names, _SCC], [*saved, *values, op("or", *values)])
