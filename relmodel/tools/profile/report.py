"""A profile as text and as JSON."""

from __future__ import annotations

import os

from relmodel.base.errors import printable
from relmodel.running import results
from relmodel.running.wording import counted
from relmodel.tools.profile.profiler import CheckProfile, Definition, Profile

_COSTS = ("At", "Own ms", "Total ms", "Rows")


def _costs(entry: Definition | CheckProfile) -> list[str]:
    predefined = entry.file.startswith("predefined ")
    place = "predefined" if predefined else f"{os.path.basename(entry.file)}:{entry.line}"
    times = (f"{1000 * seconds:.2f}" for seconds in (entry.seconds, entry.total_seconds))
    return [place, *times, f"{entry.rows:,}"]


def text(profile: Profile, top: int | None = None) -> str:
    """`top` is how many of the slowest definitions to list."""
    total = sum(phase.seconds for phase in profile.phases)
    phases = [
        [x.name, f"{1000 * x.seconds:.1f}", f"{x.seconds / total:.0%}"] for x in profile.phases
    ]
    checks = [
        [x.name, x.role, *_costs(x), f"{x.rejects:,}", f"{x.alone:,}"] for x in profile.checks
    ]
    listed = profile.definitions[:top]
    counts = counted(profile.tests, "test"), counted(profile.candidates, "candidate")
    parts = [
        f"{printable(profile.model)}: {', '.join(counts)}, {profile.allowed:,} allowed\n",
        results.table(["Phase", "ms", "Share"], phases),
        results.table(["Check", "Kind", *_COSTS, "Rejects", "Alone"], checks),
        results.table(["Definition", *_COSTS], [[x.name, *_costs(x)] for x in listed]),
    ]
    if rest := len(profile.definitions) - len(listed):
        parts[-1] += f"and {rest} more\n"
    if profile.pruned:
        parts.append(
            f"In {counted(len(profile.pruned), 'large test')}, such as "
            f"{printable(profile.pruned[0])}, the solver dropped candidates "
            "before they were counted.\n"
        )
    return "\n".join(parts)


def record(profile: Profile) -> dict[str, object]:
    return {
        "model": profile.model,
        "tests": profile.tests,
        "candidates": profile.candidates,
        "allowed": profile.allowed,
        "pruned": profile.pruned,
        "phases": {phase.name: phase.seconds for phase in profile.phases},
        "checks": [check._asdict() for check in profile.checks],
        "definitions": [definition._asdict() for definition in profile.definitions],
        "failures": [results.record(failure) for failure in profile.failures],
    }
