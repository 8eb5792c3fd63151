"""Helpers for reading one line of assembly."""

from __future__ import annotations

import re
from collections.abc import Iterable

from relmodel.base.errors import InputError, UnsupportedError, suggestion
from relmodel.base.tokens import integer

_OPERAND = re.compile(r"(?:\[[^\]]*\]|\([^)]*\)|\{[^}]*\}|[^,])+|(?<=,)(?=,|$)|^(?=,)")
_DISPLACED = re.compile(r"([^()]*)\(([^()]*)\)")


def split_instruction(text: str) -> tuple[str, list[str]]:
    """Return the mnemonic in lower case, and the operands. Commas in brackets do not split."""
    mnemonic, _, rest = text.partition(" ")
    return mnemonic.lower(), [operand.strip() for operand in _OPERAND.findall(rest)] if rest else []


def exactly(count: int, operands: list[str]) -> list[str]:
    if len(operands) != count:
        raise InputError(f"expected {count} operand{'s' * (count != 1)}, found {len(operands)}")
    return operands


def number(text: str) -> int:
    value = integer(text.strip())
    if value is None:
        raise InputError(f"expected a number, found '{text}'")
    return value


def split_displaced(text: str, example: str) -> tuple[int, str]:
    """Return the displacement and the base register of an address such as `8(r2)`."""
    if not (match := _DISPLACED.fullmatch(text)):
        raise InputError(f"expected an address such as {example}, found '{text}'")
    return number(match[1].strip() or "0"), match[2].strip()


def unknown_instruction(mnemonic: str, known: Iterable[str]) -> UnsupportedError:
    return UnsupportedError(f"unknown instruction '{mnemonic}'{suggestion(mnemonic, known)}")
