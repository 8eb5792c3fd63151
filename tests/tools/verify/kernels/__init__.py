"""Small kernels, written in PTX around a fixed frame."""

from relmodel.base.source import Source
from relmodel.engine.settings import Settings
from relmodel.formats.ssa.nvptx.launch import describe_launch
from relmodel.tools.verify.api import verify

FRAME = """.version 8.0
.target sm_90
.address_size 64
{outside}
.entry k(.param .u64 first, .param .u64 second) {{
.reg .pred p<9>, t0, t1, b0, b1; .reg .b32 r<20>, t, b; .reg .b64 d<9>, x, y, xt;
.shared .align 16 .b8 s[4096]; .shared .align 8 .b64 m;
ld.param.u64 x, [first]; ld.param.u64 y, [second]; mov.u32 t, %tid.x; mov.u32 b, %ctaid.x;
setp.eq.u32 t0, t, 0; setp.eq.u32 t1, t, 1; setp.eq.u32 b0, b, 0; setp.eq.u32 b1, b, 1;
mad.wide.u32 xt, t, 4, x;
{body}
ret;
FAIL: trap;
}}
"""


def run(body, grid=1, block=1, *, final="", model=None, outside="", unroll=None, find=(), **launch):
    """`x` and `y` point to zeros, `xt` to x[t]; `t0` is true in thread 0, and `b0` in block 0."""
    source = Source("k.ptx", FRAME.format(body=body, outside=outside))
    description = describe_launch(
        Source("launch.yaml", f"final: {{{final}}}"), grid=str(grid), block=str(block),
        arguments=["x:u32[256]", "y:u32[1]"], **launch,
    )  # fmt: skip
    return verify(source, model, Settings(unroll=unroll), find=find, launch=description)


def kinds(*args, **options):
    """Return the kinds that are found, or else the verdict."""
    found = run(*args, **options)
    return " ".join(dict.fromkeys(x.kind for x in found.findings)) or found.verdict
