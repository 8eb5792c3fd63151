"""The syntax tree of C code. Types and casts leave no trace in it."""

from __future__ import annotations

from typing import NamedTuple


class Operator(NamedTuple):
    """An operator as C spells it. `++` and `--` are the postfix ones; `?` has three operands."""

    sign: str
    operands: tuple[Node, ...]


class Call(NamedTuple):
    name: str
    #: What stands in the braces of `__load{once}(...)`.
    annotations: tuple[str, ...]
    arguments: tuple[Node, ...]


#: A string is a name.
Node = int | str | Operator | Call


class Place(NamedTuple):
    """Where a statement starts, and how reports show it."""

    offset: int
    text: str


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


Statement = Evaluate | Branch | Loop | Leave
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
