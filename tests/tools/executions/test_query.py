"""relmodel query"""

import csv
import io
import json

import polars as pl
import pytest

import relmodel

pytestmark = pytest.mark.usefixtures("here")

SB = "x86/SB.litmus"


def test_the_table_has_readable_events(cli):
    status, out, _ = cli("query", "-m", "sc", "fr", SB, "--condition")
    assert status == 0
    assert [line.split(maxsplit=2)[2] for line in out.splitlines()[1:]] == [
        "no       b: P0 R y=0  c: P1 W y=1",
        "no       d: P1 R x=0  a: P0 W x=1",
    ]


@pytest.mark.parametrize(
    ("format_", "read"),
    [("csv", pl.read_csv), ("json", pl.read_ndjson), ("parquet", pl.read_parquet)],
)
def test_every_format_has_the_frame(cli, format_, read):
    assert cli("query", "rf | co", "x86", "--allowed", "--format", format_, "-o", "rows") == (
        0,
        "",
        "",
    )
    expected = relmodel.executions("x86", allowed=True).relation("rf | co")
    assert read("rows").select(expected.columns).equals(expected)


def test_csv_has_one_header_and_stays_text(cli, here):
    other = "RISCV =1+1\n{0:a0=x;}\nP0;\nlw a1,0(a0);\nexists (0:a1=0)"
    (here / "other.litmus").write_text(other)
    rows = csv.reader(io.StringIO(cli("query", "R", "other.litmus", SB, "--format", "csv").out))
    assert [row[0] for row in rows] == ["test", "'=1+1", *["SB"] * 8]
    assert cli("query", "0", SB, "--format", "csv").out.count("\n") == 1


def test_the_rest_runs_after_a_bad_test_or_a_missing_name(cli, here):
    (here / "c.litmus").write_text("C c\n{}\nP0(int *x) { *x = 1; }\nexists (x=1)")
    tests = "missing.litmus", "c.litmus", "x86/SB+mfences.litmus"
    status, out, err = cli("query", "MFENCE", *tests, "--format", "json")
    assert {json.loads(line)["test"] for line in out.splitlines()} == {"SB+mfences"}
    assert status == 2 and "missing.litmus" in err and "unbound name 'MFENCE'" in err


@pytest.mark.parametrize("format_", ["csv", "parquet"])
def test_nothing_is_lost_to_a_failure(cli, here, format_):
    (here / "old").write_text("kept")
    assert cli("query", "nope", SB, "-o", "old", "--format", format_).status == 2
    assert (here / "old").read_text() == "kept"
    assert "overwrite" in cli("query", "po", "old", "-o", "old", "--format", format_).err


def test_a_malformed_expression(cli):
    status, out, err = cli("query", "po |", SB)
    assert (status, out) == (2, "") and err.startswith("<expression>:1:")
