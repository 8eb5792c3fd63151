"""Rewriting an instruction so that it makes an event for each piece of its accesses."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import accumulate, pairwise, product
from typing import NamedTuple

from relmodel.base.memos import memo
from relmodel.events.paths import FIRST_PIECE
from relmodel.program.expressions import Expr, Reg, op, unsigned
from relmodel.program.instructions import (
    Assign,
    Emit,
    Instruction,
    Link,
    Operation,
    Refuse,
    rewritten,
)

_ADDRESS, _DATA = Reg("%whole-address"), Reg("%whole-data")


class Pieces(NamedTuple):
    """How the accesses of one size are cut."""

    #: The offsets at which pieces start, and last the size.
    bounds: tuple[int, ...]
    #: Whether the pieces are still one access, so that `sm` relates them.
    is_atomic: bool


def piece(value: Expr, offset: int, size: int) -> Expr:
    """Return some bytes of a value. An address has none but the first: the others are invalid."""
    return unsigned(op(">>", value, 8 * offset) if offset else value, 8 * size)


def joined(pieces: Sequence[tuple[Expr, int]]) -> Expr:
    """Return the unsigned number that values of some sizes make, the lowest first."""
    offsets = accumulate((size for _, size in pieces), initial=0)
    parts = (
        op("<<", unsigned(value, 8 * size), 8 * offset)
        for (value, size), offset in zip(pieces, offsets, strict=False)
    )
    return reduce(lambda low, high: op("|", low, high), parts)


@memo(8192)
def cut_instruction(instruction: Instruction, cuts: tuple[Pieces, ...]) -> Instruction:
    if not (by_size := {x.bounds[-1]: x for x in cuts if len(x.bounds) > 2}):
        return instruction
    #: The names of the events that replace each named one.
    names: dict[str | None, list[str]] = {}

    def replacing(operation: Operation) -> Iterable[Operation]:
        match operation:
            case Emit() if operation.size in by_size:
                names[operation.name] = []
                return _access(operation, by_size[operation.size], names[operation.name])
            case Link(relation, source, target):
                ends = product(names.get(source, [source]), names.get(target, [target]))
                return [Link(relation, *pair) for pair in ends]
        return [operation]

    return Instruction(instruction.text, rewritten(instruction.operations, replacing))


def _access(whole: Emit, pieces: Pieces, names: list[str]) -> Iterator[Operation]:
    """Yield what replaces an access, and add the names of its events to `names`.

    Each piece that an update writes may depend on all that it reads, so it becomes reads and then
    writes. `sm` relates them all.
    """
    assert whole.address is not None
    is_update = whole.reads and whole.value is not None
    if not pieces.is_atomic and (is_update or "EX" in whole.tags):
        yield Refuse("a misaligned atomic access")
    spans = [(start, end - start) for start, end in pairwise(pieces.bounds)]

    def events(like: Emit, result: str | None) -> Iterator[Operation]:
        results = [Reg(f"%piece{start}") for start, _ in spans]
        first = len(names)
        for (start, size), register in zip(spans, results, strict=True):
            name = f"{whole.name} piece {len(names)}"
            yield like._replace(
                address=op("+", _ADDRESS, start),
                value=None if like.reads else piece(_DATA, start, size),
                result=result and register.name,
                size=size,
                name=name,
            )
            yield from (Link("sm", earlier, name) for earlier in names if pieces.is_atomic)
            if start:
                yield Link(FIRST_PIECE, names[first], name)
            names.append(name)
        if result:
            yield Assign(result, joined([(x, n) for x, (_, n) in zip(results, spans, strict=True)]))

    # Through temporaries, each register is read once for all the pieces.
    yield Assign(_ADDRESS.name, whole.address, "ADDR")
    if whole.reads:
        yield from events(whole._replace(tags=whole.tags - {"W"}), whole.result)
    if whole.value is not None:
        yield Assign(_DATA.name, whole.value, "DATA")
        write = whole._replace(tags=whole.tags - {"R"}, reads=False)
        yield from events(write, None if is_update else whole.result)
