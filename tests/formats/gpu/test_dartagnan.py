"""Dartagnan's PTX and Vulkan .litmus files, and the names that its models expect."""

from itertools import zip_longest

import pytest

from relmodel import check, load_model, text
from relmodel.base import files
from relmodel.base.errors import InputError, UnsupportedError

EXAMPLES = files.bundled("litmus")
NO_AXIOMS = text('"nothing"')
DARTAGNAN = load_model("vulkan", variants=["dartagnan"])


def source(architecture, places, threads, condition, init="x=0;", between=""):
    headings = [f"P{i}@{place}" for i, place in enumerate(places)]
    columns = [thread.split(";") for thread in threads]
    rows = "".join(" | ".join(x) + " ;\n" for x in [headings, *zip_longest(*columns, fillvalue="")])
    return text(f"{architecture} t\n{{ {init} }}{between}\n{rows}{condition}")


def ptx(*threads, condition="", ctas=None, **rest):
    places = [f"cta {cta}, gpu 0" for cta in ctas or [0] * len(threads)]
    return source("PTX", places, threads, condition, **rest)


def vulkan(*threads, condition="", wgs=None, **rest):
    places = [f"sg {i}, wg {wg}, qf 0" for i, wg in enumerate(wgs or [0] * len(threads))]
    return source("Vulkan", places, threads, condition, **rest)


def values(test, model=None):
    return sorted(value for (value,) in check(test, model).states)


def executions(test, model):
    return sum(check(test, text(f'"m"\n{model}')).states.values())


@pytest.mark.parametrize("folder", ["ptx", "vulkan"])
def test_bundled_results(cli, folder):
    done = cli("run", "--judge", EXAMPLES / folder)
    assert (done.status, done.err) == (0, "")


@pytest.mark.parametrize("name", ["ptx/MP+cta", "ptx/SB+acq_rel", "vulkan/MP+nonpriv"])
def test_sc_runs(name):
    assert check(EXAMPLES / f"{name}.litmus", "sc").observation == "Never"


def test_a_misspelt_name_is_an_error():
    with pytest.raises(InputError, match="unbound name 'SEMSCO'"):
        check(vulkan("st.sc0 x, 1"), text('"m"\nempty SEMSCO'))


def test_chains_can_be_turned_off():
    model = load_model("vulkan", variants=["nochains"])
    assert check(EXAMPLES / "vulkan/MP+chain.litmus", model).flags == {"data-race"}


def test_co_is_partial_on_ptx_and_total_on_vulkan():
    assert executions(ptx(*["st.weak x, 1"] * 3), "acyclic co") == 19
    assert executions(vulkan(*["st.sc0 x, 1"] * 3), "acyclic co") == 6


def test_the_built_in_total_co_keeps_a_thread_consistent():
    test = vulkan("st.sc0 x, 1; st.sc0 x, 2; ld.sc0 r0, x; st.sc0 x, 3", condition="exists 0:r0=0")
    assert values(test, text('"m"\nacyclic co')) == [2]
    assert values(test, NO_AXIOMS) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("scopes", "ctas", "orientations"),
    [("gpu gpu gpu", [0, 1, 2], 6), ("cta gpu gpu", [0, 0, 1], 4), ("cta cta cta", [0, 1, 2], 1)],
)
def test_each_order_of_fences_counts_once(scopes, ctas, orientations):
    test = ptx(*(f"fence.sc.{scope}" for scope in scopes.split()), ctas=ctas)
    assert executions(test, "irreflexive sync_fence") == orientations


def test_ctas_are_numbered_within_their_gpu():
    test = source("PTX", ["cta 0, gpu 0", "GPU 1,cta 0"], ["fence.sc.cta"] * 2, "")
    assert executions(test, "empty scta & ext") == 1


def test_an_update_reads_before_it_writes():
    assert executions(ptx("red.relaxed.gpu.add x, 1"), r"empty rmw \ po ~empty rmw") == 1


@pytest.mark.parametrize(
    ("code", "final"),
    [
        ("atom.relaxed.gpu.cas r0, x, 6, 9", 9),
        ("atom.relaxed.gpu.cas r0, x, 5, 9", 6),
        ("ld r0, 4; atom.acq_rel.gpu.exch r0, x, r0", 4),
        ("red.release.sys.xor x, 3", 5),
        ("sub r0, 1, 8; div r0, r0, 2; st.weak x, r0", -3),
        ("bgt 2, 1, LC0; st.weak x, 1; LC0:", 6),
        ("bge 1, 2, LC0; st.weak x, 1; LC0:", 1),
    ],
)
def test_final_values(code, final):
    assert values(ptx(code, init="y=6; x=y;", condition="exists (x == 0)")) == [final]


@pytest.mark.parametrize(
    ("update", "seen"),
    [
        ("atom.relaxed.gpu.add r0, y, 1; fence.acq_rel.gpu", [1]),
        ("red.relaxed.gpu.add y, 1; fence.acq_rel.gpu", [0, 1]),
        ("red.relaxed.gpu.add y, 1; fence.sc.gpu", [0, 1]),
        ("red.acq_rel.gpu.add y, 1", [0, 1]),
        # A later read observes the release through the reduction.
        ("red.relaxed.gpu.add y, 1; ld.acquire.gpu r0, y", [1]),
    ],
)
def test_a_reduction_begins_no_acquire_pattern(update, seen):
    threads = "st.weak x, 1; st.release.gpu y, 2", f"{update}; ld.weak r1, x"
    test = ptx(*threads, ctas=[0, 1], condition="filter (y == 3) exists (P1:r1 == 0)")
    assert values(test) == seen


def test_a_condition_may_name_an_alias():
    init = "x=3; y @ generic aliases x; s @ surface aliases y"
    assert values(ptx("sust.weak s, 5", init=init, condition="exists (y == 5)")) == [5]


def test_a_value_from_thin_air_matches_on_vulkan():
    copies = [f"ld.atom.wg.sc0 r0, {a}; st.atom.wg.sc0 {b}, r0" for a, b in ("xy", "yx")]
    assert check(vulkan(*copies, condition="exists (P0:r0 == 42)")).verdict.holds


@pytest.mark.parametrize(
    ("writer", "reader", "third", "seen"),
    [
        ("bar.cta.arrive 0", "bar.cta.sync 0", "", [1]),
        ("bar.cta.sync 0", "bar.cta.arrive 0", "", [0, 1]),
        ("bar.cta.sync 0", "bar.cta.sync 1", "", [0, 1]),
        ("bar.cta.sync 0", "bar.cta.sync 0", "goto LC0; bar.cta.sync 0; LC0:", []),
        ("bar.cta.sync 0, 1", "ld r1, 1; bar.cta.sync 0, r1", "", [1]),
        ("bar.cta.sync 0, 1", "bar.cta.sync 0, 2", "", [0, 1]),
        ("bar.cta.sync 0, 1, 2", "bar.cta.sync 0, 1, 2", "bar.cta.sync 0, 1, 2", [0, 1]),
        ("bar.cta.sync 0, 1, 3", "bar.cta.sync 0, 1, 3", "bar.cta.sync 0, 1, 3", [1]),
        ("bar.cta.sync 0, 1, 3", "bar.cta.sync 0, 1, 3", "", []),
    ],
)
def test_barriers(writer, reader, third, seen):
    threads = f"st.weak x, 1; {writer}", f"{reader}; ld.weak r0, x", third
    assert values(ptx(*threads, condition="exists (P1:r0 == 0)")) == seen


@pytest.mark.parametrize(
    ("writer", "reader", "wgs", "khronos", "dartagnan"),
    [
        ("dv.semsc0 1", "dv.semsc0 1", [0, 1], [1], [0, 1]),
        ("qf.semsc0 1", "dv.semsc0 1", [0, 1], [1], [0, 1]),
        ("wg.semsc0 1", "dv.semsc0 1", [0, 1], [0, 1], [0, 1]),
        ("wg.semsc0 1", "wg.semsc0 1", [0, 0], [1], [1]),
        ("dv.semsc0 1, 0, 2", "dv.semsc0 1, 0, 2", [0, 1], [1], []),
        # The writer arrives once more than the reader, and waits if they are to meet.
        ("dv.semsc0 1; cbar.dv 1", "dv.semsc0 1", [0, 1], [], [0, 1]),
        ("sg.semsc0 1; cbar.sg 1", "sg.semsc0 1", [0, 0], [0, 1], []),
    ],
)
def test_a_vulkan_barrier_meets_at_its_own_scope(writer, reader, wgs, khronos, dartagnan):
    threads = (
        f"st.av.dv.sc0 x, 1; cbar.acq_rel.{writer}",
        f"cbar.acq_rel.{reader}; ld.vis.dv.sc0 r0, x",
    )
    test = vulkan(*threads, wgs=wgs, condition="exists (P1:r0 == 0)")
    assert (values(test), values(test, DARTAGNAN)) == (khronos, dartagnan)
    assert values(test, "sc") == khronos


def test_from_read_goes_through_the_write_order():
    threads = "st.sc0 x, 1; st.sc0 x, 2", "ld.sc0 r0, x; ld.sc0 r1, x"
    test = vulkan(*threads, condition="exists (P1:r0 == 2 /\\ P1:r1 == 1)")
    assert check(test).observation == "Never"
    assert check(test, DARTAGNAN).observation == "Sometimes"


def test_a_vulkan_update_is_one_event():
    """Its write, as part of an acquire, is after what the acquire synchronises with."""
    threads = (
        "st.av.wg.sc1 x, 1; rmw.atom.rel.dv.sc1.semsc0.semav r0, x, 2",
        "rmw.atom.acq.dv.sc1.semsc0.semsc1 r0, x, 3",
    )
    test = vulkan(*threads, condition="filter (P0:r0 == 1 /\\ P1:r0 == 2) exists (x == 3)")
    assert (check(test).observation, check(test).flags) == ("Always", set())
    assert check(test, DARTAGNAN).flags == {"data-race"}


def test_the_scoped_modification_order_is_transitive():
    threads = "st.atom.wg.sc0 x, 1; st.atom.dv.sc0 x, 2", "rmw.atom.dv.sc0 r0, x, 3"
    test = vulkan(*threads, wgs=[0, 1], condition="exists (P1:r0 == 2)")
    assert check(test).observation == "Never"
    assert check(test, load_model("vulkan", skip=["scoped-order"])).observation == "Sometimes"
    assert check(test, DARTAGNAN).observation == "Sometimes"


def test_a_barrier_can_be_used_again():
    bar = "bar.cta.sync 0"
    threads = f"st.weak x, 1; {bar}; {bar}; st.weak x, 2", f"{bar}; ld.weak r0, x; {bar}"
    assert values(ptx(*threads, condition="exists (P1:r0 == 0)")) == [1]


def test_a_named_barrier_in_a_loop_is_refused():
    with pytest.raises(UnsupportedError, match="skip or repeat"):
        check(ptx("LC0:; bar.cta.sync 0, 1; bne r0, 0, LC0"))


@pytest.mark.parametrize(
    ("test", "message"),
    [
        (ptx("ld.relaxed r0, x"), "needs one of .cta"),
        (ptx("ld.release.gpu r0, x"), "cannot have .release"),
        (ptx("red.acquire.gpu.add x, 1"), "red cannot have .acquire"),
        (ptx("sured.acquire.gpu.add x, 1"), "or else suatom"),
        (ptx("fence.sc.gpu.cta"), "both .gpu and .cta"),
        (ptx("fence.proxy.tensormap"), "found .tensormap"),
        (ptx("st.weak x, 1", init="y @ generic aliases z;"), "'z' is not declared"),
        (ptx("st.weak x, 1", init="x=0; y @ video aliases x;"), "expected one of generic"),
        (source("PTX", ["cta 0"], ["st.weak x, 1"], ""), "such as P0@cta 0, gpu 0"),
        (vulkan("st.av.dv x, 1"), "needs one of .sc0"),
        (vulkan("membar.acq.dv"), "needs one of .semsc0"),
        (vulkan("membar.acq.dv.semsc0.semav"), "cannot have .semav"),
        (vulkan("st.sc0 x, 1", between="{ ssw 0 1; }"), "two different threads"),
    ],
)
def test_mistakes(test, message):
    with pytest.raises(InputError, match=message) as raised:
        check(test)
    assert raised.value.span


@pytest.mark.parametrize(
    ("condition", "holds"),
    [("0==0", True), ("2 < P0:r0", True), ("P0:r0 >= 4", False), ("x<=0 /\\ 0:r0>2", True)],
)
def test_comparisons(condition, holds):
    assert check(ptx("ld r0, 3", condition=f"exists {condition}")).verdict.holds == holds


def test_billions_of_executions_give_way_to_a_verdict(cli):
    writes = ";".join(f"st.sc0 x{i}, 1" for i in range(33))
    reads = ";".join(f"ld.sc0 r{i}, x{i}" for i in range(33))
    done = cli("run", "-", stdin=vulkan(writes, reads, condition="exists 1:r0=1").text)
    assert "were not computed" in done.out
    assert "Flag data-race" in done.out
