"""Skeletons: the events of a test once each thread's path is fixed."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from itertools import combinations, count, product, starmap
from operator import attrgetter

from relmodel.base import limits
from relmodel.base.errors import InputError, OversizeError, RelmodelError, UnsupportedError
from relmodel.base.memos import memo
from relmodel.base.source import Span
from relmodel.events.paths import NO_STEP, UNSETTLED, Event, Path, Split, guard_slot
from relmodel.events.sizes import check_sizes
from relmodel.program.expressions import (
    SYMBOLIC,
    Address,
    Apply,
    Expr,
    Slot,
    Value,
    conjuncts,
    fold,
    op,
    slots_in,
    substitute,
)
from relmodel.program.instructions import written_from
from relmodel.program.litmus import Observed, Site, Test

_INITIAL = frozenset({"W", "M", "IW"})
#: A long test compares a read with a constant a million times, which is too many for a memo.
_FEW_WRITES = 8
_UNSET = frozenset({"UNSET"})


def skeletons(test: Test, threads: Sequence[Sequence[Path]]) -> Iterator[Skeleton]:
    """Yield the combinations of paths in which each read has a write that it could read."""
    for serial, paths in enumerate(product(*threads)):
        limits.budget().check()
        skeleton = Skeleton(test, paths, serial)
        if skeleton.feasible:
            check_sizes(test, paths)
            yield skeleton


def stray_accesses(test: Test, path: Path) -> Iterator[tuple[Address, str]]:
    """Yield each address that is outside its variable, with the words for that."""
    for address in path.inner_addresses:
        if address not in test.memory:
            yield address, f"{address} is outside the variable {address.name}"


def stray_access(test: Test, thread: int, path: Path) -> InputError | None:
    for address, reason in stray_accesses(test, path):
        first = next(event for event in path.events if event.location == address)
        return InputError(reason, test.position(thread, first.instruction))
    return None


@memo(1 << 12, typed=True)
def shown_as(observed: Observed, value: Expr) -> Expr:
    if not observed.bits:
        return value
    return fold("signed" if observed.signed else "unsigned", value, observed.bits)


def _initial_writes(test: Test, memory: Mapping[Address, Value]) -> list[Event]:
    if not (test.unset or test.location_tags or test.location_keys):
        return list(starmap(_initial_write, memory.items()))
    events = []
    for address, value in memory.items():
        tags = _UNSET if address in test.unset else test.location_tags.get(address.name)
        events.append(_initial_write(address, value, tags, test.location_keys.get(address.name)))
    return events


@memo(1 << 12, typed=True)
def _initial_write(
    address: Address,
    value: Value,
    tags: frozenset[str] | None = None,
    keys: tuple[tuple[str, Hashable], ...] | None = None,
) -> Event:
    return Event(_INITIAL.union(tags or ()), address, NO_STEP, -1, value=value, keys=keys or ())


class Skeleton:
    """Events are numbered from 0: the initial writes, then each thread's in turn."""

    def __init__(self, test: Test, paths: Sequence[Path], serial: int = 0) -> None:
        self.test, self.paths, self.serial = test, paths, serial
        #: Whether every thread runs to its end, so that there is a final state.
        self.complete = True
        self.constrained = False
        memory = dict(test.memory)
        for path in paths:
            self.complete &= not (path.cut or path.fault)
            self.constrained |= bool(path.constraints)
            for address, _ in path.accesses:
                memory.setdefault(address, 0)
        self.filter: Expr = test.filter if self.complete else self._settled_filter()
        self.constrained |= self.filter != 1
        finals = [x.place for x in test.observed if isinstance(x.place, Address)]
        for address in finals:
            memory.setdefault(address, 0)
        self.events = _initial_writes(test, memory)
        writes: dict[object, list[int]] = {address: [i] for i, address in enumerate(memory)}
        #: The number of each thread's first event.
        self.starts: list[int] = []
        for path in paths:
            self.starts.append(start := len(self.events))
            self.events += path.events
            for i, event in path.writes:
                writes[event.location].append(start + i)
        #: The guard of each event, or nothing if all are sure to exist. Guard 0 always holds.
        self.guards: list[int] = []
        self.splits: list[Split] = []
        #: What to add to the guards of each thread, and then the number of all guards.
        self.guard_starts = [0]
        if any(map(attrgetter("splits"), paths)):
            self._number_guards({*test.memory, *finals})
        if test.regions:
            self.events = [self._in_regions(event) for event in self.events]
        if test.architecture.confined_accesses:
            for address in memory.keys() - test.memory.keys():
                if address.offset:
                    del writes[address][0]
                    self.constrained = True
        if len(self.events) > limits.EVENTS:
            raise OversizeError(f"more than {limits.EVENTS} events", test.span)
        #: For each read, the writes that it may read from.
        self.sources: dict[int, list[int]] = {}
        for path, start in zip(paths, self.starts, strict=True):
            for i, event in path.reads:
                self.sources[start + i] = writes[event.location].copy()
            # No read sees a later write of its own instruction.
            for i in path.updating_reads:
                later = path.rest_of_instruction(i, test.architecture.unordered_operands)
                others = [x for x in self.sources[start + i] if x - start not in later]
                self.sources[start + i] = others
        for site, source in test.sources.items():
            read = self.event_at(site)
            self.sources[read] = [self.event_at(source) if source else self.sources[read][0]]
        #: For each observed location, the writes that may be its last.
        self.finals = {x: self._last(writes[x]) for x in finals} if self.complete else {}
        self.feasible = not self.constrained or self._narrow()

    def _number_guards(self, given: Container[object]) -> None:
        self.guards = [0] * self.starts[0]
        for path in self.paths:
            numbers = [0, *(self.guard_starts[-1] + x for x in range(1, path.guard_count + 1))]
            self.guard_starts.append(self.guard_starts[-1] + path.guard_count)
            self.guards += [numbers[guard] for guard in path.guards] or [0] * len(path.events)
            for whole, parts, _ in path.splits:
                self.splits.append(Split(numbers[whole], tuple(numbers[x] for x in parts)))
        users: dict[object, set[int]] = {}
        for event, guard in list(zip(self.events, self.guards, strict=True))[self.starts[0] :]:
            users.setdefault(event.location, set()).add(guard)
        # A location that the test does not list has an initial write only where it is accessed.
        for write, event in enumerate(self.events[: self.starts[0]]):
            if event.location not in given and 0 not in (guards := users[event.location]):
                if len(guards) > 1:
                    self.guard_starts[-1] += 1
                    self.splits.append(Split(self.guard_starts[-1], tuple(sorted(guards)), False))
                self.guards[write] = self.guard_starts[-1] if len(guards) > 1 else min(guards)

    def guard(self, event: int) -> int:
        return self.guards[event] if self.guards else 0

    def _last(self, writes: list[int]) -> list[int]:
        """The initial write, which is the first, is last only if no other one exists."""
        later = writes[1:]
        return writes if all(map(self.guard, later)) else later

    def _settled_filter(self) -> Expr:
        """Return the part of the filter that the rest of a stopped thread cannot change."""
        test = self.test
        rewritten = [
            written_from(thread.code, path.fault.instruction) if path.fault else set[str]()
            for thread, path in zip(test.threads, self.paths, strict=True)
        ]

        def is_open(slot: Slot) -> Expr:
            _, thread, register, *_ = test.observed[slot.number]
            if thread is None or thread < 0:
                return 1
            if self.paths[thread].splits:
                return op("==", slot, UNSETTLED)
            return int(bool(self.paths[thread].cut or register in rewritten[thread]))

        settled = []
        for part in conjuncts(test.filter):
            if 1 not in (cases := [x for x in map(is_open, slots_in(part)) if x != 0]):
                settled.append(op("if", op("or", *cases), 1, part) if cases else part)
        return op("and", *settled) if settled else 1

    def _in_regions(self, event: Event) -> Event:
        if not isinstance(event.location, Address):
            return event
        return event._replace(tags=event.tags.union(self.test.regions.get(event.location.name, ())))

    def initial_edges(self, relation: str) -> list[tuple[int, int]]:
        """Return a relation's edges between initial writes. `sm` joins an element's cells."""
        elements: dict[tuple[str, int], list[int]] = {}
        for i, cell in enumerate(self.test.memory if self.test.cells and relation == "sm" else ()):
            if cell in self.test.cells:
                index = cell.offset // self.test.sizes[cell.name]
                elements.setdefault((cell.name, index), []).append(i)
        return [pair for writes in elements.values() for pair in combinations(writes, 2)]

    def constraints(self) -> list[tuple[int, Expr]]:
        """Return what the values must meet, each after its thread, or after -1 for the filter."""
        if not self.constrained:
            return []
        own = [(thread, x) for thread, path in enumerate(self.paths) for x in path.constraints]
        return [*own, (-1, self.filter)]

    def thread_of(self, event: int) -> int:
        """Return an event's thread, or -1 for an initial write."""
        return bisect_right(self.starts, event) - 1

    def reads_for(self, write: int) -> list[int]:
        """Return the events whose values a write's value is computed from."""
        reads = reads_in(self.events[write].value)
        return [self.starts[self.thread_of(write)] + read for read in reads]

    def event_at(self, site: Site) -> int:
        thread, instruction = site
        events = self.paths[thread].events
        first = bisect_left(events, instruction, key=attrgetter("instruction"))
        return self.starts[thread] + next(i for i in count(first) if "M" in events[i].tags)

    def position(self, event: int) -> Span:
        thread = self.thread_of(event)
        if thread < 0:
            return self.test.span
        return self.test.position(thread, self.events[event].instruction)

    def register(self, observed: Observed) -> Expr:
        """Return a final value that is not one location's, over the slots of its thread."""
        assert observed.thread is not None
        if observed.thread < 0:
            return shown_as(observed, observed.formula)
        value = self.paths[observed.thread].registers.get(str(observed.place), 0)
        if observed.formula and value != UNSETTLED:
            value = substitute(observed.formula, {Slot(0): value})
        return shown_as(observed, value)

    def _narrow(self) -> bool:
        """Drop the sources whose constant value breaks a constraint on one read."""
        constraints = [(t, c) for t, path in enumerate(self.paths) for c in path.constraints]
        if self.filter != 1:
            constraints += filter(None, map(self._on_one_thread, conjuncts(self.filter)))
        for thread, constraint in constraints:
            if constraint == 0:
                return False
            if len(reads := reads_in(constraint)) != 1:
                continue
            read, guards = self.starts[thread] + reads[0], self.paths[thread].guards
            if guard := guards and guards[reads[0]]:
                constraint = substitute(constraint, {guard_slot(guard): 1})
            if meeting := _meeting(constraint, reads[0], self.sources[read], self.events):
                self.sources[read] = meeting
            elif not guard:
                # A read that may not exist keeps its sources, and its constraint rules it out.
                return False
        return all(self.sources.values())

    def _on_one_thread(self, proposition: Expr) -> tuple[int, Expr] | None:
        observed = {slot: self.test.observed[slot.number] for slot in slots_in(proposition)}
        threads = {x.thread for x in observed.values()}
        if len(threads) != 1 or (thread := threads.pop()) is None or thread < 0:
            return None
        known: dict[Expr, Expr] = {slot: self.register(x) for slot, x in observed.items()}
        return thread, substitute(proposition, known)

    def error(self) -> RelmodelError | None:
        """Return what is wrong with the test if it has an allowed execution with these events."""
        for thread, path in enumerate(self.paths):
            if fault := path.fault:
                kind = UnsupportedError if fault.unsupported else InputError
                return kind(fault.reason, self.test.position(thread, fault.instruction))
            if path.inner_addresses and not path.splits:
                if error := stray_access(self.test, thread, path):
                    return error
        return None


@memo(1 << 14)
def reads_in(value: Expr | None) -> list[int]:
    """Return the events of its path whose values an expression uses."""
    return [] if value is None else [slot.number for slot in slots_in(value) if slot.number >= 0]


def _meeting(constraint: Expr, read: int, writes: list[int], events: Sequence[Event]) -> list[int]:
    if len(writes) > _FEW_WRITES:
        match constraint:
            case Apply(name="==", args=(Slot(), int(wanted))):
                values = ((x, events[x].value) for x in writes)
                writes = [x for x, value in values if type(value) is not int or value == wanted]
    return [x for x in writes if not _breaks(constraint, read, events[x].value)]


@memo(1 << 14)
def _breaks(constraint: Expr, read: int, value: Expr | None) -> bool:
    if value is None or type(value) in SYMBOLIC:
        return False
    return substitute(constraint, {Slot(read): value}) == 0
