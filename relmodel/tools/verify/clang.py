"""Compiling C to LLVM IR, with no pass that could add or drop an access."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from relmodel.base import files, inputs
from relmodel.base.errors import InputError, RelmodelError
from relmodel.base.programs import find_program, run_program
from relmodel.base.source import Source

_FLAGS = ("-S", "-emit-llvm", "-g", "-O0", "-w", "-fno-color-diagnostics", "-ferror-limit=1")
_DIAGNOSTIC = re.compile(r"^(.*?):([0-9]+):([0-9]+): (?:fatal )?error: (.*)", re.MULTILINE)
_HEADER = re.compile(r"^\.+ (.*)", re.MULTILINE)


def compiled(
    source: Source, defines: Iterable[str], include: Iterable[str], clang: str | None
) -> Source:
    if not (program := clang or find_program("clang")):
        raise InputError(
            "this needs clang, which is not on the PATH; install it, give --clang PATH, "
            "or give a .ll file"
        )
    is_file = os.path.isfile(source.name)
    options = [*(f"-D{x}" for x in defines), *(f"-I{x}" for x in include)]
    # With ./ before it, no name is taken for an option.
    path = os.path.join(os.curdir, source.name) if is_file else "-"
    command = [program, *_FLAGS, "-H", *options, "-o", "-", "-x", "c", path]
    status, output, messages = run_program(command, "" if is_file else source.text)
    for header in _HEADER.findall(messages):
        inputs.note(header)
    if status:
        raise _failure(source, _HEADER.sub("", messages))
    return Source(f"{source.name} (as LLVM IR)", output)


def _failure(source: Source, messages: str) -> InputError:
    if not (found := _DIAGNOSTIC.search(messages)):
        return InputError(f"clang failed: {messages.strip().partition(chr(10))[0]}")
    try:
        source = source if found[1] == "<stdin>" else files.read(os.path.normpath(found[1]))
    except RelmodelError:
        return InputError(f"clang: {found[0]}")
    before = source.text.split("\n")[: max(0, int(found[2]) - 1)]
    offset = sum(len(line) + 1 for line in before) + max(0, int(found[3]) - 1)
    return InputError(f"clang: {found[4]}", source.at(min(offset, len(source.text))))
