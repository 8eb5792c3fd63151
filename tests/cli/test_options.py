"""Options mean the same to every command, and a mistake in one is never passed over."""

import os
import re
from pathlib import Path

import pytest

import relmodel
from relmodel.base import files
from relmodel.cli.commands import COMMANDS

pytestmark = pytest.mark.usefixtures("here")

SB, MP = "x86/SB.litmus", "x86/MP.litmus"
WIDE = """C wide
{}
P0(int *x) { int r = 2147483647; r = r + 1; if (r < 0) *x = 1; }
exists (x=1)
"""


@pytest.fixture
def switched(here):
    """A model that is SC under a variant, which only an included file tests."""
    (here / "part.inc").write_text('if "strong" acyclic po | rf | co | fr as order end')
    (here / "m.cat").write_text('"title"\ninclude "cos.cat"\ninclude "part.inc" (* if "old" *)')
    return "m.cat"


def with_header(line):
    Path("own.litmus").write_text(Path(SB).read_text().replace("{", f"{line}\n{{", 1))
    return "own.litmus"


@pytest.mark.parametrize("variant", ["S128", "s128"])
def test_a_variant_reaches_the_reader_by_every_road(cli, here, variant):
    (here / "w.litmus").write_text(WIDE)
    (here / "own.litmus").write_text(WIDE.replace("{}", f"Variant={variant}\n{{}}"))
    (here / "w.cfg").write_text(f"variant {variant}\n")
    (here / "c.yaml").write_text(f"models: rc11\nvariants: {variant}\ntests: w.litmus\n")
    assert "Always" in cli("w.litmus").out
    for command in (
        f"run -variant {variant} w.litmus",
        "run -conf w.cfg w.litmus",
        "run own.litmus",
        f"compare -m rc11 -variant {variant} w.litmus",
        "compare c.yaml",
    ):
        assert "Never" in cli(*command.split()).out, command
    model = relmodel.load_model(variants=variant)
    assert relmodel.check("w.litmus", model).observation == "Never"
    assert not relmodel.explain("w.litmus", model).findings[0].allowed


@pytest.mark.parametrize(
    "option",
    ["-optace true", "-exit true", "-web", "-extrachars -0.5",
     "-through none", "-show none", "-hexa false", "--optace=iico", "-timeout none", "-j2", "-j 1",
     "--jobs=1", "-j=1", "-Ix86", "-mtso", "-variant fatal,ETS2,T07", "--"],
)  # fmt: skip
def test_accepted_options_swallow_no_test_and_write_no_file(cli, option):
    done = cli(*option.split(), SB, MP)
    assert (done.status, done.out.count("Observation"), done.err) == (0, 2, "")
    assert os.listdir() == ["x86"]


@pytest.mark.parametrize(
    "option",
    ["-strictskip true", "-showflag", "-gv", "-conds", "-rename", "-cycles", "-endian big",
     "-checkfilter false", "-maxphantom 1"],
)  # fmt: skip
@pytest.mark.parametrize("command", ["run", "explain", "compare"])
def test_other_options_of_herd7_are_refused_by_name(cli, command, option):
    done = cli(command, *option.split(), SB, MP)
    assert (done.status, done.out) == (2, "")
    assert f"unsupported: herd7's option '{option}'" in done.err


@pytest.mark.parametrize("option", ["-show prop", "-doshow", "-hexa true", "-names", "-kinds"])
@pytest.mark.parametrize("command", ["explain", "compare"])
def test_only_run_draws_executions_and_selects_tests(cli, command, option):
    assert f"unsupported: herd7's option '{option}'" in cli(command, *option.split(), SB, MP).err


@pytest.fixture(params=["command line", "file"])
def herd(cli, request):
    """Run SB and MP with one of herd7's options, given in either way."""

    def run(key, value, *arguments):
        Path("own.cfg").write_text(f"{key} {value}\n")
        option = ["-conf", "own.cfg"] if request.param == "file" else [f"-{key}", value]
        return cli(*option, *(arguments or (SB, MP)))

    return run


@pytest.mark.parametrize(
    ("key", "value", "names"),
    [("names", "list", ["MP"]), ("excl", "list", ["SB"]), ("oknames", "SB,LB", ["SB"]),
     ("nonames", "SB,MP", [])],
)  # fmt: skip
def test_tests_are_selected_by_name(herd, key, value, names):
    Path("list").write_text("# kinds\nMP Allow\nLB\n")
    done = herd(key, value)
    assert (done.status, re.findall(r"Observation (\S+)", done.out)) == (0, names)
    assert ("no test is selected" in done.err) == (not names)


def test_a_test_that_is_left_out_is_not_read(herd):
    Path("odd.litmus").write_text("Z80 odd\n")
    assert herd("nonames", "odd", "odd.litmus", SB).status == 0


def test_kinds_replace_quantifiers(herd):
    Path("kinds").write_text("SB Forbid\nMP ---\n")
    out = herd("kinds", "kinds").out
    assert re.search(r"SB Forbidden.*\nNo\n.*Condition ~exists.*MP Allowed", out, re.DOTALL)
    Path("kinds").write_text("SB Maybe\n")
    assert "kinds:1:4: error: expected Allow" in herd("kinds", "kinds").err


def test_hexadecimal_values_have_the_bits_of_their_types(herd):
    Path("t.litmus").write_text(
        "AArch64 t\n{ int8_t a=-2; int c[2]={10,-1}; }\nP0;\nMOV W0,#26;\n"
        "locations [a;c;]\nexists (0:X0=26)"
    )
    out = herd("hexa", "true", "t.litmus").out
    assert "0:X0=0x1a; [a]=0xfe; c={0xa,0xffffffff};" in out
    assert "exists (0:X0=0x1a)" in out


def test_through_lets_every_candidate_pass(herd):
    assert "Observation MP Sometimes 1 3" in herd("through", "all").out
    assert "expected none, invalid or all for through" in herd("through", "some").err


def test_optace_assumes_coherence(herd):
    assert "Sometimes" in herd("optace", "false", "-m", "cos.cat", "x86/CoRR.litmus").out
    assert "Never" in herd("optace", "true", "-m", "cos.cat", "x86/CoRR.litmus").out


def test_a_bad_flag_makes_the_verdict_undefined(herd):
    Path("m.cat").write_text('"m"\nflag ~empty rf as reads')
    assert "\nUndef\n" in herd("badflag", "reads", "-m", "m.cat", SB).out


def test_exit_stops_at_the_first_failure(herd):
    done = herd("exit", "true", SB, "missing.litmus", MP)
    assert (done.status, done.out.count("Observation")) == (2, 1)


@pytest.mark.parametrize("option", ["candidates true", "debug top", "optace false", "suffix x"])
def test_an_option_that_would_change_the_output_gets_a_warning(herd, option):
    done = herd(*option.split())
    assert (done.status, done.out.count("Observation")) == (0, 2)
    assert "warning: herd7's option" in done.err


@pytest.mark.parametrize("command", [f"-badflag race {SB}", f"-conf own.cfg {SB}", "c.yaml"])
def test_other_commands_warn_of_what_only_run_heeds(cli, command):
    Path("own.cfg").write_text("badflag race\n")
    Path("c.yaml").write_text(f"conf: own.cfg\nmodels: [sc, tso]\ntests: {SB}\n")
    assert cli("compare", *command.split()).err.count("badflag' has no effect") == 1


def test_showflag_is_refused_where_it_would_pick_the_pictures(cli):
    Path("own.cfg").write_text("show prop\nshowflag race\n")
    assert cli("-conf", "own.cfg", SB).status == 0
    assert "own.cfg:2:10: unsupported" in cli("-conf", "own.cfg", "-o", "out/", SB).err
    assert cli("-conf", "own.cfg", "-show", "prop", "-o", "out/", SB).status == 0


def test_an_empty_list_of_names_leaves_out_no_test(cli):
    assert cli("-oknames", "", SB, MP).out.count("Observation") == 2


def test_the_library_is_searched_after_the_other_folders(cli):
    for folder, axiom in (("lib", "empty rf"), ("own", "")):
        Path(folder).mkdir()
        Path(folder, "m.cat").write_text(f'"m"\ninclude "cos.cat"\n{axiom}')
    assert "Never" in cli("-set-libdir", "lib", "-m", "m.cat", SB).out
    assert "Sometimes" in cli("-set-libdir", "lib", "-I", "own", "-m", "m.cat", SB).out


def test_standard_input_may_list_the_tests(cli):
    done = cli("run", stdin=f"# two\n{SB}\n\nmissing.litmus\n{MP}\n")
    assert (done.status, re.findall(r"Observation (\S+)", done.out)) == (2, ["SB", "MP"])


@pytest.mark.parametrize("option", ["-through all", "-optace true", "-dialect dartagnan", "-m sc"])
def test_a_campaign_takes_no_option_for_models(cli, option):
    Path("c.yaml").write_text(f"models: sc\ntests: {SB}\n")
    assert "a campaign names its own" in cli("compare", "c.yaml", *option.split()).err


def test_libdir_prints_the_folder_of_the_models(cli):
    assert Path(cli("-libdir").out.strip(), "tso.cat").is_file()


@pytest.mark.parametrize(
    ("option", "meant"),
    [("-var", "-variant"), ("-optac", "-optace"), ("-macro", "-macros"), ("-output", "--output")],
)
def test_no_option_is_matched_by_a_prefix(cli, option, meant):
    done = cli(option, "a", SB)
    assert (done.status, os.listdir()) == (2, ["x86"])
    assert f"unknown option '{option}'; did you mean '{meant}'?" in done.err


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_refuses_a_prefix(cli, command):
    assert "unknown option '-hel'" in cli(command, "-hel").err


def test_a_models_own_options_are_read_alike(cli):
    assert "Sometimes" in cli("-m", "sc -v -optace true -skipcheck sc", SB).out
    assert "Sometimes" in cli("-m", "-skipcheck sc sc", SB).out
    assert "in the model 'sc -skip sc': unknown option" in cli("-m", "sc -skip sc", SB).err


def test_c11_is_a_configuration_of_herd7s(cli, here):
    assert "cannot find cpp11.cfg" in cli("-c11", SB).err
    (here / "lib").mkdir()
    (here / "lib/cpp11.cfg").write_text("cat = sc.cat\nshow prop\ntimeout none\n")
    assert "Never" in cli("-c11", "-I", "lib", SB).out


@pytest.mark.parametrize("command", [f"-conf a.cfg -m sc -m tso {SB}", "c.yaml"])
def test_a_configuration_is_read_once(cli, here, monkeypatch, command):
    (here / "a.cfg").write_text("model overridden.cat\nunroll 1\n")
    (here / "c.yaml").write_text(f"conf: a.cfg\nmodels: [sc, tso]\ntests: {SB}\n")
    names, read = [], files.read
    monkeypatch.setattr(files, "read", lambda x, *rest: names.append(x) or read(x, *rest))
    assert cli("compare", *command.split()).status == 0
    assert names.count("a.cfg") == 1


def test_a_models_own_configuration_gives_macros_and_limits(cli, here):
    (here / "t.litmus").write_text("C t\n{}\nP0(int *x) { SET(*x); }\nexists (x=1)\n")
    for value in (1, 2):
        (here / f"{value}.def").write_text(f"SET(X) {{ X = {value}; }}\n")
        (here / f"{value}.cfg").write_text(f"macros {value}.def\nunroll {value}\n")
    assert "Always" in cli("-m", "rc11 -conf 1.cfg", "t.litmus").out
    both = ["compare", "-m", "rc11 -conf 1.cfg", "-m", "rc11 -conf 2.cfg", "t.litmus"]
    assert "differ on 'unroll'" in cli(*both).err
    assert "not 1.def and 2.def" in cli(*both, "-unroll", "1").err
    assert cli(*both, "-unroll", "1", "-macros", "2.def").status == 0


@pytest.mark.parametrize(
    "command",
    [f"run {SB} -m", f"explain {SB} -m", f"compare {SB} -m sc -m", f"profile {SB} -m",
     f"bench {SB} -m", "lint", "distinguish --arch X86 sc"],
)  # fmt: skip
def test_a_misspelt_variant_is_an_error(cli, switched, command):
    done = cli(*command.split(), switched, "-variant", "strnog")
    assert (done.status, done.out) == (2, "")
    assert "the variant 'strnog'; did you mean 'strong'?" in done.err


@pytest.mark.parametrize("function", [relmodel.check, relmodel.explain, relmodel.compare])
@pytest.mark.parametrize("variant", ["strnog", "title", "old"])
def test_and_in_python(switched, function, variant):
    with pytest.raises(relmodel.InputError, match=f"knows the variant '{variant}'"):
        function(SB, relmodel.load_model(switched, variants=variant))


def test_a_variant_in_a_file_has_its_place(cli, here, switched):
    (here / "a.cfg").write_text("\nvariant strnog\n")
    (here / "c.yaml").write_text(f"models: {switched}\ntests: x86\nvariants: [strong, strnog]\n")
    assert cli("-m", switched, "-conf", "a.cfg", SB).err.startswith("a.cfg:2:9: error")
    assert cli("compare", "c.yaml").err.startswith("c.yaml:3:20: error")


@pytest.mark.parametrize("command", ["run", "run -j2", "explain", "compare", "profile"])
def test_a_misspelt_variant_in_a_header_stops_only_its_test(cli, switched, command):
    done = cli(*command.split(), "-m", switched, with_header("Variant=fatal, strnog"), MP)
    assert (done.status, bool(done.out)) == (2, True)
    assert ":16: error: neither herd7 nor the model knows the variant 'strnog'" in done.err


def test_a_test_that_was_read_without_a_model_is_checked_with_one(switched):
    (test,) = relmodel.load_tests(with_header("Variant=Strong"))
    assert relmodel.check(test, switched).observation == "Never"
    with pytest.raises(relmodel.InputError, match="variant 'strong'"):
        relmodel.check(test, "tso")


def test_one_model_of_a_run_is_enough_to_know_a_variant(cli, switched):
    for rest in ([SB, "-variant", "strong"], [with_header("Variant=strong")]):
        done = cli("compare", "-m", "coherence", "-m", switched, "-m", "power", *rest)
        assert "by order" in done.out
        assert "variant" not in done.err
        assert "by sc" in cli("compare", "-m", "sc", "-m", "tso", "-m", switched, *rest).out
    assert cli("bench", "-n1", "-m", "sc", "-m", switched, "own.litmus").status == 0
    assert cli("lint", "sc", switched, "-variant", "strong").status == 0
    pair = ["distinguish", switched, "tso", "--arch", "X86", "--events", "4"]
    assert cli(*pair, "-variant", "strong").out.startswith("X86")


def test_the_default_models_have_variants_too(cli):
    assert cli("-variant", "nvlitmus", SB).status == 0
    assert "did you mean 'nvlitmus'?" in cli("-variant", "nvlitmos", SB).err


def test_a_model_that_cannot_be_read_is_blamed_before_its_variant(cli, here, switched):
    (here / "part.inc").unlink()
    assert "cannot find part.inc" in cli("-m", switched, "-variant", "strong", SB).err


@pytest.mark.parametrize("variant", ["mixed", "tagmem", "X0", "back", "pauth2", "sve:256", "oota"])
def test_variants_that_change_herd7s_results_are_refused(cli, variant):
    for done in (cli("-variant", variant, SB), cli(with_header(f"Variant={variant}"))):
        assert (done.status, "unsupported" in done.err) == (2, True)


@pytest.mark.parametrize("text", ["", "# nothing\n\n"])
def test_an_index_with_no_test(cli, here, text):
    (here / "@none").write_text(text)
    (here / "@outer").write_text(f"{SB}\n@none\n")
    assert cli("--judge", "@none").status == cli("compare", "@none").status == 2
    done = cli("@outer")
    assert "@outer:2:1: error: the index @none lists no tests" in done.err
    assert "Observation" in done.out


def test_a_bound_in_the_header_comes_before_the_option(cli):
    loop = "P0(atomic_int *x) { while (atomic_fetch_add(x, 1) < 7); }"
    Path("t.litmus").write_text(f"C t\nUnroll=1\n{{}}\n{loop}\nexists (x=8)")
    for option in ([], ["-unroll", "9"]):
        assert "\nLoop No\n" in cli(*option, "t.litmus").out
    assert ":8: error: expected a number for Unroll" in cli(with_header("Unroll=two")).err
