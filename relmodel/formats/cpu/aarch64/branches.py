"""Branches to labels."""

from __future__ import annotations

from functools import partial

from relmodel.base.errors import InputError
from relmodel.formats.cpu.aarch64.integer import Semantics
from relmodel.formats.cpu.aarch64.operands import immediate, register
from relmodel.formats.cpu.arm_flags import CONDITIONS
from relmodel.formats.litmus.operands import exactly
from relmodel.program.expressions import Expr, op
from relmodel.program.instructions import BRANCH, Jump, Operation


def _target(word: str) -> str:
    if not word:
        raise InputError("expected a label")
    return word


def _conditional(label: str, condition: Expr) -> Jump:
    return Jump(_target(label), condition, BRANCH, unrolls_known=True)


def _always(operands: list[str]) -> list[Operation]:
    return [Jump(_target(*exactly(1, operands)))]


def _on_flags(condition: Expr, operands: list[str]) -> list[Operation]:
    return [_conditional(exactly(1, operands)[0], condition)]


def _on_register(test: str, operands: list[str]) -> list[Operation]:
    source, label = exactly(2, operands)
    return [_conditional(label, op(test, register(source).value, 0))]


def _on_bit(test: str, operands: list[str]) -> list[Operation]:
    source = register(exactly(3, operands)[0])
    bit = op("&", source.value, 1 << immediate(operands[1], source.bits))
    return [_conditional(operands[2], op(test, bit, 0))]


BRANCHES: dict[str, Semantics] = {
    "b": _always,
    **{f"b.{name}": partial(_on_flags, holds) for name, holds in CONDITIONS.items()},
    "cbz": partial(_on_register, "=="),
    "cbnz": partial(_on_register, "!="),
    "tbz": partial(_on_bit, "=="),
    "tbnz": partial(_on_bit, "!="),
}
