"""A program's variables and allocations: their sizes, their first values and their names."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from relmodel.formats.ssa.llvm.debug import Debug
from relmodel.formats.ssa.llvm.ir import Module
from relmodel.formats.ssa.operands import UNSET, Partial, scalars
from relmodel.formats.ssa.programs.code import Cells
from relmodel.formats.ssa.programs.footprint import Footprint
from relmodel.formats.ssa.programs.unset import Unset
from relmodel.program.expressions import Address, Expr, Value, signed

#: Any pointers that are not null will do, as only the functions that print take them.
_STREAMS = {"stdout": 1, "stderr": 2}


class Storage(Enum):
    STATIC = auto()
    CONSTANT = auto()
    HEAP = auto()
    #: A local variable whose address has gone where another thread may find it.
    STACK = auto()
    #: Any other local variable. It makes no events.
    PRIVATE = auto()


@dataclass
class Object:
    label: str
    size: int
    storage: Storage
    #: Its type in the debug information.
    type: str = ""
    #: What it holds as the threads start. Bytes that are left out are 0, or else have no value.
    initial: Cells = field(default_factory=dict)
    is_zeroed: bool = True
    #: Where it is allocated in the module.
    site: int = -1


def read(
    cells: Cells, offset: int, size: int, gap: Callable[[int, int], Expr], unset: Unset
) -> Expr:
    """Return the value of some bytes. `gap` gives those that no cell has, by offset and size."""
    if (exact := cells.get((offset, size))) is not None:
        return exact
    parts, end = [], offset + size
    for start, length in sorted(_overlapping(cells, offset, end)):
        low, high = max(start, offset), min(start + length, end)
        if offset < low:
            parts.append((gap(offset, low - offset), low - offset))
        parts.append((unset.part(cells[start, length], low - start, high - low), high - low))
        offset = high
    if offset < end:
        parts.append((gap(offset, end - offset), end - offset))
    return unset.joined(parts)


def written(cells: Cells, offset: int, size: int, new: Expr, unset: Unset) -> Cells:
    """Return a copy of some cells after a write."""
    cells, end = dict(cells), offset + size
    if (offset, size) not in cells:
        for start, length in _overlapping(cells, offset, end):
            old = cells.pop((start, length))
            for low, high in ((start, offset), (end, start + length)):
                if low < high:
                    cells[low, high - low] = unset.part(old, low - start, high - low)
    cells[offset, size] = new
    return cells


def _overlapping(cells: Cells, offset: int, end: int) -> list[tuple[int, int]]:
    return [(start, size) for start, size in cells if start < end and offset < start + size]


class Objects:
    """`earlier` has the allocations of past passes, for those of threads that are still to come."""

    def __init__(self, module: Module, debug: Debug, earlier: dict[str, Object]) -> None:
        self._earlier = earlier
        self._module, self._debug = module, debug
        self._known: dict[str, Object] = {}
        #: The bytes in each, or -1 once it has ended. A name that the module lacks has none.
        self.extents: dict[str, int] = {}

    def add(self, name: str, new: Object) -> Address:
        self._known[name], self.extents[name] = new, new.size
        self._earlier[name] = replace(new, initial={})
        return Address(name)

    def end(self, name: str) -> None:
        self.extents[name] = -1

    def has_ended(self, name: str) -> bool:
        """Whether main has ended it while alone. A later end is an event."""
        return self.extents.get(name) == -1

    def own(self, name: str, size: int, label: str = "") -> Address:
        """Return a variable that the library keeps for itself."""
        if name not in self._known:
            self.add(name, Object(label or name, size, Storage.STATIC))
        return Address(name)

    def get(self, name: str) -> Object | None:
        """A thread's copy of a variable has the variable's name, `@` and the thread."""
        if name not in self._known and (found := self._module.variable(name.partition("@")[0])):
            type_, value = found.initial
            node = self._debug.field(found.debug, "var")
            label = self._debug.field(node, "name") or name
            storage = Storage.CONSTANT if found.is_constant else Storage.STATIC
            values = zip(type_.leaves(), scalars(found.initial), strict=False) if value != 0 else ()
            cells = {place: x for place, x in values if x != 0}
            self.add(
                name, Object(label, type_.size, storage, self._debug.field(node, "type"), cells)
            )
            for pointer in cells.values():
                if isinstance(pointer, Address):
                    self.get(pointer.name)
        elif name not in self._known and name in _STREAMS:
            self.add(name, Object(name, 8, Storage.CONSTANT, initial={(0, 8): _STREAMS[name]}))
        return self._known.get(name) or self._earlier.get(name)

    def __getitem__(self, name: str) -> Object:
        return self._known.get(name) or self._earlier[name]

    def items(self) -> list[tuple[str, Object]]:
        return list(self._known.items())

    def first_value(self, address: Address, size: int) -> Expr:
        own = self[address.name]
        blank = 0 if own.is_zeroed else UNSET
        return read(own.initial, address.offset, size, lambda *_: blank, Unset())

    def may_lack(self, address: Address, size: int, facts: Footprint) -> bool:
        """Whether a read of some shared bytes may give a value with unset bits.

        If not, a write that leaves no value writes 0, and its tag tells that reading it is a fault.
        """
        first = self.first_value(address, size)
        if isinstance(first, Partial) and first != UNSET:
            return True
        return any(
            x.moves_unset and (x.writes or first == UNSET) for x in facts.uses(address, size)
        )

    def first_written(self, address: Address, size: int, facts: Footprint) -> Expr:
        """Return the value of the event by which some shared bytes start."""
        first = self.first_value(address, size)
        return 0 if first == UNSET and not self.may_lack(address, size, facts) else first

    def text(self, pointer: Expr) -> str:
        """Return the string that a pointer leads to, if it is a constant."""
        own = self.get(pointer.name) if isinstance(pointer, Address) else None
        letters = own.initial.values() if own else ()
        return bytes(x for x in letters if type(x) is int and x < 256).decode(errors="replace")

    def point(self, holder: Address, pointer: Address) -> None:
        """An allocation takes its type from the first variable that points to it."""
        variable, target = self.get(holder.name), self.get(pointer.name)
        if variable and target and not (target.type or pointer.offset):
            target.type = self._debug.pointee(variable.type)

    def _path(self, address: Address, size: int) -> tuple[str, bool]:
        if not (own := self.get(address.name)):
            return str(address), False
        offset, index, each = address.offset, "", self._debug.size(own.type)
        if own.storage is Storage.HEAP and each and own.size >= 2 * each:
            offset, index = offset % each, f"[{offset // each}]"
        path, is_unsigned = self._debug.path(own.type, offset, size)
        return own.label + index + path, is_unsigned

    def name(self, address: Address, size: int) -> str:
        return self._path(address, size)[0]

    def shown(self, value: Value, address: Address, size: int) -> str:
        if isinstance(value, Address):
            return "&" + self.name(value, 0)
        return str(value if self._path(address, size)[1] else signed(value, 8 * size))
