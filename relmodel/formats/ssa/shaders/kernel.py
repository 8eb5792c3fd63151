"""The form that NIR and DXIL are both read into: blocks of steps on scalar values."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from relmodel.base.limits import budget
from relmodel.base.source import Source, Span

Triple = tuple[int, int, int]
#: A value's name, or a number.
Operand = str | int


class Opaque(NamedTuple):
    """A value that is not evaluated, and why."""

    #: Where it comes from, if no flag could supply it.
    origin: Span | None = None
    #: The flags that would supply it. For --args, also the buffer and the word's number.
    missing: frozenset[tuple[str, str, int]] = frozenset()


class Pointer(NamedTuple):
    buffer: str
    offset: int = 0


class Descriptor(NamedTuple):
    """A place in a table of descriptors, which stands for the buffer described there."""

    table: int
    offset: int = 0


#: Numbers are kept unsigned.
Datum = int | Pointer | Descriptor | Opaque


class Kind(StrEnum):
    LOAD = "load"
    STORE = "store"
    ATOMIC_LOAD = "atomic load"
    ATOMIC_STORE = "atomic store"
    UPDATE = "atomic update"

    @property
    def writes(self) -> bool:
        return self not in (Kind.LOAD, Kind.ATOMIC_LOAD)

    @property
    def atomic(self) -> bool:
        return self not in (Kind.LOAD, Kind.STORE)


class Storage(StrEnum):
    BUFFER = "buffer"
    #: Each workgroup has its own.
    SHARED = "shared"


class Scope(StrEnum):
    SUBGROUP = "sg"
    WORKGROUP = "wg"
    QUEUE_FAMILY = "qf"
    DEVICE = "dv"


class Compute(NamedTuple):
    """The function sees no opaque operand, and returns None where it has no result."""

    span: Span
    result: str
    operands: tuple[Operand, ...] = ()
    function: Callable[..., Datum | None] = lambda: None


class Select(NamedTuple):
    """Its operands are a condition and two values, of which the one not taken may be opaque."""

    span: Span
    result: str
    operands: tuple[Operand, ...]


class SystemValue(NamedTuple):
    """A component of something that the dispatch gives each invocation, by NIR's name."""

    span: Span
    result: str
    name: str
    component: int
    operands: tuple[Operand, ...] = ()


class Argument(NamedTuple):
    """A read of a constant buffer. Its one operand is a pointer."""

    span: Span
    result: str
    operands: tuple[Operand, ...]
    start: int
    size: int


class Touch(NamedTuple):
    """A memory access. Its one operand is a pointer to the first byte."""

    span: Span
    operands: tuple[Operand, ...]
    kind: Kind
    storage: Storage
    size: int


class Ordering(NamedTuple):
    """What a barrier does: whom it waits for, and what memory it orders for whom."""

    execution: Scope | None
    memory: Scope | None = None
    storage: frozenset[Storage] = frozenset()
    acquire: bool = True
    release: bool = True


class Barrier(NamedTuple):
    span: Span
    ordering: Ordering
    operands: tuple[Operand, ...] = ()


class Phi(NamedTuple):
    span: Span
    result: str
    #: One for each of the blocks in `labels`.
    operands: tuple[Operand, ...]
    labels: tuple[str, ...]


Step = Compute | Select | SystemValue | Argument | Touch | Barrier


@dataclass(eq=False)
class Block:
    label: str = ""
    phis: list[Phi] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    #: None at the end of the kernel; two at a branch, where the first is for a true condition.
    successors: list[Block] = field(default_factory=list, repr=False)
    condition: Operand = 1
    #: Where the block is left, for one that branches.
    span: Span | None = None


class Kernel(NamedTuple):
    span: Span
    language: str
    #: The first is the entry.
    blocks: list[Block]
    local_size: Triple | None


def lines(source: Source) -> Iterator[tuple[str, Span]]:
    """Yield the lines that are not blank, with single spaces between their words."""
    for match in re.finditer(r"\S.*", source.text):
        budget().check()
        yield " ".join(match[0].split()), source.at(match.start())


def extents(components: set[int], size: int) -> list[range]:
    """Return the runs of bytes that some components of a vector take up."""
    starts = sorted(i for i in components if i - 1 not in components)
    ends = sorted(i + 1 for i in components if i + 1 not in components)
    return [range(start * size, end * size) for start, end in zip(starts, ends, strict=True)]
