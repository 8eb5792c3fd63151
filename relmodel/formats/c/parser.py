"""Parsing of C statements and expressions, in threads and in macros."""

from __future__ import annotations

import re
from collections.abc import Iterable

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.memos import Memo
from relmodel.base.source import Source
from relmodel.base.tokens import END, Tokens, integer
from relmodel.formats.c.syntax import (
    Block,
    Branch,
    Call,
    Cast,
    Declare,
    Evaluate,
    Leave,
    Loop,
    Node,
    Numeral,
    Operator,
    Place,
    Statement,
)
from relmodel.formats.c.types import CType, Pointer, literal_type
from relmodel.formats.litmus.types import INT, TYPE_WORDS, read_type

_TOKEN = re.compile(r"\s*(\w+|<<=?|>>=?|\+\+|--|->|&&|\|\||[-+*/%&|^<>=!]=|\S)", re.ASCII)
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII).fullmatch
_OCTAL = re.compile(r"0[0-9]+").fullmatch
_SUFFIX = re.compile(r"u?l{0,2}|l{1,2}u").fullmatch
#: Words in a type that do not bear on its values, among them OpenCL's memory spaces.
_IGNORED = frozenset({
    "const", "volatile", "restrict", "__restrict", "__restrict__", "__rcu",
    "global", "__global", "local", "__local", "private", "__private", "constant", "__constant",
})  # fmt: skip
_TYPE_WORDS = TYPE_WORDS | {"void", "atomic"} | _IGNORED
_CONSTANTS = {"true": 1, "false": 0, "NULL": 0}
#: herd7 reserves only these, and published tests have a variable named `continue`.
_RESERVED = frozenset({"if", "else", "while"})
_KEYWORDS = _RESERVED | {"do", "for", "break", "continue", "return"}
_UNSUPPORTED = frozenset({"goto", "switch", "typedef", "static", "sizeof", "asm", "__asm__", "#"})
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %")
_BINDING = {sign: level for level, signs in enumerate(_LEVELS, 1) for sign in signs.split()}
ASSIGNMENTS = frozenset({"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="})
_AFTER_A_VARIABLE = ASSIGNMENTS | {"++", "--", "[", ";"} | set(_BINDING) - {"*", "<"}
#: The starts and ends of `_Atomic(int)` and `atomic<int>`.
_WRAPPERS = {("_Atomic", "("): ")", ("atomic", "<"): ">"}

#: Batches repeat their declarations and expression statements. Each is kept by its text, with its
#: length in tokens.
_statements = Memo[tuple[int, Block]](4096)


class Parser:
    def __init__(self, source: Source, text: str, variables: Iterable[str] = ()) -> None:
        """`text` is the source's text with its comments blanked."""
        self.tokens = Tokens(source, _TOKEN, text.rstrip())
        self._text = text
        #: The variables met so far. One may hide a type such as `s8`.
        self.variables = set(variables)

    def name(self) -> str:
        if not _NAME(self.tokens.next) or self.tokens.next in _RESERVED:
            raise self.tokens.expected("a name")
        return self.tokens.take()

    def block(self) -> Block:
        tokens = self.tokens
        tokens.expect("{")
        statements: list[Statement] = []
        while not tokens.accept("}"):
            if not tokens.next:
                raise tokens.expected("'}'")
            statements += self._statement()
        return tuple(statements)

    def _end(self) -> int:
        """Return the offset just after the last token taken."""
        return self.tokens.span(self.tokens.index - 1).offset + len(self.tokens.peek(-1))

    def _place(self, first: int) -> Place:
        start = self.tokens.span(first).offset
        return Place(start, " ".join(self._text[start : self._end()].split()))

    def _semicolon(self) -> None:
        if not self.tokens.accept(";"):
            # The next token is often on the next line, far from the mistake.
            message = self.tokens.expected("';'").message
            raise InputError(message, self.tokens.source.at(self._end()))

    def _statement(self) -> Block:
        tokens = self.tokens
        if tokens.next == "{" or (tokens.next in _KEYWORDS and tokens.peek(1) != "="):
            with tokens:
                return self.block() if tokens.next == "{" else self._control()
        first, start = tokens.index, tokens.span().offset
        text = self._text[start : self._text.find(";", start) + 1]
        # A variable that hides a type changes how the same text is read.
        if (known := _statements.get(text)) and self.variables.isdisjoint(_TYPE_WORDS):
            length, statements = known
            tokens.seek(first + length)
            self.variables.update([x.name for x in statements if isinstance(x, Declare)])
            return tuple([type(x)(Place(start, x.place.text), *x[1:]) for x in statements])
        statements = () if tokens.next == ";" else self._simple()
        self._semicolon()
        if self.variables.isdisjoint(_TYPE_WORDS):
            _statements.keep(text, (tokens.index - first, statements))
        return statements

    def _simple(self) -> Block:
        tokens, first = self.tokens, self.tokens.index
        if self._is_type(0):
            return self._declaration()
        if _NAME(tokens.next) and _NAME(tokens.peek(1)) and tokens.next not in _UNSUPPORTED:
            raise UnsupportedError(f"the type '{tokens.next[:40]}'", tokens.span())
        label = ""
        if tokens.peek(1) == ":":
            label = self.name()
            tokens.take()
        expression = self.expression()
        return (Evaluate(self._place(first), expression, label),)

    def _control(self) -> Block:
        tokens, first = self.tokens, self.tokens.index
        keyword = tokens.take()
        if keyword == "if":
            condition, place = self._parenthesised(), self._place(first)
            then = self._statement()
            otherwise = self._statement() if tokens.accept("else") else ()
            return (Branch(place, condition, then, otherwise),)
        if keyword == "while":
            condition = self._parenthesised() if tokens.next == "(" else self._unary()
            return (Loop(self._place(first), condition, self._statement()),)
        if keyword == "for":
            return self._for(first)
        if keyword == "else":
            raise InputError("this 'else' follows no 'if'", tokens.span(first))
        statements: Block
        if keyword == "do":
            body, first = self._statement(), tokens.index
            tokens.expect("while")
            condition = self._parenthesised()
            statements = (Loop(self._place(first), condition, body, tests_first=False),)
        else:
            statements = self._simple() if keyword == "return" and tokens.next != ";" else ()
            statements += (Leave(self._place(first), keyword),)
        self._semicolon()
        return statements

    def _for(self, first: int) -> Block:
        tokens = self.tokens
        tokens.expect("(")
        start = () if tokens.next == ";" else self._simple()
        self._semicolon()
        condition = 1 if tokens.next == ";" else self.expression()
        self._semicolon()
        step = () if tokens.next == ")" else self._simple()
        tokens.expect(")")
        return (*start, Loop(self._place(first), condition, self._statement(), step))

    def _is_type(self, ahead: int) -> bool:
        """Whether a token is part of a type. A variable needs no declaration to be called `u8`."""
        word = self.tokens.peek(ahead)
        if word not in _TYPE_WORDS or word in self.variables:
            return False
        if self.tokens.peek(ahead + 1) in _AFTER_A_VARIABLE:
            self.variables.add(word)
        return word not in self.variables

    def _type(self) -> CType | None:
        """Read a type up to its stars. None stands for `void`."""
        tokens, first, words = self.tokens, self.tokens.index, list[str]()
        inner: list[CType | None] = []
        # In `int u8;` the second word is the variable.
        while tokens.next in _TYPE_WORDS and not (words and self._is_declared_name()):
            word = tokens.take()
            if closer := _WRAPPERS.get((word, tokens.next)):
                tokens.take()
                with tokens:
                    inner.append(self._stars(self._type()))
                tokens.expect(closer)
            elif word == "struct":
                words += word, self.name()
            elif word not in _IGNORED:
                words.append(word)
        if inner or words == ["void"]:
            return inner[0] if inner else None
        if not words and _NAME(tokens.next) and (tokens.peek(1) == "*" or _NAME(tokens.peek(1))):
            raise UnsupportedError(f"the type '{tokens.next[:40]}'", tokens.span())
        if (found := read_type(words)) is None:
            raise InputError(f"'{' '.join(words)}' is not a type", tokens.span(first))
        return found

    def _is_declared_name(self) -> bool:
        return self.tokens.peek(1) in ("=", ";", ",", "[", END)

    def _stars(self, base: CType | None) -> CType | None:
        tokens = self.tokens
        while tokens.next in ("*", "_Atomic") or (
            tokens.next in _IGNORED and not self._is_declared_name()
        ):
            if tokens.take() == "*":
                base = Pointer(base)
        return base

    def parameter(self) -> tuple[str, Pointer]:
        """Read a whole text such as `int *x` or `int x[2]`, which mean the same."""
        tokens = self.tokens
        declared = self._stars(self._type())
        name = self.name()
        if tokens.accept("["):
            # A length, `static` and qualifiers make no difference to a parameter.
            while tokens.next not in ("]", END):
                tokens.take()
            tokens.expect("]")
            declared = Pointer(declared)
        if tokens.next == "[":
            raise UnsupportedError("arrays of arrays", tokens.span())
        if tokens.next or not isinstance(declared, Pointer):
            message = "expected a pointer to a shared variable, such as 'int *x'"
            raise InputError(message, tokens.span(0))
        return name, declared

    def _declaration(self) -> Block:
        tokens, first = self.tokens, self.tokens.index
        base, statements = self._type(), list[Statement]()
        while True:
            declared, name = self._stars(base), self.name()
            if declared is None:
                raise InputError(f"'{name}' cannot be void", tokens.span(first))
            if tokens.next == "[":
                raise UnsupportedError("local arrays", tokens.span())
            self.variables.add(name)
            value = self._assignment() if tokens.accept("=") else None
            statements.append(Declare(place := self._place(first), name, declared))
            if value is not None:
                statements.append(Evaluate(place, Operator("=", (name, value))))
            if not tokens.accept(","):
                return tuple(statements)

    def _parenthesised(self) -> Node:
        self.tokens.expect("(")
        inner = self.expression()
        self.tokens.expect(")")
        return inner

    def expression(self) -> Node:
        left = self._assignment()
        if not self.tokens.accept(","):
            return left
        with self.tokens:
            return Operator(",", (left, self.expression()))

    def _assignment(self) -> Node:
        tokens = self.tokens
        with tokens:
            left = self._binary(1)
            if tokens.next in ASSIGNMENTS:
                return Operator(tokens.take(), (left, self._assignment()))
            if tokens.accept("?"):
                then = self.expression()
                tokens.expect(":")
                return Operator("?", (left, then, self._assignment()))
        return left

    def _binary(self, level: int, left: Node | None = None) -> Node:
        tokens = self.tokens
        left = self._unary() if left is None else left
        binding = _BINDING.get(tokens.next, 0)
        if binding < level:
            return left
        with tokens:
            return self._binary(level, Operator(tokens.take(), (left, self._binary(binding + 1))))

    def _unary(self) -> Node:
        tokens, sign = self.tokens, self.tokens.next
        if sign in ("*", "&", "-", "+", "!", "~", "++", "--"):
            tokens.take()
            with tokens:
                operand = self._unary()
            if len(sign) == 2:
                return Operator(sign[0] + "=", (operand, 1))
            return Operator(sign, (operand,))
        if sign == "(" and self._is_type(1):
            tokens.take()
            target = self._stars(self._type())
            tokens.expect(")")
            with tokens:
                operand = self._unary()
            return Cast(target, operand) if target else operand
        return self._postfix(self._primary())

    def _postfix(self, operand: Node) -> Node:
        tokens = self.tokens
        if tokens.next in ("++", "--"):
            return Operator(tokens.take(), (operand,))
        if tokens.next in ("->", "."):
            raise UnsupportedError("structures; give each field a variable", tokens.span())
        if not tokens.accept("["):
            return operand
        with tokens:
            element = Operator("+", (operand, self.expression()))
            tokens.expect("]")
            return self._postfix(Operator("*", (element,)))

    def _primary(self) -> Node:
        tokens, word = self.tokens, self.tokens.next
        if word == "(":
            return self._parenthesised()
        if word in _UNSUPPORTED:
            raise UnsupportedError(f"'{word}' in C code", tokens.span())
        if not _NAME(word) or word in _RESERVED:
            return self._number()
        tokens.take()
        annotations = self._annotations() if word[:2] == "__" and tokens.next == "{" else ()
        if tokens.accept("("):
            arguments = []
            while not tokens.accept(")"):
                arguments.append(self._argument())
                if tokens.next != ")" and not tokens.accept(","):
                    raise tokens.expected("',' or ')'")
            return Call(word, annotations, tuple(arguments))
        return Call(word, annotations, ()) if annotations else _CONSTANTS.get(word, word)

    def _number(self) -> int | Numeral:
        tokens = self.tokens
        digits = tokens.next.rstrip("uUlL")
        value, suffix = integer(digits), tokens.next[len(digits) :].lower()
        if value is None or not _SUFFIX(suffix):
            raise tokens.expected("an expression")
        if _OCTAL(digits) and value > 7:
            message = f"{digits} is octal to C, but decimal to herd7; drop the leading 0"
            raise UnsupportedError(message, tokens.span())
        tokens.take()
        spelt = literal_type(value, suffix, digits.isdigit())
        return value if spelt == INT else Numeral(value, spelt)

    def _argument(self) -> Node:
        """The kernel's primitives also take a bare operator, which is kept as a name."""
        tokens = self.tokens
        if tokens.next in _BINDING and tokens.peek(1) == ",":
            return tokens.take()
        if tokens.next == "&" and tokens.peek(1) == "~":
            return tokens.take() + tokens.take()
        return self._assignment()

    def _annotations(self) -> tuple[str, ...]:
        tokens, names = self.tokens, list[str]()
        while tokens.accept(",") if names else tokens.accept("{"):
            names.append(self.name())
            while tokens.accept("-"):
                names[-1] += "-" + self.name()
        tokens.expect("}")
        return tuple(names)
