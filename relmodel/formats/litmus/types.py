"""C's integer types, in which every format declares its variables. Sizes are 64-bit Linux's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from relmodel.program.expressions import Value, compute


class Type(NamedTuple):
    #: 0 bits leave values as they are.
    bits: int
    signed: bool
    boolean: bool = False

    def cast(self, value: Value) -> Value:
        if self.boolean:
            return int(value != 0)
        if not self.bits:
            return value
        return compute("signed" if self.signed else "unsigned", (value, self.bits))


INT, LONG, BOOL = Type(32, True), Type(64, True), Type(8, False, boolean=True)
POINTER, UNBOUNDED = Type(0, False), Type(0, True)

#: C's keywords for a size, in the order in which they decide it: `short int` is short.
_SIZES = {"char": 8, "short": 16, "__int128": 128, "long": 64, "int": 32}
_KEYWORDS = frozenset({*_SIZES, "signed", "unsigned"})
_QUALIFIERS = frozenset({"const", "volatile", "register", "_Atomic"})


def _typedefs() -> dict[str, Type]:
    #: Each of these has an unsigned twin that starts with `u`, and both have an `atomic_` form.
    paired = {"char": 8, "short": 16, "int": 32, "long": 64, "llong": 64}
    paired |= {"intptr_t": 64, "intmax_t": 64}
    names = {"bool": BOOL, "size_t": Type(64, False), "ssize_t": LONG, "ptrdiff_t": LONG}
    kernel = {"atomic_t": INT, "atomic64_t": LONG, "atomic_long_t": LONG}
    for bits in (8, 16, 32, 64, 128):
        paired |= {f"int{bits}_t": bits, f"int_least{bits}_t": bits}
        for prefix in ("s", "u", "__s", "__u"):
            kernel[f"{prefix}{bits}"] = Type(bits, prefix[-1] == "s")
    for name, bits in paired.items():
        names |= {name: Type(bits, True), f"u{name}": Type(bits, False)}
    names["schar"] = names["char"]
    names |= {f"atomic_{name}": x for name, x in names.items()}
    names |= dict.fromkeys(("_Bool", "atomic_flag"), BOOL)
    names |= dict.fromkeys(("__uint128", "__uint128_t"), Type(128, False))
    names["__int128_t"] = Type(128, True)
    opaque = ("spinlock_t", "raw_spinlock_t", "rwlock_t", "mtx_t", "pthread_mutex_t", "ins_t")
    names |= dict.fromkeys(("pteval_t", "parel1_t"), Type(64, False))
    return names | kernel | dict.fromkeys(opaque, INT)


_TYPEDEFS = _typedefs()
TYPE_WORDS = frozenset({*_KEYWORDS, *_QUALIFIERS, *_TYPEDEFS, "struct"})


def read_type(words: Sequence[str]) -> Type | None:
    """Return the C type that words such as `unsigned long` or `int *` name, if any."""
    if "*" in words:
        return POINTER
    names = [word for word in words if word not in _QUALIFIERS]
    if _KEYWORDS.issuperset(names):
        bits = next((bits for word, bits in _SIZES.items() if word in names), 32)
        return Type(bits, "unsigned" not in names)
    if names[0] == "struct":
        return INT
    return _TYPEDEFS.get(names[0]) if len(names) == 1 else None
