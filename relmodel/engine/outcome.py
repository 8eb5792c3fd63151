"""What a test comes to under a model."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

from relmodel.algebra.plan import UNDEFINED_FLAG
from relmodel.base.errors import InconclusiveError, RelmodelError
from relmodel.base.memos import memo
from relmodel.base.source import Span
from relmodel.engine.model import Model
from relmodel.engine.states import State, Tabulated, counts_by, listed_faults, rank
from relmodel.program.litmus import FAULT, Condition, Quantifier, Test

#: The elements of an array that is shown whole.
_ARRAY = r"(\S+)\{0\}=%s;(?: \1\{[0-9]+\}=%s;)*"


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
    #: For each label, the bits of its type; 0 if it has none.
    bits: Sequence[int] = field(default=(), compare=False)
    #: Whether it is of one share of the test, and so still has to be merged with the others.
    is_share: bool = field(default=False, compare=False, repr=False)
    #: For a share, the error of the test if no other share has an execution either.
    stray: RelmodelError | None = field(default=None, compare=False, repr=False)

    @cached_property
    def verdicts(self) -> list[Verdict]:
        return [
            Verdict(condition, *counts_by(self.states, condition.proposition), not self.open_loop)
            for condition in self.conditions
        ]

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
            return sorted(self.states, key=lambda state: list(map(rank, state)))

    def state_lines(self) -> list[str]:
        """Return the states in order, as herd7 prints them."""
        return list(self.each_state_line())

    def each_state_line(self) -> Iterator[str]:
        template, has_faults = _template(tuple(self.labels))
        if has_faults:
            return (self._with_faults(template, state) for state in self.sorted_states())
        if isinstance(self.states, Tabulated):
            return self.states.lines(template)
        return map(template.__mod__, self.sorted_states())

    def _with_faults(self, template: str, state: State) -> str:
        """The atoms about faults are the last labels."""
        count = sum(not label.startswith(FAULT) for label in self.labels)
        faults = listed_faults(zip(self.labels[count:], state[count:], strict=True))
        return " ".join([template % state[:count], *faults]).lstrip()

    @staticmethod
    def merged(shares: Sequence[Outcome]) -> Outcome:
        """Join the outcomes of all shares of one test. One that started again has done it all."""
        from relmodel.engine.counting import StateCounter  # lint needs no NumPy

        if whole := next((x for x in shares if not x.is_share), None):
            return whole
        states = StateCounter()
        for share in shares:
            states.update(share.states)
        return replace(
            shares[0],
            states=states.counted(),
            flags=frozenset[str]().union(*(x.flags for x in shares)),
            cut_loops=any(x.cut_loops for x in shares),
            seconds=sum(x.seconds for x in shares),
            is_share=False,
        )


@memo(1024)
def _template(labels: tuple[str, ...]) -> tuple[str, bool]:
    """Return a state's line with `%s` for each value, and whether faults are to follow."""
    plain = [label for label in labels if not label.startswith(FAULT)]
    template = " ".join(label.replace("%", "%%") + "=%s;" for label in plain)
    if "{" in template:
        template = re.sub(
            _ARRAY, lambda x: f"{x[1]}={{{','.join(['%s'] * x[0].count('='))}}};", template
        )
    return template, len(plain) < len(labels)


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
