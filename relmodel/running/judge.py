"""Comparing an outcome with its test's `Result:` comment, as the kernel's judgelitmus.sh does."""

from __future__ import annotations

from relmodel import formats
from relmodel.engine.outcome import Outcome


def judge(outcome: Outcome) -> str | None:
    """Return how the outcome differs from the stated result, if the test states one and it does."""
    words = (outcome.stated_result or "").split()
    if not words:
        return None
    if words[0] == "Flag":
        missing = [flag for flag in words[1:2] if flag not in outcome.flags]
        return f"expected the flag {missing[0]}" if missing else None
    architecture = formats.architecture(outcome.architecture)
    race_flags = architecture.race_flags
    if "DATARACE" not in words:
        race_flags -= architecture.advisory_flags
    racy = bool(race_flags & outcome.flags) or outcome.undefined
    if racy != ("DATARACE" in words):
        return "found a data race that was not expected" if racy else "expected a data race"
    found = str(outcome.observation) if outcome.states else "DEADLOCK"
    # A racy program may do anything, so only the race itself is judged.
    if racy or found == words[0] or (words[0] == "Maybe" and outcome.states):
        return None
    return f"expected {words[0]}, found {found}"
