"""One way through one thread, or several that are merged and told apart by guards."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from relmodel.program.expressions import (
    SYMBOLIC,
    Address,
    Expr,
    Slot,
    subexpressions,
    substitute,
)

#: The step of an event that is in no thread.
NO_STEP = -1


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


#: The relation from the first piece of an access to each of the others.
FIRST_PIECE = "first piece"


class Whole(NamedTuple):
    """An access as its instruction makes it, before it is cut."""

    address: Address
    size: int
    instruction: int
    is_atomic: bool


class Fault(NamedTuple):
    """Why a path stops. It is an error if an allowed execution takes the path."""

    reason: str
    instruction: int
    unsupported: bool = False


#: The final value of a register whose thread stops before it is settled.
UNSETTLED = "not settled"


class Cut(NamedTuple):
    """Where a path stops short: as a rule, at a backward jump that the loop bound forbids."""

    #: The label that it would jump to, by which a loop is known; empty at any other stop.
    loop: str
    instruction: int


class Split(NamedTuple):
    """One guard holds just if one of some others does."""

    whole: int
    parts: tuple[int, ...]
    #: Whether no two of the parts hold together.
    exclusive: bool = True


def guard_slot(guard: int) -> Expr:
    """Return the expression that is 1 where a guard holds, and else 0. Guard 0 always holds."""
    return Slot(~guard) if guard else 1


@dataclass(eq=False, repr=False)
class Path:
    """The events of a thread, and what must hold for it to have them."""

    events: list[Event]
    #: Edges between positions in `events`, by relation.
    edges: dict[str, list[tuple[int, int]]]
    #: None of these is 0 in an execution that takes this path.
    constraints: list[Expr]
    registers: dict[str, Expr]
    cut: Cut | None = None
    fault: Fault | None = None
    #: If it is merged, the guard of each event. An edge holds wherever both its ends exist.
    guards: Sequence[int] = ()
    #: What ties the guards together. They are numbered from 1 without gaps.
    splits: Sequence[Split] = ()
    #: If it is merged, the most writes of computed values that any one of its ways has.
    most_computed: int | None = None
    #: The expressions that it computes, in order, each with its instruction.
    computed: Sequence[tuple[Expr, int]] = ()

    def __post_init__(self) -> None:
        self.index_events()

    def index_events(self) -> None:
        self.reads: list[tuple[int, Event]] = []
        self.writes: list[tuple[int, Event]] = []
        #: An instruction for each address and size accessed.
        self.accesses: dict[tuple[Address, int], int] = {}
        writing_steps = set()
        for i, event in enumerate(self.events):
            if isinstance(event.location, Address):
                self.accesses[event.location, event.size] = event.instruction
                if event.reads:
                    self.reads.append((i, event))
                if event.value is not None:
                    self.writes.append((i, event))
                    writing_steps.add(event.step)
        #: The addresses accessed that are not the first of their variable.
        self.inner_addresses = [address for address, _ in self.accesses if address.offset]
        #: The reads of instructions that also write.
        self.updating_reads = [i for i, event in self.reads if event.step in writing_steps]

    def restricted(self, guards: Mapping[int, int], splits: Sequence[Split] = ()) -> Path:
        """Return the path with new numbers for some guards, and without the others' events."""
        kept = [event for event, guard in enumerate(self.guards) if guard in guards]
        place = {event: i for i, event in enumerate(kept)}
        known: dict[Expr, Expr] = {Slot(~old): guard_slot(new) for old, new in guards.items()}
        known |= {Slot(event): Slot(i) for event, i in place.items()}

        def renumbered(expr: Expr) -> Expr:
            for part in subexpressions(expr) if expr not in known else ():
                if type(part) is Slot:
                    known.setdefault(part, 0)
            return substitute(expr, known)

        events = map(self.events.__getitem__, kept)
        return Path(
            [x if x.value is None else x._replace(value=renumbered(x.value)) for x in events],
            {
                name: [(place[a], place[b]) for a, b in pairs if a in place and b in place]
                for name, pairs in self.edges.items()
            },
            [x for x in map(renumbered, self.constraints) if x != 1],
            {name: renumbered(value) for name, value in self.registers.items()},
            self.cut,
            self.fault,
            [guards[self.guards[event]] for event in kept] if splits else (),
            splits,
            self.most_computed if splits else None,
            [(renumbered(expr), instruction) for expr, instruction in self.computed],
        )

    @cached_property
    def computed_writes(self) -> list[int]:
        return [i for i, event in self.writes if type(event.value) in SYMBOLIC]

    @cached_property
    def indirect_writes(self) -> set[int]:
        """The writes whose address depends on a read."""
        targets = (target for _, target in self.edges.get("addr", ()))
        return {i for i in targets if self.events[i].value is not None}

    @cached_property
    def guard_count(self) -> int:
        return max((max(whole, *parts) for whole, parts, _ in self.splits), default=0)

    @cached_property
    def wholes(self) -> list[Whole]:
        """Its accesses that have a size, with their pieces put together again."""
        first = {later: earlier for earlier, later in self.edges.get(FIRST_PIECE, ())}
        pieces: dict[int, list[tuple[Address, int]]] = {}
        for i, event in enumerate(self.events):
            if event.size and isinstance(event.location, Address):
                pieces.setdefault(first.get(i, i), []).append((event.location, event.size))
        joined = {earlier for earlier, _ in self.edges.get("sm", ())}
        return [
            Whole(
                own[0][0],
                sum(n for _, n in own),
                self.events[i].instruction,
                i in joined or not own[1:],
            )
            for i, own in pieces.items()
            # Pieces of a loaded address fork one by one. If they lie apart, nothing takes the path.
            if all(b == (a.name, a.offset + n) for (a, n), (b, _) in pairwise(own))
        ]

    def rest_of_instruction(self, first: int, unordered_operands: bool) -> Collection[int]:
        """Return an event, and those of its instruction that come after it."""
        together = self._steps[self.events[first].step]
        if not unordered_operands or len(together) == 1:
            return together[together.index(first) :]
        reached = {first}
        for event in together:
            if event in reached:
                reached.update(self._inner_edges.get(event, ()))
        return reached

    @cached_property
    def _steps(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        for i, event in enumerate(self.events):
            found.setdefault(event.step, []).append(i)
        return found

    @cached_property
    def _inner_edges(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        for name in ("iico_data", "iico_ctrl", "iico_order"):
            for a, b in self.edges.get(name, ()):
                found.setdefault(a, []).append(b)
        return found
