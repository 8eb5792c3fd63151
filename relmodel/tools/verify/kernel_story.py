"""A fault of a kernel, told by the few events that bear on it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from relmodel.base.source import Span
from relmodel.engine.launches.witness import Witness
from relmodel.events.traces import Computed, Datum, Decision, Ending, Event, Last, Unknown
from relmodel.tools.explain import explanation
from relmodel.tools.verify.causes import cause, line
from relmodel.tools.verify.findings import Finding, Kind, Step

KINDS = {
    Ending.ASSERTION: Kind.ASSERTION, Ending.MEMORY: Kind.MEMORY,
    Ending.DIVERGENCE: Kind.DIVERGENCE, Ending.BLOCKED: Kind.HANG,
}  # fmt: skip
_SYNCHRONISING = frozenset({"RLX", "ACQ", "REL", "F"})
#: For each thread, how many of the steps that synchronise are told, on each side of a culprit.
_AROUND, _MOST_READS, _MOST_STUCK = 4, 4, 3


def _name(event: Event) -> str:
    return event.actor.name if event.actor else "the launch"


def _span(event: Event) -> Span:
    assert event.site  # Only hubs and initial writes have none.
    return event.site.span


def _place(event: Event) -> str:
    offset, size = event.extent
    return f"{event.cell.region}[{offset // size}]" if event.cell else ""


def _verb(event: Event) -> str:
    if event.tags & {"ARRIVAL", "WAIT"}:
        return "uses"
    return "updates" if "RMW" in event.tags else "writes" if "W" in event.tags else "reads"


def finding(witness: Witness) -> Finding:
    if witness.race:
        return _race(witness, *witness.race)
    if stop := witness.stop:
        culprits = list(stop.others) if len(stop.others) > 1 else [stop.at, *stop.others]
        message = f"{stop.text}, in {_name(stop.at)}" if stop.at.actor else stop.text
        if stop.others:
            message = f"{stop.text}: " + ", ".join(f"{_name(x)} at {line(x)}" for x in culprits)
        reads = _reads(witness, stop.at) if stop.ending is not Ending.DIVERGENCE else []
        return _told(witness, KINDS[stop.ending], message, culprits, reads)
    return _hang(witness)


def _race(witness: Witness, *pair: Event) -> Finding:
    events = witness.trace.events
    first, second = sorted(pair, key=events.index)
    if _is_signalled(witness, second, first) and not _is_signalled(witness, first, second):
        first, second = second, first
    message = (
        f"{_name(first)} {_verb(first)} {_place(first)} at {line(first)}, and {_name(second)} "
        f"{_verb(second)} it at {line(second)}; {cause(witness, first, second)}"
    )
    return _told(witness, Kind.RACE, message, [first, second], [])


def _is_signalled(witness: Witness, first: Event, second: Event) -> bool:
    """Whether a read before the second event sees a write that comes after the first."""
    reads = (x for x in witness.trace.events if x.actor is second.actor and "R" in x.tags)
    sources = (witness.source(x) for x in reads if x.step < second.step)
    return any(x.actor is first.actor and x.step > first.step for x in sources)


def _hang(witness: Witness) -> Finding:
    stuck: dict[object, tuple[Event, str]] = {}
    reads: list[Event] = []
    for at, spin, _ in witness.repeating():
        own = [x for x in spin.events if "R" in x.tags][:1]
        if at.site not in stuck:
            stuck[at.site] = at, "spins for ever" + "".join(f" on {_place(x)}" for x in own)
            reads += own
    for stop in witness.trace.stops:
        if stop.ending is Ending.BLOCKED and witness.has(stop.at):
            stuck.setdefault(stop.at.site, (stop.at, stop.text))
    told = list(stuck.values())[:_MOST_STUCK]
    message = "; ".join(f"{_name(at)} at {line(at)} {text}" for at, text in told)
    if unstarted := witness.unstarted():
        message += (
            f"; {' and '.join(unstarted[:_MOST_STUCK])} need not start until it ends, "
            "as the launch is not cooperative"
        )
    return _told(witness, Kind.HANG, message, [at for at, _ in told], reads)


def _reads(witness: Witness, at: Event) -> list[Event]:
    """Return reads that the last decision before an event, or else its value, comes from."""
    pending: list[Datum] = [at.control.datum if isinstance(at.control, Decision) else at.written]
    found, seen = [], set()
    for datum in pending:
        if datum not in seen:
            seen.add(datum)
            if isinstance(datum, Computed):
                pending += datum.args
            elif isinstance(datum, Last):
                pending += (x.written for x in witness.trace.events if x.cell is datum.cell)
            elif isinstance(datum, Event) and witness.has(datum):
                found.append(datum)
                pending.append(witness.source(datum).written)
    return sorted(found, key=lambda x: not witness.is_open(x))[:_MOST_READS]


def _around(witness: Witness, centre: Event) -> Iterator[Event]:
    if not centre.actor or centre.actor.owner:
        return
    own = (x for x in witness.trace.events if x.actor is centre.actor and x.site)
    events = [x for x in own if x.tags & _SYNCHRONISING and not x.tags >= {"F", "ARRIVE"}]
    yield from [x for x in events if x.step < centre.step][-_AROUND:]
    yield from [x for x in events if x.step > centre.step and witness.has(x)][:_AROUND]


def _ordered(witness: Witness, events: Iterable[Event]) -> list[Event]:
    """Keep to program order and, if that can be done, put each write before the reads of it."""
    threads: dict[object, list[Event]] = {}
    for event in dict.fromkeys(events):
        threads.setdefault(event.actor, []).append(event)
    listed = [x for own in threads.values() for x in sorted(own, key=lambda x: x.step)]
    placed: dict[Event, None] = {}

    def place(event: Event, path: frozenset[Event]) -> None:
        earlier = [x for x in listed if x.actor is event.actor and x.step < event.step][-1:]
        if "R" in event.tags and witness.source(event) in listed:
            earlier.append(witness.source(event))
        for other in (x for x in earlier if x not in path and x not in placed):
            place(other, path | {event})
        placed[event] = None

    for event in listed:
        place(event, frozenset())
    return list(placed)


def _text(witness: Witness, event: Event) -> str:
    instruction = event.site.text if event.site else ""
    if "__assertfail" in instruction:
        return "fails the assertion"
    if not event.cell or _verb(event) == "uses":
        return instruction
    value = witness.value(event.written if "W" in event.tags else event)
    shown = "?" if isinstance(value, Unknown) else f"{value:#x}" if value >> 16 else str(value)
    opcode = next(word for word in instruction.split() if word[0] != "@")
    return f"{'writes' if 'W' in event.tags else 'reads'} {_place(event)} = {shown} ({opcode})"


def _told(
    witness: Witness, kind: Kind, message: str, culprits: Sequence[Event], reads: Sequence[Event]
) -> Finding:
    events = [*culprits, *reads, *(x for culprit in culprits for x in _around(witness, culprit))]
    seeing = [x for x in events if "R" in x.tags and _verb(x) != "uses"]
    sources = {x: witness.source(x) for x in seeing}
    told = _ordered(witness, (x for x in [*events, *sources.values()] if x.actor))
    numbers = {event: i for i, event in enumerate(told, 1)}
    steps = tuple(
        Step(
            numbers[x], _name(x), _span(x), _text(witness, x),
            numbers.get(sources[x], 0) if x in sources else None, x in culprits,
        )
        for x in told
    )  # fmt: skip
    at = culprits[-1] if kind is Kind.RACE else culprits[0]
    return Finding(kind, message, _span(at), steps, _execution(steps))


def _execution(steps: Sequence[Step]) -> explanation.Execution:
    threads = list(dict.fromkeys(step.thread for step in steps))
    events = (
        explanation.Event(
            str(x.number), threads.index(x.thread), x.number, x.span.line_text.strip(),
            x.span.line, x.text, (), minor=False,
        )
        for x in steps
    )  # fmt: skip
    rf = tuple((x.source - 1, x.number - 1) for x in steps if x.source)
    named = tuple(explanation.Thread(name, ()) for name in threads)
    return explanation.Execution(named, tuple(events), (), rf, (), {})
