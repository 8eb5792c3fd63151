"""What one row of a recorded execution says."""

from __future__ import annotations

import re

from relmodel.base.errors import suggestion
from relmodel.formats.recorded.names import ACCESS_TAGS, FULL, IMPLIED, TAGS
from relmodel.formats.recorded.rows import Row
from relmodel.program.expressions import Address, Reg, op
from relmodel.program.instructions import Assume, Operation, fence, load, store, update

KINDS = {
    **dict.fromkeys(("r", "read", "load", "ld", "rd"), "R"),
    **dict.fromkeys(("w", "write", "store", "st", "wr"), "W"),
    **dict.fromkeys(("u", "update", "rmw", "amo", "atomic", "swap", "xchg"), "U"),
    **dict.fromkeys(("f", "fence", "barrier"), "F"),
    **dict.fromkeys(("i", "init", "initial"), "I"),
}
_SPELLINGS = {name.lower(): name for name in TAGS}
_SEEN = "%seen"


class Event:
    def __init__(self, row: Row) -> None:
        self.row, word = row, row.required("kind")
        self.kind, self.tags = KINDS.get(word.lower(), "F"), _tags(row)
        if word.lower() not in KINDS:
            self.tags.add(_fence_tag(row, word))
        for tag in sorted(self.tags):
            if (tag in ACCESS_TAGS) == (self.kind == "F"):
                owners = "accesses" if tag in ACCESS_TAGS else "fences"
                raise row.error("tags", f"'{tag}' is a tag of {owners}")
        self.place = None if self.kind == "F" else row.key("location")
        self.read = row.number("value") if self.kind == "R" else None
        self.written = row.number("value") if self.kind in ("W", "I") else None
        if self.kind == "U":
            self.read, self.written = _old_and_new(row)

    def operations(self, address: Address) -> tuple[Operation, ...]:
        if self.kind == "F":
            implied = (IMPLIED.get(tag, ()) for tag in self.tags)
            return (fence(*self.tags.union(*implied) or FULL),)
        if self.read is None:
            assert self.written is not None
            return (store(address, self.written, tags=self.tags),)
        access = load(_SEEN, address, tags=self.tags)
        if self.written is not None:
            access = update(_SEEN, address, self.written, tags={*self.tags, "X"})
        return access, Assume(op("==", Reg(_SEEN), self.read))


def _fence_tag(row: Row, kind: str) -> str:
    """A fence's tag may stand for its kind."""
    tag = _SPELLINGS.get(kind.lower())
    if tag is None or tag in ACCESS_TAGS:
        hint = suggestion(kind, (x for x in KINDS if len(x) > 2)) or "; expected R, W, U, F or init"
        raise row.error("kind", f"unknown kind '{kind}'{hint}")
    return tag


def _old_and_new(row: Row) -> tuple[int, int]:
    old, arrow, new = row["value"].rpartition("->")
    if not arrow and not row.has("old"):
        message = "an update needs the value that it read: write OLD->NEW, or add a column 'old'"
        raise row.error("value", message)
    read = row.number("value", old) if arrow else row.number("old")
    written = row.number("value", new)
    if row.has("old") and row.number("old") != read:
        raise row.error("old", f"the column value says that {old.strip()} was read")
    return read, written


def _tags(row: Row) -> set[str]:
    words = re.findall(r"[^\s,;|+\[\]'\"]+", row["tags"]) if row.has("tags") else []
    for word in words:
        if word.lower() not in _SPELLINGS:
            hint = suggestion(word, TAGS) or "; 'relmodel names recorded' lists them"
            raise row.error("tags", f"unknown tag '{word}'{hint}")
    tags = {_SPELLINGS[word.lower()] for word in words}
    if tags >= {"Acq", "Rel"}:
        return tags - {"Acq", "Rel"} | {"AcqRel"}
    return tags
