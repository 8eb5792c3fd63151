"""One thread's accesses: which of them are events, and what it knows without one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

from relmodel.base import limits
from relmodel.base.errors import LimitError
from relmodel.formats.c.atomics import halves
from relmodel.formats.ssa.operands import UNSET
from relmodel.formats.ssa.programs.code import Cells, Code, Flag, State
from relmodel.formats.ssa.programs.context import Pass
from relmodel.formats.ssa.programs.effects import Effects
from relmodel.formats.ssa.programs.footprint import Topic, Use
from relmodel.formats.ssa.programs.lifetimes import Lifetimes
from relmodel.formats.ssa.programs.objects import Object, Storage, read, written
from relmodel.program.expressions import SYMBOLIC, Address, Expr, Reg, op
from relmodel.program.instructions import (
    Assign,
    Assume,
    Confine,
    Either,
    Emit,
    Link,
    Operation,
    fence,
    load,
    store,
    update,
)
from relmodel.program.logic import all_of, any_of, differ, equal, negation
from relmodel.program.stops import Fate

Tags = tuple[str, ...]


class Memory:
    def __init__(
        self, run: Pass, thread: int, code: Code, effects: Effects, lifetimes: Lifetimes
    ) -> None:
        self._run, self._objects, self._facts = run, run.objects, run.program.footprint
        self._thread, self._code, self._unset = thread, code, code.unset
        self._effects, self._lifetimes = effects, lifetimes
        #: What a story calls the events of a library function. These change nothing by themselves.
        self.calling = ""

    def _changes(self, condition: Expr) -> None:
        if not self.calling:
            self._effects.mark(Flag.CHANGED, condition)

    def _is_direct(self, own: Object | None) -> bool:
        """Whether no other thread can see an access, so that it needs no event."""
        private = (Storage.PRIVATE, Storage.CONSTANT)
        return own is not None and (self._run.is_alone or own.storage in private)

    def _is_mine(self, address: Address, size: int) -> bool:
        """Whether this thread knows what some bytes hold, as only it writes them once it runs."""
        uses, me = self._facts.uses(address, size), self._thread
        writers = [x for x in uses if x.writes and (x.thread != me or x.is_indirect)]
        if self._run.spawns[me].parent == 0 and address not in self._facts.noted(
            (Topic.COMPUTED, me)
        ):
            writers = [x for x in writers if x.before > me]
        return self._facts.is_known and not writers and all(x.size == size for x in uses)

    def bequest(self, child: int) -> dict[str, Cells]:
        """Return the constants that main has stored, for a thread that it is creating."""
        known: dict[str, Cells] = {}
        for name, cells in self._code.state.cells.items():
            if self._objects[name].storage is Storage.PRIVATE:
                continue
            for (offset, size), value in cells.items():
                if type(value) not in SYMBOLIC:
                    known.setdefault(name, {})[offset, size] = value
                    continue
                for byte in range(offset, offset + size):
                    self._facts.note((Topic.COMPUTED, child), Address(name, byte))
        return known

    def _is_unseen(self, address: Address, size: int, tags: Tags) -> bool:
        """Whether an access to bytes that are `_is_mine` can neither race nor order anything."""
        uses = self._facts.uses(address, size)
        if "A" in tags or self._facts.noted((Topic.FREED_BY, address.name)):
            return False
        is_static = self._objects[address.name].storage is Storage.STATIC
        if is_static and not any(x.writes for x in uses):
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
            self._code.may_stop(Fate.STALLED, "is never resumed")

    def _emit(self, *ways: tuple[Emit, *tuple[Operation, ...]], may_race: bool = True) -> None:
        """Add an access. Each way of making it starts with its event."""
        code, first = self._code, ways[0][0]
        assert first.address is not None
        if len(code.accesses) > limits.EVENTS:
            raise LimitError(f"a thread has more than {limits.EVENTS} events", code.span)
        self.may_stall()
        name = code.new_access()
        named = [(*self._events(event, name), *rest) for event, *rest in ways]
        operations = (Either(tuple(named)),) if len(named) > 1 else named[0]
        if isinstance(first.address, Address):
            code.add(*operations, text=self.calling)
        else:
            bad = code.halt(Fate.MEMORY, "access through a null, stray or dangling pointer")
            check = Confine(first.address, first.size, self._objects.extents, bad)
            code.add(check, *operations, text=self.calling, site=code.site)
        self._effects.latest_swap = None
        if not self.calling:
            self._effects.change_if_woken()
        if may_race:
            targets = self._lifetimes.targets(first.address)
            self._effects.expose(first, targets, has_one_way=len(ways) == 1)

    def _events(self, access: Emit, name: str) -> tuple[Operation, ...]:
        """Return an access under its name, in two halves if it is an update that is split."""
        program = self._run.program
        whole = access._replace(name=name, is_depended_on=program.dependencies)
        if not (program.splits and whole.reads and whole.value is not None):
            return (whole,)
        before, after = halves(whole)
        # The read stays last: it is what a blocked thread waits at.
        self._code.accesses.insert(-1, write := f"write of {name}")
        return before, after._replace(name=write), Link("iico_ctrl", name, write)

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
        own = self._lifetimes.checked(pointer, size, writes=False)
        if pieces := self._smaller(pointer, size, tags):
            value = self._unset.joined((self.load(x, n, (*tags, "COPY")), n) for x, _, n in pieces)
        else:
            value = self._load_whole(pointer, size, tags, own)
        return value if "COPY" in tags else self._with_a_value(value, pointer, size)

    def _load_whole(self, pointer: Expr, size: int, tags: Tags, own: Object | None) -> Expr:
        self._effects.note_read(pointer)
        if isinstance(pointer, Address) and self._is_direct(own):
            return self.held(self._code.state, pointer, size)
        is_mine, result = self._touch(pointer, size, False, tags), self._result(pointer, size)
        if not (isinstance(pointer, Address) and is_mine):
            self._emit((load(result.name, pointer, size, tags),))
            return result
        if not self._is_unseen(pointer, size, tags):
            self._emit((load(result.name, pointer, size, tags),))
        return self.held(self._code.state, pointer, size)

    def _result(self, pointer: Expr, size: int) -> Reg:
        """Return a register for what an event reads."""
        register, objects = self._code.register(), self._objects
        targets = (x for x in self._lifetimes.targets(pointer) if objects.get(x.name))
        if any(objects.may_lack(x, size, self._facts) for x in targets):
            self._unset.add(register)
        return register

    def _with_a_value(self, value: Expr, pointer: Expr, size: int) -> Expr:
        """Stop if what has been read has no bit that is set."""
        if value not in self._unset:
            return value
        name = self._objects.name(pointer, size) if isinstance(pointer, Address) else "memory"
        text = f"{name} is read before it has a value"
        self._code.stop_if(equal(value, UNSET), Fate.MEMORY, text)
        return value if self._unset.may_be_mixed(value) else self._unset.or_zero(value)

    def _writing(self, value: Expr, tags: Tags) -> Tags:
        return (*tags, "LACKING") if value in self._unset else tags

    def store(self, pointer: Expr, size: int, value: Expr, tags: Tags = ()) -> None:
        own = self._lifetimes.checked(pointer, size, writes=True)
        if pieces := self._smaller(pointer, size, tags):
            self._lifetimes.lose(value)
            for place, start, length in pieces:
                self.store(place, length, self._unset.part(value, start, length), tags)
            return
        if isinstance(pointer, Address) and isinstance(value, Address):
            self._objects.point(pointer, value)
        if not (own and own.storage is Storage.PRIVATE):
            self._lifetimes.lose(value)
        if not isinstance(pointer, Address):
            self._emit((store(pointer, value, size, self._writing(value, tags)),))
            self._changes(1)
        elif own and own.storage is Storage.PRIVATE:
            self._keep(pointer, size, value)
        elif self._run.is_alone:
            self._changes(differ(self.held(self._code.state, pointer, size), value))
            self._keep(pointer, size, value)
        else:
            self._store_shared(pointer, size, value, self._writing(value, tags))

    def _store_shared(self, address: Address, size: int, value: Expr, tags: Tags) -> None:
        code, is_mine = self._code, self._touch(address, size, True, tags)
        is_new = differ(self.held(code.state, address, size), value) if is_mine else 1
        if is_mine and "A" in tags:
            # Even with the same value, a relaxed store may spare its readers a synchronisation.
            if "RLX" in tags:
                is_new = any_of([is_new, negation(code.flag(Flag.RELAXED, address))])
            code.set_flag(Flag.RELAXED, address, int("RLX" in tags))
        is_unpublished = code.flag(Flag.UNPUBLISHED, address.name) == 1
        if is_unpublished and "A" not in tags:
            code.set_flag(Flag.FILLED, address, 1)
        if not self.calling:
            self._effects.store(address, is_new)
        if not (is_mine and self._is_unseen(address, size, tags)):
            self._emit((store(address, value, size, tags),), may_race=not is_unpublished)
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
        if self._is_direct(self._lifetimes.checked(pointer, size, writes=True)):
            self.store(pointer, size, change(before := self.load(pointer, size)))
            return before
        new = change(old := self._result(pointer, size))
        self._effects.note_read(pointer)
        self._emit((update(old.name, pointer, new, size, self._writing(new, (*tags, "RMW"))),))
        self._updated(pointer, size, old, new, 1)
        return self._with_a_value(old, pointer, size)

    def _updated(self, pointer: Expr, size: int, old: Expr, new: Expr, condition: Expr) -> None:
        self._lifetimes.lose(new, condition)
        self._changes(all_of([condition, differ(old, new)]))
        if isinstance(pointer, Address):
            # What an update leaves is not kept, so it counts as indirect.
            use = Use.of(self._thread, True, self._writing(new, ("A",)), True, size)
            self._facts.touch(pointer, size, use)

    def _comparable(self, value: Expr) -> Expr:
        """Padding is compared like any other bytes, and nothing says what it holds."""
        text = "a compare-and-swap of bytes that have no value, such as a structure's padding"
        self._code.stop_if(self._unset.is_lacking(value), Fate.REFUSED, text)
        return self._unset.or_zero(value)

    def compare_exchange(
        self, pointer: Expr, size: int, values: Sequence[Expr], tags: Sequence[Tags], weak: bool
    ) -> list[Expr]:
        """Take the expected and the new value, and the tags for success and for failure."""
        (expected, new), own = values, self._lifetimes.checked(pointer, size, writes=True)
        expected = self._comparable(expected)
        if weak:
            self._run.start_events()
        if self._is_direct(own):
            return self._swap_directly(pointer, size, expected, new, weak)
        old, succeeded = self._result(pointer, size), self._code.register(is_condition=True)
        success = update(old.name, pointer, new, size, self._writing(new, (*tags[0], "RMW")))
        # In Dartagnan's dialect the read of an update is in RMW even if no write follows.
        failure_tags = (*tags[1], "RMW") if self._run.program.splits else tags[1]
        failure = load(old.name, pointer, size, failure_tags)
        self._effects.note_read(pointer)
        self._emit(
            # The value is 1, and depends on the read.
            (success, Assume(equal(old, expected)), Assign(succeeded.name, op("if", 1, 1, old))),
            (failure, Assume(1 if weak else differ(old, expected)), Assign(succeeded.name, 0)),
        )
        self._updated(pointer, size, expected, new, succeeded)
        self._effects.note_swap(pointer, expected, old, succeeded)
        if weak:
            self._effects.mark(Flag.SPURIOUS, all_of([negation(succeeded), equal(old, expected)]))
        return [self._comparable(self._with_a_value(old, pointer, size)), succeeded]

    def _swap_directly(
        self, pointer: Expr, size: int, expected: Expr, new: Expr, weak: bool
    ) -> list[Expr]:
        old = self._comparable(self.load(pointer, size))
        is_lucky = self._code.choice([1, 0]) if weak else 1
        succeeded = all_of([equal(old, expected), is_lucky])
        self._effects.mark(Flag.SPURIOUS, all_of([equal(old, expected), negation(succeeded)]))
        after = self._unset.one_of(op("if", succeeded, new, old), [new])
        self._lifetimes.lose(after)
        self.store(pointer, size, after)
        return [old, succeeded]

    def fence(self, order: str) -> None:
        self._effects.latest_swap = None
        if not self._run.is_alone:
            self._code.add(fence(order))

    def pieces(self, addresses: Sequence[Expr], size: int) -> list[int]:
        """Return where to split a copy so that it fits the other accesses, with both its ends."""
        cuts, shared = {0, size}, set[int]()
        for address in addresses:
            own = self._lifetimes.checked(address, size, writes=False)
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
        """Like `Code.either`. A pointer that is only one of several can no longer be followed."""
        if len(set(values)) > 1:
            for state, value in zip(states, values, strict=True):
                self._code.state = state
                self._lifetimes.lose(value)
        return self._code.either(states, values)
