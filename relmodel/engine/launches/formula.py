"""The executions that one trace stands for, and the ways in which others leave it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, reduce
from itertools import combinations
from typing import NamedTuple

from relmodel.base.limits import budget
from relmodel.engine.launches.candidates import Candidates
from relmodel.engine.launches.values import Dependencies, Options, Spread, Values
from relmodel.events.traces import (
    Cell,
    Computed,
    Control,
    Decision,
    Ending,
    Event,
    Number,
    Script,
    Spin,
    Stop,
    Unknown,
    Untaken,
    Why,
    number,
)
from relmodel.query import graphs
from relmodel.sat.circuit import FALSE, TRUE, Clause
from relmodel.sat.solver import Solver

Outcomes = Mapping[Hashable, Number | None]
Solution = set[int]

#: With fewer, one question to the solver is quicker than one for each literal.
_MANY_UPDATES = 8
_ROUNDING = Unknown(Why.TOO_MANY, "a sum whose rounding depends on the order of many atomics")


class Repeating(NamedTuple):
    """A turn, and the literal that says that a thread has just had it."""

    at: Event
    spin: Spin
    literal: int


class Formula:
    """An execution follows the trace for as long as its decisions do, thread by thread."""

    def __init__(self, candidates: Candidates, index: int) -> None:
        self.candidates, self._index, self._circuit = candidates, index, candidates.circuit
        self.trace, self.options = candidates.traces[index], candidates.options[index]
        trace = self.trace
        spins = any(x.spin for x in trace.stops) or any(x.spin for x in trace.decisions)
        started = self._circuit.fresh(len(trace.starts)).tolist() if spins else ()
        #: The literals that say that a group of threads has started, where that may matter.
        self.started = dict(zip(trace.starts, started, strict=False))
        self._reached: dict[Control | None, int] = {None: TRUE}
        self._reached |= self.started.items()
        #: For each decision, the outcomes with which its thread goes on.
        self._goes: dict[Decision, Spread] = {}
        self.repeating: list[Repeating] = []
        self.values = Values(
            self._circuit, self.options, candidates.sources, self.reached, self._last
        )
        self._hide_rounding()
        events = [*trace.events, *(stop.at for stop in trace.stops)]
        for control in dict.fromkeys([*trace.decisions, *(x.control for x in events)]):
            self.reached(control)
        self.repeating += (
            Repeating(x.at, x.spin, self.reached(x.at.control)) for x in trace.stops if x.spin
        )
        #: Every read that is reached has a source.
        self._is_whole = TRUE
        self._clauses: list[Clause] = [[x] for x in candidates.allowed[index].tolist()]
        self._choose_sources()
        #: The run's own sources, which are worth a try before any search.
        reached = (x for read, x in self.options.items() if self.reached(read.control) != FALSE)
        self._as_run = [options[0][1] for options in reached if options]
        self._departures = [
            holds
            for decision, goes in sorted(self._goes.items(), key=lambda x: x[0].at.step)
            for outcome, holds in goes.items()
            if outcome != decision.outcome and holds != FALSE
        ]
        #: The execution does nothing that the trace does not have.
        self.follows = self._circuit.and_(self._is_whole, -self.any(self._departures))

    def any(self, literals: Iterable[int]) -> int:
        return reduce(self._circuit.or_, dict.fromkeys(literals), FALSE)

    def all(self, literals: Iterable[int]) -> int:
        return -self.any(-x for x in literals)

    def reached(self, control: Control | None) -> int:
        if isinstance(control, Untaken):
            self.reached(control.decision)
            self._reached[control] = self._goes[control.decision].get(1, FALSE)
        elif control not in self._reached and control:
            before = self.all(map(self.reached, control.after))
            self._reached[control] = (
                self._decide(control, before) if isinstance(control, Decision) else before
            )
        return self._reached[control]

    def _decide(self, decision: Decision, before: int) -> int:
        both, spread = self._circuit.and_, self.values.of(decision.datum)
        goes = self._goes[decision] = {x: both(before, holds) for x, holds in spread.items()}
        if decision.spin:
            again, spin = decision.spin
            is_idle = self.values.of(spin.is_idle).get(1, FALSE)
            stays = both(goes.get(again, FALSE), is_idle)
            self.repeating.append(Repeating(decision.at, spin, stays))
            if decision.swap:
                # Failing at a lock needs no run of its own, as nothing follows the missing write.
                swaps = self._goes[decision.swap]
                swaps[0] = both(swaps.get(0, FALSE), -stays)
            goes[again] = both(goes.get(again, FALSE), self.values.of(spin.is_idle).get(0, FALSE))
        return FALSE if decision.outcome is None else goes.get(decision.outcome, FALSE)

    def _hide_rounding(self) -> None:
        """A pool has no order, so its sum of floats is known only if every order rounds alike."""
        candidates = self.candidates
        needs = Dependencies(self.options, candidates.sources, control=False)
        for pool in candidates.crowds.pools:
            test = pool[0].commutes and pool[0].commutes.holds_for
            if test and candidates.table.owners[candidates.table.numbers[pool[0]]] == self._index:
                sums = [x.written.args for x in pool if isinstance(x.written, Computed)]
                data = [sums[0][0], *(args[1] for args in sums)]
                is_fixed = all(type(number(x)) is int and not needs.of(x) for x in data)
                if not (is_fixed and test([*map(number, data)])):
                    self.values.hidden[sums[-1][0]] = _ROUNDING  # type: ignore[index]

    def _choose_sources(self) -> None:
        for read, options in self.options.items():
            picks, is_reached = [literal for _, literal in options], self.reached(read.control)
            self._clauses += ([-a, -b] for a, b in combinations(picks, 2))
            for write, picked in options:
                self._clauses += [-picked, is_reached], [-picked, self.reached(write.control)]
            self._is_whole = self.all([self._is_whole, self.any([-is_reached, *picks])])
        for write, is_tied in self.candidates.swaps[self._index].items():
            self._clauses.append([-self.reached(write.control), is_tied])
        if self._index in self.candidates.crowds.pinned:
            # Nothing makes the source of a pinned read come before it.
            for read in self.trace.events:
                if "R" in read.tags and read.source:
                    is_there = self.reached(read.source.control)
                    self._clauses.append([-self.reached(read.control), is_there])

    def _last(self, cell: Cell) -> Options:
        candidates = self.candidates
        if cell not in candidates.accesses:
            return [(cell.writer, TRUE)]
        writes = (x for x in candidates.accesses[cell] if "W" in x.tags)
        options = ((x, -candidates.overwritten.get(x, FALSE)) for x in writes)
        return [(write, is_last) for write, is_last in options if is_last != FALSE]

    @cached_property
    def _solver(self) -> Solver:
        solver = Solver(self._circuit, budget())
        # A clause that always holds makes a literal exact, so that a solution can be read.
        shown = {x for goes in self._goes.values() for x in goes.values()}
        shown |= {*self._reached.values(), *(x.literal for x in self.repeating)}
        solver.add([*(x for x in self._clauses if TRUE not in x), *([x, -x] for x in shown)])
        return solver

    def solve(self, *literals: int, with_all: bool = True) -> Solution | None:
        """Return an allowed execution in which these hold and, as a rule, every thread starts."""
        starts = self.started.values() if with_all else ()
        assumed = [x for x in (*literals, *starts) if x != TRUE]
        if FALSE in assumed or [FALSE] in self._clauses:
            return None
        if not assumed and all(TRUE in x for x in self._clauses):
            return {TRUE}
        self.values.finish()
        while (solution := self._solver.solve(assumed)) and (cycle := self._thin_air(solution)):
            self._solver.add([[-picked for picked in cycle]])
        return solution

    def _thin_air(self, solution: Solution) -> list[int]:
        """Return the literals of some reads whose sources depend on those very reads."""
        needs, picks = self.candidates.needs[self._index], []
        for options in self.options.values():
            picks.append(next(((needs[x], y) for x, y in options if y in solution), (0, FALSE)))
        rows = [mask for mask, _ in picks]
        if not (parts := graphs.cyclic(rows, graphs.components(rows))):
            return []
        cycle = graphs.shortest_cycle(rows, [0] * len(rows), parts[0], parts[0].bit_length() - 1)
        return [picks[read][1] for read, _ in cycle]

    def first(self, literals: Sequence[int]) -> tuple[int, Solution] | None:
        """Find an execution that follows the trace, and the place of a literal that holds there."""
        if not (possible := [x for x in dict.fromkeys(literals) if x != FALSE]):
            return None
        some = TRUE if TRUE in possible else self._circuit.any(possible)
        solution = self.solve(self.follows, some, *self._as_run) or self.solve(self.follows, some)
        if not solution:
            return None
        shown = {TRUE} if some == TRUE else solution
        return next(i for i, x in enumerate(literals) if x in shown), solution

    def rule_out(self, literals: Iterable[int], with_all: bool = True) -> None:
        """Refute literals one by one, up to the first that can hold.

        Among many atomics, each small proof then serves the next, where one large proof stalls.
        """
        if sum("RMW" in read.tags for read in self.options) >= _MANY_UPDATES:
            starts = [-x for x in self.started.values()] if with_all else []
            for literal in literals:
                if self.solve(literal, with_all=with_all):
                    return
                self._solver.add([[-literal, *starts]])

    def hangs(self) -> int:
        """Each thread that is under way waits, and sees the last writes if it spins."""
        stops, both = self.trace.stops, self._circuit.and_
        waiting = [self.reached(x.at.control) for x in stops if x.ending is Ending.BLOCKED]
        hangs = self.any([*waiting, *(x.literal for x in self.repeating)])
        if hangs == FALSE:
            return FALSE
        endings = (Ending.BLOCKED, Ending.SPINNING)
        moves = [self.reached(x.at.control) for x in stops if x.ending not in endings]
        repeated: dict[Event, int] = {}
        for _, spin, literal in self.repeating:
            moves.append(literal if any(x() for x in spin.passing) else FALSE)
            for event in spin.events:
                repeated[event] = self.any([repeated.get(event, FALSE), literal])
        for _, read, write, holds in self.candidates.edges(self.candidates.overtaken([*repeated])):
            is_news = both(self.reached(write.control), -repeated.get(write, FALSE))
            moves.append(self.all([repeated[read], holds, is_news]))
        return both(hangs, -self.any(moves))

    def wrong_ends(self) -> Iterator[tuple[Stop, int]]:
        """Yield what is wrong with each value that memory may end with, and its literal."""
        if self.trace.stops or any(x.outcome is None for x in self.trace.decisions):
            return
        ends = self.all(map(self.reached, self.trace.ends))
        for final in self.trace.finals:
            budget().check()
            at = Event(None, 0, frozenset(), None, final.site)
            at.written = final.datum
            for value, holds in self.values.of(final.datum).items():
                if isinstance(value, Unknown):
                    ending = Ending.for_unknown(value)
                    text = f"a final value depends on {value.text}"
                elif final.accepts(value):
                    continue
                else:
                    ending, text = Ending.ASSERTION, final.complaint(value)
                yield Stop(ending, text, at), self.all([ends, holds])

    def scripts(self, known: Sequence[Outcomes]) -> Iterator[Script]:
        """Yield beginnings of executions that no known run has. The caller adds each new run."""
        if not self._departures:
            return
        self.values.finish()
        self.rule_out(self._departures)
        active, blocked = int(self._circuit.fresh(1)[0]), 0
        self._solver.add([[-active, *self._departures]])
        options = [(x.key, *item) for x, goes in self._goes.items() for item in goes.items()]
        while True:
            clauses = (
                {holds for key, outcome, holds in options if outcomes.get(key) != outcome} - {FALSE}
                for outcomes in known[blocked:]
            )
            self._solver.add([[-active, *x] for x in clauses if TRUE not in x])
            blocked = len(known)
            # A read is left without a source only if it has to wait for one that no trace has yet.
            if not (solution := self.solve(active)):
                return
            solution = self.solve(active, self._is_whole) or solution
            yield self._script({key: x for key, x, holds in options if holds in solution}, solution)

    def _script(self, outcomes: Mapping[Hashable, Number], solution: Solution) -> Script:
        idle = {e for x in self.repeating if x.literal in solution for e in x.spin.events}
        sources = {
            read.key: write.key
            for read, options in self.options.items()
            for write, picked in options
            if picked in solution and read not in idle and write not in idle
        }
        cells = {read.cell for read in self.options if read.cell}
        ranks = Counter({
            write.key: 0
            for cell in cells
            for write in self.candidates.accesses[cell]
            if "W" in write.tags and write not in idle and self.reached(write.control) in solution
        })  # fmt: skip
        for later, holds in self.candidates.open_co[self._index]:
            if holds in solution and later.key in ranks:
                ranks[later.key] += 1
        return Script(outcomes, sources, ranks, frozenset((x.region, x.offset) for x in cells))
