"""A loop bound never decides a verdict."""

import json
import random

import pytest

import relmodel
from relmodel import Settings, check, text
from relmodel.base import limits
from tests.families import columns


def c_test(*bodies, condition, header=""):
    parameters = "atomic_int *x, atomic_int *y, atomic_int *z, int *e"
    threads = [f"P{i}({parameters}) {{\n{body}\n}}" for i, body in enumerate(bodies)]
    return text("\n".join(["C loop", header, "{}", *threads, condition]), "loop.litmus")


ENDLESS = c_test(
    "while (!atomic_load(y)) atomic_fetch_add(x, 1);",
    "atomic_store(y, 1);",
    condition="exists (x=5000)",
    header="(* Result: Never *)",
)


@pytest.fixture
def few_turns(monkeypatch):
    monkeypatch.setattr(limits, "LOOP_TURNS", 6)


@pytest.mark.parametrize("turns", [3, 300])
def test_a_counted_loop_runs_to_its_end(turns):
    code = ["again:", "addi x6,x6,3", "addi x5,x5,-1", "bne x5,x0,again", "sw x6,0(x7)"]
    test = text(columns("RISCV t", f"0:x5={turns + 1}; 0:x7=x;", [code], "exists (x=0)"))
    outcome = check(test)
    assert (outcome.states, outcome.cut_loops) == ({(3 * turns + 3,): 1}, False)


def test_an_explicit_bound_counts_every_turn():
    test = c_test("for (int i = 0; i < 4; i++) atomic_fetch_add(x, 1);", condition="exists (x=4)")
    outcome = check(test, settings=Settings(unroll=2))
    assert (outcome.states, outcome.cut_loops, outcome.status) == ({}, True, 0)


@pytest.mark.parametrize("verdict_only", [False, True])
def test_a_loop_that_memory_ends_is_unrolled_far_enough(verdict_only):
    test = c_test("while (atomic_fetch_add(x, 1) < 7);", condition="exists (x=8)")
    outcome = check(test, settings=Settings(verdict_only=verdict_only))
    assert (outcome.observation, outcome.cut_loops) == ("Always", False)


@pytest.mark.parametrize(
    "spin",
    [
        "while (!atomic_load(y));",
        "int r = atomic_load(y); while (r != 1) r = atomic_load(y);",
        "int tries = 0; while (!atomic_load(y)) tries++;",
        "while (atomic_exchange(y, 0) == 0);",
        "while (!atomic_load(y)) atomic_store(z, 1);",
        "*e = 1; while (!atomic_compare_exchange_weak(y, e, 2)) *e = 1;",
    ],
)
def test_turns_that_change_nothing_keep_the_default_bound(spin):
    writer = "atomic_store(x, 1); atomic_store(y, 1);"
    test = c_test(f"{spin} int s = atomic_load(x);", writer, condition="exists (0:s=0)")
    outcome = check(test)
    assert (outcome.observation, outcome.cut_loops) == ("Never", True)
    assert outcome.states == check(test, settings=Settings(unroll=2)).states


def test_a_spin_keeps_its_bound_beside_a_loop_that_needs_more():
    counting = "while (atomic_fetch_add(x, 1) < 4); atomic_store(y, 1);"
    test = c_test(counting, "while (!atomic_load(y));", condition="exists (x=5)")
    assert check(test).states == {(5,): 3}


def test_a_filter_on_what_follows_a_loop_hides_no_turn():
    counting = "while (atomic_fetch_add(x, 1) < 4); atomic_store(y, 1);"
    test = c_test(counting, "int r = atomic_load(y);", condition="filter (1:r=1)\nexists (x=5)")
    assert check(test).observation == "Always"


def test_each_model_has_its_own_bounds():
    test = c_test("while (atomic_fetch_add(x, 1) < 3);", condition="exists (x=4)")
    nothing = relmodel.load_model(text("empty _"))
    ((first, second),) = relmodel.check_all([test], [nothing, relmodel.load_model("sc")])
    assert (first.states, second.states) == ({}, {(4,): 1})


def test_two_loops_that_keep_each_other_going_are_inconclusive(monkeypatch):
    monkeypatch.setattr(limits, "RIVAL_TURNS", 4)
    rivals = (f"while (atomic_exchange(x, {i}) != {i});" for i in (0, 1))
    assert check(c_test(*rivals, condition="exists (x=1)")).observation == "Inconclusive"


def test_one_long_loop_beside_a_short_one_is_conclusive(monkeypatch):
    monkeypatch.setattr(limits, "RIVAL_TURNS", 4)
    loops = "while (atomic_fetch_add(x, 1) < 9);", "while (atomic_fetch_add(y, 1) < 3);"
    assert check(c_test(*loops, condition="exists (x=10 /\\ y=4)")).observation == "Always"


@pytest.mark.usefixtures("few_turns")
def test_an_open_loop_is_inconclusive_everywhere(cli, tmp_path):
    outcome = check(ENDLESS)
    assert (outcome.observation, outcome.verdict.holds) == ("Inconclusive", False)
    assert outcome.open_loop.line == 5
    (path := tmp_path / "loop.litmus").write_text(ENDLESS.text)
    status, out, err = cli("--judge", path)
    assert status == 3 and "Loop No" in out and "Note inconclusive" in out
    assert "loop.litmus:5:" in err and "inconclusive" in err
    record = json.loads(cli("--format", "json", path).out)
    assert record["inconclusive"] and record["conditions"][0]["holds"] is None
    (kinds := tmp_path / "kinds").write_text("loop Forbid\n")
    for command in (["explain"], ["profile"], ["compare", "--expect", kinds], ["--verdict-only"]):
        status, out, err = cli(*command, path)
        assert status == 3 and "inconclusive" in out + err and "Forbidden" not in out
    assert cli("--judge", "-unroll", 2, path).status == 0


@pytest.mark.usefixtures("few_turns")
@pytest.mark.parametrize(
    ("body", "status"),
    [("while (1);", 0), ("while (1) atomic_load(x);", 0), ("while (1) atomic_fetch_add(x, 1);", 3)],
)
def test_a_loop_with_no_way_out(cli, body, status):
    finished = cli(stdin=c_test(body, condition="exists (x=1)").text)
    assert finished.status == status and "States 0" in finished.out
    assert ("Note no allowed execution" in finished.out) == (status == 0)


def random_loops(seed):
    rng = random.Random(seed)

    def step():
        place, value = rng.choice("xy"), rng.randrange(3)
        return rng.choice([
            f"atomic_store({place}, {value});", f"r = atomic_load({place});",
            f"r = atomic_exchange({place}, {value});", "n++;", "n++;", ";",
        ])  # fmt: skip

    def condition():
        place, value = rng.choice("xy"), rng.randrange(3)
        return rng.choice([
            f"atomic_load({place}) == {value}", f"r != {value}", f"n < {value + 2}",
            f"atomic_fetch_add({place}, 1) < {value + 1}", f"atomic_exchange({place}, 1) == 1",
        ])  # fmt: skip

    looping = f"int r = 0; int n = 0; {step()} while ({condition()}) {{ {step()} }} {step()}"
    other = f"int r = 0; int n = 0; {step()} {step()}"
    shown = rng.sample(["0:r", "0:n", "1:r", "x", "y"], 3)
    return c_test(looping, other, condition=f"locations [{'; '.join(shown)};]\nexists (z=1)")


@pytest.mark.usefixtures("few_turns")
def test_a_conclusive_result_has_the_states_of_any_deeper_bound():
    tests = [random_loops(seed) for seed in range(30)]
    found = relmodel.check_many(tests, "sc").outcomes
    closed = [(test, x) for test, x in zip(tests, found, strict=True) if not x.open_loop]
    deeper = relmodel.check_many([test for test, _ in closed], "sc", Settings(unroll=7)).outcomes
    assert 15 < len(closed) < 30
    assert [set(x.states) for _, x in closed] == [set(x.states) for x in deeper]


@pytest.mark.usefixtures("few_turns")
def test_storing_back_what_was_loaded_is_no_idle_turn():
    undoing = "while (!atomic_load(y)) atomic_store(x, atomic_load(x));"
    trying = "".join(f"atomic_store(x, 1); int {r} = atomic_load(x);" for r in "abc")
    condition = "exists (1:a=0 /\\ 1:b=0 /\\ 1:c=0)"
    test = c_test(undoing, trying + "atomic_store(y, 1);", condition=condition)
    assert check(test, "sc", Settings(verdict_only=True)).observation != "Never"
