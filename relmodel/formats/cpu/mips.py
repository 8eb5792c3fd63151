"""MIPS64. As in herd7, a branch has no delay slot."""

from __future__ import annotations

import re

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.source import Source
from relmodel.formats import Options
from relmodel.formats.cpu.jumps import jump_through, read_value_or_label, with_jumps
from relmodel.formats.cpu.reservations import load_exclusive, store_exclusive
from relmodel.formats.litmus.columns import read_test
from relmodel.formats.litmus.frame import read_frame
from relmodel.formats.litmus.operands import (
    exactly,
    number,
    split_displaced,
    split_instruction,
    unknown_instruction,
)
from relmodel.formats.litmus.registers import Registers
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
from relmodel.program.architecture import Architecture, event_set
from relmodel.program.expressions import Expr, Reg, op, signed, unsigned
from relmodel.program.instructions import BRANCH, Jump, Operation, fence, load
from relmodel.program.litmus import Test

ARCHITECTURE = Architecture(
    name="MIPS",
    default_model="mips",
    two_event_updates=True,
    own_names={
        "SYNC": event_set("sync"),
        "EX": event_set("load-linked and successful store-conditional accesses"),
        "X": event_set("atomic updates in one instruction: none", "{}"),
    },
)

_ABI_NAMES = [
    "zero", "at", "v0", "v1", *(f"a{i}" for i in range(4)), *(f"t{i}" for i in range(8)),
    *(f"s{i}" for i in range(8)), "t8", "t9", "k0", "k1", "gp", "sp", "fp", "ra",
]  # fmt: skip
_NAMES = {abi: f"${i}" for i, abi in enumerate(_ABI_NAMES)}
# herd7 has a4 to a7 as further registers, apart from t0 to t3.
_NAMES |= {f"a{i}": f"$a{i}" for i in range(4, 8)}
_SPELLINGS = {x: name for abi, name in _NAMES.items() for x in (abi, f"${abi}", name)}
_REGISTERS = Registers((), _SPELLINGS, zero="$0")
_name, _read, _write = _REGISTERS.name, _REGISTERS.read, _REGISTERS.write
_ACCESS = re.compile(r"(l|s|ll|sc)((?<=ll|sc)d?|(?<!ll|sc)[bhwd])((?<=l[bhw])u)?")

#: These are on 32 bits, or on 64 with a `d` before them. Overflow does not trap.
_SIZED: dict[str, Binary] = {
    "add": on_bits("+"), "addu": on_bits("+"), "sub": on_bits("-"), "subu": on_bits("-"),
    "mul": on_bits("*"),
    "sll": shift("<<", signed), "srl": shift(">>", unsigned), "sra": shift(">>", signed),
}  # fmt: skip
_LOGICAL: dict[str, Binary] = {
    "and": on_bits("&"), "or": on_bits("|"), "xor": on_bits("^"),
    "nor": lambda a, b, _: op("^", op("|", a, b), -1),
}  # fmt: skip
_COMPARING: dict[str, Binary] = {"slt": on_signed("<"), "sltu": on_unsigned("<")}
#: For each mnemonic, its operation and its width.
_ARITHMETIC = {
    **{name: (compute, 32) for name, compute in _SIZED.items()},
    **{f"d{name}": (compute, 64) for name, compute in _SIZED.items()},
    **{name: (compute, 64) for name, compute in (_LOGICAL | _COMPARING).items()},
}
_SHIFTS = [name for name in _ARITHMETIC if name.endswith(("sll", "srl", "sra"))]
_IMMEDIATE = re.compile(r"(d?add|d?sub|slt|and|x?or)i(u?)")
#: The comparison with zero, and whether its operands are swapped.
_ZERO_BRANCHES = {
    "beqz": ("==", False), "bnez": ("!=", False), "bltz": ("<", False), "blez": ("<=", False),
    "bgtz": ("<", True), "bgez": ("<=", True),
}  # fmt: skip


def _lower(text: str) -> list[Operation]:
    mnemonic, operands = split_instruction(text)
    if access := _ACCESS.fullmatch(mnemonic):
        return _access(access, *exactly(2, operands))
    if mnemonic == "sync":
        if operands and number(exactly(1, operands)[0]):
            raise UnsupportedError("a sync of any type but 0")
        return [fence("SYNC")]
    if mnemonic == "nop":
        exactly(0, operands)
        return []
    if mnemonic in ("b", "j"):
        return [Jump(exactly(1, operands)[0])]
    if mnemonic == "jr":
        name = _name(exactly(1, operands)[0])
        return jump_through(Reg(name), is_link=name == "$31")
    if mnemonic in ("beq", "bne"):
        first, second, label = exactly(3, operands)
        compare = on_signed("==" if mnemonic == "beq" else "!=")
        return [Jump(label, compare(_read(first), _read(second), 64), BRANCH)]
    if mnemonic in _ZERO_BRANCHES:
        (word, label), (sign, swapped) = exactly(2, operands), _ZERO_BRANCHES[mnemonic]
        a, b = (0, _read(word)) if swapped else (_read(word), 0)
        return [Jump(label, on_signed(sign)(a, b, 64), BRANCH)]
    value = _computed(mnemonic, operands)
    return [_write(operands[0], value)]


def _computed(mnemonic: str, operands: list[str]) -> Expr:
    if mnemonic == "move":
        return _read(exactly(2, operands)[1])
    if mnemonic in ("li", "lui"):
        return signed(number(exactly(2, operands)[1]) << 16 * (mnemonic == "lui"), 32)
    if mnemonic in ("ext", "dext"):
        _, source, *field = exactly(4, operands)
        (start, length), bits = map(number, field), 32 if mnemonic == "ext" else 64
        if not 0 <= start < start + length <= bits:
            raise InputError(f"expected a field within {bits} bits")
        return signed(unsigned(op(">>", _read(source), start), length), bits)
    immediate = _IMMEDIATE.fullmatch(mnemonic)
    name = immediate[1] + immediate[2] if immediate else mnemonic
    if name.removesuffix("v") in _SHIFTS:
        name = name.removesuffix("v")
    if name not in _ARITHMETIC:
        raise unknown_instruction(mnemonic, [*_ARITHMETIC, *_ZERO_BRANCHES, "lw", "sw", "sync"])
    compute, bits = _ARITHMETIC[name]
    _, first, second = exactly(3, operands)
    if immediate:
        other = extended(number(second), 2, sign=name not in _LOGICAL)
    else:
        other = number(second) if mnemonic in _SHIFTS else _read(second)
    return signed(compute(_read(first), other, bits), bits)


def _access(access: re.Match[str], register: str, place: str) -> list[Operation]:
    kind, size = access[1], BYTES[access[2] or "w"]
    offset, base = split_displaced(place, "0($4)")
    address = op("+", _read(base), signed(offset, 16)) if offset else _read(base)
    if kind == "s":
        return [store_low(address, _read(register), size)]
    if kind == "sc":
        write = store_low(address, _read(register), size)
        return store_exclusive(write, lambda failed: [_write(register, op("-", 1, failed))])
    result = _write(register, extended(LOADED, size, sign=not access[3]))
    if kind == "ll":
        return [*load_exclusive(LOADED.name, address, size), result]
    return [load(LOADED.name, address, size), result]


_SYNTAX = _REGISTERS.syntax._replace(value=read_value_or_label)


def parse(source: Source, options: Options) -> list[Test]:
    return [read_test(read_frame(source), ARCHITECTURE, _SYNTAX, _lower, with_jumps(options))]
