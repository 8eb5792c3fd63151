"""A program's expressions as gates, which give just what `compute` gives.

Integers are unbounded there, so a word grows to hold every result, and only a cast cuts it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import combinations
from typing import NamedTuple

from relmodel.base.limits import INTEGER_BITS
from relmodel.program.expressions import (
    LONGEST_SHIFT,
    OFFSET_BITS,
    SYMBOLIC,
    Address,
    Apply,
    Expr,
    Invalid,
    Record,
    Value,
    compute,
)
from relmodel.sat.circuit import FALSE, TRUE, Circuit, Clause, TooLargeError

#: An integer in two's complement, lowest bit first. The last bit is the sign, and repeats for ever.
Bits = tuple[int, ...]
#: What a value that is no integer starts from: the address of a variable, or a plain string.
Base = Address | str

#: Each gate takes a few hundred bytes, here and in the solver.
_MOST_GATES = 1_000_000


class Word(NamedTuple):
    """A value as literals. If one of the bases holds, the bits are the offset from it."""

    bits: Bits
    bases: Mapping[Base, int] = {}
    #: Whether the value is `Invalid`. The rest then means nothing.
    undefined: int = FALSE

    def matching(self, value: Value) -> list[int]:
        """Return literals that all hold just where a defined word has this value."""
        other = constant(value)
        pairs = [*zip(*_aligned(self.bits, other.bits), strict=True), *_base_pairs(self, other)]
        return [ours if theirs == TRUE else -ours for ours, theirs in pairs]

    def value(self, solution: set[int]) -> Value:
        """Return the value in a solution, of a word whose literals can be trusted there."""
        number = sum(1 << i for i, bit in enumerate(self.bits) if bit in solution)
        number -= (self.bits[-1] in solution) << len(self.bits)
        base = next((base for base, holds in self.bases.items() if holds in solution), number)
        return Address(base.name, number) if isinstance(base, Address) else base


def base_of(value: Address | str) -> Base:
    return Address(value.name) if isinstance(value, Address) else value


def constant(value: Value) -> Word:
    if isinstance(value, Invalid):
        return Word((FALSE,), undefined=TRUE)
    if isinstance(value, int):
        return Word(tuple(TRUE if value >> i & 1 else FALSE for i in range(value.bit_length() + 1)))
    offset = value.offset if isinstance(value, Address) else 0
    return Word(constant(offset).bits, {base_of(value): TRUE})


def _extended(bits: Bits, width: int) -> Bits:
    return (bits + bits[-1:] * (width - len(bits)))[:width]


def _aligned(a: Bits, b: Bits, spare: int = 0) -> tuple[Bits, Bits]:
    width = max(len(a), len(b)) + spare
    return _extended(a, width), _extended(b, width)


def _trimmed(bits: Sequence[int]) -> Bits:
    width = len(bits)
    while width > 1 and bits[width - 1] == bits[width - 2]:
        width -= 1
    return tuple(bits[:width])


def _base_pairs(a: Word, b: Word) -> list[tuple[int, int]]:
    return [(a.bases.get(x, FALSE), b.bases.get(x, FALSE)) for x in {**a.bases, **b.bases}]


def _flag(literal: int) -> Bits:
    return literal, FALSE


class Arithmetic:
    """Exact arithmetic on integers. It raises TooLargeError rather than build a huge circuit."""

    def __init__(self, circuit: Circuit) -> None:
        self._circuit, self.both, self.either = circuit, circuit.and_, circuit.or_

    def differ(self, a: int, b: int) -> int:
        return self.either(self.both(a, -b), self.both(-a, b))

    def pick(self, condition: int, a: int, b: int) -> int:
        return a if a == b else self.either(self.both(condition, a), self.both(-condition, b))

    def bitwise(self, gate: Callable[[int, int], int], a: Bits, b: Bits) -> Bits:
        return _trimmed(list(map(gate, *_aligned(a, b))))

    def choose(self, condition: int, a: Bits, b: Bits) -> Bits:
        return self.bitwise(lambda x, y: self.pick(condition, x, y), a, b)

    def add(self, a: Bits, b: Bits, carry: int = FALSE) -> Bits:
        self._circuit.deadline.check()
        if self._circuit.variables > _MOST_GATES:
            raise TooLargeError
        total = []
        for x, y in zip(*_aligned(a, b, spare=1), strict=True):
            odd = self.differ(x, y)
            total.append(self.differ(odd, carry))
            carry = self.either(self.both(x, y), self.both(odd, carry))
        return _trimmed(total)

    def subtract(self, a: Bits, b: Bits) -> Bits:
        return self.add(a, tuple(-x for x in b), TRUE)

    def less(self, a: Bits, b: Bits) -> int:
        return self.subtract(a, b)[-1]

    def negate_if(self, condition: int, a: Bits) -> Bits:
        return self.add(tuple(self.differ(x, condition) for x in a), (FALSE,), condition)

    def multiply(self, a: Bits, b: Bits) -> Bits:
        # A constant factor needs a row only for each bit that it has set.
        if {*a} <= {TRUE, FALSE}:
            a, b = b, a
        low: list[int] = []
        high: Bits = (FALSE,)
        for i, bit in enumerate(b, 1):
            row = tuple(self.both(x, bit) for x in a)
            # The sign has a negative weight.
            high = self.subtract(high, row) if i == len(b) else self.add(high, row)
            low.append(high[0])
            high = high[1:] or high
        return _trimmed([*low, *high])

    def divide(self, a: Bits, b: Bits) -> tuple[Bits, Bits]:
        """Return the quotient, rounded towards zero, and the remainder."""
        dividend, divisor = (_extended(self.negate_if(x[-1], x), len(x)) for x in (a, b))
        quotient: Bits = (FALSE,)
        rest: Bits = (FALSE,)
        for bit in reversed(dividend):
            rest = (bit, *rest)
            reduced = self.subtract(rest, (*divisor, FALSE))
            quotient = (-reduced[-1], *quotient)
            rest = _trimmed([*_extended(self.choose(reduced[-1], rest, reduced), len(b)), FALSE])
        return self.negate_if(self.differ(a[-1], b[-1]), quotient), self.negate_if(a[-1], rest)

    def shift_left(self, a: Bits, count: Bits) -> Bits:
        for i, bit in enumerate(count[:-1][: LONGEST_SHIFT.bit_length()]):
            a = self.choose(bit, (FALSE,) * (1 << i) + a, a)
        return a

    def shift_right(self, a: Bits, count: Bits) -> Bits:
        for i, bit in enumerate(count[:-1]):
            a = self.choose(bit, a[min(1 << i, len(a) - 1) :], a)
        return a


class Blaster:
    """Turns expressions over unknowns into words."""

    def __init__(self, circuit: Circuit) -> None:
        self._circuit, self._on = circuit, Arithmetic(circuit)
        self._words: dict[Expr, Word] = {}
        #: These say that each unknown is some value.
        self.clauses: list[Clause] = []

    def unknown(self, leaf: Expr, width: int, bases: Sequence[Base] = ()) -> Word:
        """Let a register or a slot be any signed integer of a width, or start from a base."""
        fresh = self._circuit.fresh
        bits, picks = tuple(fresh(width).tolist()), fresh(len(bases)).tolist()
        word = self._words[leaf] = Word(bits, dict(zip(bases, picks, strict=True)))
        self.clauses += ([-a, -b] for a, b in combinations(picks, 2))
        for base, pick in word.bases.items():
            if isinstance(base, Address):
                for high in bits[OFFSET_BITS - 1 : -1]:
                    self.clauses += ([-pick, high, -bits[-1]], [-pick, -high, bits[-1]])
            else:
                self.clauses += ([-pick, -bit] for bit in bits)
        return word

    def bind(self, leaf: Expr, word: Word) -> None:
        self._words[leaf] = word

    def word(self, expr: Expr) -> Word:
        if type(expr) not in SYMBOLIC:
            return constant(expr)  # type: ignore[arg-type]  # not symbolic
        if type(expr) is Apply and expr not in self._words:
            self._circuit.deadline.check()
            word = self._words[expr] = self._apply(expr)
            if len(word.bits) > INTEGER_BITS:
                raise TooLargeError
        return self._words[expr]

    def holds(self, expr: Expr) -> int:
        """Return a literal that says that an expression is defined, and not 0."""
        word = self.word(expr)
        return self._on.both(self.truth(word), -word.undefined)

    def every(self, literals: Iterable[int]) -> int:
        return reduce(self._on.both, literals, TRUE)

    def some(self, literals: Iterable[int]) -> int:
        return reduce(self._on.either, literals, FALSE)

    def truth(self, word: Word) -> int:
        return self.some([*word.bits, *word.bases.values()])

    def equal(self, a: Word, b: Word) -> int:
        pairs = [*zip(*_aligned(a.bits, b.bits), strict=True), *_base_pairs(a, b)]
        return -self.some(self._on.differ(x, y) for x, y in pairs)

    def choose(self, condition: int, a: Word, b: Word) -> Word:
        pick, names = self._on.pick, {**a.bases, **b.bases}
        bases = {
            x: pick(condition, *pair) for x, pair in zip(names, _base_pairs(a, b), strict=True)
        }
        bits = self._on.choose(condition, a.bits, b.bits)
        return Word(bits, bases, pick(condition, a.undefined, b.undefined))

    def _apply(self, expr: Apply) -> Word:
        name, args = expr.name, [self.word(arg) for arg in expr.args]
        match name:
            case "if":
                result, args = self.choose(self.truth(args[0]), *args[1:]), args[:1]
            case "not":
                result = Word(_flag(-self.truth(args[0])))
            case "and" | "or":
                gate = self.every if name == "and" else self.some
                result = Word(_flag(gate(map(self.truth, args))))
            case "==" | "!=":
                result = Word(_flag(self.equal(*args) * (1 if name == "==" else -1)))
            case "signed" | "unsigned":
                width = expr.args[1]
                assert isinstance(width, int)
                bits = _extended(args[0].bits, width) + (FALSE,) * (name == "unsigned")
                based = self.some(args[0].bases.values())
                result = self.choose(based, args[0], Word(_trimmed(bits)))
            case "call":
                raise TooLargeError
            case _:
                result = self._binary(name, *args)
        return result._replace(undefined=self.some(x.undefined for x in (result, *args)))

    def _binary(self, name: str, a: Word, b: Word) -> Word:
        number = self._on_integers(name, a.bits, b.bits)
        if not a.bases and not b.bases:
            return number
        if any(isinstance(base, Record) for base in a.bases):
            raise TooLargeError
        result = constant(Invalid())
        for conditions, word in self._cases(name, a, b, number):
            result = self.choose(self.every(conditions), word, result)
        return result

    def _on_integers(self, name: str, a: Bits, b: Bits) -> Word:
        on, undefined = self._on, FALSE
        match name:
            case "+" | "-" | "*":
                bits = {"+": on.add, "-": on.subtract, "*": on.multiply}[name](a, b)
            case "&" | "|" | "^":
                bits = on.bitwise({"&": on.both, "|": on.either, "^": on.differ}[name], a, b)
            case "/" | "%":
                bits, undefined = on.divide(a, b)[name == "%"], -self.some(b)
            case "<<":
                too_far = on.less(constant(LONGEST_SHIFT).bits, b)
                bits, undefined = on.shift_left(a, b), on.either(b[-1], too_far)
            case ">>":
                bits, undefined = on.shift_right(a, b), b[-1]
            case "<" | "<=":
                bits = _flag(on.less(a, b) if name == "<" else -on.less(b, a))
            case "min" | "max":
                bits = on.choose(on.less(a, b) if name == "min" else on.less(b, a), a, b)
            case _:
                raise AssertionError(f"no gates for the operator {name}")
        return Word(bits, undefined=undefined)

    def _cases(self, name: str, a: Word, b: Word, number: Word) -> Iterator[tuple[list[int], Word]]:
        """Yield where an operator is defined and its result there, given that on the bits alone."""
        a_based, b_based = (self.some(x.bases.values()) for x in (a, b))
        yield [-a_based, -b_based], number
        a_points, b_points = (
            self.some(x for base, x in word.bases.items() if isinstance(base, Address))
            for word in (a, b)
        )
        offset = _extended(number.bits, OFFSET_BITS)
        if name in ("+", "-"):
            yield [a_points, -b_based], Word(offset, a.bases)
        if name == "+":
            yield [-a_based, b_points], Word(offset, b.bases)
        if name in ("-", "<", "<="):
            yield [a_points, self.some(self._on.both(*x) for x in _base_pairs(a, b))], number
        # What is left are identities such as x * 1, which `compute` shows on a plain string.
        probes: list[tuple[Value, Value, list[int]]] = [("a", "a", [a_based, self.equal(a, b)])]
        for small in (0, 1, -1):
            probes.append(("a", small, [a_based, *b.matching(small)]))
            probes.append((small, "b", [b_based, *a.matching(small)]))
        for first, second, conditions in probes:
            result = compute(name, (first, second))
            if not isinstance(result, Invalid):
                yield conditions, a if result == "a" else b if result == "b" else constant(result)
