"""Compute kernels as Mesa prints them, and the memory accesses of their invocations."""

from __future__ import annotations

import re

from relmodel.base.errors import InputError
from relmodel.base.source import Source
from relmodel.formats.ssa.shaders import dxil, nir
from relmodel.formats.ssa.shaders.steps import Kernel


def read_kernel(source: Source) -> Kernel:
    """Tell the format by the text, as dumps are saved under any name."""
    if re.search(r"^[ \t]*DXIL\s+MODULE:", source.text, re.MULTILINE):
        return dxil.read(source)
    if re.search(r"^[ \t]*impl\s", source.text, re.MULTILINE):
        return nir.read(source)
    message = "expected a NIR print, with an 'impl', or Mesa's dump that starts 'DXIL MODULE:'"
    raise InputError(message, source.at(0))
