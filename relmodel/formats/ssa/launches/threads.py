"""One thread of a launch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Hashable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from relmodel.events.traces import (
    Actor,
    Control,
    Datum,
    Decision,
    Either,
    Ending,
    Event,
    Number,
    Spin,
    Stop,
    Traced,
    Unknown,
    Why,
    apply,
    number,
)
from relmodel.formats.ssa.launches.accesses import SWAPS
from relmodel.formats.ssa.launches.code import (
    Compute,
    Jump,
    Patience,
    Running,
    StopError,
    Wait,
)
from relmodel.formats.ssa.launches.turns import Turns

if TYPE_CHECKING:
    from relmodel.formats.ssa.launches.machine import Machine

_NO_TAGS = frozenset[str]()


class Place(NamedTuple):
    """Clusters and blocks are numbered across the grid, and threads within their block."""

    cluster: int
    block: int
    thread: int


def needed(unknown: Unknown, what: str) -> StopError:
    return StopError(Ending.for_unknown(unknown), f"{what} depends on {unknown.text}")


class _SpinningError(Exception):
    """The thread stays in a spin, which the trace already says."""


class Thread:
    def __init__(
        self, machine: Machine, place: Place, actor: Actor, registers: list[Datum], start: Control
    ) -> None:
        self.machine, self.trace, self.flow = machine, machine.trace, machine.flow
        self.place, self.actor, self.registers = place, actor, registers
        self.position = self.flow.landing(0)
        #: Rises with each operation that is more than arithmetic.
        self.step = 0
        self.control = start
        self.events: list[Event] = []
        self.decisions: list[Decision] = []
        self.turns = Turns(self)
        self.has_exited = False
        #: For each loop, the turns that went by what an atomic or volatile read saw.
        self._polls: Counter[int] = Counter()

    def here(self, tags: frozenset[str] = _NO_TAGS, actor: Actor | None = None) -> Event:
        site = self.flow.code[min(self.position, len(self.flow.code) - 1)].site
        return Event(actor or self.actor, self.step, tags, self.control, site)

    def emit(self, tags: frozenset[str] = _NO_TAGS, actor: Actor | None = None) -> Event:
        event = self.here(tags, actor)
        self.events.append(event)
        self.trace.events.append(event)
        return event

    def emit_next(self, tags: frozenset[str] = _NO_TAGS, actor: Actor | None = None) -> Event:
        """Emit an event that comes after the earlier ones of the same instruction."""
        self.step += 1
        return self.emit(tags, actor)

    def spawn(self, name: str) -> Actor:
        """Return an actor for an operation that is outside this thread's program order."""
        return Actor((self.actor.key, self.step), name, self.actor.scopes, self.actor)

    def scripted(self, label: Hashable) -> Number | None:
        return self.machine.steering.script.outcomes.get((self.actor.key, self.step, label))

    def decide(self, datum: Datum, label: Hashable) -> Number:
        """Return a value as a number, on which all that follows then depends."""
        if not isinstance(datum, Traced):
            return datum
        outcome = datum.value if (given := self.scripted(label)) is None else given
        self.control = Decision(self.here(), (self.actor.key, self.step, label), datum, outcome)
        self.decisions.append(self.control)
        return outcome

    def operand(self, register: int, what: str = "an operand") -> int:
        outcome = self.decide(self.registers[register], register)
        if isinstance(outcome, Unknown):
            raise needed(outcome, what)
        return outcome

    def run(self) -> Running:
        try:
            yield from self._run()
        except StopError as error:
            self.trace.stops.append(Stop(error.ending, error.text, self.here(), None, error.others))
        except _SpinningError:
            pass
        else:
            self.machine.exit(self)

    def _run(self) -> Running:
        code, after, heads = self.flow.code, self.flow.after, self.flow.heads
        registers, position, end = self.registers, self.position, len(self.flow.code)
        while position != end:
            operation = code[position]
            if position in heads:
                self.position = position
                yield from self._at_head(position)
            if type(operation) is Compute:
                operands = [registers[x] for x in operation.operands]
                registers[operation.results[0]] = apply(operation.function, operands)
                position = after[position]
                continue
            self.position, self.step = position, self.step + 1
            if type(operation) is not Jump:
                yield from operation.run(self) or ()
                position = after[position]
            elif not operation.operands:
                position = operation.target
            elif type(condition := registers[operation.operands[0]]) is int:
                position = operation.target if condition == operation.when else after[position]
            else:
                position = yield from self._branch(operation, condition)

    def _branch(self, jump: Jump, condition: Datum) -> Generator[Wait, None, int]:
        self.turns.branches += 1
        ways = {jump.when: jump.target, 1 - jump.when: self.flow.after[self.position]}
        spins = [(x, spin) for x, way in ways.items() if (spin := self.turns.spin(way))]
        outcome = self.decide(condition, "branch")
        if isinstance(outcome, Unknown):
            if bypass := self.flow.bypass(self.position):
                for register in bypass[1]:
                    self.registers[register] = outcome
                return bypass[0]
            if outcome.why is not Why.TIME:
                raise needed(outcome, "a branch")
            # Leaving a loop comes first, and else not taking the branch.
            last = spins[0][0] if spins else jump.when
            return self._by_clock(ways, 1 - last)
        if spins and not self.turns.met(ways[spins[0][0]]):
            again, spin = spins[0]
            decision = self.decisions[-1]
            decision.spin, swap = (again, spin), (self.actor.key, self.step - 1, SWAPS)
            decision.swap = next((x for x in self.decisions[-2:] if x.key == swap), None)
            if outcome == again and number(spin.is_idle) and self.scripted("branch") is None:
                if not (yield from self._retry(ways[again], spin)):
                    decision.outcome = None
                    raise _SpinningError
        return ways[outcome]

    def _by_clock(self, ways: Mapping[int, int], first: int) -> int:
        def passes(head: int) -> bool:
            return not self.flow.is_in_loop(ways[not outcome], head)

        outcome = bool(self.decide(Either(first, passes), "time"))
        return ways[outcome]

    def _retry(self, head: int, spin: Spin) -> Generator[Wait, None, bool]:
        """Wait for memory to change, and if it does, take an idle turn back to try it again."""
        outcomes, reads = self.machine.steering.script.outcomes, spin.events
        decisions = self.decisions[self.turns.latest[head].decisions :]
        if any(decision.key in outcomes for decision in decisions):
            return False
        seen = [(x.cell, x.value) for x in reads if x.cell and "R" in x.tags and x.source]

        def has_changed() -> bool:
            return any(number(cell.writer.written) != value for cell, value in seen)

        yield Wait(has_changed, Patience.RETRY)
        if is_worth_it := has_changed():
            self.turns.undo(head)
        return is_worth_it

    def _at_head(self, head: int) -> Running:
        turns, unroll = self.turns, self.machine.manner.unroll
        self.machine.count_turn(self)
        if (spin := turns.spin(head)) and self.decide(spin.is_idle, "idle"):
            yield from self._rest(head, spin)
        if turns.has_polled(head):
            self._polls[head] += 1
            if self._polls[head] > unroll:
                text = f"this loop still changes something after {unroll + 1} turns"
                raise StopError(Ending.OPEN, f"{text}; -unroll N allows more")
            yield Wait(lambda: True)  # Let the threads that it may be waiting for run.
        turns.begin(head)

    def _rest(self, head: int, spin: Spin) -> Running:
        turns = self.turns
        turns.resting = turns.met(head)
        if turns.resting:
            yield Wait(lambda: False, Patience.RETRY)
            if not turns.all_rest():
                turns.resting = None
                return
        elif (yield from self._retry(head, spin)):
            turns.resting = None
            return
        self.trace.stops.append(Stop(Ending.SPINNING, "", self.here(), spin))
        raise _SpinningError
