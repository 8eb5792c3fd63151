"""Atomic loads that could spin on a stale cache line. No final state shows this fault."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from relmodel.events.exploration import unrolled
from relmodel.events.paths import Event, Path
from relmodel.formats.ssa.llvm.module import Module
from relmodel.program.expressions import Address
from relmodel.program.litmus import Test
from relmodel.tools.amdgpu.places import Place

#: Enough for each instruction of a loop to be seen twice on some path.
_UNROLL = 2
_WIDE = frozenset({"Agent", "System"})
_ACQUIRING = frozenset({"Acq", "SC"})


@dataclass(frozen=True)
class StaleSpin:
    """An agent- or system-scope load that can be served by a cache which nothing refreshes."""

    kernel: str
    location: str
    source: Place
    target: Place


def stale_spins(module: Module, source: Test, target: Test) -> Iterator[StaleSpin]:
    both = zip(unrolled(source, _UNROLL), unrolled(target, _UNROLL), strict=True)
    for thread, (before, after) in enumerate(both):
        loads = _loads(before)
        for location, events in loads.items():
            wide = [x for x in events if _must_progress(x)]
            if not wide or location.name in module.lds:
                continue
            acquires = all(x.tags & _ACQUIRING for x in wide)
            made = [x for x in _loads(after).get(location, []) if "X" not in x.tags]
            stale = [x for x in made if _can_stay_stale(x, after, acquires)]
            # The compiler merges and moves loads, so they are counted and not paired.
            if len(wide) < len(events) and len(made) - len(stale) >= len(wide):
                continue
            for event in stale:
                nearest = wide[min(made.index(event), len(wide) - 1)]
                yield StaleSpin(
                    module.kernels[thread].name,
                    location.name,
                    Place.in_test(source, thread, nearest.instruction),
                    Place.in_test(target, thread, event.instruction),
                )


def _must_progress(event: Event) -> bool:
    return bool(event.tags & _WIDE) and not event.tags & {"Unordered", "X"}


def _loads(paths: Sequence[Path]) -> dict[Address, list[Event]]:
    """Return, by location, one read for each instruction that reads it."""
    found: dict[Address, dict[int, Event]] = {}
    for path in paths:
        for _, event in path.reads:
            assert isinstance(event.location, Address)
            known = found.setdefault(event.location, {})
            # A cmpxchg is an update, also on the paths where it fails.
            if event.instruction not in known or "X" in event.tags:
                known[event.instruction] = event
    return {location: [x[i] for i in sorted(x)] for location, x in found.items()}


def _can_stay_stale(load: Event, paths: Sequence[Path], acquires: bool) -> bool:
    if load.tags & {"GLC", "K"}:
        return "K" in load.tags
    rounds, tails = [], []
    for path in paths:
        places = [i for i, x in path.reads if x.instruction == load.instruction]
        rounds += [path.events[a:b] for a, b in pairwise(places)]
        tails += [path.events[place + 1 :] for place in places if not (path.cut or path.fault)]
    if rounds:
        return any(all("Inv" not in x.tags for x in events) for events in rounds)
    # Outside a loop, ask what a loop around the source's load would repeat. An invalidation after
    # a monotonic load belongs to a later fence, and would be left outside.
    following = (next((x for x in tail if "Wait" not in x.tags), None) for tail in tails)
    return not acquires or any(x is None or "Inv" not in x.tags for x in following)
