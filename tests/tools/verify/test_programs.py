"""Small C programs, each with what must be found in it."""

import json
import subprocess

import pytest

import relmodel
from relmodel.base import files
from relmodel.base.programs import find_program
from tests.engine.forcing import VAST
from tests.tools.verify.c_sources import PRELUDE, crowd, needs_clang, program

pytestmark = needs_clang

EXAMPLES = files.bundled("litmus") / "programs"
LOCK, UNLOCK = "pthread_mutex_lock(&m);", "pthread_mutex_unlock(&m);"
NEW = "struct node *q = malloc(sizeof *q);"
TAKE = "struct node *q = LD(top, acquire);"
WEAK = "atomic_compare_exchange_weak"
MEET = "pthread_barrier_wait(&bar);"
TRY = "pthread_mutex_trylock(&m)"
POLL = f"while (!x) {{ {LOCK} {UNLOCK} }}"
SIZED = "pthread_barrier_init(&bar, 0, {})".format
UNION = "union { int whole; short half[2]; } u;"
HALF = "struct node l; l.value = 1;"
BITS = "struct { unsigned a : 3; int b : 5; } *w;"
ONCE, ONCE_DOES = "pthread_once(&o, f);", "pthread_once_t o; void f(void) {{ {}; }}".format
SAME_SWAP = (
    "while (atomic_compare_exchange_strong_explicit("
    "&x, &(int){{0}}, 0, memory_order_relaxed, memory_order_{}))"
)
WAIT, SIGNAL = "pthread_cond_wait(&c, &m);", "pthread_cond_signal(&c);"
TAGGED = "atomic_uintptr_t w;"
UNTAG = "uintptr_t v = w; if (v) assert(*(int *)(v & ~3UL) == 0)"
#: Takes two mutexes in the order that a comparison gives, starting from either.
BY_ADDRESS = (
    "pthread_mutex_t *q = w, *r = q == &m ? &n : &m; w = r;"
    "if ({}) {{ q = r; r = q == &m ? &n : &m; }}"
    "pthread_mutex_lock(q); pthread_mutex_lock(r); pthread_mutex_unlock(r); pthread_mutex_unlock(q)"
).format
EITHER_MUTEX = "pthread_mutex_t *_Atomic w = &m;"
CASES = {
    "published": ("", program("d = 1; ST(x, 1, release)", "if (LD(x, acquire)) assert(d)")),
    "unpublished": ("race", program("d = 1; ST(x, 1, relaxed)", "if (LD(x, acquire)) e = d")),
    "unused plain read": ("race", program("d = 1", "int r = d")),
    "race in a turn that fails": (
        "race",
        program(
            "while (!LD(x, relaxed)) { int r = d; } ST(y, 1, relaxed)",
            "ST(x, 1, relaxed); while (!LD(y, relaxed)); d = 1",
        ),
    ),
    "race of a compare-and-swap that acquires only when it fails": (
        "race",
        program(SAME_SWAP.format("acquire"), "*(int *)&x = 0; ST(x, 1, release)"),
    ),
    "race of a compare-and-swap that writes in all turns but the last": (
        "race",
        program(SAME_SWAP.format("relaxed"), "e = *(int *)&x; ST(x, 1, release)"),
    ),
    "signal fences": (
        "assertion race",
        program(
            "d = 1; atomic_signal_fence(memory_order_seq_cst); ST(x, 1, relaxed)",
            "if (LD(x, relaxed)) { atomic_signal_fence(memory_order_seq_cst); assert(d); }",
        ),
    ),
    "no value in a turn that fails": (
        "memory",
        program("*w = 1", "while (*w != 1)", "w = malloc(4)", top="atomic_int *w;"),
    ),
    "zeroed memory before its allocation, in a turn that fails": (
        "memory",
        program(
            "atomic_int *q = calloc(1, 4); ST(w, q, relaxed); *q = 1",
            "atomic_int *q; while (!(q = LD(w, relaxed))); while (!*q)",
            top="atomic_int *_Atomic w;",
        ),
    ),
    "race in an idle turn inside another": (
        "race",
        program(
            "while (!LD(x, relaxed)) while (LD(y, relaxed)) { int r = d; } ST(z, 1, relaxed)",
            "y = 1; y = 0; x = 1; while (!LD(z, relaxed)); d = 1",
            top="atomic_int z;",
        ),
    ),
    "store that the next turn overwrites only after publishing it": (
        "assertion",
        program(
            "atomic_int *q = malloc(4); *q = 0; int ok;"
            "do { ok = __sync_bool_compare_and_swap(&w, 0, q); *q = 1 + ok; } while (!ok)",
            "atomic_int *q; __atomic_store_n(&w, 0, __ATOMIC_SEQ_CST);"
            "while (!(q = __atomic_load_n(&w, __ATOMIC_SEQ_CST))); assert(*q != 1)",
            top="atomic_int *w = &x;",
        ),
    ),
    "shift": ("assertion", program("d = 1 << x", "x = 32")),
    "second join": ("memory", program(after="pthread_join(s, 0)")),
    "nothing freed twice": ("memory", program(before="void *q = malloc(0); free(q); free(q)")),
    "same value, without its release": (
        "race",
        program(
            after="pthread_create(&s, 0, f, 0); d = 1; x = 1; pthread_create(&t, 0, g, 0)",
            top="void *f(void *p) { if (x) d = 2; y = 1; return 0; }"
            "void *g(void *p) { while (!y) ST(x, 1, relaxed); return 0; }",
        ),
    ),
    "same value for ever": ("", program("while (!y) ST(x, 1, relaxed)", "y = 1")),
    "printing": ("", program('puts("a"); fflush(stdout)', 'fprintf(stderr, "%d", d)')),
    "spin ends": ("", program("while (!x)", "x = 1")),
    "spin misses a pulse": ("hang", program("while (!x)", "x = 1; x = 0")),
    "endless loop": ("hang", program("for (;;)")),
    "unread count of tries": ("", program("int k = 0; while (!x) k++", "x = 1")),
    "spurious failure": ("assertion", program(f"int o = 0; assert({WEAK}(&x, &o, 1))")),
    "spurious failure is no hang": (
        "",
        program(*[f"int o = x; while (!{WEAK}(&x, &o, o + 1))"] * 2, after="assert(x == 2)"),
    ),
    "late in a counted loop": (
        "assertion",
        program("for (int i = 0; i < 40; i++) x++", "assert(x < 40)"),
    ),
    "third turn": (
        "assertion",
        program("int k = 0; while (!x) k++; assert(k < 3)", "x = 1"),
    ),
    "assumption": ("", program("__VERIFIER_assume(x); assert(y)", "y = 1; x = 1")),
    "mutex": ("", program(*[f"{LOCK} d++; {UNLOCK}"] * 2, after="assert(d == 2)")),
    "polling under a mutex": (
        "",
        program(f"for (int r = 0; !r;) {{ {LOCK} r = d; {UNLOCK} }}", f"{LOCK} d = 1; {UNLOCK}"),
    ),
    "deadlock": (
        "hang",
        program(
            f"{LOCK} pthread_mutex_lock(&n); pthread_mutex_unlock(&n); {UNLOCK}",
            f"pthread_mutex_lock(&n); {LOCK} {UNLOCK} pthread_mutex_unlock(&n)",
        ),
    ),
    "trylock": ("", program(*[f"while (pthread_mutex_trylock(&m)); d++; {UNLOCK}"] * 2)),
    "trylock sees a turn that only reads": (
        "assertion",
        program(
            POLL,
            f"if ({TRY}) e++; else {UNLOCK} if ({TRY}) e++; else {UNLOCK} x = 1",
            after="assert(e < 2)",
        ),
    ),
    "trylock beside turns that only read": ("", program(POLL, f"if (!{TRY}) {UNLOCK} x = 1")),
    "mutex destroyed while held": ("memory", program(f"{LOCK} pthread_mutex_destroy(&m)")),
    "mutex initialised while held": ("memory", program(f"{LOCK} pthread_mutex_init(&m, 0)")),
    "barrier for no threads": ("", program(f"assert({SIZED(0)})")),
    "locks in the order of their addresses": (
        "",
        program(BY_ADDRESS("q > r"), BY_ADDRESS("(size_t)r <= (size_t)q"), top=EITHER_MUTEX),
    ),
    "locks in opposite orders of their addresses": (
        "hang",
        program(BY_ADDRESS("q >= r"), BY_ADDRESS("q < r"), top=EITHER_MUTEX),
    ),
    "condition variable freed after a broadcast": (
        "",
        program(
            f"{LOCK} while (!d) pthread_cond_wait(w, &m); {UNLOCK}",
            f"{LOCK} d = 1; pthread_cond_broadcast(w); {UNLOCK} pthread_cond_destroy(w); free(w)",
            "pthread_cond_init(w = malloc(sizeof *w), 0)",
            top="pthread_cond_t *w;",
        ),
    ),
    "destroyed condition variable": (
        "memory",
        program("pthread_cond_destroy(&c)", after="pthread_cond_signal(&c)"),
    ),
    "barrier renewed by the last to arrive": (
        "",
        program(
            *[f"if (pthread_barrier_wait(&bar)) {{ pthread_barrier_destroy(&bar); {SIZED(1)}; }}"]
            * 2,
            SIZED(2),
            after=MEET,
        ),
    ),
    "join that is not made": (
        "race",
        program(
            after="pthread_create(&s, 0, f, 0); pthread_create(&t, 0, b, 0);"
            "if (e) pthread_join(s, 0); pthread_join(t, 0); d = 2",
            top="void *f(void *p) { d = 1; return 0; }",
        ),
    ),
    "joins by two threads": (
        "memory",
        program(
            *["pthread_join(u, 0)"] * 2,
            "pthread_create(&u, 0, f, 0)",
            top="pthread_t u; void *f(void *p) { return 0; }",
        ),
    ),
    "join after a detach": ("memory", program("pthread_detach(pthread_self())")),
    "result that may not be wanted": (
        "",
        program(
            "x = 1",
            "y = x",
            after="pthread_create(&s, 0, b, 0); void *r; pthread_join(s, y ? &r : 0)",
        ),
    ),
    "thread-local after its thread": (
        "memory",
        program("w = &own", after="d = *w", top="_Thread_local int own; int *w;"),
    ),
    "write that may precede the allocation": (
        "memory",
        program(
            f"{NEW} ST(top, q, relaxed); if (x) q->value = 2",
            f"{TAKE} if (q) {{ q->value = 1; x = 1; }}",
        ),
    ),
    "free that may precede the allocation": (
        "memory",
        program(f"{NEW} ST(top, q, relaxed)", "free(LD(top, relaxed))"),
    ),
    "free that follows the allocation": ("", program(f"{NEW} top = q", "free(top)")),
    "write to a constant": (
        "memory",
        program("*(x ? (int *)&k : &d) = 2", "x = 1", top="const int k = 1;"),
    ),
    "array of variable length": (
        "",
        program("int k = 2, v[k]; v[1] = 5; if (x) k++; *v = 1; assert(v[1] == 5)", "x = 1"),
    ),
    "arguments of main": (
        "",
        f"{PRELUDE}int main(int n, char **v) {{ assert(n == 1 && v[0] && !v[1]); }}",
    ),
    "recursive mutex": (
        "",
        program(
            f"{LOCK} {LOCK} d++; {UNLOCK} d++; {UNLOCK}",
            f"{LOCK} assert(d != 1 && !pthread_mutex_trylock(&m)); {UNLOCK} {UNLOCK}",
            "pthread_mutexattr_t k; pthread_mutexattr_init(&k);"
            "pthread_mutexattr_settype(&k, PTHREAD_MUTEX_RECURSIVE); pthread_mutex_init(&m, &k)",
        ),
    ),
    "recursive mutex kept": (
        "hang",
        program(
            "mtx_lock(&k); if (x) mtx_lock(&k); mtx_unlock(&k)",
            "x = 1; mtx_lock(&k); mtx_unlock(&k)",
            "mtx_init(&k, mtx_recursive)",
            top="mtx_t k;",
        ),
    ),
    "plain mutex taken twice": ("hang", program(f"{LOCK} {LOCK}")),
    "unlock of another mutex": (
        "memory",
        program(f"{LOCK} pthread_mutex_unlock(x ? &n : &m)", "x = 1"),
    ),
    "mixed sizes": (
        "",
        program(
            "u.half[0] = 1",
            "u.half[1] = 2",
            after="int *q = x ? &d : &u.whole; assert(*q == 0x20001); *q = 3; assert(!u.half[1])",
            top=UNION,
        ),
    ),
    "race on a part": ("race", program("u.half[1] = 1", "*(x ? &d : &u.whole) = 2", top=UNION)),
    "foreign unlock": ("memory", program(LOCK, UNLOCK)),
    "if for while": (
        "assertion",
        program(
            f"{LOCK} if (!d) {WAIT} assert(d); {UNLOCK}",
            f"{LOCK} d = 1; {SIGNAL} {UNLOCK}",
        ),
    ),
    "race only after a spurious wakeup": (
        "race",
        program(
            f"{LOCK} x = 1; for (;;) {{ int r = d; if (e) break; {WAIT} }} {UNLOCK}",
            f"while (!x); {LOCK} {UNLOCK} d = 1; {LOCK} e = 1; {SIGNAL} {UNLOCK}",
        ),
    ),
    "no value only after a spurious wakeup": (
        "memory",
        program(
            f"{LOCK} x = 1; while (!e) {{ if (d) {{ int r = *w; }} {WAIT} }} {UNLOCK}",
            f"while (!x); {LOCK} d = 1; {UNLOCK} {LOCK} *w = e = 1; {SIGNAL} {UNLOCK}",
            "w = malloc(4)",
            top="int *w;",
        ),
    ),
    "race after a spurious wakeup, with a thread that waits for the loop to end": (
        "race",
        program(
            f"{LOCK} x = 1; while (!e) {{ if (k) {{ int r = d; }} {WAIT} }} {UNLOCK}"
            "ST(y, 1, relaxed)",
            f"while (!x); {LOCK} k = 1; {UNLOCK} while (!LD(y, relaxed)); d = 1",
            "pthread_create(&s, 0, f, 0)",
            top=f"int k; void *f(void *p) {{ {LOCK} e = 1; {SIGNAL} {UNLOCK} return 0; }}",
        ),
    ),
    "lost signal": (
        "hang",
        program(f"{LOCK} {WAIT} {UNLOCK}", "pthread_cond_signal(&c)"),
    ),
    "barrier": (
        "",
        program(
            f"d = 1; {MEET} {MEET} assert(e)",
            f"{MEET} e = d; {MEET}",
            "pthread_barrier_init(&bar, 0, 2)",
        ),
    ),
    "barrier short of a thread": ("hang", program(MEET, MEET, "pthread_barrier_init(&bar, 0, 3)")),
    "heap": (
        "",
        program(f"{NEW} q->value = 1; top = q", f"{TAKE} if (q) {{ assert(q->value); free(q); }}"),
    ),
    "null": ("memory", program(f"{NEW} q->value = 1; top = q", f"{TAKE} e = q->value")),
    "uninitialised heap": ("memory", program(f"{NEW} top = q", f"{TAKE} if (q) e = q->value")),
    "calloc": ("", program("top = calloc(1, 16)", f"{TAKE} if (q) assert(!q->next)")),
    "double free": ("memory", program("free(top)", "free(top)", "top = malloc(16)")),
    "use after free": (
        "memory",
        program(before=f"{NEW} top = q", a="free(top)", after="q->value = 1"),
    ),
    "uninitialised local": ("memory", program("int r; if (x) r = 1; d = r", "x = 1")),
    "index": ("memory", program("s.v[x] = 1", "x = 2", top="struct { int v[2], w; } s;")),
    "local index": ("", program("int v[2] = {3, 4}; assert(v[x] > 2)", "x = 1")),
    "dead local": (
        "memory",
        program("struct node q = {1}; top = &q", f"{TAKE} if (q) e = q->value"),
    ),
    "copies": (
        "",
        program(
            f"struct node l = {{5, 0}}; {NEW} *q = l; top = q",
            f"{TAKE} if (q) {{ struct node l = *q; assert(l.value == 5); memset(q, 0, 16); }}",
        ),
    ),
    "function pointer": (
        "assertion",
        program(
            "f()",
            "f = bad",
            top="void ok() {} void bad() { assert(0); } _Atomic(void (*)()) f = ok;",
        ),
    ),
    "tagged pointer": (
        "",
        program(
            "d = 4; w = (uintptr_t)&d | 1",
            "uintptr_t v = w; if (v & 1) assert(*(int *)(v & ~1UL) == 4)",
            top=TAGGED,
        ),
    ),
    "tag that an update changes": (
        "",
        program(
            "w |= 3; w &= ~1UL; w ^= 4; assert((w & 7) == 6)", "", "w = (size_t)&d", top=TAGGED
        ),
    ),
    "tag that is read": ("", program("w = (uintptr_t)&d | x", f"x = 1; {UNTAG}", top=TAGGED)),
    "tag that is only tested": (
        "assertion",
        program("w = (uintptr_t)&d | 1", "assert(!(w & 1))", top=TAGGED),
    ),
    "thread-local": (
        "",
        program(*["own++; assert(own == 4)"] * 2, top="_Thread_local int own = 3;"),
    ),
    "recursion": (
        "",
        program("assert(f(5) == 120)", top="int f(int k) { return k ? k * f(k - 1) : 1; }"),
    ),
    "widths": (
        "",
        program("signed char k = x + 127; k++; assert(k < 0 && (unsigned)k >> 31)", "x = 0"),
    ),
    "result of a thread": (
        "",
        program(
            "pthread_t u; void *r; pthread_create(&u, 0, f, (void *)(long)x); pthread_join(u, &r);"
            "assert((long)r - 1 <= x && r)",
            "x = 1",
            top="void *f(void *p) { return (char *)p + 1; }",
        ),
    ),
    "thread that may not be created": (
        "",
        program(
            "pthread_t u; if (x) pthread_create(&u, 0, f, 0)",
            "d = 1; x = 1",
            top="void *f(void *p) { assert(d); return 0; }",
        ),
    ),
    "what main stores between creations": (
        "",
        program(
            after="for (d = 0; d < 2; d++) { v[d] = d + 5 + x; pthread_create(&s, 0, f, v + d); }",
            top="int v[2]; void *f(void *p) { int *q = p; assert((*q)++ == q - v + 5); return 0; }",
        ),
    ),
    "what main stores after a creation": (
        "assertion",
        program(
            after="y = 1; pthread_create(&s, 0, f, 0); y = 2",
            top="void *f(void *p) { assert(y == 1); return 0; }",
        ),
    ),
    "what main computes before a creation": (
        "assertion",
        program(
            "x = 1",
            after="d = x; pthread_create(&s, 0, f, 0)",
            top="void *f(void *p) { assert(!d); return 0; }",
        ),
    ),
    "no value, copied to shared memory": (
        "memory",
        program(f"{HALF} g = l", after="d = g.next == 0", top="struct node g;"),
    ),
    "no value, copied from shared memory": (
        "memory",
        program("struct node l = *top; d = !l.next", before=f"{NEW} q->value = 1; top = q"),
    ),
    "no value, copied and replaced": (
        "",
        program(
            f"{HALF} g = l; g.next = 0", after="assert(g.value && !g.next)", top="struct node g;"
        ),
    ),
    "half of a union": (
        "memory",
        program(f"{UNION} u.half[0] = 1; assert(u.whole == 1)"),
    ),
    "padding that is passed on": (
        "",
        program(
            "struct s *q = malloc(sizeof *q); q->c = 1; q->i = 2; w = q",
            "if (w) { struct s l = *w; assert(same(*w).c + same(l).i == 3); }",
            top="struct s { char c; int i; long rest; } *_Atomic w;"
            "struct s same(struct s v) { return v; }",
        ),
    ),
    "bit-fields that are set": (
        "",
        program("w->b = -2; w->a = 5", "", "w = malloc(4)", "assert(w->a + w->b == 3)", BITS),
    ),
    "bit-field that is not set": (
        "memory",
        program("w->b = -2", "", "w = malloc(4)", "assert(!w->a)", BITS),
    ),
    "missing result": ("memory", program("assert(!f())", top="int f(void) { if (x) return 1; }")),
    "memcpy that overlaps": ("memory", program("char v[8] = {}; memcpy(v + 4 - x, v, 4)", "x = 1")),
    "memmove that overlaps": ("", program("char v[8] = {7}; memmove(v + 1, v, 4); assert(v[1])")),
    "long memset": ("", program("int v[999]; memset(v, -1, sizeof v); assert(v[998] == -1)")),
    "constant index": ("memory", program("s.v[2] = 1", top="struct { int v[2], w; } s;")),
    "store that is wider than its variable": ("memory", program("int k; *(long *)&k = 0")),
    "division that overflows": ("assertion", program("d = (-2147483647 - 1) / (x - 2)", "x = 1")),
    "pointer that never leads to an unknown function": (
        "assertion",
        program(
            "int i = x; if (i != 1) { v[i](); assert(0); }",
            "x = 1; x = 2",
            top="int f(void) { return 0; } int (*v[])(void) = {f, rand, f};",
        ),
    ),
    "local mutex taken twice": (
        "hang",
        program(f"pthread_mutex_t m = {{}}; if (!x) {{ {LOCK} {LOCK} }}", "x = 1"),
    ),
    "once": ("", program(*[f"{ONCE} assert(d == 1)"] * 2, top=ONCE_DOES("d++"))),
    "once within itself": ("hang", program(ONCE, ONCE, top=ONCE_DOES(ONCE))),
    "C11 threads": (
        "",
        program(
            "thrd_t u; int r; mtx_init(&k, mtx_plain); thrd_create(&u, f, 0); f(0);"
            "thrd_join(u, &r); assert(r == 7 && d == 2)",
            top="mtx_t k; int f(void *p) { mtx_lock(&k); d++; mtx_unlock(&k); return 7; }",
        ),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_findings(name, check):
    expected, text = CASES[name]
    found = check(text)
    assert " ".join(finding.kind for finding in found.findings) == expected
    assert found.verdict == ("faulty" if expected else "ok")


@pytest.mark.parametrize(("model", "order", "verdict"), [
    ("sc", "relaxed", "ok"), ("tso", "relaxed", "faulty"), ("tso", "seq_cst", "ok"),
    ("rc11", "relaxed", "faulty"), ("rc11", "seq_cst", "ok"),
])  # fmt: skip
def test_the_model_decides(model, order, verdict, check):
    a, b = f"ST(x, 1, {order}); d = LD(y, {order})", f"ST(y, 1, {order}); e = LD(x, {order})"
    assert check(program(a, b, after="assert(d || e)"), model).verdict == verdict


@pytest.mark.parametrize(
    ("order", "unlock", "kinds"),
    [("release", 0, []), ("relaxed", 0, ["assertion"]), ("release", 1, ["hang"])],
)
def test_an_update_is_two_events_in_dartagnans_dialect(order, unlock, kinds, check):
    text = """empty R & W
        acyclic po-loc | rf | co | fr
        empty rmw & (fre ; coe)
        acyclic po ; [REL] | [ACQ] ; po | casdep | [STRONG] ; po ; [W] | rfe | coe | fre"""
    take = "while (atomic_exchange_explicit(&x, 1, memory_order_acquire));"
    body = f"{take} d++; ST(x, {unlock}, {order})"
    model = relmodel.load_model(relmodel.text(text), dialect="dartagnan")
    found = check(program(body, body, after="assert(d == 2)"), model)
    assert [finding.kind for finding in found.findings] == kinds


def test_use_after_free_in_a_turn_that_fails_needs_no_race(check):
    retry = "for (;;) { int *q = w, v = *q; if (q == &d) break; }"
    text = program("int *q = w; w = &d; free(q)", retry, "w = calloc(1, 4)", top="int *_Atomic w;")
    assert [finding.kind for finding in check(text, "sc").findings] == ["memory"]


SPIN = "while (atomic_exchange_explicit(&x, 1, me == 2 ? {} : memory_order_acquire));"
#: Each fault needs one order of the threads, or one thread that breaks the pattern.
CROWDS = [
    ("", f"{LOCK} d += me; {UNLOCK}", "assert(d == 6)"),
    ("assertion", f"{LOCK} d += me; assert(d != 4 || me != 1); {UNLOCK}", ""),
    ("assertion", f"{LOCK} d = me == 1 ? d * 2 : d + me + 1; {UNLOCK}", "assert(d != 13)"),
    ("assertion", "me == 3 ? ST(x, x + 1, relaxed), 0 : x++", "assert(x == 4)"),
    ("assertion", "if (x++ == 2) assert(me != 0 || y != 1); y += me", ""),
    ("", f"{SPIN.format('memory_order_acquire')} d++; x = 0", "assert(d == 4)"),
    ("race", f"{SPIN.format('memory_order_relaxed')} d++; x = 0", ""),
]


@pytest.mark.parametrize(("expected", "body", "after"), CROWDS)
def test_lemmas_hide_no_finding(expected, body, after, check, monkeypatch):
    for name, value in VAST.items():
        monkeypatch.setattr(f"relmodel.{name}", value)
    found = check(crowd(body, after, 4))
    assert " ".join(finding.kind for finding in found.findings) == expected


def test_many_different_threads_on_a_mutex(check):
    assert check(crowd(f"{LOCK} d += me; {UNLOCK}", "assert(d == 28)", 8)).verdict == "ok"


@pytest.mark.parametrize(("a", "b", "hanging"), [
    ("x = 1", "while (!x)", "obe"),
    ("while (!x)", "x = 1", "obe hsa hsa-obe lobe"),
    ("while (y)", "y = 1; y = 0", "hsa"),
    (f"{LOCK} {UNLOCK}", f"{LOCK} {UNLOCK}", ""),
])  # fmt: skip
def test_progress(a, b, hanging, check):
    for progress in ("fair", "obe", "hsa", "hsa-obe", "lobe"):
        found = check(program(a, b), find="hang", progress=progress)
        assert found.verdict == ("faulty" if progress in hanging.split() else "ok"), progress


def test_a_loop_that_keeps_writing_is_blamed(check):
    found = check(program("\nwhile (!x) y++", "x = 1"), settings=relmodel.Settings(unroll=2))
    assert (found.verdict, found.status) == ("inconclusive", 3)
    assert "while (!x)" in found.open_loop.line_text


@pytest.mark.parametrize("code", ["d = rand()", "d = x * 0.5", 'asm("mfence")'])
def test_what_is_not_known_is_refused_where_it_is_reached(code, check):
    with pytest.raises(relmodel.UnsupportedError) as error:
        check(program(f"if (y)\n{code}", "y = 1"))
    assert code in error.value.span.line_text
    assert check(program(f"if (y == 2) {code}", "y = 1")).verdict == "ok"


def test_a_story_tells_a_lock_that_fails(check):
    (finding,) = check(program(LOCK, LOCK)).findings
    assert [step.text for step in finding.steps if " m" in step.text][:2] == [
        "locks m",
        "finds m locked",
    ]


def test_a_local_mutex_is_not_taken_for_a_plain_one(check):
    code = "pthread_mutex_t m = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;"
    with pytest.raises(relmodel.UnsupportedError, match="initialiser"):
        check(program(f"{code} {LOCK} {LOCK}"), defines=["_GNU_SOURCE"])


@pytest.mark.parametrize(("word", "top", "code"), [
    ("alias", 'extern int also __attribute__((alias("d")));', "also = 1"),
    ("weak symbol", "void hook(void) __attribute__((weak));", "assert(hook)"),
    ("weak symbol", "extern int w __attribute__((weak)); int *q = &w;", "assert(q)"),
    ("part of a pointer", "int *q = &d;", "assert((char)(uintptr_t)q)"),
    ("part of a pointer", "int *q = &d;", "assert((uintptr_t)q | ~1UL)"),
    (
        "padding",
        "struct s { int i; char c; }; _Atomic struct s w;",
        "struct s l; l.i = l.c = 0; atomic_compare_exchange_strong(&w, &l, l)",
    ),
])  # fmt: skip
def test_what_only_the_machine_knows_is_refused(word, top, code, check):
    with pytest.raises(relmodel.UnsupportedError, match=word):
        check(program(code, top=top))


def test_a_branch_on_part_of_a_loaded_pointer_is_refused_at_its_line(check):
    asking = "assert((uintptr_t)LD(top, acquire) >> 8 & 1)"
    with pytest.raises(relmodel.UnsupportedError, match="cannot compute") as raised:
        check(program(asking, f"{NEW} ST(top, q, release)", before=f"{NEW} top = q"))
    assert asking in raised.value.span.line_text


def test_undef_has_no_value(tmp_path):
    (path := tmp_path / "test.ll").write_text(
        "define i32 @main() {\n%r = add i32 undef, 1\nret i32 %r\n}\n"
    )
    assert [finding.kind for finding in relmodel.verify(path).findings] == ["memory"]


def test_too_many_events_are_inconclusive(check, monkeypatch):
    monkeypatch.setattr("relmodel.base.limits.EVENTS", 20)
    found = check(program("x = 1;" * 12, "y = 1;" * 12))
    assert (found.verdict, found.reason) == ("inconclusive", "more than 20 events")


@pytest.mark.parametrize(("name", "define", "kind"), [
    ("spinlock", "UNLOCK=memory_order_relaxed", "race"),
    ("gate", "WAKE=pthread_cond_signal", "hang"),
    ("shared_count", "DROP=memory_order_release", "memory"),
])  # fmt: skip
def test_examples(name, define, kind, cli, tmp_path):
    path, picture = EXAMPLES / f"{name}.c", tmp_path / "finding.dot"
    assert cli("verify", path).status == 0
    done = cli("verify", path, f"-D{define}", "--find", kind, "--format", "json", "--dot", picture)
    (finding,) = json.loads(done.out)["findings"]
    assert (done.status, finding["kind"]) == (1, kind)
    assert any(step["culprit"] for step in finding["steps"])
    assert kind in picture.read_text()


def test_names_that_are_not_ascii(tmp_path):
    (path := tmp_path / "очередь.c").write_text(program("größe = 1", "größe = 2", top="int größe;"))
    (finding,) = relmodel.verify(path).findings
    assert finding.message.endswith("race on größe")
    assert "größe = " in finding.span.line_text


def test_ir_needs_no_clang(cli, tmp_path):
    module = tmp_path / "lock.ll"
    command = [find_program("clang"), "-S", "-emit-llvm", "-DUNLOCK=0", "-o", module]
    subprocess.run([*command, EXAMPLES / "spinlock.c"], check=True)
    done = cli("verify", module, "--clang", "/no/such/clang")
    assert done.status == 1
    assert "race on total" in done.out


def test_a_compile_error_is_short_and_the_batch_goes_on(cli, tmp_path):
    (bad := tmp_path / "bad.c").write_text("int main(void) {\n  return nothing;\n}\n")
    done = cli("verify", bad, EXAMPLES / "spinlock.c")
    assert done.status == 2
    assert "bad.c:2:10: error: clang:" in done.err
    assert "spinlock.c: ok" in done.out
