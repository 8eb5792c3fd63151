"""Cutting variables into cells, and their accesses into pieces, so that all cuts line up."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from relmodel.events.paths import Path
from relmodel.events.pieces import Pieces, cut_instruction, joined, piece
from relmodel.events.sizes import access_sizes, untyped_size
from relmodel.program.architecture import CUT_UNASKED, MIXED
from relmodel.program.expressions import Address, Slot
from relmodel.program.instructions import Instruction
from relmodel.program.litmus import Observed, Test


class _Site(NamedTuple):
    """The accesses of one size that an instruction makes. All are cut alike, wherever they go."""

    thread: int
    instruction: int
    size: int


#: Where each site may go.
Accesses = dict[_Site, dict[Address, None]]


def add_accesses(known: Accesses, threads: Sequence[Sequence[Path]]) -> bool:
    """Return whether any is new."""
    before = sum(map(len, known.values()))
    for thread, paths in enumerate(threads):
        for address, size, instruction, _ in (x for path in paths for x in path.wholes):
            known.setdefault(_Site(thread, instruction, size), {})[address] = None
    return sum(map(len, known.values())) > before


class Cutter:
    """Cuts only where something else starts or ends, and every `grain` bytes if that is not 0."""

    def __init__(self, test: Test, accesses: Accesses, grain: int) -> None:
        self._test, self._accesses, self._grain = test, accesses, grain
        #: The bytes in each element of a variable.
        self._sizes = dict(test.sizes)
        self._listed: dict[str, list[Address]] = {}
        for address in test.memory:
            self._listed.setdefault(address.name, []).append(address)
        #: The most bytes that are accessed at each address.
        self._widest: dict[Address, int] = {}
        for site, places in accesses.items():
            for address in places:
                self._widest[address] = max(site.size, self._widest.get(address, 0))
        #: The offsets at which the cells of each variable start or end.
        self._bounds: dict[str, set[int]] = {}
        self._bytewise = {site for site in accesses if self._is_bytewise(site)}
        #: Likewise for the pieces of each access.
        self._cuts = {x: self._even(x.size, 1 if x in self._bytewise else grain) for x in accesses}

    @staticmethod
    def _even(size: int, grain: int) -> set[int]:
        return {*range(0, size, grain or size), size}

    def _is_bytewise(self, site: _Site) -> bool:
        """One that is only sometimes misaligned stays whole, for `check_sizes` to refuse."""
        is_misaligned = all(address.offset % site.size for address in self._accesses[site])
        return is_misaligned and self._test.architecture.bytewise_if_misaligned

    def cut(self, names: Iterable[str]) -> Test:
        for name in names:
            self._bounds_of(name)
        while sum(self._align(site) for site in self._accesses):
            pass
        test, cells = self._test, dict[Address, int]()
        memory, hidden = dict(test.memory), list[Observed]()
        for name in self._bounds:
            for element in self._elements(name):
                for cell, size in self._cells_of(element):
                    cells[cell] = size
                    value = piece(test.memory.get(element, 0), cell.offset - element.offset, size)
                    memory[cell] = value  # type: ignore[assignment]  # a piece of a value is one
        observed = [self._observed(x, hidden) for x in test.observed]
        return replace(
            test,
            threads=[x._replace(code=tuple(self._code(i))) for i, x in enumerate(test.threads)],
            memory=dict(sorted(memory.items())),
            observed=[*observed, *hidden],
            variants=test.variants | ({MIXED} if self._grain else {MIXED, CUT_UNASKED}),
            sizes=self._sizes,
            cells=cells,
        )

    def _elements(self, name: str) -> list[Address]:
        return self._listed.get(name) or [Address(name)]

    def _bounds_of(self, name: str) -> set[int]:
        if name not in self._bounds:
            if not self._sizes.get(name):
                start = Address(name)
                usual = untyped_size(self._test.memory.get(start, 0))
                self._sizes[name] = max(usual, self._widest.get(start, 0))
            inner = self._even(self._sizes[name], self._grain)
            self._bounds[name] = {x.offset + i for x in self._elements(name) for i in inner}
        return self._bounds[name]

    def _align(self, site: _Site) -> bool:
        """Give a site and the variables that it reaches each other's cuts. Return if any is new."""
        cuts, grew = self._cuts[site], False
        for name, offset in self._accesses[site]:
            if name in self._bounds or len(cuts) > 2:
                bounds = self._bounds_of(name)
                before = len(bounds) + len(cuts)
                bounds.update(offset + i for i in cuts)
                cuts.update(i for i in range(site.size) if offset + i in bounds)
                grew |= len(bounds) + len(cuts) > before
        return grew

    def _cells_of(self, element: Address) -> list[tuple[Address, int]]:
        name, start = element
        inside = (x for x in range(start, start + self._sizes[name] + 1) if x in self._bounds[name])
        return [(Address(name, a), b - a) for a, b in pairwise(inside)]

    def _observed(self, observed: Observed, hidden: list[Observed]) -> Observed:
        """Make a variable's final value of those of its cells, which are added to `hidden`."""
        place = observed.place
        if not isinstance(place, Address) or place.name not in self._bounds:
            return observed
        if len(cells := self._cells_of(place)) == 1:
            return observed
        first = len(self._test.observed) + len(hidden)
        hidden += [Observed(f"cell {cell}", None, cell) for cell, _ in cells]
        formula = joined([(Slot(first + i), size) for i, (_, size) in enumerate(cells)])
        return observed._replace(thread=-1, place=str(place), formula=formula)

    def _code(self, thread: int) -> Iterator[Instruction]:
        for number, instruction in enumerate(self._test.threads[thread].code):
            sites = (_Site(thread, number, size) for size in sorted(access_sizes(instruction)))
            yield cut_instruction(instruction, tuple(map(self._cut_of, sites)))

    def _cut_of(self, site: _Site) -> Pieces:
        bounds = self._cuts.get(site) or self._even(site.size, self._grain)
        return Pieces(tuple(sorted(bounds)), site not in self._bytewise)
