"""Parsing of C statements and expressions, in threads and in macros."""

from __future__ import annotations

import re

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.source import Source
from relmodel.base.tokens import Tokens, integer
from relmodel.formats.c.syntax import (
    Block,
    Branch,
    Call,
    Evaluate,
    Leave,
    Loop,
    Node,
    Operator,
    Place,
    Statement,
)

_TOKEN = re.compile(r"\w+|<<=?|>>=?|\+\+|--|->|&&|\|\||[-+*/%&|^<>=!]=|\S", re.ASCII)
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII).fullmatch
_OCTAL = re.compile(r"0[0-9]+").fullmatch
_TYPE = re.compile(
    r"""void|char|short|int|long|signed|unsigned|bool|_Bool|const|volatile|register|_Atomic|struct
      | (?:atomic_)?(?:u?int(?:8|16|32|64|ptr)|size)_t | __u?int128(?:_t)? | spinlock_t | mtx_t
      | atomic(?:64|_long)?_t | atomic_(?:u?(?:char|short|int|l?long)|bool|flag) | uint""",
    re.VERBOSE,
).fullmatch
_BOOLEAN = frozenset({"bool", "_Bool"})
_CONSTANTS = {"true": 1, "false": 0, "NULL": 0}
#: herd7 reserves only these, and published tests have a variable named `continue`.
_RESERVED = frozenset({"if", "else", "while"})
_KEYWORDS = _RESERVED | {"do", "for", "break", "continue", "return"}
_UNSUPPORTED = frozenset({"goto", "switch", "typedef", "static", "sizeof", "asm", "__asm__", "#"})
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %")
_BINDING = {sign: level for level, signs in enumerate(_LEVELS, 1) for sign in signs.split()}
ASSIGNMENTS = frozenset({"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="})


class Parser:
    def __init__(self, source: Source, text: str) -> None:
        """`text` is the source's text with its comments blanked."""
        self.tokens = Tokens(source, _TOKEN, text)
        self._text = text
        self._booleans: set[str] = set()
        #: The local variables met so far.
        self.declared: set[str] = set()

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
        with tokens:
            if tokens.next == "{":
                return self.block()
            if tokens.next in _KEYWORDS and tokens.peek(1) != "=":
                return self._control()
            statements = () if tokens.next == ";" else self._simple()
        self._semicolon()
        return statements

    def _simple(self) -> Block:
        tokens, first = self.tokens, self.tokens.index
        if _TYPE(tokens.next):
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

    def _type(self) -> bool:
        """Skip a type up to its stars, and return whether it is `bool`."""
        tokens, boolean = self.tokens, False
        while _TYPE(tokens.next):
            word = tokens.take()
            boolean |= word in _BOOLEAN
            if word == "struct":
                self.name()
            elif word == "_Atomic" and tokens.accept("("):
                with tokens:
                    boolean = self._type() & (not self._stars())
                tokens.expect(")")
        return boolean

    def _stars(self) -> bool:
        first = self.tokens.index
        while self.tokens.next in ("*", "const", "volatile"):
            self.tokens.take()
        return self.tokens.index > first

    def _declaration(self) -> Block:
        tokens, first = self.tokens, self.tokens.index
        boolean, statements = self._type(), []
        while True:
            is_pointer, name = self._stars(), self.name()
            self.declared.add(name)
            (self._booleans.add if boolean and not is_pointer else self._booleans.discard)(name)
            if tokens.next == "[":
                raise UnsupportedError("local arrays", tokens.span())
            if tokens.accept("="):
                assignment = self._assigned("=", name, self._assignment())
                statements.append(Evaluate(self._place(first), assignment))
            if not tokens.accept(","):
                return tuple(statements)

    def _assigned(self, sign: str, target: Node, value: Node) -> Node:
        if target in self._booleans:
            value = value if sign == "=" else Operator(sign[:-1], (target, value))
            return Operator("=", (target, Operator("!=", (value, 0))))
        return Operator(sign, (target, value))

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
                return self._assigned(tokens.take(), left, self._assignment())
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
                return self._assigned(sign[0] + "=", operand, 1)
            return Operator(sign, (operand,))
        if sign == "(" and _TYPE(tokens.peek(1)):
            tokens.take()
            boolean = self._type() & (not self._stars())
            tokens.expect(")")
            with tokens:
                operand = self._unary()
            return Operator("!=", (operand, 0)) if boolean else operand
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

    def _number(self) -> int:
        tokens = self.tokens
        digits = tokens.next.rstrip("uUlL")
        value = integer(digits)
        if value is None:
            raise tokens.expected("an expression")
        if _OCTAL(digits) and value > 7:
            message = f"{digits} is octal to C, but decimal to herd7; drop the leading 0"
            raise UnsupportedError(message, tokens.span())
        tokens.take()
        return value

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
