"""The expected findings are model-labelled from the PTX ISA."""

# ruff: noqa: E501

import pytest

from relmodel.base import files
from relmodel.base.source import Source
from tests.tools.verify.kernels import kinds, run

NEIGHBOUR = "xor.b32 r9, t, 1; mad.wide.u32 d1, r9, 4, x; ld.u32 r1, [d1];"
ONE = "setp.ne.u32 p1, r1, 1; @p1 bra FAIL;"


def passing(signal, poll, fence=""):
    return f"""@b1 bra L; st.u32 [x], 1; {signal}; ret;
    L: {poll} r1, [y]; setp.eq.u32 p1, r1, 0; @p1 bra L; {fence} ld.u32 r1, [x]; {ONE}"""


@pytest.mark.parametrize(
    ("signal", "poll", "fence", "cause"),
    [
        ("st.release.gpu.u32 [y], 1", "ld.acquire.gpu.u32", "", None),
        ("membar.gl; red.add.u32 [y], 1", "ld.volatile.u32", "fence.acquire.gpu;", None),
        ("st.release.cta.u32 [y], 1", "ld.acquire.gpu.u32", "", "too narrow"),
        ("st.release.cluster.u32 [y], 1", "ld.acquire.cluster.u32", "", "only the cluster"),
        ("st.relaxed.gpu.u32 [y], 1", "ld.acquire.gpu.u32", "", "no release fence"),
        ("st.release.gpu.u32 [y], 1", "ld.volatile.u32", "fence.release.gpu;", "no acquire fence"),
    ],
)
def test_message_passing(signal, poll, fence, cause):
    found = run(passing(signal, poll, fence), grid=2, cooperative=True)
    assert found.verdict == ("faulty" if cause else "ok")
    assert all(cause in x.message for x in found.findings if x.kind == "race")
    assert {x.kind for x in found.findings} == ({"race", "assertion"} if cause else set())


def test_a_block_that_has_not_started_is_owed_nothing_unless_its_cluster_has():
    body = passing("st.release.cluster.u32 [y], 1", "ld.acquire.cluster.u32")
    assert kinds(body, grid=2, cluster="2") == "ok"
    (hang,) = run(body.replace("cluster", "gpu"), grid=2).findings
    assert hang.message.endswith(
        "block 0 need not start until it ends, as the launch is not cooperative"
    )


def test_the_verdict_is_the_models():
    text = files.read(files.bundled("cat") / "ptx.cat").text
    body = f"st.u32 [xt], 1; bar.sync 0; {NEIGHBOUR} {ONE}"
    without_barriers = Source("m.cat", text.replace(r"| syncbar \ id", ""))
    assert kinds(body, block=2) == "ok"
    assert kinds(body, block=2, model=without_barriers) == "assertion race"
    relaxed = passing("st.relaxed.gpu.u32 [y], 1", "ld.relaxed.gpu.u32")
    assert kinds(relaxed, grid=2, cooperative=True, model="sc") == "ok"


def test_a_model_that_allows_nothing_proves_nothing():
    assert kinds("st.u32 [x], t;", block=2, model=Source("m.cat", '"m"\nempty W')) == "inconclusive"


def test_one_race_among_many_threads_is_one_finding():
    (race,) = run(f"st.u32 [xt], 1;\n{NEIGHBOUR}", block=128).findings
    assert race.message.endswith("no barrier that both threads pass lies between them")


def test_stores_of_one_value_race_and_are_said_to():
    (race,) = run("st.u32 [x], 1;", block=2).findings
    assert "they store one value" in race.message


@pytest.mark.parametrize(("dependency", "expected"), [("1", "assertion"), ("r1", "ok")])
def test_load_buffering(dependency, expected):
    body = f"""selp.b64 d1, x, y, b0; selp.b64 d2, y, x, b0;
    ld.relaxed.gpu.u32 r1, [d1]; st.relaxed.gpu.u32 [d2], {dependency};
    setp.eq.u32 p1, r1, 0; @p1 ret; atom.add.u32 r2, [x+4], 1; setp.eq.u32 p1, r2, 1; @p1 trap;"""
    assert kinds(body, grid=2) == expected


LOCK = """L: atom.{0}.gpu.cas.b32 r1, [x], 0, 1; setp.ne.u32 p1, r1, 0; @p1 bra L;
ld.u32 r2, [y]; add.u32 r2, r2, 1; st.u32 [y], r2; {1}"""
TICKET = """st.u32 [d2], 1; {0} bar.sync 0; @t0 atom.add.u32 r1, [y], 1; @t0 st.shared.u32 [s], r1;
bar.sync 0; ld.shared.u32 r1, [s]; setp.eq.u32 p1, r1, 0; @p1 ret;
{1} ld.u32 r1, [xt]; ld.u32 r2, [xt+128]; and.b32 r1, r1, r2;"""
TICKET = "mad.wide.u32 d2, b, 128, xt;" + TICKET + ONE
INIT = "@t0 mbarrier.init.shared.b64 [m], {}; bar.sync 0;"
WAIT = "{{ W: mbarrier.try_wait.parity.shared.b64 p1, [m], {}; @!p1 bra W; }}"
ARRIVE = "mbarrier.arrive{}.shared.b64 _, [m];"
LOAD = """@t0 mbarrier.arrive.expect_tx.shared.b64 _, [m], {};
@t0 cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [s], [x], 16, [m];"""
COPY = "@t0 cp.async.ca.shared.global [s], [x], 4;"
PEER = "xor.b32 r2, b, 1; mapa.shared::cluster.u32 r2, s, r2; st.shared::cluster.u32 [r2], 1;"
CLUSTER = "barrier.cluster.arrive; barrier.cluster.wait;"
RELAXED = "barrier.cluster.arrive.relaxed; barrier.cluster.wait; ld.shared.u32 r1, [s];"
STORE = "cp.async.bulk.global.shared::cta.bulk_group [x], [s], 16; cp.async.bulk.commit_group;"
TICKETS = "atom.add.u32 r1, [y], 1; st.u32 [xt+512], r1;"
PEERS = f"""mbarrier.init.shared.b64 [m], 1; mbarrier.arrive.expect_tx.shared.b64 _, [m], 16; {CLUSTER}
xor.b32 r2, b, 1; mapa.shared::cluster.u32 r3, m, r2; mapa.shared::cluster.u32 r2, s, r2;"""
SEND = (
    "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [r2], [s+16], 16, [{}];"
)
PAIR = {"grid": 2, "cluster": "2"}
TWO, WARPS = {"block": 2}, {"block": 64}
HALF = "setp.lt.u32 p2, t, 32;"

CASES = {
    "lock": (LOCK.format("acquire", "st.release.gpu.u32 [x], 0;"), {"grid": 3, "final": "y: 3"}, "ok"),
    "relaxed lock": (LOCK.format("relaxed", "st.release.gpu.u32 [x], 0;"), {"grid": 2}, "race"),
    "kept lock": (LOCK.format("acquire", ""), {"grid": 2, "final": "y: 2"}, "hang"),
    "waves of fences": (TICKET.format("membar.gl;", "membar.gl;"), {"grid": 2, "block": 9}, "ok"),
    "one wave": (TICKET.format("membar.gl;", ""), {"grid": 2, "block": 9}, "assertion race"),
    "pooled updates": ("red.add.u32 [y], 2;", {"block": 100, "final": "y: 200"}, "ok"),
    "pooled stores": (f"st.volatile.u32 [y], 1; bar.sync 0; ld.u32 r1, [y]; {ONE}", {"block": 40}, "ok"),
    "narrow updates": ("red.cta.add.u32 [y], 2;", {"grid": 2, "block": 9}, "race"),
    "updates and a read": ("red.add.u32 [y], 2; @t0 ld.u32 r1, [y];", {"block": 9}, "race"),
    "rounded sum": ("cvt.rn.f32.u32 r1, t; div.rn.f32 r1, r1, 3.0; red.add.f32 [y], r1;", {"block": 9, "final": "y: 0"}, "inconclusive"),
    "tickets": ("atom.add.u32 r1, [y], 1; mad.wide.u32 d1, r1, 4, x; st.u32 [d1], 1;", {"block": 3}, "ok"),
    "many tickets": ("atom.add.u32 r1, [y], 1; mad.wide.u32 d1, r1, 4, x; st.u32 [d1], 1;", {"block": 32}, "inconclusive"),
    "long histogram": ("mov.b32 r5, 0; L: ld.u32 r1, [xt]; mad.wide.u32 d1, r1, 4, y; red.add.u32 [d1], 1; add.u32 r5, r5, 1; setp.lt.u32 p1, r5, 40; @p1 bra L;", {"block": 2, "final": "y: 80"}, "ok"),
    "counting spin": ("L: atom.add.u32 r1, [y], 2; setp.ne.u32 p1, r1, 1; @p1 bra L;", {"unroll": 2}, "inconclusive"),
    "wait for a clock": ("L: mov.u32 r1, %clock; setp.lt.u32 p1, r1, 9; @p1 bra L;", {}, "ok"),
    "spin with barriers": ("L: bar.sync 0; ld.volatile.u32 r1, [y]; setp.eq.u32 p1, r1, 0; @p1 bra L;", TWO, "hang"),
    "unset memory": ("ld.shared.u32 r1, [s]; setp.eq.u32 p1, r1, 0; @!p1 trap;", {}, "assertion"),
    "unset guess": ("ld.shared.u32 r1, [s]; setp.eq.u32 p1, r1, 7; @p1 trap;", {}, "inconclusive"),
    "outside": ("st.u32 [y+4], 1;", {}, "memory"),
    "misaligned": ("ld.u32 r1, [x+2];", {}, "memory"),
    "incoherent load": ("ld.global.nc.u32 r1, [x]; st.u32 [x], 1;", {}, "race"),
    "mixed sizes": ("@t0 st.volatile.u64 [x], 1; @t1 ld.volatile.u32 r1, [x];", TWO, "race"),
    "not torn": ("@t0 st.u32 [x], 0; bar.sync 0; @t0 st.volatile.u64 [x], -1; ld.volatile.u64 d1, [x]; mov.b64 {r1, r2}, d1; setp.ne.u32 p1, r1, r2; @p1 trap;", TWO, "ok"),
    "warp barrier": (f"st.u32 [xt], 1; bar.warp.sync -1; {NEIGHBOUR}", WARPS, "ok"),
    "shuffle": (f"st.u32 [xt], 1; shfl.sync.idx.b32 r1, t, 0, 31, -1; {NEIGHBOUR}", TWO, "race"),
    "early exit": ("@t0 ret; bar.sync 0;", TWO, "ok"),
    "divergence": ("@t0 bar.sync 0; @t1 bar.sync 0;", TWO, "divergence"),
    "two barriers": ("@t0 bar.sync 0; @t1 bar.sync 1;", TWO, "divergence"),
    "not aligned": ("@t0 barrier.sync 0; @t1 barrier.sync 0;", TWO, "ok"),
    "outside the mask": ("bar.warp.sync 1;", TWO, "divergence"),
    "named": (f"{HALF} @t0 st.u32 [x], 1; @p2 bar.arrive 1, 64; @p2 ret; bar.sync 1, 64; ld.u32 r1, [x];", WARPS, "ok"),
    "arrive": (f"{HALF} @!p2 ld.u32 r1, [x]; @p2 bar.arrive 1, 64; @t0 st.u32 [x], 1; @!p2 bar.sync 1, 64;", WARPS, "race"),
    "any two warps": ("bar.sync 1, 64;", {"block": 128}, "inconclusive"),
    "mbarrier": (f"{INIT.format(2)} st.u32 [xt], 1; {ARRIVE.format('')} {WAIT.format(0)} {NEIGHBOUR}", TWO, "ok"),
    "relaxed arrival": (f"{INIT.format(2)} st.u32 [xt], 1; {ARRIVE.format('.relaxed.cta')} {WAIT.format(0)} {NEIGHBOUR}", TWO, "race"),
    "too few arrivals": (f"{INIT.format(3)} {ARRIVE.format('')} {WAIT.format(0)}", TWO, "hang"),
    "early use": (f"@t1 mbarrier.init.shared.b64 [m], 2; {ARRIVE.format('')}", TWO, "race"),
    "no init": (ARRIVE.format(""), {}, "memory"),
    "missed phase": (f"{INIT.format(1)} @t1 {ARRIVE.format('')} @t1 {ARRIVE.format('')} @t1 ret; {WAIT.format(0)}", TWO, "hang"),
    "one try": (f"{INIT.format(1)} {ARRIVE.format('')} mbarrier.try_wait.parity.shared.b64 p1, [m], 0; @!p1 trap;", {}, "assertion"),
    "bulk load": (f"{INIT.format(1)} {LOAD.format(16)} {WAIT.format(0)} ld.shared.u32 r1, [s];", TWO, "ok"),
    "bulk load after reads": (f"ld.shared.u32 r1, [s]; {INIT.format(1)} {LOAD.format(16)} {WAIT.format(0)}", TWO, "race"),
    "fence for another space": (f"ld.shared.u32 r1, [s]; fence.proxy.async.global; {INIT.format(1)} {LOAD.format(16)} {WAIT.format(0)}", TWO, "race"),
    "a copy publishes only itself": (f"{INIT.format(1)} @t0 mbarrier.arrive.expect_tx.shared.b64 _, [m], 16; @t0 st.u32 [y], 1; {LOAD.split(';')[1]}; {WAIT.format(0)} ld.u32 r1, [y];", TWO, "race"),
    "too many bytes": (f"{INIT.format(1)} {LOAD.format(32)} {WAIT.format(0)}", TWO, "hang"),
    "copy": (f"{COPY} cp.async.wait_all; bar.sync 0; ld.shared.u32 r1, [s];", TWO, "ok"),
    "uncommitted copy": (f"{COPY} cp.async.wait_group 0; ld.shared.u32 r1, [s];", {}, "race"),
    "copy on an mbarrier": (f"{INIT.format(2)} {COPY} cp.async.mbarrier.arrive.noinc.shared.b64 [m]; {WAIT.format(0)} ld.shared.u32 r1, [s];", TWO, "ok"),
    "arrival after a wait": (f"{INIT.format(2)} {COPY} cp.async.wait_all; cp.async.mbarrier.arrive.noinc.shared.b64 [m]; {WAIT.format(0)} ld.shared.u32 r1, [s];", TWO, "ok"),
    "second wait for reads": (f"{STORE} cp.async.bulk.wait_group.read 0; {STORE.replace('[x]', '[x+16]')} cp.async.bulk.wait_group 1; cp.async.bulk.wait_group.read 0;", {}, "ok"),
    "cluster": (f"{CLUSTER} {PEER} {CLUSTER} ld.shared.u32 r1, [s]; {ONE}", PAIR, "ok"),
    "relaxed cluster": (f"{CLUSTER} {PEER} {RELAXED}", PAIR, "race"),
    "fenced cluster": (f"{CLUSTER} {PEER} fence.release.cluster; {RELAXED}", PAIR, "ok"),
    "peer has ended": (f"{CLUSTER} {PEER}", PAIR, "memory"),
    "peer has not started": (f"{PEER} {CLUSTER}", PAIR, "memory"),
    "pending store": (STORE, {}, "memory"),
    "pending store and atomics": (f"{TICKETS} @t1 ret; {STORE}", TWO, "memory"),
    "store has read": (f"{STORE} cp.async.bulk.wait_group.read 0;", {}, "ok"),
    "newest store is pending": (f"{STORE} cp.async.bulk.wait_group.read 1;", {}, "memory"),
    "another thread's store": (f"@t1 bra A; {STORE} A: bar.sync 0; @t1 cp.async.bulk.wait_group 0;", TWO, "memory"),
    "pending load": (f"{INIT.format(1)} {LOAD.format(16)}", TWO, "memory"),
    "issuer leaves its load": (f"{INIT.format(1)} {LOAD.format(16)} @t0 ret; {WAIT.format(0)}", TWO, "ok"),
    "pending plain copy": (COPY, {}, "ok"),
    "copy to a peer": (f"{PEERS} {SEND.format('r3')} {WAIT.format(0)} {CLUSTER}", PAIR, "ok"),
    "sender has ended": (f"{PEERS} {SEND.format('r3')} {WAIT.format(0)}", PAIR, "memory"),
    "signal to the sender": (f"{PEERS} {SEND.format('m')} {WAIT.format(0)} {CLUSTER}", PAIR, "memory"),
    "peer as own memory": (f"{CLUSTER} {PEER.replace('st.shared::cluster', 'st.shared')} {CLUSTER}", PAIR, "memory"),
    "wait at a peer": (f"{PEERS} cvt.u64.u32 d1, r3; cvta.shared::cluster.u64 d1, d1; mbarrier.test_wait.parity.b64 p1, [d1], 1; {CLUSTER}", PAIR, "memory"),
    "global mbarrier": ("mbarrier.init.b64 [x], 1;", {}, "memory"),
    "second init": (INIT.format(1) * 2, {}, "memory"),
    "init after inval": (f"{INIT.format(1)} mbarrier.inval.shared.b64 [m]; {INIT.format(1)}", {}, "ok"),
    "inval of nothing": ("mbarrier.inval.shared.b64 [m];", {}, "memory"),
    "half an mbarrier": (f"{INIT.format(1)} ld.shared.u32 r1, [m+4];", {}, "memory"),
    "noComplete completes": (f"{INIT.format(1)} {ARRIVE.format('.noComplete')}", {}, "memory"),
    "noComplete may be last": (f"{INIT.format(2)} @t1 {ARRIVE.format('.noComplete')} @t0 {ARRIVE.format('')}", TWO, "memory"),
    "noComplete is first": (f"{INIT.format(2)} @t1 {ARRIVE.format('.noComplete')} bar.sync 0; @t0 {ARRIVE.format('')}", TWO, "ok"),
    "no such barrier": ("add.u32 r1, t, 16; bar.sync r1;", {}, "divergence"),
    "split cluster arrival": ("@t0 barrier.cluster.arrive.aligned; @t1 barrier.cluster.arrive.aligned; barrier.cluster.wait;", TWO, "divergence"),
    "split cluster wait": ("barrier.cluster.arrive; @t0 barrier.cluster.wait.aligned; @t1 barrier.cluster.wait;", TWO, "divergence"),
    "warps arrive apart": (f"{HALF} @p2 barrier.cluster.arrive.aligned; @!p2 barrier.cluster.arrive.aligned; barrier.cluster.wait;", WARPS, "ok"),
    "race past another fault": ("ld.u32 r1, [y+4]; st.u32 [x], t;", {"block": 2, "find": "race"}, "inconclusive"),
    "remote store": (f"""mbarrier.init.shared.b64 [m], 1; fence.mbarrier_init.release.cluster;
        barrier.cluster.arrive.relaxed; barrier.cluster.wait; mbarrier.arrive.expect_tx.shared.b64 _, [m], 4;
        xor.b32 r2, b, 1; mapa.shared::cluster.u32 r3, m, r2; mapa.shared::cluster.u32 r2, s, r2;
        st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [r2], 1, [r3];
        {WAIT.format(0).replace("parity", "parity.acquire.cluster")} ld.shared.u32 r1, [s]; {ONE}""", PAIR, "ok"),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_findings(name):
    body, launch, expected = CASES[name]
    assert kinds(body, **launch) == expected
