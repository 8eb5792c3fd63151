"""A lint report as text."""

from __future__ import annotations

from relmodel.analysis.lint import LintReport
from relmodel.errors import describe, printable


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def text(report: LintReport) -> str:
    """Return each diagnostic as compilers write them, and then a line of summary."""
    lines = [describe(x.severity, f"{x.message} [{x.code}]", x.span) for x in report.diagnostics]
    errors, total = len(report.errors), len(report.diagnostics)
    summary = (
        f"{_count(errors, 'error')}, {_count(total - errors, 'warning')}" if total else "clean"
    )
    if report.architectures:
        summary += f"; runs on {', '.join(report.architectures)}"
    return "\n".join([*lines, f"{printable(report.model)}: {summary}"]) + "\n"
