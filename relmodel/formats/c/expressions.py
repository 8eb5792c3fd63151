"""Lowering of C expressions. The operands of one operator are not ordered, as in C."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from relmodel.base import limits
from relmodel.base.errors import InputError, UnsupportedError, suggestion
from relmodel.formats.c.code import Code, depending
from relmodel.formats.c.macros import Macro, expand
from relmodel.formats.c.parser import ASSIGNMENTS
from relmodel.formats.c.syntax import Call, Cast, Node, Numeral, Operator
from relmodel.formats.c.types import Arithmetic, CType, Pointer, Typed, common, mixed_sizes, pointee
from relmodel.formats.c.variables import Variables
from relmodel.program.expressions import Address, Expr, Reg
from relmodel.program.instructions import load, store

T = TypeVar("T")
R = TypeVar("R")
#: Lowers a call, and returns its value if it has one.
Primitive = Callable[["Expressions", Call], Typed | None]

#: Macros that each call another twice double at each level. This many take about a second.
_MOST_NODES = 200_000


@dataclass(frozen=True, eq=False)
class Dialect:
    primitives: Mapping[str, Primitive]
    macros: Mapping[str, Macro]
    arithmetic: Arithmetic
    plain_read: tuple[str, ...] = ()
    plain_write: tuple[str, ...] = ()
    #: What to tell the user about a call of an unknown name.
    advice: str = ""


class Location(NamedTuple):
    """An object in memory, with the type that an access takes it to have."""

    address: Expr
    type: CType


def local_address(thread: int, name: str) -> Address:
    return Address(f"P{thread}.{name}")


def _operand(sign: str, node: Node) -> Node | None:
    """Return what a unary operator is applied to, if that is what a node does."""
    if isinstance(node, Operator) and node.sign == sign and len(node.operands) == 1:
        return node.operands[0]
    return None


def _check_size(value: Typed) -> None:
    if isinstance(value.type, Pointer) and value.type.resized:
        raise UnsupportedError("mixed-size accesses: this pointer is cast to another size")


class Expressions:
    def __init__(self, dialect: Dialect, variables: Variables, thread: int) -> None:
        self.code, self.dialect, self.variables = Code(), dialect, variables
        self.arithmetic, self._thread = dialect.arithmetic, thread
        #: The label of the current statement.
        self.label = ""
        #: How many macros are being expanded.
        self.depth = 0
        self._nodes = 0

    def value(self, node: Node) -> Typed:
        result = self.evaluate(node)
        if result is None:
            name = node.name if isinstance(node, Call) else "this expression"
            raise InputError(f"{name} has no value")
        return result

    def value_for(self, location: Location, node: Node) -> Expr:
        """Return a value as an assignment to a location would convert it."""
        return self.arithmetic.converted(self.value(node), location.type)

    def loaded(self, location: Location, register: Reg) -> Typed:
        """Return what an event has read. It may have been written through another type."""
        return self.arithmetic.wrapped(register, location.type)

    def modified(self, sign: str, old: Typed, operand: Typed) -> Typed:
        """Return the new value of an object, after `+=` or the like."""
        result = self.arithmetic.binary(sign, old, operand)
        return Typed(self.arithmetic.converted(result, old.type), old.type)

    def count_node(self) -> None:
        self._nodes += 1
        if self._nodes > _MOST_NODES:
            raise UnsupportedError("this thread has too much code, once its macros are expanded")

    def evaluate(self, node: Node) -> Typed | None:
        self.count_node()
        if isinstance(node, str):
            if not node.isidentifier():
                raise InputError(f"expected an expression, found '{node}'")
            return self.fetch(self.place(node))
        if isinstance(node, int):
            return Typed(node)
        if isinstance(node, Numeral):
            return Typed(*node)
        if isinstance(node, Cast):
            return self._cast(self.value(node.operand), node.type)
        return self._call(node) if isinstance(node, Call) else self._operator(node)

    def _cast(self, value: Typed, target: CType) -> Typed:
        if isinstance(value.type, Pointer) and isinstance(target, Pointer):
            resized = value.type.resized or mixed_sizes(value.type.target, target.target)
            target = target._replace(resized=resized)
        return Typed(self.arithmetic.converted(value, target), target)

    def pointed_to(self, node: Node) -> Location:
        """Return the object that a value points to."""
        if isinstance(node, str):
            self.variables.check(node)
        pointer = self.value(node)
        _check_size(pointer)
        return Location(pointer.expr, pointee(pointer.type))

    def place(self, node: Node) -> str | Location:
        """Return what can be assigned to: a register's name, or an object in memory."""
        if isinstance(node, str):
            return self.location(node) if node in self.variables.escaped else node
        if (pointer := _operand("*", node)) is None:
            raise InputError("expected a variable, or a location such as *x")
        if (name := _operand("&", pointer)) in self.variables.locals:
            # The `&expected` of a compare-exchange needs no memory.
            return self.place(str(name))
        return self.pointed_to(pointer)

    def location(self, node: Node) -> Location:
        """Return an object in memory. A local variable is moved there."""
        place = node if isinstance(node, str) else self.place(node)
        if not isinstance(place, str):
            return place
        self.variables.escape(place)
        return Location(local_address(self._thread, place), self.variables.type_of(place))

    def fetch(self, place: str | Location) -> Typed:
        if isinstance(place, str):
            return Typed(self.code.read(place), self.variables.type_of(place))
        result = self.code.result()
        self.code.add(load(result.name, place.address, tags=self.dialect.plain_read))
        return self.loaded(place, result)

    def _put(self, place: str | Location, value: Typed) -> Typed:
        if isinstance(place, str):
            _check_size(value)
            target = self.variables.assign(place, value.type)
            self.code.write(place, self.arithmetic.converted(value, target))
            return Typed(Reg(place), target)
        stored = self.arithmetic.converted(value, place.type)
        self.code.add(store(place.address, stored, tags=self.dialect.plain_write))
        return Typed(stored, place.type)

    def _operator(self, node: Operator) -> Typed | None:
        sign, (first, *rest) = node
        if sign in ASSIGNMENTS:
            place, value = self.place(first), self.value(rest[0])
            if sign != "=":
                value = self.arithmetic.binary(sign[:-1], self.fetch(place), value)
            if first in self.variables.escaped:
                self.variables.assign(str(first), value.type)
                place = self.location(first)
            return self._put(place, value)
        if sign in ("++", "--"):
            place = self.place(first)
            current = self.fetch(place)
            before = Typed(self.code.kept(current.expr), current.type)
            self._put(place, self.arithmetic.binary(sign[0], before, Typed(1)))
            return before
        if sign == ",":
            self.evaluate(first)
            self.code.sequence()
            return self.evaluate(rest[0])
        if sign == "?":
            return self._choice(first, *rest)
        if sign in ("&&", "||"):
            truth = Operator("!=", (rest[0], 0))
            return self._choice(first, truth, 0) if sign == "&&" else self._choice(first, 1, truth)
        if rest:
            return self.arithmetic.binary(sign, self.value(first), self.value(rest[0]))
        if sign == "*":
            return self.fetch(self.place(node))
        if sign == "&":
            return self._address_of(first)
        return self.arithmetic.unary(sign, self.value(first))

    def _address_of(self, node: Node) -> Typed:
        if node in self.variables.parameters:
            raise InputError(f"the parameter {node} is an address already; drop the '&'")
        if isinstance(node, str):
            self.variables.check(node)
        address, target = self.location(node)
        return Typed(address, Pointer(target))

    def _choice(self, condition: Node, then: Node, otherwise: Node) -> Typed:
        """Evaluate one of two operands, after the condition."""
        code = self.code
        tested, result, skip, end = map(code.fresh, ("tested", "chosen", "else", "end"))
        with code.apart(), code.guarded():
            code.write(tested, self.value(condition).expr)
            code.unless(Reg(tested), skip, end)
            first = self.value(then)
            code.write(result, depending(first.expr, Reg(tested)))
            code.jump(end)
            code.label(skip)
            second = self.value(otherwise)
            code.write(result, depending(second.expr, Reg(tested)))
        code.label(end)
        chosen, target = code.read(result), common(first.type, second.type)
        if first.type == second.type:
            return Typed(chosen, target)
        return self.arithmetic.wrapped(chosen, target)

    def expanded(self, call: Call, lower: Callable[[T], R], body: T) -> R:
        """Lower the body of a macro that is called."""
        if self.depth >= limits.INCLUDE_DEPTH:
            raise UnsupportedError(f"macros nest too deep; does {call.name} use itself?")
        self.depth += 1
        result = lower(body)
        self.depth -= 1
        return result

    def _call(self, call: Call) -> Typed | None:
        dialect = self.dialect
        if macro := dialect.macros.get(call.name):
            if macro.expression is None:
                raise InputError(f"{call.name} is a statement, and has no value")
            return self.expanded(call, self.evaluate, expand(macro.expression, macro.bind(call)))
        if primitive := dialect.primitives.get(call.name):
            return primitive(self, call)
        # The kernel's scripts take the rest of the first line for the name.
        hint = suggestion(call.name, [*dialect.macros, *dialect.primitives]).removeprefix("; ")
        lines = f"Unknown macro {call.name}", dialect.advice or hint
        raise UnsupportedError("\n  ".join(filter(None, lines)))
