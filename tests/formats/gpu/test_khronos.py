"""The .test files of Khronos' Vulkan-MemoryModel."""

import json
import pickle

import pytest

from relmodel import check, check_many, explain, load_model, load_tests, text
from relmodel.base import files
from relmodel.base.errors import InputError, UnsupportedError

CHAIN = files.bundled("litmus") / "vulkan/MP-chain.test"
ATOM, SEMANTICS = "atom.scopedev.sc0", "scopedev.semsc0"
#: A write and a read that nothing orders.
RACE = "st.sc0 x = 1; NEWTHREAD; ld.sc0 x"
RACE_FREE = "consistent[X] && #dr=0"


def khronos(lines):
    return text("NEWTHREAD 0\n" + lines.replace("; ", "\n") + "\n", "t.test")


def satisfiable(program, predicate, model=None):
    return check(khronos(f"{program}; SATISFIABLE {predicate}"), model).verdict.holds


def test_result_lines(cli):
    done = cli("run", CHAIN)
    assert done.status == 0
    assert [line for line in done.out.splitlines() if line] == [
        "Test MP-chain.1: NOSOLUTION consistent[X] && #dr>0",
        "line 17: UNSAT, outcome not permitted, matches expectation",
        "Test MP-chain.2: SATISFIABLE NOCHAINS consistent[X] && #dr>0",
        "line 18: SAT, outcome permitted, matches expectation",
        "Flag data-race",
    ]


def test_a_quiet_run_shows_only_what_is_broken(cli):
    done = cli("run", "-q", stdin=CHAIN.read_text().replace(" NOCHAINS", ""))
    assert done.status == 1
    assert done.out.splitlines()[1:] == [
        "line 18: UNSAT, outcome not permitted, breaks expectation",
        "",
    ]


def test_json_and_verdict_only(cli):
    done = cli("run", "--format", "json", "--verdict-only", CHAIN)
    conditions = [json.loads(line)["conditions"][0] for line in done.out.splitlines()]
    assert [(x["name"], x["holds"]) for x in conditions] == [("line 17", True), ("line 18", True)]


def test_questions_survive_being_sent_to_a_worker():
    tests = pickle.loads(pickle.dumps(load_tests(CHAIN)))
    assert [x.observation for x in check_many(tests).outcomes] == ["Never", "Always"]


def test_a_file_as_people_type_it():
    typed = CHAIN.read_text().replace(" = ", "=").replace("\n", " // why\n\t").lower()
    results = check_many(text(typed.replace("[x]", "[X]")))
    assert [x.observation for x in results.outcomes] == ["Never", "Always"]


def test_without_expectations_the_states_are_listed():
    assert set(check(khronos(RACE)).states) == {(0,), (1,)}


def test_explain_shows_the_race():
    found = explain(khronos(f"{RACE}; NOSOLUTION {RACE_FREE}"))
    (rejection,) = found.findings[0].rejections
    events = rejection.example.execution.events
    assert {events[i].line for i in rejection.example.member} == {2, 4}
    assert found.vacuity is None


def test_compare(cli):
    done = cli("compare", "-m", "vulkan", "-m", "vulkan -variant nochains", CHAIN)
    assert "2 tests, 2 models: they differ on 1" in done.out


@pytest.mark.parametrize(
    ("predicate", "holds"),
    [
        ("", True),
        ("#dr=2", True),
        ("#dr=1", False),
        ("#dr>=2 and #dr=<2", True),
        ("#dr<2", False),
        ("#dr<0", False),
        ("#dr!=0", True),
        ("!(#(X.dr) > 1)", False),
        ("racefree[X]", False),
        ("not racefree[X] && (some X.dr)", True),
        ("no rf && #fr=1", True),
        ("some rf && #fr=1", False),
    ],
)
def test_predicates(predicate, holds):
    assert satisfiable(RACE, predicate) == holds


def test_only_consistent_brings_in_the_axioms():
    stale = "st.sc0 x = 1; ld.sc0 x = 0"
    assert satisfiable(stale, "#dr=0")
    assert not satisfiable(stale, RACE_FREE)


def test_an_update_counts_once():
    program = f"st.{ATOM}.rel.semsc0 x = 1; NEWTHREAD; rmw.scopedev.sc0 x = 1 2"
    assert satisfiable(program, "consistent[X] && #rs=2 && #rf=1 && #asmo=1 && #fr=0")
    assert satisfiable("st.sc0 x = 1; NEWTHREAD; ld.st.atom.scopewg.sc0 x", "#dr=2")


@pytest.mark.parametrize(
    ("groups", "widest_race"),
    [("", None), ("NEWSG", "sg"), ("NEWWG; NEWSG", "wg"), ("NEWWG", "wg"), ("NEWQF", "qf")],
)
def test_groups(groups, widest_race):
    def races(scope):
        store = f"st.atom.scope{scope}.sc0 x"
        return satisfiable(f"{store} = 1; {groups}; NEWTHREAD; {store} = 2", "#dr>0")

    assert next(filter(races, ["dev", "qf", "wg", "sg"]), None) == widest_race


def test_a_barrier_meets_across_workgroups():
    barrier = f"cbar.acq.rel.{SEMANTICS} 7"
    writer, reader = f"st.av.scopedev.sc0 x = 1; {barrier}", f"{barrier}; ld.vis.scopedev.sc0 x"
    program = f"{writer}; NEWWG; NEWTHREAD; {reader}"
    assert satisfiable(program, RACE_FREE)
    assert not satisfiable(program, RACE_FREE, load_model("vulkan", variants=["dartagnan"]))


def test_ssw_takes_the_numbers_of_newthread():
    program = "NEWTHREAD 5; st.sc0 x = 1; NEWTHREAD; avdevice; visdevice; ld.sc0 x; SSW "
    assert satisfiable(program + "5 6", RACE_FREE)
    assert not satisfiable(program + "6 5", "consistent[X] && #dr=0 && some rf")


def test_sloc_joins_locations_and_not_references():
    program = "st.sc0 x = 1; ld.sc0 y; ld.sc0 z; SLOC x y"
    assert satisfiable(program, "#dr=2")
    assert satisfiable(program + "; SLOC z y", "#dr=4")


@pytest.mark.parametrize(
    ("program", "consistent"),
    [
        # The load names the first store, although the second writes the same number.
        (f"st.{ATOM} x = 1; st.{ATOM} y = 1; ld.{ATOM} y = 1; SLOC x y", True),
        (f"ld.{ATOM} x = 1; st.{ATOM} x = 1; NEWTHREAD; st.{ATOM} y = 1; SLOC x y", False),
        # 0 is the initial value, and not that of a store without one.
        ("st.sc0 x; ld.sc0 x = 0", False),
        ("st.sc0 x = 1; ld.sc0 x = 9", True),
    ],
)
def test_a_value_names_a_store(program, consistent):
    assert satisfiable(program, "consistent[X]") == consistent


def test_other_models():
    assert satisfiable(RACE, RACE_FREE, "sc")
    assert satisfiable(RACE, "#dr=1", text('"m"\nflag ~empty (W \\ IW) * R as racy'))
    with pytest.raises(UnsupportedError, match="named data-race or racy"):
        satisfiable(RACE, RACE_FREE, text('"m"\nflag ~empty W * R as conflict'))
    with pytest.raises(UnsupportedError, match="asks about 'rs'"):
        satisfiable(RACE, "#rs=0", "sc")
    with pytest.raises(InputError, match="knows the variant 'nochains'"):
        satisfiable(RACE, f"NOCHAINS {RACE_FREE}", "sc")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("st.sc0.scopdev x", "did you mean 'scopedev'"),
        ("NEWTHRED", "did you mean 'NEWTHREAD'"),
        ("avdevce", "did you mean 'avdevice'"),
        ("st x = 1", "st needs one of sc0, sc1"),
        ("st.sc0.sc1 x", "both sc0 and sc1"),
        ("st.atom.sc0 x", "atom needs one of scopesg"),
        ("ld.st.sc0 x", "ld.st needs atom"),
        (f"st.{ATOM}.acq.semsc0 x", "acq is only for"),
        (f"st.{ATOM}.rel x", "rel needs one of semsc0"),
        (f"membar.acq.semav.{SEMANTICS}", "semav needs rel"),
        (f"membar.acq.{SEMANTICS} x", "expected no operand"),
        ("ld.sc0.av x", "av needs st"),
        ("st.sc0", "expected a variable"),
        ("st.sc0 x = 1 2", "expected a variable"),
        ("st.sc0 x = one", "expected a number"),
        ("cbar.scopewg", "the barrier's instance"),
        ("cbar.scopewg 1; cbar.scopewg 1", "already passed"),
        ("cbar.scopewg 1; NEWTHREAD; cbar.scopedev 1", "another scope"),
        ("cbar.scopewg 1; cbar.scopewg 2; NEWTHREAD; cbar.scopewg 2; cbar.scopewg 1", "before"),
        ("st.sc0 x; NEWWG; st.sc0 x", "expected NEWTHREAD"),
        ("st.sc0 x; NEWTHREAD 0", "already a thread 0"),
        (f"{RACE}; SSW 1 2", "are 0, 1"),
        (f"{RACE}; SLOC x y", "no instruction accesses 'y'"),
        ("st.sc0 x = 1; st.sc0 x = 1; ld.sc0 x = 1", "line 2 and line 3"),
        ("st.sc0 x = 0; ld.sc0 x = 0", "the initial value and line 2"),
    ],
)
def test_mistakes(lines, message):
    with pytest.raises(InputError, match=message) as raised:
        check(khronos(lines))
    assert raised.value.span.line_text == lines.split("; ")[-1]


@pytest.mark.parametrize(
    "predicate",
    ["!consistent[X]", "#dr=0 || #dr=2", "!(#dr=0 && #rf=0)", "#po=0", "#dr!=2", "#dr=65"],
)
def test_other_alloy_is_refused_and_the_next_line_still_runs(predicate):
    refused, checked = check_many(khronos(f"{RACE}; NOSOLUTION {predicate}; SATISFIABLE #dr>0"))
    assert (type(refused.error), refused.error.span.line) == (UnsupportedError, 5)
    assert checked.verdict.holds
