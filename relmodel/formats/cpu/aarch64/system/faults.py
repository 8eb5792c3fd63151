"""Taking faults, and matching them with the atoms `fault(...)` of a condition."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from relmodel.base.errors import InputError, UnsupportedError, suggestion
from relmodel.base.memos import memo
from relmodel.formats.cpu.aarch64.operands import immediate, register
from relmodel.formats.cpu.aarch64.system.descriptors import read_entry
from relmodel.formats.cpu.aarch64.system.modes import Handling
from relmodel.formats.litmus.operands import exactly
from relmodel.program.expressions import Address, Expr, Marks, Reg, Value, call, marks
from relmodel.program.instructions import (
    Assign,
    Emit,
    Halt,
    If,
    Jump,
    Operation,
    Refuse,
)
from relmodel.program.litmus import FAULT

#: Kinds of fault. Each is shown as its text.
TRANSLATION, ACCESS_FLAG, PERMISSION = (
    marks(f"D-MMU:{name}", ("MMU", name)) for name in ("Translation", "AccessFlag", "Permission")
)
TABLE_FROM_EL0 = marks(f"{PERMISSION},EL0", PERMISSION.tags)
TAG_CHECK = marks("TagCheck", ["TagCheck"])
UNDEFINED = marks("UndefinedInstruction", ["UndefinedInstruction"])
_CALL = marks("SupervisorCall", ["SVC"])

ELR = Reg("ELR_EL1")
SYSTEM_REGISTERS = {
    name.upper(): name
    for name in (ELR.name, "ESR_EL1", "PAR_EL1", "TFSR_ELx", "TPIDR_EL0", "TPIDR_EL1")
}
#: Whether the thread is in its handler, or has tried an instruction again.
HANDLING = Reg("%handling")
#: The label of a thread's handler. No label in a test has a space.
HANDLER = "the handler"

_KINDS = [
    *(f"{x}MMU:{y}" for x in ("", "D-", "I-") for y in ("Translation", "AccessFlag", "Permission")),
    TAG_CHECK,
    UNDEFINED,
    _CALL,
]
_ATOM = re.compile(r"P?([0-9]{1,6})(?::([\w.]+))?(?:,([^,]+))?(?:,([^,]+))?")
#: The syndrome of SVC without its operand: the exception class, and a 32-bit instruction.
_CALL_SYNDROME = 0b0101011 << 25


class Atom(NamedTuple):
    """What a condition asks of a fault. An empty part matches anything."""

    thread: int
    label: str
    variable: str
    kind: str

    def __str__(self) -> str:
        return _described(self.thread, self.label, self.variable, self.kind)


def _described(thread: int, label: str, *rest: str) -> str:
    return ",".join([f"P{thread}:{label}" if label else f"P{thread}", *filter(None, rest)])


@memo(1 << 12)
def read_atom(text: str) -> Atom:
    if not (match := _ATOM.fullmatch(text)):
        raise InputError("expected a fault such as fault(P0), or fault(P0:L0,x,MMU:Translation)")
    variable, kind = match[3] or "", match[4] or ""
    if not kind and (variable in _KINDS or ":" in variable):
        variable, kind = "", variable
    if kind.startswith(("PacCheck", "GCS")):
        raise UnsupportedError(f"pointer authentication and guarded control stacks ({kind})")
    if kind and kind not in _KINDS:
        raise InputError(f"unknown kind of fault '{kind[:40]}'{suggestion(kind, _KINDS)}")
    return Atom(int(match[1]), match[2] or "", str(read_entry(variable) or variable), kind)


def _matches(atom: Atom, address: Value, kind: str) -> bool:
    variable = address.name.partition(":")[0] if isinstance(address, Address) else None
    spellings = ("", kind, kind.removeprefix("D-"))
    return atom.variable in ("", variable) and atom.kind in spellings


def _listed(
    atom: Atom, atoms: tuple[Atom, ...], label: str, before: Value, address: Value, fault: Value
) -> Value:
    """Add a fault to those that match an atom. Its kind is spelt as the first atom does."""
    kind, _, remark = str(fault).partition(",")
    if not _matches(atom, address, kind):
        return before
    kind = next((x.kind for x in atoms if x.kind and _matches(x, address, kind)), kind)
    shown = str(address) if isinstance(address, Address) else ""
    text = f"{FAULT}{_described(atom.thread, label, shown, kind, remark)})"
    return " ".join(sorted({*str(before or "").split(), text}))


class Site(NamedTuple):
    """Where an instruction stands, as far as its faults need to know."""

    #: Its address and the next one, as values and as labels to jump to.
    address: Value
    next_address: Value
    label: str
    next_label: str
    #: The labels that the test gives it.
    names: tuple[str, ...]
    #: The atoms about its thread, in order.
    atoms: tuple[Atom, ...]
    #: None if its thread has a handler.
    handling: Handling | None

    def raising(
        self, kind: Expr, tags: Iterable[str] = ("FAULT-RD",), address: Expr = 0
    ) -> tuple[Operation, ...]:
        """Return operations that take an exception, and so leave the instruction."""
        return _raising(self, kind, frozenset(tags), address)

    def noting(self, kind: Marks, tags: Iterable[str]) -> tuple[Operation, ...]:
        """Return an asynchronous fault, which has no address or label and stops nothing."""
        event = Emit(frozenset({"FAULT", *tags}), marks=kind)
        return (event, *_listing(self._replace(names=()), kind, 0))


def _listing(site: Site, kind: Expr, address: Expr) -> list[Assign]:
    atoms = tuple(x for x in site.atoms if x.label in ("", *site.names))
    label = f"{{{','.join(site.names)}}}" if site.names[1:] else "".join(site.names)
    registers = {atom: Reg(f"%{FAULT}{atom})") for atom in atoms}
    return [
        Assign(x.name, call(_listed, x, address, kind, bound=(atom, atoms, label)))
        for atom, x in registers.items()
    ]


@memo(1 << 12)
def _raising(site: Site, kind: Expr, tags: frozenset[str], address: Expr) -> tuple[Operation, ...]:
    event = Emit(tags | {"FAULT", "EXC-ENTRY"}, marks=kind)
    link = Assign(ELR.name, site.next_address if kind == _CALL else site.address)
    return (event, link, *_listing(site, kind, address), *_going_on(site, kind == _CALL))


def _going_on(site: Site, is_call: bool) -> list[Operation]:
    start = Assign(HANDLING.name, 1)
    if site.handling is None:
        return [If(HANDLING, (Refuse("a fault inside a fault handler"),)), start, Jump(HANDLER)]
    if site.handling is Handling.STOP:
        return [Halt()]
    if site.handling is Handling.SKIP:
        return [Jump(site.next_label)]
    # As in herd7, there is no execution in which a thread faults again after it has tried anew.
    first = If(HANDLING, (Halt(is_void=True),))
    return [first, Jump(site.next_label)] if is_call else [first, start, Jump(site.label)]


def supervisor_call(site: Site, operands: list[str]) -> list[Operation]:
    syndrome = _CALL_SYNDROME | immediate(exactly(1, operands)[0], 1 << 16)
    return [Assign("ESR_EL1", syndrome), *site.raising(_CALL)]


def undefined(site: Site, operands: list[str]) -> list[Operation]:
    immediate(exactly(1, operands)[0], 1 << 16)
    return list(site.raising(UNDEFINED))


def _system_register(word: str) -> str:
    if word.upper() not in SYSTEM_REGISTERS:
        raise UnsupportedError(f"the system register {word}")
    return SYSTEM_REGISTERS[word.upper()]


def read_system_register(operands: list[str]) -> list[Operation]:
    target, source = exactly(2, operands)
    return [register(target, 64).set(Reg(_system_register(source)))]


def write_system_register(operands: list[str]) -> list[Operation]:
    target, source = exactly(2, operands)
    return [Assign(_system_register(target), register(source, 64).value)]
