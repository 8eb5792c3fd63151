"""The end of a .litmus file: `locations`, `filter` and the condition."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from relmodel.base.errors import InputError, RelmodelError, UnsupportedError, suggestion
from relmodel.base.memos import Memo
from relmodel.base.tokens import END, Tokens, integer
from relmodel.formats.litmus.frame import Frame
from relmodel.formats.litmus.initial import Initial, Syntax
from relmodel.formats.litmus.types import Type, read_type
from relmodel.program.expressions import Address, Expr, Slot, op, substitute
from relmodel.program.litmus import FAULT, Condition, Observed, Quantifier

_TOKEN = re.compile(r'\w+:"[^"]*"|-?[\w%$][\w.]*|/\\|\\/|=>|[=!<>]=|<>|&&|\|\||\S', re.ASCII)
_THREAD = re.compile(r"P?([0-9]{1,6})").fullmatch
_NAME = re.compile(r"[A-Za-z_][\w.]*").fullmatch
_CLOSING = {"(": ")", "{": "}"}
#: A part is printed in parentheses if it ranks below what it is in.
_IMPLIES, _OR, _AND, _ATOM = range(4)


class Final(NamedTuple):
    observed: list[Observed]
    shown: int
    condition: Condition
    filter: Expr


class _Formula(NamedTuple):
    expr: Expr
    text: str
    binding: int = _ATOM


_TRUE = _Formula(1, "true")
#: The operator of each rank, and its spellings.
_CONNECTIVES = {_OR: ("or", "\\/", "||"), _AND: ("and", "/\\", "&&")}


def _join(binding: int, parts: list[_Formula]) -> _Formula:
    if len(parts) == 1:
        return parts[0]
    name, sign, _ = _CONNECTIVES[binding]
    texts = [part.text if part.binding >= binding else f"({part.text})" for part in parts]
    return _Formula(op(name, *[part.expr for part in parts]), f" {sign} ".join(texts), binding)


#: Batches repeat their conditions. Each is kept with the variables that it names.
_parsed = Memo[tuple[Final, dict[str, int]]](4096)


def read_final(
    frame: Frame,
    syntax: Syntax,
    initial: Initial,
    threads: int,
    variables: Callable[[], Sequence[str]],
) -> Final:
    """`variables` lists the test's variables; it is called only for a name that looks wrong."""
    declarations = (*initial.types.items(), *initial.lengths.items())
    key = (frame.text[frame.final], syntax, threads, declarations)
    if not (parsed := _parsed.get(key)):
        parser = _Parser(frame, syntax, initial, threads)
        parsed = _parsed.keep(key, (parser.final(), parser.mentioned))
    final, mentioned = parsed
    for name, token in mentioned.items():
        if Address(name) not in initial.memory and name not in (known := variables()):
            span = Tokens(frame.source, _TOKEN, frame.text, frame.final.start).span(token)
            raise InputError(f"the test has no location '{name}'{suggestion(name, known)}", span)
    return final


def _order(syntax: Syntax, observed: Observed) -> tuple[object, ...]:
    """herd7 lists registers by thread and rank, then variables by name, then elements."""
    if observed.label.startswith(FAULT):
        return 3, observed.label
    if observed.thread is None:
        return 1 + (observed.label[-1] == "]" and observed.label[0] != "["), observed.place
    return 0, observed.thread, syntax.rank(str(observed.place))


class _Parser:
    def __init__(
        self,
        frame: Frame,
        syntax: Syntax,
        initial: Initial,
        threads: int,
    ) -> None:
        self._tokens = Tokens(frame.source, _TOKEN, frame.text, frame.final.start)
        self._syntax, self._initial, self._threads = syntax, initial, threads
        #: The first token that names each variable.
        self.mentioned: dict[str, int] = {}
        self._slots: dict[Observed, Slot] = {}
        self._shown: dict[Observed, None] = {}
        self._showing = True

    def final(self) -> Final:
        tokens = self._tokens
        keep: Expr = 1
        while tokens.next in ("locations", "filter"):
            if tokens.take() == "locations":
                self._locations()
            else:
                self._showing = False
                keep = (
                    self._proposition().expr
                    if keep == 1
                    else op("and", keep, self._proposition().expr)
                )
                self._showing = True
            tokens.accept(";")
        quantifier, formula = Quantifier.FORALL, _TRUE
        if tokens.accept("Observed") or tokens.accept("observed"):
            quantifier, formula = Quantifier.EXISTS, self._listed_states()
        elif tokens.next:
            old_style = tokens.accept("final")
            quantifier = Quantifier.EXISTS if old_style else self._quantifier()
            formula = self._proposition() if tokens.next else formula
            tokens.accept(";")
            if tokens.accept("locations"):
                self._locations()
            # An old test goes on to list what each of several machines should do.
            if tokens.next and not (old_style and tokens.next == "with"):
                raise tokens.expected("the end of the test")
        observed = list(
            {**dict.fromkeys(sorted(self._shown, key=partial(_order, self._syntax))), **self._slots}
        )
        moved: dict[Expr, Expr] = {self._slots[x]: Slot(i) for i, x in enumerate(observed)}
        text = f"{quantifier.value} ({formula.text})"
        condition = Condition(quantifier, substitute(formula.expr, moved), text)
        return Final(observed, len(self._shown), condition, substitute(keep, moved))

    def _quantifier(self) -> Quantifier:
        tokens = self._tokens
        if tokens.accept("forall"):
            return Quantifier.FORALL
        negated = tokens.accept("~") or tokens.accept("not")
        if not tokens.accept("exists"):
            raise tokens.expected("'exists', '~exists' or 'forall'")
        return Quantifier.NOT_EXISTS if negated else Quantifier.EXISTS

    def _listed_states(self) -> _Formula:
        """Read `x=1; y=0; and x=0; y=1;`, which asks for any of those states."""
        tokens, states = self._tokens, list[_Formula]()
        while not states or tokens.accept("and"):
            facts = []
            while tokens.next not in ("and", END):
                facts.append(self._atom())
                if tokens.next not in ("and", END):
                    tokens.expect(";")
            states.append(_join(_AND, facts or [_TRUE]))
        return _join(_OR, states)

    def _locations(self) -> None:
        tokens = self._tokens
        tokens.expect("[")
        while not tokens.accept("]"):
            for place in self._whole_array() or [self._fault() or self._place()]:
                self._slot(place)
            if _NAME(tokens.next) and (declared := read_type([tokens.next])):
                if declared[:2] != (place.bits, place.signed):
                    message = "a type in 'locations'; declare it in the initial state"
                    raise UnsupportedError(message, tokens.span())
                tokens.take()
            tokens.accept("*")
            if tokens.next != "]" and not tokens.accept(","):
                tokens.expect(";")

    def _whole_array(self) -> list[Observed]:
        """Read an array's name without an index, if one is next. Logs join x{0} and x{1}."""
        tokens, lengths = self._tokens, self._initial.lengths
        if tokens.next not in lengths or tokens.peek(1) == "[":
            return []
        name = tokens.take()
        elements = (self._element(name, i) for i in range(lengths[name]))
        return [x._replace(label=f"{name}{{{i}}}") for i, x in enumerate(elements)]

    def _array_equality(self, name: str, places: list[Observed]) -> _Formula:
        tokens, tests, texts = self._tokens, [], []
        tokens.expect("=")
        for i, place in enumerate(places):
            tokens.expect("," if i else "{")
            value, text = self._operand(place)
            tests.append(op("==", self._slot(place), value))
            texts.append(text)
        tokens.expect("}")
        return _Formula(op("and", 1, *tests), f"{name}={{{','.join(texts)}}}")

    def _slot(self, observed: Observed) -> Slot:
        if self._showing:
            self._shown[observed] = None
        return self._slots.setdefault(observed, Slot(len(self._slots)))

    def _fault(self) -> Observed | None:
        """Read `fault(...)`, if it is next. A register of the thread lists those that match."""
        tokens, at = self._tokens, self._tokens.index
        if not self._syntax.fault or tokens.next not in ("fault", "Fault") or tokens.peek(1) != "(":
            return None
        tokens.take()
        with self._errors_at(at):
            thread, text = self._syntax.fault(self._enclosed()[1:-1])
            if thread >= self._threads:
                raise InputError(f"there is no thread {thread}")
        return Observed(f"{FAULT}{text})", thread, f"%{FAULT}{text})")

    @contextmanager
    def _errors_at(self, token: int) -> Iterator[None]:
        try:
            yield
        except RelmodelError as error:
            raise error.at(self._tokens.span(token)) from None

    def _enclosed(self) -> str:
        """Return the text up to the end of a bracket that opens here."""
        tokens, closing = self._tokens, _CLOSING[self._tokens.next]
        text = tokens.take()
        with tokens:
            while tokens.next not in (closing, END):
                text += self._enclosed() if tokens.next in _CLOSING else tokens.take()
        tokens.expect(closing)
        return text + closing

    def _place(self) -> Observed:
        tokens, at = self._tokens, self._tokens.index
        if tokens.peek(1) == ":" and (match := _THREAD(tokens.next)):
            thread, word = int(match[1]), tokens.peek(2)
            if thread >= self._threads:
                raise InputError(f"there is no thread {thread}", tokens.span())
            register = self._syntax.register(word) if word else None
            if register is None:
                raise InputError(f"'{word}' is not a register", tokens.span(at + 2))
            tokens.seek(at + 3)
            declared = self._initial.types.get((thread, register), self._syntax.default_type)
            return Observed(f"{thread}:{register}", thread, register, *declared[:2])
        if tokens.accept("["):
            with tokens:
                inner = self._place()
            tokens.expect("]")
            return inner
        if not _NAME(tokens.next):
            raise tokens.expected("a register or a location")
        name = tokens.take()
        text = name + self._enclosed() if tokens.next == "(" else name
        with self._errors_at(at):
            place = self._syntax.location(text) if self._syntax.location else Address(name)
        if place is None or (text != name and not self._syntax.location):
            raise UnsupportedError(f"'{name}(...)' in a condition", tokens.span(at))
        if name in self._initial.lengths:
            tokens.expect("[")
            index = integer(tokens.next)
            if index is None or not 0 <= index < self._initial.lengths[name]:
                raise tokens.expected(f"an index of {name}")
            tokens.take()
            tokens.expect("]")
            return self._element(name, index)
        self.mentioned.setdefault(place.name, at)
        declared = self._initial.types.get((None, place.name), self._syntax.default_type)
        return Observed(f"[{text if place.offset else place.name}]", None, place, *declared[:2])

    def _element(self, name: str, index: int) -> Observed:
        declared = self._initial.types.get((None, name), self._syntax.default_type)
        address = Address(name, index * self._syntax.stride(declared))
        return Observed(f"{name}[{index}]", None, address, *declared[:2])

    def _proposition(self) -> _Formula:
        with self._tokens:
            return self._joined(_OR)

    def _implication(self) -> _Formula:
        """In herd7, => binds tighter than /\\, and groups to the right."""
        premise = self._atom()
        if not self._tokens.accept("=>"):
            return premise
        with self._tokens:
            conclusion = self._implication()
        first = premise.text if premise.binding == _ATOM else f"({premise.text})"
        second = (
            conclusion.text if conclusion.binding in (_ATOM, _IMPLIES) else f"({conclusion.text})"
        )
        expr = op("or", op("not", premise.expr), conclusion.expr)
        return _Formula(expr, f"{first} => {second}", _IMPLIES)

    def _joined(self, binding: int) -> _Formula:
        parts = []
        while True:
            parts.append(self._joined(_AND) if binding == _OR else self._implication())
            if self._tokens.next not in _CONNECTIVES[binding][1:]:
                return _join(binding, parts)
            self._tokens.take()

    def _atom(self) -> _Formula:
        tokens, word = self._tokens, self._tokens.next
        if word in ("~", "not", "!"):
            tokens.take()
            with tokens:
                inner = self._atom()
            return _Formula(op("not", inner.expr), f"not ({inner.text})")
        if tokens.accept("("):
            inner = self._proposition()
            tokens.expect(")")
            return inner
        if word in ("true", "false"):
            return _Formula(int(tokens.take() == "true"), word)
        if fault := self._fault():
            return _Formula(op("!=", self._slot(fault), 0), "f" + fault.label[1:])
        if places := self._whole_array():
            return self._array_equality(word, places)
        # Dartagnan's tests may have a number on the left, and compare by order.
        number = None if tokens.peek(1) == ":" else integer(word)
        place = self._place() if number is None else Observed(tokens.take(), None, word)
        sign = tokens.next
        if sign not in ("=", "==", "!=", "<>", "<", "<=", ">", ">="):
            raise tokens.expected("'='")
        tokens.take()
        by_order = sign in ("<", "<=", ">", ">=")
        value, text = self._operand(None if by_order else place)
        left = self._slot(place) if number is None else number
        if by_order:
            pair = (value, left) if ">" in sign else (left, value)
            return _Formula(op(sign.replace(">", "<"), *pair), f"{place.label}{sign}{text}")
        equal = _Formula(op("==", left, value), f"{place.label}={text}")
        return equal if sign[0] == "=" else _Formula(op("not", equal.expr), f"not ({equal.text})")

    def _operand(self, equal_to: Observed | None) -> tuple[Expr, str]:
        tokens, at = self._tokens, self._tokens.index
        if tokens.next == "[" or (tokens.peek(1) == ":" and _THREAD(tokens.next)):
            other = self._place()
            return self._slot(other), other.label
        tokens.accept("&")
        with self._errors_at(at):
            value = self._syntax.value(self._value_text())
        if value is None:
            tokens.seek(at)
            raise tokens.expected("a number or an address")
        # A label is quoted, and checked with the code. A pointer may have a tag, as in x:red.
        if isinstance(value, Address) and '"' not in value.name:
            self.mentioned.setdefault(value.name.partition(":")[0], at)
        if equal_to is None:
            return value, str(value)
        if self._syntax.completed and isinstance(equal_to.place, Address):
            value = self._syntax.completed(equal_to.place, value)
        return self._syntax.equal_value(Type(equal_to.bits, equal_to.signed), value), str(value)

    def _value_text(self) -> str:
        """Take a number, an address, or such as `x:red`, `PTE(x)`, `(af:0)` or `{1,2}`."""
        tokens = self._tokens
        text = "" if tokens.next in (":", *_CLOSING) else tokens.take()
        if tokens.accept(":"):
            text += ":" if tokens.next in _CLOSING else ":" + tokens.take()
        if tokens.next in _CLOSING:
            text += self._enclosed()
        return f"{text}+{tokens.take()}" if tokens.accept("+") else text
