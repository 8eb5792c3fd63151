"""The atoms of a final condition, such as `0:r1=1`, and the places that they are about."""

from __future__ import annotations

import re

from relmodel.base.errors import InputError, RelmodelError, UnsupportedError
from relmodel.base.memos import Memo, memo
from relmodel.base.tokens import END, Tokens, integer
from relmodel.formats.litmus.initial import Initial, Syntax
from relmodel.formats.litmus.types import Type
from relmodel.program.expressions import Address, Expr, Reg, Slot, op, substitute
from relmodel.program.litmus import FAULT, Observed

_THREAD = re.compile(r"P?([0-9]{1,6})").fullmatch
is_name = re.compile(r"[A-Za-z_][\w.]*").fullmatch
_CLOSING = {"(": ")", "{": "}"}
#: What may follow an atom.
_ENDS = frozenset({"/\\", "\\/", "&&", "||", "=>", ")", ";", END})


class Atom:
    """In `expr`, a register with the label of a place stands for the value of that place."""

    def __init__(self) -> None:
        self.expr: Expr = 1
        self.text = ""
        self.places: dict[str, Observed] = {}
        #: The variables that it names, each with its token, counted from the atom's first.
        self.variables: dict[str, int] = {}


@memo(8192)
def numbered(atom: Atom, *slots: int) -> Expr:
    """Return an atom's expression, given the number of each of its places."""
    places = zip(atom.places, slots, strict=True)
    return substitute(atom.expr, {Reg(label): Slot(number) for label, number in places})


#: A batch has far fewer distinct atoms than conditions.
_known = Memo[Atom](8192)


def context_of(syntax: Syntax, initial: Initial, threads: int) -> object:
    """Return an object that tests share if the same words mean the same in their conditions."""
    return _context(syntax, threads, *initial.types.items(), *initial.lengths.items())


@memo(1024)
def _context(*_: object) -> object:
    return object()


class AtomReader:
    def __init__(self, tokens: Tokens, syntax: Syntax, initial: Initial, threads: int) -> None:
        self._tokens, self._syntax, self._initial, self._threads = tokens, syntax, initial, threads
        self._context = context_of(syntax, initial, threads)

    def comparison(self) -> Atom:
        """Read a comparison, or `fault(...)`."""
        tokens = self._tokens
        words, start = tokens.words, tokens.index
        end, depth = start, 0
        while (word := words[end]) not in _ENDS or (depth and word):
            if word in "()":
                depth += 1 if word == "(" else -1
            end += 1
        key = (self._context, *words[start:end])
        if atom := _known.get(key):
            tokens.seek(end)
            return atom
        atom = self._begin()
        atom.expr, atom.text = self._comparison()
        return _known.keep(key, atom) if tokens.index == end else atom

    def listed(self) -> Atom:
        """Read an entry of `locations`, which has places and asks nothing of them."""
        atom = self._begin()
        for place in self._whole_array() or [self._fault() or self._place()]:
            self._value_of(place)
        return atom

    def _begin(self) -> Atom:
        self._atom, self._start = Atom(), self._tokens.index
        return self._atom

    def _value_of(self, place: Observed) -> Expr:
        self._atom.places[place.label] = place
        return Reg(place.label)

    def _comparison(self) -> tuple[Expr, str]:
        tokens, word = self._tokens, self._tokens.next
        if fault := self._fault():
            return op("!=", self._value_of(fault), 0), "f" + fault.label[1:]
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
        at = tokens.index
        value, text = self._operand(None if by_order else place)
        if by_order and not isinstance(value, int | Reg):
            raise InputError(f"'{sign}' compares numbers, and {text} is none", tokens.span(at))
        left = self._value_of(place) if number is None else number
        if by_order:
            pair = (value, left) if ">" in sign else (left, value)
            return op(sign.replace(">", "<"), *pair), f"{place.label}{sign}{text}"
        if sign[0] == "=":
            return op("==", left, value), f"{place.label}={text}"
        return op("!=", left, value), f"not ({place.label}={text})"

    def _whole_array(self) -> list[Observed]:
        """Read an array's name without an index, if one is next. Logs join x{0} and x{1}."""
        tokens, lengths = self._tokens, self._initial.lengths
        if tokens.next not in lengths or tokens.peek(1) == "[":
            return []
        name = tokens.take()
        elements = (self._element(name, i) for i in range(lengths[name]))
        return [x._replace(label=f"{name}{{{i}}}") for i, x in enumerate(elements)]

    def _array_equality(self, name: str, places: list[Observed]) -> tuple[Expr, str]:
        tokens, tests, texts = self._tokens, [], []
        tokens.expect("=")
        for i, place in enumerate(places):
            tokens.expect("," if i else "{")
            value, text = self._operand(place)
            tests.append(op("==", self._value_of(place), value))
            texts.append(text)
        tokens.expect("}")
        return op("and", 1, *tests), f"{name}={{{','.join(texts)}}}"

    def _fault(self) -> Observed | None:
        """Read `fault(...)`, if it is next. A register of the thread lists those that match."""
        tokens, at = self._tokens, self._tokens.index
        if not self._syntax.fault or tokens.next not in ("fault", "Fault") or tokens.peek(1) != "(":
            return None
        tokens.take()
        try:
            thread, text = self._syntax.fault(self._enclosed()[1:-1])
        except RelmodelError as error:
            raise error.at(tokens.span(at)) from None
        if thread >= self._threads:
            raise InputError(f"there is no thread {thread}", tokens.span(at))
        return Observed(f"{FAULT}{text})", thread, f"%{FAULT}{text})")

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
        if not is_name(tokens.next):
            raise tokens.expected("a register or a location")
        return self._location()

    def _location(self) -> Observed:
        tokens, at = self._tokens, self._tokens.index
        name = tokens.take()
        text = name + self._enclosed() if tokens.next == "(" else name
        try:
            place = self._syntax.location(text) if self._syntax.location else Address(name)
        except RelmodelError as error:
            raise error.at(tokens.span(at)) from None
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
        self._atom.variables.setdefault(place.name, at - self._start)
        declared = self._initial.types.get((None, place.name), self._syntax.default_type)
        return Observed(f"[{text if place.offset else place.name}]", None, place, *declared[:2])

    def _element(self, name: str, index: int) -> Observed:
        declared = self._initial.types.get((None, name), self._syntax.default_type)
        address = Address(name, index * self._syntax.stride(declared))
        return Observed(f"{name}[{index}]", None, address, *declared[:2])

    def _operand(self, equal_to: Observed | None) -> tuple[Expr, str]:
        tokens, at = self._tokens, self._tokens.index
        if tokens.next == "[" or (tokens.peek(1) == ":" and _THREAD(tokens.next)):
            other = self._place()
            return self._value_of(other), other.label
        tokens.accept("&")
        try:
            value = self._syntax.value(self._value_text())
        except RelmodelError as error:
            raise error.at(tokens.span(at)) from None
        if value is None:
            tokens.seek(at)
            raise tokens.expected("a number or an address")
        # A label is quoted, and checked with the code. A pointer may have a tag, as in x:red.
        if isinstance(value, Address) and '"' not in value.name:
            self._atom.variables.setdefault(value.name.partition(":")[0], at - self._start)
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
