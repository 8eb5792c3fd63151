"""A module's variables, which get their addresses and contents when they are first named."""

from __future__ import annotations

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.formats.ssa.launches.memory import Variable
from relmodel.formats.ssa.launches.threads import Place
from relmodel.formats.ssa.nvptx import floats
from relmodel.formats.ssa.nvptx.addresses import Addresses, source_names
from relmodel.formats.ssa.nvptx.grid import Grid
from relmodel.formats.ssa.nvptx.syntax import (
    Declaration,
    Group,
    Module,
    Name,
    Operand,
    Real,
    flattened,
    width,
)
from relmodel.formats.ssa.nvptx.writer import Symbol


def _has_rows(initial: Operand | None) -> bool:
    parts = initial.parts if isinstance(initial, Group) else ()
    return any(isinstance(x, Group) and x.mark == "{" for x in parts)


class Variables:
    def __init__(self, module: Module, grid: Grid, dynamic_bytes: int) -> None:
        self._module, self._grid, self._dynamic_bytes = module, grid, dynamic_bytes
        self.addresses = Addresses(grid)
        self._globals = {x.name: x for x in module.variables}
        self._symbols: dict[Declaration | None, Symbol] = {}

    def is_special(self, name: str) -> bool:
        return name == "%dynamic_smem_size" or self._grid.special(name, Place(0, 0, 0)) is not None

    def find(self, name: str) -> Symbol | None:
        if name in self._module.functions:
            return Symbol("function", 1 + list(self._module.functions).index(name))
        return self.declared(self._globals[name]) if name in self._globals else None

    def declared(self, declaration: Declaration) -> Symbol:
        space, name = declaration.space, source_names(declaration.name)[-1]
        if space in ("local", "param"):
            variable = Variable(name, declaration.size, is_private=True)
            return Symbol("local", self.addresses.add("local", variable))
        if space == "reg" or (declaration.is_external and space != "shared"):
            raise UnsupportedError(f"{name}, which this file does not define", declaration.span)
        # All arrays of dynamic shared memory are one.
        key = None if space == "shared" and declaration.count is None else declaration
        if key not in self._symbols:
            elements = [] if declaration.initial is None else flattened(declaration.initial)
            each = (width(declaration.type) or 0) // 8
            if _has_rows(declaration.initial) and len(elements) * each != declaration.size:
                text = f"rows of initial values that do not fill {name}"
                raise UnsupportedError(text, declaration.span)
            size = max(declaration.size, len(elements) * each) if key else self._dynamic_bytes
            is_constant = space == "const"
            variable = Variable(name, size, None, is_constant, is_constant)
            symbol = self._symbols[key] = Symbol(space, self.addresses.add(space, variable))
            if space != "shared":
                values = (self._value(x, 8 * each, declaration) % (1 << 8 * each) for x in elements)
                initial = b"".join(x.to_bytes(each, "little") for x in values)
                self.addresses.initialise(space, symbol.address, initial)
        return self._symbols[key]

    def _value(self, operand: Operand, bits: int, declaration: Declaration) -> int:
        match operand:
            case int():
                return floats.encoded(operand, bits) if declaration.type[0] == "f" else operand
            case Real():
                return floats.literal(operand, bits)
            case Name(text, offset) if symbol := self.find(text):
                return symbol.address + offset
            case Group(mark, [inner, int(offset)]) if len(parts := flattened(inner)) == 1:
                value = self._value(parts[0], 64, declaration) + offset
                if mark == "generic":
                    return value
                # A mask such as 0xFF00 picks a byte.
                zeros = len(mark) - len(mark.rstrip("0"))
                return (value >> (4 * zeros)) & 0xFF
        raise InputError(f"cannot read the initial value of {declaration.name}", declaration.span)
