"""A PTX file as declarations, functions and instructions."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

from relmodel.base.errors import UnsupportedError
from relmodel.base.source import Source, Span
from relmodel.base.tokens import Tokens, blank_comments

_COMMENTS = re.compile(r'//|/\*|"(?:[^"\\\n]|\\.)*"')
_TOKEN = re.compile(
    r'"(?:[^"\\\n]|\\.)*"|[0-9]+\.[0-9]*(?:[eE][-+]?[0-9]+)?|\.[\w$]+|[%\w$]+(?:(?:\.|::)[\w$]+)*|\S',
    re.ASCII,
)
_NAME = re.compile(r"[A-Za-z_$%][\w$.:]*", re.ASCII)
_INTEGER = re.compile(r"(0[xX][0-9a-fA-F]{1,32}|0[bB][01]{1,128}|0[0-7]{0,43}|[1-9][0-9]{0,39})U?")
_FLOAT = re.compile(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}|[0-9]+\.[0-9]*(?:[eE][-+]?[0-9]+)?")
_TYPE = re.compile(r"(?:[bus]|b?f)(8|16|32|64|128)(x2)?")
_SPACES = (".reg", ".param", ".local", ".shared", ".global", ".const")
_LINKAGE = (".visible", ".extern", ".weak", ".common")
_HANDLES = (".texref", ".samplerref", ".surfref")
#: Of a longer chain of inlined calls, the outermost are kept. Each line has its own copy.
_DEEPEST = 64


def width(type_name: str) -> int | None:
    """Return the bits of a type such as `u32`, if it is one."""
    if match := _TYPE.fullmatch(type_name):
        return int(match[1]) * (2 if match[2] else 1)
    return 1 if type_name == "pred" else None


class Name(NamedTuple):
    text: str
    offset: int = 0
    is_negated: bool = False


class Real(NamedTuple):
    """A floating-point literal, as it is written."""

    text: str


class Indirect(NamedTuple):
    """An address in square brackets."""

    base: Name | int


class Group(NamedTuple):
    """Operands in braces or parentheses, around a bar, or after a function such as `generic`."""

    mark: str
    parts: Sequence[Operand]


Operand = Name | int | Real | Indirect | Group
#: A file's number, a line and a column.
Location = tuple[int, int, int]


class Instruction(NamedTuple):
    span: Span
    text: str
    guard: Name | None
    opcode: str
    operands: Sequence[Operand]
    #: Where it comes from, and then each call that it was inlined at.
    locations: Sequence[Location]


class Label(NamedTuple):
    name: str
    #: For a list of `.branchtargets`, those.
    targets: Sequence[Operand] = ()


@dataclass(eq=False)
class Declaration:
    span: Span
    space: str
    name: str
    type: str
    bits: int
    alignment: int
    #: Elements; None for an array whose length is left open.
    count: int | None = 1
    #: For `%r<5>`, the 5.
    series: int | None = None
    initial: Operand | None = None
    is_external: bool = False

    @property
    def size(self) -> int:
        return (self.count or 0) * self.bits // 8


class Block(NamedTuple):
    statements: Sequence[Statement]


Statement = Instruction | Label | Declaration | Block


@dataclass(eq=False)
class Function:
    span: Span
    name: str
    is_kernel: bool
    results: Sequence[Declaration]
    parameters: Sequence[Declaration]
    #: Such as `.reqntid`, with their numbers.
    directives: dict[str, list[int]]
    body: Block | None


@dataclass
class Module:
    source: Source
    functions: dict[str, Function] = field(default_factory=dict)
    variables: list[Declaration] = field(default_factory=list)
    files: dict[int, str] = field(default_factory=dict)


def parse(source: Source) -> Module:
    return _Parser(source).module()


class _Parser:
    def __init__(self, source: Source) -> None:
        self._text = blank_comments(source, _COMMENTS)
        self._tokens, self._module = Tokens(source, _TOKEN, self._text), Module(source)
        self._locations: Sequence[Location] = ()
        #: The latest chain of calls that led to each location.
        self._chains: dict[Location, Sequence[Location]] = {}

    def module(self) -> Module:
        tokens, module = self._tokens, self._module
        if tokens.next != ".version":
            raise tokens.expected("'.version', with which PTX begins")
        while tokens.next:
            linkage = []
            while tokens.next in _LINKAGE:
                linkage.append(tokens.take())
            if tokens.next in (".entry", ".func"):
                function = self._function()
                if function.body or function.name not in module.functions:
                    module.functions[function.name] = function
            elif tokens.next in _SPACES:
                module.variables += self._declarations(".extern" in linkage)
            elif not self._directive():
                raise tokens.expected("a directive, a variable or a function")
        return module

    def _directive(self) -> bool:
        tokens, start = self._tokens, self._tokens.index
        match tokens.take():
            case ".version":
                tokens.take()
            case ".target":
                self._list()
            case ".address_size":
                if self._integer() != 64:
                    raise UnsupportedError("addresses that are not of 64 bits", tokens.span(start))
            case ".file":
                number = self._integer()
                while tokens.next[:1] == '"':
                    self._module.files[number] = tokens.take()[1:-1].replace("\\\\", "\\")
                while tokens.accept(","):
                    self._integer()
            case ".loc":
                self._location()
            case ".section":
                self._skip_past("}")
            case ".pragma" | ".alias":
                self._skip_past(";")
            case _:
                tokens.seek(start)
                return False
        return True

    def _skip_past(self, word: str) -> None:
        while not self._tokens.accept(word):
            if not self._tokens.take():
                raise self._tokens.expected(f"'{word}'")

    def _location(self) -> None:
        tokens = self._tokens
        own = self._integer(), self._integer(), self._integer()
        self._locations = (own,)
        while tokens.accept(","):
            if tokens.accept("inlined_at"):
                call = self._integer(), self._integer(), self._integer()
                self._locations = (own, *self._chains.get(call, (call,)))[-_DEEPEST:]
            else:
                tokens.expect("function_name")
                tokens.take()
                if tokens.accept("+"):
                    self._integer()
        self._chains[own] = self._locations

    def _integer(self) -> int:
        if not (match := _INTEGER.fullmatch(self._tokens.next)):
            raise self._tokens.expected("an integer")
        self._tokens.take()
        return int(match[1], 8 if match[1].isdigit() and match[1][0] == "0" else 0)

    def _name(self) -> str:
        if not _NAME.fullmatch(self._tokens.next):
            raise self._tokens.expected("a name")
        return self._tokens.take()

    def _function(self) -> Function:
        tokens = self._tokens
        is_kernel = tokens.take() == ".entry"
        if tokens.accept(".attribute"):
            self._skip_past(")")
        results, span, name = self._parameters(), tokens.span(), self._name()
        parameters, directives = self._parameters(), dict[str, list[int]]()
        while tokens.next[:1] == "." and tokens.next not in (*_LINKAGE, *_SPACES, ".func"):
            if not self._directive():
                numbers = directives[tokens.take()] = []
                while tokens.next[:1].isdigit() or (numbers and tokens.accept(",")):
                    numbers.append(self._integer())
        self._locations = ()
        body = None if tokens.accept(";") else self._block()
        return Function(span, name, is_kernel, results, parameters, directives, body)

    def _parameters(self) -> list[Declaration]:
        tokens, found = self._tokens, list[Declaration]()
        if tokens.accept("("):
            while not tokens.accept(")"):
                if found:
                    tokens.expect(",")
                found.append(self._declarator(*self._attributes()))
        return found

    def _attributes(self) -> tuple[str, str, int, int]:
        """Return a state space, a type, the bits of an element and an alignment."""
        tokens = self._tokens
        if tokens.next not in _SPACES:
            raise tokens.expected("a state space, such as .param")
        space, type_name, alignment, lanes, is_pointer = tokens.take(), "", 0, 1, False
        while tokens.next[:1] == ".":
            word = tokens.take()
            is_pointer |= word == ".ptr"
            if word == ".align":
                given = self._integer()
                alignment = alignment if is_pointer else given
            elif word == ".attribute":
                self._skip_past(")")
            elif word in (".v2", ".v4"):
                lanes = int(word[2])
            elif width(word[1:]) or word in _HANDLES:
                type_name = word[1:] if width(word[1:]) else "b64"
        if not type_name:
            raise tokens.expected("a type, such as .u32")
        bits = lanes * (width(type_name) or 0)
        return space[1:], type_name, bits, alignment or max(1, bits // 8)

    def _declarator(self, space: str, type_name: str, bits: int, alignment: int) -> Declaration:
        tokens = self._tokens
        found = Declaration(tokens.span(), space, self._name(), type_name, bits, alignment)
        if tokens.accept("<"):
            found.series = self._integer()
            tokens.expect(">")
        lengths = []
        while tokens.accept("["):
            lengths.append(0 if tokens.next == "]" else self._integer())
            tokens.expect("]")
        found.count = prod(lengths) or None
        if tokens.accept("="):
            found.initial = self._operand()
        return found

    def _declarations(self, is_external: bool = False) -> list[Declaration]:
        attributes, found = self._attributes(), list[Declaration]()
        while not found or self._tokens.accept(","):
            found.append(self._declarator(*attributes))
            found[-1].is_external = is_external
        self._tokens.expect(";")
        return found

    def _block(self) -> Block:
        tokens, statements = self._tokens, list[Statement]()
        tokens.expect("{")
        with tokens:
            while not tokens.accept("}"):
                if tokens.next == "{":
                    statements.append(self._block())
                elif tokens.next in _SPACES:
                    statements += self._declarations()
                elif tokens.peek(1) == ":":
                    statements.append(self._label())
                elif not self._directive():
                    statements.append(self._instruction())
        return Block(statements)

    def _label(self) -> Label:
        tokens, name = self._tokens, self._name()
        tokens.expect(":")
        if tokens.accept(".branchtargets"):
            targets = self._list()
            tokens.expect(";")
            return Label(name, targets)
        if tokens.next in (".callprototype", ".calltargets"):
            self._skip_past(";")
        return Label(name)

    def _instruction(self) -> Instruction:
        tokens, span, guard = self._tokens, self._tokens.span(), None
        if tokens.accept("@"):
            is_negated = tokens.accept("!")
            guard = Name(self._name(), 0, is_negated)
        if not tokens.next[:1].isalpha():
            raise tokens.expected("an instruction or '}'")
        opcode = tokens.take()
        while tokens.next[:1] == "." and tokens.next[1:]:
            opcode += tokens.take()
        operands = [] if tokens.next == ";" else self._list()
        text = " ".join(self._text[span.offset : tokens.span().offset].split())
        tokens.expect(";")
        return Instruction(span, text, guard, opcode, operands, self._locations)

    def _list(self) -> list[Operand]:
        operands = [self._operand()]
        while self._tokens.accept(","):
            operands.append(self._operand())
        return operands

    def _operand(self) -> Operand:
        tokens = self._tokens
        with tokens:
            if closer := {"{": "}", "(": ")", "[": "]"}.get(tokens.next):
                mark = tokens.take()
                parts = [] if tokens.next == closer else self._list()
                tokens.expect(closer)
                if mark == "[" and len(parts) == 1 and isinstance(parts[0], Name | int):
                    return Indirect(parts[0])
                return Group(mark, parts)
            word, first = tokens.next, self._simple()
            if tokens.next == "(" and (word == "generic" or isinstance(first, int)):
                return Group(word, [self._operand(), self._offset()])
            return Group("|", [first, self._simple()]) if tokens.accept("|") else first

    def _simple(self) -> Name | int | Real:
        tokens = self._tokens
        if tokens.accept("!"):
            return Name(self._name(), 0, is_negated=True)
        if _NAME.fullmatch(tokens.next):
            return Name(tokens.take(), self._offset())
        sign = "-" if tokens.accept("-") else ""
        if _FLOAT.fullmatch(tokens.next):
            return Real(sign + tokens.take())
        if not _INTEGER.fullmatch(tokens.next):
            raise tokens.expected("an operand")
        return self._integer() * (-1 if sign else 1) + self._offset()

    def _offset(self) -> int:
        tokens, total = self._tokens, 0
        while tokens.next in ("+", "-"):
            is_negative = (tokens.take() == "-") != tokens.accept("-")
            total += -self._integer() if is_negative else self._integer()
        return total


def flattened(operand: Operand) -> list[Operand]:
    """Return the elements of a vector, of a pair or of nested braces, or else the operand."""
    if isinstance(operand, Group) and operand.mark in ("{", "(", "|"):
        return [x for part in operand.parts for x in flattened(part)]
    return [operand]
