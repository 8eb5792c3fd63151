"""The outline of an LLVM IR litmus test: variables, kernels, and what its comments state."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from relmodel.base.errors import InputError, UnsupportedError, suggestion
from relmodel.base.source import Source
from relmodel.formats.litmus.frame import Frame
from relmodel.formats.ssa.llvm import ir
from relmodel.formats.ssa.llvm.syntax import NAME, unquoted
from relmodel.formats.ssa.operands import Type

FLAT, GLOBAL, LDS = 0, 1, 3

_STATED = re.compile(
    r"(?P<key>test|work-?groups?|lds|init)[ \t]*:[ \t]*"
    r"|(?P<final>(?:~[ \t]*)?(?:exists|forall|filter|locations))"
    r"(?=\s*(?:[(\[~]|$|[\w:%@.]+\s*!?=))",
    re.IGNORECASE,
)
_NEEDS_MORE = ("/\\", "\\/", "exists", "forall", "filter")


class Line(NamedTuple):
    text: str
    offset: int


class Kernel(NamedTuple):
    name: str
    offset: int
    #: Each is named after the location that it points to, and has its address space.
    arguments: Mapping[str, int]
    function: ir.Function
    #: The module's variables that it names.
    variables: frozenset[str]


class Module(NamedTuple):
    #: The comments that hold the initial state and the condition, as parts of a .litmus file.
    frame: Frame
    code: ir.Module
    variables: Mapping[str, ir.Global]
    kernels: Sequence[Kernel]
    #: For each kernel, the number of its work-group.
    groups: Sequence[int]
    lds: frozenset[str]


def check_type(type_: Type) -> None:
    if type_.space not in (None, FLAT, GLOBAL, LDS):
        raise UnsupportedError(
            f"address space {type_.space}; a pointer is flat, global (1) or LDS (3)"
        )
    if type_.space is None and not (type_.is_integer and type_.bits in (1, 8, 16, 32, 64)):
        raise UnsupportedError("expected integer or pointer operands: i1, i8, i16, i32, i64 or ptr")


def read_module(source: Source) -> Module:
    code = ir.Module(source, is_gpu=True)
    variables, kernels = code.variables(), []
    for variable in variables.values():
        with code.located(variable.offset):
            _check_variable(variable)
    for function in code.functions.values():
        with code.located(function.offset):
            kernels.append(_kernel(code, function))
    if not kernels:
        raise InputError("the module has no amdgpu_kernel to be a thread", source.at(0))
    frame, stated = _comments(source, code.code)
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
    return Module(frame, code, variables, kernels, groups, frozenset(lds))


def _check_variable(variable: ir.Global) -> None:
    type_, value = variable.initial
    if not type_.is_integer or not isinstance(value, int) or variable.is_thread_local:
        raise UnsupportedError("expected an integer variable or a kernel")
    check_type(type_)
    if variable.space not in (GLOBAL, LDS):
        raise UnsupportedError("a variable must be in addrspace(1) or addrspace(3)")


def _kernel(code: ir.Module, function: ir.Function) -> Kernel:
    if "amdgpu_kernel" not in function.words:
        raise UnsupportedError("a function that is not an amdgpu_kernel")
    arguments = {}
    for name, type_, attributes, copied in function.signature:
        if type_.space is None or copied or "byref" in attributes:
            raise UnsupportedError(f"the argument %{name[:40]}; each is a pointer to a location")
        check_type(type_)
        arguments[name] = type_.space
    named = frozenset(map(unquoted, re.findall(f"@({NAME})", code.code[function.body])))
    return Kernel(function.name, function.offset, arguments, function, named)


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
    name = words[0] if words else source.test_name
    init_slice = slice(init.offset, init.offset + len(init.text))
    final = slice(final_start, len(text))
    return Frame(source, "".join(text), name, {}, slice(0, 0), init_slice, final, final), stated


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
