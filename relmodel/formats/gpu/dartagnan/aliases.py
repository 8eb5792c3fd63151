"""Names that reach one location."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from relmodel.base.errors import InputError, suggestion
from relmodel.base.memos import memo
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


def names_accessed(instruction: Instruction) -> list[str]:
    addresses = (x.address for x in instruction.operations if type(x) is Emit)
    return [x.name for x in addresses if isinstance(x, Address)]


def resolve(instruction: Instruction, known: Mapping[str, Place]) -> Instruction:
    """Send an instruction's accesses to the places that their names stand for."""
    names = names_accessed(instruction)
    moves = tuple((x, known[x]) for x in names if x in known and known[x].physical != x)
    return _moved(instruction, moves) if moves else instruction


@memo(4096)
def _moved(instruction: Instruction, moves: tuple[tuple[str, Place], ...]) -> Instruction:
    targets: dict[object, Place] = {Address(name): place for name, place in moves}
    operations = tuple(
        x._replace(address=Address(place.physical), keys=(("vloc", place.virtual),))
        if type(x) is Emit and (place := targets.get(x.address))
        else x
        for x in instruction.operations
    )
    return Instruction(instruction.text, operations)
