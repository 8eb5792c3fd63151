"""A model's text as an HTML page, with each mutant's place coloured by what became of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from relmodel.base.source import Source
from relmodel.base.templates import environment
from relmodel.tools.coverage.report import summary, verdict
from relmodel.tools.coverage.results import Coverage, Finding, Status


class _Line(NamedTuple):
    #: Its text in pieces, each with the innermost mutant that it is a part of.
    pieces: list[tuple[str, Finding | None]]
    #: The mutants that start in it, and that no given test notices.
    notes: list[Finding]


def coverage_html(found: Coverage) -> str:
    pages = environment(__package__)
    pages.filters["verdict"] = verdict
    by_file = groupby(found.findings, lambda finding: finding.mutant.start.source)
    files = [(source.name, list(_lines(source, list(own)))) for source, own in by_file]
    page = pages.get_template("page.html")
    return page.render(found=found, summary=summary(found), files=files)


def _lines(source: Source, findings: Sequence[Finding]) -> Iterator[_Line]:
    innermost: list[Finding | None] = [None] * len(source.text)
    notes = defaultdict[int, list[Finding]](list)
    # A mutant comes before those inside it.
    for finding in findings:
        start, end = finding.mutant.start, finding.mutant.end
        innermost[start.offset : end] = [finding] * (end - start.offset)
        if finding.status is not Status.NOTICED:
            notes[start.line].append(finding)
    offset = 0
    for number, line in enumerate(source.text.removesuffix("\n").split("\n"), 1):
        characters = zip(line, innermost[offset : offset + len(line)], strict=True)
        runs = groupby(characters, key=itemgetter(1))
        yield _Line([("".join(x for x, _ in run), owner) for owner, run in runs], notes[number])
        offset += len(line) + 1
