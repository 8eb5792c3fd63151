"""The events of a batch as a polars frame, and the base sets and relations as queries on it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, count, pairwise
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np
import polars as pl

from relmodel.base.limits import budget
from relmodel.events.paths import NO_STEP
from relmodel.events.skeletons import Skeleton
from relmodel.program.expressions import Address
from relmodel.query.base import BASE_RELATIONS, Base
from relmodel.query.relation import (
    BYTES_PER_EDGE,
    MOST_JOINED,
    Array,
    Relation,
    collect,
    distinct,
    edge_keys,
    join,
    leaving,
    ranges,
)

T = TypeVar("T")

#: Finding an event's edges costs as much as looking at so many edges.
_STEPS_OF_A_SEARCH = 32

#: Gives a column's values at one end of each edge.
End = Callable[[str], pl.Expr]


def _codes(values: Iterable[T]) -> tuple[Array, list[T]]:
    """Number values in the order of their first appearance."""
    numbers = defaultdict[T, int](count().__next__)
    return np.fromiter(map(numbers.__getitem__, values), np.int64), list(numbers)


def _column(name: str, numbers: Array, absent: Array) -> pl.Series:
    return pl.Series(name, numbers).scatter(absent.nonzero()[0], None)


def _test(base: Base, src: End, dst: End) -> pl.Expr:
    """Return what a relation asks of its ends, apart from agreeing on `base.same`."""
    if base.rising:
        return src(base.rising) < dst(base.rising)
    return src(base.different).ne_missing(dst(base.different))


def _gathered(events: Array) -> End:
    rows = pl.lit(pl.Series(events))
    return lambda column: pl.col(column).gather(rows)


class EventTable:
    """Event numbers are unique across the batch, and no relation leaves a skeleton."""

    def __init__(self, skeletons: Sequence[Skeleton]) -> None:
        self.skeletons = skeletons
        self._events = list(chain.from_iterable(skeleton.events for skeleton in skeletons))
        sizes = np.array([len(skeleton.events) for skeleton in skeletons], np.int64)
        #: The most events of any skeleton.
        self.largest = int(sizes.max())
        #: Each skeleton's first event.
        self.starts: list[int] = (sizes.cumsum() - sizes).tolist()
        #: Each event's skeleton.
        self.owners: Array = np.arange(len(skeletons)).repeat(sizes)
        self.everything: Array = np.arange(len(self._events))
        self._paths = [
            (path, base + start)
            for skeleton, base in zip(skeletons, self.starts, strict=True)
            for path, start in zip(skeleton.paths, skeleton.starts, strict=True)
        ]

    @cached_property
    def frame(self) -> pl.DataFrame:
        """A row for each event, with the columns that `query.base` compares and one for each tag.

        Threads, locations and keys are numbers that no two skeletons share.
        """
        threads = self._threads
        steps = np.fromiter(self._each("step"), np.int64)
        columns = [
            pl.Series("event", self.everything),
            pl.Series("skeleton", self.owners),
            _column("thread", threads, steps == NO_STEP),
            pl.Series("step", steps),
            *self._place_columns(threads),
            *self._keyed_columns(),
            *self._tag_columns(),
        ]
        return pl.DataFrame(columns)

    def _each(self, field: str) -> Iterator[Any]:
        return map(attrgetter(field), self._events)

    @cached_property
    def _threads(self) -> Array:
        """For each event, the number of its path in the table, or -1 for an initial write."""
        starts = np.array([start for _, start in self._paths], np.int64)
        sizes = np.array([len(path.events) for path, _ in self._paths], np.int64)
        threads = np.full(len(self._events), -1)
        threads[ranges(starts, sizes)] = np.arange(len(sizes)).repeat(sizes)
        return threads

    def _place_columns(self, threads: Array) -> Iterator[pl.Series]:
        codes, places = _codes(self._each("location"))
        # Registers belong to their threads. Those are numbered after all skeletons.
        is_register = np.array([type(x) is str for x in places], np.bool_)[codes]
        scope = np.where(is_register, threads + len(self.skeletons), self.owners)
        nowhere = np.array([x is None for x in places], np.bool_)[codes]
        yield _column("location", edge_keys(scope, codes), nowhere)
        addresses = [x if isinstance(x, Address) else None for x in places]
        yield pl.Series("variable", [x and x.name for x in addresses], pl.String)[codes]
        yield pl.Series("offset", [x and x.offset for x in addresses], pl.Int64)[codes]

    def _tag_columns(self) -> Iterator[pl.Series]:
        codes, tag_sets = _codes(self._each("tags"))
        for tag in frozenset[str]().union(*tag_sets):
            has_tag = np.array([tag in tags for tags in tag_sets])
            yield pl.Series(f"in {tag}", has_tag[codes])

    @cached_property
    def _keyed(self) -> set[str]:
        threads = (thread for skeleton in self.skeletons for thread in skeleton.test.threads)
        scopes = {name for thread in threads for name, _ in thread.scopes}
        initial = (x for skeleton in self.skeletons for x in skeleton.test.location_keys.values())
        scopes.update(name for keys in initial for name, _ in keys)
        return scopes.union(name for keys in set(self._each("keys")) for name, _ in keys)

    def _keyed_columns(self) -> Iterator[pl.Series]:
        """An event without a key of its own has its thread's."""
        if not self._keyed:
            return
        threads = (thread for skeleton in self.skeletons for thread in skeleton.test.threads)
        scopes = [thread.scopes for thread in threads]
        codes, key_sets = _codes([*self._each("keys"), *scopes, ()])
        own, inherited = codes[: len(self._events)], codes[len(self._events) :][self._threads]
        for name in self._keyed:
            values = [dict(keys).get(name) for keys in key_sets]
            numbers = _codes([None, *values])[0][1:]
            keys = np.where(numbers[own] > 0, numbers[own], numbers[inherited])
            yield _column(f"key {name}", edge_keys(self.owners, keys), keys == 0)

    @cached_property
    def _columns(self) -> set[str]:
        return set(self.frame.columns)

    def members(self, name: str) -> Array:
        """Return the events with a tag, or for `@x` those at the variable x."""
        if name[0] == "@":
            wanted = self.frame["variable"] == name[1:]
        elif f"in {name}" in self._columns:
            wanted = self.frame[f"in {name}"]
        else:
            return self.everything[:0]
        return self.frame["event"].filter(wanted).to_numpy()

    def marked(self, events: Array) -> Array:
        """Return, for each event of the table, whether it is among some."""
        marks = np.zeros(len(self.everything), np.bool_)
        marks[events] = True
        return marks

    def occurring(self, events: Array) -> Array:
        """Return some events in order, each once."""
        return self.marked(events).nonzero()[0]

    def beside(self, events: Array) -> Array:
        """Return all events of the skeletons that some events are in."""
        return self.marked(self.owners[events])[self.owners].nonzero()[0]

    def cut(self, edges: Relation, sources: Array, targets: Array) -> Relation:
        """Keep the edges from some events to some others."""
        if len(sources) * _STEPS_OF_A_SEARCH < len(edges) and len(sources) < len(self.everything):
            edges = leaving(edges, sources, sources + 1)
        elif len(sources) < len(self.everything):
            edges = edges.where(self.marked(sources)[edges.src])
        if len(targets) < len(self.everything):
            edges = edges.where(self.marked(targets)[edges.dst])
        return edges

    def is_decided(self, name: str) -> bool:
        """Whether columns decide a relation, so that `pairs` and `holds` know it."""
        return name in BASE_RELATIONS or name in self._keyed

    def is_confined(self, names: Sequence[str]) -> bool:
        """Whether decided relations keep to a thread, a location or the like."""
        return any(base.same != ("skeleton",) for base in self._bases(names))

    @staticmethod
    def _bases(names: Sequence[str]) -> list[Base]:
        return [BASE_RELATIONS.get(name) or Base((f"key {name}",)) for name in names]

    def pairs(
        self, names: Sequence[str], sources: Array, targets: Array, shortcuts: bool = True
    ) -> Relation:
        """Return the edges from `sources` to `targets` that are in all the decided relations.

        Without `shortcuts`, an order leaves out a->c wherever it has a->b->c.
        """
        bases = self._bases(names)
        same = sorted({column for base in bases for column in base.same})
        tested = [base for base in bases if base.rising or base.different]
        left = right = self.frame
        if not shortcuts and len(tested) == 1 and (rising := tested[0].rising):
            stops = np.intersect1d(sources, targets, assume_unique=True)
            left, right = self._stretches(same, rising, stops)
            same = [*same, "stretch"]
        columns = list({"event", *same, *(base.rising or base.different for base in tested)})
        left, right = left[columns], right[columns][targets]

        def dst(column: str) -> pl.Expr:
            return pl.col(column if column in same else f"{column}_right")

        tests = [_test(base, pl.col, dst) for base in tested]
        keys = [self.everything[:0]]
        partners = max(1, min(self.largest, len(targets)))
        step = max(1, MOST_JOINED // partners)
        for start in range(0, len(sources), step):
            budget().check()
            some = sources[start : start + step]
            query = join(left[some].lazy(), right.lazy(), same)
            query = query.filter(*tests) if tests else query
            query = query.select(pl.col("event") * (1 << 32) + dst("event"))
            keys.append(collect(query, len(some) + len(targets)).to_series().to_numpy())
            budget().afford(sum(map(len, keys)) * BYTES_PER_EDGE, "a relation")
        return Relation(np.concatenate(keys))

    def _stretches(self, same: list[str], rising: str, stops: Array) -> list[pl.DataFrame]:
        """Return frames for sources and targets, whose stretches agree unless a stop parts them."""
        place = pl.struct(*(column for column in same if column != rising), rising).rank("dense")
        places = self.frame.select(place).to_series().to_numpy()
        marks = distinct(places[stops])
        stretches = marks.searchsorted(places, "right"), marks.searchsorted(places, "left")
        return [self.frame.with_columns(stretch=x) for x in stretches]

    def holds(self, names: Sequence[str], edges: Relation) -> Array:
        """Test edges against all the decided relations."""
        src, dst, tests = _gathered(edges.src), _gathered(edges.dst), []
        for base in self._bases(names):
            tests += [src(column) == dst(column) for column in base.same if column != "skeleton"]
            tests += [_test(base, src, dst)] if base.rising or base.different else []
        if not tests:
            return np.ones(len(edges), np.bool_)
        passed = pl.all_horizontal(tests).fill_null(False)
        return collect(self.frame.lazy().select(passed)).to_series().to_numpy()

    @cached_property
    def _with_given_edges(self) -> list[tuple[Skeleton, int]]:
        """The skeletons that have edges besides their paths', each with its first event."""
        return [
            (skeleton, base)
            for skeleton, base in zip(self.skeletons, self.starts, strict=True)
            if skeleton.test.cells or skeleton.test.thread_relations or skeleton.test.site_relations
        ]

    def listed(self, name: str) -> Relation:
        """Return a relation whose edges the paths or the tests list."""
        keys = [
            (start + a) << 32 | (start + b)
            for path, start in self._paths
            for a, b in path.edges.get(name, ())
        ]
        for skeleton, base in self._with_given_edges:
            keys += [(base + a) << 32 | (base + b) for a, b in skeleton.initial_edges(name)]
            for pair in skeleton.test.thread_relations.get(name, ()):
                ends = [*skeleton.starts, len(skeleton.events)]
                first, second = (range(base + ends[t], base + ends[t + 1]) for t in pair)
                keys += [a << 32 | b for a in first for b in second]
            for sites in skeleton.test.site_relations.get(name, ()):
                a, b = (base + skeleton.event_at(site) for site in sites)
                keys.append(a << 32 | b)
        return Relation(distinct(np.array(keys, np.int64)))

    def split(self, relation: Relation) -> list[Array]:
        """Return each skeleton's edge keys, in its own event numbers."""
        starts = np.array(self.starts)
        base = starts[self.owners[relation.src]]
        keys = relation.keys - edge_keys(base, base)
        bounds = [*relation.src.searchsorted(starts).tolist(), len(keys)]
        return [keys[a:b] for a, b in pairwise(bounds)]
