"""A verification as text, as JSON and as a picture."""

from __future__ import annotations

from collections.abc import Iterator
from os.path import basename

from relmodel.base.errors import describe, printable
from relmodel.base.source import Span
from relmodel.formats import c
from relmodel.tools.explain.graph import picture_dot
from relmodel.tools.explain.graph_edges import Picture
from relmodel.tools.verify.findings import Finding, Kind, Step, Verification

_NOUNS = {
    Kind.ASSERTION: "failed assertion", Kind.RACE: "race", Kind.MEMORY: "memory error",
    Kind.HANG: "hang", Kind.DIVERGENCE: "divergence",
}  # fmt: skip


def verification_text(found: Verification) -> str:
    lines = []
    for finding in found.findings:
        lines += [describe(finding.kind, finding.message, finding.span), *_story(finding), ""]
    if found.verdict == "inconclusive":
        lines.append(describe("inconclusive", found.reason or "", found.open_loop))
    summary = f"{found.file}: {found.verdict} under {found.model}"
    if found.findings:
        summary += ": " + ", ".join(dict.fromkeys(finding.kind for finding in found.findings))
    elif found.verdict == "ok":
        *others, last = (_NOUNS[kind] for kind in found.sought)
        summary += f": no {', '.join(others)} or {last}" if others else f": no {last}"
    return "\n".join([*lines, printable(summary), ""])


def _story(finding: Finding) -> Iterator[str]:
    places = [f"{basename(x.span.source.name)}:{x.span.line}" for x in finding.steps]
    width, thread = max(map(len, places), default=0), None
    for step, place in zip(finding.steps, places, strict=True):
        if step.thread != thread:
            thread = step.thread
            yield printable(f"  {thread}")
        source = f"step {step.source}" if step.source else "the initial value"
        text = step.text if step.source is None else f"{step.text}, sees {source}"
        yield printable(
            f"  {'>' if step.is_culprit else ' '}{step.number:4}  {place:{width}}  {text}"
        )


def _position(span: Span) -> dict[str, object]:
    return {"file": span.source.name, "line": span.line, "column": span.column}


def _step(step: Step) -> dict[str, object]:
    return {
        "step": step.number,
        "thread": step.thread,
        **_position(step.span),
        "text": step.text,
        "sees": step.source,
        "culprit": step.is_culprit,
    }


def verification_record(found: Verification) -> dict[str, object]:
    return {
        "file": found.file,
        "model": found.model,
        "verdict": found.verdict,
        "sought": list(found.sought),
        "findings": [
            {
                "kind": x.kind,
                "message": x.message,
                **_position(x.span),
                "steps": [*map(_step, x.steps)],
            }
            for x in found.findings
        ],
        "reason": found.reason,
        "loop": found.open_loop and _position(found.open_loop),
    }


def verification_dot(found: Verification) -> str:
    """Draw the first finding."""
    finding = found.findings[0]
    culprits = ", ".join(str(step.number) for step in finding.steps if step.is_culprit)
    at = f"steps {culprits}" if "," in culprits else f"line {finding.span.line}"
    picture = Picture(f"{finding.kind}: {finding.message} ({at})", finding.execution)
    return picture_dot("finding", f"{found.file} under {found.model}", picture, c.ARCHITECTURE)
