"""The events of a batch of skeletons in one table, and the base sets and relations on it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from itertools import chain, count, pairwise

import numpy as np

from relmodel.events.skeletons import Skeleton
from relmodel.program.expressions import Address
from relmodel.query.relation import Array, Relation, band_join, distinct, edge_keys, join

#: Relations that the columns decide, with the column on which their two ends agree.
_JOINED_ON = {
    "po": "int",
    "ext": "skeleton",
    "numbered-before": "skeleton",
    **{name: name for name in ("skeleton", "int", "loc", "same-instance", "same-low-order-bits")},
}


def _codes(values: Iterable[Hashable]) -> tuple[Array, list[Hashable]]:
    """Number values in the order of their first appearance."""
    listed = list(values)
    numbers = dict(zip(dict.fromkeys(listed), count()))
    return np.fromiter(map(numbers.__getitem__, listed), np.int64, len(listed)), list(numbers)


class EventTable:
    """Event numbers are unique across the batch, and no relation leaves a skeleton."""

    def __init__(self, skeletons: Sequence[Skeleton]) -> None:
        self.skeletons = skeletons
        self._events = list(chain.from_iterable(skeleton.events for skeleton in skeletons))
        sizes = np.array([len(skeleton.events) for skeleton in skeletons], np.int64)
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
        self._columns: dict[Hashable, Array] = {"skeleton": self.owners}

    @cached_property
    def _tags(self) -> tuple[Array, list[Hashable]]:
        return _codes([event.tags for event in self._events])

    @cached_property
    def _steps(self) -> Array:
        return np.array([event.step for event in self._events], np.int64)

    @cached_property
    def _locations(self) -> tuple[Array, list[Hashable]]:
        return _codes([event.location for event in self._events])

    def members(self, name: str) -> Array:
        """Return the events with a tag, or for `@x` those at the variable x."""
        if name[0] == "@":
            codes, places = self._locations
            wanted = [isinstance(x, Address) and x.name == name[1:] for x in places]
        else:
            codes, tag_sets = self._tags
            wanted = [name in tags for tags in tag_sets]  # type: ignore[operator]
        if not any(wanted):
            return self.everything[:0]
        return np.array(wanted)[codes].nonzero()[0]

    @cached_property
    def _keyed(self) -> set[str]:
        threads = (thread for skeleton in self.skeletons for thread in skeleton.test.threads)
        scopes = {name for thread in threads for name, _ in thread.scopes}
        return scopes.union(*(path.key_names for path, _ in self._paths))

    def is_decided(self, name: str) -> bool:
        """Whether columns decide a relation, so that `pairs` and `holds` know it."""
        return name in _JOINED_ON or name in self._keyed

    def _column(self, name: str) -> Array:
        """Return numbers that are equal where the relation holds, and -1 outside it."""
        if name not in self._columns:
            self._columns[name] = self._build_column(name)
        return self._columns[name]

    def _build_column(self, name: str) -> Array:
        if name == "int":
            column = np.full(len(self._events), -1)
            for path, start in self._paths:
                column[start : start + len(path.events)] = start
            return column
        if name == "same-instance":
            threads = self._column("int")
            return np.where(threads < 0, -1, edge_keys(threads, self._steps))
        scope = self.owners
        if name == "loc":
            codes, values = self._locations
            # Registers belong to their threads. Those are numbered after all skeletons.
            is_register = np.array([type(value) is str for value in values])[codes]
            scope = np.where(is_register, self._column("int") + len(self.skeletons), scope)
        elif name == "same-low-order-bits":
            codes, values = _codes(getattr(x.location, "offset", None) for x in self._events)
        else:
            codes, values = _codes(self._keys(name))
        absent = codes == (values.index(None) if None in values else -1)
        return np.where(absent, -1, edge_keys(scope, codes))

    def _keys(self, name: str) -> Iterable[Hashable]:
        for skeleton in self.skeletons:
            yield from [None] * skeleton.starts[0]
            for thread, path in zip(skeleton.test.threads, skeleton.paths, strict=True):
                scope = dict(thread.scopes).get(name)
                yield from (dict(event.keys).get(name, scope) for event in path.events)

    def pairs(self, names: Sequence[str], sources: Array, targets: Array) -> Relation:
        """Return the edges from `sources` to `targets` that are in all the decided relations."""
        column = self._key_column(tuple(sorted({_JOINED_ON.get(name, name) for name in names})))
        sources, targets = sources[column[sources] >= 0], targets[column[targets] >= 0]
        if "po" in names:
            i, j = band_join(
                column[sources], self._steps[sources], column[targets], self._steps[targets]
            )
        else:
            i, j = join(column[sources], column[targets])
        pairs = Relation(edge_keys(sources, 0)[i] | targets[j])
        for name in {"ext", "numbered-before"}.intersection(names):
            pairs = pairs.where(self.holds(name, pairs.src, pairs.dst))
        return pairs

    def _key_column(self, names: tuple[str, ...]) -> Array:
        """Return small numbers that are equal where all the named columns are, and else -1."""
        if names not in self._columns:
            key, present = np.zeros_like(self.owners), np.ones(len(self.owners), np.bool_)
            for column in map(self._column, names):
                ranks = distinct(column).searchsorted(column)
                key = edge_keys(key, ranks)
                key, present = distinct(key).searchsorted(key), present & (column >= 0)
            self._columns[names] = np.where(present, key, -1)
        return self._columns[names]

    def holds(self, name: str, src: Array, dst: Array) -> Array:
        """Test pairs of events, each pair from one skeleton, against a decided relation."""
        if name == "numbered-before":
            return src < dst
        column = self._column("int" if name in ("po", "ext") else name)
        first = column[src]
        same: Array = first == column[dst]
        if name == "ext":
            return ~same
        same &= self._steps[src] < self._steps[dst] if name == "po" else first >= 0
        return same

    def listed(self, name: str) -> Relation:
        """Return a relation whose edges the paths or the tests list."""
        keys = [
            (start + a) << 32 | (start + b)
            for path, start in self._paths
            for a, b in path.edges.get(name, ())
        ]
        for skeleton, base in zip(self.skeletons, self.starts, strict=True):
            for pair in skeleton.test.thread_relations.get(name, ()):
                ends = [*skeleton.starts, len(skeleton.events)]
                first, second = (range(base + ends[t], base + ends[t + 1]) for t in pair)
                keys += [a << 32 | b for a in first for b in second]
        return Relation(distinct(np.array(keys, np.int64)))

    def split(self, relation: Relation) -> list[Array]:
        """Return each skeleton's edge keys, in its own event numbers."""
        starts = np.array(self.starts)
        base = starts[self.owners[relation.src]]
        keys = relation.keys - edge_keys(base, base)
        bounds = [*relation.src.searchsorted(starts).tolist(), len(keys)]
        return [keys[a:b] for a, b in pairwise(bounds)]
