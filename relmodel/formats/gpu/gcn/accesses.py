"""GCN's memory instructions as events."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from relmodel.base.errors import UnsupportedError
from relmodel.formats.gpu.gcn.arithmetic import FUNCTIONS
from relmodel.formats.gpu.gcn.assembly import Statement, registers
from relmodel.formats.gpu.gcn.operands import ACTIVE, APERTURE, assign, destination, operand, word
from relmodel.formats.litmus.operands import exactly, number
from relmodel.program.expressions import Address, Expr, Reg, Value, op
from relmodel.program.instructions import Assign, Emit, If, Operation, Refuse, load, store, update

_WORD_BYTES = 4
_OLD, _ADDRESS = Reg("%old"), Reg("%address")


@dataclass(frozen=True)
class Layout:
    """What a thread's addresses lead to."""

    #: The variables that are in LDS.
    lds: frozenset[str] = frozenset()
    #: The variables that the compiler has put at fixed LDS offsets.
    lds_offsets: Mapping[int, str] = field(default_factory=dict)
    #: Words that nothing writes, such as arguments. A scalar load of one is not an event.
    constants: Mapping[Address, Value] = field(default_factory=dict)

    def in_lds(self, address: Expr) -> Expr:
        return op("or", 0, *(op("==", address, Address(name)) for name in sorted(self.lds)))

    def at_offset(self, offset: Expr) -> Expr:
        return _lookup(offset, [(x, Address(name)) for x, name in self.lds_offsets.items()], offset)


def _lookup(key: Expr, table: Iterable[tuple[Expr, Expr]], default: Expr) -> Expr:
    for known, value in table:
        default = op("if", op("==", key, known), value, default)
    return default


class Access(NamedTuple):
    """`events` follow `prepare` if `happens`, and `otherwise` does if not."""

    prepare: tuple[Operation, ...]
    happens: Expr
    events: tuple[Operation, ...]
    otherwise: tuple[Operation, ...] = ()
    #: For a flat access, whether it goes to LDS.
    flat_lds: Expr = 0


def _increment(old: Expr, limit: Expr) -> Expr:
    return op("if", op("<=", limit, old), 0, op("+", old, 1))


def _decrement(old: Expr, limit: Expr) -> Expr:
    return op("if", op("or", op("==", old, 0), op("<", limit, old)), limit, op("-", old, 1))


#: From the old value and the operand. These are also LLVM's uinc_wrap and udec_wrap.
WRAPPING: dict[str, Callable[[Expr, Expr], Expr]] = {"inc": _increment, "dec": _decrement}
_UPDATES: dict[str, Callable[..., Expr]] = {
    **WRAPPING,
    **{name: FUNCTIONS[f"{name}_b32"][1] for name in ("and", "or", "xor")},
    **{name: FUNCTIONS[f"{name}_u32"][1] for name in ("add", "sub")},
    **{f"u{name}": FUNCTIONS[f"{name}_u32"][1] for name in ("min", "max")},
    **{f"s{name}": FUNCTIONS[f"{name}_i32"][1] for name in ("min", "max")},
    "swap": lambda _, new: new,
    "cmpswap": lambda old, new, expected: op("if", op("==", old, expected), new, old),
}
_VECTOR = re.compile(
    rf"(flat|global|buffer)_(load_dword|store_dword|atomic_({'|'.join(_UPDATES)}))"
)
_DS_MOVE = re.compile(r"ds_(read|write)(?:(2)_b32|_b(32|64|96|128))")
_DS_UPDATE = re.compile(r"ds_(add|sub|inc|dec|min|max|and|or|xor|wrxchg|cmpst)(_rtn)?_([biu])32")
_SCALAR = re.compile(r"s_load_dword(?:x(2|4|8|16))?")
_MODIFIERS = frozenset({"glc", "slc", "offset", "offset0", "offset1", "offen", "addr64"})


def lower_access(statement: Statement, layout: Layout, generation: int) -> Access:
    for modifier, _ in statement.modifiers:
        if modifier not in _MODIFIERS:
            raise UnsupportedError(f"the modifier {modifier} in a litmus test")
    name = statement.mnemonic
    if match := _VECTOR.fullmatch(name):
        return _vector(statement, match, layout)
    if match := _DS_MOVE.fullmatch(name):
        return _lds_move(statement, match, layout)
    if match := _DS_UPDATE.fullmatch(name):
        return _lds_update(statement, match, layout)
    if (match := _SCALAR.fullmatch(name)) and not statement.has("glc"):
        return _scalar(statement, int(match[1] or 1), layout, generation)
    raise UnsupportedError(f"'{statement.text[:60]}' is outside the memory model")


def _offset(statement: Statement, name: str = "offset") -> int:
    return number(statement.modifier(name) or "0")


def _add(*parts: Expr) -> Expr:
    total = parts[0]
    for part in parts[1:]:
        total = op("+", total, part) if part != 0 else total
    return total


def _read(register: str, address: Expr, tags: Iterable[str] = ()) -> tuple[Operation, ...]:
    return load(_OLD.name, address, _WORD_BYTES, tags), Assign(register, word(_OLD))


def _update(name: str, address: Expr, data: list[Expr], result: str) -> tuple[Operation, ...]:
    event: Emit = update(
        _OLD.name, address, word(_UPDATES[name](word(_OLD), *data)), _WORD_BYTES, ["X"]
    )
    return (event, Assign(destination(result)[0], word(_OLD))) if result else (event,)


def _vector(statement: Statement, match: re.Match[str], layout: Layout) -> Access:
    family, kind, atomic = match.groups()
    texts, glc = list(statement.operands), statement.has("glc")
    returns = kind == "load_dword" or bool(atomic and glc)
    if family == "buffer":
        data, index, resource, scalar = exactly(4, texts)
        words = 2 if statement.has("addr64") else 1
        indexed = operand(index, words)[0] if words == 2 or statement.has("offen") else 0
        address = _add(operand(resource, 4)[0], indexed, *operand(scalar), _offset(statement))
        result = (registers(data) or [data])[0] if atomic else data
    else:
        exactly(2 + bool(atomic and glc) + (family == "global"), texts)
        base = texts.pop() if family == "global" else "off"
        result = texts.pop(0) if returns else ""
        data = texts[-1]
        if base.lower() == "off":
            low, high = operand(texts[0], 2)
            address = _add(low, _offset(statement))
            if family == "flat" and layout.lds_offsets:
                address = op("if", op("==", high, APERTURE), layout.at_offset(address), address)
        else:
            address = _add(operand(base, 2)[0], *operand(texts[0]), _offset(statement))
    if atomic:
        values = operand(data, 2 if atomic == "cmpswap" else 1)
        events = _update(atomic, _ADDRESS, values, result if returns else "")
    elif returns:
        events = _read(destination(result)[0], _ADDRESS, ["GLC"] if glc else [])
    else:
        events = (store(_ADDRESS, operand(data)[0], _WORD_BYTES),)
    prepare, in_lds = (Assign(_ADDRESS.name, address),), layout.in_lds(_ADDRESS)
    if family == "flat":
        return Access(prepare, ACTIVE, events, flat_lds=in_lds)
    check = If(in_lds, (Refuse(f"{statement.mnemonic} cannot reach a location in LDS"),))
    return Access(prepare, ACTIVE, (check, *events))


def _lds_addresses(
    base: str, offsets: Iterable[int], layout: Layout
) -> tuple[list[Expr], list[Operation]]:
    """Return a register for each address, and what fills and checks them."""
    addresses: list[Expr] = []
    operations: list[Operation] = []
    refusal = Refuse("a ds_ instruction's address is not a location in LDS")
    for i, offset in enumerate(offsets):
        addresses.append(address := Reg(f"%address{i}"))
        operations += [
            Assign(address.name, layout.at_offset(_add(*operand(base), offset))),
            If(layout.in_lds(address), (), (refusal,)),
        ]
    return addresses, operations


def _lds_move(statement: Statement, match: re.Match[str], layout: Layout) -> Access:
    texts, reads = list(statement.operands), match[1] == "read"
    if match[2]:
        offsets = [_WORD_BYTES * _offset(statement, name) for name in ("offset0", "offset1")]
    else:
        offsets = [_offset(statement) + x for x in range(0, int(match[3]) // 8, _WORD_BYTES)]
    exactly(3 if match[2] and not reads else 2, texts)
    addresses, events = _lds_addresses(texts[reads], offsets, layout)
    if reads:
        for register, address in zip(destination(texts[0], len(offsets)), addresses, strict=True):
            events += _read(register, address)
    else:
        values = [x for text in texts[1:] for x in operand(text, 1 if match[2] else len(offsets))]
        events += [store(x, y, _WORD_BYTES) for x, y in zip(addresses, values, strict=True)]
    return Access((), ACTIVE, tuple(events))


def _lds_update(statement: Statement, match: re.Match[str], layout: Layout) -> Access:
    name = {"wrxchg": "swap", "cmpst": "cmpswap"}.get(match[1], match[1])
    if name in ("min", "max"):
        name = ("s" if match[3] == "i" else "u") + name
    texts = exactly(2 + bool(match[2]) + (name == "cmpswap"), list(statement.operands))
    result = texts.pop(0) if match[2] else ""
    (address,), checks = _lds_addresses(texts[0], [_offset(statement)], layout)
    # ds_cmpst takes the expected value first, unlike the vector instructions.
    data = [x for text in reversed(texts[1:]) for x in operand(text)]
    return Access((), ACTIVE, (*checks, *_update(name, address, data, result)))


def _scalar(statement: Statement, words: int, layout: Layout, generation: int) -> Access:
    result, base, written = exactly(3, list(statement.operands))
    names, offset = destination(result, words), operand(written)[0]
    if isinstance(offset, int) and generation < 8:
        offset *= _WORD_BYTES
    prepare = Assign(_ADDRESS.name, _add(operand(base, 2)[0], offset, _offset(statement)))
    constant = _lookup(_ADDRESS, [(address, 1) for address in layout.constants], 0)
    values = [
        _lookup(_add(_ADDRESS, _WORD_BYTES * i), layout.constants.items(), 0) for i in range(words)
    ]
    events: tuple[Operation, ...] = (
        If(layout.in_lds(_ADDRESS), (Refuse("a scalar load cannot reach a location in LDS"),)),
        *_read(names[0], _ADDRESS, ["K"]),
    )
    if words > 1:
        events = (Refuse("a scalar load of several locations at once"),)
    return Access((prepare,), op("not", constant), events, tuple(assign(names, values)))
