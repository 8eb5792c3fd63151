"""Pieces as frames: their tests, events, candidates and values."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from relmodel.base.errors import LimitError
from relmodel.base.limits import budget
from relmodel.events.values import Spread
from relmodel.program.expressions import Invalid, Value
from relmodel.query.relation import Array
from relmodel.running.wording import valid
from relmodel.tools.executions.listing import NARROW_IT, Summary
from relmodel.tools.executions.names import Names
from relmodel.tools.executions.pieces import Piece, entries
from relmodel.tools.explain.events import UNKNOWN, accessed, described, kind

_TESTS = pl.Schema({
    "test": pl.String, "name": pl.String, "file": pl.String, "architecture": pl.String,
    "condition": pl.String, "cut_loops": pl.Boolean, "exhaustive": pl.Boolean, "error": pl.String,
})  # fmt: skip
_EVENTS: dict[str, Any] = {
    "test": pl.String, "event": pl.Int64, "skeleton": pl.Int64, "name": pl.String,
    "thread": pl.Int64, "step": pl.Int64, "kind": pl.String, "location": pl.String,
    "tags": pl.List(pl.String), "instruction": pl.String, "line": pl.Int64,
}  # fmt: skip
_VALUES = pl.Schema({"value": pl.Int64, "old": pl.Int64, "text": pl.String})
#: With the copies that are made on the way into a frame.
_BYTES_PER_CELL, _BYTES_PER_VALUE = 16, 96
#: A row of `events`, which is made from Python's objects.
BYTES_PER_EVENT = 600


def afford(size: int, what: str) -> None:
    budget().check()
    if size > budget().memory:
        raise LimitError(
            f"{what} would pass the memory limit of {budget().memory / 2**30:.3g} GB; "
            f"{NARROW_IT}, or take them in batches from stream_executions"
        )


def joined(arrays: Iterable[Array], dtype: type = np.int64) -> Array:
    return np.concatenate([np.empty(0, dtype), *arrays])


def _repeated(values: pl.Series, counts: Sequence[int]) -> pl.Series:
    return values.gather(np.arange(len(counts)).repeat(counts))


def test_column(pieces: Sequence[Piece], counts: Sequence[int]) -> pl.Series:
    return _repeated(pl.Series("test", [valid(x.test) for x in pieces], pl.String), counts)


def tests_frame(summaries: Sequence[Summary]) -> pl.DataFrame:
    rows = []
    for summary in summaries:
        row: dict[str, object] = {"test": summary.id}
        if failure := summary.failure:
            row |= {"name": failure.test or None, "file": failure.file, "error": str(failure.error)}
        else:
            row |= {"cut_loops": summary.cut_loops, "exhaustive": summary.exhaustive}
        if test := summary.test:
            row |= {"name": test.name, "file": test.span.source.name}
            row["architecture"] = test.architecture.name
            row["condition"] = test.conditions[0].text if test.conditions else None
        rows.append({key: valid(x) if isinstance(x, str) else x for key, x in row.items()})
    return pl.DataFrame(rows, _TESTS)


def events_frame(pieces: Sequence[Piece]) -> pl.DataFrame:
    rows = []
    for piece in {(piece.test, piece.skeleton_id): piece for piece in pieces}.values():
        events = zip(piece.skeleton.events, described(piece.skeleton), strict=True)
        rows += [
            (
                valid(piece.test),
                number,
                piece.skeleton_id,
                about.name,
                about.thread,
                None if about.thread is None else about.step,
                kind(event),
                None if event.location is None else str(event.location),
                list(about.tags),
                about.instruction or None,
                about.line,
            )
            for number, (event, about) in enumerate(events, piece.first_event)
        ]
    return pl.DataFrame(rows, _EVENTS, orient="row")


def candidates_frame(pieces: Sequence[Piece]) -> pl.DataFrame:
    """A column is null for the tests that lack its check, its condition or its part of a state."""
    counts = [len(piece) for piece in pieces]
    starts, total = np.cumsum([0, *counts]).tolist(), sum(counts)
    truths: dict[tuple[str, Hashable], list[tuple[int, Array]]] = {("condition", None): []}
    for piece, start in zip(pieces, starts, strict=False):
        for key, column in _truths(piece):
            truths.setdefault(key, []).append((start, column))
    states = _states(pieces)
    afford(total * (_BYTES_PER_CELL * (4 + len(states)) + len(truths)), "the candidates")
    firsts = np.cumsum([0, *(len(piece.states) for piece in pieces)])
    endings = joined(piece.endings + first for piece, first in zip(pieces, firsts, strict=False))
    columns = [
        test_column(pieces, counts),
        pl.Series("candidate", joined(piece.ids for piece in pieces)),
        _repeated(pl.Series("skeleton", [x.skeleton_id for x in pieces], pl.Int64), counts),
        pl.Series("allowed", joined((piece.allowed for piece in pieces), np.bool_)),
        *(_with_gaps(name, parts, total) for (name, _), parts in truths.items()),
        *(column.gather(endings) for column in states),
    ]
    names = Names()
    return pl.DataFrame({names.fresh(column.name): column for column in columns})


def _truths(piece: Piece) -> Iterator[tuple[tuple[str, Hashable], Array]]:
    """Yield Boolean columns by their names, and by what tells equal names apart."""
    conditions = piece.skeleton.test.conditions
    if conditions:
        yield ("condition", None), piece.meets(conditions[0].proposition)
    names = Names()
    for condition in conditions if len(conditions) > 1 else ():
        name = names.fresh(f"condition {condition.name or ''}".strip())
        yield (name, "condition"), piece.meets(condition.proposition)
    yield from piece.checks.items()


def _with_gaps(name: str, parts: Iterable[tuple[int, Array]], total: int) -> pl.Series:
    values, absent = np.zeros(total, np.bool_), np.ones(total, np.bool_)
    for start, part in parts:
        values[start : start + len(part)], absent[start : start + len(part)] = part, False
    return pl.Series(name, values).set(pl.Series(absent), None)


def _states(pieces: Sequence[Piece]) -> list[pl.Series]:
    """Return a column for each label, with a row for each state of each piece."""
    columns: dict[str, dict[int, Value]] = {}
    total = 0
    for piece in pieces:
        test, names = piece.skeleton.test, Names()
        for place, observed in enumerate(test.observed[: test.shown]):
            column = columns.setdefault(names.fresh(observed.label), {})
            column |= {i: state[place] for i, state in enumerate(piece.states, total) if state}
        total += len(piece.states)
    afford(total * len(columns) * _BYTES_PER_CELL, "the final states")
    return [_state_column(label, cells, total) for label, cells in columns.items()]


def _state_column(label: str, cells: dict[int, Value], total: int) -> pl.Series:
    numbers = list(map(_number, cells.values()))
    if None in numbers:
        values = pl.Series(label, [*map(str, cells.values()), None], pl.String)
    else:
        values = pl.Series(label, [*numbers, None], pl.Int64)
    places = np.full(total, len(cells))
    places[list(cells)] = np.arange(len(cells))
    return values.gather(places)


def _number(value: Value | None) -> int | None:
    return int(value) if isinstance(value, int) and -(2**63) <= value < 2**63 else None


def values_frame(pieces: Sequence[Piece]) -> pl.DataFrame:
    pieces = [piece for piece in pieces if len(piece)]
    accesses = [
        [i for i, x in enumerate(piece.skeleton.events) if x.reads or x.value is not None]
        for piece in pieces
    ]
    counts = [len(piece) * len(own) for piece, own in zip(pieces, accesses, strict=True)]
    afford(sum(counts) * _BYTES_PER_VALUE, "the values")
    # Few values differ, so each distinct one gets a number, and a row that is made once.
    known: dict[tuple[Value | None, ...], int] = {}
    candidates, events, codes = [], [], []
    for piece, own in zip(pieces, accesses, strict=True):
        budget().check()
        table = np.empty((len(piece), len(own)), np.int64)
        for column, event in enumerate(own):
            spreads = accessed(piece.skeleton, piece.candidates.values, event)
            table[:, column] = _coded(spreads, piece.candidates.count, known)[piece.places]
        candidates.append(piece.ids.repeat(len(own)))
        events.append(np.tile(np.array(own, np.int64) + piece.first_event, len(piece)))
        codes.append(table.ravel())
    distinct = pl.DataFrame(list(map(_value_row, known)), _VALUES, orient="row")
    ids = pl.Series("candidate", joined(candidates)), pl.Series("event", joined(events))
    places = joined(codes)
    return pl.DataFrame([test_column(pieces, counts), *ids, *(x.gather(places) for x in distinct)])


def _coded(spreads: list[Spread], count: int, known: dict[tuple[Value | None, ...], int]) -> Array:
    """Return the number that `known` has for each candidate's values in some spreads."""
    options = product(*([*spread, None] for spread in spreads))
    codes = np.array([known.setdefault(values, len(known)) for values in options])
    table = codes.reshape([len(spread) + 1 for spread in spreads])
    found: Array = table[tuple(entries(spread, count) for spread in spreads)]
    return found


def _value_row(values: tuple[Value | None, ...]) -> tuple[int | None, int | None, str]:
    texts = (UNKNOWN if x is None or isinstance(x, Invalid) else str(x) for x in values)
    old = _number(values[0]) if len(values) > 1 else None
    return _number(values[-1]), old, "->".join(texts)
