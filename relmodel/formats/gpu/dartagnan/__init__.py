"""What Dartagnan's formats have in common. This module has the names that its models expect."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from relmodel.base.errors import InputError
from relmodel.base.source import Span
from relmodel.program.architecture import Predefined, event_set, relation, same_scope
from relmodel.program.dartagnan import TOTAL_CO, UNDEFINED
from relmodel.program.litmus import Thread

PARTIAL_CO = relation(
    "coherence order: a partial order on each location's writes, with nothing after the final one",
    r"""
    let pairs = loc & (W * (W \ IW)) in
    let order = some-partial-order(pairs, [IW] ; pairs) in
    provided(order, [FW] ; order)
    """,
)


def common_names(co: Predefined = TOTAL_CO) -> dict[str, Predefined]:
    """An atomic update is a read and then a write, both tagged RMW, in one instruction."""
    return {
        "RMW": event_set("the read and the write of each atomic update"),
        "X": event_set("another name for RMW", "RMW"),
        "UB": UNDEFINED,
        "po": relation(
            "program order, which also puts an update's read before its write",
            "po | [R & RMW] ; same-instance ; [W & RMW]",
        ),
        "co": co,
        "coi": relation("co within a thread", "co & int"),
        "coe": relation("co between threads", "co & ext"),
        "fr": relation("from-reads: to the writes that are co-after a read's source", "rf^-1 ; co"),
        "fri": relation("fr within a thread", "fr & int"),
        "fre": relation("fr between threads", "fr & ext"),
    }


class Level(NamedTuple):
    """One level of the thread hierarchy."""

    #: The set of the events that have this scope.
    tag: str
    #: The relation between the events of threads that share an instance of it.
    relation: str
    noun: str
    #: Whether a test may place its threads without it.
    is_optional: bool = False


def scope_names(levels: Sequence[Level]) -> dict[str, Predefined]:
    covers = " | ".join(f"[{level.tag}] ; {level.relation}" for level in levels)
    return {
        **{x.tag: event_set(f"operations whose scope is the {x.noun}") for x in levels},
        **{
            x.relation: same_scope(f"same {x.noun}; initial writes are in none", x.tag)
            for x in levels
        },
        "sr": relation(
            "both events have a scope, and each one's covers the other's thread",
            f"let covers = {covers} in covers & covers^-1",
        ),
    }


def thread_scopes(
    levels: Sequence[Level], numbers: Sequence[int]
) -> tuple[tuple[str, Hashable], ...]:
    """Return a `Thread.scopes`. Levels go outermost first, and the first has no number.

    With a number too few, the optional level is left out.
    """
    if len(numbers) < len(levels) - 1:
        levels = [level for level in levels if not level.is_optional]
    return tuple((level.relation, tuple(numbers[:i])) for i, level in enumerate(levels))


def check_levels(threads: Sequence[Thread], span: Span) -> None:
    """Numbers count within the level above, so places with different levels cannot be compared."""
    if len({len(thread.scopes) for thread in threads}) > 1:
        raise InputError("give every thread a cluster, or none", span)
