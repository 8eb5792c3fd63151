"""Putting a thread's code together: its column, its handler, and what it calls in others."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from relmodel.base.errors import RelmodelError, UnsupportedError
from relmodel.base.memos import memo
from relmodel.base.source import Source
from relmodel.formats.cpu.aarch64.branches import BRANCHES
from relmodel.formats.cpu.aarch64.operands import register
from relmodel.formats.cpu.aarch64.plain import CALLS
from relmodel.formats.cpu.aarch64.system import faults, fetch, instructions
from relmodel.formats.cpu.aarch64.system.accesses import Accesses
from relmodel.formats.cpu.aarch64.system.code_values import text_of
from relmodel.formats.cpu.aarch64.system.listing import Listing
from relmodel.formats.cpu.aarch64.system.modes import Mode
from relmodel.formats.litmus.operands import exactly, split_instruction
from relmodel.formats.litmus.registers import depending_on
from relmodel.program.expressions import Address, Reg, Value, call, op
from relmodel.program.instructions import (
    BRANCH,
    Assign,
    Emit,
    Halt,
    If,
    Instruction,
    Jump,
    Label,
    Operation,
    Refuse,
    Settle,
    flattened,
    rewritten,
)

_BRANCHING = frozenset({*BRANCHES, *CALLS, "eret"})
_END = Instruction("", (Halt(),))
_LINK = register("LR")
_TARGET = Reg("%target")
#: Stands for the jump to _TARGET, until the places that it may be are known.
_INDIRECT = Refuse("a branch that has not been linked")
_EXCEPTION_RETURN = (
    Emit(frozenset({"B", "EXC-RET"})),
    Assign(_TARGET.name, faults.ELR),
    Assign(faults.HANDLING.name, 0),
    _INDIRECT,
)


@memo(8192)
def _shared(text: str, operations: tuple[Operation, ...]) -> Instruction:
    """Threads with the same instructions are executed once."""
    return Instruction(text, operations)


@memo(8192)
def _exits(instruction: Instruction) -> frozenset[str | None]:
    """Return the labels that an instruction may jump to, and None if it jumps to _TARGET."""
    exits = [x for x in flattened(instruction.operations) if type(x) is Jump or x is _INDIRECT]
    return frozenset(x.label if type(x) is Jump else None for x in exits)


def _number(labels: tuple[tuple[str, int], ...], target: Value) -> Value:
    if isinstance(target, Address) and target.name in (known := dict(labels)):
        return known[target.name] + target.offset
    return target


class Linker(NamedTuple):
    """Makes the code that one thread runs."""

    source: Source
    listings: Sequence[Listing]
    own: Listing
    mode: Mode
    atoms: tuple[faults.Atom, ...]
    #: The instructions that a store could put into code.
    storable: Sequence[Value]
    extents: instructions.Extents
    #: Whether the address of any instruction is a value.
    reaches_code: bool

    def link(self) -> tuple[list[Instruction], list[int]]:
        """Return the instructions, and where each is in the source."""
        lowered = {self.own: self._lower_all(self.own)}
        if any(None in _exits(x) for x in lowered[self.own]):
            called = (x for x in self.listings if x.exposed and x is not self.own)
            lowered |= {x: self._lower_all(x) for x in called}
            jump = tuple(self._indirect(list(lowered)))
            lowered = {x: [_resolved(y, jump) for y in code] for x, code in lowered.items()}
        wanted = {label for code in lowered.values() for x in code for label in _exits(x)}
        rows = [row for x, code in lowered.items() for row in self._labelled(x, code, wanted)]
        return [instruction for instruction, _ in rows], [offset for _, offset in rows]

    def _labelled(
        self, listing: Listing, code: Sequence[Instruction], wanted: set[str | None]
    ) -> Iterator[tuple[Instruction, int]]:
        labels: dict[int, list[Instruction]] = {}
        for label, place in listing.places.items():
            if (name := self._name(listing, label)) in wanted:
                labels.setdefault(place, []).append(_shared(f"{name}:", (Label(name),)))
        for place, instruction in enumerate(code):
            for x in (*labels.get(place, ()), instruction):
                yield x, listing.lines[place].offset

    def _name(self, listing: Listing, label: str) -> str:
        """Return what a label is called in this thread's code."""
        return label if listing is self.own else f"P{listing.thread}:{label}"

    def _lower_all(self, listing: Listing) -> list[Instruction]:
        lowered = []
        for place, (text, offset) in enumerate(listing.lines):
            try:
                lowered.append(self._fetched(listing, place) if text else _END)
            except RelmodelError as error:
                raise error.at(self.source.at(offset)) from None
        return lowered

    def _fetched(self, listing: Listing, place: int) -> Instruction:
        original = self._lower(listing.lines[place].text, listing, place)
        if not self.mode.fetches or place not in listing.exposed:
            return original
        if self.mode.translates:
            raise UnsupportedError("the translation of code (ifetch together with vmsa)")
        meanings = {x: self._stored(text_of(x) or "", listing, place) for x in self.storable}
        meanings[listing.contents(place)] = original.operations
        undefined = self._site(listing, place).raising(faults.UNDEFINED)
        return _shared(original.text, fetch.fetched(listing.address(place), meanings, undefined))

    def _stored(self, text: str, listing: Listing, place: int) -> Sequence[Operation]:
        """An instruction that makes no sense here is an error only if it is executed here."""
        if text.startswith("ADR"):
            return [Refuse("an ADR that is stored into code")]
        try:
            return self._lower(text, listing, place).operations
        except RelmodelError as error:
            return [Refuse(f"executing the stored instruction {text}: {error.message}")]

    def _lower(self, text: str, listing: Listing, place: int) -> Instruction:
        if found := instructions.anywhere(text, self.mode.translates):
            return found
        mnemonic = text.partition(" ")[0].lower()
        if mnemonic in _BRANCHING:
            return _shared(text, tuple(self._branch(*split_instruction(text), listing, place)))
        accesses = Accesses(self.mode, self._site(listing, place), self.reaches_code)
        return instructions.lower(text, accesses, self.extents if mnemonic[:3] == "stz" else ())

    def _branch(
        self, mnemonic: str, operands: list[str], listing: Listing, place: int
    ) -> Sequence[Operation]:
        def label(word: str) -> str:
            return self._name(listing, listing.label(word, place))

        if mnemonic in BRANCHES:
            return BRANCHES[mnemonic]([*operands[:-1], *map(label, operands[-1:])])
        if mnemonic == "adr":
            target, word = exactly(2, operands)
            return [register(target, 64).set(listing.expose(word, place))]
        if mnemonic == "eret":
            exactly(0, operands)
            return _EXCEPTION_RETURN
        if mnemonic == "ret" and not operands and self.mode.ends_at_return:
            return _END.operations
        (word,) = exactly(1, operands or ["LR"] * (mnemonic == "ret"))
        link = [_LINK.set(listing.address(place + 1))] if mnemonic in ("bl", "blr") else []
        if mnemonic == "bl":
            return [*link, Jump(label(word))]
        # This jump is never taken. It is the branching event, which depends on the register.
        branch = Jump(
            self._name(listing, listing.label_at(place + 1)), depending_on(0, _TARGET), BRANCH
        )
        return [Assign(_TARGET.name, register(word, 64).value), *link, branch, _INDIRECT]

    def _site(self, listing: Listing, place: int) -> faults.Site:
        names = listing.names_at(place)
        return faults.Site(
            listing.address(place),
            listing.address(place + 1),
            self._name(listing, listing.label_at(place)),
            self._name(listing, listing.label_at(place + 1)),
            names,
            tuple(x for x in self.atoms if x.label in ("", *names)),
            None if self.own.has_handler else self.mode.handling,
        )

    def _indirect(self, listings: Sequence[Listing]) -> Iterator[Operation]:
        """Yield the jump to whichever instruction _TARGET is the address of."""
        labels = tuple(x for listing in listings for x in listing.label_numbers())
        yield Settle(_TARGET.name, call(_number, _TARGET, bound=(labels,)))
        for listing in listings:
            for place in range(len(listing.lines)):
                jump = Jump(self._name(listing, listing.label_at(place)))
                yield If(op("==", _TARGET, listing.number(place)), (jump,))
        stray = Refuse("a branch to what is not the address of an instruction")
        yield Halt() if self.mode.ends_at_return else stray


def _resolved(instruction: Instruction, jump: tuple[Operation, ...]) -> Instruction:
    if None not in _exits(instruction):
        return instruction
    operations = rewritten(instruction.operations, lambda x: jump if x is _INDIRECT else [x])
    return _shared(instruction.text, operations)
