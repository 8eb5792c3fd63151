"""The outline of an LLVM IR litmus test: variables, kernels, and what its comments state."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import NamedTuple

from relmodel.base.errors import InputError, RelmodelError, UnsupportedError, suggestion
from relmodel.base.source import Source
from relmodel.base.tokens import blank_comments, integer, single_spaced
from relmodel.formats.litmus.frame import Frame
from relmodel.formats.litmus.operands import split_instruction

FLAT, GLOBAL, LDS = 0, 1, 3
NAME = r'(?:[-\w$.]+|"[^"\n]*")'
#: An integer type, or a pointer type in today's spelling or the one with a star.
TYPE = r"(?:ptr\b(?: ?addrspace\(\d+\))?|i\d+\b(?:(?: ?addrspace\(\d+\))? ?\*)*)"

_COMMENTS = re.compile(r'"[^"\n]*"|;')
_STATED = re.compile(
    r"(?P<key>test|work-?groups?|lds|init)[ \t]*:[ \t]*"
    r"|(?P<final>(?:~[ \t]*)?(?:exists|forall|filter|locations))"
    r"(?=\s*(?:[(\[~]|$|[\w:%@.]+\s*!?=))",
    re.IGNORECASE,
)
_NEEDS_MORE = ("/\\", "\\/", "exists", "forall", "filter")
_DEFINE = re.compile(rf"define\b([^@]*)@({NAME})\s*\(")
_VARIABLE = re.compile(
    rf"@({NAME}) ?= ?((?:\w+ )*?)(?:addrspace\((\d+)\) )?(?:externally_initialized )?"
    r"(?:global|constant) ([^ ,]+)(?: ([^,]+))?(?:,.*)?"
)
_IGNORED = re.compile(r"(target|source_filename|declare|attributes)\b|[!$^]")
_ARGUMENT = re.compile(rf"({TYPE})(.*)%({NAME})")
_SPACE = re.compile(r"addrspace\((\d+)\)[ *]*$")


class Variable(NamedTuple):
    space: int
    bits: int
    value: int
    alignment: int | None
    offset: int


class Line(NamedTuple):
    text: str
    offset: int


class Kernel(NamedTuple):
    name: str
    offset: int
    #: Each is named after the location that it points to, and has its address space.
    arguments: Mapping[str, int]
    lines: Sequence[Line]
    #: The module's variables that it names.
    variables: frozenset[str]


class Module(NamedTuple):
    #: The comments that hold the initial state and the condition, as parts of a .litmus file.
    frame: Frame
    variables: Mapping[str, Variable]
    kernels: Sequence[Kernel]
    #: For each kernel, the number of its work-group.
    groups: Sequence[int]
    lds: frozenset[str]


def unquoted(name: str) -> str:
    return name.strip('"')


def tidy(text: str) -> str:
    """Give a line the spacing that LLVM prints."""
    text = re.sub(r" ?, ?", ", ", single_spaced(text))
    return re.sub(r"(?<=[(\[]) | (?=[)\]*])|(?<=addrspace) |(?<=syncscope) ", "", text)


def address_space(pointer_type: str) -> int:
    space = int(match[1]) if (match := _SPACE.search(pointer_type)) else FLAT
    if space not in (FLAT, GLOBAL, LDS):
        raise UnsupportedError(f"address space {space}; a pointer is flat, global (1) or LDS (3)")
    return space


def integer_bits(name: str) -> int:
    if not re.fullmatch("i(1|8|16|32|64)", name):
        raise UnsupportedError(f"the type {name[:40]}; values are i1, i8, i16, i32 or i64")
    return int(name[1:])


def read_module(source: Source) -> Module:
    code = blank_comments(source, _COMMENTS)
    variables, kernels = _definitions(source, code)
    if not kernels:
        raise InputError("the module has no amdgpu_kernel to be a thread", source.at(0))
    frame, stated = _comments(source, code)
    spaces = [(name, x.space, x.offset) for name, x in variables.items()]
    spaces += [(*argument, x.offset) for x in kernels for argument in x.arguments.items()]
    lds = {name for name, space, _ in spaces if space == LDS}
    for name, offset in _names(stated.get("lds")):
        if name not in (known := [x[0] for x in spaces]):
            message = f"the test has no location '{name}'{suggestion(name, known)}"
            raise InputError(message, source.at(offset))
        lds.add(name)
    for name, space, offset in spaces:
        if space == GLOBAL and name in lds:
            raise InputError(f"{name} is both in global memory and in LDS", source.at(offset))
    groups = _groups(source, stated.get("workgroups"), kernels)
    return Module(frame, variables, kernels, groups, frozenset(lds))


def _definitions(source: Source, code: str) -> tuple[dict[str, Variable], list[Kernel]]:
    variables: dict[str, Variable] = {}
    kernels: dict[str, Kernel] = {}
    start, token = 0, re.compile(r"\S[^\n]*")
    while line := token.search(code, start):
        start = line.end()
        try:
            if define := _DEFINE.match(code, line.start()):
                kernel, start = _kernel(code, define)
                if kernel.name in kernels:
                    raise InputError(f"@{kernel.name} is defined twice")
                kernels[kernel.name] = kernel
            elif _IGNORED.match(line[0]):
                continue
            elif variable := _VARIABLE.fullmatch(tidy(line[0])):
                if unquoted(variable[1]) in variables:
                    raise InputError(f"@{variable[1]} is defined twice")
                variables[unquoted(variable[1])] = _variable(variable, line.start())
            else:
                raise UnsupportedError("expected an integer variable or a kernel")
        except RelmodelError as error:
            raise error.at(source.at(line.start())) from None
    return variables, list(kernels.values())


def _variable(match: re.Match[str], offset: int) -> Variable:
    space, bits, written = int(match[3] or FLAT), integer_bits(match[4]), match[5] or "0"
    if space not in (GLOBAL, LDS):
        raise UnsupportedError("a variable must be in addrspace(1) or addrspace(3)")
    value = 0 if written in ("undef", "poison", "zeroinitializer") else integer(written)
    if value is None:
        raise UnsupportedError(f"the initial value '{written[:40]}'")
    alignment = re.search(r", align ([0-9]{1,9})", match[0])
    return Variable(space, bits, value, int(alignment[1]) if alignment else None, offset)


def _closing(code: str, start: int, pair: str) -> int:
    depth = 1
    for match in re.compile(rf'"[^"\n]*"|[{pair}]').finditer(code, start):
        depth += (match[0] == pair[0]) - (match[0] == pair[1])
        if not depth:
            return match.start()
    raise InputError(f"a '{pair[0]}' of this kernel is never closed")


def _kernel(code: str, define: re.Match[str]) -> tuple[Kernel, int]:
    """Return a kernel, and where its text ends."""
    if "amdgpu_kernel" not in define[1].split():
        raise UnsupportedError("a function that is not an amdgpu_kernel")
    end = _closing(code, define.end(), "()")
    arguments = {}
    for text in split_instruction("_ " + tidy(code[define.end() : end]))[1]:
        match = _ARGUMENT.fullmatch(text)
        if not match or not (match[1].startswith("ptr") or match[1].endswith("*")):
            raise UnsupportedError(f"the argument '{text[:40]}'; each is a named pointer")
        if "byref" in match[2] or unquoted(match[3]) in arguments:
            raise UnsupportedError(f"the argument '{text[:40]}'")
        arguments[unquoted(match[3])] = address_space(match[1])
    start = code.find("{", end) + 1
    if not start:
        raise InputError("expected the kernel's body, in { }")
    end = _closing(code, start, "{}")
    # A switch keeps its cases in brackets, over several lines.
    pattern = re.compile(r"switch\b[^\]]*+\]?[^\n]*|" + NAME + r":|\S[^\n]*")
    lines = [Line(tidy(x[0]), x.start()) for x in pattern.finditer(code, start, end)]
    named = frozenset(map(unquoted, re.findall(f"@({NAME})", code[start:end])))
    return Kernel(unquoted(define[2]), define.start(), arguments, lines, named), end + 1


def _comments(source: Source, code: str) -> tuple[Frame, dict[str, Line]]:
    text, stated = list(re.sub(r"[^\n]", " ", source.text)), dict[str, Line]()
    final_start, unfinished, depth = None, False, 0
    for comment in re.finditer(r"(?m)^[ \t]*;+[ \t]*([^\n]*)", source.text):
        start, body = comment.start(1), comment[1].rstrip()
        match = _STATED.match(body)
        if code[comment.start() : comment.end()].strip():
            continue
        if match and match["key"]:
            key = re.sub("work.*", "workgroups", match["key"].lower())
            if key in stated:
                raise InputError(f"'{key}:' is given twice", source.at(start))
            stated[key] = Line(body[match.end() :], start + match.end())
        elif match or unfinished or (final_start is not None and body.startswith(("/\\", "\\/"))):
            final_start = start if final_start is None else final_start
            text[start : start + len(body)] = body.replace("@", " ")
            depth += sum(map(body.count, "([")) - sum(map(body.count, ")]"))
            unfinished = depth > 0 or not body or body.endswith(_NEEDS_MORE)
    if final_start is None:
        message = "expected a comment with the condition, such as '; exists (r0=1 /\\ r1=0)'"
        raise InputError(message, source.at(0))
    init = stated.get("init", Line("", 0))
    if init.offset > final_start:
        raise InputError("'init:' must come before the condition", source.at(init.offset))
    text[init.offset : init.offset + len(init.text)] = init.text.replace("@", " ").replace(",", ";")
    words = stated["test"].text.split() if "test" in stated else []
    name = words[0] if words else PurePath(source.name).stem
    init_slice = slice(init.offset, init.offset + len(init.text))
    final = slice(final_start, len(text))
    return Frame(source, "".join(text), name, {}, {}, init_slice, final, final), stated


def _names(line: Line | None) -> list[tuple[str, int]]:
    """Return the names and the bars in a comment, with their offsets."""
    found = re.finditer(r"\||[^\s,|@%]+", line.text) if line else ()
    return [(unquoted(x[0]), line.offset + x.start()) for x in found if line]


def _groups(source: Source, line: Line | None, kernels: Sequence[Kernel]) -> list[int]:
    names = [kernel.name for kernel in kernels]
    groups: dict[str, int] = {}
    group = len(names)
    for name, offset in _names(line):
        if name == "|":
            group += 1
        elif name not in names:
            message = f"there is no kernel '{name}'{suggestion(name, names)}"
            raise InputError(message, source.at(offset))
        elif groups.setdefault(name, group) != group:
            raise InputError(f"{name} is in two work-groups", source.at(offset))
    return [groups.get(name, i) for i, name in enumerate(names)]
