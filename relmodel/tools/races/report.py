"""The races of a kernel, as text and as JSON."""

from __future__ import annotations

from math import prod

from relmodel.base.memos import memo
from relmodel.base.source import Span
from relmodel.formats.ssa.shaders.steps import Storage
from relmodel.running.wording import as_text, counted
from relmodel.tools.races.finder import Access, Race, RaceReport

#: Pairs that are shown for two instructions: enough to see the pattern of their indexes.
_EXAMPLES = 3
_STRICT = (
    "only by the strict reading of 'memoryBarrierBuffer(); barrier();', in which nothing acquires "
    "the buffer after the barrier; another memoryBarrierBuffer() there would"
)


@memo(1024)
def _line(span: Span) -> int:
    return span.line


def _bytes(start: int, end: int) -> str:
    return f"byte {start}" if end - start == 1 else f"bytes {start}-{end - 1}"


def _pair(race: Race, flat: bool) -> str:
    def side(access: Access) -> str:
        who = access.invocation[0] if flat else access.invocation
        where = f"line {_line(access.span)}, {_bytes(access.start, access.end)}"
        return f"invocation {who} ({access.kind}, {where})"

    memory = race.first.buffer
    if race.first.storage is Storage.BUFFER:
        memory = f"buffer {memory}"
    overlap = _bytes(race.overlap.start, race.overlap.stop)
    return f"  {memory}, {overlap}: {side(race.first)} and {side(race.second)}"


def text(report: RaceReport, every: bool = False) -> str:
    """Show a few pairs for each two instructions that race, or else every pair."""
    by_code: dict[tuple[Span, ...], list[Race]] = {}
    for race in report.races:
        by_code.setdefault(tuple(sorted({race.first.span, race.second.span})), []).append(race)
    lines = []
    for spans, races in sorted(by_code.items()):
        other = f"line {_line(spans[1])}" if spans[1:] else "itself"
        lines.append(f"{spans[0]}: race with {other}: {counted(len(races), 'pair')}")
        lines += [f"  {_line(x)} | {' '.join(x.line_text.split())}" for x in spans]
        shown = races if every else races[:_EXAMPLES]
        lines += [_pair(race, report.invocations[1:] == (1, 1)) for race in shown]
        if len(shown) < len(races):
            lines.append(f"  and {len(races) - len(shown)} more; --all lists them")
        if strict := len(report.strict_only.intersection(races)):
            lines.append(f"  note: {counted(strict, 'pair')} {_STRICT}")
    verdict = counted(len(report.races), "racing pair") if report.races else "race-free"
    if not report.complete:
        verdict = f"more than {verdict}"
    accesses = "1 access" if report.accesses == 1 else f"{report.accesses} accesses"
    lines.append(
        f"{report.file} ({report.language}): {counted(prod(report.invocations), 'invocation')} "
        f"in workgroups of {'x'.join(map(str, report.local_size))}, {accesses}, {verdict}"
    )
    return as_text(lines)


def _access_record(access: Access) -> dict[str, object]:
    return {
        "invocation": access.invocation,
        "line": _line(access.span),
        "kind": access.kind,
        "start": access.start,
        "end": access.end,
    }


def record(report: RaceReport) -> dict[str, object]:
    races = [
        {
            "storage": race.first.storage,
            "buffer": race.first.buffer,
            "start": race.overlap.start,
            "end": race.overlap.stop,
            "first": _access_record(race.first),
            "second": _access_record(race.second),
        }
        for race in report.races
    ]
    return {
        "file": report.file,
        "language": report.language,
        "invocations": report.invocations,
        "local_size": report.local_size,
        "accesses": report.accesses,
        "complete": report.complete,
        "races": races,
        "strict_only": [i for i, race in enumerate(report.races) if race in report.strict_only],
    }
