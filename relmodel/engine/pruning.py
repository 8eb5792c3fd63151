"""The candidates of a large space, less those that the encoding shows the model to reject.

A candidate costs far less from a product of words than from any search. So a search gets a chance
on each location, then on the whole, and the product is taken wherever that is cheaper.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from math import inf, prod
from typing import NamedTuple

import numpy as np

from relmodel.algebra.plan import Plan, Query
from relmodel.algebra.terms import Op, walk
from relmodel.base.limits import Budget
from relmodel.engine.candidates import Candidates, Factor, slices
from relmodel.engine.encoding import Encoding
from relmodel.engine.goal import HugeError
from relmodel.engine.locality import LOCAL_GATES, bounded, first_encoding, local
from relmodel.engine.space import Space, by_location
from relmodel.query.evaluator import Evaluator
from relmodel.query.relation import notes_of
from relmodel.sat.circuit import BYTES_PER_GATE, TooLargeError
from relmodel.sat.enumeration import Search

#: Nanoseconds to encode what a model says of each location. The whole takes twice as long.
_ENCODING_COST = 1.5e7
#: Nanoseconds to evaluate a candidate, for each pair of events.
_PAIR_COST = 0.1
#: A factor is kept whole, with a byte for each variable of each value.
_MOST_LISTED = 1 << 19
#: A location with fewer values than this has too few to lose.
_WORTH_PRUNING = 8
#: No product could take in a location with this many values.
_VAST = 1 << 32
#: Nanoseconds: about what it takes to start a search of the whole.
_MOST_FOR_A_LOCATION = 1e8
#: The axioms are encoded up to this many gates, or more if the product costs more than they do.
_LEAST_GATES, _GATE_COST = 30_000, 3000


class _Product(NamedTuple):
    factors: list[Factor]
    #: The parts that are in no factor, and so take all their values.
    rest: list[int]
    size: int
    cost: float


class Pruner:
    def __init__(self, statics: Evaluator, plan: Plan, space: Space, budget: Budget) -> None:
        self._statics, self._plan, self.space, self._budget = statics, plan, space, budget
        self._variables = space.variables()
        self._each = _PAIR_COST * len(space.skeleton.events) ** 2

    @cached_property
    def _product(self) -> _Product:
        space = self.space
        factors, rest = self._by_location()
        sizes = [space.parts[part].size for part in rest]
        count = min(prod(x.table.shape[1] for x in factors) * prod(sizes), space.size)
        # Guards tie the parts together, so that their product has what are not even candidates.
        is_listable = not space.skeleton.guards and max(sizes, default=0) <= _MOST_LISTED
        return _Product(factors, rest, count, count * self._each if is_listable else inf)

    @property
    def is_quick(self) -> bool:
        """Whether listing the candidates costs less than encoding the whole model would."""
        return self._product.cost <= 2 * _ENCODING_COST

    def candidates(self, most: int, share: tuple[int, int], largest: float) -> Iterator[Candidates]:
        """Raises HugeError, before it yields any, if there would be more than `largest`."""
        space, (factors, rest, count, cost) = self.space, self._product
        if not self.is_quick:
            if not (search := self._whole(cost)):
                return
            everything = range(len(space.keys))
            if (table := search.few(cost)) is not None:
                yield from slices(space, [Factor(everything, table)], most, share)
                return
            if search.cost + search.count * self._each < cost:
                _refuse_huge(search.count, largest)
                for table in search.tables(most, share):
                    yield from slices(space, [Factor(everything, table)], most)
                return
        _refuse_huge(count, largest)
        if count:
            yield from slices(space, factors + self._unpruned(rest), most, share)

    def _whole(self, alternative: float) -> Search | None:
        plan, budget = self._plan, self._budget
        encoding = bounded(self._encoding, plan.pruning)
        if not encoding:
            return None
        gates = max(min(alternative / _GATE_COST, budget.memory / BYTES_PER_GATE), _LEAST_GATES)
        roots, _ = encoding.require(plan.pruning, gates)
        roots += encoding.constraints
        return Search(encoding.formula(roots, further=encoding.single_values(plan.pruning)), budget)

    def _unpruned(self, parts: list[int]) -> list[Factor]:
        domains = self.space.parts
        tables = {x: x.values(self._budget) for x in {domains[part] for part in parts}}
        return [Factor(self._variables[part], tables[domains[part]]) for part in parts]

    def _by_location(self) -> tuple[list[Factor], list[int]]:
        """Return a factor for each location that pruning settles, and the other parts."""
        space = self.space
        if space.skeleton.guards or space.size * self._each <= _ENCODING_COST:
            return [], list(range(len(space.parts)))
        groups = by_location(space, self._plan.choices)
        factors, rest = [], groups.pop(None, [])
        sizes = {x: space.size_of(parts) for x, parts in groups.items()}
        is_hopeless = False
        for place in sorted(groups, key=sizes.__getitem__, reverse=True):
            size, parts = sizes[place], groups[place]
            is_tried = size >= _WORTH_PRUNING and not is_hopeless
            if is_tried and (factor := self._factor(place, parts, size)):
                factors.append(factor)
            else:
                rest += parts
                is_hopeless |= size > _VAST
        return factors, rest

    def _factor(self, location: object, parts: list[int], size: int) -> Factor | None:
        """Return the solutions for one location, unless listing them costs more than it saves."""
        if not self._encoding:
            return Factor([], np.empty((0, 0), np.bool_))
        formula = self._encoding.formula(self._local_axioms.get(location, []), parts)
        search = Search(formula, self._budget)
        alternative = min(self.space.size * self._each / 4, _MOST_FOR_A_LOCATION)
        # Unless the solver is soon done with a vast location, the whole is searched anyway.
        if (table := search.few(alternative, surveys=size <= _VAST)) is None:
            if search.cost > alternative or search.count > _MOST_LISTED:
                return None
            table = search.joined(search.tables())
        return Factor([x for part in parts for x in self._variables[part]], table)

    @cached_property
    def _encoding(self) -> Encoding | None:
        plan = self._plan
        return first_encoding(self._statics, plan.choices, self.space, plan.pruning, self._budget)

    @cached_property
    def _local_axioms(self) -> dict[object, list[int]]:
        """For each location, literals that hold in every allowed candidate."""
        events, start = self.space.skeleton.events, self._statics.table.starts[self.space.number]
        roots: dict[object, list[int]] = {}
        assert self._encoding
        circuit = self._encoding.circuit
        circuit.budget = LOCAL_GATES
        with suppress(TooLargeError):
            for query in _worth_encoding(self._plan.pruning):
                edges = self._encoding.violations(local(query))
                for event, literal in zip(
                    edges.src, notes_of(edges, circuit).tolist(), strict=True
                ):
                    roots.setdefault(events[event - start].location, []).append(-literal)
        return roots


def _worth_encoding(axioms: list[Query]) -> Iterator[Query]:
    """Once cycles through an order such as co are ruled out, a costlier cycle seldom adds any."""
    has_coherence = False
    for query in (x for x in axioms if not x.negated):
        operators = {x.op for x in walk([query.term]) if not x.static} if query.acyclic else set()
        if not (has_coherence and Op.CLOSURE in operators):
            yield query
        has_coherence |= Op.CHOICE in operators


def _refuse_huge(count: float, largest: float) -> None:
    if count > largest:
        raise HugeError
