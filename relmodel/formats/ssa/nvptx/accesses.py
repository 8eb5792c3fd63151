"""Loads, stores, atomics, fences and asynchronous copies, with the tags that the model reads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter

from relmodel.events.traces import SELECT, Commuting, Datum, apply, equal
from relmodel.formats.ssa.launches import copies
from relmodel.formats.ssa.launches.accesses import Load, Store, Update, Updating
from relmodel.formats.ssa.launches.code import Doubt, Fence, Jump
from relmodel.formats.ssa.launches.copies import Copy, Pointer, Route
from relmodel.formats.ssa.nvptx import floats, integers
from relmodel.formats.ssa.nvptx.addresses import CLUSTER_SHARED, in_blocks
from relmodel.formats.ssa.nvptx.integers import Type
from relmodel.formats.ssa.nvptx.syntax import Name, Operand, flattened
from relmodel.formats.ssa.nvptx.writer import Writer, same

SCOPES = ("cta", "cluster", "gpu", "sys")
_VECTORS = ("v2", "v4", "v8")
_HINTS = ("ca", "cg", "cs", "lu", "cv", "wb", "wt")
_ORDERS = ("relaxed", "acquire", "release", "acq_rel")
_COMMUTING = ("add", "and", "or", "xor", "min", "max")
_UPDATES = (*_COMMUTING, "inc", "dec", "exch", "cas")
_ON_MBARRIER = "mbarrier::complete_tx::bytes"
_WORD = 4


def tags(*names: str) -> frozenset[str]:
    return frozenset(names)


_SIGNAL = tags("M", "R", "ARRIVAL", "REL", "GEN", "CLUSTER")
_GENERIC = Route(tags("M", "R", "WEAK", "GEN"), tags("M", "W", "WEAK", "GEN"), tags(), _SIGNAL)
_BULK = Route(
    tags("M", "R", "WEAK", "ASYNC"),
    tags("M", "W", "WEAK", "ASYNC"),
    tags("F", "ASYNC"),
    _SIGNAL,
    outlasts_block=True,
)


def address(writer: Writer, operand: Operand) -> Pointer:
    return writer.pointer(operand, next(iter(writer.windows()), None))


def _strength(writer: Writer, ordered: str) -> tuple[str, ...]:
    writer.allow({"weak", "volatile", "mmio", "relaxed", ordered, *SCOPES, *_VECTORS, *_HINTS})
    if "volatile" in writer.words:
        return "RLX", "SYS"
    if not (order := writer.word(("relaxed", ordered))):
        return ("WEAK",)
    if not (scope := writer.word(SCOPES)):
        raise writer.expected(f"a scope with .{order}")
    return "RLX" if order == "relaxed" else order[:3].upper(), scope.upper()


def _elements(writer: Writer, operand: Operand) -> Sequence[Operand]:
    parts, count = flattened(operand), int(writer.word(_VECTORS, "v1")[1])
    if len(parts) != count:
        raise writer.expected(f"{count} element(s)")
    return parts


def _memory_type(writer: Writer) -> Type:
    if (of := writer.type()).bits < 8:
        raise writer.expected("a type of whole bytes")
    return of


def load(writer: Writer) -> None:
    # These go through a cache that no write keeps up to date, as a texture's does.
    is_incoherent = writer.name == "ldu" or "nc" in writer.words
    writer.words = [word for word in writer.words if word != "nc"]
    own = tags("M", "R", "TEX" if is_incoherent else "GEN", *_strength(writer, "acquire"))
    of, (result, source, *_) = _memory_type(writer), writer.take(2, 3)
    registers = [writer.destination(x) for x in _elements(writer, result)]
    at, offset, space = address(writer, source)
    results = [x.number for x in registers]
    writer.add(Load(writer.site, results, [at], space, offset, of.bits // 8, own, is_incoherent))
    for number, bits in registers:
        if of.is_signed and bits > of.bits:
            writer.compute(lambda x, bits=bits: of.value(x) % (1 << bits), [number], number)


def store(writer: Writer) -> None:
    if "async" in writer.words:
        return _store_async(writer)
    own = tags("M", "W", "GEN", *_strength(writer, "release"))
    bits, (target, data, *_) = _memory_type(writer).bits, writer.take(2, 3)
    values = [writer.source(x, bits) for x in _elements(writer, data)]
    at, offset, space = address(writer, target)
    return writer.add(Store(writer.site, (), [at, *values], space, offset, bits // 8, own))


def _swapped(data: Sequence[Datum]) -> Datum:
    """Return what memory holds after a compare-and-swap."""
    old, expected, new = data
    return apply(SELECT, [new, old, apply(equal, [old, expected])])


def _updating(writer: Writer, order: str, scope: str, *others: str) -> Updating:
    name, of, type_name = writer.word(_UPDATES), _memory_type(writer), writer.types[-1]
    if not name:
        raise writer.expected(f"one of .{', .'.join(_UPDATES)}")
    kind = f"{name}.{type_name}" if name in ("min", "max") or "f" in type_name else name
    commutes = Commuting(kind) if name in _COMMUTING else None
    function: Callable[[Sequence[Datum]], Datum]
    if name in ("cas", "exch"):
        function = _swapped if name == "cas" else itemgetter(1)
    elif "f" not in type_name:
        function = partial(apply, integers.binary(name, of))
    elif name == "add" and type_name in ("f32", "f64"):
        # In global memory it flushes subnormal numbers.
        _, add = floats.arithmetic(name, of.bits, flushes="shared" not in writer.spaces())
        function = partial(apply, add)
        commutes = Commuting(kind, floats.sums_alike(of.bits))
    else:
        function = partial(lambda unknown, _: unknown, writer.unknown())
    common = "M", "RMW", scope.upper(), *others
    read = tags("R", "ACQ" if order in ("acquire", "acq_rel") else "RLX", *common)
    write = tags("W", "REL" if order in ("release", "acq_rel") else "RLX", *common)
    return Updating(function, read, write, commutes if order == "relaxed" else None, name == "cas")


def update(writer: Writer) -> None:
    if "async" in writer.words:
        return _store_async(writer)
    writer.allow({*_ORDERS, *SCOPES, *_UPDATES, *_VECTORS, "noftz"})
    returns, count = writer.name == "atom", 2 if "cas" in writer.words else 1
    order, scope = writer.word(_ORDERS, "relaxed"), writer.word(SCOPES, "gpu")
    how = _updating(writer, order, scope, "GEN", *() if returns else ("RED",))
    operands, bits = writer.take(returns + 1 + count, returns + 2 + count), writer.type().bits
    at, offset, space = address(writer, operands[returns])
    given = [_elements(writer, x) for x in operands[returns + 1 :][:count]]
    results = _elements(writer, operands[0]) if returns else [Name("_")] * len(given[0])
    for i, (result, *values) in enumerate(zip(results, *given, strict=True)):
        sources = [at, *(writer.source(x, bits) for x in values)]
        place = space, offset + i * bits // 8, bits // 8, how.read_tags
        writer.add(Update(writer.site, writer.destinations(result), sources, *place, how))
    return None


def fence(writer: Writer) -> None:
    site, words = writer.site, writer.words
    if restricted := [x for x in words if x.startswith("sync_restrict::")]:
        text = f".{restricted[0]} is taken to order every state space"
        writer.add(Doubt(site, (), (), text))
        writer.words = [x.removesuffix("::generic") for x in words if x not in restricted]
    if "mbarrier_init" in words:
        writer.add(copies.FenceInit(site, (), ()))
    elif "proxy" in words:
        writer.allow({"proxy", "async", "alias", *((*_ORDERS, *SCOPES) if restricted else ())})
        if not (proxy := writer.word(("async", "alias"))):
            raise writer.expected(".async or .alias")
        spaces = (f"ONLY-{x.upper()}" for x in writer.spaces())
        writer.add(Fence(site, (), (), tags("F", proxy.upper(), *spaces)))
    else:
        writer.allow({"sc", "gl", *_ORDERS[1:], *SCOPES})
        order = writer.word(("sc", *_ORDERS), "sc" if writer.name == "membar" else "acq_rel")
        if not (scope := writer.word(("gl", *SCOPES)).replace("gl", "gpu")):
            raise writer.expected("a scope")
        kind = {"acquire": "ACQ", "release": "REL"}.get(order, order.upper())
        writer.add(Fence(site, (), (), tags("F", "GEN", kind, scope.upper())))


def _add_copy(writer: Writer, copy: Copy) -> None:
    pointers = [x for x in (copy.destination, copy.source, copy.completion) if type(x) is Pointer]
    others = [*copy.data, *(copy.multicast or ())[:1]]
    copy.operands = [*(x.register for x in pointers), copy.size, copy.taken, *others]
    writer.add(copy)


def _store_async(writer: Writer) -> None:
    if _ON_MBARRIER not in writer.words:
        raise writer.refusal()
    writer.allow({"async", "weak", "relaxed", "cluster", _ON_MBARRIER, *_VECTORS, *_UPDATES})
    (target, data, barrier), unit = writer.take(3), _memory_type(writer).bits // 8
    values = [writer.source(x, 8 * unit) for x in _elements(writer, data)]
    size = writer.code.constant(unit * len(values))
    ends = address(writer, target), None, size, size, unit * len(values), unit
    copy = Copy(writer.site, (), (), _GENERIC, *ends, address(writer, barrier), values)
    if writer.name == "red":
        copy.updating = _updating(writer, "relaxed", "cluster", "GEN", "RED")
    _add_copy(writer, copy)


def _ends(writer: Writer) -> tuple[Pointer, Pointer]:
    if len(spaces := writer.windows()) != 2:
        raise writer.expected("the state spaces of the destination and of the source")
    to, source = map(writer.pointer, writer.operands[:2], spaces)
    return to, source


def _plain_copy(writer: Writer) -> None:
    writer.allow({"async", "ca", "cg"})
    has_policy = "L2::cache_hint" in writer.words
    operands = writer.take(3 + has_policy, 4 + has_policy)
    size, *limit = operands[2:-1] if has_policy else operands[2:]
    if not isinstance(size, int) or size not in (4, 8, 16):
        raise writer.expected("a size of 4, 8 or 16")
    whole = taken = writer.source(size)
    if limit and writer.is_predicate(limit[0]):
        taken = writer.compute(SELECT, [writer.source(0), whole, writer.source(limit[0], 1)])
    elif limit:
        taken = writer.source(limit[0])
    copy = Copy(writer.site, (), (), _GENERIC, *_ends(writer), whole, taken, size, _WORD, "plain")
    _add_copy(writer, copy)


def _bulk_copy(writer: Writer) -> None:
    known = {"async", "bulk", "reduce", "bulk_group", _ON_MBARRIER, "multicast::cluster", "noftz"}
    writer.allow({*known, *_UPDATES})
    signals, is_multicast = _ON_MBARRIER in writer.words, "multicast::cluster" in writer.words
    count = 3 + signals + is_multicast
    operands = writer.take(count, count + 1)
    size = writer.source(operands[2])
    barrier = writer.pointer(operands[3], CLUSTER_SHARED) if signals else None
    ends = *_ends(writer), size, size, 16, _WORD
    copy = Copy(writer.site, (), (), _BULK, *ends, barrier or "bulk")
    if is_multicast:
        copy.multicast = writer.source(operands[count - 1], 16), in_blocks
    if "reduce" in writer.words:
        copy.unit = _memory_type(writer).bits // 8
        copy.updating = _updating(writer, "relaxed", "gpu", "ASYNC", "RED")
    _add_copy(writer, copy)


def copy(writer: Writer) -> None:
    site, words = writer.site, writer.words
    kind = "bulk" if "bulk" in words else "plain"
    if "prefetch" in words:
        return
    if "commit_group" in words or "wait_all" in words:
        writer.add(copies.Commit(site, (), (), kind))
    if "wait_group" in words or "wait_all" in words:
        newest = writer.source(0 if "wait_all" in words else writer.take(1)[0])
        writer.add(copies.WaitGroup(site, (), [newest], kind, "read" in words))
    elif "mbarrier" in words:
        writer.allow({"async", "mbarrier", "arrive", "noinc"})
        at, offset, space = address(writer, writer.take(1)[0])
        own = _SIGNAL - {"CLUSTER"} | {"CTA"}
        place = space, offset, 8, own
        writer.add(copies.ArriveAfterCopies(site, (), [at], *place, kind, "noinc" not in words))
    elif "commit_group" not in words:
        (_bulk_copy if kind == "bulk" else _plain_copy)(writer)


def move_matrices(writer: Writer) -> None:
    """Each of the first lanes gives the address of a row, and is taken to access it."""
    writer.allow({"sync", "aligned", "trans", "m8n8", "x1", "x2", "x4"})
    is_load, rows = writer.name == "ldmatrix", 8 * int(writer.word(("x1", "x2", "x4"), "x1")[1])
    registers, row = writer.take(2) if is_load else reversed(writer.take(2))
    at, offset, space = address(writer, row)
    unknown, lane = writer.code.constant(writer.unknown()), writer.source(Name("%laneid"))
    writer.add(skip := Jump(writer.site, (), [writer.compute(lambda x: int(x >= rows), [lane])]))
    if is_load:
        words = [writer.code.register() for _ in range(4)]
        writer.add(Load(writer.site, words, [at], space, offset, _WORD, _GENERIC.read_tags))
    else:
        data = [at, *[unknown] * 4]
        writer.add(Store(writer.site, (), data, space, offset, _WORD, _GENERIC.write_tags))
    skip.target = len(writer.code.operations)
    for register in writer.destinations(registers) if is_load else ():
        writer.compute(same, [unknown], register)


INSTRUCTIONS: dict[str, Callable[[Writer], None]] = {
    "ld": load, "ldu": load, "st": store, "atom": update, "red": update,
    "fence": fence, "membar": fence, "cp": copy,
    "ldmatrix": move_matrices, "stmatrix": move_matrices,
}  # fmt: skip
