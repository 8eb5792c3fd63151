"""Checks on listings by others, which do not ship. RELMODEL_GPU_SAMPLES names their folder."""

import os
import re
from pathlib import Path

import pytest

from relmodel import text
from relmodel.tools.amdgpu.waits import check_waits
from tests.tools.amdgpu.test_mapping import FLAG, WAIT, given

FOLDER = os.environ.get("RELMODEL_GPU_SAMPLES", "")
pytestmark = pytest.mark.skipif(not FOLDER, reason="RELMODEL_GPU_SAMPLES is not set")


def test_tahiti_dgemm_needs_each_of_its_waits():
    code = Path(FOLDER, "tahiti-dgemm.s").read_text()
    assert check_waits(text(code), image_dim=2).status == 0
    first_uses = []
    for wait in re.finditer(r"s_waitcnt.*", code):
        without = text(code[: wait.start()] + code[wait.end() :])
        hazard = check_waits(without, image_dim=2).hazards[0]
        first_uses.append(re.search(r"// 00000(\w+):", hazard.use.span.line_text)[1])
    expected = "0C0 0C8 178 18C 200 214 2F4 30C 380 394 3A8 3BC 3D0 3E4 3F8 40C"
    assert first_uses == expected.split()


def test_the_check_lines_of_memory_legalizer_load():
    code = Path(FOLDER, "memory-legalizer-load.ll").read_text()
    kernels = re.findall(r"LABEL: \S+\}([a-z]+)_([a-z_]+)\n(.*?); GCN: flat_store", code, re.DOTALL)
    assert len(kernels) == 20
    reported = []
    for scope, ordering, checks in kernels:
        lines = re.findall(r"GCN(?:-NEXT)?: (.*?)(?:\{\{\$\}\})?\n", checks)
        reader = "; ".join(re.sub(r"flat_load_dword.*\]", FLAG, line) for line in lines)
        report = given(reader, WAIT if scope in ("agent", "system") else "s_nop 0", scope, ordering)
        assert not report.violations
        reported += [(scope, ordering)] * len(report.spins)
    assert reported == [("system", "monotonic"), ("agent", "monotonic")]
