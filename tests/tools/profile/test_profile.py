import json

import pytest

from relmodel import check, load_model, text
from relmodel.tools.profile.profiler import profile
from tests import families

pytestmark = pytest.mark.usefixtures("here")

MODEL = """include "cos.cat"
let com = rf | co | fr
let rec reach = po | com | reach ; (po | com)
let unused = po ; po
acyclic po-loc | com as coherence
irreflexive reach as order
flag ~empty [W \\ IW] ; rfe as talks
"""


def test_counts(here):
    found = profile([here / "x86/SB.litmus", here / "x86/CoRR.litmus"], text(MODEL, "m.cat"))
    assert not found.failures
    assert (found.tests, found.candidates, found.allowed) == (2, 8, 6)
    assert found.checks_frame().select("name", "role", "line", "rejects", "alone").rows() == [
        ("coherence", "axiom", 5, 1, 0),
        ("order", "axiom", 6, 2, 1),
        ("talks", "flag", 7, 6, 5),
    ]
    mine = found.definitions_frame().filter(file="m.cat").sort("line")
    assert mine.select("name", "line").rows() == [("com", 2), ("reach", 3)]
    # SB has 4 rf, 2 co and 2 fr edges, and CoRR has 4, 1 and 2.
    assert mine["rows"][0] == 15
    assert found.phases_frame()["name"].to_list() == [
        "parsing", "compiling", "events", "enumeration", "evaluation",
    ]  # fmt: skip
    assert all(0 <= x.seconds <= x.total_seconds + 1e-12 for x in found.definitions)


@pytest.mark.parametrize("name", ["SB+mfences", "MP", "CoRR"])
def test_alone_is_what_skipping_an_axiom_lets_in(here, name):
    test = here / "x86" / f"{name}.litmus"
    found = profile(test, "tso")
    assert found.allowed == sum(check(test, "tso").states.values())
    for axiom in found.checks:
        without = check(test, load_model("tso", skip=[axiom.name]))
        assert found.allowed + axiom.alone == sum(without.states.values())


def test_a_large_test_is_pruned_and_says_so(cli, here):
    rows = "".join(f" MOV [x],${i} | MOV [x],${i + 5} ;\n" for i in range(5))
    (here / "big.litmus").write_text(f"X86 big\n{{ }}\n P0 | P1 ;\n{rows}exists (x=0)\n")
    out = cli("profile", "big.litmus").out
    assert "252 allowed" in out
    assert "In 1 large test, such as big, the solver dropped candidates" in out


def test_the_rest_runs_after_a_failure(cli):
    run = cli("profile", "-m", "sc", "x86/SB.litmus", "gone.litmus", "--format", "json")
    record = json.loads(run.out)
    assert (run.status, record["tests"], record["allowed"]) == (2, 1, 3)
    assert record["failures"][0]["file"] == "gone.litmus"


def test_a_broken_model(cli, here):
    (here / "typo.cat").write_text("acyclic pox")
    run = cli("profile", "-m", "typo.cat", "x86")
    assert (run.status, run.out, run.err.count("typo.cat:1:9")) == (2, "", 1)


def test_a_parser_is_imported_before_the_clock_starts(monkeypatch):
    peeked = []
    monkeypatch.setattr("relmodel.formats.peek", peeked.append)
    profile("x86/SB.litmus", "sc")
    assert [source.name for source in peeked] == ["x86/SB.litmus"]


def test_axioms_count_a_candidate_that_has_no_coherence_order(here):
    model = text('include "cos-opt.cat"\nacyclic po-loc | rf | co | fr as uniproc\n')
    found = profile(here / "x86/CoRR.litmus", model)
    assert (found.candidates, found.allowed) == (4, 3)
    assert {x.name: x.rejects for x in found.checks} == {"ConsCo": 1, "with-co": 1, "uniproc": 1}


@pytest.mark.parametrize(
    ("address", "message"), [("r8 + 4", "outside the variable"), ("r7 + 0", "used as an address")]
)
def test_a_faulty_test_is_an_error_as_in_run(address, message):
    test = f"BPF t\n{{ int x; 0:r8=x; }}\nP0;\nr1 = *(u32 *)({address});\nexists (0:r1=0)"
    found = profile(text(test))
    assert found.status == 2 and message in found.failures[0].error.message


def test_a_default_model_goes_by_its_name(here):
    assert profile(here / "x86/SB.litmus").model == "tso"


def test_a_long_recorded_run_is_profiled_on_a_witness():
    found = profile(text(families.buffered_run(200), "run.csv"), "tso")
    assert (found.status, found.pruned, bool(found.allowed)) == (0, ["run"], True)


def test_a_test_with_endless_executions_is_refused():
    (failure,) = profile(text(families.writers(14)), "tso").failures
    assert (failure.status, "too many candidates" in failure.error.message) == (3, True)
