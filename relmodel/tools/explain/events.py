"""A skeleton's events in the test's own terms: their names, instructions and values."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from string import ascii_lowercase

from relmodel.events import paths
from relmodel.events.skeletons import Skeleton
from relmodel.events.values import Spread, Valuation
from relmodel.tools.explain.explanation import Event

MINOR_TAGS = frozenset({"B", "PRED", "Rreg", "Wreg"})
#: Stands for a value that depends on itself.
UNKNOWN = "?"


def kind(event: paths.Event) -> str:
    """Return R, W, RMW or F, or else the event's tags."""
    if event.reads:
        return "R" if event.value is None else "RMW"
    if event.value is not None:
        return "W"
    return "F" if "F" in event.tags else ",".join(sorted(event.tags))


def accessed(skeleton: Skeleton, values: Valuation, number: int) -> list[Spread]:
    """Return what an event reads, if it does, and then what it writes, if it does."""
    spreads: list[Spread] = []
    if number in values.sources:
        read: Spread = {}
        for write, picked in values.sources[number]:
            for value, holds in values.written(write).items() if picked else ():
                read[value] = read.get(value, 0) | picked & holds
        spreads.append(read)
    if skeleton.events[number].value is not None:
        spreads.append(values.written(number))
    return spreads


def described(
    skeleton: Skeleton, value: Callable[[int], str] | None = None, kept: set[int] | None = None
) -> tuple[Event, ...]:
    """`value` gives the text of an event's value, if it has one. Those not `kept` are minor."""
    found, words = [], skeleton.test.architecture.event_names.items()
    letters, numbered = map(_letters, count()), (f"e{i}" for i in count(1))
    for number, event in enumerate(skeleton.events):
        thread, minor = skeleton.thread_of(number), bool(event.tags & MINOR_TAGS)
        named = (x for tags, x in words if event.tags.issuperset(tags))
        if word := next(named, None):
            minor = False
        minor |= kept is not None and number not in kept
        if thread < 0:
            name, instruction = f"init.{event.location}", ""
        else:
            name = next(numbered if minor else letters)
            instruction = skeleton.test.threads[thread].code[event.instruction].text
        if event.step == paths.NO_STEP:
            thread, instruction = -1, ""
        action = f"{word or kind(event)} {event.location or ''}".strip()
        if value and (text := value(number)):
            action += f"={text}"
        found.append(
            Event(
                name=name,
                thread=None if thread < 0 else thread,
                step=event.step,
                instruction=" ".join(instruction.split()),
                line=skeleton.position(number).line,
                action=action,
                tags=tuple(sorted(event.tags)),
                minor=minor,
            )
        )
    return tuple(found)


def _letters(number: int) -> str:
    """Count a, b, ..., z, aa, ab, ..."""
    before, last = divmod(number, len(ascii_lowercase))
    return (_letters(before - 1) if before else "") + ascii_lowercase[last]
