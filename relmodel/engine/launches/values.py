"""The values of a trace in other executions: each with a literal that says where it is taken."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from itertools import product

from relmodel.events.traces import (
    SELECT,
    Cell,
    Computed,
    Control,
    Datum,
    Decision,
    Event,
    Last,
    Number,
    Traced,
    Unknown,
    Why,
    equal,
    result,
    unequal,
)
from relmodel.query import graphs
from relmodel.sat.circuit import FALSE, TRUE, Circuit

Spread = dict[Number, int]
#: Writes, each with the literal that picks it.
Options = Sequence[tuple[Event, int]]

#: Each value of a spread takes a literal, and each combination of operands a gate. Those past
#: these bounds become one unknown value.
_MOST_VALUES, _MOST_COMBINATIONS = 64, 1024
_TOO_MANY = Unknown(Why.TOO_MANY, "a value that can be too many things to follow")


class Dependencies:
    """The open reads that values and events depend on, as masks."""

    def __init__(
        self, reads: Iterable[Event], sources: Mapping[Event, Event], control: bool
    ) -> None:
        """`sources` are those of the other reads, where they differ from the run's."""
        self._masks: dict[object, int] = {read: 1 << i for i, read in enumerate(reads)}
        self._sources, self._with_control = sources, control
        self._controls: dict[Control, int] = {}

    def of(self, datum: Datum) -> int:
        if not isinstance(datum, Traced):
            return 0
        if datum not in self._masks:
            mask = self._masks[datum] = 0
            if isinstance(datum, Computed):
                for arg in datum.args:
                    mask |= self.of(arg)
            elif isinstance(datum, Event) and (source := self._sources.get(datum, datum.source)):
                mask = self.of(source.written)
                if self._with_control:
                    mask |= self.before(source.control) | self.before(datum.control)
            self._masks[datum] = mask
        return self._masks[datum]

    def before(self, control: Control | None) -> int:
        if control is None:
            return 0
        if control not in self._controls:
            mask = self.of(control.datum) if isinstance(control, Decision) else 0
            for earlier in control.after:
                mask |= self.before(earlier)
            self._controls[control] = mask
        return self._controls[control]


def _always(*_: int) -> int:
    return TRUE


def _capped(spread: Spread, most: int, either: Callable[[int, int], int]) -> Spread:
    if len(spread) <= most:
        return spread
    values, rest = [x for x in spread if x != _TOO_MANY][: most - 1], FALSE
    for value in spread.keys() - set(values):
        rest = either(rest, spread[value])
    return {**{x: spread[x] for x in values}, _TOO_MANY: rest}


class _Spreads:
    """Computes with spreads. The value of the run itself comes first, and so is never left out."""

    def __init__(
        self,
        both: Callable[[int, int], int],
        either: Callable[[int, int], int],
        leaf: Callable[[Traced], Spread],
    ) -> None:
        self._both, self._either, self._leaf = both, either, leaf
        self.known: dict[Traced, Spread] = {}

    def of(self, datum: Datum) -> Spread:
        if not isinstance(datum, Traced):
            return {datum: TRUE}
        if datum not in self.known:
            spread = self._computed(datum) if isinstance(datum, Computed) else self._leaf(datum)
            self.known[datum] = _capped(spread, _MOST_VALUES, self._either)
        return self.known[datum]

    def _computed(self, datum: Computed) -> Spread:
        spreads, found = [self.of(arg) for arg in datum.args], Spread()
        if datum.function is SELECT and not any(isinstance(x, Unknown) for x in spreads[2]):
            ways = ((spreads[not x], holds) for x, holds in spreads[2].items())
            return self._merged(ways)
        if datum.function in (equal, unequal) and min(map(len, spreads)) > 1:
            return self._compared(spreads[0], spreads[1], int(datum.function is equal))
        if (varying := sum(len(x) > 1 for x in spreads)) > 1:
            most = max(2, int(_MOST_COMBINATIONS ** (1 / varying)))
            spreads = [_capped(x, most, self._either) for x in spreads]
        for values in product(*spreads):
            holds = TRUE
            for spread, value in zip(spreads, values, strict=True):
                holds = self._both(holds, spread[value])
            if holds != FALSE:
                value = result(datum.function, values)
                found[value] = self._either(found.get(value, FALSE), holds)
        return found

    def _compared(self, a: Spread, b: Spread, if_equal: int) -> Spread:
        def some(literals: Iterable[int]) -> int:
            return reduce(self._either, literals, FALSE)

        unknowns: list[Spread] = [
            {x: y for x, y in own.items() if isinstance(x, Unknown)} for own in (a, b)
        ]
        known = [some(y for x, y in own.items() if type(x) is int) for own in (a, b)]
        same = some(self._both(y, b[x]) for x, y in a.items() if type(x) is int and x in b)
        differs = self._both(self._both(*known), -same)
        found = self._merged([(unknowns[0], some(b.values())), (unknowns[1], known[0])])
        return {if_equal: same, 1 - if_equal: differs} | found

    def picked(self, options: Options) -> Spread:
        return self._merged((self.of(write.written), is_picked) for write, is_picked in options)

    def _merged(self, options: Iterable[tuple[Spread, int]]) -> Spread:
        found = Spread()
        for spread, is_picked in options:
            for value, holds in spread.items():
                found[value] = self._either(found.get(value, FALSE), self._both(is_picked, holds))
        return found


class Values:
    """A read that has no source, or that is not reached, has no value."""

    def __init__(
        self,
        circuit: Circuit,
        options: Mapping[Event, Options],
        sources: Mapping[Event, Event],
        reached: Callable[[Control | None], int],
        last: Callable[[Cell], Options],
    ) -> None:
        """`options` are those of the open reads, and `sources` as for `Dependencies`."""
        self._circuit, self._options, self._sources = circuit, options, sources
        self._reached, self._last = reached, last
        self._spreads = _Spreads(circuit.and_, circuit.or_, self._leaf)
        #: The same without literals, to find which values there may be.
        self._sets = _Spreads(_always, _always, self._possible)
        #: The values that each open read may have, as far as they are worked out.
        self._ranges: dict[Traced, Spread] = {}
        self._undefined: list[Event] = []
        #: Reads whose values are not followed, and why.
        self.hidden: dict[Traced, Unknown] = {}
        self._groups = self._cycles()

    def _cycles(self) -> dict[Event, list[Event]]:
        """Return for each open read those that it both takes values from and gives values to."""
        reads = list(self._options)
        needs, rows = Dependencies(reads, self._sources, control=False), [0] * len(reads)
        for i, read in enumerate(reads):
            for write, _ in self._options[read]:
                rows[i] |= needs.of(write.written)
        groups = ([reads[i] for i in graphs.members(x)] for x in graphs.components(rows))
        return {read: group for group in groups for read in group}

    def _possible(self, datum: Traced) -> Spread:
        if datum in self.hidden:
            return {self.hidden[datum]: TRUE}
        if not isinstance(datum, Event):
            return {0: TRUE, 1: TRUE}
        if datum not in self._options:
            return self._sets.of(self._source(datum).written)
        if datum not in self._ranges:
            self._fill(self._groups[datum])
        return self._ranges[datum]

    def _source(self, read: Event) -> Event:
        return self._sources.get(read) or read.source or read

    def _fill(self, group: list[Event]) -> None:
        """A value passes through each read at most once, so as many rounds find them all."""
        self._ranges |= {read: {} for read in group}
        for _ in group:
            self._circuit.deadline.check()
            self._sets.known = {}
            found = {read: self._sets.picked(self._options[read]) for read in group}
            grew = False
            for read, spread in found.items():
                spread = {**({read.value: TRUE} if read.value in spread else {}), **spread}
                merged = _capped(self._ranges[read] | spread, _MOST_VALUES, _always)
                grew |= merged.keys() != self._ranges[read].keys()
                self._ranges[read] = merged
            if not grew:
                break
        self._sets.known = {}

    def _leaf(self, datum: Traced) -> Spread:
        circuit = self._circuit
        if isinstance(datum, Last):
            return self._spreads.picked(self._last(datum.cell))
        if not isinstance(datum, Event):
            return {0: (is_zero := int(circuit.fresh(1)[0])), 1: -is_zero}
        if datum in self.hidden:
            return {self.hidden[datum]: self._reached(datum.control)}
        if datum not in self._options:
            return self._spreads.picked([(self._source(datum), self._reached(datum.control))])
        # Its sources may rest on it, so it gets variables that `finish` defines.
        self._undefined.append(datum)
        values = self._possible(datum)
        return dict(zip(values, circuit.fresh(len(values)).tolist(), strict=True))

    def of(self, datum: Datum) -> Spread:
        return self._spreads.of(datum)

    def finish(self) -> None:
        while self._undefined:
            read = self._undefined.pop()
            variables, defined = self.of(read), self._spreads.picked(self._options[read])
            # Unless some were left out, a further value has to pass through the read itself.
            others = [holds for value, holds in defined.items() if value not in variables]
            if _TOO_MANY in variables:
                defined[_TOO_MANY] = self._circuit.any([defined.get(_TOO_MANY, FALSE), *others])
            for value, variable in variables.items():
                self._circuit.define(variable, defined.get(value, FALSE))
