"""Reading and writing GCN's operands, for a wave with lane 0 alone.

A register holds 32 unsigned bits. A pointer is kept whole in its low register; its high one is 0.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.tokens import integer
from relmodel.formats.gpu.gcn.assembly import registers
from relmodel.program.expressions import Address, Expr, Reg, op, unsigned
from relmodel.program.instructions import Assign, If, Operation, Refuse

ACTIVE = Reg("exec_lo")
#: The high half of a flat pointer into LDS.
APERTURE = "aperture"

_SYMBOL = re.compile(r'"?([A-Za-z_][\w.]*)"?(?:@(gotpcrel32|rel32|abs32)@(lo|hi)(?:\+([0-9]+))?)?')


def table_entry(symbol: str) -> Address:
    """Return where the global offset table holds a symbol's address."""
    return Address(f"{symbol}@got")


def word(value: Expr) -> Expr:
    return unsigned(value, 32)


def operand(text: str, words: int = 1) -> list[Expr]:
    """Return an operand's words, lowest first."""
    if (number := integer(text)) is not None:
        return [word(number >> 32 * i) for i in range(words)]
    if registers(text):
        return [Reg(name) for name in destination(text, words)]
    if text == "src_shared_base":
        return [0, APERTURE] if words == 2 else [APERTURE]
    symbol = _SYMBOL.fullmatch(text)
    if not symbol or text.startswith("src_") or text.lower() in ("off", "scc", "vccz", "execz"):
        raise UnsupportedError(f"the operand '{text[:40]}'")
    # s_getpc_b64 gives 0, so that adding a symbol's distance gives its address.
    place = table_entry(symbol[1]) if symbol[2] == "gotpcrel32" else Address(symbol[1])
    # A distance counts from the end of s_getpc_b64, which is 4 bytes before the operand.
    start = 0 if symbol[2] == "abs32" else 4
    if symbol[3] == "lo" and int(symbol[4] or 0) != start:
        raise UnsupportedError(f"an address inside or beyond {symbol[1]}")
    return [0 if symbol[3] == "hi" else place, *[0] * (words - 1)]


def destination(text: str, words: int = 1) -> tuple[str, ...]:
    names = registers(text)
    if len(names) != words or not re.fullmatch(r"\w+(\[.*\])?", text):
        raise InputError(f"expected a register of {32 * words} bits, found '{text[:40]}'")
    return names


def assign(names: Sequence[str], values: Sequence[Expr]) -> list[Operation]:
    """Assign all at once, as an instruction reads its operands before it writes any."""
    operations: list[Operation] = [Assign(f"%{i}", value) for i, value in enumerate(values)]
    operations += [Assign(name, Reg(f"%{i}")) for i, name in enumerate(names)]
    if "exec_lo" in names or "exec_hi" in names:
        # A path for each value keeps exec a constant, so that no other instruction forks on it.
        others = op("|", op(">>", ACTIVE, 1), Reg("exec_hi"))
        operations += [
            If(others, (Refuse("exec enables lanes other than lane 0"),)),
            If(ACTIVE, (Assign("exec_lo", 1),), (Assign("exec_lo", 0),)),
            Assign("exec_hi", 0),
        ]
    return operations
