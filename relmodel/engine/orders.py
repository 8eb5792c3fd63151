"""Dropping the orders and final writes of a location that the model rejects whatever is read.

Most of a small test's product is such waste: a final write that co does not put last, or a co that
goes against po. All locations of all skeletons are tried side by side, in one narrow evaluation.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from math import prod

import numpy as np

from relmodel.algebra import terms
from relmodel.algebra.bounds import local_bound, rising_bound
from relmodel.algebra.plan import Query
from relmodel.algebra.simplify import generators
from relmodel.algebra.terms import Term
from relmodel.base.memos import memo
from relmodel.engine.candidates import Candidates, Factor, from_words, to_masks
from relmodel.engine.inputs import evaluator_for
from relmodel.engine.space import RF, Space, by_location
from relmodel.query.evaluator import Evaluator
from relmodel.query.relation import Array, notes_of
from relmodel.sat.domains import Domain

#: With fewer candidates, a skeleton is evaluated whole in less time than it takes to sift it.
_WORTH_SIFTING = 1024
#: Sifting seldom divides the candidates by more than this.
_MOST_GAIN = 16
#: The extra evaluation pays once so many candidates stand to gain from it.
_WORTH_EVALUATING = 1 << 15
#: One location with more values would make the evaluation wide for all.
_MOST_VALUES = 1024
#: Coherence and what `with` implies cost less than this. Costlier axioms seldom add anything.
_CHEAP = 64

#: For each location, the parts of a space that order it or end it.
_Groups = dict[Hashable, list[int]]


def sifted(
    statics: Evaluator,
    choices: Sequence[Term],
    axioms: Sequence[Query],
    spaces: Sequence[Space],
    most: int,
) -> dict[Space, list[Factor]]:
    """Return, for some spaces, factors whose product has all candidates that meet the axioms.

    No product has more than `most` candidates.
    """
    large = (x for x in spaces if _WORTH_SIFTING < x.size <= _MOST_GAIN * most)
    groups = {x: found for x in large if not x.skeleton.guards and (found := _groups(x, choices))}
    groups = {x: found for x, found in groups.items() if x.size_of(_rest(x, found)) <= most}
    if sum(space.size for space in groups) < _WORTH_EVALUATING:
        return {}
    queries = [query for axiom in axioms if (query := _unread(axiom))]
    trials = [_side_by_side(space, found) for space, found in groups.items()]
    rejected = _rejected(statics, choices, queries, trials)
    factors = {space: _factors(space, found, rejected) for space, found in groups.items()}
    return {space: x for space, x in factors.items() if prod(y.table.shape[1] for y in x) <= most}


@memo(1024)
def _unread(axiom: Query) -> Query | None:
    """Return what an axiom says inside each location, before any read has a source."""
    if axiom.negated or terms.cost(axiom.term) > _CHEAP:
        return None
    bound = local_bound(terms.without(rising_bound(axiom.term), {terms.RF}))
    bound = generators(bound) if axiom.acyclic else bound
    return axiom._replace(term=bound) if bound.dynamic else None


def _groups(space: Space, choices: Sequence[Term]) -> _Groups:
    variables, groups = space.variables(), {}
    for location, parts in by_location(space, choices).items():
        parts = [x for x in parts if space.inputs[variables[x][0]] != RF]
        if location is not None and 1 < space.size_of(parts) <= _MOST_VALUES:
            groups[location] = parts
    return groups


def _rest(space: Space, groups: _Groups) -> list[int]:
    return sorted(set(range(len(space.parts))).difference(*groups.values()))


@memo(1024)
def _product(domains: tuple[Domain, ...]) -> tuple[Array, list[int]]:
    """Return the joint values of some domains, as a table and as masks."""
    picks = np.indices([x.table.shape[1] for x in domains]).reshape(len(domains), -1)
    table = np.vstack([x.table[:, pick] for x, pick in zip(domains, picks, strict=True)])
    return table, to_masks(table)


def _side_by_side(space: Space, groups: _Groups) -> Candidates:
    """The k-th candidate has each location's k-th value. Elsewhere it has no edges."""
    variables, masks, count = space.variables(), [0] * len(space.keys), 1
    for parts in groups.values():
        table, rows = _product(tuple(space.parts[x] for x in parts))
        count = max(count, table.shape[1])
        for variable, mask in zip((v for x in parts for v in variables[x]), rows, strict=True):
            masks[variable] = mask
    return Candidates(space, count, masks)


def _rejected(
    statics: Evaluator,
    choices: Sequence[Term],
    queries: Sequence[Query],
    trials: Sequence[Candidates],
) -> dict[tuple[int, Hashable], int]:
    """Return, by skeleton and location, the trials in which an axiom fails there."""
    evaluator, _ = evaluator_for(statics, choices, trials)
    table = statics.table
    rejected: dict[tuple[int, Hashable], int] = {}
    for query in queries:
        edges = evaluator.violations(query)
        masks = from_words(notes_of(edges, evaluator.algebra))
        owners = table.owners[edges.src].tolist()
        for event, number, mask in zip(edges.src.tolist(), owners, masks, strict=True):
            key = number, table.skeletons[number].events[event - table.starts[number]].location
            rejected[key] = rejected.get(key, 0) | mask
    return rejected


def _factors(
    space: Space, groups: _Groups, rejected: dict[tuple[int, Hashable], int]
) -> list[Factor]:
    variables, factors = space.variables(), []
    for location, parts in groups.items():
        domains = tuple(space.parts[x] for x in parts)
        table = _without(domains, rejected.get((space.number, location), 0))
        factors.append(Factor([v for x in parts for v in variables[x]], table))
    return factors + [Factor(variables[x], space.parts[x].table) for x in _rest(space, groups)]


@memo(1024)
def _without(domains: tuple[Domain, ...], rejected: int) -> Array:
    table = _product(domains)[0]
    return table[:, [k for k in range(table.shape[1]) if not rejected >> k & 1]]
