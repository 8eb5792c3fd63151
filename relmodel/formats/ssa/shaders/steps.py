"""The steps that NIR and DXIL are both read into. Each has at most one scalar result."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from itertools import compress
from typing import NamedTuple

from relmodel.base.limits import budget
from relmodel.base.memos import memo
from relmodel.base.source import Source, Span
from relmodel.formats.ssa.blocks import Blocks, Step
from relmodel.formats.ssa.operands import Type, Typed
from relmodel.program.expressions import Reg

Triple = tuple[int, int, int]
#: A value's name, or a number.
Operand = str | int


class Kind(StrEnum):
    LOAD = "load"
    STORE = "store"
    ATOMIC_LOAD = "atomic load"
    ATOMIC_STORE = "atomic store"
    UPDATE = "atomic update"

    @property
    def writes(self) -> bool:
        return not self.endswith("load")

    @property
    def atomic(self) -> bool:
        return self.startswith("atomic")


class Storage(StrEnum):
    BUFFER = "buffer"
    #: Each workgroup has its own.
    SHARED = "shared"


class Scope(StrEnum):
    SUBGROUP = "sg"
    WORKGROUP = "wg"
    QUEUE_FAMILY = "qf"
    DEVICE = "dv"


class Ordering(NamedTuple):
    """What a barrier does: whom it waits for, and what memory it orders for whom."""

    execution: Scope | None
    memory: Scope | None = None
    storage: frozenset[Storage] = frozenset()
    acquire: bool = True
    release: bool = True


class Kernel(NamedTuple):
    span: Span
    language: str
    blocks: Blocks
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


@memo(64)
def _integer(bits: int) -> Type:
    return Type(bits // 8, bits=bits)


def _step(
    span: Span,
    result: str,
    opcode: str,
    operands: Iterable[Operand] = (),
    words: Iterable[str] = (),
    *,
    bits: int = 0,
    width: int = 0,
) -> Step:
    """`bits` is the width of the result, and `width` that of the operands."""
    type_ = _integer(width)
    typed = tuple([Typed(type_, Reg(x) if isinstance(x, str) else x) for x in operands])
    return Step(result, opcode, span.offset, "", _integer(bits), typed, tuple(words))


def jump(span: Span, labels: Sequence[str], condition: str | None = None) -> Step:
    """Without labels, the invocation ends."""
    return _step(span, "", "br" if labels else "ret", [condition] if condition else [], labels)


def phi(span: Span, result: str, operands: Iterable[str], labels: Iterable[str]) -> Step:
    return _step(span, result, "phi", operands, labels)


def copy(span: Span, result: str, operand: Operand) -> Step:
    return _step(span, result, "copy", [operand])


def opaque(span: Span, result: str) -> Step:
    """A value that is not evaluated."""
    return _step(span, result, "opaque")


def operation(
    span: Span, result: str, bits: int, name: str, operands: Sequence[Operand], width: int
) -> Step:
    """`name` is NIR's. `bits` is the width of the result, and `width` that of the first operand."""
    if name == "mov" and len(operands) == 1:
        return copy(span, result, operands[0])
    if name in ("bcsel", "b8csel", "b16csel", "b32csel") and len(operands) == 3:
        return _step(span, result, "select", operands)
    return _step(span, result, "arithmetic", operands, [name], bits=bits, width=width)


def system_value(span: Span, result: str, name: str, component: int) -> Step:
    """Something that the dispatch gives each invocation, by NIR's name."""
    return _step(span, result, "system value", [component], [name])


def handle(span: Span, result: str, index: Operand, first: str, prefix: str) -> Step:
    """One of an array of buffers. All but the first are called by the prefix and their index."""
    return _step(span, result, "handle", [index], [first, prefix])


def descriptor_table(span: Span, result: str, index: Operand) -> Step:
    return _step(span, result, "descriptor table", [index])


def pointer(
    span: Span,
    result: str,
    buffer: str | Sequence[Operand],
    index: Operand,
    scale: int,
    base: int,
    bits: int = 32,
) -> Step:
    """Point at `base + scale * index` in a buffer, given by its name or by its handle's parts.

    The sum wraps at `bits`, which is how a negative index or base takes effect.
    """
    names, parts = ([buffer], ()) if isinstance(buffer, str) else ([], buffer)
    return _step(span, result, "pointer", [base, scale, index, *parts], names, bits=bits)


def argument(span: Span, result: str, place: str, start: int, size: int) -> Step:
    """A read of a constant buffer, `start` bytes after a pointer."""
    return _step(span, result, "argument", [place, start, size])


def access(span: Span, place: str, kind: Kind, storage: Storage, size: int) -> Step:
    return _step(span, "", "access", [place], [kind, storage], bits=8 * size)


def barrier(span: Span, ordering: Ordering) -> Step:
    execution, memory, storage, acquire, release = ordering
    sides = compress(("acquire", "release"), (acquire, release))
    words = [execution or "", *sorted(storage), *sides]
    return _step(span, "", "barrier", (), words)._replace(scope=memory or "")


def ordering_of(step: Step) -> Ordering:
    execution, memory = (Scope(x) if x else None for x in (step.words[0], step.scope))
    storage = frozenset(x for x in Storage if x in step.words)
    return Ordering(execution, memory, storage, "acquire" in step.words, "release" in step.words)
