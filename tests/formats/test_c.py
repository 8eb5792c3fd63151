import pytest

from relmodel.base import files
from relmodel.base.errors import InputError, UnsupportedError
from relmodel.engine.outcome import Failure
from relmodel.running import api, loading

MACROS = """
// The shape of the kernel's macro file.
READ(X) __load{once}(X)
WRITE(X,V) { __store{once}(X,V); }
mb() { __fence{mb}; }
write_mb(X,V) { WRITE(X,V); mb(); }
xchg(X,V) __xchg{mb}(X,V)
cmpxchg(X,O,N) __cmpxchg{mb}(X,O,N)
clear(V,X) { __atomic_op{once}(X,&~,V); }
add_return(V,X) __atomic_op_return{once}(X,+,V)
fetch_add(V,X) __atomic_fetch_op{once}(X,+,V)
add_unless(X,V,U) __atomic_add_unless{mb}(X,V,U)
swap(A,B) { int t = A; A = B; B = t; }
forever(X) forever(X)
"""
BELL = "enum Tags = 'once || 'mb || 'noreturn || 'srcu-lock || 'srcu-unlock\ninstructions F[Tags]"
SEQUENTIAL = 'include "sc.cat"\n'


@pytest.fixture
def run(tmp_path):
    """Check a test with the macros above, under sequential consistency and further checks."""
    (tmp_path / "tags.bell").write_text(BELL)

    def check(*bodies, init="", final="", checks="", variants=("lkmmv2",)):
        threads = [f"P{i}(int *x, int *y) {{\n{body}\n}}" for i, body in enumerate(bodies)]
        text = "\n".join([f"C t\n{{{init}}}", *threads, final])
        model = loading.load_model(
            loading.text(SEQUENTIAL + checks), bell=tmp_path / "tags.bell", variants=variants
        )
        ((result,),) = api.check_all([loading.text(text)], [model], macros=loading.text(MACROS))
        if isinstance(result, Failure):
            raise result.error
        return result

    return check


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("r = 1 + 2 * 3 - 8 / 4 % 3;", 5),
        ("r = -7 / 2;", -3),
        ("r = 1 << 4 | 0x3 & ~1 ^ 1;", 19),
        ("r = (3 > 2) + (2 >= 3) + (1 != 1) + !0;", 2),
        ("r = 2147483647; r++;", -(2**31)),
        ("r = 0xffffffffU == -1;", 1),
        ("int a = 3, b = a++; r = 10 * a + b;", 43),
        ("r = 2; r *= 3; r -= --*x;", 7),
        ("r = 0 && (*x = 1); r += *x + (2 || (*y = 5)) + *y;", 1),
        ("r = *x ? 4 : (*y = 2, *y + 1);", 3),
        ("bool b = 6; r = b + (bool)2;", 2),
        ("if (0) r = 1; else if (true) r = 2; else r = 3;", 2),
        ("if (1) if (0) r = 1; else r = 2;", 2),
        ("for (int i = 0; i < 2; i++) r += 5;", 10),
        ("for (i = 0; i < 2; i++) for (j = 0; j < 2; j++) r++;", 4),
        ("do r++; while (r < 3);", 3),
        ("while (1) { if (++r == 2) break; }", 2),
        ("for (i = 0; i < 2; i++) { if (!i) continue; r += 7; }", 7),
        ("r = 1; if (r) return; r = 2;", 1),
        ("continue = 4; r = continue;", 4),
        ("int r, *p = &r; *p = 9;", 9),
        ("*(int **)x = y; **(int **)x = 6; r = (intptr_t)*y; /* (* */", 6),
        ("a = 1; r = 2; swap(a, r);", 1),
        ("*x = 7; clear(2, x); r = 10 * fetch_add(1, x); r += add_return(2, x);", 58),
        ("r = xchg(x, 3); r += cmpxchg(x, 3, 4); r += cmpxchg(x, 3, 5); r += *x;", 11),
        ("r = add_unless(x, 2, 1); r += add_unless(x, 2, 2); r += *x;", 3),
        ("atomic_fetch_or(x, 6); atomic_fetch_sub(x, 1); r = atomic_exchange(x, 0);", 5),
        ("*x = 3; *y = 1; SCAS(x, y, 8); r = *y;", 3),
    ],
)
def test_code_computes_as_c_does(run, code, value):
    outcome = run(code, final="locations [0:r]")
    assert list(outcome.states) == [(value,)]
    assert not outcome.cut_loops


def test_pointers_count_elements(run):
    final = "locations [x[1]; x[2]]"
    outcome = run("x[1] = *(x + 2); x[2] = *x;", init="int x[3] = {4, 5, 6};", final=final)
    assert list(outcome.states) == [(6, 4)]


def test_a_spin_loop_is_cut_at_the_bound(run):
    outcome = run("while (!READ(*x)) ;", "WRITE(*x, 1);")
    assert outcome.cut_loops
    assert sum(outcome.states.values()) == 3


@pytest.mark.parametrize(("kind", "results"), [("strong", {(1,)}), ("weak", {(0,), (1,)})])
def test_only_a_weak_compare_exchange_fails_spuriously(run, kind, results):
    code = f"int e = 0; r = atomic_compare_exchange_{kind}(x, &e, 1);"
    assert set(run(code, final="locations [0:r]").states) == results


@pytest.mark.parametrize(
    ("code", "relations"),
    [
        ("r = READ(*x); WRITE(*y, r - r);", {"data"}),
        ("r = READ(*x); WRITE(*(y + (r ^ r)), 1);", {"addr"}),
        ("if (!READ(*x)) WRITE(*y, 1);", {"ctrl"}),
        ("if (READ(*x)) mb(); WRITE(*y, 1);", set()),
        ("if (READ(*x)) return; WRITE(*y, 1);", {"ctrl"}),
        ("while (READ(*x)) ; WRITE(*y, 1);", set()),
        ("while (1) if (!READ(*x)) break; WRITE(*y, 1);", set()),
        ("r = READ(*x); if (!r) s = 1; WRITE(*y, s);", set()),
        ("r = READ(*x); if (!r) s = 1; if (s) WRITE(*y, 1);", {"ctrl"}),
        ("r = READ(*x); if (!r) s = 1; s = 1; if (s) WRITE(*y, 1);", set()),
        ("READ(*x) || (*y = 1);", {"ctrl"}),
        ("READ(*x) + (1 && (*y = 1));", set()),
        ("r = __islocked(x); if (r) WRITE(*y, 1);", {"ctrl"}),
        ("if (__islocked(x)) WRITE(*y, 1);", set()),
    ],
)
def test_dependencies(run, code, relations):
    checks = "".join(f"flag ~empty {x} ; [W] as {x}\n" for x in ("addr", "data", "ctrl"))
    assert run(code, checks=checks).flags == relations


@pytest.mark.parametrize(
    ("code", "ordered"),
    [("r = *x + *y;", False), ("*y = *x;", True), ("r = (*x, *y);", True), ("xchg(x, 1);", True)],
)
def test_order_inside_a_statement(run, code, ordered):
    assert bool(run(code, checks="flag ~empty po as ordered").flags) == ordered


@pytest.mark.parametrize(
    ("code", "variants", "flags"),
    [
        ("xchg(x, 1);", ["lkmmv2"], {"tagged"}),
        ("xchg(x, 1);", [], {"fenced"}),
        ("cmpxchg(x, 5, 1);", [], set()),
    ],
)
def test_the_variant_decides_an_updates_events(run, code, variants, flags):
    checks = "flag ~empty M & Mb as tagged\nflag ~empty [Mb] ; po ; rmw ; po ; [Mb] as fenced"
    assert run(code, checks=checks, variants=variants).flags == flags


@pytest.mark.parametrize(("cookie", "flags"), [("a", set()), ("a + 1", {"mismatch"})])
def test_older_srcu_events_carry_a_cookie(run, cookie, flags):
    code = f"a = __srcu{{srcu-lock}}(x); __srcu{{srcu-unlock}}(x, {cookie});"
    assert run(code, checks="flag ~empty different-values(po) as mismatch").flags == flags


@pytest.mark.parametrize(
    ("code", "kind", "message", "column"),
    [
        ("mb()\nr = 1;", InputError, "expected ';', found 'r'", 5),
        ("r = 1 +;", InputError, "expected an expression", 8),
        ("mb(); WRITE(*z, 1);", InputError, "'z' is not a parameter", 7),
        ("p = &z;", InputError, "'z' is not a parameter", 1),
        ("WRITE(x, 1);", InputError, "expected a location such as *x", 1),
        ("WRITE(*x);", InputError, "WRITE takes 2 arguments, not 1", 1),
        ("r = mb();", InputError, "mb is a statement", 1),
        ("p = READ(*x); r = READ(*p);", InputError, "0 is used as an address", 15),
        ("atomic_load_explicit(x, memory_order_aquire);", InputError, "memory_order_acquire", 1),
        ("__fence{wmb};", InputError, "the bell file has no tag 'wmb", 1),
        ("break;", InputError, "outside any loop", 1),
        ("smp_new(x);", UnsupportedError, "Unknown macro smp_new", 1),
        ("r = forever(1);", UnsupportedError, "does forever use itself?", 1),
        ("r = x->next;", UnsupportedError, "structures", 6),
        ("goto out;", UnsupportedError, "'goto'", 1),
        ("*(char *)x = 1;", UnsupportedError, "mixed-size", 1),
        ("u64 *p = (u64 *)x;", UnsupportedError, "mixed-size", 1),
        ("r = 1ulu;", InputError, "expected an expression", 5),
        ("unsigned bool b;", InputError, "is not a type", 1),
        ("r = " + "-(" * 110, UnsupportedError, "nested", 204),
    ],
)
def test_bad_code_has_a_position(run, code, kind, message, column):
    with pytest.raises(kind) as caught:
        run(code)
    assert message in caught.value.message
    assert (caught.value.span.line, caught.value.span.column) == (4, column)


def test_a_kernel_test_without_macros_says_what_to_pass(cli):
    finished = cli("run", "-", stdin="C t\n{}\nP0(int *x) { WRITE_ONCE(*x, 1); }\nexists (x=1)")
    assert finished.status == 2
    # The kernel's judgelitmus.sh takes the rest of this line for the name.
    assert finished.err.splitlines()[0].endswith(": Unknown macro WRITE_ONCE")
    assert "-conf linux-kernel.cfg" in finished.err


def test_comments_around_the_code():
    text = """C t (* { *) { x = 1; (* } *) } // P1() {
        void P0 (volatile int* x) // {
        { int r = (*x); /* } */ }
        (* r is one *) exists (0:r=1) (* done *)"""
    assert api.check(loading.text(text)).observation == "Always"


@pytest.mark.parametrize(
    "path", sorted((files.bundled("litmus") / "c").iterdir()), ids=lambda path: path.stem
)
def test_rc11_gives_the_stated_result(path):
    outcome = api.check(path)
    assert outcome.stated_result == outcome.observation + " DATARACE" * outcome.undefined


@pytest.mark.parametrize(("order", "races"), [("consume", False), ("relaxed", True)])
def test_a_consume_fence_acquires(order, races):
    text = f"""C MP {{}}
        P0(int *x, atomic_int *y) {{ *x = 1; atomic_store(y, 1); }}
        P1(int *x, atomic_int *y) {{
          int seen = atomic_load_explicit(y, memory_order_relaxed);
          atomic_thread_fence(memory_order_{order});
          if (seen) r = *x;
        }}"""
    assert api.check(loading.text(text)).undefined == races


@pytest.mark.parametrize("model", ["sc", "coherence", "rc11"])
def test_two_updates_in_one_statement_are_two(model):
    add = "atomic_fetch_add_explicit(x, 1, memory_order_relaxed)"
    test = f"C t\n{{}}\nP0(atomic_int *x) {{ int r = {add} + {add}; }}\nexists (0:r=1 /\\ x=2)"
    assert api.check(loading.text(test), model).observation == "Always"


@pytest.mark.parametrize("other", ["add_return(1, x)", "cmpxchg(x, 7, 8)", "xchg(x, 2)"])
def test_rmw_joins_the_halves_of_one_update_only(run, other):
    checks = """
        flag ~empty rmw \\ po as crossed
        flag ~empty (W & RMW) \\ range(rmw) as unpaired
    """
    outcome = run(f"r = xchg(x, 1) + {other};", final="exists (x=1)", checks=checks)
    assert outcome.states and not outcome.flags


@pytest.mark.parametrize("model", ["sc", "rc11"])
@pytest.mark.parametrize(
    ("first", "values"), [("atomic_load(x)", {0, 1}), ("atomic_fetch_add(x, 1)", {-1, 1})]
)
def test_either_operand_may_come_first(model, first, values):
    body = f"int r = {first} - atomic_fetch_add(x, 1);"
    test = loading.text(f"C t\n{{}}\nP0(atomic_int *x) {{ {body} }}\nexists (0:r=1)")
    assert {r for (r,) in api.check(test, model).states} == values


def test_a_brace_in_a_nested_comment_opens_nothing(run):
    final = "(* (* inner *) { *)\nexists (0:r=0)"
    assert sum(run("int r = (*x);", init="(* (* *) } *)", final=final).states.values()) == 1


def test_a_repeated_statement_is_reported_where_it_stands(run):
    with pytest.raises(InputError, match="'z' is not a parameter") as raised:
        run("int z;\nint *p = &z;", "\n\nint *p = &z;")
    assert raised.value.span.line == 10


def test_a_repeated_statement_is_read_afresh_where_a_variable_hides_a_type(run):
    outcome = run("r = (u8) - 1;", "int u8 = 3;\nr = (u8) - 1;", final="locations [0:r; 1:r]")
    assert list(outcome.states) == [(255, 2)]
