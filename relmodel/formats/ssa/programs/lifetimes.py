"""How one thread starts, publishes and ends objects, and whether its pointers lead into one."""

from __future__ import annotations

from collections import Counter

from relmodel.formats.ssa.programs.code import Code, Flag
from relmodel.formats.ssa.programs.context import Pass
from relmodel.formats.ssa.programs.effects import Effects
from relmodel.formats.ssa.programs.footprint import Topic
from relmodel.formats.ssa.programs.objects import Object, Storage
from relmodel.program.expressions import SYMBOLIC, Address, Expr, subexpressions
from relmodel.program.instructions import store
from relmodel.program.logic import all_of, equal, negation
from relmodel.program.stops import Fate

#: Addresses below this come from a null pointer.
_FIRST_PAGE = 4096


class Lifetimes:
    def __init__(self, run: Pass, thread: int, code: Code, effects: Effects) -> None:
        self._run, self._objects, self._facts = run, run.objects, run.program.footprint
        self._thread, self._code, self._effects = thread, code, effects
        self._allocations: Counter[int] = Counter()

    def allocate(self, new: Object) -> Address:
        """An object has the same name in each pass, from its thread and its instruction."""
        code = self._code
        new.site = code.site
        self._allocations[code.site] += 1
        name = f"{self._thread}:{code.site}:{self._allocations[code.site]}"
        if new.storage is Storage.PRIVATE and code.site in self._facts.noted(Topic.ESCAPING):
            new.storage = Storage.STACK
        address = self._objects.add(name, new)
        if new.storage is Storage.PRIVATE:
            code.state.cells[name] = {}
        elif not self._run.is_alone:
            code.set_flag(Flag.UNPUBLISHED, name, 1)
            self._hand_out(name, new)
        return address

    def _hand_out(self, name: str, new: Object) -> None:
        """An access must come after the allocation.

        A plain write shows that too, if its thread always makes it before publishing the object.
        """
        publishings = self._facts.noted((Topic.FILLED_AT_PUBLISHING, name))
        for address, size in self._parts(name):
            uses = self._facts.uses(address, size)
            # A read of what is not zeroed shows that it is too early by finding no value.
            threads = {x.thread for x in uses if x.writes or new.is_zeroed}
            others = threads.union(self._facts.noted((Topic.FREED_BY, name))) - {self._thread}
            if others and any(address not in filled for filled in publishings):
                tags = ("ALLOC",) if new.is_zeroed else ("ALLOC", "UNSET")
                value = self._objects.first_written(address, size, self._facts)
                self._code.add(store(address, value, size, tags), text="allocates")
                if new.is_zeroed:
                    self._facts.note(Topic.HANDED_OUT, address)

    def _parts(self, name: str) -> list[tuple[Address, int]]:
        """An object that nothing touches still has to start and end somewhere."""
        return list(self._facts.cells(name)) or [(Address(name), 1)]

    def release(self, name: str, text: str) -> None:
        """The end of an object is a write to each part of it, after which none may come."""
        code = self._code
        if self._objects[name].storage is Storage.PRIVATE:
            code.state.cells.pop(name, None)
            return
        if not self._run.program.frees:
            return
        if self._run.is_alone:
            self._objects.end(name)
            return
        self._facts.note((Topic.FREED_BY, name), self._thread)
        self._effects.latest_swap = None
        for address, size in self._parts(name):
            code.add(store(address, 0, size, ("FREE",))._replace(name=code.new_access()), text=text)

    def free(self, pointer: Expr) -> None:
        if pointer == 0:
            return
        is_start = isinstance(pointer, Address) and not pointer.offset
        own = self._objects.get(pointer.name) if isinstance(pointer, Address) else None
        if not (is_start and own and own.storage is Storage.HEAP):
            self._code.stop(Fate.MEMORY, "free of something that malloc did not return")
        assert isinstance(pointer, Address)
        if self._has_ended(pointer.name, own):
            self._code.stop(Fate.MEMORY, f"{own.label} is freed twice")
        self._effects.mark(Flag.CHANGED)
        self.release(pointer.name, "frees")

    def _has_ended(self, name: str, own: Object) -> bool:
        if own.storage is Storage.PRIVATE:
            return name not in self._code.state.cells
        return self._objects.has_ended(name)

    def lose(self, value: Expr, condition: Expr = 1) -> None:
        """A pointer goes where it cannot be followed, so anything may reach its object."""
        code, facts = self._code, self._facts
        for name in (x.name for x in subexpressions(value) if isinstance(x, Address)):
            if not (own := self._objects.get(name)):
                continue
            if own.storage is Storage.PRIVATE:
                facts.note(Topic.ESCAPING, own.site)
            if (kept := code.flag(Flag.UNPUBLISHED, name)) != 0:
                code.set_flag(Flag.UNPUBLISHED, name, all_of([kept, negation(condition)]))
                self._effects.note_seen(name)
                filled = (x for x, _ in facts.cells(name) if code.flag(Flag.FILLED, x) == 1)
                facts.note((Topic.FILLED_AT_PUBLISHING, name), frozenset(filled))
            if name.endswith(f"@{self._thread}"):
                facts.note((Topic.LENT, self._thread), name)

    def targets(self, pointer: Expr) -> list[Address]:
        """Return where the running instruction may go. The last pass has found that."""
        if isinstance(pointer, Address):
            return [pointer]
        return list(self._facts.noted((Topic.TARGETS, self._thread, self._code.site)))

    def checked(self, pointer: Expr, size: int, writes: bool) -> Object | None:
        """Stop unless an access is inside an object. Return the object, if that is known."""
        code = self._code
        if isinstance(pointer, str):
            code.stop(Fate.REFUSED, pointer)
        if writes:
            self._spare_constants(pointer)
        if type(pointer) in SYMBOLIC:
            return None
        if not isinstance(pointer, Address):
            is_null = type(pointer) is int and pointer < _FIRST_PAGE
            code.stop(
                Fate.MEMORY, f"access through {'a null' if is_null else 'an invalid'} pointer"
            )
        if not (own := self._objects.get(pointer.name)):
            code.stop(Fate.REFUSED, f"the program does not define {pointer.name}")
        if self._has_ended(pointer.name, own):
            code.stop(Fate.MEMORY, f"access to {own.label} after its lifetime")
        if not 0 <= pointer.offset <= own.size - size:
            text = f"access at byte {pointer.offset} of {own.label}, which has {own.size} bytes"
            code.stop(Fate.MEMORY, text)
        return own

    def _spare_constants(self, pointer: Expr) -> None:
        for target in self.targets(pointer):
            own = self._objects.get(target.name)
            if own and own.storage is Storage.CONSTANT:
                text = f"write to the constant {own.label}"
                self._code.stop_if(equal(pointer, target), Fate.MEMORY, text)
