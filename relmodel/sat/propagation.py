"""Unit propagation in many partial assignments at once, with a bit for each.

A clause of three literals is three rules of the form "a and b give c". The rules are sorted by the
depth of their gates, so that one sweep carries facts up a circuit and what they forbid back down.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

import numpy as np

from relmodel.base.limits import budget
from relmodel.query.bits import unpacked, words_for
from relmodel.query.relation import Array, distinct, ranges, run_starts
from relmodel.query.words import ONES
from relmodel.sat.circuit import FALSE, TRUE, Clause, by_length

#: A step gathers about this many rows, which then stay in the processor's cache.
_LONGEST_STEP = 256
#: Padding a step to this many rows costs less than the calls of a further step.
_SHORTEST_STEP = 48
#: What probing finds in a third round, the search finds as quickly.
_PROBES = 2
#: A round that settles fewer than one in so many trials is not worth following up.
_TRIALS_FOR_A_FIND = 16
#: One assignment alone is cheap to sweep, and what it settles needs no probe.
_SWEEPS_TO_SETTLE = 3
_TRUE_ROW, _FALSE_ROW = 0, 1


class _Step(NamedTuple):
    """Each head gains the OR, down its column of `left` and `right`, of their ANDs."""

    heads: Array
    left: Array
    right: Array


class Propagator:
    """A clause that starts with a variable that is not among the `inputs` defines that one."""

    def __init__(self, clauses: Sequence[Clause], inputs: Array) -> None:
        triples = _triples(clauses, int(inputs[-1]))
        variables = np.append(inputs, _without(np.abs(triples).ravel(), inputs))
        place = np.zeros(int(variables.max()) + 1, np.int64)
        place[variables] = np.arange(len(variables))
        # A variable has a row for where it is true, and the next one for where it is false.
        rows = 2 * place[np.abs(triples)] + (triples < 0)
        depths, recursive = _depths(rows >> 1, len(inputs), len(variables))
        #: The variables that `propagate` takes and gives: the inputs, then those of recursions.
        #: A sweep takes a recursion only one step further, so what they have come to is kept.
        self.kept = np.append(np.arange(len(inputs)), recursive)
        self._rows = 2 * len(variables)
        self._steps = list(_steps(rows, depths))
        #: The rules among the inputs alone. They are cheap, and spare nodes if they come last too.
        self._closing = list(takewhile(lambda step: not depths[step.heads[0] >> 1], self._steps))
        #: The rows that a sweep combines, by which its time grows.
        self.size = sum(step.left.size for step in self._steps)
        #: How many assignments to take at a time, for their bits to fill an eighth of the memory.
        self.capacity = 64 * max(1, budget().memory // (64 * self._rows))

    def propagate(self, values: Array, sweeps: int) -> Array:
        """Return what follows from `values`, in which the rows say where each input is true and
        where it is false. An assignment with no solution may come to have an input both ways.
        """
        truth = np.zeros((self._rows, values.shape[-1]), np.uint64)
        variables = truth.reshape(-1, *values.shape[1:])
        variables[self.kept[: len(values)]] = values
        truth[_TRUE_ROW] = ONES
        take, either = truth.take, np.bitwise_or.reduce
        for steps in [*[self._steps] * sweeps, self._closing]:
            budget().check()
            for heads, left, right in steps:
                holds = take(left, 0)
                holds &= take(right, 0)
                gained = either(holds, 0) if len(holds) > 1 else holds[0]
                gained |= take(heads, 0)
                truth[heads] = gained
        return variables.take(self.kept, 0)


def implied(clauses: Sequence[Clause], literals: Sequence[int]) -> Array | None:
    """Return TRUE, FALSE or 0 for each literal, as far as trying each on its own settles them.

    Return None if that shows that there is no solution.
    """
    inputs = inputs_of(literals)
    propagator = Propagator(clauses, inputs)
    known = np.zeros((len(inputs), 2, 1), np.uint64)
    for _ in range(_PROBES):
        known = propagator.propagate(known, _SWEEPS_TO_SETTLE)
        trials = (~known[: len(inputs)].any(axis=(1, 2))).repeat(2).nonzero()[0]
        before = int(known.any(axis=(1, 2)).sum())
        for start in range(0, len(trials), propagator.capacity):
            rows = trials[start : start + propagator.capacity]
            values = known.repeat(words_for(len(rows)), axis=2)
            word, bit = divmod(np.arange(len(rows), dtype=np.uint64), 64)
            values[rows >> 1, rows & 1, word] |= 1 << bit
            failed = rows[~consistent(propagator.propagate(values, 2), len(rows))]
            known[failed >> 1, ~failed & 1] = ONES
        if not consistent(known, 1)[0]:
            return None
        settled = int(known.any(axis=(1, 2)).sum()) - before
        if settled * _TRIALS_FOR_A_FIND <= len(trials):
            break
    value = np.where(known[:, 0, 0], TRUE, np.where(known[:, 1, 0], FALSE, 0))
    return value[inputs.searchsorted(np.abs(literals))] * np.sign(literals)


def inputs_of(literals: Sequence[int]) -> Array:
    """Return their variables in order. The first is always TRUE."""
    return distinct(np.abs(np.array([TRUE, *literals], np.int64)))


def consistent(values: Array, count: int) -> Array:
    """Return, for each of `count` assignments, whether it has no input both ways."""
    both_ways = np.bitwise_or.reduce(values[:, 0] & values[:, 1], axis=0, keepdims=True)
    return ~unpacked(both_ways, count)[0]  # type: ignore[no-any-return]


def _without(numbers: Array, others: Array) -> Array:
    counts = np.bincount(numbers, minlength=int(others.max(initial=0)) + 1)
    counts[others] = 0
    return counts.nonzero()[0]


def _triples(clauses: Sequence[Clause], largest: int) -> Array:
    """Return clauses of just three literals. A longer one gets a tree of new variables."""
    tables, found = list(by_length(clauses)), [np.empty((0, 3), np.int64)]
    largest = max(largest, *(int(np.abs(table).max(initial=0)) for table in [*tables, *found]))
    for table in tables:
        while table.shape[1] > 3:
            pairs = (table.shape[1] - 1) // 2
            first, second = table[:, 1 : 1 + pairs], table[:, 1 + pairs : 1 + 2 * pairs]
            either = np.arange(first.size).reshape(first.shape) + largest + 1
            largest += first.size
            found.append(np.stack([-either, first, second], axis=2).reshape(-1, 3))
            table = np.hstack([table[:, :1], either, table[:, 1 + 2 * pairs :]])
        found.append(np.hstack([table, np.full((len(table), 3 - table.shape[1]), FALSE)]))
    triples = np.concatenate(found)
    return triples[(triples != TRUE).all(axis=1)]  # type: ignore[no-any-return]


def _depths(triples: Array, inputs: int, count: int) -> tuple[Array, Array]:
    """Put each variable one deeper than those that define it; `inputs` of them have depth 0.

    Also return the variables for which that cannot be done.
    """
    defining = triples[triples[:, 0] >= inputs]
    gates, operands = defining[:, 0].repeat(2), defining[:, 1:].ravel()
    waits = (operands >= inputs) & (operands != gates)
    order = operands[waits].argsort(kind="stable")
    gates, operands = gates[waits][order], operands[waits][order]
    uses = np.bincount(operands, minlength=count)
    firsts, missing = uses.cumsum() - uses, np.bincount(gates, minlength=count)
    depths, depth = np.zeros(count, np.int64), 0
    ready, left = inputs + (missing[inputs:] == 0).nonzero()[0], count - inputs
    recursive = ready[:0]
    while left:
        if not len(ready):
            # What is left rests on a recursion, whose variables come before their definitions.
            stuck = (depths[gates] == 0) & (depths[operands] == 0)
            ready = _without(gates[stuck], gates[stuck & (operands < gates)])
            recursive = np.append(recursive, ready)
        depths[ready] = depth = depth + 1
        left -= len(ready)
        users = gates[ranges(firsts[ready], uses[ready])]
        np.subtract.at(missing, users, 1)
        ready = distinct(users[(missing[users] == 0) & (depths[users] == 0)])
    return depths, recursive


def _steps(triples: Array, depths: Array) -> Iterator[_Step]:
    """Yield a sweep: the rules among inputs, those that lead up, and those that lead down."""
    heads = np.concatenate(triples.T)
    left, right = (np.concatenate(np.roll(triples, -i, axis=1).T) ^ 1 for i in (1, 2))
    # Only a clause with nothing else in it has to reach the row of what is false.
    kept = (heads != _FALSE_ROW) | ((left == _TRUE_ROW) & (right == _TRUE_ROW))
    heads, left, right = heads[kept], left[kept], right[kept]
    own, below = depths[heads >> 1], np.maximum(depths[left >> 1], depths[right >> 1])
    turn = np.where((own > below) | (below == 0), own, 2 * int(depths.max()) + 1 - own)
    keys = turn << 32 | heads
    order = keys.argsort(kind="stable")
    starts = run_starts(keys[order])
    lengths = np.diff(starts, append=len(order))
    heads, turn = heads[order[starts]], turn[order[starts]]
    left, right = np.append(left[order], _FALSE_ROW), np.append(right[order], _FALSE_ROW)
    order = np.lexsort((-lengths, turn))
    heads, starts, lengths = heads[order], starts[order], lengths[order]
    for begin, end in pairwise([*run_starts(turn[order]).tolist(), len(order)]):
        for some in _alike(lengths[begin:end].tolist(), begin):
            rank = np.arange(lengths[some.start])[:, None]
            rules = np.where(rank < lengths[some], starts[some] + rank, -1)
            yield _Step(heads[some], left[rules], right[rules])


def _alike(lengths: list[int], offset: int) -> Iterator[slice]:
    """Cut falling lengths into runs that waste little when each is padded to its first."""
    start = 0
    for i, length in enumerate(lengths):
        padded = (i - start) * lengths[start]
        is_wasteful = padded >= _SHORTEST_STEP and 4 * length < 3 * lengths[start]
        if is_wasteful or padded >= _LONGEST_STEP:
            yield slice(offset + start, offset + i)
            start = i
    yield slice(offset + start, offset + len(lengths))
