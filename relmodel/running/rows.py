"""A test's result under a model as plain data, which is what is stored, exported and compared."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, get_type_hints

import polars as pl

from relmodel.base.errors import InputError, LimitError, UnsupportedError
from relmodel.engine.outcome import Failure, Result
from relmodel.running.wording import valid

OK = "ok"
_EXIT_STATUS = {OK: 0} | {x.label: x.status for x in (InputError, UnsupportedError, LimitError)}


class Row(NamedTuple):
    file: str
    #: The test's place in its file, from 0. Most files hold one test.
    position: int
    test: str
    model: str
    #: "ok", or why there is no verdict: "error", "unsupported" or "limit".
    status: str
    message: str = ""
    #: Never, Sometimes or Always: a word for each of the test's conditions.
    observation: str = ""
    #: Ok, No or Undef, likewise.
    validation: str = ""
    #: The allowed executions in which the first proposition is true, and false.
    positive: int = 0
    negative: int = 0
    #: If not `exhaustive`, these only say which conditions can be true and which can be false.
    states: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    cut_loops: bool = False
    exhaustive: bool = True
    seconds: float = 0.0
    #: A digest of all that the result depends on, apart from the limits.
    key: str = ""
    #: The limits that cut the work short, if any did.
    limits: str = ""

    @property
    def ok(self) -> bool:
        return self.status == OK

    @property
    def exit_status(self) -> int:
        return _EXIT_STATUS[self.status]

    @property
    def answer(self) -> tuple[object, ...]:
        """What two models must have in common to agree. Counts of executions are not part of it."""
        return self.status, self.observation, frozenset(self.states), self.flags

    def without_states(self) -> Row:
        """Return the row that --verdict-only would have given."""
        if not (self.ok and self.exhaustive):
            return self
        observations = self.observation.split() if self.states else []
        return self._replace(
            states=_witnessed((x != "Never", x != "Always") for x in observations),
            positive=min(self.positive, 1),
            negative=min(self.negative, 1),
            exhaustive=False,
        )

    def moved(self, file: str, model: str) -> Row:
        """Return the row for a copy of its test, under a copy of its model."""
        return self._replace(file=valid(file), model=valid(model))


def row_of(result: Result, position: int, model: str) -> Row:
    names = valid(result.file), position, valid(result.test), valid(model)
    if isinstance(result, Failure):
        return Row(*names, result.error.label, valid(str(result.error)))
    if error := result.inconclusive:
        return Row(*names, LimitError.label, valid(str(error)), cut_loops=True)
    verdicts = result.verdicts
    counts = [(verdict.positive, verdict.negative) for verdict in verdicts]
    positive, negative = counts[0] if counts else (0, 0)
    validations = ("Undef" if result.undefined else "Ok" if x.holds else "No" for x in verdicts)
    return Row(
        *names,
        OK,
        observation=" ".join([verdict.observation for verdict in verdicts]),
        validation=" ".join(validations),
        positive=positive if result.exhaustive else min(positive, 1),
        negative=negative if result.exhaustive else min(negative, 1),
        states=tuple(result.state_lines()) if result.exhaustive else _witnessed(counts),
        flags=tuple(sorted(result.flags)),
        cut_loops=result.cut_loops,
        exhaustive=result.exhaustive,
        seconds=result.seconds,
    )


def _witnessed(counts: Iterable[tuple[int, int]]) -> tuple[str, ...]:
    """`counts` has, for each condition, the executions in which it is true and false."""
    return tuple(
        f"condition {number} is {truth}"
        for number, (positive, negative) in enumerate(counts, 1)
        for truth, count in (("true", positive), ("false", negative))
        if count
    )


def comparable(rows: list[Row]) -> list[Row]:
    """Return one test's rows, all without states if some model had too many to list them."""
    return rows if all(row.exhaustive for row in rows) else [row.without_states() for row in rows]


def frame_of(kind: type[NamedTuple], records: Iterable[tuple[Any, ...]]) -> pl.DataFrame:
    """Return records as a frame with a typed column for each field, even if there are none."""
    types: Mapping[object, Any] = {tuple[str, ...]: pl.List(pl.String)}
    schema = {name: types.get(hint, hint) for name, hint in get_type_hints(kind).items()}
    return pl.DataFrame(list(records), schema, orient="row")
