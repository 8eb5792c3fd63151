"""Instruction fetch, and the maintenance of caches.

Only an instruction whose label is a value can be changed, so only those are fetched.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.formats.cpu.aarch64.names import CACHE_OPERATIONS
from relmodel.formats.cpu.aarch64.system.checks import Check, controlled
from relmodel.formats.cpu.aarch64.system.code_values import text_of
from relmodel.program.expressions import Expr, Marks, Reg, Value, call, marks, op
from relmodel.program.instructions import Emit, If, Operation, Settle, rewritten

_FETCH = Check("fetch")
_DECODED = Reg("%decoded")
#: These may be changed while another processor executes them.
_UNRESTRICTED = ("B", "BL", "CBZ", "CBNZ", "TBZ", "TBNZ", "ISB", "NOP", "SVC")


def marks_of(value: Value) -> Marks:
    text = text_of(value)
    if text and text.split()[0] not in _UNRESTRICTED:
        return marks("restricted instruction", ["Instr", "Restricted-CMODX"])
    return marks("unrestricted instruction", ["Instr"])


def on_code(operations: Iterable[Operation]) -> tuple[Operation, ...]:
    """Return an explicit access to an instruction."""

    def marked(event: Operation) -> list[Operation]:
        if type(event) is not Emit or "M" not in event.tags:
            return [event]
        return [event._replace(marks=call(marks_of, event.value or 0))]

    return rewritten(operations, marked)


def _among(known: tuple[Value, ...], value: Value) -> Value:
    return value if value in known else 0


def fetched(
    address: Expr, meanings: Mapping[Value, Sequence[Operation]], undefined: tuple[Operation, ...]
) -> tuple[Operation, ...]:
    """Read an instruction, and do whichever it is."""
    chain = undefined
    for value, operations in meanings.items():
        chain = (If(op("==", _DECODED, value), tuple(operations), chain),)
    decode = Settle(_DECODED.name, call(_among, _FETCH.value, bound=(tuple(meanings),)))
    return _FETCH.read(address, ["Instr"]), decode, *_FETCH.branch(), controlled([_FETCH], chain)


def cache_operation(mnemonic: str, operands: list[str]) -> str:
    """Return the set that a DC or IC instruction is in."""
    name = f"{mnemonic}.{''.join(operands[:1])}".upper()
    if name not in CACHE_OPERATIONS:
        raise UnsupportedError(f"this cache maintenance ({name.replace('.', ' ')})")
    if len(operands) != (count := 1 if "ALL" in name else 2):
        raise InputError(f"expected {count} operand{'s' * (count > 1)}, found {len(operands)}")
    return name
