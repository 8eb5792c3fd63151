"""The syntax tree of C code."""

from __future__ import annotations

from typing import NamedTuple

from relmodel.formats.c.types import CType


class Operator(NamedTuple):
    """An operator as C spells it. `++` and `--` are the postfix ones; `?` has three operands."""

    sign: str
    operands: tuple[Node, ...]


class Call(NamedTuple):
    name: str
    #: What stands in the braces of `__load{once}(...)`.
    annotations: tuple[str, ...]
    arguments: tuple[Node, ...]


class Cast(NamedTuple):
    type: CType
    operand: Node


class Numeral(NamedTuple):
    """A constant whose type is not `int`."""

    value: int
    type: CType


#: A string is a name.
Node = int | str | Numeral | Operator | Call | Cast


class Place(NamedTuple):
    """Where a statement starts, and how reports show it."""

    offset: int
    text: str


class Declare(NamedTuple):
    place: Place
    name: str
    type: CType


class Evaluate(NamedTuple):
    place: Place
    expression: Node
    #: The `B1` of `B1: barrier(...)`.
    label: str = ""


class Branch(NamedTuple):
    place: Place
    condition: Node
    then: Block
    otherwise: Block


class Loop(NamedTuple):
    place: Place
    condition: Node
    body: Block
    #: The third clause of a `for`.
    step: Block = ()
    tests_first: bool = True


class Leave(NamedTuple):
    """`break`, `continue` or `return`."""

    place: Place
    keyword: str


Statement = Declare | Evaluate | Branch | Loop | Leave
Block = tuple[Statement, ...]


def exits(block: Block) -> set[str]:
    """Return the keywords by which control can leave a block before its end."""
    found = set()
    for statement in block:
        match statement:
            case Leave():
                found.add(statement.keyword)
            case Branch():
                found |= exits(statement.then + statement.otherwise)
            case Loop():
                found |= exits(statement.body) & {"return"}
    return found
