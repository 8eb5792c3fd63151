"""What became of each mutant."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum

import polars as pl

from relmodel.base.errors import LimitError
from relmodel.engine.outcome import Failure
from relmodel.running.wording import valid
from relmodel.tools.coverage.filling import NewTest
from relmodel.tools.coverage.mutants import Mutant


class Status(StrEnum):
    NOTICED = "noticed"
    #: A new test notices it.
    FILLED = "filled"
    #: No test notices it, and no search has settled whether one could.
    UNNOTICED = "unnoticed"
    #: Nor does any program of the search, up to some size.
    REDUNDANT = "redundant"
    #: Nor could one, as that takes an instruction that the search lacks.
    UNTRIED = "untried"
    #: It changes no check under the architectures and variants of the run.
    UNUSED = "unused"
    #: Some test gave no verdict under it, and no other notices it.
    UNDECIDED = "undecided"


@dataclass(frozen=True)
class Finding:
    mutant: Mutant
    status: Status
    #: A test that notices it, and for one that was given, its file.
    test: str | None = None
    test_file: str | None = None
    #: If it was searched for: no program of up to this many events notices it.
    none_up_to: int | None = None
    #: What cut a run or a search short.
    reason: str | None = None

    def record(self) -> dict[str, object]:
        mutant = self.mutant
        return {
            "file": valid(mutant.start.source.name),
            "line": mutant.start.line,
            "column": mutant.start.column,
            "definition": mutant.definition,
            "change": str(mutant.change),
            "text": mutant.text,
            "status": str(self.status),
            "test": self.test,
            "test_file": self.test_file and valid(self.test_file),
            "none_up_to": self.none_up_to,
            "reason": self.reason and valid(self.reason),
        }


_NUMBERS = ("line", "column", "none_up_to")
_COLUMNS = (
    "file", "line", "column", "definition", "change", "text", "status", "test", "test_file",
    "none_up_to", "reason",
)  # fmt: skip


@dataclass(frozen=True)
class Coverage:
    model: str
    #: In the order of the model's text.
    findings: list[Finding]
    #: How many of the given tests got a verdict. The others count for nothing.
    tests: int
    failures: list[Failure]
    #: The size that new tests were searched for up to, if they were.
    events: int | None = None
    new_tests: list[NewTest] = field(default_factory=list)
    #: The sets and relations that the model uses, and that no instruction of the search fills.
    untried: list[str] = field(default_factory=list)
    #: If asked for: a few files of given tests, and new tests, that notice all that is noticed.
    minimal: list[str | NewTest] | None = None

    @property
    def counts(self) -> dict[Status, int]:
        counts = Counter(finding.status for finding in self.findings)
        return {status: counts[status] for status in Status if counts[status]}

    @property
    def status(self) -> int:
        """That of the worst failure, or 3 if a run or a search was cut short."""
        cut_short = any(finding.reason for finding in self.findings)
        return max([LimitError.status if cut_short else 0, *(x.status for x in self.failures)])

    def frame(self) -> pl.DataFrame:
        """Return a row for each mutant."""
        schema = {name: pl.Int64 if name in _NUMBERS else pl.String for name in _COLUMNS}
        return pl.DataFrame([finding.record() for finding in self.findings], schema=schema)
