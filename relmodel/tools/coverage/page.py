"""A model's text as an HTML page, with each mutant's place coloured by what became of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from relmodel.base.errors import printable
from relmodel.base.source import Source
from relmodel.tools.coverage.report import summary, verdict
from relmodel.tools.coverage.results import Coverage, Finding, Status


class _Line(NamedTuple):
    #: Its text in pieces, each with the innermost mutant that it is a part of.
    pieces: list[tuple[str, Finding | None]]
    #: The mutants that start in it, and that no given test notices.
    notes: list[Finding]


def coverage_html(found: Coverage) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    environment.filters.update(verdict=verdict, printable=printable, visible=_visible)
    by_file = groupby(found.findings, lambda finding: finding.mutant.start.source)
    files = [(source.name, list(_lines(source, list(own)))) for source, own in by_file]
    page = environment.get_template("page.html")
    return page.render(found=found, summary=summary(found), files=files)


def _visible(text: str) -> str:
    """A control character, such as one that reverses the text, must not change how a line reads."""
    return "\t".join(map(printable, text.split("\t")))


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
        owners = innermost[offset : offset + len(line)]
        cuts = [i for i in range(len(line)) if not i or owners[i] is not owners[i - 1]]
        yield _Line(
            [(line[a:b], owners[a]) for a, b in pairwise([*cuts, len(line)])], notes[number]
        )
        offset += len(line) + 1
