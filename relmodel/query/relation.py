"""Relations as tables of edges, and the joins between them.

An edge may have a note that says in which candidates it holds. The code here moves notes about
without reading them; a `Notes` algebra gives them their meaning.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import polars as pl

from relmodel.base.limits import budget

Array = np.ndarray[Any, np.dtype[Any]]

_LOW = (1 << 32) - 1
#: From this many rows, looking at a join's operands first saves more than it costs.
_LONG = 8192
#: polars' streaming engine is twice as quick on this many rows, but starts 0.3 ms later.
_WORTH_STREAMING = 10_000
#: Past this many joined rows for each edge, multiplying matrices beats listing the rows.
_DENSE_FANOUT = 24
#: Three matrices of this size take 200 MB.
_LARGEST_MATRIX = 4096
#: Longer joins are done in pieces, between which time and memory are checked.
MOST_JOINED = 1 << 20
#: An edge's key and ends, and the copies that an operator makes while it sorts them.
BYTES_PER_EDGE = 96
#: Our queries are already in the order that they should run in.
_AS_WRITTEN = pl.QueryOptFlags.none()


def edge_keys(src: Array, dst: Array | int) -> Array:
    keys: Array = src << 32 | dst
    return keys


class Relation:
    """Edges in the order of (src, dst), each once. A set is kept as its identity relation.

    Without notes, every edge holds in every candidate.
    """

    def __init__(self, keys: Array, notes: Array | None = None) -> None:
        self.keys, self.notes = keys, notes

    @cached_property
    def src(self) -> Array:
        return self.keys >> 32

    @cached_property
    def dst(self) -> Array:
        return self.keys & _LOW

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, rows: Array) -> Relation:
        """Return the rows with these numbers."""
        return Relation(self.keys[rows], None if self.notes is None else self.notes.take(rows, 0))

    def where(self, keep: Array) -> Relation:
        return self if keep.all() else self.take(keep.nonzero()[0])

    def find(self, keys: Array) -> tuple[Array, Array]:
        """Return whether each key is an edge, and if so its row. There must be some edge."""
        rows = self.keys.searchsorted(keys)
        np.minimum(rows, len(self.keys) - 1, out=rows)
        return self.keys[rows] == keys, rows


NO_EDGES = Relation(np.empty(0, np.int64))


class Notes(Protocol):
    """A Boolean algebra on arrays of notes, with the operations that need iteration."""

    def true(self, count: int) -> Array: ...

    def both(self, a: Array, b: Array) -> Array: ...

    def negate(self, a: Array) -> Array: ...

    def possible(self, a: Array) -> Array:
        """Return a flag for each note that is not false."""

    def any_of(self, starts: Array, *factors: tuple[Array, Array]) -> Array:
        """OR each run of rows. A row is the AND over one or two (notes, row numbers) factors."""

    def closure(self, relation: Relation) -> Relation: ...

    def on_cycles(self, relation: Relation) -> Relation:
        """Return a relation that has an edge in a skeleton and candidate just if this is cyclic."""

    def fixpoint(
        self,
        size: int,
        step: Callable[[int, list[Relation]], Relation],
        monotone: bool,
        owners: Array,
    ) -> list[Relation]:
        """Solve `let rec`, where step(i, values) evaluates the i-th of `size` bodies.

        `owners` gives each event's skeleton.
        """


def join(left: pl.LazyFrame, right: pl.LazyFrame, on: Sequence[str]) -> pl.LazyFrame:
    """Pair the rows that agree on some columns, in the order of left, then right."""
    return left.join(right, on=on, maintain_order="left_right")


def collect(query: pl.LazyFrame, rows: int = 0) -> pl.DataFrame:
    """Run a query that reads about this many rows."""
    if rows > _WORTH_STREAMING:
        return query.collect(engine="streaming", optimizations=_AS_WRITTEN)
    return query.collect(engine="in-memory", optimizations=_AS_WRITTEN)


def ranges(starts: Array, counts: Array) -> Array:
    """Concatenate the ranges with these starts and lengths."""
    ends = counts.cumsum()
    return np.arange(ends[-1] if len(ends) else 0) + (starts + counts - ends).repeat(counts)  # type: ignore[no-any-return]


def leaving(edges: Relation, starts: Array, ends: Array) -> Relation:
    """Keep the edges whose source is in one of some ascending ranges of events."""
    first = edges.keys.searchsorted(starts << 32)
    return edges.take(ranges(first, edges.keys.searchsorted(ends << 32) - first))


def run_starts(ordered: Array) -> Array:
    """Return where each run of equal values begins."""
    first = np.empty(len(ordered), np.bool_)
    first[:1] = True
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return first.nonzero()[0]


def distinct(values: Array, in_runs: bool = False) -> Array:
    """Sort values, and drop repeats. That is quicker if they come in a few sorted runs."""
    ordered = np.sort(values, stable=in_runs)
    return ordered[run_starts(ordered)]


def group(keys: Array, algebra: Notes, *factors: tuple[Array | None, Array]) -> Relation:
    """Merge the rows that have the same key; `factors` are as for `Notes.any_of`."""
    noted = [(notes, rows) for notes, rows in factors if notes is not None]
    if not noted or not len(keys):
        return Relation(distinct(keys))
    order = keys.argsort(kind="stable")
    keys = keys[order]
    starts = run_starts(keys)
    notes = algebra.any_of(starts, *((notes, rows[order]) for notes, rows in noted))
    merged = Relation(keys[starts], notes)
    return merged.where(algebra.possible(notes)) if len(noted) > 1 else merged


def notes_of(relation: Relation, algebra: Notes) -> Array:
    return algebra.true(len(relation)) if relation.notes is None else relation.notes


def union(relations: Sequence[Relation], algebra: Notes) -> Relation:
    parts = [relation for relation in relations if len(relation)]
    if len(parts) < 2:
        return parts[0] if parts else NO_EDGES
    keys = np.concatenate([part.keys for part in parts])
    if all(part.notes is None for part in parts):
        return Relation(distinct(keys, in_runs=True))
    notes = np.concatenate([notes_of(part, algebra) for part in parts])
    return group(keys, algebra, (notes, np.arange(len(keys))))


def keep(relation: Relation, keys: Array, other: Relation, algebra: Notes) -> Relation:
    """Keep each edge in the candidates where `other` has the edge's entry in `keys`."""
    if not len(relation) or not len(other):
        return NO_EDGES
    found, rows = other.find(keys)
    relation = relation.where(found)
    if other.notes is None:
        return relation
    notes = other.notes.take(rows[found], 0)
    if relation.notes is None:
        return Relation(relation.keys, notes)
    notes = algebra.both(relation.notes, notes)
    return Relation(relation.keys, notes).where(algebra.possible(notes))


def difference(left: Relation, right: Relation, algebra: Notes) -> Relation:
    if not len(left) or not len(right):
        return left
    found, rows = right.find(left.keys)
    if right.notes is None or not found.any():
        return left.where(~found)
    notes = notes_of(left, algebra).copy()
    notes[found] = algebra.both(notes[found], algebra.negate(right.notes.take(rows[found], 0)))
    return Relation(left.keys, notes).where(algebra.possible(notes))


def inverse(relation: Relation) -> Relation:
    flipped = Relation(edge_keys(relation.dst, relation.src), relation.notes)
    return flipped.take(flipped.keys.argsort())


def project(events: Array, relation: Relation, algebra: Notes) -> Relation:
    """Return the set of `events`, which has an entry for each edge."""
    return group(edge_keys(events, events), algebra, (relation.notes, np.arange(len(events))))


def join_size(left: Relation, right: Relation) -> int:
    degrees = np.bincount(right.src, minlength=int(left.dst.max()) + 1)
    return int(degrees[left.dst].sum())


def compose(left: Relation, right: Relation, algebra: Notes) -> Relation:
    if not len(left) or not len(right):
        return NO_EDGES
    budget().check()
    if len(left) + len(right) > _LONG:
        left, right = _meeting(left, right)
        if not len(left) or _is_identity(right):
            return left
        if _is_identity(left):
            return right
        rows, static = join_size(left, right), left.notes is None and right.notes is None
        if static and rows > _DENSE_FANOUT * (len(left) + len(right)):
            if dense := _multiply(left, right):
                return dense
        if rows > MOST_JOINED and len(left) > 1:
            halves = np.array_split(np.arange(len(left)), 2)
            parts = [compose(left.take(half), right, algebra) for half in halves]
            budget().afford(sum(map(len, parts)) * BYTES_PER_EDGE, "a relation")
            return union(parts, algebra)
    i, j = matches(left.dst, right.src)
    keys = (left.keys & ~_LOW)[i] | right.dst[j]
    return group(keys, algebra, (left.notes, i), (right.notes, j))


def matches(left: Array, right: Array) -> tuple[Array, Array]:
    """Return the row on each side, for all pairs of rows that have the same event."""
    pairs = join(_numbered(left, "i"), _numbered(right, "j"), ["event"])
    found = collect(pairs, len(left) + len(right))
    i, j = (found.get_column(name).to_numpy().astype(np.int64) for name in "ij")
    return i, j


def _numbered(events: Array, number: str) -> pl.LazyFrame:
    return pl.Series("event", events).to_frame().with_row_index(number).lazy()


def _is_identity(relation: Relation) -> bool:
    return relation.notes is None and np.array_equal(relation.src, relation.dst)


def _meeting(left: Relation, right: Relation) -> tuple[Relation, Relation]:
    """Drop the edges that would find no partner: that is far cheaper than joining them."""
    reached, leaving = np.zeros((2, int(max(left.dst.max(), right.src[-1])) + 1), np.bool_)
    reached[left.dst] = leaving[right.src] = True
    return left.where(leaving[left.dst]), right.where(reached[right.src])


def renumber(events: Array) -> tuple[Array, Array]:
    """Return the distinct events in order, and a table from each to its place among them."""
    present = np.zeros(int(events.max()) + 1, np.bool_)
    present[events] = True
    return present.nonzero()[0], present.cumsum() - 1


def _multiply(left: Relation, right: Relation) -> Relation | None:
    rows, row = renumber(left.src)
    inner, middle = renumber(np.concatenate([left.dst, right.src]))
    columns, column = renumber(right.dst)
    if max(len(rows), len(inner), len(columns)) > _LARGEST_MATRIX:
        return None
    a = np.zeros((len(rows), len(inner)), np.float32)
    b = np.zeros((len(inner), len(columns)), np.float32)
    a[row[left.src], middle[left.dst]] = 1
    b[middle[right.src], column[right.dst]] = 1
    i, j = (a @ b > 0).nonzero()
    return Relation(edge_keys(rows[i], columns[j]))
