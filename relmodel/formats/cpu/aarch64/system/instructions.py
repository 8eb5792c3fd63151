"""From the text of an instruction to its operations, at the system level."""

from __future__ import annotations

import re
from collections.abc import Sequence

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.memos import memo
from relmodel.formats.cpu.aarch64 import neon, plain
from relmodel.formats.cpu.aarch64.branches import BRANCHES
from relmodel.formats.cpu.aarch64.memory import IMPOSSIBLE
from relmodel.formats.cpu.aarch64.operands import ADDRESS, address, register
from relmodel.formats.cpu.aarch64.system import faults, fetch, tags, translation
from relmodel.formats.cpu.aarch64.system.accesses import (
    WALK,
    Access,
    Accesses,
    settling,
)
from relmodel.formats.cpu.aarch64.system.checks import from_address
from relmodel.formats.cpu.aarch64.system.translation import UNTAGGED
from relmodel.formats.litmus.operands import exactly, split_instruction
from relmodel.program.expressions import Address, Value, call
from relmodel.program.instructions import Assign, Either, Emit, If, Instruction, Jump, Operation

#: The bytes in each variable.
Extents = tuple[tuple[str, int], ...]
_AT = re.compile(r"S1E[01]([RW])", re.IGNORECASE)


@memo(8192)
def _at_user_level(text: str) -> tuple[Operation, ...]:
    mnemonic, operands = split_instruction(text.replace("{", " {", 1))
    return tuple(neon.lower(mnemonic, operands) if neon.is_neon(operands) else plain.scalar(text))


@memo(8192)
def anywhere(text: str, translates: bool) -> Instruction | None:
    """Return an instruction that does the same wherever it stands: it cannot fault or jump."""
    mnemonic, operands = split_instruction(text)
    if mnemonic in BRANCHES or mnemonic in plain.CALLS or plain.is_system(mnemonic, operands):
        return None
    shift = translates and mnemonic == "lsr" and translation.page_shift(operands)
    operations = tuple(shift or _at_user_level(text))
    is_access = any(type(x) is Assign and x.register == ADDRESS.name for x in operations[:1])
    return None if is_access else Instruction(text, operations)


@memo(8192)
def lower(text: str, accesses: Accesses, extents: Extents) -> Instruction:
    """Return an access, or an instruction of the system level other than ERET."""
    return Instruction(text, tuple(_operations(text, accesses, extents)))


def _operations(text: str, accesses: Accesses, extents: Extents) -> Sequence[Operation]:
    mnemonic, operands = split_instruction(text)
    if not plain.is_system(mnemonic, operands):
        return accesses.lower(_at_user_level(text))
    match mnemonic:
        case "svc":
            return faults.supervisor_call(accesses.site, operands)
        case "udf":
            return faults.undefined(accesses.site, operands)
        case "mrs":
            return faults.read_system_register(operands)
        case "msr":
            return faults.write_system_register(operands)
        case "tlbi":
            return translation.invalidate(operands)
        case "at":
            return _translate(accesses, operands)
        case "dc" | "ic":
            return _maintain(accesses, fetch.cache_operation(mnemonic, operands), operands)
    if not accesses.mode.checked:
        raise InputError(f"{mnemonic.upper()} needs -variant memtag")
    return tags.random_tag(operands) if mnemonic == "irg" else _on_tags(accesses, text, extents)


def _address_in(word: str) -> Assign:
    return Assign(ADDRESS.name, register(word, 64).value, "ADDR")


def _translate(accesses: Accesses, operands: list[str]) -> list[Operation]:
    if not accesses.mode.translates:
        raise InputError("AT needs -variant vmsa")
    if not (match := _AT.fullmatch(exactly(2, operands)[0])):
        raise UnsupportedError(f"this address translation (AT {operands[0]})")
    result = Assign("PAR_EL1", from_address(call(translation.translation_result, WALK.physical)))
    failure = result, Jump(accesses.site.next_label)
    walk = WALK.operations(accesses.mode, match[1] in "Ww", False, failure)
    return [*settling(_address_in(operands[1]), accesses.mode), *walk, result]


def _maintain(accesses: Accesses, name: str, operands: list[str]) -> list[Operation]:
    """As in herd7, the address of an IC is not translated."""
    if len(operands) == 1:
        return [Emit(frozenset({name}))]
    event = Emit(frozenset({name}), from_address(UNTAGGED), name="maintenance")
    located: tuple[Operation, ...] = (event,)
    if name.startswith("DC"):
        body = (event._replace(address=ADDRESS),)
        located = accesses.checked(Access(body, name == "DC.IVAC", is_checked=False, dirties=False))
    # Tests maintain a pointer that they may have read as null.
    nowhere = (event._replace(address=None, operand=ADDRESS),)
    start = settling(_address_in(operands[1]), accesses.mode)
    return [*start, If(call(_is_address, UNTAGGED), located, nowhere)]


def _is_address(value: Value) -> Value:
    return int(isinstance(value, Address))


def _on_tags(accesses: Accesses, text: str, extents: Extents) -> list[Operation]:
    mnemonic, operands = split_instruction(text)
    compute, update = address(operands[1:])
    if update:
        raise UnsupportedError(f"{mnemonic.upper()} with an update of its base register")
    start, granules = settling(compute, accesses.mode), 1 + ("2" in mnemonic)

    def unchecked(body: Sequence[Operation]) -> tuple[Operation, ...]:
        return accesses.checked(Access(tuple(body), mnemonic != "ldg", is_checked=False))

    if mnemonic == "ldg":
        return [*start, *unchecked(tags.load_tag(operands[0]))]
    colours = unchecked(tags.store_tags(operands[0], granules))
    if "z" not in mnemonic:
        return [*start, *colours]
    start.append(tags.aligned())
    zeros = unchecked(tags.zero_granules(extents, granules))
    if not accesses.mode.translates:
        return [*start, *colours, *zeros]
    # Each half has its own walk, and either may be first. If neither faults, that is one way.
    return [
        *start,
        Either(((*colours, compute, *zeros), (*zeros, compute, *unchecked(IMPOSSIBLE)))),
    ]
