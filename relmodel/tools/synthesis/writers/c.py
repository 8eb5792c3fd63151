"""C11."""

from collections.abc import Iterator, Sequence

from relmodel.formats.c.atomics import ORDER_NAMES
from relmodel.tools.synthesis.writers.sketch import (
    Form,
    branch,
    fence,
    load,
    lock,
    rare,
    store,
    update,
)
from relmodel.tools.synthesis.writers.writer import Listing, Writer

_ORDERS = {
    "rlx": "memory_order_relaxed",
    "acq": "memory_order_acquire",
    "rel": "memory_order_release",
    "acqrel": "memory_order_acq_rel",
    "sc": "memory_order_seq_cst",
}
_CONSUME = "memory_order_consume"


def _functions(threads: Sequence[Listing]) -> list[str]:
    lines = []
    for heading, code, locations in threads:
        parameters = ", ".join(f"{locations[name]}* {name}" for name in sorted(locations))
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


def _load(label: str, order: str) -> Form:
    return load(label, f"int r{{result}} = atomic_load_explicit({{address}}, {order});")


def _compare_and_swap(expected: str, new: str, success: str, failure: str) -> tuple[str, str]:
    """Either way, the register ends up with the value read."""
    operands = f"{{address}}, &r{{result}}, {new}, {_ORDERS[success]}, {_ORDERS[failure]}"
    return f"int r{{result}} = {expected};", f"atomic_compare_exchange_strong_explicit({operands});"


def _atomics() -> Iterator[Form]:
    yield from (_load(x, _ORDERS[x]) for x in ("rlx", "acq", "sc"))
    for x in ("rlx", "rel", "sc"):
        yield store(x, f"atomic_store_explicit({{address}}, {{value}}, {_ORDERS[x]});")
    for x, order in _ORDERS.items():
        call = f"atomic_exchange_explicit({{address}}, {{value}}, {order})"
        yield update(f"xchg{x}", f"int r{{result}} = {call};")
    for x in _ORDERS:
        yield from rare(update(f"cas{x}", *_compare_and_swap("{expected}", "{value}", x, "rlx")))
    for x in ("rlx", "acq", "sc"):
        yield from rare(load(f"casfail{x}", *_compare_and_swap("{unwritten}", "{unwritten}", x, x)))
    yield from rare(_load("con", _CONSUME))


WRITER = Writer(
    architecture="C",
    forms=(
        *(form._replace(type="atomic_int") for form in _atomics()),
        *rare(load("na", "int r{result} = *{address};"), store("na", "*{address} = {value};")),
        *(
            fence(f"fence{x}", f"atomic_thread_fence({_ORDERS[x]});")
            for x in ("sc", "acqrel", "acq", "rel")
        ),
        *rare(fence("fencecon", f"atomic_thread_fence({_CONSUME});")),
        *rare(*(lock(x, f"{x}({{location}});", "mtx_t") for x in ("lock", "unlock"))),
        branch("if (r{source} == r{source}) {{"),
    ),
    registers=range(100),
    register="{thread}:r{}",
    operands={
        "value": ("{number}",),
        "data": ("{number} + (r{source} ^ r{source})",),
        "address": ("{location}",),
        "addr": ("({location} + (r{source} ^ r{source}))",),
    },
    # Only the kernel's macros have updates of two events.
    omitted={"NA": tuple(ORDER_NAMES), "rmw": ("amo",)},
    sections={"locked": ("lock", "unlock")},
    layout=_functions,
)
