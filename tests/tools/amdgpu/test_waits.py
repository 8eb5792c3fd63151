"""The wait check."""

import json
import os
import re

import pytest

from relmodel import InputError, LimitError, UnsupportedError, text
from relmodel.cli import main
from relmodel.formats.gpu.gcn.assembly import read_listing
from relmodel.tools.amdgpu.mapping import check_mapping
from relmodel.tools.amdgpu.waits import check_waits
from tests.tools.amdgpu.notation import LLC, module, needs_llc

#: A software-pipelined loop in the style of AMD's shader compiler, with no wait to spare.
SHADER = """shader main
asic(SI_ASIC)
type(PS)
  s_load_dwordx8 s[8:15], s[2:3], 0x00                // 00000000
  s_load_dwordx4 s[16:19], s[4:5], 0x00
  s_waitcnt lgkmcnt(0)
  image_sample v[20:23], v[0:3], s[8:15], s[16:19] dmask:0xf unorm
label_top:
  image_sample v[7:10], v[0:3], s[8:15], s[16:19] dmask:0xf unorm
  image_sample_o v[12:15], v[4:7], s[8:15], s[16:19] dmask:0xf unorm
  s_waitcnt vmcnt(2)
  v_add_f32 v30, v20, v30
  image_sample v[20:23], v[0:3], s[8:15], s[16:19] dmask:0xf unorm
  s_waitcnt vmcnt(2)
  v_mac_f32 v30, -v8, |v9|
  s_waitcnt 0x1f71
  v_cmp_eq_f32 vcc, v30, v12
  s_cbranch_vccz label_top
  tbuffer_store_format_x v30, v1, s[4:7], 0 offen format:[BUF_DATA_FORMAT_32,BUF_NUM_FORMAT_FLOAT]
  v_mov_b32 v1, 0
  s_waitcnt expcnt(0)
  v_mov_b32 v30, 0
  exp null, off, off, off, off done vm
  s_endpgm
end
"""


def hazards(code, mcpu="gfx900", **options):
    report = check_waits(text(code.replace("; ", "\n"), "t.s"), mcpu=mcpu, **options)
    return [(x.access.span.line, x.use.span.line, x.wait[10:]) for x in report.hazards]


def test_every_wait_of_a_shader_is_needed_and_tight():
    assert hazards(SHADER, None, image_dim=2) == []
    waits = list(re.finditer(r"s_waitcnt.*", SHADER))
    assert len(waits) == 5
    for wait in waits:
        looser = re.sub(r"\d(?=\)?$)", lambda x: str(int(x[0]) + 1), wait[0])
        for other in ("", looser):
            found = hazards(
                SHADER[: wait.start()] + other + SHADER[wait.end() :], None, image_dim=2
            )
            assert found[0][1] == SHADER.count("\n", 0, wait.start()) + 2
            assert found[0][2] == wait[0][10:].replace("0x1f71", "vmcnt(1)")


def test_an_image_s_dimension_makes_a_hazard_conditional():
    (hazard,) = check_waits(text(SHADER)).hazards
    assert (hazard.registers, hazard.unless.image_dim) == (("v7",), 2)
    (hazard,) = check_waits(text(SHADER), image_dim=3).hazards
    assert hazard.unless is None


A, B = (f"global_load_dword v{i}, v[8:9], off" for i in (1, 2))
STORE, USE = "global_store_dword v[8:9], v3, off", "v_mov_b32_e32 v0, v1"
DS1, DS2, SCALAR = "ds_read_b32 v1, v8", "ds_read_b32 v2, v8", "s_load_dword s1, s[4:5], 0"
FLAT = "flat_load_dword v1, v[8:9]"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (f"{A}; {STORE}; {B}; {USE}", [(1, 4, "vmcnt(2)")]),
        (f"{A}; {STORE}; s_waitcnt vmcnt(1); {USE}", []),
        (f"{A}; buffer_wbinvl1_vol; s_waitcnt vmcnt(1); {USE}", [(1, 4, "vmcnt(0)")]),
        (f"{A}; v_mov_b32 v1, 0", [(1, 2, "vmcnt(0)")]),
        (f"{A}; {A}", []),
        (f"{A}; {DS1}", [(1, 2, "vmcnt(0)")]),
        (f"{A}; image_sample v1, v[8:9], s[0:7], s[8:11] dmask:1", [(1, 2, "vmcnt(0)")]),
        (f"{A}; {USE}; {USE}", [(1, 2, "vmcnt(0)")]),
        (f"{DS1}; {DS2}; s_waitcnt lgkmcnt(1); {USE}", []),
        (f"{DS1}; {SCALAR}; {DS2}; s_waitcnt lgkmcnt(1); {USE}", [(1, 5, "lgkmcnt(0)")]),
        (f"{SCALAR}; {DS1}; {DS2}; s_waitcnt lgkmcnt(1); {USE}", [(2, 5, "lgkmcnt(0)")]),
        (f"{DS1}; s_sendmsg 3; s_waitcnt lgkmcnt(1); {USE}", [(1, 4, "lgkmcnt(0)")]),
        (f"{FLAT}; {USE}", [(1, 2, "vmcnt(0) lgkmcnt(0)")]),
        (f"{A}; flat_store_dword v[8:9], v3; s_waitcnt vmcnt(1); {USE}", [(1, 4, "vmcnt(0)")]),
        ("s_load_dwordx2 vcc, s[4:5], 0; s_cbranch_vccz a; a:", [(1, 2, "lgkmcnt(0)")]),
        ("s_memtime s[0:1]; s_cmp_eq_u32 s1, 0", [(1, 2, "lgkmcnt(0)")]),
        (f"global_atomic_add v[8:9], v1, off; {USE}", []),
        (f"buffer_atomic_add v1, off, s[0:3], 0 glc; {USE}", [(1, 2, "vmcnt(0)")]),
        (f"exp mrt0 v1, v1, v1, v1; {USE}; v_mov_b32 v1, 0", [(1, 3, "expcnt(0)")]),
        ("ds_write_b32 v8, v1 gds; v_mov_b32 v1, 0", [(1, 2, "expcnt(0)")]),
        ("buffer_store_dword v1, off, s[0:3], 0; v_mov_b32 v1, 0", []),
        # The worst path counts, and so does the way round a loop.
        (f"{A}; s_cbranch_scc0 a; {B}; a: s_waitcnt vmcnt(1); {USE}", [(1, 5, "vmcnt(0)")]),
        (f"a: {USE}; {A}; {B}; s_cbranch_scc0 a", [(2, 1, "vmcnt(1)")]),
        (f"{A}; s_endpgm; other: {USE}", []),
        (f"{A}; s_setpc_b64 s[30:31]", [(1, 2, "vmcnt(0)")]),
        # Bits 15:14 are part of vmcnt on gfx9, and a full counter completes the oldest request.
        (f"{A}; {f'{STORE}; ' * 16}s_waitcnt 0x4f70; {USE}", []),
        (f"{A}; {f'{STORE}; ' * 15}s_waitcnt 0x4f70; {USE}", [(1, 18, "vmcnt(15)")]),
        (f"{DS1}; {'ds_write_b32 v8, v2; ' * 15}{USE}", []),
        (f"{A.upper()}; S_WAITCNT\tVMCNT(0) & LGKMCNT( 0 ); {USE}", []),
    ],
)
def test_counter_rules(code, expected):
    assert hazards(code) == expected


@pytest.mark.parametrize("other_kind", ["exp null off, off, off, off", "ds_gws_sema_v gds"])
def test_the_end_of_a_store_ends_no_export(other_kind):
    exports = "exp pos0 v1, off, off, off; exp pos1 v2, off, off, off"
    code = f"{STORE}; s_waitcnt vmcnt(0); {exports}; s_waitcnt expcnt(1); v_mov_b32 v1, 0"
    assert hazards(code) == []
    assert hazards(f"{other_kind}; {code}") == [(4, 7, "expcnt(0)")]


def test_any_outstanding_store_keeps_its_counter_out_of_order():
    flat = "flat_store_dword v[8:9], v3"
    loads = f"{A}; {B}; s_waitcnt vmcnt(1); {USE}"
    assert hazards(f"{flat}; s_waitcnt vmcnt(0); {STORE}; {loads}") == []
    assert hazards(f"{flat}; s_waitcnt vmcnt(0); {flat}; {loads}") == [(4, 7, "vmcnt(0)")]
    assert hazards(f"{flat}; {f'{STORE}; ' * 100}{loads}") == [(102, 105, "vmcnt(0)")]


def test_a_flat_access_may_be_known_to_be_global():
    code = f"{FLAT}\nflat_load_dword v2, v[8:9]\ns_waitcnt vmcnt(1)\n{USE}"
    assert check_waits(text(code), mcpu="gfx803").hazards[0].unless
    assert hazards(code, "gfx803", flat_is_global=True) == []


def test_a_conditional_hazard_hides_no_certain_one():
    code = f"{A}\nimage_load v4, v[0:1], s[0:7] dmask:1\n{USE}"
    found = check_waits(text(code), mcpu="gfx900").hazards
    assert [(x.use.span.line, x.unless is None) for x in found] == [(2, False), (3, True)]


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("s_waitcnt_vscnt null, 0", UnsupportedError, "unknown instruction"),
        (".long 0xbf8c0000", UnsupportedError, "unknown instruction"),
        (f"{B} dlc", UnsupportedError, "dlc"),
        ("s_swappc_b64 s[30:31], s[4:5]", UnsupportedError, "a call"),
        ("v_movrels_b32 v0, v5", UnsupportedError, "indexed"),
        ("v_mov_b32 v[base+1], 0", UnsupportedError, "written out"),
        (".rept 4", UnsupportedError, "expand"),
        ('.amdgcn_target "amdgcn-amd-amdhsa--gfx1030"', UnsupportedError, "gfx6 to gfx9"),
        ('.amdgcn_target "amdgcn-amd-amdhsa--gfx803"', InputError, "is for gfx803"),
        ('.amdgcn_target "amdgcn-amd-amdhsa--"', UnsupportedError, "gfx6 to gfx9"),
        ('.amd_amdgpu_isa "amdgcn-mesa-mesa3d--gfx90a"', UnsupportedError, "gfx6 to gfx9"),
        ('.hsa_code_object_isa 10,1,0,"AMD","AMDGPU"', UnsupportedError, "gfx1010"),
        ("v_mfma_f32_4x4x1f32 a[0:3], v0, v1, 0", InputError, "gfx900 has no v_mfma"),
        ("global_atomic_add_f32 v[8:9], v3, off", InputError, "gfx900 has no global_atomic"),
        ("image_atomic_add v[2:3], v0, s[8:15] dmask:1 glc tfe", UnsupportedError, "atomic"),
        ("s_waitcnt vmcnt(64)", InputError, "0 to 63"),
        ("s_waitcnt vmcnt", InputError, "expected counts"),
        ("s_branch missing", InputError, "no label"),
    ],
)
def test_refusals(line, error, message):
    with pytest.raises(error, match=message) as caught:
        hazards(f"{A}; {line}")
    assert caught.value.span.line == 2


def kernel_code(*version):
    fields = zip(("major", "minor", "stepping"), version, strict=True)
    lines = [f"amd_machine_version_{name} = {number}" for name, number in fields]
    return "\n".join([".amd_kernel_code_t", *lines, ".end_amd_kernel_code_t"])


@pytest.mark.parametrize(
    "naming",
    [
        '.amdgcn_target "amdgcn-amd-amdhsa--gfx600"',
        '.amd_amdgpu_isa "amdgcn-mesa-mesa3d--gfx600"',
        '.amd_amdgpu_isa\t"amdgcn-unknown-unknown--tahiti"',
        '.hsa_code_object_isa 6, 0, 0, "AMD", "AMDGPU"',
        kernel_code(6, 0, 0),
        ".amdgpu_metadata\namdhsa.target: 'amdgcn-amd-amdhsa--gfx600:xnack-'\n.end_amdgpu_metadata",
        "asic(SI)",
    ],
)
def test_a_listing_names_its_target(naming):
    code = f"buffer_store_dword v0, off, s[0:3], 0; v_mov_b32 v0, 2; {naming}"
    assert hazards(code, None) == hazards(code, "tahiti") == [(1, 2, "expcnt(0)")]
    with pytest.raises(InputError, match="not gfx900"):
        hazards(code, "gfx900")


@pytest.mark.parametrize(
    ("stated", "given", "taken"),
    [
        ("gfx803", "fiji", "fiji"),
        ("gfx908:sramecc+:xnack-", "gfx9", "gfx908"),
        ("gfx906+xnack", None, "gfx906"),
        ("gfx9-generic", "gfx906", "gfx906"),
        ("gfx901", "gfx900", "gfx900"),
        ("gfx804", "gfx803", "gfx803"),
        ("gfx908", "gfx900", None),
        ("gfx802", "fiji", None),
    ],
)
def test_two_names_for_a_target_must_agree(stated, given, taken):
    listing = text(
        f'.amd_amdgpu_isa "amdgcn-amd-amdhsa--{stated}"\n{kernel_code(0, 0, 0)}\ns_nop 0'
    )
    if taken:
        assert read_listing(listing, given).target.name == taken
    else:
        with pytest.raises(InputError, match=f"is for {stated}, not {given}"):
            read_listing(listing, given)


def test_mapping_refuses_a_listing_for_another_target():
    listing = text('P0:\ns_endpgm\n.amd_amdgpu_isa "amdgcn-mesa-mesa3d--gfx600"')
    with pytest.raises(InputError, match="is for gfx600, not gfx900"):
        check_mapping(module("exists (x=1)", "store i32 1, G %x"), "gfx900", asm=listing)


BUFFER, IMAGE = "off, s[4:7], 0", "v0, s[8:15]"


@pytest.mark.parametrize(
    ("load", "mcpu", "status"),
    [
        (f"buffer_load_dword v10, {BUFFER} tfe", "gfx900", 11),
        (f"buffer_load_dword v[10:11], {BUFFER} tfe", "gfx900", 11),
        (f"buffer_load_dwordx3 v[10:12], {BUFFER} glc tfe", "gfx900", 13),
        (f"buffer_load_ubyte v10, {BUFFER} tfe", "gfx600", 11),
        (f"tbuffer_load_format_xy v[10:11], {BUFFER} tfe", "gfx700", 12),
        (f"buffer_load_format_d16_xyzw v[10:11], {BUFFER} tfe", "gfx900", 12),
        (f"buffer_load_format_d16_xyzw v[10:13], {BUFFER} tfe", "gfx803", 14),
        (f"buffer_load_format_d16_xy v[10:11], {BUFFER} tfe", "gfx810", 11),
        (f"image_load v[10:11], {IMAGE} dmask:0x5 lwe", "gfx900", 12),
        (f"image_load v[10:12], {IMAGE} dmask:0x5 tfe lwe", "gfx900", 12),
        (f"image_load v[10:11], {IMAGE} dmask:0x7 tfe d16", "gfx900", 12),
        (f"image_gather4 v[10:13], {IMAGE}, s[0:3] dmask:0x1 tfe", "gfx900", 14),
    ],
)
def test_tfe_and_lwe_write_one_more_register(load, mcpu, status):
    assert hazards(f"{load}; v_mov_b32 v0, v{status}", mcpu) == [(1, 2, "vmcnt(0)")]
    assert hazards(f"{load}; v_mov_b32 v0, v{status + 1}", mcpu) == []


@pytest.mark.parametrize(
    ("code", "counts"),
    [
        ("v_mfma_f32_4x4x1f32 a[0:3], v0, v1, a[0:3] cbsz:1 abid:1 blgp:2", "vmcnt(0)"),
        ("v_mfma_f32_4x4x4f16 acc[0:3], v[0:1], v[2:3], 0", "vmcnt(0)"),
        ("v_mfma_f32_4x4x1f32 a[0:3], v0, v2, a[0:3]", None),
        ("v_accvgpr_write_b32 a16, v1", "vmcnt(0)"),
        ("v_accvgpr_read_b32 v1, a16", "vmcnt(0)"),
        ("v_accvgpr_read_b32 v0, a1", None),
        ("v_dot2c_f32_f16_e32 v1, v8, v4", "vmcnt(0)"),
        ("v_dot4_i32_i8 v0, v8, v4, v1 op_sel_hi:[0,0,1]", "vmcnt(0)"),
        ("global_atomic_add_f32 v[8:9], v1, off", "vmcnt(0)"),
        (f"global_atomic_pk_add_f16 v8, v3, s[0:1]; {USE}", "vmcnt(1)"),
        (f"buffer_atomic_add_f32 v3, {BUFFER}; v_mov_b32 v0, v3; {USE}", "vmcnt(1)"),
        (f"buffer_atomic_pk_add_f16 v3, {BUFFER}; s_waitcnt vmcnt(1); {USE}", None),
    ],
)
def test_gfx908(code, counts):
    assert [wait for _, _, wait in hazards(f"{A}; {code}", "gfx908")] == [counts] * bool(counts)


MATRIX = """
declare <4 x float> @llvm.amdgcn.mfma.f32.4x4x1f32(float, float, <4 x float>, i32, i32, i32)

define amdgpu_kernel void @k(ptr addrspace(1) %p, <4 x float> %c) "target-cpu"="gfx908" {
  %a = load volatile float, ptr addrspace(1) %p
  %d = call <4 x float> @llvm.amdgcn.mfma.f32.4x4x1f32(
    float %a, float %a, <4 x float> %c, i32 1, i32 1, i32 1)
  store <4 x float> %d, ptr addrspace(1) %p
  ret void
}
"""


@needs_llc
def test_a_module_names_its_target():
    report = check_waits(text(MATRIX, "matrix.ll"), llc=LLC)
    assert (report.target, report.hazards) == ("gfx908", [])
    with pytest.raises(InputError, match="is for gfx908, not gfx900") as caught:
        check_waits(text(MATRIX, "matrix.ll"), mcpu="gfx900", llc=LLC)
    assert caught.value.span.line == 4


def test_the_time_limit_gives_no_verdict(cli):
    done = cli("waits", "-", "-timeout", "1e-9", stdin=SHADER)
    assert (done.status, done.out) == (3, "")
    assert "<stdin>:1:1: limit: no verdict within the time limit" in done.err
    assert cli("waits", "-", "--timeout", "600", stdin=SHADER).status == 1


@pytest.mark.skipif(os.name != "posix", reason="uses a shell script")
def test_the_time_limit_stops_the_compiler(tmp_path):
    stuck = tmp_path / "llc"
    stuck.write_text("#!/bin/sh\nexec sleep 1000\n")
    stuck.chmod(0o755)
    with pytest.raises(LimitError, match=r"time limit of 0\.05 s"):
        check_waits(text(MATRIX, "matrix.ll"), llc=str(stuck), timeout=0.05)


MIR = """---
name: copy
tracksRegLiveness: true
machineFunctionInfo:
  isEntryFunction: true
body: |
  bb.0:
    liveins: $vgpr0_vgpr1
    %0:vreg_64 = COPY $vgpr0_vgpr1
    %1:vreg_64 = GLOBAL_LOAD_DWORDX2 %0, 0, 0, implicit $exec :: (load (s64), addrspace 1)
    %2:vgpr_32 = COPY %1.sub1
    GLOBAL_STORE_DWORD %0, %2, 0, 0, implicit $exec :: (store (s32), addrspace 1)
    S_ENDPGM 0
...
"""


@needs_llc
def test_mir_goes_through_llc():
    report = check_waits(text(MIR, "copy.mir"), mcpu="gfx900", llc=LLC)
    assert (report.waits, report.hazards) == (1, [])


def test_command(tmp_path, capsys):
    path = tmp_path / "shader.s"
    path.write_bytes(b"\xef\xbb\xbf" + SHADER.replace("\n", "\r\n").encode())
    assert main(["waits", "--image-dim", "2", str(path)]) == 0
    assert "5 waits, no hazards" in capsys.readouterr().out
    assert main(["waits", "--format", "json", str(tmp_path / "none.s"), str(path)]) == 2
    missing, found = map(json.loads, capsys.readouterr().out.splitlines())
    assert "cannot read" in missing["error"]["message"]
    assert found["hazards"][0]["counts"] == {"vmcnt": 0}
    assert found["hazards"][0]["unless"] == ["--image-dim 2"]
    assert main(["waits", str(path)]) == 1
