"""The syntax tree of cat and bell files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from relmodel.algebra.plan import Predicate, Role
from relmodel.base.records import Record
from relmodel.base.source import Span

#: A name, a tuple of names, or `_` for a value that is not kept.
Pattern = str | tuple[str, ...]


class Var(Record):
    span: Span
    name: str


class Operation(Record):
    """An operator, named as it is written; `*` is a product and `^*` a closure.

    Also `0`, `_`, `[]`, `{}` (a set), `,` (a tuple), `apply`, `try`, `if` and the conditions
    `=`, `<=`, `in`, `not`, `&&` and `||`.
    """

    span: Span
    operator: str
    args: tuple[Expr, ...]


class Literal(Record):
    """A tag, or the test of a variant."""

    span: Span
    text: str
    is_tag: bool


class Function(Record):
    span: Span
    parameter: Pattern
    body: Expr


class Binding(Record):
    span: Span
    pattern: Pattern
    value: Expr


class Let(Record):
    span: Span
    bindings: tuple[Binding, ...]
    recursive: bool


class LetIn(Record):
    span: Span
    let: Let
    body: Expr


class MatchTag(Record):
    span: Span
    subject: Expr
    cases: dict[str, Expr]  # `_` is the default


class MatchSet(Record):
    span: Span
    subject: Expr
    if_empty: Expr
    names: tuple[str, str, str]  # the members before, the member, and those after
    otherwise: Expr


Expr = Var | Operation | Literal | Function | LetIn | MatchTag | MatchSet


class Test(Record):
    span: Span
    role: Role
    predicate: Predicate
    negated: bool
    value: Expr
    name: str | None


class Include(Record):
    span: Span
    file: str


class Procedure(Record):
    span: Span
    name: str
    parameter: Pattern
    body: Block
    recursive: bool


class Call(Record):
    span: Span
    procedure: Var
    argument: Expr
    name: str | None


class Forall(Record):
    span: Span
    name: str
    members: Expr
    body: Block


class With(Record):
    span: Span
    name: str
    members: Expr


class If(Record):
    span: Span
    condition: Expr
    then: Block
    otherwise: Block


class Match(Record):
    span: Span
    subject: Expr
    cases: dict[str, Block]


class Enum(Record):
    span: Span
    name: str
    tags: tuple[str, ...]


class Instructions(Record):
    span: Span
    kind: str
    annotations: tuple[Expr, ...]
    default: bool


class Show(Record):
    """`show`, `unshow` and `debug`, which have no bearing on results."""

    span: Span
    values: tuple[Expr, ...]
    keyword: str
    #: The name after `as`.
    label: str | None


Statement = (
    Let
    | Test
    | Include
    | Procedure
    | Call
    | Forall
    | With
    | If
    | Match
    | Enum
    | Instructions
    | Show
)
Block = tuple[Statement, ...]


class File(Record):
    title: str
    #: Whether the model works out dependencies itself, from register events.
    catdep: bool
    body: Block


def names_in(pattern: Pattern) -> tuple[str, ...]:
    return (pattern,) if isinstance(pattern, str) else pattern


def nodes(roots: Iterable[object]) -> Iterator[object]:
    """Yield every statement, binding and expression at or under the roots, in the text's order."""
    pending = list(roots)[::-1]
    while pending:
        node = pending.pop()
        if isinstance(node, Record):
            yield node
            pending += reversed(node.fields())
        elif isinstance(node, dict):
            pending += reversed(node.values())
        elif type(node) is tuple:
            pending += reversed(node)
