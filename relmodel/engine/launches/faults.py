"""Asking a trace's formula for races, stops and hangs."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from relmodel.engine.launches.candidates import Candidates
from relmodel.engine.launches.formula import Formula
from relmodel.engine.launches.witness import Witness
from relmodel.events.traces import Ending, Event, Order, Stop

#: Pairs of accesses with the literals that say that they race, by their lines.
Races = dict[Hashable, list[tuple[Event, Event, int]]]

#: These make a hang, or nothing.
_WAITING = frozenset({Ending.SPINNING, Ending.BLOCKED, Ending.ABANDONED})


def races_by_lines(candidates: Candidates) -> list[Races]:
    """Return the pairs that may race in each trace."""
    races = [Races() for _ in candidates.traces]
    pairs = list(candidates.edges(candidates.races()))
    spans = {x.site.code.offset: x.site.span for _, a, b, _ in pairs for x in (a, b) if x.site}
    lines = {code: (span.source.name, span.line) for code, span in spans.items()}
    for index, a, b, holds in pairs:
        key = frozenset(lines[x.site.code.offset] for x in (a, b) if x.site)
        races[index].setdefault(key, []).append((a, b, holds))
    return races


def _both(formula: Formula, first: Event, second: Event) -> int:
    return formula.all([formula.reached(first.control), formula.reached(second.control)])


def race(formula: Formula, pairs: Sequence[tuple[Event, Event, int]]) -> Witness | None:
    found = formula.first([formula.all([holds, _both(formula, a, b)]) for a, b, holds in pairs])
    return found and Witness(formula, found[1], race=pairs[found[0]][:2])


def stops_by_ending(formula: Formula, broken: set[Order]) -> dict[Ending, list[tuple[Stop, int]]]:
    """Return each stop with the literal that says that it is reached."""
    trace, by_ending = formula.trace, dict[Ending, list[tuple[Stop, int]]]()
    own = (x for x in [*trace.stops, *trace.doubts] if x.ending not in _WAITING)
    stops = [(x, formula.reached(x.at.control)) for x in own]
    # Atomics may order what barriers do not.
    has_atomics = any("WEAK" not in x.tags for x in formula.options)
    for order in (x for x in trace.orders if x in broken):
        is_doubtful = has_atomics and not order.needs_barriers
        ending = Ending.TIMING if is_doubtful else order.otherwise.ending
        is_reached = _both(formula, order.first, order.second)
        stops.append((order.otherwise._replace(ending=ending), is_reached))
    for entry in [*stops, *formula.wrong_ends()]:
        by_ending.setdefault(entry[0].ending, []).append(entry)
    return by_ending


def stop(formula: Formula, stops: Sequence[tuple[Stop, int]]) -> Witness | None:
    found = formula.first([literal for _, literal in stops])
    return found and Witness(formula, found[1], stops[found[0]][0])


def hang(formula: Formula) -> Witness | None:
    """One in which every thread has started is the more telling."""
    hangs = formula.hangs()
    turns = sorted(formula.repeating, key=lambda x: x.at.step)
    formula.rule_out(
        (formula.all([formula.follows, hangs, x.literal]) for x in turns), with_all=False
    )
    if not (solution := formula.solve(formula.follows, hangs, with_all=False)):
        return None
    return Witness(formula, formula.solve(formula.follows, hangs) or solution)
