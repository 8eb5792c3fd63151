"""The variables of one thread, and their types."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from relmodel.base.errors import InputError, suggestion
from relmodel.formats.c.types import CType, Pointer
from relmodel.formats.litmus.types import INT


class Variables:
    """Some facts show only after the code that they bear on, which is then lowered again."""

    def __init__(
        self, parameters: Mapping[str, Pointer], known: Iterable[str], given: Mapping[str, CType]
    ) -> None:
        """`known` may be used before they are set; `given` are the initial state's types."""
        self.parameters = parameters
        self.locals = set(known) - set(parameters)
        #: The type that each variable has at this point of the code.
        self.types: dict[str, CType] = {**given, **parameters}
        #: Every type that the code declares each local with, in order.
        self.declarations: dict[str, list[CType]] = {}
        #: The locals whose address is taken, and which therefore live in memory.
        self.escaped: set[str] = set()
        #: Whether the code so far was lowered on facts that have changed since.
        self.stale = False
        self._stated = set(self.types)

    def restart(self) -> None:
        self.types |= {name: types[0] for name, types in self.declarations.items()}
        self.types |= self.parameters
        self.stale = False

    def check(self, name: str) -> None:
        if name not in self.parameters and name not in self.locals:
            hint = suggestion(name, {*self.parameters, *self.locals})
            raise InputError(f"'{name}' is not a parameter or a variable of this thread{hint}")

    def declare(self, name: str, declared: CType) -> None:
        self.types[name] = declared
        self.declarations.setdefault(name, []).append(declared)
        self._stated.add(name)

    def escape(self, name: str) -> None:
        self.stale |= name not in self.escaped
        self.escaped.add(name)

    def type_of(self, name: str) -> CType:
        return self.types.setdefault(name, INT)

    def assign(self, name: str, value: CType) -> CType:
        """Return the type of a variable that is being assigned a value of some type."""
        self.locals.add(name)
        if name not in self._stated:
            before = self.types.get(name)
            self.types[name] = _widened(before or INT, value)
            self.stale |= before not in (None, self.types[name])
        return self.types[name]


def _widened(local: CType, value: CType) -> CType:
    """A local with no declaration is an `int`, unless that would lose some of a value."""
    if isinstance(local, Pointer):
        return Pointer(None) if isinstance(value, Pointer) and value != local else local
    return value if isinstance(value, Pointer) or value.bits > local.bits else local
