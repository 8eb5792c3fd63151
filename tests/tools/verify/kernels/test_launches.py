import json
import shutil
from pathlib import Path

import pytest

from relmodel.base import files
from relmodel.base.errors import InputError
from relmodel.base.source import Source
from relmodel.formats.ssa.nvptx.launch import describe_launch
from relmodel.tools.verify.api import verify

EXAMPLES = files.bundled("litmus") / "kernels"
KERNELS = Source(
    "k.ptx",
    """.version 8.0
    .entry _Z5firstPif(.param .u64 out, .param .f32 scale) .reqntid 2 {
      .reg .b64 d; .reg .b32 r; ld.param.u64 d, [out]; ld.param.b32 r, [scale];
      red.add.f32 [d], r; }
    .entry second(.param .align 8 .b8 both[24], .param .u64 again) {
      .reg .b64 d; .reg .b32 r; ld.param.u8 r, [both]; ld.param.u64 d, [both+8]; st.u32 [d], r;
      ld.param.u32 r, [both+16]; ld.param.u64 d, [again]; st.u32 [d+4], r; }""",
)
FIRST = "kernel: first\narguments: [{buffer: a, type: f32, init: [1]}, 1.5]\n"


def checked(text, **options):
    return verify(KERNELS, launch=describe_launch(Source("launch.yaml", text), **options))


def test_a_kernel_by_its_name_in_the_source_and_the_block_that_it_requires():
    assert checked(FIRST + "final: {a: 4}").verdict == "ok"
    (wrong,) = checked(FIRST + "final: {a: 4}", grid="2").findings
    assert (wrong.message, wrong.span.line) == ("a[0] may end as 7.0, and must be 4.0", 3)


def test_a_structure_and_a_second_pointer():
    fields = "[{type: u8, value: 7}, {buffer: a, type: s32, count: 2}, {type: s32, value: -1}]"
    text = f"kernel: second\nblock: 1\narguments: [{{fields: {fields}}}, {{same_as: a}}]\n"
    assert checked(text + "final: {a: [7, -1]}").verdict == "ok"


@pytest.mark.parametrize(
    ("text", "message", "line"),
    [
        ("kernel: frist", "there is no kernel 'frist'", 1),
        ("grid: 1\nkernel: first\narguments: [1]", "takes 2 arguments(?s:.*)1: .f32 scale", 3),
        ("kernel: first\narguments:\n- 0\n- {type: u32, value: 1}", "argument 1 does not fit", 4),
        ("kernel: first\narguments:\n- {same_as: a}\n- 1", "no earlier buffer 'a'", 3),
        (FIRST + "block: 4", ".reqntid requires a block of 2, 1, 1", 3),
        (FIRST + "grid: [1, 0]", "expected a size", 3),
        (FIRST + "grid: 3\ncluster: 2", "no multiple of the cluster", 3),
        (FIRST + "blocks: 4", "unknown key 'blocks'; did you mean 'block'", 3),
        (FIRST + "final: {a: [1, 2]}", "a has 1 elements, and 2 final values", 3),
        ("arguments:\n- {buffer: a, type: u8, init: [256]}", "an integer that fits u8", 2),
    ],
)
def test_a_launch_that_does_not_fit(text, message, line):
    with pytest.raises(InputError, match=message) as error:
        checked(text)
    assert (error.value.span.source.name, error.value.span.line) == ("launch.yaml", line)


def test_several_kernels_need_a_name():
    with pytest.raises(InputError, match="choose one with --kernel: _Z5firstPif, second"):
        verify(KERNELS)


def test_the_command_line(cli):
    names = [str(EXAMPLES / x) for x in ("bulk_store.ptx", "bulk_store-fixed.ptx")]
    done = cli("verify", *names, "--block", "32", "--arg", "out:s32[32]", "--format", "json")
    faulty, fixed = map(json.loads, done.out.splitlines())
    (race,) = faulty["findings"]
    assert (done.status, fixed["verdict"]) == (1, "ok")
    assert (Path(race["file"]).name, race["line"]) == ("bulk_store.cu", 11)
    assert "needs a fence.proxy.async between bulk_store.cu:4 and" in race["message"]


def test_lines_are_named_without_the_source(tmp_path):
    shutil.copy(EXAMPLES / "last_block.ptx", tmp_path)
    found = verify(tmp_path / "last_block.ptx", find="race", launch=EXAMPLES / "last_block.yaml")
    assert str(found.findings[0].span) == "last_block.cu:23:1"


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_cuda_goes_through_nvcc():
    launch = EXAMPLES / "last_block.yaml"
    assert verify(EXAMPLES / "last_block.cu", defines="FIXED", launch=launch).verdict == "ok"
