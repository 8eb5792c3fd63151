"""Verdicts on kernels with and without barriers, shared memory and atomics."""

import json
import os
import random
from itertools import combinations
from pathlib import Path

import pytest

import relmodel
from relmodel.formats.ssa.shaders import invocations, read_kernel
from relmodel.formats.ssa.shaders.dispatch import Launch
from relmodel.formats.ssa.shaders.invocations import traces
from relmodel.formats.ssa.shaders.vulkan import Actor, CellAccess, as_test
from relmodel.tools.races import conflicts
from relmodel.tools.races import finder as races
from relmodel.tools.races.finder import Dispatch, find_races
from tests.tools.races.writing import KERNELS, barrier, edited, nir, pairs

#: Kernels by others do not ship. This names their folder.
SAMPLES = os.environ.get("RELMODEL_GPU_SAMPLES")
COPIES = [KERNELS / "scale.nir", *(Path(SAMPLES).glob("i64tof32.*") if SAMPLES else ())]
NEIGHBOURS = [(i, i + 1) for i in range(11)]


@pytest.mark.parametrize("kernel", COPIES, ids=lambda path: path.name)
class TestEightBytesInAndOut:
    def test_distinct_buffers_and_in_place(self, kernel):
        assert pairs(kernel, 12, arguments=[0, 0, 4, 1]) == []
        assert pairs(kernel, 12, arguments=[16, 1, 16, 1]) == []
        assert pairs(kernel, 12, arguments=[0, 0, 8, 1], aliases={"0": ("1", 8)}) == []

    @pytest.mark.parametrize(("apart", "count"), [(4, 11), (8, 11), (12, 21), (92, 1), (96, 0)])
    def test_offsets_in_one_buffer(self, kernel, apart, count):
        assert len(pairs(kernel, 12, arguments=[apart, 0, 0, 0])) == count
        assert len(pairs(kernel, 12, arguments=[0, 0, 0, 1], aliases={"1": ("0", apart)})) == count

    def test_one_invocation_cannot_race(self, kernel):
        assert pairs(kernel, 1, arguments=[4, 0, 0, 0]) == []

    @pytest.mark.parametrize("shape", [(12, 2), (12, 1, 2)])
    def test_depth_repeats_each_store(self, kernel, shape):
        assert pairs(kernel, shape, arguments=[0, 0, 0, 1]) == [(i, i) for i in range(12)]

    def test_half_the_stride_overlaps_neighbours(self, kernel):
        text = kernel.read_text().replace("%23int32 = int32 3", "%23int32 = int32 2")
        text = text.replace("(0x00000003", "(0x00000002").replace("(0x00000008", "(0x00000004")
        assert pairs(relmodel.text(text), 12, arguments=[0, 0, 0, 1]) == NEIGHBOURS


def test_a_reduction_needs_its_barrier():
    assert pairs(KERNELS / "reduce.nir", 256) == []
    # Each invocation but the first is read by one other, after 1 to 6 stores of its own.
    broken = pairs(edited("reduce.nir", ("mem_modes=shared", "mem_modes=ssbo")), 64)
    assert set(broken) == {(i - (1 << i.bit_length() - 1), i) for i in range(1, 64)}
    assert len(broken) == 32 + 2 * 31


def exchange(between, space="shared"):
    """Each invocation writes its own word, and then reads its neighbour's."""
    buffer = "%0, " * (space == "ssbo")
    return nir(
        f"@store_{space} (%1, {buffer}%21) (wrmask=x)\n{between}\n"
        f"32 %30 = ixor %21, %4\n32 %31 = @load_{space} ({buffer}%30)"
    )


FENCE = barrier("NONE", "DEVICE")
WAIT = barrier(memory="NONE", semantics="NONE", modes="0")


@pytest.mark.parametrize(
    ("between", "ordered"),
    [
        ("", False),
        (barrier(), True),
        (barrier(memory="DEVICE", semantics="ACQ|REL|AVAILABLE|VISIBLE"), True),
        (barrier(modes="ssbo|global"), False),
        (barrier(semantics="REL"), False),
        (barrier(semantics="ACQ"), False),
        (barrier(semantics="REL") + barrier(semantics="ACQ"), True),
        (barrier(semantics="ACQ") + barrier(semantics="REL"), False),
        (WAIT, False),
        (FENCE + FENCE, False),
        (FENCE + WAIT + FENCE, True),
        ("intrinsic control_barrier () ()", False),
        ("intrinsic memory_barrier_shared () ()\nintrinsic control_barrier () ()", True),
        ("intrinsic memory_barrier_buffer () ()\nintrinsic control_barrier () ()", False),
        (
            "intrinsic scoped_barrier () (execution_scope=WORKGROUP /*4*/, memory_scope=WORKGROUP "
            "/*4*/, mem_semantics=ACQ|REL /*3*/, mem_modes=ssbo|shared /*65664*/)",
            True,
        ),
    ],
)
def test_what_orders_shared_memory(between, ordered):
    assert pairs(exchange(between), 4) == ([] if ordered else [(0, 1), (0, 1), (2, 3), (2, 3)])


def test_a_barrier_reaches_no_further_than_its_group():
    kernel = exchange(barrier(memory="DEVICE", modes="ssbo"), "ssbo")
    assert pairs(kernel, 4) == []
    assert pairs(kernel, 4, local_size=3) == [(2, 3), (2, 3)]
    kernel = exchange(barrier("SUBGROUP", "SUBGROUP"))
    assert pairs(kernel, 4, subgroup_size=2) == []
    assert pairs(kernel, 4, subgroup_size=3) == [(2, 3), (2, 3)]


BUFFER_FENCE = barrier("NONE", "DEVICE", modes="ssbo|global")


@pytest.mark.parametrize(
    ("between", "local_size", "count", "strict"),
    [
        (BUFFER_FENCE + barrier(), 4, 4, 4),
        (BUFFER_FENCE + barrier(), 3, 4, 2),
        (BUFFER_FENCE + barrier() + BUFFER_FENCE, 4, 0, 0),
        (barrier(), 4, 4, 0),
        (barrier() + BUFFER_FENCE, 4, 4, 0),
    ],
)
def test_races_by_the_strict_reading_say_so(cli, between, local_size, count, strict):
    command = ["races", "-", "--invocations", 4, "--local-size", local_size]
    kernel = exchange(between, "ssbo").text
    record = json.loads(cli(*command, "--format", "json", stdin=kernel).out)
    assert (len(record["races"]), record["strict_only"]) == (count, list(range(strict)))
    note = f"note: {strict} pairs only by the strict reading"
    assert (note in cli(*command, stdin=kernel).out) == bool(strict)


def test_each_workgroup_has_its_own_shared_memory():
    assert pairs(nir("@store_shared (%1, %0)", local_size=2), 4) == [(0, 1), (2, 3)]


def test_a_third_invocation_passes_a_write_on():
    def kernel(relay):
        return nir(
            "1 %30 = ieq %20, %0\n1 %31 = ieq %20, %1\n1 %32 = ieq %20, %2\n"
            f"if %30 {{\n@store_shared (%1, %0)\n}}\n{barrier('SUBGROUP', 'SUBGROUP')}"
            f"if %31 {{\n{relay}\n}}\n{barrier(semantics='ACQ')}"
            "if %32 {\n32 %33 = @load_shared (%0)\n}"
        )

    assert pairs(kernel(FENCE), 4, subgroup_size=2) == []
    assert pairs(kernel(""), 4, subgroup_size=2) == [(0, 2)]


COUNT = "32 %30 = @ssbo_atomic (%0, %0, %1) (atomic_op=iadd)\n"


@pytest.mark.parametrize(
    ("body", "count"),
    [
        (COUNT, 0),
        ("vec1 32 ssa_30 = intrinsic shared_atomic_comp_swap (%0, %1, %2) (0) /* base=0 */", 0),
        (COUNT + "32 %31 = @load_ssbo (%0, %0) (access=coherent|atomic)", 0),
        (COUNT + "32 %31 = @load_ssbo (%0, %0) (access=coherent)", 8 * 7),
        (COUNT + barrier(modes="ssbo") + "32 %31 = @load_ssbo (%0, %0)", 2 * 4 * 4),
        (COUNT + "64 %31 = @ssbo_atomic (%0, %0, %1) (atomic_op=iadd)", 8 * 7),
        (
            "@store_ssbo (%1, %0, %0) (access=coherent|atomic)\n"
            + barrier(modes="ssbo")
            + "64 %31 = @load_ssbo (%0, %0) (access=coherent|atomic)",
            2 * 4 * 4,
        ),
    ],
)
def test_atomics(body, count):
    assert len(pairs(nir(body), 8)) == count


def test_dxil_barriers_groupshared_and_atomics():
    assert pairs(KERNELS / "rotate.dxil", 16) == []
    ring = [(0, 7), *NEIGHBOURS[:7]]
    for mode in (1, 3, 8):
        assert pairs(edited("rotate.dxil", ("= int32 9\n", f"= int32 {mode}\n")), 8) == ring
    assert pairs(KERNELS / "rotate.dxil", 3, aliases={"1": ("0", 4)}) == [(0, 1), (1, 2)]
    update = ("store  %30int32,  %31int32*, 4", "%29int32 = atomicrmw.add %30int32, %31int32*")
    assert (
        pairs(edited("rotate.dxil", update, ("%10int32,  %30int32", "%10int32, %11int32")), 8) == []
    )


def random_kernel(rng):
    lines = []
    for i in range(100, 100 + 10 * rng.randint(3, 6), 10):
        space = rng.choice(["shared", "ssbo"])
        place = "%0, " * (space == "ssbo") + rng.choice(["%0", "%0", "%4"])
        scopes, modes = ["SUBGROUP", "WORKGROUP", "WORKGROUP"], ["shared", "ssbo", "ssbo|shared"]
        ordering = (
            rng.choice(scopes),
            rng.choice(["ACQ", "REL", *["ACQ|REL"] * 4]),
            rng.choice(modes),
        )
        guarded = rng.choice([
            f"@store_{space} (%1, {place})",
            f"32 %{i + 1} = @load_{space} ({place})",
            f"32 %{i + 1} = @{space}_atomic ({place}, %1)",
            barrier("NONE", *ordering),
        ])  # fmt: skip
        lines.append(f"1 %{i} = ieq %20, %{rng.randrange(4)}\nif %{i} {{\n{guarded}\n}}")
        lines += [barrier(rng.choice(scopes), *ordering)] * (rng.random() < 0.7)
    return nir("\n".join(lines), local_size=3)


def whole_kernel(kernel, dispatch):
    """Return a test with every invocation, access and barrier."""
    code = read_kernel(kernel)
    launch, actors = Launch(code, dispatch), []
    for invocation, accesses, barriers in traces(code, launch):
        group, steps = launch.workgroup(invocation)[0], [x.ordering for x in barriers]
        for x, position in reversed(accesses):
            cell = f"{x.storage}_{x.start}_{group * (x.storage == 'shared')}"
            steps.insert(position, CellAccess(x.kind, x.storage, cell))
        actors.append(Actor(group, launch.local_index(invocation) // 2, tuple(steps)))
    return as_test(actors, code.span)


def test_pairwise_tests_agree_with_the_whole_kernel(count=60):
    rng, dispatch = random.Random(1), Dispatch(4, subgroup_size=2)
    kernels = [random_kernel(rng) for _ in range(count)]
    outcomes = relmodel.check_many([whole_kernel(x, dispatch) for x in kernels]).outcomes
    expected = ["data-race" in outcome.flags for outcome in outcomes]
    assert [bool(find_races(x, dispatch).races) for x in kernels] == expected
    assert 5 < sum(expected) < count - 5


def test_a_pair_that_shares_several_cells_counts_once():
    kernel = nir("32x4 %30 = vec4 %0, %0, %0, %0\n@store_ssbo (%30, %0, %21) (wrmask=xyzw)")
    assert pairs(kernel, 4) == list(combinations(range(4), 2))


def test_a_long_list_is_cut_and_says_so(monkeypatch, cli):
    monkeypatch.setattr(races, "MOST_RACES", 5)
    done = cli("races", "-", "--invocations", 8, stdin=nir("@store_ssbo (%1, %0, %0)").text)
    assert done.status == 1
    assert done.out.endswith("8 accesses, more than 5 racing pairs\n")


@pytest.mark.parametrize("name", ["reduce.nir", "rotate.dxil"])
def test_the_time_limit_gives_no_verdict(cli, name):
    command = ["races", KERNELS / name, "--invocations", 16]
    done = cli(*command, "-timeout", "1e-9")
    assert (done.status, done.out) == (3, "")
    assert f"{name}:1:1: limit: no verdict within the time limit" in done.err
    assert cli(*command, "--timeout", 600) == cli(*command)


def test_the_time_limit_stops_an_endless_loop(monkeypatch):
    for limit in ("MOST_STEPS", "MOST_STEPS_EACH"):
        monkeypatch.setattr(invocations, limit, 10**12)
    with pytest.raises(relmodel.LimitError, match=r"time limit of 0\.05 s"):
        find_races(nir("loop {\n}"), Dispatch(2), timeout=0.05)


@pytest.mark.parametrize(
    ("module", "limit"),
    [
        (invocations, "MOST_STEPS"),
        (invocations, "MOST_STEPS_EACH"),
        (invocations, "MOST_ACCESSES"),
        (conflicts, "MOST_COMPARISONS"),
        (conflicts, "MOST_BARRIERS_BETWEEN"),
    ],
)
def test_a_bound_decides_no_verdict(monkeypatch, cli, module, limit):
    monkeypatch.setattr(module, limit, 0)
    done = cli("races", KERNELS / "reduce.nir", "--invocations", 16)
    assert (done.status, done.out) == (3, "")
    assert "inconclusive" in done.err


def test_the_command(cli):
    command = ["races", KERNELS / "scale.nir", "--invocations", "2"]
    clean = cli(*command, "--args", "0,0,0,1")
    assert clean.status == 0
    assert clean.out.endswith(
        "(NIR): 2 invocations in workgroups of 4x1x1, 4 accesses, race-free\n"
    )
    racy = cli(*command, "--args", "0=0,0,0,0x1", "--alias", "1=0+4", "--format", "json")
    assert racy.status == 1
    assert json.loads(racy.out)["races"] == [
        {
            "storage": "buffer", "buffer": "0", "start": 8, "end": 12,
            "first": {"invocation": [0, 0, 0], "line": 17, "kind": "load", "start": 4, "end": 12},
            "second": {"invocation": [1, 0, 0], "line": 21, "kind": "store", "start": 8, "end": 16},
        }
    ]  # fmt: skip
    missing = cli("races", "absent.nir", *command[1:], "--args", "_,0,0,1")
    assert missing.status == 2
    assert "scale.nir:21:2: error: this address needs word 0 " in missing.err
    assert "--args" in missing.err


def test_the_manual_runs(cli, monkeypatch, capsys):
    monkeypatch.chdir(KERNELS.parents[2])
    page = Path("docs/races.md").read_text()
    runs = [cli(*line.split()[1:]) for line in page.split("\n") if line.startswith("relmodel ")]
    assert [run.status for run in runs] == [0, 0, 0, 1]
    assert runs[-1].out in page
    exec(page.partition("```python")[2].partition("```")[0], {})
    assert capsys.readouterr().out.count("\n") == 11
