"""Why two accesses of a kernel race. The model is asked which change would end the race."""

from __future__ import annotations

from collections.abc import Iterable
from os.path import basename

from relmodel.engine.launches.witness import Witness
from relmodel.events.traces import Event

_NARROW = frozenset({"CTA", "CLUSTER"})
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
    actors = [x.actor and (x.actor.owner or x.actor) for x in (first, second)]
    if "TEX" in tags:
        return "ld.global.nc is only for memory that the kernel never writes"
    if "ASYNC" in tags and not witness.still_races(_in_one_proxy):
        return f"the bulk copy needs a fence.proxy.async between {line(first)} and {line(second)}"
    own = [x for x in witness.trace.events if x.actor in actors and witness.has(x)]
    strong = [x for x in own if x.tags & {"RLX", "ACQ", "REL", "ACQ_REL", "SC"}]
    if any(x.tags & _NARROW for x in strong) and not witness.still_races(_widened):
        narrow = [x for x in strong if x.tags & _NARROW]
        scope = "the block" if "CTA" in narrow[0].tags else "the cluster"
        return f"the scope at {_lines(narrow)} is too narrow, as it holds only {scope}"
    if strong and not witness.still_races(_fenced_widely):
        return _missing_fences(witness, first, second, strong)
    if copies := [x for x in (first, second) if x.actor and x.actor.owner]:
        if copies[0] is second and not copies[1:]:
            return f"no barrier lies between {line(first)} and the start of the copy"
        other = second if copies[0] is first else first
        return f"nothing makes {line(other)} wait for the end of the operation at {line(copies[0])}"
    if first.extent != second.extent and "WEAK" not in tags:
        return "atomics of different sizes do not synchronise with each other"
    if len(plain := [x for x in (first, second) if "WEAK" in x.tags]) == 1:
        return f"the access at {line(plain[0])} is not atomic, and nothing orders the two"
    if actors[0] and actors[1] and actors[0].scopes == actors[1].scopes:
        return "no barrier that both threads pass lies between them"
    return "nothing orders them, and a block's barrier does not reach another block"


def _missing_fences(witness: Witness, first: Event, second: Event, strong: list[Event]) -> str:
    signals = [x for x in strong if x.actor is first.actor and x.step > first.step]
    signals = [x for x in signals if x.tags & {"W", "ARRIVAL"}]
    polls = [x for x in strong if x.actor is second.actor and x.step < second.step]
    polls = [x for x in polls if x.tags & {"R", "WAIT"}]
    signal = line(signals[-1]) if signals else "the atomic that hands it over"
    poll = line(polls[0]) if polls else "the atomic that takes it over"
    release = f"no release fence lies between {line(first)} and {signal}"
    acquire = f"no acquire fence lies between {poll} and {line(second)}"
    if not witness.still_races(_releasing):
        return release
    if not witness.still_races(_acquiring):
        if reductions := [x for x in polls if "RED" in x.tags]:
            return f"the red at {line(reductions[0])} acquires nothing, even before a fence"
        return acquire
    narrow = ", and a scope is too narrow" if witness.still_races(_fenced) else ""
    return f"{release}, and {acquire}{narrow}"
