"""Notes as rows of 64-bit words: bit k says that the edge holds in its skeleton's candidate k."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from relmodel.base import limits
from relmodel.base.errors import UnsupportedError
from relmodel.query import graphs
from relmodel.query.relation import (
    NO_EDGES,
    Array,
    Relation,
    difference,
    edge_keys,
    group,
    keep,
    renumber,
    run_starts,
    union,
)

ONES = np.uint64(2**64 - 1)
#: NumPy's reduceat is quick for single words, and for few rows of any width.
_FEW_WORDS = 4096
#: With so many successors for each event, a graph is worth thinning before cycles are sought.
_MANY_SUCCESSORS = 16
#: Peeling takes a pass for each event of a chain, so after this many the chains are skipped.
_FEW_PASSES = 6
#: After so many, finding components is quicker.
_MOST_PASSES = 24
#: That takes a matrix of all events, which for each of so many costs as much as one more pass.
_EVENTS_PER_PASS = 64
#: From this many events in one piece, a closure without notes is quicker by components too.
_LONG = 256
#: Rows of this many words are quicker one by one, as only some of them gain anything.
_WIDE_ROW = 2048


class Words:
    def __init__(self, width: int) -> None:
        self.width = width

    def true(self, count: int) -> Array:
        return np.full((count, self.width), ONES)

    def both(self, a: Array, b: Array) -> Array:
        return a & b

    def negate(self, a: Array) -> Array:
        return ~a

    def possible(self, a: Array) -> Array:
        return (a[:, 0] if self.width == 1 else np.bitwise_or.reduce(a, axis=1)) != 0  # type: ignore[no-any-return]

    def any_of(self, starts: Array, *factors: tuple[Array, Array]) -> Array:
        def rows(at: Array | slice) -> Array:
            words = factors[0][0].take(factors[0][1][at], 0)
            for notes, numbers in factors[1:]:
                words &= notes.take(numbers[at], 0)
            return words

        count = len(factors[0][1])
        if count == len(starts):
            return rows(slice(None))
        if self.width == 1 or count * self.width < _FEW_WORDS:
            return np.bitwise_or.reduceat(rows(slice(None)), starts, axis=0)
        # With the longest runs first, the k-th rows of all runs are one block to OR in.
        lengths = np.diff(starts, append=count)
        order = (-lengths).argsort()
        first = starts[order]
        merged = rows(first)
        for k, runs in enumerate((len(starts) - np.bincount(lengths).cumsum())[1:-1].tolist(), 1):
            merged[:runs] |= rows(first[:runs] + k)
        return merged.take(order.argsort(), 0)

    def closure(self, relation: Relation) -> Relation:
        """Warshall's algorithm, on all connected components of about one size at a time."""
        events, place = renumber(np.concatenate([relation.src, relation.dst]))
        labels = connected(len(events), place[relation.src], place[relation.dst])
        is_long = np.bincount(labels).max() >= _LONG and len(events) <= limits.EVENTS
        if relation.notes is None and is_long:
            after = graphs.to_rows(len(events), place[relation.src], place[relation.dst])
            i, j = graphs.to_matrix(graphs.closure(after, graphs.components(after))).nonzero()
            return Relation(edge_keys(events[i], events[j]))
        order = labels.argsort(kind="stable")
        events, firsts = events[order], run_starts(labels[order])
        place[events] = np.arange(len(events))
        sizes = np.diff(firsts, append=len(events))
        block = np.arange(len(firsts)).repeat(sizes)
        local = np.arange(len(events)) - firsts[block]
        src, dst = place[relation.src], place[relation.dst]
        size_class = np.ceil(np.log2(np.maximum(sizes, 8)))
        given = np.ones((len(relation), 1), np.bool_) if relation.notes is None else relation.notes
        keys, notes = [], []
        for chosen in (size_class == size for size in set(size_class.tolist())):
            rows = chosen[block[src]].nonzero()[0]
            lanes, size = (chosen.cumsum() - 1)[block[src[rows]]], int(sizes[chosen].max())
            words = np.zeros((size, size, int(chosen.sum()), given.shape[1]), given.dtype)
            words[local[src[rows]], local[dst[rows]], lanes] = given[rows]
            _warshall(words.reshape(size, size, -1))
            b, i, j = np.any(words, axis=3).transpose(2, 0, 1).nonzero()
            start = firsts[chosen][b]
            keys.append(edge_keys(events[start + i], events[start + j]))
            notes += [] if relation.notes is None else [words[i, j, b]]
        closed = Relation(np.concatenate(keys), np.concatenate(notes) if notes else None)
        return closed.take(closed.keys.argsort(kind="stable"))

    def on_cycles(self, relation: Relation) -> Relation:
        """Peel off edges into events without successors, until only those to a cycle remain."""
        if relation.notes is None and is_dense(relation):
            relation = _within_components(relation)
        relation, passes = without_shortcuts(relation), 0
        most = max(_MOST_PASSES, len(run_starts(relation.src)) // _EVENTS_PER_PASS)
        while len(relation):
            if (passes := passes + 1) == most:
                relation = _within_components(relation)
                continue
            if passes == _FEW_PASSES:
                relation = _without_chains(relation)
            starts = run_starts(relation.src)
            place = np.full(int(max(relation.src[-1], relation.dst.max())) + 1, -1)
            place[relation.src[starts]] = np.arange(len(starts))
            onward = place[relation.dst]
            if onward.min() < 0:
                relation = relation.take((onward >= 0).nonzero()[0])
                continue
            if relation.notes is None:
                break
            notes = self.any_of(starts, (relation.notes, np.arange(len(relation)))).take(onward, 0)
            notes &= relation.notes
            if np.array_equal(notes, relation.notes):
                break
            relation = Relation(relation.keys, notes).where(self.possible(notes))
        return relation

    def fixpoint(
        self,
        size: int,
        step: Callable[[int, list[Relation]], Relation],
        monotone: bool,
        owners: Array,
    ) -> list[Relation]:
        """Iterate as herd7 does: in order, until a round in which nothing gains an edge."""
        values = [NO_EDGES] * size
        #: The skeletons and candidates that are still iterating, if that matters to the result.
        running: Relation | None = None
        quiet = 0
        for _ in range(limits.FIXPOINT_ROUNDS):
            gains = []
            for i, old in enumerate(values):
                new = step(i, values)
                if running is not None:
                    stopped = difference(old, keep(old, owners[old.src], running, self), self)
                    new = union([stopped, keep(new, owners[new.src], running, self)], self)
                gains.append(difference(new, old, self))
                if len(gains[-1]) or not monotone:
                    values[i] = new
                # A least fixed point is reached wherever in a round each body has had its turn.
                quiet = 0 if len(gains[-1]) else quiet + 1
                if monotone and quiet == size:
                    return values
            if not any(map(len, gains)):
                return values
            if not monotone:
                gain = union(gains, self)
                running = group(owners[gain.src], self, (gain.notes, np.arange(len(gain))))
        raise UnsupportedError(f"a 'let rec' still changes after {limits.FIXPOINT_ROUNDS} rounds")


def without_shortcuts(relation: Relation) -> Relation:
    """Drop a->c where a->b->c always holds. That keeps the cycles, and makes a long po a chain."""
    if not len(relation) or not is_dense(relation):
        return relation
    sure = Relation(relation.keys).where(_always_rises(relation))
    if not len(sure):
        return relation
    starts = run_starts(sure.src)
    after = np.full(int(relation.src[-1]) + 1, -1)
    after[sure.src[starts]] = sure.dst[starts]
    return relation.where(~sure.find(edge_keys(after[relation.src], relation.dst))[0])


def _without_chains(relation: Relation) -> Relation:
    """Lead edges past the events that have just one way on. Only the order of src is kept."""
    src, dst = relation.src, relation.dst
    onward = np.arange(int(max(src[-1], dst.max())) + 1)
    is_link = _always_rises(relation) & (np.bincount(src)[src] == 1)
    onward[src[is_link]] = dst[is_link]
    while not np.array_equal(onward, further := onward[onward]):
        onward = further
    return Relation(edge_keys(src, onward[dst]), relation.notes)


def _always_rises(relation: Relation) -> Array:
    """Mark the edges that go to a later event in every candidate. They alone make no cycle."""
    rises: Array = relation.src < relation.dst
    return rises if relation.notes is None else rises & (relation.notes == ONES).all(axis=1)


def is_dense(relation: Relation) -> bool:
    edges = len(relation)
    return edges >= _FEW_WORDS and edges >= _MANY_SUCCESSORS * len(run_starts(relation.src))


def _within_components(relation: Relation) -> Relation:
    """Drop the edges that are on no cycle even if all edges hold."""
    events, place = renumber(np.concatenate([relation.src, relation.dst]))
    if len(events) > limits.EVENTS:
        return relation
    src, dst = place[relation.src], place[relation.dst]
    labels = np.zeros(len(events), np.int64)
    for label, part in enumerate(graphs.components(graphs.to_rows(len(events), src, dst))):
        labels[list(graphs.members(part))] = label
    return relation.where(labels[src] == labels[dst])


def connected(count: int, src: Array, dst: Array) -> Array:
    """Label each node with the least node that it is connected to."""
    labels = np.arange(count)
    while len(src):
        np.minimum.at(labels, np.maximum(src, dst), np.minimum(src, dst))
        while not np.array_equal(labels, shorter := labels[labels]):
            labels = shorter
        src, dst = labels[src], labels[dst]
        apart = src != dst
        src, dst = src[apart], dst[apart]
    return labels


def _warshall(words: Array) -> None:
    """Close square matrices in place. They lie side by side, along the last axis."""
    linked: Array = np.any(words, axis=2)
    for k in np.flatnonzero(linked.any(axis=0) & linked.any(axis=1)).tolist():
        (before,), (after,) = linked[:, k].nonzero(), linked[k].nonzero()
        span = slice(after[0], after[-1] + 1)
        onward = words[k, span]
        if onward.size >= _WIDE_ROW:
            for i in before.tolist():
                words[i, span] |= onward & words[i, k]
        else:
            rows = slice(before[0], before[-1] + 1)
            words[rows, span] |= words[rows, k, None] & onward
        linked[before] |= linked[k]
