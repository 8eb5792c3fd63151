"""Mutexes, condition variables, barriers and once-flags, as accesses to their first four bytes.

Who waits at a condition variable or a barrier is kept elsewhere, as either may be destroyed and
freed while the threads that it has released are still leaving.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from relmodel.base.errors import UnsupportedError
from relmodel.formats.ssa.operands import UNSET, scalar
from relmodel.formats.ssa.programs.code import Flag
from relmodel.formats.ssa.programs.context import Pass
from relmodel.formats.ssa.programs.footprint import Topic
from relmodel.formats.ssa.programs.machine import Machine
from relmodel.formats.ssa.programs.memory import Tags
from relmodel.program.expressions import Address, Expr, op
from relmodel.program.logic import all_of, differ, equal, negation
from relmodel.program.stops import Fate

_SIZE = 4
_FREE, _HELD, _DESTROYED = 0, 1, 2
_NOT_RUN, _RUNNING, _HAS_RUN = 0, 1, 2
#: A barrier holds its count, plus this times the arrivals before it was initialised.
_COUNT = 1 << 16
#: Where glibc's initialisers say that a mutex is recursive.
_GLIBC_MUTEX, _KIND_OFFSET = "struct.__pthread_mutex_s", 16
#: The kinds of mutex, as glibc numbers them both for pthreads and for C11.
PLAIN, RECURSIVE = 0, 1
_RELAXED, _ACQUIRE, _RELEASE = ("A", "RLX"), ("A", "ACQ"), ("A", "REL")


class Synchronisation:
    """A mutex is given as a constant, so that a thread knows how often it holds each."""

    def __init__(self, run: Pass, thread: int, machine: Machine) -> None:
        self._run, self._thread = run, thread
        self._machine, self._code, self._memory = machine, machine.code, machine.memory
        self._effects, self._facts = machine.effects, run.program.footprint
        self._tries: Counter[Expr] = Counter()
        #: The access of the latest step, unless no other thread could see it.
        self._latest: list[str] = []

    @contextmanager
    def _called(self, text: str, changes: Expr = 1) -> Iterator[None]:
        self._effects.mark(Flag.CHANGED, changes)
        self._memory.calling, before = text, len(self._code.accesses)
        try:
            yield
        finally:
            made = self._code.accesses[before:]
            self._memory.calling, self._latest = "", made[-1:]

    def _block_if(self, condition: Expr, text: str) -> None:
        self._code.stop_if(condition, Fate.BLOCKED, text, self._latest)

    def initialise(self, place: Expr, value: Expr = _FREE) -> None:
        with self._called("initialises"):
            self._memory.store(place, _SIZE, value)

    def destroy(self, place: Expr, value: int = _DESTROYED) -> None:
        with self._called("destroys"):
            self._memory.store(place, _SIZE, value)

    def destroy_mutex(self, mutex: Expr) -> None:
        is_held = equal(self._look(mutex, ("COPY",)), _HELD)
        self._code.stop_if(is_held, Fate.MEMORY, "a mutex is destroyed while it is held")
        self.destroy(mutex)
        self._facts.note(Topic.DESTROYED, mutex)

    def _look(self, place: Expr, tags: Tags = ()) -> Expr:
        with self._called("uses", 0):
            value = self._memory.load(place, _SIZE, tags)
        # Memory that has no value yet holds no mutex and no barrier.
        return self._code.unset.or_zero(value) if "COPY" in tags else self._code.used(value)

    def _beside(self, place: Expr) -> Address:
        """Return where the waiters of a condition variable or a barrier are kept."""
        assert isinstance(place, Address)
        objects = self._run.objects
        return objects.own(f"waiting at {place}", _SIZE, objects.name(place, _SIZE))

    def _waiters(self, variable: Expr) -> Address:
        is_destroyed = equal(self._look(variable), _DESTROYED)
        self._code.stop_if(is_destroyed, Fate.MEMORY, "use of a destroyed condition variable")
        return self._beside(variable)

    def initialise_mutex(self, mutex: Expr, kind: Expr) -> None:
        is_held = differ(self._code.flag(Flag.LOCKS, mutex), 0)
        self._code.stop_if(is_held, Fate.MEMORY, "a mutex is initialised while it is held")
        self._facts.note((Topic.KINDS, mutex), kind)
        self.initialise(mutex)

    def _kind_place(self, mutex: Expr) -> Address | None:
        """Return where a mutex has its kind, if only an initialiser can have given it one."""
        program = self._run.program
        if not isinstance(mutex, Address) or self._facts.noted((Topic.KINDS, mutex)):
            return None
        own, offset = self._run.objects.get(mutex.name), mutex.offset + _KIND_OFFSET
        has_one = own and offset + _SIZE <= own.size and _GLIBC_MUTEX in program.module.code
        return mutex._replace(offset=offset) if has_one else None

    def _check_kind(self, mutex: Expr) -> None:
        """Come before a plain mutex is taken, which blocks or fails if the thread holds it."""
        times = self._code.flag(Flag.LOCKS, mutex)
        if times != 0 and not self._is_recursive(mutex) and (place := self._kind_place(mutex)):
            is_other = all_of([differ(times, 0), differ(self._look(place, ("COPY",)), PLAIN)])
            text = "a mutex that gets its kind from an initialiser, and is not static"
            self._code.stop_if(is_other, Fate.REFUSED, text)

    def _is_recursive(self, mutex: Expr) -> bool:
        kinds = set(self._facts.noted((Topic.KINDS, mutex)))
        if place := self._kind_place(mutex):
            kinds = {self._run.objects.first_value(place, _SIZE)} - {UNSET}
        if kinds - {PLAIN} and kinds != {RECURSIVE}:
            raise UnsupportedError("a mutex that is neither always plain nor always recursive")
        return RECURSIVE in kinds

    def _unless_held(self, mutex: Expr, more: int, action: Callable[[], Expr]) -> Expr:
        """A recursive mutex that its thread holds both before and after only changes its count."""

        def either(is_nested: Expr) -> Expr:
            if not is_nested:
                return action()
            self._count(mutex, more)
            return 1

        times = op("+", self._code.flag(Flag.LOCKS, mutex), min(more, 0))
        is_nested = op("<", 0, times) if self._is_recursive(mutex) else 0
        return scalar(self._machine.each(is_nested, either, "nesting"))

    def _count(self, mutex: Expr, more: Expr) -> None:
        for subject in (mutex, None):
            count = self._code.flag(Flag.LOCKS, subject)
            self._code.set_flag(Flag.LOCKS, subject, op("+", count, more))

    def _check_mutex(self, old: Expr) -> None:
        if self._facts.noted(Topic.DESTROYED):
            self._code.stop_if(equal(old, _DESTROYED), Fate.MEMORY, "lock of a destroyed mutex")

    def lock(self, mutex: Expr) -> None:
        self._unless_held(mutex, 1, lambda: self._take(mutex))

    def _take(self, mutex: Expr) -> Expr:
        self._check_kind(mutex)
        with self._called("locks", 0):
            old = self._memory.modify(mutex, _SIZE, lambda _: _HELD, _ACQUIRE)
        self._check_mutex(old)
        self._block_if(differ(old, _FREE), "waits for ever to lock a mutex")
        self._taken(mutex, 1)
        return 1

    def _taken(self, mutex: Expr, condition: Expr) -> None:
        """Another thread's trylock can see a critical section, even one that changes nothing.

        So as many turns may count as changes as there are such tries.
        """
        self._count(mutex, condition)
        every = self._facts.noted((Topic.TRIES, mutex))
        tries = sum(thread != self._thread for thread, _ in every)
        if tries and self._effects.depth and not self._run.is_alone:
            so_far = self._code.flag(Flag.SEEN, mutex)
            is_seen = all_of([condition, op("<", so_far, tries), self._code.choice([0, 1])])
            self._code.set_flag(Flag.SEEN, mutex, op("+", so_far, is_seen))
            self._effects.mark(Flag.CHANGED, is_seen)

    def try_lock(self, mutex: Expr) -> Expr:
        return self._unless_held(mutex, 1, lambda: self._try_to_take(mutex))

    def _try_to_take(self, mutex: Expr) -> Expr:
        self._check_kind(mutex)
        self._tries[mutex] += 1
        self._facts.note((Topic.TRIES, mutex), (self._thread, self._tries[mutex]))
        with self._called("tries to lock", 0):
            old, is_taken = self._memory.compare_exchange(
                mutex, _SIZE, (_FREE, _HELD), (_ACQUIRE, _RELAXED), weak=False
            )
        self._check_mutex(old)
        self._taken(mutex, is_taken)
        return is_taken

    def unlock(self, mutex: Expr) -> None:
        self._effects.unlock()
        self._let_go(mutex)

    def _let_go(self, mutex: Expr) -> None:
        self._unless_held(mutex, -1, lambda: self._release(mutex))

    def _release(self, mutex: Expr) -> Expr:
        is_unheld = equal(self._code.flag(Flag.LOCKS, mutex), 0)
        self._code.stop_if(is_unheld, Fate.MEMORY, "unlock of a mutex that is not held")
        with self._called("unlocks", 0):
            self._memory.store(mutex, _SIZE, _FREE, (*_RELEASE, "UNLOCK"))
        self._count(mutex, -1)
        return 1

    def wait(self, variable: Expr, mutex: Expr) -> None:
        with self._effects.waiting():
            self._sleep(variable, mutex)
            self.lock(mutex)

    def _sleep(self, variable: Expr, mutex: Expr) -> None:
        """There is a bit for each thread that waits. A wakeup may be spurious."""
        memory, waiters, bit = self._memory, self._waiters(variable), 1 << self._thread
        if bit >> 8 * _SIZE:
            raise UnsupportedError("a condition variable in a program with so many threads")
        self._facts.note(Topic.WAITERS, bit)
        with self._called("starts to wait on", 0):
            memory.modify(waiters, _SIZE, lambda x: op("|", x, bit), _RELAXED)
        self._let_go(mutex)
        # It either waits for a signal to clear its bit, or wakes spuriously and clears it itself.
        kept = self._code.choice([-1, ~bit])
        with self._called("looks for a wakeup on", 0):
            old = memory.modify(waiters, _SIZE, lambda x: op("&", x, kept), _RELAXED)
        is_unsignalled = differ(op("&", old, bit), 0)
        self._block_if(
            all_of([is_unsignalled, equal(kept, -1)]), "waits for ever on a condition variable"
        )
        self._effects.mark(Flag.SPURIOUS, is_unsignalled)

    def signal(self, variable: Expr) -> None:
        waiters = self._waiters(variable)
        bit = self._code.choice(list(self._facts.noted(Topic.WAITERS)) or [0])
        with self._called("signals"):
            old = self._memory.modify(
                waiters, _SIZE, lambda x: op("&", x, op("^", bit, -1)), _RELAXED
            )
        is_missed = all_of([differ(old, 0), equal(op("&", old, bit), 0)])
        self._code.rule_out(is_missed)

    def broadcast(self, variable: Expr) -> None:
        waiters = self._waiters(variable)
        with self._called("broadcasts on"):
            self._memory.modify(waiters, _SIZE, lambda _: 0, _RELAXED)

    def once(self, flag: Expr, routine: Expr) -> None:
        def run_if(is_first: Expr) -> None:
            if is_first:
                self._effects.mark(Flag.CHANGED)
                self._machine.each(routine, lambda x: self._machine.invoke(x, []), "routine")
                with self._called("ends the routine of"):
                    self._memory.store(flag, _SIZE, _HAS_RUN, _RELEASE)

        with self._called("comes to", 0):
            old, is_first = self._memory.compare_exchange(
                flag, _SIZE, (_NOT_RUN, _RUNNING), (_RELAXED, _ACQUIRE), weak=False
            )
        self._block_if(equal(old, _RUNNING), "waits for ever for a routine that runs once")
        self._machine.each(is_first, run_if, "first")

    def initialise_barrier(self, barrier: Expr, count: Expr) -> None:
        old = self._look(barrier, ("COPY",))
        self._code.stop_if(differ(old, 0), Fate.MEMORY, "a barrier is initialised twice")
        arrivals = self._look(self._beside(barrier), _RELAXED)
        self.initialise(barrier, op("+", count, op("*", arrivals, _COUNT)))

    def meet(self, barrier: Expr) -> Expr:
        """Return whether this thread is the last to arrive."""
        held = self._look(barrier)
        count, arrivals = op("%", held, _COUNT), self._beside(barrier)
        self._code.stop_if(equal(count, 0), Fate.MEMORY, "wait at an uninitialised barrier")
        with self._called("arrives at"):
            old = self._memory.modify(arrivals, _SIZE, lambda x: op("+", x, 1), _RELEASE)
        before = op("-", old, op("/", held, _COUNT))
        missing = op("-", count, op("%", before, op("max", count, 1)))
        with self._called("waits at"):
            seen = self._memory.load(arrivals, _SIZE, _ACQUIRE)
        is_open = op("<=", op("+", old, missing), seen)
        self._block_if(negation(is_open), "waits for ever at a barrier")
        return equal(missing, 1)
