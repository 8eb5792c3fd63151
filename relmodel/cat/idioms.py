"""Recognition of the functions that build sets of relations, so that those are never listed.

Users ship their own `cross.cat`, so neither a name nor a file tells what a function does. Cat
functions cannot look inside an opaque relation, so we apply one to sets of opaque values, of
every size up to `_PROBE_SIZE`, and compare what comes back.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import product

from relmodel.algebra import terms
from relmodel.algebra.conditions import NEVER
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import Kind, Op, Term
from relmodel.cat.conditional import written
from relmodel.cat.members import Lister
from relmodel.cat.values import (
    SOME_ORDER,
    Classes,
    EdgesByTarget,
    Guarded,
    Lazy,
    Linearisations,
    OneSourceEach,
    Orders,
    OrdersByClass,
    Orientations,
    SingleEdges,
    SomeEvent,
    Value,
    make_set,
)

_PROBE_SIZE = 4
_CROSS_PROBES = ((), (2,), (2, 0), (2, 2), (1, 3, 1), (1,) * _PROBE_SIZE)
_EDGE_PROBES = ((), ((0, 1),), ((0, 1), (1, 2), (2, 0)), ((0, 1), (0, 2), (4, 3)))

#: Applies the function under study; None when it fails or wants to see a test's events.
Probe = Callable[[Value], Value | None]


def _opaque(label: object, kind: Kind) -> Term:
    return terms.base(f"<opaque {label}>", kind)


def of_term(probe: Probe, term: Term, listed: Lazy, lister: Lister) -> Value | None:
    """Recognise how the kernel's model lists what each failed attempt at a lock may read from."""
    if simplify(term).op in (Op.EMPTY, Op.CONSTANT):
        return None
    if lister.is_blind:
        is_known = term.kind is Kind.RELATION and _gives_single_edges(probe)
        return SingleEdges(listed, term) if is_known else None
    # Most tests have no such events, and for them it is quicker to run the function.
    if term.kind is Kind.SET and lister.size(term) and (pairs := _edges_into(probe, term)):
        return EdgesByTarget(listed, term, pairs)
    return None


def of_value(probe: Probe, argument: Value, listed: Lazy, lister: Lister) -> Value | None:
    """Return the symbolic result of an application to anything but a term, if it is an idiom."""
    if isinstance(argument, EdgesByTarget):
        return OneSourceEach(listed, argument.targets, argument.pairs) if _is_cross(probe) else None
    if isinstance(argument, OrdersByClass):
        return Orders.of(argument.orders) if _is_cross(probe) else None
    if isinstance(argument, frozenset) and argument:
        if all(map(_is_plain, argument)) and _is_cross(probe):
            factors = (factor for orders in argument for factor in orders.factors)
            return Orders.of(*sorted(factors, key=lambda factor: factor.pairs.serial))
        return None
    if isinstance(argument, Classes | Orders):
        return _of_one_set(probe, argument)
    if isinstance(argument, tuple):
        for i, part in enumerate(argument):
            if isinstance(part, Classes | Orders):
                return _of_one_set(_in_tuple(probe, argument[:i], argument[i + 1 :]), part)
    return _orientations(probe, argument, listed, lister)


def _is_plain(value: Value) -> bool:
    return isinstance(value, Orders) and not value.lifted and not value.conditions


def _of_one_set(probe: Probe, value: Classes | Orders) -> Value | None:
    return _orders_by_class(probe, value) if isinstance(value, Classes) else _filtered(probe, value)


def _orientations(probe: Probe, argument: Value, listed: Lazy, lister: Lister) -> Value | None:
    """Recognise `f({given}, pairs)`, where f adds each pair to `given` one way or the other.

    Arm's model orders TLB and cache maintenance so.
    """
    match argument:
        case (frozenset() as start, Term(kind=Kind.RELATION) as pairs) if len(start) == 1:
            (given,) = start
        case _:
            return None
    if not isinstance(given, Term) or given.kind is not Kind.RELATION:
        return None
    if simplify(pairs).op is Op.EMPTY or not (given.static and simplify(pairs).static):
        return None
    opaque = _opaque("given", Kind.RELATION)
    for edges in _EDGE_PROBES:
        turned = product(*((edge, edge[::-1]) for edge in edges))
        wanted = {frozenset(way) for way in turned}
        result = probe((frozenset([opaque]), terms.constant(edges, Kind.RELATION)))
        if not isinstance(result, frozenset) or {_added(opaque, x) for x in result} != wanted:
            return None
    # Two choices would then make one relation, which counts once.
    others = terms.union(given, terms.inverse(given), terms.inverse(pairs))
    if lister.possible(terms.intersection(pairs, others)):
        return None
    return Orientations(listed, given, pairs)


def _added(given: Term, union: Value) -> frozenset[tuple[int, int]] | None:
    """Return the known edges that a value has beside `given`, if that is all there is to it."""
    if not isinstance(union, Term):
        return None
    parts = list(union.args) if union.op is Op.UNION else [union]
    if given not in parts:
        return None
    edges: set[tuple[int, int]] = set()
    for part in (x for x in parts if x is not given):
        is_inverse = part.op is Op.INVERSE
        known = part.args[0] if is_inverse else part
        if known.op is not Op.CONSTANT:
            return None
        edges.update(edge[::-1] if is_inverse else edge for edge in known.data)
    return frozenset(edges)


def _gives_single_edges(probe: Probe) -> bool:
    return all(
        probe(terms.constant(edges, Kind.RELATION))
        == {terms.constant([edge], Kind.RELATION) for edge in edges}
        for edges in _EDGE_PROBES
    )


def _edges_into(probe: Probe, targets: Term) -> Term | None:
    """Recognise a function that takes each event to the edges into it of one static relation.

    Return that relation's edges into the targets.
    """
    events = [_opaque(i, Kind.SET) for i in range(_PROBE_SIZE)]

    def relations(size: int) -> set[Term] | None:
        result = probe(frozenset(map(SomeEvent, events[:size])))
        if isinstance(result, frozenset) and all(isinstance(x, SingleEdges) for x in result):
            return {simplify(x.pairs) for x in result}
        return None

    if not (first := relations(1)):
        return None
    sample = first.pop()

    def into(ends: Term) -> Term:
        return simplify(terms.substitute(sample, {events[0]: ends}.get))

    if not _ends_in(sample, events[0]):
        return None
    is_uniform = all(relations(n) == set(map(into, events[:n])) for n in range(_PROBE_SIZE + 1))
    return into(targets) if is_uniform else None


def _ends_in(term: Term, events: Term) -> bool:
    """Whether a term is `r ; [events]`, or a set `S & events`, for an r or S without `events`."""
    places = [i for i, arg in enumerate(term.args) if events in terms.walk([arg])]
    match term.op:
        case Op.UNION:
            is_placed = len(places) == len(term.args)
        case Op.INTERSECTION | Op.IDENTITY:
            is_placed = bool(places)
        case Op.RESTRICT:
            is_placed = bool(places) and 1 not in places
        case Op.DIFFERENCE:
            is_placed = places == [0]
        case Op.PRODUCT | Op.SEQUENCE:
            is_placed = places == [len(term.args) - 1]
        case _:
            return term is events
    return is_placed and all(_ends_in(term.args[i], events) for i in places)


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


def _filtered(probe: Probe, orders: Orders) -> Value | None:
    """Recognise a function that keeps the members that meet one fixed condition."""
    # These are inputs, as a condition on anything static would be decided at once.
    others = [terms.make(Op.INPUT, Kind.RELATION, data=f"<opaque {i}>") for i in range(_PROBE_SIZE)]
    if orders.lifted or not isinstance(one := probe(frozenset([SOME_ORDER])), Guarded):
        return None
    condition = written(one).get(SOME_ORDER, NEVER)
    alone = Orders((), None, (condition,))
    if written(one) != {SOME_ORDER: condition} or probe(frozenset()) != frozenset():
        return None
    for size in range(1, _PROBE_SIZE + 1):
        result = probe(frozenset(others[:size]))
        wanted = {order: simplify(alone.admits(order)) for order in others[:size]}
        if not isinstance(result, Guarded):
            return None
        if {order: simplify(there) for order, there in result.members} != wanted:
            return None
    return Orders(orders.factors, None, (*orders.conditions, condition))


def _orders_by_class(probe: Probe, classes: Classes) -> Value | None:
    """Recognise a function that takes each class to its linearisations of one fixed relation."""
    sets = [_opaque(i, Kind.SET) for i in range(_PROBE_SIZE)]
    match list(result) if isinstance(result := probe(frozenset(sets[:1])), frozenset) else []:
        case [Orders((Linearisations(_, base),), None, ())]:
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
            factors = orders.factors if _is_plain(orders) else ()
            if [(simplify(pairs), simplify(edges)) for pairs, edges in factors] not in wanted:
                return None
    return OrdersByClass(Linearisations(classes.equivalence, base))
