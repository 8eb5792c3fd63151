"""What explain says, as data, as text and as a picture."""

import json
import pickle
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import pytest

import relmodel
from relmodel.base import files
from relmodel.base.errors import InputError
from relmodel.cli import main
from relmodel.tools.explain.findings import explain
from relmodel.tools.explain.report import explanation_record
from relmodel.tools.explain.report import explanation_text as text

X86 = files.bundled("litmus") / "x86"
needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def bundled(name):
    return str(X86 / f"{name}.litmus")


def model(body):
    return relmodel.text(f'"m"\n{body}\n', "m.cat")


def with_condition(name, condition):
    before = files.read(bundled(name)).text.partition("exists")[0]
    return relmodel.text(before + condition, f"{name}.litmus")


def cycle(explanation):
    example = explanation.findings[0].rejections[0].example
    events = example.execution.events
    return [(events[edge.ends[0]].action, edge.relation) for edge in example.cycle]


def test_a_forbidden_outcome_has_its_axiom_and_cycle():
    explanation = explain(bundled("MP"))
    assert explanation.axioms == ["tso"]
    assert cycle(explanation) == [
        ("W x=1", "ppo"), ("W y=1", "rfe"), ("R y=1", "ppo"), ("R x=0", "fr"),
    ]  # fmt: skip


def test_edges_unfold_with_their_lines():
    body = 'include "cos.cat"\nlet fenced = po ; [F] ; po\nlet hb = (fenced | fr)+\nirreflexive hb'
    lines = [
        " ".join(x.split()) for x in text(explain(bundled("SB+mfences"), model(body))).split("\n")
    ]
    assert "Axiom irreflexive@5 rejects it, and no other axiom does:" in lines
    assert "Cycle: a -fenced-> c -fr-> d -fenced-> f -fr-> a" in lines
    at = lines.index("a -hb-> a m.cat:4")
    assert lines[at + 1 : at + 3] == ["a -fenced-> c m.cat:3", "a -po-> b, b in F, b -po-> c"]


def test_candidates_are_grouped_by_the_first_axiom_that_they_fail():
    (finding,) = explain(bundled("INC+locks")).findings
    groups = [(x.example.axiom.name, x.count, x.alone, x.also) for x in finding.rejections]
    assert groups == [("atomicity", 2, 2, ()), ("coherence", 2, 0, ("atomicity",))]
    assert finding.complete


def test_an_allowed_outcome_has_a_witness():
    (finding,) = explain(bundled("SB"), show=["ppo", "R"]).findings
    events = finding.witness.events
    assert finding.witness.state == (("0:EAX", "0"), ("1:EAX", "0"))
    assert [events[write].name for write, _ in finding.witness.rf] == ["init.x", "init.y"]
    assert [events[a].instruction for a, _ in finding.witness.shown["R"]] == [
        "MOV EAX,[y]", "MOV EAX,[x]",
    ]  # fmt: skip
    assert finding.witness.shown["ppo"] == ()


@pytest.mark.parametrize(
    ("state", "allowed"),
    [((0, 0), False), ((0, 1), True), ("0:EAX=0; 1:EAX=0;", False), ("0:eax = 0", True)],
)
def test_a_state_can_be_asked_about(state, allowed):
    assert explain(bundled("SB"), "sc", state=state).findings[0].allowed == allowed


@pytest.mark.parametrize(
    ("state", "message"),
    [((0,), "has 2 values"), ("0:EBX=1", "did you mean '0:EAX'"), ("0:EAX", "and its value")],
)
def test_a_bad_state_is_an_error(state, message):
    with pytest.raises(InputError, match=message):
        explain(bundled("SB"), state=state)


def test_forall_is_explained_by_what_would_break_it():
    test = with_condition("SB", "forall (0:EAX=1 \\/ 1:EAX=1)")
    assert explain(test, "sc").axioms == ["sc"]
    assert explain(test, "tso").findings[0].witness.state == (("0:EAX", "0"), ("1:EAX", "0"))


def test_an_outcome_that_no_candidate_reaches_says_which_part():
    explanation = explain(with_condition("SB", "exists (0:EAX=0 /\\ 1:EAX=7 /\\ x=2)"))
    assert explanation.findings[0].unreachable == ("1:EAX=7", "[x]=2")
    assert "None ends with 1:EAX=7 or with [x]=2." in text(explanation)


def test_an_outcome_that_the_architecture_rules_out_says_so():
    body = "P0@wg 0, dev 0 (global atomic_int* x) { atomic_store(x, 1); atomic_store(x, 2); }"
    test = relmodel.text(f"OpenCL CoWW\n{{ [x]=0; }}\n{body}\nexists (x=1)")
    explanation = explain(test, model("acyclic co | rf"))
    assert explanation.findings[0].built_in
    assert "the architecture builds into" in text(explanation)


def test_each_row_of_a_template_is_explained_inside_its_scopes():
    rows = relmodel.load_tests(files.bundled("litmus") / "ptx" / "MP-proxies.test")
    device, block = (explain(row) for row in rows[:2])
    assert (device.axioms, block.axioms) == (["causality"], [])
    writer, reader = block.findings[0].witness.threads
    assert writer.scopes[0] == reader.scopes[0]
    assert writer.scopes[-1] != reader.scopes[-1]


def test_a_with_that_has_no_order_to_choose_shows_the_cycle_in_its_base():
    body = 'include "cos.cat"\nwith S from linearisations(M, po | fr)'
    explanation = explain(bundled("SB"), model(body))
    assert explanation.axioms == ["with-S"]
    assert [relation for _, relation in cycle(explanation)] == ["po", "fr", "po", "fr"]
    assert "The order would have to contain this cycle" in text(explanation)


def test_a_check_in_a_procedure_goes_by_the_name_of_its_call():
    body = 'include "cos.cat"\ncall subseteq(fr, int) as local-reads'
    assert explain(bundled("SB"), model(body)).axioms == ["local-reads"]


def test_a_flag_has_its_pair():
    body = "let race = (W \\ IW) * R & loc & ext \\ rf\nflag ~empty race as racy"
    (flag,) = explain(bundled("MP"), model(body)).flags
    first, second = (flag.execution.events[event] for event in flag.member)
    assert (flag.axiom.name, first.thread, second.thread) == ("racy", 0, 1)
    assert (first.action[2:], second.action[2:]) in [("x=1", "x=0"), ("y=1", "y=0")]


def test_a_large_test_is_sampled():
    stores = "".join(f" MOV [x],${i} | MOV [x],${i + 10} ;\n" for i in range(1, 8))
    test = f"X86 big\n{{}}\n P0 | P1 ;\n{stores} MOV EAX,[x] | MOV EAX,[x] ;\nexists (0:EAX=1)"
    explanation = explain(relmodel.text(test))
    assert explanation.axioms == ["coherence"]
    assert not explanation.findings[0].complete
    assert "sample" in text(explanation)


def test_it_is_plain_data():
    explanation = explain(bundled("MP"))
    assert pickle.loads(pickle.dumps(explanation)) == explanation
    data = json.loads(json.dumps(explanation_record(explanation)))
    assert (data["axioms"], data["findings"][0]["allowed"]) == (["tso"], False)


def drawn_text(explanation):
    root = ElementTree.fromstring(relmodel.explanation_svg(explanation))
    return {x.text: (float(x.get("x")), float(x.get("y"))) for x in root.iter() if "text" in x.tag}


@needs_dot
def test_the_picture_has_threads_as_columns_inside_their_scopes():
    (test,) = relmodel.load_tests(bundled("WRC"))
    threads = [x._replace(scopes=(("cta", i % 2),)) for i, x in enumerate(test.threads)]
    places = drawn_text(explain(replace(test, threads=threads)))
    assert places["P0"][0] < places["cta 0"][0] < places["P2"][0] < places["P1"][0]
    assert places["cta 1"][1] < places["P1"][1]
    assert {"rfe", "ppo", "fr"} <= places.keys()


@needs_dot
def test_users_text_stays_text_in_the_picture():
    (test,) = relmodel.load_tests(bundled("MP"))
    name = '<b>"&amp;\\N</b>'
    assert f"{name} under tso" in drawn_text(explain(replace(test, name=name)))


def test_the_command(tmp_path, capsys):
    picture = tmp_path / "mp.dot"
    assert main(["explain", bundled("MP"), "--dot", str(picture), "--show", "ppo"]) == 0
    assert "Axiom tso rejects it" in capsys.readouterr().out
    assert picture.read_text().startswith("digraph")
    assert main(["explain", bundled("MP"), "--define", "ppo = 0", "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out)["findings"][0]["allowed"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--show", "pppo"], "did you mean 'ppo'"),
        (["--row", "2"], "numbered 1 to 1"),
        ([bundled("SB"), "--dot", "both.dot"], "a picture is of one test"),
        (["--dot", "mp.dot", "--picture", "2"], "no picture 2"),
        (["--svg", "other.litmus"], "would overwrite"),
    ],
)
def test_the_command_refuses(arguments, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["explain", bundled("MP"), *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("value", "axioms"), [(0, ["tso"]), (7, [])])
def test_a_filter_that_nothing_passes_is_explained(value, axioms):
    condition = f"filter (1:EAX=1 /\\ 1:EBX={value})\nexists (x=1)"
    explanation = explain(with_condition("MP", condition))
    assert [x.example.axiom.name for x in explanation.vacuity.rejections] == axioms
    assert explanation.findings[0].unreachable == ()
    assert "vacuous" in text(explanation)


def test_a_filter_that_something_passes_goes_unmentioned():
    explanation = explain(with_condition("MP", "filter (1:EAX=1)\nexists (1:EBX=0)"))
    assert (explanation.axioms, explanation.vacuity) == (["tso"], None)


def test_an_assertion_that_holds_for_want_of_executions_is_called_vacuous():
    test = ".global x;\nd0.b0.t0 { ld r0, [x] == 1; }\nassert (r0 == 5) as five;\n"
    assert "vacuous" in text(explain(relmodel.text(test, "t.test")))


@pytest.mark.parametrize("state", ["", " ; "])
def test_an_empty_state_is_refused(cli, here, state):
    done = cli("explain", here / "x86/SB.litmus", "--state", state)
    assert (done.status, "the state is empty" in done.err) == (2, True)
