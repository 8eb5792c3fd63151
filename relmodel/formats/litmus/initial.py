"""The initial state of a .litmus file, and the places and values that it is written in."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from relmodel.base import limits
from relmodel.base.errors import InputError, RelmodelError, UnsupportedError
from relmodel.base.memos import memo
from relmodel.base.source import Source
from relmodel.base.tokens import integer
from relmodel.formats.litmus.frame import Frame
from relmodel.formats.litmus.types import INT, UNBOUNDED, Type, read_type
from relmodel.program.expressions import Address, Value

#: Gives the name under which a register is kept and shown, or None if the word is not one.
RegisterName = Callable[[str], str | None]


_VALUE = re.compile(r"&?\s*([A-Za-z_][\w.]*)(?:\s*([-+])\s*([0-9]{1,9}))?", re.ASCII)
_WRAPPED = r"ATOMIC(?:64|_LONG)?_INIT\s*\((.*)\)|\(([\w\s*]+)\)\s*(\S.*)"
_ENTRY = re.compile(
    r"""(?P<type>(?:[A-Za-z_]\w*\s+|[A-Za-z_]\w*(?=\*)|\*\s*)*?)
        (?:P?(?P<thread>[0-9]{1,6})\s*:\s*(?P<register>[%$]?[\w.]+) | (?P<shared>%\w+)
          | \[\s*(?P<bracketed>[A-Za-z_][\w.]* (?:\s*\([^=]*\))? )\s*\]
          | (?P<name>[A-Za-z_][\w.]* (?:\s*\([^=]*\))? ) \s* (?:\[\s*(?P<length>[0-9]{1,9})\s*\])? )
        \s* (?:=\s*(?P<value>.+))?""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_ELEMENT = r"=\s*&?\s*([A-Za-z_][\w.]*)\s*\[\s*([0-9]{1,6})\s*\]$"
#: What only tests of virtual memory or of memory tags have in their states.
_PAGE_TABLES = re.compile(r"\b(?:pte|pa|ttd|tag|phy|parel1)\s*\(|\b(?:pte|phy)_|\boa\s*:", re.I)
#: `_ENTRY` takes quadratic time over what comes before the `=`.
_LONGEST_TYPE = 200


def read_value(text: str) -> Value | None:
    if (number := integer(text)) is not None:
        return number
    if 0 < text.count("(") <= limits.NESTING and (wrapped := re.fullmatch(_WRAPPED, text)):
        value = read_value((wrapped[1] or wrapped[3] or "").strip())
        cast = wrapped[2] and read_type(wrapped[2].split())
        return cast.cast(value) if cast and value is not None else value
    if text == "NULL":
        return 0
    if match := _VALUE.fullmatch(text):
        return Address(match[1], int(match[2] + match[3]) if match[2] else 0)
    return None


def _by_number(register: str) -> object:
    stem, *rest = re.split(r"([0-9]{1,9})", register, maxsplit=1)
    return stem, int(rest[0]) if rest else -1, rest[1:]


def _bytes(element: Type) -> int:
    return element.bits // 8 or 8


class Syntax(NamedTuple):
    """How one format writes its initial and final states."""

    register: RegisterName
    default_type: Type = INT
    value: Callable[[str], Value | None] = read_value
    #: Gives a key that puts registers in the order in which herd7 shows them.
    rank: Callable[[str], object] = _by_number
    #: Gives the distance between the addresses of an array's elements.
    stride: Callable[[Type], int] = _bytes
    #: Gives the value that a place of some type has when a condition finds it equal to a constant.
    equal_value: Callable[[Type, Value], Value] = Type.cast
    #: Gives the location that a name, or a text such as `PTE(x)`, stands for, if it is one.
    #: Without this, locations are plain names.
    location: Callable[[str], Address | None] | None = None
    #: Completes a value, given the location that it is in or is compared with.
    completed: Callable[[Address, Value], Value] | None = None
    #: Gives the thread and the usual spelling of what is inside `fault(...)` in a condition.
    fault: Callable[[str], tuple[int, str]] | None = None


class _Entry(NamedTuple):
    #: A thread's number, ALL_THREADS for a symbolic register, or None for memory.
    thread: int | None
    name: str
    type: Type | None
    #: One for each location of an array. Empty if the entry only declares a type.
    values: tuple[Value, ...]
    is_array: bool = False
    offset: int = 0


ALL_THREADS = -1


class _Stated:
    """What the text of an initial state says. Positions are within that text."""

    def __init__(self, state: str, syntax: Syntax) -> None:
        self.memory: dict[Address, Value] = {}
        self.registers: dict[int, dict[str, Value]] = {}
        self.types: dict[tuple[int | None, str], Type] = {}
        self.lengths: dict[str, int] = {}
        self.first_mention: dict[int, int] = {}
        self._source, self._syntax = Source("", state), syntax
        offset, later = 0, []
        for text in state.split(";"):
            if entry := text.strip():
                # The address of an element needs its array's type, which may be declared after it.
                if entry[-1] == "]" and (match := re.search(_ELEMENT, entry)):
                    later.append((match, offset + text.index(entry)))
                else:
                    self._add(entry, offset + text.index(entry))
            offset += len(text) + 1
        for match, offset in later:
            distance = int(match[2]) * syntax.stride(self.types.get((None, match[1]), INT))
            self._add(f"{match.string[: match.start()]}={match[1]}+{distance}", offset)

    def _add(self, entry: str, offset: int) -> None:
        try:
            thread, name, declared, values, is_array, start = _read_entry(entry, self._syntax)
        except RelmodelError as error:
            raise error.at(self._source.at(offset)) from None
        if declared:
            self.types[thread, name] = declared
        if thread is not None:
            self.first_mention.setdefault(thread, offset)
            if values:
                self.registers.setdefault(thread, {})[name] = values[0]
            return
        if is_array:
            self.lengths[name] = len(values)
            for i, value in enumerate(values):
                self.memory[Address(name, i * self._syntax.stride(declared or INT))] = value
        elif values:
            self.memory[Address(name, start)] = values[0]
        else:
            self.memory.setdefault(Address(name, start), 0)
        if len(self.memory) > limits.EVENTS:
            message = f"more than {limits.EVENTS} locations"
            raise UnsupportedError(message, self._source.at(offset))


#: Batches repeat their initial states.
_stated = memo(1024)(_Stated)


class Initial:
    """Registers are kept by thread, under the names that the format's syntax gives them."""

    def __init__(self, frame: Frame, syntax: Syntax) -> None:
        try:
            stated = _stated(frame.text[frame.init], syntax)
        except RelmodelError as error:
            raise error.moved(frame.source, frame.init.start) from None
        self.memory, self.types = dict(stated.memory), dict(stated.types)
        self.registers: Mapping[int, Mapping[str, Value]] = stated.registers
        self.lengths: Mapping[str, int] = stated.lengths
        self._frame, self._first_mention = frame, stated.first_mention

    def values(self) -> list[Value]:
        """Return what the locations and the registers start with."""
        values = list(self.memory.values())
        for registers in self.registers.values():
            values += registers.values()
        return values

    def thread_registers(self, count: int) -> list[tuple[tuple[str, Value], ...]]:
        """Return the registers of each of `count` threads."""
        for thread, offset in self._first_mention.items():
            if thread >= count:
                span = self._frame.source.at(self._frame.init.start + offset)
                raise InputError(f"there is no thread {thread}", span)
        shared = self.registers.get(ALL_THREADS, {})
        return [tuple({**shared, **self.registers.get(i, {})}.items()) for i in range(count)]

    @property
    def sizes(self) -> dict[str, int]:
        """The bytes of each variable that is declared with an integer type."""
        sizes = {name: x.bits // 8 for (thread, name), x in self.types.items() if thread is None}
        for name in self.lengths:
            sizes[name] = _bytes(self.types.get((None, name), INT))
        return sizes


@memo(8192)
def _read_entry(text: str, syntax: Syntax) -> _Entry:
    if not syntax.location and _PAGE_TABLES.search(text):
        raise UnsupportedError("virtual memory and memory tags, without the variant vmsa or memtag")
    match = _ENTRY.fullmatch(text) if len(text.partition("=")[0]) < _LONGEST_TYPE else None
    if not match:
        raise InputError("expected an entry such as 'x=1' or '0:r1=x', and then ';'")
    declared = _declared_type(match["type"], is_register=bool(match["register"]))
    if word := match["register"] or match["shared"]:
        if (register := syntax.register(word)) is None:
            raise InputError(f"'{word}' is not a register")
        values = _initial_values(match["value"], declared, syntax)
        return _Entry(int(match["thread"] or ALL_THREADS), register, declared, values)
    place = _location(match["name"] or match["bracketed"], syntax)
    if match["length"]:
        values = _elements(match["value"], int(match["length"]), declared, syntax)
        return _Entry(None, place.name, declared, values, is_array=True)
    values = _initial_values(match["value"], declared, syntax)
    if syntax.completed:
        values = tuple(syntax.completed(place, value) for value in values)
    return _Entry(None, place.name, declared, values, offset=place.offset)


def _declared_type(text: str, is_register: bool) -> Type | None:
    if not (words := text.replace("*", " * ").split()):
        return None
    if declared := read_type(words):
        return declared
    if is_register and words[-1].endswith("_t"):
        return UNBOUNDED  # As in herd7: a register's type only affects how it is shown.
    raise UnsupportedError(f"the type '{' '.join(words)}'")


def _location(text: str, syntax: Syntax) -> Address:
    plain = None if "(" in text else Address(text)
    place = syntax.location(text) if syntax.location else plain
    if place is None:
        raise InputError(f"'{text[:40]}' is not a location")
    return place


def _initial_values(text: str | None, declared: Type | None, syntax: Syntax) -> tuple[Value, ...]:
    """Return the one value of what is not an array, or none if the entry only declares a type."""
    if not text:
        return ()
    if text[0] + text[-1] == "{}" and syntax.value(text) is None:
        if "," in text:
            raise InputError("only an array takes several values")
        text = text[1:-1]
    return (_initial_value(text.strip(), declared, syntax),)


def _elements(
    text: str | None, length: int, declared: Type | None, syntax: Syntax
) -> tuple[Value, ...]:
    if length > limits.ARRAY_CELLS:
        raise UnsupportedError(f"an array of more than {limits.ARRAY_CELLS} elements")
    texts = text[1:-1].split(",") if text else []
    if len(texts) > length or (text and text[0] + text[-1] != "{}"):
        raise InputError(f"expected up to {length} values in {{ }}")
    values = [_initial_value(x.strip(), declared, syntax) for x in texts]
    return (*values, *[0] * (length - len(values)))


def _initial_value(text: str, declared: Type | None, syntax: Syntax) -> Value:
    value = syntax.value(text)
    if value is None:
        hint = "; is a ';' missing?" if "=" in text else ""
        raise InputError(f"expected a number or an address, found '{text[:40]}'{hint}")
    return declared.cast(value) if declared else value
