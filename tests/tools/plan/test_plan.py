"""`relmodel plan`, with clingo as an oracle that shares no evaluator with ours."""

import random
import re

import pytest

import relmodel
from relmodel import text
from relmodel.base import files
from relmodel.engine.equations import UnlistedError
from relmodel.tools.plan import cases, circular, values
from tests import random_inputs
from tests.tools.plan.solving import answer_sets, arguments, assert_agrees

LITMUS = files.bundled("litmus")
SB = LITMUS / "x86" / "SB.litmus"


def riscv(first, second, final, types=""):
    """Each thread is its instructions, separated by semicolons. x1 points to x, and x2 to y."""
    columns = first.split(";"), second.split(";")
    height = max(map(len, columns))
    rows = zip(*([*x, *[""] * (height - len(x))] for x in columns), strict=True)
    code = "".join(f"{a} | {b} ;\n" for a, b in rows)
    return text(f"RISCV t\n{{ {types} 0:x1=x; 0:x2=y; 1:x1=x; 1:x2=y; }}\nP0 | P1 ;\n{code}{final}")


def cat(body):
    return relmodel.load_model(text(f'include "cos.cat"\n{body}', "m.cat"))


@pytest.mark.parametrize("folder", sorted(x for x in LITMUS.iterdir()), ids=lambda x: x.name)
def test_bundled_tests_under_their_default_models(folder):
    model, paths = relmodel.load_model(), sorted(x for x in folder.rglob("*") if x.is_file())
    # The rest need a model of their own.
    runnable = [x for x in paths if not relmodel.check_many(x, model).failures]
    if not runnable:
        pytest.skip("no test runs under a default model")
    rng = random.Random(1)
    for path in rng.sample(runnable, min(8, len(runnable))):
        assert_agrees(rng.choice(relmodel.load_tests(path)), model)


def test_random_models_and_tests():
    with_executions = 0
    for seed in range(80):
        source = random_inputs.model(seed)
        try:
            model = relmodel.load_model(text(source))
            with_executions += bool(assert_agrees(text(random_inputs.litmus(seed)), model))
        except UnlistedError:
            continue  # a value cycle with too many states to compare
        except relmodel.UnsupportedError as error:
            assert re.fullmatch(r"let rec (\w+) = \1 \|.*", error.span.line_text)
    assert with_executions > 50


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("irreflexive (po | rf | fr) \\ (po | rf | fr)+", 4),
        ("empty id \\ (id \\ (po | rf | fr)+)", 3),
        ("let rec a = po | b ; po and b = a ; fr\nempty po \\ a\nirreflexive b", 3),
        ("let rec a = po | (let rec b = a | b ; fr ; a in b)\nirreflexive a ; fr", 3),
        # Two recursions have variables that look alike.
        ("let rec a = po | a ; fr ; a\nlet rec b = rf | b ; fr ; b\nirreflexive (a | b) ; fr", 3),
        ("let rec a = po \\ (a ; a)\nacyclic a | fr", 3),
        ("~acyclic po | fr", 1),
        ("with a from {po, po | rf, po & int}\nacyclic a | fr", 6),
        ("with a from linearisations(R, 0)\nacyclic a | po | fr", 4),
        ("acyclic (po ; fr ; po ; fr ; po ; fr ; po ; fr)", 3),
        ("empty different-values(fr)", 1),
        ("flag empty fr as none\nundefined_unless acyclic po | fr", 4),
    ],
)
def test_negation_recursion_and_choices(body, count):
    assert assert_agrees(SB, cat(body)) == count


@pytest.mark.parametrize("body", ["rf \\ (hb ; po)", "rf | po & ~(po \\ hb)"])
def test_recursion_through_negation_is_refused_by_name(body):
    with pytest.raises(relmodel.UnsupportedError, match="'hb' is recursive") as caught:
        relmodel.plan(cat(f"let rec hb = {body}\nacyclic hb"), "X86")
    assert str(caught.value.span) == "m.cat:2:9"


def test_a_model_is_unfolded_for_each_skeleton():
    model = cat("forall f in F do\nempty ([{f}] ; po ; rf^-1) \\ (_ * IW)\nend")
    test = riscv(
        "lw x5,0(x1);beq x5,x0,L;fence rw,rw;L:;lw x6,0(x2)",
        "li x5,1;sw x5,0(x1);sw x5,0(x2)",
        "exists (0:x5=1 /\\ 0:x6=1)",
    )
    assert assert_agrees(test, model) == 3
    assert "unfolding(1)" in relmodel.plan(model, facts=test)
    assert re.search(r"^error\(.*\) :- f\(X\)", relmodel.plan(model, "RISCV"), re.MULTILINE)


def test_wide_values_and_sums_of_many_reads():
    test = riscv(
        "ld x5,0(x1);ld x6,0(x2);ld x7,0(x1);add x8,x5,x6;mul x8,x8,x7",
        "li x5,1;slli x5,x5,31;sd x5,0(x1);sd x5,0(x2)",
        "filter (0:x5=0 \\/ 0:x6=0 \\/ 0:x7=0 \\/ 0:x8=0)\nexists (0:x8=0)",
        "int64_t x; int64_t y; " + " ".join(f"int64_t 0:x{i};" for i in range(5, 9)),
    )
    assert assert_agrees(test, cat("")) == 7
    assert f'final("0:x8","{2**62}")' in relmodel.plan(cat(""), facts=test)


COPIES = riscv("lw x5,0(x1);sw x5,0(x2)", "lw x5,0(x2);sw x5,0(x1)", "exists (0:x5=1)")


def test_values_that_depend_on_themselves(monkeypatch):
    assert assert_agrees(COPIES, cat("")) == 4
    adding = riscv(
        "lw x5,0(x1);addi x5,x5,1;sw x5,0(x2)", "lw x5,0(x2);sw x5,0(x1)", "exists (x=1)"
    )
    assert assert_agrees(adding, cat("")) == 3
    monkeypatch.setattr(circular, "MOST_CANDIDATES", 0)
    assert assert_agrees(COPIES, "sc") == 3
    found = answer_sets(relmodel.plan(cat(""), facts=COPIES))
    assert sum(bool(arguments(atoms, "error")) for atoms in found) == 1


@pytest.mark.parametrize(
    ("code", "model"), [("lw x5,0(x1);lw x6,0(x5)", ""), ("lw x5,0(x1)", "assert empty rf as a")]
)
def test_what_run_refuses_is_an_error_atom(code, model):
    test = riscv(code, "lw x5,0(x2)", "exists (0:x5=0)")
    assert relmodel.check_many(test, cat(model)).failures
    (atoms,) = answer_sets(relmodel.plan(cat(model), facts=test))
    assert arguments(atoms, "error")


def test_loops_go_as_far_as_in_run():
    test = riscv(
        "li x6,5;L:;lw x5,0(x1);addi x7,x7,1;sw x7,0(x2);bne x7,x6,L",
        "li x5,1;sw x5,0(x1)",
        "exists (0:x5=1)",
    )
    assert assert_agrees(test, "sc") == 6
    assert assert_agrees(test, "sc", relmodel.Settings(unroll=4)) == 6
    assert assert_agrees(test, "sc", relmodel.Settings(unroll=1)) == 0


def test_an_endless_loop_is_inconclusive(cli):
    test = riscv("L:;addi x7,x7,1;sw x7,0(x2);lw x5,0(x1);beq x5,x0,L", "nop", "exists (y=1)")
    done = cli("plan", "--facts", "-", stdin=test.text)
    assert (done.status, done.out) == (3, "")
    assert "inconclusive" in done.err


def test_users_text_stays_text():
    hostile = '*% "\\\n:- event(X).\r%*'
    body = "let Not = po\nlet event = rf\nlet Rf = fr | co\nacyclic Not | event | Rf as final"
    model = relmodel.load_model(text(f'include "cos.cat"\n{body}', hostile), label=hostile)
    (test,) = relmodel.load_tests(SB)
    test.name = hostile
    test.observed = [
        x._replace(label=f'{i}"). :- event(X). %\\') for i, x in enumerate(test.observed)
    ]
    assert assert_agrees(test, model) == 3


def test_rules_have_the_model_s_names_and_lines():
    model = cat("let com = rf | co | fr\nlet my-hb = (po | com)+\nflag ~empty my-hb & loc as odd")
    lines = relmodel.plan(model, "X86").split("\n")
    assert "com(X,Y) :- fr(X,Y).  % m.cat:2" in lines
    assert "my_hb_1(X,Y) :- com(X,Y).  % m.cat:3" in lines
    assert 'flag("odd") :- my_hb(X,Y), loc(X,Y).  % m.cat:4' in lines
    assert all(re.search(r"% (\S+:\d+|predefined)$", x) for x in lines if ":-" in x)


@pytest.mark.parametrize(("module", "limit"), [(cases, "MOST_PAIRS"), (values, "MOST_ROWS")])
def test_a_limit_prints_no_program(monkeypatch, cli, module, limit):
    monkeypatch.setattr(module, limit, 3)
    assert cli("plan", "--facts", SB)[:2] == (3, "")


def test_the_command(cli):
    assert len(answer_sets(cli("plan", "sc", "--facts", SB).out)) == 3
    assert len(answer_sets(cli("plan", "--facts", "-", stdin=SB.read_text()).out)) == 4
    assert "tso_plus" not in cli("plan", "tso", "-skipcheck", "tso", "--arch", "x86").out
    template = LITMUS / "ptx" / "MP-proxies.test"
    assert "The test MP-proxies.3" in cli("plan", "--facts", template, "--row", 3).out
    for options, message in [
        (["tso"], "--arch"),
        (["tso", "--arch", "X68"], "unknown architecture"),
        (["--arch", "ARM", "--facts", SB], "is for X86, not ARM"),
        (["--facts", template], "--row"),
        (["--facts", template, "--row", 0], "--row"),
    ]:
        done = cli("plan", *options)
        assert (done.status, done.out) == (2, "")
        assert message in done.err
