"""Which threads touch which bytes. One pass over a program finds that out for the next.

A pass stands only if it finds nothing that it was not told, so these facts only ever grow.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator
from itertools import pairwise
from math import inf
from typing import NamedTuple

from relmodel.program.expressions import Address

#: The longest piece in which bytes are copied, where nothing says what they are.
_WORD = 8


class Use(NamedTuple):
    thread: int
    writes: bool
    is_atomic: bool
    #: Whether the address is known only as the program runs.
    is_indirect: bool
    size: int
    #: For a store by main to a constant address, the next thread that main creates.
    before: float = inf
    #: Whether it may write unset bits, or may read what has no value without that being a fault.
    moves_unset: bool = False

    @classmethod
    def of(
        cls, thread: int, writes: bool, tags: Collection[str], is_indirect: bool, size: int
    ) -> Use:
        moves_unset = ("LACKING" if writes else "COPY") in tags
        return cls(thread, writes, "A" in tags, is_indirect, size, moves_unset=moves_unset)


class Footprint:
    def __init__(self) -> None:
        #: Until a whole pass has been seen, any thread may touch anything.
        self.is_known = False
        self.has_grown = False
        self._uses: dict[str, dict[int, set[Use]]] = {}
        self._notes: dict[Hashable, dict[Hashable, None]] = {}
        self._seen: set[Hashable] = set()

    def note(self, topic: Hashable, fact: Hashable) -> None:
        if fact not in (facts := self._notes.setdefault(topic, {})):
            facts[fact], self.has_grown = None, True

    def noted(self, topic: Hashable) -> dict:  # type: ignore[type-arg]  # each topic has its own
        return self._notes.get(topic, {})

    def touch(self, address: Address, size: int, use: Use, is_typed: bool = True) -> None:
        """An access that is not typed may be cut into pieces in another way next time."""
        if (address, size, use, is_typed) in self._seen:
            return
        self._seen.add((address, size, use, is_typed))
        self.has_grown = True
        for byte in range(address.offset, address.offset + size):
            self._uses.setdefault(address.name, {}).setdefault(byte, set()).add(use)
        if is_typed:
            self.cut(address, size)

    def cut(self, address: Address, size: int) -> None:
        self.note(("cuts", address.name), address.offset)
        self.note(("cuts", address.name), address.offset + size)

    def uses(self, address: Address, size: int) -> set[Use]:
        own = self._uses.get(address.name, {})
        return {x for byte in range(size) for x in own.get(address.offset + byte, ())}

    def cuts(self, address: Address, size: int) -> set[int]:
        """Return where some bytes are to be split, counting from their start."""
        words = range(-address.offset % _WORD, size, _WORD)
        return {*words, *self.typed_cuts(address, size)}

    def typed_cuts(self, address: Address, size: int) -> list[int]:
        """Return where some typed access starts or ends inside some bytes, in order."""
        every = (x - address.offset for x in self.noted(("cuts", address.name)))
        return sorted(x for x in every if 0 < x < size)

    def cells(self, name: str) -> Iterator[tuple[Address, int]]:
        """Yield the pieces of an object that something touches, with their sizes."""
        touched = self._uses.get(name, {})
        end = max(touched, default=-1) + 1
        for start, stop in pairwise(sorted({*self.cuts(Address(name), end), end})):
            if start in touched:
                yield Address(name, start), stop - start
