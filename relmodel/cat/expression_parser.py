"""Parsing of cat expressions."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

from relmodel.base.errors import InputError
from relmodel.base.source import Source, Span
from relmodel.base.tokens import Tokens, blank_comments
from relmodel.cat.syntax import (
    Binding,
    Expr,
    Function,
    Let,
    LetIn,
    Literal,
    MatchSet,
    MatchTag,
    Operation,
    Pattern,
    Var,
)

T = TypeVar("T")

_TOKEN = re.compile(
    r"""\s*('?_?[A-Za-z][\w.-]*'?|"[^"]*"|\|\||&&|\+\+|->|<=|-1|\^[+*]|\S)""", re.ASCII
)
_COMMENT = re.compile(r'"[^"]*"|\(\*|/\*|//|#')
_LETTERS = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")
PREDICATES = ("acyclic", "irreflexive", "empty")
_KEYWORDS = frozenset({
    *PREDICATES, "and", "as", "assert", "begin", "call", "catdep", "debug", "default", "do",
    "else", "end", "enum", "flag", "forall", "from", "fun", "if", "in", "include", "instructions",
    "let", "match", "not", "procedure", "rec", "show", "subset", "then", "try",
    "undefined_unless", "unshow", "variant", "when", "with",
})  # fmt: skip
_OPENERS = frozenset({"0", "_", "(", "[", "{", "begin"})
_COMPOUND = frozenset({"let", "fun", "try", "if", "match"})
_BINDING_POWER = {"|": 1, "++": 2, ";": 3, "\\": 4, "&": 5}
_POSTFIX = {"*": "^*", "+": "^+", "?": "?", "^*": "^*", "^+": "^+", "^": "^-1"}


class ExpressionParser:
    """With `dartagnan`, forms that herd7 rejects as ambiguous are read as Dartagnan reads them."""

    def __init__(self, source: Source, dartagnan: bool) -> None:
        text = blank_comments(source, _COMMENT, nesting=not dartagnan)
        self.tokens = Tokens(source, _TOKEN, text.rstrip())
        self._dartagnan = dartagnan
        words = set(self.tokens.words) - _KEYWORDS
        #: The text's tokens that are names, and those that can start a function's argument.
        self.names = {word for word in words if word.lstrip("_")[:1] in _LETTERS}
        self._starters = self.names | _OPENERS | {word for word in words if word[:1] == "'"}

    def name(self) -> str:
        if self.tokens.next not in self.names:
            raise self.tokens.expected("a name")
        return self.tokens.take()

    def variable(self) -> Var:
        return Var(self.tokens.span(), self.name())

    def string(self) -> str:
        if len(self.tokens.next) < 2 or self.tokens.next[0] != '"':
            raise self.tokens.expected("a string")
        return self.tokens.take()[1:-1]

    def tag(self) -> str:
        if len(self.tokens.next) < 2 or self.tokens.next[0] != "'":
            raise self.tokens.expected("a tag")
        return self.tokens.take()[1:]

    def separated(self, item: Callable[[], T], separator: str = ",") -> tuple[T, ...]:
        items = [item()]
        while self.tokens.accept(separator):
            items.append(item())
        return tuple(items)

    def enclosed(self, item: Callable[[], T], closer: str) -> tuple[T, ...]:
        items = () if self.tokens.next == closer else self.separated(item)
        self.tokens.expect(closer)
        return items

    def _formal(self) -> str:
        return "_" if self.tokens.accept("_") else self.name()

    def pattern(self) -> Pattern:
        if not self.tokens.accept("("):
            return self._formal()
        names = self.enclosed(self._formal, ")")
        return names[0] if len(names) == 1 else names

    def let(self) -> Let:
        span = self.tokens.span()
        self.tokens.expect("let")
        recursive = self.tokens.accept("rec")
        return Let(span, self.separated(self.binding, "and"), recursive)

    def binding(self) -> Binding:
        tokens, span = self.tokens, self.tokens.span()
        pattern = self.separated(self._formal) if tokens.peek(1) == "," else self.pattern()
        if tokens.accept("="):
            return Binding(span, pattern, self.expression())
        if tokens.next not in ("(", "_") and tokens.next not in self.names:
            raise tokens.expected("'='")
        parameter = self.pattern()
        tokens.expect("=")
        return Binding(span, pattern, Function(span, parameter, self.expression()))

    def expression(self) -> Expr:
        tokens, start = self.tokens, self.tokens.index
        with tokens:
            if tokens.next in _COMPOUND:
                return self._compound()
            first = self.operators()
            if not tokens.accept(","):
                return first
            return Operation(tokens.span(start), ",", (first, *self.separated(self.operators)))

    def _compound(self) -> Expr:
        tokens, span = self.tokens, self.tokens.span()
        if tokens.next == "let":
            let = self.let()
            return LetIn(span, let, self._after("in"))
        match tokens.take():
            case "fun":
                parameter = self.pattern()
                return Function(span, parameter, self._after("->"))
            case "try":
                return Operation(span, "try", (self.expression(), self._after("with")))
            case "if":
                parts = (self._condition(), self._after("then"), self._after("else"))
                return Operation(span, "if", parts)
        return self._match(span)

    def _after(self, word: str) -> Expr:
        self.tokens.expect(word)
        return self.expression()

    def _condition(self) -> Expr:
        tokens, start = self.tokens, self.tokens.index
        while tokens.accept("("):
            pass
        is_variant = tokens.next in ("variant", "not") or tokens.next.startswith('"')
        tokens.seek(start)
        if is_variant:
            return self.variants()
        left, span = self.expression(), tokens.span()
        if tokens.next not in ("=", "<=", "subset", "in"):
            raise tokens.expected("'=', '<=' or 'in'")
        operator = tokens.take().replace("subset", "<=")
        return Operation(span, operator, (left, self.expression()))

    def variants(self) -> Expr:
        span = self.tokens.span()

        def conjunction() -> Expr:
            return Operation(span, "&&", self.separated(self._variant, "&&"))

        return Operation(span, "||", self.separated(conjunction, "||"))

    def _variant(self) -> Expr:
        tokens, span = self.tokens, self.tokens.span()
        with tokens:
            if tokens.accept("not"):
                return Operation(span, "not", (self._variant(),))
            if tokens.accept("("):
                inner = self.variants()
                tokens.expect(")")
                return inner
        tokens.accept("variant")
        return Literal(span, self.string(), False)

    def tag_cases(self, body: Callable[[], T]) -> dict[str, T]:
        cases: dict[str, T] = {}
        self.tokens.accept("||")
        while True:
            tag = "_" if self.tokens.accept("_") else self.tag()
            self.tokens.expect("->")
            cases.setdefault(tag, body())
            if not self.tokens.accept("||"):
                self.tokens.expect("end")
                return cases

    def _match(self, span: Span) -> Expr:
        tokens, subject = self.tokens, self.expression()
        tokens.expect("with")
        tokens.accept("||")
        if tokens.next.startswith("'") or (tokens.next, tokens.peek(1)) == ("_", "->"):
            return MatchTag(span, subject, self.tag_cases(self.expression))
        if tokens.next == "{":
            if_empty = self._empty_case()
            tokens.expect("||")
            names, otherwise = self._member_case()
        else:
            names, otherwise = self._member_case()
            tokens.expect("||")
            if_empty = self._empty_case()
        tokens.expect("end")
        return MatchSet(span, subject, if_empty, names, otherwise)

    def _empty_case(self) -> Expr:
        self.tokens.expect("{")
        self.tokens.expect("}")
        return self._after("->")

    def _member_case(self) -> tuple[tuple[str, str, str], Expr]:
        before, member = "", self._formal()
        if self.tokens.accept("|"):
            before, member = member, self._formal()
        self.tokens.expect("++")
        return (before, member, self._formal()), self._after("->")

    def operators(self, least: int = 1) -> Expr:
        tokens, left = self.tokens, self._unary()
        while (power := _BINDING_POWER.get(tokens.next, 0)) >= least:
            span, operator, args = tokens.span(), tokens.next, [left]
            while tokens.accept(operator):
                args.append(self.operators(power + 1))
            left = Operation(span, operator, tuple(args))
        return left

    def _at_product(self) -> bool:
        if self.tokens.next != "*":
            return False
        after = self.tokens.peek(1)
        if after == "~":
            return self.tokens.peek(2) not in PREDICATES
        return after in self._starters

    def _unary(self) -> Expr:
        tokens = self.tokens
        if tokens.next == "~":
            span = tokens.span()
            tokens.take()
            with tokens:
                start, operand = tokens.index, self._unary()
            self._refuse_ambiguity(start, operand)
            return Operation(span, "~", (operand,))
        value = self._application()
        if tokens.next not in _POSTFIX:
            return value
        if self._at_product():
            span = tokens.span()
            tokens.take()
            value = Operation(span, "*", (value, self._factor()))
            if self._at_product():
                raise InputError("a product has two sets; add parentheses", tokens.span())
        while tokens.next in _POSTFIX and not self._at_product():
            value = Operation(tokens.span(), _POSTFIX[tokens.take()], (value,))
            if value.operator == "^-1":
                tokens.expect("-1")
        return value

    def _factor(self) -> Expr:
        span = self.tokens.span()
        if self.tokens.accept("~"):
            return Operation(span, "~", (self._application(),))
        return self._application()

    def _refuse_ambiguity(self, start: int, operand: Expr) -> None:
        """Refuse `~R * W` and `~po+`, which read two ways."""
        if self._dartagnan or not isinstance(operand, Operation):
            return
        if operand.operator in ("*", "^*", "^+", "?"):
            tokens, end = self.tokens, self.tokens.index
            tokens.seek(start)
            if tokens.next != "~":
                self._application()
            if tokens.index != end:
                raise InputError("add parentheses to show what '~' applies to", operand.span)

    def _application(self) -> Expr:
        tokens = self.tokens
        if tokens.next not in self.names:
            return self.atom()
        value: Expr = Var(tokens.span(), tokens.take())
        while tokens.next in self._starters:
            value = Operation(value.span, "apply", (value, self.atom()))
        return value

    def atom(self) -> Expr:
        tokens, span, word = self.tokens, self.tokens.span(), self.tokens.next
        if word in self.names:
            return self.variable()
        if word.startswith("'"):
            return Literal(span, self.tag(), True)
        if word not in _OPENERS:
            raise tokens.expected("an expression")
        tokens.take()
        if word in ("0", "_"):
            return Operation(span, word, ())
        if word == "{":
            with tokens:
                return Operation(span, "{}", self.enclosed(self.operators, "}"))
        if word == "(" and tokens.accept(")"):
            return Operation(span, ",", ())
        inner = self.expression()
        tokens.expect({"(": ")", "[": "]", "begin": "end"}[word])
        return Operation(span, "[]", (inner,)) if word == "[" else inner
