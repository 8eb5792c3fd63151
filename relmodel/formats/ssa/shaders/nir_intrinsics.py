"""What NIR's intrinsics do. One that is not listed here may touch memory, and is refused."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.source import Span
from relmodel.formats.ssa.blocks import Step
from relmodel.formats.ssa.shaders import steps
from relmodel.formats.ssa.shaders.dispatch import SYSTEM_VALUES
from relmodel.formats.ssa.shaders.steps import Kind, Ordering, Scope, Storage, extents


class Vector(NamedTuple):
    #: One for each component.
    names: Sequence[str]
    bits: int

    @property
    def letters(self) -> str:
        """What swizzles and masks call its components."""
        count = len(self.names)
        return ("xyzw" if count <= 4 else "abcdefghijklmnop")[:count]


class Intrinsic(NamedTuple):
    span: Span
    name: str
    result: Vector
    sources: Sequence[Vector]
    attributes: Mapping[str, str]

    def source(self, index: int) -> Vector:
        if index >= len(self.sources):
            raise InputError(f"{self.name} needs more operands")
        return self.sources[index]

    def number(self, attribute: str) -> int:
        if (text := self.attributes.get(attribute)) is None:
            return 0
        if not re.fullmatch(r"-?[0-9]{1,20}", text):
            raise InputError(f"expected a number for {attribute}, found '{text[:40]}'")
        return int(text)

    @property
    def temporary(self) -> str:
        return f"address at {self.span.offset}"


_ACCESS = re.compile(
    r"(load|store)_(ssbo|shared|global)(?:_constant)?"
    r"|(ssbo|shared|global)_atomic(?:_(?:swap|f?add|[iuf]m(?:in|ax)|and|x?or|exchange|f?comp_swap))?"
)
#: The buffer, unless the first operand gives it, and the bytes in a unit of the offset.
_CONSTANT_BUFFERS = {
    "load_ubo": (None, 1), "load_ubo_dxil": (None, 16), "load_ubo_vec4": (None, 16),
    "load_kernel_input": ("0", 1), "load_push_constant": ("push", 1),
}  # fmt: skip
#: They touch no memory that another invocation could write.
_HARMLESS = re.compile(
    r"(load|store)_scratch|load_(constant|uniform|subgroup_\w\w_mask)|get_(ssbo|ubo|buffer)_size"
    r"|reduce|(in|ex)clusive_scan|ballot\w*|vote_\w+|shuffle\w*|quad_\w+|elect|first_invocation"
    r"|read_(first_)?invocation|shader_clock|nop"
    r"|memory_barrier_(image|atomic_counter)"
)
_BUFFER, _SHARED = frozenset({Storage.BUFFER}), frozenset({Storage.SHARED})
_OLD_BARRIERS = {
    # It follows the memory barrier whose writes it is meant to hand over, so it has to acquire.
    "control_barrier": Ordering(Scope.WORKGROUP, Scope.WORKGROUP, _BUFFER | _SHARED, release=False),
    "memory_barrier": Ordering(None, Scope.DEVICE, _BUFFER | _SHARED),
    "memory_barrier_buffer": Ordering(None, Scope.DEVICE, _BUFFER),
    "memory_barrier_shared": Ordering(None, Scope.WORKGROUP, _SHARED),
    "group_memory_barrier": Ordering(None, Scope.WORKGROUP, _BUFFER | _SHARED),
}
_SCOPES = {"NONE": None, "INVOCATION": None, **Scope.__members__}
_MODES = {"ssbo": Storage.BUFFER, "global": Storage.BUFFER, "shared": Storage.SHARED}
_OLD_SYSTEM_VALUES = {"work_group": "workgroup", "local_group": "workgroup", "_zero_base": ""}


def lower(call: Intrinsic) -> list[Step]:
    span, name, results = call.span, call.name, call.result.names
    opaque = [steps.opaque(span, x) for x in results]
    if match := _ACCESS.fullmatch(name):
        return _access(call, match[1], match[2] or match[3]) + opaque
    if name in _CONSTANT_BUFFERS:
        return _arguments(call)
    if name in ("barrier", "scoped_barrier", "scoped_memory_barrier"):
        return [steps.barrier(span, _ordering(call))]
    if name in _OLD_BARRIERS:
        return [steps.barrier(span, _OLD_BARRIERS[name])]
    if name in ("vulkan_resource_index", "load_vulkan_descriptor"):
        return _descriptor(call)
    if name == "load_const_buf_base_addr_lvp":
        return [steps.descriptor_table(span, x, call.source(0).names[0]) for x in results]
    value = name.removeprefix("load_")
    for old, new in _OLD_SYSTEM_VALUES.items():
        value = value.replace(old, new)
    if value in SYSTEM_VALUES:
        return [steps.system_value(span, x, value, i) for i, x in enumerate(results)]
    if _HARMLESS.fullmatch(name):
        return opaque
    hint = "; print the shader after nir_lower_explicit_io" if "deref" in name else ""
    raise UnsupportedError(f"the intrinsic {name[:60]} may touch memory, and is not read{hint}")


def _access(call: Intrinsic, verb: str | None, space: str) -> list[Step]:
    data, first = (call.source(0), 1) if verb == "store" else (call.result, 0)
    if data.bits < 8:
        raise UnsupportedError("an access whose size is not a whole number of bytes")
    buffer = call.source(first).names if space == "ssbo" else space
    offset = call.source(first + (space == "ssbo"))
    scale = 1 << (call.number("offset_shift") & 31)
    components = set(range(len(data.names)))
    # Some passes left the mask empty, and their back ends stored every component.
    if mask := call.attributes.get("wrmask"):
        if not set(mask) <= set(data.letters):
            raise InputError(f"wrmask={mask[:40]} names components that the value does not have")
        components = set(map(data.letters.index, mask))
    atomic = "atomic" in call.attributes.get("access", "").split("|")
    kind = Kind(f"atomic {verb}" if atomic else verb) if verb else Kind.UPDATE
    found: list[Step] = []
    for extent in extents(components, data.bits // 8):
        base, bits = call.number("base") * scale + extent.start, max(32, offset.bits)
        found += [
            steps.pointer(call.span, call.temporary, buffer, offset.names[0], scale, base, bits),
            steps.access(call.span, call.temporary, kind, _MODES[space], len(extent)),
        ]
    return found


def _arguments(call: Intrinsic) -> list[Step]:
    name, scale = _CONSTANT_BUFFERS[call.name]
    buffer, offset = name or call.source(0).names, call.source(0 if name else 1).names[0]
    size, skipped = max(1, call.result.bits // 8), call.number("component")
    base = call.number("base") * scale
    return [
        steps.pointer(call.span, call.temporary, buffer, offset, scale, base),
        *(
            steps.argument(call.span, x, call.temporary, i * size, size)
            for i, x in enumerate(call.result.names, skipped)
        ),
    ]


def _descriptor(call: Intrinsic) -> list[Step]:
    """A descriptor is a handle, in as many components as the driver likes, and then an offset."""
    span, results, source = call.span, call.result.names, call.source(0).names[0]
    if call.name == "load_vulkan_descriptor":
        parts: list[steps.Operand] = [source] * len(results)
        if len(parts) > 1:
            parts[-1] = 0
        return [steps.copy(span, x, part) for x, part in zip(results, parts, strict=True)]
    name = f"{call.number('desc_set')}.{call.number('binding')}"
    return [steps.handle(span, x, source, name, f"{name}.") for x in results]


def _ordering(call: Intrinsic) -> Ordering:
    given = call.attributes
    if "mem_semantics" not in given or "mem_modes" not in given:
        raise UnsupportedError("a barrier that does not print its mem_semantics and mem_modes")
    words = given.get("execution_scope", "NONE"), given.get("memory_scope", given.get("mem_scope"))
    for word in words:
        if word not in _SCOPES:
            raise UnsupportedError(f"a barrier with the scope {word}")
    execution, memory = (_SCOPES[str(word)] for word in words)
    if execution in (Scope.QUEUE_FAMILY, Scope.DEVICE):
        raise UnsupportedError("a barrier that waits for other workgroups")
    semantics = set(given["mem_semantics"].split("|"))
    if unknown := semantics - {"NONE", "ACQ", "REL", "AVAILABLE", "VISIBLE"}:
        raise UnsupportedError(f"a barrier with the semantics {min(unknown)[:40]}")
    storage = frozenset(_MODES[x] for x in given["mem_modes"].split("|") if x in _MODES)
    return Ordering(execution, memory, storage, "ACQ" in semantics, "REL" in semantics)
