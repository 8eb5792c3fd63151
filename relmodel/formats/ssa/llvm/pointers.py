"""What can be computed from a pointer as a number, though no object has a numeric address.

These take values, so that `call` can apply them to what is read as the program runs.
"""

from __future__ import annotations

from relmodel.program.expressions import Address, Invalid, Value, compute

#: The operators that set, test and clear a tag in a pointer's low bits.
TAGGING = {"and": "&", "or": "|", "xor": "^"}
#: Every object starts at a multiple of this, as those from malloc do.
_ALIGNMENT = 16
_UNKNOWN = Invalid("a part of a pointer is not known")


def low_bits(bits: int, value: Value) -> Value:
    if isinstance(value, Address) and bits < 64:
        return _UNKNOWN
    return compute("unsigned", (value, bits))


def is_tag_mask(mask: int) -> bool:
    """Whether all but the low bits of a mask are alike."""
    return mask < _ALIGNMENT or mask >= 2**64 - _ALIGNMENT


def tagged(opcode: str, a: Value, b: Value) -> Value:
    """Apply one of `TAGGING` to 64 bits, of which one operand may be a pointer."""
    pointer, mask = (b, a) if isinstance(b, Address) else (a, b)
    if not (isinstance(pointer, Address) and isinstance(mask, int)):
        return compute(TAGGING[opcode], (a, b))
    offset = compute(TAGGING[opcode], (pointer.offset, compute("signed", (mask, 64))))
    if mask < _ALIGNMENT and opcode == "and":
        return offset
    if mask < _ALIGNMENT or (is_tag_mask(mask) and opcode == "and"):
        return compute("+", (Address(pointer.name), offset))
    return _UNKNOWN


def is_below(a: Value, b: Value) -> Value:
    """Compare without sign. Any one order of the objects serves code that locks by address."""
    if isinstance(a, Address) and isinstance(b, Address):
        return int(a < b)
    return compute("<", (a, b))
