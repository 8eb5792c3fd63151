"""Running a shader's invocations, one after another, on the executor of launches."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from typing import cast

from relmodel.base.errors import InconclusiveError, InputError, UnsupportedError
from relmodel.base.limits import budget
from relmodel.base.source import Span
from relmodel.events.traces import Actor, Control, Datum, Script
from relmodel.formats.ssa.launches import machine
from relmodel.formats.ssa.launches.code import Jump, Running, Wait
from relmodel.formats.ssa.launches.threads import Place, Thread
from relmodel.formats.ssa.shaders.dispatch import Launch
from relmodel.formats.ssa.shaders.effects import Barrier, Noting, Touch, Trace
from relmodel.formats.ssa.shaders.lowering import Code
from relmodel.formats.ssa.shaders.steps import Kernel, Scope, Triple
from relmodel.formats.ssa.shaders.values import Value, merged

#: These keep a dispatch under a minute and a gigabyte. The second ends an endless loop early.
MOST_STEPS = 10_000_000
MOST_STEPS_EACH = 500_000
MOST_ACCESSES = 500_000


def traces(kernel: Kernel, launch: Launch) -> list[Trace]:
    code = Code(kernel, launch)
    runner = _Invocation(code, launch, kernel.span)
    found = [runner.invoke(invocation) for invocation in launch.invocations()]
    buffers = {name for x in code.flow.code if isinstance(x, Touch) for name in x.buffers}
    for name in sorted({*launch.aliases, *(x.buffer for x in launch.aliases.values())}):
        if name not in buffers:
            used = ", ".join(sorted(buffers)) or "none"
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
                    (mine[same:] or theirs[same:])[0].site.span,
                )


class _Machine(machine.Machine):
    def exit(self, thread: Thread) -> None:
        """No invocation waits for another."""


class _Invocation(Noting):
    """One thread, which is each invocation in turn."""

    def __init__(self, code: Code, launch: Launch, span: Span) -> None:
        idle = _Machine(machine.Launch(code.flow, {}, lambda _: []), machine.Manner(), Script())
        super().__init__(idle, Place(0, 0, 0), Actor(None, "", {}), [], Control(()))
        self._code, self.launch, self._span = code, launch, span
        #: Of the invocations that have ended.
        self._steps = self._accesses = 0

    def invoke(self, invocation: Triple) -> Trace:
        self.registers = cast("list[Datum]", self._code.registers(invocation))
        self.position = self.flow.landing(0)
        self.step = self._code.functions.computed = 0
        self.noted = Trace(invocation, [], [])
        next(self.run(), None)
        self._steps, self._accesses = self._counts(self._span)
        return self.noted

    def _at_head(self, head: int) -> Running:
        """No loop waits for another invocation, so there is no spin to look for."""
        self._counts(self.flow.code[head].site.span)
        return iter(())

    def _branch(self, jump: Jump, condition: Datum) -> Generator[Wait, None, int]:
        """The executor calls this for a condition that is no number."""
        yield from ()
        registers, value = cast("list[Value]", self.registers), cast("Value", condition)
        return self._code.bypass(self.position, merged([value], jump.site.span), registers)

    def _counts(self, span: Span) -> tuple[int, int]:
        """Return how many steps and accesses there have been, if that is within the limits."""
        budget().check()
        own = self.step + self._code.functions.computed
        steps, accesses = self._steps + own, self._accesses + len(self.noted.accesses)
        if own > MOST_STEPS_EACH or steps > MOST_STEPS or accesses > MOST_ACCESSES:
            raise InconclusiveError(
                f"more than {MOST_STEPS_EACH:,} steps in one invocation, or "
                f"{MOST_STEPS:,} steps or {MOST_ACCESSES:,} accesses in all",
                span,
            )
        return steps, accesses
