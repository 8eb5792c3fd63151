"""What depends on where instructions stand: relative targets, calls, and labels as values.

The address of a label is a location that holds its instruction. It can be read, but not written.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from relmodel.base.errors import InputError, RelmodelError, UnsupportedError, suggestion
from relmodel.base.tokens import integer
from relmodel.formats.cpu.aarch64.branches import BRANCHES
from relmodel.formats.cpu.aarch64.operands import register
from relmodel.formats.litmus.columns import Column
from relmodel.formats.litmus.frame import Frame
from relmodel.formats.litmus.initial import Initial
from relmodel.formats.litmus.operands import exactly, number, split_instruction
from relmodel.program.expressions import Address, Expr, Reg, op
from relmodel.program.instructions import (
    BRANCH,
    Assign,
    Assume,
    Either,
    Emit,
    If,
    Instruction,
    Jump,
    Label,
    Operation,
    Refuse,
)

#: Stands for an instruction until `lay_out` replaces it.
PENDING = (Refuse("an instruction that has not been laid out"),)
POSITIONAL = ("adr", "bl", "br", "blr", "ret")
LABEL_VALUE = re.compile(r'(?:label:")?P?([0-9]{1,6}) ?: ?([A-Za-z_.][\w.]*)"?')
_QUOTED_LABEL = re.compile(r'label:"P?([0-9]{1,6}):([\w.]+)"')
_RELATIVE = re.compile(r"\. ?([-+]) ?(\w+)")
_INSTRUCTION_BYTES = 4
_LINK = register("LR")


def is_positional(mnemonic: str, operands: list[str]) -> bool:
    relative = mnemonic in BRANCHES and operands and _RELATIVE.fullmatch(operands[-1])
    return mnemonic in POSITIONAL or bool(relative)


def label_address(thread: int, label: str) -> Address:
    return Address(f'label:"P{thread}:{label}"')


def instruction_value(text: str) -> str:
    """Return an instruction as a value, spelt so that equal instructions are equal values."""
    mnemonic, operands = split_instruction(" ".join(text.split()))
    rest = re.sub(r" ?([][,#!]) ?", r"\1", ",".join(operands).upper())
    rest = re.sub(r"(?<![\w.+-])#?(-?[0-9]\w*)", lambda x: f"#{integer(x[1])}", rest)
    spelt = f"{mnemonic.upper()} {rest}".strip()
    return spelt if spelt == "NOP" else f'instr:"{spelt}"'


class _Code:
    """One thread's code. A place counts the instructions before it."""

    def __init__(self, thread: int, column: Column) -> None:
        self.thread = thread
        self.instructions: list[tuple[Instruction, int]] = []
        self.places: dict[str, int] = {}
        #: The label of each place whose address is a value.
        self.exposed: dict[int, str] = {}
        for instruction, offset in zip(column.code, column.offsets, strict=True):
            match instruction.operations:
                case (Label(name),):
                    self.places[name] = len(self.instructions)
                case _:
                    self.instructions.append((instruction, offset))

    def label(self, word: str, place: int) -> str:
        """Return a label for the target that the instruction at `place` names."""
        if match := _RELATIVE.fullmatch(word):
            steps, rest = divmod(number(match[1] + match[2]), _INSTRUCTION_BYTES)
            if rest or not 0 <= place + steps <= len(self.instructions):
                raise InputError(f"{word} is not an instruction of this thread")
            return self.label_at(place + steps)
        if word not in self.places:
            raise InputError(f"this thread has no label {word}{suggestion(word, self.places)}")
        return word

    def label_at(self, place: int) -> str:
        named = (name for name, at in self.places.items() if at == place)
        label = self.exposed.get(place) or min(named, default=f"+{place * _INSTRUCTION_BYTES}")
        self.places[label] = place
        return label

    def expose(self, word: str, place: int = 0) -> Address:
        label = self.label(word, place)
        if (other := self.exposed.setdefault(self.places[label], label)) != label:
            raise UnsupportedError(f"{other} and {label} as values, which label one instruction")
        return label_address(self.thread, label)

    def contents(self, place: int) -> str:
        if place == len(self.instructions):
            return instruction_value("NOP")
        mnemonic, operands = split_instruction(self.instructions[place][0].text)
        if operands and mnemonic in (*BRANCHES, "adr", "bl"):
            steps = self.places[self.label(operands[-1], place)] - place
            operands[-1] = f".{steps * _INSTRUCTION_BYTES:+}"
        return instruction_value(f"{mnemonic} {','.join(operands)}")

    def lower(self, place: int) -> tuple[Operation, ...]:
        mnemonic, operands = split_instruction(self.instructions[place][0].text)
        if mnemonic in BRANCHES:
            return tuple(BRANCHES[mnemonic]([*operands[:-1], self.label(operands[-1], place)]))
        if mnemonic == "adr":
            target, word = exactly(2, operands)
            return (register(target, 64).set(self.expose(word, place)),)
        (word,) = exactly(1, operands or ["LR"] * (mnemonic == "ret"))
        link = [_LINK.set(self.expose(".+4", place))] if mnemonic in ("bl", "blr") else []
        if mnemonic == "bl":
            return (*link, Jump(self.label(word, place)))
        fetch = Assign("%target", register(word, 64).value)
        return (fetch, *link, self._indirect(Reg(fetch.register)))

    def _indirect(self, target: Expr) -> Either:
        tests = {x: op("==", target, label_address(self.thread, x)) for x in self.exposed.values()}
        taken = op("==", target, target)  # Always, but it depends on the register.
        ways = [(Assume(test), Jump(label, taken, BRANCH)) for label, test in tests.items()]
        elsewhere = Assume(op("not", op("or", 0, *tests.values())))
        return Either((*ways, (elsewhere, Refuse("a branch to outside the thread's own labels"))))

    def column(self, lowered: Sequence[Instruction], old: Column) -> Column:
        rows = [
            (place, 0, Instruction(f"{name}:", (Label(name),)), old.offset)
            for name, place in self.places.items()
        ]
        rows += [(i, 1, lowered[i], offset) for i, (_, offset) in enumerate(self.instructions)]
        rows.sort(key=lambda row: row[:2])
        return old._replace(code=[row[2] for row in rows], offsets=[row[3] for row in rows])


def _guarded(operations: Iterable[Operation], code: Sequence[Address]) -> tuple[Operation, ...]:
    """Put a refusal before each write that could reach code."""
    result: list[Operation] = []
    for operation in operations:
        match operation:
            case If(condition, then, otherwise, tags):
                result.append(If(condition, _guarded(then, code), _guarded(otherwise, code), tags))
            case Either(ways):
                result.append(Either(tuple(_guarded(way, code) for way in ways)))
            case Emit(address=address) if address is not None and "W" in operation.tags:
                hit = op("or", 0, *(op("==", address, label) for label in code))
                refused = (Assume(hit), Refuse("instruction fetch (a store to code)"))
                result.append(Either((refused, (Assume(op("not", hit)), operation))))
            case _:
                result.append(operation)
    return tuple(result)


def _mentions(frame: Frame, initial: Initial) -> Iterator[tuple[re.Match[str], int]]:
    """Yield the labels that the initial and final states use as values, with an offset."""
    registers = (value for thread in initial.registers.values() for value in thread.values())
    for value in (*initial.memory.values(), *registers):
        if isinstance(value, Address) and (match := _QUOTED_LABEL.fullmatch(value.name)):
            yield match, max(frame.text.find(match[2], frame.init.start), frame.init.start)
    for match in _QUOTED_LABEL.finditer(frame.text, frame.final.start):
        yield match, match.start()


def lay_out(frame: Frame, initial: Initial, columns: list[Column]) -> list[Column]:
    """Replace the PENDING instructions, and add the code that can be read to initial memory."""
    mentions = list(_mentions(frame, initial))
    if not mentions and not any(x.operations == PENDING for c in columns for x in c.code):
        return columns
    threads = [_Code(i, column) for i, column in enumerate(columns)]
    lowered = [[instruction for instruction, _ in code.instructions] for code in threads]
    offset = 0
    try:
        for match, offset in mentions:  # noqa: B007  (the handler uses it)
            if int(match[1]) >= len(threads):
                raise InputError(f"there is no thread {match[1]}")
            threads[int(match[1])].expose(match[2])
        # The first pass finds the labels that an indirect branch of the second can go to.
        for code in threads * 2:
            for place, (old, offset) in enumerate(code.instructions):  # noqa: B007
                if old.operations == PENDING:
                    lowered[code.thread][place] = Instruction(old.text, code.lower(place))
    except RelmodelError as error:
        raise error.at(frame.source.at(offset)) from None
    readable = {
        label_address(code.thread, label): code.contents(place)
        for code in threads
        for place, label in code.exposed.items()
    }
    if readable:
        initial.memory.update(readable)
        labels = list(readable)
        lowered = [
            [Instruction(x.text, _guarded(x.operations, labels)) for x in y] for y in lowered
        ]
    return [code.column(lowered[i], columns[i]) for i, code in enumerate(threads)]
