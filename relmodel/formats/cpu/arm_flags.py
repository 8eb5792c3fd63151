"""The condition flags of 32-bit and 64-bit Arm, and the conditions that test them."""

from __future__ import annotations

from relmodel.program.expressions import Expr, Reg, op, signed, unsigned

N, Z, C, V = FLAGS = tuple(Reg(f"PSTATE.{flag}") for flag in "NZCV")
_HOLDS = {
    ("eq", "ne"): Z,
    ("cs", "cc"): C,
    ("hs", "lo"): C,
    ("mi", "pl"): N,
    ("vs", "vc"): V,
    ("hi", "ls"): op("and", C, op("not", Z)),
    ("ge", "lt"): op("==", N, V),
    ("gt", "le"): op("and", op("==", N, V), op("not", Z)),
}
CONDITIONS: dict[str, Expr] = {
    **{name: holds for (name, _), holds in _HOLDS.items()},
    **{opposite: op("not", holds) for (_, opposite), holds in _HOLDS.items()},
    "al": 1,
}


def result_flags(result: Expr, bits: int) -> dict[Reg, Expr]:
    return {N: op("<", signed(result, bits), 0), Z: op("==", unsigned(result, bits), 0)}


def arithmetic_flags(sign: str, a: Expr, b: Expr, bits: int) -> dict[Reg, Expr]:
    """Return all four flags after `a + b` or `a - b`."""
    result, exact = op(sign, a, b), op(sign, signed(a, bits), signed(b, bits))
    a, b = unsigned(a, bits), unsigned(b, bits)
    flags = result_flags(result, bits)
    if sign == "+":
        flags[C] = op("<", unsigned(result, bits), a)
    else:
        # Addresses can be compared, though not subtracted.
        flags |= {Z: op("==", a, b), C: op("<=", b, a)}
    return flags | {V: op("!=", exact, signed(result, bits))}
