"""Running LLVM's compiler."""

from __future__ import annotations

import re
from collections.abc import Sequence

from relmodel.base import files
from relmodel.base.errors import InputError, RelmodelError
from relmodel.base.memos import memo
from relmodel.base.programs import find_program, run_program
from relmodel.base.source import Source
from relmodel.formats.gpu.gcn.targets import Target, agreed, target

_DIAGNOSTIC = re.compile(r"<stdin>:([0-9]+):([0-9]+): (?:error: )?(.*)")
_TARGET_CPU = re.compile(r'^[^;\n]*?"target-cpu"\s*=\s*"([^"\n]+)"', re.MULTILINE)


def find_llc() -> str | None:
    return find_program("llc")


def _program(given: str | None) -> str:
    if program := given or find_llc():
        return program
    raise InputError(
        "this needs LLVM's llc, which is not on the PATH; install LLVM or give --llc PATH"
    )


@memo(16)
def llc_name(llc: str | None) -> str:
    """Return a compiler's name and version, for a report to say whose code it is about."""
    version = re.search(r"LLVM version (\S+)", run_program([_program(llc), "--version"])[1])
    return f"llc {version[1]}" if version else _program(llc)


def module_target(source: Source, mcpu: str | None) -> Target | None:
    """A function's "target-cpu" overrides llc's -mcpu, so the two must agree."""
    known = target(mcpu) if mcpu else None
    for attribute in _TARGET_CPU.finditer(source.text):
        try:
            known = agreed(known, target(attribute[1]))
        except RelmodelError as error:
            raise error.at(source.at(attribute.start(1))) from None
    return known


def run_llc(source: Source, mcpu: str, llc: str | None, flags: Sequence[str] = ()) -> Source:
    """Return the assembly for a module."""
    module_target(source, mcpu)
    program = _program(llc)
    command = [program, "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={mcpu}", *flags, "-o", "-", "-"]
    status, output, messages = run_program(command, source.text)
    if status and "-opaque-pointers" in messages:  # Before LLVM 15, `ptr` has to be asked for.
        status, output, messages = run_program([*command, "-opaque-pointers"], source.text)
    if "not a recognized processor" in messages:
        raise InputError(f"{program} does not know the processor {mcpu}; name one such as gfx900")
    if status:
        raise _failure(source, program, messages)
    return files.from_text(output, f"{source.name}.{mcpu}.s")


def _failure(source: Source, program: str, messages: str) -> InputError:
    if found := _DIAGNOSTIC.search(messages):
        lines = source.text.split("\n")[: max(0, int(found[1]) - 1)]
        offset = sum(len(line) + 1 for line in lines) + max(0, int(found[2]) - 1)
        return InputError(f"{program}: {found[3]}", source.at(min(offset, len(source.text))))
    lines = messages.partition("PLEASE submit")[0].strip().split("\n")
    errors = [line for line in lines if "error" in line.lower() or "***" in line] or lines
    return InputError(f"{program} failed: {errors[0][:400]}", source.at(0))
