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
_TEST = re.compile(r"\s*Test\s+(\S+)(?:\s+\w+)?\s*")
_LOG = re.compile(r"^[ \t]*(?:States\s+\d|Histogram\s+\(|Observation\s+\S+[ \t]+\w)", re.MULTILINE)
_FREQUENCY = re.compile(r"^\s*\d+\s*[*:]>")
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

    def objection(self, row: Row) -> str | None:
        """Return how a result differs from this, if it does."""
        observation = row.observation.partition(" ")[0]
        if self.kind == "Undefined" and UNDEFINED_FLAG not in row.flags:
            return f"expected Undefined, found {observation}"
        if self.kind in _KINDS and observation not in _KINDS[self.kind]:
            return f"expected {self.kind}, found {observation}"
        if self.states is not None and row.exhaustive:
            reached = {_bindings(state): state for state in row.states}
            if lacking := [text for x, text in self.states.items() if x not in reached]:
                return _some("expected, but forbidden", lacking)
            extra = [text for x, text in reached.items() if x not in self.states]
            if extra and not self.sampled:
                return _some("allowed, but not expected", extra)
        if self.flags is not None and self.flags != set(row.flags):
            expected, found = (", ".join(sorted(x)) or "none" for x in (self.flags, row.flags))
            return f"expected flags: {expected}; found: {found}"
        return None


def _some(what: str, states: Sequence[str]) -> str:
    return f"{what}: {states[0]}" + (f" and {len(states) - 1} more" if states[1:] else "")


def _bindings(state: str) -> Bindings:
    pairs = (binding.partition("=") for binding in "".join(state.split()).split(";") if binding)
    return frozenset((_place(place), _value(value)) for place, _, value in pairs)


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


@dataclass
class Expectations:
    #: The file that they come from.
    origin: str
    #: By test name. Tests may share a name, and then a result need meet only one of them.
    tests: Mapping[str, Sequence[Expectation]] = field(default_factory=dict)

    def mismatch(self, row: Row) -> Mismatch | None:
        expected = self.tests.get(row.test, ())
        objections = [expectation.objection(row) for expectation in expected]
        if not objections or None in objections:
            return None
        return Mismatch(row.file, row.test, row.model, str(objections[0]), str(expected[0].span))


def kind_of(word: str, span: Span) -> str:
    if word.lower() not in _SPELLINGS:
        hint = suggestion(word, _KINDS) or "; expected Allowed, Forbidden or Required"
        raise InputError(f"unknown kind '{word}'{hint}", span)
    return _SPELLINGS[word.lower()]


def read_expectations(file: PathLike | Source) -> Expectations:
    """Read a kinds file or a log."""
    source = file if isinstance(file, Source) else files.read(file)
    is_log = _LOG.search(source.text)
    tests: dict[str, list[Expectation]] = {}
    for name, expectation in _from_log(source) if is_log else _from_kinds(source):
        others = tests.setdefault(name, [])
        if others and not is_log and others[0].kind != expectation.kind:
            message = f"{name} is already {others[0].kind} on line {others[0].span.line}"
            raise InputError(message, expectation.span)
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
    name, current = "", None
    for line, span in lines:
        words = line.split()
        if match := _TEST.fullmatch(line):
            if current:
                raise InputError(f"the result of {name} has no Observation line", current.span)
            name, current = match[1], Expectation(span, flags=set())
        elif current and (match := _STATES.fullmatch(line)):
            current.sampled = not match[1]
            current.states = _states(lines, int(match[1] or match[2]), span)
        elif current and current.flags is not None and words[-1:] == ["Undef"]:
            current.flags.add(UNDEFINED_FLAG)
        elif current and current.flags is not None and words[:1] == ["Flag"]:
            current.flags.update(words[1:2])
        elif words[:1] == ["Observation"] and len(words) > 2:
            found = current if current and name == words[1] else Expectation(span)
            found.kind = kind_of(words[2], span)
            if found.sampled:
                found.kind, found.flags = "Unknown" if found.kind == "Never" else "Allowed", None
            yield words[1], found
            current = None
    if current:
        raise InputError(f"the result of {name} has no Observation line", current.span)


def _states(lines: Iterator[tuple[str, Span]], count: int, heading: Span) -> dict[Bindings, str]:
    states = {}
    for _ in range(count):
        line, span = next(lines, ("end", heading))
        if line.strip() and "=" not in line:
            raise InputError(f"expected {count} states, as line {heading.line} says", span)
        text = _FREQUENCY.sub("", line).strip()
        states[_bindings(text)] = text
    return states
