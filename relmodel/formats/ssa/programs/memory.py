"""One thread's accesses: which of them are events, and which of them change anything."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from relmodel.base import limits
from relmodel.base.errors import LimitError
from relmodel.formats.c.atomics import halves
from relmodel.formats.ssa.operands import UNSET
from relmodel.formats.ssa.programs.code import Cells, Code, Flag, Line, State
from relmodel.formats.ssa.programs.context import Pass
from relmodel.formats.ssa.programs.footprint import Use
from relmodel.formats.ssa.programs.objects import Object, Storage, read, written
from relmodel.program.expressions import SYMBOLIC, Address, Expr, Reg, op, subexpressions
from relmodel.program.instructions import (
    Assign,
    Assume,
    Confine,
    Either,
    Emit,
    Link,
    fence,
    load,
    store,
    update,
)
from relmodel.program.logic import all_of, any_of, differ, equal, negation
from relmodel.program.stops import Ending

Tags = tuple[str, ...]
#: The flags that each running loop has one of, for its current turn.
CHANGED, SPURIOUS, EXPOSED, WOKEN = TURN_FLAGS = ("changed", "spurious", "exposed", "woken")
ALL_LOCKS = ("locks", "all")
#: Addresses below this come from a null pointer.
_FIRST_PAGE = 4096


@dataclass
class Turn:
    """The current turn of a running loop."""

    #: What is added to this block is in every turn, whether or not the loop then ends.
    block: list[Line]
    #: How many mutexes the thread held at its start.
    locks: Expr
    #: The number of its first access.
    first: int
    read: set[str] = field(default_factory=set)


class Swap(NamedTuple):
    """A compare-and-swap of shared memory."""

    site: int
    pointer: Expr
    expected: Expr
    old: Expr
    succeeded: Expr
    #: How many the thread's code had just after it.
    forks: int


class Memory:
    def __init__(self, run: Pass, thread: int, code: Code) -> None:
        self._run, self._objects, self._facts = run, run.objects, run.program.footprint
        self._thread, self._code, self._unset = thread, code, code.unset
        self.turns: list[Turn] = []
        #: The instruction that is running, by its place in the module.
        self.site = 0
        #: What a story calls the events of a library function. These change nothing by themselves.
        self.calling = ""
        #: None once the thread has made a fence, or has touched anything that is not private.
        self.latest_swap: Swap | None = None
        self._allocations: Counter[int] = Counter()

    def flag(self, key: Flag) -> Expr:
        return self._code.state.flags.get(key, 0)

    def mark(self, name: str, condition: Expr = 1, depths: Iterable[int] | None = None) -> None:
        """Raise a flag of the running turns, where a condition holds."""
        for depth in range(len(self.turns)) if depths is None else depths:
            self._code.state.flags[name, depth] = any_of([self.flag((name, depth)), condition])
        if name == CHANGED and any(self.flag((name, x)) == 1 for x in self._code.trials):
            self._code.rule_out(1)

    def _changes(self, condition: Expr) -> None:
        if not self.calling:
            self.mark(CHANGED, condition)

    def allocate(self, new: Object) -> Address:
        new.site = self.site
        self._allocations[self.site] += 1
        name = f"{self._thread}:{self.site}:{self._allocations[self.site]}"
        if new.storage is Storage.PRIVATE and self.site in self._facts.noted("escaping"):
            new.storage = Storage.STACK
        address = self._objects.add(name, new)
        if new.storage is Storage.PRIVATE:
            self._code.state.cells[name] = {}
        elif not self._run.is_alone:
            self._code.state.flags["unpublished", name] = 1
            self._hand_out(name, new)
        return address

    def _hand_out(self, name: str, new: Object) -> None:
        """An access must come after the allocation.

        A plain write shows that too, if its thread always makes it before publishing the object.
        """
        for address, size in self._parts(name):
            uses = self._facts.uses(address, size)
            # A read of what is not zeroed shows that it is too early by finding no value.
            threads = {x.thread for x in uses if x.writes or new.is_zeroed}
            others = threads.union(self._facts.noted(("freed by", name))) - {self._thread}
            if others and any(address not in x for x in self._facts.noted(("published", name))):
                tags = ("ALLOC",) if new.is_zeroed else ("ALLOC", "UNSET")
                value = self._objects.first_written(address, size, self._facts)
                self._code.add(store(address, value, size, tags), text="allocates")

    def _parts(self, name: str) -> list[tuple[Address, int]]:
        """An object that nothing touches still has to start and end somewhere."""
        return list(self._facts.cells(name)) or [(Address(name), 1)]

    def release(self, name: str, text: str) -> None:
        """The end of an object is a write to each part of it, after which none may come."""
        if self._objects[name].storage is Storage.PRIVATE:
            self._code.state.cells.pop(name, None)
            return
        if not self._run.program.frees:
            return
        if self._run.is_alone:
            self._objects.extents[name] = -1
            return
        self._facts.note(("freed by", name), self._thread)
        self.latest_swap = None
        for address, size in self._parts(name):
            self._code.accesses.append(access := f"access {len(self._code.accesses)}")
            self._code.add(store(address, 0, size, ("FREE",))._replace(name=access), text=text)

    def lose(self, value: Expr, condition: Expr = 1) -> None:
        """A pointer goes where it cannot be followed, so anything may reach its object."""
        for place in subexpressions(value):
            if isinstance(place, Address) and (own := self._objects.get(place.name)):
                if own.storage is Storage.PRIVATE:
                    self._facts.note("escaping", own.site)
                if (kept := self.flag(key := ("unpublished", place.name))) != 0:
                    self._code.state.flags[key] = all_of([kept, negation(condition)])
                    self._facts.note(("published", place.name), self._filled(place.name))
                if place.name.endswith(f"@{self._thread}"):
                    self._facts.note(("lent", self._thread), place.name)

    def _filled(self, name: str) -> frozenset[Address]:
        """Return where plain writes are sure to have gone before an object was published."""
        places = (x for x, _ in self._facts.cells(name))
        return frozenset(x for x in places if self.flag(("filled", x)) == 1)

    def _targets(self, pointer: Expr) -> list[Address]:
        """Return where the running instruction may go. The last pass has found that."""
        if isinstance(pointer, Address):
            return [pointer]
        return list(self._facts.noted(("targets", self._thread, self.site)))

    def _checked(self, pointer: Expr, size: int, writes: bool) -> Object | None:
        """Stop unless an access is inside an object. Return the object, if that is known."""
        if type(pointer) in SYMBOLIC:
            if writes:
                self._spare_constants(pointer)
            return None
        own = self._objects.get(pointer.name) if isinstance(pointer, Address) else None
        ending, problem = Ending.MEMORY, ""
        if isinstance(pointer, str):
            ending, problem = Ending.REFUSED, pointer
        elif not isinstance(pointer, Address):
            is_null = type(pointer) is int and pointer < _FIRST_PAGE
            problem = f"access through {'a null' if is_null else 'an invalid'} pointer"
        elif not own:
            ending, problem = Ending.REFUSED, f"the program does not define {pointer.name}"
        elif self._has_ended(pointer.name, own):
            problem = f"access to {own.label} after its lifetime"
        elif not 0 <= pointer.offset <= own.size - size:
            problem = f"access at byte {pointer.offset} of {own.label}, which has {own.size} bytes"
        elif writes and own.storage is Storage.CONSTANT:
            problem = f"write to the constant {own.label}"
        if problem:
            self._code.stop_if(1, ending, problem)
        return own

    def _spare_constants(self, pointer: Expr) -> None:
        for target in self._targets(pointer):
            own = self._objects.get(target.name)
            if own and own.storage is Storage.CONSTANT:
                text = f"write to the constant {own.label}"
                self._code.stop_if(equal(pointer, target), Ending.MEMORY, text)

    def _has_ended(self, name: str, own: Object) -> bool:
        if own.storage is Storage.PRIVATE:
            return name not in self._code.state.cells
        return self._objects.extents.get(name, own.size) < own.size

    def _is_direct(self, own: Object | None) -> bool:
        """Whether no other thread can see an access, so that it needs no event."""
        private = (Storage.PRIVATE, Storage.CONSTANT)
        return own is not None and (self._run.is_alone or own.storage in private)

    def _is_mine(self, address: Address, size: int) -> bool:
        """Whether this thread knows what some bytes hold, as only it writes them once it runs."""
        uses, me = self._facts.uses(address, size), self._thread
        writers = [x for x in uses if x.writes and (x.thread != me or x.is_indirect)]
        if self._run.spawns[me].parent == 0 and address not in self._facts.noted(("computed", me)):
            writers = [x for x in writers if x.before > me]
        return self._facts.is_known and not writers and all(x.size == size for x in uses)

    def bequest(self, child: int) -> dict[str, Cells]:
        """Return the constants that main has stored, for a thread that it is creating."""
        known: dict[str, Cells] = {}
        for name, cells in self._code.state.cells.items():
            is_shared = self._objects[name].storage is not Storage.PRIVATE
            for (offset, size), value in cells.items() if is_shared else ():
                if type(value) not in SYMBOLIC:
                    known.setdefault(name, {})[offset, size] = value
                    continue
                for byte in range(offset, offset + size):
                    self._facts.note(("computed", child), Address(name, byte))
        return known

    def _is_unseen(self, address: Address, size: int, tags: Tags) -> bool:
        """Whether an access to bytes that are `_is_mine` can neither race nor order anything."""
        uses = self._facts.uses(address, size)
        if "A" in tags or self._facts.noted(("freed by", address.name)):
            return False
        if self._objects[address.name].storage is Storage.STATIC and not any(
            x.writes for x in uses
        ):
            return True
        return not any(x.thread != self._thread or x.is_indirect or x.is_atomic for x in uses)

    def held(self, state: State, address: Address, size: int) -> Expr:
        def first(offset: int, length: int) -> Expr:
            return self._objects.first_value(Address(address.name, offset), length)

        return read(state.cells.get(address.name, {}), address.offset, size, first, self._unset)

    def _keep(self, address: Address, size: int, value: Expr) -> None:
        own, cells = self._objects[address.name], self._code.state.cells
        if self._run.is_alone and own.storage is not Storage.PRIVATE:
            own.initial = written(own.initial, address.offset, size, value, self._unset)
        else:
            before = cells.get(address.name, {})
            cells[address.name] = written(before, address.offset, size, value, self._unset)

    def _touch(self, pointer: Expr, size: int, writes: bool, tags: Tags) -> bool:
        """Note an access that other threads might see, and return whether it `_is_mine`."""
        if not isinstance(pointer, Address):
            return False
        use = Use.of(self._thread, writes, tags, False, size)
        if writes and not self._thread:
            use = use._replace(before=len(self._run.spawns))
        self._facts.touch(pointer, size, use, "COPY" not in tags)
        return self._is_mine(pointer, size)

    def may_stall(self) -> None:
        """Come before a step that other threads can see. main is the lowest, and always runs."""
        if self._thread and self._run.program.may_not_resume:
            self._code.may_stop(Ending.STALLED, "is never resumed")

    def _emit(self, *ways: Sequence[Emit | Assume | Assign], is_exempt: bool = False) -> None:
        """Add an access. Each way of making it starts with its event."""
        code, name, first = self._code, f"access {len(self._code.accesses)}", ways[0][0]
        assert isinstance(first, Emit)
        assert first.address is not None
        if len(code.accesses) > limits.EVENTS:
            raise LimitError(f"a thread has more than {limits.EVENTS} events", code.span)
        self.may_stall()
        self.latest_swap = None
        code.accesses.append(name)
        details = {"name": name, "is_depended_on": self._run.program.dependencies}
        named = [(way[0]._replace(**details), *way[1:]) for way in ways]  # type: ignore[arg-type]
        if self._run.program.splits and first.reads and first.value is not None:
            named[0] = (*self._halves(first._replace(**details)), *named[0][1:])  # type: ignore[arg-type]
        operations = (Either(tuple(named)),) if named[1:] else named[0]
        if isinstance(first.address, Address):
            code.add(*operations, text=self.calling)
        else:
            bad = code.halt(Ending.MEMORY, "access through a null, stray or dangling pointer")
            check = Confine(first.address, first.size, self._objects.extents, bad)
            code.add(check, *operations, text=self.calling, site=self.site)
        if not self.calling:
            for depth in range(len(self.turns)):
                self.mark(CHANGED, self.flag((WOKEN, depth)), [depth])
        if not is_exempt:
            self._expose(first, self._targets(first.address), has_one_way=len(ways) == 1)

    def _halves(self, whole: Emit) -> tuple[Emit, Emit, Link]:
        before, after = halves(whole)
        # The read stays last: it is what a blocked thread waits at.
        self._code.accesses.insert(-1, name := f"write of {whole.name}")
        return before, after._replace(name=name), Link("iico_ctrl", str(whole.name), name)

    def _expose(self, access: Emit, targets: Iterable[Address], has_one_way: bool) -> None:
        """A turn may race where the last one does not, if that makes other accesses."""
        is_plain, writes = "A" not in access.tags, access.value is not None
        if self.turns and any(
            self._facts.noted(("freed by", x.name))
            or any(
                self._run.program.races
                and use.thread != self._thread
                and (writes or use.writes)
                and (is_plain or not use.is_atomic)
                for use in self._facts.uses(x, access.size)
            )
            for x in targets
        ):
            # If each turn starts with it, and it acquires nothing, it races alike in all of them.
            # A compare-and-swap does not: it may write in one turn, and acquire in another.
            is_relaxed = is_plain or "RLX" in access.tags
            is_alike = isinstance(access.address, Address) and is_relaxed and has_one_way
            start = (id(self._code.state.block), len(self._code.accesses) - 1)
            turns = enumerate(self.turns)
            depths = (i for i, x in turns if not is_alike or (id(x.block), x.first) != start)
            self.mark(EXPOSED, 1, depths)

    def _smaller(self, pointer: Expr, size: int, tags: Tags) -> list[tuple[Address, int, int]]:
        """Cut a plain access where others start or end. Return addresses, offsets and sizes."""
        if not isinstance(pointer, Address) or "A" in tags:
            return []
        cuts = self._facts.typed_cuts(pointer, size)
        if not cuts or self._is_direct(self._objects[pointer.name]):
            return []
        self._facts.cut(pointer, size)
        ends = pairwise([0, *cuts, size])
        return [(Address(pointer.name, pointer.offset + a), a, b - a) for a, b in ends]

    def load(self, pointer: Expr, size: int, tags: Tags = ()) -> Expr:
        """Some of the bits may be unset. With the tag COPY, all of them may be."""
        own = self._checked(pointer, size, writes=False)
        if pieces := self._smaller(pointer, size, tags):
            value = self._unset.joined((self.load(x, n, (*tags, "COPY")), n) for x, _, n in pieces)
        else:
            value = self._load_whole(pointer, size, tags, own)
        return value if "COPY" in tags else self._with_a_value(value, pointer, size)

    def _load_whole(self, pointer: Expr, size: int, tags: Tags, own: Object | None) -> Expr:
        self._note_read(pointer)
        if isinstance(pointer, Address) and self._is_direct(own):
            return self.held(self._code.state, pointer, size)
        is_mine, result = self._touch(pointer, size, False, tags), self._result(pointer, size)
        if not (isinstance(pointer, Address) and is_mine):
            self._emit([load(result.name, pointer, size, tags)])
            return result
        if not self._is_unseen(pointer, size, tags):
            self._emit([load(result.name, pointer, size, tags)])
        return self.held(self._code.state, pointer, size)

    def _result(self, pointer: Expr, size: int) -> Reg:
        """Return a register for what an event reads."""
        register, objects = self._code.register(), self._objects
        targets = (x for x in self._targets(pointer) if objects.get(x.name))
        if any(objects.may_lack(x, size, self._facts) for x in targets):
            self._unset.add(register)
        return register

    def _with_a_value(self, value: Expr, pointer: Expr, size: int) -> Expr:
        """Stop if what has been read has no bit that is set."""
        if value not in self._unset:
            return value
        name = self._objects.name(pointer, size) if isinstance(pointer, Address) else "memory"
        text = f"{name} is read before it has a value"
        self._code.stop_if(equal(value, UNSET), Ending.MEMORY, text)
        return value if self._unset.may_be_mixed(value) else self._unset.or_zero(value)

    def _writing(self, value: Expr, tags: Tags) -> Tags:
        return (*tags, "LACKING") if value in self._unset else tags

    def _note_read(self, pointer: Expr) -> None:
        for turn in self.turns if isinstance(pointer, Address) else ():
            turn.read.add(pointer.name)  # type: ignore[union-attr]

    def store(self, pointer: Expr, size: int, value: Expr, tags: Tags = ()) -> None:
        own = self._checked(pointer, size, writes=True)
        if pieces := self._smaller(pointer, size, tags):
            self.lose(value)
            for place, start, length in pieces:
                self.store(place, length, self._unset.part(value, start, length), tags)
            return
        if isinstance(pointer, Address) and isinstance(value, Address):
            self._objects.point(pointer, value)
        if not (own and own.storage is Storage.PRIVATE):
            self.lose(value)
        if not isinstance(pointer, Address):
            self._emit([store(pointer, value, size, self._writing(value, tags))])
            self._changes(1)
        elif own and own.storage is Storage.PRIVATE:
            self._keep(pointer, size, value)
        elif self._run.is_alone:
            self._changes(differ(self.held(self._code.state, pointer, size), value))
            self._keep(pointer, size, value)
        else:
            self._store_shared(pointer, size, value, self._writing(value, tags))

    def _store_shared(self, address: Address, size: int, value: Expr, tags: Tags) -> None:
        state, is_mine = self._code.state, self._touch(address, size, True, tags)
        self.latest_swap = None
        is_new = differ(self.held(state, address, size), value) if is_mine else 1
        if is_mine and "A" in tags:
            # Even with the same value, a relaxed store may spare its readers a synchronisation.
            was_relaxed = self.flag(key := ("relaxed", address))
            state.flags[key] = int("RLX" in tags)
            is_new = any_of([is_new, all_of([state.flags[key], negation(was_relaxed)])])
        unpublished = self.flag(("unpublished", address.name))
        if unpublished == 1 and "A" not in tags:
            state.flags["filled", address] = 1
        for depth, turn in enumerate(self.turns if not self.calling else ()):
            # Nobody sees it if the next turn overwrites it before the object is published.
            is_redone = turn.block is state.block and address.name not in turn.read
            self.mark(CHANGED, all_of([is_new, negation(unpublished) if is_redone else 1]), [depth])
        if not (is_mine and self._is_unseen(address, size, tags)):
            self._emit([store(address, value, size, tags)], is_exempt=unpublished == 1)
        if is_mine or not self._thread:
            self._keep(address, size, value)

    def exchange(self, pointer: Expr, size: int, new: Expr, tags: Tags) -> Expr:
        """Return the old value, of which some bits may be unset."""
        return self._update(pointer, size, lambda _: new, tags)

    def modify(self, pointer: Expr, size: int, change: Callable[[Expr], Expr], tags: Tags) -> Expr:
        """Return the old value."""
        old = self._update(pointer, size, lambda x: change(self._unset.or_zero(x)), tags)
        return self._code.used(old)

    def _update(self, pointer: Expr, size: int, change: Callable[[Expr], Expr], tags: Tags) -> Expr:
        if self._is_direct(self._checked(pointer, size, writes=True)):
            self.store(pointer, size, change(before := self.load(pointer, size)))
            return before
        new = change(old := self._result(pointer, size))
        self._note_read(pointer)
        self._emit([update(old.name, pointer, new, size, self._writing(new, (*tags, "RMW")))])
        self._updated(pointer, size, old, new, 1)
        return self._with_a_value(old, pointer, size)

    def _updated(self, pointer: Expr, size: int, old: Expr, new: Expr, condition: Expr) -> None:
        self.lose(new, condition)
        self._changes(all_of([condition, differ(old, new)]))
        if isinstance(pointer, Address):
            # What an update leaves is not kept, so it counts as indirect.
            use = Use.of(self._thread, True, self._writing(new, ("A",)), True, size)
            self._facts.touch(pointer, size, use)

    def _comparable(self, value: Expr) -> Expr:
        """Padding is compared like any other bytes, and nothing says what it holds."""
        text = "a compare-and-swap of bytes that have no value, such as a structure's padding"
        self._code.stop_if(self._unset.is_lacking(value), Ending.REFUSED, text)
        return self._unset.or_zero(value)

    def compare_exchange(
        self, pointer: Expr, size: int, values: Sequence[Expr], tags: Sequence[Tags], weak: bool
    ) -> list[Expr]:
        """Take the expected and the new value, and the tags for success and for failure."""
        (expected, new), own = values, self._checked(pointer, size, writes=True)
        expected = self._comparable(expected)
        if weak:
            self._run.start_events()
        if self._is_direct(own):
            before = self._comparable(self.load(pointer, size))
            matches = all_of([equal(before, expected), self._code.choice([1, 0][: 1 + weak])])
            self.mark(SPURIOUS, all_of([equal(before, expected), negation(matches)]))
            self.lose(after := self._unset.one_of(op("if", matches, new, before), [new]))
            self.store(pointer, size, after)
            return [before, matches]
        old, succeeded = self._result(pointer, size), self._code.register(is_condition=True)
        success = update(old.name, pointer, new, size, self._writing(new, (*tags[0], "RMW")))
        failure = load(old.name, pointer, size, (*tags[1], *["RMW"] * self._run.program.splits))
        self._note_read(pointer)
        self._emit(
            [success, Assume(equal(old, expected)), Assign(succeeded.name, op("if", 1, 1, old))],
            [failure, Assume(1 if weak else differ(old, expected)), Assign(succeeded.name, 0)],
        )
        self._updated(pointer, size, expected, new, succeeded)
        self.latest_swap = Swap(self.site, pointer, expected, old, succeeded, len(self._code.forks))
        if weak:
            self.mark(SPURIOUS, all_of([negation(succeeded), equal(old, expected)]))
        return [self._comparable(self._with_a_value(old, pointer, size)), succeeded]

    def fence(self, order: str) -> None:
        self.latest_swap = None
        if not self._run.is_alone:
            self._code.add(fence(order))

    def pieces(self, addresses: Sequence[Expr], size: int) -> list[int]:
        """Return where to split a copy so that it fits the other accesses, with both its ends."""
        cuts, shared = {0, size}, set[int]()
        for address in addresses:
            own = self._checked(address, size, writes=False)
            assert isinstance(address, Address)
            assert own
            if self._is_direct(own):
                cells = self._code.state.cells.get(address.name, own.initial)
                cuts |= {x - address.offset for start, n in cells for x in (start, start + n)}
            else:
                self._facts.cut(address, size)
                shared |= {0, size, *self._facts.cuts(address, size)}
        return sorted(x for x in shared or cuts if 0 <= x <= size)

    def merged_cells(self, states: Sequence[State], name: str) -> Cells:
        first, *others = every = [state.cells.get(name, {}) for state in states]
        if all(cells is first for cells in others):
            return first
        places = sorted({place for cells in every for place in cells})
        if any(a + size > b for (a, size), (b, _) in pairwise(places)):
            ends = sorted({x for start, size in places for x in (start, start + size)})
            places = [(a, b - a) for a, b in pairwise(ends)]
        return {
            (start, size): self.either(
                states, [self.held(x, Address(name, start), size) for x in states]
            )
            for start, size in places
        }

    def either(self, states: Sequence[State], values: Sequence[Expr]) -> Expr:
        if len(set(values)) > 1:
            for self._code.state, value in zip(states, values, strict=True):
                self.lose(value)
        return self._code.either(states, values)
