"""AArch64, at user level."""

from __future__ import annotations

import re
from collections.abc import Sequence

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.source import Source
from relmodel.formats import Options
from relmodel.formats.cpu.aarch64 import layout
from relmodel.formats.cpu.aarch64.branches import BRANCHES
from relmodel.formats.cpu.aarch64.integer import INTEGER
from relmodel.formats.cpu.aarch64.memory import MEMORY
from relmodel.formats.cpu.aarch64.names import ARCHITECTURE, BARRIER_OPTIONS
from relmodel.formats.cpu.aarch64.operands import find_register
from relmodel.formats.cpu.returns import with_returns
from relmodel.formats.litmus.columns import read_test
from relmodel.formats.litmus.frame import read_frame
from relmodel.formats.litmus.initial import Syntax, read_value
from relmodel.formats.litmus.operands import exactly, split_instruction, unknown_instruction
from relmodel.program.expressions import Value
from relmodel.program.instructions import Operation, fence
from relmodel.program.litmus import Test

__all__ = ["ARCHITECTURE", "parse"]

_SEMANTICS = INTEGER | MEMORY | BRANCHES
#: The mnemonics of each feature that we refuse. Most vector instructions show in their operands.
_REFUSED = {
    "virtual memory": "tlbip?|at",
    "instruction fetch and cache maintenance": "ic|dc",
    "memory tags": "stz?2?g[mp]?|ldgm?|irg|addg|subg|gmi",
    "pointer authentication": "(?:pac|aut|xpac)[idg].*",
    "exceptions": "svc|hvc|smc|eret|udf|brk",
    "guarded control stacks": "gcs.*",
    "vectors": "smstart|smstop|cterm(?:eq|ne)|(?:cnt|inc|dec)[bhwd]|(?:rd|add)s?vl",
}
_HANDLER = re.compile(r"\bP[0-9]+\.F\b")
_TAGGED = re.compile(r"\w*:(?:green|red|blue|black|white|cyan|yellow|magenta)|pac[id]?[ab]?\(.*")


def _barrier(name: str, operands: list[str]) -> Operation:
    (option,) = (word.upper() for word in exactly(1, operands or ["SY"]))
    if option not in (known := ("SY",) if name == "ISB" else BARRIER_OPTIONS):
        raise InputError(f"expected {', '.join(known)} after {name}, found '{option}'")
    return fence(name if name == "ISB" else f"{name}.{option}")


def _lower(text: str) -> Sequence[Operation]:
    mnemonic, operands = split_instruction(text)
    if layout.is_positional(mnemonic, operands):
        return layout.PENDING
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
    raise unknown_instruction(mnemonic, [*_SEMANTICS, *layout.POSITIONAL, "dmb", "dsb", "isb"])


def _register_name(word: str) -> str | None:
    found = find_register(word)
    return found.name if found else None


def _value(text: str) -> Value | None:
    if text == "NOP":
        return layout.instruction_value(text)
    if text.startswith('instr:"') and text.endswith('"'):
        return layout.instruction_value(text[len('instr:"') : -1])
    if _TAGGED.fullmatch(text):
        raise UnsupportedError(f"memory tags and pointer authentication ({text})")
    if match := layout.LABEL_VALUE.fullmatch(text):
        return layout.label_address(int(match[1]), match[2])
    return read_value(text)


_SYNTAX = Syntax(_register_name, value=_value)


def parse(source: Source, options: Options) -> list[Test]:
    frame = read_frame(source)
    if ".F" in frame.text and (handler := _HANDLER.search(frame.text, frame.code.start)):
        raise UnsupportedError("exceptions (a fault handler)", source.at(handler.start()))
    lower, lay_out = with_returns(frame, options, _lower, layout.lay_out)
    return [read_test(frame, ARCHITECTURE, _SYNTAX, lower, lay_out)]
