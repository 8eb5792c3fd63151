"""The instructions that start an asynchronous copy, or wait for one."""

from __future__ import annotations

from collections.abc import Callable

from relmodel.events.traces import SELECT
from relmodel.formats.ssa.launches import copies, mbarriers
from relmodel.formats.ssa.launches.copies import Copy, Pointer, Route
from relmodel.formats.ssa.nvptx.accesses import (
    UPDATES,
    VECTORS,
    WEAK_READ,
    WEAK_WRITE,
    WORD,
    address,
    elements,
    memory_type,
    tags,
    updating,
)
from relmodel.formats.ssa.nvptx.addresses import CLUSTER_SHARED, in_blocks
from relmodel.formats.ssa.nvptx.writer import Writer

_ON_MBARRIER = "mbarrier::complete_tx::bytes"
_BULK_ALIGNMENT = 16
_SIGNAL = tags("M", "R", "ARRIVAL", "REL", "GEN", "CLUSTER")
_GENERIC = Route(WEAK_READ, WEAK_WRITE, tags(), _SIGNAL)
_BULK = Route(
    tags("M", "R", "WEAK", "ASYNC"),
    tags("M", "W", "WEAK", "ASYNC"),
    tags("F", "ASYNC"),
    _SIGNAL,
    outlasts_block=True,
)


def _add_copy(writer: Writer, copy: Copy) -> None:
    pointers = [x for x in (copy.destination, copy.source, copy.completion) if type(x) is Pointer]
    others = [*copy.data, copy.multicast[0]] if copy.multicast else copy.data
    copy.operands = [*(x.register for x in pointers), copy.size, copy.taken, *others]
    writer.add(copy)


def _store_async(writer: Writer) -> None:
    if _ON_MBARRIER not in writer.words:
        raise writer.refusal()
    writer.allow({"async", "weak", "relaxed", "cluster", _ON_MBARRIER, *VECTORS, *UPDATES})
    (target, data, barrier), unit = writer.take(3), memory_type(writer).bits // 8
    values = [writer.source(x, 8 * unit) for x in elements(writer, data)]
    size = writer.code.constant(unit * len(values))
    ends = address(writer, target), None, size, size, unit * len(values), unit
    copy = Copy(writer.site, (), (), _GENERIC, *ends, address(writer, barrier), values)
    if writer.name == "red":
        copy.updating = updating(writer, "relaxed", "cluster", "GEN", "RED")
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
    copy = Copy(writer.site, (), (), _GENERIC, *_ends(writer), whole, taken, size, WORD, "plain")
    _add_copy(writer, copy)


def _bulk_copy(writer: Writer) -> None:
    known = {"async", "bulk", "reduce", "bulk_group", _ON_MBARRIER, "multicast::cluster", "noftz"}
    writer.allow({*known, *UPDATES})
    signals, is_multicast = _ON_MBARRIER in writer.words, "multicast::cluster" in writer.words
    count = 3 + signals + is_multicast
    operands = writer.take(count, count + 1)
    size = writer.source(operands[2])
    barrier = writer.pointer(operands[3], CLUSTER_SHARED) if signals else None
    ends = *_ends(writer), size, size, _BULK_ALIGNMENT, WORD
    copy = Copy(writer.site, (), (), _BULK, *ends, barrier or "bulk")
    if is_multicast:
        copy.multicast = writer.source(operands[count - 1], 16), in_blocks
    if "reduce" in writer.words:
        copy.unit = memory_type(writer).bits // 8
        copy.updating = updating(writer, "relaxed", "gpu", "ASYNC", "RED")
    _add_copy(writer, copy)


def _copy(writer: Writer) -> None:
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
        place = space, offset, mbarriers.SIZE, own
        writer.add(copies.ArriveAfterCopies(site, (), [at], *place, kind, "noinc" not in words))
    elif "commit_group" not in words:
        start = _bulk_copy if kind == "bulk" else _plain_copy
        start(writer)


INSTRUCTIONS: dict[str, Callable[[Writer], None]] = {
    "cp": _copy, "st.async": _store_async, "red.async": _store_async,
}  # fmt: skip
