"""Curves, and the cells of a grid by which labels keep clear of what is drawn.

A point is a complex number. Lengths are in Graphviz's points, and y grows downwards.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

Point = complex
Cell = tuple[int, int]
#: The side of a cell: half a line of text.
CELL = 6


def straight(start: Point, end: Point) -> list[Point]:
    """Return the control points of a cubic curve that is a straight line."""
    return [start + (end - start) * i / 3 for i in range(4)]


def cells(centre: Point, size: Point) -> set[Cell]:
    """Return the cells that a rectangle touches."""
    low, high = (centre - size / 2) / CELL, (centre + size / 2) / CELL
    columns = range(round(low.real), round(high.real) + 1)
    rows = range(round(low.imag), round(high.imag) + 1)
    return set(product(columns, rows))


def cells_along(curve: Sequence[Point]) -> Iterator[Cell]:
    """Yield the cells that a chain of cubic curves passes through."""
    for i in range(0, len(curve) - 1, 3):
        a, b, c, d = curve[i : i + 4]
        count = int((abs(b - a) + abs(c - b) + abs(d - c)) / CELL) + 1
        for t in (step / count for step in range(count + 1)):
            u = 1 - t
            yield from cells(u**3 * a + 3 * u * u * t * b + 3 * u * t * t * c + t**3 * d, 0j)
