"""A thread stops after two retries of a compare-and-swap in a row, which must hide nothing."""

import random
import re

import pytest

import relmodel
from relmodel.formats.ssa.programs.turns import Turns
from tests.tools.verify.c_sources import crowd, needs_clang, program

pytestmark = needs_clang

ONE_TURN = relmodel.Settings(unroll=1)


def swap(new="old + 8", place="&x", strength="strong", order="relaxed"):
    orders = f"memory_order_{order}, memory_order_{order}"
    return f"atomic_compare_exchange_{strength}_explicit({place}, &old, {new}, {orders})"


def loop(before="", after="", **manner):
    """`was` is what the turn expected."""
    turn = f"int was = old; {before}; if ({swap(**manner)}) break; {after};"
    return f"int old = 0, k = 0; for (;;) {{ {turn} }}"


@pytest.mark.parametrize("strength", ["strong", "weak"])
def test_turns_do_not_grow_with_rivals(strength, check):
    adding = loop(new="old + 1", strength=strength)
    assert check(crowd(adding, "assert(x == 4)", 4), settings=ONE_TURN).verdict == "ok"


def test_a_push_may_link_its_node_in_each_turn(check):
    push = "struct node *q = malloc(sizeof *q), *old = top; do q->next = old;"
    push += f"while (!{swap('q', '&top', order='seq_cst')})"
    text = crowd(push, "assert(!top->next->next->next)", 3)
    assert check(text, settings=ONE_TURN).verdict == "ok"


COUNTING = "x = 1; x = 2; x = 3"
#: Each finding needs a thread to go on after two failures in a row.
CASES = {
    "count of tries": ("assertion", f"{loop(after='k++')} assert(k < 3)", COUNTING),
    "count in a variable that no other thread sees": (
        "assertion",
        f"{loop(after='d++')} assert(d < 3)",
        COUNTING,
    ),
    "store that changes nothing unless a value is skipped": (
        "assertion",
        f"{loop(after='d |= old - was > 1')} assert(old != 3 || d)",
        COUNTING,
    ),
    "exit when a value is skipped": (
        "assertion",
        f"{loop(after='if (old - was > 1) return 0')} assert(old != 3)",
        COUNTING,
    ),
    "previous value": (
        "assertion",
        f"{loop(after='k = was')} assert(old != 3 || k != 2)",
        COUNTING,
    ),
    "failure at a value on the way": ("assertion", loop("assert(old != 3)"), COUNTING),
    "race in a turn between others": (
        "race",
        f"{loop('if (old == 1) { int r = d; }')} if (old == 3) ST(y, 1, relaxed)",
        f"{COUNTING}; if (LD(y, relaxed)) d = 1",
    ),
    "hang after the loop": ("hang", f"{loop()} while (old == 3 && !y)", COUNTING),
    "retries of two objects": (
        "assertion",
        f"{loop(place='old & 1 ? &y : &x')} assert(old != 3)",
        "x = 1; y = 3",
    ),
    "value that comes back in an inner loop": (
        "assertion",
        f"for (int i = 0; i < 2; i++) {{ {loop(new='5')} e = e * 8 + old; }} assert(e != 2)",
        "x = 1; x = 0; x = 1; x = 2",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_findings(name, check):
    kind, a, b = CASES[name]
    assert [finding.kind for finding in check(program(a, b), find=kind).findings] == [kind]


def test_a_failure_still_acquires(check):
    reader = f"{loop(order='acquire')} if (old) e = d"
    assert check(program(reader, "d = 1; x = 1; x = 2; x = 3")).verdict == "ok"


def test_a_value_that_comes_back_loses_its_dependency(check):
    """Load buffering needs `old` to come from x, though it equals what was read from y."""
    text = """include "cos.cat"
        acyclic po-loc | rf | co | fr
        acyclic data | rfe | [ACQ] ; po"""
    a = f"int old = e = LD(y, relaxed); while (!{swap('8')}); ST(z, old, relaxed)"
    b = "x = 2; x = 1; d = LD(z, acquire); ST(y, 1, relaxed)"
    source = program(a, b, after="assert(d != 1 || !e)", top="atomic_int z;")
    assert check(source, relmodel.load_model(relmodel.text(text))).verdict == "faulty"


BEFORE = ["", "", "k = LD(y, relaxed)", "if (old == 1) k = 1", "if (old == 2 && y) break"]
AFTER = ["", "", "", "k = old", "k = was", "d |= old - was == 2", "k |= old == 1"]


def random_threads(seed):
    pick = random.Random(seed).choice
    manner = {"strength": pick(["strong", "weak"]), "order": pick(["relaxed", "acquire"])}
    retrying = loop(pick(BEFORE), pick(AFTER), **manner)
    stores = [f"ST(x, {pick([0, 1, 2, 3])}, {pick(['relaxed', 'release'])})" for _ in range(3)]
    stores.insert(pick(range(3)), "ST(y, 1, relaxed)")
    return f"{retrying} e = old + 4 * k + 16 * d + 32 * LD(y, relaxed)", "; ".join(stores)


def outcome_beyond(known, threads, check):
    """Return a final value of `e` that is not among some known ones, if there is one."""
    is_known = " || ".join(f"e == {x}" for x in [-1, *known])
    found = check(program(*threads, after=f"assert({is_known})"), find="assertion")
    assert found.verdict != "inconclusive"
    steps = (step.text for finding in found.findings for step in finding.steps)
    return next((x[1] for text in steps if (x := re.match(r"writes e = (\d+)", text))), None)


@pytest.mark.parametrize("seed", range(6))
def test_no_outcome_is_lost(seed, check, monkeypatch):
    threads, known = random_threads(seed), []
    while outcome := outcome_beyond(known, threads, check):
        known.append(outcome)
    assert known
    monkeypatch.setattr(Turns, "_stop_after_two", lambda *_: None)
    assert outcome_beyond(known, threads, check) is None
