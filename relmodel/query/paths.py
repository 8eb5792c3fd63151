"""Which events reach which, without listing the closure.

Program order is a chain and not a pair for any two events. Every other edge has an end that is a
*portal*, such as a barrier's hub. An event is labelled with the portals that it reaches and those
that reach it, so that a path between two events is a portal that their labels share.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from relmodel.query import graphs
from relmodel.query import relation as ops
from relmodel.query.relation import NO_EDGES, Array, Notes, Relation, distinct, edge_keys
from relmodel.query.words import connected


class Chains(NamedTuple):
    """Each event's thread and its step there. An event in no thread has a number of its own."""

    threads: Array
    steps: Array


def _interned(labels: Iterable[int]) -> tuple[Array, list[int]]:
    numbers: dict[int, int] = {}
    codes = [numbers.setdefault(label, len(numbers)) for label in labels]
    return np.array(codes, np.int64), list(numbers)


def _memberships(masks: Sequence[int], portals: Array) -> Relation:
    """Return edges from the number of each label to the events of its portals."""
    keys = [i << 32 | portals[x] for i, mask in enumerate(masks) for x in graphs.members(mask)]
    return Relation(np.array(keys, np.int64))


class Paths:
    """The closure of some edges, and of program order if `chains` has it."""

    def __init__(self, edges: Relation, chains: Chains, algebra: Notes) -> None:
        self._chains, self._algebra = chains, algebra
        is_sure = np.ones(len(edges), np.bool_)
        if edges.notes is not None:
            is_sure = ~algebra.possible(algebra.negate(edges.notes))
        sure, self._open = Relation(edges.keys[is_sure]), edges.where(~is_sure)
        degrees = np.bincount(np.concatenate([sure.src, sure.dst]), minlength=1)
        busier = np.where(degrees[sure.src] > degrees[sure.dst], sure.src, sure.dst)
        self._portals = distinct(np.concatenate([busier, self._open.src, self._open.dst]))
        self._joints = distinct(np.concatenate([edges.src, edges.dst]))
        self._label(sure)
        self._through: Relation | None = None

    def _label(self, sure: Relation) -> None:
        """The nodes are the joints, and in each thread the gaps around its steps that have any."""
        joints, (threads, steps) = self._joints, self._chains
        places = edge_keys(threads, steps - steps.min(initial=0))
        stations = distinct(places[joints])
        # With a spare gap for each thread, a station lies between gap n and gap n + 1.
        first = len(joints) + distinct(stations >> 32).searchsorted(threads)
        is_in_chain = np.isin(threads, stations >> 32, kind="table")
        nowhere = len(joints) + len(stations) + len(distinct(stations >> 32))
        before, after = (
            np.where(is_in_chain, first + stations.searchsorted(places, side), nowhere)
            for side in ("left", "right")
        )
        own = np.arange(len(joints))
        src = np.concatenate([joints.searchsorted(sure.src), before[joints], own])
        dst = np.concatenate([joints.searchsorted(sure.dst), own, after[joints]])
        bits = [0] * (nowhere + 1)
        for i, node in enumerate(joints.searchsorted(self._portals).tolist()):
            bits[node] = 1 << i
        successors: list[list[int]] = [[] for _ in bits]
        for a, b in zip(src.tolist(), dst.tolist(), strict=True):
            successors[a].append(b)
        order, tangled = _sorted(successors, np.bincount(dst, minlength=len(bits)).tolist())
        reaching, reached = _spread(bits, successors, order, tangled)
        before[joints] = after[joints] = own
        (outs, self._outs), (ins, self._ins) = _interned(reached), _interned(reaching)
        self._out, self._in = outs[after], ins[before]
        #: The events on a cycle of edges that always hold.
        looping = (x for x in tangled if any(reached[y] & reaching[x] for y in successors[x]))
        self.circular = joints[[x for x in looping if x < len(joints)]]

    def among(self, edges: Relation) -> Relation:
        """Return those of some pairs that are in the closure, with their notes."""
        src, dst, (threads, steps) = edges.src, edges.dst, self._chains
        labels, inverse = np.unique(edge_keys(self._out[src], self._in[dst]), return_inverse=True)
        outs, ins = (labels >> 32).tolist(), (labels & 0xFFFFFFFF).tolist()
        shared = [bool(self._outs[a] & self._ins[b]) for a, b in zip(outs, ins, strict=True)]
        is_sure = np.array(shared, np.bool_)[inverse]
        is_sure |= (threads[src] == threads[dst]) & (steps[src] < steps[dst])
        is_sure[src == dst] = np.isin(src[src == dst], self.circular)
        sure = Relation(edges.keys[is_sure])
        if not len(self._open) or is_sure.all():
            return sure
        return ops.union([sure, self._possibly(Relation(edges.keys[~is_sure]))], self._algebra)

    def _mask(self, events: Array) -> int:
        return sum(1 << x for x in self._portals.searchsorted(distinct(events)).tolist())

    def _classes(self, codes: Array, labels: list[int], ends: Array) -> tuple[Array, Relation]:
        """Number some labels by which ends of open edges they have, and relate each to those."""
        used, inverse = np.unique(codes, return_inverse=True)
        mask = self._mask(ends)
        classes, masks = _interned(labels[x] & mask for x in used.tolist())
        return classes[inverse], _memberships(masks, self._portals)

    def _steps(self) -> Relation:
        """Return the paths that take one open edge, and go on to where another starts."""
        targets, mask = distinct(self._open.dst), self._mask(self._open.src)
        onward = _memberships([self._outs[x] & mask for x in self._out[targets]], self._portals)
        onward = Relation(edge_keys(targets[onward.src], onward.dst))
        return ops.compose(self._open, onward, self._algebra)

    def _possibly(self, edges: Relation) -> Relation:
        algebra = self._algebra
        if self._through is None:
            longer = ops.compose(closed(self._steps(), algebra), self._open, algebra)
            self._through = ops.union([self._open, longer], algebra)
        firsts, leaving = self._classes(self._out[edges.src], self._outs, self._open.src)
        lasts, entering = self._classes(self._in[edges.dst], self._ins, self._open.dst)
        joined = ops.compose(leaving, self._through, algebra)
        joined = ops.compose(joined, ops.inverse(entering), algebra)
        return ops.keep(edges, edge_keys(firsts, lasts), joined, algebra)

    def cycles(self) -> Relation:
        """Return a loop at some event of each cycle."""
        steps = self._steps() if len(self._open) else NO_EDGES
        if len(steps):
            events, place = ops.renumber(np.concatenate([steps.src, steps.dst]))
            rows = graphs.to_rows(len(events), place[steps.src], place[steps.dst])
            labels = np.zeros(len(events), np.int64)
            for label, part in enumerate(graphs.components(rows)):
                labels[list(graphs.members(part))] = label
            inside = steps.where(labels[place[steps.src]] == labels[place[steps.dst]])
            steps = closed(inside, self._algebra, loops_only=True)
        sure = Relation(edge_keys(self.circular, self.circular))
        return ops.union([sure, steps.where(steps.src == steps.dst)], self._algebra)


def _sorted(successors: list[list[int]], waiting: list[int]) -> tuple[list[int], list[int]]:
    """Return nodes in topological order, and then those that a cycle leads to."""
    order = [node for node, count in enumerate(waiting) if not count]
    for node in order:
        for successor in successors[node]:
            waiting[successor] -= 1
            if not waiting[successor]:
                order.append(successor)
    return order, [node for node, count in enumerate(waiting) if count]


def _spread(
    bits: list[int], successors: list[list[int]], order: list[int], tangled: list[int]
) -> tuple[list[int], list[int]]:
    """Return for each node the bits of those that reach it, and of those that it reaches."""
    reaching, reached = list(bits), list(bits)

    def forwards(nodes: list[int]) -> None:
        for node in nodes:
            for successor in successors[node]:
                reaching[successor] |= reaching[node]

    def backwards(nodes: list[int]) -> None:
        for node in reversed(nodes):
            for successor in successors[node]:
                reached[node] |= reached[successor]

    forwards(order)
    before = None
    while before != (before := [(reaching[x], reached[x]) for x in tangled]):
        forwards(tangled)
        backwards(tangled)
    backwards(order)
    return reaching, reached


def closed(edges: Relation, algebra: Notes, loops_only: bool = False) -> Relation:
    """Warshall's algorithm, with a pivot from every connected piece in each round."""
    pivots = np.intersect1d(edges.src, edges.dst)
    inner = edges.where(np.isin(edges.src, pivots) & np.isin(edges.dst, pivots))
    pieces = connected(len(pivots), pivots.searchsorted(inner.src), pivots.searchsorted(inner.dst))
    order = pieces.argsort(kind="stable")
    ranks = np.arange(len(pivots)) - pieces[order].searchsorted(pieces[order])
    for rank in range(int(ranks.max(initial=-1)) + 1):
        is_pivot = np.zeros(int(max(edges.src.max(), edges.dst.max())) + 1, np.bool_)
        is_pivot[pivots[order[ranks == rank]]] = True
        enters, leaves = is_pivot[edges.dst], is_pivot[edges.src]
        detours = ops.compose(edges.where(enters & ~leaves), edges.where(leaves & ~enters), algebra)
        kept = edges.where(enters == leaves) if loops_only else edges
        if not len(edges := ops.union([kept, detours], algebra)):
            break
    return edges
