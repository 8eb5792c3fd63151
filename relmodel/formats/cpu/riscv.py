"""RISC-V (RV64)."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

from relmodel.base.errors import InputError
from relmodel.base.source import Source
from relmodel.formats import Options
from relmodel.formats.cpu.doublewords import with_whole_loads
from relmodel.formats.cpu.jumps import jump_through, read_value_or_label, with_jumps
from relmodel.formats.cpu.reservations import attempt, is_reserved, reserve, sized
from relmodel.formats.litmus.columns import read_test
from relmodel.formats.litmus.frame import read_frame
from relmodel.formats.litmus.operands import exactly, number, split_instruction, unknown_instruction
from relmodel.formats.litmus.registers import Registers, depending_on
from relmodel.formats.widths import (
    BYTES,
    LOADED,
    Binary,
    extended,
    on_bits,
    on_signed,
    on_unsigned,
    shift,
    store_low,
)
from relmodel.program.architecture import ONE_EVENT_UPDATES, Architecture, event_set
from relmodel.program.expressions import Expr, Reg, op, signed, unsigned
from relmodel.program.instructions import (
    BRANCH,
    Assume,
    Either,
    Jump,
    Operation,
    fence,
    load,
    update,
)
from relmodel.program.litmus import Test

_ACCESSES = ("r", "w", "rw")

ARCHITECTURE = Architecture(
    name="RISCV",
    default_model="rvwmo",
    unfilled=ONE_EVENT_UPDATES,
    mixed_sizes=True,
    bytewise_if_misaligned=True,
    narrow_reads=True,
    dartagnan_names={
        "AMO": event_set("AMOs", "R & W"),
        "X": event_set("successful store-conditionals", "EX & W"),
    },
    own_names={
        **{
            f"Fence.{before}.{after}": event_set(f"fence {before},{after}")
            for before in _ACCESSES
            for after in _ACCESSES
        },
        "Fence.tso": event_set("fence.tso"),
        "Fence.i": event_set("fence.i"),
        "X": event_set("AMOs, each one event in both R and W, and the reads of failed amocas"),
        "EX": event_set("load-reserved and successful store-conditional accesses"),
        "Acq": event_set("accesses with .aq alone, other than sc"),
        "Rel": event_set("accesses with .rl alone, other than lr"),
        "AcqRel": event_set("accesses with both .aq and .rl"),
        "Sc": event_set("herd7's older name for .aq.rl accesses: none", "{}"),
    },
)

_ABI_NAMES = [
    "zero", "ra", "sp", "gp", "tp", "t0", "t1", "t2", "s0", "s1", *(f"a{i}" for i in range(8)),
    *(f"s{i}" for i in range(2, 12)), "t3", "t4", "t5", "t6",
]  # fmt: skip
_REGISTERS = Registers(
    (f"x{i}" for i in range(32)),
    {abi: f"x{i}" for i, abi in enumerate(_ABI_NAMES)} | {"fp": "x8"},
    zero="x0",
)
_name, _read, _write = _REGISTERS.name, _REGISTERS.read, _REGISTERS.write
_ORDERING = re.compile(r"(.*?)(\.aq)?(\.rl|(?<=\.aq)rl)?")
_ACCESS = re.compile(r"([ls])([bhwd])(u?)|(lr|sc|amo[a-z]+)\.([bhwd])")


_ARITHMETIC: dict[str, Binary] = {
    "add": on_bits("+"), "sub": on_bits("-"), "mul": on_bits("*"),
    "and": on_bits("&"), "or": on_bits("|"), "xor": on_bits("^"),
    "slt": on_signed("<"), "sltu": on_unsigned("<"),
    "sll": shift("<<", signed), "srl": shift(">>", unsigned), "sra": shift(">>", signed),
}  # fmt: skip
_AMO: dict[str, Binary] = {
    **{f"amo{name}": _ARITHMETIC[name] for name in ("add", "and", "or", "xor")},
    "amoswap": lambda _, new, __: new,
    "amomax": on_signed("max"), "amomin": on_signed("min"),
    "amomaxu": on_unsigned("max"), "amominu": on_unsigned("min"),
}  # fmt: skip
#: The comparison, and whether its operands are swapped.
_BRANCHES: dict[str, tuple[Binary, bool]] = {
    "beq": (on_signed("=="), False), "bne": (on_signed("!="), False),
    "blt": (on_signed("<"), False), "bge": (on_signed("<="), True),
    "bgt": (on_signed("<"), True), "ble": (on_signed("<="), False),
    "bltu": (on_unsigned("<"), False), "bgeu": (on_unsigned("<="), True),
    "bgtu": (on_unsigned("<"), True), "bleu": (on_unsigned("<="), False),
}  # fmt: skip
_UNARY: dict[str, Callable[[Expr], Expr]] = {
    "mv": lambda a: a,
    "not": lambda a: op("^", a, -1),
    "neg": lambda a: signed(op("-", 0, a), 64),
    "seqz": lambda a: op("==", a, 0),
    "snez": lambda a: op("!=", a, 0),
    **{f"sext.{x}": partial(extended, size=BYTES[x], sign=True) for x in "bhwd"},
    **{f"zext.{x}": partial(extended, size=BYTES[x], sign=False) for x in "bhw"},
}


def _lower(text: str) -> list[Operation]:
    mnemonic, operands = split_instruction(text)
    ordering = _ORDERING.fullmatch(mnemonic)
    assert ordering
    if access := _ACCESS.fullmatch(ordering[1]):
        tag = ("Acq" if ordering[2] else "") + ("Rel" if ordering[3] else "")
        if (access[1], tag) in (("l", "Rel"), ("s", "Acq")):
            raise InputError(f"there is no {mnemonic}; write .aq.rl for both orders")
        # The manual promises no more of lr.rl and sc.aq than of lr and sc.
        orders = tag and (access[4], tag) not in (("lr", "Rel"), ("sc", "Acq"))
        return _access(access, operands, [tag] if orders else [])
    if mnemonic == "fence":
        sides = [side.lower() for side in exactly(2, operands or ["rw", "rw"])]
        if not all(re.fullmatch("i?o?(?:r|w|rw)", side) for side in sides):
            raise InputError("expected r, w or rw on each side of the fence")
        return [fence("Fence." + ".".join(side.lstrip("io") for side in sides))]
    if mnemonic in ("fence.i", "fence.tso", "nop"):
        exactly(0, operands)
        return [] if mnemonic == "nop" else [fence(mnemonic.capitalize())]
    if mnemonic == "j":
        return [Jump(exactly(1, operands)[0])]
    if mnemonic in ("jr", "ret"):
        name = _name(exactly(1, operands + ["ra"] * (mnemonic == "ret"))[0])
        return jump_through(Reg(name), is_link=name == "x1")
    if mnemonic.endswith("z") and mnemonic[:-1] in _BRANCHES:
        mnemonic, operands = mnemonic[:-1], [exactly(2, operands)[0], "x0", operands[1]]
    if mnemonic in _BRANCHES:
        compare, swapped = _BRANCHES[mnemonic]
        *pair, label = exactly(3, operands)
        a, b = map(_read, pair[::-1] if swapped else pair)
        return [Jump(label, compare(a, b, 64), BRANCH)]
    value = _computed(mnemonic, operands)
    return [_write(operands[0], value)]


def _computed(mnemonic: str, operands: list[str]) -> Expr:
    if mnemonic == "li":
        return signed(number(exactly(2, operands)[1]), 64)
    if mnemonic == "lui":
        return signed(number(exactly(2, operands)[1]) << 12, 32)
    if mnemonic in _UNARY:
        return _UNARY[mnemonic](_read(exactly(2, operands)[1]))
    bits = 32 if mnemonic.endswith("w") else 64
    with_register = mnemonic.removesuffix("w")
    name = "sltu" if with_register == "sltiu" else with_register.removesuffix("i")
    if name not in _ARITHMETIC:
        raise unknown_instruction(
            mnemonic, [*_ARITHMETIC, *_BRANCHES, *_UNARY, "lw", "sw", "fence"]
        )
    _, first, second = exactly(3, operands)
    other = _read(second) if name == with_register else number(second)
    return signed(_ARITHMETIC[name](_read(first), other, bits), bits)


def _overlaps_reservation(address: Expr, size: int) -> Expr:
    """An `sc.w` may follow an `lr.d` of either half, and an `sc.d` an `lr.w`."""
    others = [(0, 8), (-4, 8)] if size == 4 else [(0, 4), (4, 4)]
    loads = (sized(op("+", address, offset), length) for offset, length in [(0, size), *others])
    return op("or", *map(is_reserved, loads))


def _compare_and_swap(
    address: Expr, expected: Expr, new: Expr, size: int, tags: list[str]
) -> Either:
    """One that fails does not release. It may write the old value back, which allows no more."""
    matches = on_unsigned("==")(LOADED, expected, 8 * size)
    value = unsigned(depending_on(new, expected), 8 * size)
    acquires = ["Acq" for tag in tags if tag.startswith("Acq")]
    success = update(LOADED.name, address, value, size, [*tags, "X"]), Assume(matches)
    failure = load(LOADED.name, address, size, [*acquires, "X"]), Assume(op("not", matches))
    return Either((success, failure))


def _access(access: re.Match[str], operands: list[str], tags: list[str]) -> list[Operation]:
    kind, size = access[1] or access[4], BYTES[access[2] or access[5]]
    bits = 8 * size
    is_odd = (access[3] and (kind == "s" or size == 8)) or (kind in ("lr", "sc") and size < 4)
    if kind not in ("l", "s", "lr", "sc", "amocas", *_AMO) or is_odd:
        raise unknown_instruction(access[0], _AMO)
    exactly(2 if kind in ("l", "s", "lr") else 3, operands)
    address = _REGISTERS.displaced(operands[-1], "0(x5)")
    if kind == "s":
        return [store_low(address, _read(operands[0]), size, tags)]
    if kind == "sc":
        write = store_low(address, _read(operands[1]), size, [*tags, "EX"])
        matches = _overlaps_reservation(address, size)
        success = (
            Assume(matches),
            write._replace(result="%written"),
            # The result depends on the store, and on its address as herd7 has it.
            _write(operands[0], op("+", Reg("%written"), op("-", address, address))),
        )
        return attempt(matches, success, [_write(operands[0], 1)])
    result = _write(operands[0], extended(LOADED, size, sign=not access[3]))
    if kind == "l":
        return [load(LOADED.name, address, size, tags), result]
    if kind == "lr":
        return [
            reserve(sized(address, size)),
            load(LOADED.name, address, size, [*tags, "EX"]),
            result,
        ]
    if kind == "amocas":
        expected, given = map(_read, operands[:2])
        return [_compare_and_swap(address, expected, given, size, tags), result]
    new = unsigned(_AMO[kind](LOADED, _read(operands[1]), bits), bits)
    return [update(LOADED.name, address, new, size, [*tags, "X"]), result]


_SYNTAX = _REGISTERS.syntax._replace(value=read_value_or_label)


def parse(source: Source, options: Options) -> list[Test]:
    lay_out = with_whole_loads(with_jumps(options))
    return [read_test(read_frame(source), ARCHITECTURE, _SYNTAX, _lower, lay_out)]
