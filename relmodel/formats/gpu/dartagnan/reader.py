"""Dartagnan's .litmus files for GPUs: herd7's columns, with aliases and placed threads."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from relmodel.base.errors import InputError
from relmodel.formats.gpu.dartagnan import Level, check_levels, thread_scopes
from relmodel.formats.gpu.dartagnan.aliases import Alias, Place, places, resolve
from relmodel.formats.gpu.dartagnan.barriers import drop_hangs
from relmodel.formats.gpu.dartagnan.instructions import register_name
from relmodel.formats.litmus.columns import Column, Lower, assemble, read_columns
from relmodel.formats.litmus.frame import Frame
from relmodel.formats.litmus.initial import Initial, Syntax
from relmodel.formats.litmus.types import UNBOUNDED
from relmodel.program.architecture import Architecture
from relmodel.program.expressions import Address
from relmodel.program.litmus import Test, Thread

_SYNTAX = Syntax(register_name, UNBOUNDED)
_ALIAS = re.compile(
    r"(?<![^{;\s])([A-Za-z_]\w*)(?:\s*@\s*(\w+))?\s+aliases\s+([A-Za-z_]\w*)\s*(?=[;}])",
    re.ASCII | re.IGNORECASE,
)
_PROXIES = ("generic", "surface", "texture", "constant")
_PLACEMENT = re.compile(r"\s*([a-z]+)\s*([0-9]{1,9})\s*")


class Dialect(NamedTuple):
    architecture: Architecture
    #: Outermost first. A heading numbers all but the first, by their tags in lower case.
    levels: Sequence[Level]
    #: By a control barrier's tag, the relation between the threads that can meet at it.
    barrier_groups: Mapping[str, str]
    lower: Lower


def read_test(frame: Frame, dialect: Dialect) -> Test:
    initial, known = _initial_state(frame)
    columns = read_columns(frame, dialect.lower)
    threads = [
        Thread(
            tuple(resolve(instruction, known) for instruction in column.code),
            column.offsets,
            registers,
            thread_scopes(dialect.levels, _placement(frame, column, dialect.levels[1:])),
        )
        for column, registers in zip(columns, initial.thread_registers(len(columns)), strict=True)
    ]
    check_levels(threads, frame.source.at(columns[0].offset))
    physical: dict[object, Address] = {
        Address(name): Address(place.physical)
        for name, place in known.items()
        if place.physical != name
    }
    # The condition may name an alias, but only physical locations have an initial write.
    memory = dict(initial.memory)
    initial.memory.update({Address(name): 0 for name in known})
    test = assemble(frame, dialect.architecture, _SYNTAX, initial, threads)
    test.memory = memory
    test.observed = [x._replace(place=physical.get(x.place, x.place)) for x in test.observed]
    drop_hangs(test, dialect.barrier_groups)
    return test


def _initial_state(frame: Frame) -> tuple[Initial, dict[str, Place]]:
    matches = list(_ALIAS.finditer(frame.text, frame.init.start, frame.init.stop + 1))
    text = frame.text
    for match in matches:
        text = text[: match.start()] + " " * len(match[0]) + text[match.end() :]
    initial = Initial(frame._replace(text=text), _SYNTAX)
    declared: dict[str, Alias | None] = {address.name: None for address in initial.memory}
    for match in matches:
        name, proxy = match[1], (match[2] or "generic").lower()
        span = frame.source.at(match.start())
        if proxy not in _PROXIES:
            raise InputError(f"expected one of {', '.join(_PROXIES)} after '@'", span)
        if name in declared:
            raise InputError(f"'{name}' is declared twice", span)
        declared[name] = Alias(match[3], proxy == "generic", span)
    known = places(declared)
    # `x = y` gives x the initial value of y, where herd7 would give it y's address.
    for address, given in initial.memory.items():
        if isinstance(given, Address):
            source = known.get(given.name)
            copied = initial.memory[Address(source.physical)] if source else given
            if isinstance(copied, Address):
                message = f"{address} copies '{given}', which has no value yet"
                raise InputError(message, frame.source.at(frame.init.start))
            initial.memory[address] = copied
    return initial, known


def _placement(frame: Frame, column: Column, levels: Sequence[Level]) -> list[int]:
    parts = [_PLACEMENT.fullmatch(part) for part in column.heading.lower()[1:].split(",")]
    numbers = {part[1]: int(part[2]) for part in parts if part}
    words = [x.tag.lower() for x in levels if not x.is_optional or x.tag.lower() in numbers]
    if column.heading[:1] != "@" or len(parts) != len(words) or numbers.keys() != set(words):
        example = ", ".join(f"{word} 0" for word in reversed(words))
        message = f"expected the thread's place after its name, such as P0@{example}"
        raise InputError(message, frame.source.at(column.offset))
    return [numbers[word] for word in words]
