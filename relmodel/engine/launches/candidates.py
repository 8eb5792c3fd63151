"""The candidate executions of some traces, as one circuit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, compress

import numpy as np

from relmodel.algebra import terms
from relmodel.algebra.plan import Query
from relmodel.algebra.terms import RF, Kind, Term
from relmodel.base.limits import budget
from relmodel.engine.launches.crowds import Crowds, unordered
from relmodel.engine.launches.fences import FenceOrder, wave_edges, waves
from relmodel.engine.launches.model import Rules
from relmodel.engine.launches.table import TraceTable, contested
from relmodel.engine.launches.values import Dependencies
from relmodel.events.traces import Event, Order, Trace, Untaken
from relmodel.query import graphs
from relmodel.query import relation as ops
from relmodel.query.asking import Asker
from relmodel.query.relation import Array, Relation, edge_keys, notes_of
from relmodel.query.words import Words
from relmodel.sat.circuit import TRUE, Circuit

_DATA, _CTRL, _HALVES = (terms.base(x, Kind.RELATION) for x in ("data", "ctrl", "same-update"))
_WORDS = Words(1)


class Candidates:
    """A read may be left without a source, and an event that is not reached is still there.

    Such events bind the others no more than if they came last. So no edge needs a guard.
    """

    def __init__(
        self, traces: Sequence[Trace], rules: Rules, allowance: int, order: FenceOrder | None = None
    ) -> None:
        self.traces, self.rules, self.circuit = traces, rules, Circuit(budget())
        cells = [contested(trace) for trace in traces]
        self.accesses = dict(chain.from_iterable(x.items() for x in cells))
        events = [
            [*(x.initial for x in own), *(x for x in trace.events if not x.cell or x.cell in own)]
            for trace, own in zip(traces, cells, strict=True)
        ]
        crowded = [waves(trace) for trace in traces]
        #: By trace, whether its fence.sc have less order than in any execution.
        self.is_relaxed = [bool(some) and not order for some in crowded]
        for own, some in zip(events, crowded, strict=True):
            own += (x for wave in some for x in (wave.start, wave.end))
        self.table = table = TraceTable(traces, events)
        self._statics = Asker(table, _WORDS, {})
        limits = rules.bounder.bounds(table)
        self.crowds = Crowds(table, self._statics, self.accesses, limits)
        self.crowds.fences([x for some in crowded for wave in some for x in wave.fences], order)
        self.crowds.pin(allowance)
        self.inputs = {leaf: self._noted(leaf) for leaf in rules.inputs}
        if any(self.is_relaxed):
            for leaf in rules.inputs:
                edges = (wave_edges(table, x, limits[leaf].may, self.circuit) for x in crowded)
                self.inputs[leaf] = ops.union([self.inputs[leaf], *edges], self.circuit)
        #: By trace, each read that has several possible sources, with those and their literals.
        self.options: list[dict[Event, list[tuple[Event, int]]]] = [{} for _ in traces]
        #: The other reads, where their one source is not the run's.
        self.sources: dict[Event, Event] = {}
        self._sort_reads()
        #: By trace, the open reads that each source of one depends on, as a mask over `options`.
        self.needs: list[dict[Event, int]] = [{} for _ in traces]
        #: By trace, each write of a compare-and-swap, and the literal that ties it to its read.
        self.swaps: list[dict[Event, int]] = [{} for _ in traces]
        self.inputs |= {**self._dependencies(), _HALVES: self._halves()}
        self._asker = Asker(table, self.circuit, self.inputs)
        encoded = (query for query in rules.axioms if query != rules.no_thin_air)
        #: By trace, literals that say that the axioms hold.
        self.allowed = np.array([self._holds(self._asker, query) for query in encoded]).T
        self.co = self._asker.value(rules.co)

    def _noted(self, leaf: Term) -> Relation:
        may, must = self.crowds.bounds[leaf]
        if leaf is RF:
            is_open = np.bincount(may.dst, minlength=1)[may.dst] > 1
        else:
            is_open = ~must.find(may.keys)[0] if len(must) else np.ones(len(may), np.bool_)
        if not is_open.any():
            return may
        notes = self.circuit.true(len(may))
        notes[is_open] = self.circuit.fresh(int(is_open.sum()))
        return Relation(may.keys, notes)

    def edges(self, relation: Relation) -> Iterator[tuple[int, Event, Event, int]]:
        """Yield each edge's trace, ends and literal."""
        events, notes = self.table.events, notes_of(relation, self.circuit)
        columns = self.table.owners[relation.src], relation.src, relation.dst, notes
        for trace, a, b, literal in zip(*(x.tolist() for x in columns), strict=True):
            yield trace, events[a], events[b], literal

    def _sort_reads(self) -> None:
        for trace, write, read, literal in self.edges(self.inputs[RF]):
            if literal != TRUE:
                options = self.options[trace].setdefault(read, [])
                options.insert(0 if write is read.source else len(options), (write, literal))
            elif write is not read.source:
                self.sources[read] = write
        is_lost = ~self.crowds.loose
        is_lost[self.inputs[RF].dst] = False
        # A read for which the model leaves no source is open too, and can never have one.
        for read in np.intersect1d(self.table.members("R"), is_lost.nonzero()[0]).tolist():
            self.options[self.table.owners[read]][self.table.events[read]] = []

    def _halves(self) -> Relation:
        """The write of a compare-and-swap that fails must be free to come last."""
        halves = self.table.listed("same-update")
        notes = self.circuit.true(len(halves))
        for i, (trace, read, write, _) in enumerate(self.edges(halves)):
            if write.control is not read.control:
                notes[i] = self.swaps[trace][write] = int(self.circuit.fresh(1)[0])
        return Relation(halves.keys, notes) if any(self.swaps) else halves

    def _dependencies(self) -> dict[Term, Relation]:
        """Only an open read and a write that one may see can be on a cycle with rf.

        These go on through the other reads, and `ctrl` also through addresses and barriers.
        """
        data, ctrl = [], []
        for trace, options, masks in zip(self.traces, self.options, self.needs, strict=True):
            reads, needs = list(options), Dependencies(options, self.sources, control=True)
            halves = {writes[0]: own[0] for own, writes in trace.links.get("same-update", ())}
            for write in {write for own in options.values() for write, _ in own}:
                value, control = needs.of(write.written), needs.before(write.control)
                data.append(([reads[i] for i in graphs.members(value)], [write]))
                ctrl.append(([reads[i] for i in graphs.members(control)], [write]))
                masks[write] = value | control | needs.of(halves.get(write, 0))
        return {_DATA: self.table.relation(data), _CTRL: self.table.relation(ctrl)}

    def _holds(self, asker: Asker, query: Query) -> Array:
        algebra, edges, loose = asker.algebra, asker.offenders(query), self.crowds.loose
        if not query.acyclic:
            edges = edges.where(~(loose[edges.src] & loose[edges.dst]))
        found = ops.group(
            self.table.owners[edges.src], algebra, (edges.notes, np.arange(len(edges)))
        )
        failed = algebra.negate(algebra.true(len(self.traces)))
        failed[found.keys] = notes_of(found, algebra)
        return failed if query.negated else algebra.negate(failed)

    @cached_property
    def overwritten(self) -> dict[Event, int]:
        """For each write that may have another after it, the literal that says that it does."""
        is_untaken = np.array([isinstance(x.control, Untaken) for x in self.table.events])
        co = self.co.where(~is_untaken[self.co.dst])
        found = ops.project(co.src, co, self.circuit)
        gone = [write for pool in self.crowds.pools for write in pool[:-1]]
        gone += compress(self.table.events, is_untaken)
        return {x: holds for _, x, _, holds in self.edges(found)} | dict.fromkeys(gone, TRUE)

    @cached_property
    def open_co(self) -> list[list[tuple[Event, int]]]:
        """By trace, the later write and the literal of each edge of co that bears on a read."""
        cells, found = self.table.cells, [list[tuple[Event, int]]() for _ in self.traces]
        reads = [self.table.numbers[read] for options in self.options for read in options]
        edges = self.co.where(np.isin(cells[self.co.src], cells[reads]))
        for trace, _, later, holds in self.edges(edges):
            found[trace].append((later, holds))
        return found

    def races(self) -> Relation:
        return self._asker.value(self.rules.races)

    def overtaken(self, reads: Sequence[Event]) -> Relation:
        """Return the edges from some reads to the writes that come after their sources."""
        rf, is_asked = self.inputs[RF], np.zeros(len(self.table.events), np.bool_)
        is_asked[[self.table.numbers[x] for x in reads if x in self.table.numbers]] = True
        return ops.compose(ops.inverse(rf.where(is_asked[rf.dst])), self.co, self.circuit)

    def broken_orders(self) -> set[Order]:
        numbers = self.table.numbers
        orders = (x for trace in self.traces for x in trace.orders)
        known = [x for x in orders if x.first in numbers and x.second in numbers]
        ends = np.array([(numbers[x.first], numbers[x.second]) for x in known], np.int64)
        keys = edge_keys(*ends.reshape(-1, 2).T)
        broken = unordered(self._statics, Relation(ops.distinct(keys)))
        return {known[i] for i in np.isin(keys, broken.keys).nonzero()[0].tolist()}

    def chosen(self, solution: set[int]) -> dict[Term, Relation]:
        """Return the inputs as they are in one solution."""
        true = np.fromiter(solution | {TRUE}, np.int64)
        return {
            term: x if x.notes is None else Relation(x.keys[np.isin(x.notes, true)])
            for term, x in self.inputs.items()
        }

    def confirms(
        self, trace: int, inputs: Mapping[Term, Relation], race: tuple[Event, Event] | None
    ) -> bool:
        """Evaluate the model on one candidate, as a formula may admit more than the model does."""
        asker = Asker(self.table, _WORDS, inputs)
        pair = self.table.relation([(race[:1], race[1:])] if race else [])
        if race and not len(asker.among(pair, self.rules.races)):
            return False
        return all(self._holds(asker, query)[trace].any() for query in self.rules.axioms)
