import json

import pytest

import relmodel


def model(body):
    return relmodel.load_model(relmodel.text(f'include "cos.cat"\n{body}'))


def verdict(first, second, architecture="RISCV"):
    return relmodel.distinguish_both(model(first), model(second), architecture, 0).verdict


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("addr ; (data | ctrl)", "addr ; ctrl | addr ; data", "equivalent"),
        ("(addr | data)*", "(addr* ; data)* ; addr*", "equivalent"),
        ("(addr ; data)+", "addr ; (data ; addr)* ; data", "equivalent"),
        ("(po ; rf)^-1", "rf^-1 ; po^-1", "equivalent"),
        ("po \\ (W * R)", "[~W] ; po | po ; [~R]", "equivalent"),
        ("po+", "po", "equivalent"),
        ("co ; co?", "co", "equivalent"),
        ("rf", "[W] ; (rfe | rfi) ; [R]", "equivalent"),
        ("co \\ int", "co & ext", "equivalent"),
        ("fencerel(F) & int", "fencerel(F)", "equivalent"),
        ("((addr | data) ; rf) & loc", "(addr ; rf) & loc | (data ; rf) & loc", "equivalent"),
        ("range(addr ; (rf | co))", "range(addr ; rf) | range(addr ; co)", "equivalent"),
        ("let rec x = addr | x ; data in x", "addr ; data*", "equivalent"),
        (
            "let rec x = addr | y ; rf and y = data | x ; x in x",
            "let rec y = x ; x | data and x = y ; rf | addr in x",
            "equivalent",
        ),
        ("R & W", "0", "second inside"),
        ("fr", "rf^-1 ; co", "first inside"),
        ("addr ; (data & ctrl)", "(addr ; data) & (addr ; ctrl)", "first inside"),
        ("po \\ addr+", "po \\ addr", "first inside"),
        ("ext ; ext", "ext", "unknown"),
        ("fr ; co", "fr", "unknown"),
    ],
)
def test_relations(first, second, expected):
    assert relmodel.distinguish_relations("sc", first, second, "RISCV", 0).verdict == expected


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("acyclic po | rf", "irreflexive (rf | po) ; (po | rf)*", "equivalent"),
        ("acyclic addr ; rf", "acyclic rf ; addr", "equivalent"),
        ("acyclic po | rf | co", "acyclic [M] ; po ; [M] | rf | co", "equivalent"),
        ("irreflexive po ; fr?", "irreflexive po irreflexive fr ; po", "equivalent"),
        ("empty rmw & (fre ; coe)", "irreflexive fre ; coe ; rmw^-1", "equivalent"),
        ("with o from {po, co} acyclic o|rf", "with o from {co, po} acyclic rf|o", "equivalent"),
        ("acyclic po | rf", "irreflexive po ; rf", "first inside"),
        ("~empty rfe", "~empty rf", "first inside"),
        ("flag ~empty rf as f", "flag ~empty rfe as f flag ~empty rfi as f", "equivalent"),
        ("flag ~empty rf as f", "flag ~empty rfe as f", "same outcomes"),
        ("flag ~empty rf as f", "flag ~empty rf as g", "same outcomes"),
        ("undefined_unless empty rf", "", "same outcomes"),
    ],
)  # fmt: skip
def test_models(first, second, expected):
    assert verdict(first, second) == expected


def test_laws_are_those_of_the_architecture():
    pair = "empty [M] ; po \\ (W * R)", "empty [R] ; po | [W] ; po ; [~R]"
    assert verdict(*pair, "X86") == "equivalent"
    assert verdict(*pair, "RISCV") == "second inside"


def test_two_choices_among_equal_sets_stay_two():
    two = "with a from linearisations(R \\ X, 0) with b from linearisations(R & ~X, 0) empty a & b"
    one = "with a from linearisations(R \\ X, 0) empty a"
    assert verdict(one, two) == "first inside"


def test_a_model_that_takes_sets_apart_is_proved_only_where_they_are_empty():
    text = "let one(s) = match s with || {{}} -> 0 || x ++ rest -> po end  empty one({})"
    found = relmodel.distinguish_both(model(text.format("Acq")), model(""), "RISCV", 0)
    assert found.excluded == ["tests with an event in Acq"]
    assert verdict(text.format("R"), "") == "unknown"


@pytest.mark.parametrize(
    ("architecture", "first", "second", "features"),
    [
        ("RISCV", 'if "mixed" empty rfe end', "", ["mixed-size accesses"]),
        ("AArch64", "empty [TLBI] ; po ; [FAULT]", "empty [TLBI \\ TLBI] ; po ; [FAULT]",
         ["faults and system instructions"]),
        ("PTX", "empty issues", "", ["bulk copies"]),
    ],
)  # fmt: skip
def test_a_proof_for_plain_tests_alone_is_no_equivalence(architecture, first, second, features):
    found = relmodel.distinguish_both(model(first), model(second), architecture, 0)
    assert (found.verdict, found.unproved_features) == ("in part", features)


def test_models_that_see_other_events_get_no_proof():
    detailed = relmodel.load_model(relmodel.text("catdep\nempty po"))
    plain = relmodel.load_model(relmodel.text("empty po"))
    assert relmodel.distinguish_both(detailed, plain, "AArch64", 0).verdict == "unknown"


def test_the_command_proves_one_way_and_finds_a_test_the_other(cli, here):
    done = cli("distinguish", "tso", "sc", "--arch", "X86", "--both", "--out", "found")
    assert done.status == 0
    assert done.err.startswith("sc is stronger than tso")
    assert "at every size" not in done.err
    assert [path.read_text() for path in (here / "found").iterdir()] == [done.out]


def test_the_command_finds_a_test_for_a_flag(cli, here):
    (here / "a.cat").write_text("flag ~empty rf as seen")
    (here / "b.cat").write_text("flag ~empty rfe as seen")
    done = cli("distinguish", "a.cat", "b.cat", "--arch", "X86", "--both", "--format", "json")
    record = json.loads(done.out)
    assert (record["verdict"], record["unproved_flags"]) == ("same outcomes", ["seen"])
    assert record["flag_search"]["test"]["flag"] == "seen"


def test_the_command_compares_relations(cli):
    asked = "distinguish", "tso", "--arch", "X86", "--relations"
    assert cli(*asked, "rf", "rfe | rfi").out.startswith("'rf' and 'rfe | rfi' are equal at every")
    done = cli(*asked, "rfi", "coi")
    assert "incomparable" in done.err
    assert done.out.count("X86 ") == 2
    assert "--relations:1:1: error: unbound name 'rff'" in cli(*asked, "rff", "rf").err
    assert "expected a relation, found a set" in cli(*asked, "rf", "R").err
    assert cli("distinguish", "tso", "--arch", "X86", "--both").status == 2


@pytest.mark.parametrize("asked", [("sc", "--both"), ("--relations", "po", "po")])
def test_a_misspelt_label_is_an_error_though_a_proof_needs_no_search(cli, asked):
    done = cli("distinguish", "sc", *asked, "--arch", "X86", "--only", "mfense")
    assert done.status == 2 and "did you mean 'mfence'" in done.err


def test_a_refused_search_for_flags_is_reported(cli, here):
    (here / "a.cat").write_text("flag ~empty different-values(po) as seen")
    (here / "b.cat").write_text("flag ~empty po as seen")
    done = cli("distinguish", "a.cat", "b.cat", "--arch", "X86", "--both")
    assert done.status == 2 and "No search for a test: " in done.out
