"""A module of LLVM IR as clang writes it. Each part is read when it is first needed."""

from __future__ import annotations

import re
from functools import cached_property
from typing import NamedTuple

from relmodel.base.errors import InputError, RelmodelError, UnsupportedError
from relmodel.base.source import Source
from relmodel.base.tokens import blank_comments
from relmodel.formats.ssa.llvm.module import NAME, unquoted
from relmodel.formats.ssa.llvm.operators import ARITHMETIC, CASTS
from relmodel.formats.ssa.llvm.syntax import POINTER, VOID, Cursor, Type, Typed, name_of

_COMMENTS = re.compile(r'"[^"\n]*"|;')
_TYPE = re.compile(rf"^%({NAME}) = type (.*)", re.MULTILINE)
_GLOBAL = re.compile(rf"^@({NAME}) = (.*)", re.MULTILINE)
_FUNCTION = re.compile(rf"^define [^@\n]*@({NAME})(\(.*)\{{[ \t\r]*$", re.MULTILINE)
_END = re.compile(r"^\}", re.MULTILINE)
_LAYOUT = re.compile(r'^target datalayout = "(E|[^"\n]*-p0?:(?!64))', re.MULTILINE)
_LINE = re.compile(r"switch\b[^\]]*+\]?[^\n]*|\S[^\n]*")
_LABEL = re.compile(rf"({NAME}):\s*")
_DEBUG = re.compile(r"!dbg !(\d+)")
_DECLARE = re.compile(rf"dbg.declare\((?:metadata )?[^,]* %({NAME}), (?:metadata )?!(\d+)")
_ANNOTATION = re.compile(r"^#dbg_|@llvm\.(dbg|experimental\.noalias)\.")
_SPIN_HINT = re.compile(r'asm [a-z ]*"(|pause|yield|nop|rep;? ?nop)",')
_ORDERINGS = ("unordered", "monotonic", "acquire", "release", "acq_rel", "seq_cst")
TERMINATORS = ("br", "switch", "ret", "unreachable")


class Step(NamedTuple):
    """An instruction. One that cannot be read has the opcode `refused`, and the reason."""

    result: str
    opcode: str
    #: Where it is in the module, and the number of its debug location.
    offset: int
    debug: str
    #: What it gives, loads or allocates.
    type: Type = VOID
    operands: tuple[Typed, ...] = ()
    #: The blocks that it names, or a call's reason for being refused, or its keywords.
    words: tuple[str, ...] = ()


class Global(NamedTuple):
    initial: Typed
    is_constant: bool
    is_thread_local: bool
    debug: str


class Function:
    def __init__(self, module: Module, heading: re.Match[str]) -> None:
        self._module, self.name, self.offset = module, unquoted(heading[1]), heading.start()
        self._heading = heading
        self.debug = found[1] if (found := _DEBUG.search(heading[2])) else ""
        #: The debug variable of each alloca that has one.
        self.variables: dict[str, str] = {}

    @cached_property
    def parameters(self) -> list[tuple[str, Type | None]]:
        """Each one's name, and its type if it points to a copy that the call makes."""
        cursor = self._module.cursor(self._heading[2])

        def parameter() -> tuple[str, Type | None]:
            if cursor.accept("..."):
                raise UnsupportedError(f"{self.name} has a variable number of arguments")
            cursor.type()
            copied = None
            while not (token := cursor.take()).startswith("%"):
                if token == "byval" and cursor.accept("("):
                    copied = cursor.type()
                elif cursor.next == "(":
                    cursor.skip_brackets()
            return name_of(token), copied

        cursor.expect("(")
        return cursor.listed(parameter, ")")

    @cached_property
    def blocks(self) -> dict[str, list[Step]]:
        """The entry comes first."""
        code, source = self._module.code, self._module.source
        if not (end := _END.search(code, self._heading.end())):
            raise InputError("this function's '{' is never closed", source.at(self.offset))
        blocks: dict[str, list[Step]] = {}
        label = str(sum(name.isdigit() for name, _ in self.parameters))
        for line in _LINE.finditer(code, self._heading.end(), end.start()):
            if match := _LABEL.fullmatch(line[0]):
                label = unquoted(match[1])
            elif match := _DECLARE.search(line[0]):
                self.variables[unquoted(match[1])] = match[2]
            elif not _ANNOTATION.search(line[0]):
                blocks.setdefault(label, []).append(self._step(line))
        for *_, last in blocks.values() or [[Step("", "", self.offset, "")]]:
            if last.opcode not in (*TERMINATORS, "refused"):
                raise InputError("a block must end in br or ret", source.at(last.offset))
            for name in successors(last):
                if name not in blocks:
                    raise InputError(f"there is no label {name}", source.at(last.offset))
        return blocks

    def _step(self, line: re.Match[str]) -> Step:
        cursor, debug = self._module.cursor(line[0]), _DEBUG.search(line[0])
        step = Step("", "refused", line.start(), debug[1] if debug else "")
        try:
            if cursor.next.startswith("%"):
                step = step._replace(result=name_of(cursor.take()))
                cursor.expect("=")
            cursor.accept("tail", "musttail", "notail")
            if _SPIN_HINT.search(line[0]) and not step.result:
                return step._replace(opcode="nothing")
            return _instruction(cursor, step._replace(opcode=cursor.take()))
        except UnsupportedError as error:
            return step._replace(words=(error.message,))
        except InputError as error:
            raise error.at(self._module.source.at(line.start())) from None


def successors(step: Step) -> tuple[str, ...]:
    return step.words if step.opcode in ("br", "switch") else ()


def _instruction(cursor: Cursor, step: Step) -> Step:
    opcode = step.opcode
    if opcode in ("br", "switch", "phi"):
        return _with_labels(cursor, step)
    if opcode == "unreachable":
        return step
    words, type_, operands = cursor.words(), VOID, list[Typed]()
    match opcode:
        case "getelementptr":
            operands = [Typed(POINTER, cursor.element_address())]
        case "alloca" | "load":
            type_ = cursor.type()
            operands = _more_operands(cursor)
        case "call":
            type_ = cursor.type()
            if cursor.next == "asm":
                raise UnsupportedError("inline assembly")
            operands = [Typed(POINTER, cursor.value(POINTER))]
            cursor.expect("(")
            operands += cursor.listed(cursor.typed, ")")
        case "ret":
            operands = [] if cursor.accept("void") else [cursor.typed()]
        case "extractvalue" | "insertvalue":
            operands = [cursor.typed()]
            while cursor.accept(",") and not cursor.next.startswith("!"):
                is_index = cursor.next.isdigit()
                operands.append(Typed(VOID, cursor.number()) if is_index else cursor.typed())
        case "store" | "atomicrmw" | "cmpxchg" | "select" | "freeze":
            operands = [cursor.typed(), *_more_operands(cursor)]
        case _ if opcode in CASTS:
            operands = [cursor.typed()]
            cursor.expect("to")
            type_ = cursor.type()
        case _ if opcode in ARITHMETIC or opcode == "icmp":
            first = cursor.typed()
            cursor.expect(",")
            type_, operands = first.type, [first, Typed(first.type, cursor.value(first.type))]
        case _ if opcode != "fence":
            is_float = opcode.startswith("f") or opcode.endswith("fp")
            raise UnsupportedError("floating-point arithmetic" if is_float else f"'{opcode[:40]}'")
    if cursor.accept("syncscope"):
        raise UnsupportedError("an atomic access with a scope")
    while ordering := cursor.accept(*_ORDERINGS):
        words.append(ordering)
    return step._replace(type=type_, operands=tuple(operands), words=tuple(words))


def _more_operands(cursor: Cursor) -> list[Typed]:
    operands = []
    while cursor.accept(",") and cursor.next != "align" and not cursor.next.startswith("!"):
        operands.append(cursor.typed())
    return operands


def _with_labels(cursor: Cursor, step: Step) -> Step:
    """A switch has its value and then its cases, and its default label before theirs."""
    operands, labels = list[Typed](), list[str]()
    if step.opcode == "phi":
        type_ = cursor.type()
        while cursor.accept("["):
            operands.append(Typed(type_, cursor.value(type_)))
            cursor.expect(",")
            labels.append(name_of(cursor.take()))
            cursor.expect("]")
            cursor.accept(",")
    while cursor.next and not cursor.next.startswith("!"):
        if cursor.accept("label"):
            labels.append(name_of(cursor.take()))
        elif not cursor.accept(",", "[", "]"):
            operands.append(cursor.typed())
    if len(labels) != len(operands) + (step.opcode == "br") or not labels:
        raise InputError(f"this {step.opcode} has the wrong number of labels")
    return step._replace(operands=tuple(operands), words=tuple(labels))


class Module:
    def __init__(self, source: Source) -> None:
        self.source, self.code = source, blank_comments(source, _COMMENTS)
        if match := _LAYOUT.search(self.code):
            raise UnsupportedError(
                "a target that is not 64-bit and little-endian", source.at(match.start())
            )
        self.casts_pointers = "ptrtoint" in self.code and "= inttoptr" in self.code
        self._type_texts = {unquoted(x[1]): x[2] for x in _TYPE.finditer(self.code)}
        self._types: dict[str, Type] = {}
        self._global_lines = {unquoted(x[1]): x for x in _GLOBAL.finditer(self.code)}
        self._globals: dict[str, Global] = {}
        self.functions = {unquoted(x[1]): Function(self, x) for x in _FUNCTION.finditer(self.code)}
        for name in self._global_lines.keys() & {"llvm.global_ctors", "llvm.global_dtors"}:
            span = source.at(self._global_lines[name].start())
            raise UnsupportedError("a function that runs before or after main", span)

    def cursor(self, text: str) -> Cursor:
        return Cursor(text, self._type)

    def _type(self, name: str) -> Type:
        if name not in self._types:
            if name not in self._type_texts:
                raise InputError(f"the type %{name} is not defined, or contains itself")
            self._types[name] = self.cursor(self._type_texts.pop(name)).type()
        return self._types[name]

    def variable(self, name: str) -> Global | None:
        """Return a variable that the module defines."""
        if name not in self._globals and (line := self._global_lines.get(name)):
            cursor, debug = self.cursor(line[2]), _DEBUG.search(line[2])
            try:
                words = cursor.words()
                if "external" in words or "extern_weak" in words:
                    return None
                initial = cursor.typed()
            except RelmodelError as error:
                raise error.at(self.source.at(line.start())) from None
            self._globals[name] = Global(
                initial, "constant" in words, "thread_local" in words, debug[1] if debug else ""
            )
        return self._globals.get(name)
