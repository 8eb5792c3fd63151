"""Recognition of the functions that build sets of orders, so that no order is ever listed.

Users ship their own `cross.cat`, so neither a name nor a file tells what a function does. Cat
functions cannot look inside an opaque relation, so we apply one to sets of opaque values, of
every size up to `_PROBE_SIZE`, and compare what comes back.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import product

from relmodel.algebra import terms
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import Kind, Term
from relmodel.cat.values import Classes, Linearisations, Orders, OrdersByClass, Value, make_set

_PROBE_SIZE = 4
_CROSS_PROBES = ((), (2,), (2, 0), (2, 2), (1, 3, 1), (1,) * _PROBE_SIZE)

#: Applies the function under study; None when it fails or wants to see a test's events.
Probe = Callable[[Value], Value | None]


def _opaque(label: object, kind: Kind) -> Term:
    return terms.base(f"<opaque {label}>", kind)


def recognise(probe: Probe, argument: Value) -> Value | None:
    """Return the symbolic result of an application, if it is one of the two idioms."""
    if isinstance(argument, OrdersByClass):
        return Orders((argument.orders,)) if _is_cross(probe) else None
    if isinstance(argument, frozenset) and argument:
        if all(isinstance(x, Orders) and not x.lifted for x in argument) and _is_cross(probe):
            factors = (factor for orders in argument for factor in orders.factors)
            return Orders(tuple(sorted(factors, key=lambda factor: factor.pairs.serial)))
        return None
    if isinstance(argument, Classes):
        return _orders_by_class(probe, argument)
    if isinstance(argument, tuple):
        for i, part in enumerate(argument):
            if isinstance(part, Classes):
                return _orders_by_class(_in_tuple(probe, argument[:i], argument[i + 1 :]), part)
    return None


def _in_tuple(probe: Probe, before: tuple[Value, ...], after: tuple[Value, ...]) -> Probe:
    return lambda value: probe((*before, value, *after))


def _is_cross(probe: Probe) -> bool:
    """Whether a function takes sets of relations to the unions of one member from each."""
    for sizes in _CROSS_PROBES:
        sets = [[_opaque((i, j), Kind.RELATION) for j in range(n)] for i, n in enumerate(sizes)]
        unions = make_set(terms.union(terms.NOTHING, *picks) for picks in product(*sets))
        if probe(frozenset(map(frozenset, sets))) != unions:
            return False
    return True


def _orders_by_class(probe: Probe, classes: Classes) -> Value | None:
    """Recognise a function that takes each class to its linearisations of one fixed relation."""
    sets = [_opaque(i, Kind.SET) for i in range(_PROBE_SIZE)]
    match list(result) if isinstance(result := probe(frozenset(sets[:1])), frozenset) else []:
        case [Orders((Linearisations(_, base),), None)]:
            if sets[0] in terms.walk([base]):
                return None
        case _:
            return None
    for size in range(_PROBE_SIZE + 1):
        result = probe(frozenset(sets[:size]))
        wanted = [[(terms.product(events, events), simplify(base))] for events in sets[:size]]
        if not isinstance(result, frozenset) or len(result) != size:
            return None
        for orders in result:
            factors = orders.factors if isinstance(orders, Orders) else ()
            if [(simplify(pairs), simplify(edges)) for pairs, edges in factors] not in wanted:
                return None
    return OrdersByClass(Linearisations(classes.equivalence, base))
