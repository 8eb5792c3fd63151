"""One allowed execution that has a fault."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property

from relmodel.algebra.terms import RF, Term
from relmodel.engine.launches.formula import Formula, Repeating, Solution
from relmodel.engine.launches.table import Retag, TraceTable
from relmodel.events.traces import Computed, Datum, Event, Number, Stop, Traced, result
from relmodel.query.asking import Asker
from relmodel.query.relation import Relation
from relmodel.query.words import Words


class Witness:
    """It shows a stop or a race. With neither, it is a hang."""

    def __init__(
        self,
        formula: Formula,
        solution: Solution,
        stop: Stop | None = None,
        race: tuple[Event, Event] | None = None,
    ) -> None:
        self._candidates, self._formula, self._solution = formula.candidates, formula, solution
        self.trace, self.stop, self.race = formula.trace, stop, race
        self.inputs: Mapping[Term, Relation] = self._candidates.chosen(solution)
        self._values: dict[Traced, Number] = {}

    def has(self, event: Event) -> bool:
        return self._formula.reached(event.control) in self._solution

    def repeating(self) -> list[Repeating]:
        return [x for x in self._formula.repeating if x.literal in self._solution]

    def unstarted(self) -> list[str]:
        started = self._formula.started.items()
        return [self.trace.starts[x] for x, literal in started if literal not in self._solution]

    def is_open(self, read: Event) -> bool:
        """Whether a read may see another write in another execution."""
        return read in self._formula.options

    def _pairs(self, edges: Relation) -> Iterator[tuple[Event, Event]]:
        events = self._candidates.table.events
        return ((events[a], events[b]) for a, b in zip(edges.src, edges.dst, strict=True))

    @cached_property
    def _sources(self) -> dict[Event, Event]:
        return {read: write for write, read in self._pairs(self.inputs[RF])}

    def source(self, read: Event) -> Event:
        return self._sources.get(read) or read.source or read

    def value(self, datum: Datum) -> Number:
        if not isinstance(datum, Traced):
            return datum
        if datum not in self._values:
            self._values[datum] = datum.value
            if isinstance(datum, Computed):
                self._values[datum] = result(datum.function, [*map(self.value, datum.args)])
            elif isinstance(datum, Event):
                self._values[datum] = self.value(self.source(datum).written)
        return self._values[datum]

    def still_races(self, retag: Retag) -> bool:
        """Whether the model finds the same race in this execution, with its events retagged."""
        assert self.race
        first, second = self.race
        table, rules = self._candidates.table, self._candidates.rules
        own = table.owners == table.owners[table.numbers[first]]
        events = [table.events[x] for x in own.nonzero()[0].tolist()]
        cells = {first.cell, None, *(x.cell for x in events if not x.tags & {"WEAK", "IW"})}
        changed = TraceTable([self.trace], [[x for x in events if x.cell in cells]], retag)
        inputs = {
            term: changed.relation(([a], [b]) for a, b in self._pairs(edges) if a.cell in cells)
            for term, edges in self.inputs.items()
        }
        asker = Asker(changed, Words(1), inputs)
        return bool(len(asker.among(changed.relation([([first], [second])]), rules.races)))
