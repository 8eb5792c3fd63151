"""What lint finds, and what it leaves alone."""

import json
import subprocess
import sys

import pytest

import relmodel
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
        "acyclic po?",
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


def test_names_depend_on_the_architecture():
    text = SOUND + "acyclic fencerel(MFENCE) | rf"
    assert lint(relmodel.text(text)).architectures == ("X86", "X86_64")
    assert [code for _, code, _ in found(text, "RISCV")] == ["unbound"]
    assert [code for _, code, _ in found(text + " | fencerel(LWSYNC)", None)] == ["names"]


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
