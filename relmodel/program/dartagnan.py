"""Dartagnan's dialect of cat, for the architectures whose models are usually herd7's."""

from __future__ import annotations

from collections.abc import Iterable

from relmodel.program.architecture import Architecture, Predefined, event_set, relation

#: The variant that `--dialect dartagnan` stands for. In C it makes two events of each update.
DIALECT = "dialect:dartagnan"

#: Dartagnan assumes of every model but PTX's that a thread sees its own writes in order. That is
#: tied to the built-in co here, so a model that chooses its own co assumes nothing.
TOTAL_CO = relation(
    "coherence order: total on each location's writes. A model that uses it also has each thread "
    "see its own writes in program order",
    r"""
    let given = pco | [W] ; po & loc ; [W] in
    let hidden = loc & (IW * W | po) ; [W] ; po & loc in
    let order = some-order(loc & (W * W), given) in
    provided(order, given \ order | rf & (po^-1 | hidden))
    """,
)
UNDEFINED = event_set("events with undefined behaviour: none", "{}")


def renamed(names: Iterable[str]) -> dict[str, Predefined]:
    """Return Dartagnan's names for sets that it spells in lower case."""
    return {name.lower(): event_set(f"another name for {name}", name) for name in names}


def dialect_names(architecture: Architecture) -> dict[str, Predefined]:
    """Return what is predefined in the dialect. `dartagnan.inc` derives the rest."""
    own = architecture.dartagnan_names
    kept = {name: x for name, x in architecture.names.items() if name not in own}
    return {**kept, "co": TOTAL_CO, "UB": UNDEFINED, **own}
