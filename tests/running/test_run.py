"""`relmodel run`, and the API under it."""

import json
import re
import subprocess
import sys

import pytest

import relmodel
from relmodel import formats
from relmodel.base.files import bundled
from tests import families

SB = families.store_ring(2)
LOG = """\
Test ring-2 Allowed
States 4
0:EAX=0; 1:EAX=0;
0:EAX=0; 1:EAX=1;
0:EAX=1; 1:EAX=0;
0:EAX=1; 1:EAX=1;
Ok
Witnesses
Positive: 1 Negative: 3
Condition exists (0:EAX=0 /\\ 1:EAX=0)
Observation ring-2 Sometimes 1 3

"""


def untimed(log):
    return re.sub(r"Time \S+ [\d.]+\n", "", log)


@pytest.fixture
def sb(tmp_path):
    (tmp_path / "SB.litmus").write_text(SB)
    return tmp_path / "SB.litmus"


def test_the_log_is_herd7s_with_or_without_the_command(cli, sb):
    assert untimed(cli("run", sb).out) == untimed(cli(sb).out) == LOG
    assert untimed(cli("-", stdin=SB).out) == LOG


@pytest.mark.parametrize(
    ("condition", "observation"),
    [("v0=1 \\/ v0=1 => v0=0", "Always"), ("v0=0 /\\ v0=1 => v0=1", "Never")],
)
def test_implication_binds_tighter_than_conjunction(condition, observation):
    test = relmodel.text(SB.partition("exists")[0] + f"exists {condition}")
    assert relmodel.check(test).observation == observation


def test_the_condition_is_repeated_as_written_and_compared_at_its_width(cli):
    test = SB.replace("$1", "$-1").partition("exists")[0]
    out = cli("-", stdin=test + "locations [v1 int; v0*] forall (v0=4294967295)").out
    assert "[v0]=-1; [v1]=-1;\nOk" in out
    assert "Condition forall ([v0]=4294967295)" in out


def test_witnesses_are_swapped_for_not_exists(cli):
    out = cli("-", stdin=SB.replace("exists", "~exists")).out
    assert "Forbidden" in out
    assert "No\nWitnesses\nPositive: 3 Negative: 1" in out
    assert "Sometimes 1 3" in out


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + SB.replace("\n", "\r\n").encode(),
        SB.replace("\n", "\r").encode(),
        SB.replace("{", "(* caf\xe9 *)\n{").encode("latin-1"),
        SB.replace(" ", "\t").rstrip().encode(),
        SB.replace("MOV", "mov").replace("EAX", "eax").replace(" | ", "|").encode(),
        ("\n\n" + SB.replace(" ;\n", " ; // note\n\n")).encode(),
    ],
)
def test_files_as_people_save_them(cli, sb, saved):
    sb.write_bytes(saved)
    assert untimed(cli(sb).out) == LOG


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1:EAX=0", "1:FOO=0", "SB.litmus:6:22: error: 'FOO' is not a register"),
        ("1:EAX=0", "7:EAX=0", "SB.litmus:6:20: error: there is no thread 7"),
        ("1:EAX=0", "v2=0", "SB.litmus:6:20: error: the test has no location 'v2'"),
        ("[v1],$1 ;", "[v1],$1", "SB.litmus:4:26: error: expected ';'"),
        (" | MOV EAX,[v0]", "", "SB.litmus:5:1: error: this row has 1 of the 2 columns"),
        ("MOV [v0]", "MVO [v0]", "SB.litmus:4:1: unsupported: unknown instruction 'mvo'"),
        ("MOV [v0],$1", "JMP away", "SB.litmus:4:1: error: this thread has no label away"),
        ("X86", "VAX", "SB.litmus:1:1: unsupported: unknown architecture"),
        ("{", "Variant=mixed\n{", "SB.litmus:2:9: unsupported: mixed-size"),
        (SB, "", "SB.litmus:1:1: error: the file is empty"),
    ],
)
def test_a_bad_file_is_placed_and_stops_no_other(cli, sb, old, new, message):
    good = sb.with_name("good.litmus")
    good.write_text(SB)
    sb.write_text(SB.replace(old, new))
    status, out, err = cli(sb, good)
    assert (status, untimed(out)) == (2, LOG)
    assert message in err


def test_a_models_mistake_is_said_once(cli, sb):
    sb.with_name("m.cat").write_text("acyclic po | rfee")
    status, _, err = cli("-model", sb.with_name("m.cat"), sb, sb)
    assert (status, err.count("rfee'")) == (2, 1)


def test_folders_and_indexes(cli, sb):
    sb.with_name("@all").write_text("# comment\nSB.litmus\n@more\n")
    sb.with_name("@more").write_text("SB.litmus\nmissing.litmus\n@all\n")
    status, out, err = cli(sb.parent, sb.with_name("@all"))
    assert (status, out.count("Observation")) == (2, 3)
    assert "@more:2:1: error: cannot find" in err
    assert "lists itself" in err


def test_a_configuration_file_and_what_overrides_it(cli, sb):
    sb.with_name("mine.cat").write_text('include "sc.cat"')
    configuration = sb.with_name("mine.cfg")
    configuration.write_text("# pictures\nfontsize 8\nmodel mine.cat\n")
    assert "Never" in cli("-conf", configuration, sb).out
    assert "Sometimes" in cli("-conf", configuration, "-skipchecks", "sc,coherence", sb).out
    assert "Sometimes" in cli("-conf", configuration, "-m", "tso", sb).out
    configuration.write_text("strictskip true\n")
    assert cli("-conf", configuration, sb).status == 2


def test_json_and_table(cli, sb):
    record = json.loads(cli("--format", "json", "-m", "sc", sb).out)
    assert record["conditions"][0]["observation"] == "Never"
    assert record["states"][0] == {"values": {"0:EAX": 0, "1:EAX": 1}, "count": 1}
    row = cli("--format", "table", sb).out.splitlines()[1]
    assert row.split() == ["ring-2", "tso", "Sometimes", "yes", "4", "1", "3"]


@pytest.mark.parametrize(
    ("stated", "status"), [("Sometimes", 0), ("Maybe", 0), ("Never", 1), ("Sometimes DATARACE", 1)]
)
def test_judging(cli, stated, status):
    test = SB.replace("{", f"(* Result: {stated} *)\n{{")
    assert (cli("--judge", "-", stdin=test).status, cli("-", stdin=test).status) == (status, 0)


def test_a_time_limit_gives_status_3_and_spares_the_rest(cli, sb):
    slow = sb.with_name("slow.litmus")
    slow.write_text(families.adders(14))
    status, out, err = cli("-timeout", "0.5", slow, sb)
    assert (status, untimed(out)) == (3, LOG)
    assert "time limit" in err


def test_output_never_replaces_an_input(cli, sb):
    assert cli("-o", sb, sb).status == 2
    assert cli("-o", sb.with_name("log"), sb).out == ""
    assert (sb.read_text(), untimed(sb.with_name("log").read_text())) == (SB, LOG)


def test_output_never_replaces_an_index(cli, sb):
    (index := sb.with_name("list.txt")).write_text(sb.name)
    assert cli("-o", index, f"@{index}").status == 2
    assert index.read_text() == sb.name


def test_one_name_needs_no_list():
    model = relmodel.load_model("ptx", variants="nvlitmus", skip="atomicity")
    assert (model.variants, model.skip) == ({"nvlitmus"}, {"atomicity"})


def test_every_bundled_test_has_its_stated_result(cli):
    status, _, err = cli("--judge", "-j1", bundled("litmus"))
    assert (status, err) == (0, "")


def test_models_with_one_bell_share_the_parsing(sb, monkeypatch):
    parsed, parse = [], formats.parse
    monkeypatch.setattr(formats, "parse", lambda *args: parsed.append(args) or parse(*args))
    models = [relmodel.load_model(x, bell=relmodel.text('"bell"')) for x in ("sc", "tso")]
    (row,) = relmodel.check_all([sb], models)
    assert ([x.observation for x in row], len(parsed)) == (["Never", "Sometimes"], 1)
    relmodel.compare([sb], models)
    assert len(parsed) == 2


def test_the_frame_has_outcomes_and_failures(sb):
    frame = relmodel.check_many([sb, relmodel.text("X86")], "sc").frame()
    assert frame["observation"].to_list() == ["Never", None]
    assert frame["error"].is_null().to_list() == [True, False]


@pytest.mark.parametrize("arguments", [["--help"], ["--version"], ["run", "-h"], ["lint", "tso"]])
def test_light_commands_import_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "relmodel", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "polars" not in imports


def test_sc_respects_control_barriers():
    threads = "P0@cta 0,gpu 0 | P1@cta 0,gpu 0;\nst.weak x, 1 | bar.cta.sync 1;\n"
    test = f"PTX B\n{{ x=0; }}\n{threads}bar.cta.sync 1 | ld.weak r0, x;\nexists (P1:r0 == 0)"
    assert relmodel.check(relmodel.text(test), "sc").observation == "Never"
