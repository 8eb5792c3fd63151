"""The instructions of an LLVM IR kernel."""

from __future__ import annotations

import re
from typing import NamedTuple

from relmodel.base.errors import InputError, RelmodelError, UnsupportedError, suggestion
from relmodel.base.tokens import integer
from relmodel.formats.litmus.operands import unknown_instruction
from relmodel.formats.ssa.llvm.module import (
    NAME,
    TYPE,
    Kernel,
    Line,
    Module,
    address_space,
    integer_bits,
    unquoted,
)
from relmodel.formats.ssa.llvm.operators import ARITHMETIC, UPDATES, compared
from relmodel.program.expressions import Address, Expr, Reg, op, signed, unsigned
from relmodel.program.instructions import (
    Assign,
    Assume,
    Either,
    Instruction,
    Jump,
    Label,
    Operation,
    Refuse,
    fence,
    load,
    store,
    update,
)

ORDERINGS = {
    "unordered": "Unordered", "monotonic": "Monotonic", "acquire": "Acq", "release": "Rel",
    "acq_rel": "AcqRel", "seq_cst": "SC",
}  # fmt: skip
SCOPES = {
    "": "System", "agent": "Agent", "workgroup": "Workgroup", "wavefront": "Wavefront",
    "singlethread": "SingleThread",
}  # fmt: skip
_INVALID_ORDERINGS = {
    "load": ("release", "acq_rel"),
    "store": ("acquire", "acq_rel"),
    "fence": ("unordered", "monotonic"),
    "atomicrmw": ("unordered",),
    "cmpxchg": ("unordered",),
    "failed cmpxchg": ("unordered", "release", "acq_rel"),
}


_VALUE = rf"(?:addrspacecast ?\({TYPE} @{NAME} to {TYPE}\)|[%@]{NAME}|-?\w+)"
_PARTS = {
    "T": f"({TYPE})",
    "V": f"({_VALUE})",
    "SCOPE": r'(?:syncscope\("([^"]*)"\) ?)?',
    "LABEL": f"label %({NAME})",
}
#: For each opcode: its operands as a pattern, and an example.
_FORMS = {
    "load": ("(atomic )?(?:volatile )?T, T V(?: SCOPE([a-z_]+))?", "i32, ptr %x"),
    "store": ("(atomic )?(?:volatile )?T V, T V(?: SCOPE([a-z_]+))?", "i32 1, ptr %x"),
    "fence": ("SCOPE([a-z_]+)", "acquire"),
    "atomicrmw": ("(?:volatile )?([a-z_]+) T V, T V SCOPE([a-z_]+)", "add ptr %x, i32 1 acq_rel"),
    "cmpxchg": (
        "(weak )?(?:volatile )?T V, T V, T V SCOPE([a-z_]+) ([a-z_]+)",
        "ptr %x, i32 0, i32 1 acquire monotonic",
    ),
    "extractvalue": (r"\{.*\} V, ([01])", "{ i32, i1 } %pair, 0"),
    "icmp": ("(eq|ne|[us][lg][te]) T V, V", "eq i32 %a, 0"),
    "select": ("i1 V, T V, T V", "i1 %c, i32 1, i32 0"),
    "freeze": ("T V", "i32 %a"),
    "phi": (r"T ?(\[.*\])", "i32 [0, %entry], [%a, %loop]"),
    "br": ("(?:i1 V, LABEL, )?LABEL", "i1 %c, label %a, label %b"),
    "switch": (r"T V, LABEL ?\[(.*)\]", "i32 %a, label %other [i32 0, label %zero]"),
    "ret": ("void", "void"),
    "unreachable": ("", ""),
    **dict.fromkeys(("zext", "sext", "trunc"), ("T V to T", "i1 %c to i32")),
    **dict.fromkeys(("addrspacecast", "bitcast"), ("T V to T", "ptr addrspace(1) %x to ptr")),
    **dict.fromkeys(ARITHMETIC, ("T V, V", "i32 %a, 1")),
}
_PATTERNS = {
    opcode: re.compile(re.sub("SCOPE|LABEL|T|V", lambda x: _PARTS[x[0]], form))
    for opcode, (form, _) in _FORMS.items()
}
_INSTRUCTION = re.compile(rf"(?:%({NAME}) ?= ?)?(\S+) ?(.*?)((?:, (?:align [0-9]+|!.*))*)")
#: These make a result poison in cases that a valid test does not reach.
_FLAGS = re.compile(r"^(?:(?:nuw|nsw|exact|disjoint|nneg|samesign) )+")
_NO_RESULT = ("store", "fence", "br", "switch", "ret", "unreachable")
_TERMINATORS = ("br", "switch", "ret", "unreachable")
_INCOMING = re.compile(rf"\[({_VALUE}), %({NAME})\]")
_CASE = re.compile(rf"i[0-9]+ (-?\w+), label %({NAME})")
_OLD, _END = Reg("%old"), "%end"


class _Parsed(NamedTuple):
    line: Line
    block: str
    result: str
    opcode: str
    parts: tuple[str, ...]


class Body:
    """A kernel's code. A value is kept unsigned, in a register of its name."""

    def __init__(self, module: Module, kernel: Kernel) -> None:
        self._module, self._kernel = module, kernel
        self._code: list[_Parsed] = []
        self._blocks: list[str] = []
        #: The width of each value; 0 for a pointer or a pair.
        self.bits = dict.fromkeys(kernel.arguments, 0)
        for line in kernel.lines:
            try:
                self._read(line)
            except RelmodelError as error:
                raise error.at(module.frame.source.at(line.offset)) from None
        if not self._code or self._code[-1].opcode not in _TERMINATORS:
            raise InputError("the kernel must end in ret", module.frame.source.at(kernel.offset))

    def lower(self) -> tuple[list[Instruction], list[int]]:
        """Return the instructions, and where each is in the source."""
        code, offsets, block = [], [], None
        for parsed in self._code:
            if parsed.block != block:
                block = parsed.block
                code.append(Instruction(f"{block}:", (Label(block),)))
                offsets.append(parsed.line.offset)
            try:
                code.append(Instruction(parsed.line.text, tuple(self._operations(parsed))))
            except RelmodelError as error:
                raise error.at(self._module.frame.source.at(parsed.line.offset)) from None
            offsets.append(parsed.line.offset)
        return [*code, Instruction("", (Label(_END),))], [*offsets, offsets[-1]]

    def _read(self, line: Line) -> None:
        ended = not self._blocks or bool(self._code and self._code[-1].block == self._blocks[-1])
        ended &= not self._code or self._code[-1].opcode in _TERMINATORS
        if line.text.endswith(":"):
            if not ended:
                raise InputError("the block before this label must end in br or ret")
            if unquoted(line.text[:-1]) in self._blocks:
                raise InputError(f"the label {line.text[:-1]} is defined twice")
            self._blocks.append(unquoted(line.text[:-1]))
            return
        if ended:
            self._blocks.append(self._next_number())
        match = _INSTRUCTION.fullmatch(line.text)
        assert match
        result, opcode = unquoted(match[1] or ""), match[2]
        if opcode not in _FORMS:
            raise unknown_instruction(opcode[:40], _FORMS)
        if "!mmra" in match[4] or "!invariant" in match[4] or "!amdgpu" in match[4]:
            raise UnsupportedError("metadata that changes what an access may see")
        operands = _PATTERNS[opcode].fullmatch(_FLAGS.sub("", match[3]))
        if not operands:
            example = f"{opcode} {_FORMS[opcode][1]}"
            raise UnsupportedError(f"expected integer or pointer operands, as in '{example}'")
        if result and (opcode in _NO_RESULT or result in self.bits):
            raise InputError(f"%{result} cannot be defined here")
        if opcode not in _NO_RESULT:
            result = result or self._next_number()
            self.bits[result] = _result_bits(opcode, operands.groups(""), match[3])
        self._code.append(_Parsed(line, self._blocks[-1], result, opcode, operands.groups("")))

    def _next_number(self) -> str:
        """Return the name that LLVM gives to a block or value that has none."""
        return str(sum(name.isdigit() for name in [*self.bits, *self._blocks]))

    def _value(self, text: str, kind: str = "ptr") -> Expr:
        if text[0] == "%":
            name = unquoted(text[1:])
            if name not in self.bits:
                raise InputError(f"{text} is not defined{suggestion(name, self.bits)}")
            return Address(name) if name in self._kernel.arguments else Reg(name)
        if named := re.search(f"@({NAME})", text):
            name = unquoted(named[1])
            if name not in self._module.variables:
                raise InputError(
                    f"@{name} is not defined{suggestion(name, self._module.variables)}"
                )
            return Address(name)
        number = {"true": 1, "false": 0, "null": 0}.get(text, integer(text))
        if number is None:
            raise UnsupportedError(f"the value '{text[:40]}'")
        return unsigned(number, _bits(kind) or 64)

    def _pointer(self, kind: str, text: str) -> Expr:
        if _bits(kind):
            raise InputError(f"expected a pointer, found {kind}")
        return self._value(text)

    def _operations(self, parsed: _Parsed) -> list[Operation]:
        result, opcode, parts = parsed[2:]
        match opcode:
            case "load" | "store" | "atomicrmw" | "cmpxchg":
                return self._access(result, opcode, parts)
            case "fence":
                return [fence(*_atomic_tags(opcode, *parts))]
            case "br":
                condition, taken, other = parts
                first = [(self._value(condition, "i1"), taken)] if condition else []
                return self._branch(parsed.block, first, other)
            case "switch":
                kind, value, other, cases = parts
                if _CASE.sub("", cases).strip():
                    raise InputError("expected cases such as 'i32 0, label %zero'")
                tests = [
                    (op("==", self._value(value, kind), self._value(case, kind)), label)
                    for case, label in _CASE.findall(cases)
                ]
                return self._branch(parsed.block, tests, other)
            case "ret":
                return [Jump(_END)]
            case "unreachable":
                return [Refuse("an execution reaches 'unreachable'")]
        return [Assign(result, self._computed(result, opcode, parts))]

    def _computed(self, result: str, opcode: str, parts: tuple[str, ...]) -> Expr:
        value, bits = self._value, self.bits[result]
        match opcode:
            case "phi":
                return Reg(f"%incoming {result}")
            case "extractvalue":
                value(parts[0])
                return Reg(f"%{parts[1]} of {unquoted(parts[0][1:])}")
            case "select":
                chosen, other = value(parts[2], parts[1]), value(parts[4], parts[3])
                return op("if", value(parts[0], "i1"), chosen, other)
            case "icmp":
                test, kind = parts[:2]
                return compared(test, value(parts[2], kind), value(parts[3], kind), _bits(kind))
            case "sext":
                return unsigned(signed(value(parts[1], parts[0]), _bits(parts[0])), bits)
            case "trunc":
                return unsigned(value(parts[1], parts[0]), bits)
            case "zext" | "freeze" | "addrspacecast" | "bitcast":
                return value(parts[1], parts[0])
        a, b = (value(text, parts[0]) for text in parts[1:])
        return unsigned(ARITHMETIC[opcode](a, b, integer_bits(parts[0])), bits)

    def _branch(self, block: str, tests: list[tuple[Expr, str]], other: str) -> list[Operation]:
        operations: list[Operation] = []
        for condition, label in [*tests, (1, other)]:
            if (name := unquoted(label)) not in self._blocks:
                raise InputError(f"there is no label {name}{suggestion(name, self._blocks)}")
            for phi in (x for x in self._code if x.opcode == "phi" and x.block == name):
                incoming = {unquoted(x): value for value, x in _INCOMING.findall(phi.parts[1])}
                if block not in incoming:
                    raise InputError(f"the phi for %{phi.result} has no value from %{block}")
                value = self._value(incoming[block], phi.parts[0])
                operations.append(Assign(f"%incoming {phi.result}", value))
            operations.append(Jump(name, condition))
        return operations

    def _access(self, result: str, opcode: str, parts: tuple[str, ...]) -> list[Operation]:
        if opcode in ("load", "store"):
            atomic, kind, *_, pointer_type, pointer, scope, ordering = parts
            if bool(atomic) != bool(ordering):
                raise InputError(f"an atomic {opcode}, and no other, has an ordering")
            tags = _atomic_tags(opcode, scope, ordering) if atomic else []
        else:
            _, pointer_type, pointer, kind = parts[:4]
            tags = _atomic_tags(opcode, *(parts[5:7] if opcode == "atomicrmw" else parts[7:9]))
        address, bits = self._pointer(pointer_type, pointer), integer_bits(kind)
        size, old = (bits + 7) // 8, unsigned(_OLD, bits)
        if opcode == "store":
            return [store(address, self._value(parts[2], kind), size, tags)]
        if opcode == "load":
            return [load(_OLD.name, address, size, tags), Assign(result, old)]
        given = self._value(parts[4], kind)
        if opcode == "atomicrmw":
            if parts[0] not in UPDATES:
                raise UnsupportedError(f"atomicrmw {parts[0]}{suggestion(parts[0], UPDATES)}")
            new = unsigned(UPDATES[parts[0]](old, given, bits), bits)
            return [update(_OLD.name, address, new, size, [*tags, "X"]), Assign(result, old)]
        success = (
            update(_OLD.name, address, self._value(parts[6], kind), size, [*tags, "X"]),
            Assume(op("==", old, given)),
            Assign(f"%1 of {result}", 1),
        )
        failure = (
            load(_OLD.name, address, size, _atomic_tags("failed cmpxchg", parts[7], parts[9])),
            Assume(1 if parts[0] else op("!=", old, given)),
            Assign(f"%1 of {result}", 0),
        )
        return [Either((success, failure)), Assign(f"%0 of {result}", old)]


def _bits(kind: str) -> int:
    """Return a type's width, or 0 for a pointer."""
    if kind.startswith("ptr") or kind.endswith("*"):
        address_space(kind)
        return 0
    return integer_bits(kind)


def _result_bits(opcode: str, parts: tuple[str, ...], text: str) -> int:
    if opcode == "cmpxchg":
        return 0
    if opcode == "icmp" or (opcode == "extractvalue" and parts[1] == "1"):
        return 1
    if opcode == "extractvalue":
        return integer_bits(text.strip("{ ").partition(",")[0])
    position = {"load": 1, "select": 1, "atomicrmw": 3}.get(opcode, 2 if " to " in text else 0)
    return _bits(parts[position])


def _atomic_tags(opcode: str, scope: str, ordering: str) -> list[str]:
    if scope.endswith("one-as"):
        raise UnsupportedError(f"the scope {scope}, which orders one address space only")
    if scope not in SCOPES:
        raise UnsupportedError(f"the scope '{scope[:40]}'{suggestion(scope, SCOPES)}")
    if ordering not in ORDERINGS:
        raise InputError(f"unknown ordering '{ordering}'{suggestion(ordering, ORDERINGS)}")
    if ordering in _INVALID_ORDERINGS[opcode]:
        raise InputError(f"{opcode} cannot be {ordering}")
    return [ORDERINGS[ordering], SCOPES[scope]]
