"""Refusal of accesses that overlap in ways that whole locations cannot model."""

from __future__ import annotations

from collections.abc import Sequence

from relmodel.base.errors import UnsupportedError
from relmodel.events.paths import Path
from relmodel.program.expressions import Address
from relmodel.program.litmus import Test


def check_sizes(test: Test, paths: Sequence[Path]) -> None:
    accesses = {access for path in paths for access in path.accesses}
    if test.architecture.confined_accesses:
        accesses = {(x, min(size, test.sizes.get(x.name) or size)) for x, size in accesses}
    if not test.sizes and len({address.name for address, _ in accesses}) == len(accesses):
        return
    for thread, path in enumerate(paths):
        for (address, size), instruction in path.accesses.items():
            # An access that was cut is judged by its new size.
            if (address, size) not in accesses:
                size = test.sizes[address.name]
            if size and _is_mixed(test, paths, accesses, address, size):
                raise UnsupportedError(
                    f"mixed-size accesses: {address.name} is also accessed or declared with "
                    "another size",
                    test.position(thread, instruction),
                )


def _is_mixed(
    test: Test,
    paths: Sequence[Path],
    accesses: set[tuple[Address, int]],
    address: Address,
    size: int,
) -> bool:
    declared = test.sizes.get(address.name) or size
    if address.offset % declared:
        return True
    if size > declared and address._replace(offset=address.offset + declared) in test.memory:
        return True
    overlapping = [
        other
        for other, length in accesses
        if other.name == address.name
        and address.offset - length < other.offset < address.offset + size
        and (other, length) != (address, size)
    ]
    if not overlapping and size >= declared:
        return False
    written = {x.size for path in paths for _, x in path.writes if x.location == address}
    if overlapping:
        # A read of the low bytes of whole writes has one source, like any other read.
        exact = set(overlapping) == {address} and all(size <= length for length in written)
        if not (exact and test.architecture.narrow_reads):
            return True
    # Formats store values zero-extended, which is right if the bytes left alone are 0.
    initial = test.memory.get(address, 0)
    return any(
        length < declared and not (isinstance(initial, int) and 0 <= initial < 1 << 8 * length)
        for length in written
    )
