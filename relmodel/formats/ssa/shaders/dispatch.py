"""How a kernel is launched: all that its text does not say."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod

from relmodel.base.errors import InconclusiveError, InputError
from relmodel.base.source import Span
from relmodel.formats.ssa.shaders.steps import Kernel, Triple
from relmodel.formats.ssa.shaders.values import Opaque, Pointer, Value

#: Each is run in Python, and this many take a few seconds.
MOST_INVOCATIONS = 65_536


@dataclass(frozen=True)
class Dispatch:
    #: How many invocations run along x, or along x, y and z. The last workgroups may be partial.
    invocations: int | Sequence[int]
    #: The 32-bit words of each constant buffer, with None for unknown ones. A list is buffer "0".
    arguments: Sequence[int | None] | Mapping[str, Sequence[int | None]] = ()
    #: For a buffer that is part of another: that one's name, and the byte at which it starts.
    aliases: Mapping[str, tuple[str, int]] = field(default_factory=dict)
    #: By default, the size of a workgroup that the kernel states.
    local_size: int | Sequence[int] | None = None
    subgroup_size: int | None = None


def _triple(sizes: int | Sequence[int], flag: str) -> Triple:
    given = [sizes] if isinstance(sizes, int) else sizes
    if not 1 <= len(given) <= 3 or min(given) < 1:
        raise InputError(f"{flag} takes one to three positive numbers")
    x, y, z = [*given, 1, 1][:3]
    return x, y, z


class Launch:
    """A dispatch of one kernel. An invocation is known by its global id."""

    def __init__(self, kernel: Kernel, dispatch: Dispatch) -> None:
        self.size = _triple(dispatch.invocations, "--invocations")
        if prod(self.size) > MOST_INVOCATIONS:
            raise InconclusiveError(f"more than {MOST_INVOCATIONS:,} invocations", kernel.span)
        local_size = kernel.local_size if dispatch.local_size is None else dispatch.local_size
        if local_size is None:
            message = "the kernel does not state its workgroup size; give --local-size"
            raise InputError(message, kernel.span)
        self.local_size = _triple(local_size, "--local-size")
        self.subgroup_size = dispatch.subgroup_size
        if self.subgroup_size is not None and self.subgroup_size < 1:
            raise InputError("--subgroup-size takes a positive number")
        given = dispatch.arguments
        self._words = given if isinstance(given, Mapping) else {"0": given}
        for word in (x for words in self._words.values() for x in words):
            if word is not None and not -(2**31) <= word < 2**32:
                raise InputError(f"--args takes 32-bit words; give {word} as two, low word first")
        self.aliases = {name: _root(name, dispatch.aliases) for name in dispatch.aliases}

    def invocations(self) -> Iterator[Triple]:
        return ((x, y, z) for z, y, x in product(*map(range, self.size[::-1])))

    def workgroup(self, invocation: Triple) -> Triple:
        (x, y, z), (width, height, depth) = invocation, self.local_size
        return x // width, y // height, z // depth

    def local_id(self, invocation: Triple) -> Triple:
        (x, y, z), (width, height, depth) = invocation, self.local_size
        return x % width, y % height, z % depth

    def local_index(self, invocation: Triple) -> int:
        x, y, z = self.local_id(invocation)
        return x + self.local_size[0] * (y + self.local_size[1] * z)

    def system_value(self, name: str, component: int, invocation: Triple, span: Span) -> Value:
        if name in _BY_SUBGROUP_SIZE:
            if not self.subgroup_size:
                return Opaque(missing=frozenset({("--subgroup-size", "", 0)}))
            index, count = self.local_index(invocation), prod(self.local_size)
            return _BY_SUBGROUP_SIZE[name](self.subgroup_size, index, count)
        values = _BY_INVOCATION[name](self, invocation)
        return values[component] if component < len(values) else Opaque(span)

    def argument(self, place: Pointer, size: int) -> Value:
        words, value, missing = self._words.get(place.buffer, ()), 0, set()
        for i in range(size):
            number, byte = divmod(place.offset + i, 4)
            if 0 <= number < len(words) and (word := words[number]) is not None:
                value |= ((word >> (8 * byte)) & 0xFF) << (8 * i)
            else:
                missing.add(("--args", place.buffer, number))
        return Opaque(missing=frozenset(missing)) if missing else value


def _groups(count: int, size: int) -> int:
    """The last may be partial."""
    return (count + size - 1) // size


def _root(name: str, aliases: Mapping[str, tuple[str, int]]) -> Pointer:
    offset, seen = 0, set()
    while name in aliases:
        if name in seen:
            raise InputError(f"--alias makes buffer {name} a part of itself")
        seen.add(name)
        name, start = aliases[name]
        offset += start
    return Pointer(name, offset)


_BY_INVOCATION: dict[str, Callable[[Launch, Triple], Sequence[int]]] = {
    "global_invocation_id": lambda _, invocation: invocation,
    "local_invocation_id": Launch.local_id,
    "local_invocation_index": lambda launch, invocation: [launch.local_index(invocation)],
    "workgroup_id": Launch.workgroup,
    "workgroup_size": lambda launch, _: launch.local_size,
    "num_workgroups": lambda launch, _: [
        _groups(all_, each) for all_, each in zip(launch.size, launch.local_size, strict=True)
    ],
    "global_size": lambda launch, _: launch.size,
    "base_global_invocation_id": lambda *_: (0, 0, 0),
    "base_workgroup_id": lambda *_: (0, 0, 0),
}
#: From the size of a subgroup, the local index and the size of the workgroup.
_BY_SUBGROUP_SIZE: dict[str, Callable[[int, int, int], int]] = {
    "subgroup_size": lambda size, *_: size,
    "subgroup_id": lambda size, index, _: index // size,
    "subgroup_invocation": lambda size, index, _: index % size,
    "num_subgroups": lambda size, _, count: _groups(count, size),
}
SYSTEM_VALUES = frozenset({*_BY_INVOCATION, *_BY_SUBGROUP_SIZE})
