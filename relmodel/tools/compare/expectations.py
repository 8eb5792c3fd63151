"""Expected results, and whether a model's results meet them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from relmodel.algebra.plan import UNDEFINED_FLAG
from relmodel.base.errors import InputError
from relmodel.base.source import Span
from relmodel.base.tokens import integer
from relmodel.program.litmus import Quantifier, Test
from relmodel.running.rows import Row

#: The observations that meet each kind.
KINDS = {
    "Allowed": ("Sometimes", "Always"),
    "Forbidden": ("Never",),
    "Required": ("Always",),
    "Never": ("Never",),
    "Sometimes": ("Sometimes",),
    "Always": ("Always",),
}
#: The ending that an element of an array has in its label, when the array is shown whole.
_ELEMENT = re.compile(r"\{\d+\}$")
_SYMBOL = re.compile(r"S\d+")

#: A final state, whatever its spelling.
Bindings = frozenset[tuple[str, str]]


@dataclass
class Expectation:
    span: Span
    kind: str = "Unknown"
    #: Each state that a log lists, with its text there.
    states: dict[Bindings, str] | None = None
    flags: set[str] | None = None
    #: Whether the states were seen on hardware, so that a model need only include them.
    sampled: bool = False
    #: The log's digest of the test's text, if it has one.
    digest: str = ""

    @property
    def places(self) -> set[str]:
        """The registers and locations that its states are about."""
        return {place for state in self.states or () for place, _ in state}

    def is_about(self, test: Test) -> bool:
        return not self.states or self.places == _places(test)

    def repeats(self, other: Expectation) -> bool:
        """Whether the two are runs of one test on hardware."""
        same_test = (self.digest, self.places) == (other.digest, other.places)
        return self.sampled and other.sampled and same_test

    def lacks(self, row: Row) -> list[str]:
        """Return the states of a result that it does not list."""
        return [state for state in row.states if bindings(state) not in (self.states or ())]

    def objection(self, row: Row, test: Test) -> str | None:
        """Return how a result differs from this, if it does."""
        observation = row.observation.partition(" ")[0]
        if self.kind == "Undefined" and UNDEFINED_FLAG not in row.flags:
            return f"expected Undefined, found {observation}"
        if self.kind in KINDS and observation not in KINDS[self.kind]:
            return f"expected {self.kind}, found {observation}"
        if self.states is not None and row.exhaustive:
            reached = set(map(bindings, row.states))
            if lacking := [text for x, text in self.states.items() if x not in reached]:
                return f"expected, but forbidden: {first_of(lacking)}"
            if not self.sampled and (extra := self.lacks(row)):
                return f"allowed, but not expected: {first_of(extra)}"
        advisory = test.architecture.advisory_flags
        if self.flags is not None and not self.flags <= set(row.flags) <= self.flags | advisory:
            expected, found = (", ".join(sorted(x)) or "none" for x in (self.flags, row.flags))
            return f"expected flags: {expected}; found: {found}"
        return None


def first_of(states: Sequence[str]) -> str:
    return f"{states[0]} and {len(states) - 1} more" if len(states) > 1 else states[0]


def bindings(state: str) -> Bindings:
    pairs = (binding.partition("=") for binding in "".join(state.split()).split(";") if binding)
    return frozenset((_place(place), _value(value)) for place, _, value in pairs)


def _places(test: Test) -> set[str]:
    return {_place(_ELEMENT.sub("", x.label)) for x in test.observed[: test.shown]}


def _place(text: str) -> str:
    """Older logs have x for [x]."""
    return text[1:-1] if text.startswith("[") and text.endswith("]") else text


def _value(text: str) -> str:
    """The numbers of undetermined values mean nothing outside one run."""
    if (number := integer(text)) is not None:
        return str(number)
    return "S" if _SYMBOL.fullmatch(text) else text


class Mismatch(NamedTuple):
    file: str
    test: str
    model: str
    message: str
    #: Where the expectation is written.
    expected_at: str


class Unseen(NamedTuple):
    """Final states of a test that a model allows, and that the hardware never showed."""

    file: str
    test: str
    model: str
    states: tuple[str, ...]
    #: How many states the model allows in all.
    allowed: int
    #: Whether the outcome that the test asks about, with `exists` or `~exists`, is among them.
    condition: bool


@dataclass
class Expectations:
    #: The file that they come from.
    origin: str
    #: By test name. Tests may share a name, and then a result need meet only one of them.
    tests: Mapping[str, Sequence[Expectation]] = field(default_factory=dict)

    def about(self, test: Test) -> list[Expectation]:
        return [x for x in self.tests.get(test.name, ()) if x.is_about(test)]

    def misfit(self, test: Test, namesakes: Sequence[Test]) -> InputError | None:
        """Return the error if no test of this one's name is the one in a log."""
        expected = self.tests.get(test.name, ())
        if not expected or any(map(self.about, namesakes)):
            return None
        theirs, ours = (", ".join(sorted(x)) for x in (expected[0].places, _places(test)))
        return InputError(
            f"this {test.name} is another test than {test.span.source.name}: "
            f"its states give {theirs or 'nothing'}, and that test's give {ours or 'nothing'}",
            expected[0].span,
        )

    def mismatch(self, row: Row, test: Test) -> Mismatch | None:
        expected = self.about(test)
        objections = [expectation.objection(row, test) for expectation in expected]
        if not objections or None in objections:
            return None
        return Mismatch(row.file, row.test, row.model, str(objections[0]), str(expected[0].span))

    def unseen(self, row: Row, test: Test) -> Unseen | None:
        runs = [x for x in self.about(test) if x.sampled]
        # Of runs of several tests with this name, those that the model contradicts are of others.
        runs = [x for x in runs if not x.objection(row, test)] or runs
        if not runs or not row.exhaustive:
            return None
        states = set(row.states).intersection(*(run.lacks(row) for run in runs))
        is_sought = bool(row.positive) and test.conditions[0].quantifier is not Quantifier.FORALL
        is_missed = is_sought and all(run.kind != "Allowed" for run in runs)
        listed = tuple(state for state in row.states if state in states)
        found = Unseen(row.file, row.test, row.model, listed, len(row.states), is_missed)
        return found if states else None
