"""A litmus test, whatever it was written in."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import NamedTuple

from relmodel.base.source import Span
from relmodel.program.architecture import Architecture
from relmodel.program.expressions import Address, Expr, Value, op
from relmodel.program.instructions import Instruction


class Thread(NamedTuple):
    code: tuple[Instruction, ...]
    #: For each instruction, where it starts in the test's source.
    offsets: Sequence[int]
    #: Registers that are not given start at 0.
    registers: tuple[tuple[str, Value], ...] = ()
    #: Outermost first: a relation's name, and a key that the threads it relates have in common.
    scopes: tuple[tuple[str, Hashable], ...] = ()
    #: What reports call it, if not P and its number.
    name: str = ""


#: A thread's number and an index into its code.
Site = tuple[int, int]


class Observed(NamedTuple):
    """A part of the final state: a register of a thread, or else a location."""

    label: str
    #: None for a location, and -1 for a variable that is cut into cells.
    thread: int | None
    place: str | Address
    #: The value is shown as an integer of this type; 0 bits leave it as it is.
    bits: int = 0
    signed: bool = True
    #: For a variable in cells, its value. Slot(i) is the test's i-th observed value.
    #: For a register, what is shown in its place, if anything. Slot(0) is its value.
    formula: Expr = 0


#: How the label of a fault in a condition starts. Its value lists the faults that match, or is 0.
FAULT = "Fault("


class Quantifier(Enum):
    EXISTS = "exists"
    NOT_EXISTS = "~exists"
    FORALL = "forall"


@dataclass(frozen=True)
class Condition:
    quantifier: Quantifier
    #: In it, Slot(i) is the test's i-th observed value. Each run builds its own from the text.
    proposition: Expr = field(compare=False)
    text: str
    name: str | None = None
    #: Whether the test states that it holds, as opposed to asking.
    expected: bool = False


class Wait(NamedTuple):
    """A thread's instructions that wait for one barrier. The rest are propositions."""

    thread: int
    instructions: tuple[int, ...]
    #: That it can get past each time that it has arrived.
    passes: Expr
    #: That it can get past each time but the last.
    passed_before: Expr
    #: That enough threads have arrived for the last time, whichever of them were counted.
    is_open: Expr


@dataclass(eq=False, repr=False)
class Test:
    """Threads, their initial state, and what is asked about their final one."""

    __test__ = False

    name: str
    architecture: Architecture
    span: Span
    threads: Sequence[Thread]
    #: Initial values. A variable that is not given has one location, which starts at 0.
    memory: Mapping[Address, Value]
    #: The first `shown` make up a final state; the rest are only in the filter.
    observed: Sequence[Observed]
    shown: int
    conditions: Sequence[Condition]
    filter: Expr = 1
    variants: frozenset[str] = frozenset()
    #: The bytes in each variable's locations, where the test declares a type.
    sizes: Mapping[str, int] = field(default_factory=dict)
    #: The bytes in each cell of the variables that `events.cells` has cut.
    cells: Mapping[Address, int] = field(default_factory=dict)
    #: Further tags of a variable's initial writes.
    location_tags: Mapping[str, frozenset[str]] = field(default_factory=dict)
    #: Their keys, as in `Emit.keys`.
    location_keys: Mapping[str, tuple[tuple[str, Hashable], ...]] = field(default_factory=dict)
    #: Locations whose initial writes are in UNSET, as nothing has given them a value.
    unset: frozenset[Address] = frozenset()
    #: Further tags of every access to a variable, its initial writes included.
    regions: Mapping[str, frozenset[str]] = field(default_factory=dict)
    #: Relations from every event of one thread to every event of another.
    thread_relations: Mapping[str, Sequence[tuple[int, int]]] = field(default_factory=dict)
    #: Relations between the events of instructions that each have one event, and run once.
    site_relations: Mapping[str, Sequence[tuple[Site, Site]]] = field(default_factory=dict)
    #: For some such instructions, the one whose write they read; None is the initial write.
    sources: Mapping[Site, Site | None] = field(default_factory=dict)
    waits: Sequence[Wait] = ()
    #: With `waits`, the filter without the demand that no thread waits for ever.
    stated_filter: Expr = 1
    #: Facts for reports, such as a template row's substitutions.
    notes: Mapping[str, str] = field(default_factory=dict)
    #: The words of a `Result:` comment, as the kernel's tests have.
    stated_result: str | None = None
    #: Where the header sets each of `variants`.
    variant_spans: Mapping[str, Span] = field(default_factory=dict)
    #: The header's `Unroll=N`, which comes before -unroll.
    unroll: int | None = None
    #: Where in the source the part with the condition starts.
    final_offset: int = 0

    def __repr__(self) -> str:
        return f"<Test {self.name} for {self.architecture.name}>"

    def narrowed(self, proposition: Expr) -> Test:
        """Return the test with a filter that also asks for a proposition."""
        both = proposition if self.filter == 1 else op("and", self.filter, proposition)
        return replace(self, filter=both)

    def observed_registers(self, thread: int) -> list[str]:
        return [str(x.place) for x in self.observed if x.thread == thread]

    def position(self, thread: int, instruction: int) -> Span:
        return self.span.source.at(self.threads[thread].offsets[instruction])
