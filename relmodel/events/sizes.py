"""Finding the accesses that whole locations cannot model: they need cells, or are refused."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from relmodel.base.errors import UnsupportedError
from relmodel.base.memos import memo
from relmodel.events.paths import Path
from relmodel.program.expressions import Address, Value
from relmodel.program.instructions import Emit, Instruction, flattened
from relmodel.program.litmus import Test

#: The bytes of a variable that has no type, and of one that starts as an address or a large number.
INT_BYTES, _LONG_BYTES = 4, 8


def untyped_size(initial: Value) -> int:
    if isinstance(initial, int):
        return INT_BYTES if -(1 << 31) <= initial < 1 << 32 else _LONG_BYTES
    return _LONG_BYTES if isinstance(initial, Address) else INT_BYTES


@memo(8192)
def access_sizes(instruction: Instruction) -> frozenset[int]:
    return frozenset(x.size for x in flattened(instruction.operations) if type(x) is Emit) - {0}


def check_sizes(test: Test, paths: Sequence[Path]) -> None:
    if test.architecture.checks_sizes:
        return
    for thread, path in enumerate(paths if test.cells else ()):
        for address, size, instruction, is_atomic in path.wholes:
            if is_atomic == bool(address.offset % size):
                message = f"an access to {address.name} that may be misaligned"
                raise UnsupportedError(message, test.position(thread, instruction))
    for thread, address, instruction in clashes(test, paths):
        raise UnsupportedError(
            f"mixed-size accesses: {address.name} is also accessed or declared with another size",
            test.position(thread, instruction),
        )


def clashes(test: Test, paths: Sequence[Path]) -> Iterator[tuple[int, Address, int]]:
    """Yield each access that is not to one location, as its path, address and instruction."""
    accesses: set[tuple[Address, int]] = set()
    for path in paths:
        accesses.update(path.accesses)
    if test.architecture.confined_accesses:
        accesses = {(x, _confined(test, x, size)) for x, size in accesses}
    if not test.cells and _are_whole(test.sizes, accesses):
        return
    for number, path in enumerate(paths):
        for (address, size), instruction in path.accesses.items():
            if size and _is_mixed(test, paths, accesses, address, _confined(test, address, size)):
                yield number, address, instruction


def _confined(test: Test, address: Address, size: int) -> int:
    limit = test.architecture.confined_accesses and test.sizes.get(address.name)
    return min(size, limit or size)


def _are_whole(declared: Mapping[str, int], accesses: Iterable[tuple[Address, int]]) -> bool:
    """Whether each variable has one access, which is to all of it if any sizes are declared."""
    names = set()
    for (name, offset), size in accesses:
        if name in names or (declared and (offset or (declared.get(name) or size) != size)):
            return False
        names.add(name)
    return True


def _is_mixed(
    test: Test,
    paths: Sequence[Path],
    accesses: Collection[tuple[Address, int]],
    address: Address,
    size: int,
) -> bool:
    declared = test.sizes.get(address.name) or size
    if Address(address.name) in test.cells:
        is_inside = address._replace(offset=address.offset // declared * declared) in test.cells
        return is_inside and test.cells.get(address) != size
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
