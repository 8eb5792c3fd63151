"""Sets of small numbers, as the bits of one."""

from collections.abc import Iterator


def members(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest
