"""A lint report as text and as JSON."""

from __future__ import annotations

from relmodel.base.errors import describe, printable
from relmodel.running.wording import counted
from relmodel.tools.lint.findings import LintReport


def summary(report: LintReport) -> str:
    errors, total = len(report.errors), len(report.diagnostics)
    return f"{counted(errors, 'error')}, {counted(total - errors, 'warning')}" if total else "clean"


def text(report: LintReport) -> str:
    """Return each diagnostic as compilers write them, and then a line of summary."""
    lines = [describe(x.severity, f"{x.message} [{x.code}]", x.span) for x in report.diagnostics]
    runs = f"; runs on {', '.join(report.architectures)}" if report.architectures else ""
    return "\n".join([*lines, f"{printable(report.model)}: {summary(report)}{runs}"]) + "\n"


def record(report: LintReport) -> dict[str, object]:
    diagnostics = [
        {"severity": x.severity, "code": x.code, "message": x.message}
        | {"file": x.span.source.name, "line": x.span.line, "column": x.span.column}
        for x in report.diagnostics
    ]
    return {
        "model": report.model,
        "architectures": report.architectures,
        "diagnostics": diagnostics,
    }
