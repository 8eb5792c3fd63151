"""The events of a recorded execution, checked against each other and made into a test."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from relmodel.base import limits
from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.source import Source
from relmodel.formats.recorded.events import KINDS, Event
from relmodel.formats.recorded.names import ARCHITECTURE
from relmodel.formats.recorded.rows import read_rows
from relmodel.program.expressions import Address
from relmodel.program.instructions import Instruction
from relmodel.program.litmus import Condition, Quantifier, Site, Test, Thread

_CONDITION = Condition(Quantifier.EXISTS, 1, "exists (the reads see the recorded values)")


class Run:
    def __init__(self, source: Source) -> None:
        self._source = source
        everything = [Event(row) for row in read_rows(source)]
        self._events = [event for event in everything if event.kind != "I"]
        self._accesses = [event for event in everything if event.kind != "F"]
        if not self._events:
            raise InputError("the table has no events", source.at(0))
        if len(self._events) > limits.EVENTS:
            span = self._events[limits.EVENTS].row.start
            raise UnsupportedError(f"more than {limits.EVENTS} events", span)
        self._initial: dict[int | str | None, Event] = {}
        for event in (x for x in everything if x.kind == "I"):
            if self._initial.setdefault(event.place, event).written != event.written:
                message = f"{event.row['location']} already has an initial value"
                raise event.row.error("value", message)
        #: Each location as it is first spelt.
        self._addresses = {x.place: Address(x.row["location"]) for x in reversed(self._accesses)}
        threads: dict[int | str, list[Event]] = {}
        for event in self._events:
            threads.setdefault(event.row.key("thread"), []).append(event)
        # Shorter names go first, so that cpu2 comes before cpu10.
        names = sorted(threads, key=lambda name: (len(str(name)), str(name)))
        self._threads = {name: threads[name] for name in names}
        self._sites = {
            event: (thread, i)
            for thread, events in enumerate(self._threads.values())
            for i, event in enumerate(events)
        }

    def test(self) -> Test:
        self._check_sizes()
        self._check_values()
        return Test(
            name=self._source.test_name.strip("<>"),
            architecture=ARCHITECTURE,
            span=self._source.at(0),
            threads=[self._thread(*entry) for entry in self._threads.items()],
            memory={self._addresses[x]: self._initial_value(x) for x in self._initial},
            observed=[],
            shown=0,
            conditions=[_CONDITION],
            site_relations={"recorded-co": list(self._coherence())},
            sources=dict(self._sources()),
        )

    def _thread(self, name: int | str, events: Sequence[Event]) -> Thread:
        code = []
        for event in events:
            address = self._addresses.get(event.place, Address(""))  # A fence has none.
            code.append(Instruction(event.row.start.line_text, event.operations(address)))
        offsets = [event.row.start.offset for event in events]
        return Thread(tuple(code), offsets, name=name if isinstance(name, str) else f"P{name}")

    def _initial_value(self, place: int | str | None) -> int:
        return (self._initial[place].written or 0) if place in self._initial else 0

    def _check_sizes(self) -> None:
        sized = {
            (x.place, x.row.number("size")): x
            for x in reversed(self._accesses)
            if x.row.has("size")
        }
        numbers_first = sorted(sized, key=lambda access: (type(access[0]) is str, access))
        for first, second in pairwise(numbers_first):
            (a, size), (b, _) = first, second
            if a == b or (type(a) is int and type(b) is int and a + size > b):
                line = sized[first].row.start.line
                message = f"mixed-size accesses: this one overlaps that of line {line}"
                raise UnsupportedError(message, sized[second].row.start)

    def _check_values(self) -> None:
        written = Counter((event.place, event.written) for event in self._events)
        for event in self._events:
            if event.read in (None, self._initial_value(event.place)):
                continue
            own_writes = int(event.written == event.read)  # An update cannot read from itself.
            if written[event.place, event.read] == own_writes:
                row = event.row
                column = "old" if event.kind == "U" and row.has("old") else "value"
                value = row[column].partition("->")[0].strip()
                message = f"nothing wrote {value} to {row['location']}"
                if event.place not in self._initial:
                    message += "; a row of kind 'init' gives an initial value other than 0"
                raise row.error(column, message)

    def _writes_by_id(self) -> dict[int | str, Event]:
        writes: dict[int | str, Event] = {}
        for event in self._accesses:
            if event.written is not None and event.row.has("id"):
                if (other := writes.setdefault(event.row.key("id"), event)) is not event:
                    message = f"the write on line {other.row.start.line} has this id too"
                    raise event.row.error("id", message)
        return writes

    def _sources(self) -> Iterator[tuple[Site, Site | None]]:
        reads = [x for x in self._events if x.read is not None and x.row.has("source")]
        # Where no read names a source, the column id may mean something else.
        writes = self._writes_by_id() if reads else {}
        for read in reads:
            row = read.row
            if write := writes.get(row.key("source")):
                if write is read or (write.place, write.written) != (read.place, read.read):
                    message = f"the write on line {write.row.start.line} is not what this row read"
                    raise row.error("source", message)
            elif KINDS.get(row["source"].lower()) != "I":
                message = f"no write has '{row['source']}' in a column 'id'"
                raise row.error("source", f"{message}; the initial value is 'init'")
            elif read.read != self._initial_value(read.place):
                raise row.error("source", "the initial value is not what this row read")
            yield self._sites[read], self._sites.get(write) if write else None

    def _coherence(self) -> Iterator[tuple[Site, Site]]:
        orders: dict[object, dict[int, Event]] = {}
        for event in self._events:
            if event.written is not None and event.row.has("co"):
                other = orders.setdefault(event.place, {}).setdefault(event.row.number("co"), event)
                if other is not event:
                    message = f"the write on line {other.row.start.line} has this place in co too"
                    raise event.row.error("co", message)
        for order in orders.values():
            yield from pairwise(self._sites[order[place]] for place in sorted(order))
