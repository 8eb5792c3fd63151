"""The mapping check, on listings of our own and on llc's output."""

import json
from itertools import product

import pytest

from relmodel import InputError, LimitError, Settings, UnsupportedError, check_all, text
from relmodel.base import files
from relmodel.cli import main
from relmodel.tools.amdgpu import comparison
from relmodel.tools.amdgpu.mapping import check_mapping
from relmodel.tools.amdgpu.sweep import SCOPES, cases, sweep_mappings
from tests.tools.amdgpu.notation import LLC, module, needs_llc

BUNDLED = files.bundled("litmus") / "amdgpu"
STALE = "exists (r0=1 /\\ r1=0)"
RESULTS = "store i32 %a, G %r0; store i32 %b, G %r1"
WAIT, INV = "s_waitcnt vmcnt(0)", "buffer_wbinvl1_vol"
FLAG = "flat_load_dword v10, v[2:3]"
TARGETS = ("gfx803", "gfx900")


def message_passing(scope, ordering):
    """The threads are as far apart as the scope can reach."""
    name = "" if scope == "system" else f"<{scope}>"
    return module(
        "workgroups: P0 P1\n" * (scope not in ("agent", "system")) + STALE,
        f"store i32 1, G %x; store atomic i32 1, G %y {name} release",
        f"%a = load atomic i32, G %y {name} {ordering}; %b = load i32, G %x; {RESULTS}",
    )


def listing(reader, release=WAIT):
    """Return code for `message_passing` with a given sequence for the flag's load."""
    start = "s_load_dwordx8 s[8:15], s[0:1], 0; s_waitcnt lgkmcnt(0); v_mov_b32 v12, 1; "
    start += "".join(f"v_mov_b32 v{i}, s{8 + i}; " for i in range(8))
    code = (
        f"P0: {start}flat_store_dword v[0:1], v12; {release}; flat_store_dword v[2:3], v12; "
        f"s_endpgm; P1: {start}{reader}; flat_load_dword v11, v[0:1]; {WAIT}; "
        "flat_store_dword v[4:5], v10; flat_store_dword v[6:7], v11; s_endpgm"
    )
    return text(code.replace("; ", "\n"), "t.s")


def given(reader, release=WAIT, scope="agent", ordering="acquire", **options):
    test = message_passing(scope, ordering)
    return check_mapping(test, "gfx803", asm=listing(reader, release), **options)


@pytest.mark.parametrize(
    ("scope", "ordering"), list(product(SCOPES, ("unordered", "monotonic", "acquire", "seq_cst")))
)
def test_the_load_sequences_of_2017(scope, ordering):
    """LLVM then left glc off monotonic loads, which only the progress rule can show."""
    wide, acquires = scope in ("agent", "system"), ordering in ("acquire", "seq_cst")
    reader = f"{FLAG} glc; {WAIT}; {INV}" if wide and acquires else FLAG
    reader = f"{WAIT}; {reader}" if wide and ordering == "seq_cst" else reader
    report = given(reader, WAIT if wide else "s_nop 0", scope, ordering)
    assert (report.source.observation == "Never") == (acquires and (wide or scope == "workgroup"))
    assert not report.violations
    spins = [(x.kernel, x.location, x.target.text) for x in report.spins]
    assert spins == [("P1", "y", FLAG)] * (wide and ordering == "monotonic")
    assert report.status == len(spins)


@pytest.mark.parametrize(
    ("reader", "violations", "spins"),
    [
        (f"{FLAG} glc; {WAIT}", 1, 0),
        (f"{FLAG} glc; {INV}; {WAIT}", 1, 0),
        (f"{FLAG}; {WAIT}; {INV}", 0, 0),
        (f"{FLAG}; {WAIT}", 1, 1),
        (f"a: {FLAG}; {WAIT}; {INV}; v_cmp_eq_u32 vcc, 0, v10; s_cbranch_vccnz a", 0, 0),
        (f"a: {FLAG}; {WAIT}; v_cmp_eq_u32 vcc, 0, v10; s_cbranch_vccnz a; {INV}", 0, 1),
    ],
)
def test_faulty_readers(reader, violations, spins):
    report = given(reader)
    assert [(x.state, x.forbidden_by) for x in report.violations] == [((1, 0), ())] * violations
    assert len(report.spins) == spins


def test_a_result_says_which_variant_it_rests_on():
    reader = f"{FLAG} glc; {WAIT}; {INV}"
    (violation,) = given(reader, "s_nop 0").violations
    assert violation.forbidden_by == ({"stores-in-order"},)
    report = given(reader, "s_nop 0", variants=["stores-in-order"])
    assert (report.status, report.excused) == (0, (violation,))
    with pytest.raises(InputError, match="did you mean 'cu-in-order'"):
        given(reader, variants=["cu-inorder"])


def test_minimize():
    report = given(f"{WAIT}; {FLAG} glc; s_waitcnt 0; {INV}; {INV}", minimize=True)
    assert [(x.kernel, x.counter, x.purpose) for x in report.needs] == [
        ("P0", "lgkmcnt", "register"),
        ("P0", "vmcnt", "ordering"),
        ("P1", "lgkmcnt", "register"),
        ("P1", "vmcnt", "not needed"),
        ("P1", "vmcnt", "ordering"),
        ("P1", "expcnt", "not needed"),
        ("P1", "lgkmcnt", "not needed"),
        ("P1", None, "not needed"),
        ("P1", None, "ordering"),
        ("P1", "vmcnt", "register"),
    ]


def test_a_wait_that_a_register_needs_may_order_too():
    report = given(f"{FLAG} glc; {WAIT}; {INV}; v_mov_b32 v20, v10", minimize=True)
    assert [x.purpose for x in report.needs[3:5]] == ["ordering", "ordering"]


def test_minimize_keeps_what_a_variant_would_need():
    report = given(f"{FLAG} glc; {WAIT}; {INV}", "s_nop 0", minimize=True)
    assert [x.purpose for x in report.needs if x.place.text == INV] == ["ordering"]


def test_refusals():
    with pytest.raises(UnsupportedError, match="a wait is missing"):
        given(f"{FLAG}; v_mov_b32 v20, v10")
    with pytest.raises(UnsupportedError, match="no execution"):
        given("a: s_branch a")
    with pytest.raises(UnsupportedError, match="gfx6 to gfx9"):
        check_mapping(message_passing("agent", "acquire"), "gfx942")
    aligned = "@a = addrspace(3) global i32 undef\n@b = addrspace(3) global i32 undef, align 8"
    test = module("exists (a=1)", "store i32 1, L @a; store i32 1, L @b", variables=aligned)
    with pytest.raises(UnsupportedError, match="cannot tell where"):
        check_mapping(test, "gfx803", asm=listing(FLAG))
    with pytest.raises(UnsupportedError, match="store it"):
        check_mapping(module("exists (0:a=0)", "%a = load i32, G %x"), "gfx803", asm=listing(FLAG))


def test_a_missing_compiler_is_named(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(["mapping", "--sweep", "--mcpu", "gfx900"]) == 2
    assert "needs LLVM's llc" in capsys.readouterr().err


def test_command(tmp_path, capsys):
    test, code, picture = (tmp_path / name for name in ("t.ll", "t.s", "t.dot"))
    test.write_text(message_passing("agent", "acquire").text)
    code.write_text(listing(f"{FLAG} glc; {WAIT}").text)
    command = ["mapping", str(test), "--mcpu", "gfx803", "--asm", str(code)]
    assert main([*command, "--dot", str(picture), "--minimize"]) == 1
    shown = capsys.readouterr().out
    assert "P1 @P1: Gy vm Rx" in shown
    assert "the source forbids [r0]=1; [r1]=0;" in shown
    assert "flat_load_dword v11" in picture.read_text()
    assert main([*command, "--format", "json"]) == 1
    (violation,) = json.loads(capsys.readouterr().out)["violations"]
    assert violation["state"] == {"[r0]": 1, "[r1]": 0}
    assert violation["explanation"]["findings"]


@needs_llc
@pytest.mark.parametrize("mcpu", TARGETS)
def test_the_sweep_is_sound(mcpu):
    """The two targets take turns, to keep the test short."""
    chosen = [x for x in cases() if x.scope in SCOPES[2:4]][TARGETS.index(mcpu) :: 5]
    sweep = sweep_mappings(mcpu, only=chosen, llc=LLC)
    assert sweep.status == 0
    for case, report in sweep.rows:
        inclusive = case.scope == "agent" or case.together
        fenced, strong = case.form == "fence", (case.write, case.read) == ("seq_cst", "seq_cst")
        ordered = {
            "MP": fenced or not {case.write, case.read} & {"unordered", "monotonic"},
            "CoRR": case.read != "unordered",
            "SB": strong or (case.form, case.read) == ("rmw", "acq_rel"),
            "IRIW": strong,
        }[case.shape]
        assert (report.source.observation == "Never") == (inclusive and ordered), case


@needs_llc
@pytest.mark.parametrize("mcpu", TARGETS)
@pytest.mark.parametrize(
    ("name", "forbidden_by"),
    [
        ("MP+agent", None),
        ("MP+spin", None),
        ("MP+lds", None),
        ("lock", None),
        ("MP+rmw-scalar", []),
        ("relay", [{"cu-in-order"}, {"stores-in-order"}]),
        ("relay+lds", [{"stores-in-order"}]),
    ],
)
def test_llc_on_the_bundled_tests(mcpu, name, forbidden_by):
    report = check_mapping(BUNDLED / f"{name}.ll", mcpu, llc=LLC)
    assert report.source.observation == "Never"
    assert not report.spins
    found = [list(x.forbidden_by) for x in report.violations]
    assert found == ([] if forbidden_by is None else [forbidden_by])
    if name == "MP+rmw-scalar":
        assert report.sketches["reader"].endswith("Xy vm inv Kx")


@needs_llc
@pytest.mark.parametrize("mcpu", TARGETS)
def test_lds_variables_and_flat_pointers_to_them(mcpu):
    variables = "".join(f"@{x} = addrspace(3) global i32 undef\n" for x in ("b", "c", "a"))
    test = module(
        "workgroups: P0 P1\nexists (a=1 /\\ b=2 /\\ c=3)",
        "store i32 2, L @b; store i32 1, L @a",
        "%v = load atomic i32, G %x monotonic; %z = icmp eq i32 %v, 0; "
        "%p = select i1 %z, ptr addrspacecast (L @c to ptr), ptr %y; store i32 3, ptr %p; "
        "%w = load volatile i32, L @a",
        variables=variables,
        arguments="G %x, ptr %y",
    )
    assert list(check_mapping(test, mcpu, llc=LLC).target.states) == [(1, 2, 3)]


@needs_llc
@pytest.mark.parametrize(("mcpu", "pointer"), list(product(TARGETS, "GL")))
def test_updates_compute_the_same_at_both_levels(mcpu, pointer):
    names = ["xchg", "add", "sub", "and", "nand", "or", "xor", "max", "min", "umax", "umin"]
    code = [f"%o{x} = atomicrmw {x} {pointer} %{x}, i32 -6 <agent> monotonic" for x in names]
    code.append(f"%p = cmpxchg {pointer} %cas, i32 12, i32 %osub monotonic monotonic")
    names.append("cas")
    test = module(
        f"init: {'; '.join(f'{x}=12' for x in names)}\nlocations [{'; '.join(names)}]",
        "; ".join(code),
        arguments=", ".join(f"{pointer} %{x}" for x in names),
    )
    report = check_mapping(test, mcpu, llc=LLC)
    assert list(report.target.states) == [(6, 8, 12, 12, -6, -9, -2, 18, -6, 12, -6, -10)]
    assert report.status == 0


def test_copies_of_a_free_value_permit_only_equal_values():
    """The source's load buffering gives r0 = r1 = S1, which is no excuse for r0=1 and r1=0."""
    relaxed = "<agent> monotonic"
    test = module(
        STALE,
        f"%a = load atomic i32, G %x {relaxed}; store atomic i32 %a, G %y {relaxed}",
        f"%a = load atomic i32, G %y {relaxed}; store atomic i32 %a, G %x {relaxed}; "
        "store i32 %a, G %r0; store i32 %a, G %r1",
    )
    report = check_mapping(test, "gfx803", asm=listing(f"{FLAG} glc; {WAIT}"))
    assert (1, 0) in [x.state for x in report.violations]


def test_all_states_are_compared_even_if_only_a_verdict_is_asked_for():
    report = given(f"{FLAG} glc; {WAIT}", settings=Settings(verdict_only=True))
    assert report.source.exhaustive and report.target.exhaustive and len(report.violations) == 1


def test_code_whose_states_are_not_listed_is_not_called_sound(monkeypatch):
    def past_the_limit(tests, models, _):
        return check_all(tests, models, Settings(verdict_only=True))

    monkeypatch.setattr(comparison, "check_all", past_the_limit)
    with pytest.raises(LimitError, match="too many executions"):
        given(f"{FLAG}; {WAIT}")
