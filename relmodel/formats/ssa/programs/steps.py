"""The instructions that neither branch nor call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.formats.ssa.blocks import Step
from relmodel.formats.ssa.llvm.operators import ARITHMETIC, CASTS, UPDATES, compared
from relmodel.formats.ssa.llvm.pointers import TAGGING, is_below, is_tag_mask, low_bits, tagged
from relmodel.formats.ssa.llvm.syntax import INDEX
from relmodel.formats.ssa.operands import Operand, Type, Typed, scalar, scalars
from relmodel.formats.ssa.programs.code import Code
from relmodel.formats.ssa.programs.context import Pass
from relmodel.formats.ssa.programs.lifetimes import Lifetimes
from relmodel.formats.ssa.programs.memory import Memory, Tags
from relmodel.formats.ssa.programs.unset import BITWISE
from relmodel.program.expressions import (
    SYMBOLIC,
    Address,
    Apply,
    Expr,
    Invalid,
    Reg,
    call,
    fold,
    op,
    signed,
    unsigned,
)
from relmodel.program.logic import all_of, any_of, differ, equal, negation
from relmodel.program.stops import Fate

_ORDERS = {
    "unordered": "RLX", "monotonic": "RLX", "acquire": "ACQ", "release": "REL",
    "acq_rel": "ACQ_REL", "seq_cst": "SC",
}  # fmt: skip


def _orders(step: Step, wanted: int) -> list[Tags]:
    found: list[Tags] = [("A", _ORDERS[word]) for word in step.words if word in _ORDERS]
    if len(found) != wanted:
        raise InputError(f"this {step.opcode} has the wrong number of orderings")
    return found


def _access_tags(step: Step) -> Tags:
    return _orders(step, 1)[0] if "atomic" in step.words else ()


def plus(pointer: Expr, offset: Expr) -> Expr:
    return fold("+", pointer, offset)


class Steps:
    def __init__(
        self, run: Pass, thread: int, code: Code, memory: Memory, lifetimes: Lifetimes
    ) -> None:
        self._run, self._thread, self._code = run, thread, code
        self._memory, self._lifetimes = memory, lifetimes

    def value(self, operand: Operand, variables: Mapping[str, Address], spare: int = 1) -> Operand:
        """An index may go `spare` elements past the end of its array."""
        if type(operand) is Reg:
            found = variables.get(operand.name) or self._code.state.values.get(operand.name)
            if found is None:
                raise InputError(f"%{operand.name} is not defined")
            return found
        if type(operand) is Apply:
            parts = [self._code.used(scalar(self.value(x, variables, spare))) for x in operand.args]
            if operand.name == INDEX:
                return self._index(parts[0], op("+", parts[1], spare - 1))
            return self._followed(op(operand.name, *parts))
        if isinstance(operand, Address) and (
            own := self._run.program.module.variable(operand.name)
        ):
            name = f"{operand.name}@{self._thread}" if own.is_thread_local else operand.name
            self._run.objects.get(name)
            return operand._replace(name=name)
        return operand

    def _index(self, index: Expr, last: Expr) -> Expr:
        is_outside = any_of([op("<", index, 0), op("<", last, index)])
        self._code.stop_if(is_outside, Fate.MEMORY, "an index is outside its array")
        # This changes no value, and tells the search for possible addresses so.
        return op("max", op("min", index, last), 0)

    def _followed(self, result: Expr) -> Expr:
        if type(result) is Apply and not self._code.is_condition(result):
            self._lifetimes.lose(result)
        return result

    def run(self, step: Step, operands: Sequence[Operand], is_copy: bool) -> Operand:
        """`is_copy` says of a load that what it reads need not have a value."""
        memory, types = self._memory, [x.type for x in step.operands]
        match step.opcode, operands:
            case "load", [pointer]:
                tags = _access_tags(step)
                if is_copy or not step.type.bits:
                    tags += ("COPY",)
                places = ((plus(scalar(pointer), x), size) for x, size in step.type.leaves())
                values = [memory.load(*place, tags) for place in places]
                return values[0] if step.type.bits else values
            case "store", [value, pointer]:
                parts = zip(types[0].leaves(), scalars(Typed(types[0], value)), strict=False)
                for (offset, size), part in parts:
                    memory.store(plus(scalar(pointer), offset), size, part, _access_tags(step))
                return 0
            case "atomicrmw", [pointer, value]:
                return self._modify(step, scalar(pointer), scalar(value))
            case "cmpxchg", [pointer, expected, new]:
                pair, is_weak = (scalar(expected), scalar(new)), "weak" in step.words
                return memory.compare_exchange(
                    scalar(pointer), types[1].size, pair, _orders(step, 2), is_weak
                )
            case "fence", []:
                memory.fence(_orders(step, 1)[0][1])
                return 0
            case "extractvalue" | "insertvalue", _:
                return _member(step, operands)
            case "getelementptr", [value]:
                return value
            case "freeze", [value]:
                return value if isinstance(value, list) else self._code.used(value)
            case "nothing", _:
                return 0
            case "unreachable", _:
                raise UnsupportedError("an execution reaches 'unreachable'")
            case "refused", _:
                raise UnsupportedError(step.words[0])
        values = list(map(scalar, operands))
        if (moved := self._moved(step, values)) is None:
            moved = self._computed(step, list(map(self._code.used, values)))
        return self._followed(moved)

    def _moved(self, step: Step, operands: Sequence[Expr]) -> Expr | None:
        """Return the result of a step that only passes on bits, if some of them may be unset."""
        code, opcode, bits = self._code, step.opcode, step.type.bits
        if not any(x in code.unset for x in operands):
            return None
        match operands:
            case [condition, a, b] if opcode == "select":
                return code.unset.one_of(fold("if", code.used(condition), a, b), [a, b])
            case [value] if opcode in CASTS and opcode != "sext":
                return code.unset.resized(value, step.operands[0].type.bits, bits)
            case [a, b] if opcode in BITWISE and (opcode in ("and", "or") or b in range(bits)):
                return code.unset.bitwise(opcode, a, b, bits)
        return None

    def _modify(self, step: Step, pointer: Expr, value: Expr) -> Expr:
        if not (name := next((word for word in step.words if word in UPDATES), None)):
            raise UnsupportedError("this kind of atomic update")
        type_, (tags,) = step.operands[1].type, _orders(step, 1)
        if name == "xchg":
            return self._memory.exchange(pointer, type_.size, value, tags)
        operand = self._code.used(value)

        def change(old: Expr) -> Expr:
            return self._combined(name, old, operand, type_)

        return self._memory.modify(pointer, type_.size, change, tags)

    def _combined(self, name: str, a: Expr, b: Expr, type_: Type) -> Expr:
        """Apply an arithmetic instruction, or the operation of an atomicrmw."""
        if name in TAGGING and all(is_tag_mask(x) for x in (a, b) if type(x) is int):
            if self._may_point(type_, a) or self._may_point(type_, b):
                return call(tagged, a, b, bound=(name,))
        operation = ARITHMETIC.get(name) or UPDATES[name]
        return unsigned(operation(a, b, type_.bits), type_.bits)

    def _computed(self, step: Step, operands: Sequence[Expr]) -> Expr:
        opcode, bits, is_condition = step.opcode, step.type.bits, self._code.is_condition
        match operands:
            case [condition, a, b] if opcode == "select":
                return fold("if", condition, a, b)
            case [value] if opcode in CASTS:
                width = step.operands[0].type.bits
                if opcode == "sext" and (width == 1 or not is_condition(value)):
                    return unsigned(signed(value, width), bits)
                if bits >= width or is_condition(value):
                    return value
                if self._may_point(step.operands[0].type, value):
                    return call(low_bits, value, bound=(bits,))
                return unsigned(value, bits)
            case [a, b] if opcode == "icmp" and step.words:
                return self._compared(step.words[-1], a, b, step.type)
            case [a, 1] if opcode == "xor" and is_condition(a):
                return negation(a)
            case [a, b] if opcode in ARITHMETIC:
                self._check_operands(opcode, a, b, bits)
                return self._combined(opcode, a, b, step.type)
        raise InputError(f"this {opcode} has the wrong operands")

    def _may_point(self, type_: Type, value: Expr) -> bool:
        """Only then is a function called on a value, as a solver cannot look into one."""
        if type(value) not in SYMBOLIC:
            return isinstance(value, Address)
        has_casts = self._run.program.module.has_numbers_from_pointers
        return type_.space is not None or (type_.bits == 64 and has_casts)

    def _check_operands(self, opcode: str, a: Expr, b: Expr, bits: int) -> None:
        stop_if = self._code.stop_if
        if opcode in ("udiv", "urem", "sdiv", "srem"):
            stop_if(equal(b, 0), Fate.ASSERTION, "division by zero")
        if opcode in ("sdiv", "srem"):
            overflows = all_of([equal(a, 2 ** (bits - 1)), equal(b, 2**bits - 1)])
            stop_if(overflows, Fate.ASSERTION, "division of the least integer by -1")
        if opcode in ("shl", "lshr", "ashr"):
            stop_if(op("<=", bits, b), Fate.ASSERTION, f"shift by {bits} bits or more")

    def _compared(self, test: str, a: Expr, b: Expr, type_: Type) -> Expr:
        if isinstance(a, Invalid):
            return a  # It need not be equal to another that has the same reason.
        if test in ("eq", "ne"):
            if b in (0, 1) and self._code.is_condition(a):
                return a if (test, b) in (("eq", 1), ("ne", 0)) else negation(a)
            return equal(a, b) if test == "eq" else differ(a, b)
        if self._may_point(type_, a) and self._may_point(type_, b):
            is_constant = isinstance(a, Address) and isinstance(b, Address)
            if test.startswith("u") or is_constant:
                return _ordered(test, a, b)
        return compared(test, a, b, type_.bits)

    def copy(self, target: Expr, source: Expr, size: int, may_overlap: bool) -> None:
        memory = self._memory
        # An object may be assigned to itself, for which clang calls memcpy too.
        distance = op("-", target, source) if isinstance(target, Address) else 0
        if not may_overlap and type(distance) is int and 0 < abs(distance) < size:
            self._code.stop(Fate.MEMORY, "memcpy between bytes that overlap")
        pieces = [(a, b - a) for a, b in pairwise(memory.pieces([target, source], size))]
        values = [memory.load(plus(source, start), n, ("COPY",)) for start, n in pieces]
        for (start, length), value in zip(pieces, values, strict=True):
            memory.store(plus(target, start), length, value, ("COPY",))


def _ordered(test: str, a: Expr, b: Expr) -> Expr:
    """Return the result of an icmp, other than eq and ne, of what may be two pointers."""
    low, high = (b, a) if test.endswith(("gt", "le")) else (a, b)
    return equal(call(is_below, low, high), int(test.endswith("t")))


def _member(step: Step, operands: Sequence[Operand]) -> Operand:
    whole, is_insertion = step.operands[0].type, step.opcode == "insertvalue"
    type_: Type = whole
    start = 0
    for index in operands[2:] if is_insertion else operands[1:]:
        if not isinstance(index, int):
            raise InputError("a member must be given by a number")
        offset, type_ = type_.member(index)
        start += offset
    first = sum(offset < start for offset, _ in whole.leaves())
    place = slice(first, first + len([*type_.leaves()]))
    values = list(scalars(Typed(whole, operands[0])))
    if is_insertion:
        values[place] = scalars(Typed(type_, operands[1]))
        return values
    return values[first] if type_.bits else values[place]
