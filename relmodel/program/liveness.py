"""The registers that still matter at each instruction of a thread."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from enum import Enum, auto

from relmodel.program.expressions import Expr, Reg, subexpressions, substitute
from relmodel.program.instructions import (
    Assign,
    Assume,
    Confine,
    Either,
    Emit,
    Halt,
    If,
    Instruction,
    Jump,
    Operation,
    Settle,
    labels_of,
    loops_of,
)

Registers = frozenset[str]
_END = ""


class Use(Enum):
    """How a register has to be used for it to matter."""

    #: Its value reaches an event, a branch or the end. A count of tries that nobody reads is dead.
    VALUE = auto()
    #: Its dependencies do, as through `r ^ r`.
    DEPENDENCY = auto()
    #: It is read at all, which a catdep model sees as an event.
    READ = auto()


def live_registers(
    code: Sequence[Instruction], observed: Collection[str], use: Use
) -> list[Registers]:
    """Return the registers that are live before each instruction, and then at the end."""
    labels = labels_of(code)
    live: list[Registers] = [*[frozenset[str]()] * len(code), frozenset(observed)]
    placed: dict[int, list[str]] = {}
    for name, i in labels.items():
        placed.setdefault(i, []).append(name)
    has_loops = bool(loops_of(code))
    while True:
        before = list(live)
        at_labels = {name: live[i] for name, i in labels.items()} | {_END: live[-1]}
        for i in reversed(range(len(code))):
            live[i] = _before(code[i].operations, live[i + 1], at_labels, use)
            at_labels |= dict.fromkeys(placed.get(i, ()), live[i])
        if live == before or not has_loops:
            return live


def _before(
    operations: Sequence[Operation], live: Registers, at_labels: Mapping[str, Registers], use: Use
) -> Registers:
    def used(*exprs: Expr | None) -> Registers:
        needed = (substitute(x, {}) if use is Use.VALUE else x for x in exprs if x is not None)
        return frozenset(x.name for expr in needed for x in subexpressions(expr) if type(x) is Reg)

    def any_of(*ways: Sequence[Operation]) -> Registers:
        return frozenset().union(*(_before(way, live, at_labels, use) for way in ways))

    for operation in reversed(operations):
        match operation:
            case Assign(register, value, _, picked_by) if use is Use.READ or register in live:
                live = live - {register} | used(value, None if use is Use.VALUE else picked_by)
            case Settle(register, value):
                live = live - {register} | used(value)
            case Emit():
                keys = (value for _, value in operation.keys)
                live = (live | used(operation.value)) - {operation.result}
                live |= used(operation.address, operation.operand, operation.marks, *keys)
                if not operation.reads:
                    live |= used(operation.value)
            case Jump(label, 1):
                live = at_labels[label]
            case Jump(label, condition):
                live = live | at_labels[label] | used(condition)
            case If(condition, then, otherwise):
                live = any_of(then, otherwise) | used(condition)
            case Either(ways):
                live = any_of(*ways)
            case Assume(condition):
                live |= used(condition)
            case Confine(address, _, _, otherwise):
                live |= any_of(otherwise) | used(address)
            case Halt():
                live = at_labels[_END]
    return live
