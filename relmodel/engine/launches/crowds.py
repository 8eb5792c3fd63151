"""Choices among too many events for a solver, and what is done about them.

Updates that commute, and whose results no one sees, need no order. Fences have one by waves. Any
other crowd keeps the order that it has in the run, and the verdict can then not be `ok`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise

import numpy as np

from relmodel.algebra import terms
from relmodel.algebra.terms import RF, Kind, Term
from relmodel.engine.launches.bounds import Bounds
from relmodel.engine.launches.fences import FenceOrder
from relmodel.engine.launches.table import TraceTable
from relmodel.events.traces import MEETS, Cell, Event
from relmodel.query import relation as ops
from relmodel.query.asking import Asker
from relmodel.query.relation import Array, Relation, edge_keys
from relmodel.query.words import Words

_LINKS = ("po", "syncbar", MEETS, "issues", "completes")
#: What a run has to do first. It says nothing of what memory shows, which is the model's to say.
_WAITS_FOR = terms.closure(terms.union(*(terms.base(name, Kind.RELATION) for name in _LINKS)))
#: With more unordered writes than this, pooling a cell's updates is quicker than ordering them.
_FEW_WRITES = 4
#: With more, the solver stalls on their orders, so the cell keeps the one that it has in the run.
_MOST_WRITES = 16
_WORDS = Words(1)


def unordered(asker: Asker, pairs: Relation) -> Relation:
    """Return the pairs of which a run need not get to the first before the second."""
    return ops.difference(pairs, asker.among(pairs, _WAITS_FOR), _WORDS)


class Crowds:
    def __init__(
        self,
        table: TraceTable,
        statics: Asker,
        accesses: Mapping[Cell, Sequence[Event]],
        bounds: Mapping[Term, Bounds],
    ) -> None:
        self._table, self._accesses, self.bounds = table, accesses, dict(bounds)
        #: The events among which the choices are left empty, and the axioms are not asked.
        self.loose = np.zeros(len(table.events), np.bool_)
        #: The writes of updates that commute, in the order of the run.
        self.pools: list[list[Event]] = []
        #: By trace, an access to a cell that is pinned.
        self.pinned: dict[int, Event] = {}
        self._pool(statics)

    def _open(self) -> Relation:
        """Return the edges of choices that are not settled."""
        choices = (x for leaf, x in self.bounds.items() if leaf is not RF)
        return ops.union([ops.difference(*x, _WORDS) for x in choices], _WORDS)

    def _open_writes(self) -> Array:
        """Count the events of each cell whose order is open."""
        edges, cells = self._open(), self._table.cells
        events = ops.distinct(np.concatenate([edges.src, edges.dst]))
        return np.bincount(cells[events[cells[events] >= 0]], minlength=len(cells) + 2)

    def _settle(self, inside: Array, ranks: Array | None = None) -> None:
        """Order some events by their ranks in every choice, or else leave them unordered."""
        for leaf, (may, must) in self.bounds.items():
            if leaf is not RF:
                is_inside = inside[may.src] & inside[may.dst]
                if ranks is not None:
                    is_ahead = ranks[may.src] < ranks[may.dst]
                    must = ops.union([must, may.where(is_inside & is_ahead)], _WORDS)
                self.bounds[leaf] = Bounds(ops.union([must, may.where(~is_inside)], _WORDS), must)

    def _pool(self, statics: Asker) -> None:
        table, counts = self._table, self._open_writes()
        stretches = {
            cell: [list(run) for _, run in groupby(events, lambda x: x.commutes)]
            for cell, events in self._accesses.items()
            if counts[table.cells[table.numbers[events[0]]]] > _FEW_WRITES
            and all(x.commutes or "WEAK" in x.tags for x in events)
        }
        needed = table.relation(pair for runs in stretches.values() for pair in pairwise(runs))
        spoilt = {table.events[x].cell for x in unordered(statics, needed).src.tolist()}
        unseen = np.zeros_like(self.loose)
        for cell, runs in stretches.items():
            for run in (x for x in runs if x[0].commutes and cell not in spoilt):
                numbers = [table.numbers[x] for x in run]
                self.loose[numbers] = unseen[numbers[:-1]] = True
                self.pools.append([x for x in run if "W" in x.tags])
        self._settle(self.loose)
        may, must = self.bounds[RF]
        self.bounds[RF] = Bounds(may.where(~unseen[may.src] & ~unseen[may.dst]), must)

    def fences(self, crowded: Sequence[Event], order: FenceOrder | None) -> None:
        """Give some fences an order, or else leave them without one."""
        fences = sorted(crowded, key=order) if order else crowded
        numbers = [self._table.numbers[x] for x in fences]
        inside, ranks = np.zeros_like(self.loose), np.zeros(len(self.loose), np.int64)
        inside[numbers], ranks[numbers] = True, np.arange(len(numbers))
        self.loose[numbers] = order is None
        if numbers:
            self._settle(inside, ranks if order else None)

    def pin(self, allowance: int) -> None:
        """Leave open as many cells of each trace as about this many gates allow."""
        table, cells, (may, must) = self._table, self._table.cells, self.bounds[RF]
        writes, options = self._open_writes(), np.bincount(may.dst, minlength=len(cells))
        reads = (options > 1).nonzero()[0]
        # An order has a gate for every three writes, and a source one for each write.
        costs = writes**3 + np.bincount(cells[reads], options[reads], len(writes)) * (writes + 1)
        left, is_pinned = [allowance] * len(table.starts), np.zeros(len(writes), np.bool_)
        for events in sorted(self._accesses.values(), key=lambda x: "WEAK" in x[-1].tags):
            number = table.numbers[events[-1]]
            cell, trace = cells[number], int(table.owners[number])
            if writes[cell] > _MOST_WRITES or costs[cell] > left[trace]:
                is_pinned[cell] = True
                self.pinned.setdefault(trace, events[-1])
            else:
                left[trace] -= costs[cell]
        inside = is_pinned[cells] & (cells >= 0) & ~self.loose
        if inside.any():
            self._settle(inside, table.everything)
            reads = ops.distinct(may.dst[inside[may.dst]])
            sources = [table.numbers[table.events[x].source] for x in reads.tolist()]  # type: ignore[index]
            seen = Relation(np.sort(edge_keys(np.array(sources, np.int64), reads)))
            self.bounds[RF] = Bounds(ops.union([may.where(~inside[may.dst]), seen], _WORDS), must)
