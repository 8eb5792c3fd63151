"""A shader's accesses and barriers. Nothing depends on memory, so they are only noted down."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from relmodel.base.errors import InputError
from relmodel.base.source import Span
from relmodel.formats.ssa.launches.code import Operation
from relmodel.formats.ssa.launches.threads import Thread
from relmodel.formats.ssa.shaders.dispatch import Launch
from relmodel.formats.ssa.shaders.steps import Kind, Ordering, Scope, Storage, Triple
from relmodel.formats.ssa.shaders.values import Pointer, Value, needed


class Access(NamedTuple):
    """The bytes from `start` up to `end`, in the buffer that aliases lead to."""

    invocation: Triple
    span: Span
    kind: Kind
    storage: Storage
    buffer: str
    start: int
    end: int


class Trace(NamedTuple):
    invocation: Triple
    #: Each with the number of barriers before it.
    accesses: list[tuple[Access, int]]
    barriers: list[Barrier]


class Noting(Thread):
    """A thread that has somewhere to note its effects."""

    launch: Launch
    noted: Trace


@dataclass(eq=False)
class Touch(Operation):
    """Its one operand is a pointer to the first byte."""

    kind: Kind
    storage: Storage
    size: int

    def __post_init__(self) -> None:
        #: The buffers that it has accessed, by their own names.
        self.buffers: set[str] = set()

    def run(self, thread: Thread) -> None:
        assert isinstance(thread, Noting)
        place: Value = thread.registers[self.operands[0]]  # type: ignore[assignment]
        if type(place) is not Pointer:
            raise needed(place, self.site.span, "this address")
        buffer, base = place.buffer, 0
        if self.storage is Storage.BUFFER:
            self.buffers.add(buffer)
            buffer, base = thread.launch.aliases.get(buffer, (buffer, 0))
        invocation, accesses, barriers = thread.noted
        start = base + place.offset
        end = start + self.size
        access = Access(invocation, self.site.span, self.kind, self.storage, buffer, start, end)
        accesses.append((access, len(barriers)))


@dataclass(eq=False)
class Barrier(Operation):
    ordering: Ordering

    def run(self, thread: Thread) -> None:
        assert isinstance(thread, Noting)
        scopes = self.ordering.execution, self.ordering.memory
        if Scope.SUBGROUP in scopes and not thread.launch.subgroup_size:
            raise InputError("a barrier with subgroup scope needs --subgroup-size", self.site.span)
        thread.noted.barriers.append(self)
