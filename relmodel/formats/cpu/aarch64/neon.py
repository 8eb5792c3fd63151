"""Neon's loads, stores and moves, and the little arithmetic that tests make dependencies with.

An access is single-copy atomic for each element, and a Q register is two elements of 64 bits.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.tokens import integer
from relmodel.formats.cpu.aarch64.integer import Semantics
from relmodel.formats.cpu.aarch64.operands import (
    ADDRESS,
    address,
    flexible,
    immediate,
    is_immediate,
    register,
)
from relmodel.formats.litmus.operands import exactly
from relmodel.formats.widths import store_low
from relmodel.program.expressions import Expr, Reg, Slot, Value, call, op, unsigned
from relmodel.program.instructions import Assign, Operation, load
from relmodel.program.litmus import Test

_BITS = {"B": 8, "H": 16, "S": 32, "D": 64, "Q": 128}
_NUMBER = "([12]?[0-9]|3[01])"
_SCALAR = re.compile(rf"([BHSDQ]){_NUMBER}", re.IGNORECASE)
_VECTOR = re.compile(rf"V{_NUMBER}\.([0-9]{{0,2}})([BHSD]) ?(?:\[ ?(\w+) ?\])?", re.IGNORECASE)
_LIST = re.compile(r"\{ ?(V[^}]*)\} ?(\[[^\]]*\])?", re.IGNORECASE)
_STRUCTURES = re.compile(r"(ld|st|ldap(?=1$)|stl(?=1$))([1-4])((?<=ld.)r|)")
_WHOLE = {
    "ldr": (), "ldur": (), "ldapur": ("Q",), "ldp": (), "ldnp": ("NT",),
    "str": (), "stur": (), "stlur": ("L",), "stp": (), "stnp": ("NT",),
}  # fmt: skip


class _Vector(NamedTuple):
    """A view of a register: `length` lanes of `bits` each, or just the one at `only`."""

    name: str
    bits: int
    length: int = 1
    only: int | None = None

    def lane(self, index: int) -> Expr:
        return unsigned(op(">>", Reg(self.name), index * self.bits), self.bits)

    @property
    def lanes(self) -> list[Expr]:
        return [self.lane(i) for i in (range(self.length) if self.only is None else [self.only])]

    def set(self, values: Iterable[Expr]) -> Assign:
        """Write one lane and keep the others, or else write all and clear the rest."""
        places = enumerate(values, self.only or 0)
        parts = [op("<<", unsigned(x, self.bits), i * self.bits) for i, x in places]
        if self.only is not None:
            mask = (1 << self.bits) - 1 << self.only * self.bits
            parts.append(op("&", Reg(self.name), ~mask))
        return Assign(self.name, reduce(partial(op, "|"), parts))


def _find(word: str) -> _Vector | None:
    if match := _SCALAR.fullmatch(word):
        return _Vector(f"V{match[2]}", _BITS[match[1].upper()])
    if not (match := _VECTOR.fullmatch(word)):
        return None
    name, bits = f"V{match[1]}", _BITS[match[3].upper()]
    if match[4]:
        return _Vector(name, bits, only=immediate(match[4], 128 // bits))
    if int(match[2] or 0) * bits not in (64, 128):
        raise InputError(f"expected an arrangement such as 4S, or a lane, found '{word}'")
    return _Vector(name, bits, int(match[2]))


def _vector(word: str) -> _Vector:
    if not (found := _find(word)):
        raise InputError(f"'{word}' is not a Neon register")
    return found


def is_neon(operands: list[str]) -> bool:
    return any(_LIST.fullmatch(word) or _find(word) for word in operands[:2])


def _transfer(
    is_load: bool, tags: Sequence[str], vectors: Sequence[_Vector], order: Sequence[tuple[int, int]]
) -> list[Operation]:
    """Load or store lanes at rising addresses. `order` has each one's register and position."""
    size = vectors[0].bits // 8
    accesses: list[Operation] = []
    for i, (which, lane) in enumerate(order):
        place, held = op("+", ADDRESS, i * size), f"%lane{which}.{lane}"
        if is_load:
            access = load(held, place, size, tags)
        else:
            access = store_low(place, vectors[which].lanes[lane], size, tags)
        accesses.append(access._replace(name=f"element{i}"))
    return accesses


def _loaded(vectors: Sequence[_Vector], replicates: bool = False) -> list[Assign]:
    return [
        x.set(Reg(f"%lane{which}.{0 if replicates else i}") for i in range(x.length))
        for which, x in enumerate(vectors)
    ]


def _in_turn(vectors: Sequence[_Vector]) -> list[tuple[int, int]]:
    return [(which, i) for which, x in enumerate(vectors) for i in range(x.length)]


def _whole(mnemonic: str, operands: list[str]) -> list[Operation]:
    count, is_load = 1 + mnemonic.endswith("p"), mnemonic.startswith("ld")
    if len(operands) <= count or not all(map(_SCALAR.fullmatch, operands[:count])):
        raise InputError(f"expected {count} register{'s' * (count > 1)} such as Q0, and an address")
    views = map(_vector, operands[:count])
    vectors = [x._replace(bits=64, length=2) if x.bits == 128 else x for x in views]
    _check_alike(vectors)
    compute, update = address(operands[count:])
    accesses = _transfer(is_load, _WHOLE[mnemonic], vectors, _in_turn(vectors))
    return [compute, *accesses, *(_loaded(vectors) if is_load else ()), *update]


def _check_alike(vectors: Sequence[_Vector]) -> None:
    if len({x[1:] for x in vectors}) > 1:
        raise InputError("expected registers with one arrangement")


def _structures(kind: str, members: int, replicates: bool, operands: list[str]) -> list[Operation]:
    if len(operands) not in (2, 3) or not (listed := _LIST.fullmatch(operands[0])):
        raise InputError("expected a list of registers in { }, and an address")
    vectors = [_vector(word.strip() + (listed[2] or "")) for word in listed[1].split(",")]
    _check_alike(vectors)
    is_single, is_load = bool(listed[2]) or replicates, kind.startswith("ld")
    if len(vectors) != members and (members > 1 or is_single or len(vectors) > 4):
        raise InputError(f"expected {members} register{'s' * (members > 1)} in the list")
    lanes = range(1 if is_single else vectors[0].length)
    interleaved = [(which, i) for i in lanes for which in range(members)]
    order = interleaved if is_single or members > 1 else _in_turn(vectors)
    compute, _ = address(operands[1:2])
    base = register(operands[1].strip("[ ]"), 64)
    update = [base.set(op("+", ADDRESS, flexible([x], 64))) for x in operands[2:]]
    tags = {"ldap": ("Q",), "stl": ("L",)}.get(kind, ())
    loaded = _loaded(vectors, replicates) if is_load else ()
    return [compute, *_transfer(is_load, tags, vectors, order), *loaded, *update]


def _move(operands: list[str]) -> list[Operation]:
    """Between general registers, lanes and vectors. One value fills all the lanes that are set."""
    target, source = map(_find, exactly(2, operands))
    values = source.lanes if source else [register(operands[1]).value]
    if len(values) not in (1, target.length if target else 1):
        raise InputError("expected registers with one arrangement")
    if not target:
        return [register(operands[0]).set(values[0])]
    return [target.set(values if values[1:] else values * target.length)]


def _move_immediate(operands: list[str]) -> list[Operation]:
    if len(operands) < 2 or not is_immediate(operands[1]):
        raise InputError("expected a register and an immediate")
    target = _vector(operands[0])
    return [target.set([flexible(operands[1:], target.bits)] * target.length)]


def _lanewise(name: str, operands: list[str]) -> list[Operation]:
    target, first, second = vectors = list(map(_vector, exactly(3, operands)))
    _check_alike(vectors)
    return [target.set(op(name, *pair) for pair in zip(first.lanes, second.lanes, strict=True))]


def _sum(operands: list[str]) -> list[Operation]:
    target, source = map(_vector, exactly(2, operands))
    return [target.set([reduce(partial(op, "+"), source.lanes)])]


_OTHERS: dict[str, Semantics] = {
    **dict.fromkeys(("mov", "fmov", "dup", "ins", "umov"), _move),
    "movi": _move_immediate,
    "addv": _sum,
    **{x: partial(_lanewise, y) for x, y in (("add", "+"), ("sub", "-"), ("eor", "^"))},
    **{x: partial(_lanewise, y) for x, y in (("and", "&"), ("orr", "|"))},
}


def lower(mnemonic: str, operands: list[str]) -> list[Operation]:
    if mnemonic in _WHOLE:
        return _whole(mnemonic, operands)
    if match := _STRUCTURES.fullmatch(mnemonic):
        return _structures(match[1], int(match[2]), bool(match[3]), operands)
    if mnemonic not in _OTHERS or any(x[:1] in "zZpP" for x in operands):
        raise UnsupportedError(f"this instruction on vectors ({mnemonic.upper()})")
    return _OTHERS[mnemonic](operands)


def register_name(word: str) -> str | None:
    """Return how a state shows a register such as V0.4S."""
    return word.upper() if _VECTOR.fullmatch(word) and _vector(word).only is None else None


def _listed(lanes: Iterable[object]) -> str:
    return f"{{{','.join(map(str, lanes))}}}"


def read_lanes(text: str) -> Value | None:
    lanes = [integer(x.strip()) for x in text[1:].removesuffix("}").split(",")]
    return None if None in lanes or not text.endswith("}") else _listed(lanes)


def _shown(*lanes: Value) -> Value:
    return _listed(lanes)


def with_lanes(test: Test) -> Test:
    """Make the names such as V0.4S in a test's states stand for the lanes of their registers."""
    named = [x.place for x in test.observed] + [x for t in test.threads for x, _ in t.registers]
    if not any(type(x) is str and x[0] == "V" for x in named):
        return test
    observed = list(test.observed)
    for i, x in enumerate(observed):
        if type(x.place) is str and (view := _find(x.place)):
            lanes = (
                unsigned(op(">>", Slot(0), n * view.bits), view.bits) for n in range(view.length)
            )
            observed[i] = x._replace(place=view.name, bits=0, formula=call(_shown, *lanes))
    threads = [x._replace(registers=tuple(_initial(*y) for y in x.registers)) for x in test.threads]
    return replace(test, threads=threads, observed=observed)


def _initial(name: str, value: Value) -> tuple[str, Value]:
    if not (view := _find(name)):
        return name, value
    if isinstance(value, str) and value.startswith("{"):
        lanes = map(int, value[1:-1].split(","))
        value = view.set(lanes).value  # type: ignore[assignment]  # numbers make a number
    return view.name, value
