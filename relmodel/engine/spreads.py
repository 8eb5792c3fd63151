"""The values of a skeleton's reads as literals."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import chain
from operator import neg
from weakref import proxy

from relmodel.events.skeletons import Skeleton
from relmodel.events.values import Logic, Spread, Valuation
from relmodel.program.expressions import Expr
from relmodel.query import graphs
from relmodel.sat.circuit import FALSE, TRUE, Circuit, Clause
from relmodel.sat.domains import one_just_if

#: A spread of more values has more gates than the same value has as bits.
MOST_VALUES = 128


class _OnDemand(dict[int, Spread]):
    def __init__(self, fill: Callable[[int], None]) -> None:
        self._fill = fill

    def __missing__(self, read: int) -> Spread:
        self._fill(read)
        return self[read]


class LiteralValuation(Valuation):
    """A literal is true at least where its value is taken, so they may only be forbidden.

    Only the reads that something asks about get gates.
    """

    def __init__(self, skeleton: Skeleton, picks: Sequence[int], circuit: Circuit) -> None:
        self._circuit = circuit
        #: Whether some spread has had to leave values out.
        self.is_cut = False
        logic = Logic(TRUE, FALSE, circuit.and_, circuit.or_, neg, MOST_VALUES)
        super().__init__(skeleton, picks, logic)

    def _propagate(self) -> None:
        # A cycle would keep the circuit in memory until garbage is sought.
        self._reads = _OnDemand(partial(LiteralValuation._fill, proxy(self)))

    def _spread(self, expr: Expr, thread: int) -> Spread:
        spread = super()._spread(expr, thread)
        self.is_cut |= len(spread) >= MOST_VALUES
        return spread

    def of_read(self, read: int) -> Spread:
        spread = self._reads[read]
        self.is_cut |= len(spread) >= MOST_VALUES
        return spread

    def one_each(self) -> list[Clause]:
        """Say that each read so far has just one value, as it does if none depends on itself."""
        spreads = list(map(self.of_read, list(self._reads)))
        if self.is_cut:
            return []
        return [x for own in spreads for x in one_just_if([*own.values()], TRUE, self._circuit)]

    @cached_property
    def cycles(self) -> dict[int, list[int]]:
        """For each read whose value may come from itself, all the reads on those cycles."""
        skeleton = self._skeleton
        rows = [sum(1 << x for x in skeleton.reads_for(w)) for w in range(len(skeleton.events))]
        needs = [0] * len(rows)
        for read, sources in self.sources.items():
            for write, picked in sources:
                needs[read] |= rows[write] if picked != FALSE else 0
        groups = (list(graphs.members(x)) for x in graphs.cyclic(needs, graphs.components(needs)))
        return {read: group for group in groups for read in group}

    def _fill(self, first: int) -> None:
        self._circuit.deadline.check()
        if not (group := self.cycles.get(first)):
            self._reads[first] = self._read(first)
            return
        # Such reads get a variable for each value, defined once all are there. Each round
        # follows one more write, and a value passes through a read or a write at most once.
        paths = self._skeleton.paths
        writes = sum(x.most_computed or len(x.computed_writes) for x in paths)
        for read in group:
            self._reads[read] = {0: self._fresh()} if self._skeleton.guard(read) else {}
        for _ in range(min(len(group), writes + 1)):
            if not self._add_values(group):
                break
        for read in group:
            defined = self._read(read)
            for value, variable in self._reads[read].items():
                self._circuit.define(variable, defined.get(value, FALSE))

    def _add_values(self, group: Sequence[int]) -> bool:
        self._circuit.deadline.check()
        sources = {x: [w for w, picked in self.sources[x] if picked != FALSE] for x in group}
        written = {w: list(self.written(w)) for w in dict.fromkeys(chain(*sources.values()))}
        grew = False
        for read, writes in sources.items():
            spread = self._reads[read]
            values = dict.fromkeys(chain.from_iterable(map(written.__getitem__, writes)))
            for value in [x for x in values if x not in spread][: MOST_VALUES - len(spread)]:
                spread[value], grew = self._fresh(), True
        self._memo.clear()
        return grew

    def _fresh(self) -> int:
        return int(self._circuit.fresh(1)[0])
