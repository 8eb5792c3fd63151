import json
from html.parser import HTMLParser

import pytest

import relmodel
from relmodel.base import files
from relmodel.base.errors import TimeLimitError
from relmodel.running import api, loading
from relmodel.tools.coverage import noticing, together
from relmodel.tools.coverage.mutants import Change
from relmodel.tools.coverage.results import Status
from tests import families

LITMUS = files.bundled("litmus")
TSO = """"Total store order"
include "cos.cat"
acyclic po-loc | rf | co | fr as coherence
let ppo = ([M] ; po ; [M]) \\ (W * R)
let spare = po | rf
acyclic ppo | fencerel(MFENCE) | addr | rfe | co | fr as order
"""
#: It has choices that mutants change, flags, negations, and both kinds of recursion.
ODD = """"Odd"
let co0 = co0 | [W] ; po-loc ; [W]
include "cos.cat"
let rec reach = po & loc | rf | co | fr | reach ; reach
irreflexive reach
let rec next = po \\ (next ; po) | next
let ordered(r) = [R] ; r ; [M] | [W] ; r ; [W]
acyclic ordered(po) | rfe | co | fr
~empty [W] ; loc ; [M \\ IW]
flag ~empty (next ; [R]) & (ext ; rf) as forwarded
undefined_unless empty [R] ; (fr & ext) ; po ; [F]
"""
#: It takes apart a set whose size differs between tests.
APART = """"Apart"
include "cos.cat"
let rec after s = match s with || {} -> 0 || e ++ rest -> [{e}] ; po | after rest end
acyclic after (range(rfe) & R) | [W] ; po ; [W] | rfe | co | fr
"""
SPIN = """X86 spin
{ }
 P0         | P1          ;
 MOV [x],$1 | L:          ;
 MOV [y],$1 | MOV EAX,[y] ;
            | CMP EAX,$0  ;
            | JE L        ;
            | MOV EBX,[x] ;
exists (1:EBX=0)
"""


def x86(*names):
    return [LITMUS / "x86" / f"{name}.litmus" for name in names]


def results(found):
    return {(x.mutant.definition, x.mutant.text): x for x in found.findings}


def edited(text, mutant):
    """Make the change as a person would, in the text."""
    new = {Change.DROP_CHECK: "show 0", Change.WIDEN: "(_)"}.get(mutant.change, "({})")
    return loading.text(text[: mutant.start.offset] + new + text[mutant.end :], "edited.cat")


def shown(tests, model):
    return [(set(x.states), x.flags) for x in api.check_many(tests, model)]


@pytest.mark.parametrize(
    ("text", "most"),
    [(ODD, noticing.SMALL), (APART, noticing.SMALL), (TSO, 0)],
    ids=["odd", "apart", "large"],
)
def test_a_mutant_is_noticed_just_if_editing_the_text_changes_a_result(text, most, monkeypatch):
    """With no room for candidates, the tests are taken for large ones."""
    monkeypatch.setattr("relmodel.engine.strategy.SMALL", most)
    monkeypatch.setattr(noticing, "SMALL", most)
    tests, model = x86("SB+mfences", "SB+rfis", "MP", "CoWR"), loading.text(text, "mine.cat")
    found = relmodel.coverage(model, tests)
    monkeypatch.undo()
    before = shown(tests, model)
    for finding in found.findings:
        differs = shown(tests, edited(text, finding.mutant)) != before
        assert (finding.status is Status.NOTICED) == differs, finding
    assert {Status.NOTICED, Status.UNNOTICED} <= found.counts.keys()


@pytest.mark.parametrize(
    "test",
    [loading.text(SPIN), loading.text(families.buffered_run(70), "run.csv")],
    ids=["loop", "recorded"],
)
def test_other_kinds_of_test_notice_what_editing_the_text_changes(test):
    tests, model = [test], loading.text(TSO.replace("fencerel(MFENCE) | addr | ", ""))
    before = shown(tests, model)
    for finding in relmodel.coverage(model, tests).findings:
        differs = shown(tests, edited(model.text, finding.mutant)) != before
        assert (finding.status is Status.NOTICED) == differs, finding


@pytest.mark.parametrize("most", [noticing.SMALL, 0], ids=["small", "large"])
def test_a_test_that_is_out_of_time_is_not_run_again_for_each_mutant(most, monkeypatch):
    def out_of_time(_):
        raise TimeLimitError("too slow")

    monkeypatch.setattr("relmodel.engine.strategy.SMALL", most)
    monkeypatch.setattr(noticing, "SMALL", most)
    monkeypatch.setattr(together._Comparison, "run", out_of_time)
    found = relmodel.coverage(loading.text(TSO), x86("SB", "MP"))
    assert (found.status, found.tests) == (3, 2)
    assert found.counts.keys() == {Status.UNDECIDED, Status.UNUSED}
    assert results(found)["order", "ppo"].reason == "SB: too slow"


def test_mutants_have_their_text_and_definition():
    text = '"m"\nlet a = (po | rf)^-1 ; [R] (* why *) | rf & (loc \\ id)\nempty a as none'
    found = relmodel.coverage(loading.text(text), x86("SB"))
    assert found.frame().select("definition", "change", "text").rows() == [
        ("a", "drop arm", "(po | rf)^-1 ; [R]"),
        ("a", "drop arm", "po"),
        ("a", "drop arm", "rf"),
        ("a", "widen", "R"),
        ("a", "drop arm", "rf & (loc \\ id)"),
        ("a", "widen", "rf"),
        ("a", "widen", "loc \\ id"),
        ("a", "keep", "id"),
        ("none", "drop check", "empty a"),
    ]


def test_includes_are_mutated_but_not_the_standard_library():
    names = relmodel.coverage("tso", x86("SB")).frame()["file"].unique()
    assert {name.rpartition("/")[2] for name in names} == {"tso.cat", "coherence.cat", "whole.cat"}


@pytest.mark.parametrize("name", ["fences.cat", "my-fences.cat", "cos-mine.cat", "order.inc"])
def test_an_include_is_not_the_librarys_for_its_name(here, name):
    (here / name).write_text("let order = po | rf")
    (here / "mine.cat").write_text(f'"m"\ninclude "{name}"\nacyclic order')
    assert ("order", "rf") in results(relmodel.coverage("mine.cat", x86("SB")))


def test_the_verdict_of_a_new_test_tells_each_mutant_that_it_fills():
    """Each axiom takes other states from one and the same program."""
    text = '"m"\ninclude "cos.cat"\nirreflexive po ; co ; po^-1 ; rf\nirreflexive rf ; po ; co'
    found = relmodel.coverage(loading.text(text), fill=3, architecture="X86", only=["mfence"])
    new = {test.name: loading.text(test.text) for test in found.new_tests}
    assert found.counts[Status.FILLED] == 2
    for finding in (x for x in found.findings if x.status is Status.FILLED):
        models = loading.text(text), edited(text, finding.mutant)
        assert len({api.check(new[finding.test], x).observation for x in models}) == 2, finding


def test_filling_writes_smallest_tests_and_says_what_has_none():
    model = loading.text(TSO, "mine.cat")
    found = relmodel.coverage(model, x86("SB", "CoWR"), fill=5, only=["mfence"])
    by_place, new = results(found), {test.name: test for test in found.new_tests}
    assert by_place["ppo", "W * R"].status is Status.NOTICED
    assert by_place["spare", "po"].status is Status.UNUSED
    assert by_place["order", "addr"].status is Status.UNTRIED
    assert new[by_place["order", "fencerel(MFENCE)"].test].events == 5
    assert new[by_place["order", "ppo"].test].events == 4
    assert {x.none_up_to for x in found.findings if x.status is Status.REDUNDANT} == {5}
    for finding in (x for x in found.findings if x.status is Status.FILLED):
        test = [loading.text(new[finding.test].text)]
        assert shown(test, edited(TSO, finding.mutant)) != shown(test, model)


def test_a_flag_gets_a_test_that_states_it():
    model = loading.text('"m"\nflag ~empty [W] ; po ; [R] as buffered')
    (test, *_) = relmodel.coverage(model, fill=2, architecture="X86").new_tests
    assert "(* Result: Flag buffered *)" in test.text


def test_what_is_cut_short_is_not_called_redundant():
    settings = relmodel.Settings(timeout=1e-9)
    found = relmodel.coverage(loading.text(TSO), fill=4, architecture="X86", settings=settings)
    assert (found.status, found.counts.keys() & {Status.REDUNDANT, Status.FILLED}) == (3, set())
    assert "time limit" in results(found)["order", "ppo"].reason


def test_a_mutant_without_a_verdict_is_undecided():
    text = '"m"\ninclude "cos.cat"\nacyclic po | rf | co | fr\nempty [R & W] ; unbound'
    found = relmodel.coverage(loading.text(text.replace("R & W", "R & {}")), x86("SB"))
    assert results(found)["empty@4", "{}"].status is Status.UNDECIDED


def test_command_fills_a_suite_from_nothing_and_indexes_it(cli, here):
    (here / "mine.cat").write_text(TSO)
    fill = ["--fill", "suite", "--arch", "X86", "--events", "4", "--only", "mfence"]
    done = cli("coverage", "-m", "mine.cat", *fill, "--minimal", "lists/@few")
    assert (done.status, "redundant up to 4 events" in done.out) == (0, True)
    assert cli("--judge", "-m", "mine.cat", "suite").status == 0
    whole, few = (counts(cli, tests) for tests in ("suite", "lists/@few"))
    assert few == whole


def counts(cli, *arguments):
    return json.loads(cli("coverage", "-m", "mine.cat", *arguments, "--format", "json").out)[
        "counts"
    ]


def test_a_few_tests_notice_as_much_as_all(cli, here):
    (here / "mine.cat").write_text(TSO)
    assert counts(cli, LITMUS / "x86", "--minimal", "few") == counts(cli, "@few")
    assert len((here / "few").read_text().splitlines()) < 10


def test_command_goes_on_past_a_bad_test_and_keeps_other_files(cli, here):
    (here / "bad.litmus").write_text("X86 bad\n{")
    (here / "@all").write_text("mine\n")
    done = cli("coverage", "-m", "tso", "bad.litmus", *x86("SB"))
    assert (done.status, "noticed by SB" in done.out, "bad.litmus:2" in done.err) == (2, True, True)
    assert cli("coverage", "-m", "tso", *x86("SB"), "--minimal", "@all").status == 2
    assert (here / "@all").read_text() == "mine\n"
    assert "--arch" in cli("coverage", "-m", "sc", "--fill", "suite").err
    assert cli("coverage", "-m", "sc", *x86("SB"), "--arch", "X87").status == 2
    assert "give some tests" in cli("coverage", "-m", "sc").err


def test_the_page_has_the_models_text_as_text():
    class Reader(HTMLParser):
        tags, text = (), ""

        def handle_starttag(self, tag, _):
            self.tags += (tag,)

        def handle_data(self, data):
            self.text += data

    model = loading.text(f"{TSO}(* <script>alert(1)</script> *)", '"><script>.cat')
    reader = Reader()
    reader.feed(relmodel.coverage_html(relmodel.coverage(model, x86("SB"))))
    assert "script" not in reader.tags
    assert all(line in reader.text for line in model.text.splitlines())
    assert "drop arm fencerel(MFENCE) unnoticed" in reader.text
    reversing = relmodel.coverage(loading.text(f"{TSO}(* \u202e *)"), x86("SB"))
    assert "(* \\u202e *)" in relmodel.coverage_html(reversing)


def test_tests_of_two_architectures_need_a_model(cli):
    done = cli("coverage", *x86("SB"), LITMUS / "riscv")
    assert (done.status, "for RISCV and X86, so name one model" in done.err) == (2, True)
