"""nvlitmus' .test files, and the bundled PTX model."""

import json

import pytest

from relmodel.base import files

EXAMPLES = files.bundled("litmus") / "ptx"
MP = (EXAMPLES / "MP.test").read_text()
PROXIES = EXAMPLES / "MP-proxies.test"


@pytest.fixture
def run(cli, tmp_path):
    def run(text, *flags):
        (tmp_path / "t.test").write_text(text)
        return cli("run", *flags, tmp_path / "t.test")

    return run


def one_thread(code, commands):
    return f".global x;\nd0.b0.t0 {{ {code} }}\n{commands}\n"


def test_bundled_expectations_hold(cli):
    done = cli("run", *EXAMPLES.glob("*.test"))
    assert (done.status, done.err, done.out.count("matches expectation")) == (0, "", 26)


def test_result_lines(run):
    assert run(MP).out.splitlines()[1:4] == [
        "too_early: SAT, outcome permitted, matches expectation",
        "delivered: UNSAT, assertion confirmed, matches expectation",
        "check_data_before_flag: SAT, outcome permitted",
    ]


def test_broken_expectations_show_their_values(run):
    done = run(MP.replace(".gpu", ".cta") + "permit (r1 == 2) as two;")
    assert done.status == 1
    assert "delivered: SAT, assertion violated, breaks expectation\n\tr0=1; r1=0;\n" in done.out
    assert "two: UNSAT, outcome not permitted, breaks expectation" in done.out


@pytest.mark.parametrize("semantics", ["acquire", "acq_rel"])
def test_a_reduction_cannot_acquire(run, semantics):
    done = run(one_thread(f"red.add.{semantics}.gpu [x], 1;", ""))
    assert done.status == 2
    assert f"t.test:2:12: error: red cannot have .{semantics}" in done.err


def test_a_check_never_fails(run):
    done = run(MP + "check (r0 == 1 && r0 == 0) as both;")
    assert done.status == 0
    assert "check_both: UNSAT, outcome not permitted\n" in done.out


def test_vacuous_assertion(run):
    out = run(one_thread("ld r0, [x] == 7;", "assert (r0 == 1) as a;"), "-q").out
    assert "a: UNSAT, assertion vacuous" in out
    assert "matches" not in out


@pytest.mark.parametrize(
    ("code", "condition"),
    [
        ("red.add.relaxed.gpu [x], 2; sured.add.gpu [x], 0; ld r0, [x];", "r0 == 2 || r0 == 0"),
        ("red.add.relaxed.gpu [x], 2; ld r0, [x];", "r0 == 2"),
        ("st [x], 60; atom.add r0, [x], 40; ld r1, [x];", "r1 == 100 && r1 != 36"),
        ("st [x], 3; ld r0, [x]; atom.add.relaxed r1, [x], r0; ld r2, [x];", "r2 == 6"),
        ("ld r0, [x];", "not r0 == 0 || r0 == 0"),
        ("ld r0, [x];", "not (r0 == 1 && (r0 == 0 || r0 == 2))"),
        ("ld r0, [x];", "r0 == 0 || r0 == 1 && r0 == 2"),
        ("ST . Volatile [ x ],-1 ; } d0.b0.t0 { /* again */ ld R01,[x]==-1;", "-1 == r1"),
        ("st [x], 1; fence.proxy.texture.constant; ldc r0, [x];", "r0 == 1"),
    ],
)
def test_assertions_that_hold(run, code, condition):
    assert "assertion confirmed" in run(one_thread(code, f"assert ({condition}) as a;")).out


def test_the_variant_takes_fences_out_of_patterns(cli):
    done = cli("run", "-variant", "nvlitmus", EXAMPLES / "MP-fences.test")
    assert done.status == 1
    assert "r0=1; r1=0;" in done.out


def test_holes_above_nine(run):
    cells = ["1", "2", *"00000000", "5"]
    text = one_thread("st [x], $10; ld r0, [x]; // $11\n", "assert (r0 == 5 && $1 == 2) as a;")
    out = run(f"{text}$$\n# a comment\n\n{'|'.join(cells)} // why\n").out
    assert out.startswith("Test t.1: $1 = 2 | $10 = 5\na: UNSAT, assertion confirmed")


def test_a_cell_can_turn_a_line_off(run):
    text = one_thread("\n$0 st [x], 1;\nld r0, [x];", "assert (r0 == $1) as a;")
    assert run(f"{text}$$\n// | 0\n | 1\n").out.count("confirmed") == 2


def test_rows_go_on_after_a_failure(run):
    text = one_thread("$0 r0, [x];", "assert (r0 == $1) as a;")
    done = run(f"{text}$$\nld | 1\nld | one\nld\nld | 0\n")
    assert (done.out.count("breaks"), done.out.count("matches")) == (1, 1)
    assert "t.test:6:6: error: row 2: expected a register or a number" in done.err
    assert "t.test:7:1: error: row 3: this row has no cell for $1" in done.err


def test_flags_of_nvlitmus(cli, tmp_path):
    assert cli("run", "-q", PROXIES) == (0, "", "")
    assert cli("run", "-s", 3, "-o", tmp_path / "out", PROXIES) == (0, "", "")
    assert (tmp_path / "out").read_text().startswith("Test MP-proxies.4: $0 = fence.proxy")


def test_json_has_the_substitutions(cli):
    second = cli("run", "--format", "json", PROXIES).out.splitlines()[1]
    assert json.loads(second)["notes"]["$1"] == "cta"


def test_without_commands_the_states_are_listed(run):
    assert "States 1\nr0=4;\n" in run(one_thread("st [x], 4; ld r0, [x];", "")).out


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("as delivered", "as too_early", "16:32: error: there is already a command named"),
        ("r1, [x]", "r1, [z]", "12:3: error: 'z' is not declared"),
        ("r1, [x]", "r0, [x]", "12:3: error: r0 is loaded twice"),
        ("[x], 1", "[x], r1", "6:3: error: this thread has not loaded r1"),
        ("st.weak [x], 1", "atom.cas r5, [x], 0, r1", "6:3: error: this thread has not loaded r1"),
        ("|| r1", "|| r7", "16:20: error: no instruction loads r7"),
        ("release.gpu", "release", "7:3: error: this st needs one of .cta, .cluster, .gpu"),
        ("release.gpu", "relese.gpu", "cannot have .relese; did you mean 'release'?"),
        ("st.weak", "st.weak.gpu", "6:3: error: this st cannot have .gpu"),
        ("[x], 1;", "[x], 1", "6:3: error: expected ';'"),
        ("[x], 1;", "[x], 1 == 1;", "only an instruction that loads a register"),
        ("[x], 1;", "[x], $0;", "6:16: error: $0 needs a table"),
        ("st.weak [x], 1", "bar.sync 0", "6:3: unsupported: a .test file has only"),
        (".global x", ".global x physically aliases x", "'x' is an alias of itself"),
        (".global x", ".global flag", "3:9: error: 'flag' is declared twice"),
        (".global x", ".texref x", "2:10: error: expected 'virtually'"),
        ("d0.b1.t0", "d0.b1", "10:1: error: expected a thread such as d0.b0.t0"),
    ],
)
def test_mistakes(run, old, new, message):
    done = run(MP.replace(old, new))
    assert done.status == 2
    assert message in done.err


def test_standard_input(cli):
    done = cli("run", "-variant", "nvlitmus", stdin=PROXIES.read_text())
    assert (done.status, done.err, done.out.count("matches expectation")) == (0, "", 5)
