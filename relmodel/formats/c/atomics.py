"""The atomic operations of C11, which OpenCL extends with scopes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from relmodel.base.errors import InputError, suggestion
from relmodel.formats.c.code import depending
from relmodel.formats.c.dartagnan import AFTER_EXPECTED
from relmodel.formats.c.expressions import Expressions, Location, Primitive
from relmodel.formats.c.kernel import Operations, in_order
from relmodel.formats.c.macros import arguments
from relmodel.formats.c.syntax import Call, Node, Operator
from relmodel.formats.c.types import Typed
from relmodel.program.architecture import event_set
from relmodel.program.expressions import Expr, Reg, op
from relmodel.program.instructions import Assign, Assume, Either, Emit, fence, load, store, update

ORDERS = {
    "memory_order_relaxed": "RLX",
    "memory_order_consume": "CON",
    "memory_order_acquire": "ACQ",
    "memory_order_release": "REL",
    "memory_order_acq_rel": "ACQ_REL",
    "memory_order_seq_cst": "SC",
}
ORDER_NAMES = {
    **{tag: event_set(f"events with {name}") for name, tag in ORDERS.items()},
    "A": event_set("atomic accesses in the sense of C11"),
}
_READ_HALF = {"REL": "RLX", "ACQ_REL": "ACQ"}
_WRITE_HALF = {"CON": "RLX", "ACQ": "RLX", "ACQ_REL": "REL"}
_FETCH = {"add": "+", "sub": "-", "and": "&", "or": "|", "xor": "^", "min": "min", "max": "max"}


def constant(node: Node, table: Mapping[str, str], what: str) -> str:
    """Return the tag for a named constant, such as a memory order."""
    if isinstance(node, str) and node in table:
        return table[node]
    hint = suggestion(node, table) if isinstance(node, str) else ""
    raise InputError(f"expected {what}{hint or ': ' + ', '.join(table)}")


def halves(whole: Emit) -> tuple[Emit, Emit]:
    """Return an update as a read and a write, each with its part of the memory order."""
    read_tags = frozenset(_READ_HALF.get(tag, tag) for tag in whole.tags - {"W"})
    write_tags = frozenset(_WRITE_HALF.get(tag, tag) for tag in whole.tags - {"R"})
    return (
        whole._replace(tags=read_tags, value=None),
        whole._replace(tags=write_tags, reads=False, result=None),
    )


@dataclass(frozen=True)
class Atomics:
    #: Whether an update is a read and a write, rather than one event.
    split: bool = False
    #: Whether a compare-and-swap is tagged for IMM: its read is in RMW even if it fails.
    marks_swaps: bool = False
    #: The tag of each scope that a last argument may name, and the tags without one.
    scopes: Mapping[str, str] | None = None
    default_scope: tuple[str, ...] = ()

    def primitives(self) -> dict[str, Primitive]:
        table: dict[str, Primitive] = {
            "atomic_load": self._load,
            "atomic_store": self._store,
            "atomic_exchange": partial(self._modify, None),
            "atomic_compare_exchange_strong": partial(self._compare_exchange, True),
            "atomic_compare_exchange_weak": partial(self._compare_exchange, False),
            **{f"atomic_fetch_{name}": partial(self._modify, x) for name, x in _FETCH.items()},
        }
        return {
            **table,
            **{f"{name}_explicit": primitive for name, primitive in table.items()},
            "atomic_thread_fence": _fence,
        }

    def _parts(
        self, call: Call, count: int, orders: int = 1
    ) -> tuple[tuple[Node, ...], list[str], tuple[str, ...]]:
        """Return the operands, the memory orders, and the tags that all its accesses have."""
        scope = self.default_scope
        if not call.name.endswith("_explicit"):
            return arguments(call, count), ["SC"] * orders, ("A", *scope)
        if self.scopes and len(call.arguments) == count + orders + 1:
            scope = (constant(call.arguments[-1], self.scopes, "a memory scope"),)
            call = call._replace(arguments=call.arguments[:-1])
        given = arguments(call, count + orders)
        tags = [constant(node, ORDERS, "a memory order") for node in given[count:]]
        return given[:count], tags, ("A", *scope)

    def _load(self, lowering: Expressions, call: Call) -> Typed:
        (target,), (order,), tags = self._parts(call, 1)
        location, result = lowering.pointed_to(target), lowering.code.result()
        lowering.code.add(load(result.name, location.address, tags=(order, *tags)))
        return lowering.loaded(location, result)

    def _store(self, lowering: Expressions, call: Call) -> None:
        (target, value), (order,), tags = self._parts(call, 2)
        location = lowering.pointed_to(target)
        new = lowering.value_for(location, value)
        lowering.code.add(store(location.address, new, tags=(order, *tags)))

    def _update(
        self, old: Reg, address: Expr, new: Expr, order: str, tags: tuple[str, ...]
    ) -> Operations:
        whole = update(old.name, address, new, tags=(order, "RMW", *tags))
        return halves(whole) if self.split else (whole,)

    def _modify(self, sign: str | None, lowering: Expressions, call: Call) -> Typed:
        (target, value), (order,), tags = self._parts(call, 2)
        location = lowering.pointed_to(target)
        new, read = lowering.value_for(location, value), lowering.code.result()
        old = lowering.loaded(location, read)
        if sign:
            new = lowering.modified(sign, old, Typed(new, location.type)).expr
        lowering.code.add(*in_order(*self._update(read, location.address, new, order, tags)))
        if self.split:
            lowering.code.sequence()
        return old

    def _compare_exchange(self, strong: bool, lowering: Expressions, call: Call) -> Typed:
        (target, pointer, value), (success, failure), tags = self._parts(call, 3, 2)
        code, converted = lowering.code, lowering.arithmetic.converted
        location = lowering.pointed_to(target)
        new = lowering.value_for(location, value)
        place = lowering.place(Operator("*", (pointer,)))
        if isinstance(place, str):
            lowering.variables.assign(place, location.type)
        expected = lowering.fetch(place)
        code.sequence()
        read, result = code.result(), code.result()
        old = lowering.loaded(location, read)
        equal = op("==", old.expr, converted(expected, location.type))
        seen = converted(old, expected.type)
        if self.marks_swaps:
            tags += ("RMW", AFTER_EXPECTED) if isinstance(place, Location) else ("RMW",)
        succeeds = (
            *in_order(*self._update(read, location.address, new, success, tags)),
            Assume(equal),
            Assign(result.name, depending(1, read)),
        )
        fails = in_order(
            load(read.name, location.address, tags=(failure, *tags)),
            Assume(op("not", equal) if strong else 1, for_ever=op("not", equal)),
            store(place.address, seen, tags=lowering.dialect.plain_write)
            if isinstance(place, Location)
            else Assign(place, seen),
            Assign(result.name, 0),
        )
        code.add(Either((succeeds, fails)))
        code.sequence()
        return Typed(result)


def _fence(lowering: Expressions, call: Call) -> None:
    (order,) = arguments(call, 1)
    lowering.code.add(fence(constant(order, ORDERS, "a memory order")))
