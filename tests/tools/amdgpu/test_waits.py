"""The wait check."""

import json
import re

import pytest

from relmodel import InputError, UnsupportedError, text
from relmodel.cli import main
from relmodel.tools.amdgpu.waits import check_waits
from tests.tools.amdgpu.notation import LLC, needs_llc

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
        ("s_waitcnt vmcnt(64)", InputError, "0 to 63"),
        ("s_waitcnt vmcnt", InputError, "expected counts"),
        ("s_branch missing", InputError, "no label"),
    ],
)
def test_refusals(line, error, message):
    with pytest.raises(error, match=message) as caught:
        hazards(f"{A}; {line}")
    assert caught.value.span.line == 2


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
