"""Why two accesses of a kernel race. The model is asked which change would end the race."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from os.path import basename

from relmodel.engine.launches.witness import Witness
from relmodel.events.traces import Event

_NARROW = frozenset({"CTA", "CLUSTER"})
_STRONG = frozenset({"RLX", "ACQ", "REL", "ACQ_REL", "SC"})
_PROXIES = frozenset({"ASYNC", "TEX"})


def line(event: Event) -> str:
    return f"{basename(event.site.span.source.name)}:{event.site.span.line}" if event.site else ""


def _lines(events: Iterable[Event]) -> str:
    return " and ".join(list(dict.fromkeys(map(line, events)))[:3])


def _is_access(event: Event) -> bool:
    return "M" in event.tags


def _in_one_proxy(event: Event) -> frozenset[str]:
    tags = event.tags
    return tags - _PROXIES | {"GEN"} if tags & _PROXIES and _is_access(event) else tags


def _widened(event: Event) -> frozenset[str]:
    return event.tags - _NARROW | {"SYS"} if event.tags & _NARROW else event.tags


def _releasing(event: Event) -> frozenset[str]:
    is_signal = "RLX" in event.tags and event.tags & {"W", "ARRIVAL"}
    return event.tags | {"REL"} if is_signal else event.tags


def _acquiring(event: Event) -> frozenset[str]:
    is_poll = "RLX" in event.tags and "R" in event.tags and "ARRIVAL" not in event.tags
    return event.tags - {"RED"} | {"ACQ"} if is_poll else event.tags


def _fenced(event: Event) -> frozenset[str]:
    return _acquiring(event) | _releasing(event) & {"REL"}


def _fenced_widely(event: Event) -> frozenset[str]:
    return _fenced(event) | _widened(event) & {"SYS"}


def cause(witness: Witness, first: Event, second: Event) -> str:
    """Name the cause of a race, given its accesses in the order in which they were meant."""
    tags = first.tags | second.tags
    if "TEX" in tags:
        return "ld.global.nc is only for memory that the kernel never writes"
    if "ASYNC" in tags and not witness.still_races(_in_one_proxy):
        return f"the bulk copy needs a fence.proxy.async between {line(first)} and {line(second)}"
    if first.site is second.site and all(x.tags >= {"W", "WEAK"} for x in (first, second)):
        is_together = first.step == second.step and _block(first) == _block(second)
        if is_together and witness.value(first.written) == witness.value(second.written):
            return "they store one value with one instruction, which is a race even so"
    around = _Around(witness, first, second)
    narrow = [x for x in [*around.after, *around.before] if x.tags & _NARROW]
    if narrow and not witness.still_races(_widened):
        scope = "the block" if "CTA" in narrow[0].tags else "the cluster"
        return f"the scope at {_lines(narrow)} is too narrow, as it holds only {scope}"
    if around.signals and around.polls and not witness.still_races(_fenced_widely):
        return _missing_fences(witness, first, second, around)
    if copies := [x for x in (first, second) if x.actor and x.actor.owner]:
        if copies[0] is second:
            return f"no barrier lies between {line(first)} and the operation at {line(second)}"
        return f"nothing makes {line(second)} wait for the end of the operation at {line(first)}"
    if first.extent != second.extent and "WEAK" not in tags:
        return "atomics of different sizes do not synchronise with each other"
    if len(plain := [x for x in (first, second) if "WEAK" in x.tags]) == 1:
        return f"the access at {line(plain[0])} is not atomic, and nothing orders the two"
    if _block(first) == _block(second):
        return "no barrier that both threads pass lies between them"
    if hint := around.missing_barrier():
        return hint
    return "nothing orders them, and a block's barrier does not reach another block"


def _block(event: Event) -> object:
    return event.actor and event.actor.scopes["scta"]


class _Around:
    """The atomics and fences that may be meant to hand memory from one access to another."""

    def __init__(self, witness: Witness, first: Event, second: Event) -> None:
        self._first, self._second = first, second
        #: How many times each event's thread has been at a barrier.
        self._rounds: dict[Event, int] = {}
        counts, strong = Counter[object](), []
        for event in filter(witness.has, witness.trace.events):
            counts[event.actor] += event.tags >= {"CBAR", "ARRIVE"}
            self._rounds[event] = counts[event.actor]
            strong += [event] if event.tags & _STRONG else []
        self.after, self.before = self._near(strong, first, 1), self._near(strong, second, -1)
        self.signals = [x for x in self.after if x.tags & {"W", "ARRIVAL"}]
        self.polls = [x for x in self.before if x.tags & {"R", "WAIT"} and "ARRIVAL" not in x.tags]
        # A write that the other block sees is likelier to be meant than one that it does not.
        seen = {witness.source(x) for x in self.polls}
        self.signals.sort(key=lambda x: x not in seen)
        self.polls.sort(key=lambda x: _block(witness.source(x)) != _block(first))

    def _near(self, strong: list[Event], access: Event, side: int) -> list[Event]:
        """Return those on one side of an access, nearest first: its thread's, or its block's."""
        own = [x for x in strong if x.actor is access.actor and (x.step - access.step) * side >= 0]
        others = (x for x in strong if x.actor is not access.actor and _block(x) == _block(access))
        rounds = self._rounds
        return (own or [x for x in others if (rounds[x] - rounds[access]) * side >= 0])[::side]

    def missing_barrier(self) -> str | None:
        for access, atomics in ((self._first, self.signals), (self._second, self.polls)):
            for other in atomics:
                if other.actor is not access.actor and self._rounds[other] == self._rounds[access]:
                    atomic = f"the atomic of {other.actor and other.actor.name} at {line(other)}"
                    return f"no barrier orders {line(access)} with {atomic}"
        return None


def _missing_fences(witness: Witness, first: Event, second: Event, around: _Around) -> str:
    release = f"no release fence lies between {line(first)} and {line(around.signals[0])}"
    acquire = f"no acquire fence lies between {line(around.polls[0])} and {line(second)}"
    if not witness.still_races(_releasing):
        return release
    if not witness.still_races(_acquiring):
        if reductions := [x for x in around.polls if "RED" in x.tags]:
            return f"the red at {line(reductions[0])} acquires nothing, even before a fence"
        return acquire
    narrow = ", and a scope is too narrow" if witness.still_races(_fenced) else ""
    return f"{release}, and {acquire}{narrow}"
