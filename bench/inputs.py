"""The files that the workloads read. A name without a suffix is a folder of tests."""

import relmodel
from tests import families, random_inputs

RELAXED = "memory_order_relaxed"


def _ring(n):
    return [f"atomic_store(v{i}, 1); int r = atomic_load(v{(i + 1) % n});" for i in range(n)]


def _additions(n):
    return [f"atomic_fetch_add_explicit(v0, {i + 1}, {RELAXED});" for i in range(n)]


def _writers(n):
    stores = [f"atomic_store_explicit(v0, {i + 1}, {RELAXED});" for i in range(n)]
    loads = [f"int {name} = atomic_load_explicit(v0, {RELAXED});" for name in "rs"]
    return [*stores, " ".join(loads)]


def _as_litmus(name, bodies):
    parameters = ", ".join(f"atomic_int *v{i}" for i in range(len(bodies)))
    threads = [f"P{i}({parameters}) {{ {body} }}" for i, body in enumerate(bodies)]
    shown = [f"{i}:r=0" for i, body in enumerate(bodies) if "int r" in body] or ["v0=0"]
    return "\n".join([f"C {name}", "{}", *threads, "exists (" + " /\\ ".join(shown) + ")"])


def _as_program(bodies, shared=""):
    lines = ["#include <pthread.h>", "#include <stdatomic.h>", shared]
    for i, _ in enumerate(bodies):
        lines += [f"atomic_int cell{i};", f"#define v{i} (&cell{i})"]
    lines += [f"void *p{i}(void *unused) {{ {body} return 0; }}" for i, body in enumerate(bodies)]
    starts = [f"pthread_t t{i}; pthread_create(&t{i}, 0, p{i}, 0);" for i in range(len(bodies))]
    return "\n".join([*lines, "int main(void) {", *starts, "}", ""])


def _under_a_mutex(n):
    shared = "pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; int total;"
    section = "pthread_mutex_lock(&lock); total += {}; pthread_mutex_unlock(&lock);"
    return _as_program([section.format(i + 1) for i in range(n)], shared)


def _generated(architecture, size, **options):
    return lambda: [test.text for test in relmodel.generate(architecture, size, **options)]


def _random(count):
    return lambda: [random_inputs.litmus(seed, 6) for seed in range(count)]


#: The same threads as a litmus test and as a program. No two threads are alike.
_THREADS = {"additions": _additions(9), "ring": _ring(18), "writers": _writers(8)}

FILES = {
    "small.litmus": families.store_ring(2),
    "states.litmus": families.store_ring(12),
    "executions.litmus": families.writers(6),
    "long.litmus": families.padded(250),
    "longer.litmus": families.padded(2000),
    "branches.litmus": families.polling(16),
    "counter.litmus": families.counter(16),
    "mutex.c": _under_a_mutex(8),
    "run.csv": families.buffered_run(2000),
    **{f"{name}.litmus": _as_litmus(name, bodies) for name, bodies in _THREADS.items()},
    **{f"{name}.c": _as_program(bodies) for name, bodies in _THREADS.items()},
}
FOLDERS = {
    "x86": _generated("X86", 6),
    "riscv": _generated("RISCV", 4),
    "power": _generated("PPC", 5),
    "arm": _generated("ARM", 5),
    "aarch64": _generated("AArch64", 4),
    "c": _generated("C", 4),
    "ptx": _generated("PTX", 3),
    "random": _random(2000),
    "more-random": _random(20_000),
}


def write(name, folder):
    """Put an input in a folder, if it is one and is not yet there."""
    path = folder / name
    if name in FILES:
        path.write_text(FILES[name])
    elif name in FOLDERS and not path.exists():
        path.mkdir()
        for number, text in enumerate(FOLDERS[name]()):
            (path / f"{number}.litmus").write_text(text)
