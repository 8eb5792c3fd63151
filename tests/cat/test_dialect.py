"""Models that expect what Dartagnan predefines."""

import pytest

import relmodel
from relmodel.base import files
from tests import families

LITMUS = files.bundled("litmus")
COHERENT = "acyclic po-loc | rf | co | fr\nempty rmw & (fre ; coe)\n"
#: Release and acquire, which relies on an update being a read and a write.
RELEASE_ACQUIRE = """
let sw = [REL | SC] ; (rf ; rmw)^* ; rf ; [ACQ | SC]
let hb = (po | sw)^+
irreflexive hb ; (rf | co | fr)^*
acyclic po | rf
empty rmw & (fr ; co)
flag ~empty (ext & loc & (W * M)) \\ (A * A) \\ (IW * M | M * IW) \\ hb \\ hb^-1 as racy
"""


def model(text):
    return relmodel.load_model(relmodel.text(text), dialect="dartagnan")


@pytest.mark.parametrize(
    ("test", "order"),
    [
        ("x86/SB+mfences", "po ; [mfence] ; po"),
        ("x86/SB+xchgs", "[A] ; po"),
        ("ppc/SB+syncs", "fencerel(sync)"),
        ("riscv/SB+amos", "[AMO] ; po"),
        ("c/SB+sc", "[SC] ; po"),
    ],
)
def test_names(test, order):
    path = LITMUS / f"{test}.litmus"
    assert relmodel.check(path, model(COHERENT)).observation == "Sometimes"
    ordered = model(f"{COHERENT}acyclic {order} | rfe | co | fr")
    assert relmodel.check(path, ordered).observation == "Never"


def test_an_update_of_c_is_a_read_and_then_a_write():
    flags = "flag ~empty R & W as one\nflag ~empty [R & RMW] ; rmw & po ; [W & RMW] as two"
    assert relmodel.check(LITMUS / "c/CAS.litmus", model(flags)).flags == {"two"}
    outcome = relmodel.check(LITMUS / "c/MP+release-sequence.litmus", model(RELEASE_ACQUIRE))
    assert (outcome.observation, outcome.flags) == ("Never", set())


def test_the_kernels_locks_are_accesses_and_its_critical_sections_are_given():
    macros = relmodel.text("""
        spin_lock(X) { __lock(X); }
        spin_unlock(X) { __unlock(X); }
        rcu_read_lock() { __fence{rcu-lock}; }
        rcu_read_unlock() { __fence{rcu-unlock}; }
    """)
    body = "(spinlock_t *l, int *x) { spin_lock(l); *x = *x + 1; spin_unlock(l); }"
    nested = "{ rcu_read_lock(); rcu_read_lock(); rcu_read_unlock(); rcu_read_unlock(); }"
    test = relmodel.text(f"C t\n{{}}\nP0{body}\nP1{body}\nP2() {nested}\nexists (x=1)")
    rules = """
        acyclic [ACQUIRE] ; po | po ; [RELEASE] | rf | co | fr
        ~empty rcu-rscs & (po ; rcu-rscs ; po)
        empty (rcu-rscs ; rcu-rscs^-1) \\ id
    """
    outcome = relmodel.check(test, model(COHERENT + rules), macros=macros)
    assert outcome.state_lines() == ["[x]=2;"]


def test_bundled_models_keep_their_own_dialect():
    rvwmo = relmodel.load_model("rvwmo", dialect="dartagnan")
    assert relmodel.check(LITMUS / "riscv/SB+amo.rl-amo.aqs.litmus", rvwmo).observation == "Never"


def test_mutexes_are_refused():
    with pytest.raises(relmodel.InputError, match="no-mutexes"):
        relmodel.check(LITMUS / "c/INC+mutex.litmus", model(RELEASE_ACQUIRE))


def test_the_option_is_mentioned_where_co_is_unbound(cli, tmp_path):
    (path := tmp_path / "m.cat").write_text("acyclic po | rf | co | fr")
    test = families.store_ring(2)
    assert "--dialect dartagnan" in cli("-m", path, "-", stdin=test).err
    assert "Never" in cli("--dialect", "dartagnan", "-m", path, "-", stdin=test).out
    assert "Never" in cli("-m", f"{path} --dialect dartagnan", "-", stdin=test).out


def test_lint_knows_that_the_dialect_fills_rmw():
    assert not relmodel.lint(model(COHERENT), architecture="C").diagnostics
