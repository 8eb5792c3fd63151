"""What lint finds, and what it leaves alone."""

import json
import subprocess
import sys

import pytest

import relmodel
from relmodel import formats
from relmodel.base.errors import TimeLimitError
from relmodel.cat.library import bundled_names
from relmodel.cli import main
from relmodel.tools.lint.findings import lint

SOUND = '"m"\ninclude "cos.cat"\nacyclic po-loc | rf | co | fr as coherence\n'


def found(text, architecture="X86", **options):
    report = lint(relmodel.load_model(relmodel.text(text, "m.cat"), **options), architecture)
    return [(x.severity, x.code, x.span.line_text[x.span.column - 1 :]) for x in report.diagnostics]


@pytest.mark.parametrize("name", bundled_names())
def test_bundled_files_are_clean(name):
    report = lint(name)
    assert report.diagnostics == ()
    assert report.architectures


@pytest.mark.parametrize("architecture", [x.name for x in formats.architectures()])
def test_default_models_are_clean_on_their_architectures(architecture):
    assert lint(relmodel.load_model(), architecture).diagnostics == ()
    assert lint("coherence", architecture).diagnostics == ()


def test_every_mistake_is_reported_once():
    body = "let a = rff | R ; F ; pooo\nlet b = a | [po] | missing(a)\nacyclic b | a | W\n"
    assert found(SOUND + body) == [
        ("error", "unbound", "rff | R ; F ; pooo"),
        ("error", "invalid", "R ; F ; pooo"),
        ("error", "invalid", "F ; pooo"),
        ("error", "unbound", "pooo"),
        ("error", "invalid", "po] | missing(a)"),
        ("error", "unbound", "missing(a)"),
        ("error", "invalid", "W"),
    ]


@pytest.mark.parametrize(
    "body",
    [
        "let f(r) = match r with || {} -> rf || x ++ rest -> typo end\nacyclic f({})",
        "forall w in W do acyclic typo end",
        "procedure p(r) = forall w in W do let s = r empty s | typo end end\ncall p(rf)",
        'if "strong" acyclic typo end',
        'acyclic if variant "strong" then typo else rf',
        "acyclic try nothing-known with typo",
    ],
)
def test_a_typo_is_found_where_no_test_has_reached(body):
    ((severity, code, place),) = found(SOUND + body)
    assert (severity, code, place[:4]) == ("error", "unbound", "typo")


@pytest.mark.parametrize(
    ("body", "code", "place"),
    [
        ("let spare = po", "unused", "spare = po"),
        ("let a = po\nlet a = rf\nacyclic a", "unused", "a = po"),
        ("procedure p(r) = acyclic r end", "unused", "procedure p(r) = acyclic r end"),
        ("let a = po\nlet b = a | rf\nlet a = 0\nacyclic b", "late", "a = 0"),
        ("let fr = 0", "late", "fr = 0"),
        ("let rec r = rf \\ (r ; r)\nacyclic r", "non-monotone", "r = rf \\ (r ; r)"),
        ("acyclic 0 ; rf", "vacuous", "acyclic 0 ; rf"),
        ("acyclic po-loc | addr ; po?", "vacuous", "acyclic po-loc | addr ; po?"),
        ("irreflexive coe ; co*", "vacuous", "irreflexive coe ; co*"),
        ("irreflexive rfe", "vacuous", "irreflexive rfe"),
        ("empty po-loc \\ (po | rf)", "vacuous", "empty po-loc \\ (po | rf)"),
        ("flag ~empty rf \\ rf as x", "vacuous", "flag ~empty rf \\ rf as x"),
        ("acyclic rf | po as coherence", "repeated", "acyclic rf | po as coherence"),
        ("call subseteq(rf, po) as coherence", "repeated", "call subseteq(rf, po) as coherence"),
        ("acyclic rf | 0 ; typo", "unbound", "typo"),
        ("acyclic try rf with typo", "unbound", "typo"),
    ],
)
def test_warnings(body, code, place):
    assert found(SOUND + body) == [("warning", code, place)]


@pytest.mark.parametrize(
    "body",
    [
        "acyclic try unknown with rf",
        "let a = po\nlet a = a | rf\nacyclic a",
        'let a = rf\nif "strong" acyclic a end',
        'let a = if variant "strong" then rf else 0\nacyclic a',
        "let shown = po\nshow shown",
        "let _kept = po",
        "let rec r = rf | (r ; po) \\ loc\nacyclic r",
        "irreflexive po ; rf*",
        "irreflexive po* ; rf+",
        "acyclic (po | rf)* \\ id",
        "irreflexive [R] ; (po | rf)* ; [F]",
        "irreflexive [W] ; rf? ; [R]",
        "empty W \\ IW",
        "empty [W] ; po? ; [F]",
        "empty F",
        "procedure p(r) = acyclic r as inner end\ncall p(rf | po)\ncall p(co | po)",
        'if "a" acyclic rf | po as x else acyclic co | po as x end',
        "flag ~empty rfi as x\nflag ~empty rfe as x",
        "acyclic po | co",
        "acyclic po | po^-1",
        "irreflexive rfe ; fre",
        "empty po \\ po-loc",
        "enum Marks = 'once\ninstructions R[Marks]\nempty Once",
    ],
)
def test_sound_models_are_left_alone(body):
    assert found(SOUND + body) == []


@pytest.mark.parametrize(
    "body",
    [
        "",
        "acyclic po | rf",
        'include "cos.cat"\nacyclic po | rf',
        'include "cos.cat"\nacyclic rf | co | fr\nempty rmw & (fre ; coe)',
    ],
)
def test_a_model_that_never_constrains_coherence(body):
    assert found(f'"m"\n{body}') == [("warning", "coherence", '"m"')]


def messages(body, architecture="X86", **options):
    return [
        x.message for x in lint(relmodel.text(SOUND + body), architecture, **options).diagnostics
    ]


@pytest.mark.parametrize(
    ("body", "effect"),
    [
        ("irreflexive (po | rf)*", "always fails"),
        ("irreflexive (po | rf)* ; (co | fr)?", "always fails"),
        ("irreflexive [W] ; po* ; [M] | rf", "always fails"),
        ("irreflexive po* & loc \\ ext", "always fails"),
        ("let rec r = id | r ; rf\nirreflexive r", "always fails"),
        ("acyclic po?", "always fails"),
        ("acyclic rf | loc", "always fails"),
        ("acyclic W * W", "always fails"),
        ("empty id", "always fails"),
        ("empty M \\ R", "always fails"),
        ("undefined_unless empty rf?", "always fails"),
        ("~empty id", "can never fail"),
        ("flag ~irreflexive rf* as x", "is always raised"),
        ("flag empty W as x", "can never be raised"),
        ("irreflexive [R] ; (po | rf)*", "fails on any event in R"),
        ("acyclic rf | int", "fails on any event in R"),
        ("acyclic [MFENCE] ; po? ; [MFENCE]", "fails on any event in MFENCE"),
        ("empty [Rreg] ; po", "can never fail on X86"),
    ],
)
def test_checks_that_no_execution_changes(body, effect):
    (message,) = messages(body)
    assert f" {effect}:" in message


def test_an_axiom_on_rmw_cannot_fail_where_an_update_is_one_event():
    atomicity = "empty rmw & (fre ; coe) as atom"
    (message,) = messages(atomicity, "C")
    assert "'atom' can never fail on C" in message
    assert "kernel's macros" in message
    assert messages(f"{atomicity}\nempty [CON | LS] ; rf", None) == [message]
    assert messages(atomicity, "C", macros=relmodel.text("")) == []
    assert messages(atomicity, None) == messages(atomicity, "RISCV") == []
    assert len(messages("empty amo & (fre ; coe)", "RISCV")) == 1
    assert messages("let amo = [RMW]\nempty amo & (fr ; co)", "C") == []


def test_a_name_that_a_bundled_file_repeats_is_reported_in_the_model():
    text = '"m"\nacyclic po | rf as atomicity\ninclude "coherence.cat"'
    assert found(text) == [("warning", "repeated", "acyclic po | rf as atomicity")]


def test_the_time_limit_holds_while_unfolding(tmp_path, capsys):
    doubling = "".join(f"let f{i + 1}(r) = f{i}(f{i}(r))\n" for i in range(40))
    (path := tmp_path / "m.cat").write_text(f"{SOUND}let f0(r) = r\n{doubling}acyclic f40(rf)")
    with pytest.raises(TimeLimitError):
        lint(path, timeout=0.05)
    assert main(["lint", str(path), "-timeout", "0.05", "--format", "json"]) == 3
    assert "error" in json.loads(capsys.readouterr().out)


def test_names_depend_on_the_architecture():
    text = SOUND + "acyclic fencerel(MFENCE) | rf"
    assert lint(relmodel.text(text)).architectures == ("X86", "X86_64", "Recorded")
    assert [code for _, code, _ in found(text, "RISCV")] == ["unbound"]
    assert [code for _, code, _ in found(text + " | fencerel(ACQ_REL)", None)] == ["names"]


def test_a_syntax_error_or_a_missing_include_is_the_only_error():
    assert found(SOUND + "let = po") == [("error", "invalid", "= po")]
    text = '"m"\ninclude "coss.cat"\nacyclic po | co'
    assert found(text) == [("error", "invalid", 'include "coss.cat"')]


def test_a_mistake_in_a_recursion_is_not_excused_by_its_empty_first_round():
    assert found(SOUND + "let rec a = rf | a ; W\nacyclic a") == [("error", "invalid", "W")]


def test_a_runaway_recursion_is_one_error():
    body = "procedure rec p(r) = call p(r) call p(r) end\ncall p(po)"
    assert [code for _, code, _ in found('"m"\n' + body)] == ["unsupported"]


def test_options_are_checked_too():
    assert found(SOUND, defines=["fr = fr | typo"]) == [("error", "unbound", "typo")]
    assert [code for _, code, _ in found(SOUND, skip=["coherense"])] == ["invalid"]


def test_the_command_fails_on_errors_only(tmp_path, capsys):
    path = tmp_path / "m.cat"
    path.write_text(SOUND + "let spare = po")
    assert main(["lint", str(path)]) == 0
    assert "m.cat:4:5: warning: 'spare' is never used [unused]" in capsys.readouterr().out
    path.write_text(SOUND + "acyclic po-lok")
    assert main(["lint", str(path), "--arch", "x86", "--format", "json"]) == 2
    (diagnostic,) = json.loads(capsys.readouterr().out)["diagnostics"]
    assert diagnostic["message"] == "unbound name 'po-lok'; did you mean 'po-loc'?"
    assert (diagnostic["line"], diagnostic["column"]) == (4, 9)


def test_lint_needs_no_numpy():
    code = "import sys, relmodel.cli as c; c.main(['lint', 'sc']); exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_a_processors_model_is_judged_for_it_though_recorded_runs_take_it_too():
    text = SOUND + "acyclic fencerel(Fence.rw.rw) | rf\nempty amo & (fre ; coe)"
    assert [code for _, code, _ in found(text, None)] == ["vacuous"]


@pytest.mark.parametrize(
    "body",
    [
        "let some(s) = match s with || {} -> 0 || x ++ rest -> po | rf | co | fr end\n"
        "acyclic some(W)",
        "let com = rf | co | fr\nforall e in W do acyclic po | com end",
        "procedure p(r) = acyclic po | r end\ncall p(0)\nforall e in W do call p(rf | co | fr) end",
    ],
)
def test_nothing_is_concluded_from_a_set_that_was_taken_to_be_empty(body):
    assert found(f'"m"\ninclude "cos.cat"\n{body}') == []
