import json
from collections import Counter
from itertools import islice

import pytest

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.cli import main
from relmodel.running import api, loading
from relmodel.tools.synthesis.cycles import generate
from relmodel.tools.synthesis.writers import WRITABLE
from tests.tools.synthesis.kernel import MACROS, kernel

ANYTHING = loading.text('"Every candidate"\ninclude "cos.cat"', "anything.cat")


def named(architecture, size, only=None):
    return {test.name: test for test in generate(architecture, size, only)}


def observations(tests, model):
    results = api.check_many([loading.text(test.text) for test in tests], model)
    assert not results.failures
    return {outcome.test: str(outcome.observation) for outcome in results}


def test_families_have_their_conventional_names():
    by_size = {}
    for test in generate("X86", 6, only=[]):
        by_size.setdefault(test.accesses, set()).add(test.name)
    assert by_size == {
        2: {"CoWW", "CoRW1", "CoWR0"},
        3: {"CoRR", "CoRW2"},
        4: {"SB", "MP", "LB", "R", "S", "2+2W"},
        5: {"WRC", "RWC", "WWC", "WRW+WR", "WRW+2W", "WRR+2W"},
        6: {"IRIW", "IRRWIW", "IRWIW", "ISA2", "W+RWC", "3.SB", "3.LB", "3.2W"}
        | {f"Z6.{i}" for i in range(6)},
    }


def test_rotations_are_written_once():
    tests = list(generate("X86", 6, ["mfence"]))
    assert [x.name for x in tests if x.family == "SB"] == ["SB+mfences", "SB+mfence+po", "SB"]
    counts = Counter(test.family for test in tests)
    assert (counts["MP"], counts["3.SB"], counts["IRIW"], counts["ISA2"]) == (4, 4, 3, 8)
    # Two of their threads look alike, but no rotation maps these families to themselves.
    assert {counts[f"Z6.{i}"] for i in range(6)} == {8}


def test_text_of_a_test():
    assert named("X86", 4)["MP+mfence+po"].text == (
        "X86 MP+mfence+po\n"
        '"The cycle mfence rf po fr"\n'
        "{ }\n"
        " P0         | P1          ;\n"
        " MOV [x],$1 | MOV EAX,[y] ;\n"
        " MFENCE     | MOV EBX,[x] ;\n"
        " MOV [y],$1 |             ;\n"
        "exists (1:EAX=1 /\\ 1:EBX=0)\n"
    )


@pytest.mark.parametrize("architecture", WRITABLE)
def test_each_outcome_is_a_candidate_that_sc_forbids(architecture):
    tests = list(islice(generate(architecture, 5), 1000))
    assert len({x.name.lower() for x in tests}) == len(tests)
    assert len({x.text.split("\n", 2)[2] for x in tests}) == len(tests)
    sample = tests[:: len(tests) // 30]
    assert set(observations(sample, "sc").values()) == {"Never"}
    assert "Never" not in observations(sample, ANYTHING).values()


@pytest.mark.parametrize(
    ("architecture", "forbidden", "allowed"),
    [
        ("X86", "SB+mfences MP", "SB+mfence+po R"),
        ("RISCV", "MP+fence.w.w+addr MP+poprl+poaqp LB+data+ctrl", "MP+fence.w.w+ctrlfencei"),
        ("AArch64", "MP+dmb.st+ctrlisb SB+polas LB+addr+data", "MP+dmb.st+ctrl SB+polqs"),
        ("PPC", "MP+lwsync+addr MP+sync+ctrlisync", "SB+lwsyncs"),
        ("ARM", "MP+dmb.st+addr LB+data+ctrl", "MP+dmb+ctrl"),
        ("C", "MP+porlxrel+poacqrlx SB+poscscs", "MP+porlxrel+addr SB+fenceacqrels"),
        (
            "PTX",
            "MP+porlxrel+poacqrlx+gpu-ctas MP+poweakrel+proxyacqsur+cta-1cta "
            "MP+fencerel+fenceacq+cluster-1cluster",
            "MP+porlxrel+poacqrlx+cta-ctas MP+poweakrel+poacqsur+cta-1cta "
            "MP+fencerel+fenceacq+cluster-ctas MP+fenceacq+fencerel+cluster-1cluster",
        ),
    ],
)
def test_names_say_what_the_tests_do(architecture, forbidden, allowed):
    wanted = dict.fromkeys(forbidden.split(), "Never") | dict.fromkeys(allowed.split(), "Sometimes")
    tests = islice((x for x in generate(architecture, 4) if x.name in wanted), len(wanted))
    assert observations(tests, None) == wanted


def test_the_kernels_critical_sections():
    only = ["rcu-lock", "rcu-unlock", "sync-rcu", "lock", "unlock"]
    tests = {x.name: loading.text(x.text) for x in generate("C", 4, only, macros=MACROS)}
    assert "  spin_lock(z);\n  WRITE_ONCE(*x, 1);" in tests["MP+lockeds"].text
    for name, observation in (("MP+sync-rcu+rcu", "Never"), ("MP+rcus", "Sometimes")):
        assert api.check(tests[name], kernel(), macros=MACROS).observation == observation


def test_rare_instructions_are_written_on_request():
    assert "MP+ponarel+poacqna" not in named("C", 4)
    assert "*x = 1;" in named("C", 4, ["na", "rel", "acq"])["MP+ponarel+poacqna"].text


def test_bad_requests():
    with pytest.raises(InputError, match="did you mean 'mfence'"):
        generate("x86", 4, ["mfense"])
    with pytest.raises(InputError, match="from 2 to 12"):
        generate("X86", 1)
    with pytest.raises(UnsupportedError, match="but not BPF"):
        generate("BPF", 4)


def test_command_keeps_files_that_differ(tmp_path, capsys):
    command = ["generate", "--arch", "x86", "--only", "MFENCE", "--out", str(tmp_path)]
    (tmp_path / "SB.litmus").write_text("mine")
    assert main(command) == 2
    assert "SB.litmus holds something else" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert main([*command, "--force", "--format", "json"]) == 0
    assert len(json.loads(capsys.readouterr().out)["tests"]) == len(list(tmp_path.iterdir())) == 31
    assert main(command) == 0


def test_command_writes_nothing_past_the_limit(tmp_path):
    assert main(["generate", "--arch", "X86", "--limit", "5", "--out", str(tmp_path / "x")]) == 3
    assert not list(tmp_path.iterdir())
