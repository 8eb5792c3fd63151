"""A function's loops, and the values and local variables that still matter at each block."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from math import inf

from relmodel.base.errors import UnsupportedError
from relmodel.formats.ssa.blocks import Step, successors
from relmodel.formats.ssa.llvm.ir import Function
from relmodel.formats.ssa.llvm.operators import ARITHMETIC, CASTS
from relmodel.formats.ssa.operands import Typed
from relmodel.program.expressions import Address, Reg, subexpressions

_PURE = {*ARITHMETIC, *CASTS, "icmp", "select", "getelementptr", "extractvalue", "insertvalue"}
#: A division is needed even if its result is not, as it may fail.
_PURE -= {"udiv", "sdiv", "urem", "srem"}
#: An argument of a call that has no attribute.
_PIECE = re.compile(r"[(,] ?(?:i[0-9]+|ptr|double|float) %([-\w$.]+)(?=[,)])")
#: What clang puts after the load by which it sets a bit-field.
_SETTING_BIT_FIELD = (
    ["and", "or", "store"],
    ["and", "and", "or", "store"],
    ["and", "shl", "and", "or"],
)


def _names(operands: Iterable[Typed]) -> Iterator[str]:
    for _, value in operands:
        if not isinstance(value, list):
            yield from (x.name for x in subexpressions(value) if type(x) is Reg)


def accessed_size(step: Step) -> int:
    """Return the bytes of a load or a store."""
    return (step.operands[0].type if step.opcode == "store" else step.type).size


class Flow:
    """The name of an alloca is live where what it holds is."""

    def __init__(self, function: Function) -> None:
        self._blocks = function.blocks
        #: Each block comes before those that it leads to, apart from the heads of loops.
        self.order = self._ordered()
        #: The blocks of each loop, by its head.
        self.loops = self._loops(function)
        steps = [step for block in self._blocks.values() for step in block]
        #: An array of variable length has none, as no one store replaces all of it.
        self._sizes = {
            x.result: None if x.operands else x.type.size for x in steps if x.opcode == "alloca"
        }
        uses = (x.operands[:-1] if self.variable(x) else x.operands for x in steps)
        #: The variables that pointers may lead to.
        self._pointed = {name for operands in uses for name in _names(operands)} & {*self._sizes}
        #: The pointers that are accessed, and so cannot be just past the end of an array.
        self.accessed: set[str] = set()
        for step in reversed(steps):
            is_base = step.opcode == "getelementptr" and step.result in self.accessed
            if is_base or step.opcode in ("load", "store", "atomicrmw", "cmpxchg"):
                pointer = step.operands[1 if step.opcode == "store" else 0]
                self.accessed.update(_names([pointer]))
        #: The loads, by their places, that may read what has no value.
        self.copies = set(self._copies(function, steps))
        #: What is live in each block, once its phis have their values.
        self.live: dict[str, set[str]] = {name: set() for name in self.order}
        #: Each block without its phis, and without the steps that nothing needs.
        self.steps: dict[str, list[Step]] = {}
        has_grown = True
        while has_grown:
            revisions = [self._revise(block) for block in reversed(self.order)]
            has_grown = any(revisions)

    def _after(self, block: str) -> tuple[str, ...]:
        return successors(self._blocks[block][-1])

    def _ordered(self) -> list[str]:
        entry = next(iter(self._blocks))
        finished, seen, stack = [], {entry}, [entry]
        while stack:
            if fresh := [x for x in self._after(stack[-1]) if x not in seen]:
                seen.add(fresh[-1])
                stack.append(fresh[-1])
            else:
                finished.append(stack.pop())
        return finished[::-1]

    def _loops(self, function: Function) -> dict[str, list[str]]:
        place = {block: i for i, block in enumerate(self.order)}
        before: dict[str, list[str]] = {block: [] for block in place}
        for block in place:
            for successor in self._after(block):
                before[successor].append(block)
        loops = {}
        for head, sources in before.items():
            pending, inside = [x for x in sources if place[x] >= place[head]], {head}
            is_loop = bool(pending)
            while pending:
                if (block := pending.pop()) not in inside:
                    inside.add(block)
                    pending += before[block]
            if is_loop and self.order[0] in inside:
                raise UnsupportedError(f"a jump into the middle of a loop, in {function.name}")
            if is_loop:
                loops[head] = sorted(inside, key=place.__getitem__)
        return loops

    def exits(self, head: str) -> set[str]:
        """Return the blocks of a loop that may leave it."""
        inside = set(self.loops[head])
        return {block for block in inside if not inside.issuperset(self._after(block))}

    def _copies(self, function: Function, steps: list[Step]) -> Iterator[int]:
        """clang loads bytes that need have no value in three cases, each told by what follows."""
        structures = {x.result for x in steps if x.opcode == "alloca" and not x.type.bits}
        calls = (x for x in steps if x.opcode == "call")
        # A structure is passed in pieces, which are the only arguments that are not `noundef`.
        pieces = {name for x in calls for name in _PIECE.findall(function.text(x))}
        for i, step in enumerate(steps):
            if step.opcode == "load":
                following, variable = [x.opcode for x in steps[i + 1 : i + 5]], self.variable(step)
                is_missing_result = following[:1] == ["ret"] and variable not in function.variables
                sets_bit_field = any(following[: len(x)] == x for x in _SETTING_BIT_FIELD)
                is_piece = step.result in pieces and not variable and "atomic" not in step.words
                passes_structure = variable in structures or is_piece
                if (variable and is_missing_result) or sets_bit_field or passes_structure:
                    yield step.offset

    def variable(self, step: Step) -> str:
        """Return the alloca that a load or a store names outright, if any."""
        pointer = step.operands[-1].value if step.opcode in ("load", "store") else None
        if type(pointer) is not Reg or pointer.name not in self._sizes:
            return ""
        # One that goes past the end is a fault, even if nothing needs its value.
        return pointer.name if accessed_size(step) <= (self._sizes[pointer.name] or inf) else ""

    def phis(self, block: str) -> list[Step]:
        return [
            x for x in self._blocks[block] if x.opcode == "phi" and x.result in self.live[block]
        ]

    def _revise(self, block: str) -> bool:
        live: set[str] = set()
        for successor in self._after(block):
            phis = self.phis(successor)
            live |= self.live[successor] - {phi.result for phi in phis}
            for phi in phis:
                both = zip(phi.operands, phi.words, strict=True)
                live.update(_names(value for value, source in both if source == block))
        steps = (x for x in reversed(self._blocks[block]) if x.opcode != "phi")
        self.steps[block] = [step for step in steps if self._is_needed(step, live)][::-1]
        grew, self.live[block] = live != self.live[block], live
        return grew

    def _is_needed(self, step: Step, live: set[str]) -> bool:
        """Take `live` back to before a step."""
        variable = self.variable(step)
        is_own = bool(variable) and variable not in self._pointed
        if is_own or step.opcode in _PURE:
            if (variable if step.opcode == "store" else step.result) not in live:
                return False
        live.discard(step.result)
        if variable and step.opcode == "store":
            if step.operands[0].type.size == self._sizes[variable]:
                live.discard(variable)
            live.update(_names(step.operands[:1]))
            return True
        live.update(_names(step.operands))
        may_read = step.opcode in ("load", "atomicrmw", "cmpxchg") and not variable
        if step.opcode == "call" or (may_read and type(step.operands[0].value) is not Address):
            live |= self._pointed
        return True
