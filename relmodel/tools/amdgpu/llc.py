"""Running LLVM's compiler."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from relmodel.base import files
from relmodel.base.errors import InputError, LimitError, RelmodelError
from relmodel.base.limits import budget
from relmodel.base.source import Source
from relmodel.formats.gpu.gcn.targets import Target, agreed, target

_SECONDS = 600
_VERSIONED = re.compile(r"llc-([0-9]+)")
_DIAGNOSTIC = re.compile(r"<stdin>:([0-9]+):([0-9]+): (?:error: )?(.*)")
_TARGET_CPU = re.compile(r'^[^;\n]*?"target-cpu"\s*=\s*"([^"\n]+)"', re.MULTILINE)


def find_llc() -> str | None:
    """Return `llc` on the PATH, or else the newest `llc-NN`."""
    names = {x.name for folder in os.get_exec_path() for x in Path(folder).glob("llc-*")}
    versions = [int(match[1]) for match in map(_VERSIONED.fullmatch, names) if match]
    candidates = ["llc", *(f"llc-{version}" for version in sorted(versions, reverse=True))]
    return next(filter(None, map(shutil.which, candidates)), None)


def _program(given: str | None) -> str:
    if program := given or find_llc():
        return program
    raise InputError(
        "this needs LLVM's llc, which is not on the PATH; install LLVM or give --llc PATH"
    )


def _run(command: Sequence[str], text: str = "") -> tuple[int, str, str]:
    seconds = budget().left() or _SECONDS
    try:
        done = subprocess.run(command, input=text.encode(), capture_output=True, timeout=seconds)
    except OSError as error:
        raise InputError(f"cannot run {command[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        budget().check()
        raise LimitError(f"{command[0]} did not finish in {seconds:g} s") from None
    output, messages = (x.decode(errors="replace") for x in (done.stdout, done.stderr))
    return done.returncode, output, messages


@cache
def llc_name(llc: str | None) -> str:
    """Return a compiler's name and version, for a report to say whose code it is about."""
    version = re.search(r"LLVM version (\S+)", _run([_program(llc), "--version"])[1])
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
    status, output, messages = _run(command, source.text)
    if status and "-opaque-pointers" in messages:  # Before LLVM 15, `ptr` has to be asked for.
        status, output, messages = _run([*command, "-opaque-pointers"], source.text)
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
