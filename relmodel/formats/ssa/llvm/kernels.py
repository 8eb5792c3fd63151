"""What the instructions of an LLVM IR kernel do."""

from __future__ import annotations

import re

from relmodel.base.errors import InputError, UnsupportedError, suggestion
from relmodel.base.tokens import single_spaced
from relmodel.formats.litmus.operands import unknown_instruction
from relmodel.formats.ssa.blocks import END, TERMINATORS, Step, lowered
from relmodel.formats.ssa.llvm.module import Kernel, Module, check_type
from relmodel.formats.ssa.llvm.operators import ARITHMETIC, UPDATES, compared
from relmodel.formats.ssa.llvm.syntax import NAME
from relmodel.formats.ssa.operands import VOID, Type, Typed, scalar
from relmodel.program.expressions import Address, Expr, Reg, op, signed, unsigned
from relmodel.program.instructions import (
    Assign,
    Assume,
    Either,
    Instruction,
    Label,
    Operation,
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
_ACCESSES = ("load", "store", "atomicrmw", "cmpxchg")
_CASTS = ("zext", "sext", "trunc", "addrspacecast", "bitcast", "freeze")
_OPCODES = (
    *_ACCESSES, *_CASTS, *ARITHMETIC, *TERMINATORS, "fence", "extractvalue", "icmp", "select", "phi"
)  # fmt: skip
_OPCODE = re.compile(rf"(?:%{NAME} ?= ?)?([^ ,]*)")
#: The reader works these out to a number or an address, which a test must not rely on.
_VAGUE = re.compile(r"[ (\[,](undef|poison|getelementptr|ptrtoint|inttoptr)\b")
_METADATA = re.compile(r"!(mmra|invariant|amdgpu)")
_OLD = Reg("%old")


class Body:
    """A kernel's code. A value is kept unsigned, in a register of its name."""

    def __init__(self, module: Module, kernel: Kernel) -> None:
        self._module, self._kernel = module, kernel
        #: The width of each value; 0 for a pointer or a pair.
        self.bits = dict.fromkeys(kernel.arguments, 0)
        #: An argument's location is as wide as the first access that names it.
        self.widths: dict[str, int] = {}
        self._texts: dict[int, str] = {}
        blocks = kernel.function.blocks
        for step in (step for steps in blocks.values() for step in steps):
            with module.code.located(step.offset):
                self._texts[step.offset] = text = _tidy(kernel.function.text(step))
                _check(step, text)
                if step.result:
                    type_ = _result_type(step)
                    self.bits[step.result] = type_.bits if type_.is_integer else 0
        self._blocks = {label: list(map(self._resolved, x)) for label, x in blocks.items()}

    def lower(self) -> tuple[list[Instruction], list[int]]:
        """Return the instructions, and where each is in the source."""
        code, offsets = [], []
        for step, operations in lowered(self._blocks, self._module.code.source, _operations):
            if isinstance(label := operations[0], Label):
                code.append(Instruction(f"{label.name}:", (label,)))
                offsets.append(step.offset)
                operations = operations[1:]
            code.append(Instruction(self._texts[step.offset], operations))
            offsets.append(step.offset)
        return [*code, Instruction("", (Label(END),))], [*offsets, offsets[-1]]

    def _resolved(self, step: Step) -> Step:
        """Put the location that an argument points to in its place."""
        with self._module.code.located(step.offset):
            operands = tuple(Typed(x.type, self._value(scalar(x.value))) for x in step.operands)
        step = step._replace(operands=operands)
        if step.opcode in _ACCESSES and isinstance(place := _pointer(step).value, Address):
            self.widths.setdefault(place.name, _accessed(step).bits)
        return step

    def _value(self, value: Expr) -> Expr:
        if type(value) is Reg:
            if value.name not in self.bits:
                raise InputError(f"%{value.name} is not defined{suggestion(value.name, self.bits)}")
            return Address(value.name) if value.name in self._kernel.arguments else value
        if isinstance(value, Address) and value.name not in (known := self._module.variables):
            raise InputError(f"@{value.name} is not defined{suggestion(value.name, known)}")
        if not isinstance(value, int | Address):
            raise UnsupportedError("a constant expression that is not a number or a variable")
        return value


def _tidy(text: str) -> str:
    """Give a line the spacing that LLVM prints."""
    text = re.sub(r" ?, ?", ", ", single_spaced(text))
    return re.sub(r"(?<=[(\[]) | (?=[)\]*])|(?<=addrspace) |(?<=syncscope) ", "", text)


def _check(step: Step, text: str) -> None:
    written = _OPCODE.match(text)
    assert written
    if written[1] not in _OPCODES:
        raise unknown_instruction(written[1][:40], _OPCODES)
    if step.opcode not in _OPCODES:
        raise UnsupportedError("".join(step.words) or "inline assembly")
    if _METADATA.search(text):
        raise UnsupportedError("metadata that changes what an access may see")
    if vague := _VAGUE.search(text):
        raise UnsupportedError(f"the value '{vague[1]}'")
    if step.opcode == "extractvalue":
        pair, *members = step.operands
        if type(pair.value) is not Reg or len(pair.type.fields) != 2 or len(members) != 1:
            raise UnsupportedError("an extractvalue that is not from the result of a cmpxchg")
        return
    if step.opcode == "ret" and step.operands:
        raise UnsupportedError("a kernel that returns a value")
    for type_ in {step.type, *(x.type for x in step.operands)} - {VOID}:
        check_type(type_)
    if step.opcode in _ACCESSES:
        if _pointer(step).type.space is None:
            raise InputError(f"expected a pointer for this {step.opcode} to access")
        if not _accessed(step).is_integer:
            raise UnsupportedError("a pointer kept in memory")
    if step.opcode in (*ARITHMETIC, "zext", "sext", "trunc") and not step.type.is_integer:
        raise InputError(f"{step.opcode} takes integers")


def _pointer(access: Step) -> Typed:
    return access.operands[1 if access.opcode == "store" else 0]


def _accessed(access: Step) -> Type:
    if access.opcode == "load":
        return access.type
    return access.operands[0 if access.opcode == "store" else 1].type


def _result_type(step: Step) -> Type:
    match step.opcode, step.operands:
        case "icmp", _:
            return Type(1, bits=1)
        case "extractvalue", [pair, Typed(_, int(member))]:
            return pair.type.member(member)[1]
        case "atomicrmw" | "select" | "freeze", [*_, last]:
            return last.type
    return step.type


def _operations(step: Step) -> list[Operation]:
    values = [scalar(x.value) for x in step.operands]
    if step.opcode == "fence":
        return [fence(*_tags(step, step.words[-1]))]
    if step.opcode in _ACCESSES:
        return _access(step, values)
    return [Assign(step.result, _computed(step, values))]


def _computed(step: Step, values: list[Expr]) -> Expr:
    bits = step.type.bits
    match step.opcode, values:
        case "extractvalue", [Reg(pair), member]:
            return Reg(f"%{member} of {pair}")
        case "select", _:
            return op("if", *values)
        case "icmp", [a, b]:
            return compared(step.words[-1], a, b, bits)
        case "sext", [value]:
            return unsigned(signed(value, step.operands[0].type.bits or 64), bits)
        case "trunc", [value]:
            return unsigned(value, bits)
        case opcode, [value] if opcode in _CASTS:
            return value
        case opcode, [a, b] if opcode in ARITHMETIC:
            return unsigned(ARITHMETIC[opcode](a, b, bits), bits)
    raise InputError(f"this {step.opcode} has the wrong operands")


def _access(step: Step, values: list[Expr]) -> list[Operation]:
    result, opcode, words = step.result, step.opcode, step.words
    address, (size, _, bits, *_) = scalar(_pointer(step).value), _accessed(step)
    old = unsigned(_OLD, bits)
    if opcode in ("load", "store"):
        tags = _tags(step, words[-1]) if "atomic" in words else []
        if opcode == "store":
            return [store(address, values[0], size, tags)]
        return [load(_OLD.name, address, size, tags), Assign(result, old)]
    if opcode == "atomicrmw":
        name = " ".join(word for word in words[:-1] if word != "volatile")
        if name not in UPDATES:
            raise UnsupportedError(f"atomicrmw {name[:40]}{suggestion(name, UPDATES)}")
        new, tags = unsigned(UPDATES[name](old, values[1], bits), bits), _tags(step, words[-1])
        return [update(_OLD.name, address, new, size, [*tags, "X"]), Assign(result, old)]
    success = (
        update(_OLD.name, address, values[2], size, [*_tags(step, words[-2]), "X"]),
        Assume(op("==", old, values[1])),
        Assign(f"%1 of {result}", 1),
    )
    differs = op("!=", old, values[1])
    failure = (
        load(_OLD.name, address, size, _tags(step, words[-1])),
        Assume(1 if "weak" in words else differs, for_ever=differs),
        Assign(f"%1 of {result}", 0),
    )
    return [Either((success, failure)), Assign(f"%0 of {result}", old)]


def _tags(step: Step, ordering: str) -> list[str]:
    if (scope := step.scope).endswith("one-as"):
        raise UnsupportedError(f"the scope {scope}, which orders one address space only")
    if scope not in SCOPES:
        raise UnsupportedError(f"the scope '{scope[:40]}'{suggestion(scope, SCOPES)}")
    return [ORDERINGS[ordering], SCOPES[scope]]
