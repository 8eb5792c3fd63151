"""A small model in the style of the Linux kernel's, with a part of its macros."""

from relmodel.running import loading

MACROS = loading.text(
    """
    READ_ONCE(X) __load{ONCE}(X)
    WRITE_ONCE(X,V) { __store{ONCE}(X,V); }
    xchg(X,V) __xchg{MB}(X,V)
    cmpxchg(X,V,W) __cmpxchg{MB}(X,V,W)
    smp_mb() { __fence{MB}; }
    spin_lock(X) { __lock(X); }
    spin_unlock(X) { __unlock(X); }
    rcu_read_lock() { __fence{enter}; }
    rcu_read_unlock() { __fence{leave}; }
    synchronize_rcu() { __fence{wait}; }
    """,
    "small.def",
)
_MODEL = r"""
"Nested sections are matched from the inside, by a recursion that is not monotone"
enum Tags = 'ONCE || 'MB || 'enter || 'leave || 'wait
instructions F[Tags]
include "cos.cat"
let rec open = (Enter \ domain(sections)) | (Leave \ range(sections))
and sections = sections | ([open & Enter] ; po ; [open & Leave]) \ (po ; [open] ; po)
acyclic po-loc | amo | rf | co | fr
let atomic = rmw & (fre ; coe)
empty atomic
let link = po? ; (rfe | coe | fre)? ; po
irreflexive [Wait] ; link ; sections^-1 ; link
"""


def kernel(*defines):
    source = loading.text(_MODEL, "small.cat")
    return loading.load_model(source, variants=["lkmmv2"], defines=defines)
