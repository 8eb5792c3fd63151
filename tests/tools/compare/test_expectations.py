import json

import pytest

pytestmark = pytest.mark.usefixtures("here")

HARDWARE = """Test SB Allowed
Histogram (2 states)
12    *>0:EAX=0; 1:EAX=0;
4999  :>1:EAX=0x1; 0:EAX=0;
Ok
Observation SB Sometimes 12 4999
"""


@pytest.fixture
def expecting(cli, here):
    def run(contents, *models, option="expected"):
        (here / "expected").write_bytes(contents.encode())
        return cli("compare", *(f"--model={x}" for x in models), "x86", "--expect", option)

    return run


@pytest.mark.parametrize(
    "kinds",
    [
        "SB Allowed\nMP Forbidden\n",
        '\ufeff# kinds\r\n\r\n  SB\tallow % why\r\nMP  "Forbid"\r\nCoRR ???\r\nother Required',
    ],
)
def test_kinds(expecting, kinds):
    met = expecting(kinds, "tso")
    assert met.status == 0
    assert "2 of 2 expectations met; nothing is expected of 3 results" in met.out
    broken = expecting(kinds, "sc", "pso")
    assert broken.status == 1
    assert "SB under sc: expected Allowed, found Never (expected:" in broken.out
    assert "MP under pso: expected Forbidden, found Sometimes" in broken.out


def test_required_is_more_than_allowed(expecting):
    assert "expected Required, found Sometimes" in expecting("SB Required", "tso").out


def test_for_one_model(expecting):
    assert expecting("SB Allowed", "sc", "tso", option="tso=expected").status == 0
    assert expecting("SB Allowed", "sc", "tso", option="sc=expected").status == 1
    assert expecting("SB Allowed", "sc", "tso.cat", option="tso.cat=expected").status == 0
    assert "the models are sc" in expecting("SB Allowed", "sc", option="cs=expected").err


def test_a_log_gives_states_and_flags(cli, expecting):
    log = cli("run", "-m", "tso", "x86").out
    assert "5 of 5 expectations met" in expecting(log, "tso").out
    assert expecting(log.replace("[x]", "x"), "tso").status == 0
    changed = expecting(log.replace("0:EAX=1; 1:EAX=1;", "0:EAX=7; 1:EAX=1;"), "tso")
    assert "SB under tso: expected, but forbidden: 0:EAX=7; 1:EAX=1;" in changed.out
    flagged = expecting(log.replace("Condition", "Flag data-race\nCondition"), "tso")
    assert "expected flags: data-race; found: none" in flagged.out


def test_hardware_need_not_show_every_state(expecting):
    assert expecting(HARDWARE, "tso").status == 0
    assert expecting(HARDWARE, "sc").status == 1


OLD_HARDWARE = """Test SB Allow
Histogram (2 states)
70:> 0:EAX=1; 1:EAX=0;
3*> 0:EAX=0; 1:EAX=0;
Ok
Test MP Allow
Histogram (1 states)
73:> 1:EAX=0; 1:EBX=0;
No
"""


def test_hardware_logs_need_no_observation_line(cli, expecting):
    assert "2 of 2 expectations met" in expecting(OLD_HARDWARE, "tso").out
    assert expecting(OLD_HARDWARE, "sc").status == 1
    assert cli("compare", "-m", "sc", "x86", "--verdict-only", "--expect", "expected").status == 1


def test_what_the_hardware_never_showed_is_listed(cli, expecting):
    done = expecting(OLD_HARDWARE + "Test gone Allow\nHistogram (1 states)\n1:> x=1;\n", "pso")
    assert done.status == 0
    assert "MP    pso    1 of 4  never seen  1:EAX=0; 1:EBX=1; and 2 more" in done.out
    assert "pso allows 5 states that the hardware never showed, in 2 tests; in 1 it" in done.out
    assert "for want of a test or a verdict: 1 more (gone)" in done.out
    record = json.loads(cli("compare", "x86", "--expect", "expected", "--format", "json").out)
    assert record["unseen"][1]["states"] == ["0:EAX=0; 1:EAX=1;", "0:EAX=1; 1:EAX=1;"]


def test_a_namesake_of_the_test_in_a_log_is_no_error(expecting, here):
    (here / "x86/other.litmus").write_text("X86 SB\n{}\nP0;\nMOV [x],$1;\nexists (x=1)")
    done = expecting(HARDWARE, "tso")
    assert done.status == 0
    assert "1 of 1 expectation met; nothing is expected of 5 results" in done.out


def test_every_run_on_hardware_counts(expecting):
    quiet = "Test SB Allowed\nHistogram (1 states)\n9 :>0:EAX=1; 1:EAX=0;\nNo\n"
    assert expecting(quiet, "sc").status == 0
    assert expecting(quiet + HARDWARE, "sc").status == 1
    assert expecting(HARDWARE + quiet, "sc").status == 1


@pytest.mark.parametrize("other", ["1:EBX=0;", "1:EAX=0; x=1;", ""])
def test_a_log_about_other_registers_is_an_input_error(expecting, other):
    stranger = f"Test SB Allowed\nHistogram (1 states)\n9 :>0:EAX=0; {other}\nNo\n"
    run = expecting(stranger + OLD_HARDWARE[OLD_HARDWARE.index("Test MP") :], "tso")
    assert run.status == 2
    assert "expected:1:1: error: this SB is another test than x86/SB.litmus" in run.err
    assert "1 of 1 expectation met" in run.out
    assert expecting(stranger + HARDWARE, "tso").status == 0


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("SB Alowed", "expected:1:4: error: unknown kind 'Alowed'; did you mean 'Allowed'?"),
        ("SB Allowed\nSB Forbidden", "expected:2:1: error: SB is already Allowed on line 1"),
        ("SB is Allowed", "expected:1:1: error: expected a test's name and its kind"),
        ("", "expected a log, or lines such as"),
        ("other Allowed", "expected expects nothing of any of these tests"),
        ("Test SB Allowed\nStates 4\nx=1;\nOk\n", "expected:4:1: error: expected 4 states"),
        ("Test SB Allowed\nStates 1\nx=1;\n", "the result of SB has no Observation line"),
    ],
)
def test_bad_files(expecting, contents, message):
    run = expecting(contents, "tso")
    assert run.status == 2
    assert message in run.err
