"""The base relations that follow from comparing the columns of two events."""

from __future__ import annotations

from typing import NamedTuple


class Base(NamedTuple):
    #: Both events have a value in each of these columns, and it is the same.
    same: tuple[str, ...]
    #: The second has the greater value in this column.
    rising: str = ""
    #: They differ in this column, or just one has a value.
    different: str = ""


BASE_RELATIONS = {
    "po": Base(("thread",), rising="step"),
    "int": Base(("thread",)),
    "ext": Base(("skeleton",), different="thread"),
    "loc": Base(("location",)),
    "same-instance": Base(("thread", "step")),
    "same-low-order-bits": Base(("skeleton", "offset")),
    "numbered-before": Base(("skeleton",), rising="event"),
    "skeleton": Base(("skeleton",)),
}
