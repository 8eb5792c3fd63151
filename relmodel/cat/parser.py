"""Parsing of cat and bell files."""

from __future__ import annotations

from relmodel.algebra.plan import Predicate, Role
from relmodel.base.errors import InputError
from relmodel.base.limits import deep_recursion
from relmodel.base.memos import memo
from relmodel.base.source import Source, Span
from relmodel.cat import syntax
from relmodel.cat.expression_parser import PREDICATES, ExpressionParser

_ROLES = {role.value: role for role in (Role.FLAG, Role.UNDEFINED, Role.ASSERTION)}


@memo(256)
def parse(source: Source, dartagnan: bool = False) -> syntax.File:
    with deep_recursion():
        return _Parser(source, dartagnan).file()


def parse_define(text: str, dartagnan: bool = False) -> syntax.Binding:
    """Parse `NAME = EXPR`, or `NAME(PARAMETERS) = EXPR`, given in place of a definition."""
    parser = ExpressionParser(Source("--define", text), dartagnan)
    parser.tokens.accept("let")
    with deep_recursion():
        binding = parser.binding()
    if parser.tokens.next:
        raise parser.tokens.expected("the end of the definition")
    if not isinstance(binding.pattern, str):
        raise InputError("expected one name before '='", binding.span)
    return binding


def parse_expression(source: Source, dartagnan: bool = False) -> syntax.Expr:
    parser = ExpressionParser(source, dartagnan)
    with deep_recursion():
        expr = parser.expression()
    if parser.tokens.next:
        raise parser.tokens.expected("the end of the expression")
    return expr


class _Parser(ExpressionParser):
    def file(self) -> syntax.File:
        tokens = self.tokens
        words: list[str] = []
        while len(words) < 2 and tokens.next in self.names:
            words.append(tokens.take())
        if len(words) < 2 and tokens.next.startswith('"'):
            words.append(self.string())
        catdep = tokens.accept("catdep")
        body = self._block()
        if tokens.next:
            raise tokens.expected("a statement")
        return syntax.File(" ".join(words), catdep, body)

    def _block(self) -> syntax.Block:
        statements = []
        with self.tokens:
            while self.tokens.next not in ("", "end", "else", "||"):
                statements.append(self._statement())
        return tuple(statements)

    def _body(self, opener: str) -> syntax.Block:
        self.tokens.expect(opener)
        body = self._block()
        self.tokens.expect("end")
        return body

    def _label(self) -> str | None:
        return self.name() if self.tokens.accept("as") else None

    def _statement(self) -> syntax.Statement:
        tokens, span, word = self.tokens, self.tokens.span(), self.tokens.next
        if word == "let":
            let = self.let()
            # `when` only lets herd7 stop iterating early; its check is then the next statement.
            if not (let.recursive and tokens.accept("when")):
                tokens.accept("in")
            return let
        if word in _ROLES or word in PREDICATES or word == "~":
            return self._test(span)
        tokens.take()
        match word:
            case "include":
                return syntax.Include(span, self.string())
            case "show" | "unshow" | "debug":
                return syntax.Show(span, self.separated(self.operators), word, self._label())
            case "procedure":
                recursive = tokens.accept("rec")
                name, parameter = self.name(), self.pattern()
                return syntax.Procedure(span, name, parameter, self._body("="), recursive)
            case "call":
                return syntax.Call(span, self.variable(), self.atom(), self._label())
            case "forall":
                name = self.name()
                tokens.expect("in")
                return syntax.Forall(span, name, self.expression(), self._body("do"))
            case "with":
                name = self.name()
                tokens.expect("from")
                return syntax.With(span, name, self.expression())
            case "if":
                condition, then = self.variants(), self._block()
                otherwise = self._block() if tokens.accept("else") else ()
                tokens.expect("end")
                return syntax.If(span, condition, then, otherwise)
            case "match":
                subject = self.expression()
                tokens.expect("with")
                return syntax.Match(span, subject, self.tag_cases(self._block))
            case "enum":
                name = self.name()
                tokens.expect("=")
                tokens.accept("||")
                return syntax.Enum(span, name, self.separated(self.tag, "||"))
            case "instructions" | "default":
                kind = self.name()
                tokens.expect("[")
                annotations = self.enclosed(self.operators, "]")
                return syntax.Instructions(span, kind, annotations, word == "default")
        tokens.seek(tokens.index - 1)
        raise tokens.expected("a statement")

    def _test(self, span: Span) -> syntax.Test:
        tokens = self.tokens
        role = _ROLES[tokens.take()] if tokens.next in _ROLES else Role.AXIOM
        negated = tokens.accept("~")
        if tokens.next not in PREDICATES:
            raise tokens.expected("'acyclic', 'irreflexive' or 'empty'")
        predicate = Predicate(tokens.take())
        test = syntax.Test(span, role, predicate, negated, self.expression(), self._label())
        tokens.accept("in")
        if role is Role.FLAG and test.name is None:
            raise InputError("a flag needs a name: add 'as NAME'", span)
        return test
