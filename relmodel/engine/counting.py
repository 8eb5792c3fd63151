"""Counting final states: in a dictionary while they are few, and else in a frame."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, reduce
from typing import TypeVar

import numpy as np
import polars as pl

from relmodel.engine.candidates import to_words
from relmodel.engine.states import State, Tabulated, rank, satisfies
from relmodel.program.expressions import Apply, Expr, Slot, Value, subexpressions
from relmodel.query.bits import unpacked, words_for
from relmodel.query.relation import Array, collect

T = TypeVar("T")

#: Each is as wide as the batch, so holding one for every state would take too much memory.
_MASKS_AT_A_TIME = 256
#: Splitting masks into more states than this takes longer than a query on a frame.
_FEW = 1024
#: A log writes out the combinations of a few places beforehand. It saves time only if they are
#: few, and far fewer than the states.
_MOST_COMBINATIONS, _STATES_PER_COMBINATION = 4096, 16
#: Fewer rows than this take too little memory to be worth grouping early.
_WORTH_GROUPING = 1 << 19
#: Twins can multiply a count past what a frame can add up.
_LARGEST_COUNT = 1 << 48


class StateCounter:
    def __init__(self) -> None:
        self._few: dict[State, int] = {}
        #: For each place in a state, the number that stands for each value in the frames.
        self._codes: list[dict[Value, int]] = []
        self._frames: list[pl.DataFrame] = []
        self._rows = self._grouped = 0

    def __len__(self) -> int:
        """At most about twice the number of states."""
        return len(self._few) + self._rows

    def add(self, state: State, count: int) -> None:
        self._few[state] = self._few.get(state, 0) + count

    def add_spreads(self, mask: int, spreads: Sequence[Mapping[Value, int]]) -> None:
        """Count the candidates in a mask, given where each place has each value."""
        if mask.bit_length() > _FEW and _may_be_many(mask, spreads):
            self._add_columns(mask, spreads)
            return
        few = self._few
        for part in split(mask, [list(spread.items()) for spread in spreads]):
            for state, where in part:
                few[state] = few.get(state, 0) + where.bit_count()

    def update(self, states: Mapping[State, int]) -> None:
        if isinstance(states, ManyStates):
            coded = (self._coded(i, x)[states.column(i)] for i, x in enumerate(states.listed))
            self._append(list(coded), states.counts)
        else:
            for state, count in states.items():
                self.add(state, count)

    def _coded(self, place: int, values: Sequence[Value]) -> Array:
        self._codes += [{} for _ in range(place + 1 - len(self._codes))]
        codes = self._codes[place]
        numbers = [codes.setdefault(value, len(codes)) for value in values]
        return np.array(numbers, np.min_scalar_type(len(codes)))

    def _add_columns(self, mask: int, spreads: Sequence[Mapping[Value, int]]) -> None:
        count = mask.bit_length()
        rows = unpacked(to_words([mask], words_for(count)), count)[0].nonzero()[0]
        columns = []
        for place, spread in enumerate(spreads):
            # A mask for each bit of a value's position, as values may be thousands.
            planes = [0] * max(1, (len(spread) - 1).bit_length())
            for position, where in enumerate(spread.values()):
                for bit in range(position.bit_length()):
                    planes[bit] |= where if position >> bit & 1 else 0
            bits = unpacked(to_words([x & mask for x in planes], words_for(count)), count)
            positions = sum(row[rows].astype(np.uint32) << bit for bit, row in enumerate(bits))
            columns.append(self._coded(place, list(spread))[positions])
        self._append(columns, np.ones(len(rows), np.int64))

    def _append(self, columns: Sequence[Array], counts: Array) -> None:
        named = {str(place): column for place, column in enumerate(columns)}
        self._frames.append(pl.DataFrame({**named, "count": counts}))
        self._rows += len(counts)
        # Grouping whenever the rows have doubled keeps both time and memory in proportion.
        if self._rows > 2 * max(self._grouped, _WORTH_GROUPING):
            self._group()

    def _group(self) -> pl.DataFrame:
        whole = pl.concat(self._frames, how="vertical_relaxed")
        self._frames = [collect(whole.lazy().group_by(pl.exclude("count")).sum(), whole.height)]
        self._rows = self._grouped = self._frames[0].height
        return self._frames[0]

    def counted(self) -> Mapping[State, int]:
        if not self._frames:
            return self._few
        if max(self._few.values(), default=0) > _LARGEST_COUNT:
            frames = ManyStates(self._group(), [list(codes) for codes in self._codes])
            return Counter(frames) + Counter(self._few)
        if self._few:
            few, self._few = self._few, {}
            columns = [self._coded(*column) for column in enumerate(zip(*few, strict=True))]
            self._append(columns, np.array(list(few.values()), np.int64))
        many = ManyStates(self._group(), [list(codes) for codes in self._codes])
        return many if len(many) > _FEW else dict(many)


def _may_be_many(mask: int, spreads: Sequence[Mapping[Value, int]]) -> bool:
    states = 1
    for spread in spreads:
        states *= sum(bool(where & mask) for where in spread.values())
    return min(states, mask.bit_count()) > _FEW


class ManyStates(Tabulated):
    """It becomes a dictionary only if it is used as one. Logs and verdicts do without."""

    def __init__(self, frame: pl.DataFrame, listed: Sequence[Sequence[Value]]) -> None:
        self._frame = frame
        #: For each place, the values that the numbers in its column stand for.
        self.listed = listed

    def column(self, place: int) -> Array:
        return self._frame.to_series(place).to_numpy()

    @property
    def counts(self) -> Array:
        return self._frame["count"].to_numpy()

    @cached_property
    def _dictionary(self) -> dict[State, int]:
        columns = (map(x.__getitem__, self.column(i).tolist()) for i, x in enumerate(self.listed))
        return dict(zip(zip(*columns, strict=True), self.counts.tolist(), strict=True))

    def __getitem__(self, state: State) -> int:
        return self._dictionary[state]

    def __iter__(self) -> Iterator[State]:
        return iter(self._dictionary)

    def __len__(self) -> int:
        return self._frame.height

    def __repr__(self) -> str:
        return repr(self._dictionary)

    def counts_by(self, proposition: Expr) -> tuple[int, int]:
        meets = self.meeting(proposition)
        return sum(self.counts[meets].tolist()), sum(self.counts[~meets].tolist())

    def meeting(self, proposition: Expr) -> Array:
        """Return whether each state meets a proposition."""
        if type(proposition) is Apply and proposition.name in ("and", "or"):
            combine = np.logical_and if proposition.name == "and" else np.logical_or
            return reduce(combine, map(self.meeting, proposition.args))
        if type(proposition) is Apply and proposition.name == "not":
            return ~self.meeting(proposition.args[0])
        places = [x.number for x in subexpressions(proposition) if type(x) is Slot]
        groups, combinations = self._combinations(places)
        state: list[Value] = [0] * len(self.listed)
        truths = []
        for values in combinations:
            for place, value in zip(places, values, strict=True):
                state[place] = value
            truths.append(satisfies(tuple(state), proposition))
        return np.array(truths)[groups]

    def _combinations(self, places: Sequence[int]) -> tuple[Array, list[State]]:
        """Number each state by its values at some places, and say what each number stands for."""
        groups, combinations = np.zeros(len(self), np.int64), [State()]
        for place in places:
            values = self.listed[place]
            groups = groups * len(values) + self.column(place)
            kept: Sequence[int] = range(len(combinations) * len(values))
            if len(kept) > len(self):
                present, groups = np.unique(groups, return_inverse=True)
                kept = present.tolist()
            combinations = [
                (*combinations[x // len(values)], values[x % len(values)]) for x in kept
            ]
        return groups, combinations

    def lines(self, template: str) -> Iterator[str]:
        pieces = [x.replace("\0", "%%") for x in template.replace("%%", "\0").split("%s")]
        parts, keys = [], []
        # Places go in runs whose combinations are few, so that each is written only once.
        for run in self._runs():
            groups, combinations = self._combinations(run)
            part = "".join(pieces[place] + "%s" for place in run)
            part += pieces[-1] if run[-1] == len(self.listed) - 1 else ""
            parts.append((np.array([part % x for x in combinations], object), groups))
            key = np.zeros(len(self), np.int64)
            for place in run:
                ranks = list(map(rank, self.listed[place]))
                positions = np.argsort(sorted(range(len(ranks)), key=ranks.__getitem__))
                key = key * len(ranks) + positions[self.column(place)]
            keys.append(key)
        order = np.lexsort(keys[::-1])
        return map("".join, zip(*(texts[groups[order]] for texts, groups in parts), strict=True))

    def _runs(self) -> list[list[int]]:
        runs: list[list[int]] = []
        size, most = 0, min(_MOST_COMBINATIONS, len(self) // _STATES_PER_COMBINATION)
        for place, values in enumerate(self.listed):
            if not 0 < (size := size * len(values)) <= most:
                runs.append([])
                size = len(values)
            runs[-1].append(place)
        return runs


def split(
    mask: int, spreads: Sequence[Sequence[tuple[T, int]]]
) -> Iterator[list[tuple[tuple[T, ...], int]]]:
    """Split candidates by their entry in each spread. The result comes in short lists."""
    stack: list[tuple[int, list[tuple[tuple[T, ...], int]]]] = [(0, [((), mask)])]
    while stack:
        depth, parts = stack.pop()
        for spread in spreads[depth:]:
            if len(parts) > _MASKS_AT_A_TIME:
                stack.append((depth, parts[len(parts) // 2 :]))
                parts = parts[: len(parts) // 2]
            parts = [
                ((*prefix, value), both)
                for prefix, before in parts
                for value, holds in spread
                if (both := before & holds)
            ]
            depth += 1
        yield parts
