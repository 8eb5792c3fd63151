"""The result of `distinguish`, as text and as a JSON record."""

from __future__ import annotations

from textwrap import fill

from relmodel.base.errors import printable
from relmodel.running.results import record
from relmodel.running.wording import counted
from relmodel.tools.synthesis.search import Distinction, DistinguishingTest


def distinction_record(found: Distinction) -> dict[str, object]:
    return {
        "architecture": found.architecture,
        "forbidding": found.forbidding,
        "allowing": found.allowing,
        "none_up_to": found.none_up_to,
        "instructions": found.instructions,
        "untried": found.untried,
        "timed_out": found.timed_out,
        "test": _test_record(found.test) if found.test else None,
    }


def _test_record(test: DistinguishingTest) -> dict[str, object]:
    return {
        "name": test.name,
        "events": test.events,
        "text": test.text,
        "flag": test.flag,
        "forbidden": record(test.forbidden),
        "allowed": record(test.allowed),
    }


def distinction_summary(found: Distinction) -> str:
    """Say what was found, or exactly which programs have no such outcome."""
    outcome = printable(f"an outcome that {found.forbidding} forbids and {found.allowing} allows")
    gaps = printable(
        f"Not tried: {', '.join(found.untried)}. The models use these, and no instruction of the"
        " search fills them"
    )
    if test := found.test:
        if test.flag:
            outcome = printable(f"the flag {test.flag} under just one of the models")
        size = counted(test.events, "event")
        lines = [f"A smallest test with {outcome} has {size}. Ordinary runs say:"]
        for run in (test.forbidden, test.allowed):
            flags = "".join(f", flag {flag}" for flag in sorted(run.flags))
            lines.append(printable(f"  {run.model}: {run.observation}{flags}"))
        if test.events > found.none_up_to + 1:
            smaller = counted(found.none_up_to + 1, "event")
            lines.append(f"A test of {smaller} differs too, but has a flag.")
        if found.timed_out:
            lines.append("The time ran out while looking for a test without a flag.")
        if found.untried:
            lines.append(wrapped(f"{gaps}, so a smaller test may exist."))
        return "\n".join(lines)
    stopped = f"{out_of_time(found)}\n" if found.timed_out else ""
    if not found.none_up_to:
        return f"{stopped}No test has been ruled out."
    more = f", and: {', '.join(found.instructions)}" if found.instructions else ""
    covered = (
        "The search covers all straight-line programs, on any number of threads and locations, in"
        " which each write to a location stores a different constant. An event is an access, a"
        f" fence or a branch. The programs use plain loads and stores{more}."
    )
    tests = f"{found.architecture} test of up to {counted(found.none_up_to, 'event')}"
    verdict = f"No {tests} has {outcome}."
    if found.untried:
        verdict = f"The search found no {tests} with {outcome}.\n"
        verdict += wrapped(f"{gaps}, so such a test may exist.")
    return f"{stopped}{verdict}\n{wrapped(covered)}"


def out_of_time(found: Distinction) -> str:
    return f"The time ran out at {counted(found.none_up_to + 1, 'event')}."


def wrapped(text: str) -> str:
    return fill(text, 100, break_on_hyphens=False)
