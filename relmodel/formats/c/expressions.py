"""Lowering of C expressions. The operands of one operator are not ordered, as in C."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from relmodel.base import limits
from relmodel.base.errors import InputError, UnsupportedError, suggestion
from relmodel.formats.c.code import Code, depending
from relmodel.formats.c.macros import Macro, expand
from relmodel.formats.c.parser import ASSIGNMENTS
from relmodel.formats.c.syntax import Call, Node, Operator
from relmodel.program.expressions import Address, Expr, Reg, Value, compute, op, signed
from relmodel.program.instructions import load, store

#: Lowers a call, and returns its value if it has one.
Primitive = Callable[["Expressions", Call], Expr | None]

_MOST_NODES = 200_000


@dataclass(frozen=True, eq=False)
class Dialect:
    primitives: Mapping[str, Primitive]
    macros: Mapping[str, Macro]
    #: The width of every integer; 0 for none.
    bits: int
    plain_read: tuple[str, ...] = ()
    plain_write: tuple[str, ...] = ()
    #: What to tell the user about a call of an unknown name.
    advice: str = ""

    def fitted(self, value: Value) -> Value:
        """Return a constant as a signed integer, unless that would lose bits."""
        if not self.bits or not isinstance(value, int):
            return value
        if not -1 << self.bits - 1 <= value < 1 << self.bits:
            raise UnsupportedError(f"{value} needs more than the {self.bits} bits of C's integers")
        return compute("signed", (value, self.bits))


def local_address(thread: int, name: str) -> Address:
    return Address(f"P{thread}.{name}")


class Expressions:
    def __init__(
        self, dialect: Dialect, parameters: set[str], known: set[str], cells: Mapping[str, Address]
    ) -> None:
        """`known` are the variables that are declared; those in `cells` live in memory."""
        self.code, self.dialect = Code(), dialect
        self._parameters, self._locals, self._cells = parameters, known - parameters, cells
        #: The variables whose address is taken.
        self.escaped: set[str] = set()
        #: The label of the current statement.
        self.label = ""
        #: How many macros are being expanded.
        self.depth = 0
        self._nodes = 0

    def value(self, node: Node) -> Expr:
        result = self.evaluate(node)
        if result is None:
            name = node.name if isinstance(node, Call) else "this expression"
            raise InputError(f"{name} has no value")
        return result

    def count_node(self) -> None:
        self._nodes += 1
        if self._nodes > _MOST_NODES:
            raise UnsupportedError("this thread has too much code, once its macros are expanded")

    def evaluate(self, node: Node) -> Expr | None:
        self.count_node()
        if isinstance(node, str):
            if not node.isidentifier():
                raise InputError(f"expected an expression, found '{node}'")
            return self.fetch(self.place(node))
        if isinstance(node, int):
            return self.dialect.fitted(node)
        return self._call(node) if isinstance(node, Call) else self._operator(node)

    def _check_declared(self, node: Node) -> None:
        if isinstance(node, str) and node not in self._parameters and node not in self._locals:
            hint = suggestion(node, self._parameters | self._locals)
            raise InputError(f"'{node}' is not a parameter or a variable of this thread{hint}")

    def pointer(self, node: Node) -> Expr:
        """Return a value that is about to be used as an address."""
        self._check_declared(node)
        return self.value(node)

    def place(self, node: Node) -> str | tuple[Expr]:
        """Return what can be assigned to: a register's name, or an address in a tuple."""
        match node:
            case str():
                return (self._cells[node],) if node in self._cells else node
            case Operator("*", (Operator("&", (str(name),)),)) if name in self._locals:
                # The `&expected` of a compare-exchange needs no memory.
                return self.place(name)
            case Operator("*", (pointer,)):
                return (self.pointer(pointer),)
        raise InputError("expected a variable, or a location such as *x")

    def fetch(self, place: str | tuple[Expr]) -> Expr:
        if isinstance(place, str):
            return self.code.read(place)
        result = self.code.result()
        self.code.add(load(result.name, place[0], tags=self.dialect.plain_read))
        return result

    def _put(self, place: str | tuple[Expr], value: Expr) -> Expr:
        if isinstance(place, str):
            self._locals.add(place)
            self.code.write(place, value)
            return Reg(place)
        self.code.add(store(place[0], value, tags=self.dialect.plain_write))
        return value

    def _wrapped(self, value: Expr) -> Expr:
        return signed(value, self.dialect.bits) if self.dialect.bits else value

    def arithmetic(self, sign: str, left: Expr, right: Expr) -> Expr:
        if sign in (">", ">="):
            return op(sign.replace(">", "<"), right, left)
        if sign == "&~":
            return op("&", left, op("^", right, -1))
        result = op(sign, left, right)
        return self._wrapped(result) if sign in ("+", "-", "*", "/", "<<") else result

    def _operator(self, node: Operator) -> Expr | None:
        sign, (first, *rest) = node
        if sign in ASSIGNMENTS:
            place, value = self.place(first), self.value(rest[0])
            if sign != "=":
                value = self.arithmetic(sign[:-1], self.fetch(place), value)
            return self._put(place, value)
        if sign in ("++", "--"):
            place = self.place(first)
            before = self.code.kept(self.fetch(place))
            self._put(place, self.arithmetic(sign[0], before, 1))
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
            return self.arithmetic(sign, self.value(first), self.value(rest[0]))
        if sign == "*":
            return self.fetch(self.place(node))
        if sign == "&":
            return self._address_of(first)
        operand = self.value(first)
        if sign in ("+", "-"):
            return self.arithmetic(sign, 0, operand)
        return op("==", operand, 0) if sign == "!" else op("^", operand, -1)

    def _address_of(self, node: Node) -> Expr:
        if node in self._parameters:
            raise InputError(f"the parameter {node} is an address already; drop the '&'")
        self._check_declared(node)
        return self.address(node)

    def address(self, node: Node) -> Expr:
        """Return the address of a location, or of a local variable."""
        place = self.place(node)
        if not isinstance(place, str):
            return place[0]
        self.escaped.add(place)
        return 0  # The thread is lowered again, with this variable in memory.

    def _choice(self, condition: Node, then: Node, otherwise: Node) -> Expr:
        """Evaluate one of two operands, after the condition."""
        code = self.code
        tested, result, skip, end = map(code.fresh, ("tested", "chosen", "else", "end"))
        with code.apart(), code.guarded():
            code.write(tested, self.value(condition))
            code.unless(Reg(tested), skip, end)
            code.write(result, depending(self.value(then), Reg(tested)))
            code.jump(end)
            code.label(skip)
            code.write(result, depending(self.value(otherwise), Reg(tested)))
        code.label(end)
        return code.read(result)

    @contextmanager
    def expanding(self, call: Call) -> Iterator[None]:
        if self.depth >= limits.INCLUDE_DEPTH:
            raise UnsupportedError(f"macros nest too deep; does {call.name} use itself?")
        self.depth += 1
        yield
        self.depth -= 1

    def _call(self, call: Call) -> Expr | None:
        dialect = self.dialect
        if macro := dialect.macros.get(call.name):
            if macro.expression is None:
                raise InputError(f"{call.name} is a statement, and has no value")
            with self.expanding(call):
                return self.evaluate(expand(macro.expression, macro.bind(call)))
        if primitive := dialect.primitives.get(call.name):
            return primitive(self, call)
        # The kernel's scripts take the rest of the first line for the name.
        hint = suggestion(call.name, [*dialect.macros, *dialect.primitives]).removeprefix("; ")
        lines = f"Unknown macro {call.name}", dialect.advice or hint
        raise UnsupportedError("\n  ".join(filter(None, lines)))
