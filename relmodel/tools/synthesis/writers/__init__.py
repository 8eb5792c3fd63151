"""Printers of made-up tests. Each architecture has a module with a table, `WRITER`."""

from __future__ import annotations

import re
from dataclasses import replace
from importlib import import_module

from relmodel import formats
from relmodel.base.errors import UnsupportedError
from relmodel.formats.c.macros import read_macros
from relmodel.tools.synthesis.writers import linux
from relmodel.tools.synthesis.writers.sketch import Form
from relmodel.tools.synthesis.writers.writer import Writer

#: Each one's module is its name in lower case.
WRITABLE = ("X86", "X86_64", "RISCV", "AArch64", "ARM", "PPC", "C", "PTX", "Vulkan")


def writer_for(architecture: str, reading: formats.Options | None = None) -> Writer:
    """With macros that have its plain accesses, C is the kernel's, as far as they define it."""
    name, reading = formats.architecture(architecture).name, reading or formats.Options()
    if name not in WRITABLE:
        raise UnsupportedError(f"tests can be written for {', '.join(WRITABLE)}, but not {name}")
    writer: Writer = import_module(f"{__name__}.{name.lower()}").WRITER
    if reading.macros and writer.architecture == linux.WRITER.architecture:
        macros = read_macros(reading.macros).keys()
        forms = tuple(form for form in linux.WRITER.forms if _calls(form) <= macros)
        if set(filter(linux.WRITER.is_plain, linux.WRITER.forms)).issubset(forms):
            writer = replace(linux.WRITER, forms=forms)
    return replace(writer, reading=reading)


def _calls(form: Form) -> set[str]:
    return set(re.findall(r"(\w+)\(", "".join(form.code)))
