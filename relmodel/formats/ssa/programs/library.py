"""The functions that a program may call without defining them."""

from __future__ import annotations

from collections.abc import Callable
from inspect import signature
from itertools import pairwise

from relmodel.base import limits
from relmodel.base.errors import UnsupportedError
from relmodel.formats.ssa.operands import Operand, scalar
from relmodel.formats.ssa.programs.context import Pass
from relmodel.formats.ssa.programs.machine import Machine, constant
from relmodel.formats.ssa.programs.objects import Object, Storage
from relmodel.formats.ssa.programs.steps import plus
from relmodel.formats.ssa.programs.synchronisation import PLAIN, RECURSIVE, Synchronisation
from relmodel.formats.ssa.programs.threads import Life
from relmodel.program.expressions import Address, Expr, Invalid, op, unsigned
from relmodel.program.logic import equal, negation
from relmodel.program.stops import Fate

#: These have no bearing on what threads see of each other.
_IGNORED = (
    "fflush sched_yield pthread_yield thrd_yield usleep sleep nanosleep "
    "thrd_sleep pthread_attr_init pthread_attr_destroy pthread_mutexattr_destroy "
    "llvm.lifetime llvm.stacksave llvm.stackrestore llvm.x86.sse2.pause llvm.prefetch "
    "__VERIFIER_loop_begin __VERIFIER_loop_bound __VERIFIER_spin_start __VERIFIER_spin_end "
    "__VERIFIER_annotate_begin __VERIFIER_annotate_end"
)
_PRINTING = "printf fprintf puts fputs putchar fputc perror"
#: As glibc has them.
_EBUSY, _EINVAL, _THRD_BUSY, _SERIAL_THREAD = 16, 22, 1, 2**32 - 1
#: A larger size is as a rule a negative number or an overflow.
_LARGEST_OBJECT = 1 << 30
#: The bytes that fit in one number.
_LONGEST_FILL = limits.INTEGER_BITS // 8


class Library:
    """Runs one thread. The names with __VERIFIER_ are those of SV-COMP and of GenMC's headers."""

    def __init__(self, run: Pass, thread: int) -> None:
        self._run, self._thread = run, thread
        self._machine = machine = Machine(run, thread, self._call)
        self.code, self._memory = machine.code, machine.memory
        self._lifetimes = machine.lifetimes
        self.life = Life(run, thread, machine)
        locks = self._locks(Synchronisation(run, thread, machine))
        tables = self._general() | self._threads() | locks
        self._functions = {name: x for names, x in tables.items() for name in names.split()}

    def _call(self, name: str, arguments: list[Expr]) -> Operand:
        # An intrinsic's name ends in its types.
        names = (name.rsplit(".", cut)[0] for cut in range(name.count(".") + 1))
        function = next((self._functions[x] for x in names if x in self._functions), None)
        if not function:
            raise UnsupportedError(f"a call of {name}, which the program does not define")
        used = [self.code.used(x) for x in arguments]
        wanted = len(signature(function).parameters)
        if len(arguments) < wanted:
            raise UnsupportedError(f"a call of {name} with too few arguments")
        return function(*used[:wanted]) or 0

    def _general(self) -> dict[str, Callable[..., Operand | None]]:
        stop, stop_if, text = self.code.stop, self.code.stop_if, self._run.objects.text
        return {
            _IGNORED: lambda: 0,
            _PRINTING: lambda: Invalid("the count of what is printed is not known"),
            "llvm.expect llvm.threadlocal.address": lambda value: value,
            "malloc __VERIFIER_malloc": lambda size: self._allocate(size, False),
            "aligned_alloc __VERIFIER_malloc_aligned": self._allocate_aligned,
            "calloc": lambda count, size: self._allocate(op("*", count, size), True),
            "free __VERIFIER_free": lambda x: self._machine.each(x, self._lifetimes.free),
            "llvm.memcpy memcpy": lambda to, origin, size: self._copy(
                to, origin, size, may_overlap=False
            ),
            "llvm.memmove memmove": lambda to, origin, size: self._copy(
                to, origin, size, may_overlap=True
            ),
            "llvm.memset memset": self._fill,
            "__assert_fail __VERIFIER_assert_fail": lambda claim: stop(
                Fate.ASSERTION, f"assert({text(claim)}) fails"
            ),
            "__VERIFIER_assert": lambda x: stop_if(equal(x, 0), Fate.ASSERTION, "it fails"),
            "abort reach_error __VERIFIER_error llvm.trap": lambda: stop(
                Fate.ASSERTION, "the program aborts"
            ),
            "exit _exit _Exit": lambda: stop(Fate.DISCARDED, "ends the program"),
            "__VERIFIER_assume": lambda x: stop_if(
                self._is_zero(x), Fate.DISCARDED, "assumes what is not so"
            ),
            "__VERIFIER_nondet_bool __VERIFIER_opt_begin": lambda: self.code.choice([0, 1]),
        }

    def _threads(self) -> dict[str, Callable[..., Operand | None]]:
        life, store = self.life, self._memory.store
        return {
            "pthread_create": lambda t, _, f, x: store(t, 8, self._create(f, x)),
            "thrd_create": lambda t, f, x: store(t, 8, self._create(f, x)),
            "__VERIFIER_thread_create __VERIFIER_thread_create_symmetric": lambda _, f, x: (
                self._create(f, x)
            ),
            "pthread_join": lambda t, result: self._join(t, result, 8),
            "thrd_join": lambda t, result: self._join(t, result, 4),
            "__VERIFIER_thread_join": lambda t: self._machine.each(t, lambda x: life.join(x, True)),
            "pthread_detach thrd_detach": lambda t: self._machine.each(t, life.detach),
            "pthread_exit thrd_exit __VERIFIER_thread_exit": life.exit,
            "pthread_self thrd_current __VERIFIER_thread_self": lambda: self._thread + 1,
            "pthread_equal thrd_equal": equal,
        }

    def _locks(self, sync: Synchronisation) -> dict[str, Callable[..., Operand | None]]:
        each, memory = self._machine.each, self._memory

        def on_each(action: Callable[[Expr], Operand | None]) -> Callable[[Expr], Operand]:
            return lambda mutex: each(mutex, action)

        def initialise(mutex: Expr, kind: Expr) -> None:
            each(mutex, lambda x: sync.initialise_mutex(x, constant(kind, "a kind of mutex")))

        def kind_in(attributes: Expr) -> Expr:
            kind = each(attributes, lambda x: memory.load(x, 4) if x else PLAIN, "kind")
            return self.code.used(scalar(kind))

        def attempt(mutex: Expr, busy: int) -> Expr:
            return op("if", scalar(each(mutex, sync.try_lock)), 0, busy)

        def wait(variable: Expr, mutex: Expr) -> None:
            each(variable, lambda x: each(mutex, lambda y: sync.wait(x, y)), "variable")

        def initialise_barrier(barrier: Expr, _attributes: Expr, count: Expr) -> Expr:
            each(barrier, lambda x: sync.initialise_barrier(x, count))
            return op("if", equal(count, 0), _EINVAL, 0)

        def meet(barrier: Expr) -> Expr:
            return op("if", scalar(each(barrier, sync.meet)), _SERIAL_THREAD, 0)

        def named(pthread: str, c11: str = "") -> str:
            return f"pthread_{pthread} __VERIFIER_{pthread} {c11}"

        return {
            "pthread_mutexattr_init": lambda x: memory.store(x, 4, PLAIN),
            "pthread_mutexattr_settype": lambda x, kind: memory.store(x, 4, kind),
            named("mutex_init"): lambda x, y: initialise(x, kind_in(y)),
            "mtx_init": lambda x, kind: initialise(x, op("&", kind, RECURSIVE)),
            "pthread_spin_init": lambda x: initialise(x, PLAIN),
            named("cond_init", "cnd_init"): lambda x: sync.initialise(x),
            named("mutex_destroy", "mtx_destroy pthread_spin_destroy"): sync.destroy_mutex,
            named("cond_destroy", "cnd_destroy"): lambda x: sync.destroy(x),
            named("barrier_destroy"): lambda x: sync.destroy(x, 0),
            named("mutex_lock", "mtx_lock pthread_spin_lock"): on_each(sync.lock),
            named("mutex_unlock", "mtx_unlock pthread_spin_unlock"): on_each(sync.unlock),
            named("mutex_trylock", "pthread_spin_trylock"): lambda x: attempt(x, _EBUSY),
            "mtx_trylock": lambda x: attempt(x, _THRD_BUSY),
            named("cond_wait", "cnd_wait"): wait,
            named("cond_signal", "cnd_signal"): on_each(sync.signal),
            named("cond_broadcast", "cnd_broadcast"): on_each(sync.broadcast),
            "pthread_once call_once": lambda flag, f: each(flag, lambda x: sync.once(x, f)),
            named("barrier_init"): initialise_barrier,
            named("barrier_wait"): meet,
        }

    def _is_zero(self, value: Expr) -> Expr:
        return negation(value) if self.code.is_condition(value) else equal(value, 0)

    def _create(self, routine: Expr, argument: Expr) -> Expr:
        return scalar(self._machine.each(routine, lambda x: self.life.create(x, argument)))

    def _join(self, handle: Expr, place: Expr, size: int) -> None:
        def join(target: Expr) -> None:
            result = self._machine.each(handle, lambda x: self.life.join(x, target != 0))
            if target != 0:
                self._memory.store(target, size, self.code.unset.part(scalar(result), 0, size))

        self._machine.each(place, join, "result")

    def _sized(self, size: Expr, action: Callable[[int], Operand | None]) -> Operand:
        def checked(value: Expr) -> Operand | None:
            if (number := constant(value, "a size")) > _LARGEST_OBJECT:
                raise UnsupportedError(f"a size of {number} bytes")
            return action(number)

        return self._machine.each(size, checked, "size")

    def _allocate(self, size: Expr, is_zeroed: bool) -> Operand:
        def allocate(count: int) -> Address:
            objects = self._run.objects.items()
            label = f"heap{1 + sum(x.storage is Storage.HEAP for _, x in objects)}"
            return self._lifetimes.allocate(Object(label, count, Storage.HEAP, is_zeroed=is_zeroed))

        return self._sized(size, allocate)

    def _allocate_aligned(self, alignment: Expr, size: Expr) -> Operand:
        if constant(alignment, "an alignment").bit_count() != 1:
            self.code.stop(Fate.MEMORY, "an alignment that is not a power of two")
        return self._allocate(size, False)

    def _copy(self, target: Expr, source: Expr, size: Expr, may_overlap: bool) -> Expr:
        def copy(count: int) -> None:
            if count:
                self._machine.copy(target, source, count, may_overlap)

        self._sized(size, copy)
        return target

    def _fill(self, target: Expr, byte: Expr, size: Expr) -> Expr:
        def fill(place: Expr, count: int) -> None:
            cuts = {*self._memory.pieces([place], count)}
            if byte != 0:
                cuts.update(range(0, count, _LONGEST_FILL))
            for start, end in pairwise(sorted(cuts)):
                ones = int.from_bytes(b"\1" * (end - start)) if byte != 0 else 0
                value = op("*", unsigned(byte, 8), ones)
                self._memory.store(plus(place, start), end - start, value, ("COPY",))

        self._sized(size, lambda n: self._machine.each(target, lambda x: fill(x, n)))
        return target
