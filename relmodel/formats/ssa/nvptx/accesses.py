"""Loads, stores, atomics and fences, with the tags that the model reads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter

from relmodel.events.traces import SELECT, Commuting, Datum, apply, equal
from relmodel.formats.ssa.launches import copies
from relmodel.formats.ssa.launches.accesses import Load, Store, Update, Updating
from relmodel.formats.ssa.launches.code import Doubt, Fence, Jump
from relmodel.formats.ssa.launches.copies import Pointer
from relmodel.formats.ssa.nvptx import floats, integers
from relmodel.formats.ssa.nvptx.integers import Type
from relmodel.formats.ssa.nvptx.syntax import Name, Operand, flattened
from relmodel.formats.ssa.nvptx.writer import Writer, same

SCOPES = ("cta", "cluster", "gpu", "sys")
VECTORS = ("v2", "v4", "v8")
_HINTS = ("ca", "cg", "cs", "lu", "cv", "wb", "wt")
_ORDERS = ("relaxed", "acquire", "release", "acq_rel")
_COMMUTING = ("add", "and", "or", "xor", "min", "max")
UPDATES = (*_COMMUTING, "inc", "dec", "exch", "cas")
WORD = 4


def tags(*names: str) -> frozenset[str]:
    return frozenset(names)


WEAK_READ, WEAK_WRITE = tags("M", "R", "WEAK", "GEN"), tags("M", "W", "WEAK", "GEN")


def address(writer: Writer, operand: Operand) -> Pointer:
    return writer.pointer(operand, next(iter(writer.windows()), None))


def _strength(writer: Writer, ordered: str) -> tuple[str, ...]:
    writer.allow({"weak", "volatile", "mmio", "relaxed", ordered, *SCOPES, *VECTORS, *_HINTS})
    if "volatile" in writer.words:
        return "RLX", "SYS"
    if not (order := writer.word(("relaxed", ordered))):
        return ("WEAK",)
    if not (scope := writer.word(SCOPES)):
        raise writer.expected(f"a scope with .{order}")
    return "RLX" if order == "relaxed" else order[:3].upper(), scope.upper()


def elements(writer: Writer, operand: Operand) -> Sequence[Operand]:
    parts, count = flattened(operand), int(writer.word(VECTORS, "v1")[1])
    if len(parts) != count:
        raise writer.expected(f"{count} element(s)")
    return parts


def memory_type(writer: Writer) -> Type:
    if (of := writer.type()).bits < 8:
        raise writer.expected("a type of whole bytes")
    return of


def load(writer: Writer) -> None:
    # These go through a cache that no write keeps up to date, as a texture's does.
    is_incoherent = writer.name == "ldu" or "nc" in writer.words
    writer.words = [word for word in writer.words if word != "nc"]
    own = tags("M", "R", "TEX" if is_incoherent else "GEN", *_strength(writer, "acquire"))
    of, (result, source, *_) = memory_type(writer), writer.take(2, 3)
    registers = [writer.destination(x) for x in elements(writer, result)]
    at, offset, space = address(writer, source)
    results = [x.number for x in registers]
    writer.add(Load(writer.site, results, [at], space, offset, of.bits // 8, own, is_incoherent))
    for number, bits in registers:
        if of.is_signed and bits > of.bits:
            writer.compute(lambda x, bits=bits: of.value(x) % (1 << bits), [number], number)


def store(writer: Writer) -> None:
    own = tags("M", "W", "GEN", *_strength(writer, "release"))
    bits, (target, data, *_) = memory_type(writer).bits, writer.take(2, 3)
    values = [writer.source(x, bits) for x in elements(writer, data)]
    at, offset, space = address(writer, target)
    writer.add(Store(writer.site, (), [at, *values], space, offset, bits // 8, own))


def _swapped(data: Sequence[Datum]) -> Datum:
    """Return what memory holds after a compare-and-swap."""
    old, expected, new = data
    return apply(SELECT, [new, old, apply(equal, [old, expected])])


def updating(writer: Writer, order: str, scope: str, *others: str) -> Updating:
    name, of, type_name = writer.word(UPDATES), memory_type(writer), writer.types[-1]
    if not name:
        raise writer.expected(f"one of .{', .'.join(UPDATES)}")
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
    writer.allow({*_ORDERS, *SCOPES, *UPDATES, *VECTORS, "noftz"})
    returns, count = writer.name == "atom", 2 if "cas" in writer.words else 1
    others = ["GEN"] if returns else ["GEN", "RED"]
    order, scope = writer.word(_ORDERS, "relaxed"), writer.word(SCOPES, "gpu")
    how = updating(writer, order, scope, *others)
    operands, bits = writer.take(returns + 1 + count, returns + 2 + count), writer.type().bits
    at, offset, space = address(writer, operands[returns])
    given = [elements(writer, x) for x in operands[returns + 1 :][:count]]
    results = elements(writer, operands[0]) if returns else [Name("_")] * len(given[0])
    for i, (result, *values) in enumerate(zip(results, *given, strict=True)):
        sources = [at, *(writer.source(x, bits) for x in values)]
        place = space, offset + i * bits // 8, bits // 8, how.read_tags
        writer.add(Update(writer.site, writer.destinations(result), sources, *place, how))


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


def move_matrices(writer: Writer) -> None:
    """Each of the first lanes gives the address of a row, and is taken to access it."""
    writer.allow({"sync", "aligned", "trans", "m8n8", "x1", "x2", "x4"})
    is_load, matrices = writer.name == "ldmatrix", int(writer.word(("x1", "x2", "x4"), "x1")[1])
    registers, row = writer.take(2) if is_load else reversed(writer.take(2))
    at, offset, space = address(writer, row)
    unknown, lane = writer.code.constant(writer.unknown()), writer.source(Name("%laneid"))
    has_no_row = writer.compute(lambda x: int(x >= 8 * matrices), [lane])
    writer.add(skip := Jump(writer.site, (), [has_no_row]))
    if is_load:
        words = [writer.code.register() for _ in range(4)]
        writer.add(Load(writer.site, words, [at], space, offset, WORD, WEAK_READ))
    else:
        data = [at, *[unknown] * 4]
        writer.add(Store(writer.site, (), data, space, offset, WORD, WEAK_WRITE))
    skip.target = len(writer.code.operations)
    if is_load:
        for register in writer.destinations(registers):
            writer.compute(same, [unknown], register)


INSTRUCTIONS: dict[str, Callable[[Writer], None]] = {
    "ld": load, "ldu": load, "st": store, "atom": update, "red": update,
    "fence": fence, "membar": fence,
    "ldmatrix": move_matrices, "stmatrix": move_matrices,
}  # fmt: skip
