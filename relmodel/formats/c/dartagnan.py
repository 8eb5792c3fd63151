"""The names that Dartagnan's models of C11, IMM, VMM and the Linux kernel expect."""

from __future__ import annotations

from collections.abc import Iterable

from relmodel.formats.c.reader import Function
from relmodel.program.architecture import event_set, relation

#: The accesses of a compare-and-swap whose expected value comes from memory.
AFTER_EXPECTED = "AFTER-EXPECTED"

#: Macro files before Linux 6.15 spell these annotations in lower case.
_ACCESSES = ("ONCE", "ACQUIRE", "RELEASE", "MB", "NORETURN")
_OTHERS = (
    "wmb", "rmb", "barrier", "rcu-lock", "rcu-unlock", "sync-rcu", "before-atomic", "after-atomic",
    "after-spinlock", "after-unlock-lock", "after-srcu-read-unlock", "srcu-lock", "srcu-unlock",
    "sync-srcu",
)  # fmt: skip

C11_NAMES = {
    "NA": event_set("plain accesses", r"M \ A \ IW"),
    "NAL": event_set("initial writes of locations that some thread declares without atomic_"),
    "STRONG": event_set("the writes of updates that are compiled to a loop: none", "{}"),
    AFTER_EXPECTED: event_set("accesses of compare-and-swaps that have loaded an expected value"),
    "casdep": relation(
        "from the load of an expected value to its compare-and-swap",
        rf"[R \ A] ; po \ (po ; po) ; [R & {AFTER_EXPECTED}]",
    ),
}
KERNEL_NAMES = {
    **{
        x: event_set(f"events annotated {x}", f"tag2events('{x}) | tag2events('{x.lower()})")
        for x in _ACCESSES
    },
    **{x.capitalize(): event_set(f"events annotated {x}", f"tag2events('{x})") for x in _OTHERS},
}


def plain_locations(functions: Iterable[Function]) -> set[str]:
    """Return the locations in NAL."""
    return {
        name
        for function in functions
        for name, _, words in function.parameters
        if not any(word.lower().lstrip("_").startswith("atomic") for word in words)
    }
