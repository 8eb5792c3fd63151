"""How a kernel is launched, as a YAML file or the command line says."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import yaml

from relmodel.base import files
from relmodel.base.documents import Document, compose
from relmodel.base.errors import InputError, suggestion
from relmodel.base.files import PathLike
from relmodel.base.source import Source, Span
from relmodel.base.tokens import integer
from relmodel.formats.ssa.nvptx import floats
from relmodel.formats.ssa.nvptx.grid import Shape
from relmodel.formats.ssa.nvptx.integers import Type

_TYPES = (*(f"{kind}{bits}" for kind in "usib" for bits in (8, 16, 32, 64)), "f16", "f32", "f64")
_SHAPES = ("grid", "block", "cluster")
_KEYS = ("kernel", *_SHAPES, "dynamic_shared_bytes", "cooperative", "arguments", "final")
_ARGUMENT = re.compile(r"(?:(\w+):)?([a-z]\w*)(?:\[(\w+)\])?(?:=(.*))?")
#: A buffer's initial bytes are kept in memory.
_MOST_BYTES = 1 << 28


class Element(NamedTuple):
    """The type of a buffer's elements or of a number, such as `u32`."""

    name: str

    @classmethod
    def named(cls, name: str) -> Element:
        if name not in _TYPES:
            raise InputError(f"unknown type '{name}'; expected one of {', '.join(_TYPES)}")
        return cls(name)

    @property
    def size(self) -> int:
        return int(self.name[1:]) // 8

    def pattern(self, text: str) -> int:
        bits = 8 * self.size
        if self.name[0] == "f":
            try:
                return floats.encoded(float(re.sub(r"\.(?=inf|nan)", "", text.lower())), bits)
            except ValueError:
                raise InputError(f"expected a number of type {self.name}, found '{text}'") from None
        value = integer(text)
        if value is None or not -(1 << (bits - 1)) <= value < 1 << bits:
            raise InputError(f"expected an integer that fits {self.name}, found '{text}'")
        return value % (1 << bits)

    def value(self, pattern: int) -> float:
        bits = 8 * self.size
        if self.name[0] == "f":
            return floats.decoded(pattern, bits)
        return Type(bits, is_signed=self.name[0] in "si").value(pattern)


class Buffer(NamedTuple):
    name: str
    type: Element
    length: int
    #: One pattern for all its elements, or one for each.
    initial: Sequence[int]


class Scalar(NamedTuple):
    #: Without one, it has the type of its parameter.
    type: Element | None
    text: str


class Alias(NamedTuple):
    """Another pointer to an earlier buffer."""

    name: str


class Structure(NamedTuple):
    fields: Sequence[Argument]


class Argument(NamedTuple):
    value: Buffer | Scalar | Alias | Structure
    span: Span | None = None


class Contents(NamedTuple):
    """What a buffer must hold at the end: one value for all its elements, or one for each."""

    values: Sequence[str]
    span: Span


@dataclass(frozen=True)
class Description:
    kernel: str | None = None
    grid: Shape | None = None
    block: Shape | None = None
    cluster: Shape | None = None
    dynamic_shared_bytes: int = 0
    cooperative: bool = False
    arguments: Sequence[Argument] = ()
    final: Mapping[str, Contents] = field(default_factory=dict)
    #: Where each key is given.
    spans: Mapping[str, Span] = field(default_factory=dict)


def _count(text: str, what: str, least: int = 1) -> int:
    if (value := integer(text)) is None or not least <= value < 1 << 31:
        raise InputError(f"expected {what}, a whole number from {least} up, found '{text}'")
    return value


def _shape(words: Sequence[str]) -> Shape:
    if not 1 <= len(words) <= 3:
        raise InputError("expected one to three sizes")
    x, y, z, *_ = (*(_count(word, "a size") for word in words), 1, 1)
    return x, y, z


def _buffer(name: str, of: Element, count: str | None, initial: Sequence[int]) -> Buffer:
    length = len(initial) if count is None else _count(count, "a count of elements", 0)
    if len(initial) not in (0, 1, length):
        raise InputError(f"{name} has {length} elements, and {len(initial)} initial values")
    if length * of.size > _MOST_BYTES:
        raise InputError(f"{name} has over {_MOST_BYTES:,} bytes; a small launch needs fewer")
    return Buffer(name, of, length, initial or [0])


def _argument(text: str, number: int) -> Argument:
    if text.startswith("@"):
        return Argument(Alias(text[1:]))
    match = _ARGUMENT.fullmatch(text.replace(" ", ""))
    if not match or text in ("inf", "nan"):
        return Argument(Scalar(None, text))
    name, type_name, count, values = match.groups()
    of = Element.named(type_name)
    if count is None:
        return Argument(Scalar(of, values or ""))
    initial = [of.pattern(x) for x in values.split(",")] if values else []
    return Argument(_buffer(name or f"arg{number}", of, count, initial))


def describe_launch(
    file: PathLike | Source | None = None,
    *,
    kernel: str | None = None,
    grid: str | None = None,
    block: str | None = None,
    cluster: str | None = None,
    shared: str | None = None,
    cooperative: bool = False,
    arguments: Iterable[str] = (),
) -> Description:
    """Read a launch file, if there is one, and put what the command line says in its place."""
    found = _Reader(files.read(file), "a launch file").description() if file else Description()
    changes: dict[str, object] = {"kernel": kernel, "cooperative": cooperative or None}
    option = "--shared"
    try:
        changes["dynamic_shared_bytes"] = shared and _count(shared, "a number of bytes", 0)
        for key, text in zip(_SHAPES, (grid, block, cluster), strict=True):
            option, changes[key] = f"--{key}", None
            if text is not None:
                changes[key] = _shape(re.split(r" *[,x] *", text.strip()))
        option = "--arg"
        changes["arguments"] = [_argument(x, i) for i, x in enumerate(arguments)] or None
    except InputError as error:
        raise InputError(f"{option}: {error.message}") from None
    given = {key: value for key, value in changes.items() if value is not None}
    spans = {key: span for key, span in found.spans.items() if key not in given}
    return replace(found, spans=spans, **given)  # type: ignore[arg-type]


class _Reader(Document):
    def description(self) -> Description:
        if (root := compose(self._source)) is None:
            raise InputError("the launch file is empty", self._source.at(0))
        fields, values = self.fields(root, _KEYS), dict[str, object]()
        for key, node in fields.items():
            with self.placing_errors(node):
                values[key] = self._value(key, node)
        spans = {key: self.at(node) for key, node in fields.items()}
        return Description(spans=spans, **values)  # type: ignore[arg-type]

    def _value(self, key: str, node: yaml.Node) -> object:
        match key:
            case "kernel":
                return self.text(node)
            case "dynamic_shared_bytes":
                return _count(self.text(node), "a number of bytes", 0)
            case "cooperative":
                if (text := self.text(node).lower()) not in yaml.SafeLoader.bool_values:
                    raise InputError("expected true or false")
                return yaml.SafeLoader.bool_values[text]
            case "arguments":
                return [self._argument(x) for x in self.items(node)]
            case "final":
                buffers = self.fields(node).items() if node.value else ()
                return {name: Contents(self._texts(x), self.at(x)) for name, x in buffers}
        return _shape(self._texts(node))

    def _texts(self, node: yaml.Node | None) -> list[str]:
        return [self.text(x) for x in self.items(node)]

    def _argument(self, node: yaml.Node, depth: int = 0) -> Argument:
        with self.placing_errors(node):
            return Argument(self._meaning(node, depth), self.at(node))

    def _meaning(self, node: yaml.Node, depth: int) -> Buffer | Scalar | Alias | Structure:
        if isinstance(node, yaml.ScalarNode):
            return Scalar(None, self.text(node))
        given = self.fields(node, ("buffer", "type", "count", "init", "value", "same_as", "fields"))
        if given.keys() == {"same_as"}:
            return Alias(self.text(given["same_as"]))
        if given.keys() == {"fields"} and not depth:
            return Structure([self._argument(x, 1) for x in self.items(given["fields"])])
        of = None
        if "type" in given:
            with self.placing_errors(given["type"]):
                of = Element.named(self.text(given["type"]))
        if given.keys() - {"type"} == {"value"}:
            return Scalar(of, self.text(given["value"]))
        if of and given.keys() - {"type", "count", "init"} == {"buffer"} and len(given) > 2:
            initial = []
            for item in self.items(given.get("init")):
                with self.placing_errors(item):
                    initial.append(of.pattern(self.text(item)))
            count = self.text(given["count"]) if "count" in given else None
            return _buffer(self.text(given["buffer"]), of, count, initial)
        raise InputError(
            "expected {buffer, type, count, init}, {type, value}, {same_as} or, for a structure "
            "of those, {fields}"
        )


def unknown(what: str, name: str, known: Iterable[str], span: Span | None) -> InputError:
    known = list(known)
    listing = f"; there {'are' if known[1:] else 'is'} {', '.join(known) or 'none'}"
    return InputError(f"there is no {what} '{name}'{suggestion(name, known) or listing}", span)
