"""Virtual memory: walks, hardware updates of descriptors, and TLBI.

No TLB is kept. Every access reads its descriptor, and the model says how stale that may be.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from relmodel.base.errors import InputError
from relmodel.base.memos import memo
from relmodel.formats.cpu.aarch64.operands import register
from relmodel.formats.cpu.aarch64.system import faults
from relmodel.formats.cpu.aarch64.system.checks import Check, controlled, from_address
from relmodel.formats.cpu.aarch64.system.descriptors import (
    Descriptor,
    Fields,
    descriptor,
    entry_of,
    marks_of,
    page_text,
)
from relmodel.formats.cpu.aarch64.system.modes import Mode, Updates
from relmodel.formats.litmus.operands import exactly
from relmodel.formats.litmus.registers import depending_on
from relmodel.program.expressions import Address, Expr, Marks, Reg, Value, call, compute, op
from relmodel.program.instructions import (
    Assume,
    Either,
    Emit,
    If,
    Instruction,
    Link,
    Operation,
    Refuse,
    Settle,
    load,
    rewritten,
    store,
)

#: The virtual address without its tag.
UNTAGGED = Reg("%untagged")
_BYTES, _PAGE_BITS = 8, 12
_STORED = Reg("%stored")
_TLBI = re.compile(
    r"(?:(ALL|VMALL|VMALLS12)|ASID|VAA?L?|IPAS2L?)E[0-3](IS)?(NXS)?|(VMALL)", re.IGNORECASE
)


@memo(1 << 12)
def _outcome(updates: Updates, writes: bool, dirties: bool, entry: Value, is_el0: Value) -> Value:
    """Return a kind of fault, a descriptor with no more than the access depends on, or else 0."""
    if not isinstance(entry, Descriptor):
        return 0
    fields = entry.fields
    if not fields.valid:
        return faults.TRANSLATION
    if not (fields.af or updates.access_flag):
        return faults.ACCESS_FLAG
    is_writable = fields.db or (fields.dbm and updates.dirty_state)
    if (writes and not is_writable) or (is_el0 and not fields.el0):
        return faults.PERMISSION
    if not fields.oa:
        return 0
    if _updated(dirties, entry):
        return entry
    return descriptor(Fields(fields.oa, attrs=fields.attrs if fields.is_tagged else ()))


def _updated(dirties: bool, entry: Value) -> Value:
    """Return what the hardware makes of a descriptor that it uses, or 0 if it leaves it alone."""
    if not isinstance(entry, Descriptor) or not entry.fields.valid:
        return 0
    new = descriptor(entry.fields._replace(af=1, db=entry.fields.db or int(dirties)))
    return 0 if new == entry else new


def _is_fault(outcome: Value) -> Value:
    return int(isinstance(outcome, Marks))


def _physical(outcome: Value, address: Value) -> Value:
    is_mapped = isinstance(outcome, Descriptor) and isinstance(address, Address)
    return Address(outcome.fields.oa, address.offset) if is_mapped else 0  # type: ignore[union-attr]


def _is_tagged(outcome: Value) -> Value:
    return int(isinstance(outcome, Descriptor) and outcome.fields.is_tagged)


class Walk(Check):
    """The read of an address's descriptor, and what comes of it."""

    @property
    def outcome(self) -> Reg:
        """A descriptor, or else the kind of the fault."""
        return Reg(f"%{self.name} outcome")

    @property
    def fails(self) -> Expr:
        return call(_is_fault, self.outcome)

    @property
    def physical(self) -> Expr:
        return call(_physical, self.outcome, UNTAGGED)

    @property
    def is_tagged(self) -> Expr:
        return call(_is_tagged, self.outcome)

    def operations(
        self, mode: Mode, writes: bool, dirties: bool, fault: tuple[Operation, ...]
    ) -> list[Operation]:
        """`dirties` says whether it makes a clean page dirty, if the hardware can."""
        start, update = _walk(self, mode, writes, dirties and mode.updates.dirty_state)
        return [*start, If(self.fails, fault, update)]


@memo(256)
def _walk(
    walk: Walk, mode: Mode, writes: bool, dirties: bool
) -> tuple[tuple[Operation, ...], tuple[Operation, ...]]:
    """Return the operations up to the branch, and those of the hardware update."""
    updates, entry = mode.updates, call(entry_of, UNTAGGED)
    tags = ["PTE", *["X", "AF"] * updates.access_flag, *["DB"] * updates.dirty_state]
    is_el0 = op("not", faults.HANDLING) if mode.is_el0 else 0
    start = (
        walk.read(from_address(entry), tags, _BYTES),
        Settle(
            walk.outcome.name, call(_outcome, walk.value, is_el0, bound=(updates, writes, dirties))
        ),
        If(walk.outcome, (), (Refuse("an access through what is not a descriptor with a page"),)),
        *walk.branch(),
    )
    if not updates.access_flag:
        return start, ()
    new, second = call(_updated, walk.outcome, bound=(dirties,)), Check(f"{walk.name} update")
    write = _update(mode, entry, new, ["DB"] * dirties)._replace(name="update")
    decision = controlled([walk], second.branch()[:1]), walk.feeds(f"{second.name} branch")
    return start, (If(new, (*decision, write, walk.feeds("update"), second.controls("update"))),)


def _update(mode: Mode, entry: Expr, new: Expr, tags: Iterable[str]) -> Emit:
    write = store(entry, new, _BYTES, ["NExp", "PTE", "X", "AF", *tags])
    return write._replace(marks=call(marks_of, new, bound=(mode.any_updates,)))


def _spurious_update(mode: Mode, entry: Expr, value: Expr) -> list[Operation]:
    """The hardware may set the access flag in a descriptor at any time after it is written."""
    if not mode.any_updates.access_flag:
        return []
    new, old = call(_updated, value, bound=(False,)), Reg("%spurious")
    read = load(old.name, entry, _BYTES, ["NExp", "PTE", "X", "AF", "SPURIOUS"])
    update = (
        read._replace(name="spurious read", is_spontaneous=True),
        Assume(op("==", old, value)),
        _update(mode, entry, new, ["SPURIOUS"])._replace(name="spurious", is_spontaneous=True),
        Link("iico_data", "spurious read", "spurious"),
    )
    return [If(new, (Either(((), update)),))]


@memo(256)
def initial_update(mode: Mode, entry: Address, value: Value) -> Instruction:
    return Instruction("", tuple(_spurious_update(mode, entry, value)))


@memo(4096)
def on_entries(
    mode: Mode, operations: tuple[Operation, ...], stores_anew: bool
) -> tuple[Operation, ...]:
    """Return an explicit access to a descriptor. A failed CAS does not store a value anew."""

    def marked(event: Operation) -> list[Operation]:
        if type(event) is not Emit or "M" not in event.tags:
            return [event]
        access = event._replace(tags=event.tags | {"PTE"})
        if event.value is None:
            return [access]
        value = depending_on(_STORED, event.value)
        write = access._replace(
            value=value, marks=call(marks_of, _STORED, bound=(mode.any_updates,))
        )
        place = Reg("%entry")
        later = _spurious_update(mode, place, _STORED) if stores_anew else []
        settled = [Settle(place.name, event.address or 0)] if later else []
        return [Settle(_STORED.name, event.value), write, *settled, *later]

    return rewritten(operations, marked)


def _page_number(value: Value) -> Value:
    if isinstance(value, Address):
        return f"TLB({value.name.partition(':')[0]})"
    return compute(">>", (value, _PAGE_BITS))


def page_shift(operands: list[str]) -> list[Operation] | None:
    """Return LSR by 12, which makes TLBI's operand of an address, or None for any other shift."""
    if operands[2:] not in (["#12"], ["12"], ["#0xc"], ["#0xC"]):
        return None
    target = register(operands[0])
    return [target.set(call(_page_number, register(operands[1], target.bits).value))]


def entry_key(variable: str) -> tuple[str, str]:
    """Return the key that a descriptor's initial write shares with each TLBI that names it."""
    return "same-entry", str(_page_number(Address(variable)))


def invalidate(operands: list[str]) -> list[Operation]:
    if not operands or not (match := _TLBI.fullmatch(operands[0])):
        raise InputError("expected an operation such as VAAE1IS or VMALLE1IS")
    everything = match[1] or match[4]
    tags = {
        "TLBI": True,
        "TLBIALL": everything,
        "TLBIIS": match[2] or match[4],
        "TLBInXS": match[3],
    }
    event = Emit(frozenset(filter(tags.get, tags)))
    if everything and len(operands) == 1:
        return [event]
    page = register(exactly(2, operands)[1], 64).value
    if everything:
        return [event._replace(operand=page)]
    # An operand that cannot be computed must be an error, and not a TLBI that covers nothing.
    named = Reg("%page")
    is_defined = Settle(named.name, page), Assume(op("==", named, named))
    return [*is_defined, event._replace(operand=page, keys=(("same-entry", named),))]


def translation_result(page: Value) -> Value:
    """Return what AT leaves in PAR_EL1: a page, or that there was a fault."""
    fields = f"oa:{page_text(page.name)}" if isinstance(page, Address) else "f:1"
    return f"(parel1_t:({fields}))"
