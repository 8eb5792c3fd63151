"""Expected results, from herd7's kinds files and from the logs of herd7, litmus7 and relmodel."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from relmodel.algebra.plan import UNDEFINED_FLAG
from relmodel.base import files
from relmodel.base.errors import InputError, suggestion
from relmodel.base.files import PathLike
from relmodel.base.source import Source, Span
from relmodel.base.tokens import integer
from relmodel.program.litmus import Quantifier, Test
from relmodel.running.rows import Row

#: The observations that meet each kind.
_KINDS = {
    "Allowed": ("Sometimes", "Always"),
    "Forbidden": ("Never",),
    "Required": ("Always",),
    "Never": ("Never",),
    "Sometimes": ("Sometimes",),
    "Always": ("Always",),
}
_SPELLINGS = {kind.lower(): kind for kind in (*_KINDS, "Undefined", "Unknown")} | {
    "allow": "Allowed",
    "forbid": "Forbidden",
    "require": "Required",
    "???": "Unknown",
    "---": "Unknown",
    "": "Unknown",
}

_KIND_LINE = re.compile(r'([^\s#%]*+)\s*+"?+([^\s#%"]*+)"?+\s*+([#%].*)?')
_STATES = re.compile(r"\s*(?:States\s+(\d{1,18})|Histogram\s+\((\d{1,18}) states?\))\s*")
_TEST = re.compile(r"\s*Test\s+(\S+)(?:\s+(\w+))?\s*")
_LOG = re.compile(r"^[ \t]*(?:States\s+\d|Histogram\s+\(|Observation\s+\S+[ \t]+\w)", re.MULTILINE)
_FREQUENCY = re.compile(r"^\s*\d+\s*[*:]>")
#: The ending that an element of an array has in its label, when the array is shown whole.
_ELEMENT = re.compile(r"\{\d+\}$")
#: A test's kind and litmus7's verdict, where they say that the proposition was seen to hold.
_SEEN = {("Allowed", "Ok"), ("Required", "Ok"), ("Forbidden", "No")}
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
        return [state for state in row.states if _bindings(state) not in (self.states or ())]

    def objection(self, row: Row, test: Test) -> str | None:
        """Return how a result differs from this, if it does."""
        observation = row.observation.partition(" ")[0]
        if self.kind == "Undefined" and UNDEFINED_FLAG not in row.flags:
            return f"expected Undefined, found {observation}"
        if self.kind in _KINDS and observation not in _KINDS[self.kind]:
            return f"expected {self.kind}, found {observation}"
        if self.states is not None and row.exhaustive:
            reached = set(map(_bindings, row.states))
            if lacking := [text for x, text in self.states.items() if x not in reached]:
                return _some("expected, but forbidden", lacking)
            if not self.sampled and (extra := self.lacks(row)):
                return _some("allowed, but not expected", extra)
        advisory = test.architecture.advisory_flags
        if self.flags is not None and not self.flags <= set(row.flags) <= self.flags | advisory:
            expected, found = (", ".join(sorted(x)) or "none" for x in (self.flags, row.flags))
            return f"expected flags: {expected}; found: {found}"
        return None


def _some(what: str, states: Sequence[str]) -> str:
    return f"{what}: {states[0]}" + (f" and {len(states) - 1} more" if states[1:] else "")


def _bindings(state: str) -> Bindings:
    pairs = (binding.partition("=") for binding in "".join(state.split()).split(";") if binding)
    return frozenset((_place(place), _value(value)) for place, _, value in pairs)


def _places(test: Test) -> set[str]:
    return {_place(_ELEMENT.sub("", x.label)) for x in test.observed[: test.shown]}


def _place(text: str) -> str:
    """Older logs have x for [x]."""
    return text[1:-1] if text.startswith("[") and text.endswith("]") else text


def _value(text: str) -> str:
    """The numbers of undetermined values mean nothing outside one run."""
    number = integer(text)
    return str(number) if number is not None else "S" if _SYMBOL.fullmatch(text) else text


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


def kind_of(word: str, span: Span) -> str:
    if word.lower() not in _SPELLINGS:
        hint = suggestion(word, _KINDS) or "; expected Allowed, Forbidden or Required"
        raise InputError(f"unknown kind '{word}'{hint}", span)
    return _SPELLINGS[word.lower()]


def read_expectations(file: PathLike | Source) -> Expectations:
    """Read a kinds file or a log."""
    source = files.read(file)
    is_log = _LOG.search(source.text)
    tests: dict[str, list[Expectation]] = {}
    for name, expectation in _from_log(source) if is_log else _from_kinds(source):
        others = tests.setdefault(name, [])
        if others and not is_log and others[0].kind != expectation.kind:
            message = f"{name} is already {others[0].kind} on line {others[0].span.line}"
            raise InputError(message, expectation.span)
        if earlier := next(filter(expectation.repeats, others), None):
            # A model must allow what any of the runs showed.
            earlier.states = {**(earlier.states or {}), **(expectation.states or {})}
            earlier.kind = expectation.kind if earlier.kind == "Unknown" else earlier.kind
        else:
            others.append(expectation)
    if not tests:
        raise InputError("expected a log, or lines such as 'MP Forbidden'", source.at(0))
    return Expectations(source.name, tests)


def _lines(source: Source) -> Iterator[tuple[str, Span]]:
    for match in re.finditer(r"^.*", source.text, re.MULTILINE):
        yield match[0], source.at(match.start())


def _from_kinds(source: Source) -> Iterator[tuple[str, Expectation]]:
    for line, span in _lines(source):
        match = _KIND_LINE.fullmatch(line.strip())
        if not match:
            raise InputError("expected a test's name and its kind, as in 'MP Forbidden'", span)
        if match[1]:
            kind = kind_of(match[2], source.at(span.offset + line.find(match[0]) + match.start(2)))
            if kind != "Unknown":
                yield match[1], Expectation(span, kind)


def _from_log(source: Source) -> Iterator[tuple[str, Expectation]]:
    """The lines that say nothing of a result are skipped, as logs hold all sorts of things."""
    lines = _lines(source)
    name, stated, current = "", "", None
    for line, span in lines:
        words = line.split()
        if match := _TEST.fullmatch(line):
            yield from _unconcluded(name, current)
            name, current = match[1], Expectation(span, flags=set())
            stated = _SPELLINGS.get((match[2] or "").lower(), "")
        elif current and (match := _STATES.fullmatch(line)):
            current.states = _states(lines, int(match[1] or match[2]), span)
            if not match[1]:
                current.sampled, current.flags = True, None
        elif current and current.sampled and current.states and (stated, line.strip()) in _SEEN:
            current.kind = "Allowed"
        elif current and line.strip().startswith("Hash="):
            current.digest = line.strip()
        elif current and current.flags is not None and words[-1:] == ["Undef"]:
            current.flags.add(UNDEFINED_FLAG)
        elif current and current.flags is not None and words[:1] == ["Flag"]:
            current.flags.update(words[1:2])
        elif words[:1] == ["Observation"] and len(words) > 2:
            if current is None or name != words[1]:
                yield from _unconcluded(name, current)
                current = Expectation(span)
            current.kind = kind_of(words[2], span)
            if current.sampled:
                current.kind = "Unknown" if current.kind == "Never" else "Allowed"
            yield words[1], current
            current = None
    yield from _unconcluded(name, current)


def _unconcluded(name: str, result: Expectation | None) -> Iterator[tuple[str, Expectation]]:
    """Older versions of litmus7 write no Observation line. Another log without one is cut short."""
    if result:
        if not result.sampled:
            raise InputError(f"the result of {name} has no Observation line", result.span)
        yield name, result


def _states(lines: Iterator[tuple[str, Span]], count: int, heading: Span) -> dict[Bindings, str]:
    states = {}
    for _ in range(count):
        line, span = next(lines, ("end", heading))
        if line.strip() and "=" not in line:
            raise InputError(f"expected {count} states, as line {heading.line} says", span)
        text = _FREQUENCY.sub("", line).strip()
        states[_bindings(text)] = text
    return states
