"""The registers whose values still matter at each instruction of a thread."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from relmodel.program.expressions import Expr, Reg, subexpressions
from relmodel.program.instructions import (
    Assign,
    Assume,
    Either,
    Emit,
    If,
    Instruction,
    Jump,
    Operation,
    labels_of,
)

Registers = frozenset[str]


def live_registers(code: Sequence[Instruction], observed: Collection[str]) -> list[Registers]:
    """Return, for each instruction, the registers that may reach an event, a branch or the end.

    A register that only feeds dead ones, such as a count of tries that nobody reads, is dead too.
    """
    labels = labels_of(code)
    live: list[Registers] = [*[frozenset[str]()] * len(code), frozenset(observed)]
    while True:
        before = list(live)
        at_labels = {name: live[i] for name, i in labels.items()}
        for i in reversed(range(len(code))):
            live[i] = _before(code[i].operations, live[i + 1], at_labels)
            at_labels |= {name: live[i] for name, place in labels.items() if place == i}
        if live == before:
            return live


def _used(*exprs: Expr | None) -> Registers:
    parts = (part for expr in exprs if expr is not None for part in subexpressions(expr))
    return frozenset(part.name for part in parts if type(part) is Reg)


def _before(
    operations: Sequence[Operation], live: Registers, at_labels: Mapping[str, Registers]
) -> Registers:
    for operation in reversed(operations):
        match operation:
            case Assign(register, value) if register in live:
                live = live - {register} | _used(value)
            case Emit():
                keys = (value for _, value in operation.keys)
                live = (live | _used(operation.value)) - {operation.result}
                live |= _used(operation.address, *keys)
                if not operation.reads:
                    live |= _used(operation.value)
            case Jump(label, 1):
                live = at_labels[label]
            case Jump(label, condition):
                live = live | at_labels[label] | _used(condition)
            case If(condition, then, otherwise):
                either = _before(then, live, at_labels) | _before(otherwise, live, at_labels)
                live = either | _used(condition)
            case Either(ways):
                live = frozenset().union(*(_before(way, live, at_labels) for way in ways))
            case Assume(condition):
                live |= _used(condition)
    return live
