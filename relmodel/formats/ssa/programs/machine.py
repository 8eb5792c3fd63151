"""Running a thread's IR with all that is constant worked out, which leaves its shared accesses.

Calls are followed and loops are unrolled. Ways that come to the same block go on as one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count

from relmodel.base import limits
from relmodel.base.errors import InputError, RelmodelError, UnsupportedError
from relmodel.base.source import Span
from relmodel.formats.ssa.blocks import Step
from relmodel.formats.ssa.llvm.ir import Function
from relmodel.formats.ssa.operands import UNSET, Operand, scalar
from relmodel.formats.ssa.programs.code import TURN_FLAGS, Code, Flag, State, Stopped
from relmodel.formats.ssa.programs.context import Pass
from relmodel.formats.ssa.programs.effects import Effects
from relmodel.formats.ssa.programs.flow import Flow, accessed_size
from relmodel.formats.ssa.programs.footprint import Topic
from relmodel.formats.ssa.programs.lifetimes import Lifetimes
from relmodel.formats.ssa.programs.memory import Memory
from relmodel.formats.ssa.programs.objects import Object, Storage
from relmodel.formats.ssa.programs.steps import Steps
from relmodel.formats.ssa.programs.turns import Turns
from relmodel.program.expressions import SYMBOLIC, Address, Expr, Invalid
from relmodel.program.instructions import Emit
from relmodel.program.logic import all_of, equal, negation
from relmodel.program.stops import Fate

_RESULT = "the result"
#: How deep a function may call itself before it counts as a loop. Each bound costs a search.
_FREE_DEPTH = 3
#: A counted loop that may also end by what it reads, and has more turns than this, is taken for
#: spinning with a limit. It is then unrolled only as far as some execution goes.
_OPEN_TURNS = 64
#: Which operand says where a step goes, or what it accesses.
_DECIDING = {"store": 1} | dict.fromkeys(
    ("br", "switch", "call", "alloca", "load", "atomicrmw", "cmpxchg"), 0
)


class EndlessError(Exception):
    """A loop that was being run to its end shows no sign of one."""


@dataclass
class _Frame:
    function: Function
    flow: Flow
    variables: dict[str, Address] = field(default_factory=dict)
    #: The ways that have come to each block, and under `_RESULT` those that have returned.
    waiting: dict[str, list[State]] = field(default_factory=lambda: defaultdict(list))
    #: The blocks of this turn whose branch was decided by constants.
    decided: set[str] = field(default_factory=set)


class Machine:
    """`library` runs a function that the module does not define."""

    def __init__(
        self, run: Pass, thread: int, library: Callable[[str, list[Expr]], Operand]
    ) -> None:
        self._run, self._program, self._thread, self._library = run, run.program, thread, library
        function = run.spawns[thread].function
        start = self._program.debug.span(function.debug, function.offset)
        self.code = Code(run.stops, start, run.start_events)
        self.effects = Effects(run, thread, self.code)
        self.lifetimes = Lifetimes(run, thread, self.code, self.effects)
        self.memory = Memory(run, thread, self.code, self.effects, self.lifetimes)
        self._steps = Steps(run, thread, self.code, self.memory, self.lifetimes)
        self._frames: list[_Frame] = []

    def call(self, function: Function, arguments: Sequence[Operand]) -> Operand:
        code, flow = self.code, self._program.flow(function)
        depth = sum(frame.function is function for frame in self._frames)
        if depth > _FREE_DEPTH + self._program.bounds.get(function.name, 0):
            code.stop(Fate.CUT, "this recursion", loop=function.name)
        outer, span = code.state.values, code.span
        self._frames.append(frame := _Frame(function, flow))
        code.state.values = {x.name: UNSET for x in function.signature}
        try:
            for (name, _, _, copied), value in zip(function.signature, arguments, strict=False):
                code.state.values[name] = value
                if copied:
                    copy = self._allocate(name, copied.size)
                    self.copy(copy, code.used(scalar(value)), copied.size, may_overlap=False)
            frame.waiting[flow.order[0]].append(code.state)
            self._region(flow.order)
            self._merge(frame.waiting[_RESULT], [_RESULT])
        finally:
            self._frames.pop()
        if self._frames or self._thread:
            self._leave(frame)
        result, code.state.values = code.state.values[_RESULT], dict(outer)
        code.span = span if self._frames else code.span
        return result

    def _leave(self, frame: _Frame) -> None:
        """main is never left, as the other threads outlive it and may go on using its variables."""
        for address in frame.variables.values():
            self.lifetimes.release(address.name, "returns, which ends")

    def unwind(self) -> None:
        """End the local variables of a thread that exits in the middle of its calls."""
        for frame in reversed(self._frames):
            self._leave(frame)

    def each(
        self, value: Expr, action: Callable[[Expr], Operand | None], role: str = ""
    ) -> Operand:
        """Do something with each constant that a value may be. The last pass has found those.

        `role` tells apart the values of one instruction.
        """
        if type(value) not in SYMBOLIC:
            return action(value) or 0
        code, ways = self.code, []
        site = code.site, role
        code.add(Emit(frozenset({"QUERY"}), keys=(("asked", value),)), site=site)
        span, rest = code.span, code.state
        for constant in list(self._program.footprint.noted((Topic.TARGETS, self._thread, site))):
            code.state, code.span, code.site = rest, span, site[0]
            match, other = code.fork(equal(value, constant))
            if match:
                with suppress(Stopped), code.refusing():
                    code.state = match
                    result = action(constant) or 0
                    code.state.values[_RESULT] = result
                    ways.append(code.state)
            if not other:
                break
            rest = other
        else:
            code.state = rest
            code.add(*code.halt(Fate.REFUSED, "a value that the analysis did not foresee"))
        self._merge(ways, [*rest.values, _RESULT])
        return code.state.values.pop(_RESULT)

    def copy(self, target: Expr, source: Expr, size: int, may_overlap: bool) -> None:
        def move(to: Expr, origin: Expr) -> None:
            self._steps.copy(to, origin, size, may_overlap)

        self.each(target, lambda to: self.each(source, lambda origin: move(to, origin), "source"))

    def _allocate(self, name: str, size: int) -> Address:
        frame, debug = self._frames[-1], self._program.debug
        node = frame.function.variables.get(name, "")
        label = debug.field(node, "name") or f"%{name}"
        new = Object(label, size, Storage.PRIVATE, debug.field(node, "type"), is_zeroed=False)
        frame.variables[name] = self.lifetimes.allocate(new)
        return frame.variables[name]

    def _merge(self, states: Sequence[State], live: Collection[str]) -> None:
        """Go on from some ways, with the values that are still needed."""
        if not states:
            raise Stopped
        memory, first = self.memory, states[0]
        for state in states:
            state.values = {name: state.values[name] for name in live if name in state.values}
        if len(states) == 1:
            self.code.state = first
            return
        merged = State([])
        for name, value in first.values.items():
            ways = [state.values.get(name, value) for state in states]
            merged.values[name] = self._either(states, ways)
        for name in dict.fromkeys(name for state in states for name in state.cells):
            merged.cells[name] = memory.merged_cells(states, name)
        for key in dict.fromkeys(key for state in states for key in state.flags):
            kind, subject = key
            # The flags of a turn that has ended are of no further use.
            if kind not in TURN_FLAGS or subject in range(self.effects.depth):
                merged.flags[key] = self.code.either(states, [x.flags.get(key, 0) for x in states])
        self.code.meet(states, merged)

    def _either(self, states: Sequence[State], ways: Sequence[Operand]) -> Operand:
        if lists := [x for x in ways if isinstance(x, list)]:
            parts = (x if isinstance(x, list) else [x] * len(lists[0]) for x in ways)
            return [self.memory.either(states, x) for x in zip(*parts, strict=False)]
        return self.memory.either(states, list(map(scalar, ways)))

    def _keep_live(self, block: str, states: Sequence[State]) -> None:
        """Drop from some ways the values and the variables that do not matter at a block."""
        frame = self._frames[-1]
        live, parameters = frame.flow.live[block], {x.name for x in frame.function.signature}
        for state in states:
            state.values = {x: state.values[x] for x in sorted(live) if x in state.values}
            for name, (own, _) in frame.variables.items():
                is_dead = name not in live and name not in parameters
                if is_dead and self._run.objects[own].storage is Storage.PRIVATE:
                    state.cells[own] = {}

    def _arrive(self, block: str) -> None:
        """Go on from all the ways that have come to a block."""
        frame = self._frames[-1]
        self._keep_live(block, states := frame.waiting.pop(block, []))
        self._merge(states, sorted(frame.flow.live[block]))

    def _region(self, blocks: Sequence[str]) -> None:
        frame = self._frames[-1]
        for block in blocks:
            if frame.waiting.get(block):
                with suppress(Stopped):
                    self._arrive(block)
                    if block in frame.flow.loops:
                        self._loop(block)
                    else:
                        self._block(block)

    @contextmanager
    def _turn(self, head: str) -> Iterator[State]:
        """Run a loop's blocks once, which leaves some ways at its head. Give the start."""
        with self.effects.turn():
            start = self.code.state.copy([])
            with suppress(Stopped):
                self._block(head)
            self._region(self._frames[-1].flow.loops[head][1:])
            yield start

    def _idle_turn(self, head: str, turns: Turns) -> None:
        """Let the thread make an idle turn that may race, and then go on as it was.

        A race has one access of this thread, so one such turn is enough. As it is a turn of its
        own, the writes of the others are the same events with it as without.
        """
        frame, code = self._frames[-1], self.code
        is_first = negation(code.flag(Flag.HAS_IDLED))
        trial, rest = code.fork(all_of([code.choice([0, 1]), is_first]))
        assert rest
        if not trial:
            return
        code.state, ways = trial, [rest]
        waiting, frame.waiting = frame.waiting, defaultdict(list)
        with code.on_trial(turns.depth), self._turn(head) as start:
            self._keep_live(head, frame.waiting[head])
            for block, states in frame.waiting.items():
                for state in states:
                    code.state = state
                    with suppress(Stopped):
                        code.rule_out(int(block != head))
                        code.rule_out(negation(turns.may_race(start)))
                        code.state = start.copy(code.state.block)
                        code.set_flag(Flag.HAS_IDLED, None, 1)
                        # The turns around this one now have its access too.
                        self.effects.mark(Flag.EXPOSED)
                        ways.append(code.state)
        frame.waiting = waiting
        self._merge(ways, list(rest.values))

    def _loop(self, head: str) -> None:
        frame, code = self._frames[-1], self.code
        # Each chain of calls has its own bound for a loop.
        loop = (*(x.function.name for x in self._frames), head)
        turns = Turns(self._run, code, self.memory, self.effects)
        exits, first_access = frame.flow.exits(head), len(code.accesses)
        # How many turns have counted towards the bound, and how many could have left the loop.
        counted = open_ = 0
        for number in count():
            if loop in self._program.footprint.noted(Topic.RACING_LOOPS) and not self._run.is_alone:
                self._idle_turn(head, turns)
            accesses, waiting = len(code.accesses), sum(map(len, frame.waiting.values()))
            frame.decided -= exits
            with self._turn(head) as start:
                self._arrive(head)
            open_ += sum(map(len, frame.waiting.values())) > waiting
            code.span = self._span(frame.flow.steps[head][-1])
            if turns.may_race(start) != 0:
                self._program.footprint.note(Topic.RACING_LOOPS, loop)
            may_idle = turns.end(start, code.accesses[accesses:])
            if may_idle or loop in self._program.endless or not frame.decided & exits:
                if (counted := counted + 1) > self._program.bounds.get(loop, 0):
                    code.stop(Fate.CUT, "this loop", loop=loop)
            elif (
                number > limits.KNOWN_TURNS
                or open_ > _OPEN_TURNS
                or len(code.accesses) - first_access > limits.EVENTS // 2
            ):
                self._program.endless.add(loop)
                raise EndlessError

    def _span(self, step: Step) -> Span:
        return self._program.debug.span(step.debug, step.offset)

    def _block(self, block: str) -> None:
        frame, code = self._frames[-1], self.code
        limits.budget().check()
        for step in frame.flow.steps[block]:
            self.code.site = step.offset
            if step.debug or not frame.function.debug:
                code.span = self._span(step)
            try:
                with code.refusing():
                    self._step(block, step)
            except RelmodelError as error:
                raise error.at(self._program.module.source.at(step.offset)) from None

    def _step(self, block: str, step: Step) -> None:
        frame, code = self._frames[-1], self.code
        operands = self._operands(step)
        result: Operand = 0
        match step.opcode:
            case "br" | "switch":
                self._branch(block, step, list(map(scalar, operands)))
            case "ret":
                code.state.values[_RESULT] = operands[0] if operands else UNSET
                frame.waiting[_RESULT].append(code.state)
            case "alloca":
                length = constant(operands[0], "an array's length") if operands else 1
                self._allocate(step.result, step.type.size * length)
                return
            case "call":
                result = self.each(
                    scalar(operands[0]), lambda x: self.invoke(x, operands[1:]), "callee"
                )
            case "load" | "store" if self._may_be_cut(step):
                *others, pointer = operands
                result = self.each(scalar(pointer), lambda x: self._perform(step, [*others, x]))
            case _:
                result = self._perform(step, operands)
        if step.result:
            code.state.values[step.result] = result

    def _operands(self, step: Step) -> list[Operand]:
        frame, operands = self._frames[-1], []
        for place, (_, operand) in enumerate(step.operands):
            decides = place == _DECIDING.get(step.opcode)
            is_element = step.opcode == "getelementptr" and step.result in frame.flow.accessed
            # A pointer that is not accessed may be just past the end of its array.
            spare = 0 if decides or is_element else 1
            value = self._steps.value(operand, frame.variables, spare)
            operands.append(self.code.used(scalar(value)) if decides else value)
        return operands

    def _perform(self, step: Step, operands: Sequence[Operand]) -> Operand:
        return self._steps.run(step, operands, step.offset in self._frames[-1].flow.copies)

    def _may_be_cut(self, step: Step) -> bool:
        """Whether a computed address may lead to bytes that others access in smaller pieces."""
        facts = self._program.footprint
        targets = facts.noted((Topic.TARGETS, self._thread, step.offset))
        return any(facts.typed_cuts(target, accessed_size(step)) for target in targets)

    def invoke(self, callee: Expr, arguments: Sequence[Operand]) -> Operand:
        if isinstance(callee, Invalid):
            raise UnsupportedError(callee)
        if not isinstance(callee, Address) or self._run.objects.get(callee.name):
            self.code.stop(Fate.MEMORY, "call through a null or invalid pointer")
        function = self._program.module.functions.get(callee.name)
        if function and not callee.name.startswith("__VERIFIER_assume"):
            return self.call(function, arguments)
        return self._library(callee.name, [x for x in arguments if not isinstance(x, list)])

    def _branch(self, block: str, step: Step, operands: Sequence[Expr]) -> None:
        frame, code = self._frames[-1], self.code
        if step.opcode == "br":
            tests, other = operands, step.words[-1]
            labels = step.words[:-1]
        else:
            tests = [equal(operands[0], case) for case in operands[1:]]
            other, labels = step.words[0], step.words[1:]
        if operands and type(operands[0]) is int and type(step.operands[0].value) is not int:
            frame.decided.add(block)
        for test, label in [*zip(tests, labels, strict=True), (1, other)]:
            if isinstance(test, str):
                raise UnsupportedError(test)
            taken, rest = code.fork(test)
            if taken:
                code.state = taken
                phis = frame.flow.phis(label)
                taken.values |= {x.result: self._incoming(x, block) for x in phis}
                frame.waiting[label].append(taken)
            if not rest:
                return
            code.state = rest

    def _incoming(self, phi: Step, block: str) -> Operand:
        if block not in phi.words:
            raise InputError(f"the phi for %{phi.result} has no value from %{block}")
        return self._steps.value(
            phi.operands[phi.words.index(block)].value, self._frames[-1].variables
        )


def constant(value: Operand, what: str) -> int:
    if type(value) is not int:
        raise UnsupportedError(f"{what} that depends on what other threads do")
    return value
