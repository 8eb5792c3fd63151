"""GCN litmus tests under gcn.cat."""

import pytest

from relmodel import InputError, UnsupportedError, check, load_model, text
from tests.tools.amdgpu.notation import gcn, litmus

WRITER = "Wx vm Wy"
RELAY = "Wx Wy / Ry vm Wz || Gz vm inv Rx"
LDS_RELAY = "Wx WY / RY lg Wz || Gz vm inv Rx"
CASES = [
    (1, f"{WRITER} || Gy vm inv Rx", "10", False),
    (2, "Wx Wy || Gy vm inv Rx", "10", True),
    (3, f"{WRITER} || Gy inv Rx", "10", True),
    (3, f"{WRITER} || Gy inv vm Rx", "10", True),
    (4, f"{WRITER} || Gy vm Rx", "10", True),
    (4, f"{WRITER} || Gy vm Gx", "10", False),
    (5, f"{WRITER} || Ry vm inv Rx", "10", False),
    (6, "Wx || Rx Rx", "10", False),
    (6, "Wx || Gx Gx", "10", False),
    (7, "Wx vm Gy vm inv || Wy vm Gx vm inv", "00", False),
    (7, "Wx vm Gy vm || Wy vm Gx vm", "00", False),
    (8, "Wx Gy vm inv || Wy vm Gx vm inv", "00", True),
    (8, "Wx vm Ry vm inv || Wy vm Gx vm inv", "00", True),
    (9, "Wx || Wy || Gx vm inv Gy || Gy vm inv Gx", "1010", False),
    (9, "Wx || Wy || Gx vm Gy || Gy vm Gx", "1010", False),
    (9, "Wx || Wy || Gx inv Gy || Gy vm inv Gx", "1010", True),
    (10, "Wx Wy / Ry Rx", "10", False),
    (10, "Wx Ry / Wy Rx", "00", False),
    (10, "Wx Wy || Ry Rx", "10", True),
    (11, "WX lg Wy / Ry RX", "10", False),
    (11, "Wx WY / RY lg Rx", "10", False),
    (11, "WX Wy / Ry RX", "10", True),
    (11, "Wx WY / RY Rx", "10", True),
    (12, "WX WY / RY RX", "10", False),
    (13, f"{WRITER} || Xy vm inv Kx", "10", True),
    (13, f"{WRITER} || Xy vm inv Rx", "10", False),
    (14, f"{WRITER} || Gy vm inv Wz / Rz Rx", "110", False),
    (15, RELAY, "110", True),
    (16, LDS_RELAY, "110", True),
]


@pytest.mark.parametrize(("case", "code", "values", "allowed"), CASES)
def test_reference_cases(case, code, values, allowed):
    outcome = check(text(litmus(code, values, f"case{case}")))
    assert outcome.observation == ("Sometimes" if allowed else "Never")


@pytest.mark.parametrize(
    ("code", "values", "forbidden_by"),
    [
        (RELAY, "110", {"cu-in-order", "stores-in-order"}),
        (LDS_RELAY, "110", {"stores-in-order"}),
        ("Wx Wy || Gy vm inv Rx", "10", {"stores-in-order"}),
        (f"{WRITER} || Gy vm Rx", "10", set()),
    ],
)
def test_a_result_that_depends_on_a_variant_is_flagged(code, values, forbidden_by):
    test = text(litmus(code, values))
    assert check(test).flags == {f"depends-on-{x}" for x in forbidden_by}
    for variant in ("cu-in-order", "stores-in-order"):
        outcome = check(test, load_model(variants=[variant]))
        assert (outcome.observation == "Never") == (variant in forbidden_by)
        assert f"depends-on-{variant}" not in outcome.flags


POINTERS = "0:v0=x; 0:v2=y; 0:v4=z; 0:v6=1; 1:v0=x; 1:v2=y; 1:v4=z;"
STALE = "exists (1:v10=1 /\\ 1:v11=0)"
READER = (
    "P1; flat_load_dword v10, v[2:3] glc; s_waitcnt vmcnt(0); buffer_wbinvl1_vol; "
    "flat_load_dword v11, v[0:1]"
)
WX, WY, WZ = (f"flat_store_dword v[{i}:{i + 1}], v6" for i in (0, 2, 4))


@pytest.mark.parametrize(
    ("between", "observation"),
    [
        (f"{WZ}; s_waitcnt vmcnt(1)", "Never"),
        (f"{WZ}; s_waitcnt vmcnt(2)", "Sometimes"),
        ("s_waitcnt vmcnt(1)", "Sometimes"),
        ("s_waitcnt lgkmcnt(0)", "Sometimes"),
        ("s_waitcnt 0", "Never"),
        # A masked store makes no event, and still counts.
        (f"s_mov_b64 exec, 0; {WZ}; s_mov_b64 exec, 1; s_waitcnt vmcnt(1)", "Never"),
        # The count is that of the path taken.
        (f"s_cmp_eq_u32 0, 1; s_cbranch_scc1 A; {WZ}; A: s_waitcnt vmcnt(1)", "Never"),
        (f"s_cmp_eq_u32 1, 1; s_cbranch_scc1 A; {WZ}; A: s_waitcnt vmcnt(1)", "Sometimes"),
        *(
            (
                f"A: {WZ}; s_add_u32 s0, s0, 1; s_cmp_lt_u32 s0, 2; s_cbranch_scc1 A; "
                f"s_waitcnt vmcnt({count})",
                observation,
            )
            for count, observation in ((2, "Never"), (3, "Sometimes"))
        ),
    ],
)
def test_what_a_wait_covers(between, observation):
    assert check(gcn(POINTERS, STALE, f"P0; {WX}; {between}; {WY}", READER)).observation == (
        observation
    )


@pytest.mark.parametrize(("wait", "observation"), [("lgkmcnt", "Never"), ("vmcnt", "Sometimes")])
def test_the_address_decides_where_a_flat_access_goes(wait, observation):
    writer = f"P0@cu0; {WX}; s_waitcnt {wait}(0); {WY}"
    test = gcn(POINTERS, STALE, writer, READER.replace("P1", "P1@cu0"), info="LDS=x")
    assert check(test).observation == observation


def test_gfx6_uses_buffers():
    access = "buffer_{}_dword v{}, off, s[{}], 0".format
    writer = f"P0; {access('store', 6, '0:3')}; s_waitcnt vmcnt(0); {access('store', 6, '4:7')}"
    reader = f"P1; {access('load', 10, '4:7')} glc; s_waitcnt vmcnt(0); buffer_wbinvl1; " + access(
        "load", 11, "0:3"
    )
    initial = "0:s0=x; 0:s4=y; 0:v6=1; 1:s0=x; 1:s4=y;"
    outcome = check(gcn(initial, STALE, writer, reader, info="Target=tahiti"))
    assert sorted(outcome.states) == [(0, 0), (0, 1), (1, 1)]


def test_updates_are_atomic():
    add = "global_atomic_add v[0:1], v6, off"
    test = gcn("0:v0=x; 0:v6=1; 1:v0=x; 1:v6=-3;", "exists (x=0)", f"P0; {add}", f"P1; {add}")
    assert list(check(test).states) == [(-2,)]


@pytest.mark.parametrize(
    ("code", "info", "error", "message"),
    [
        ("flat_load_dword v2, v[0:1]; v_mov_b32 v3, v2", "", UnsupportedError, "wait is missing"),
        ("s_nop 0", "Target=gfx1030", UnsupportedError, "only gfx6 to gfx9"),
        ("s_nop 0", "Target=gfx90a", UnsupportedError, "only gfx6 to gfx9"),
        ("buffer_gl0_inv", "", UnsupportedError, "unknown instruction"),
        ("s_dcache_inv", "", UnsupportedError, "outside the memory model"),
        ("s_barrier", "", UnsupportedError, "not modelled"),
        ("v_add_f32 v2, v3, v4", "", UnsupportedError, "not modelled"),
        ("flat_load_dwordx2 v[2:3], v[0:1]", "", UnsupportedError, "outside the memory model"),
        ("s_mov_b64 exec, -1", "", UnsupportedError, "other than lane 0"),
        ("ds_read_b32 v2, v0", "", UnsupportedError, "not a location in LDS"),
        ("global_load_dword v2, v[0:1], off", "LDS=x", UnsupportedError, "cannot reach"),
        ("global_load_dword v2, v[0:1], off", "Target=gfx803", InputError, "gfx8 has no"),
        ("flat_load_dword v2, v0", "", InputError, "64 bits"),
        ("s_branch nowhere", "", InputError, "no label"),
        ("s_nop 0", "LDS=xx", InputError, "did you mean 'x'"),
    ],
)
def test_refusals(code, info, error, message):
    with pytest.raises(error, match=message) as caught:
        check(gcn("0:v0=x;", "exists (0:v2=0)", f"P0; {code}", info=info))
    assert caught.value.span.line > 1


def test_lds_is_not_shared_between_cus():
    with pytest.raises(InputError, match="one work-group"):
        check(text(litmus("WX || RX", "1")))
