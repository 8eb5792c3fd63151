"""32-bit Arm."""

from __future__ import annotations

import re
from collections.abc import Callable

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.source import Source
from relmodel.formats import Options
from relmodel.formats.cpu.arm_flags import CONDITIONS, C, arithmetic_flags, result_flags
from relmodel.formats.cpu.jumps import jump_through, read_value_or_label, with_jumps
from relmodel.formats.cpu.reservations import load_exclusive, store_exclusive
from relmodel.formats.litmus.columns import read_test
from relmodel.formats.litmus.frame import read_frame
from relmodel.formats.litmus.operands import exactly, number, split_instruction, unknown_instruction
from relmodel.formats.litmus.registers import Registers, depending_on
from relmodel.formats.widths import BYTES, LOADED, extended, store_low
from relmodel.program.architecture import Architecture, event_set
from relmodel.program.expressions import Expr, Reg, op, signed, unsigned
from relmodel.program.instructions import BRANCH, Assign, If, Jump, Operation, fence, load
from relmodel.program.litmus import Test

ARCHITECTURE = Architecture(
    name="ARM",
    default_model="armv7",
    two_event_updates=True,
    own_names={
        "DMB": event_set("DMB and DMB SY"),
        "DMB.ISH": event_set("DMB ISH"),
        "DMB.ST": event_set("DMB ST"),
        "DSB": event_set("DSB and DSB SY"),
        "DSB.ST": event_set("DSB ST"),
        # herd7 has no set for DMB ISHST and the like, and its models ask with `try` if there is.
        "BARRIER.ALL": event_set("DMB and DSB with SY, OSH, ISH or no option"),
        "BARRIER.ST": event_set("DMB and DSB with ST, OSHST or ISHST"),
        "ISB": event_set("ISB"),
        "EX": event_set("exclusive loads and successful exclusive stores"),
        "A": event_set("load-acquires"),
        "L": event_set("store-releases"),
        "AL": event_set("another name for A", "A"),
        "X": event_set("atomic updates in one instruction: none", "{}"),
        **{
            name: event_set("for aarch32.cat, which includes the AArch64 model: none", "{}")
            for name in ("T", "TLBI", "FAULT", "EXC-ENTRY", "EXC-RET")
        },
    },
)

_NUMBERS = {f"R{i}": i for i in range(13)} | {"FP": 11, "SP": 13, "LR": 14}
_REGISTERS = Registers(_NUMBERS, {"ip": "R12", "r13": "SP", "r14": "LR"})
_read = _REGISTERS.read
#: A barrier's option, and the set of barriers that have the same effect between threads.
_OPTIONS = {
    **dict.fromkeys(("SY", "OSH", "ISH"), ("BARRIER.ALL",)),
    **dict.fromkeys(("ST", "OSHST", "ISHST"), ("BARRIER.ST",)),
    **dict.fromkeys(("NSH", "NSHST"), ()),
}
_SHIFTS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "lsl": lambda a, count: op("<<", a, count),
    "lsr": lambda a, count: op(">>", unsigned(a, 32), count),
    "asr": lambda a, count: op(">>", signed(a, 32), count),
}
_OPERATORS = {
    "add": "+", "sub": "-", "rsb": "-", "mul": "*",
    "and": "&", "bic": "&", "orr": "|", "eor": "^", "xor": "^",
}  # fmt: skip
#: Instructions that keep only the flags of another.
_TESTS = {"cmp": "sub", "cmn": "add", "tst": "and", "teq": "eor"}
_SETTING = (*_OPERATORS, "mov", "mvn")
_ACCESS_TAGS = {"ldr": [], "str": [], "lda": ["A"], "stl": ["L"]}
_ACCESS = re.compile(r"(ldr|str|lda|stl)(ex)?(s?[bh])?")
_MNEMONICS = frozenset({
    *_SETTING, *(f"{name}s" for name in _SETTING), *_TESTS, *_SHIFTS, "movw", "movt",
    *(kind + ex + size for kind in _ACCESS_TAGS for ex in ("", "ex") for size in ("", "b", "h")),
    "ldrsb", "ldrsh", "ldrd", "ldm", "ldmia", "ldmib", "b", "bx", "cbz", "cbnz", "dmb", "dsb",
    "isb", "nop",
})  # fmt: skip
_BRACKETED = re.compile(r"\[([^\]]*)\]\s*(!?)")


def _lower(text: str) -> list[Operation]:
    mnemonic, operands = split_instruction(text)
    if mnemonic in _MNEMONICS:
        return _unconditional(mnemonic, operands)
    name, condition = mnemonic[:-2], CONDITIONS.get(mnemonic[-2:])
    if name not in _MNEMONICS or name.startswith("cb") or condition is None:
        raise unknown_instruction(mnemonic, _MNEMONICS)
    if name == "b":
        return [Jump(exactly(1, operands)[0], condition, BRANCH)]
    if name == "bx":
        raise UnsupportedError("BX with a condition")
    # `ANDEQ R0,R0,R0` is the word 0, which has long served as a no-op.
    if mnemonic == "andeq" and len(operands) == 3 and len(set(map(str.lower, operands))) == 1:
        return []
    # Unlike a branch, a condition gives no control dependency.
    return [If(condition, tuple(_unconditional(name, operands)))]


def _unconditional(mnemonic: str, operands: list[str]) -> list[Operation]:
    if access := _ACCESS.fullmatch(mnemonic):
        return _access(access, operands)
    if mnemonic in ("ldrd", "ldm", "ldmia", "ldmib"):
        return _load_several(mnemonic, operands)
    if mnemonic in ("dmb", "dsb", "isb"):
        option = exactly(1, operands or ["SY"])[0].upper()
        if option not in _OPTIONS or (mnemonic == "isb" and option != "SY"):
            raise UnsupportedError(f"the option '{option[:40]}' of {mnemonic.upper()}")
        name = mnemonic.upper() + ("" if option == "SY" else f".{option}")
        return [fence(name, *(_OPTIONS[option] if mnemonic != "isb" else ()))]
    if mnemonic == "nop":
        exactly(0, operands)
        return []
    if mnemonic == "b":
        return [Jump(exactly(1, operands)[0])]
    if mnemonic == "bx":
        target = Reg(_REGISTERS.name(exactly(1, operands)[0]))
        return jump_through(target, is_link=target.name == "LR")
    if mnemonic in ("cbz", "cbnz"):
        register, label = exactly(2, operands)
        return [Jump(label, op("==" if mnemonic == "cbz" else "!=", _read(register), 0), BRANCH)]
    if mnemonic in ("movw", "movt"):
        register, half = exactly(2, operands)
        value = unsigned(_operand([half]), 16)
        if mnemonic == "movt":
            value = op("|", op("<<", value, 16), op("&", _read(register), 0xFFFF))
        return [_REGISTERS.write(register, signed(value, 32))]
    return _arithmetic(mnemonic, operands)


def _operand(words: list[str]) -> Expr:
    """Read a constant, or a register that may be shifted."""
    if len(words) not in (1, 2):
        raise InputError("expected a constant, a register, or a register and a shift")
    if words[1:]:
        shift, amount = split_instruction(words[1].replace("#", " #"))
        if shift not in _SHIFTS:
            raise UnsupportedError(f"the shift '{shift[:40]}'")
        return _SHIFTS[shift](_read(words[0]), op("&", _operand(exactly(1, amount)), 0xFF))
    if re.match(r"[-+#0-9]", words[0]):
        return signed(number(words[0].removeprefix("#")), 32)
    return _read(words[0])


def _arithmetic(mnemonic: str, operands: list[str]) -> list[Operation]:
    if len(operands) < 2:
        raise InputError(f"expected at least 2 operands, found {len(operands)}")
    name = _TESTS.get(mnemonic) or mnemonic.removesuffix("s")
    if name in ("mov", "mvn") or mnemonic in _TESTS or len(operands) == 2:
        first, rest = operands[0], operands[1:]
    else:
        first, rest = operands[1], operands[2:]
    a = _read(first)
    b = _operand(rest)
    if name in ("mvn", "bic"):
        b = op("^", b, -1)
    if name == "rsb":
        a, b = b, a
    if name in _SHIFTS:
        result = signed(_SHIFTS[name](a, op("&", b, 0xFF)), 32)
    else:
        result = signed(op(_OPERATORS[name], a, b) if name in _OPERATORS else b, 32)
    flags = _flags(name, a, b, result, rest) if name != mnemonic else []
    return [*flags] if mnemonic in _TESTS else [*flags, _REGISTERS.write(operands[0], result)]


def _flags(name: str, a: Expr, b: Expr, result: Expr, last: list[str]) -> list[Assign]:
    """`last` is the text of the last operand, whose form decides a logical instruction's carry."""
    if (sign := _OPERATORS.get(name, "")) in ("+", "-"):
        flags = arithmetic_flags(sign, a, b, 32)
    elif last[1:]:
        raise UnsupportedError("flags that are set by a shift")
    else:
        flags = result_flags(result, 32)
        if isinstance(constant := _operand(last), int) and not 0 <= constant <= 0xFF:
            flags[C] = int(constant < 0)
    return [Assign(flag.name, value) for flag, value in flags.items()]


def _address(words: list[str]) -> tuple[Expr, list[Operation]]:
    """Return an address, and the update of its base register if there is one."""
    if not words:
        raise InputError("expected an address such as [R1]")
    match = _BRACKETED.fullmatch(words[0])
    # herd7 lets the brackets be left out.
    register, *offset = [word.strip() for word in match[1].split(",")] if match else words[:1]
    base = Reg(_REGISTERS.name(register))
    if words[1:]:
        if offset or not match or match[2]:
            raise InputError(f"unexpected '{words[1][:40]}' after the address")
        return base, [Assign(base.name, op("+", base, _operand(words[1:])))]
    address = op("+", base, signed(_operand(offset), 32)) if offset else base
    return address, [Assign(base.name, address)] if match and match[2] else []


def _access(access: re.Match[str], operands: list[str]) -> list[Operation]:
    kind, exclusive, width = access[1], access[2], access[3] or "w"
    size, tags = BYTES[width[-1]], _ACCESS_TAGS[kind]
    registers = 2 if exclusive and kind[0] == "s" else 1
    address, moved = _address(operands[registers:])
    if kind[0] == "l":
        value = extended(LOADED, size, sign=width not in ("b", "h"))
        if exclusive:
            read = load_exclusive(LOADED.name, address, size, tags)
        else:
            read = [load(LOADED.name, address, size, tags)]
        return [*read, *moved, _REGISTERS.write(operands[0], value)]
    write = store_low(address, _read(operands[registers - 1]), size, tags)
    if exclusive:
        return store_exclusive(write, lambda failed: [_REGISTERS.write(operands[0], failed)])
    return [write, *moved]


def _register_number(word: str) -> int:
    """LDM fills registers in this order, however they are listed. Symbolic ones come last."""
    return _NUMBERS.get(_REGISTERS.name(word), 16)


def _load_several(mnemonic: str, operands: list[str]) -> list[Operation]:
    moved: list[Operation] = []
    if mnemonic == "ldrd":
        count = 1 if len(operands) > 1 and operands[1].startswith("[") else 2
        address, moved = _address(operands[count:])
        targets = operands[:count]
        if count == 1:
            name = _REGISTERS.name(targets[0])
            if not name[1:].isdigit():
                raise InputError(f"expected a second register after {targets[0]}")
            targets.append(f"R{int(name[1:]) + 1}")
    else:
        base, listed = exactly(2, operands)
        if base.endswith("!") or "-" in listed:
            raise UnsupportedError("LDM with write-back or a range of registers")
        if listed[:1] + listed[-1:] != "{}":
            raise InputError("expected registers in { }")
        address = op("+", _read(base), 4 * (mnemonic == "ldmib"))
        targets = sorted(listed[1:-1].split(","), key=_register_number)
    words = [Reg(f"%word{i}") for i in range(len(targets))]
    loads = [load(word.name, op("+", address, 4 * i), 4) for i, word in enumerate(words)]
    # As in herd7, each register depends on all the loads.
    values = [depending_on(signed(word, 32), *words) for word in words]
    return [*loads, *moved, *map(_REGISTERS.write, targets, values)]


_SYNTAX = _REGISTERS.syntax._replace(value=read_value_or_label)


def parse(source: Source, options: Options) -> list[Test]:
    return [read_test(read_frame(source), ARCHITECTURE, _SYNTAX, _lower, with_jumps(options))]
