"""What the steps of a shader compute."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from relmodel.base.source import Span
from relmodel.formats.ssa.blocks import Step
from relmodel.formats.ssa.shaders.dispatch import Launch
from relmodel.formats.ssa.shaders.nir_operators import operator
from relmodel.formats.ssa.shaders.values import Descriptor, Opaque, Pointer, Value, merged

Function = Callable[..., Value]


class Functions:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        #: How much arithmetic has been done, which the executor does not count.
        self.computed = 0

    def of(self, step: Step, span: Span) -> Function:
        """That of a system value takes the invocation's id after the step's operand."""
        launch, words = self._launch, step.words
        match step.opcode:
            case "arithmetic":
                return self._arithmetic(step, span)
            case "copy":
                return same
            case "select":
                return partial(_select, span)
            case "pointer":
                return partial(_pointer, span, step.type.bits, *words or [""])
            case "argument":
                return partial(_argument, span, launch)
            case "system value":
                return lambda i, *at: launch.system_value(words[0], i, at, span)
            case "handle" | "descriptor table":
                return partial(_handle, span, words)
        return lambda: Opaque(span)

    def _arithmetic(self, step: Step, span: Span) -> Function:
        name, mask = step.words[0], (1 << step.type.bits) - 1
        width = step.operands[0].type.bits if step.operands else 0
        if not (function := operator(name, width, len(step.operands))):
            return lambda *_: Opaque(span)

        def evaluate(*values: Value) -> Value:
            self.computed += 1
            for value in values:
                if type(value) is not int:
                    return _moved(span, mask, values) if name == "iadd" else merged(values, span)
            result = function(*values)
            return result & mask if type(result) is int else Opaque(span)

        return evaluate


def same(value: Value) -> Value:
    return value


def _select(span: Span, condition: Value, chosen: Value, other: Value) -> Value:
    """The value that is not taken may be opaque."""
    if type(condition) is not int:
        return merged([condition, chosen, other], span)
    return chosen if condition else other


def _handle(span: Span, names: Sequence[str], index: Value) -> Value:
    """Without names, it is that of a table of descriptors."""
    if type(index) is not int:
        return merged([index], span)
    if not names:
        return Descriptor(index)
    first, prefix = names
    return Pointer(f"{prefix}{index}" if index else first)


def _moved(span: Span, mask: int, terms: Sequence[Value]) -> Value:
    """An offset may be added to a descriptor."""
    match terms:
        case [Descriptor(table, start), int(offset)] | [int(offset), Descriptor(table, start)]:
            return Descriptor(table, (start + offset) & mask)
    return merged(terms, span)


def _pointer(
    span: Span, bits: int, buffer: str, base: int, scale: int, index: Value, *handle: Value
) -> Value:
    if type(index) is int:
        offset = (base + scale * index) % (1 << bits)
        if buffer:
            return Pointer(buffer, offset)
        if len(handle) == 1 and type(handle[0]) is int:  # Most accesses, so kept quick.
            return Pointer(str(handle[0]), offset)
        if all(type(part) is int for part in handle):
            return Pointer(".".join(map(str, handle)), offset)
        match list(set(handle)):
            case [Pointer(name, start)]:
                return Pointer(name, start + offset)
            case [Descriptor(table, place)]:
                return Pointer(f"{table}.{place}", offset)
    return merged([index, *handle], span)


def _argument(span: Span, launch: Launch, place: Value, start: int, size: int) -> Value:
    if type(place) is not Pointer:
        return merged([place], span)
    return launch.argument(Pointer(place.buffer, place.offset + start), size)
