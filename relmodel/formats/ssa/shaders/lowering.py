"""A shader's blocks as code for the executor of launches."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache, cached_property
from typing import cast

from relmodel.base.source import Span
from relmodel.events import traces
from relmodel.formats.ssa import blocks as ssa
from relmodel.formats.ssa.launches.code import Compute, Jump, Operation
from relmodel.formats.ssa.launches.flow import Flow
from relmodel.formats.ssa.operands import scalar
from relmodel.formats.ssa.shaders.dispatch import Launch
from relmodel.formats.ssa.shaders.effects import Barrier, Touch
from relmodel.formats.ssa.shaders.functions import Function, Functions, same
from relmodel.formats.ssa.shaders.steps import Kernel, Kind, Storage, Triple, ordering_of
from relmodel.formats.ssa.shaders.values import Opaque, Value, needed
from relmodel.program import instructions
from relmodel.program.expressions import Expr, Reg

#: The first registers hold the invocation's global id.
_ID: list[Expr] = [Reg(f"id.{axis}") for axis in "xyz"]
_EFFECTS = ("access", "barrier")


def _without_unused(blocks: ssa.Blocks) -> ssa.Blocks:
    """Most of a shader feeds no address and no branch, and is not worth lowering."""
    definitions: dict[str, list[ssa.Step]] = defaultdict(list)
    for step in (step for steps in blocks.values() for step in steps):
        definitions[step.result].append(step)
    pending = definitions.pop("", [])
    while pending:
        for _, value in pending.pop().operands:
            pending += definitions.pop(value.name, ()) if type(value) is Reg else ()
    return {x: [y for y in steps if y.result not in definitions] for x, steps in blocks.items()}


class Code:
    def __init__(self, kernel: Kernel, launch: Launch) -> None:
        self._source, self.functions = kernel.span.source, Functions(launch)
        self._numbers: dict[Expr, int] = {}
        self._initial: list[Value] = []
        for axis in _ID:
            self._register(axis)
        self._blocks = self._without_constants(
            ssa.without_copies(_without_unused(kernel.blocks), lambda step: step.opcode == "copy")
        )
        self._code: list[Operation] = []
        #: Where each block starts, and which block each branch ends.
        self._starts: dict[str, int] = {}
        self._branches: dict[int, str] = {}
        self._targets: dict[Jump, str] = {}
        for step, parts in ssa.lowered(self._blocks, self._source, lambda step: [step]):
            span = self._source.at(step.offset)
            for part in parts:
                self._add(part, traces.Site(span, span, ""))
        self._starts[ssa.END] = len(self._code)
        for jump, label in self._targets.items():
            jump.target = self._starts[label]
        self.flow = Flow(self._code, prunes=False)
        self._region = cache(self._decided_by)

    def registers(self, invocation: Triple) -> list[Value]:
        return [*invocation, *self._initial[len(_ID) :]]

    def _register(self, operand: Expr) -> int:
        if operand not in self._numbers:
            self._numbers[operand] = len(self._initial)
            if isinstance(operand, Reg):
                self._initial.append(Opaque(unset=operand.name.partition(".")[0]))
            else:
                self._initial.append(cast("int", operand))
        return self._numbers[operand]

    def _without_constants(self, blocks: ssa.Blocks) -> ssa.Blocks:
        """Work out once what is the same for every invocation, and start its register with that."""
        definitions = Counter(step.result for steps in blocks.values() for step in steps)
        known: dict[Expr, Value] = {}

        def is_constant(step: ssa.Step) -> bool:
            if step.opcode in ("phi", "system value") or definitions[step.result] > 1:
                return False
            values = [x if type(x) is int else known.get(scalar(x)) for _, x in step.operands]
            if not step.result or None in values:
                return False
            result, span = Reg(step.result), self._source.at(step.offset)
            known[result] = self.functions.of(step, span)(*values)
            self._initial[self._register(result)] = known[result]
            return True

        return {label: [x for x in steps if not is_constant(x)] for label, steps in blocks.items()}

    def _add(self, part: ssa.Step | ssa.Control, site: traces.Site) -> None:
        code = self._code
        match part:
            case instructions.Label(name):
                self._starts[name] = len(code)
            case instructions.Jump(label, condition):
                if condition != 1:
                    self._branches[len(code)] = next(reversed(self._starts))
                    code.append(Jump(site, (), [self._register(condition)], len(code) + 2, when=0))
                code.append(jump := Jump(site, (), ()))
                self._targets[jump] = label
            case instructions.Assign(result, value):
                self._compute(site, result, [value], same)
            case ssa.Step(opcode="access", words=[kind, storage], operands=[place]):
                operands, size = [self._register(scalar(place.value))], part.type.size
                code.append(Touch(site, (), operands, Kind(kind), Storage(storage), size))
            case ssa.Step(opcode="barrier"):
                code.append(Barrier(site, (), (), ordering_of(part)))
            case ssa.Step():
                values = [scalar(x.value) for x in part.operands]
                values += _ID if part.opcode == "system value" else []
                self._compute(site, part.result, values, self.functions.of(part, site.span))

    def _compute(
        self, site: traces.Site, result: str, operands: Sequence[Expr], function: Function
    ) -> None:
        results, registers = [self._register(Reg(result))], [*map(self._register, operands)]
        # The executor looks only at conditions, and hands any other value on as it is.
        self._code.append(Compute(site, results, registers, cast("traces.Function", function)))

    def bypass(self, position: int, opaque: Opaque, registers: list[Value]) -> int:
        """Pass over a branch on an opaque value, if it only computes. Return where to go on."""
        changed, effect, join = self._region(self._branches[position])
        if effect:
            span = self._code[position].site.span
            raise needed(opaque, span, "this branch", f", which guards line {effect.line}")
        for register in changed:
            registers[register] = opaque
        return self.flow.landing(self._starts[join])

    @cached_property
    def _joins(self) -> dict[str, str]:
        return ssa.joins(self._blocks)

    def _decided_by(self, branch: str) -> tuple[list[int], Span | None, str]:
        """Return the registers and the first effect that a branch decides on, and what follows."""
        join = self._joins.get(branch, ssa.END)
        steps = [
            x for label in ssa.reached(self._blocks, branch, join) for x in self._blocks[label]
        ]
        changed = [Reg(step.result) for step in steps if step.result]
        changed += [ssa.handed_over(x) for x in self._blocks.get(join, ()) if x.opcode == "phi"]
        effect = next((self._source.at(x.offset) for x in steps if x.opcode in _EFFECTS), None)
        return [self._numbers[x] for x in changed], effect, join
