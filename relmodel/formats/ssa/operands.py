"""The types of values, and the operands that have them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.program.expressions import Expr

#: An aggregate is a list of its scalars, which a huge declared array must not make us build.
_MOST_LEAVES = 1 << 16


class Type(NamedTuple):
    """Laid out as on the usual 64-bit targets."""

    size: int
    alignment: int = 1
    #: 0 for an aggregate, and for what has no value.
    bits: int = 0
    #: A structure's members, with their offsets.
    fields: tuple[tuple[int, Type], ...] = ()
    element: Type | None = None
    #: A pointer's address space.
    space: int | None = None
    is_float: bool = False

    @property
    def is_integer(self) -> bool:
        return bool(self.bits) and self.space is None and not self.is_float

    def member(self, index: int) -> tuple[int, Type]:
        if self.element:
            return index * self.element.size, self.element
        if not 0 <= index < len(self.fields):
            raise InputError(f"the type has no member {index}")
        return self.fields[index]

    def leaves(self, start: int = 0) -> Iterator[tuple[int, int]]:
        """Yield the offset and the size of each scalar."""
        if self.bits:
            yield start, self.size
        elif self.element and self.size:
            if self.size > _MOST_LEAVES:
                raise UnsupportedError("so large an array as one value")
            for offset in range(start, start + self.size, self.element.size):
                yield from self.element.leaves(offset)
        for offset, field in self.fields:
            yield from field.leaves(start + offset)


VOID, POINTER = Type(0), Type(8, 8, 64, space=0)
#: A `Reg` is a local value. An aggregate is the list of its scalars, and 0 if all of them are.
Operand = Expr | list[Expr]


class Partial(str):
    """A number of which only the bits in `known` have been set. Equal ones have equal text."""

    number: int
    known: int

    @classmethod
    def of(cls, number: int, known: int) -> Partial:
        found = cls(f"{number:#x} (only the bits {known:#x} are set)" if known else "no value")
        found.number, found.known = number, known
        return found


#: What a variable of any size holds before it is given a value.
UNSET = Partial.of(0, 0)


class Typed(NamedTuple):
    type: Type
    value: Operand


def scalars(typed: Typed) -> list[Expr]:
    if isinstance(typed.value, list):
        return typed.value
    return [typed.value for _ in typed.type.leaves()]


def scalar(operand: Operand) -> Expr:
    if isinstance(operand, list):
        raise InputError("expected a number or a pointer, found an aggregate")
    return operand
