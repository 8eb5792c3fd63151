"""Addresses, control flow, and what is refused."""

import re

import pytest

import relmodel
from relmodel.formats.ssa.shaders import invocations, read_kernel
from relmodel.formats.ssa.shaders.dispatch import Dispatch, Launch
from tests.tools.races.writing import KERNELS, barrier, edited, nir, pairs


def accessed(kernel, count=1, **dispatch):
    """Return what the last invocation accesses."""
    code = read_kernel(kernel)
    trace = invocations.traces(code, Launch(code, Dispatch(count, **dispatch)))[-1]
    return [(x.buffer, x.start, x.end) for x, _ in trace.accesses]


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("32 %40 = iadd %30, %9", 2),
        ("32 %40 = imul %30, %30", 49),
        ("32 %40 = ishl %1, %30", 1 << 25),
        ("32 %40 = ushr %30, %16", 0xFFFF),
        ("32 %40 = ishr %30, %1", 2**32 - 4),
        ("32 %40 = idiv %30, %2", 2**32 - 3),
        ("32 %40 = udiv %30, %2", 2**31 - 4),
        ("32 %40 = irem %30, %4", 2**32 - 3),
        ("32 %40 = imod %30, %4", 1),
        ("32 %40 = imax %30, %4", 4),
        ("32 %40 = umin %30, %4", 4),
        ("32 %40 = umul_high %30, %16", 15),
        ("32 %40 = ubfe %30, %2, %3", 6),
        ("32 %40 = extract_i8 %30, %1", 2**32 - 1),
        ("32 %40 = uadd_carry %30, %8", 1),
        ("32 %40 = usub_sat %8, %30", 0),
        ("32 %40 = find_lsb %12", 2),
        ("32 %40 = bitfield_select %12, %5, %10", 6),
        ("8 %31 = u2u8 %0\n32 %40 = ufind_msb %31", 2**32 - 1),
        ("8 %31 = u2u8 %30\n32 %40 = u2u32 %31", 249),
        ("64 %40 = i2i64 %30", 2**64 - 7),
        ("1 %31 = ilt %30, %0\n1 %32 = inot %31\n32 %40 = bcsel %32, %1, %2", 2),
        ("32 %31 = ult32 %0, %30\n32 %40 = iand %31, %12", 12),
        ("1 %31 = load_const (true)\n32 %32 = undefined\n32 %40 = bcsel %31 (true), %5, %32", 5),
        ("32x2 %31 = load_const (0x1, 0x2) = (0.0, 0.0)\n"
         "64 %40 = pack_64_2x32 %31 (0x1, 0x2).yx", 2**32 + 2),
    ],
)  # fmt: skip
def test_arithmetic_is_exact_at_its_width(code, value):
    kernel = nir(f"32 %30 = ineg %7\n{code}\n@store_global (%0, %40) (wrmask=x)")
    assert accessed(kernel) == [("global", value, value + 4)]


def test_masks_bases_and_widths():
    kernel = nir(
        "16x4 %30 = undefined\n@store_shared (%30, %8) (base=100, wrmask=xzw)\n"
        "8x3 %31 = @load_ssbo (%2, %3) (offset_shift=2)"
    )
    assert accessed(kernel) == [("shared", 108, 110), ("shared", 112, 116), ("2", 12, 15)]


@pytest.mark.parametrize(
    ("access", "expected"),
    [
        ("32 %40 = @load_shared (%30) (base=28)", ("shared", 20, 24)),
        ("@store_shared (%0, %16) (base=-4, wrmask=x)", ("shared", 12, 16)),
        ("@store_shared (%0, %16) (base=4294967292, wrmask=x)", ("shared", 12, 16)),
        ("@store_shared (%19, %30) (base=0, wrmask=z)", ("shared", 0, 4)),
        ("32 %40 = @shared_atomic (%30, %1) (base=8, atomic_op=iadd)", ("shared", 0, 4)),
        ("32 %40 = @load_ssbo (%1, %30) (base=9, offset_shift=2)", ("1", 4, 8)),
        ("32 %40 = @load_global (%30) (base=12)", ("global", 4, 8)),
        ("64 %31 = u2u64 %30\n32 %40 = @load_global (%31) (base=8)", ("global", 2**32, 2**32 + 4)),
        ("64 %31 = i2i64 %30\n32 %40 = @load_global (%31) (base=8)", ("global", 0, 4)),
    ],
)
def test_base_plus_offset_wraps(access, expected):
    assert accessed(nir(f"32 %30 = ineg %8\n{access}")) == [expected]


@pytest.mark.parametrize(
    "read",
    [
        "load_kernel_input (%30) (base=24)",
        "load_push_constant (%30) (base=24)",
        "load_ubo_vec4 (%0, %30) (base=9)",
    ],
)
def test_an_argument_s_offset_wraps(read):
    kernel = nir(f"32 %30 = ineg %8\n32 %31 = @{read}\n@store_shared (%0, %31)")
    words = [0, 0, 0, 0, 40]
    assert accessed(kernel, arguments={"0": words, "push": words}) == [("shared", 40, 44)]


def test_a_dxil_index_wraps():
    far = "%27int32 = int32 1073741824\nShader body:"
    kernel = edited("rotate.dxil", ("Shader body:", far), ("%10int32(0)", "%27int32(0)"))
    assert accessed(kernel, 8)[1] == ("shared%0", 0, 4)


def test_descriptors_push_constants_and_pointers():
    kernel = nir(
        "32x2 %30 = @vulkan_resource_index (%0) (desc_set=1, binding=3, desc_type=SSBO)\n"
        "32x2 %31 = @load_vulkan_descriptor (%30) (desc_type=SSBO)\n32 %32 = mov %31.x\n"
        "16 %33 = @load_push_constant (%2) (base=4, range=8)\n32 %34 = u2u32 %33\n"
        "32 %35 = iadd %31.y, %34\n@store_ssbo (%0, %32, %35)\n"
        "64 %36 = @load_kernel_input (%0) (base=0)\n32 %37 = @load_global (%36)"
    )
    words = {"push": [None, 0x00200010], "0": [8, 1]}
    assert accessed(kernel, arguments=words) == [("1.3", 32, 36), ("global", 2**32 + 8, 2**32 + 12)]


def test_lavapipe_descriptors_name_buffers():
    table = "64 %30 = @load_const_buf_base_addr_lvp (%1 (0x1))\n64 %31 = u2u64 %16\n"
    stores = "@store_ssbo (%0, %30, %4)\n@store_ssbo (%0, %32, %4)"
    kernel = nir(f"{table}64 %32 = iadd %30, %31\n{stores}")
    assert accessed(kernel) == [("1.0", 4, 8), ("1.16", 4, 8)]
    with pytest.raises(relmodel.UnsupportedError, match="depends on line 27"):
        accessed(nir(f"{table}64 %32 = imul %30, %31\n{stores}"))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("local_invocation_id", (0, 2, 1)),
        ("work_group_id", (2, 0, 0)),
        ("num_workgroups", (3, 1, 1)),
        ("local_group_size", (2, 3, 2)),
        ("local_invocation_index", (10,)),
        ("subgroup_id", (2,)),
    ],
)
def test_system_values(name, value):
    stores = "".join(
        f"32 %4{i} = mov %30.{'xyz'[i]}\n@store_shared (%0, %4{i})\n" for i in range(len(value))
    )
    kernel = nir(f"32x3 %30 = @load_{name}\n{stores}")
    found = accessed(kernel, (5, 3, 2), local_size=(2, 3, 2), subgroup_size=4)
    assert tuple(start for _, start, _ in found) == value


def test_phis_swap_at_once_and_continue_runs_its_construct():
    kernel = nir(
        "loop {\nblock b1:\n32 %30 = phi b0: %0, b2: %35\n"
        "32 %31 = phi b0: %4, b2: %32\n32 %32 = phi b0: %8, b2: %31\n"
        "1 %33 = ieq %30, %4\nif %33  // flatten {\nreturn\n}\n"
        "1 %34 = ieq %30, %2\nif %34 {\ncontinue\n}\n@store_shared (%0, %31)\n"
        "} continue {\nblock b2:\n32 %35 = iadd %30, %1\n}"
    )
    assert [start for _, start, _ in accessed(kernel)] == [4, 8, 8]


def test_a_phi_tells_the_ways_back_to_its_loop_apart():
    kernel = nir(
        "loop {\nblock b1:\n32 %30 = phi b0: %0, b2: %8, b3: %12\n@store_shared (%0, %30)\n"
        "1 %31 = ieq %30, %0\nif %31 {\nblock b2:\ncontinue\n}\nblock b3:\n"
        "1 %32 = ieq %30, %12\nif %32 {\nbreak\n}\n}"
    )
    assert [start for _, start, _ in accessed(kernel)] == [0, 8, 12]


LOADED = "32 %30 = @load_ssbo (%1, %21)\n1 %31 = ieq %30, %0\n"
CHOICE = (
    LOADED + "if %31 {\nblock b1:\n} else {\nblock b2:\n}\nblock b3:\n32 %32 = phi b1: %0, b2: %4\n"
)
SPIN = (
    "loop {\nblock b1:\n32 %32 = phi b0: %0, b2: %33\nif %31 {\nbreak\n}\n"
    "block b2:\n32 %33 = iadd %32, %4\n}\n"
)


@pytest.mark.parametrize("code", [CHOICE, LOADED + SPIN])
def test_branches_on_data_may_compute_values_but_not_addresses(code):
    assert pairs(nir(code + "@store_ssbo (%32, %0, %21)"), 4) == []
    with pytest.raises(relmodel.UnsupportedError, match="this address: it depends on line 25"):
        pairs(nir(code + "@store_ssbo (%0, %0, %32)"), 4)


@pytest.mark.parametrize(
    ("body", "line", "message"),
    [
        (LOADED + "if %31 {\n@store_shared (%0, %0)\n}", 27, "this branch, which guards line 28"),
        (LOADED + "if %31 {\nreturn\n}\n@store_shared (%0, %0)", 27, "guards line 30"),
        ("loop {\n" + LOADED + "if %31 {\nbreak\n}\n}", 28, "guards line 26"),
        ("32 %30 = f2u32 %1\n@store_shared (%0, %30)", 26, "depends on line 25"),
        ("32 %30 = udiv %1, %0\n@store_shared (%0, %30)", 26, "depends on line 25"),
        ("@image_store (%0, %0, %0, %0, %0)", 25, "image_store may touch memory"),
        ("@store_deref (%0, %0)", 25, "nir_lower_explicit_io"),
        ("32 %30 = fetch (%0, %0)", 25, "'fetch' is not"),
        ("intrinsic store_shared (%0, %0) (64, 1, 4, 0)", 25, "comments that name"),
        ("call helper %0", 25, "'call' is not"),
        ("1 %30 = ieq %20, %1\nif %30 {\n" + barrier() + "}", 27, "undefined behaviour"),
        (barrier("DEVICE"), 25, "waits for other workgroups"),
        (barrier("SUBGROUP"), 25, "--subgroup-size"),
        ("32 %30 = @load_subgroup_id\n@store_shared (%0, %30)", 26, "needs --subgroup-size"),
        ("32 %30 = @load_ubo (%2, %8)\n@store_shared (%0, %30)", 26, "word 2 .* --args 2=WORD"),
        ("@store_shared (%0, %99)", 25, "%99 is not defined"),
        ("@store_shared (%0)", 25, "needs more operands"),
        ("32 %30 = mov %19.w", 25, "no components .w"),
        ("loop {\n}", 25, "more than 1,000 steps"),
        ("loop {", 3, "cut short"),
    ],
)
def test_refusals_have_a_position(monkeypatch, body, line, message):
    monkeypatch.setattr(invocations, "MOST_STEPS_EACH", 1000)
    with pytest.raises(relmodel.RelmodelError, match=message) as caught:
        pairs(nir(body), 4)
    assert caught.value.span.line == line


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("%23int32 = int32 11", "%23int32 = int32 10", "raw buffer"),
        ("dx.op.atomicBinOp", "dx.op.textureStore", "textureStore may touch memory"),
        ("= add ", "= cmpxchg ", "'cmpxchg' may touch memory"),
        ("mul  %38int32", "mul  %36int32", "depends on line 35"),
        ("%33int32 = add", "%12int32 = add", "%12 is defined twice"),
        ("   ret\n", "", "cut short"),
        ("%32int1 1 2", "%32int1 1 7", "there is no label 7"),
        ("Shader: COMPUTE", "Shader: PIXEL", "only compute"),
        ("dx.entryPoints", "dx.other", "--local-size"),
    ],
)
def test_dxil_refusals(old, new, message):
    with pytest.raises(relmodel.RelmodelError, match=message):
        pairs(edited("rotate.dxil", (old, new)), 8)


@pytest.mark.parametrize(
    ("dispatch", "message"),
    [
        ({"aliases": {"2": ("0", 0)}}, "no invocation accesses buffer 2; the buffers are: 0, 1"),
        ({"aliases": {"1": ("0", 0), "0": ("1", 0)}}, "a part of itself"),
        ({"arguments": [2**32]}, "32-bit words"),
        ({"local_size": 0}, "--local-size"),
    ],
)
def test_bad_dispatches(dispatch, message):
    with pytest.raises(relmodel.InputError, match=message):
        pairs(KERNELS / "rotate.dxil", 8, **dispatch)


@pytest.mark.parametrize("name", ["reduce.nir", "scale.nir", "rotate.dxil"])
def test_spacing_and_line_ends_do_not_matter(name):
    text = (KERNELS / name).read_text()
    saved = "\ufeff" + re.sub(" +", " \t", text).replace("\n", " \r\n\r\n")
    found = [accessed(relmodel.text(x), 8, arguments=[0, 0, 0, 1]) for x in (text, saved)]
    assert found[0] == found[1] != []
