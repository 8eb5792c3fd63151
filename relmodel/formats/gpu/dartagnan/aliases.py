"""Names that reach one location."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from relmodel.base.errors import InputError, suggestion
from relmodel.base.source import Span
from relmodel.program.architecture import relation
from relmodel.program.expressions import Address
from relmodel.program.instructions import Emit, Instruction

NAMES = {
    "vloc": relation(
        "same virtual address, where loc is the same physical one; an initial write has them all",
        "vloc | loc & (IW * M | M * IW)",
    ),
}


class Alias(NamedTuple):
    target: str
    #: Whether it is a virtual address of its own, or only another name for its target's.
    own_address: bool
    span: Span


class Place(NamedTuple):
    physical: str
    virtual: str


def places(declared: Mapping[str, Alias | None]) -> dict[str, Place]:
    """Follow each alias to a name that is declared without one."""
    found = {name: Place(name, name) for name, alias in declared.items() if not alias}
    for name in declared:
        chain: dict[str, Alias] = {}
        while name not in found and (alias := declared[name]):
            chain[name], name = alias, alias.target
            if name not in declared:
                message = f"'{name}' is not declared{suggestion(name, declared.keys() - chain)}"
                raise InputError(message, alias.span)
            if name in chain:
                raise InputError(f"'{name}' is an alias of itself", alias.span)
        for link, alias in reversed(chain.items()):
            target = found[alias.target]
            found[link] = target._replace(virtual=link) if alias.own_address else target
    return found


def name_accessed(instruction: Instruction) -> str | None:
    addresses = (x.address for x in instruction.operations if type(x) is Emit)
    return next((x.name for x in addresses if isinstance(x, Address)), None)


def resolve(instruction: Instruction, known: Mapping[str, Place]) -> Instruction:
    """Send an instruction's accesses to the place that their name stands for."""
    name = name_accessed(instruction)
    if not name or name not in known or known[name].physical == name:
        return instruction
    return _moved(instruction, known[name])


@lru_cache(maxsize=4096)
def _moved(instruction: Instruction, place: Place) -> Instruction:
    address, keys = Address(place.physical), (("vloc", place.virtual),)
    operations = tuple(
        x._replace(address=address, keys=keys) if type(x) is Emit else x
        for x in instruction.operations
    )
    return replace(instruction, operations=operations)
