"""Integer instructions and the condition flags."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.formats.cpu.aarch64.operands import (
    flexible,
    immediate,
    is_immediate,
    register,
    registers,
    shifted,
    with_extension,
)
from relmodel.formats.cpu.arm_flags import CONDITIONS, FLAGS, C, V, arithmetic_flags, result_flags
from relmodel.formats.litmus.operands import exactly
from relmodel.formats.litmus.registers import depending_on
from relmodel.program.expressions import Expr, Reg, op, signed, unsigned
from relmodel.program.instructions import Assign, If, Operation

#: Turns an instruction's operands into operations.
Semantics = Callable[[list[str]], list[Operation]]

DECISION = frozenset({"B", "PRED"})


def _inverted(value: Expr) -> Expr:
    return op("^", value, -1)


_BINARY: dict[str, Callable[[Expr, Expr], Expr]] = {
    "add": partial(op, "+"),
    "sub": partial(op, "-"),
    "and": partial(op, "&"),
    "orr": partial(op, "|"),
    "eor": partial(op, "^"),
    "bic": lambda a, b: op("&", a, _inverted(b)),
    "orn": lambda a, b: op("|", a, _inverted(b)),
    "eon": lambda a, b: _inverted(op("^", a, b)),
}


def _at_least(count: int, operands: list[str]) -> list[str]:
    return operands if len(operands) >= count else exactly(count, operands)


def _binary(name: str, operands: list[str]) -> list[Operation]:
    target, first = registers(_at_least(3, operands)[:2])
    return [target.set(_BINARY[name](first.value, flexible(operands[2:], target.bits)))]


def _setting_flags(name: str, operands: list[str]) -> list[Operation]:
    target, first = registers(_at_least(3, operands)[:2])
    bits, a, b = target.bits, Reg("%first"), Reg("%second")
    result = _BINARY[name](a, b)
    if name in ("add", "sub"):
        flags = arithmetic_flags("+" if name == "add" else "-", a, b, bits)
    else:
        flags = result_flags(result, bits) | dict.fromkeys((C, V), depending_on(0, a, b))
    return [
        Assign(a.name, first.value),
        Assign(b.name, flexible(operands[2:], bits)),
        target.set(result),
        *(Assign(flag.name, value) for flag, value in flags.items()),
    ]


def _move(operands: list[str]) -> list[Operation]:
    target = register(_at_least(2, operands)[0])
    return [target.set(flexible(operands[1:], target.bits))]


def _move_wide(name: str, operands: list[str]) -> list[Operation]:
    target = register(_at_least(2, operands)[0])
    immediate(operands[1], 1 << 16)
    value, field = (flexible([x, *operands[2:]], target.bits) for x in (operands[1], "0xffff"))
    if field not in [0xFFFF << shift for shift in range(0, target.bits, 16)]:
        raise InputError("expected LSL by a multiple of 16")
    if name == "movk":
        value = op("|", _BINARY["bic"](target.value, field), value)
    return [target.set(_inverted(value) if name == "movn" else value)]


def _shift(kind: str, operands: list[str]) -> list[Operation]:
    target, source = registers(exactly(3, operands)[:2])
    bits, last = target.bits, operands[2]
    amount = (
        immediate(last, bits) if is_immediate(last) else op("&", register(last).value, bits - 1)
    )
    return [target.set(shifted(kind, source.value, amount, bits))]


def _extend(kind: str, operands: list[str]) -> list[Operation]:
    target, source = map(register, exactly(2, operands))
    return [target.set(with_extension(kind, source.value))]


def _extract(operands: list[str]) -> list[Operation]:
    target, high, low = registers(exactly(4, operands)[:3])
    joined = op("|", op("<<", high.value, target.bits), low.value)
    return [target.set(op(">>", joined, immediate(operands[3], target.bits)))]


def _bit_field(name: str, operands: list[str]) -> list[Operation]:
    """Move `width` bits from bit `start` of the source to bit `place` of the target."""
    target, source = registers(exactly(4, operands)[:2])
    bits = target.bits
    first = immediate(operands[2], bits)
    if name.endswith("m"):
        top = immediate(operands[3], bits)
        start, place = (first, 0) if top >= first else (0, bits - first)
        width = top + 1 - start
    else:
        start, place = (first, 0) if "x" in name else (0, first)
        if not (width := immediate(operands[3], bits - first + 1)):
            raise InputError("a bit field cannot be empty")
    field = (signed if name[0] == "s" else unsigned)(op(">>", source.value, start), width)
    value = op("<<", field, place)
    if name[0] == "b":
        value = op("|", value, _BINARY["bic"](target.value, (1 << width) - 1 << place))
    return [target.set(value)]


def _reverse(unit: int, container: int, operands: list[str]) -> list[Operation]:
    """Reverse the order of the units in each container, by swapping ever larger neighbours."""
    target, source = registers(exactly(2, operands))
    value = source.value
    while unit < min(container, target.bits):
        evens = ((1 << target.bits) - 1) // ((1 << unit) + 1)
        low, high = op("&", value, evens), op("&", op(">>", value, unit), evens)
        value, unit = op("|", op("<<", low, unit), high), 2 * unit
    return [target.set(value)]


def _absolute(operands: list[str]) -> list[Operation]:
    target, source = registers(exactly(2, operands))
    value = signed(source.value, target.bits)
    return [target.set(op("max", value, op("-", 0, value)))]


def _multiply(sign: str, extension: str, operands: list[str]) -> list[Operation]:
    target, addend = registers(exactly(4, operands)[::3])
    a, b = (register(word, 32 if extension else target.bits).value for word in operands[1:3])
    if extension:
        a, b = with_extension(extension, a), with_extension(extension, b)
    return [target.set(op(sign, addend.value, op("*", a, b)))]


def _divide(cast: Callable[[Expr, int], Expr], operands: list[str]) -> list[Operation]:
    target, *sources = registers(exactly(3, operands))
    a, b = (cast(source.value, target.bits) for source in sources)
    return [target.set(op("if", b, op("/", a, b), 0))]


def _select(change: Callable[[Expr], Expr], swap: bool, operands: list[str]) -> list[Operation]:
    target, first, second = registers(exactly(4, operands)[:3])
    holds = CONDITIONS.get(operands[3].lower())
    if holds is None:
        raise InputError(f"expected a condition such as EQ, found '{operands[3]}'")
    ways = [(target.set(value, holds),) for value in (first.value, change(second.value))]
    return [If(holds, ways[swap], ways[not swap], DECISION)]


def _check_flags_register(word: str) -> None:
    if word.upper() != "NZCV":
        raise UnsupportedError(f"system registers other than NZCV ({word})")


def _read_flags(operands: list[str]) -> list[Operation]:
    _check_flags_register(exactly(2, operands)[1])
    placed = (op("<<", flag, 31 - i) for i, flag in enumerate(FLAGS))
    return [register(operands[0], 64).set(reduce(partial(op, "|"), placed))]


def _write_flags(operands: list[str]) -> list[Operation]:
    _check_flags_register(exactly(2, operands)[0])
    value = register(operands[1], 64).value
    return [Assign(x.name, op("&", op(">>", value, 31 - i), 1)) for i, x in enumerate(FLAGS)]


def _with_zero(position: int, semantics: Semantics) -> Semantics:
    """Return the alias of an instruction that has the zero register as one operand."""

    def alias(operands: list[str]) -> list[Operation]:
        zero = "WZR" if register(_at_least(max(position, 2), operands)[0]).bits == 32 else "XZR"
        return semantics([*operands[:position], zero, *operands[position:]])

    return alias


def _select_alias(change: Callable[[Expr], Expr], count: int, words: list[str]) -> list[Operation]:
    """CSET and CINC and their like change their one source if the condition holds."""
    target, *source, condition = exactly(count, words)
    source = source or ["WZR" if register(target).bits == 32 else "XZR"]
    return _select(change, True, [target, *source, *source, condition])


_CHANGES: dict[str, Callable[[Expr], Expr]] = {
    "inc": lambda value: op("+", value, 1),
    "inv": _inverted,
    "neg": partial(op, "-", 0),
}
_BIT_FIELDS = ("ubfm", "sbfm", "bfm", "ubfx", "sbfx", "bfxil", "ubfiz", "sbfiz", "bfi")
_MULTIPLY_FORMS = (("", "", ""), ("s", "l", "sxtw"), ("u", "l", "uxtw"))

INTEGER: dict[str, Semantics] = {
    **{name: partial(_binary, name) for name in _BINARY},
    **{f"{name}s": partial(_setting_flags, name) for name in ("add", "sub", "and", "bic")},
    "cmp": _with_zero(0, partial(_setting_flags, "sub")),
    "cmn": _with_zero(0, partial(_setting_flags, "add")),
    "tst": _with_zero(0, partial(_setting_flags, "and")),
    "neg": _with_zero(1, partial(_binary, "sub")),
    "negs": _with_zero(1, partial(_setting_flags, "sub")),
    "mvn": _with_zero(1, partial(_binary, "orn")),
    "mov": _move,
    **{name: partial(_move_wide, name) for name in ("movz", "movn", "movk")},
    **{x + v: partial(_shift, x) for x in ("lsl", "lsr", "asr", "ror") for v in ("", "v")},
    **{kind: partial(_extend, kind) for kind in ("sxtb", "sxth", "sxtw", "uxtb", "uxth", "uxtw")},
    "extr": _extract,
    **{name: partial(_bit_field, name) for name in _BIT_FIELDS},
    "rbit": partial(_reverse, 1, 64),
    **{f"rev{bits}": partial(_reverse, 8, int(bits or 64)) for bits in ("", "16", "32", "64")},
    "abs": _absolute,
    **{
        f"{prefix}{name}{suffix}": partial(_multiply, sign, extension)
        for prefix, suffix, extension in _MULTIPLY_FORMS
        for name, sign in (("madd", "+"), ("msub", "-"))
    },
    **{
        f"{prefix}{name}{suffix}": _with_zero(3, partial(_multiply, sign, extension))
        for prefix, suffix, extension in _MULTIPLY_FORMS
        for name, sign in (("mul", "+"), ("mneg", "-"))
    },
    "udiv": partial(_divide, unsigned),
    "sdiv": partial(_divide, signed),
    "csel": partial(_select, lambda value: value, False),
    **{f"cs{name}": partial(_select, change, False) for name, change in _CHANGES.items()},
    **{f"c{name}": partial(_select_alias, change, 3) for name, change in _CHANGES.items()},
    "cset": partial(_select_alias, _CHANGES["inc"], 2),
    "csetm": partial(_select_alias, _inverted, 2),
    "mrs": _read_flags,
    "msr": _write_flags,
}
