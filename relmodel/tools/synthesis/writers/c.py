"""C11. Every access is atomic, so that no test has a data race."""

from collections.abc import Sequence

from relmodel.formats.c.atomics import ORDER_NAMES
from relmodel.tools.synthesis.writers.sketch import branch, fence, load, store, update
from relmodel.tools.synthesis.writers.writer import Listing, Writer

_ORDERS = {
    "rlx": "memory_order_relaxed",
    "acq": "memory_order_acquire",
    "rel": "memory_order_release",
    "acqrel": "memory_order_acq_rel",
    "sc": "memory_order_seq_cst",
}


def _functions(threads: Sequence[Listing]) -> list[str]:
    lines = []
    for heading, code, locations in threads:
        parameters = ", ".join(f"atomic_int* {name}" for name in sorted(locations))
        depth = 0
        for line in (f"{heading}({parameters}) {{", *code):
            lines.append("  " * depth + line)
            depth += line.endswith("{")
        if lines[-1].endswith("{"):
            # herd7 takes no empty block.
            lines.append("  " * depth + "int unused = 0;")
        # A control dependency ends with its block, so each block lasts as long as the thread.
        lines += ["  " * level + "}" for level in reversed(range(depth))]
    return lines


WRITER = Writer(
    architecture="C",
    forms=(
        *(
            load(x, f"int r{{result}} = atomic_load_explicit({{address}}, {_ORDERS[x]});")
            for x in ("rlx", "acq", "sc")
        ),
        *(
            store(x, f"atomic_store_explicit({{address}}, {{value}}, {_ORDERS[x]});")
            for x in ("rlx", "rel", "sc")
        ),
        *(
            update(
                f"xchg{x}",
                f"int r{{result}} = atomic_exchange_explicit({{address}}, {{value}}, {order});",
            )
            for x, order in _ORDERS.items()
        ),
        *(
            fence(f"fence{x}", f"atomic_thread_fence({_ORDERS[x]});")
            for x in ("sc", "acqrel", "acq", "rel")
        ),
        branch("if (r{source} == r{source}) {{"),
    ),
    registers=range(100),
    register="{thread}:r{}",
    operands={
        "value": ("{number}",),
        "data": ("{number} + (r{source} ^ r{source})",),
        "address": ("{location}",),
        "addr": ("{location} + (r{source} ^ r{source})",),
    },
    # Non-atomic accesses, and the two-event updates of the kernel's macros.
    omitted={"NA": tuple(ORDER_NAMES), "rmw": ("amo",)},
    layout=_functions,
)
