"""Cells: cutting variables, and the accesses to them, so that pieces overlap wholly or not at all.

The result is a test like any other, whose instructions make an event for each piece. So the cut is
the same for every model and every way of searching. Memory is little-endian.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, pairwise, product
from math import prod
from typing import NamedTuple

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.events.executor import TooManyPathsError, Unrolling
from relmodel.events.exploration import explore, flowcharts, requests
from relmodel.events.paths import Path
from relmodel.events.pieces import Pieces, access_sizes, cut_instruction, joined, piece
from relmodel.events.sizes import clashes
from relmodel.events.skeletons import Skeleton
from relmodel.program.architecture import CUT_UNASKED, MIXED, PIECE_SIZES
from relmodel.program.expressions import Address, Slot, Value
from relmodel.program.instructions import Instruction
from relmodel.program.litmus import Observed, Test

#: The bytes of a variable that has no type, and of one that starts as an address or a large number.
_INT, _LONG = 4, 8
#: Up to this many combinations of paths are looked at one by one.
_FEW = 256


class _Site(NamedTuple):
    """The accesses of one size that an instruction makes. All are cut alike, wherever they go."""

    thread: int
    instruction: int
    size: int


#: Where each site may go.
_Accesses = dict[_Site, dict[Address, None]]


def in_cells(test: Test, variants: Collection[str] = ()) -> Test:
    """Cut the variables that are accessed with mixed sizes, or under the variant `mixed` all.

    What this does not foresee, such as a late turn of a loop, is refused by `check_sizes`.
    """
    variants = {*variants, *test.variants}
    if test.cells:
        return test
    if MIXED not in variants:
        if test.architecture.mixed_sizes and not _has_one_size(test):
            return _cut_where_needed(test)
        return test
    if not test.architecture.mixed_sizes:
        where = test.variant_spans.get(MIXED, test.span)
        raise UnsupportedError(f"mixed-size accesses on {test.architecture.name}", where)
    accesses: _Accesses = {}
    _add_accesses(accesses, _paths(test))
    places = (x.place for x in test.observed if isinstance(x.place, Address))
    everywhere = chain(test.memory, places, *accesses.values())
    names = [x.name for x in everywhere if not _is_opaque(test, x)]
    return _Cutter(test, accesses, _piece_size(test, variants)).cut(names)


def _is_opaque(test: Test, address: Address) -> bool:
    """Whether a location holds something that has no bytes, such as a memory tag."""
    return isinstance(test.memory.get(address), str)


def _cut_where_needed(test: Test) -> Test:
    """Go in rounds: an address may come from a value that is right only after a cut."""
    cut, names, accesses = test, list[str](), _Accesses()
    # The search meets such an error again, unless its options avoid it.
    with suppress(TooManyPathsError, UnsupportedError):
        while True:
            mixed, threads = _overlaps(cut)
            if not mixed or not _add_accesses(accesses, threads):
                break
            names += mixed
            cut = _Cutter(test, accesses, 0).cut(names)
    return cut


def _overlaps(test: Test) -> tuple[list[str], Sequence[Sequence[Path]]]:
    """Return the variables that need cutting, and each thread's paths."""
    threads = _paths(test)
    mixed = _mixed_variables(test, list(chain(*threads)))
    if not mixed or prod(map(len, threads)) > _FEW:
        return mixed, threads
    # A pointer may seem to reach a variable that it cannot.
    feasible = [x for x in product(*threads) if Skeleton(test, x).feasible]
    mixed = [name for paths in feasible for name in _mixed_variables(test, paths)]
    return mixed, [list(dict.fromkeys(own)) for own in zip(*feasible, strict=True)]


def _sizes(test: Test) -> set[int]:
    """Return the sizes of the accesses in the code, and of the declared variables."""
    sizes = set(test.sizes.values())
    for thread in test.threads:
        sizes.update(*map(access_sizes, thread.code))
    return sizes - {0}


def _has_one_size(test: Test) -> bool:
    """Whether each access that stays inside its variable is to all of it."""
    sizes = _sizes(test)
    return len(sizes) < 2 and min(sizes, default=_INT) >= _INT and not _has_arrays(test)


def _has_arrays(test: Test) -> bool:
    return any(address.offset for address in test.memory)


def _piece_size(test: Test, variants: Collection[str]) -> int:
    """As in herd7, it is by default the smallest size in the test, or half of its only one."""
    untyped = (x for x in test.memory if not test.sizes.get(x.name) and not _is_opaque(test, x))
    sizes = _sizes(test) | {_untyped_size(test.memory[x]) for x in untyped}
    smallest = min(sizes, default=1)
    if not (given := [size for name, size in PIECE_SIZES.items() if name in variants]):
        return smallest if len(sizes) > 1 else max(1, smallest // 2)
    if min(given) > smallest:
        message = f"machsize is {min(given)} bytes, but the test has a size of {smallest}"
        raise InputError(message, test.span)
    return min(given)


def _untyped_size(initial: Value) -> int:
    if isinstance(initial, int):
        return _INT if -(1 << 31) <= initial < 1 << 32 else _LONG
    return _LONG if isinstance(initial, Address) else _INT


def _paths(test: Test) -> Sequence[Sequence[Path]]:
    unrollings = [Unrolling(test.architecture.unroll)] * len(test.threads)
    threads = requests(test, unrollings, detailed=False)
    with suppress(TooManyPathsError):
        return explore(test, [x._replace(most_paths=_FEW) for x in threads])
    return [[chart] for chart in flowcharts(test, threads)]


def _mixed_variables(test: Test, paths: Sequence[Path]) -> list[str]:
    accessed = (address for path in paths for address, _ in path.accesses)
    inside_an_int = [x.name for x in accessed if 0 < x.offset < _INT and x.name not in test.sizes]
    return [address.name for _, address, _ in clashes(test, paths)] + inside_an_int


def _add_accesses(known: _Accesses, threads: Sequence[Sequence[Path]]) -> bool:
    """Return whether any is new."""
    before = sum(map(len, known.values()))
    for thread, paths in enumerate(threads):
        for address, size, instruction, _ in (x for path in paths for x in path.wholes):
            known.setdefault(_Site(thread, instruction, size), {})[address] = None
    return sum(map(len, known.values())) > before


class _Cutter:
    """Cuts only where something else starts or ends, and every `grain` bytes if that is not 0."""

    def __init__(self, test: Test, accesses: _Accesses, grain: int) -> None:
        self._test, self._accesses, self._grain = test, accesses, grain
        #: The bytes in each element of a variable.
        self._sizes = dict(test.sizes)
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
        return [x for x in self._test.memory if x.name == name] or [Address(name)]

    def _bounds_of(self, name: str) -> set[int]:
        if name not in self._bounds:
            if not self._sizes.get(name):
                start = Address(name)
                widths = (site.size for site, places in self._accesses.items() if start in places)
                self._sizes[name] = max([_untyped_size(self._test.memory.get(start, 0)), *widths])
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
