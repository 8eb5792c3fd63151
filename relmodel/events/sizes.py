"""Finding the accesses that whole locations cannot model: they need cells, or are refused."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from relmodel.base.errors import UnsupportedError
from relmodel.base.memos import memo
from relmodel.events.paths import Path
from relmodel.program.expressions import Address, Value
from relmodel.program.instructions import Emit, Instruction, flattened
from relmodel.program.litmus import Test

#: The bytes of a variable that has no type, and of one that starts as an address or a large number.
INT_BYTES, _LONG_BYTES = 4, 8

#: An address and a number of bytes.
_Access = tuple[Address, int]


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
    accesses: set[_Access] = set()
    for path in paths:
        accesses.update(path.accesses)
    if test.architecture.confined_accesses:
        accesses = {(x, _confined(test, x, size)) for x, size in accesses}
    if not test.cells and _are_whole(test.sizes, accesses):
        return
    layout = _Layout(test, paths, accesses)
    for number, path in enumerate(paths):
        for (address, size), instruction in path.accesses.items():
            if size and layout.is_mixed(address, _confined(test, address, size)):
                yield number, address, instruction


def _confined(test: Test, address: Address, size: int) -> int:
    limit = test.architecture.confined_accesses and test.sizes.get(address.name)
    return min(size, limit or size)


def _are_whole(declared: Mapping[str, int], accesses: Iterable[_Access]) -> bool:
    """Whether each variable has one access, which is to all of it if any sizes are declared."""
    names = set()
    for (name, offset), size in accesses:
        if name in names or (declared and (offset or (declared.get(name) or size) != size)):
            return False
        names.add(name)
    return True


class _Layout:
    """Where in their variables some paths read and write."""

    def __init__(self, test: Test, paths: Sequence[Path], accesses: Iterable[_Access]) -> None:
        self._test, self._paths, self._accesses = test, paths, accesses

    @cached_property
    def _covering(self) -> dict[tuple[str, int], list[_Access]]:
        """The accesses that cover each byte."""
        covering = defaultdict(list)
        for address, size in self._accesses:
            for offset in range(address.offset, address.offset + size):
                covering[address.name, offset].append((address, size))
        return covering

    @cached_property
    def _written(self) -> dict[object, set[int]]:
        """The sizes of the writes at each address."""
        written: dict[object, set[int]] = defaultdict(set)
        for path in self._paths:
            for _, write in path.writes:
                written[write.location].add(write.size)
        return written

    def is_mixed(self, address: Address, size: int) -> bool:
        test, (name, offset) = self._test, address
        declared = test.sizes.get(name) or size
        if Address(name) in test.cells:
            element = Address(name, offset // declared * declared)
            return element in test.cells and test.cells.get(address) != size
        if offset % declared or (
            size > declared and Address(name, offset + declared) in test.memory
        ):
            return True
        overlapping = {x for i in range(offset, offset + size) for x in self._covering[name, i]}
        overlapping.remove((address, size))
        written = self._written[address]
        if overlapping:
            # A read of the low bytes of whole writes has one source, like any other read.
            is_low = all(other == address for other, _ in overlapping)
            if not (
                test.architecture.narrow_reads and is_low and size <= min(written, default=size)
            ):
                return True
        elif size >= declared:
            return False
        # Formats store values zero-extended, which is right if the bytes left alone are 0.
        initial, narrowest = test.memory.get(address, 0), min(written, default=declared)
        fits = isinstance(initial, int) and 0 <= initial < 1 << 8 * narrowest
        return narrowest < declared and not fits
