"""Compiling CUDA to PTX."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable
from tempfile import TemporaryDirectory

from relmodel.base import files, inputs
from relmodel.base.errors import InputError
from relmodel.base.programs import run_program
from relmodel.base.source import Source

_SPECIAL = re.compile(r'[$`"\\\n]')
_PREREQUISITE = re.compile(r"^\s+((?:\\ |\S)+)", re.MULTILINE)


def compiled(source: Source, defines: Iterable[str], include: Iterable[str], target: str) -> Source:
    if not (program := shutil.which("nvcc")):
        raise InputError(
            "this needs nvcc, which is not on the PATH; install it, or give a .ptx file"
        )
    # nvcc passes its arguments on through a shell, which would run what is in some characters.
    options = [f"-arch={target}", *(f"-D{x}" for x in defines), *(f"-I{x}" for x in include)]
    path = os.path.abspath(source.name)
    for word in (path, *options):
        if _SPECIAL.search(word.replace(os.sep, "/")):
            raise InputError(f"nvcc cannot be given '{word}' safely, as it has a $, `, \" or \\")
    with TemporaryDirectory() as folder:
        output, headers = os.path.join(folder, "kernel.ptx"), os.path.join(folder, "kernel.d")
        command = [program, "-ptx", "-lineinfo", "-w", *options, "-MMD", "-MF", headers]
        status, _, messages = run_program([*command, "-o", output, path])
        if status:
            lines = messages.strip().split("\n")
            raise InputError(f"nvcc failed: {next((x for x in lines if 'error' in x), lines[0])}")
        for header in _PREREQUISITE.findall(files.read(headers).text):
            inputs.note(header.replace("\\ ", " "))
        return Source(f"{source.name} (as PTX)", files.read(output).text)
