"""The text of GCN assembly, as llc, llvm-objdump and AMD's shader compiler print it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from relmodel.base.errors import InputError, RelmodelError, UnsupportedError, suggestion
from relmodel.base.limits import budget
from relmodel.base.memos import memo
from relmodel.base.source import Source, Span
from relmodel.base.tokens import blank_comments, integer, single_spaced
from relmodel.formats.gpu.gcn.targets import Target, agreed, stated_target, target, version_name

_COMMENTS = re.compile(r'"[^"\n]*"|/\*|//|;|#')
_LABEL = re.compile(r'\s*(?:[0-9a-f]+ <([^>]+)>|"([^"]+)"|([A-Za-z_.$][\w.$]*))\s*:')
_WORD = re.compile(r"(?:\[[^\]]*\]|\([^)]*\)|[^\s,])+")
_MODIFIER = re.compile(
    r"([a-z_]\w*):(.+)|(glc|slc|dlc|scc|sc[01]|nt|nv|tfe|lwe|lds|gds|offen|idxen|addr64|unorm|da"
    r"|r128|a16|d16|done|vm|compr|clamp|high|row_mirror|row_half_mirror)",
    re.IGNORECASE,
)
_REGISTER = re.compile(
    r"(?<![\w.$@])(?:(v|s|ttmp)(?:([0-9]+)|\[([^\]]*)\])"
    r"|(vcc|exec|flat_scratch|xnack_mask|tba|tma)(_lo|_hi)?|(m0))(?![\w.$@])",
    re.IGNORECASE,
)
#: gfx908's matrix registers. No access reads or writes them, so they are never waited for.
_ACCUMULATORS = re.compile(r"a(cc)?\[[0-9: ]+\]|\[(a(cc)?[0-9]+[, ]*)+\]", re.IGNORECASE)
_RANGE = re.compile(r"\s*([0-9]{1,9})\s*(?::\s*([0-9]{1,9})\s*)?")
_REGISTER_COUNT = 256

_TARGET = re.compile(
    r"""(?:\.amdgcn_target|\.amd_amdgpu_isa|amdhsa\.target:)\s*["']?(?:\w*-){0,4}([^"']*).*"""
    r"|asic\s*\(\s*(\w+?)(?:_asic)?\s*\)"
)
_ISA_VERSION = re.compile(r"\.hsa_code_object_isa\s+(\w+)\s*,\s*(\w+)\s*,\s*(\w+)\b.*")
_MACHINE_VERSION = re.compile(r"(?:amd_)?machine_version_(major|minor|stepping)\s*=\s*(\w+)")
_HEADER = re.compile(r"shader\s+\w+|type\s*\(\w+\)|end|disassembly of .*|.*:\s+file format .*")
_BLOCK = re.compile(r"\.(amdhsa_kernel|amd_kernel_code_t|amd\w+_metadata)\b\s*(\S*)")
_SETTING = re.compile(r"(?:\.amdhsa_user_sgpr_|enable_sgpr_)(\w+)[\s=]+1")
_LDS_SIZE = re.compile(r"\.amdhsa_group_segment_fixed_size\s+([0-9]{1,9})")
_SECTION = re.compile(r'\.(?:section\s+"?\.?(\w*).*|(text|data|bss|rodata)\b.*)')
#: Directives that neither make code nor change what is assembled.
_HARMLESS = re.compile(
    r"\.(globa?l|local|weak|hidden|protected|internal|type|size|p2alignl?|b?align|set|equ|file|loc"
    r"|ident|comm|addrsig\w*|cfi_\w+|amd\w+|hsa\w+)\b.*|[\w.$]+\s*=.*"
)
_MACROS = re.compile(r"\.(macro|rept|irpc?|if\w*|include|pushsection|previous)\b")
#: The scalar registers that come before the pointer to a kernel's arguments, if they are enabled.
_BEFORE_ARGUMENTS = {"private_segment_buffer": 4, "dispatch_ptr": 2, "queue_ptr": 2}


class Statement(NamedTuple):
    """One instruction. The mnemonic has no _e32 or _e64."""

    text: str
    mnemonic: str
    operands: tuple[str, ...]
    modifiers: tuple[tuple[str, str], ...]

    def modifier(self, name: str) -> str | None:
        """Return a modifier's value, which is empty for a flag, or None if it is absent."""
        return dict(self.modifiers).get(name)

    def has(self, name: str) -> bool:
        return self.modifier(name) is not None


@dataclass
class Descriptor:
    """What a listing states about a kernel, beside its code."""

    #: The scalar register that points to its arguments.
    arguments: int = 0
    lds_bytes: int | None = None


class Listing(NamedTuple):
    source: Source
    target: Target
    statements: Sequence[Statement]
    offsets: Sequence[int]
    #: The statement that follows each label.
    labels: Mapping[str, int]
    descriptors: Mapping[str, Descriptor]

    def position(self, index: int) -> Span:
        return self.source.at(self.offsets[index])

    def destination(self, index: int) -> int:
        """Return where a branch leads."""
        label = self.statements[index].operands[0]
        if label not in self.labels:
            hint = suggestion(label, self.labels)
            if label.lstrip("-").isdigit():
                hint = "; llvm-objdump writes labels with --symbolize-operands"
            raise InputError(f"there is no label {label}{hint}", self.position(index))
        return self.labels[label]


@memo(1 << 14)
def statement(text: str) -> Statement:
    text = single_spaced(text)
    words = _WORD.findall(re.sub(r" ?([:+]) ?", r"\1", text)) or [text]
    name, operands, modifiers = words[0].lower(), [], []
    for word in words[1:]:
        # A label may be spelt like a modifier, and a16 is a register except in an image access.
        is_operand = "branch" in name or (word.lower() == "a16" and not name.startswith("image"))
        if (match := _MODIFIER.fullmatch(word)) and not is_operand:
            modifiers.append(((match[1] or match[3]).lower(), match[2] or ""))
        else:
            operands.append(word)
    return Statement(text, re.sub("_e(32|64)$", "", name), tuple(operands), tuple(modifiers))


@memo(1 << 14)
def registers(operand: str) -> tuple[str, ...]:
    """Return the 32-bit registers that an operand names, lowest first."""
    names: list[str] = []
    for bank, single, several, pair, half, m0 in _REGISTER.findall(operand.lower()):
        if not bank:
            names += [m0 or pair + half] if m0 or half else [f"{pair}_lo", f"{pair}_hi"]
            continue
        bounds = _RANGE.fullmatch(single or several)
        if not bounds:
            raise UnsupportedError(f"'{operand[:40]}': a register's number must be written out")
        first, last = int(bounds[1]), int(bounds[2] or bounds[1])
        if not first <= last < _REGISTER_COUNT:
            raise InputError(f"there is no register {operand}")
        names += [f"{bank}{number}" for number in range(first, last + 1)]
    if not names and ("[" in operand or "]" in operand) and not _ACCUMULATORS.fullmatch(operand):
        raise InputError(f"expected a register, found '{operand[:40]}'")
    return tuple(names)


def read_listing(source: Source, mcpu: str | None = None) -> Listing:
    """`mcpu` is needed if the listing does not name its target, and must agree if it does."""
    reader, offset = _Reader(target(mcpu) if mcpu else None), 0
    for line in blank_comments(source, _COMMENTS).split("\n"):
        budget().check()
        try:
            reader.read(line, offset)
        except RelmodelError as error:
            raise error.at(source.at(offset + len(line) - len(line.lstrip()))) from None
        offset += len(line) + 1
    if reader.block:
        raise InputError(f".{reader.block} is never closed", source.at(len(source.text.rstrip())))
    if not reader.statements:
        raise InputError("the listing has no instructions", source.at(0))
    if not reader.target:
        raise InputError("the listing does not name its target; give --mcpu", source.at(0))
    return Listing(
        source, reader.target, reader.statements, reader.offsets, reader.labels, reader.descriptors
    )


def _version_part(text: str) -> int:
    if (number := integer(text)) is None:
        raise InputError(f"expected the number of a processor's version, found '{text[:40]}'")
    return number


class _Reader:
    def __init__(self, given: Target | None) -> None:
        self.target = given
        self.statements: list[Statement] = []
        self.offsets: list[int] = []
        self.labels: dict[str, int] = {}
        self.descriptors: dict[str, Descriptor] = {}
        self.block, self._descriptor = "", Descriptor()
        self._in_code = True
        self._version: dict[str, int] = {}

    def read(self, line: str, offset: int) -> None:
        lower = line.strip().lower()
        if named := _TARGET.fullmatch(lower):
            self._name_target(named[2] or named[1])
            return
        if self.block:
            self._in_block(lower)
            return
        if not lower or _HEADER.fullmatch(lower):
            return
        if label := _LABEL.match(line):
            while label:
                self._label(label[1] or label[2] or label[3])
                label = _LABEL.match(line, end := label.end())
            self.read(line[end:], offset + end)
        elif version := _ISA_VERSION.fullmatch(lower):
            self._name_target(version_name(*map(_version_part, version.groups())))
        elif block := _BLOCK.match(line.strip()):
            self.block = block[1]
            kernel = block[2].strip('"') or next(reversed(self.labels), "")
            self._descriptor = self.descriptors.setdefault(kernel, Descriptor())
        elif section := _SECTION.fullmatch(lower):
            self._in_code = (section[1] or section[2]) == "text" or '"ax"' in lower
        elif _MACROS.match(lower):
            raise UnsupportedError(f"{lower.split()[0]}; expand it first, as llvm-mc does")
        elif not _HARMLESS.fullmatch(lower) and (self._in_code or lower[0] != "."):
            # Data among the code may encode anything, so it is kept as an unknown instruction.
            self.statements.append(statement(line))
            self.offsets.append(offset + len(line) - len(line.lstrip()))

    def _in_block(self, line: str) -> None:
        if line == f".end_{self.block}":
            self.block, self._version = "", {}
        elif part := _MACHINE_VERSION.fullmatch(line):
            self._version[part[1]] = _version_part(part[2])
            if len(self._version) == 3 and self._version["major"]:
                self._name_target(version_name(**self._version))
        elif setting := _SETTING.fullmatch(line):
            self._descriptor.arguments += _BEFORE_ARGUMENTS.get(setting[1], 0)
        elif size := _LDS_SIZE.fullmatch(line):
            self._descriptor.lds_bytes = int(size[1])

    def _label(self, name: str) -> None:
        if name in self.labels:
            raise InputError(f"the label {name} is defined twice")
        if self._in_code:
            self.labels[name] = len(self.statements)

    def _name_target(self, name: str) -> None:
        self.target = agreed(self.target, stated_target(name))
