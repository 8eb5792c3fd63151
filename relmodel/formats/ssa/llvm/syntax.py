"""The types, constants and operands in a line of LLVM IR."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Mapping
from typing import TypeVar

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.tokens import integer
from relmodel.formats.ssa.llvm.operators import ARITHMETIC
from relmodel.formats.ssa.llvm.pointers import low_bits
from relmodel.formats.ssa.operands import (
    POINTER,
    UNSET,
    VOID,
    Operand,
    Type,
    Typed,
    scalar,
    scalars,
)
from relmodel.program.expressions import Address, Apply, Expr, Reg, op, signed, unsigned

T = TypeVar("T")

NAME = r'(?:[-\w$.]++|"[^"\n]*")'
_TOKEN = re.compile(r'[c%@!]?"[^"]*"|[%@!#]?[-+\w.$]+|\S')
_INTEGER_TYPE = re.compile(r"i([1-9][0-9]{0,2})")
_NUMBER = re.compile(r"-?[0-9]{1,40}")
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|\\)")
_FLOATS = {"half": 2, "float": 4, "double": 8, "x86_fp80": 16, "fp128": 16}
_AFTER_WORDS = {"ptr", "void", "metadata", "addrspace", "syncscope", *_FLOATS}
_CASTS = ("bitcast", "inttoptr", "ptrtoint", "addrspacecast")
_ZEROS = ("null", "false", "zeroinitializer", "undef", "poison")
_FOLDED = ("add", "sub", "mul", "and", "or", "xor")
_VALUE_WORDS = (*_CASTS, *_FOLDED, *_ZEROS, "true", "getelementptr", "asm")
#: In an address: an index that may be outside its array, and the length of that.
INDEX = "index"


def _aligned(offset: int, alignment: int) -> int:
    return offset + -offset % alignment


def _structure(members: list[Type], packed: bool) -> Type:
    fields, end = [], 0
    for member in members:
        end = end if packed else _aligned(end, member.alignment)
        fields.append((end, member))
        end += _aligned(member.size, member.alignment)
    alignment = 1 if packed else max((x.alignment for x in members), default=1)
    return Type(_aligned(end, alignment), alignment, fields=tuple(fields))


def unquoted(name: str) -> str:
    return name.strip('"')


def unescaped(text: str) -> bytes:
    """LLVM doubles a backslash, and writes any byte that is not plain ASCII in hexadecimal."""
    return _ESCAPE.sub(lambda x: b"\\" if x[1] == b"\\" else bytes([int(x[1], 16)]), text.encode())


def name_of(token: str) -> str:
    return unquoted(token[1:])


class Cursor:
    """Reads one line. `named` gives the type that a name stands for.

    `weak` has what stands for each undefined weak symbol. `is_run` says that the line is an
    instruction of a whole program. Elsewhere `undef` is a variable's padding, which holds 0.
    """

    def __init__(
        self,
        text: str,
        named: Callable[[str], Type],
        weak: Mapping[str, Expr],
        is_gpu: bool,
        is_run: bool,
    ) -> None:
        self._tokens = _TOKEN.findall(text)[::-1]
        self._named, self._weak, self._is_gpu, self._is_run = named, weak, is_gpu, is_run

    @property
    def next(self) -> str:
        return self._tokens[-1] if self._tokens else ""

    def take(self) -> str:
        if not self._tokens:
            raise InputError("the line ends too early")
        token: str = self._tokens.pop()
        return token

    def accept(self, *words: str) -> str:
        return self.take() if self.next in words else ""

    def expect(self, word: str) -> None:
        if not self.accept(word):
            raise InputError(f"expected '{word}', found '{self.next[:40]}'")

    def number(self) -> int:
        if not _NUMBER.fullmatch(token := self.take()):
            raise InputError(f"expected a number, found '{token[:40]}'")
        return int(token)

    def listed(self, read: Callable[[], T], closing: str) -> list[T]:
        items = []
        while not self.accept(closing):
            items.append(read())
            if self.next != closing:
                self.expect(",")
        return items

    def skip_brackets(self) -> None:
        depth = 1 if self.accept("(") else 0
        while depth:
            depth += {"(": 1, ")": -1}.get(self.take(), 0)

    def words(self) -> list[str]:
        """Take the keywords that come before a type, an address space or a scope."""
        found = []
        while self.next[:1].isalpha() and not self._ends_words():
            found.append(self.attribute())
        return found

    def attribute(self) -> str:
        if (word := self.take()) == "align":
            self.take()
        self.skip_brackets()
        return word

    def _ends_words(self) -> bool:
        return self.next in _AFTER_WORDS or bool(_INTEGER_TYPE.fullmatch(self.next))

    def _bracketed(self, word: str) -> str:
        if not self.accept(word):
            return ""
        self.expect("(")
        token = self.take()
        self.expect(")")
        return token

    def scope(self) -> str:
        return unquoted(self._bracketed("syncscope"))

    def address_space(self) -> int:
        token = self._bracketed("addrspace") or "0"
        if token != "0" and not (self._is_gpu and _NUMBER.fullmatch(token)):
            raise UnsupportedError(f"address space {token[:40]}")
        return int(token)

    def _pointer(self) -> Type:
        return POINTER._replace(space=self.address_space()) if self.next == "addrspace" else POINTER

    def type(self, is_called: bool = False) -> Type:
        """The type of a function that is called stands for that of its result."""
        token = self.take()
        # A structure may point to itself, so what is pointed to is not looked up.
        found = POINTER if token[0] == "%" and self.next == "*" else self._plain_type(token)
        while self.next in ("*", "(", "addrspace"):
            if self.next == "(":
                self.skip_brackets()
                if is_called and self.next != "*":
                    break
            found = self._pointer()
            self.expect("*")
        return found

    def _plain_type(self, token: str) -> Type:
        if match := _INTEGER_TYPE.fullmatch(token):
            size = (int(match[1]) + 7) // 8
            return Type(size, 1 << (size - 1).bit_length(), int(match[1]))
        if size := _FLOATS.get(token, 0):
            return Type(size, size, 8 * size, is_float=True)
        if token in ("ptr", "void", "opaque"):
            return self._pointer() if token == "ptr" else VOID
        if token[0] == "%":
            return self._named(name_of(token))
        if token == "[":
            count = self.number()
            self.expect("x")
            element = self.type()
            self.expect("]")
            return Type(count * element.size, element.alignment, element=element)
        if token == "{" or (token == "<" and self.accept("{")):
            members = self.listed(self.type, "}")
            return _structure(members, packed=token == "<" and bool(self.accept(">")))
        raise UnsupportedError("a vector" if token == "<" else f"the type '{token[:40]}'")

    def typed(self) -> Typed:
        type_ = self.type()
        return Typed(type_, self.value(type_))

    def argument(self) -> Typed:
        type_ = self.type()
        while self.next.replace("_", "").isalpha() and self.next not in _VALUE_WORDS:
            self.attribute()
        return Typed(type_, self.value(type_))

    def value(self, type_: Type) -> Operand:
        token = self.take()
        if token in self._weak:
            return self._weak[token]
        if token in ("undef", "poison") and self._is_run:
            return UNSET
        if token[0] in "%@":
            return Reg(name_of(token)) if token[0] == "%" else Address(name_of(token))
        if token in _ZEROS or token == "true":
            return int(token == "true")
        if not type_.is_float and (number := integer(token)) is not None:
            return unsigned(number, type_.bits)
        if token.startswith('c"'):
            return list(unescaped(token[2:-1]))
        if token in ("[", "{") or (token == "<" and self.accept("{")):
            members = self.listed(self.typed, "]" if token == "[" else "}")
            if token == "<":
                self.expect(">")
            return [x for member in members for x in scalars(member)]
        if token in (*_CASTS, *_FOLDED, "getelementptr"):
            return self._constant_expression(token)
        if type_.is_float and (bits := _float_bits(token, type_)) is not None:
            return bits
        raise UnsupportedError(f"the value '{token[:40]}'")

    def _constant_expression(self, opcode: str) -> Operand:
        while self.accept("inbounds", "nuw", "nsw"):
            pass
        self.expect("(")
        value: Operand
        if opcode == "getelementptr":
            value = self.element_address()
        elif opcode in _FOLDED:
            type_, first = self.typed()
            self.expect(",")
            result = ARITHMETIC[opcode](scalar(first), scalar(self.typed().value), type_.bits)
            value = unsigned(result, type_.bits)
        else:
            value = self.typed().value
            self.expect("to")
            bits = self.type().bits
            value = low_bits(bits, value) if isinstance(value, Address) else value
        self.expect(")")
        return value

    def element_address(self) -> Expr:
        """Read the operands of a getelementptr, as arithmetic."""
        type_ = Type(0, element=self.type())
        self.expect(",")
        address = scalar(self.typed().value)
        while self.accept(",") and not self.next.startswith("!"):
            index_type, index = self.typed()
            position = signed(scalar(index), index_type.bits or 64)
            offset: Expr
            if type_.element:
                position, type_ = self._checked(position, type_), type_.element
                offset = op("*", position, type_.size)
            elif isinstance(position, int):
                offset, type_ = type_.member(position)
            else:
                raise InputError("a structure's member must be given by a number")
            address = op("+", address, offset) if offset != 0 else address
        return address

    def _checked(self, index: Expr, array: Type) -> Expr:
        assert array.element
        length = array.size // max(1, array.element.size)
        is_safe = isinstance(index, int) and (0 <= index < length or not self._is_run)
        # An array of no or one element may be the open end of a structure.
        return index if is_safe or length <= 1 else Apply(INDEX, (index, length))


def _float_bits(token: str, type_: Type) -> int | None:
    """Such a number can be copied, though nothing computes with it."""
    try:
        is_hex = token.startswith("0x")
        number = struct.unpack(">d", bytes.fromhex(token[2:]))[0] if is_hex else float(token)
        return int.from_bytes(struct.pack({4: ">f", 8: ">d"}[type_.size], number))
    except (ValueError, KeyError, OverflowError, struct.error):
        return None
