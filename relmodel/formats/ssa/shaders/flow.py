"""What can be said of a kernel's blocks without running them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from relmodel.base.errors import InputError
from relmodel.base.limits import budget
from relmodel.base.source import Span
from relmodel.formats.ssa.shaders.kernel import Barrier, Block, Operand, Touch


class Region(NamedTuple):
    """The blocks that a branch decides about."""

    blocks: list[Block]
    #: The first block that both ways must reach, if there is one.
    join: Block | None


def needed_values(blocks: Sequence[Block]) -> set[Operand]:
    """Return the values that feed an address or a branch."""
    inputs: dict[Operand, list[tuple[Operand, Span | None]]] = {}
    pending = [(block.condition, block.span) for block in blocks]
    for block in blocks:
        for step in (*block.phis, *block.steps):
            uses = [(operand, step.span) for operand in step.operands]
            if isinstance(step, Touch | Barrier):
                pending += uses
            else:
                inputs[step.result] = [*uses]
    needed: set[Operand] = set()
    while pending:
        value, span = pending.pop()
        if isinstance(value, str) and value not in needed:
            if value not in inputs:
                raise InputError(f"{value.partition('.')[0]} is not defined", span)
            needed.add(value)
            pending += inputs[value]
    return needed


def _reached(branch: Block, stop: Block | None) -> list[Block]:
    """Return the blocks after a branch, nearest first, that can be reached without `stop`."""
    found, seen = [branch], {stop}
    for block in found:
        fresh = [x for x in dict.fromkeys(block.successors) if x not in seen]
        found += fresh
        seen.update(fresh)
    return found[1:]


def region(branch: Block) -> Region:
    """Of the blocks that lie on every way to the end, the join is the nearest."""
    following = _reached(branch, None)
    if not all(block.successors for block in following):
        for join in following:
            budget().check()
            inside = _reached(branch, join)
            if join is not branch and all(block.successors for block in inside):
                return Region(inside, join)
    return Region(following, None)
