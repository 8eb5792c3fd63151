"""Inputs that once gave a traceback, hung or ate memory. tests/fuzzing looks for more."""

from pathlib import Path

import pytest

from relmodel.base import limits


def x86(code="MOV [x],$1 | MOV EAX,[x];", init="", final="exists (1:EAX=1)"):
    return f"X86 t\n{{{init}}}\nP0 | P1;\n{code}\n{final}\n"


def c(body):
    return f"C t\n{{}}\nP0(int *x) {{ int r = *x; {body} }}\nexists (0:r=0)\n"


def template(rows, padding=0):
    threads = "d0.b0.t0 { st [x], $0; }\nd0.b0.t1 { ld r0, [x]; }\n"
    return f".global x;{' ' * padding}\n{threads}permit (r0 == 1) as a;\n$$\n" + "1\n" * rows


def chain(line, count):
    return "".join(line.format(i, i + 1) + "\n" for i in range(count))


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Write files, and run the command line beside them and a good test, t.litmus."""
    monkeypatch.chdir(tmp_path)

    def run(files, *arguments):
        for name, text in ({"t.litmus": x86()} | files).items():
            Path(name).write_text(text, encoding="utf-8")
        return cli(*(arguments or files))

    return run


def assert_refused(finished, place, cause):
    assert finished.status == 2
    assert finished.err.startswith(place)
    assert cause in finished.err
    assert len(finished.err) < 3000


TESTS = {
    "long line": (x86(code="a+" * 2**20), "4:1", "a line of more than 1048576"),
    "long word": (x86(final="exists " + "a" * 5000 + "=1"), "5:8", "a word of more than 4000"),
    "long register": (f"LISA t\n{{}}\nP0;\nexists 0:r{'9' * 4400}=1", "4:10", "a word of more"),
    "long quotation": (x86(code=f"MOV {'a+' * 1900},$1|;"), "4:1", " ... "),
    "long instruction": (x86(code=f"MOV {'[' * 10**5}|;"), "4:1", "instruction of more than 4000"),
    "many labels": (x86(code=f"{'a:' * 10**5}|;"), "4:1", "instruction of more than 4000"),
    "casts": (x86(init="x=" + "(int)" * 50_000 + "1"), "2:2", "expected a number or an address"),
    "arrays": (x86(init=chain("int a{}[4096];", 9000)), "4:1", "more than 10000 locations"),
    "filters": (x86(final="filter x=1\n" * 20_000), "1:1", "too long a chain"),
    "squares": (
        "PTX t\n{x=3;}\nP0@cta 0,gpu 0;\nld.weak r0, x;\n"
        + "mul r0, r0, r0;\n" * 60
        + "exists (P0:r0 == 0)",
        "16:1",
        "past 4096 bits",
    ),
    "rows": (template(10_001), "10006:1", "more than 10000 rows"),
    "long rows": (template(100, 2**19), "37:1", "more than 16 MiB of tests"),
    "long cells": ("$0" * 9000 + "\n$$\n" + ("a " * 500 + "\n") * 9, "4:1", "16 MiB of tests"),
}


@pytest.mark.parametrize("name", TESTS)
def test_a_test_is_refused(run, name):
    text, place, cause = TESTS[name]
    assert_refused(run({"t.litmus": text}), f"t.litmus:{place}: ", cause)


def test_a_long_row_of_hashes_in_a_recorded_run(run):
    table = f"thread,kind,location,value\n{'#' * 100_000},W,x,1\n"
    assert_refused(run({"run.csv": table}), "run.csv:2:1: ", "put a space after the #")


MODELS = {
    "postfix operators": ("\nacyclic po" + "?" * 20_000, "2:1", "too long a chain"),
    "deep body": (f"let rec f x = {'~(' * 90}f(x){')' * 90}\nempty f(po)", "2:1", "too long a"),
    "definitions": ("let a = po\n" * 6000, "", "more than 5000 definitions"),
    "tuples": ("let a = po\n" + "let a = (a, a)\n" * 60 + "empty {a}", "14:", "10000 parts"),
    "nested let rec": (f"empty {'let rec a = ' * 40}po{' in a' * 40}", "1:", "calls to unfold"),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_refused(run, monkeypatch, name):
    monkeypatch.setattr(limits, "UNFOLDING_STEPS", 1000)
    text, place, cause = MODELS[name]
    assert_refused(run({"m.cat": text}, "-m", "m.cat", "t.litmus"), f"m.cat:{place}", cause)


@pytest.mark.parametrize(
    ("macros", "cause"),
    [
        (chain("m{0}(X) {{ m{1}(X); m{1}(X); }}", 50) + "m50(X) {}", "too much code"),
        (chain("m{0}(X) m{1}(" + "- " * 180 + "X)", 60) + "m60(X) X", "too long a chain"),
    ],
    ids=["doubling", "deepening"],
)
def test_macros_that_grow(run, macros, cause):
    finished = run({"m.def": macros, "t.litmus": c("m0(r);")}, "-macros", "m.def", "t.litmus")
    assert_refused(finished, "t.litmus:", cause)


def test_configurations_that_double(run):
    files = {f"{i}.cfg": f"conf {i + 1}.cfg\n" * 2 for i in range(40)} | {"40.cfg": ""}
    assert_refused(run(files, "-conf", "0.cfg", "t.litmus"), "", "more than 64 configuration")


@pytest.mark.parametrize(
    ("copies", "depth", "cause"), [(1, 70, "more than 64 deep"), (2, 40, "10000 nested indexes")]
)
def test_indexes_that_nest(run, copies, depth, cause):
    files = {f"@{i}": f"@{i + 1}\n" * copies for i in range(depth)} | {f"@{depth}": ""}
    assert_refused(run(files, "@0"), "@", cause)


@pytest.mark.parametrize(
    ("name", "text", "command"),
    [
        ("t.ll", f"\ndefine amdgpu_kernel void @P0({'[' * 10**5}) {{}}", "run"),
        ("t.s", f"s_nop 0\nv_mov_b32 {'(' * 10**5}", "waits"),
    ],
    ids=["llvm", "listing"],
)
def test_a_long_instruction(run, name, text, command):
    assert_refused(run({name: text}, command, name), f"{name}:2:1", "instruction of more than 4000")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.nir", f"impl main {{\n32 %1 = iadd {',' * 10**5}\n}}"),
        ("t.dxil", f"DXIL MODULE:\nShader body:\n{'extractvalue ' * 10**4}"),
    ],
    ids=["nir", "dxil"],
)
def test_a_long_instruction_of_a_shader(run, name, text):
    finished = run({name: text}, "races", name, "--invocations", "2")
    assert_refused(finished, f"{name}:", "instruction of more than 4000")


def test_a_condition_that_stays_open_over_many_comments(run):
    text = "; exists (\n" + "; (\n" * 20_000 + "define amdgpu_kernel void @P0() {\nret void\n}"
    assert_refused(run({"t.ll": text}), "t.ll:201:", "nested more than 200 deep")


def test_many_labels_on_a_line_of_a_listing(run):
    text = chain("l{}:", 2000).replace("\n", " ") + "s_branch l1999"
    assert run({"t.s": text}, "waits", "t.s", "--mcpu", "gfx900").status == 0


def test_a_long_line_of_kinds(run):
    finished = run(
        {"kinds": "a+" * 10**5 + " b c"}, "compare", "t.litmus", "-msc", "--expect=kinds"
    )
    assert_refused(finished, "kinds:1:1", "expected a test's name and its kind")


def test_a_folder_name_too_long_for_the_system(run):
    finished = run({"c.cfg": f"include {'a' * 300}\nmodel tsoo.cat"}, "-conf", "c.cfg", "t.litmus")
    assert_refused(finished, "c.cfg:2:7", "did you mean 'tso.cat'?")


def test_a_long_gap_in_a_configuration(run):
    files = {"c.cfg": "model sc.cat" + " " * 500_000 + "# strong"}
    assert "Sometimes 1 1" in run(files, "-conf", "c.cfg", "t.litmus").out


@pytest.mark.parametrize("text", [x86(), c("*x = 1;"), template(1)])
def test_no_break_spaces(run, text):
    plain, pasted = (run({"t.litmus": x}) for x in (text, text.replace(" ", "\xa0")))
    assert pasted.status == 0
    assert pasted.out.partition("Time")[0] == plain.out.partition("Time")[0]
