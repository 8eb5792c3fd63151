"""The sections of a DXIL dump around the code: constants, variables and metadata."""

from __future__ import annotations

import re
from typing import NamedTuple

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.source import Source, Span
from relmodel.base.tokens import single_spaced
from relmodel.formats.ssa.shaders.steps import Triple, lines

_HEADING = re.compile(r"([A-Z][\w -]*|(?:dx|llvm)\.\w+):")
_VALUE = re.compile(r"(%\d+) ?((?:struct )?[\w.]*[\[\]\d*]*)")
_INTEGER = re.compile(r"(%\d+) ?int(1|8|16|32|64) ?= ?int\d+ (-?\d{1,20})")
_VARIABLE = re.compile(r"address_space\((\d{1,9})\).*?val_id:(\d+)", re.DOTALL)
_WORD = r"V:int32 ?(%\d+)int32\n"
#: Number, symbol, name, space, first register, count and kind. A flag follows if it is writable.
_RESOURCE = re.compile(rf"{_WORD}V:.*\*\nS:.*\n(?:{_WORD}){{4}}V:int(1|32) ")
#: A property's tag, and then a list of three numbers.
_PROPERTY = re.compile(rf"(?={_WORD}\\\n{_WORD * 3})")
_NUM_THREADS, _RAW_BUFFER = 4, 11


class Value(NamedTuple):
    name: str
    type: str


def values_in(text: str) -> list[Value]:
    return [Value(*match) for match in _VALUE.findall(text)]


def bits_of(type_: str) -> int:
    """Return the width of a number's type, or 0 for any other type."""
    match = re.fullmatch(r"(?:int|float)(1|8|16|32|64)", type_)
    return int(match[1]) if match else 0


class Module:
    def __init__(self, source: Source) -> None:
        self._sections: dict[str, list[tuple[str, Span]]] = {}
        self.start = source.at(0)
        section: list[tuple[str, Span]] = []
        for line, span in lines(source):
            if line.startswith("Shader:") and not line.endswith("COMPUTE"):
                raise UnsupportedError("only compute shaders are checked", span)
            if (heading := _HEADING.fullmatch(line)) and line != "S:":
                if heading[1] == "Shader body":
                    if heading[1] in self._sections:
                        raise UnsupportedError("a second shader body", span)
                    self.start = span
                section = self._sections.setdefault(heading[1], [])
            else:
                section.append((line, span))
        self.body = [
            (single_spaced(line, span), span)
            for line, span in self._sections.get("Shader body", [])
        ]
        if not self.body:
            raise InputError("the dump has no 'Shader body:' with instructions", self.start)
        #: The address space of each global variable.
        self.variables = {
            f"%{number}": int(space)
            for space, number in _VARIABLE.findall(self._text("Global variables"))
        }
        self.constants: dict[str, int] = {}
        self.other_constants: dict[str, Span] = {}
        for line, span in self._sections.get("Constants", []):
            if match := _INTEGER.fullmatch(line):
                self.constants[match[1]] = int(match[3]) % (1 << int(match[2]))
            elif match := _VALUE.match(line):
                self.other_constants[match[1]] = span

    def _text(self, heading: str) -> str:
        return "".join(line + "\n" for line, _ in self._sections.get(heading, []))

    def is_raw(self, number: int, writable: bool) -> bool:
        """Whether a range of resources holds buffers that are addressed by the byte."""
        wanted = (number, _RAW_BUFFER, writable)
        return any(
            (self.constants.get(own), self.constants.get(kind), following == "1") == wanted
            for own, kind, following in _RESOURCE.findall(self._text("dx.resources"))
        )

    def local_size(self) -> Triple | None:
        # The properties come last, after resources that could be taken for one.
        for names in _PROPERTY.findall(self._text("dx.entryPoints"))[::-1]:
            tag, x, y, z = (self.constants.get(name, 0) for name in names)
            if tag == _NUM_THREADS and x * y * z:
                return x, y, z
        return None
