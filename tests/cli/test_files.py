"""No output replaces an input, and none gives way to a run without results."""

import json
import os
import sys
from pathlib import Path

import pytest

from relmodel.base import files
from relmodel.cli import main
from relmodel.running import runner, units

pytestmark = pytest.mark.usefixtures("here")

SB = "x86/SB.litmus"
#: No suffix gives any of them away, and each may pass for a plot.
INPUTS = {
    "test.svg": (files.bundled("litmus") / SB).read_text(),
    "outer.svg": "@inner.svg\n",
    "@inner.svg": "test.svg\n",
    "model.svg": 'include "first.svg"',
    "first.svg": 'include "tso.cat"\nif "exp" include "deep.svg" end',
    "deep.svg": "let a = po",
    "bell.svg": 'include "tags.svg"',
    "tags.svg": "let b = po",
    "macros.svg": "SET(X) { X = 1; }",
    "conf.svg": "conf nested.svg\nmodel model.svg\n",
    "nested.svg": "bell bell.svg\nmacros macros.svg\n",
}


@pytest.fixture
def inputs(here):
    for name, text in INPUTS.items():
        (here / name).write_text(text)


@pytest.mark.usefixtures("inputs")
@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize(
    "command", ["run -o", "compare --csv", "compare --html", "explain --dot", "bench --plot"]
)
def test_no_output_replaces_an_input(cli, command, link):
    for number, (name, text) in enumerate(INPUTS.items()):
        if link:
            link(name, f"{number}.svg")
        output = f"{number}.svg" if link else name
        done = cli(*command.split(), output, "-conf", "conf.svg", SB, "@outer.svg")
        assert (done.status, done.out, Path(name).read_text()) == (2, "", text), name
        assert "would overwrite" in done.err


@pytest.mark.usefixtures("inputs")
@pytest.mark.parametrize("output", ["c.yaml", "kinds", "test.svg", "deep.svg"])
def test_nor_does_a_campaigns(cli, here, output):
    (here / "kinds").write_text("SB Allowed\n")
    (here / "@all").write_text("@inner.svg\n")
    (here / "c.yaml").write_text(f"models: model.svg\ntests: '@all'\nexpect: kinds\ncsv: {output}")
    before, done = (here / output).read_text(), cli("compare", "c.yaml")
    assert (done.status, done.out, (here / output).read_text()) == (2, "", before)


def test_nor_an_export_the_stored_results(cli, here):
    cli("compare", SB, "--out", "kept")
    (part,) = (here / "kept").iterdir()
    assert cli("compare", SB, "--out", "kept", "--csv", part).status == 2
    assert part.read_bytes().startswith(b"PAR1")


def test_nor_a_forced_test_its_model(cli, here):
    command = ["distinguish", "--arch", "X86", "--events", "4", "--out", "found", "--force"]
    cli(*command, "sc", "tso")
    (found,) = (here / "found").iterdir()
    found.write_text('include "cos.cat"\nacyclic po | rf | co | fr')
    (here / "sc.cat").write_text(f'include "{found}"')
    assert "would overwrite" in cli(*command, "sc.cat", "tso").err
    assert found.read_text().startswith("include")


@pytest.mark.usefixtures("inputs")
def test_redirected_standard_input_is_an_input(here, monkeypatch):
    with open("test.svg") as stream:
        monkeypatch.setattr(sys, "stdin", stream)
        assert main(["-o", "test.svg"]) == 2
    assert (here / "test.svg").read_text() == INPUTS["test.svg"]


@pytest.mark.parametrize(
    "command",
    ["run -o", "run --format json -o", "run --format table -o", "compare --csv", "compare --html",
     "explain --dot", "bench -n1 --plot"],
)  # fmt: skip
@pytest.mark.parametrize("rest", ["missing.litmus", f"-m broken.cat {SB}", f"-variant typo {SB}"])
def test_a_run_without_results_leaves_the_old_output(cli, here, command, rest):
    (here / "broken.cat").write_text("acyclic nothing")
    (here / "old.svg").write_text("old")
    assert cli(*command.split(), "old.svg", *rest.split()).status == 2
    assert (here / "old.svg").read_text() == "old"


def test_a_log_has_the_errors_before_its_first_result(cli, here):
    def errors():
        return ["error" in json.loads(x) for x in (here / "new/log").read_text().splitlines()]

    assert cli("--format", "json", "-o", "new/log", "missing").out == ""
    assert errors() == [True]
    assert cli("--format", "json", "-o", "new/log", "missing", SB).out == ""
    assert errors() == [True, False]


@pytest.mark.parametrize("form", ["log", "table"])
def test_an_interrupted_run_keeps_what_it_has(cli, here, monkeypatch, form):
    def interrupted(items, task):
        first, _, third, *_ = task.check(list(items))
        yield first
        raise units.Interrupted([third])

    monkeypatch.setattr(runner, "run", interrupted)
    (here / "log").write_text("old")
    assert cli("--format", form, "-o", "log", SB, "x86/CoRR.litmus", "x86/MP.litmus").status == 130
    assert {"SB", "CoRR", "MP"} & set((here / "log").read_text().split()) == {"SB", "MP"}
