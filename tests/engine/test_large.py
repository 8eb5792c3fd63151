from math import factorial

import pytest

from relmodel import InputError, LimitError, Settings, UnsupportedError, check, executions, text
from relmodel.engine import sieve
from tests import families


def counts(outcome):
    return len(outcome.states), outcome.verdict.positive, outcome.verdict.negative


def test_many_states():
    assert counts(check(text(families.store_ring(12)))) == (4096, 1, 4095)
    assert counts(check(text(families.store_ring(12)), "sc")) == (4095, 0, 4095)


@pytest.mark.parametrize("order", ["po | rf", "po"])
def test_short_cycles_first_leave_the_long_ones_to_be_found(order, monkeypatch):
    axiom = f"acyclic {order} | co | fr ; ({order} | co | fr)+"
    model = text(f'include "cos.cat"\n{axiom}\nflag ~empty rf as reads')
    tests = [text(families.store_ring(10)), text(families.writers(4))]
    expected = [check(test, model).states for test in tests]
    monkeypatch.setattr(sieve, "_WORTH_A_TRIAL", 0)
    monkeypatch.setattr(sieve, "_COSTLY", 0)
    assert [check(test, model).states for test in tests] == expected
    assert len(expected[0]) == 1023


def test_dense_solutions():
    assert counts(check(text(families.writers(7)))) == (57, 0, families.writers_executions(7))


def test_sparse_solutions():
    assert counts(check(text(families.counter(6)))) == (1, factorial(6), 0)


def test_a_static_assertion_does_not_stop_pruning():
    model = text('assert empty F\ninclude "rvwmo.cat"')
    assert counts(check(text(families.counter(6)), model, Settings(timeout=60))) == (1, 720, 0)
    with pytest.raises(InputError, match="assertion"):
        check(text(families.counter(2)), text("assert empty X\nempty _"))


def test_branches_do_not_multiply_paths():
    assert counts(check(text(families.polling(24)))) == (25, 1, 24)


def test_hundreds_of_events():
    assert counts(check(text(families.padded(150)))) == (3, 0, 3)


def test_a_model_with_no_axioms_sees_every_candidate():
    outcome = check(text(families.writers(3)), text('include "cos.cat"'))
    assert sum(outcome.states.values()) == factorial(3) * 4 * 4


@pytest.mark.parametrize(("model", "observation"), [("tso", "Sometimes"), ("sc", "Never")])
def test_verdict_only_does_not_enumerate(model, observation):
    outcome = check(text(families.store_ring(48)), model, Settings(verdict_only=True))
    assert (outcome.observation, outcome.exhaustive) == (observation, False)


def test_the_time_limit_stops_the_solver():
    with pytest.raises(LimitError, match="time limit"):
        check(text(families.adders(14)), settings=Settings(timeout=0.3))


def test_an_order_too_long_to_encode_is_refused():
    test = families.columns("X86 long", "", [["MOV [x],$1"] * 300], "exists (x=1)")
    with pytest.raises(UnsupportedError, match="order of more than 200") as raised:
        check(text(test))
    assert raised.value.span.line == 303


def test_the_memory_limit_is_reported():
    with pytest.raises(LimitError, match="memory"):
        check(text(families.store_ring(14)), settings=Settings(memory=2**20))


def test_the_time_limit_holds_on_one_long_thread():
    code = ["MOV [x],$1", *["MFENCE"] * 5000, "MOV EAX,[x]"]
    test = families.columns("X86 long", "", [code], "exists (0:EAX=0)")
    with pytest.raises(LimitError, match="time limit"):
        check(text(test), settings=Settings(timeout=0.01))


def test_the_memory_limit_holds_on_many_paths():
    body = "if (atomic_load(x)) atomic_store(y, 1);\n" * 16
    threads = f"P0(int *x, int *y) {{ {body} }}\nP1(int *x) {{ atomic_store(x, 1); }}"
    test = text(f"C paths\n{{}}\n{threads}\nexists (y=1)")
    assert counts(check(test, settings=Settings(memory=2**25))) == (2, 16, 1)
    # Rejected candidates are listed path by path.
    with pytest.raises(LimitError, match="memory limit"):
        executions(test, settings=Settings(memory=2**25))
