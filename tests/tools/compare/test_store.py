import shutil
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest

from relmodel import load_model
from relmodel.base.errors import InputError, UnsupportedError
from relmodel.engine.settings import Settings
from relmodel.tools.compare import matrix, runner
from relmodel.tools.compare.comparison import compare
from relmodel.tools.compare.store import read_results

pytestmark = pytest.mark.usefixtures("here")

VERSION_1 = Path(__file__).parent / "store-version-1"
ROOT = Path(__file__).parents[3]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_only_what_changed_is_redone(here, monkeypatch):
    (here / "mine.cat").write_text('include "part.cat"')
    (here / "part.cat").write_text('include "tso.cat"')

    def reused(settings=None, **options):
        return compare(
            "x86", ["sc", load_model("mine.cat", **options)], settings, out="kept"
        ).reused

    assert reused() == 0
    first = contents(here / "kept")
    assert reused() == reused(Settings(timeout=60)) == 10
    assert contents(here / "kept") == first
    with open("x86/MP.litmus", "a") as test:
        test.write("\n")
    assert reused() == 8
    assert reused(defines=["drained = 0"]) == reused(skip=["tso"]) == reused(variants=["exp"]) == 5
    assert reused(Settings(unroll=1)) == reused(Settings(verdict_only=True)) == 0
    (here / "part.cat").write_text('include "pso.cat"')
    assert reused() == 5
    assert read_results("kept").filter(test="MP")["observation"].to_list() == ["Sometimes", "Never"]
    (here / "part.cat").write_text('include "tso.cat"')
    assert reused() == 10
    assert read_results("kept").filter(test="MP")["observation"].to_list() == ["Never", "Never"]
    monkeypatch.setattr(matrix, "__version__", "another")
    assert reused() == 0
    assert first.items() <= contents(here / "kept").items()


def test_moved_tests_keep_their_results(here):
    compare("x86", ["sc"], out="kept")
    (here / "x86").rename(here / "moved")
    again = compare("moved", {"renamed": "sc"}, out="kept")
    assert again.reused == 5
    assert {(Path(row.file).parent.name, row.model) for row in again.rows} == {("moved", "renamed")}


def test_the_search_for_axioms_is_kept_too(here, monkeypatch):
    (here / "none.cat").write_text('include "cos.cat"')
    first = compare("x86", ["sc", "none.cat"], out="kept")
    monkeypatch.setattr(runner, "check_all", None)
    assert compare("x86", ["sc", "none.cat"], out="kept").differences == first.differences
    assert {x.axiom for x in first.differences} == {"coherence", "atomicity", "sc"}


def test_failures_and_time_outs_are_rows(here):
    (here / "x86/empty.litmus").write_text("")
    hurried = Settings(timeout=1e-9)
    assert compare("x86", ["sc", "tso"], hurried, out="kept").status == 3
    assert read_results("kept")["status"].to_list() == ["limit"] * 10 + ["error"] * 2
    assert compare("x86", ["sc", "tso"], hurried, out="kept").reused == 10
    assert compare("x86", ["sc", "tso"], out="kept").reused == 0
    assert read_results("kept")["status"].to_list() == ["ok"] * 10 + ["error"] * 2


def test_other_files_are_left_alone(here):
    (folder := here / "kept [*]").mkdir()
    for name in ("notes.txt", "results.parquet", ".relmodel-0.tmp"):
        (folder / name).write_text("mine")
    before = contents(folder)
    compare("x86", ["sc"], out=folder)
    assert compare("x86", ["sc"], out=folder).reused == 5
    assert before.items() < contents(folder).items()


def test_version_1_opens(here):
    columns = "test", "model", "status", "observation", "positive", "negative"
    assert read_results(VERSION_1).select(columns).rows() == [
        ("SB", "sc", "ok", "Never", 0, 3),
        ("SB", "tso", "ok", "Sometimes", 1, 3),
        ("", "sc", "error", "", 0, 0),
        ("", "tso", "error", "", 0, 0),
    ]
    shutil.copytree(VERSION_1, here / "kept")
    compare("x86/MP.litmus", ["sc"], out="kept")
    assert read_results("kept")["test"].to_list() == ["SB", "SB", "", "", "MP"]


def test_a_newer_or_damaged_store_is_refused(here):
    compare("x86", ["sc"], out="kept")
    part = next((here / "kept").iterdir())
    pl.DataFrame({"format_version": [2], "other": ["columns"]}).write_parquet(part)
    before = contents(here / "kept")
    with pytest.raises(UnsupportedError, match=r"has format version 2.*upgrade relmodel"):
        compare("x86", ["sc"], out="kept")
    assert contents(here / "kept") == before
    part.write_bytes(part.read_bytes()[:40])
    with pytest.raises(InputError, match="move it away"):
        compare("x86", ["sc"], out="kept")
    with pytest.raises(InputError, match="cannot keep results in"):
        compare("x86", ["sc"], out="x86/SB.litmus")


#: The command, storing each row at once and stalling after seven, so that it dies midway.
STALLING = """
import sys, time
from relmodel.tools.compare import runner, store
from relmodel.cli import main

runner._MOST_UNSAVED_SECONDS = -1
add = store.Store.add
def stalling(self, rows):
    add(self, rows)
    if len(self.latest()) >= 7:
        open("midway", "w").close()
        time.sleep(120)
store.Store.add = stalling
main(sys.argv[1:])
"""


def test_a_killed_run_resumes(cli, here, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    command = ["compare", "-m", "sc", "-m", "tso", "-m", "pso", "x86", "--out"]
    with subprocess.Popen([sys.executable, "-c", STALLING, *command, "killed"]) as process:
        while not (here / "midway").exists() and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    assert len(read_results("killed")) == 7
    resumed, whole = cli(*command, "killed"), cli(*command, "whole")
    assert resumed.out.replace("7 of 15", "0 of 15") == whole.out != resumed.out
    killed, undisturbed = (
        pl.read_parquet(f"{x}/*.parquet").drop("seconds").sort("file", "model")
        for x in ("killed", "whole")
    )
    assert len(killed) == 15
    assert killed.equals(undisturbed)


TEMPLATE = """.global x;
d0.b0.t0 { st [x], $0; }
d0.b0.t1 { ld r0, [x]; }
permit (r0 == 1) as a;
$$
"""


def test_a_test_that_has_gone_from_its_file_has_no_row(here):
    def current(rows, models):
        (here / "t.test").write_text(TEMPLATE + "\n".join(rows))
        reused = compare("t.test", models, out="kept").reused
        return reused, read_results("kept").filter(file="t.test")["position"].to_list()

    compare("x86", ["sc"], out="kept")
    assert current("123", ["ptx", "sc"]) == (0, [0, 0, 1, 1, 2, 2])
    before = contents(here / "kept")
    assert current("12", ["ptx"]) == (0, [0, 0, 1, 1])
    assert current("123", ["ptx", "sc"]) == (6, [0, 0, 1, 1, 2, 2])
    assert len(read_results("kept")) == 11
    assert before.items() <= contents(here / "kept").items()


def test_nor_has_one_that_another_replaced():
    compare("x86/SB.litmus", ["sc", "tso"], out="kept")
    shutil.copy("x86/MP.litmus", "x86/SB.litmus")
    compare("./x86/SB.litmus", ["sc"], out="kept")
    assert read_results("kept").select("test", "model").rows() == [("MP", "sc")]


def test_the_releases_results_are_not_reused():
    (part,) = VERSION_1.iterdir()
    assert matrix.__version__ not in pl.read_parquet(part)["relmodel_version"]
