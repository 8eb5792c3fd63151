"""Expected values are worked out from the PTX ISA's definitions."""

import pytest

from relmodel.base.errors import InputError, UnsupportedError
from tests.tools.verify.kernels import kinds, run

VALUES = [
    ("add.s32 r1, -1, 3", 2),
    ("add.sat.s32 r1, 0x7fffffff, 3", 0x7FFFFFFF),
    ("mul.hi.s32 r1, -2, 3", -1),
    ("mul.hi.u32 r1, -2, 3", 2),
    ("mul.wide.s16 r1, -2, 3", -6),
    ("mad24.lo.s32 r1, 0xffffff, 3, 1", -2),
    ("div.s32 r1, -7, 2", -3),
    ("rem.s32 r1, -7, 2", -1),
    ("min.s32 r1, -7, 2", -7),
    ("min.u32 r1, -7, 2", 2),
    ("shl.b32 r1, 1, 40", 0),
    ("shr.s32 r1, -8, 40", -1),
    ("shf.l.wrap.b32 r1, 0x80000000, 1, 33", 3),
    ("shf.r.clamp.b32 r1, 0, 5, 99", 5),
    ("bfe.s32 r1, 0xf00, 8, 4", -1),
    ("bfe.u32 r1, 0x80000000, 31, 9", 1),
    ("bfi.b32 r1, 5, 0xffff, 4, 4", 0xFF5F),
    ("bfind.s32 r1, -5", 2),
    ("bfind.shiftamt.u32 r1, 0", -1),
    ("clz.b64 r1, 1", 63),
    ("brev.b32 r1, 1", 1 << 31),
    ("fns.b32 r1, 0xaaaaaaaa, 3, 2", 5),
    ("fns.b32 r1, 0xaaaaaaaa, 2, -1", 1),
    ("bmsk.wrap.b32 r1, 1, 2", 6),
    ("szext.clamp.s32 r1, 0x18, 4", -8),
    ("prmt.b32 r1, 0x80332211, 0x44, 0xb401", 0xFF441122),
    ("prmt.b32.f4e r1, 0x33221100, 0x44, 1", 0x44332211),
    ("lop3.b32 r1, 0xf0, 0xcc, 0xaa, 0x1a", 0x1A),
    ("add.cc.u32 r2, -1, 2; addc.u32 r1, r2, 5", 7),
    ("sub.cc.u32 r2, 0, 1; subc.u32 r1, 5, 1", 3),
    ("mov.b64 d1, {1, 2}; mov.b64 {_, r1}, d1", 2),
    ("cvt.s32.s8 r1, 0x1ff", -1),
    ("cvt.sat.u8.s32 r1, 300", 255),
    ("cvt.rni.s32.f32 r1, 2.5", 2),
    ("cvt.rzi.u32.f32 r1, -2.5", 0),
    ("cvt.rn.f32.u32 r1, 16777217", 0x4B800000),
    ("fma.rn.f32 r1, 0f3f800001, 0f3f800001, 0fbf800002", 0x28800000),
    ("max.f32 r1, 0f7fffffff, 1.0", 0x3F800000),
    ("setp.ltu.f32 p1|p2, 0f7fffffff, 0.0; selp.b32 r1, 1, 2, p2", 2),
    ("setp.lt.and.s32 p1, -1, 0, !t1; selp.b32 r1, 1, 2, p1", 1),
    ("set.hs.u32.u32 r1, -1, 0", -1),
    ("mov.b32 r1, 4; @t1 mov.b32 r1, 5; @t0 add.s32 r1, r1, 010", 12),
    ("st.global.u8 [x+1], 0x1ff; ld.global.s16 r1, [x]", -256),
    ("st.global.v2.u32 [x], {1, 2}; ld.global.u64 d1, [x]; mov.b64 {r2, r1}, d1", 2),
    ("st.u32 [x], 3; atom.inc.u32 r2, [x], 3; ld.u32 r1, [x]", 0),
    ("atom.dec.u32 r2, [x], 9; ld.u32 r1, [x]", 9),
    ("{ .local .b32 a[2]; st.local.u32 [a+4], 7; cvta.local.u64 d1, a; ld.u32 r1, [d1+4]; }", 7),
    ("st.shared.u32 [s+4], 7; cvta.shared.u64 d1, s; ld.u32 r1, [d1+4]", 7),
    ("T: .branchtargets FAIL, B; brx.idx 1, T; B: mov.b32 r1, 1", 1),
]


@pytest.mark.parametrize("start", range(0, len(VALUES), 10))
def test_values(start):
    cases = VALUES[start : start + 10]
    body = "\n".join(
        f"{{ {code}; }} setp.ne.b32 p8, r1, {value}; @p8 trap; st.u64 [x], 0;".replace(
            "}; }", "} }"
        )
        for code, value in cases
    )
    assert [x.span.line_text for x in run(body).findings] == []


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("shfl.sync.down.b32 r1, t, 2, 31, -1", [2, 3, None, None]),
        ("shfl.sync.up.b32 r1, t, 1, 0, -1", [0, 0, 1, 2]),
        ("shfl.sync.bfly.b32 r1, t, 1, 31, -1", [1, 0, 3, 2]),
        ("shfl.sync.idx.b32 r1, t, 1, 0x1e1f, -1", [1, 1, 3, 3]),
        ("vote.sync.ballot.b32 r1, !t1, -1", [13] * 4),
        ("redux.sync.add.u32 r1, t, -1", [6] * 4),
        ("shr.u32 r2, t, 1; match.any.sync.b32 r1, r2, -1", [3, 3, 12, 12]),
        ("elect.sync _|p1, -1; selp.b32 r1, 1, 0, p1", [1, 0, 0, 0]),
        ("bar.red.popc.u32 r1, 0, !t0", [3] * 4),
    ],
)
def test_exchanges(code, expected):
    checks = (
        f"setp.eq.u32 p1, t, {lane}; setp.ne.and.u32 p2, r1, {value}, p1; @p2 trap;"
        for lane, value in enumerate(expected)
        if value is not None
    )
    assert kinds(f"{code}; {' '.join(checks)}", block=4) == "ok"


def test_calls_and_initial_values():
    outside = """.global .u32 table[2][2] = {{1, 2}, {3, 4}}; .const .u64 to = generic(table)+8;
    .func (.param .b32 result) twice(.param .b32 given) {
      .reg .b32 a; ld.param.b32 a, [given]; add.s32 a, a, a; st.param.b32 [result], a; ret; }"""
    body = """ld.const.u64 d1, [to]; ld.u32 r1, [d1];
    { .param .b32 a, z; st.param.b32 [a], r1; call (z), twice, (a); ld.param.b32 r2, [z]; }
    st.u32 [y], r2;"""
    assert kinds(body, outside=outside, final="y: 6") == "ok"
    assert kinds(body, outside=outside, final="y: 7") == "assertion"


def test_an_unknown_value_is_an_error_only_where_it_is_needed():
    half = "add.f16x2 r1, t, t; setp.eq.u32 p1, r1, 0;"
    assert kinds(f"{half} @p1 bra L; mov.b32 r1, 1; L: st.u32 [x], r1;") == "ok"
    with pytest.raises(UnsupportedError, match=r"a branch depends on the result of add\.f16x2"):
        run(f"{half} @p1 bra FAIL;")


def test_an_unknown_instruction_is_refused_where_it_is_reached():
    assert kinds("@t1 tex.1d.v4.s32.s32 {r1, r2, r3, r4}, [d1, {t}];") == "ok"
    with pytest.raises(UnsupportedError, match=r"the instruction discard\.global") as error:
        run("discard.global.L2 [x], 128;")
    assert error.value.span.line_text.startswith("discard")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("add.s32 r1, r2;", "expected 3 operands"),
        ("add.s32 r1, r20, 1;", "'r20' is not declared"),
        ("bra NOWHERE;", "expected a label"),
        ("ld.acquire.u32 r1, [x];", "expected a scope"),
        ("bar.sync 16;", "expected a barrier from 0 to 15"),
        ("st.u32 [x] 1;", "expected ';'"),
    ],
)
def test_malformed(body, message):
    with pytest.raises(InputError, match=message) as error:
        run(body)
    assert error.value.span.line_text == body
