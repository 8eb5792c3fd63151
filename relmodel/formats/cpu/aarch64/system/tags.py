"""Memory tags: the colours of pointers and of granules, and the instructions on them.

A pointer with a colour is an address in a variable such as `x:red`. One without counts as green.
"""

from __future__ import annotations

import re

from relmodel.base.errors import InputError
from relmodel.base.tokens import integer
from relmodel.formats.cpu.aarch64.operands import ADDRESS, register, registers
from relmodel.formats.cpu.aarch64.system.checks import VIRTUAL, Check
from relmodel.formats.cpu.aarch64.system.code_values import is_code
from relmodel.program.expressions import Address, Expr, Invalid, Reg, Value, call, op
from relmodel.program.instructions import (
    Assign,
    Assume,
    Either,
    If,
    Operation,
    Refuse,
    Settle,
    load,
    store,
)

COLOURS = (":green", ":red", ":blue", ":black", ":white", ":cyan", ":yellow", ":magenta")
#: The bytes that share a tag.
GRANULE = 16
CHECK = Check("tag")
_WITH_OFFSET = re.compile(r"\b(?:LDG|STZ?2?G) [^|;\[]*\[\w+, ?#?(\w+) ?\]", re.IGNORECASE)


def untagged(pointer: Value) -> Value:
    if not isinstance(pointer, Address) or is_code(pointer):
        return pointer
    return Address(pointer.name.partition(":")[0], pointer.offset)


def _colour(pointer: Value) -> Value:
    if not isinstance(pointer, Address):
        return Invalid(f"{pointer} is not a pointer, so it has no tag")
    _, colon, name = pointer.name.partition(":")
    return colon + name or COLOURS[0]


def _coloured(pointer: Value, colour: Value) -> Value:
    if not isinstance(bare := untagged(pointer), Address):
        return Invalid(f"{pointer} is not a pointer, so it cannot take a tag")
    return Address(f"{bare.name}{colour}", bare.offset)


def tag_location(address: Value) -> Value:
    """What is no address stays, for the access to report."""
    if not isinstance(address, Address):
        return address
    return Address(f"tag({address.name})", address.offset // GRANULE * GRANULE)


def offsets_in(code: str) -> list[int]:
    """Return the offsets at which some code handles tags, which may lie beyond a variable."""
    offsets = (integer(match[1]) for match in _WITH_OFFSET.finditer(code))
    return [offset for offset in offsets if offset is not None]


def differs(pointer: Expr) -> Expr:
    """Return whether a pointer's tag is not the one that `CHECK` has read."""
    return op("!=", CHECK.value, call(_colour, pointer))


def load_tag(target: str) -> list[Operation]:
    pointer, tag = register(target, 64), Reg("%tag")
    read = load(tag.name, call(tag_location, ADDRESS), tags=["T"])._replace(name="tag access")
    return [read, pointer.set(call(_coloured, pointer.value, tag))]


def aligned() -> Operation:
    """STZG clears a whole granule. The alignment fault of any other address is not modelled."""
    refusal = Refuse("STZG at an address that is not a multiple of 16")
    return If(call(_is_misaligned, VIRTUAL), (refusal,))


def _is_misaligned(address: Value) -> Value:
    return int(isinstance(address, Address) and address.offset % GRANULE != 0)


def store_tags(source: str, granules: int) -> list[Operation]:
    colour = Assign("%tag", call(_colour, register(source, 64).value), "DATA")
    places = (call(tag_location, op("+", ADDRESS, i * GRANULE)) for i in range(granules))
    writes = (store(x, Reg(colour.register), tags=["T"]) for x in places)
    return [colour, *(x._replace(name=f"tag access {i}") for i, x in enumerate(writes))]


def _bytes_in_granule(extents: tuple[tuple[str, int], ...], address: Value) -> Value:
    if not isinstance(address, Address):
        return 0
    return max(0, min(dict(extents).get(address.name, 0) - address.offset, GRANULE))


def zero_granules(extents: tuple[tuple[str, int], ...], granules: int) -> list[Operation]:
    """Only the part of a granule that a variable takes is written. `extents` has their bytes."""
    sizes = {x % GRANULE or GRANULE for _, x in extents} | {min(x, GRANULE) for _, x in extents}
    size, operations = Reg("%size"), list[Operation]()
    for i in range(granules):
        place = op("+", ADDRESS, i * GRANULE)
        operations.append(Settle(size.name, call(_bytes_in_granule, place, bound=(extents,))))
        writes = (store(place, 0, n)._replace(name=f"zeros {i}") for n in sorted(sizes))
        operations += [If(op("==", size, write.size), (write,)) for write in writes]
    return operations


def random_tag(operands: list[str]) -> list[Operation]:
    """IRG picks any colour that its mask does not exclude, or green if it excludes all."""
    if len(operands) not in (2, 3):
        raise InputError(f"expected 2 or 3 operands, found {len(operands)}")
    target, source, excluded = registers([*operands, "XZR"][:3])
    mask, every = Reg("%excluded"), (1 << len(COLOURS)) - 1
    allowed = [op("not", op("&", mask, 1 << i)) for i in range(len(COLOURS))]
    allowed[0] = op("or", allowed[0], op("==", mask, every))
    results = (op("+", call(_coloured, source.value, x), op("*", mask, 0)) for x in COLOURS)
    ways = ((Assume(x), target.set(y)) for x, y in zip(allowed, results, strict=True))
    return [Assign(mask.name, op("&", excluded.value, every)), Either(tuple(ways))]
