"""NVIDIA's PTX, in Dartagnan's .litmus files. nvlitmus' files use the same instructions."""

from __future__ import annotations

from collections.abc import Callable

from relmodel.base.errors import InputError
from relmodel.base.source import Source
from relmodel.base.tokens import integer
from relmodel.formats import Options
from relmodel.formats.gpu import bulk_copies
from relmodel.formats.gpu.dartagnan import PARTIAL_CO, Level, aliases, common_names, scope_names
from relmodel.formats.gpu.dartagnan.barriers import barrier, barrier_names
from relmodel.formats.gpu.dartagnan.instructions import (
    ARITHMETIC,
    Modifiers,
    atomic_update,
    local_instruction,
    location,
    read,
    register,
    register_name,
    value,
    write,
)
from relmodel.formats.gpu.dartagnan.reader import Dialect, read_test
from relmodel.formats.litmus.frame import read_frame
from relmodel.formats.litmus.operands import exactly, split_instruction
from relmodel.program.architecture import Architecture, event_set, relation
from relmodel.program.expressions import Expr, op
from relmodel.program.instructions import Assign, Operation, fence
from relmodel.program.litmus import Test

_SYSTEM, _GPU = Level("SYS", "ssys", "system"), Level("GPU", "sgpu", "GPU")
_CLUSTER = Level("CLUSTER", "scluster", "cluster", is_optional=True)
_CTA = Level("CTA", "scta", "CTA")
LEVELS = (_SYSTEM, _GPU, _CLUSTER, _CTA)
# The definition of scluster needs scta before it.
_SCOPE_NAMES = scope_names([_SYSTEM, _GPU, _CTA, _CLUSTER])
#: Compiled kernels have these. Unless a litmus test has a copy, they are empty and cost nothing.
KERNEL_NAMES = {
    "ARRIVAL": event_set("a kernel's arrivals at an mbarrier, and relaxed ones at barrier.cluster"),
    "WAIT": event_set("a kernel's successful waits at an mbarrier or at barrier.cluster"),
    "awaited": relation("from an ARRIVAL to each WAIT for its phase"),
    "issues": relation("from an instruction to the asynchronous accesses that it starts"),
    "completes": relation("from the end of an asynchronous operation to what waits for it"),
    "other-space": relation("from a proxy fence that names a state space to accesses outside it"),
    "partial-overlap": relation("a kernel's accesses that share some of their bytes, but not all"),
    "other-piece": relation("the pieces of an access that others overlap in part"),
}

# Several total orders can orient the pairs alike. The proviso keeps the first of them: the one
# in which a fence follows a higher-numbered one only if the pairs force it to.
_FENCE_ORDER = r"""
    let pairs = ([F & SC] ; sr ; [F & SC]) \ id in
    let order = some-order(pairs+, 0) in
    provided(order, (order & numbered-before^-1) \ (order? ; order & pairs)) & pairs
"""

_NAMES = {
    **common_names(PARTIAL_CO),
    **_SCOPE_NAMES,
    "scluster": _SCOPE_NAMES["scluster"]._replace(
        meaning="same cluster; a CTA that is placed in none is its own",
        definition="scta | scluster",
    ),
    **aliases.NAMES,
    **barrier_names("scta"),
    **{name: x._replace(definition="{}" if x.is_set else "0") for name, x in KERNEL_NAMES.items()},
    "WEAK": event_set("weak accesses"),
    "RLX": event_set("relaxed and volatile accesses"),
    "ACQ": event_set("acquire reads and fence.acquire"),
    "REL": event_set("release writes and fence.release"),
    "RED": event_set("both halves of red and sured, whose read begins no acquire pattern"),
    "ACQ_REL": event_set("fence.acq_rel"),
    "SC": event_set("fence.sc and membar"),
    "GEN": event_set("generic accesses, fences with a scope, and fence.proxy.generic"),
    "SUR": event_set("surface accesses and fence.proxy.surface"),
    "TEX": event_set("texture accesses and fence.proxy.texture"),
    "CON": event_set("constant accesses and fence.proxy.constant"),
    "ASYNC": event_set("accesses in the async proxy, and fence.proxy.async"),
    "ALIAS": event_set("fence.proxy.alias"),
    "numbered-before": relation("a fixed total order of the events"),
    "sync_fence": relation(
        "a choice of direction, with no cycle, for each pair of fence.sc in sr", _FENCE_ORDER
    ),
}
ARCHITECTURE = Architecture(
    name="PTX",
    default_model="ptx",
    dartagnan=True,
    unroll=1,
    free_values_match=True,
    advisory_flags=frozenset({"data-race"}),
    own_names=bulk_copies.with_copies(_NAMES),
)

_SCOPES = ("cta", "cluster", "gpu", "sys")
_MEMBAR_SCOPES = {"cta": "CTA", "gl": "GPU", "sys": "SYS"}
_FENCES = {"acq_rel": "ACQ_REL", "sc": "SC", "acquire": "ACQ", "release": "REL"}
_LOADS = {"ld": "GEN", "suld": "SUR", "tld": "TEX", "ldc": "CON", "cold": "CON"}
_STORES = {"st": "GEN", "sust": "SUR"}
_UPDATES = {"atom": "GEN", "suatom": "SUR", "red": "GEN", "sured": "SUR"}
_PROXIES = {
    "generic": "GEN", "surface": "SUR", "texture": "TEX", "constant": "CON", "async": "ASYNC",
    "alias": "ALIAS",
}  # fmt: skip
#: What an update's semantics make of its read and of its write.
_HALVES = {
    "relaxed": ("RLX", "RLX"), "acquire": ("ACQ", "RLX"),
    "release": ("RLX", "REL"), "acq_rel": ("ACQ", "REL"),
}  # fmt: skip
#: The value written, from the value read and the operands.
_OPERATIONS: dict[str, Callable[..., Expr]] = {
    **{name: lambda old, a, sign=sign: op(sign, old, a) for name, sign in ARITHMETIC.items()},
    "exch": lambda _, new: new,
    # Naming all three keeps the write dependent on them.
    "cas": lambda old, expected, new: op("if", op("==", old, expected), new, old),
}


def lower(text: str, *, nvlitmus: bool = False) -> list[Operation]:
    """In nvlitmus' files, .relaxed may lack a scope, and then covers its own thread alone."""
    mnemonic, operands = split_instruction(text)
    modifiers = Modifiers(mnemonic)
    name = modifiers.name
    operations: list[Operation]
    if name in _LOADS:
        result, source = exactly(2, operands)
        if mnemonic == name and (register_name(source) or integer(source) is not None):
            return [Assign(register(result), value(source))]
        tags = [_LOADS[name], *_strength(modifiers, "acquire", nvlitmus)]
        operations = [read(register(result), location(source), tags)]
    elif name in _STORES:
        target, written = exactly(2, operands)
        tags = [_STORES[name], *_strength(modifiers, "release", nvlitmus)]
        operations = [write(location(target), value(written), tags)]
    elif name in _UPDATES:
        operations = _update(modifiers, operands, nvlitmus)
    elif name == "cp":
        operations = bulk_copies.lower(modifiers, operands)
    elif name in ("fence", "membar"):
        exactly(0, operands)
        operations = [fence(*_fence_tags(modifiers))]
    elif name == "bar":
        modifiers.take("cta")
        waits = modifiers.need("sync", "arrive") == "sync"
        operations = barrier(operands, ["F"] if waits else ["F", "ARRIVE"])
    else:
        own = [*_LOADS, *_STORES, *_UPDATES, "cp", "fence", "membar", "bar"]
        return [local_instruction(mnemonic, operands, own)]
    modifiers.done()
    return operations


def _scope(modifiers: Modifiers, optional: bool = False) -> list[str]:
    scope = modifiers.take(*_SCOPES) if optional else modifiers.need(*_SCOPES)
    return [scope.upper()] if scope else []


def _strength(modifiers: Modifiers, ordering: str, thread_scope: bool) -> list[str]:
    """Return the tags of a load or a store, whose one ordered form is `ordering`."""
    match modifiers.take("weak", "volatile", "relaxed", ordering):
        case "volatile":
            return ["RLX", "SYS"]
        case "relaxed":
            return ["RLX", *_scope(modifiers, thread_scope)]
        case "acquire" | "release":
            return [ordering[:3].upper(), *_scope(modifiers)]
    return ["WEAK"]


def _update(modifiers: Modifiers, operands: list[str], nvlitmus: bool) -> list[Operation]:
    returns = modifiers.name.endswith("atom")
    operation = modifiers.need(*(_OPERATIONS if returns else ARITHMETIC))
    if semantics := modifiers.take(*_HALVES):
        # Dartagnan's published tests have red.acq_rel, and must run. It only releases.
        if not returns and (semantics == "acquire" or (semantics == "acq_rel" and nvlitmus)):
            raise InputError(
                f"{modifiers.name} cannot have .{semantics}, as a reduction never acquires; "
                f"use .relaxed or .release, or else {modifiers.name.replace('red', 'atom')}"
            )
        scope = _scope(modifiers, nvlitmus and semantics == "relaxed")
    else:
        semantics, scope = "relaxed", _scope(modifiers, optional=True) or ["GPU"]  # PTX's defaults
    results, values = int(returns), 2 if operation == "cas" else 1
    target, *rest = exactly(results + 1 + values, operands)[results:]
    arguments, tags = [value(word) for word in rest], [_UPDATES[modifiers.name], *scope]
    if not returns:
        tags.append("RED")
    read_tag, write_tag = _HALVES[semantics]
    return atomic_update(
        register(operands[0]) if returns else None,
        location(target),
        lambda old: _OPERATIONS[operation](old, *arguments),
        [read_tag, *tags],
        [write_tag, *tags],
        arguments[0] if operation == "cas" else None,  # One that fails is no write (ISA 8.4).
    )


def _fence_tags(modifiers: Modifiers) -> list[str]:
    if modifiers.take("proxy"):
        if proxies := modifiers.take_all(_PROXIES):
            return [_PROXIES[proxy] for proxy in proxies]
        raise modifiers.missing(_PROXIES)
    if modifiers.take("alias"):
        return ["ALIAS"]
    if modifiers.name == "membar":
        return ["SC", "GEN", _MEMBAR_SCOPES[modifiers.need(*_MEMBAR_SCOPES)]]
    return [_FENCES[modifiers.take(*_FENCES) or "acq_rel"], "GEN", *_scope(modifiers)]


_DIALECT = Dialect(ARCHITECTURE, LEVELS, {"CBAR": "scta"}, lower)


def parse(source: Source, _: Options) -> list[Test]:
    return [bulk_copies.note_copies(read_test(read_frame(source), _DIALECT))]
