"""What a module's debug information says: source lines, and the names of variables and fields."""

from __future__ import annotations

import os
import re
from functools import cache

from relmodel.base.source import Source, Span
from relmodel.formats.ssa.llvm.syntax import unescaped
from relmodel.formats.ssa.originals import Original, original

_NODE = re.compile(r"^!(\d{1,9}) = (.*)", re.MULTILINE)
_FIELD = re.compile(r'(\w+): (?:"([^"]*)"|!?([-\w]+))')
_ALIASES = ("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_atomic_type")
#: Metadata may be circular.
_DEEPEST = 64


class Debug:
    """A node is given by its number, and an absent one by an empty string."""

    def __init__(self, module: Source) -> None:
        self._module, self._nodes = module, dict(_NODE.findall(module.text))
        self._parsed: dict[str, dict[str, str]] = {}
        self._sources: dict[str, Original | None] = {}
        #: Gives a place in the C source, or else the given one in the module.
        self.span = cache(self._span)

    def field(self, node: str, name: str) -> str:
        if node not in self._parsed:
            found = _FIELD.findall(self._nodes.get(node, ""))
            self._parsed[node] = {
                key: unescaped(text).decode(errors="replace") or word for key, text, word in found
            }
        return self._parsed[node].get(name, "")

    def _number(self, node: str, name: str) -> int:
        text = self.field(node, name)
        return int(text) if text.isdecimal() and len(text) < 20 else 0

    def _span(self, location: str, offset: int) -> Span:
        file = self.field(location, "file") or self.field(self.field(location, "scope"), "file")
        line, column = self._number(location, "line"), self._number(location, "column")
        if file not in self._sources:
            path = os.path.join(self.field(file, "directory"), self.field(file, "filename"))
            self._sources[file] = original(path)
        found = self._sources[file]
        return (found and found.at(line, column)) or self._module.at(offset)

    def _resolved(self, type_: str) -> str:
        for _ in range(_DEEPEST):
            if self.field(type_, "tag") in _ALIASES:
                type_ = self.field(type_, "baseType")
        return type_

    def pointee(self, type_: str) -> str:
        is_pointer = self.field(type_ := self._resolved(type_), "tag") == "DW_TAG_pointer_type"
        return self.field(type_, "baseType").removeprefix("null") if is_pointer else ""

    def size(self, type_: str) -> int:
        return self._number(self._resolved(type_), "size") // 8

    def _elements(self, type_: str) -> list[str]:
        return re.findall(r"!(\d+)", self._nodes.get(self.field(type_, "elements"), ""))

    def path(self, type_: str, offset: int, size: int) -> tuple[str, bool]:
        """Return such as `[1].next` for some bytes of a type, and whether they are unsigned.

        With a size of 0, it is the largest part that starts there.
        """
        path = ""
        for _ in range(_DEEPEST):
            type_ = self._resolved(type_)
            is_array = self.field(type_, "tag") == "DW_TAG_array_type"
            if not (size or offset or is_array):
                break
            if is_array:
                type_, ranges = self.field(type_, "baseType"), self._elements(type_)
                strides = [self.size(type_) or 1]
                for inner in reversed(ranges[1:]):
                    strides.insert(0, strides[0] * (self._number(inner, "count") or 1))
                for stride in strides:
                    index, offset = divmod(offset, stride)
                    path += f"[{index}]"
            elif member := self._member(type_, offset):
                path += f".{name}" if (name := self.field(member, "name")) else ""
                offset -= self._number(member, "offset") // 8
                type_ = self.field(member, "baseType")
            else:
                break
        is_unsigned = "unsigned" in self.field(type_, "encoding")
        return f"{path}{offset:+}" if offset else path, is_unsigned

    def _member(self, type_: str, offset: int) -> str:
        for member in self._elements(type_):
            start = self._number(member, "offset") // 8
            # The members of the library's own types mean nothing to their users.
            is_own = not self.field(member, "name").startswith(("__", "_Value"))
            if is_own and start <= offset < start + self._number(member, "size") // 8:
                return member
        return ""
