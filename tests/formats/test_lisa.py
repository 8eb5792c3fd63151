"""LISA with a bell file: annotations, scope trees and regions."""

import pytest

BELL = """
include "kinds.bell"
enum scopes = 'thread || 'group || 'device || 'system
let narrower(s) = match s with 'system -> 'device || 'device -> 'group || 'group -> 'thread end
enum regions = 'near || 'far
instructions R[kinds]
instructions W[kinds]
default R[{'plain}]
default W[{'plain}]
"""
MODEL = """probe
flag ~empty ext & thread as thread
flag ~empty ext & group as group
flag ~empty ext & device as device
flag ~empty ext & system as system
flag ~empty R & Strong as strong
flag ~empty R & Near as near
"""


@pytest.fixture
def run(cli, tmp_path):
    (tmp_path / "library").mkdir()
    (tmp_path / "library/kinds.bell").write_text("enum kinds = 'plain || 'strong")
    (tmp_path / "m.bell").write_text(BELL)
    (tmp_path / "m.cat").write_text(MODEL)

    def run(lines, read="r[] r1 x"):
        test = f"LISA t\n{{ 1:r2=x; }}\nP0 | P1 ;\nw[] x 1 | {read} ;\n{lines}\nexists (1:r1=1)"
        model = ("-bell", tmp_path / "m.bell", "-m", tmp_path / "m.cat")
        return cli("-I", tmp_path / "library", *model, "-", stdin=test)

    return run


def flags(finished):
    assert finished.status == 0, finished.err
    return {line[5:] for line in finished.out.splitlines() if line.startswith("Flag")}


@pytest.mark.parametrize(
    ("tree", "shared"),
    [
        ("(system (device (group P0 P1)))", {"group", "device", "system"}),
        ("(device (group P0) (group P1))", {"device", "system"}),
        ("(device 0 1)", {"device", "system"}),
        ("(group P0) (group P1)", {"system"}),
        ("(system (thread P0) (thread P1))", {"system"}),
    ],
)
def test_scope_trees_are_completed(run, tree, shared):
    assert flags(run(f"scopes: {tree}")) == shared


def test_annotations(run):
    assert flags(run("scopes: (system P0 P1)", "r[strong] r1 x")) == {"system", "strong"}


def test_region_follows_a_pointer(run):
    assert "near" in flags(run("scopes: (system P0 P1)\nregions: x:near, y:far", "r[] r1 r2"))
    assert "near" not in flags(run("regions: x:far, y:near\nscopes: (system P0 P1)"))


@pytest.mark.parametrize(
    ("lines", "read", "message"),
    [
        ("scopes: (system P0 P1)", "r[weak] r1 x", "allows R[plain|strong], not R[weak]"),
        ("scopes: (system P0 P1)", "f[plain]", "allows F[], not F[plain]"),
        ("scopes: (sytem P0 P1)", "", "did you mean 'system'"),
        ("scopes: (group (device P0 P1))", "", "does not put device inside group"),
        ("scopes: (system P0 P0)", "", "twice"),
        ("scopes: (system P0 P2)", "", "no thread 2"),
        ("scopes: (system P0 P1", "", "expected a thread"),
        ("", "", "needs a 'scopes:' line"),
        ("levels: (system P0 P1)", "", "unsupported: level trees"),
    ],
)
def test_mistakes(run, lines, read, message):
    finished = run(lines, read)
    assert finished.status == 2
    assert message in finished.err
