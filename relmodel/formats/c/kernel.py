"""The primitives in which the Linux kernel's macros are written (herd/CSem.ml)."""

from __future__ import annotations

import zlib
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from relmodel.base.errors import InputError
from relmodel.formats.c.code import depending
from relmodel.formats.c.expressions import Expressions, Location, Primitive
from relmodel.formats.c.macros import arguments
from relmodel.formats.c.syntax import Call, Node
from relmodel.formats.c.types import Typed
from relmodel.program.expressions import Expr, Reg, op
from relmodel.program.instructions import (
    Assign,
    Assume,
    Either,
    Emit,
    Link,
    Operation,
    event,
    fence,
    load,
    store,
)

Operations = tuple[Operation, ...]
_ONCE = ("once",)


def in_order(*steps: Operation) -> Operations:
    """Order the events among some operations of one instruction."""
    ordered: list[Operation] = []
    events = 0
    for step in steps:
        if isinstance(step, Emit):
            ordered.append(step._replace(name=str(events)))
            if events:
                ordered.append(Link("iico_ctrl", str(events - 1), str(events)))
            events += 1
        else:
            ordered.append(step)
    return tuple(ordered)


@dataclass(frozen=True)
class Kernel:
    #: Before variant lkmmv2, the fences around an update were events of their own.
    explicit_fences: bool
    #: The annotations that the bell file has, if that is known.
    declared: Collection[str] | None
    #: Whether a spinlock is a variable that is read and written, as in Dartagnan's model.
    locks_in_memory: bool = False

    def primitives(self) -> dict[str, Primitive]:
        table: dict[str, Primitive] = {
            "__load": self._load,
            "__store": self._store,
            "__fence": self._fence,
            "__srcu": self._srcu,
            "__xchg": self._exchange,
            "__cmpxchg": self._compare_exchange,
            "__atomic_op": self._modify,
            "__atomic_op_return": self._modify,
            "__atomic_fetch_op": self._modify,
            "__atomic_add_unless": self._add_unless,
            "__lock": _lock,
            "__unlock": partial(lock_event, ("UL",)),
            "__trylock": partial(_probe, (None, "LF")),
            "__islocked": partial(_probe, ("RL", "RU")),
        }
        if self.locks_in_memory:
            table |= _LOCKS_IN_MEMORY
        if self.explicit_fences and (self.declared or self.locks_in_memory):
            # herd7 had this one built in, so older macro files lack it.
            table["atomic_add_unless"] = self._add_unless
        return table

    def _tags(self, annotations: tuple[str, ...], *more: str) -> tuple[str, ...]:
        for name in annotations:
            if self.declared is not None and name not in self.declared:
                hint = "; is -variant lkmmv2 missing?" if self.explicit_fences else ""
                raise InputError(f"the bell file has no tag '{name}{hint}")
        return (*[f"'{name}" for name in annotations], "annot", *more)

    def _load(self, lowering: Expressions, call: Call) -> Typed:
        location = _location(lowering, *arguments(call, 1))
        code, address, result = lowering.code, location.address, lowering.code.result()
        if call.annotations in (("deref",), ("lderef",)):
            read = load(result.name, address, tags=self._tags(_ONCE))
            code.add(*in_order(read, fence(*self._tags(("rb_dep",)))))
            code.sequence()
        else:
            code.add(load(result.name, address, tags=self._tags(call.annotations)))
        return lowering.loaded(location, result)

    def _store(self, lowering: Expressions, call: Call) -> None:
        target, value = arguments(call, 2)
        tags, location = self._tags(call.annotations), _location(lowering, target)
        lowering.code.add(store(location.address, lowering.value_for(location, value), tags=tags))

    def _fence(self, lowering: Expressions, call: Call) -> None:
        arguments(call, 0)
        lowering.code.add(fence(*self._tags(call.annotations)))

    def _srcu(self, lowering: Expressions, call: Call) -> Typed:
        """Before Linux 6.4, a lock and its unlock were such events too, matched by a cookie."""
        target, *cookie = arguments(call, 2 if len(call.arguments) > 1 else 1)
        emit = event(self._tags(call.annotations), lowering.pointed_to(target).address)
        value = lowering.value(cookie[0]).expr if cookie else 0
        if call.annotations == ("srcu-lock",):
            value = zlib.crc32(lowering.code.fresh("cookie").encode()) >> 8
        lowering.code.add(emit._replace(keys=(("value", value),)))
        return Typed(value)

    def _read(self, call: Call, result: Reg, address: Expr, *, fails: bool = False) -> Emit:
        names = call.annotations
        if self.explicit_fences and call.name == "__atomic_op":
            names = ("noreturn",)
        elif self.explicit_fences and (fails or names != ("acquire",)):
            names = _ONCE
        return load(result.name, address, tags=self._tags(names, "RMW"))

    def _update(self, call: Call, old: Reg, address: Expr, new: Expr, *when: Expr) -> Operations:
        names = call.annotations
        if self.explicit_fences and names != ("release",):
            names = _ONCE
        write = store(address, new, tags=self._tags(names, "RMW"))
        around = [fence(*self._tags(("mb",)))] if self._is_fenced(call) else []
        read = self._read(call, old, address)
        return in_order(*around, read, *map(Assume, when), write, *around)

    def _is_fenced(self, call: Call) -> bool:
        full = call.annotations == ("mb",) or call.name.endswith("add_unless")
        return self.explicit_fences and full

    def _add(self, lowering: Expressions, call: Call, *ways: Operations) -> None:
        fenced, code = self._is_fenced(call), lowering.code
        if fenced:
            code.sequence()
        code.add(*(ways[0] if len(ways) == 1 else [Either(ways)]))
        if fenced:
            code.sequence()

    def _exchange(self, lowering: Expressions, call: Call) -> Typed:
        target, value = arguments(call, 2)
        location = lowering.pointed_to(target)
        new, read = lowering.value_for(location, value), lowering.code.result()
        self._add(lowering, call, self._update(call, read, location.address, new))
        return lowering.loaded(location, read)

    def _modify(self, lowering: Expressions, call: Call) -> Typed:
        target, sign, value = arguments(call, 3)
        if sign not in ("+", "-", "&", "|", "^", "&~"):
            raise InputError(f"the second argument of {call.name} is one of + - & | ^ &~")
        location, operand = lowering.pointed_to(target), lowering.value(value)
        read = lowering.code.result()
        old = lowering.loaded(location, read)
        new = lowering.modified(str(sign), old, operand)
        self._add(lowering, call, self._update(call, read, location.address, new.expr))
        if call.name == "__atomic_fetch_op":
            return Typed(depending(old.expr, operand.expr), old.type)
        return new

    def _conditional(
        self, lowering: Expressions, call: Call, old: Reg, address: Expr, new: Expr, succeeds: Expr
    ) -> None:
        failure = self._read(call, old, address, fails=True), Assume(op("not", succeeds))
        self._add(lowering, call, self._update(call, old, address, new, succeeds), failure)

    def _compare_exchange(self, lowering: Expressions, call: Call) -> Typed:
        target, *values = arguments(call, 3)
        location = lowering.pointed_to(target)
        expected, new = (lowering.value_for(location, value) for value in values)
        read = lowering.code.result()
        old = lowering.loaded(location, read)
        self._conditional(lowering, call, read, location.address, new, op("==", old.expr, expected))
        return old

    def _add_unless(self, lowering: Expressions, call: Call) -> Typed:
        target, *values = arguments(call, 3)
        location = lowering.pointed_to(target)
        step, unless = (lowering.value_for(location, value) for value in values)
        read = lowering.code.result()
        old = lowering.loaded(location, read)
        new, succeeds = (
            lowering.modified("+", old, Typed(step, old.type)),
            op("!=", old.expr, unless),
        )
        self._conditional(lowering, call, read, location.address, new.expr, succeeds)
        return Typed(succeeds)


def _location(lowering: Expressions, node: Node) -> Location:
    if isinstance(node, str):
        raise InputError(f"expected a location such as *{node}, found the variable {node}")
    return lowering.location(node)


def _lock_address(lowering: Expressions, call: Call) -> Expr:
    return lowering.pointed_to(*arguments(call, 1)).address


def _acquire(address: Expr) -> Operations:
    return in_order(event(("LK", "LKR"), address), event(("LK", "LKW"), address))


def _lock(lowering: Expressions, call: Call) -> None:
    lowering.code.add(*_acquire(_lock_address(lowering, call)))


def lock_event(tags: tuple[str, ...], lowering: Expressions, call: Call) -> None:
    lowering.code.add(event(tags, _lock_address(lowering, call)))


def _probe(outcomes: tuple[str | None, str], lowering: Expressions, call: Call) -> Typed:
    """Look at a lock. The events that give 1 and 0 have these tags; None takes the lock.

    As in herd7, a dependency starts at such an event only once its result is in a variable.
    """
    code, address = lowering.code, _lock_address(lowering, call)
    result, dependency = code.deferred()
    ways = []
    for value, tag in zip((1, 0), outcomes, strict=True):
        if tag:
            events: Operations = (event((tag,), address)._replace(result=dependency.name),)
        else:
            events = (*_acquire(address), Assign(dependency.name, 0))
        ways.append((*events, Assign(result.name, value)))
    code.add(Either(tuple(ways)))
    code.sequence()
    return Typed(result)


def _take(address: Expr, old: Reg) -> Operations:
    read = load(old.name, address, tags=("'ACQUIRE", "RMW", "LKR"))
    return in_order(read, Assume(op("not", old)), store(address, 1, tags=("'ONCE", "RMW", "LKW")))


def _look(address: Expr, old: Reg, tag: str, is_held: bool) -> Operations:
    return load(old.name, address, tags=("'ONCE", tag)), Assume(op("==", old, int(is_held)))


def _lock_in_memory(lowering: Expressions, call: Call) -> None:
    lowering.code.add(*_take(_lock_address(lowering, call), lowering.code.result()))


def _unlock_in_memory(lowering: Expressions, call: Call) -> None:
    lowering.code.add(store(_lock_address(lowering, call), 0, tags=("'RELEASE", "UL")))


def _probe_in_memory(takes: bool, lowering: Expressions, call: Call) -> Typed:
    address, old = _lock_address(lowering, call), lowering.code.result()
    free = _take(address, old) if takes else _look(address, old, "RU", is_held=False)
    lowering.code.add(Either((free, _look(address, old, "LF" if takes else "RL", is_held=True))))
    lowering.code.sequence()
    return Typed(op("not", old) if takes else old)


_LOCKS_IN_MEMORY: dict[str, Primitive] = {
    "__lock": _lock_in_memory,
    "__unlock": _unlock_in_memory,
    "__trylock": partial(_probe_in_memory, True),
    "__islocked": partial(_probe_in_memory, False),
}
