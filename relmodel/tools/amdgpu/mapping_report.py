"""The results of mapping checks, as text and as JSON."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from textwrap import indent

from relmodel.running.results import record as outcome_record
from relmodel.running.results import table
from relmodel.running.wording import as_text, counted, state_text
from relmodel.tools.amdgpu.comparison import Violation
from relmodel.tools.amdgpu.mapping import MappingReport
from relmodel.tools.amdgpu.minimize import Need, Purpose
from relmodel.tools.amdgpu.sketches import LEGEND
from relmodel.tools.amdgpu.sweep import Case, Sweep
from relmodel.tools.amdgpu.waits_report import place_record
from relmodel.tools.explain.explanation import Explanation
from relmodel.tools.explain.report import explanation_record, explanation_text

_CAVEAT = "gcn.cat is derived from LLVM's documentation and was not validated on hardware."


def _state(report: MappingReport, violation: Violation) -> str:
    return state_text(zip(report.target.labels, violation.state, strict=True))


def _variants(violations: Iterable[Violation]) -> str:
    """Name the variants that rule out all of some violations."""
    found = list(violations)
    offered = dict.fromkeys(x for violation in found for x in violation.forbidden_by)
    enough = [x for x in offered if not any(violation.stands(x) for violation in found)]
    return " or ".join(" with ".join(sorted(variants)) for variants in enough)


def _verdict(report: MappingReport) -> str:
    faults = []
    if report.violations:
        variants = _variants(report.violations)
        faults.append(f"unsound unless {variants} holds" if variants else "unsound")
    if report.spins:
        faults.append("may spin")
    sound = f"sound if {_variants(report.excused)} holds" if report.excused else "sound"
    return ", ".join(faults) or sound


def _needs(report: MappingReport, needs: Sequence[Need]) -> Iterator[str]:
    rows = []
    for need in needs:
        reason = {
            Purpose.NONE: "not needed",
            Purpose.REGISTER: "needed: a register would be touched too early",
            Purpose.PROGRESS: "needed: a load could spin on a stale line",
        }.get(need.purpose) or f"needed: would allow {_state(report, need.violations[0])}"
        if variants := _variants(need.violations):
            reason += f" unless {variants} holds"
        rows.append(
            [need.kernel, need.place.span.line, need.place.text, need.counter or "", reason]
        )
    yield from ("", "What this test needs; everything marked 'not needed' can go together:")
    if any(not x.forbidden_by for x in report.violations):
        yield "The code is unsound as it is, so a part may be needed once that is mended."
    yield from table(["kernel", "line", "instruction", "counter", ""], rows).splitlines()


def text(report: MappingReport, explanations: Sequence[Explanation]) -> str:
    """`explanations` has one for each of the first violations."""
    lines = [
        f"Test {report.source.test} on {report.processor} ({report.origin}): {_verdict(report)}"
    ]
    lines += [f"  P{i} @{kernel}: {x}" for i, (kernel, x) in enumerate(report.sketches.items())]
    lines.append(
        f"  {report.source.verdict.condition.text}: {report.source.observation} in the source, "
        f"{report.target.observation} on the target"
    )
    if report.assumed:
        lines[-1] += " under no variant"
    if report.source.cut_loops or report.target.cut_loops:
        lines.append("  Executions that go beyond the loop bound were left out.")
    for i, violation in enumerate(report.violations):
        lines += ["", f"The target allows and the source forbids {_state(report, violation)}"]
        if variants := _variants([violation]):
            lines.append(f"This is an open question: the target forbids it if {variants} holds.")
        if i < len(explanations):
            lines += ["", *indent(explanation_text(explanations[i]), "  ").splitlines()]
    for violation in report.excused:
        state, variants = _state(report, violation), _variants([violation])
        lines += [
            "",
            f"The source forbids {state} and the target does so only if {variants} holds.",
        ]
    for spin in report.spins:
        lines += [
            "",
            f"{spin.kernel} could spin on a stale {spin.location}: its load has no glc, "
            "and no invalidation refreshes it each time round",
            f"  {spin.source.span}: {spin.source.text}",
            f"  {spin.target.span}: {spin.target.text}",
        ]
    if report.needs is not None:
        lines += _needs(report, report.needs)
    return as_text(lines)


def _violation_record(report: MappingReport, violation: Violation) -> dict[str, object]:
    values = [x if isinstance(x, int) else str(x) for x in violation.state]
    return {
        "state": dict(zip(report.target.labels, values, strict=True)),
        "forbidden_by": [sorted(variants) for variants in violation.forbidden_by],
    }


def record(report: MappingReport, explanations: Sequence[Explanation] = ()) -> dict[str, object]:
    violations = [_violation_record(report, x) for x in report.violations]
    for violation, shown in zip(violations, explanations, strict=False):
        violation["explanation"] = explanation_record(shown)
    spins = [
        {
            "kernel": x.kernel,
            "location": x.location,
            "source": place_record(x.source),
            "target": place_record(x.target),
        }
        for x in report.spins
    ]
    needs = [
        {
            "kernel": x.kernel,
            **place_record(x.place),
            "counter": x.counter,
            "purpose": x.purpose,
            "violations": [_violation_record(report, violation) for violation in x.violations],
        }
        for x in report.needs or ()
    ]
    return {
        "test": report.source.test,
        "processor": report.processor,
        "origin": report.origin,
        "assumed": sorted(report.assumed),
        "verdict": _verdict(report),
        "code": report.sketches,
        "violations": violations,
        "excused": [_violation_record(report, x) for x in report.excused],
        "spins": spins,
        "needs": None if report.needs is None else needs,
        "source": outcome_record(report.source),
        "target": outcome_record(report.target),
    }


def _needed(report: MappingReport, needs: Sequence[Need]) -> str:
    """List what a test needs beyond the waits that registers do."""
    words = {kernel: list[str]() for kernel in report.sketches}
    for need in needs:
        if need.purpose in (Purpose.ORDERING, Purpose.PROGRESS):
            word = need.counter[:2] if need.counter else "inv"
            words[need.kernel].append(f"{word}?" if _variants(need.violations) else word)
    return " ; ".join(" ".join(found) or "-" for found in words.values())


def _row(case: Case, report: MappingReport) -> list[str]:
    row = [
        case.shape,
        case.form,
        f"{case.write}/{case.read}",
        case.scope,
        case.memory,
        (" / " if case.together else " || ").join(report.sketches.values()),
        report.source.observation,
        report.target.observation,
        _verdict(report),
    ]
    return row if report.needs is None else [*row, _needed(report, report.needs)]


def sweep_text(sweep: Sweep) -> str:
    headings = ["shape", "form", "orderings", "scope", "memory", "code", "source", "target"]
    headings.append("verdict")
    legend = [f"code: {LEGEND}; || between CUs, / between waves of one CU"]
    reports = [report for _, report in sweep.rows]
    if any(report.needs is not None for report in reports):
        headings.append("needs")
        legend.append("needs: by thread, beyond what registers need; ? unless a variant holds")
    forbidden = sum(not report.source.verdict.positive for report in reports)
    findings = sum(report.status for report in reports)
    lines = [
        *table(headings, [_row(*row) for row in sweep.rows]).splitlines(),
        "",
        *legend,
        _CAVEAT,
        f"{sweep.processor} ({sweep.compiler}): {counted(len(reports), 'test')}; the source "
        f"forbids the outcome in {forbidden}; {findings} with a finding",
    ]
    return as_text(lines)


def sweep_records(sweep: Sweep) -> Iterator[dict[str, object]]:
    return ({"case": case._asdict(), **record(report)} for case, report in sweep.rows)
