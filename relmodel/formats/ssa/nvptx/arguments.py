"""A launch's arguments as the bytes of a kernel's parameters, and the buffers that they name."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from math import isnan

from relmodel.base.errors import InputError
from relmodel.base.limits import budget
from relmodel.base.source import Span
from relmodel.events.traces import Site
from relmodel.formats.ssa.launches.machine import BYTES_PER_EVENT, Expected
from relmodel.formats.ssa.launches.memory import Variable
from relmodel.formats.ssa.nvptx.addresses import Addresses
from relmodel.formats.ssa.nvptx.launch import (
    Alias,
    Argument,
    Buffer,
    Contents,
    Description,
    Element,
    Scalar,
    Structure,
    unknown,
)
from relmodel.formats.ssa.nvptx.syntax import Declaration, Function
from relmodel.formats.ssa.nvptx.writer import Symbol

_POINTER = Element("u64")


def _signature(parameters: Sequence[Declaration]) -> str:
    lines = (
        f"  {i}: .{x.type} {x.name}" + (f"[{x.count}]" if x.count != 1 else "")
        for i, x in enumerate(parameters)
    )
    return "\n".join(["; its parameters are", *lines]) if parameters else ""


class Arguments:
    def __init__(self, addresses: Addresses) -> None:
        self._addresses = addresses
        self._buffers: dict[str, tuple[Buffer, int]] = {}

    def parameters(self, kernel: Function, description: Description) -> list[Symbol]:
        given, wanted, symbols = description.arguments, kernel.parameters, []
        if len(given) != len(wanted):
            text = f"{kernel.name} takes {len(wanted)} arguments, and is given {len(given)}"
            span = description.spans.get("arguments", kernel.span)
            raise InputError(text + _signature(wanted), span)
        for i, (argument, parameter) in enumerate(zip(given, wanted, strict=True)):
            span = argument.span or parameter.span
            data = self._bytes(argument, parameter, span)
            if isinstance(argument.value, Structure):
                data += bytes(-len(data) % parameter.alignment)
            if len(data) != parameter.size or not _is_of_kind(argument, parameter):
                text = f"argument {i} does not fit its parameter of {kernel.name}"
                raise InputError(text + _signature(wanted), span)
            variable = Variable(parameter.name, len(data), data, is_private=True, is_constant=True)
            symbols.append(Symbol("param", self._addresses.add("param", variable)))
        return symbols

    def _bytes(self, argument: Argument, parameter: Declaration | None, span: Span) -> bytes:
        span = argument.span or span
        match value := argument.value:
            case Structure(fields):
                data = b""
                for part in (self._bytes(x, None, span) for x in fields):
                    data += bytes(-len(data) % len(part)) + part
                return data
            case Scalar(of, text):
                try:
                    of = of or Element.named(parameter.type if parameter else "none")
                    return of.pattern(text).to_bytes(of.size, "little")
                except InputError as error:
                    raise error.at(span) from None
            case Buffer(name) if name in self._buffers:
                text = f"there is already a buffer '{name}'; same_as points to it again"
                raise InputError(text, span)
            case Buffer(name, of, count, initial):
                data = b"".join(x.to_bytes(of.size, "little") for x in initial)
                if len(initial) == 1 and any(initial):  # Zeros need not be kept.
                    data *= count
                address = self._addresses.add("global", Variable(name, count * of.size, data))
                self._buffers[name] = value, address
            case Alias(name) if name not in self._buffers:
                raise unknown("earlier buffer", name, self._buffers, span)
        return self._buffers[value.name][1].to_bytes(_POINTER.size, "little")

    def expected(self, name: str, contents: Contents) -> Iterator[Expected]:
        if name not in self._buffers:
            raise unknown("buffer", name, self._buffers, contents.span)
        (_, of, count, _), address = self._buffers[name]
        if len(contents.values) not in (1, count):
            text = f"{name} has {count} elements, and {len(contents.values)} final values"
            raise InputError(text, contents.span)
        budget().afford(count * BYTES_PER_EVENT, f"the final values of {name}")
        variable, _ = self._addresses.variable("global", address)
        try:
            values = [of.value(of.pattern(text)) for text in contents.values]
        except InputError as error:
            raise error.at(contents.span) from None
        site = Site(contents.span, contents.span, "")
        for i in range(count):
            value = values[i % len(values)]
            tests = partial(_is, of, value), partial(_complaint, f"{name}[{i}]", of, value)
            yield Expected(variable, i * of.size, of.size, *tests, site)


def _is_of_kind(argument: Argument, parameter: Declaration) -> bool:
    """Whether both are floating-point or neither is. Plain bits may be either."""
    of = argument.value.type if isinstance(argument.value, Scalar) else _POINTER
    kinds = {parameter.type[0], of.name[0] if of else "b"}
    return "b" in kinds or "f" not in kinds or kinds == {"f"}


def _is(of: Element, wanted: float, pattern: int) -> bool:
    return (value := of.value(pattern)) == wanted or (isnan(value) and isnan(wanted))


def _complaint(place: str, of: Element, wanted: float, pattern: int) -> str:
    return f"{place} may end as {of.value(pattern)}, and must be {wanted}"
