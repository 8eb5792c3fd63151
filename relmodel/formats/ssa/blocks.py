"""A function as LLVM IR, NIR and DXIL are all read: labelled blocks of steps, with phis."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from relmodel.base.errors import InputError, RelmodelError, suggestion
from relmodel.base.source import Source
from relmodel.formats.ssa.operands import VOID, Type, Typed, scalar
from relmodel.program.expressions import Expr, Reg, op
from relmodel.program.instructions import Assign, Jump, Label, Operation, Refuse

TERMINATORS = ("br", "switch", "ret", "unreachable")
#: The label that must follow the operations of `lowered`.
END = "%end"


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
Blocks = Mapping[str, Sequence[Step]]


def successors(step: Step) -> tuple[str, ...]:
    return step.words if step.opcode in ("br", "switch") else ()


def check_labels(blocks: Blocks, source: Source) -> None:
    for *_, last in blocks.values():
        for name in successors(last):
            if name not in blocks:
                message = f"there is no label {name}{suggestion(name, blocks)}"
                raise InputError(message, source.at(last.offset))


def lowered(
    blocks: Blocks, source: Source, meaning: Callable[[Step], Iterable[Operation]]
) -> Iterator[tuple[Step, tuple[Operation, ...]]]:
    """Yield each step with its operations. `meaning` gives those that are not about control.

    A value lives in the register of its name. A block's first step has its label.
    """
    phis = {label: [x for x in steps if x.opcode == "phi"] for label, steps in blocks.items()}
    for label, steps in blocks.items():
        operations: list[Operation] = [Label(label)]
        for step in steps:
            try:
                if step.opcode == "phi":
                    operations.append(Assign(step.result, _handed_over(step)))
                elif step.opcode in TERMINATORS:
                    operations += _leaving(label, step, phis)
                else:
                    operations += meaning(step)
            except RelmodelError as error:
                raise error.at(source.at(step.offset)) from None
            yield step, tuple(operations)
            operations = []


def _handed_over(phi: Step) -> Reg:
    """A block's phis take their values at once, so a jump leaves each in a register of its own."""
    return Reg(f"%incoming {phi.result}")


def _leaving(block: str, step: Step, phis: Mapping[str, list[Step]]) -> Iterator[Operation]:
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
                raise InputError(f"the phi for %{phi.result} has no value from %{block}")
            yield Assign(_handed_over(phi).name, scalar(phi.operands[phi.words.index(block)].value))
        yield Jump(label, test)
