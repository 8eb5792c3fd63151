"""The instructions and values that most tests keep to, which need no more than one pass."""

from __future__ import annotations

import re
from collections.abc import Sequence

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.formats.cpu.aarch64.branches import BRANCHES
from relmodel.formats.cpu.aarch64.integer import INTEGER
from relmodel.formats.cpu.aarch64.memory import MEMORY
from relmodel.formats.cpu.aarch64.names import BARRIER_OPTIONS
from relmodel.formats.cpu.aarch64.operands import VECTOR, find_register
from relmodel.formats.litmus.initial import Syntax, read_value
from relmodel.formats.litmus.operands import exactly, split_instruction, unknown_instruction
from relmodel.program.expressions import Value
from relmodel.program.instructions import Operation, fence

_SEMANTICS = INTEGER | MEMORY | BRANCHES
#: The mnemonics of each feature that we refuse. Most vector instructions show in their operands.
_REFUSED = {
    "the translation of code": r"\.pagealign",
    "128-bit descriptors": "tlbip",
    "this instruction on memory tags": "stz?g[mp]|ldgm|addg|subg|gmi",
    "pointer authentication": "(?:pac|aut|xpac)[idg].*",
    "this kind of exception": "hvc|smc|brk",
    "guarded control stacks": "gcs.*",
    "scalable vectors": "smstart|smstop|cterm(?:eq|ne)|(?:cnt|inc|dec)[bhwd]|(?:rd|add)s?vl",
}
#: These use the addresses of instructions.
CALLS = ("adr", "bl", "br", "blr", "ret")
_RELATIVE = re.compile(r"\. ?[-+]")
_SYSTEM_MNEMONICS = re.compile("svc|udf|eret|tlbi|at|dc|ic|stz?2?g|ldg|irg")
_SYSTEM_REGISTER = re.compile(r"[a-z]\w*_el[0-3x]", re.IGNORECASE)


class NotPlainError(Exception):
    """The test has to be read again, by `system.reader`."""


def _barrier(name: str, operands: list[str]) -> Operation:
    (option,) = (word.upper() for word in exactly(1, operands or ["SY"]))
    if option not in (known := ("SY",) if name == "ISB" else BARRIER_OPTIONS):
        raise InputError(f"expected {', '.join(known)} after {name}, found '{option}'")
    return fence(name if name == "ISB" else f"{name}.{option}")


def is_system(mnemonic: str, operands: list[str]) -> bool:
    if mnemonic in ("mrs", "msr"):
        return any(map(_SYSTEM_REGISTER.fullmatch, operands))
    return bool(_SYSTEM_MNEMONICS.fullmatch(mnemonic))


def scalar(text: str) -> Sequence[Operation]:
    """Return an instruction on general registers that does the same wherever it stands."""
    mnemonic, operands = split_instruction(text)
    if mnemonic in _SEMANTICS:
        return _SEMANTICS[mnemonic](operands)
    if mnemonic in ("dmb", "dsb", "isb"):
        return [_barrier(mnemonic.upper(), operands)]
    if mnemonic in ("nop", "yield"):
        exactly(0, operands)
        return []
    for feature, pattern in _REFUSED.items():
        if re.fullmatch(pattern, mnemonic):
            raise UnsupportedError(f"{feature} ({mnemonic.upper()})")
    for operand in operands:
        find_register(operand)  # It refuses vectors and capabilities by name.
    raise unknown_instruction(mnemonic, [*_SEMANTICS, *CALLS, "dmb", "dsb", "isb"])


def lower(text: str) -> Sequence[Operation]:
    mnemonic, operands = split_instruction(text)
    if mnemonic in BRANCHES:
        is_plain = not (operands and _RELATIVE.match(operands[-1]))
    else:
        is_plain = "{" not in text and not any(map(VECTOR.fullmatch, operands[:2]))
    if not is_plain or mnemonic in CALLS or is_system(mnemonic, operands):
        raise NotPlainError
    return scalar(text)


def _register(word: str) -> str | None:
    if _SYSTEM_REGISTER.fullmatch(word) or VECTOR.fullmatch(word):
        raise NotPlainError
    found = find_register(word)
    return found.name if found else None


def _value(text: str) -> Value | None:
    found = read_value(text)
    if text == "NOP" or (found is None and text[:1] != "{" and (":" in text or "(" in text)):
        raise NotPlainError
    return found


SYNTAX = Syntax(_register, value=_value)
