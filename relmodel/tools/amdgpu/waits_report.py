"""The result of the wait check, as text and as JSON."""

from __future__ import annotations

from relmodel.formats.gpu.gcn.effects import Assumptions, Flat
from relmodel.running.wording import as_text, counted
from relmodel.tools.amdgpu.places import Place
from relmodel.tools.amdgpu.waits import Hazard, WaitReport


def place_record(place: Place) -> dict[str, object]:
    span = place.span
    return {"file": span.source.name, "line": span.line, "instruction": place.text}


def _flags(assumed: Assumptions) -> dict[str, str]:
    """Return the options that state some assumptions, each with its meaning."""
    flags = {}
    if assumed.flat is Flat.GLOBAL:
        flags["--flat-is-global"] = "no flat access reaches LDS"
    if count := assumed.image_dim:
        flags[f"--image-dim {count}"] = f"the images have at most {counted(count, 'dimension')}"
    return flags


def _condition(assumed: Assumptions) -> str:
    flags = _flags(assumed)
    return f"no hazard if {' and '.join(flags.values())}; say so with {' '.join(flags)}"


def _hazard(hazard: Hazard) -> list[str]:
    label = "conditional hazard" if hazard.unless else "hazard"
    action = "overwrites" if hazard.overwrites else "reads"
    lines = [
        f"{hazard.use.span}: {label}: {action} {', '.join(hazard.registers)} too early",
        f"  use:    {hazard.use.text}",
        f"  access: {hazard.access.text} (line {hazard.access.span.line})",
        f"  needs:  {hazard.wait}",
    ]
    return [*lines, f"  note:   {_condition(hazard.unless)}"] if hazard.unless else lines


def text(report: WaitReport) -> str:
    lines = [line for hazard in report.hazards for line in _hazard(hazard)]
    conditional = sum(hazard.unless is not None for hazard in report.hazards)
    verdict = counted(len(report.hazards), "hazard") if report.hazards else "no hazards"
    if conditional:
        verdict += f" ({conditional} conditional)"
    lines.append(
        f"{report.file} ({report.target}): {counted(report.instructions, 'instruction')}, "
        f"{counted(report.waits, 'wait')}, {verdict}"
    )
    return as_text(lines)


def record(report: WaitReport) -> dict[str, object]:
    hazards = [
        {
            "use": place_record(hazard.use),
            "access": place_record(hazard.access),
            "registers": hazard.registers,
            "kind": "overwrite" if hazard.overwrites else "read",
            "counts": hazard.counts,
            "wait": hazard.wait,
            "unless": list(_flags(hazard.unless)) if hazard.unless else None,
        }
        for hazard in report.hazards
    ]
    return {
        "file": report.file,
        "target": report.target,
        "instructions": report.instructions,
        "waits": report.waits,
        "hazards": hazards,
    }
