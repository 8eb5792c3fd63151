"""Loads, stores, exclusives and atomics.

The events inside an instruction, and the edges between them, are those of herd7's AArch64Sem.ml:
Arm's model derives its dependencies from them. docs/aarch64.md lists the two exceptions.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from relmodel.base.errors import InputError
from relmodel.formats.cpu.aarch64.integer import DECISION, Semantics
from relmodel.formats.cpu.aarch64.operands import (
    ADDRESS,
    Register,
    address,
    element,
    register,
    registers,
)
from relmodel.formats.cpu.reservations import (
    attempt,
    is_reserved,
    reserve,
    sized,
)
from relmodel.formats.litmus.registers import depending_on
from relmodel.formats.widths import (
    BYTES,
    Binary,
    extended,
    on_bits,
    on_signed,
    on_unsigned,
    store_low,
)
from relmodel.program.expressions import Expr, Reg, op, unsigned
from relmodel.program.instructions import (
    Assign,
    Assume,
    Either,
    Emit,
    If,
    Link,
    Operation,
    load,
)

_OLD = (Reg("%old0"), Reg("%old1"))
IMPOSSIBLE = (Assume(0),)


class _Form(NamedTuple):
    """What a mnemonic says about its accesses."""

    #: The bits of each access; 0 for those of the register.
    bits: int = 0
    read_tags: tuple[str, ...] = ()
    write_tags: tuple[str, ...] = ()
    #: 2 for a pair.
    accesses: int = 1
    sign_extends: bool = False
    #: The relation, if any, from the first half of a pair to the second.
    link: str = ""

    def split(self, groups: int, operands: list[str]) -> tuple[list[Register], int, list[str]]:
        """Return the data registers, the bits of each access, and the address's operands."""
        count = groups * self.accesses
        if len(operands) <= count:
            raise InputError(f"expected {count} register{'s' * (count > 1)} and an address")
        data = registers(operands[:count])
        return data, self.bits or data[0].bits, operands[count:]

    def reads(self, bits: int, *tags: str) -> list[Emit]:
        return [
            load(_OLD[i].name, element(i, bits), bits // 8, tags)._replace(name=f"read{i}")
            for i in range(self.accesses)
        ]

    def writes(self, values: list[Expr], bits: int, *tags: str) -> list[Emit]:
        tags += self.write_tags
        return [
            store_low(element(i, bits), x, bits // 8, tags)._replace(name=f"write{i}")
            for i, x in enumerate(values)
        ]

    def linked(self, halves: list[Emit]) -> list[Operation]:
        links = [Link(self.link, *(str(half.name) for half in halves))] if self.link else []
        return [*halves, *links]

    def results(self, targets: list[Register], bits: int) -> list[Assign]:
        values = (extended(old, bits // 8, self.sign_extends) for old in _OLD)
        return [target.set(value) for target, value in zip(targets, values, strict=False)]


def _base_only(operands: list[str]) -> Assign:
    compute, update = address(operands)
    if update:
        raise InputError("this instruction cannot update its base register")
    return compute


def _load(form: _Form, operands: list[str]) -> list[Operation]:
    targets, bits, place = form.split(1, operands)
    compute, update = address(place)
    if "EX" in form.read_tags:
        compute, update = _base_only(place), [reserve(sized(ADDRESS, bits // 8))]
    reads = form.reads(bits, *form.read_tags)
    return [compute, *update, *form.linked(reads), *form.results(targets, bits)]


def _store(form: _Form, operands: list[str]) -> list[Operation]:
    sources, bits, place = form.split(1, operands)
    compute, update = address(place)
    writes = form.writes([source.value for source in sources], bits)
    # A pair that pushes writes the higher address first.
    return [compute, *form.linked(writes[::-1] if update else writes), *update]


def _store_exclusive(form: _Form, operands: list[str]) -> list[Operation]:
    sources, bits, place = form.split(1, operands[1:])
    status = register(operands[0])
    writes = form.writes([source.value for source in sources], bits, "EX")
    matches = is_reserved(sized(ADDRESS, bits // 8))
    success = (If(matches, tuple(form.linked(writes)), IMPOSSIBLE), status.set(0))
    return [_base_only(place), *attempt(matches, success, [status.set(1)])]


def _atomic_tags(form: _Form, target: Register) -> tuple[str, ...]:
    """A read whose result is discarded does not acquire."""
    return ("X", "NoRet") if target.is_zero and form.accesses == 1 else ("X", *form.read_tags)


def _update(combine: Binary | None, form: _Form, operands: list[str]) -> list[Operation]:
    """A swap, which has nothing to combine, still orders its write after its read."""
    (source, target), bits, place = form.split(2, operands)
    value = combine(_OLD[0], source.value, bits) if combine else source.value
    return [
        _base_only(place),
        *form.reads(bits, *_atomic_tags(form, target)),
        *form.writes([value], bits, "X"),
        *([] if combine else [Link("iico_order", "read0", "write0")]),
        *form.results([target], bits),
    ]


def _update_only(combine: Binary, form: _Form, operands: list[str]) -> list[Operation]:
    (source,), _, place = form.split(1, operands)
    return _update(combine, form, [operands[0], "WZR" if source.bits == 32 else "XZR", *place])


def _compare_and_swap(form: _Form, operands: list[str]) -> list[Operation]:
    """Each outcome can come about in two ways, and all four count.

    On success the result may be taken from memory or kept in the register, which holds the same
    value. On failure the old value may or may not be written back.
    """
    data, bits, place = form.split(2, operands)
    halves = range(form.accesses)
    targets = data[: form.accesses]
    inputs = [Reg(f"%input{i}") for i in range(len(data))]
    expected, new = inputs[: form.accesses], inputs[form.accesses :]
    old = [unsigned(_OLD[i], bits) for i in halves]
    tests = [op("==", old[i], expected[i]) for i in halves]
    equal = op("and", *tests) if tests[1:] else tests[0]

    def whole(parts: list[Reg] | list[Expr]) -> list[Expr]:
        return [depending_on(parts[i], *parts[:i], *parts[i + 1 :]) for i in halves]

    def writing(values: list[Expr]) -> tuple[Operation, ...]:
        picks = [Assign(f"%new{i}", values[i], picked_by=equal) for i in halves]
        return (*picks, *form.writes([Reg(pick.register) for pick in picks], bits, "X"))

    tags = _atomic_tags(form, targets[0])
    reads = form.reads(bits, *tags)
    lone_reads = reads if "NoRet" in tags else form.reads(bits, *form.read_tags)
    from_memory = [x.set(value) for x, value in zip(targets, whole(old), strict=True)]
    kept = [x.set(value, equal) for x, value in zip(targets, whole(expected), strict=True)]
    ways: tuple[tuple[Operation, ...], ...] = (
        (*reads, If(equal, (*writing(whole(new)), *kept), IMPOSSIBLE, DECISION)),
        (*reads, If(equal, writing(whole(new)), writing(whole(old)), DECISION), *from_memory),
        (*lone_reads, If(equal, IMPOSSIBLE, (), DECISION), *from_memory),
    )
    fetch = [
        Assign(name, unsigned(source.value, bits), "DATA")
        for (name,), source in zip(inputs, data, strict=True)
    ]
    return [_base_only(place), *fetch, Either(ways)]


#: Each gives the value to write, from the old one and the operand.
_COMBINE: dict[str, Binary] = {
    "add": on_bits("+"),
    "eor": on_bits("^"),
    "set": on_bits("|"),
    "clr": lambda a, b, _: op("&", a, op("^", b, -1)),
    **{f"s{name}": on_signed(name) for name in ("max", "min")},
    **{f"u{name}": on_unsigned(name) for name in ("max", "min")},
}
_LOADS = {
    "ldr": (), "ldur": (), "ldar": ("A",), "ldapr": ("Q",), "ldapur": ("Q",),
    "ldxr": ("EX",), "ldaxr": ("EX", "A"),
}  # fmt: skip
_LOAD_PAIRS = {"ldp": (), "ldnp": ("NT",), "ldap": ("A",)}
_STORES = {"str": (), "stur": (), "stlr": ("L",), "stlur": ("L",)}
_STORE_PAIRS = {"stp": (), "stnp": ("NT",), "stlp": ("L",)}


def _table() -> dict[str, Semantics]:
    table: dict[str, Semantics] = {
        **{name: partial(_load, _Form(0, tags, (), 2)) for name, tags in _LOAD_PAIRS.items()},
        **{name: partial(_store, _Form(0, (), tags, 2)) for name, tags in _STORE_PAIRS.items()},
        "ldxp": partial(_load, _Form(read_tags=("EX",), accesses=2, link="sm")),
        "ldaxp": partial(_load, _Form(read_tags=("EX", "A"), accesses=2, link="sm")),
        "ldpsw": partial(_load, _Form(32, accesses=2, sign_extends=True)),
        "ldiapp": partial(_load, _Form(read_tags=("Q",), accesses=2, link="iico_order")),
        "stilp": partial(_store, _Form(write_tags=("L",), accesses=2, link="iico_order")),
    }
    for name in ("ldr", "ldur", "ldapur"):
        for size in "bhw":
            form = _Form(8 * BYTES[size], _LOADS[name], sign_extends=True)
            table[f"{name}s{size}"] = partial(_load, form)
    for size in ("", "b", "h"):
        bits = 8 * BYTES.get(size, 0)
        table |= {x + size: partial(_load, _Form(bits, tags)) for x, tags in _LOADS.items()}
        table |= {x + size: partial(_store, _Form(bits, (), tags)) for x, tags in _STORES.items()}
        for order in ("", "a", "l", "al"):
            form = _Form(bits, ("A",) * ("a" in order), ("L",) * ("l" in order))
            table |= _atomics(order, size, form)
    return table


def _atomics(order: str, size: str, form: _Form) -> dict[str, Semantics]:
    table: dict[str, Semantics] = {
        f"swp{order}{size}": partial(_update, None, form),
        f"cas{order}{size}": partial(_compare_and_swap, form),
        **{f"ld{x}{order}{size}": partial(_update, f, form) for x, f in _COMBINE.items()},
    }
    pair = form._replace(accesses=2)
    if not size:
        table[f"casp{order}"] = partial(_compare_and_swap, pair)
    if not form.read_tags:
        table |= {
            f"st{x}{order}{size}": partial(_update_only, f, form) for x, f in _COMBINE.items()
        }
        table[f"st{order}xr{size}"] = partial(_store_exclusive, form)
        if not size:
            table[f"st{order}xp"] = partial(_store_exclusive, pair._replace(link="sm"))
    return table


MEMORY = _table()
