"""Litmus tests in GCN assembly. A thread is lane 0 of a wave of its own."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence

from relmodel.base.errors import InputError, RelmodelError, UnsupportedError, suggestion
from relmodel.base.source import Source, Span
from relmodel.formats import Options
from relmodel.formats.gpu.gcn.accesses import Layout
from relmodel.formats.gpu.gcn.assembly import Listing, registers, statement
from relmodel.formats.gpu.gcn.effects import Assumptions, effects_at
from relmodel.formats.gpu.gcn.operands import ACTIVE
from relmodel.formats.gpu.gcn.targets import Target, target
from relmodel.formats.gpu.gcn.waves import Wave, lower_wave
from relmodel.formats.litmus.columns import Column, assemble, read_columns
from relmodel.formats.litmus.frame import Frame, read_frame
from relmodel.formats.litmus.initial import Initial, Syntax
from relmodel.formats.litmus.types import Type
from relmodel.program.architecture import (
    ONE_EVENT_UPDATES,
    Architecture,
    event_set,
    relation,
    same_scope,
)
from relmodel.program.expressions import Address, Value
from relmodel.program.litmus import Test, Thread

ARCHITECTURE = Architecture(
    name="GCN",
    default_model="gcn",
    unfilled=ONE_EVENT_UPDATES,
    own_names={
        "L": event_set("accesses to LDS, and its initial writes", "M & range([L] ; loc)"),
        "K": event_set("scalar loads"),
        "V": event_set("vector accesses to global memory", r"M \ (IW | L | K)"),
        "X": event_set("atomic updates, each one event in both R and W"),
        "GLC": event_set("vector loads with glc"),
        "Inv": event_set("invalidations of the L1 cache"),
        "Wait": event_set("s_waitcnt"),
        "covers": relation("from an access to the wait that proves it complete"),
        "scu": same_scope("same compute unit", "CU"),
    },
)

_PLACEMENT = re.compile(r"@\s*cu\s*([0-9]{1,6})", re.IGNORECASE)
_WORD = Type(32, False)


def _register_name(word: str) -> str | None:
    return registers(word)[0] if re.fullmatch(r"[vs][0-9]{1,3}|m0", word, re.IGNORECASE) else None


_SYNTAX = Syntax(_register_name)


def wave_thread(
    listing: Listing, wave: Wave, initial: Iterable[tuple[str, Value]], unit: Hashable
) -> Thread:
    values = [(ACTIVE.name, 1), *((name, _WORD.cast(value)) for name, value in initial)]
    offsets = [listing.offsets[i] for i in wave.statements]
    return Thread(wave.code, offsets, tuple(values), (("scu", unit),))


def lds_tags(names: Iterable[str]) -> dict[str, frozenset[str]]:
    return dict.fromkeys(names, frozenset({"L"}))


def check_lds_users(users: Mapping[str, set[Hashable]], span: Span) -> None:
    """`users` gives the work-groups that can reach each LDS location."""
    for name, groups in users.items():
        if len(groups) > 1:
            message = f"{name} is in LDS, so the threads that use it must be in one work-group"
            raise InputError(message, span)


def _no_operations(_: str) -> tuple[()]:
    """An instruction's meaning depends on those before it, so it is given later."""
    return ()


def _listing(source: Source, processor: Target, column: Column) -> Listing:
    statements, offsets, labels = [], list[int](), {}
    for instruction, offset in zip(column.code, column.offsets, strict=True):
        if instruction.operations:
            labels[instruction.text.removesuffix(":")] = len(offsets)
        else:
            statements.append(statement(instruction.text))
            offsets.append(offset)
    listing = Listing(source, processor, statements, offsets, labels, {})
    for index in range(len(statements)):
        effects_at(listing, index, Assumptions())
    return listing


def _unit(source: Source, number: int, column: Column) -> Hashable:
    if not column.heading:
        return f"P{number}"
    if match := _PLACEMENT.fullmatch(column.heading):
        return int(match[1])
    raise InputError(f"expected a heading such as P{number}@cu0", source.at(column.offset))


def _check_lds(frame: Frame, lds: frozenset[str], test: Test, threads: Sequence[Thread]) -> None:
    span = frame.setting_position("lds")
    users: dict[str, set[Hashable]] = {}
    for thread in threads:
        held = [value.name for _, value in thread.registers if isinstance(value, Address)]
        written = [
            word
            for instruction in thread.code
            for word in re.findall(r"[\w.]+", instruction.text)[1:]
        ]
        for name in lds.intersection([*held, *written]):
            users.setdefault(name, set()).add(thread.scopes)
    check_lds_users(users, span)
    for value in test.memory.values():
        if isinstance(value, Address) and value.name in lds:
            raise UnsupportedError(f"a pointer to {value.name}, in LDS, is kept in memory", span)
    if name := min(lds - users.keys(), default=""):
        known = [x.name for t in threads for _, x in t.registers if isinstance(x, Address)]
        raise InputError(f"no thread has the address of {name}{suggestion(name, known)}", span)


def parse(source: Source, _: Options) -> list[Test]:
    frame = read_frame(source)
    try:
        processor = target(frame.setting("target", "gfx900"))
    except RelmodelError as error:
        raise error.at(frame.setting_position("target")) from None
    lds = frozenset(re.findall(r"[^\s,;]+", frame.setting("lds")))
    initial = Initial(frame, _SYNTAX)
    columns = read_columns(frame, _no_operations)
    threads = []
    for number, values in enumerate(initial.thread_registers(len(columns))):
        listing = _listing(source, processor, columns[number])
        wave = lower_wave(listing, 0, Layout(lds))
        threads.append(wave_thread(listing, wave, values, _unit(source, number, columns[number])))
    test = assemble(frame, ARCHITECTURE, _SYNTAX, initial, threads)
    _check_lds(frame, lds, test, threads)
    test.location_tags = lds_tags(lds)
    return [test]
