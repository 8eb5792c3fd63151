"""A machine with a memory of bytes and store buffers. It knows nothing of cells, or of cat.

An instruction is a tuple: ("load", register, place), ("store", value, place), ("add", register,
value, place), ("fence",) or ("skip", register), which skips the next one if the register is 0. A
value is a number or a register's name.
"""

from collections import Counter
from typing import NamedTuple


class Place(NamedTuple):
    variable: str
    offset: int
    size: int
    #: If this register is odd, the access moves on by its size.
    index: str | None = None


class _Thread(NamedTuple):
    next: int = 0
    #: Each register is written once.
    registers: frozenset = frozenset()
    #: Oldest first. A store is a tuple of (address, (instruction, byte)).
    buffer: tuple = ()


def _swapped(items, i, item):
    return (*items[:i], item, *items[i + 1 :])


class Machine:
    """`initial` has the bytes of each variable."""

    def __init__(self, initial, code, buffered):
        self.initial, self.code, self.buffered = initial, code, buffered

    def latest(self, memory, address, buffer=()):
        """`memory` has each write of a byte, with its rank among those to that address."""
        waiting = [write for store in buffer for at, write in store if at == address]
        done = [write for at, _, write in sorted(memory) if at == address]
        return [(None, self.initial[address[0]][address[1]]), *done, *waiting][-1]

    @staticmethod
    def written(memory, store):
        ranks = Counter(at for at, _, _ in memory)
        return memory | {(at, ranks[at], write) for at, write in store}

    def executed(self, number, thread, memory, reads):
        """Return what follows from a thread's next instruction, or None if it has to wait."""
        kind, *operands = self.code[number][thread.next]
        name, registers = (number, thread.next), dict(thread.registers)
        thread = thread._replace(next=thread.next + 1)
        if kind in ("fence", "add") and thread.buffer:
            return None
        if kind == "skip" and not registers.get(operands[0]):
            thread = thread._replace(next=thread.next + 1)
        if kind in ("fence", "skip"):
            return thread, memory, reads
        variable, offset, size, index = operands[-1]
        offset += size * (registers.get(index, 0) & 1)
        addresses, old = [(variable, offset + i) for i in range(size)], 0
        if kind != "store":
            seen = [self.latest(memory, x, thread.buffer) for x in addresses]
            old = int.from_bytes(bytes(byte for _, byte in seen), "little", signed=True)
            thread = thread._replace(registers=thread.registers | {(operands[0], old)})
            reads |= {(name, *seen)}
        if kind != "load":
            value = registers.get(operands[-2], 0) if type(operands[-2]) is str else operands[-2]
            store = tuple((x, (name, old + value >> 8 * i & 255)) for i, x in enumerate(addresses))
            if kind == "store" and self.buffered:
                thread = thread._replace(buffer=(*thread.buffer, store))
            else:
                memory = self.written(memory, store)
        return thread, memory, reads

    def steps(self, threads, memory, reads):
        for i, thread in enumerate(threads):
            if thread.buffer:
                drained = _swapped(threads, i, thread._replace(buffer=thread.buffer[1:]))
                yield drained, self.written(memory, thread.buffer[0]), reads
            if thread.next < len(self.code[i]):
                if after := self.executed(i, thread, memory, reads):
                    yield _swapped(threads, i, after[0]), *after[1:]

    def executions(self):
        """Yield the registers and the variables, once for each history of every byte."""
        pending = [((_Thread(),) * len(self.code), frozenset(), frozenset())]
        seen = set(pending)
        while pending:
            threads, memory, _ = state = pending.pop()
            following = set(self.steps(*state))
            pending += following - seen
            seen |= following
            if not following:
                final = {
                    name: bytes(self.latest(memory, (name, i))[1] for i in range(len(contents)))
                    for name, contents in self.initial.items()
                }
                yield [dict(thread.registers) for thread in threads], final
