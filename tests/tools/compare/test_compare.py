import csv
import json

import polars as pl
import pytest

from relmodel import check_all, load_model, text
from relmodel.base import files
from relmodel.base.errors import InputError
from relmodel.engine.settings import Settings
from relmodel.tools.compare.comparison import compare

pytestmark = pytest.mark.usefixtures("here")

X86 = files.bundled("litmus") / "x86"
COHERENT = 'include "coherence.cat"\n'
STORES = "acyclic [W];po;[W] | [R];po;[M] | rfe | co | fr as stores\n"
LOADS = "acyclic [W];po;[R] | rfe | co | fr as loads\n"


def blamed(comparison):
    return {(x.test, x.forbidden_by, x.allowed_by, x.axiom) for x in comparison.differences}


def test_rows_are_those_of_separate_runs():
    models = ["sc", "tso", "pso", "coherence"]
    comparison = compare(X86, models)
    for model in models:
        alone = [outcome for (outcome,) in check_all([X86], [load_model(model)])]
        rows = [line.rows[model] for line in comparison.lines]
        assert [(x.test, x.observation, list(x.states), x.positive) for x in rows] == [
            (x.test, x.observation, x.state_lines(), x.verdict.positive) for x in alone
        ]


@pytest.mark.parametrize("verdict_only", [False, True])
def test_ranking_and_axioms(here, verdict_only):
    comparison = compare(here / "x86", ["tso", "sc", "pso"], Settings(verdict_only=verdict_only))
    assert [rank[:6] for rank in comparison.ranking] == [
        ("tso", "weaker", "sc", 5, 1, 0),
        ("tso", "stronger", "pso", 5, 0, 1),
        ("sc", "stronger", "pso", 5, 0, 2),
    ]
    assert blamed(comparison) == {
        ("SB", "sc", "tso", "sc"),
        ("SB", "sc", "pso", "sc"),
        ("MP", "sc", "pso", "sc"),
        ("MP", "tso", "pso", "tso"),
    }
    assert comparison.status == 0


def test_incomparable_and_equal(here):
    models = {
        "a": text(COHERENT + STORES),
        "b": text(COHERENT + LOADS),
        "c": text(COHERENT + LOADS),
    }
    relations = [rank.relation for rank in compare(here / "x86", models).ranking]
    assert relations == ["incomparable", "incomparable", "equal"]


# With no co of its own, the second model has other candidates than the strict one.
@pytest.mark.parametrize("lax", ['include "cos.cat"', "let nothing = po"])
def test_each_of_several_axioms_is_found(here, lax):
    models = {"strict": text(COHERENT + STORES + LOADS, "strict.cat"), "lax": text(lax)}
    tests = [here / "x86" / f"{name}.litmus" for name in ("SB", "MP", "CoRR")]
    found = compare(tests, models).differences
    assert [(x.test, x.axiom, x.states) for x in found] == [
        ("SB", "loads", ("0:EAX=0; 1:EAX=0;",)),
        ("MP", "stores", ("1:EAX=1; 1:EBX=0;",)),
        ("CoRR", "coherence", ("1:EAX=1; 1:EBX=0;",)),
    ]
    assert found[0].axiom_at == "strict.cat:3:1"


def test_on_several_processes(here):
    models = {"strict": text(COHERENT + STORES + LOADS), "lax": "coherence"}
    here_and_there = [compare(here / "x86", models, Settings(jobs=jobs)) for jobs in (1, 2)]
    assert blamed(here_and_there[0]) == blamed(here_and_there[1])
    assert {x.axiom for x in here_and_there[1].differences} == {"stores", "loads"}


def test_an_axiom_that_both_models_have_is_not_blamed(here):
    strict = text(COHERENT + STORES + LOADS)
    assert blamed(compare(here / "x86", {"s": strict, "l": text(COHERENT + STORES)})) == {
        ("SB", "s", "l", "loads"),
        ("SB+mfences", "s", "l", "loads"),
    }


def test_states_can_differ_under_one_verdict(cli, here):
    source = (here / "x86/SB.litmus").read_text().replace("EAX=0", "EAX=1")
    (here / "SB.litmus").write_text(source)
    out = cli("compare", "-m", "sc", "-m", "tso", "SB.litmus").out
    assert "SB    Sometimes (3), fewer by sc  Sometimes (4)" in out
    assert "sc is stronger than tso: tso allows more in 1 test\n" in out


def test_flags_are_differences_but_do_not_rank(here):
    flagged = text(COHERENT + "flag ~empty rfe as talks")
    comparison = compare(here / "x86/MP.litmus", {"a": "coherence", "b": flagged})
    assert comparison.lines[0].differs
    assert (comparison.ranking[0].relation, comparison.ranking[0].flags_differ) == ("equal", 1)


def test_failures_are_rows(cli, here):
    (here / "x86/bad.litmus").write_text("X86 bad\n{ }\n P0 ;\n MOV [x] ;\nexists (x=0)\n")
    (here / "typo.cat").write_text("acyclic pox")
    run = cli("compare", "-m", "sc", "-m", "typo.cat", "x86", "gone.litmus", "--format", "json")
    record = json.loads(run.out)
    assert run.status == 2
    assert run.err.count("typo.cat:1:9") == 1
    assert [row["status"] for row in record["results"]] == ["ok", "error"] * 5 + ["error"] * 4
    assert record["ranking"][0]["relation"] == "unknown"


def test_variants_get_names_that_differ(cli, here):
    for folder in ("old", "new"):
        (here / folder).mkdir()
        (here / folder / "m.cat").write_text(COHERENT)
    models = ["old/m.cat", "new/m.cat", "sc", "sc", "tso --define 'drained = 0'"]
    run = cli("compare", *(f"--model={x}" for x in models), "x86", "x86/SB.litmus", "--format=json")
    record = json.loads(run.out)
    assert record["models"] == [*models[:3], "sc#2", models[4]]
    assert len(record["results"]) == 25


def test_frames(here):
    comparison = compare(here / "x86", ["sc", "tso"])
    results = comparison.results_frame()
    assert results.filter(observation="Sometimes").select("test", "model").rows() == [("SB", "tso")]
    assert comparison.differences_frame()["states"].to_list() == [["0:EAX=0; 1:EAX=0;"]]
    assert comparison.ranking_frame()["relation"].to_list() == ["stronger"]
    assert compare(here / "x86", ["sc"]).differences_frame().schema["states"] == pl.List(pl.String)


def test_names_stay_text_in_csv(cli, here):
    source = (here / "x86/SB.litmus").read_text()
    for i, name in enumerate(["=1+1", "../x", '@a,"b"']):
        (here / f"{i}.litmus").write_text(source.replace("X86 SB", f"X86 {name}"))
    tests = ["0.litmus", "1.litmus", "2.litmus"]
    cli("compare", "-m", "sc", "-m", "tso", *tests, "--csv", "a.csv", "--out", "kept")
    with open("a.csv", newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert [(x["test"], x["states"], x["axioms"]) for x in rows if x["model"] == "sc"] == [
        ("'=1+1", "3", "sc"),
        ("../x", "3", "sc"),
        ('\'@a,"b"', "3", "sc"),
    ]
    assert {path.name for path in here.iterdir()} == {*tests, "a.csv", "kept", "x86"}


def test_an_input_is_not_overwritten(cli, here):
    (here / "kinds.txt").write_text("SB Allowed\n")
    for output in ("x86/SB.litmus", "kinds.txt"):
        before = (here / output).read_text()
        assert cli("compare", "x86", "--expect", "kinds.txt", "--csv", output).status == 2
        assert (here / output).read_text() == before


@pytest.mark.parametrize("lax", ['include "cos.cat"', ""])
@pytest.mark.parametrize(("skip", "axiom"), [([], "ConsCo"), (["ConsCo"], "with-co")])
def test_an_axiom_is_named_where_no_coherence_order_is_left_to_choose(here, lax, skip, axiom):
    strict = load_model(text('include "cos-opt.cat"\nacyclic po-loc | rf | co | fr'), skip=skip)
    comparison = compare(here / "x86/CoRR.litmus", {"strict": strict, "lax": text(lax)})
    assert blamed(comparison) == {("CoRR", "strict", "lax", axiom)}


def test_one_long_name_widens_only_its_own_row(cli, here):
    source = (here / "x86/SB.litmus").read_text()
    (here / "x86/long.litmus").write_text(source.replace("X86 SB", "X86 " + "long" * 50))
    lines = cli("compare", "-m", "sc", "-m", "pso", "x86").out.splitlines()
    assert lines[0].startswith("Test  sc")
    assert lines[3].startswith("long" * 50 + "  Never")


def test_a_result_without_states_is_compared_by_its_verdict():
    test = text(
        "PTX thin-air\n{ x=0; y=0; }\nP0@cta 0, gpu 0 | P1@cta 0, gpu 0;\n"
        "ld.weak r0, x | ld.weak r0, y;\nble r0, 4, L | st.weak x, r0;\nst.weak y, r0 | ;\nL: | ;\n"
        "exists (P0:r0 == 5)"
    )
    assert compare(test, ["sc"], out="out").rows[0].exhaustive
    mixed = compare(test, ["sc", "coherence"], out="out")
    plain = compare(test, ["sc", "coherence"], Settings(verdict_only=True))
    assert (mixed.reused, mixed.ranking[0].relation) == (1, "stronger")
    assert mixed.differences == plain.differences


def test_ranking_an_unknown_model_is_an_error(here):
    with pytest.raises(InputError, match="no model 'pso'; there are: sc, tso"):
        compare(here / "x86/SB.litmus", ["sc", "tso"]).rank("sc", "pso")
