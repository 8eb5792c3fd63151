"""Guards, twins, bits and frames of states, on tests that are out of reach without them."""

import pickle
from dataclasses import replace
from math import factorial

import pytest

import relmodel
from relmodel import InputError, Settings, check, text
from relmodel.engine import counting, layout, strategy
from tests import families

VERDICT = Settings(verdict_only=True)
RELAXED = "memory_order_relaxed"


def c_test(*bodies, condition, parameters="atomic_int *x, atomic_int *y, int *d", init=""):
    threads = [f"P{i}({parameters}) {{\n{body}\n}}" for i, body in enumerate(bodies)]
    return text("\n".join(["C t", f"{{ {init} }}", *threads, condition]), "t.litmus")


def counts(outcome):
    return len(outcome.states), outcome.verdict.positive, outcome.verdict.negative


def guarded_stores(n):
    reader = [
        line
        for i in range(n)
        for line in (f"MOV EAX,[x{i}]", "CMP EAX,$0", f"JE L{i}", f"MOV [y{i}],$1", f"L{i}:")
    ]
    writer = [f"MOV [x{i}],$1" for i in reversed(range(n))]
    return text(families.columns("X86 t", "", [reader, writer], f"exists (y0=1 /\\ y{n - 1}=0)"))


def test_guarded_stores_do_not_multiply_paths():
    assert counts(check(guarded_stores(30), "tso")) == (3, 0, 31)


def test_a_merged_witness_is_explained_on_its_own_paths():
    explanation = relmodel.explain(guarded_stores(20), text('include "cos.cat"'))
    (finding,) = explanation.findings
    written = {x.action for x in finding.witness.events if x.thread == 0}
    assert "W y0=1" in written and "W y19=1" not in written


def test_a_model_that_takes_sets_apart_keeps_separate_paths(monkeypatch):
    model = text("with e from map (fun w -> {w}) (W \\ IW)\nacyclic po")
    expected = check(guarded_stores(3), model).states
    monkeypatch.setattr(layout, "_FEW_SKELETONS", 1)
    assert check(guarded_stores(3), model).states == expected


def test_a_counted_loop_may_branch_on_what_it_reads():
    polling = "for (int i = 0; i < 70; i++) if (atomic_load(x)) *d = 1;"
    outcome = check(c_test(polling, "atomic_store(x, 1);", condition="exists (x=1)"), "sc")
    assert (outcome.states, outcome.cut_loops) == ({(1,): 71}, False)


def test_a_known_first_turn_counts_towards_the_bound_of_a_spin():
    spin = "int r = 0; while (!r) r = atomic_load(x);"
    test = c_test(spin, "atomic_store(x, 1);", condition="exists (0:r=1)")
    assert check(test).states == check(test, settings=Settings(unroll=2)).states


@pytest.mark.parametrize(("index", "error"), [("n & 1", None), ("n", "outside the variable")])
def test_an_error_on_a_merged_path_needs_an_allowed_execution(index, error):
    counting = "if (atomic_load(x)) { atomic_store(y, 1); n++; }\n" * 12
    body = f"int n = 0;\n{counting}d[{index}] = 1;"
    test = c_test(body, "atomic_store(x, 1);", condition="exists (y=1)", init="int d[2];")
    if error:
        with pytest.raises(InputError, match=error) as raised:
            check(test)
        assert raised.value.span.line == 17
    else:
        assert counts(check(test)) == (2, 12, 1)


def test_twins_multiply_the_counts():
    assert counts(check(text(families.counter(24)))) == (1, factorial(24), 0)


def test_twins_take_each_others_registers():
    body, shown = "int r = atomic_fetch_add(x, 1);", " ".join(f"{i}:r;" for i in range(7))
    test = c_test(*[body] * 7, condition=f"locations [{shown}]\nexists (0:r=6 /\\ 1:r=0)")
    assert counts(check(test)) == (5040, 120, 4920)
    assert check(test, settings=VERDICT).observation == "Sometimes"


def test_a_model_may_tell_threads_apart():
    stores = ["st.relaxed.gpu x, 1"]
    places = [f"P{i}@cta {i // 4},gpu 0" for i in range(9)]
    test = f"PTX t\n{{}}\n{' | '.join(places)};\n{' | '.join(stores * 9)};\nexists (x == 1)"
    model = "with o from linearisations(W \\ IW, 0)\nempty (o ; o) & scta \\ (o & scta ; o & scta)"
    # The threads of each CTA stay together.
    orders = factorial(3) * factorial(4) ** 2
    (count,) = check(text(test), text(model)).states.values()
    assert count == orders * 9


@pytest.mark.parametrize(("wanted", "observation"), [(0x2AAAAAAA, "Sometimes"), (-1, "Never")])
def test_many_values_are_bits(wanted, observation):
    names = [f"x{i}" for i in range(30)]
    reader = "".join(f"r = r * 2 + atomic_load_explicit({x}, {RELAXED});" for x in names)
    writer = "".join(f"atomic_store_explicit({x}, 1, {RELAXED});" for x in names)
    parameters = ", ".join(f"atomic_int *{x}" for x in names)
    condition = f"exists (0:r={wanted})"
    test = c_test(f"int r = 0; {reader}", writer, condition=condition, parameters=parameters)
    assert check(test, settings=VERDICT).observation == observation


def test_a_frame_of_states_is_like_a_dictionary(monkeypatch):
    test = text(families.store_ring(12))
    many = check(test)
    monkeypatch.setattr(counting, "_FEW", 1 << 30)
    plain = check(test)
    assert isinstance(plain.states, dict) and not isinstance(many.states, dict)
    assert many.state_lines() == plain.state_lines() and many.verdicts == plain.verdicts
    assert pickle.loads(pickle.dumps(many)).states == plain.states
    shares = [replace(x, is_share=True) for x in (many, plain)]
    assert relmodel.Outcome.merged(shares).states == dict.fromkeys(plain.states, 2)


@pytest.mark.parametrize("branches", [0, 8])
def test_a_store_may_give_itself_its_address(branches):
    init = "int *p=&y; int *z=&y; int *y=&y; 0:x1=p; 0:x3=z; 0:x4=c; 1:x1=p; 1:x3=z;"
    threads = [["ld x5,0(x1)", "sd x3,0(x5)"], ["ld x5,0(x3)", "sd x5,0(x1)"]]
    for i in range(branches):
        threads[0] += ["lw x6,0(x4)", f"beq x6,x0,L{i}", "fence rw,rw", f"L{i}:"]
    test = text(families.columns("RISCV t", init, threads, "exists (0:x5=z)"))
    assert counts(check(test, text('include "cos.cat"'))) == (2, 1, 2)
    assert check(test, "rvwmo").observation == "Never"


def test_an_undefined_value_is_reported_where_it_arises():
    dividing = "int r = atomic_load(x);\nint s = 5 / r;\natomic_store(y, s + 1);"
    test = c_test(dividing, "int t = atomic_load(y);", condition="exists (1:t=0)")
    with pytest.raises(InputError, match="5 / 0") as raised:
        check(test)
    assert raised.value.span.line == 5


@pytest.mark.parametrize("other", ["LDR W3,[X2]", "MOV W3,#5"])
@pytest.mark.parametrize("most", [1, 256])
def test_a_count_that_one_way_knows_escapes_the_bound(other, most, monkeypatch):
    monkeypatch.setattr(layout, "_FEW_SKELETONS", most)
    choosing = ["MOV W3,#4", "LDR W0,[X1]", "CBZ W0,L0", other]
    loop = ["L0:", "ADD W4,W4,#1", "SUB W3,W3,#1", "CBNZ W3,L0"]
    init = "y=1; 0:X1=x; 0:X2=y; 1:X1=x; 1:X8=1;"
    test = families.columns(
        "AArch64 t", init, [choosing + loop, ["STR W8,[X1]"]], "exists (0:X4=4)"
    )
    assert counts(check(text(test), settings=Settings(unroll=1))) == (2, 1, 1)


def test_twins_number_free_values_like_any_threads(monkeypatch):
    copy = "int r = atomic_load(x); atomic_store(x, r);"
    test, model = (
        c_test(copy, copy, condition="exists (0:r=1 /\\ 1:r=1)"),
        text('include "cos.cat"'),
    )
    expected = check(test, model).states
    monkeypatch.setattr(strategy, "SMALL", 0)
    assert ("S1", "S2") in expected and check(test, model).states == expected


def test_one_of_many_tries_takes_a_lock():
    counting = f"atomic_store_explicit(y, atomic_load_explicit(y, {RELAXED}) + 1, {RELAXED});"
    section = f"{counting} atomic_store_explicit(x, 0, memory_order_release);"
    tries = (f"atomic_exchange_explicit(x, {i}, memory_order_acquire)" for i in range(1, 11))
    test = c_test(*(f"if (!{x}) {{ {section} }}" for x in tries), condition="exists (y=0)")
    assert check(test, settings=VERDICT).observation == "Never"


@pytest.mark.parametrize(("total", "observation"), [(66, "Always"), (65, "Never")])
def test_different_additions_have_one_sum(total, observation):
    additions = (f"atomic_fetch_add_explicit(x, {i}, {RELAXED});" for i in range(1, 12))
    test = c_test(*additions, condition=f"exists (x={total})")
    assert check(test, settings=VERDICT).observation == observation
