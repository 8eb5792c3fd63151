"""What all commands share in printing results and writing files."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import relmodel

pytestmark = pytest.mark.usefixtures("here")

BOTH = ("-m", "sc", "-m", "tso")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compare", *BOTH, "x86", "--csv", "out", "--html", "./out"], "two outputs"),
        (["explain", "x86/SB.litmus", "--dot", "out", "--svg", "out"], "two outputs"),
        (["compare", *BOTH, "x86", "--html", "."], "is a folder"),
        (["compare", *BOTH, "@list.svg", "--csv", "list.svg"], "would overwrite"),
        (["explain", "@list.svg", "--dot", "list.svg"], "would overwrite"),
        (["bench", *BOTH, "@list.svg", "--plot", "list.svg"], "would overwrite"),
    ],
)
def test_an_output_that_would_lose_something_is_refused_first(cli, here, arguments, message):
    (here / "list.svg").write_text("x86/SB.litmus\n")
    done = cli(*arguments)
    assert (done.status, done.out) == (2, "")
    assert message in done.err
    assert (here / "list.svg").read_text() == "x86/SB.litmus\n"


def test_a_picture_gets_its_folder_and_keeps_its_permissions(cli, here):
    arguments, picture = ("explain", "x86/SB.litmus", "--dot", "new/sb.dot"), here / "new/sb.dot"
    assert cli(*arguments).status == 0
    picture.chmod(0o600)
    assert cli(*arguments).status == 0
    assert picture.stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(not os.path.exists("/dev/stdout"), reason="needs /dev/stdout")
def test_an_export_to_redirected_standard_output_is_appended(here):
    (log := here / "log").write_text("earlier\n")
    command = [sys.executable, "-m", "relmodel", "compare", *BOTH, "x86", "--csv", "/dev/stdout"]
    environment = os.environ | {"PYTHONPATH": str(Path(relmodel.__file__).parents[1])}
    with log.open("a") as stream:
        subprocess.run(command, stdout=stream, env=environment, check=True)
    assert log.read_text().startswith("earlier\nTest")
    assert "\nfile,position,test" in log.read_text()


@pytest.mark.parametrize(("command", "good"), [("explain", "x86/SB.litmus"), ("lint", "tso")])
def test_json_has_a_line_for_an_input_that_fails(cli, command, good):
    done = cli(command, "missing", good, "--format", "json")
    failed, passed = map(json.loads, done.out.splitlines())
    assert (done.status, failed["error"]["kind"], "error" in passed) == (2, "error", False)


@pytest.mark.parametrize(
    "command", ["compare x86 -m tso -m tso", "distinguish tso tso --arch X86 --events 1"]
)
def test_an_option_that_was_meant_for_one_of_two_twins(cli, command):
    assert "the same model twice" in cli(*command.split(), "-skipcheck", "tso").err
    assert cli(*command.split()).err == ""


def test_verdicts_alone_claim_nothing_about_states(cli):
    assert "the same verdicts in 1" in cli("compare", *BOTH, "x86/MP.litmus", "--verdict-only").out


def test_one_name_needs_no_list():
    assert list(relmodel.compare("x86/SB.litmus", "tso").models) == ["tso"]
    (finding,) = relmodel.explain("x86/SB.litmus", show="ppo").findings
    assert list(finding.witness.shown) == ["ppo"]
    assert "SB+mfences" in [x.name for x in relmodel.generate("X86", 4, only="mfence")]


@pytest.mark.parametrize(("spelling", "word"), [("RISC-V", "RISCV"), ("C11", "C")])
def test_architectures_go_by_their_everyday_names(spelling, word):
    assert next(relmodel.generate(spelling, 2)).text.split()[0] == word


def test_a_copy_of_the_bundled_models_lints_clean(cli, here):
    cli("examples", ".")
    assert "warning" not in cli("lint", "cat/cos.cat", "cat/fences.cat", "cat/tso.cat").out
    (here / "library.cat").write_text("let a = po\nlet b = rf\n")
    assert [x.code for x in relmodel.lint("library.cat").diagnostics] == ["coherence"]
