"""x86 instructions as operations, whichever way their operands are written."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from relmodel.base.errors import InputError
from relmodel.base.source import Source
from relmodel.formats.litmus.frame import Frame, read_frame
from relmodel.formats.litmus.operands import number, unknown_instruction
from relmodel.formats.widths import store_low
from relmodel.program.architecture import event_set
from relmodel.program.dartagnan import renamed
from relmodel.program.expressions import Expr, Reg, fold, op, signed, unsigned
from relmodel.program.instructions import (
    BRANCH,
    Assign,
    Emit,
    If,
    Jump,
    Link,
    Operation,
    event,
    fence,
    load,
)

NAMES = {
    "MFENCE": event_set("MFENCE"),
    "LFENCE": event_set("LFENCE"),
    "SFENCE": event_set("SFENCE"),
    "ClFlush": event_set("CLFLUSH, which is in M but neither reads nor writes"),
    "ClFlushOpt": event_set("CLFLUSHOPT, likewise"),
    "X": event_set("the accesses of XCHG and of instructions with LOCK"),
}
DARTAGNAN_NAMES = renamed(["MFENCE"]) | {"A": event_set("another name for X", "X")}


class Register(NamedTuple):
    """`bits` of a register, from bit `shift` up."""

    name: str
    bits: int
    shift: int = 0


class Memory(NamedTuple):
    address: Expr


Operand = Register | Memory | int

_ZF, _SF, _CF, _OF = map(Reg, ("ZF", "SF", "CF", "OF"))
_LESS = op("!=", _SF, _OF)
_CONDITIONS: dict[str, Expr] = {
    **dict.fromkeys(("e", "z"), _ZF),
    **dict.fromkeys(("b", "c"), _CF),
    "s": _SF,
    "o": _OF,
    "l": _LESS,
    "le": op("or", _ZF, _LESS),
    "be": op("or", _ZF, _CF),
}
_CONDITIONS |= {
    name: op("not", _CONDITIONS[opposite])
    for name, opposite in {"ge": "l", "g": "le", "ae": "b", "a": "be"}.items()
}
_CONDITIONS |= {f"n{name}": op("not", test) for name, test in _CONDITIONS.items()}
_CONDITIONS |= {"eq": _ZF, "lt": _LESS, "gt": _CONDITIONS["g"]}
_BINARY = {"add": "+", "sub": "-", "cmp": "-", "and": "&", "test": "&", "or": "|", "xor": "^"}
_SHIFTS = ("shl", "sal", "shr", "sar")
FLUSHES = {"clflush": "ClFlush", "clflushopt": "ClFlushOpt"}
_FENCES = ("mfence", "lfence", "sfence")
_LOCKABLE = (
    "add", "sub", "and", "or", "xor", "inc", "dec", "neg", "not", "xchg", "xadd", "cmpxchg",
)  # fmt: skip
_OPERAND_COUNTS = {
    **dict.fromkeys(("mov", "movnti", "xchg", "xadd", "cmpxchg", *_BINARY, *_SHIFTS), 2),
    **{f"cmov{name}": 2 for name in _CONDITIONS},
    **dict.fromkeys(("inc", "dec", "neg", "not", *FLUSHES), 1),
    **{f"set{name}": 1 for name in _CONDITIONS},
}
MNEMONICS = frozenset(_OPERAND_COUNTS)
_ADDRESS = re.compile(r"([^][()]*)([(\[])([^][()]*)([)\]])")
_LOCK = re.compile(r"((?:^|[|;:])\s*lock\s*);", re.IGNORECASE)


def read_locked_frame(source: Source) -> Frame:
    """herd7 writes the prefix as `LOCK;`, whose semicolon does not end the row."""
    frame = read_frame(source)
    text, code = frame.text, frame.code
    if "lock" not in text[code].lower():  # the pattern is slow
        return frame
    joined = _LOCK.sub(r"\1 ", text[code])
    return frame._replace(text=text[: code.start] + joined + text[code.stop :])


def split_address(text: str) -> tuple[int, str] | None:
    """Return the displacement and the inside of `8(...)`. herd7 takes `8[...]` alike."""
    match = _ADDRESS.fullmatch(text)
    if not match or match[2] + match[4] not in ("()", "[]"):
        return None
    return number(match[1].strip() or "0"), match[3].strip()


def without_data(mnemonic: str, operands: Sequence[str]) -> list[Operation] | None:
    """Lower a fence, a jump or a no-op, whose operands need no decoding."""
    if mnemonic in ("nop", "nopw", "nopl", "pause", "endbr32", "endbr64"):
        return []
    if mnemonic in _FENCES and not operands:
        return [fence(mnemonic.upper())]
    if mnemonic == "jmp" and len(operands) == 1:
        return [Jump(operands[0])]
    if mnemonic[0] == "j" and mnemonic[1:] in _CONDITIONS and len(operands) == 1:
        return [Jump(operands[0], _CONDITIONS[mnemonic[1:]], BRANCH)]
    return None


class Lowering:
    """The operations of one instruction on operands of `bits`, destination first."""

    def __init__(self, bits: int, locked: bool, accumulator: str) -> None:
        self._bits, self._tags = bits, ["X"] if locked else []
        self._accumulator = Register(accumulator, bits)
        self._operations: list[Operation] = []

    def lower(self, mnemonic: str, operands: Sequence[Operand]) -> list[Operation]:
        if mnemonic not in MNEMONICS:
            raise unknown_instruction(mnemonic, [*MNEMONICS, *_FENCES])
        if len(operands) != _OPERAND_COUNTS[mnemonic]:
            raise InputError(
                f"expected {_OPERAND_COUNTS[mnemonic]} operands, found {len(operands)}"
            )
        if self._tags and mnemonic not in _LOCKABLE:
            raise InputError(f"{mnemonic} cannot be locked")
        if sum(isinstance(operand, Memory) for operand in operands) > 1:
            raise InputError("only one operand can be in memory")
        target, source = operands[0], operands[-1]
        if mnemonic in ("mov", "movnti"):
            self._tags += ["NT"] * (mnemonic == "movnti")
            self._write(target, self._read(source, "%source"))
        elif mnemonic in ("xchg", "xadd", "cmpxchg"):
            self._exchange(mnemonic, target, source)
        elif mnemonic in FLUSHES:
            if not isinstance(target, Memory):
                raise InputError(f"{mnemonic} takes a location")
            self._operations.append(event(["M", FLUSHES[mnemonic]], target.address))
        elif mnemonic.startswith("set"):
            self._write(target, _CONDITIONS[mnemonic[3:]])
        elif mnemonic.startswith("cmov"):
            self._move_if(_CONDITIONS[mnemonic[4:]], target, source)
        else:
            self._arithmetic(mnemonic, target, source)
        accesses = [x for x in self._operations if isinstance(x, Emit)]
        ordered = [Link("iico_ctrl", "read", "write")] if mnemonic == "xchg" and accesses else []
        return self._operations + ordered

    def _read(self, operand: Operand, into: str) -> Expr:
        if isinstance(operand, Memory):
            access = load(into, operand.address, self._bits // 8, self._tags)
            self._operations.append(access._replace(name="read"))
        elif isinstance(operand, Register):
            self._operations.append(Assign(into, op(">>", Reg(operand.name), operand.shift)))
        else:
            return signed(operand, self._bits)
        return signed(Reg(into), self._bits)

    def _write(self, operand: Operand, value: Expr) -> None:
        if isinstance(operand, Memory):
            access = store_low(operand.address, value, self._bits // 8, self._tags)
            self._operations.append(access._replace(name="write"))
        elif isinstance(operand, Register):
            name, bits, shift = operand
            value = signed(value, 64) if bits == 64 else unsigned(value, bits)
            if bits < 32:
                rest = op("&", Reg(name), ~((1 << bits) - 1 << shift))
                value = op("|", rest, op("<<", value, shift))
            self._operations.append(Assign(name, value))
        else:
            raise InputError("cannot write to a constant")

    def _move_if(self, test: Expr, target: Operand, source: Operand) -> None:
        """The target is written either way, which clears the upper half of a 32-bit one."""
        if not isinstance(target, Register):
            raise InputError("a conditional move goes to a register")
        value = self._read(source, "%source")
        self._under(
            test,
            lambda: self._write(target, value),
            lambda: self._write(target, self._read(target, "%target")),
        )

    def _under(self, test: Expr, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
        before, arms = self._operations, []
        for arm in (then, otherwise):
            self._operations = []
            arm()
            arms.append(tuple(self._operations))
        self._operations = [*before, If(test, *arms)]  # type: ignore[arg-type]  # two arms

    def _compute(self, name: str, a: Expr, b: Expr, *, carry: bool = True) -> Expr:
        """Return the result of an operator, and set the flags by it."""
        bits, exact = self._bits, op(name, a, b)
        result = signed(exact, bits)
        wide = op(name, unsigned(a, bits), unsigned(b, bits))
        overflows = name in ("+", "-")
        flags = {
            # Pointers can be compared, though not subtracted.
            "ZF": op("==", a, b) if name == "-" else op("==", result, 0),
            "SF": op("<", result, 0),
            "OF": op("!=", result, exact) if overflows else 0,
            "CF": op("!=", unsigned(wide, bits), wide) if overflows else 0,
        }
        self._operations += [Assign(f, value) for f, value in flags.items() if carry or f != "CF"]
        return result

    def _shift(self, mnemonic: str, old: Expr, count: Expr) -> Expr:
        """CF is the last bit out, and a count of 0 leaves the flags alone."""
        bits = self._bits
        count = op("&", count, 63 if bits == 64 else 31)
        value = unsigned(old, bits) if mnemonic == "shr" else old
        if mnemonic in ("shl", "sal"):
            exact = op("<<", value, count)
            result, carry = signed(exact, bits), op("&", op(">>", exact, bits), 1)
        else:
            result = signed(op(">>", value, count), bits)
            carry = op("&", op(">>", op("<<", value, 1), count), 1)
        negative = op("<", result, 0)
        # The manual defines OF for a count of 1 only.
        overflow = op("!=", negative, op("<", old, 0))
        flags = {_ZF: op("==", result, 0), _SF: negative, _CF: carry, _OF: overflow}
        for flag, new in flags.items():
            self._operations.append(Assign(flag.name, fold("if", count, new, flag)))
        return result

    def _arithmetic(self, mnemonic: str, target: Operand, source: Operand) -> None:
        old = self._read(target, "%target")
        if mnemonic in ("inc", "dec"):
            new = self._compute("+", old, 1 if mnemonic == "inc" else -1, carry=False)
        elif mnemonic == "neg":
            new = self._compute("-", 0, old)
        elif mnemonic == "not":
            new = op("^", old, -1)
        elif mnemonic in _SHIFTS:
            new = self._shift(mnemonic, old, self._read(source, "%source"))
        else:
            # One name for one register, so that `xor eax,eax` is known to be 0.
            other = old if source == target else self._read(source, "%source")
            new = self._compute(_BINARY[mnemonic], old, other)
        if mnemonic not in ("cmp", "test"):
            self._write(target, new)

    def _exchange(self, mnemonic: str, target: Operand, source: Operand) -> None:
        if mnemonic == "xchg":
            self._tags = ["X"]
            if isinstance(source, Memory):
                target, source = source, target
        old, given = self._read(target, "%target"), self._read(source, "%source")
        if mnemonic != "cmpxchg":
            self._write(target, given if mnemonic == "xchg" else self._compute("+", old, given))
            # `xadd eax,eax` leaves the sum.
            if source != target:
                self._write(source, old)
            return
        expected = self._read(self._accumulator, "%expected")
        self._compute("-", expected, old)
        self._under(
            op("==", expected, old),
            lambda: self._write(target, given),
            lambda: self._write(self._accumulator, old),
        )
