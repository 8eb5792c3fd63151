"""Reading expectations from herd7's kinds files, and the logs of herd7, litmus7 and relmodel."""

from __future__ import annotations

import re
from collections.abc import Iterator

from relmodel.algebra.plan import UNDEFINED_FLAG
from relmodel.base import files
from relmodel.base.errors import InputError, suggestion
from relmodel.base.files import PathLike
from relmodel.base.source import Source, Span
from relmodel.tools.compare.expectations import KINDS, Bindings, Expectation, Expectations, bindings

_SPELLINGS = {kind.lower(): kind for kind in (*KINDS, "Undefined", "Unknown")} | {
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
#: A test's kind and litmus7's verdict, where they say that the proposition was seen to hold.
_SEEN = {("Allowed", "Ok"), ("Required", "Ok"), ("Forbidden", "No")}


def kind_of(word: str, span: Span) -> str:
    if word.lower() not in _SPELLINGS:
        hint = suggestion(word, KINDS) or "; expected Allowed, Forbidden or Required"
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
        states[bindings(text)] = text
    return states
