"""What `verify` finds: plain data, which can be pickled or written as JSON."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from relmodel.base.source import Span
from relmodel.tools.explain.explanation import Execution


class Kind(StrEnum):
    ASSERTION = "assertion"
    RACE = "race"
    MEMORY = "memory"
    HANG = "hang"
    DIVERGENCE = "divergence"


class Progress(StrEnum):
    """What the scheduler owes a thread. docs/verify.md has the definitions."""

    FAIR = "fair"
    OBE = "obe"
    HSA = "hsa"
    HSA_OBE = "hsa-obe"
    LOBE = "lobe"


@dataclass(frozen=True)
class Step:
    #: Steps are numbered from 1, in an order in which a read comes after its write if it can.
    number: int
    thread: str
    span: Span
    #: Such as `reads top = &heap1 (acquire)`.
    text: str
    #: For a read, the step whose write it sees; 0 for the initial value.
    source: int | None = None
    #: Whether the finding is about this step.
    is_culprit: bool = False


@dataclass(frozen=True)
class Finding:
    kind: Kind
    message: str
    span: Span
    steps: tuple[Step, ...]
    #: For pictures.
    execution: Execution


@dataclass(frozen=True)
class Verification:
    file: str
    model: str
    #: The kinds that were looked for.
    sought: tuple[Kind, ...]
    #: At most one of each kind, but for a kernel one race for each pair of lines.
    findings: tuple[Finding, ...]
    #: Why some executions were left unexplored, and the loop to blame if there is one.
    reason: str | None = None
    open_loop: Span | None = None

    @property
    def verdict(self) -> Literal["ok", "faulty", "inconclusive"]:
        return "faulty" if self.findings else "inconclusive" if self.reason else "ok"

    @property
    def status(self) -> int:
        return {"ok": 0, "faulty": 1, "inconclusive": 3}[self.verdict]
