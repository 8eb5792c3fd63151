"""What a test comes to under a model."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property, lru_cache

from relmodel.algebra.plan import UNDEFINED_FLAG
from relmodel.base.errors import InconclusiveError, RelmodelError
from relmodel.base.source import Span
from relmodel.engine.model import Model
from relmodel.program.expressions import Apply, Expr, Slot, Value, compute
from relmodel.program.litmus import Condition, Quantifier, Test

State = tuple[Value, ...]
#: The elements of an array that is shown whole.
_ARRAY = re.compile(r"(\S+)\{0\}=%s;(?: \1\{[0-9]+\}=%s;)*")


class Observation(StrEnum):
    NEVER = "Never"
    SOMETIMES = "Sometimes"
    ALWAYS = "Always"
    INCONCLUSIVE = "Inconclusive"


@dataclass(frozen=True)
class Verdict:
    """The answer to one condition."""

    condition: Condition
    #: The allowed executions in which the proposition is true, and those in which it is false.
    positive: int
    negative: int
    #: If not, the counts leave out executions that may end otherwise.
    conclusive: bool = True

    @property
    def observation(self) -> Observation:
        if not self.conclusive:
            return Observation.INCONCLUSIVE
        if not self.positive:
            return Observation.NEVER
        return Observation.SOMETIMES if self.negative else Observation.ALWAYS

    @property
    def holds(self) -> bool:
        """Whether the condition is known to be true with its quantifier: herd7's Ok."""
        if not self.conclusive:
            return False
        if self.condition.quantifier is Quantifier.FORALL:
            return not self.negative
        return bool(self.positive) == (self.condition.quantifier is Quantifier.EXISTS)


@dataclass(frozen=True)
class Outcome:
    test: str
    file: str
    architecture: str
    model: str
    #: What each place in a state is the value of.
    labels: Sequence[str]
    #: The final states, each with its number of allowed executions.
    states: Mapping[State, int]
    conditions: Sequence[Condition]
    flags: frozenset[str] = frozenset()
    #: Whether some allowed execution was dropped at the loop bound.
    cut_loops: bool = False
    #: A loop that still changed something at the limit, so that no verdict is conclusive.
    open_loop: Span | None = None
    #: If not, `states` holds witnesses only, and counts say no more than zero or not.
    exhaustive: bool = True
    seconds: float = field(default=0.0, compare=False)
    notes: Mapping[str, str] = field(default_factory=dict)
    #: The words of the test's `Result:` comment.
    stated_result: str | None = None

    @cached_property
    def verdicts(self) -> list[Verdict]:
        total, verdicts = sum(self.states.values()), []
        for condition in self.conditions:
            positive = sum(n for x, n in self.states.items() if satisfies(x, condition.proposition))
            verdicts.append(Verdict(condition, positive, total - positive, not self.open_loop))
        return verdicts

    @property
    def verdict(self) -> Verdict:
        """The first verdict, which for a .litmus file is the only one."""
        return self.verdicts[0]

    @property
    def observation(self) -> Observation:
        return self.verdict.observation

    @property
    def inconclusive(self) -> RelmodelError | None:
        """Why there is no verdict, if there is none."""
        return InconclusiveError.at_loop(self.open_loop) if self.open_loop else None

    @property
    def undefined(self) -> bool:
        return UNDEFINED_FLAG in self.flags

    @property
    def status(self) -> int:
        """3 if it is inconclusive, 1 if the test states an expectation that is broken, else 0."""
        if self.open_loop:
            return InconclusiveError.status
        return int(any(x.condition.expected and not x.holds for x in self.verdicts))

    def sorted_states(self) -> list[State]:
        try:
            return sorted(self.states)
        except TypeError:
            return sorted(
                self.states, key=lambda x: [(type(v).__name__ != "int", _rank(v)) for v in x]
            )

    def state_lines(self) -> list[str]:
        """Return the states in order, as herd7 prints them."""
        template = " ".join(label.replace("%", "%%") + "=%s;" for label in self.labels)
        if "{" in template:
            template = _ARRAY.sub(
                lambda x: f"{x[1]}={{{','.join(['%s'] * x[0].count('='))}}};", template
            )
        return [template % state for state in self.sorted_states()]

    def merge(self, other: Outcome) -> Outcome:
        """Join the outcomes of two shares of one test."""
        return replace(
            self,
            states=dict(Counter(self.states) + Counter(other.states)),
            flags=self.flags | other.flags,
            cut_loops=self.cut_loops or other.cut_loops,
            exhaustive=self.exhaustive and other.exhaustive,
            seconds=self.seconds + other.seconds,
        )


def _rank(value: Value) -> tuple[int, str]:
    return (value, "") if isinstance(value, int) else (0, str(value))


@dataclass(frozen=True)
class Failure:
    """A test that got no verdict. `test` is empty if the file could not be read that far."""

    test: str
    file: str
    model: str
    error: RelmodelError

    @classmethod
    def of(cls, test: Test, model: Model, error: RelmodelError) -> Failure:
        name = model.name(test.architecture)
        return cls(test.name, test.span.source.name, name, error.at(test.span))

    @property
    def status(self) -> int:
        return self.error.status


Result = Outcome | Failure


@lru_cache(maxsize=1 << 13)
def satisfies(state: State, proposition: Expr) -> bool:
    return _value(state, proposition) != 0


def _value(state: State, expr: Expr) -> Value:
    if type(expr) is not Apply:
        return state[expr.number] if type(expr) is Slot else expr  # type: ignore[return-value]
    name, args = expr.name, expr.args
    if name == "==" and type(args[0]) is Slot and type(args[1]) is int:
        return state[args[0].number] == args[1]
    if name in ("and", "or"):
        for arg in args:
            if (_value(state, arg) != 0) == (name == "or"):
                return name == "or"
        return name == "and"
    return compute(name, tuple(_value(state, arg) for arg in args))
