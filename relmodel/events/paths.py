"""One way through one thread."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from relmodel.program.expressions import Address, Expr


class Event(NamedTuple):
    tags: frozenset[str]
    #: An Address, or for a register event the register's name.
    location: Address | str | None
    #: Counts executed instructions; po compares it.
    step: int
    #: An index into the thread's code.
    instruction: int
    reads: bool = False
    #: What it writes. Slot(n) is the value that the path's n-th event reads.
    value: Expr | None = None
    size: int = 0
    keys: tuple[tuple[str, Hashable], ...] = ()


class Fault(NamedTuple):
    """Why a path stops. It is an error if an allowed execution takes the path."""

    reason: str
    instruction: int
    unsupported: bool = False


class Cut(NamedTuple):
    """Where a path stops short: as a rule, at a backward jump that the loop bound forbids."""

    #: The label that it would jump to, by which a loop is known.
    loop: str
    instruction: int


class Visit(NamedTuple):
    """How far a path has come as it starts an instruction."""

    instruction: int
    events: int
    constraints: int
    #: The values of the live registers.
    registers: tuple[Expr, ...]


@dataclass(eq=False)
class Path:
    events: list[Event]
    #: Edges between positions in `events`, by relation.
    edges: dict[str, list[tuple[int, int]]]
    #: None of these is 0 in an execution that takes this path.
    constraints: list[Expr]
    registers: dict[str, Expr]
    cut: Cut | None = None
    fault: Fault | None = None
    #: Its visits to the instructions that the executor was asked to watch.
    visits: Sequence[Visit] = ()

    @cached_property
    def reads(self) -> list[tuple[int, Event]]:
        return [(i, event) for i, event in enumerate(self.events) if event.reads]

    @cached_property
    def writes(self) -> list[tuple[int, Event]]:
        return [(i, event) for i, event in enumerate(self.events) if event.value is not None]

    @cached_property
    def accesses(self) -> dict[tuple[Address, int], int]:
        """An instruction for each address and size accessed."""
        return {
            (event.location, event.size): event.instruction
            for event in self.events
            if isinstance(event.location, Address)
        }

    @cached_property
    def key_names(self) -> set[str]:
        return {name for event in self.events for name, _ in event.keys}
