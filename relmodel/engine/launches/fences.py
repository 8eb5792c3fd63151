"""The order of more fence.sc than a solver can take one by one.

As a rule a whole block runs one such fence between two barriers. Of two of those waves, either all
of one comes before all of the other, or some fence of the other comes before some fence of the one.
In the second case the barrier before that comes before the barrier after this. Keeping only those
edges loses order and adds none, so a proof stands. A fault has to be confirmed with a real order.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from relmodel.engine.launches.table import TraceTable
from relmodel.events.traces import Event, Trace
from relmodel.query import relation as ops
from relmodel.query.relation import Relation, edge_keys
from relmodel.sat.circuit import TRUE, Circuit

#: Gives a key that sorts a trace's fences.
FenceOrder = Callable[[Event], Any]

#: An order takes gates for every three of its members. Past this many, fences go in waves.
_MOST_FENCES = 16
#: Past this many, likewise, the waves get no order at all.
_MOST_WAVES = 24


class Wave(NamedTuple):
    fences: Sequence[Event]
    #: Events of no thread, which lead to every fence and which every fence leads to.
    start: Event
    end: Event
    #: The hubs of the barriers on either side, or the fence if there is only one.
    before: Event | None
    after: Event | None


def waves(trace: Trace) -> list[Wave]:
    """Return a trace's fence.sc in waves, or nothing if they are few."""
    if sum("SC" in event.tags for event in trace.events) <= _MOST_FENCES:
        return []
    before, after = _hubs(trace, 1), _hubs(trace, -1)
    groups, counts = dict[Hashable, list[Event]](), Counter[Hashable]()
    for fence in before:
        place = fence.site, before[fence], after[fence]
        counts[fence.actor, place] += 1
        scopes = fence.actor and tuple(fence.actor.scopes.values())
        groups.setdefault((place, scopes, counts[fence.actor, place]), []).append(fence)
    found = []
    for fences in groups.values():
        start, end = (Event(None, 0, frozenset(), None, None) for _ in range(2))
        sides = (before[fences[0]], after[fences[0]]) if fences[1:] else (fences[0], fences[0])
        found.append(Wave(fences, start, end, *sides))
    return found


def _hubs(trace: Trace, direction: int) -> dict[Event, Event | None]:
    """Return the hub that each fence.sc comes after or, going backwards, before."""
    links = (link[::direction] for link in trace.links.get("syncbar", ()))
    hubs = {event: sources[0] for sources, targets in links if sources for event in targets}
    latest, found = dict[object, Event](), dict[Event, Event | None]()
    for event in trace.events[::direction]:
        if "SC" in event.tags:
            found[event] = latest.get(event.actor)
        elif event in hubs:
            latest[event.actor] = hubs[event]
    return found


def wave_edges(
    table: TraceTable, own: Sequence[Wave], pairs: Relation, circuit: Circuit
) -> Relation:
    """Return what stands for an order of some pairs of fences."""
    edges: list[tuple[Event | None, Event | None, int]] = []
    if len(own) <= _MOST_WAVES and len(pairs):
        for first, second in permutations(own, 2):
            if pairs.find(table.relation([(first.fences[:1], second.fences[:1])]).keys)[0].all():
                is_wholly = int(circuit.fresh(1)[0])
                edges += (
                    (first.end, second.start, is_wholly),
                    (second.before, first.after, -is_wholly),
                )
    if edges:
        for wave in own:
            for fence in wave.fences:
                edges += (wave.start, fence, TRUE), (fence, wave.end, TRUE)
    rows = [(table.numbers[a], table.numbers[b], x) for a, b, x in edges if a and b]
    sources, targets, notes = np.array(rows, np.int64).reshape(-1, 3).T
    return ops.group(edge_keys(sources, targets), circuit, (notes, np.arange(len(rows))))


def _hurrying(trace: Trace, goal: Event) -> FenceOrder:
    """Return an order in which only what an event waits for comes before it."""
    waits_for: dict[Event, list[Event]] = {}
    for sources, targets in trace.links.get("syncbar", ()):
        for target in targets:
            waits_for.setdefault(target, []).extend(sources)
    needed, actors, places = {goal}, set[object](), dict[Event, tuple[bool, int]]()
    for i, event in reversed(list(enumerate(trace.events))):
        if is_needed := event in needed or event.actor in actors:
            actors.add(event.actor)
            needed.update(waits_for.get(event, ()))
            if event.source and "R" in event.tags:
                needed.add(event.source)
        places[event] = not is_needed, i
    return places.__getitem__


def real_orders(trace: Trace, racing: Sequence[Event]) -> list[FenceOrder]:
    """Return the run's order, one with the last thread first at barriers, and some for a race."""
    passed, places = Counter[object](), dict[Event, tuple[int, ...]]()
    threads = {actor: -i for i, actor in enumerate(dict.fromkeys(x.actor for x in trace.events))}
    for i, event in enumerate(trace.events):
        passed[event.actor] += "CBAR" in event.tags
        places[event] = passed[event.actor], threads[event.actor], i
    return [lambda x: places[x][-1], places.__getitem__, *(_hurrying(trace, x) for x in racing)]
