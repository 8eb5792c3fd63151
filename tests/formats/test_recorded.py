import json
import re

import polars as pl
import pytest

import relmodel
from relmodel import InputError, Settings, UnsupportedError
from relmodel.cli import main
from tests import families

HEADER = "thread,kind,location,value\n"
SB = HEADER + "0,W,x,1\n1,W,y,1\n0,R,y,0\n1,R,x,0\n"
CPUS = ["tso", "pso", "rvwmo", "aarch64", "armv7", "power"]


def table(rows, *extra):
    return ",".join([HEADER.strip(), *extra]) + "\n" + "\n".join(rows.split())


def allowed(text, model="sc"):
    return relmodel.check(relmodel.text(text, "run.csv"), model).verdict.holds


@pytest.mark.parametrize("model", CPUS)
def test_a_full_fence_is_one_everywhere(model):
    assert allowed(SB, model)
    for fence in ("F,,", "mfence,,", "sync,,", "F,,,DMB.ISH", "F,,,fence.rw.rw"):
        rows = f"0,W,x,1 0,{fence} 0,R,y,0 1,W,y,1 1,{fence} 1,R,x,0"
        assert not allowed(table(rows, "tags"), model)


@pytest.mark.parametrize("model", ["sc", *CPUS])
def test_updates_are_atomic(model):
    assert allowed(table("0,U,x,0->1 1,amo,x,2,1", "old"), model)
    assert not allowed(table("0,U,x,0->1 1,amo,x,2,0", "old"), model)


def test_tags():
    rows = "0,W,x,1 0,W,y,1,{} 1,R,y,1,{} 1,R,x,0"
    assert allowed(table(rows.format("", "acq"), "tags"), "rvwmo")
    assert not allowed(table(rows.format("Rel", "acq"), "tags"), "rvwmo")
    assert not allowed(table(rows.format("L", "A"), "tags"), "aarch64")


@pytest.mark.parametrize(
    "text",
    [
        "Thread;Kind;Location;Value\r\n0;W;x;1\r\n\r\n1;W;y;1\r\n0;R;y;0\r\n1;R;x;0\r\n;;;\r\n",
        "# run 7\ntime\thart\top\taddr\tdata\n1\tb\tstore\t0x10\t0x1\n2\ta\tST\t0x18\t1\n"
        "# flushed\n3\tb\tload\t24\t0x00\n4\ta\tld\t0x0010\t0\n",
        '\ufeff"value", "thread", "kind", "location"\n'
        "1.0, 0, W, x\n1.0, 1, W, y\n0, 0, R, y\n0, 1, R, x",
        table(",init,x,7 ,init,y,-1 0,W,x,1 1,W,y,1 0,R,y,-1 1,R,x,7"),
    ],
)
def test_logs_as_they_come(text):
    assert (allowed(text, "tso"), allowed(text, "sc")) == (True, False)


def test_a_given_source():
    rows = "0,W,x,1,a 0,W,x,2,b 0,W,x,1,c 1,R,x,2 1,R,x,1,,{}"
    verdicts = [allowed(table(rows.format(x), "id", "source")) for x in ("", "c", "a")]
    assert verdicts == [True, True, False]
    rows = "0,W,x,0,a 0,R,x,0,,{}"
    assert [allowed(table(rows.format(x), "id", "source")) for x in ("a", "init")] == [True, False]


def test_a_given_co():
    rows = "0,W,x,1,{} 1,W,x,2,5 2,W,x,3,{} 3,R,x,1 3,R,x,3"
    places = [("", ""), (1, 9), (9, 1), (9, "")]
    assert [allowed(table(rows.format(*x), "co")) for x in places] == [True, True, False, True]


@pytest.mark.parametrize(
    ("text", "position", "message"),
    [
        ("thread,kind,locaton,value\n0,W,x,1", (1, 1), "no column 'location'"),
        ("", (1, 1), "no column 'thread'"),
        (HEADER, (1, 1), "no events"),
        (table("0,W,x,1 1,R,x,0x2"), (3, 7), "nothing wrote 0x2 to x"),
        (table("0,U,x,1->1"), (2, 7), "nothing wrote 1 to x"),
        (table(",init,x,3 0,R,x,0"), (3, 7), "nothing wrote 0 to x"),
        (table(",init,x,3 ,init,x,4 0,R,x,3"), (3, 9), "already has"),
        (table("0,stroe,x,1"), (2, 3), "did you mean 'store'"),
        (table("#0,W,x,1"), (2, 1), "is a comment"),
        (table("0,W,x"), (2, 6), "no value"),
        (table(",W,x,1"), (2, 1), "no thread"),
        (table("0,W,x,1 NaN,R,x,0"), (3, 1), "no thread, as 'NaN' stands for an empty cell"),
        (table("0,W,x,1 0,R,null,0"), (3, 5), "no location"),
        (table("0,W,1.40737E+14,1"), (2, 5), "has been rounded"),
        (table("0,W,x,1 0,R,x,1,init", "source"), (3, 9), "initial value is not what"),
        (table("0,W,x,ff"), (2, 7), "with 0x"),
        (table("0,W,x,1,000"), (2, 1), "more cells"),
        (table('0,W,"x,1 0,R,x,1'), (2, 1), "not valid CSV"),
        (table("0,U,x,1"), (2, 7), "the value that it read"),
        (table("0,F,,,MFENSE", "tags"), (2, 7), "did you mean 'MFENCE'"),
        (table("0,W,x,1,MFENCE", "tags"), (2, 9), "a tag of fences"),
        (table("0,W,x,1", "tgas"), (1, 1), "did you mean 'tags'"),
        (table("0,W,x,1 0,R,x,1,2", "source"), (3, 9), "no write has '2'"),
        (table("0,W,x,1,a 0,R,x,0,,a", "id", "source"), (3, 10), "line 2 is not what"),
        (table("0,W,x,1,1 0,W,x,2,1", "co"), (3, 9), "line 2 has this place"),
    ],
)
def test_errors(text, position, message):
    with pytest.raises(InputError, match=message) as raised:
        allowed(text)
    assert (raised.value.span.line, raised.value.span.column) == position


def test_overlapping_accesses_are_refused():
    assert allowed(table("0,W,0x10,1,4 0,R,0x14,0,4", "size"))
    with pytest.raises(UnsupportedError, match="overlaps that of line 2"):
        allowed(table("0,W,0x10,1,8 0,R,0x14,0,4", "size"))


def test_frames():
    frame = pl.read_csv(SB.encode()).with_columns(
        tags=pl.lit([], pl.List(pl.String)), raw=pl.lit(b"\xff")
    )
    assert relmodel.check(frame, "tso").observation == "Always"
    results = relmodel.check_many(frame.lazy(), "sc")
    assert [outcome.observation for outcome in results] == ["Never"]
    assert relmodel.explain(frame, "sc").axioms == ["sc"]
    results = relmodel.check_many([frame.drop("value"), frame], "sc")
    assert "no column 'value'" in results[0].error.message
    assert results[1].observation == "Never"


def test_a_folder_has_runs_and_other_tables(tmp_path):
    (tmp_path / "a.csv").write_text(SB)
    pl.read_csv(SB.encode()).write_parquet(tmp_path / "b[1].parquet")
    (tmp_path / "results.csv").write_text("test,model,value\nSB,sc,Never\n")
    pl.DataFrame({"test": ["SB"]}).write_parquet(tmp_path / "results.parquet")
    (tmp_path / "@all").write_text("a.csv\nb[1].parquet\n")
    for tests, jobs in ((tmp_path, 1), (tmp_path / "@all", 2)):
        results = relmodel.check_many(tests, "sc", Settings(jobs=jobs))
        assert [(x.test, x.observation) for x in results] == [("a", "Never"), ("b[1]", "Never")]


def test_a_broken_parquet_file(tmp_path):
    (tmp_path / "run.parquet").write_text(SB)
    with pytest.raises(InputError, match="cannot read"):
        relmodel.check(tmp_path / "run.parquet")


@pytest.mark.parametrize(
    "shape", [{}, {"threads": 2, "locations": 1}, {"threads": 16}, {"values": 4}], ids=str
)
def test_long_runs(shape):
    text = families.buffered_run(700, **shape)
    assert (allowed(text, "tso"), allowed(text, "sc")) == (True, False)


def explained(text, model, tmp_path, capsys, *options):
    (tmp_path / "run.csv").write_text(text)
    assert main(["explain", "-m", model, *options, str(tmp_path / "run.csv")]) == 0
    return capsys.readouterr().out


def test_a_long_run_is_explained_by_the_rows_of_its_cycle(tmp_path, capsys):
    rows = families.buffered_run(500, threads=1).replace("\n1,", "\ngpu,")
    out = explained(rows, "sc", tmp_path, capsys, "--dot", str(tmp_path / "run.dot"))
    assert re.findall(r"line (\d+)", out) == ["498", "500", "499", "501"]
    assert "gpu  c  W y=1" in out
    assert "and 496 other events" in out
    assert "Cycle: a -po-> b -fr-> c -po-> d -fr-> a" in out
    assert len((tmp_path / "run.dot").read_text().splitlines()) < 50
    assert len(explained(rows, "tso", tmp_path, capsys).splitlines()) < 10
    record = json.loads(explained(rows, "tso", tmp_path, capsys, "--format", "json"))
    assert len(record["findings"][0]["witness"]["rf"]) == rows.count("load")


def test_the_cycle_has_the_read_that_is_wrong(tmp_path, capsys):
    rows = families.buffered_run(500) + "2,store,z,1\n2,store,z,2\n2,load,z,1\n"
    out = explained(rows, "tso", tmp_path, capsys)
    assert re.findall(r"Axiom (\w+)", out) == ["coherence"]
    assert re.findall(r"line (\d+)", out) == ["502", "503", "504"]


def test_an_update_has_one_old_value():
    with pytest.raises(relmodel.InputError, match="the column value says that 0 was read"):
        allowed(table("0,U,x,0->1,5", "old"), "sc")
