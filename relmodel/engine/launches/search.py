"""Running a launch again for each way in which an allowed execution leaves the runs so far.

Take any allowed execution, and its decisions in an order in which each comes after those that it
depends on. Some run agrees with the longest stretch of them. That run has every event that the next
decision depends on, so its formula gives the next outcome too. When no formula gives a new one,
every execution is therefore one that some trace stands for.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from relmodel.engine.launches.atomicity import Atomicity
from relmodel.engine.launches.candidates import Candidates
from relmodel.engine.launches.faults import Races, hang, race, races_by_lines, stop, stops_by_ending
from relmodel.engine.launches.fences import FenceOrder, real_orders
from relmodel.engine.launches.formula import Formula, Outcomes
from relmodel.engine.launches.model import Rules
from relmodel.engine.launches.witness import Witness
from relmodel.events.traces import Ending, Event, Order, Script, Stop, Trace
from relmodel.sat.circuit import TRUE

FAULTS = frozenset({Ending.ASSERTION, Ending.MEMORY, Ending.DIVERGENCE, Ending.BLOCKED})


class _Effort(NamedTuple):
    runs: int
    events: int


#: What a proof may take, which is about a minute.
_PROVING = _Effort(2_000, 1_000_000)
#: After a doubt there can be no proof, and most faults show in the first runs.
_DOUBTING = _Effort(100, 60_000)
#: After a finding the verdict is known, so others get a second or two.
_FURTHER = _Effort(48, 40_000)
#: About how many gates the choices of one trace may take, before and after a finding.
_ALLOWANCE, _FURTHER_ALLOWANCE = 60_000, 2_000
#: A frame's queries take 40 ms however small it is, so small traces share one.
_BATCH = _Effort(32, 10_000)
#: Up to this many events, it costs little to look for a third kind of fault.
_FEW_EVENTS = 1_000
#: One missing barrier makes many lines race, and each finding costs queries of its own.
_MOST_RACES = 8

Findings = dict[Hashable, Witness]


class Search:
    def __init__(self, rules: Rules, endings: Collection[Ending]) -> None:
        """`endings` are the faults to look for, with BLOCKED for a hang."""
        self._rules, self._endings, self._atomicity = rules, endings, Atomicity(rules)
        #: By ending or, for a race, by the places of its two accesses.
        self.findings: Findings = {}
        #: What keeps the search from being a proof, by its kind.
        self.doubts: dict[Ending, Stop] = {}
        self.has_execution = False
        self._runs = self._events = 0
        self._most = _PROVING

    def explore(self, run: Callable[[Script], Trace]) -> None:
        pending, known = deque[Trace](), list[Outcomes]()

        def add(script: Script) -> None:
            pending.append(trace := run(script))
            outcomes = {decision.key: decision.outcome for decision in trace.decisions}
            known.append(outcomes)
            if not script.outcomes.items() <= outcomes.items():
                known.append(script.outcomes)
                self._doubt(trace.events[0], "a run did not take the way that it was given")
            self._runs, self._events = self._runs + 1, self._events + len(trace.events)

        if not self.findings:
            self._most = _Effort(self._runs + _PROVING.runs, self._events + _PROVING.events)
        add(Script())
        while pending and not self._has_enough():
            size = min(len(pending), _BATCH.runs, 1 + _BATCH.events // len(pending[0].events))
            batch = [pending.popleft() for _ in range(size)]
            for formula in self._examine(batch):
                if self._has_enough():
                    continue
                for script in formula.scripts(known):
                    if self._runs >= self._most.runs or self._events >= self._most.events:
                        text = f"the threads have more paths than the {self._runs:,} that were run"
                        self._doubt(formula.trace.decisions[0].at, f"{text}; try a smaller launch")
                        break
                    add(script)

    def _allow(self, further: _Effort) -> None:
        runs = min(self._most.runs, self._runs + further.runs)
        self._most = _Effort(runs, min(self._most.events, self._events + further.events))

    def _has_enough(self) -> bool:
        """Only a small launch is searched for a third kind of fault."""
        kinds = {"race" if x.race else key for key, x in self.findings.items()}
        return len(kinds) > 1 and self._events > _FEW_EVENTS

    def _doubt(self, at: Event, text: str) -> None:
        self.doubts.setdefault(Ending.OPEN, Stop(Ending.OPEN, text, at))

    def _candidates(self, traces: Sequence[Trace], order: FenceOrder | None = None) -> Candidates:
        allowance = _FURTHER_ALLOWANCE if self.findings else _ALLOWANCE
        return Candidates(traces, self._rules, allowance, order)

    def _examine(self, traces: Sequence[Trace]) -> Iterator[Formula]:
        candidates = self._candidates(traces)
        for pool in candidates.crowds.pools:
            if not self._atomicity.holds(pool):
                self._doubt(pool[0], "the model lets some of these many updates be lost")
        for index, (formula, found) in enumerate(self._witnesses(candidates)):
            if pinned := candidates.crowds.pinned.get(index):
                place = pinned.cell and pinned.cell.region
                text = f"the accesses to {place} have more orders than can be explored"
                self._doubt(pinned, text)
            if candidates.is_relaxed[index]:
                found = self._with_ordered_fences(formula.trace, found)
            if found and not self.findings:
                self._allow(_FURTHER)
            elif self.doubts and not self.findings:
                self._allow(_DOUBTING)
            self.findings |= found
            yield formula

    def _with_ordered_fences(self, trace: Trace, suspected: Findings) -> Findings:
        found: Findings = {}
        racing = next((x.race for x in suspected.values() if x.race), ())
        for order in real_orders(trace, racing):
            if suspected.keys() - found.keys():
                found = next(self._witnesses(self._candidates([trace], order)))[1] | found
        if suspected.keys() - found.keys():
            fence = next(x for x in trace.events if "SC" in x.tags)
            text = "the verdict depends on the order of more fence.sc than can be explored"
            self._doubt(fence, text)
        return found

    def _witnesses(self, candidates: Candidates) -> Iterator[tuple[Formula, Findings]]:
        races, broken = races_by_lines(candidates), candidates.broken_orders()
        for index, own in enumerate(races):
            formula, found = Formula(candidates, index), Findings()
            self.has_execution = self.has_execution or bool(formula.first([TRUE]))
            for key, witness in self._faults(formula, own, broken):
                is_suspected = candidates.is_relaxed[index]  # It is confirmed with a real order.
                if is_suspected or candidates.confirms(index, witness.inputs, witness.race):
                    found[key] = witness
                else:
                    text = "the solver cannot follow a 'let rec' of the model"
                    self._doubt(formula.trace.events[0], text)
            yield formula, found

    def _faults(
        self, formula: Formula, races: Races, broken: set[Order]
    ) -> Iterator[tuple[Hashable, Witness]]:
        """Yield the faults that are new, and note the doubts."""
        witnesses = (
            (key, race(formula, x)) for key, x in races.items() if key not in self.findings
        )
        room = _MOST_RACES - sum(x.race is not None for x in self.findings.values())
        yield from islice(((key, x) for key, x in witnesses if x), max(room, 0))
        sought = set(self._endings) - self.findings.keys()
        for ending, stops in stops_by_ending(formula, broken).items():
            if ending in sought or not (ending in FAULTS or ending in self.doubts):
                if not (witness := stop(formula, stops)):
                    continue
                if ending in FAULTS:
                    yield ending, witness
                elif witness.stop:
                    self.doubts[ending] = witness.stop
        self._doubt_unsought(formula)
        if Ending.BLOCKED in sought and (witness := hang(formula)):
            yield Ending.BLOCKED, witness

    def _doubt_unsought(self, formula: Formula) -> None:
        """A run stops at these faults even if they are not sought, though a GPU may go on."""
        unsought = {Ending.MEMORY, Ending.DIVERGENCE}.difference(self._endings)
        stops = (x for x in formula.trace.stops if x.ending in unsought)
        witness = stop(formula, [(x, formula.reached(x.at.control)) for x in stops])
        if witness and witness.stop:
            self._doubt(witness.stop.at, f"{witness.stop.text}, so what follows is not explored")
