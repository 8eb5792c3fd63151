"""The locations and values that the states of a system-level test are written in."""

from __future__ import annotations

import re
from collections.abc import Hashable

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.memos import memo
from relmodel.formats.cpu.aarch64 import neon
from relmodel.formats.cpu.aarch64.operands import find_register
from relmodel.formats.cpu.aarch64.system import descriptors, faults, fetch, tags, translation
from relmodel.formats.cpu.aarch64.system.code_values import is_code, read_code_value
from relmodel.formats.cpu.aarch64.system.modes import Mode
from relmodel.formats.litmus.initial import Initial, Syntax, read_value
from relmodel.program.expressions import Address, Value

_TAGGED = re.compile(r"&?([A-Za-z_][\w.]*:[A-Za-z]\w*)(?:\+([0-9]{1,9}))?")
_SIGNED_POINTER = re.compile(r"pac[id]?[ab]?\(.*")
_COLOUR = re.compile(r":[A-Za-z]\w*")
_TAG_LOCATION = re.compile(r"(?:tag|TAG)\((.+)\)")
_RESULT = re.compile(r"parel1_t:\((?:oa:(.+?)(?:,f:0)?|f:1)\)", re.IGNORECASE)


def _register(word: str) -> str | None:
    if name := faults.SYSTEM_REGISTERS.get(word.upper()) or neon.register_name(word):
        return name
    found = find_register(word)
    return found.name if found else None


def _location(spaced: str) -> Address | None:
    text = "".join(spaced.split())
    if (match := _TAG_LOCATION.fullmatch(text)) and isinstance(x := read_value(match[1]), Address):
        return tags.tag_location(x)  # type: ignore[return-value]  # that of an address is one
    name = descriptors.read_page(text) or ("(" not in text and text)
    return Address(name) if name else None


@memo(4096)
def _value(spaced: str) -> Value | None:
    if (code := read_code_value(spaced)) is not None:
        return code
    text = "".join(spaced.split())
    if _COLOUR.fullmatch(text):
        return text
    if text.startswith("{:") and set(names := text[1:-1].split(",")) <= set(tags.COLOURS):
        return sum(1 << tags.COLOURS.index(name) for name in set(names))
    if (match := _RESULT.fullmatch(text)) and (page := descriptors.read_page(match[1] or "PA(_)")):
        return translation.translation_result(Address(page) if match[1] else 0)
    if text.startswith("(") and text.endswith(")"):
        return descriptors.read_descriptor(text)
    if entry := descriptors.read_entry(text):
        return entry
    if page := descriptors.read_page(text):
        return descriptors.page_text(page)
    if match := _TAGGED.fullmatch(text):
        return Address(match[1], int(match[2] or 0))
    if _SIGNED_POINTER.fullmatch(text):
        raise UnsupportedError(f"pointer authentication ({text})")
    return neon.read_lanes(text) if text.startswith("{") else read_value(spaced)


def _completed(place: Address, value: Value) -> Value:
    """A descriptor maps its own variable's page unless it says otherwise."""
    if not descriptors.is_entry(place):
        return value
    if type(value) is str and (page := descriptors.read_page(value)):
        return descriptors.descriptor(descriptors.Fields(page))
    if isinstance(value, descriptors.Descriptor) and not value.fields.oa:
        return descriptors.descriptor(value.fields._replace(oa=descriptors.mapped_by(place)))
    return value


def _fault(text: str) -> tuple[int, str]:
    atom = faults.read_atom(text)
    return atom.thread, str(atom)


SYNTAX = Syntax(_register, value=_value, location=_location, completed=_completed, fault=_fault)


def _is_tag(address: Address) -> bool:
    return address.name.startswith("tag(")


@memo(4096)
def _is_data(address: Address) -> bool:
    return not (_is_tag(address) or descriptors.is_entry(address) or is_code(address))


@memo(4096, typed=True)
def _variable(value: Value, mode: Mode) -> Address | None:
    """Return the variable that a value leads to, and check that the test has its features."""
    if isinstance(value, descriptors.Descriptor) and value.fields.oa:
        return _variable(Address(value.fields.oa), mode)
    if not isinstance(value, Address) or is_code(value):
        return None
    if descriptors.is_entry(value):
        if not mode.translates:
            raise InputError(f"{value} needs -variant vmsa")
        return _variable(Address(descriptors.mapped_by(value)), mode)
    if not _is_tag(value) and ":" not in value.name:
        return Address(value.name)
    if not mode.checked:
        raise InputError(f"{value} needs -variant memtag")
    return Address(value.name.removeprefix("tag(").removesuffix(")").partition(":")[0])


def complete_memory(initial: Initial, mode: Mode, code: str) -> None:
    """Give each variable that the initial state mentions its location, descriptor and tags."""
    memory = initial.memory
    if not mode.translates and (mode.fetches or mode.checked):
        # As in herd7: a test that asks for another feature may carry descriptors that nothing uses.
        for entry in list(filter(descriptors.is_entry, memory)):
            del memory[entry]
    for value in [*memory, *initial.values()]:
        if variable := _variable(value, mode):
            memory.setdefault(variable, 0)
    data = list(filter(_is_data, memory))
    offsets = tags.offsets_in(code) if mode.checked else []
    beyond = [Address(x.name, offset) for x in data for offset in offsets]
    for address in data + beyond if mode.checked else ():
        memory.setdefault(tags.tag_location(address), tags.COLOURS[0])  # type: ignore[arg-type]
    for _ in range(mode.translates + mode.translates_tables):
        data = [Address(f"PTE({name})") for name in dict.fromkeys(x.name for x in data)]
        for entry in data:
            memory.setdefault(entry, descriptors.usual_descriptor(entry))
    for address, value in memory.items():
        if descriptors.is_entry(address) and not isinstance(value, descriptors.Descriptor):
            raise InputError(f"expected a descriptor such as (valid:0) in {address}, found {value}")
        if _is_tag(address) and not _COLOUR.fullmatch(str(value)):
            raise InputError(f"expected a colour such as :red in {address.name}, found {value}")


@memo(4096, typed=True)
def initial_marks(
    address: Address, value: Value, mode: Mode
) -> tuple[frozenset[str], tuple[tuple[str, Hashable], ...]]:
    """Return the tags and keys of an initial write."""
    if descriptors.is_entry(address):
        marks = descriptors.marks_of(mode.any_updates, value)
        page = Address(descriptors.mapped_by(address))
        # As in herd7, no TLBI covers the descriptor of a descriptor.
        covered = () if descriptors.is_entry(page) else (translation.entry_key(page.name),)
        return marks.tags | {"PTE"}, (*marks.keys, *covered)
    if is_code(address):
        return fetch.marks_of(value).tags, ()
    if _is_tag(address):
        return frozenset({"T"}), ()
    if mode.translates:
        return frozenset({"PA"}), (("same-page", address.name),)
    return frozenset(), ()


def extents(initial: Initial) -> tuple[tuple[str, int], ...]:
    """Return the bytes in each variable."""
    sizes = initial.sizes
    ends = {x.name: x.offset + (sizes.get(x.name) or 4) for x in initial.memory if _is_data(x)}
    return tuple(ends.items())
