"""The instructions that only compute. One that is not modelled gives unknown values."""

from __future__ import annotations

import math
from collections.abc import Callable

from relmodel.base.memos import memo
from relmodel.events.traces import SELECT, Function, Lenient, Number, Unknown
from relmodel.formats.ssa.nvptx import floats, integers
from relmodel.formats.ssa.nvptx.addresses import (
    CLUSTER_SHARED,
    RANK_SHIFT,
    SHARED_WINDOW,
    in_block,
    space_of,
)
from relmodel.formats.ssa.nvptx.integers import Formula, Type
from relmodel.formats.ssa.nvptx.syntax import Name, flattened
from relmodel.formats.ssa.nvptx.writer import Writer, negated, same

_VIDEO = ("add", "sub", "absdiff", "min", "max", "set", "avrg", "shl", "shr", "mad")
#: Every instruction of the ISA that writes its first operand, and touches no memory.
NAMES = (
    "abs", "add", "addc", "and", "bfe", "bfi", "bfind", "bmsk", "brev", "clz", "cnot", "copysign",
    "cos", "createpolicy", "cvt", "cvta", "div", "dp2a", "dp4a", "ex2", "fma", "fns", "getctarank",
    "isspacep", "istypep", "lg2", "lop3", "mad", "mad24", "madc", "mapa", "max", "min", "mma",
    "mov", "movmatrix", "mul", "mul24", "neg", "not", "or", "popc", "prmt", "rcp", "rem", "rsqrt",
    "sad", "selp", "set", "setp", "shf", "shl", "shr", "sin", "slct", "sqrt", "sub", "subc", "suq",
    "szext", "tanh", "testp", "txq", "xor",
    *(f"v{name}{lanes}" for name in _VIDEO for lanes in ("", "2", "4")),
)  # fmt: skip
_REALS = ("f32", "f64")
#: The qualifiers of floating-point arithmetic that are modelled.
_EXACT = {"rn", "ftz", "sat", *_REALS}
#: It stands for infinity, which cannot be rounded.
_PAST_INTEGERS = 1e30


def _absorbing(winner: int) -> Lenient:
    """For predicates, `and` and `or` need only one known operand, if that is 0 or 1."""

    def function(a: Number, b: Number) -> Number:
        return winner if winner in (a, b) else a if isinstance(a, Unknown) else b

    return Lenient(function)


LOGIC: dict[str, Function] = {
    "and": _absorbing(0), "or": _absorbing(1), "xor": integers.binary("xor", Type(1, False)),
}  # fmt: skip


def _is_integer(type_name: str) -> bool:
    return "f" not in type_name and "x" not in type_name


def lower(writer: Writer) -> None:
    if not writer.operands:
        raise writer.expected("a register to write")
    is_extended = "cc" in writer.words or writer.name in ("addc", "subc", "madc")
    # Each of these returns whether the instruction is modelled.
    lowering = _with_carry if is_extended else _SPECIAL.get(writer.name, _plain)
    if not lowering(writer):
        for register in writer.destinations(writer.operands[0]):
            writer.compute(same, [writer.code.constant(writer.unknown())], register)


def _applied(writer: Writer, formula: Formula | None) -> bool:
    if formula:
        result, *given = writer.take(1 + len(formula.operands))
        operands = [writer.source(*x) for x in zip(given, formula.operands, strict=True)]
        writer.compute(formula.function, operands, writer.destination(result).number)
    return bool(formula)


@memo(1024)
def _formula(name: str, words: tuple[str, ...], type_name: str, of: Type) -> Formula | None:
    if type_name == "pred" and name in LOGIC:
        return Formula((1, 1), LOGIC[name])
    if _is_integer(type_name):
        return integers.formula(name, of, words)
    name = "fma" if name == "mad" else name
    if name not in ("fma", *floats.OPERATIONS) or not _EXACT.issuperset(words):
        return None
    count, function = floats.arithmetic(name, of.bits, "ftz" in words, "sat" in words)
    return Formula((of.bits,) * count, function)


def _plain(writer: Writer) -> bool:
    if len(writer.types) != 1 or len(flattened(writer.operands[0])) > 1:
        return False
    if writer.name in ("min", "max") and len(writer.operands) == 4:
        return False
    formula = _formula(writer.name, tuple(writer.words), writer.types[0], writer.type())
    return _applied(writer, formula)


def _with_carry(writer: Writer) -> bool:
    of, name, code = writer.type(), writer.name.removesuffix("c"), writer.code
    result, *given = writer.take(4 if name == "mad" else 3)
    operands = [writer.source(x, of.bits) for x in given]
    if name == "mad" and (product := integers.formula("mul", of, writer.words)):
        operands[:2] = [writer.compute(product.function, operands[:2])]
    sign = -1 if name == "sub" else 1
    carry = code.constant(0) if name == writer.name else code.carry
    total = writer.compute(lambda a, b, c: a + sign * (b + c), [*operands, carry])
    writer.compute(lambda value: value & of.mask, [total], writer.destination(result).number)
    if "cc" in writer.words:
        writer.compute(lambda value: value >> of.bits & 1, [total], code.carry)
    return True


def _move(writer: Writer) -> bool:
    bits, (results, sources) = writer.type().bits, map(flattened, writer.take(2))
    if not results or not sources:
        raise writer.expected("a value in the braces")
    if len(results) == len(sources):
        for result, source in zip(results, sources, strict=True):
            writer.compute(same, [writer.source(source, bits)], writer.destination(result).number)
    elif len(results) == 1:
        each = bits // len(sources)
        parts = [writer.source(x, each) for x in sources]
        into = writer.destination(results[0]).number
        writer.compute(lambda *x: sum(y << i * each for i, y in enumerate(x)), parts, into)
    else:
        each, whole = bits // len(results), writer.source(writer.operands[1], bits)
        for i, result in enumerate(results):
            into = writer.destination(result).number
            writer.compute(lambda x, at=i * each: (x >> at) % (1 << each), [whole], into)
    return True


@memo(1024)
def _comparison(test: str, type_name: str, of: Type, flushes: bool) -> Function | None:
    if _is_integer(type_name):
        return integers.comparison(test, of)
    return floats.comparison(test, of.bits, flushes) if type_name in _REALS else None


def _compare(writer: Writer) -> bool:
    of, combine = writer.type(), LOGIC.get(writer.word(LOGIC))
    tests = (_comparison(x, writer.types[-1], of, "ftz" in writer.words) for x in writer.words)
    if not (function := next(filter(None, tests), None)):
        return False
    result, a, b, *other = writer.take(4 if combine else 3)
    operands, results = [writer.source(x, of.bits) for x in (a, b)], writer.destinations(result)
    if writer.name == "setp" and len(results) == 1 and not combine:
        writer.compute(function, operands, results[0])
        return True
    truths = [holds := writer.compute(function, operands), writer.compute(negated, [holds])]
    if combine:
        truths = [writer.compute(combine, [x, writer.source(other[0], 1)]) for x in truths]
    if writer.name == "setp":
        true = 1
    elif _is_integer(writer.types[0]):
        true = writer.type(0).mask
    elif writer.types[0] == "f32":
        true = floats.encoded(1, 32)
    else:
        return False
    for register, truth in zip(results, truths, strict=False):
        writer.compute(lambda x: x * true, [truth], register)
    return True


def _select(writer: Writer) -> bool:
    bits, (result, a, b, c) = writer.type(0).bits, writer.take(4)
    condition = writer.source(c, 1 if writer.name == "selp" else 32)
    if writer.name == "slct":
        if not (test := _comparison("ge", writer.types[-1], writer.type(), "ftz" in writer.words)):
            return False
        condition = writer.compute(test, [condition, writer.code.constant(0)])
    operands = writer.source(a, bits), writer.source(b, bits), condition
    writer.compute(SELECT, operands, writer.destination(result).number)
    return True


def _convert(writer: Writer) -> bool:
    known = {*writer.types, *_EXACT, *floats.TO_INTEGRAL}
    is_known = all(_is_integer(x) or x in _REALS for x in writer.types)
    if len(writer.types) != 2 or not is_known or not known.issuperset(writer.words):
        return False
    to, of, register = writer.type(0), writer.type(1), writer.destination(writer.operands[0])
    flushes, saturates = "ftz" in writer.words, "sat" in writer.words
    rounded = floats.TO_INTEGRAL.get(writer.word(floats.TO_INTEGRAL), int)
    read, write = floats.reader(of.bits, flushes), floats.writer(to.bits, flushes, saturates)
    mask = (1 << max(register.bits, to.bits)) - 1

    def real_to_integer(pattern: int) -> int:
        if math.isnan(value := read(pattern)):
            return 1 << (to.bits - 1) if 64 in (of.bits, to.bits) else 0
        finite = max(-_PAST_INTEGERS, min(value, _PAST_INTEGERS))
        return to.clamped(rounded(finite)) & mask

    def real_to_real(pattern: int) -> int:
        value = read(pattern)
        is_rounded = writer.word(floats.TO_INTEGRAL) and math.isfinite(value)
        return write(math.copysign(rounded(value), value) if is_rounded else value)

    narrow = to.clamped if saturates else to.value
    functions: dict[tuple[bool, ...], Function] = {
        (True, True): lambda pattern: narrow(of.value(pattern)) & mask,
        (True, False): real_to_integer,
        (False, True): lambda pattern: write(floats.nearest(of.value(pattern), to.bits)),
        (False, False): real_to_real,
    }
    return _applied(writer, Formula((of.bits,), functions[tuple(map(_is_integer, writer.types))]))


def _convert_address(writer: Writer) -> bool:
    function: Function = same
    if writer.spaces() == ["shared"]:
        window = 0 if "to" in writer.words else SHARED_WINDOW
        function = lambda address: window + address % SHARED_WINDOW  # noqa: E731
    return _applied(writer, Formula((writer.type().bits,), function))


def _is_in_space(writer: Writer) -> bool:
    spaces, is_own = writer.spaces(), CLUSTER_SHARED not in writer.words

    def function(address: int, rank: int) -> int:
        is_remote = space_of(address) == "shared" and _rank(address, rank) != rank
        return int(space_of(address) in spaces and not (is_own and is_remote))

    return _ranked(writer, function, 64)


def _rank(address: int, own: int) -> int:
    return top - 1 if (top := address >> RANK_SHIFT & 0xFF) else own


def _ranked(writer: Writer, function: Function, bits: int) -> bool:
    result, address = writer.take(2)
    operands = writer.source(address, bits), writer.source(Name("%cluster_ctarank"))
    writer.compute(function, operands, writer.destination(result).number)
    return True


_SPECIAL: dict[str, Callable[[Writer], bool]] = {
    "mov": _move,
    "set": _compare,
    "setp": _compare,
    "selp": _select,
    "slct": _select,
    "cvt": _convert,
    "cvta": _convert_address,
    "isspacep": _is_in_space,
    "mapa": lambda writer: _applied(writer, Formula((writer.type().bits, 32), in_block)),
    "getctarank": lambda writer: _ranked(writer, _rank, writer.type().bits),
    "mma": lambda _: False,
}
