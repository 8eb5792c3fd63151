"""A function as LLVM IR, NIR and DXIL are all read: labelled blocks of steps, with phis."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from typing import NamedTuple, TypeVar

from relmodel.base.errors import InputError, RelmodelError, suggestion
from relmodel.base.limits import budget
from relmodel.base.source import Source
from relmodel.formats.ssa.operands import VOID, Type, Typed, scalar
from relmodel.program.expressions import Apply, Expr, Reg, fold, op
from relmodel.program.instructions import Assign, Jump, Label, Refuse

T = TypeVar("T")

TERMINATORS = ("br", "switch", "ret", "unreachable")
#: The label that must follow the operations of `lowered`.
END = "%end"
Control = Assign | Jump | Label | Refuse


class Step(NamedTuple):
    """An instruction. One that cannot be read has the opcode `refused`, and the reason.

    A `br` has its condition, if any, and the label for true first. A `switch` has its value and
    then its cases, and its default label before theirs. A `phi` has a label for each operand.
    """

    result: str
    opcode: str
    #: Where it is in the source, and the number of its debug location.
    offset: int
    debug: str = ""
    #: What it gives, loads or allocates.
    type: Type = VOID
    operands: tuple[Typed, ...] = ()
    #: The blocks that it names, or the reason for being refused, or its keywords.
    words: tuple[str, ...] = ()
    #: The threads that it synchronises with, if not all.
    scope: str = ""


#: The entry comes first.
Blocks = Mapping[str, list[Step]]


def successors(step: Step) -> tuple[str, ...]:
    return step.words if step.opcode in ("br", "switch") else ()


def check_labels(blocks: Blocks, source: Source) -> None:
    for *_, last in blocks.values():
        for name in successors(last):
            if name not in blocks:
                message = f"there is no label {name}{suggestion(name, blocks)}"
                raise InputError(message, source.at(last.offset))


def reached(blocks: Blocks, start: str, stop: str | None = None) -> list[str]:
    """Return the blocks that a block leads to, nearest first, on ways that end at `stop`."""
    found, seen = [start], {stop}
    for label in found:
        fresh = [x for x in dict.fromkeys(successors(blocks[label][-1])) if x not in seen]
        found += fresh
        seen.update(fresh)
    return found[1:]


def joins(blocks: Blocks) -> dict[str, str]:
    """Return each block's immediate post-dominator, if it has one."""
    bits = {label: 1 << i for i, label in enumerate(blocks)}
    # A block keeps -1, which has every bit, if no way leads from it to an end.
    later, before = dict.fromkeys(blocks, -1), None
    while later != before:
        budget().check()
        before = dict(later)
        for label in reversed(bits):
            ways = [later[x] for x in successors(blocks[label][-1])]
            later[label] = bits[label] | reduce(operator.and_, ways or [0])
    owners = {mask: label for label, mask in later.items()}
    rests = {label: mask & ~bits[label] for label, mask in later.items()}
    return {label: owners[rest] for label, rest in rests.items() if rest in owners}


def without_copies(blocks: Blocks, is_copy: Callable[[Step], bool]) -> Blocks:
    """Drop the steps whose result is their operand, and use that operand in its place."""
    originals: dict[Expr, Expr] = {}
    defined: set[Expr] = set()
    for step in (step for steps in blocks.values() for step in steps):
        if is_copy(step) and (
            type(source := scalar(step.operands[0].value)) is int or source in defined
        ):
            originals[Reg(step.result)] = originals.get(source, source)
        defined.add(Reg(step.result))
    if not (copies := {x.name for x in originals if type(x) is Reg}):
        return blocks

    def replaced(value: Expr) -> Expr:
        """What has no copy in it is not folded, as a reader may have operators of its own."""
        if type(value) is not Apply:
            return originals.get(value, value)
        args = tuple(map(replaced, value.args))
        return value if args == value.args else fold(value.name, *args)

    def direct(step: Step) -> Step:
        operands = (
            x if isinstance(x.value, list) else Typed(x.type, replaced(x.value))
            for x in step.operands
        )
        return step._replace(operands=tuple(operands))

    return {x: [direct(y) for y in steps if y.result not in copies] for x, steps in blocks.items()}


def lowered(
    blocks: Blocks, source: Source, meaning: Callable[[Step], Iterable[T]]
) -> Iterator[tuple[Step, tuple[T | Control, ...]]]:
    """Yield each step with its operations. `meaning` gives those that are not about control.

    A value lives in the register of its name. A block's first step has its label.
    """
    phis = {label: [x for x in steps if x.opcode == "phi"] for label, steps in blocks.items()}
    for label, steps in blocks.items():
        operations: list[T | Control] = [Label(label)]
        for step in steps:
            try:
                if step.opcode == "phi":
                    operations.append(Assign(step.result, handed_over(step)))
                elif step.opcode in TERMINATORS:
                    operations += _leaving(label, step, phis)
                else:
                    operations += meaning(step)
            except RelmodelError as error:
                raise error.at(source.at(step.offset)) from None
            yield step, tuple(operations)
            operations = []


def handed_over(phi: Step) -> Reg:
    """A block's phis take their values at once, so a jump leaves each in a register of its own."""
    return Reg(f"%incoming {phi.result}")


def _leaving(block: str, step: Step, phis: Mapping[str, list[Step]]) -> Iterator[Control]:
    if not successors(step):
        yield Jump(END) if step.opcode == "ret" else Refuse("an execution reaches 'unreachable'")
        return
    values = [scalar(x.value) for x in step.operands]
    tests: list[Expr] = values
    labels = step.words
    if step.opcode == "switch":
        tests, labels = [op("==", values[0], x) for x in values[1:]], (*labels[1:], labels[0])
    for test, label in zip([*tests, 1], labels, strict=True):
        for phi in phis[label]:
            if block not in phi.words:
                raise InputError(f"a phi of block {label} has no value from block {block}")
            yield Assign(handed_over(phi).name, scalar(phi.operands[phi.words.index(block)].value))
        yield Jump(label, test)
