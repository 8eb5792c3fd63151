"""Barriers, mbarriers, and the instructions that a warp's lanes carry out together."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce

from relmodel.events.traces import Datum, Function, Unknown, Why, apply, equal
from relmodel.formats.ssa.launches import mbarriers
from relmodel.formats.ssa.launches.barriers import BARRIERS, Barrier, ClusterArrive, ClusterWait
from relmodel.formats.ssa.launches.warps import ActiveLanes, Exchange, Lanes, WarpBarrier
from relmodel.formats.ssa.nvptx import integers
from relmodel.formats.ssa.nvptx.accesses import SCOPES, address, tags
from relmodel.formats.ssa.nvptx.arithmetic import LOGIC
from relmodel.formats.ssa.nvptx.writer import Writer, same

_ABSENT = Unknown(Why.UNMODELLED, "a value from a lane that takes no part in the shuffle")
_COMBINING: dict[str, Function] = {"popc": operator.add, "and": LOGIC["and"], "or": LOGIC["or"]}


def barrier(writer: Writer) -> None:
    site, words = writer.site, writer.words
    if "cluster" in words:
        writer.allow({"cluster", "arrive", "wait", "release", "relaxed", "acquire", "aligned"})
        if "wait" in words:
            acquiring = tags("WAIT", "ACQ", "GEN", "CLUSTER")
            return writer.add(ClusterWait(site, (), (), "aligned" in words, acquiring))
        relaxed = tags("ARRIVAL", "RLX", "GEN", "CLUSTER") if "relaxed" in words else None
        return writer.add(ClusterArrive(site, (), (), "aligned" in words, relaxed))
    if "warp" in words:
        return writer.add(WarpBarrier(site, (), [writer.source(writer.take(1)[0])]))
    writer.allow({"cta", "sync", "arrive", "red", "aligned", *_COMBINING})
    results: list[int] = []
    if combine := _COMBINING.get(writer.word(_COMBINING)):
        result, name, *count, value = writer.take(3, 4)
        results = writer.destinations(result)
    else:
        name, *count = writer.take(2) if "arrive" in words else writer.take(1, 2)
        value = 0
    if isinstance(name, int) and not 0 <= name < BARRIERS:
        raise writer.expected(f"a barrier from 0 to {BARRIERS - 1}")
    threads = count[0] if count else 0
    operands = [writer.source(name), writer.source(threads), writer.source(value, 1)]
    is_aligned, waits = writer.name == "bar" or "aligned" in words, "arrive" not in words
    return writer.add(Barrier(site, results, operands, is_aligned, waits, combine))


def mbarrier(writer: Writer) -> None:
    site, words = writer.site, writer.words
    action = words[0] if words else ""
    if action == "pending_count":
        result = writer.destination(writer.take(2)[0]).number
        writer.compute(same, [writer.code.constant(writer.unknown())], result)
        return
    orders = ("relaxed", "acquire", "release")
    writer.allow({action, "expect_tx", "noComplete", "parity", *orders, *SCOPES[:2]})
    common = "M", "R", "GEN", writer.word(SCOPES, "cta").upper()
    is_relaxed = "relaxed" in words

    operands = writer.take(1, 4)
    has_result = action in ("test_wait", "try_wait", "arrive", "arrive_drop")
    results = [writer.destination(operands[0]).number] if has_result else []
    target, *rest = writer.take(2, 4)[1:] if has_result else operands
    if not rest and action not in ("inval", "arrive", "arrive_drop"):
        raise writer.expected("an operand after the address")
    at, offset, space = address(writer, target)
    place = space, offset, mbarriers.SIZE
    # A count, a number of bytes or a phase. Only an arrival may leave it out.
    first = writer.source(rest[0] if rest else 1, 64)
    if action in ("init", "inval"):
        registers = [at, first] if action == "init" else [at]
        writer.add(mbarriers.Init(site, (), registers, *place, tags("M", "W", "GEN", "WEAK")))
    elif action in ("test_wait", "try_wait"):
        own = tags(*common, "WAIT", "RLX" if is_relaxed else "ACQ")
        writer.add(mbarriers.TryWait(site, results, [at, first], *place, own, "parity" in words))
    elif action in ("arrive", "arrive_drop", "expect_tx", "complete_tx"):
        own = tags(*common, "ARRIVAL", "REL" if has_result and not is_relaxed else "RLX")
        has_bytes = "expect_tx" in words or action == "complete_tx"
        counts = [writer.source(int(has_result)), first] if has_bytes else [first, writer.source(0)]
        arrival = mbarriers.Arrive(
            site, results, [at, *counts], *place, own,
            bytes_sign=-1 if action == "complete_tx" else 1,
            drops=action == "arrive_drop",
            may_complete="noComplete" not in words,
        )  # fmt: skip
        writer.add(arrival)
    else:
        raise writer.refusal()


def _shuffled(mode: str, lanes: Lanes) -> Sequence[Datum]:
    """Return the value, and whether its lane is in range, as the ISA's description of shfl does."""
    own, step, limits = lanes.own, lanes.operands[0] & 31, lanes.operands[1]
    segment = limits >> 8 & 31
    first = own & segment
    last = first | (limits & 31 & ~segment)
    others = {"up": own - step, "down": own + step, "bfly": own ^ step}
    lane = others.get(mode, first | (step & ~segment))
    is_inside = lane >= last if mode == "up" else lane <= last
    return lanes.meeting.data.get(lane if is_inside else own, _ABSENT), int(is_inside)


def _ballot(lanes: Lanes, holds: Callable[[Datum], Datum]) -> Datum:
    bits = (apply(operator.lshift, [holds(x), lane]) for lane, x in lanes.meeting.data.items())
    return reduce(lambda a, b: apply(operator.or_, [a, b]), bits)


def _voted(mode: str, lanes: Lanes) -> Sequence[Datum]:
    if mode == "ballot":
        return [lanes.meeting.once(mode, lambda: _ballot(lanes, lambda x: x))]
    every, some = lanes.meeting.fold(LOGIC["and"]), lanes.meeting.fold(LOGIC["or"])
    return [{"all": every, "any": some}.get(mode, apply(equal, [every, some]))]


def _matched(mode: str, lanes: Lanes) -> Sequence[Datum]:
    alike = _ballot(lanes, lambda x: apply(equal, [x, lanes.meeting.data[lanes.own]]))
    if mode == "any":
        return [alike]
    agree = apply(equal, [alike, sum(1 << lane for lane in lanes.meeting.data)])
    return apply(operator.mul, [alike, agree]), agree


def _elected(lanes: Lanes) -> Sequence[Datum]:
    """The ISA promises only that a mask always gets the same leader."""
    leader = min(lanes.meeting.data)
    return leader, int(leader == lanes.own)


def exchange(writer: Writer) -> None:
    if "sync" not in writer.words:
        raise writer.refusal(f"{writer.name} without .sync, which needs a warp in lock step")
    outcome: Callable[[Lanes], Sequence[Datum]]
    result, *given, mask = writer.take({"shfl": 5, "elect": 2}.get(writer.name, 3))
    value, *others = given or [0]
    bits = {"vote": 1, "elect": 32}.get(writer.name) or writer.type().bits
    if writer.name == "elect":
        outcome = _elected
    elif writer.name == "redux":
        mode, unknown = writer.word(("add", "min", "max", "and", "or", "xor")), writer.unknown()
        is_known = mode and writer.types != ["f32"]
        combine = integers.binary(mode, writer.type()) if is_known else lambda *_: unknown
        outcome = lambda lanes: [lanes.meeting.fold(combine)]  # noqa: E731
    else:
        function, modes = _MODES[writer.name]
        if not (mode := writer.word(modes)):
            raise writer.expected(f"one of .{', .'.join(modes)}")
        outcome = partial(function, mode)
    operands = [writer.source(mask), writer.source(value, bits), *map(writer.source, others)]
    kind = frozenset(writer.opcode.split("."))
    writer.add(Exchange(writer.site, writer.destinations(result), operands, kind, outcome))


_MODES = {
    "shfl": (_shuffled, ("up", "down", "bfly", "idx")),
    "vote": (_voted, ("all", "any", "uni", "ballot")),
    "match": (_matched, ("any", "all")),
}


def active_mask(writer: Writer) -> None:
    result = writer.destination(writer.take(1)[0])
    writer.add(ActiveLanes(writer.site, [result.number], ()))


INSTRUCTIONS: dict[str, Callable[[Writer], None]] = {
    "bar": barrier, "barrier": barrier, "mbarrier": mbarrier, "activemask": active_mask,
    **dict.fromkeys(("elect", "redux", *_MODES), exchange),
}  # fmt: skip
