"""The result of `distinguish`, as text and as a JSON record."""

from __future__ import annotations

from textwrap import fill

from relmodel.base.errors import printable
from relmodel.running.results import record
from relmodel.tools.synthesis.search import Distinction


def distinction_record(found: Distinction) -> dict[str, object]:
    test = found.test
    return {
        "architecture": found.architecture,
        "forbidding": found.forbidding,
        "allowing": found.allowing,
        "none_up_to": found.none_up_to,
        "instructions": found.instructions,
        "timed_out": found.timed_out,
        "test": test
        and {
            "name": test.name,
            "events": test.events,
            "text": test.text,
            "forbidden": record(test.forbidden),
            "allowed": record(test.allowed),
        },
    }


def distinction_summary(found: Distinction) -> str:
    """Say what was found, or exactly which programs have no such outcome."""
    outcome = printable(f"an outcome that {found.forbidding} forbids and {found.allowing} allows")
    if test := found.test:
        lines = [f"A smallest test with {outcome} has {test.events} events. Ordinary runs say:"]
        for run in (test.forbidden, test.allowed):
            flags = "".join(f", flag {flag}" for flag in sorted(run.flags))
            lines.append(printable(f"  {run.model}: {run.observation}{flags}"))
        return "\n".join(lines)
    stopped = f"The time ran out at {found.none_up_to + 1} events.\n" if found.timed_out else ""
    more = f", and: {', '.join(found.instructions)}" if found.instructions else ""
    covered = (
        "That covers all straight-line programs, on any number of threads and locations, in which"
        " each write to a location stores a different constant. An event is an access, a fence or"
        f" a branch. The programs use plain loads and stores{more}."
    )
    verdict = f"No {found.architecture} test of up to {found.none_up_to} events has {outcome}."
    return f"{stopped}{verdict}\n{fill(covered, 100, break_on_hyphens=False)}"
