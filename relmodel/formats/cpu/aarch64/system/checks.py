"""What the checks of an access have in common: an implicit read, and a branch on its value."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from relmodel.formats.cpu.aarch64.integer import DECISION
from relmodel.formats.cpu.aarch64.operands import ADDRESS
from relmodel.formats.litmus.registers import depending_on
from relmodel.program.expressions import Expr, Reg
from relmodel.program.instructions import Emit, If, Link, Operation, load, rewritten

#: The address that an instruction has computed, with its tag, as a constant.
VIRTUAL = Reg("%virtual")


def from_address(value: Expr) -> Expr:
    """Return a value that comes from the registers of the instruction's address."""
    return depending_on(value, ADDRESS)


class Check(NamedTuple):
    """Its events, and the temporaries that hold their results, are named after it."""

    name: str

    @property
    def value(self) -> Reg:
        return Reg(f"%{self.name}")

    def read(self, address: Expr, tags: Iterable[str], size: int = 0) -> Emit:
        event = load(self.value.name, address, size, ["NExp", *tags])
        return event._replace(name=f"{self.name} read", is_depended_on=False)

    def branch(self) -> tuple[Operation, ...]:
        name = f"{self.name} branch"
        return Emit(DECISION, result=f"%{name}", name=name), self.feeds(name)

    def feeds(self, event: str) -> Link:
        return Link("iico_data", f"{self.name} read", event)

    def controls(self, event: str) -> Link:
        return Link("iico_ctrl", f"{self.name} branch", event)


def controlled(checks: Sequence[Check], operations: tuple[Operation, ...]) -> If:
    """Return operations whose first events are iico_ctrl-after the branches of some checks."""
    return If(depending_on(1, *(Reg(f"%{x.name} branch") for x in checks)), operations)


def linked(
    operations: Iterable[Operation], feeding: Sequence[Check], controlling: Sequence[Check]
) -> tuple[Operation, ...]:
    """Give each explicit access its edges from some checks."""

    def with_links(event: Operation) -> list[Operation]:
        if type(event) is not Emit or not event.name or event.is_spontaneous:
            return [event]
        data = (x.feeds(event.name) for x in feeding)
        return [event, *data, *(x.controls(event.name) for x in controlling)]

    return rewritten(operations, with_links)
