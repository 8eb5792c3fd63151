"""A skeleton's values. clingo's arithmetic is not ours, so each expression becomes a table."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from math import prod
from typing import NamedTuple

from relmodel.base.errors import LimitError
from relmodel.base.limits import budget
from relmodel.events.skeletons import Skeleton, shown_as
from relmodel.program.expressions import (
    SYMBOLIC,
    Address,
    Apply,
    Expr,
    Invalid,
    Slot,
    Value,
    conjuncts,
    op,
    subexpressions,
    substitute,
)
from relmodel.tools.plan.syntax import Body, atom, constant, error, rule

#: Each row is a rule, so this is already megabytes of text for one skeleton.
MOST_ROWS = 100_000
#: The scope of the filter, whose slots are the observed values.
_FINAL = -1


class _Quantity(NamedTuple):
    """Something that has one value in each execution."""

    #: Gives the atom that says that it has a value.
    has: Callable[[str], str]
    values: Sequence[Value]


_Row = tuple[Value, Body]


def slots(expr: Expr | None) -> list[Slot]:
    return [] if expr is None else [x for x in subexpressions(expr) if type(x) is Slot]


class Values:
    """`lines` say what is written, which executions take the skeleton's paths, and how they end."""

    def __init__(self, skeleton: Skeleton, guard: Body) -> None:
        self._skeleton, self._guard = skeleton, guard
        self._reads = {
            read: _Quantity(partial(atom, "read_value", read), []) for read in skeleton.sources
        }
        self._observed: dict[int, _Quantity] = {}
        self._parts: dict[tuple[int, Expr], _Quantity] = {}
        self.lines: list[str] = []
        self._writes = self._written()
        # A value passes through each read at most once, or else depends on itself.
        for _ in skeleton.sources:
            reads = {read: self._read(read) for read in skeleton.sources}
            if all(len(reads[x].values) == len(self._reads[x].values) for x in reads):
                break
            self._reads, self._parts, self.lines = reads, {}, []
            self._writes = self._written()
        if skeleton.complete:
            # A variable that is cut comes after its cells.
            observed = skeleton.test.observed
            for i in sorted(range(len(observed)), key=lambda i: observed[i].thread == -1):
                self._observed[i] = self._final(i)
        for path, start in zip(skeleton.paths, skeleton.starts, strict=True):
            for constraint in path.constraints:
                self._require(constraint, start)
        for conjunct in conjuncts(skeleton.filter):
            self._require(conjunct, _FINAL)

    def _read(self, read: int) -> _Quantity:
        offered = (x for write in self._skeleton.sources[read] for x in self._writes[write].values)
        return self._reads[read]._replace(values=list(dict.fromkeys(offered)))

    def _written(self) -> dict[int, _Quantity]:
        skeleton, writes = self._skeleton, {}
        for number, event in enumerate(skeleton.events):
            if event.value is not None:
                rows = self._rows(event.value, skeleton.starts[skeleton.thread_of(number)])
                writes[number] = self._define(partial(atom, "write_value", number), list(rows))
        return writes

    def _final(self, index: int) -> _Quantity:
        skeleton = self._skeleton
        observed, shown = skeleton.test.observed[index], index < skeleton.test.shown
        rows: list[_Row] = []
        if isinstance(observed.place, Address):
            for write in skeleton.finals[observed.place]:
                has, values = self._writes[write]
                rows += [
                    (_value(shown_as(observed, x)), [atom("fw", write), has(constant(x))])
                    for x in values
                ]
        elif observed.thread == -1:
            rows += self._rows(skeleton.register(observed), _FINAL)
        else:
            rows += self._rows(skeleton.register(observed), skeleton.starts[observed.thread or 0])
        for value, body in rows:
            if shown and isinstance(value, Invalid):
                self._add(error(value), body)
        predicate = "final" if shown else "observed"
        return self._define(partial(atom, predicate, constant(observed.label)), rows)

    def _require(self, condition: Expr, start: int) -> None:
        for value, body in self._rows(condition, start):
            if value == 0:
                self._add("", body)
            elif isinstance(value, Invalid):
                self._add(error(value), body)

    def _add(self, head: str, body: Body) -> None:
        self.lines.append(rule(head, [*self._guard, *body]))

    def _define(self, has: Callable[[str], str], rows: Sequence[_Row]) -> _Quantity:
        for value, body in rows:
            self._add(has(constant(value)), body)
        return _Quantity(has, list(dict.fromkeys(value for value, _ in rows)))

    def _rows(self, expr: Expr, start: int) -> Iterator[_Row]:
        """Yield each value of an expression, with when it has it. `start` is its first event."""
        budget().check()
        parts: Sequence[Expr] = slots(expr)
        # A table on many reads would be exponential, so each operator then gets its own.
        if len(parts) > 2 and type(expr) is Apply:
            name, args = expr.name, expr.args
            if name in ("and", "or") and len(args) > 2:
                args = op(name, *args[:-1]), args[-1]
            expr, parts = op(name, *args), [x for x in dict.fromkeys(args) if type(x) in SYMBOLIC]
        quantities = [self._quantity(part, start) for part in parts]
        if len(self.lines) + prod(len(x.values) for x in quantities) > MOST_ROWS:
            message = f"more than {MOST_ROWS:,} combinations of values to list"
            raise LimitError(message, self._skeleton.test.span)
        for values in product(*(x.values for x in quantities)):
            body = [x.has(constant(value)) for x, value in zip(quantities, values, strict=True)]
            yield _value(substitute(expr, dict(zip(parts, values, strict=True)))), body

    def _quantity(self, part: Expr, start: int) -> _Quantity:
        if type(part) is Slot and start == _FINAL:
            return self._observed[part.number]
        if type(part) is Slot:
            return self._reads[start + part.number]
        if (start, part) not in self._parts:
            rows = list(self._rows(part, start))
            self._parts[start, part] = self._define(partial(atom, "value", len(self._parts)), rows)
        return self._parts[start, part]


def _value(expr: Expr) -> Value:
    assert isinstance(expr, int | Address | str)
    return expr


def event_values(skeleton: Skeleton, guard: Body) -> Iterator[str]:
    """Yield what `different-values` compares. As in herd7, an update has no value."""
    for number, event in enumerate(skeleton.events):
        if event.reads != (event.value is not None):
            source = atom("read_value" if event.reads else "write_value", number, "V")
            yield rule(atom("event_value", number, "V"), [*guard, source])
        elif "value" in (keys := dict(event.keys)):
            yield rule(atom("event_value", number, constant(keys["value"])), guard)
