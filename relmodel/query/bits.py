"""Tables of bits, kept as 64-bit words, and turning them on their side."""

from __future__ import annotations

import numpy as np

from relmodel.query.relation import Array

#: For each size of block, the bits of a word that lie in the lower of two such blocks.
_LOWER = {size: np.uint64((2**64 - 1) // (2**size + 1)) for size in (32, 16, 8, 4, 2, 1)}


def words_for(count: int) -> int:
    return (count + 63) // 64


def transpose(blocks: Array) -> None:
    """In an array of shape (n, 64, w), swap in place bit i of row j with bit j of row i."""
    count, _, width = blocks.shape
    for size, lower in _LOWER.items():
        pairs = blocks.reshape(count, 32 // size, 2, size * width)
        first, second = pairs[:, :, 0], pairs[:, :, 1]
        differing = first >> np.uint64(size)
        differing ^= second
        differing &= lower
        second ^= differing
        differing <<= np.uint64(size)
        first ^= differing


def to_columns(rows: Array) -> Array:
    """From a bit for each column in rows of words, to a bit for each row in columns of words."""
    count, width = rows.shape
    blocks = np.zeros((words_for(count), 64, width), np.uint64)
    blocks.reshape(-1, width)[:count] = rows
    transpose(blocks)
    return blocks.transpose(0, 2, 1).reshape(len(blocks), 64 * width)


def to_rows(columns: Array) -> Array:
    """The converse of `to_columns`. Both rows and columns are padded with zeros."""
    count, width = len(columns), words_for(columns.shape[1])
    padded = np.zeros((count, 64 * width), np.uint64)
    padded[:, : columns.shape[1]] = columns
    blocks = np.ascontiguousarray(padded.reshape(count, width, 64).transpose(0, 2, 1))
    transpose(blocks)
    return blocks.reshape(64 * count, width)


def unpacked(rows: Array, count: int) -> Array:
    """Return the first `count` bits of each row of words, as Booleans."""
    as_bytes = np.ascontiguousarray(rows, "<u8").view(np.uint8)
    return np.unpackbits(as_bytes, axis=1, count=count, bitorder="little").view(np.bool_)
