"""Clusters, one-sided fences and bulk copies in PTX litmus tests."""

import pytest

from relmodel import InputError, check, text
from tests.formats.gpu.test_dartagnan import ptx, source

STALE = "exists (P1:r0 == 1 /\\ P1:r1 == 0)"
COMMIT, WAIT = "cp.async.bulk.commit_group", "cp.async.bulk.wait_group"


@pytest.mark.parametrize(
    ("first", "second", "observation"),
    [
        ("cta 0, cluster 0, gpu 0", "cta 1, cluster 0, gpu 0", "Never"),
        ("cta 0, cluster 0, gpu 0", "cta 0, cluster 1, gpu 0", "Sometimes"),
        ("cta 0, cluster 0, gpu 0", "cta 0, cluster 0, gpu 1", "Sometimes"),
        ("cta 0, gpu 0", "cta 0, gpu 0", "Never"),
        ("cta 0, gpu 0", "cta 1, gpu 0", "Sometimes"),
    ],
)
def test_cluster_scope(first, second, observation):
    threads = ["st x, 1; st.release.cluster y, 1", "ld.acquire.gpu r0, y; ld r1, x"]
    assert check(source("PTX", [first, second], threads, STALE)).observation == observation


@pytest.mark.parametrize(
    "test",
    [
        source("PTX", ["cta 0, cluster 0, gpu 0", "cta 0, gpu 0"], ["st x, 1"] * 2, ""),
        text(".global x; d0.c0.b0.t0 { st [x], 1; } d0.b0.t1 { st [x], 1; }", "t.test"),
    ],
)
def test_all_threads_have_clusters_or_none(test):
    with pytest.raises(InputError, match="every thread a cluster") as caught:
        check(test)
    assert caught.value.span


@pytest.mark.parametrize(("load", "observation"), [("weak", "Sometimes"), ("relaxed.cta", "Never")])
def test_only_a_strong_read_begins_an_acquire_pattern(load, observation):
    test = ptx(
        "st x, 1; st.release.gpu y, 1",
        f"red.add y, 0; ld.{load} r0, y; fence.acquire.gpu; ld r1, x",
        condition=STALE,
    )
    assert check(test).observation == observation


@pytest.mark.parametrize(
    ("code", "races"),
    [
        (f"cp.async.bulk y, x; {COMMIT}; {WAIT} 0; st x, 1; st y, 1", False),
        (f"cp.async.bulk y, x; {WAIT} 0; st x, 1", True),
        (f"cp.async.bulk y, x; {COMMIT}; {COMMIT}; {WAIT} 1; ld r0, y", False),
        (f"{COMMIT}; cp.async.bulk y, x; {COMMIT}; {WAIT} 1; ld r0, y", True),
        ("cp.async.bulk y, x; cp.async.bulk y, x", True),
        (f"cp.async.bulk y, x; {COMMIT}; {WAIT} 0; cp.async.bulk x, y", False),
        (f"st z, 1; cp.async.bulk y, x; {COMMIT}; {WAIT} 0; cp.async.bulk x, z", True),
        ("ld r0, y; cp.async.bulk y, x", True),
        ("ld r0, y; fence.proxy.async; cp.async.bulk y, x", False),
        ("st x, 1; fence.proxy.async; cp.async.bulk y, alias", True),
        ("goto L; cp.async.bulk y, x; L:; st y, 1", False),
    ],
)
def test_a_copy_is_a_thread_of_its_own(code, races):
    outcome = check(ptx(code, init="x=0; alias @ generic aliases x;"))
    assert ("data-race" in outcome.flags) == races


@pytest.mark.parametrize(("wait", "observation"), [(0, "Never"), (1, "Sometimes")])
def test_a_release_covers_only_complete_copies(wait, observation):
    test = ptx(
        f"cp.async.bulk x, z; {COMMIT}; {WAIT} {wait}; st.release.gpu y, 1",
        "ld.acquire.gpu r0, y; ld r1, x",
        condition=STALE,
        ctas=[0, 1],
        init="z=1;",
    )
    assert check(test).observation == observation


@pytest.mark.parametrize(
    "code", ["membar.gpu", "fence.acquire", "cp.async y, x", f"{WAIT}.read 0", f"{WAIT} -1"]
)
def test_malformed_instructions(code):
    with pytest.raises(InputError):
        check(ptx(code))
