"""Page-table descriptors as values, and the locations that hold them.

There is one level of table and a page for each variable. The physical page PA(x) is the location
that the rest of relmodel knows as x.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from relmodel.base.errors import InputError, UnsupportedError, suggestion
from relmodel.base.memos import memo
from relmodel.base.tokens import integer
from relmodel.formats.cpu.aarch64.names import DEVICE_ATTRIBUTES, NORMAL_ATTRIBUTES
from relmodel.formats.cpu.aarch64.system.modes import Updates
from relmodel.program.expressions import Address, Marks, Record, Value, marks

_NORMAL = tuple(group[0] for group in NORMAL_ATTRIBUTES)
_LONG_NAMES = {
    "Non-shareable": "NSH", "Inner-shareable": "ISH", "Outer-shareable": "OSH",
    "Inner-write-back": "iWB", "Inner-write-through": "iWT", "Inner-non-cacheable": "iNC",
    "Outer-write-back": "oWB", "Outer-write-through": "oWT", "Outer-non-cacheable": "oNC",
}  # fmt: skip
#: For each flag: its bit in a descriptor, and its value when that bit is set.
_BITS = {"af": (10, 1), "db": (7, 0), "dbm": (51, 1), "valid": (0, 1), "el0": (6, 1), "x": (54, 0)}
_ALL_BITS = sum(1 << bit for bit, _ in _BITS.values())
_ENTRY = re.compile(r"(?:PTE|TTD)\((.+)\)|pte_(.+)")
_PAGE = re.compile(r"PA\((.+)\)|phy_(.+)")
_NAME = re.compile(r"[A-Za-z_][\w.]*")
_PART = re.compile(r"(?:\([^()]*\)|[^,])+")


class Fields(NamedTuple):
    #: The page: a variable, or the location of a descriptor.
    oa: str
    af: int = 1
    db: int = 1
    dbm: int = 0
    valid: int = 1
    el0: int = 1
    x: int = 1
    attrs: tuple[str, ...] = _NORMAL

    @property
    def is_tagged(self) -> bool:
        return "TaggedNormal" in self.attrs


class Descriptor(Record):
    fields: Fields

    def combined(self, name: str, number: int) -> Value | None:
        """Flags can be set, cleared and tested with masks."""
        cleared = ~number & (1 << 64) - 1
        if name == "|" and not number & ~_ALL_BITS:
            return self._with_bits(number, True)
        if name == "&" and not cleared & ~_ALL_BITS:
            return self._with_bits(cleared, False)
        if name == "&" and not number & ~_ALL_BITS:
            bits = (1 << bit for x, (bit, on) in _BITS.items() if getattr(self.fields, x) == on)
            return number & sum(bits)
        return None

    def _with_bits(self, mask: int, are_set: bool) -> Descriptor:
        flags = {x: int(on == are_set) for x, (bit, on) in _BITS.items() if mask >> bit & 1}
        return descriptor(self.fields._replace(**flags))  # type: ignore[arg-type]


def page_text(name: str) -> str:
    return name if name.startswith("PTE(") else f"PA({name})"


@memo(1 << 12)
def descriptor(fields: Fields) -> Descriptor:
    """Its text has the page, and what differs from the defaults."""
    usual = Fields("")
    parts = [f"oa:{page_text(fields.oa)}"]
    parts += [f"{x}:{getattr(fields, x)}" for x in _BITS if getattr(fields, x) != getattr(usual, x)]
    if fields.attrs != usual.attrs:
        is_just_tagged = fields.is_tagged and fields.attrs[1:] == usual.attrs[1:]
        parts.append(f"attrs:({','.join(fields.attrs[:1] if is_just_tagged else fields.attrs)})")
    found = Descriptor(f"({', '.join(parts)})")
    found.fields = fields
    return found


def is_entry(address: Value) -> int:
    return int(isinstance(address, Address) and address.name.startswith("PTE("))


def entry_of(address: Value) -> Value:
    """Return where a descriptor is. What is no address stays, for the access to report."""
    return Address(f"PTE({address.name})") if isinstance(address, Address) else address


def mapped_by(entry: Address) -> str:
    return entry.name[len("PTE(") : -1]


@memo(1 << 12)
def usual_descriptor(entry: Address) -> Descriptor:
    """It maps a page to itself. Page tables are out of the reach of EL0."""
    name = mapped_by(entry)
    return descriptor(Fields(name, el0=1 - is_entry(Address(name))))


@memo(1 << 12)
def marks_of(updates: Updates, value: Value) -> Marks:
    """Return what the write of a descriptor shows to the model."""
    if not isinstance(value, Descriptor):
        return marks("", ())
    fields = value.fields
    is_writable = fields.db or (fields.dbm and updates.dirty_state)
    tags = {
        "PTEV" if fields.valid else "PTEINV": True,
        "PTEAF0": not fields.af,
        "PTEDB0": not fields.db,
        "Writable": is_writable and (fields.af or updates.access_flag),
        **{f"PTE{name}": True for name in fields.attrs},
    }
    names = list(filter(tags.get, tags))
    return marks(f"{names} at {fields.oa}", names, [("same-page", fields.oa)])


def read_entry(text: str) -> Address | None:
    if not (match := _ENTRY.fullmatch(text)):
        return None
    name = match[1] or match[2]
    if ":" in name:
        raise UnsupportedError(f"the translation of code ({text})")
    inner = Address(name) if _NAME.fullmatch(name) else read_entry(name)
    return inner and Address(f"PTE({inner.name})")


def read_page(text: str) -> str | None:
    if text.startswith("PA(") and ":" in text:
        raise UnsupportedError(f"the translation of code ({text})")
    if (match := _PAGE.fullmatch(text)) and _NAME.fullmatch(name := match[1] or match[2]):
        return name
    entry = read_entry(text)
    return entry and entry.name


def read_descriptor(text: str) -> Descriptor:
    """Without `oa` its page is left empty, for the location that holds it to supply."""
    fields, attributes = Fields(""), list[str]()
    for part in _PART.findall(text[1:-1]):
        key, _, rest = part.partition(":")
        if key in ("attrs", "Attrs") or not rest:
            attributes += rest.strip("()").split(",") if rest else [key]
        elif key == "oa" and (page := read_page(rest)):
            fields = fields._replace(oa=page)
        elif key in _BITS and integer(rest) in (0, 1):
            fields = fields._replace(**{key: integer(rest)})  # type: ignore[arg-type]
        else:
            flags = ", ".join(_BITS)
            raise InputError(
                f"expected oa:PA(x), attrs:(...), or 0 or 1 for {flags}; found '{part}'"
            )
    return descriptor(fields._replace(attrs=_attributes(attributes)))


def _attributes(words: list[str]) -> tuple[str, ...]:
    names = {_LONG_NAMES.get(word, word) for word in words}
    known = [*DEVICE_ATTRIBUTES, *(name for group in NORMAL_ATTRIBUTES for name in group)]
    for name in sorted(names.difference(known)):
        raise InputError(f"unknown memory attribute '{name[:40]}'{suggestion(name, known)}")
    if len(names) == 1 and names.issubset(DEVICE_ATTRIBUTES):
        return tuple(names)
    chosen = tuple(
        next((x for x in group[1:] if x in names), group[0]) for group in NORMAL_ATTRIBUTES
    )
    if not names.issubset((*chosen, "Normal")):
        raise InputError(f"the memory attributes {', '.join(sorted(names))} conflict")
    return chosen
