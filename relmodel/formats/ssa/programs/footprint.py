"""Which threads touch which bytes. One pass over a program finds that out for the next.

A pass stands only if it finds nothing that it was not told, so these facts only ever grow.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator
from enum import Enum, auto
from itertools import pairwise
from math import inf
from typing import Any, NamedTuple

from relmodel.program.expressions import Address

#: The longest piece in which bytes are copied, where nothing says what they are.
_WORD = 8


class Topic(Enum):
    """What a pass notes for the next. Most are noted in a tuple with what they are about."""

    #: The places in the module whose local variables other threads may reach.
    ESCAPING = auto()
    #: The loops that have an idle turn that may race.
    RACING_LOOPS = auto()
    #: For a thread and an instruction: what a value that it computes may be.
    TARGETS = auto()
    #: For an object: the offsets at which typed accesses start or end.
    CUTS = auto()
    #: The zeroed parts of objects that another thread may reach before their allocation.
    HANDED_OUT = auto()
    #: For an object: the threads that may end it.
    FREED_BY = auto()
    #: For an object: each set of parts that have had plain writes when it is published.
    FILLED_AT_PUBLISHING = auto()
    #: For a thread: the bytes in which main has left it something other than a constant.
    COMPUTED = auto()
    #: For a thread: its thread-local variables that others may reach.
    LENT = auto()
    #: The threads whose results a join asks for.
    RESULT_WANTED = auto()
    #: For a thread's handle: the threads that join or detach it.
    JOINED_BY = auto()
    #: The mutexes that are destroyed.
    DESTROYED = auto()
    #: For a mutex: the kinds that it is initialised with.
    KINDS = auto()
    #: For a mutex: each trylock, by its thread and its number.
    TRIES = auto()
    #: The bit of each thread that waits on a condition variable.
    WAITERS = auto()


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

    def noted(self, topic: Hashable) -> Collection[Any]:
        """Return the facts in the order of their noting. Each topic has its own type of them."""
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
        self.note((Topic.CUTS, address.name), address.offset)
        self.note((Topic.CUTS, address.name), address.offset + size)

    def uses(self, address: Address, size: int) -> set[Use]:
        own = self._uses.get(address.name, {})
        return {x for byte in range(size) for x in own.get(address.offset + byte, ())}

    def cuts(self, address: Address, size: int) -> set[int]:
        """Return where some bytes are to be split, counting from their start."""
        words = range(-address.offset % _WORD, size, _WORD)
        return {*words, *self.typed_cuts(address, size)}

    def typed_cuts(self, address: Address, size: int) -> list[int]:
        """Return where some typed access starts or ends inside some bytes, in order."""
        every = (x - address.offset for x in self.noted((Topic.CUTS, address.name)))
        return sorted(x for x in every if 0 < x < size)

    def cells(self, name: str) -> Iterator[tuple[Address, int]]:
        """Yield the pieces of an object that something touches, with their sizes."""
        touched = self._uses.get(name, {})
        end = max(touched, default=-1) + 1
        for start, stop in pairwise(sorted({*self.cuts(Address(name), end), end})):
            if start in touched:
                yield Address(name, start), stop - start
