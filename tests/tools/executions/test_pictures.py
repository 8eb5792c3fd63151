"""herd7's -show, and notebooks."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import relmodel
from tests import families

pytestmark = pytest.mark.usefixtures("here")
needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")

SB = "x86/SB.litmus"


def graphs(path="out/SB.dot"):
    return len(re.findall("^digraph", Path(path).read_text(), re.MULTILINE))


def labels(path="out/SB.dot"):
    return set(re.findall(r"-> e\d+ .*label=<(.*?)>", Path(path).read_text()))


@pytest.mark.parametrize(
    ("quantifier", "counts"),
    [("exists", [4, 1, 3, 1, 1]), ("~exists", [4, 1, 3, 1, 3]), ("forall", [4, 1, 3, 3, 1])],
)
def test_which_executions_are_drawn(cli, quantifier, counts):
    Path(SB).write_text(Path(SB).read_text().replace("exists", quantifier))
    for show, count in zip(["all", "prop", "neg", "wit", "cond"], counts, strict=True):
        status, out, err = cli("-m", "tso", "-show", show, "-o", "out", SB)
        assert (status, err, graphs()) == (0, "", count) and "Observation SB" in out


def test_only_allowed_executions_are_drawn(cli):
    for options, count in (("all", 3), ("prop", 0), ("all -nshow 2", 2)):
        cli("-m", "sc", "-o", "out", "-show", *options.split(), SB)
        assert graphs() == count


def test_what_is_drawn(cli, here):
    (here / "m.cat").write_text(
        'include "cos.cat"\nlet a = po  let b = po  let c = po\n'
        "show a, b, unbound\nshow rf^-1 as back\nunshow b\ndebug c\nlet a = 0\n"
    )
    options = "-m", "m.cat", "-show", "all", "-o", "out", SB
    assert cli(*options).err == ""
    assert labels() >= {"a", "back", "rf", "fr"} and not labels() & {"b", "c"}
    done = cli(*options, "-unshow", "a,b,fr,co", "-doshow", "b,c,d", "-unshow", "c")
    assert labels() == {"b", "back", "rf"}
    assert done.status == 0 and "no 'd' to draw" in done.err


def test_implied_edges_are_left_out_unless_on_a_cycle():
    found = relmodel.executions(relmodel.text(families.padded(1)), "sc")
    assert found.dot(0, show="po").count("label=<po>") == 4
    assert found.dot(0, show="int").count("label=<int>") == 12


def test_a_configuration_may_ask_for_pictures(cli, here):
    (here / "a.cfg").write_text("show prop\ndoshow po-loc,po\nunshow fr\n")
    assert cli("-conf", "a.cfg", "-o", "log", SB) == (0, "", "")
    cli("-conf", "a.cfg", "-o", "out/", SB)
    assert (graphs(), labels()) == (1, {"po"})
    cli("-m", "tso -conf a.cfg", "-show", "neg", "-doshow", "fr", "-o", "out", SB)
    assert graphs() == 3 and labels() >= {"po", "fr"}
    (here / "a.cfg").write_text("show most\n")
    assert "a.cfg:1:6: error" in cli("-conf", "a.cfg", "-o", "out", SB).err


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("-show all", 0, "nothing is drawn"),
        ("-o new/", 0, "nothing is drawn"),
        ("-show all -o -", 2, "name a folder"),
        (f"-show all -o {SB}", 2, "is a file"),
    ],
)
def test_options_that_draw_nothing(cli, options, status, message):
    done = cli(*options.split(), SB)
    assert done.status == status and message in done.err
    assert os.listdir() == ["x86"]


def test_names_stay_in_the_folder_and_apart(cli, here):
    test = Path(SB).read_text()
    (here / "sb.litmus").write_text(test)
    escaping = test.replace("X86 SB", "X86 ../../up")
    done = cli("-show", "all", "-o", "out", SB, "missing", "sb.litmus", SB, "-", stdin=escaping)
    assert done.status == 2 and done.err.count("missing") == 1
    assert sorted(os.listdir("out")) == ["SB-3.dot", "SB.dot", "_._.._up.dot", "sb-2.dot"]


def test_no_picture_replaces_an_input(cli, here):
    shutil.copy(SB, "SB.dot")
    done = cli("-show", "all", "-o", ".", "SB.dot", "x86/MP.litmus")
    assert done.status == 2 and "would overwrite" in done.err
    assert (here / "SB.dot").read_text() == Path(SB).read_text() and graphs("MP.dot") == 3


def test_too_many_pictures(cli):
    test = families.store_ring(20)
    options = "--verdict-only", "-show", "all", "-o", "out", "-"
    assert (cli(*options, stdin=test).status, graphs("out/ring-20.dot")) == (0, 1)
    done = cli(*options[1:], stdin=families.store_ring(14))
    assert done.status == 3 and "-nshow" in done.err


@needs_dot
def test_graphviz_reads_a_file_of_graphs(cli):
    cli("-show", "all", "-doshow", "W,loc", "-o", "out", SB)
    done = subprocess.run(["dot", "-Tsvg", "out/SB.dot"], capture_output=True, text=True)
    assert (done.returncode, done.stderr, done.stdout.count("<svg")) == (0, "", 4)


def test_a_rejected_candidate_is_drawn_with_its_checks():
    found = relmodel.executions([SB, SB], "sc")
    assert "rejected; fails sc" in found.dot(0, "SB#2")
    for arguments in ((0,), (0, "MP"), (4, "SB")):
        with pytest.raises(relmodel.InputError):
            found.dot(*arguments)


@pytest.mark.parametrize("has_dot", [pytest.param(True, marks=needs_dot), False])
@pytest.mark.parametrize(("make", "pictures"), [(relmodel.executions, 4), (relmodel.explain, 1)])
def test_notebooks(monkeypatch, has_dot, make, pictures):
    if not has_dot:
        monkeypatch.setenv("PATH", "")
    test = relmodel.text(Path(SB).read_text().replace("X86 SB", "X86 <script>"))
    html = make(test, "sc")._repr_html_()
    assert html.count("<svg") == pictures * has_dot
    assert "&lt;script&gt;" in html and "<script" not in html
