"""Coverage as a table, as a JSON record, and as an index of tests."""

from __future__ import annotations

import os
from collections.abc import Iterable
from itertools import groupby
from textwrap import wrap

from relmodel.base.errors import InputError
from relmodel.running.results import error_record
from relmodel.running.wording import as_text, counted
from relmodel.tools.coverage.results import Coverage, Finding, Status

#: The first line of an index, by which a later run knows that it may replace the file.
INDEX_HEADING = "# Chosen by relmodel coverage --minimal\n"
#: A mutant's text is cut here, to leave its result on the screen.
_LONGEST_TEXT = 44


def verdict(finding: Finding) -> str:
    words = str(finding.status)
    if finding.test:
        return f"{words} by {finding.test}"
    if finding.status is Status.REDUNDANT:
        return f"{words} up to {counted(finding.none_up_to or 0, 'event')}"
    if finding.status is Status.UNNOTICED and finding.reason:
        size = counted((finding.none_up_to or 0) + 1, "event")
        return f"{words}; the search stopped at {size}: {finding.reason}"
    return f"{words}: {finding.reason}" if finding.reason else words


def summary(found: Coverage) -> list[str]:
    counts = ", ".join(f"{count} {status}" for status, count in found.counts.items())
    subject = f"{counted(len(found.findings), 'mutant')} of {found.model}"
    lines = [f"{subject}, on {counted(found.tests, 'test')}: {counts or 'nothing to notice'}"]
    if found.failures:
        lines.append(f"Left out for want of a verdict: {counted(len(found.failures), 'test')}.")
    if found.untried and found.counts.keys() & {Status.REDUNDANT, Status.UNTRIED}:
        lines.append(
            f"Not tried: {', '.join(found.untried)}. No instruction of the search fills these, and"
            " a test that does may notice any mutant that is left."
        )
    return lines


def coverage_text(found: Coverage) -> str:
    rows = {id(finding): _cells(finding) for finding in found.findings}
    heading = ("Line", "Definition", "Change", "Text", "Result")
    widths = [max(map(len, column)) for column in zip(heading, *rows.values(), strict=True)]
    lines = []
    for source, findings in groupby(found.findings, lambda x: x.mutant.start.source):
        table = [heading, *(rows[id(finding)] for finding in findings)]
        lines += [source.name, *("  " + "  ".join(map(str.ljust, x, widths)) for x in table), ""]
    closing = (part for line in summary(found) for part in wrap(line, 100, break_on_hyphens=False))
    return as_text([*lines, *closing])


def _cells(finding: Finding) -> tuple[str, ...]:
    _, change, definition, start, _, text = finding.mutant
    text = text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 3] + "..."
    return f"{start.line}:{start.column}", definition, str(change), text, verdict(finding)


def coverage_record(found: Coverage, minimal: Iterable[str] | None) -> dict[str, object]:
    return {
        "model": found.model,
        "tests": found.tests,
        "counts": found.counts,
        "mutants": [finding.record() for finding in found.findings],
        "events": found.events,
        "new_tests": [vars(test) for test in found.new_tests],
        "untried": found.untried,
        "minimal": minimal,
        "failures": [
            {"test": x.test, "file": x.file, "error": error_record(x.error)} for x in found.failures
        ],
    }


def index_text(paths: Iterable[str], index: str) -> str:
    """An index names files from its own folder."""
    lines = []
    for path in paths:
        line = os.path.relpath(os.path.realpath(path), os.path.realpath(os.path.dirname(index)))
        if not os.path.isfile(path) or "\n" in line or line != line.rstrip():
            raise InputError(f"an index cannot list {path!r}")
        # Some first characters would make the line a comment.
        lines.append(line if line[0].isalnum() or line[0] == "." else os.path.join(".", line))
    return INDEX_HEADING + "".join(f"{line}\n" for line in sorted(lines))
