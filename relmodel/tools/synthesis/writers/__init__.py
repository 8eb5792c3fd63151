"""Printers of made-up tests. Each architecture has a module with a table, `WRITER`."""

from __future__ import annotations

from importlib import import_module

from relmodel import formats
from relmodel.base.errors import UnsupportedError
from relmodel.tools.synthesis.writers.writer import Writer

#: Each one's module is its name in lower case.
WRITABLE = ("X86", "X86_64", "RISCV", "AArch64", "ARM", "PPC", "C", "PTX")


def writer_for(architecture: str) -> Writer:
    name = formats.architecture(architecture).name
    if name not in WRITABLE:
        raise UnsupportedError(f"tests can be written for {', '.join(WRITABLE)}, but not {name}")
    writer: Writer = import_module(f"{__name__}.{name.lower()}").WRITER
    return writer
