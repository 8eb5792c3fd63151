"""Input languages. Each has a module with `ARCHITECTURE` and `parse(source, options)`."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import PurePath
from typing import NamedTuple, Protocol

from relmodel.base.errors import InputError, RelmodelError, UnsupportedError, suggestion
from relmodel.base.limits import deep_recursion
from relmodel.base.memos import memo
from relmodel.base.source import Source, Span
from relmodel.cat.library import Library
from relmodel.formats import tables
from relmodel.formats.litmus.variants import ADJUSTING, FEATURES
from relmodel.program.architecture import MIXED, PIECE_SIZES, Architecture
from relmodel.program.dartagnan import DIALECT
from relmodel.program.litmus import Test

#: The module for each first word of a .litmus file, which is also the architecture's name.
ARCHITECTURES = {
    "X86": "cpu.x86",
    "X86_64": "cpu.x86_64",
    "RISCV": "cpu.riscv",
    "AArch64": "cpu.aarch64",
    "ARM": "cpu.arm",
    "PPC": "cpu.ppc",
    "MIPS": "cpu.mips",
    "BPF": "cpu.bpf",
    "C": "c",
    "OpenCL": "gpu.opencl",
    "LISA": "lisa",
    "Bell": "lisa",
    "PTX": "gpu.ptx",
    "Vulkan": "gpu.vulkan",
    "GCN": "gpu.gcn.reader",
    "LLVM": "ssa.llvm.reader",
}
#: The module for each kind of file that does not start with an architecture.
SUFFIXES = {
    ".test": "gpu.nvlitmus",
    ".ll": "ssa.llvm.reader",
    **dict.fromkeys(tables.SUFFIXES, "recorded"),
}
#: How such a file's first word starts, for text that has no suffix, such as standard input.
OPENINGS = {r"\.(global|shared|surfref|texref)\b|d[0-9]+\.b|\$[0-9]": "gpu.nvlitmus"}
#: Lines by which a file is known wherever they are. Khronos' files have nvlitmus' suffix.
MARKS = {r"^[ \t]*(NEW(QF|WG|SG|THREAD)|SATISFIABLE|NOSOLUTION)(?!\S)": "gpu.khronos"}

#: The variants that bear on how a test is read, in lower case. A format sees no others.
READING_VARIANTS = frozenset(
    {"lkmmv1", "lkmmv2", "s128", "dartagnan", "telechat", DIALECT, MIXED, *PIECE_SIZES}
    | {*FEATURES, *ADJUSTING}
)

#: What people also call an architecture, though no test starts so.
_OTHER_SPELLINGS = {"risc-v": "RISCV", "c11": "C", "x86-64": "X86_64", "power": "PPC"}

_FIRST_WORD = re.compile(r"(?:\s|\(\*.*?\*\)|/\*.*?\*/|//[^\n]*)*+(\S*)", re.DOTALL)
_NAME = re.compile(r"[ \t]+([^\s{]+)")
_RESULT = re.compile(r"Result:([\w \t-]+)")


class Options(NamedTuple):
    """What the reading of a test may depend on, beside its text."""

    variants: frozenset[str] = frozenset()
    macros: Source | None = None
    bell: Source | None = None
    #: Where the files that the bell includes are found.
    library: Library | None = None
    #: Raises an error for a variant of a test that the run does not know.
    check_variant: Callable[[str, Span], None] | None = None


class Format(Protocol):
    ARCHITECTURE: Architecture

    def parse(self, source: Source, options: Options) -> Sequence[Test | RelmodelError]:
        """Return a file's tests. An error in place of one leaves the others standing."""


def _module(name: str) -> Format:
    return import_module(f"{__name__}.{name}")


@memo(64)
def _named(name: str) -> Format | None:
    modules = [module for word, module in ARCHITECTURES.items() if word.lower() == name.lower()]
    return _module(modules[0]) if modules else None


def architectures() -> list[Architecture]:
    """Return every architecture, those of files that do not start with its name included."""
    modules = (*ARCHITECTURES.values(), *SUFFIXES.values())
    return list(dict.fromkeys(_module(name).ARCHITECTURE for name in modules))


def architecture(name: str) -> Architecture:
    if found := _named(_OTHER_SPELLINGS.get(name.lower(), name)):
        return found.ARCHITECTURE
    for other in architectures():
        if other.name.lower() == name.lower():
            return other
    raise InputError(f"unknown architecture '{name}'{_alternatives(name)}")


def _alternatives(name: str) -> str:
    return suggestion(name, ARCHITECTURES) or f"; those read are {', '.join(ARCHITECTURES)}"


def parse(source: Source, options: Options) -> Sequence[Test | RelmodelError]:
    """Return a file's tests, with an error for each that cannot be read."""
    try:
        with deep_recursion():
            tests = _format_of(source).parse(source, options)
    except RelmodelError as error:
        return [error.at(source.at(0))]
    if stated := _RESULT.search(source.text):
        for test in tests:
            if isinstance(test, Test):
                test.stated_result = stated[1].strip()
    return tests


def peek(source: Source) -> Architecture | None:
    """Return a file's architecture without reading its tests."""
    try:
        return _format_of(source).ARCHITECTURE
    except RelmodelError:
        return None


def header_name(source: Source) -> str | None:
    """Return the name that a file gives its test in the first line, if it is of that kind."""
    match = _FIRST_WORD.match(source.text)
    assert match
    name = _NAME.match(source.text, match.end()) if source.name.endswith(".litmus") else None
    return name[1].removesuffix(".litmus") if name else None


def _format_of(source: Source) -> Format:
    match = _FIRST_WORD.match(source.text)
    assert match
    word = match[1][:40]
    if source.name.lower().endswith(tables.SUFFIXES):
        return _module("recorded")
    if found := _named(word):
        return found
    for opening, module in OPENINGS.items():
        if re.match(opening, word, re.IGNORECASE):
            return _module(module)
    for mark, module in MARKS.items():
        if re.search(mark, source.text, re.IGNORECASE | re.MULTILINE):
            return _module(module)
    if by_suffix := SUFFIXES.get(PurePath(source.name).suffix.lower()):
        return _module(by_suffix)
    if source.name == tables.FRAME or any(map(tables.is_header, tables.top(source.text))):
        return _module("recorded")
    span = source.at(match.start(1))
    if not word:
        raise InputError("the file is empty; a test starts with its architecture and name", span)
    raise UnsupportedError(f"unknown architecture '{word}'{_alternatives(word)}", span)
