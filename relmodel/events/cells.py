"""Deciding which variables are cut into cells, so that accesses overlap wholly or not at all.

The result is a test like any other, whose instructions make an event for each piece. So the cut is
the same for every model and every way of searching. Memory is little-endian.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import chain, product
from math import prod

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.events.executor import TooManyPathsError, Unrolling
from relmodel.events.exploration import explore, flowcharts, requests
from relmodel.events.paths import Path
from relmodel.events.sizes import INT_BYTES, access_sizes, clashes, untyped_size
from relmodel.events.skeletons import Skeleton
from relmodel.program.architecture import MIXED, PIECE_SIZES
from relmodel.program.expressions import Address
from relmodel.program.litmus import Test

#: Up to this many combinations of paths are looked at one by one.
_FEW = 256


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
    from relmodel.events.cutting import Accesses, Cutter, add_accesses

    accesses: Accesses = {}
    add_accesses(accesses, _paths(test))
    places = (x.place for x in test.observed if isinstance(x.place, Address))
    everywhere = chain(test.memory, places, *accesses.values())
    names = [x.name for x in everywhere if not _is_opaque(test, x)]
    return Cutter(test, accesses, _piece_size(test, variants)).cut(names)


def _is_opaque(test: Test, address: Address) -> bool:
    """Whether a location holds something that has no bytes, such as a memory tag."""
    return isinstance(test.memory.get(address), str)


def _cut_where_needed(test: Test) -> Test:
    """Go in rounds: an address may come from a value that is right only after a cut."""
    cut = test
    # The search meets such an error again, unless its options avoid it.
    with suppress(TooManyPathsError, UnsupportedError):
        mixed, threads = _overlaps(test)
        if not mixed:
            return test
        from relmodel.events.cutting import Accesses, Cutter, add_accesses  # few tests get here

        names, accesses = list[str](), Accesses()
        while mixed and add_accesses(accesses, threads):
            names += mixed
            cut = Cutter(test, accesses, 0).cut(names)
            mixed, threads = _overlaps(cut)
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
    return len(sizes) < 2 and min(sizes, default=INT_BYTES) >= INT_BYTES and not _has_arrays(test)


def _has_arrays(test: Test) -> bool:
    return any(address.offset for address in test.memory)


def _piece_size(test: Test, variants: Collection[str]) -> int:
    """As in herd7, it is by default the smallest size in the test, or half of its only one."""
    untyped = (x for x in test.memory if not test.sizes.get(x.name) and not _is_opaque(test, x))
    sizes = _sizes(test) | {untyped_size(test.memory[x]) for x in untyped}
    smallest = min(sizes, default=1)
    if not (given := [size for name, size in PIECE_SIZES.items() if name in variants]):
        return smallest if len(sizes) > 1 else max(1, smallest // 2)
    if min(given) > smallest:
        message = f"machsize is {min(given)} bytes, but the test has a size of {smallest}"
        raise InputError(message, test.span)
    return min(given)


def _paths(test: Test) -> Sequence[Sequence[Path]]:
    unrollings = [Unrolling(test.architecture.unroll)] * len(test.threads)
    threads = requests(test, unrollings, detailed=False)
    with suppress(TooManyPathsError):
        return explore(test, threads, _FEW)
    return [[chart] for chart in flowcharts(test, threads)]


def _mixed_variables(test: Test, paths: Sequence[Path]) -> list[str]:
    accessed = (address for path in paths for address, _ in path.accesses)
    inside_an_int = [
        x.name for x in accessed if 0 < x.offset < INT_BYTES and x.name not in test.sizes
    ]
    return [address.name for _, address, _ in clashes(test, paths)] + inside_an_int
