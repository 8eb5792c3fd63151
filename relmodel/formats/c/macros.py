"""Macro files, such as linux-kernel.def. Arguments are substituted as trees, not as text."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.source import Source
from relmodel.base.tokens import blank_comments
from relmodel.formats.c.parser import Parser
from relmodel.formats.c.syntax import (
    Block,
    Branch,
    Call,
    Cast,
    Evaluate,
    Loop,
    Node,
    Operator,
    exits,
)

_COMMENTS = re.compile(r"/\*|//")


class Macro(NamedTuple):
    parameters: tuple[str, ...]
    #: A macro stands for an expression or, if this is None, for its statements.
    expression: Node | None
    statements: Block = ()

    def bind(self, call: Call) -> dict[str, Node]:
        return dict(zip(self.parameters, arguments(call, len(self.parameters)), strict=True))


def arguments(call: Call, count: int) -> tuple[Node, ...]:
    if len(call.arguments) != count:
        raise InputError(
            f"{call.name} takes {count} argument{'s' * (count != 1)}, not {len(call.arguments)}"
        )
    return call.arguments


def read_macros(source: Source) -> dict[str, Macro]:
    parser = Parser(source, blank_comments(source, _COMMENTS))
    tokens, macros = parser.tokens, {}
    while tokens.next:
        first, name, parameters = tokens.index, parser.name(), []
        tokens.expect("(")
        while not tokens.accept(")"):
            parameters.append(parser.name())
            if tokens.next != ")":
                tokens.expect(",")
        if tokens.next == "{":
            macros[name] = Macro(tuple(parameters), None, parser.block())
            if exits(macros[name].statements):
                raise UnsupportedError("a macro that jumps out of itself", tokens.span(first))
        else:
            macros[name] = Macro(tuple(parameters), parser.expression())
    return macros


def expand(node: Node, bound: Mapping[str, Node]) -> Node:
    if isinstance(node, str):
        return bound.get(node, node)
    if isinstance(node, Operator):
        return Operator(node.sign, tuple([expand(x, bound) for x in node.operands]))
    if isinstance(node, Call):
        return Call(node.name, node.annotations, tuple([expand(x, bound) for x in node.arguments]))
    if isinstance(node, Cast):
        return Cast(node.type, expand(node.operand, bound))
    return node


def expand_block(block: Block, bound: Mapping[str, Node]) -> Block:
    statements = []
    for statement in block:
        match statement:
            case Evaluate():
                place, expression, label = statement
                statement = Evaluate(place, expand(expression, bound), label)
            case Branch(place, condition, then, otherwise):
                ways = expand_block(then, bound), expand_block(otherwise, bound)
                statement = Branch(place, expand(condition, bound), *ways)
            case Loop(place, condition, body, step, tests_first):
                parts = expand_block(body, bound), expand_block(step, bound)
                statement = Loop(place, expand(condition, bound), *parts, tests_first)
        statements.append(statement)
    return tuple(statements)
