"""Labels and instructions as values. A label's address is a location that holds its instruction."""

from __future__ import annotations

import re

from relmodel.base.tokens import integer
from relmodel.formats.litmus.operands import split_instruction
from relmodel.formats.litmus.registers import label_text, read_label
from relmodel.program.expressions import Address, Value

QUOTED_LABEL = re.compile(r'label:"P?([0-9]{1,6}):([\w.]+)"')


def label_address(thread: int, label: str) -> Address:
    return Address(label_text(thread, label))


def is_code(address: Value) -> int:
    return int(isinstance(address, Address) and address.name.startswith('label:"'))


def instruction_value(text: str) -> str:
    """Return an instruction as a value, spelt so that equal instructions are equal values."""
    mnemonic, operands = split_instruction(" ".join(text.split()))
    rest = re.sub(r" ?([][,#!]) ?", r"\1", ",".join(operands).upper())
    rest = re.sub(r"(?<![\w.+-])#?(-?[0-9]\w*)", lambda x: f"#{integer(x[1])}", rest)
    spelt = f"{mnemonic.upper()} {rest}".strip()
    return spelt if spelt == "NOP" else f'instr:"{spelt}"'


def text_of(value: Value) -> str | None:
    """Return the instruction that a value is, if any."""
    if isinstance(value, str) and value.startswith('instr:"') and value.endswith('"'):
        return value[len('instr:"') : -1]
    return "NOP" if value == "NOP" else None


def read_code_value(text: str) -> Value | None:
    if (instruction := text_of(text)) is not None:
        return instruction_value(instruction)
    label = read_label(text)
    return label_address(*label) if label else None
