"""Recorded executions: a table with a row for each event of one run of a simulator or a chip.

Each read assumes the value that it saw, so the candidates are the ways in which the run could have
come about.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import PurePath

from relmodel.base import limits
from relmodel.base.errors import InputError, UnsupportedError, suggestion
from relmodel.base.source import Source
from relmodel.formats import Options
from relmodel.formats.cpu import aarch64, arm, ppc, riscv, x86
from relmodel.formats.recorded.rows import Row, read_rows
from relmodel.program.architecture import (
    COMMON_NAMES,
    ONE_EVENT_UPDATES,
    Architecture,
    event_set,
    relation,
)
from relmodel.program.expressions import Address, Reg, op
from relmodel.program.instructions import Assume, Instruction, Operation, fence, load, store, update
from relmodel.program.litmus import Condition, Quantifier, Site, Test, Thread

_CPUS = [x.ARCHITECTURE for x in (x86, riscv, aarch64, arm, ppc)]


def _processors_by_tag() -> dict[str, list[str]]:
    """Return the sets that the processors' own tests fill, which here are filled by tags."""
    processors: dict[str, list[str]] = {}
    for cpu in _CPUS:
        for name, entry in cpu.own_names.items():
            if entry.is_set and not entry.definition:
                processors.setdefault(name, []).append(cpu.name)
    return processors


_TAGS = _processors_by_tag()
_ACCESS_TAGS = frozenset({"X", "EX", "Acq", "Rel", "AcqRel", "A", "Q", "L", "NoRet", "NT"})
#: A full fence is one under every processor's model.
_FULL = frozenset({"MFENCE", "Fence.rw.rw", "DMB.SY", "DMB", "BARRIER.ALL", "SYNC"})
_IMPLIED = {
    **dict.fromkeys(_FULL, _FULL),
    **dict.fromkeys(("DMB.ISH", "DMB.OSH", "DSB", "DSB.SY", "DSB.ISH", "DSB.OSH"), _FULL),
    **{f"{x}.{y}ST": frozenset({"BARRIER.ST"}) for x in ("DMB", "DSB") for y in ("", "ISH", "OSH")},
}

ARCHITECTURE = Architecture(
    name="Recorded",
    default_model="sc",
    verdict_only=True,
    borrows_names=True,
    unfilled=ONE_EVENT_UPDATES
    | dict.fromkeys(("addr", "data", "ctrl"), "a recorded run has no dependencies"),
    own_names={
        **{
            name: entry
            for cpu in _CPUS
            for name, entry in cpu.own_names.items()
            if name not in COMMON_NAMES
        },
        **{
            name: event_set(f"rows with this tag, as on {' and '.join(x)}")
            for name, x in _TAGS.items()
        },
        "X": event_set("updates, each one event in both R and W"),
        "recorded-co": relation("from each write with a place in co to the next"),
        "pco": relation(
            "the part of co that is given: initial writes first, and the column co",
            r"loc & IW * (W \ IW) | recorded-co+",
        ),
    },
)

_KINDS = {
    **dict.fromkeys(("r", "read", "load", "ld", "rd"), "R"),
    **dict.fromkeys(("w", "write", "store", "st", "wr"), "W"),
    **dict.fromkeys(("u", "update", "rmw", "amo", "atomic", "swap", "xchg"), "U"),
    **dict.fromkeys(("f", "fence", "barrier"), "F"),
    **dict.fromkeys(("i", "init", "initial"), "I"),
}
_SPELLINGS = {name.lower(): name for name in _TAGS}
_CONDITION = Condition(Quantifier.EXISTS, 1, "exists (the reads see the recorded values)")
_SEEN = "%seen"


class _Event:
    def __init__(self, row: Row) -> None:
        self.row, word = row, row.required("kind")
        self.kind, self.tags = _KINDS.get(word.lower(), "F"), _tags(row)
        if word.lower() not in _KINDS:
            # A fence's tag may stand for its kind.
            tag = _SPELLINGS.get(word.lower())
            if tag is None or tag in _ACCESS_TAGS:
                hint = suggestion(word, (x for x in _KINDS if len(x) > 2))
                raise row.error(
                    "kind", f"unknown kind '{word}'{hint or '; expected R, W, U, F or init'}"
                )
            self.tags.add(tag)
        for tag in sorted(self.tags):
            if (tag in _ACCESS_TAGS) == (self.kind == "F"):
                raise row.error(
                    "tags", f"'{tag}' is a tag of {'accesses' if tag in _ACCESS_TAGS else 'fences'}"
                )
        self.place = None if self.kind == "F" else row.key("location")
        self.read = row.number("value") if self.kind == "R" else None
        self.written = row.number("value") if self.kind in ("W", "I") else None
        if self.kind == "U":
            old, arrow, new = row["value"].rpartition("->")
            if not arrow and not row.has("old"):
                raise row.error(
                    "value",
                    "an update needs the value that it read: write OLD->NEW, or add a column 'old'",
                )
            self.read = row.number("value", old) if arrow else row.number("old")
            self.written = row.number("value", new)
            if row.has("old") and row.number("old") != self.read:
                raise row.error("old", f"the column value says that {old.strip()} was read")

    def operations(self, address: Address) -> tuple[Operation, ...]:
        if self.kind == "F":
            implied = (_IMPLIED.get(tag, ()) for tag in self.tags)
            return (fence(*self.tags.union(*implied) or _FULL),)
        if self.read is None:
            assert self.written is not None
            return (store(address, self.written, tags=self.tags),)
        access = load(_SEEN, address, tags=self.tags)
        if self.written is not None:
            access = update(_SEEN, address, self.written, tags={*self.tags, "X"})
        return access, Assume(op("==", Reg(_SEEN), self.read))


def _tags(row: Row) -> set[str]:
    words = re.findall(r"[^\s,;|+\[\]'\"]+", row["tags"]) if row.has("tags") else []
    for word in words:
        if word.lower() not in _SPELLINGS:
            hint = suggestion(word, _TAGS) or "; 'relmodel names recorded' lists them"
            raise row.error("tags", f"unknown tag '{word}'{hint}")
    tags = {_SPELLINGS[word.lower()] for word in words}
    return tags - {"Acq", "Rel"} | {"AcqRel"} if tags >= {"Acq", "Rel"} else tags


class _Run:
    def __init__(self, source: Source) -> None:
        self._source = source
        everything = [_Event(row) for row in read_rows(source)]
        self._events = [event for event in everything if event.kind != "I"]
        self._accesses = [event for event in everything if event.kind != "F"]
        if not self._events:
            raise InputError("the table has no events", source.at(0))
        if len(self._events) > limits.EVENTS:
            raise UnsupportedError(
                f"more than {limits.EVENTS} events", self._events[limits.EVENTS].row.start
            )
        self._initial: dict[int | str | None, _Event] = {}
        for event in everything:
            if event.kind == "I":
                if self._initial.setdefault(event.place, event).written != event.written:
                    raise event.row.error(
                        "value", f"{event.row['location']} already has an initial value"
                    )
        #: Each location as it is first spelt.
        self._addresses = {x.place: Address(x.row["location"]) for x in reversed(self._accesses)}
        threads: dict[int | str, list[_Event]] = {}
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
            name=re.sub(r"\s", "_", PurePath(self._source.name).stem.strip("<>")),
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

    def _thread(self, name: int | str, events: Sequence[_Event]) -> Thread:
        code = (
            Instruction(
                x.row.start.line_text, x.operations(self._addresses.get(x.place, Address("")))
            )
            for x in events
        )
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

    def _sources(self) -> Iterator[tuple[Site, Site | None]]:
        reads = [x for x in self._events if x.read is not None and x.row.has("source")]
        writes: dict[object, _Event] = {}
        for event in self._accesses if reads else ():
            if event.written is not None and event.row.has("id"):
                if (other := writes.setdefault(event.row.key("id"), event)) is not event:
                    raise event.row.error(
                        "id", f"the write on line {other.row.start.line} has this id too"
                    )
        for read in reads:
            row, write = read.row, writes.get(read.row.key("source"))
            if write is None and _KINDS.get(row["source"].lower()) != "I":
                raise row.error(
                    "source",
                    f"no write has '{row['source']}' in a column 'id'; the initial value is 'init'",
                )
            given = (
                (write.place, write.written)
                if write
                else (read.place, self._initial_value(read.place))
            )
            if write is read or given != (read.place, read.read):
                what = f"the write on line {write.row.start.line}" if write else "the initial value"
                raise row.error("source", f"{what} is not what this row read")
            yield self._sites[read], self._sites.get(write) if write else None

    def _coherence(self) -> Iterator[tuple[Site, Site]]:
        orders: dict[object, dict[int, _Event]] = {}
        for event in self._events:
            if event.written is not None and event.row.has("co"):
                other = orders.setdefault(event.place, {}).setdefault(event.row.number("co"), event)
                if other is not event:
                    raise event.row.error(
                        "co", f"the write on line {other.row.start.line} has this place in co too"
                    )
        for order in orders.values():
            yield from pairwise(self._sites[order[place]] for place in sorted(order))


def parse(source: Source, _: Options) -> list[Test]:
    return [_Run(source).test()]
