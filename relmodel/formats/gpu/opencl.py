"""OpenCL tests in Dartagnan's notation: C11 with scopes, two memory spaces and barriers."""

from __future__ import annotations

import re
from collections.abc import Hashable

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.source import Source
from relmodel.formats import Options
from relmodel.formats.c.atomics import ORDER_NAMES, ORDERS, Atomics, constant
from relmodel.formats.c.code import PROGRAM_ORDER
from relmodel.formats.c.dartagnan import C11_NAMES, plain_locations
from relmodel.formats.c.expressions import Dialect, Expressions
from relmodel.formats.c.macros import arguments
from relmodel.formats.c.reader import Function, read_outline, read_test
from relmodel.formats.c.syntax import Call, Node, Operator
from relmodel.formats.c.types import Arithmetic
from relmodel.formats.gpu.dartagnan import Level, common_names, scope_names, thread_scopes
from relmodel.formats.gpu.dartagnan.barriers import barrier, barrier_names, drop_hangs
from relmodel.program.architecture import Architecture, event_set
from relmodel.program.instructions import fence
from relmodel.program.litmus import Test

_LEVELS = (
    Level("ALL", "same-system", "system"),
    Level("DV", "sdv", "device"),
    Level("WG", "swg", "work-group"),
    Level("SG", "ssg", "sub-group"),
)
_SCOPES = {
    "memory_scope_work_item": "WI",
    "memory_scope_work_group": "WG",
    "memory_scope_device": "DV",
    "memory_scope_all_svm_devices": "ALL",
    "memory_scope_all_devices": "ALL",
}
_FENCE_FLAGS = {"CLK_GLOBAL_MEM_FENCE": "GLOBAL", "CLK_LOCAL_MEM_FENCE": "LOCAL"}
_SPACES = {"global": "GLOBAL", "__global": "GLOBAL", "local": "LOCAL", "__local": "LOCAL"}
_PLACEMENT = re.compile(r"@\s*wg\s*([0-9]{1,9})\s*,\s*dev\s*([0-9]{1,9})", re.IGNORECASE)
_BARRIER_LABEL = re.compile(r"B([0-9]{1,9})")

ARCHITECTURE = Architecture(
    name="OpenCL",
    default_model="opencl",
    dartagnan=True,
    free_values_match=True,
    unordered_operands=True,
    race_flags=frozenset({"data-race", "data_race"}),
    own_names={
        **common_names(),
        "po": PROGRAM_ORDER,
        **ORDER_NAMES,
        **scope_names(_LEVELS),
        **barrier_names("swg"),
        "NA": C11_NAMES["NA"],
        "WI": event_set("operations whose scope is the work-item, and plain writes"),
        "NAL": C11_NAMES["NAL"],
        "GLOBAL": event_set("initial writes of global memory, and the fences on it"),
        "LOCAL": event_set("initial writes of local memory, and the fences on it"),
        "GENERIC": event_set("initial writes of locations that are declared with no memory space"),
    },
)


def _spaces(flags: Node) -> list[str]:
    if isinstance(flags, Operator) and flags.sign == "|":
        return [space for flag in flags.operands for space in _spaces(flag)]
    return [constant(flags, _FENCE_FLAGS, "a fence flag")]


def _fence(lowering: Expressions, call: Call) -> None:
    flags, order, scope = arguments(call, 3)
    tags = constant(order, ORDERS, "a memory order"), constant(scope, _SCOPES, "a memory scope")
    lowering.code.add(fence(*_spaces(flags), *tags))


def _barrier(lowering: Expressions, call: Call) -> None:
    flags, *scope = arguments(call, 2 if len(call.arguments) > 1 else 1)
    if scope and constant(scope[0], _SCOPES, "a memory scope") != "WG":
        raise UnsupportedError("a barrier whose scope is not the work-group")
    # Barriers without a label meet in the order in which threads reach them.
    label = _BARRIER_LABEL.fullmatch(lowering.label)
    if lowering.label and not label:
        raise InputError(f"expected a barrier's label such as B1, found '{lowering.label}'")
    tags = "F", "ACQ_REL", "WG", *_spaces(flags)
    lowering.code.sequence()
    lowering.code.add(*barrier([label[1] if label else "-1"], tags))


_PRIMITIVES = Atomics(split=True, scopes=_SCOPES, default_scope=("DV",)).primitives()
del _PRIMITIVES["atomic_thread_fence"]  # It names no memory space, so it would order nothing.
_PRIMITIVES |= {
    "atomic_work_item_fence": _fence,
    "barrier": _barrier,
    "work_group_barrier": _barrier,
}
_DIALECT = Dialect(_PRIMITIVES, {}, Arithmetic(), plain_write=("WI",))


def _scopes(function: Function, source: Source) -> tuple[tuple[str, Hashable], ...]:
    placement = _PLACEMENT.fullmatch(function.heading)
    if not placement:
        message = "expected the thread's place after its name, such as P0@wg 0, dev 0"
        raise InputError(message, source.at(function.offset))
    return thread_scopes(_LEVELS, (int(placement[2]), int(placement[1]), 0))


def _location_tags(functions: list[Function]) -> dict[str, frozenset[str]]:
    tags = dict.fromkeys(plain_locations(functions), frozenset({"NAL"}))
    for function in functions:
        for name, _, words in function.parameters:
            found = [_SPACES[word] for word in words if word in _SPACES] or ["GENERIC"]
            tags[name] = tags.get(name, frozenset()).union(found)
    return tags


def parse(source: Source, _: Options) -> list[Test]:
    frame, functions = read_outline(source)
    test = read_test(frame, functions, ARCHITECTURE, _DIALECT)
    test.threads = [
        thread._replace(scopes=_scopes(function, source))
        for thread, function in zip(test.threads, functions, strict=True)
    ]
    test.location_tags = _location_tags(functions)
    drop_hangs(test, {"CBAR": "swg"})
    return [test]
