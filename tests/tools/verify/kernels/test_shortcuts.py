"""Cases at the edges of what the search leaves out. The findings are model-labelled."""

import pytest

import relmodel
from relmodel.base import files
from relmodel.base.errors import UnsupportedError
from relmodel.base.source import Source
from tests.tools.verify.kernels import kinds


@pytest.mark.parametrize(("barrier", "expected"), [("bar.sync 0;", "ok"), ("", "race")])
def test_one_idle_turn_races_with_the_next(barrier, expected):
    body = f"""@b1 bra A; @t0 st.relaxed.gpu.u32 [y], 1; ret;
    A: @t0 st.shared.u32 [s], 0; bar.sync 0;
    L: @t1 bra B; ld.relaxed.gpu.u32 r1, [y]; st.shared.u32 [s], r1;
    B: bar.sync 0; ld.shared.u32 r2, [s]; {barrier} setp.eq.u32 p1, r2, 0; @p1 bra L;"""
    assert kinds(body, grid=2, block=2, cooperative=True) == expected


@pytest.mark.parametrize(("order", "expected"), [("release", "ok"), ("relaxed", "race")])
def test_an_access_of_an_idle_turn_races_with_what_follows_the_loop(order, expected):
    body = f"""@t1 bra OTHER;
    L: ld.relaxed.gpu.u32 r1, [y]; setp.ne.u32 p1, r1, 0; @p1 bra OUT; ld.u32 r2, [x]; bra L;
    OUT: st.{order}.gpu.u32 [x+4], 1; ret;
    OTHER: st.relaxed.gpu.u32 [y], 1;
    M: ld.acquire.gpu.u32 r1, [x+4]; setp.eq.u32 p1, r1, 0; @p1 bra M; st.u32 [x], 1;"""
    assert kinds(body, block=2) == expected


@pytest.mark.parametrize(
    ("pause", "expected"),
    [
        ("@p2 ret;", "ok"),
        ("@p2 membar.gl;", "hang"),
        ("P: mov.u32 r2, %clock; setp.lt.u32 p2, r2, 99; @p2 bra P;", "hang"),
        ("mbarrier.test_wait.parity.shared.b64 p2, [m], 1; @!p2 membar.gl;", "hang"),
    ],
)
def test_time_ends_a_spin_only_by_a_way_out_of_it(pause, expected):
    body = f"""mbarrier.init.shared.b64 [m], 1;
    L: mov.u32 r2, %clock; setp.gt.u32 p2, r2, 99; {pause}
    ld.volatile.u32 r1, [y]; setp.eq.u32 p1, r1, 0; @p1 bra L;"""
    assert kinds(body) == expected


@pytest.mark.parametrize(("old", "races"), [(0, True), (1, False)])
def test_a_compare_and_swap_that_fails_is_no_write(old, races):
    body = f"@t0 atom.cas.b32 r1, [y], {old}, 2; @t1 ld.u32 r1, [y];"
    assert kinds(body, block=2) == ("race" if races else "ok")
    test = f"""PTX t\n{{ y=0; }}\nP0@cta 0, gpu 0 | P1@cta 0, gpu 0 ;
    atom.cas r0, y, {old}, 2 | ld.weak r0, y ;\nexists (y == 2)"""
    assert bool(relmodel.check(Source("t.litmus", test)).flags) == races


def test_many_updates_are_only_as_atomic_as_the_model_makes_them():
    def count(scope, model=None):
        body = f"red.{scope}.add.u32 [y], 1;"
        return kinds(body, grid=3, block=2, final="y: 6", find="assertion", model=model)

    text = files.read(files.bundled("cat") / "ptx.cat").text
    assert count("gpu") == "ok"
    assert count("cta") == "inconclusive"
    assert count("gpu", Source("m.cat", text.replace("empty rmw &", "empty 0 &"))) == "inconclusive"


@pytest.mark.parametrize(("barrier", "expected"), [("bar.sync 0;", "ok"), ("", "race")])
@pytest.mark.parametrize(
    "copy",
    [
        "cp.async.ca.shared.global [s], [x], 16; cp.async.mbarrier.arrive.shared.b64 [m];",
        """mbarrier.expect_tx.shared.b64 [m], 16;
        cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [s], [x], 16, [m];""",
    ],
)
@pytest.mark.parametrize("copier", ["t0", "t1"])
def test_a_phase_may_end_before_it_hears_of_a_copy(copier, copy, barrier, expected):
    body = f"""@t0 mbarrier.init.shared.b64 [m], 1; bar.sync 0; @!{copier} bra A; {copy}
    A: {barrier} @{copier} ret; mbarrier.arrive.shared.b64 _, [m];
    L: mbarrier.try_wait.parity.shared.b64 p1, [m], 0; @!p1 bra L; ld.shared.u32 r1, [s];"""
    assert kinds(body, block=2, find="race") == expected


@pytest.mark.parametrize(
    ("use", "block", "expected"),
    [
        ("", 2, "ok"),
        ("setp.ne.u32 p1, r1, 1; @p1 trap;", 1, "ok"),
        ("setp.ne.u32 p1, r1, 3; @p1 trap;", 2, "assertion"),
        ("setp.eq.u32 p1, r1, 7; @p1 trap;", 3, "assertion"),
        ("setp.eq.u32 p1, r1, 5; @p1 trap;", 3, "inconclusive"),
    ],
)
def test_active_lanes_are_tried_apart_and_together(use, block, expected):
    assert kinds(f"activemask.b32 r1; {use}", block=block) == expected


def test_unrolled_polls_are_one_poll():
    """There would be 9 ** 4 paths, which is more than are run."""
    poll = "ld.relaxed.gpu.u32 r{0}, [y]; setp.ne.u32 p{0}, r{0}, 0; @p{0} bra OUT;"
    polls = "".join(poll.format(i) for i in range(1, 9))
    body = f"@t0 st.relaxed.gpu.u32 [y], 1; @t0 ret; {polls} ret; OUT: st.u32 [xt], 1;"
    assert kinds(body, block=5) == "ok"


def test_polls_of_different_elements_are_both_kept():
    poll = "ld.volatile.v2.u32 {{r1, r2}}, [x]; setp.ne.u32 p1, {}, 0; @p1 bra FAIL;"
    assert kinds("st.u32 [x], 1;" + poll.format("r1") + poll.format("r2")) == "assertion"


def test_a_barrier_is_one_whether_or_not_it_is_given_a_count():
    some = "setp.lt.u32 p1, t, 32; @p1 bar.sync {}, 32; bar.sync 0;"
    assert kinds(some.format(1), block=64) == "ok"
    assert kinds(some.format(0), block=64) == "inconclusive"
    with pytest.raises(UnsupportedError, match="both with and without a count"):
        kinds("setp.lt.u32 p1, t, 32; @p1 barrier.arrive 1, 64; @!p1 barrier.sync 1;", block=64)


def test_several_failing_swaps_may_see_one_write():
    body = """@b1 bra A; @t1 st.relaxed.gpu.u32 [x], 1; @t1 ret;
    ld.relaxed.gpu.u32 r1, [x]; add.u32 r1, r1, 1; st.relaxed.gpu.u32 [y], r1; ret;
    A: atom.cas.b32 r1, [y], 1, 1; setp.ne.u32 p1, r1, 1; @p1 bra A;"""
    assert kinds(body, grid=2, block=2, cooperative=True) == "hang"


@pytest.mark.parametrize(("final", "expected"), [(1, "ok"), (0, "assertion")])
def test_one_of_many_rival_swaps_succeeds(final, expected):
    assert kinds("atom.cas.b32 r1, [y], 0, 1;", block=12, final=f"y: {final}") == expected


def test_a_race_that_needs_one_of_many_fences_to_come_late():
    """Thread 0 signals without waiting for its block, whose fences the run has in time."""
    body = """@b1 bra L; st.u32 [xt], 1; membar.gl; @t0 st.relaxed.gpu.u32 [y], 1; bar.sync 0; ret;
    L: @!t0 bra B; ld.relaxed.gpu.u32 r1, [y]; setp.eq.u32 p1, r1, 0; @p1 bra L;
    B: bar.sync 0; membar.gl; ld.u32 r1, [xt];"""
    assert kinds(body, grid=2, block=9, cooperative=True) == "race"
