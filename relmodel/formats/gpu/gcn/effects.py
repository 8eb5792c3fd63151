"""What each GCN instruction does to registers, counters and the flow of control."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from relmodel.base.errors import InputError, RelmodelError, UnsupportedError
from relmodel.base.memos import memo
from relmodel.base.tokens import integer
from relmodel.formats.gpu.gcn import counters
from relmodel.formats.gpu.gcn.assembly import Listing, Statement, registers
from relmodel.formats.gpu.gcn.counters import Counter, Outstanding, Pending, Request
from relmodel.formats.gpu.gcn.targets import Target


class Flat(Enum):
    """Where a flat_ instruction's address may lead."""

    ANY = auto()
    GLOBAL = auto()
    LDS = auto()


class Assumptions(NamedTuple):
    """What an instruction does not say about itself."""

    flat: Flat = Flat.ANY
    #: The coordinates of an image. None takes every address register that is named as read.
    image_dim: int | None = None


class Effects(NamedTuple):
    reads: frozenset[str] = frozenset()
    writes: frozenset[str] = frozenset()
    requests: tuple[Request, ...] = ()
    waits: Mapping[Counter, int] | None = None
    branches: bool = False
    continues: bool = True
    #: "v" or "s" if it reaches registers of that bank by an index that is not in the text.
    indexes: str | None = None
    #: Whether it returns to a caller, which may then use any register.
    returns: bool = False


_SCALAR_ALU = re.compile(
    r"s_(c?movk?|addc?|addk|subb?|min|max|cselect|n?and|x?n?or|andn[12]|orn[12]|lshl|lshr|ashr|bfm"
    r"|bfe|mulk?|mul_hi|abs|absdiff|not|wqm|brev|bcnt[01]|ff[01]|flbit|sext|bitset[01]|getpc|getreg"
    r"|quadmask|bitreplicate|lshl[1-4]_add|pack_[lh]{2}|movrel[sd])"
    r"(_saveexec|_wrexec)?(_[biu](8|16|32|64))+"
)
_SCALAR_READER = re.compile(
    r"s_(cmpk?_(eq|lg|[gl][te])_[iu](32|64)|bitcmp[01]_b(32|64)|setreg(_imm32)?_b32|nop|sleep"
    r"|barrier|setprio|setkill|sethalt|wakeup|(inc|dec)perflevel|ttracedata|icache_inv"
    r"|set_gpr_idx_(on|off|idx|mode))"
)
_BRANCH = re.compile(r"s_(branch|cbranch_(scc[01]|vccn?z|execn?z|cdbg\w+))")
_ATOMIC = r"atomic_(f?cmpswap|swap|add|sub|[suf]min|[suf]max|and|or|xor|inc|dec)(_x2)?"
_SIZE = r"(dword(x[234])?|[us]?(byte|short)(_d16(_hi)?)?|format_(d16_(hi_)?)?x(y(zw?)?)?)"
_SCALAR_MEMORY = re.compile(
    rf"s_(buffer_|scratch_)?((load|store)_dword(x2|x4|x8|x16)?|{_ATOMIC})"
    r"|s_mem(real)?time|s_dcache_((inv|wb)(_vol)?|discard(_x2)?)|s_atc_probe(_buffer)?"
)
_FLOAT_ATOMIC = r"(buffer|global)_atomic_(add_f32|pk_add_f16)"
_VECTOR_MEMORY = re.compile(
    rf"(t?buffer|flat|global|scratch)_((load|store)_{_SIZE}|{_ATOMIC})|{_FLOAT_ATOMIC}"
)
_ONLY_GFX908 = re.compile(rf"v_(mfma|accvgpr)_\w+|{_FLOAT_ATOMIC}")
#: Before gfx810, each 16-bit component of a result has a register to itself.
_UNPACKED_D16 = frozenset({"gfx801", "gfx802", "gfx803", "gfx805"})
_IMAGE = re.compile(
    rf"image_((load|store)(_mip)?(_pck(_sgn)?)?|get_resinfo|{_ATOMIC}"
    r"|(sample|gather4h?|get_lod)(_(c|d|cd|l|b|lz|cl|o))*)"
)
_DATA_SHARE = re.compile(
    r"ds_(read2?(st64)?|write2?(st64)?|wrxchg2?(st64)?|add|r?sub|inc|dec|min|max|and|x?or|mskor"
    r"|cmpst|wrap|condxchg32|swizzle|b?permute)(_rtn|_src2|_addtid)?_[biuf][0-9]+(_d16(_hi)?)?"
    r"|ds_(append|consume|ordered_count|gws_\w+)"
)
_DATA_SHARE_RESULT = re.compile(r"read|_rtn|swizzle|permute|append|consume|ordered_count")
INVALIDATIONS = ("buffer_wbinvl1", "buffer_wbinvl1_vol")
_FIRST_GENERATION = {"flat_": 7, "buffer_wbinvl1_vol": 7, "global_": 9, "scratch_": 9}
_LATER_MODIFIERS = ("dlc", "scc", "sc0", "sc1", "nt")
_VCC = frozenset(registers("vcc"))


def _named(operands: Iterable[str]) -> frozenset[str]:
    return frozenset(name for operand in operands for name in registers(operand))


def _vector(names: Iterable[str]) -> frozenset[str]:
    return frozenset(name for name in names if name[1].isdigit() and name[0] == "v")


@memo(1 << 14)
def effects(statement: Statement, target: Target, assumed: Assumptions) -> Effects:
    name, operands, generation = statement.mnemonic, statement.operands, target.generation
    if _ONLY_GFX908.fullmatch(name) and "gfx908" not in target.processors:
        raise InputError(f"{target.name} has no {name}")
    for prefix, first in _FIRST_GENERATION.items():
        if name.startswith(prefix) and generation < first:
            raise InputError(f"gfx{generation} has no {name}")
    if modifier := next(filter(statement.has, _LATER_MODIFIERS), None):
        raise UnsupportedError(f"the modifier {modifier}, which gfx6 to gfx9 do not have")
    if name == "s_waitcnt":
        return Effects(waits=counters.wait_counts(operands, generation))
    if name in (*INVALIDATIONS, "buffer_wbinvl1_sc"):
        return Effects()  # LLVM does not count on these to advance vmcnt.
    if name.startswith("v_") or _SCALAR_ALU.fullmatch(name) or _SCALAR_READER.fullmatch(name):
        return _arithmetic(statement)
    if name in ("s_sendmsg", "s_sendmsghalt"):
        return Effects(requests=(Request(Counter.LGKM, "message"),))
    if _SCALAR_MEMORY.fullmatch(name):
        result = _result(statement, "load" in name or "time" in name)
        sources = operands[1:] if result and "atomic" not in name else operands
        return Effects(_named(sources), result, (Request(Counter.LGKM, None, result),))
    if _VECTOR_MEMORY.fullmatch(name) or _IMAGE.fullmatch(name):
        return _vector_memory(statement, target, assumed)
    if _DATA_SHARE.fullmatch(name):
        return _data_share(statement)
    if name == "exp" and operands:
        data, place = _named(operands[1:]), operands[0].lower()
        queue = next((x for x in ("pos", "param") if place.startswith(x)), "colour")
        return Effects(data, requests=(Request(Counter.EXP, queue, data),))
    return _control(statement)


def _control(statement: Statement) -> Effects:
    name, operands = statement.mnemonic, statement.operands
    if _BRANCH.fullmatch(name):
        if len(operands) != 1:
            raise InputError("expected a label")
        reads = _VCC if "vcc" in name else frozenset()
        return Effects(reads, branches=True, continues=name != "s_branch")
    if name.startswith("s_endpgm"):
        return Effects(continues=False)
    if name == "s_trap":
        return Effects()
    if name == "s_setpc_b64" and _named(operands) == {"s30", "s31"}:
        return Effects(_named(operands), continues=False, returns=True)
    if name in ("s_setpc_b64", "s_swappc_b64", "s_call_b64"):
        raise UnsupportedError("a call or a computed jump, which may touch memory or a counter")
    raise UnsupportedError(
        f"unknown instruction '{name[:40]}', which may touch memory or a counter"
    )


def _arithmetic(statement: Statement) -> Effects:
    """No v_ instruction touches a counter, so they need not be listed."""
    name, operands = statement.mnemonic, statement.operands
    written = 2 if name.startswith("v_swap") else 1
    if _SCALAR_READER.fullmatch(name):
        written = 0
    reads, writes = _named(operands[written:]), _named(operands[:written])
    # The short encodings may leave vcc unsaid.
    if name.startswith("v_cmp") and len(operands) == 2:
        reads, writes = reads | writes, _VCC
    elif name.startswith("v_div_fmas") or (name.startswith("v_cndmask") and len(operands) == 3):
        reads |= _VCC
    if name == "s_set_gpr_idx_on":
        return Effects(reads, writes, indexes="v")
    return Effects(reads, writes, indexes=name[0] if "movrel" in name else None)


def _result(statement: Statement, loads: bool) -> frozenset[str]:
    """Return the registers that an access fills. On an atomic, glc asks for the old value."""
    name = statement.mnemonic
    if not loads and not ("atomic" in name and statement.has("glc")):
        return frozenset()
    names = registers(statement.operands[0]) if statement.operands else ()
    if not names:
        raise InputError("expected a register for the result")
    if "cmpswap" in name and not name.startswith(("flat", "global")):
        names = names[: max(1, len(names) // 2)]
    return frozenset(names)


def _status_register(statement: Statement, target: Target) -> str:
    """Return the register after a load's data, which tfe and lwe fill. Listings may omit it."""
    name, named = statement.mnemonic, registers(statement.operands[0])
    if "atomic" in name:
        raise UnsupportedError("tfe or lwe on an atomic, for which LLVM documents no result")
    if not _vector(named[:1]):
        raise InputError("expected a vector register for the result")
    if "gather4" in name:
        components = 4
    elif name.startswith("image"):
        if (mask := integer(statement.modifier("dmask") or "1")) is None:
            raise InputError("expected a number for dmask")
        components = max(1, mask.bit_count())
    elif "format" in name:
        components = len(name.rpartition("_")[2])
    else:
        components = int(name.partition("dwordx")[2] or 1)
    # A range that is too short for the components shows that they are packed.
    packed = target.processors.isdisjoint(_UNPACKED_D16) or len(named) < components
    if packed and ("d16" in name or statement.has("d16")):
        components = (components + 1) // 2
    return f"v{int(named[0][1:]) + components}"


def _vector_memory(statement: Statement, target: Target, assumed: Assumptions) -> Effects:
    name, operands = statement.mnemonic, statement.operands
    if statement.has("lds"):
        raise UnsupportedError("a load straight into LDS")
    if len(operands) < 2:
        raise InputError("expected an address and a register")
    family, atomic = name.partition("_")[0], "atomic" in name
    result = _result(statement, not atomic and "store" not in name)
    if result and (statement.has("tfe") or statement.has("lwe")):
        result |= {_status_register(statement, target)}
    # A buffer or image atomic returns its result in the register of its data.
    separate = result and (not atomic or family in ("flat", "global"))
    reads = _named(operands[1:] if separate else operands)
    if family == "image" and assumed.image_dim:
        address = registers(operands[1])[: _image_address_size(statement, assumed.image_dim)]
        reads = _named(operands[2:] if separate else (operands[0], *operands[2:])).union(address)
    if family == "flat" and assumed.flat is not Flat.GLOBAL:
        used = [Counter.LGKM] if assumed.flat is Flat.LDS else [Counter.VM, Counter.LGKM]
        return Effects(reads, result, tuple(Request(x, None, result) for x in used))
    kind = "sampler" if re.match("image_(sample|gather|get_lod)", name) else "plain"
    requests = [Request(Counter.VM, "vector", result, kind)]
    if target.generation == 6 and not separate:
        requests.append(Request(Counter.EXP, "store", _named(operands[:1])))
    return Effects(reads, result, tuple(requests))


def _image_address_size(statement: Statement, dimensions: int) -> int:
    parts = statement.mnemonic.split("_")
    if "resinfo" in parts:
        return 1
    extras = sum(part in ("o", "b", "c", "l", "cl", "mip") for part in parts)
    gradients = 2 * dimensions if "d" in parts or "cd" in parts else 0
    return dimensions + statement.has("da") + extras + gradients


def _data_share(statement: Statement) -> Effects:
    name = statement.mnemonic
    result = _result(statement, bool(_DATA_SHARE_RESULT.search(name)))
    reads = _named(statement.operands[bool(result) :])
    if not statement.has("gds") and not name.startswith(("ds_gws", "ds_ordered")):
        return Effects(reads, result, (Request(Counter.LGKM, "lds", result),))
    requests = Request(Counter.LGKM, "gds", result), Request(Counter.EXP, "gds", _vector(reads))
    return Effects(reads, result, requests)


def effects_at(listing: Listing, index: int, assumed: Assumptions) -> Effects:
    try:
        return effects(listing.statements[index], listing.target, assumed)
    except RelmodelError as error:
        raise error.at(listing.position(index)) from None


def successors(listing: Listing, index: int, done: Effects) -> list[int]:
    following = [index + 1] if done.continues else []
    return [*following, listing.destination(index)] if done.branches else following


def advance(
    before: Outstanding, done: Effects, statement: int, instance: int, generation: int
) -> Outstanding:
    """Return what may be outstanding after an instruction."""
    if done.waits:
        return counters.wait(before, done.waits)
    for request in done.requests:
        before = counters.issue(before, statement, instance, request, generation)
    return before


def conflict(pending: Pending, done: Effects) -> frozenset[str]:
    """Return the registers that an instruction may not touch until a request is complete."""
    request = pending.request
    if request.counter is Counter.EXP:
        return request.registers & done.writes
    if done.returns:
        return request.registers
    if request.kind and done.requests and done.requests[0].kind == request.kind:
        return request.registers & done.reads
    return request.registers & (done.reads | done.writes)
