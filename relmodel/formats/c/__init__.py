"""C tests: the atomics of C11, and the Linux kernel's primitives through its macro file."""

from __future__ import annotations

import re
from functools import partial

from relmodel.base.errors import InputError
from relmodel.base.memos import memo
from relmodel.base.source import Source
from relmodel.formats import Options
from relmodel.formats.c.atomics import ORDER_NAMES, Atomics
from relmodel.formats.c.code import PROGRAM_ORDER
from relmodel.formats.c.dartagnan import C11_NAMES, KERNEL_NAMES, plain_locations
from relmodel.formats.c.expressions import Dialect
from relmodel.formats.c.kernel import Kernel, lock_event
from relmodel.formats.c.macros import read_macros
from relmodel.formats.c.reader import read_outline, read_test
from relmodel.formats.c.types import Arithmetic
from relmodel.program.architecture import Architecture, event_set, relation
from relmodel.program.dartagnan import DIALECT
from relmodel.program.litmus import Test

ARCHITECTURE = Architecture(
    "C",
    "rc11",
    {
        "po": PROGRAM_ORDER,
        **ORDER_NAMES,
        "RMW": event_set("the accesses of atomic updates, and of the kernel's failed ones"),
        "X": event_set("another name for RMW", "RMW"),
        "same-update": relation(
            "from an update's read to its write, which in C11 is the same event",
            "[RMW] ; iico_ctrl? ; [RMW]",
        ),
        "NA": event_set("all events but those in A", "~A"),
        "annot": event_set("events with a bell annotation"),
        "LK": event_set("events that take a lock: LS, LKR and LKW"),
        "LS": event_set("acquisitions of a C11 mutex"),
        "LKR": event_set("the read in taking a spinlock"),
        "LKW": event_set("the write in taking a spinlock"),
        "UL": event_set("releases of a lock"),
        "LF": event_set("failed attempts to take a spinlock"),
        "RL": event_set("calls of spin_is_locked that return true"),
        "RU": event_set("calls of spin_is_locked that return false"),
    },
    dartagnan_names=C11_NAMES | KERNEL_NAMES,
    unordered_operands=True,
    race_flags=frozenset({"data-race", "racy"}),
    unfilled={
        "amo": "an update of C11's atomics is one event, so rmw is empty; "
        "only the kernel's macros make two events of one"
    },
)

_NEEDS_THE_KERNEL = (
    "A test with the Linux kernel's primitives needs the kernel's memory model, which is the\n"
    "  folder tools/memory-model of the kernel's source (https://www.kernel.org). Then pass\n"
    "  -I linux/tools/memory-model -conf linux-kernel.cfg"
)
_TAG = re.compile(r"'([\w.-]+)")
_INCLUDE = re.compile(r'\binclude\s*"')


@memo(16)
def _dialect(options: Options) -> Dialect:
    bell, explicit_fences = options.bell, "lkmmv2" not in options.variants
    if dartagnan := DIALECT in options.variants:
        # Its model serves for macros of either kind.
        explicit_fences = bool(options.macros and "{once}" in options.macros.text)
    arithmetic = Arithmetic(128 if "s128" in options.variants else 32)
    declared = None if not bell or _INCLUDE.search(bell.text) else set(_TAG.findall(bell.text))
    primitives = Atomics(split=dartagnan, marks_swaps=dartagnan).primitives()
    primitives |= Kernel(explicit_fences, declared, locks_in_memory=dartagnan).primitives()
    for prefix in ("", "mtx_"):
        primitives[f"{prefix}lock"] = partial(lock_event, ("LK", "LS"))
        primitives[f"{prefix}unlock"] = partial(lock_event, ("UL",))
    primitives["SCAS"] = primitives["atomic_compare_exchange_strong"]
    primitives["WCAS"] = primitives["atomic_compare_exchange_weak"]
    if options.macros:
        return Dialect(primitives, read_macros(options.macros), arithmetic)
    return Dialect(primitives, {}, arithmetic, advice=_NEEDS_THE_KERNEL)


def parse(source: Source, options: Options) -> list[Test]:
    frame, functions = read_outline(source)
    for function in functions:
        if function.heading:
            message = f"expected '(' after the thread's name, found '{function.heading[:40]}'"
            raise InputError(message, source.at(function.offset))
    dialect = _dialect(options._replace(variants=options.variants.union(frame.variants)))
    test = read_test(frame, functions, ARCHITECTURE, dialect)
    if DIALECT in options.variants:
        test.location_tags = dict.fromkeys(plain_locations(functions), frozenset({"NAL"}))
    return [test]
