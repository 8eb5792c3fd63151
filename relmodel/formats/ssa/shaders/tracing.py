"""Running each invocation just far enough to know its accesses and barriers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

from relmodel.base.errors import (
    InconclusiveError,
    InputError,
    RelmodelError,
    UnsupportedError,
)
from relmodel.base.limits import budget
from relmodel.base.source import Span
from relmodel.formats.ssa.shaders import flow
from relmodel.formats.ssa.shaders.dispatch import Launch
from relmodel.formats.ssa.shaders.kernel import (
    Argument,
    Barrier,
    Block,
    Compute,
    Datum,
    Kernel,
    Kind,
    Opaque,
    Operand,
    Pointer,
    Scope,
    Select,
    Storage,
    SystemValue,
    Touch,
    Triple,
)

MOST_STEPS = 10_000_000
MOST_STEPS_EACH = 500_000
MOST_ACCESSES = 500_000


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


def traces(kernel: Kernel, launch: Launch) -> list[Trace]:
    machine = _Machine(kernel, launch)
    found = [machine.run(invocation) for invocation in launch.invocations()]
    for name in sorted({*launch.aliases, *(x.buffer for x in launch.aliases.values())}):
        if name not in machine.buffers:
            used = ", ".join(sorted(machine.buffers)) or "none"
            message = f"--alias: no invocation accesses buffer {name}; the buffers are: {used}"
            raise InputError(message, kernel.span)
    _check_meetings(found, launch)
    return found


def _check_meetings(found: Sequence[Trace], launch: Launch) -> None:
    """Refuse a control barrier that only a part of its workgroup or subgroup reaches."""
    first: dict[object, tuple[Trace, list[Barrier]]] = {}
    for trace in found:
        group = launch.workgroup(trace.invocation)
        waits = [x for x in trace.barriers if x.ordering.execution]
        teams: dict[object, list[Barrier]] = {
            group: [x for x in waits if x.ordering.execution is Scope.WORKGROUP]
        }
        if launch.subgroup_size:
            teams[group, launch.local_index(trace.invocation) // launch.subgroup_size] = waits
        for team, mine in teams.items():
            other, theirs = first.setdefault(team, (trace, mine))
            if mine != theirs:
                same = next((i for i, x in enumerate(mine) if theirs[i : i + 1] != [x]), len(mine))
                raise UnsupportedError(
                    f"only one of the invocations {other.invocation} and {trace.invocation} "
                    "reaches this barrier, which is undefined behaviour",
                    (mine[same:] or theirs[same:])[0].span,
                )


def _merged(values: Iterable[Datum]) -> Opaque:
    opaque = [x for x in values if type(x) is Opaque]
    origin = next((x.origin for x in opaque if x.origin), None)
    return Opaque(origin, frozenset().union(*(x.missing for x in opaque)))


def _unknown(what: str, value: Datum, span: Span | None) -> RelmodelError:
    if not isinstance(value, Opaque):
        return UnsupportedError(f"cannot evaluate {what}", span)
    if value.origin:
        return UnsupportedError(
            f"cannot evaluate {what}: it depends on line {value.origin.line}, "
            "which reads memory or is not integer arithmetic that is evaluated",
            span,
        )
    needs = []
    for (flag, buffer), entries in groupby(sorted(value.missing), lambda x: x[:2]):
        numbers = [str(entry[2]) for entry in entries]
        words = f"word{'s' * (len(numbers) > 1)} {', '.join(numbers)} (counting from 0)"
        usage = f"{flag} {f'{buffer}=' * (buffer != '0')}WORD,WORD,..."
        needs.append(f"{words} of constant buffer {buffer}: give {usage}" if buffer else flag)
    return InputError(f"{what} needs {'; and '.join(needs)}", span)


class _Machine:
    def __init__(self, kernel: Kernel, launch: Launch) -> None:
        self._kernel, self._launch = kernel, launch
        needed = flow.needed_values(kernel.blocks)
        self._phis = {b: [x for x in b.phis if x.result in needed] for b in kernel.blocks}
        self._steps = {
            block: [x for x in block.steps if isinstance(x, Touch | Barrier) or x.result in needed]
            for block in kernel.blocks
        }
        self._region = cache(flow.region)
        self._values: dict[Operand, Datum] = {}
        self._step_count = self._access_count = 0
        #: The buffers that were accessed, by their own names.
        self.buffers: set[str] = set()

    def run(self, invocation: Triple) -> Trace:
        trace, self._values = Trace(invocation, [], []), {}
        block: Block | None = self._kernel.blocks[0]
        label: str | None = ""
        last = min(MOST_STEPS, self._step_count + MOST_STEPS_EACH)
        span = self._kernel.span
        while block:
            budget().check()
            span = block.span or span
            self._step_count += 1 + len(self._steps[block])
            if self._step_count > last or self._access_count > MOST_ACCESSES:
                raise InconclusiveError(
                    f"more than {MOST_STEPS_EACH:,} steps in one invocation, or "
                    f"{MOST_STEPS:,} steps or {MOST_ACCESSES:,} accesses in all",
                    span,
                )
            if label is not None and self._phis[block]:
                self._enter(block, label)
            for step in self._steps[block]:
                operands = [self._value(operand, step.span) for operand in step.operands]
                if isinstance(step, Touch):
                    self._touch(step, operands[0], trace)
                elif isinstance(step, Barrier):
                    self._wait(step, trace)
                else:
                    value = self._evaluate(step, operands, invocation)
                    self._values[step.result] = Opaque(step.span) if value is None else value
            # NIR's reader adds blocks of its own, which a phi does not name.
            label = block.label or label or ""
            if len(block.successors) < 2:
                block = block.successors[0] if block.successors else None
            elif type(condition := self._value(block.condition, block.span)) is int:
                block = block.successors[condition == 0]
            else:
                block, label = self._skip(block, condition), None
        return trace

    def _value(self, operand: Operand, span: Span | None) -> Datum:
        if isinstance(operand, int):
            return operand
        if operand not in self._values:
            raise InputError(f"{operand.partition('.')[0]} is used before it has a value", span)
        return self._values[operand]

    def _enter(self, block: Block, label: str) -> None:
        """The phis of a block all read their operands before any takes its value."""
        values: dict[Operand, Datum] = {}
        for phi in self._phis[block]:
            if label not in phi.labels:
                raise InputError(f"this phi has no value for block {label}", phi.span)
            values[phi.result] = self._value(phi.operands[phi.labels.index(label)], phi.span)
        self._values |= values

    def _evaluate(
        self, step: Compute | Select | SystemValue | Argument, operands: list[Datum], at: Triple
    ) -> Datum | None:
        if isinstance(step, Select) and type(operands[0]) is int:
            return operands[1] if operands[0] else operands[2]
        if Opaque in map(type, operands):
            return _merged(operands)
        if isinstance(step, Compute):
            return step.function(*operands)
        if isinstance(step, SystemValue):
            return self._launch.system_value(step.name, step.component, at)
        if isinstance(step, Argument) and isinstance(place := operands[0], Pointer):
            return self._launch.argument(
                Pointer(place.buffer, place.offset + step.start), step.size
            )
        return None

    def _touch(self, step: Touch, place: Datum, trace: Trace) -> None:
        if not isinstance(place, Pointer):
            raise _unknown("this address", place, step.span)
        buffer, base = place.buffer, 0
        if step.storage is Storage.BUFFER:
            self.buffers.add(buffer)
            buffer, base = self._launch.aliases.get(buffer, (buffer, 0))
        start = base + place.offset
        end = start + step.size
        access = Access(trace.invocation, step.span, step.kind, step.storage, buffer, start, end)
        trace.accesses.append((access, len(trace.barriers)))
        self._access_count += 1

    def _wait(self, step: Barrier, trace: Trace) -> None:
        scopes = step.ordering.execution, step.ordering.memory
        if Scope.SUBGROUP in scopes and not self._launch.subgroup_size:
            raise InputError("a barrier with subgroup scope needs --subgroup-size", step.span)
        trace.barriers.append(step)

    def _skip(self, branch: Block, condition: Datum) -> Block | None:
        """Pass over a branch that only computes: whatever it may have changed is opaque."""
        blocks, join = self._region(branch)
        opaque = condition if isinstance(condition, Opaque) else Opaque(branch.span)
        for block in blocks:
            self._step_count += 1 + len(self._steps[block])
            for step in (*self._phis[block], *self._steps[block]):
                if isinstance(step, Touch | Barrier):
                    what = f"this branch, which guards line {step.span.line},"
                    raise _unknown(
                        what if opaque.origin is None else what[:-1], opaque, branch.span
                    )
                self._values[step.result] = opaque
        self._values.update((phi.result, opaque) for phi in (join.phis if join else ()))
        return join
