"""Putting an access after its translation and its tag check."""

from __future__ import annotations

from typing import NamedTuple, TypeGuard

from relmodel.base.memos import memo
from relmodel.formats.cpu.aarch64.integer import DECISION
from relmodel.formats.cpu.aarch64.memory import IMPOSSIBLE
from relmodel.formats.cpu.aarch64.operands import ADDRESS
from relmodel.formats.cpu.aarch64.system import faults, fetch, tags
from relmodel.formats.cpu.aarch64.system.checks import (
    VIRTUAL,
    Check,
    controlled,
    from_address,
    linked,
)
from relmodel.formats.cpu.aarch64.system.code_values import is_code
from relmodel.formats.cpu.aarch64.system.descriptors import is_entry
from relmodel.formats.cpu.aarch64.system.modes import Mode
from relmodel.formats.cpu.aarch64.system.translation import UNTAGGED, Walk, on_entries
from relmodel.formats.cpu.reservations import RESERVATION
from relmodel.formats.litmus.registers import depending_on
from relmodel.program.expressions import Expr, Reg, call, subexpressions
from relmodel.program.instructions import (
    Assign,
    Either,
    Emit,
    If,
    Operation,
    Refuse,
    Settle,
    flattened,
    rewritten,
)

WALK, _TAG_WALK = Walk("walk"), Walk("tag walk")
#: A fault keeps these tags of its access.
_KEPT = frozenset({"A", "Q", "L", "EX"})


class Access(NamedTuple):
    """What an instruction does once it has computed ADDRESS."""

    body: tuple[Operation, ...]
    writes: bool
    is_checked: bool = True
    #: Whether it makes a clean page dirty.
    dirties: bool = True
    #: Whether it writes anything but what it has just read.
    stores_anew: bool = True

    @property
    def direction(self) -> str:
        return "W" if self.writes else "R"

    @property
    def fault_tags(self) -> frozenset[str]:
        first = next((x.tags for x in flattened(self.body) if type(x) is Emit), frozenset())
        return first & _KEPT | {"FAULT-WR" if self.writes else "FAULT-RD"}


def settling(compute: Operation, mode: Mode) -> list[Operation]:
    """Compute an address, and find out which it is."""
    bare = call(tags.untagged, VIRTUAL) if mode.checked else VIRTUAL
    return [compute, Settle(VIRTUAL.name, ADDRESS), Settle(UNTAGGED.name, bare)]


@memo(4096)
def _going_to(place: Expr, body: tuple[Operation, ...]) -> tuple[Operation, ...]:
    """Make the accesses go elsewhere. A base register is still updated from the virtual address."""
    whole = Reg("%whole address")

    def kept_virtual(x: Operation) -> list[Operation]:
        if type(x) is not Assign or x.register[0] == "%" or x.register == RESERVATION.name:
            return [x]
        if ADDRESS not in subexpressions(x.value):
            return [x]
        return [Assign(ADDRESS.name, whole), x, Assign(ADDRESS.name, from_address(place))]

    moved = Assign(whole.name, ADDRESS), Assign(ADDRESS.name, from_address(place))
    return (*moved, *rewritten(body, kept_virtual))


@memo(4096)
def _physical(body: tuple[Operation, ...]) -> tuple[Operation, ...]:
    def tagged(x: Operation) -> list[Operation]:
        if type(x) is Emit and "M" in x.tags and "T" not in x.tags:
            return [x._replace(tags=x.tags | {"PA"})]
        return [x]

    return rewritten(body, tagged)


def _not_storing(x: Operation) -> list[Operation]:
    is_store = type(x) is Emit and "W" in x.tags
    return [
        Refuse("a store to code without instruction fetch (-variant ifetch)") if is_store else x
    ]


@memo(4096)
def _outcomes(body: tuple[Operation, ...], mode: Mode) -> list[Access]:
    """Each outcome of a CAS is checked on its own, so that a fault counts once for each."""
    operations = flattened(body)
    access = Access(body, writes=any(type(x) is Emit and "W" in x.tags for x in operations))
    if not any(map(_is_comparison, operations)):
        return [access]
    *inputs, either = body
    assert type(either) is Either
    kept, written, lone = either.ways
    success = access._replace(body=(*inputs, Either((kept, _only(written, succeeds=True)))))
    failures = [
        access._replace(body=(*inputs, *_only(written, succeeds=False)), stores_anew=False),
        access._replace(body=(*inputs, *lone), dirties=False),
    ]
    # The architecture leaves open whether one that fails dirties its page, or is checked.
    if mode.translates and mode.updates.dirty_state:
        failures.append(failures[-1]._replace(dirties=True))
    if mode.checked == "W":
        failures += [x._replace(is_checked=False) for x in failures]
    return [success, *failures]


def _is_comparison(operation: Operation) -> TypeGuard[If]:
    return type(operation) is If and operation.tags == DECISION


def _only(way: tuple[Operation, ...], succeeds: bool) -> tuple[Operation, ...]:
    """Rule out one result of a CAS's comparison."""

    def decided(x: Operation) -> list[Operation]:
        if not _is_comparison(x):
            return [x]
        return [x._replace(otherwise=IMPOSSIBLE) if succeeds else x._replace(then=IMPOSSIBLE)]

    return rewritten(way, decided)


@memo(4096)
def _after_walk(body: tuple[Operation, ...]) -> tuple[Operation, ...]:
    return linked(_going_to(WALK.physical, body), [WALK], [WALK])


class Accesses(NamedTuple):
    """The accesses of one instruction."""

    mode: Mode
    site: faults.Site
    #: Whether the test has labels as values, so that an address may be that of code.
    reaches_code: bool

    def lower(self, operations: tuple[Operation, ...]) -> list[Operation]:
        """Return an instruction of user level, whose first operation computes ADDRESS."""
        ways = tuple(map(self.checked, _outcomes(operations[1:], self.mode)))
        return [*settling(operations[0], self.mode), *([Either(ways)] if ways[1:] else ways[0])]

    def checked(self, access: Access) -> tuple[Operation, ...]:
        """Return all that an access does once its address is settled."""
        mode = self.mode
        if access.direction not in mode.checked:
            access = access._replace(is_checked=False)
        operations = self._translated(access) if mode.translates else self._untranslated(access)
        if not self.reaches_code:
            return operations
        if mode.translates or mode.checked:
            on_code: tuple[Operation, ...] = (Refuse("an access to code with vmsa or memtag"),)
        elif mode.fetches:
            on_code = fetch.on_code(access.body)
        else:
            on_code = rewritten(access.body, _not_storing)
        return (If(call(is_code, VIRTUAL), on_code, operations),)

    def _raising(self, access: Access, kind: Expr, *checks: Check) -> tuple[Operation, ...]:
        return (controlled(checks, self.site.raising(kind, access.fault_tags, VIRTUAL)),)

    def _untranslated(self, access: Access) -> tuple[Operation, ...]:
        body = _going_to(UNTAGGED, access.body) if self.mode.checked else access.body
        if not access.is_checked:
            return body
        check = tags.CHECK
        start = check.read(from_address(call(tags.tag_location, UNTAGGED)), ["T"]), *check.branch()
        if access.direction in self.mode.asynchronous:
            noted = (Assign("TFSR_ELx", 1), *self.site.noting(faults.TAG_CHECK, access.fault_tags))
            return (*start, If(tags.differs(VIRTUAL), (controlled([check], noted),)), *body)
        fault = self._raising(access, faults.TAG_CHECK, check)
        return (*start, If(tags.differs(VIRTUAL), fault), *linked(body, [], [check]))

    def _translated(self, access: Access) -> tuple[Operation, ...]:
        mode, fault = self.mode, self._raising(access, WALK.outcome, WALK)
        walk = WALK.operations(mode, access.writes, access.writes and access.dirties, fault)
        body = _after_walk(_physical(access.body))
        entries = on_entries(mode, access.body, access.stores_anew)
        if mode.translates_tables:
            entries = (*walk, *_after_walk(entries))
        elif mode.is_el0:
            refused = self.site.raising(faults.TABLE_FROM_EL0, access.fault_tags, VIRTUAL)
            entries = (If(depending_on(1, ADDRESS), refused, tags=DECISION),)
        if access.is_checked:
            body = (If(WALK.is_tagged, self._tag_checked(access, body), body),)
        return (If(call(is_entry, VIRTUAL), entries, (*walk, *body)),)

    def _tag_checked(self, access: Access, body: tuple[Operation, ...]) -> tuple[Operation, ...]:
        """The tag's address has a walk of its own, which may find the page no longer tagged."""
        check, walk = tags.CHECK, _TAG_WALK
        read = check.read(call(tags.tag_location, walk.physical), ["T"])
        checking = (
            *linked([read], [walk], [walk]),
            *check.branch(),
            If(tags.differs(VIRTUAL), self._raising(access, faults.TAG_CHECK, WALK, check)),
            *linked(body, [], [check]),
        )
        fault = self._raising(access, walk.outcome, WALK, walk)
        unchecked = linked(body, [], [walk])
        return (
            *walk.operations(self.mode, False, False, fault),
            If(walk.is_tagged, checking, unchecked),
        )
