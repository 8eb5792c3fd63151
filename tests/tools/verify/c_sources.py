"""Small C programs, from the statements of their threads."""

import pytest

from relmodel.base.programs import find_program

needs_clang = pytest.mark.skipif(not find_program("clang"), reason="needs clang")

HEADERS = "assert pthread stdatomic stdint stdio stdlib string threads"
PRELUDE = "".join(f"#include <{name}.h>\n" for name in HEADERS.split()) + (
    "#define LD(x, o) atomic_load_explicit(&x, memory_order_##o)\n"
    "#define ST(x, v, o) atomic_store_explicit(&x, v, memory_order_##o)\n"
    "void __VERIFIER_assume(int);\n"
    "atomic_int x, y; int d, e; pthread_mutex_t m, n; pthread_cond_t c; pthread_barrier_t bar;\n"
    "struct node { int value; struct node *next; }; _Atomic(struct node *) top;\n"
)


def program(a="", b="", before="", after="", top=""):
    return (
        f"{PRELUDE}{top}\nvoid *a(void *p) {{ {a}; return 0; }}\n"
        f"void *b(void *p) {{ {b}; return 0; }}\n"
        f"int main(void) {{ pthread_t s, t; {before}; pthread_create(&s, 0, a, 0);\n"
        f"pthread_create(&t, 0, b, 0); pthread_join(s, 0); pthread_join(t, 0); {after}; }}\n"
    )


def crowd(body, after, threads):
    return (
        f"{PRELUDE}void *a(void *p) {{ long me = (long)p; {body}; return 0; }}\n"
        f"int main(void) {{ pthread_t t[{threads}];\n"
        f"for (long i = 0; i < {threads}; i++) pthread_create(t + i, 0, a, (void *)i);\n"
        f"for (int i = 0; i < {threads}; i++) pthread_join(t[i], 0); {after}; }}\n"
    )
