"""A launch's threads, and the special registers that tell them apart (PTX ISA 10)."""

from __future__ import annotations

import re
from collections.abc import Iterator
from math import prod

from relmodel.events.traces import Actor, Number, Unknown, Why
from relmodel.formats.ssa.launches.threads import Place

Shape = tuple[int, int, int]
WARP_SIZE = 32
_CLOCKS = re.compile(r"%(clock|globaltimer|pm[0-7])(_hi|_lo|_?64)?")
_UNMODELLED = re.compile(
    r"%(smid|nsmid|nwarpid|gridid|envreg[0-9]+|(total|aggr)_smem_size|current_graph_exec"
    r"|reserved_smem_offset_\w+)"
)


def _coordinates(number: int, shape: Shape) -> Shape:
    return number % shape[0], number // shape[0] % shape[1], number // (shape[0] * shape[1])


def _named(noun: str, number: int, shape: Shape) -> str:
    if shape[1:] == (1, 1):
        return f"{noun} {number}"
    axes = 3 if shape[2] > 1 else 2
    return f"{noun} {_coordinates(number, shape)[:axes]}"


class Grid:
    def __init__(self, grid: Shape, block: Shape, cluster: Shape) -> None:
        self._grid, self._block, self._cluster = grid, block, cluster
        self.blocks = prod(grid)
        x, y, z = (a // b for a, b in zip(grid, cluster, strict=True))
        self._of_clusters = x, y, z
        self._shapes = {
            "%ntid": block, "%nctaid": grid,
            "%nclusterid": self._of_clusters, "%cluster_nctaid": cluster,
        }  # fmt: skip
        #: The blocks of each cluster, by rank.
        self.clusters: list[list[int]] = [[] for _ in range(x * y * z)]
        for number in range(self.blocks):
            at = [a // b for a, b in zip(_coordinates(number, grid), cluster, strict=True)]
            self.clusters[at[0] + x * (at[1] + y * at[2])].append(number)

    def block_name(self, block: int) -> str:
        return _named("block", block, self._grid)

    def cluster_name(self, cluster: int) -> str:
        first, *others = self.clusters[cluster]
        return f"the cluster of {self.block_name(first)}" if others else self.block_name(first)

    def thread_name(self, place: Place) -> str:
        return f"{_named('thread', place.thread, self._block)} of {self.block_name(place.block)}"

    def threads(self) -> Iterator[tuple[Place, Actor]]:
        for cluster, blocks in enumerate(self.clusters):
            for block in blocks:
                scopes = {"ssys": 0, "sgpu": 0, "scluster": cluster, "scta": block}
                for place in (Place(cluster, block, x) for x in range(prod(self._block))):
                    yield place, Actor(place, self.thread_name(place), scopes)

    def special(self, name: str, place: Place) -> Number | None:
        """Return a special register's value, or None if there is no such register."""
        lane, rank = place.thread % WARP_SIZE, self.clusters[place.cluster].index(place.block)
        stem, _, axis = name.partition(".")
        if axis in ("x", "y", "z"):
            positions = {
                "%tid": (place.thread, self._block), "%ctaid": (place.block, self._grid),
                "%clusterid": (place.cluster, self._of_clusters),
                "%cluster_ctaid": (rank, self._cluster),
            }  # fmt: skip
            if stem in positions:
                return _coordinates(*positions[stem])["xyz".index(axis)]
            return self._shapes[stem]["xyz".index(axis)] if stem in self._shapes else None
        below, every = (1 << lane) - 1, (1 << WARP_SIZE) - 1
        scalars = {
            "WARP_SZ": WARP_SIZE, "%laneid": lane, "%warpid": place.thread // WARP_SIZE,
            "%cluster_ctarank": rank, "%cluster_nctarank": prod(self._cluster),
            "%is_explicit_cluster": int(prod(self._cluster) > 1),
            "%lanemask_eq": 1 << lane, "%lanemask_lt": below, "%lanemask_le": 2 * below + 1,
            "%lanemask_ge": every - below, "%lanemask_gt": every - 2 * below - 1,
        }  # fmt: skip
        if _CLOCKS.fullmatch(name):
            return Unknown(Why.TIME, name)
        return Unknown(Why.UNMODELLED, name) if _UNMODELLED.fullmatch(name) else scalars.get(name)
