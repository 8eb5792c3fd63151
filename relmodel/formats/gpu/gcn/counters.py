"""The wait counters of gfx6 to gfx9: what is outstanding, and what a wait proves complete."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from relmodel.base.errors import InputError
from relmodel.base.tokens import integer


class Counter(StrEnum):
    VM = "vmcnt"
    EXP = "expcnt"
    LGKM = "lgkmcnt"

    def capacity(self, generation: int) -> int:
        if self is Counter.VM:
            return 63 if generation == 9 else 15
        return 7 if self is Counter.EXP else 15


class Request(NamedTuple):
    """What an instruction adds to one counter."""

    counter: Counter
    #: Requests of one queue complete in order. Those with none complete in any order.
    queue: str | None
    #: The registers that it will write or, on expcnt, has yet to read.
    registers: frozenset[str] = frozenset()
    #: Vector loads of one kind write their results in order, so one may overwrite another's.
    kind: str | None = None


class Pending(NamedTuple):
    """A request that may be outstanding."""

    statement: int
    #: Tells apart the executions of one statement in a loop.
    instance: int
    request: Request
    #: The later requests that cannot complete before it: any count up to this one covers it.
    younger: int
    #: Whether nothing that may overtake it shares its counter.
    ordered: bool


Outstanding = frozenset[Pending]
NOTHING: Outstanding = frozenset()

_FIELD = re.compile(r"(vmcnt|expcnt|lgkmcnt)(_sat)?\(\s*(\w+)\s*\)")


def wait_counts(operands: Sequence[str], generation: int) -> dict[Counter, int]:
    """Read the operands of s_waitcnt. A counter that it does not wait for is left out."""
    text = " ".join(operands).lower()
    if (bits := integer(text)) is not None and 0 <= bits < 2**16:
        high = bits >> 14 if generation == 9 else 0  # gfx9 has two more bits of vmcnt.
        counts = {
            Counter.VM: (high << 4) | (bits & 15),
            Counter.EXP: (bits >> 4) & 7,
            Counter.LGKM: (bits >> 8) & 15,
        }
    else:
        if not text or _FIELD.sub("", text).strip(" &"):
            raise InputError("expected counts such as vmcnt(0) lgkmcnt(0), or a 16-bit number")
        counts = {}
        for name, saturates, written in _FIELD.findall(text):
            count, most = integer(written), Counter(name).capacity(generation)
            if count is None or (count > most and not saturates):
                raise InputError(f"{name} takes a number from 0 to {most} on gfx{generation}")
            counts[Counter(name)] = count
    return {x: count for x, count in counts.items() if count < x.capacity(generation)}


def wait_text(counts: Mapping[Counter, int]) -> str:
    return "s_waitcnt " + " ".join(f"{x}({counts[x]})" for x in Counter if x in counts)


def issue(
    before: Outstanding, statement: int, instance: int, request: Request, generation: int
) -> Outstanding:
    """Add a request. A full counter stalls the wave until its oldest request is complete."""
    sharing = [x for x in before if x.request.counter is request.counter]
    ordered = request.queue is not None and all(
        x.ordered and x.request.queue == request.queue for x in sharing
    )
    # Once queues are mixed on a counter, only a count of 0 proves anything.
    aged = [
        x._replace(younger=x.younger + 1)
        if x.ordered and x.request.queue == request.queue
        else x._replace(younger=0, ordered=False)
        for x in sharing
    ]
    capacity = request.counter.capacity(generation)
    return before.difference(sharing).union(
        (x for x in aged if x.younger < capacity),
        [Pending(statement, instance, request, 0, ordered)],
    )


def wait(before: Outstanding, counts: Mapping[Counter, int]) -> Outstanding:
    """Return what may still be outstanding after a wait."""
    waited_for = (x for x in before if x.request.counter in counts)
    covered = {x for x in waited_for if counts[x.request.counter] <= x.younger}
    # An access that is complete has read its sources.
    complete = completed(covered)
    return frozenset(
        x
        for x in before - covered
        if x.request.counter is not Counter.EXP or (x.statement, x.instance) not in complete
    )


def completed(covered: Iterable[Pending]) -> set[tuple[int, int]]:
    """Return the statement and instance of each access. expcnt only counts the use of sources."""
    return {(x.statement, x.instance) for x in covered if x.request.counter is not Counter.EXP}


def merge(pending: Iterable[Pending]) -> Outstanding:
    """Keep, for each request, the case that is hardest to cover."""
    worst: dict[tuple[int, Request], Pending] = {}
    for x in pending:
        other = worst.setdefault((x.statement, x.request), x)
        if (x.ordered, x.younger) < (other.ordered, other.younger):
            worst[x.statement, x.request] = x
    return frozenset(worst.values())
