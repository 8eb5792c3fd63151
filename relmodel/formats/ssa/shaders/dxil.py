"""DXIL as Mesa's dxil_dump writes it, where a value's type follows its number: `%5int32`."""

from __future__ import annotations

import re
from collections.abc import Sequence

from relmodel.base.errors import InputError, RelmodelError, UnsupportedError
from relmodel.base.limits import budget
from relmodel.base.source import Source, Span
from relmodel.formats.ssa.blocks import Blocks, Step, check_labels
from relmodel.formats.ssa.shaders import steps
from relmodel.formats.ssa.shaders.dxil_module import Module, Value, bits_of, values_in
from relmodel.formats.ssa.shaders.steps import (
    Kernel,
    Kind,
    Operand,
    Ordering,
    Scope,
    Storage,
    extents,
)

_OPERATIONS = {
    "add": "iadd", "sub": "isub", "mul": "imul", "udiv": "udiv", "sdiv": "idiv", "urem": "umod",
    "srem": "irem", "shl": "ishl", "lshr": "ushr", "ashr": "ishr", "and": "iand", "or": "ior",
    "xor": "ixor", "iEQ": "ieq", "iNE": "ine", "iLT": "ilt", "iGE": "ige", "uiLT": "ult",
    "uiGE": "uge", "trunc": "u2u", "zext": "u2u", "sext": "i2i",
}  # fmt: skip
_SWAPPED = {"iGT": "ilt", "iLE": "ige", "uiGT": "ult", "uiLE": "uge"}
_ON_FLOATS = re.compile(r"(un)?ord-f\w+|TRUE|FALSE|fto(ui|i)|u?itof|ftrunc|fext")
#: By the opcode that is a call's first argument, from DXIL's table of operations.
_CALLED = {31: "bit_count", 37: "imax", 38: "imin", 39: "umax", 40: "umin", 48: "imad", 49: "imad"}
_HARMLESS = re.compile(
    r"unary(Bits)?|binary\w*|tertiary|quaternary|dot\w+|isSpecialFloat|legacy\w+|bitcast\w+"
    r"|(make|split)Double|wave\w+|quad\w+|getDimensions"
)
_SYSTEM_VALUES = {
    "threadId": "global_invocation_id",
    "groupId": "workgroup_id",
    "threadIdInGroup": "local_invocation_id",
    "flattenedThreadIdInGroup": "local_invocation_index",
    "waveGetLaneIndex": "subgroup_invocation",
    "waveGetLaneCount": "subgroup_size",
}
#: The kind, and the places among the arguments of the byte offset and of the mask.
_BUFFER_CALLS = {
    "bufferLoad": (Kind.LOAD, 2, None),
    "rawBufferLoad": (Kind.LOAD, 2, 4),
    "bufferStore": (Kind.STORE, 2, 8),
    "rawBufferStore": (Kind.STORE, 2, 8),
    "atomicBinOp": (Kind.UPDATE, 3, None),
    "atomicCompareExchange": (Kind.UPDATE, 2, None),
}
_THROUGH_POINTERS = {"load": Kind.LOAD, "store": Kind.STORE, "atomicrmw": Kind.UPDATE}
_SYNC_GROUP, _FENCE_DEVICE, _FENCE_GROUP, _FENCE_SHARED = 1, 2, 4, 8
_READ_ONLY, _CONSTANT = 0, 2
_PRIVATE, _GROUPSHARED = 0, 3
_DEFINITION = re.compile(r"(%[^=]*?) ?= ?(.*)")
_CALL = re.compile(r"dx\.op\.(\w+)(?:\.[if](16|32|64))?[\w.]* ?\((.*)\)")


def read(source: Source) -> Kernel:
    module = Module(source)
    return Kernel(module.start, "DXIL", _Reader(module).blocks(), module.local_size())


class _Reader:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._defined = {*module.constants, *module.other_constants, *module.variables}
        #: For each handle, its class and its range.
        self._handles: dict[str, tuple[int, int]] = {}
        #: For each pointer, whether it is into groupshared memory; the rest are private.
        self._shared = {
            name: space == _GROUPSHARED
            for name, space in module.variables.items()
            if space in (_PRIVATE, _GROUPSHARED)
        }
        #: The components that are taken from each aggregate.
        self._taken: dict[str, set[int]] = {}
        for line, _ in module.body:
            if match := re.search(r"extractvalue [^%]*(%\d+).*, ?(\d{1,9})$", line):
                self._taken.setdefault(match[1], set()).add(int(match[2]))

    def blocks(self) -> Blocks:
        """Blocks have no headings: each ends at a branch or a return, and they count from 0."""
        module, start, blocks = self._module, self._module.start, dict[str, list[Step]]()
        block = [steps.copy(start, *entry) for entry in module.constants.items()]
        block += [steps.opaque(span, x) for x, span in module.other_constants.items()]
        block += [steps.pointer(start, x, f"shared{x}", 0, 0, 0) for x in self._shared]
        for line, span in module.body:
            budget().check()
            try:
                if line.split()[0] in ("branch", "ret", "unreachable"):
                    blocks[str(len(blocks))], block = [*block, _jump(line, span)], []
                else:
                    block += self._instruction(line, span)
            except RelmodelError as error:
                raise error.at(span) from None
        if block or not blocks:
            raise InputError("the shader body does not end in 'ret'; is the dump cut short?", start)
        check_labels(blocks, start.source)
        return blocks

    def _instruction(self, line: str, span: Span) -> list[Step]:
        result = Value(f"line at {span.offset}", "void")
        if (match := _DEFINITION.fullmatch(line)) and (defined := values_in(match[1])):
            result, line = defined[0], match[2]
            if result.name in self._defined:
                raise InputError(f"{result.name} is defined twice")
            self._defined.add(result.name)
        word, operands = re.split(r"[ .(]", line)[0], values_in(line)
        names = tuple(x.name for x in operands)
        if call := _CALL.fullmatch(line):
            return self._call(span, result, call[1], int(call[2] or 32), names)
        if word == "phi":
            labels = re.findall(r"\((\d+)\)", line)
            if len(labels) != len(names):
                raise InputError("expected a block's number after each value")
            return [steps.phi(span, result.name, names, labels)]
        if word == "alloca":
            self._shared[result.name] = False
            return []
        if word == "getelementptr" or word in _THROUGH_POINTERS:
            return self._memory(span, result, word, operands)
        if word == "extractvalue" and names:
            return [steps.copy(span, result.name, f"{names[0]}.{line.rpartition(',')[2].strip()}")]
        return [_arithmetic(span, result, word, operands)]

    def _memory(self, span: Span, result: Value, word: str, operands: list[Value]) -> list[Step]:
        base = next((x for x in operands if x.name in self._shared), None)
        if base is None:
            raise UnsupportedError("a pointer that is not an element of a variable")
        size = bits_of(base.type.rstrip("*").partition("[")[0]) // 8
        if word == "getelementptr":
            self._shared[result.name] = self._shared[base.name]
        if not self._shared[base.name]:
            return [steps.opaque(span, result.name)]
        if not size:
            raise UnsupportedError("groupshared memory whose elements are not numbers")
        if word != "getelementptr":
            touch = steps.access(span, base.name, _THROUGH_POINTERS[word], Storage.SHARED, size)
            return [touch, steps.opaque(span, result.name)]
        if len(operands) != 3 or base.type.count("[") != 1 or self._constant(operands[1].name):
            raise UnsupportedError("a getelementptr that is not one index into an array")
        return [steps.pointer(span, result.name, [base.name], operands[2].name, size, 0)]

    def _constant(self, name: str) -> int:
        if name not in self._module.constants:
            raise UnsupportedError(f"{name} must be an integer constant here")
        return self._module.constants[name]

    def _call(
        self, span: Span, result: Value, name: str, bits: int, arguments: Sequence[str]
    ) -> list[Step]:
        def argument(index: int) -> str:
            if index >= len(arguments):
                raise InputError(f"dx.op.{name} needs more arguments")
            return arguments[index]

        taken, address = self._taken.get(result.name, set()), f"address at {span.offset}"
        opaque = [steps.opaque(span, f"{result.name}.{i}") for i in taken]
        opaque.append(steps.opaque(span, result.name))
        if name in _SYSTEM_VALUES:
            component = self._constant(arguments[1]) if arguments[1:] else 0
            return [steps.system_value(span, result.name, _SYSTEM_VALUES[name], component)]
        if name == "createHandle":
            kind, number = self._constant(argument(1)), self._constant(argument(2))
            self._handles[result.name] = kind, number
            prefix = "t" if kind == _READ_ONLY else ""
            if number:
                prefix += f"{number}."
            return [steps.handle(span, result.name, argument(3), f"{prefix}0", prefix)]
        if name == "cbufferLoadLegacy":
            size = bits // 8
            return [
                steps.pointer(span, address, [argument(1)], argument(2), 16, 0),
                *(
                    steps.argument(span, f"{result.name}.{i}", address, i * size, size)
                    for i in taken
                ),
            ]
        if name in _BUFFER_CALLS:
            access, offset, mask = _BUFFER_CALLS[name]
            self._require_raw(argument(1))
            # bufferLoad has no mask, and its fifth result is a status.
            components = {i for i in taken if i < 4} or {0}
            if mask:
                components = {i for i in range(4) if self._constant(argument(mask)) >> i & 1}
            found: list[Step] = []
            for run in extents(components, bits // 8):
                found += [
                    steps.pointer(span, address, [argument(1)], argument(offset), 1, run.start),
                    steps.access(span, address, access, Storage.BUFFER, len(run)),
                ]
            return found + opaque
        if name == "barrier":
            return [steps.barrier(span, _ordering(self._constant(argument(1))))]
        if not _HARMLESS.fullmatch(name):
            raise UnsupportedError(f"dx.op.{name[:60]} may touch memory, and is not read")
        if called := _CALLED.get(self._constant(argument(0))):
            result_bits = bits_of(result.type)
            return [steps.operation(span, result.name, result_bits, called, arguments[1:], bits)]
        return opaque

    def _require_raw(self, handle: str) -> None:
        """Other buffers are indexed by element, in the same calls."""
        if handle not in self._handles:
            raise UnsupportedError("a handle that does not come straight from createHandle")
        kind, number = self._handles[handle]
        if kind >= _CONSTANT or not self._module.is_raw(number, writable=kind != _READ_ONLY):
            raise UnsupportedError("the dump's metadata do not declare this as a raw buffer")


def _jump(line: str, span: Span) -> Step:
    if not line.startswith("branch"):
        return steps.jump(span, [])
    condition = next((x.name for x in values_in(line)), None)
    if len(labels := line.split()[1:][-2:]) < 2:
        raise InputError("expected the numbers of two blocks")
    return steps.jump(span, labels if condition else labels[:1], condition)


def _arithmetic(span: Span, result: Value, word: str, operands: list[Value]) -> Step:
    names: list[Operand] = [x.name for x in operands]
    name = {"sel": "bcsel", "bitcast": "mov"}.get(word)
    if word in _OPERATIONS or word in _SWAPPED:
        # The same words stand for arithmetic on floats.
        name = _OPERATIONS.get(word) or _SWAPPED[word] if result.type.startswith("int") else ""
    elif _ON_FLOATS.fullmatch(word):
        name = ""
    if name is None or not operands:
        raise UnsupportedError(f"the instruction '{word[:40]}' may touch memory, and is not read")
    bits, width = bits_of(result.type), bits_of(operands[0].type)
    if not width and name != "mov":
        name = ""
    if word in _SWAPPED:
        names.reverse()
    return steps.operation(span, result.name, bits, name, names, width)


def _ordering(mode: int) -> Ordering:
    fences = {Storage.BUFFER: _FENCE_DEVICE | _FENCE_GROUP, Storage.SHARED: _FENCE_SHARED}
    return Ordering(
        Scope.WORKGROUP if mode & _SYNC_GROUP else None,
        Scope.DEVICE if mode & _FENCE_DEVICE else Scope.WORKGROUP,
        frozenset(storage for storage, flags in fences.items() if mode & flags),
    )
