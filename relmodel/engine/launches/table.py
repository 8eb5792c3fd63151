"""The events of some traces as a polars frame."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import cached_property
from itertools import count, product

import numpy as np
import polars as pl

from relmodel.events.traces import Cell, Event, Trace
from relmodel.query.asking import CountingTable
from relmodel.query.paths import Chains
from relmodel.query.relation import Array, Relation, distinct, edge_keys

Retag = Callable[[Event], frozenset[str]]


def contested(trace: Trace) -> dict[Cell, list[Event]]:
    """Return the accesses to each cell that is written, and that more than one actor uses.

    What the other cells hold at each read is plain, and they can neither race nor synchronise.
    They are left out, unless one of the trace's orders is about them.
    """
    cells: dict[Cell, list[Event]] = {}
    ordered = {x.cell for order in trace.orders for x in (order.first, order.second)}
    for event in trace.events:
        if cell := event.cell:
            if (cell.is_shared and cell.writer is not cell.initial) or cell in ordered:
                cells.setdefault(cell, []).append(event)
    return cells


def _numbered(values: Iterable[Hashable]) -> Array:
    """Number equal values alike, and None as -1."""
    numbers: dict[Hashable, int] = {None: -1}
    return np.array([numbers.setdefault(x, len(numbers)) for x in values], np.int64)


class TraceTable(CountingTable):
    """Each trace is one skeleton, of the events that are given for it."""

    def __init__(
        self, traces: Sequence[Trace], events: Sequence[Sequence[Event]], retag: Retag | None = None
    ) -> None:
        self._traces = traces
        self.events = [event for own in events for event in own]
        self.numbers = dict(zip(self.events, count()))
        sizes = np.array([len(own) for own in events], np.int64)
        self.starts = (sizes.cumsum() - sizes).tolist()
        self.owners = np.arange(len(traces)).repeat(sizes)
        self.everything = np.arange(len(self.events))
        # A join's rows are counted before it is asked for, so it need not be done in pieces.
        self.largest = 1
        self._groups = self._key_columns()
        self._keyed = {
            name.removeprefix("key ") for name in self._groups if name.startswith("key ")
        }
        #: A number for each event's cell, or -1.
        self.cells = self._groups["location"]
        threads, steps = self._groups["thread"], np.array([x.step for x in self.events], np.int64)
        alone = len(threads) + 1 + self.everything
        self.chains = Chains(np.where(threads < 0, alone, threads), steps)
        self._groups |= {"skeleton": self.owners, "step": _numbered(steps.tolist())}
        self.frame = self._frame(steps, retag or (lambda event: event.tags))

    def _key_columns(self) -> dict[str, Array]:
        # The runs of one launch share their threads.
        owned = zip(self.events, self.owners.tolist(), strict=True)
        threads = _numbered(x.actor and (skeleton, x.actor) for x, skeleton in owned)
        first = np.unique(threads, return_index=True)[1]
        actors = [self.events[x].actor for x in first.tolist()]
        columns = {"thread": threads, "location": _numbered(x.cell for x in self.events)}
        for name in {name for actor in actors if actor for name in actor.scopes}:
            own = zip(actors, self.owners[first].tolist(), strict=True)
            scopes = _numbered(x and (skeleton, x.scopes[name]) for x, skeleton in own)
            columns[f"key {name}"] = scopes[threads[first].searchsorted(threads)]
        columns["key same-bytes"] = _numbered(x.cell and (x.cell, x.extent) for x in self.events)
        return columns

    def _frame(self, steps: Array, retag: Retag) -> pl.DataFrame:
        columns = {"event": self.everything, **self._groups, "step": steps}
        frame = pl.DataFrame(columns).with_columns(
            pl.when(pl.col(name) >= 0).then(name).alias(name)
            for name in self._groups
            if name != "step"
        )
        tag_sets = [retag(event) for event in self.events]
        codes, kinds = _numbered(tag_sets) - 1, list(dict.fromkeys(tag_sets))
        tags = {tag: np.array([tag in x for x in kinds])[codes] for tag in set().union(*kinds)}
        tags["SHARED"] = np.array([bool(x.cell and x.cell.is_of_block) for x in self.events])
        return frame.with_columns(
            *(pl.Series(f"in {tag}", column) for tag, column in tags.items()),
            pl.Series("variable", [x.cell and x.cell.region for x in self.events], pl.String),
            pl.Series("offset", [x.cell and x.cell.offset for x in self.events], pl.Int64),
        )

    def count(self, names: Sequence[str], sources: Array, targets: Array) -> int:
        same = {x for base in self._bases(names) for x in base.same if x in self._groups}
        if {"thread", "location"} <= same:
            columns = [self._own_cells]
        else:
            columns = [self._groups[name] for name in same]
        sizes = (
            np.bincount(keys[sources] + 1, minlength=len(keys) + 2)[1:]
            @ np.bincount(keys[targets] + 1, minlength=len(keys) + 2)[1:]
            for keys in columns
        )
        return int(min(sizes))

    @cached_property
    def _own_cells(self) -> Array:
        threads, cells = self._groups["thread"], self._groups["location"]
        numbers = np.unique(edge_keys(threads, cells), return_inverse=True)[1]
        return np.where((threads < 0) | (cells < 0), -1, numbers)

    def relation(self, links: Iterable[tuple[Collection[Event], Collection[Event]]]) -> Relation:
        """Relate each of some events to each of some others, as far as the table has them."""
        numbers, pairs, blocks = self.numbers, list[tuple[int, int]](), []
        for sources, targets in links:
            src = [numbers[x] for x in sources if x in numbers]
            dst = [numbers[x] for x in targets if x in numbers]
            if len(src) > 1 and len(dst) > 1:
                blocks.append(edge_keys(np.array(src)[:, None], np.array(dst)).ravel())
            else:
                pairs += product(src, dst)
        blocks.append(edge_keys(*np.array(pairs, np.int64).reshape(-1, 2).T))
        return Relation(distinct(np.concatenate(blocks)))

    def listed(self, name: str) -> Relation:
        if name != "other-piece":
            return self.relation(x for trace in self._traces for x in trace.links.get(name, ()))
        # Weak accesses may be torn, so their pieces need not know of each other.
        accesses: dict[Hashable, list[Event]] = {}
        for event in self.events:
            if event.cell and event.cell.size < event.extent[1] and "WEAK" not in event.tags:
                key = event.actor, event.step, event.cell.region, event.extent
                accesses.setdefault(key, []).append(event)
        pieces = self.relation((x, x) for x in accesses.values())
        return pieces.where(pieces.src != pieces.dst)
