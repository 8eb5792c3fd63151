"""Values, and the expressions that compute them.

Integers are unbounded here: a format states its widths with `signed` and `unsigned`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from relmodel.base.limits import INTEGER_BITS
from relmodel.base.memos import memo


class Address(NamedTuple):
    name: str
    offset: int = 0

    def __str__(self) -> str:
        return f"{self.name}{self.offset:+}" if self.offset else self.name


class Invalid(str):
    """The result of an operation that has none. It is an error only in an allowed execution."""

    __slots__ = ()


class Free(str):
    """A value that nothing in the execution determines."""

    __slots__ = ()


class Record(str):
    """A constant with parts, such as a page-table descriptor. Equal ones have equal text."""

    def combined(self, name: str, number: int) -> Value | None:  # noqa: ARG002
        """Return the result of a binary operator, if the record gives it a meaning."""
        return None


class Marks(str):
    """Tags and keys that an event gets from a value. Equal ones have equal text."""

    tags: frozenset[str] = frozenset()
    keys: tuple[tuple[str, str], ...] = ()


def marks(text: str, tags: Iterable[str], keys: Iterable[tuple[str, str]] = ()) -> Marks:
    found = Marks(text)
    found.tags, found.keys = frozenset(tags), tuple(keys)
    return found


class Function(str):
    """The first operand of the operator `call`."""

    apply: Callable[..., Value]


#: A plain string is a constant that can only be copied and compared.
Value = int | Address | str


class Reg(NamedTuple):
    """A register. One whose name starts with % is a temporary of one instruction."""

    name: str


class Slot(NamedTuple):
    """A value known later: what event `number` reads, or a condition's observed value."""

    number: int


class Apply:
    """An operator on expressions. Build one with `op`, which shares equal ones."""

    __slots__ = ("args", "name")

    def __init__(self, name: str, args: tuple[Expr, ...]) -> None:
        self.name, self.args = name, args

    def __reduce__(self) -> tuple[Callable[..., Expr], tuple[object, ...]]:
        return op, (self.name, *self.args)

    def __repr__(self) -> str:
        return f"{self.name}{self.args}"


Expr = Value | Reg | Slot | Apply
SYMBOLIC = frozenset({Reg, Slot, Apply})
LONGEST_SHIFT = 256
#: The offset of an address is a signed integer of this width.
OFFSET_BITS = 64


def _signed(value: int, bits: int) -> int:
    half = 1 << (bits - 1)
    return ((value + half) & (2 * half - 1)) - half


def _divide(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _shift_left(value: int, count: int) -> int:
    if count > LONGEST_SHIFT:
        raise ValueError
    return value << count


_ON_INTEGERS: dict[str, Callable[..., int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": lambda a, b: a - b * _divide(a, b),
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": _shift_left,
    ">>": operator.rshift,
    "<": operator.lt,
    "<=": operator.le,
    "min": min,
    "max": max,
    "signed": _signed,
    "unsigned": lambda value, bits: value & ((1 << bits) - 1),
}
_ON_ANY_VALUE: dict[str, Callable[..., Value]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "not": lambda a: a == 0,
    "and": lambda *args: 0 not in args,
    "or": lambda *args: any(arg != 0 for arg in args),
    "if": lambda condition, a, b: a if condition != 0 else b,
}
_ON_NUMBERS: dict[str, Callable[..., Any]] = {**_ON_ANY_VALUE, **_ON_INTEGERS}
_SAME_OPERANDS = {"-": 0, "^": 0, "!=": 0, "<": 0, "==": 1, "<=": 1}
CASTS = ("signed", "unsigned")


def compute(name: str, args: tuple[Value, ...]) -> Value:
    """Apply an operator to values."""
    for arg in args:
        if type(arg) is not int:
            return _compute_with_addresses(name, args)
    try:
        result = int(_ON_NUMBERS[name](*args))
    except (ZeroDivisionError, ValueError):
        return Invalid(f"{args[0]} {name} {args[1]} is undefined")
    if result.bit_length() > INTEGER_BITS:
        return Invalid(f"a value grows past {INTEGER_BITS} bits")
    return result


def _compute_with_addresses(name: str, args: tuple[Value, ...]) -> Value:
    for arg in args[:1] if name == "if" else args:
        if isinstance(arg, Invalid):
            return arg
    if name in _ON_ANY_VALUE:
        result = _ON_ANY_VALUE[name](*args)
        return int(result) if isinstance(result, bool) else result
    if type(args[0]) is Function:
        return args[0].apply(*args[1:])
    a, b = args
    if name in CASTS:
        return a  # Tests keep pointers in 32-bit locations, and herd7 lets them.
    if name == "+" and isinstance(b, Address):
        a, b = b, a
    if isinstance(a, Address) and isinstance(b, int) and name in ("+", "-"):
        return Address(a.name, _signed(_ON_INTEGERS[name](a.offset, b), OFFSET_BITS))
    if isinstance(a, Address) and isinstance(b, Address) and a.name == b.name:
        if name in ("-", "<", "<="):
            return compute(name, (a.offset, b.offset))
    if (simple := _identity(name, a, b)) is not None:
        return simple  # type: ignore[return-value]  # an operand or a number, so a value
    if isinstance(a, Record) and isinstance(b, int) and (both := a.combined(name, b)) is not None:
        return both
    return Invalid(f"cannot compute {a} {name} {b}")


def _identity(name: str, a: Expr, b: Expr) -> Expr | None:
    """Return the result of a binary operator, where it follows without knowing the operands."""
    if a == b:
        return a if name in ("&", "|", "min", "max") else _SAME_OPERANDS.get(name)
    if name in ("&", "*") and 0 in (a, b):
        return 0
    if b == 0 and name in ("+", "-", "|", "^", "<<", ">>"):
        return a
    if a == 0 and name in ("+", "|", "^"):
        return b
    return a if (name, b) in (("*", 1), ("&", -1)) else None


@memo(1 << 16, typed=True)
def _shared(name: str, *args: Expr) -> Apply:
    return Apply(name, args)


def op(name: str, *args: Expr) -> Expr:
    """Build an expression that keeps every register: `r ^ r` still depends on r."""
    if SYMBOLIC.isdisjoint(map(type, args)):
        return compute(name, args)  # type: ignore[arg-type]  # no operand is symbolic
    return _shared(name, *args)


def fold(name: str, *args: Expr) -> Expr:
    """Build an expression for its value alone, as simple as it can be."""
    if SYMBOLIC.isdisjoint(map(type, args)):
        return compute(name, args)  # type: ignore[arg-type]  # no operand is symbolic
    first = args[0]
    if name == "if":
        if type(first) is int or args[1] == args[2]:
            return args[1] if first != 0 else args[2]
    elif name in CASTS:
        while type(first) is Apply and first.name in CASTS and first.args[1] >= args[1]:  # type: ignore[operator]
            first = first.args[0]
        if type(first) is Apply and first.name == name:
            return first
        return _shared(name, first, args[1])
    elif name == "not" and type(first) is Apply and first.name in ("==", "!="):
        return _shared("==" if first.name == "!=" else "!=", *first.args)
    elif len(args) == 2 and (simple := _identity(name, first, args[1])) is not None:
        return simple
    return _shared(name, *args)


@memo(1 << 12)
def _function(function: Callable[..., Value], bound: tuple[Hashable, ...]) -> Function:
    found = Function(f"{function.__module__}.{function.__name__}{bound}")
    found.apply = partial(function, *bound)
    return found


def call(function: Callable[..., Value], *args: Expr, bound: tuple[Hashable, ...] = ()) -> Expr:
    """Apply a format's own function to `bound` and the values of `args`.

    It is also given values that no execution has, so it should raise nothing.
    """
    return op("call", _function(function, bound), *args)


def signed(value: Expr, bits: int) -> Expr:
    return op("signed", value, bits)


def unsigned(value: Expr, bits: int) -> Expr:
    return op("unsigned", value, bits)


def subexpressions(expr: Expr) -> Iterator[Expr]:
    """Yield each distinct part of an expression."""
    stack, seen = [expr], set()
    while stack:
        part = stack.pop()
        if part not in seen:
            seen.add(part)
            yield part
            if type(part) is Apply:
                stack += reversed(part.args)


@memo(1 << 14)
def slots_in(expr: Expr) -> tuple[Slot, ...]:
    if type(expr) is Apply:
        return tuple(dict.fromkeys(slot for arg in expr.args for slot in slots_in(arg)))
    return (expr,) if type(expr) is Slot else ()


def substitute(expr: Expr, known: dict[Expr, Expr]) -> Expr:
    """Replace the parts that `known` gives, and fold. Results are added to `known`."""
    result = known.get(expr)
    if result is None:
        if type(expr) is not Apply:
            return expr
        args = []
        for arg in expr.args:
            args.append(substitute(arg, known) if type(arg) is Apply else known.get(arg, arg))
        result = known[expr] = fold(expr.name, *args)
    return result


def conjuncts(expr: Expr) -> list[Expr]:
    if type(expr) is Apply and expr.name == "and":
        return [part for arg in expr.args for part in conjuncts(arg)]
    return [expr]
