"""All that a proof assumes of the events. Each law holds in every candidate of every test.

The laws are about the relations as the engine makes them. An architecture that gives `po` another
meaning does so by a definition, which proofs see through.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from relmodel.algebra import terms
from relmodel.algebra.terms import FW, ID, LOC, RF, Kind, Term
from relmodel.program.architecture import Architecture, Predefined

M, R, W, IW, F, SPURIOUS = (terms.base(x, Kind.SET) for x in ("M", "R", "W", "IW", "F", "SPURIOUS"))
PO, INT, EXT, SAME_INSTANCE = (
    terms.base(name, Kind.RELATION) for name in ("po", "int", "ext", "same-instance")
)
#: Events that both read and write.
UPDATES = terms.intersection(R, W)


class Laws(NamedTuple):
    #: Sets and relations without a member.
    empty: tuple[Term, ...]
    transitive: tuple[Term, ...]


def _inside(part: Term, *wholes: Term) -> Term:
    return terms.difference(part, terms.union(*wholes))


def variants_in(name: Predefined) -> set[str]:
    """Return the variants that the definition of a predefined name tests."""
    return set(re.findall(r'"([^"]*)"', name.definition))


def laws_of(
    architecture: Architecture, variants: Collection[str], *, other_accesses: bool = True
) -> Laws:
    """Without `other_accesses`, they are the laws of the tests in which M is R | W."""
    others = architecture.other_accesses if other_accesses else ()
    # The updates that hardware makes of its own accord are in no thread either.
    spurious = architecture.own_names.get("SPURIOUS")
    has_any = spurious and variants_in(spurious) <= set(map(str.lower, variants))
    outside = terms.union(IW, SPURIOUS) if has_any else IW
    in_thread = terms.complement(outside)
    empty = [
        _inside(M, R, W, *(terms.base(x, Kind.SET) for x in others)),
        _inside(terms.union(R, W), M),
        _inside(terms.union(IW, FW), W),
        terms.intersection(F, M),
        terms.intersection(IW, R),
        _inside(terms.intersection(LOC, terms.product(IW, IW)), ID),
        _inside(RF, terms.intersection(LOC, terms.product(W, R))),
        _inside(terms.union(PO, SAME_INSTANCE), INT),
        _inside(INT, PO, terms.inverse(PO), SAME_INSTANCE),
        terms.intersection(PO, terms.union(ID, SAME_INSTANCE, terms.inverse(PO))),
        _inside(terms.identity(in_thread), SAME_INSTANCE),
        _inside(INT, terms.product(in_thread, in_thread)),
        terms.intersection(EXT, terms.union(INT, ID, terms.product(outside, outside))),
        terms.complement(terms.union(INT, EXT, terms.product(outside, outside))),
    ]
    if architecture.two_event_updates:
        empty.append(UPDATES)
    return Laws(tuple(empty), (PO, INT, LOC, SAME_INSTANCE))
