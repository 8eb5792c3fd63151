"""One large graph, with each node's successors as the bits of a number.

A long thread's po alone has a million edges. These searches take a few steps for each node.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from relmodel.base.masks import members as members
from relmodel.query.relation import Array

Rows = Sequence[int]


def to_rows(size: int, src: Array, dst: Array) -> list[int]:
    matrix = np.zeros((size, size), np.bool_)
    matrix[src, dst] = True
    return [int.from_bytes(row, "little") for row in np.packbits(matrix, axis=1, bitorder="little")]


def to_matrix(rows: Rows) -> Array:
    width = (len(rows) + 7) // 8
    packed = np.frombuffer(b"".join(row.to_bytes(width, "little") for row in rows), np.uint8)
    bits = np.unpackbits(packed.reshape(-1, width), axis=1, count=len(rows), bitorder="little")
    return bits.view(np.bool_)


def components(rows: Rows, roots: Iterable[int] = ()) -> list[int]:
    """Return the strongly connected components, each after those that it leads to.

    Among the rest, nodes come in the order of `roots`, or else highest first. This is the
    path-based algorithm.
    """
    found: list[int] = []
    unseen, unfinished = (1 << len(rows)) - 1, 0
    #: The first node of each unfinished component, and the nodes of the earlier ones.
    heads: list[tuple[int, int]] = []
    for root in [*roots] or reversed(range(len(rows))):
        path: list[int] = []
        onward = unseen & 1 << root
        while onward or path:
            if onward:
                path.append(node := onward.bit_length() - 1)
                heads.append((node, unfinished))
                unseen ^= 1 << node
                unfinished |= 1 << node
                while rows[node] & heads[-1][1]:
                    heads.pop()
            elif path.pop() == heads[-1][0]:
                earlier = heads.pop()[1]
                found.append(unfinished ^ earlier)
                unfinished = earlier
            onward = rows[path[-1]] & unseen if path else 0
    return found


def cyclic(rows: Rows, parts: Iterable[int]) -> list[int]:
    """Return the components that hold a cycle."""
    return [part for part in parts if rows[part.bit_length() - 1] & part]


def reached(closed: Rows, nodes: int) -> int:
    """Return some nodes and their successors in a transitive graph."""
    found = 0
    while nodes:
        lowest = nodes & -nodes
        found |= lowest | closed[lowest.bit_length() - 1]
        nodes &= ~found
    return found


def closure(rows: Rows, parts: Iterable[int]) -> list[int]:
    """Return the transitive closure, given the graph's `components`."""
    closed = [0] * len(rows)
    for part in parts:
        nodes, after = list(members(part)), 0
        for node in nodes:
            after |= rows[node]
        after = reached(closed, after)
        for node in nodes:
            closed[node] = after
    return closed


def shortest_cycle(counted: Rows, free: Rows, within: int, start: int) -> list[tuple[int, int]]:
    """Return the counted edges of a cycle that has the fewest, through a node of a component.

    The edges of `free` cost nothing. They are transitive, and have no cycle of their own.
    """
    seen = reached(free, 1 << start) & within
    #: The nodes that each further counted edge enters, and all that it newly leads to.
    levels = [(0, seen)]
    while True:
        entered = 0
        for node in members(levels[-1][1]):
            entered |= counted[node]
        entered &= within & ~seen | 1 << start
        fresh = reached(free, entered) & within
        levels.append((entered, fresh & ~seen))
        if fresh >> start & 1:
            break
        seen |= fresh
    edges, node = [], start
    while len(levels) > 1:
        entered = levels.pop()[0]
        target = next(x for x in members(entered) if x == node or free[x] >> node & 1)
        node = next(x for x in members(levels[-1][1]) if counted[x] >> target & 1)
        edges.append((node, target))
    return edges[::-1]
