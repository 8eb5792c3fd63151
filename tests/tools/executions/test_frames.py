"""Executions as frames."""

from collections import Counter

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import relmodel
from relmodel import InputError, LimitError, Settings, UnsupportedError, executions, text
from relmodel.base import files, limits
from relmodel.tools.executions import listing
from tests import families

LITMUS = files.bundled("litmus")
SB, MP = (LITMUS / "x86" / f"{name}.litmus" for name in ("SB", "MP"))
FOLDERS = ["aarch64", "bpf", "c", "lisa", "opencl", "ppc", "ptx", "riscv", "vulkan", "x86"]


def c_test(*bodies, condition):
    threads = (f"P{i}(atomic_int *x, atomic_int *y) {{ {x} }}" for i, x in enumerate(bodies))
    return text("\n".join(["C T", "{}", *threads, condition]))


BRANCHES = c_test(
    "if (*x) *y = 1; if (*x) *y = 2;", "*x = 1; int r = *y;", condition="exists (1:r=2)"
)


def assert_counts_as_run(tests, model=None, **narrowing):
    found = executions(tests, model, **narrowing)
    assert not found.failures
    for outcome, test in zip(relmodel.check_many(tests, model), found.tests["test"], strict=True):
        rows = found.candidates.filter("allowed", test=test).rows(named=True)
        if not outcome.exhaustive:
            assert any(row["condition"] for row in rows) == bool(outcome.verdict.positive)
            continue
        states = Counter(tuple(str(row[x]) for x in outcome.labels) for row in rows)
        assert states == {tuple(map(str, state)): n for state, n in outcome.states.items()}
        assert sum(row["condition"] for row in rows) == outcome.verdict.positive
    return found


@pytest.fixture(params=["small", "large"])
def _either_size(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(listing, "_SMALL", 0)


def test_store_buffering():
    found = executions(SB, "sc")
    assert found.events.select("name", "thread", "kind", "location").rows() == [
        ("init.x", None, "W", "x"), ("init.y", None, "W", "y"),
        ("a", 0, "W", "x"), ("b", 0, "R", "y"), ("c", 1, "W", "y"), ("d", 1, "R", "x"),
    ]  # fmt: skip
    (rejected,) = found.candidates.filter(allowed=False).rows(named=True)
    assert [rejected[x] for x in ("sc", "condition", "0:EAX", "1:EAX")] == [False, True, 0, 0]
    fr = found.relation("fr").filter(candidate=rejected["candidate"])
    assert fr.select("src", "dst").rows() == [(3, 4), (5, 2)]
    assert found.relation("R").select("src", "dst").rows() == [(3, 3), (5, 5)] * 4
    assert found.relation("po & rf").schema == fr.schema


@pytest.mark.usefixtures("_either_size")
@pytest.mark.parametrize("folder", FOLDERS)
def test_allowed_candidates_are_what_run_counts(folder):
    assert_counts_as_run(LITMUS / folder, allowed=True)


@pytest.mark.parametrize("folder", ["aarch64", "c", "riscv", "x86"])
def test_frames_join_on_their_ids(folder):
    found = assert_counts_as_run(LITMUS / folder)
    assert not found.events.select("test", "event").is_duplicated().any()
    assert not found.candidates.select("test", "candidate").is_duplicated().any()
    own = found.candidates.join(found.events, on=["test", "skeleton"])
    members = found.relation("_").select("test", "candidate", event="src")
    assert_frame_equal(members, own.select(members.columns), check_row_order=False)
    read = found.values.select("test", "candidate", dst="event", read=pl.coalesce("old", "value"))
    written = found.values.select("test", "candidate", "value", src="event")
    rf = found.relation("rf").join(read, on=["test", "candidate", "dst"])
    rf = rf.join(written, on=["test", "candidate", "src"])
    assert rf.height == found.relation("R").height
    assert rf["read"].equals(rf["value"])


def test_each_path_has_its_own_events():
    found = assert_counts_as_run(BRANCHES, "sc")
    stores = found.events.filter(thread=0, kind="W").group_by("skeleton").len()
    assert found.candidates["skeleton"].n_unique() == 4
    assert sorted(stores["len"]) == [1, 1, 2]


def test_checks_and_flags_have_columns_whatever_their_names():
    model = text(
        'include "cos.cat"\nacyclic po | rf | fr as allowed\n'
        "flag ~empty rfe & (W \\ IW) * R as seen\nempty 0\n"
        "undefined_unless empty fr as seen\nempty 0 as allowed"
    )
    found = executions(SB, model)
    rows = found.candidates
    assert rows["allowed#2"].equals(rows["allowed"]) and rows["allowed"].sum() == 3
    assert (rows["seen"].sum(), rows["seen#2"].sum(), rows["empty@4"].sum()) == (3, 1, 4)


def test_with_multiplies_candidates_and_may_reject_them():
    found = assert_counts_as_run(SB, text("with r from {po, rf}\nempty r & po as other"))
    assert (found.candidates.height, found.candidates["allowed"].sum()) == (8, 4)
    assert found.relation("r & po")["candidate"].n_unique() == 4
    assert not executions(SB, text("with r from {}")).candidates["with-r"].any()


def test_register_events():
    found = assert_counts_as_run(LITMUS / "aarch64/MP.litmus", text("T catdep\nacyclic po"))
    assert found.relation("Rreg").height > 0


def test_an_expression_may_take_sets_apart():
    first = "match W \\ IW with || {} -> {} || one ++ rest -> {one} end"
    found = executions([SB, MP], "sc").relation(first)
    assert found.select("test", "src").unique().sort("test").rows() == [("MP", 2), ("SB", 2)]


@pytest.mark.usefixtures("_either_size")
@pytest.mark.parametrize(("stored", "solutions"), [("r", 1), ("r & 3", 4), ("r + 1", 0)])
def test_a_value_cycle_is_listed_for_each_solution(stored, solutions):
    bodies = f"int r = *x; *y = {stored};", "int r = *y; *x = r;"
    found = assert_counts_as_run(c_test(*bodies, condition="exists (0:r=3)"), "coherence")
    assert found.candidates.height == 3 + solutions
    assert found.values.filter(text="?")["candidate"].n_unique() == solutions
    assert found.relation("rf").height == 2 * found.candidates.height


def test_only_a_rejected_candidate_may_be_undefined():
    test = c_test("*x = 1; int r = *x; int q = 1 / r;", condition="exists (0:q=1)")
    assert set(executions(test, "sc").candidates.select("allowed", "0:q").rows()) == {
        (True, 1), (False, None),
    }  # fmt: skip
    with pytest.raises(InputError, match="undefined"):
        executions(test, text("empty 0"))


def test_addresses_are_text():
    test = text("RISCV T\n{0:a0=x; 0:a1=y;}\nP0;\nsd a1,0(a0);\nld a2,0(a0);\nexists (0:a2=y)")
    found = executions(test, "sc", allowed=True)
    assert found.candidates.select("condition", pl.last()).rows() == [(True, "y")]
    assert found.values.select("value", "text").row(-1) == (None, "y")


def test_loops(monkeypatch):
    spin = c_test("while (atomic_load(x) == 0);", "atomic_store(x, 1);", condition="exists (x=1)")
    assert assert_counts_as_run(spin).tests["cut_loops"].item() == relmodel.check(spin).cut_loops
    monkeypatch.setattr(limits, "LOOP_TURNS", 4)
    endless = c_test("while (atomic_fetch_add(x, 1) < 100);", condition="exists (x=1)")
    with pytest.raises(LimitError, match="-unroll"):
        executions(endless)


def test_narrowing_and_company_keep_ids():
    test = BRANCHES
    whole = executions(test)
    rf = whole.relation("rf")
    for narrowing in ({"allowed": True}, {"condition": True}):
        found = executions(test, **narrowing)
        assert_frame_equal(found.candidates, whole.candidates.filter(**narrowing))
        kept = rf.join(found.candidates, on="candidate", how="semi", maintain_order="left")
        assert_frame_equal(found.relation("rf"), kept)
    crowd = executions([LITMUS / "riscv", test], settings=Settings(memory=2**24))
    assert_frame_equal(crowd.relation("rf").filter(test="T"), rf)


def test_nothing_left_is_empty_frames():
    found = executions(SB, "sc", allowed=True, condition=True)
    assert (found.candidates.height, found.values.height, found.events.height) == (0, 0, 6)
    assert found.relation("fr").columns == ["test", "candidate", "src", "dst"]
    with pytest.raises(InputError, match="unbound name 'rff'"):
        found.relation("rff")


def test_a_large_test_is_narrowed_by_the_solver():
    assert executions(text(families.counter(6)), allowed=True).candidates.height == 720
    assert executions(text(families.store_ring(30)), condition=True).candidates.height == 1


def test_equal_names_and_a_bad_test():
    second = text(SB.read_text().replace("X86 SB", "X86 SB#2"))
    found = executions([SB, text("X86 bad\n{", "bad.litmus"), SB, second], "sc")
    assert found.tests["test"].to_list() == ["SB", "bad.litmus", "SB#2", "SB#2#2"]
    assert [failure.file for failure in found.failures] == ["bad.litmus"]
    assert found.candidates["test"].value_counts()["count"].to_list() == [4, 4, 4]
    with pytest.raises(InputError, match="cannot read"):
        executions("missing.litmus")


@pytest.mark.parametrize(
    ("expression", "column", "message"),
    [
        ("po ; rff", 6, "did you mean 'rf'"),
        ("po | (rf", 9, "expected"),
        ("po rf )", 7, "the end of the expression"),
        ("domain", 1, "found a function"),
        ("po | R", 6, "expected a relation"),
    ],
)
def test_errors_point_into_the_expression(expression, column, message):
    with pytest.raises(InputError, match=message) as caught:
        executions(SB, "sc").relation(expression)
    assert (caught.value.span.source.text, caught.value.span.column) == (expression, column)


def test_a_choice_that_was_not_made_is_refused():
    found = executions(LITMUS / "ptx/MP-proxies.test", text("acyclic po"))
    with pytest.raises(UnsupportedError, match="no check of the model uses"):
        found.relation("co")


def test_the_memory_limit():
    with pytest.raises(LimitError, match="memory limit"):
        executions(text(families.counter(9)))
    with pytest.raises(LimitError, match="stream_executions"):
        executions(text(families.store_ring(14)), settings=Settings(memory=2**21))
    found = executions(text(families.store_ring(8)), settings=Settings(memory=2**21))
    with pytest.raises(LimitError, match="memory limit"):
        found.relation("_ * _")


@pytest.mark.usefixtures("_either_size")
def test_batches_add_up():
    tests = [SB, text(families.writers(3)), "missing.litmus", SB, BRANCHES]
    whole, batches = executions(tests), list(relmodel.stream_executions(tests, size=7))
    assert max(batch.candidates.height for batch in batches) == 7
    for frame in (lambda x: x.relation("fr"), lambda x: x.values, lambda x: x.tests):
        assert_frame_equal(pl.concat(map(frame, batches)), frame(whole))


def test_any_relation_fits_a_batch():
    test, settings = text(families.store_ring(8)), Settings(memory=2**21)
    batches = relmodel.stream_executions(test, settings=settings)
    assert sum(batch.relation("_ * _").height for batch in batches) == 2**8 * 24**2


def test_recorded_runs():
    short = pl.DataFrame({"thread": [0, 1], "kind": ["W", "R"], "location": "x", "value": 1})
    assert executions(short).relation("rf").select("src", "dst").rows() == [(1, 2)]
    long = text(families.buffered_run(300), "run.csv")
    found = executions(long, "tso", allowed=True)
    assert found.relation("rf").height == found.events.filter(kind="R").height
    assert not found.tests["exhaustive"].item()
    assert executions(long, "sc", allowed=True).candidates.is_empty()
