"""C with the Linux kernel's primitives, which its macro file defines."""

from dataclasses import replace

from relmodel.tools.synthesis.writers import c
from relmodel.tools.synthesis.writers.sketch import (
    Action,
    Form,
    fence,
    load,
    lock,
    rare,
    store,
    update,
)

_SUFFIXES = {"": "", "rlx": "_relaxed", "acq": "_acquire", "rel": "_release"}
_RARE_FENCES = {
    "before-atomic": "smp_mb__before_atomic",
    "after-atomic": "smp_mb__after_atomic",
    "after-spinlock": "smp_mb__after_spinlock",
    "after-unlock-lock": "smp_mb__after_unlock_lock",
    "barrier": "barrier",
}


def _compare_and_swaps(label: str, suffix: str) -> list[Form]:
    """Return one that succeeds and one that fails."""
    call = f"int r{{result}} = cmpxchg{suffix}({{address}},"
    return rare(
        update(f"cas{label}", f"{call} {{expected}}, {{value}});"),
        load(f"casfail{label}", f"{call} {{unwritten}}, {{unwritten}});"),
    )


WRITER = replace(
    c.WRITER,
    forms=(
        load("once", "int r{result} = READ_ONCE(*{address});"),
        load("acq", "int r{result} = smp_load_acquire({address});"),
        store("once", "WRITE_ONCE(*{address}, {value});"),
        store("rel", "smp_store_release({address}, {value});"),
        *rare(
            load("plain", "int r{result} = *{address};"), store("plain", "*{address} = {value};")
        ),
        *(
            update(f"xchg{x}", f"int r{{result}} = xchg{suffix}({{address}}, {{value}});")
            for x, suffix in _SUFFIXES.items()
        ),
        *(form for x, suffix in _SUFFIXES.items() for form in _compare_and_swaps(x, suffix)),
        *(fence(name, f"smp_{name}();") for name in ("mb", "rmb", "wmb")),
        *rare(*(fence(label, f"{macro}();") for label, macro in _RARE_FENCES.items())),
        fence("sync-rcu", "synchronize_rcu();"),
        *(fence(f"rcu-{x}", f"rcu_read_{x}();") for x in ("lock", "unlock")),
        *(lock(x, f"spin_{x}({{location}});", "spinlock_t") for x in ("lock", "unlock")),
        *c.WRITER.having(Action.BRANCH),
    ),
    omitted={},
    sections={"rcu": ("rcu-lock", "rcu-unlock"), "locked": ("lock", "unlock")},
    mixes_locks=True,
)
