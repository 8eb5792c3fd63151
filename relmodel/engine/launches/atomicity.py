"""Asking the model whether updates are atomic, as a pool takes for granted that they are."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Sequence
from itertools import combinations, islice

from relmodel.engine.launches.candidates import Candidates
from relmodel.engine.launches.formula import Formula
from relmodel.engine.launches.model import Rules
from relmodel.events.traces import Actor, Cell, Event, Last, Trace, apply
from relmodel.sat.circuit import FALSE

#: Who makes a relaxed update, and the tags of its write.
Update = tuple[Actor, frozenset[str]]
#: Enough gates for the orders of two updates.
_ALLOWANCE = 100


class Atomicity:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._answers: dict[Hashable, bool] = {}

    def holds(self, pool: Sequence[Event]) -> bool:
        """Whether no update can be lost among those that have these writes."""
        kinds: dict[Hashable, dict[Actor, frozenset[str]]] = {}
        for write in pool:
            if write.actor and "RMW" in write.tags:
                own = kinds.setdefault((write.tags, *write.actor.scopes.values()), {})
                own[write.actor] = write.tags
        samples = [sample for own in kinds.values() for sample in islice(own.items(), 2)]
        return all(self._is_atomic(*pair) for pair in combinations(samples, 2))

    def _is_atomic(self, first: Update, second: Update) -> bool:
        (one, tags), (other, other_tags) = first, second
        if one is other:
            return True
        shared = tuple(x for x in one.scopes if one.scopes[x] == other.scopes[x])
        key = tags, other_tags, shared
        if key not in self._answers:
            self._answers[key] = not self._may_lose([first, second])
        return self._answers[key]

    def _may_lose(self, updates: Sequence[Update]) -> bool:
        """Whether a counter may end as 1, if two updates like these each add 1 to it."""
        trace, cell = Trace(), Cell("", 0, 4, 0, is_of_block=False)
        cell.is_shared = True
        for actor, tags in updates:
            read = Event(actor, 0, tags - {"W"} | {"R"}, None, None)
            write = Event(actor, 1, tags, None, None)
            read.cell = write.cell = cell
            read.source, write.written = cell.writer, apply(operator.add, [read, 1])
            cell.writer = write
            trace.events += read, write
            trace.link("same-update", [read], [write])
        formula = Formula(Candidates([trace], self._rules, _ALLOWANCE), 0)
        return bool(formula.first([formula.values.of(Last(cell)).get(1, FALSE)]))
