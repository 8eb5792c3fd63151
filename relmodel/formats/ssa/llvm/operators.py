"""What LLVM's operators compute. Integers are kept unsigned."""

from __future__ import annotations

from relmodel.formats.gpu.gcn.accesses import WRAPPING
from relmodel.formats.widths import Binary, on_bits, on_signed
from relmodel.program.expressions import Expr, op, signed

CASTS = ("zext", "sext", "trunc", "bitcast", "ptrtoint", "inttoptr", "addrspacecast")
ARITHMETIC: dict[str, Binary] = {
    "add": on_bits("+"), "sub": on_bits("-"), "mul": on_bits("*"),
    "and": on_bits("&"), "or": on_bits("|"), "xor": on_bits("^"),
    "udiv": on_bits("/"), "urem": on_bits("%"), "sdiv": on_signed("/"), "srem": on_signed("%"),
    "shl": on_bits("<<"), "lshr": on_bits(">>"),
    "ashr": lambda a, b, bits: op(">>", signed(a, bits), b),
}  # fmt: skip
UPDATES: dict[str, Binary] = {
    **{name: ARITHMETIC[name] for name in ("add", "sub", "and", "or", "xor")},
    "xchg": lambda _, new, __: new,
    "nand": lambda a, b, _: op("^", op("&", a, b), -1),
    "min": on_signed("min"), "max": on_signed("max"),
    "umin": on_bits("min"), "umax": on_bits("max"),
    "uinc_wrap": lambda a, b, _: WRAPPING["inc"](a, b),
    "udec_wrap": lambda a, b, _: WRAPPING["dec"](a, b),
}  # fmt: skip
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": "<", "ge": "<="}
COMPARISONS = ("eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge")


def compared(test: str, a: Expr, b: Expr, bits: int) -> Expr:
    """Return the result of an icmp."""
    compare = (on_signed if test[0] == "s" else on_bits)(_RELATIONS[test[-2:]])
    return compare(b, a, bits) if "g" in test else compare(a, b, bits)
