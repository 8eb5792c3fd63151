"""A module of LLVM IR, from clang or typed by hand. Each part is read when it is first needed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

from relmodel.base.errors import InputError, RelmodelError, UnsupportedError
from relmodel.base.source import Source
from relmodel.base.tokens import blank_comments, single_spaced
from relmodel.formats.ssa.blocks import TERMINATORS, Blocks, Step, check_labels, without_copies
from relmodel.formats.ssa.llvm.instructions import gives_value, read_instruction
from relmodel.formats.ssa.llvm.syntax import NAME, Cursor, name_of, unquoted
from relmodel.formats.ssa.operands import POINTER, Type, Typed
from relmodel.program.expressions import Expr, Invalid

_COMMENTS = re.compile(r'"[^"\n]*"|;')
#: The next line that is not skipped: a function, a type, a variable, or none of those.
_DEFINITION = re.compile(
    r"(?:\s++|(?:(?:target|source_filename|declare|attributes)\b|[!$^])[^\n]*+)*+"
    rf"(?P<all>define\b(?P<words>[^@]*+)@(?P<function>{NAME})\s*\("
    rf"|(?:%(?P<type>{NAME})\s*=\s*type\b|@(?P<variable>{NAME})\s*=)(?P<rest>[^\n]*)|\S)"
)
_BRACKETS = {pair: re.compile(rf'"[^"\n]*"|[{pair}]') for pair in ("()", "{}")}
_LAYOUT = re.compile(r'^target datalayout = "(E|[^"\n]*-p0?:(?!64))', re.MULTILINE)
#: A switch keeps its cases in brackets, over several lines.
_LINE = re.compile(rf"(?P<label>{NAME}):|switch\b[^\]]*+\]?[^\n]*|\S[^\n]*")
_DEBUG = re.compile(r"!dbg !(\d+)")
_ALIGNMENT = re.compile(r",\s*align\s+([0-9]{1,9})")
_DECLARE = re.compile(rf"dbg.declare\((?:metadata )?[^,]* %({NAME}), (?:metadata )?!(\d+)")
_ANNOTATION = re.compile(r"^#dbg_|@llvm\.(dbg|experimental\.noalias)\.")
_SPIN_HINT = re.compile(r'asm [a-z ]*"(|pause|yield|nop|rep;? ?nop)",')
_WEAK = re.compile(
    rf"^[ \t]*+(?:(@{NAME})\s*=\s*extern_weak|declare\b[^@\n]*?\bextern_weak\b[^@\n]*+(@{NAME}))",
    re.MULTILINE,
)
_NUMBERED = re.compile(r"[0-9]{1,9}")


class Global(NamedTuple):
    initial: Typed
    #: Such as `constant` and `external`.
    words: tuple[str, ...]
    space: int
    alignment: int | None
    offset: int
    debug: str

    @property
    def is_constant(self) -> bool:
        return "constant" in self.words

    @property
    def is_thread_local(self) -> bool:
        return "thread_local" in self.words

    @property
    def is_external(self) -> bool:
        return "external" in self.words or "extern_weak" in self.words


class Parameter(NamedTuple):
    name: str
    type: Type
    attributes: tuple[str, ...]
    #: The type that it points to, if the call makes a copy of that.
    copied: Type | None


def _debug(text: str) -> str:
    return found[1] if (found := _DEBUG.search(text)) else ""


def _closing(code: str, start: int, pair: str) -> int:
    depth = 1
    for match in _BRACKETS[pair].finditer(code, start):
        depth += (match[0] == pair[0]) - (match[0] == pair[1])
        if not depth:
            return match.start()
    raise InputError(f"a '{pair[0]}' of this function is never closed")


def _weak_symbols(code: str) -> Iterator[tuple[str, Expr]]:
    for names in _WEAK.findall(code):
        token = "".join(names)
        yield token, Invalid(f"the weak symbol {name_of(token)} is not defined in this file")


class _Names:
    """A function's values and blocks. One that has no name takes the next number."""

    def __init__(self) -> None:
        self._defined: set[str] = set()
        self._next = 0

    def define(self, name: str) -> str:
        name = name or str(self._next)
        if name in self._defined:
            raise InputError(f"%{name} is defined twice")
        self._defined.add(name)
        if _NUMBERED.fullmatch(name):
            self._next = int(name) + 1
        return name


class Function:
    def __init__(self, module: Module, heading: re.Match[str]) -> None:
        self._module, code = module, module.code
        self.name, self.offset = unquoted(heading["function"]), heading.start("all")
        #: Those before its name, such as its calling convention.
        self.words = heading["words"].split()
        end = _closing(code, heading.end(), "()")
        self._signature = code[heading.end() : end + 1]
        if not (start := code.find("{", end) + 1):
            raise InputError("expected the function's body, in { }")
        self.body = slice(start, _closing(code, start, "{}"))
        self.debug = _debug(code[end:start])
        #: The debug variable of each alloca that has one.
        self.variables: dict[str, str] = {}

    @cached_property
    def signature(self) -> list[Parameter]:
        names = _Names()

        def parameter() -> Parameter:
            if cursor.accept("..."):
                raise UnsupportedError(f"{self.name} has a variable number of arguments")
            type_, attributes, copied = cursor.type(), [], None
            while cursor.next not in (",", ")") and not cursor.next.startswith("%"):
                if cursor.accept("byval"):
                    cursor.expect("(")
                    copied = cursor.type()
                    cursor.expect(")")
                else:
                    attributes.append(cursor.attribute())
            name = name_of(cursor.take()) if cursor.next.startswith("%") else ""
            return Parameter(names.define(name), type_, tuple(attributes), copied)

        with self._module.located(self.offset):
            cursor = self._module.cursor(self._module.limited(self._signature))
            return cursor.listed(parameter, ")")

    @cached_property
    def blocks(self) -> Blocks:
        """The entry comes first."""
        module, names, offset = self._module, _Names(), self.offset
        for parameter in self.signature:
            names.define(parameter.name)
        blocks: dict[str, list[Step]] = {}
        block: list[Step] | None = None
        try:
            for line in _LINE.finditer(module.code, self.body.start, self.body.stop):
                offset = line.start()
                if line["label"]:
                    _check_end(block)
                    block = blocks[names.define(unquoted(line["label"]))] = []
                elif match := _DECLARE.search(line[0]):
                    self.variables[unquoted(match[1])] = match[2]
                elif not _ANNOTATION.search(line[0]):
                    if block is None:
                        block = blocks[names.define("")] = []
                    block.append(step := self._step(line[0], offset, names))
                    block = None if step.opcode in TERMINATORS else block
            _check_end(block if blocks else [])
        except RelmodelError as error:
            raise error.at(module.source.at(offset)) from None
        check_labels(blocks, module.source)
        # With typed pointers, a cast would hide which variable an access names.
        return blocks if module.is_gpu else without_copies(blocks, _casts_pointer)

    def text(self, step: Step) -> str:
        line = _LINE.match(self._module.code, step.offset, self.body.stop)
        assert line
        return line[0]

    def _step(self, text: str, offset: int, names: _Names) -> Step:
        cursor, result = self._module.cursor(self._module.limited(text), is_instruction=True), ""
        if cursor.next.startswith("%"):
            result = names.define(name_of(cursor.take()))
            cursor.expect("=")
        cursor.accept("tail", "musttail", "notail")
        step = Step(result, cursor.take(), offset, _debug(text))
        if not result and _SPIN_HINT.search(text):
            return step._replace(opcode="nothing")
        try:
            step = read_instruction(cursor, step)
        except UnsupportedError as error:
            return step._replace(opcode="refused", words=(error.message,))
        if step.scope and not self._module.is_gpu:
            # atomic_signal_fence orders nothing between threads.
            if (step.opcode, step.scope) == ("fence", "singlethread"):
                return step._replace(opcode="nothing")
            return step._replace(opcode="refused", words=("an atomic access with a scope",))
        if gives_value(step):
            return step if result else step._replace(result=names.define(""))
        if result:
            raise InputError(f"%{result} cannot be defined here")
        return step


def _casts_pointer(step: Step) -> bool:
    return step.opcode == "bitcast" and step.type == POINTER


def _check_end(open_block: list[Step] | None) -> None:
    """An instruction that is refused may be one that ends a block."""
    if open_block is not None and not (open_block and open_block[-1].opcode == "refused"):
        raise InputError("a block must end in br or ret")


class Module:
    """Only a GPU's module may have scopes and address spaces."""

    def __init__(self, source: Source, is_gpu: bool = False) -> None:
        self.source, self.code, self.is_gpu = source, blank_comments(source, _COMMENTS), is_gpu
        if match := _LAYOUT.search(self.code):
            raise UnsupportedError(
                "a target that is not 64-bit and little-endian", source.at(match.start())
            )
        self.has_numbers_from_pointers = "ptrtoint" in self.code
        #: Whether such a symbol is null is decided by what the program is linked with.
        self._weak = {} if is_gpu else dict(_weak_symbols(self.code))
        self.functions: dict[str, Function] = {}
        self._type_texts: dict[str, str] = {}
        self._types: dict[str, Type] = {}
        self._global_lines: dict[str, re.Match[str]] = {}
        self._globals: dict[str, Global] = {}
        start = 0
        while match := _DEFINITION.match(self.code, start):
            with self.located(match.start("all")):
                start = self._define(match)

    def _define(self, match: re.Match[str]) -> int:
        """Return where the definition ends."""
        if match["type"]:
            self._type_texts[unquoted(match["type"])] = match["rest"]
            return match.end()
        if not (match["function"] or match["variable"]):
            raise UnsupportedError("expected a function, a variable or a type")
        name = unquoted(match["function"] or match["variable"])
        if name in self.functions or name in self._global_lines:
            raise InputError(f"@{name} is defined twice")
        if name in ("llvm.global_ctors", "llvm.global_dtors"):
            raise UnsupportedError("a function that runs before or after main")
        if match["variable"]:
            self._global_lines[name] = match
            return match.end()
        self.functions[name] = function = Function(self, match)
        return int(function.body.stop) + 1

    @contextmanager
    def located(self, offset: int) -> Iterator[None]:
        try:
            yield
        except RelmodelError as error:
            raise error.at(self.source.at(offset)) from None

    def limited(self, text: str) -> str:
        """A test's lines are short, whereas clang may write a switch of any length."""
        return single_spaced(text) if self.is_gpu else text

    def cursor(self, text: str, is_instruction: bool = False) -> Cursor:
        return Cursor(text, self._type, self._weak, self.is_gpu, is_instruction and not self.is_gpu)

    def _type(self, name: str) -> Type:
        if name not in self._types:
            if name not in self._type_texts:
                raise InputError(f"the type %{name} is not defined, or contains itself")
            text = self._type_texts.pop(name)
            try:
                self._types[name] = self.cursor(text).type()
            finally:
                self._type_texts[name] = text
        return self._types[name]

    def _global(self, name: str) -> Global:
        if name not in self._globals:
            line = self._global_lines[name]
            text, offset = line["rest"], line.start("all")
            cursor, alignment = self.cursor(text), _ALIGNMENT.search(text)
            with self.located(offset):
                words, space = cursor.words(), cursor.address_space()
                words += cursor.words()
                if "alias" in words or "ifunc" in words:
                    raise UnsupportedError(f"{name} is an alias")
                type_ = cursor.type()
                value = 0 if cursor.next in ("", ",") else cursor.value(type_)
            self._globals[name] = Global(
                Typed(type_, value),
                tuple(words),
                space,
                int(alignment[1]) if alignment else None,
                offset,
                _debug(text),
            )
        return self._globals[name]

    def variables(self) -> dict[str, Global]:
        """Return all variables, with those that are only declared."""
        return {name: self._global(name) for name in self._global_lines}

    def variable(self, name: str) -> Global | None:
        """Return a variable that the module defines."""
        found = self._global(name) if name in self._global_lines else None
        return None if not found or found.is_external else found
