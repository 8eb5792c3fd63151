"""nvlitmus' result lines, which Khronos' tests get too."""

from __future__ import annotations

from relmodel import formats
from relmodel.engine.outcome import Outcome, Verdict
from relmodel.engine.states import satisfies
from relmodel.program.litmus import Quantifier
from relmodel.running.wording import state_text

_MOST_COUNTEREXAMPLES = 8


def block(outcome: Outcome, quiet: bool = False) -> str:
    """Return a test's lines. A quiet run shows only what is broken or vacuous."""
    lines = [
        line
        for verdict in outcome.verdicts
        if not quiet or _needs_attention(outcome, verdict)
        for line in _lines(outcome, verdict)
    ]
    if not lines:
        return ""
    advisory = formats.architecture(outcome.architecture).advisory_flags
    flags = [f"Flag {flag}" for flag in sorted(outcome.flags - advisory)]
    return "\n".join([_heading(outcome), *lines, *flags]) + "\n\n"


def _needs_attention(outcome: Outcome, verdict: Verdict) -> bool:
    vacuous = verdict.condition.quantifier is Quantifier.FORALL and not outcome.states
    return verdict.condition.expected and (vacuous or not verdict.holds)


def _heading(outcome: Outcome) -> str:
    cells = [f"{hole} = {text}" for hole, text in outcome.notes.items() if hole[0] == "$" and text]
    cells += filter(None, [outcome.notes.get("expectation")])
    heading = f"Test {outcome.test}" + ": " * bool(cells) + " | ".join(cells)
    return "".join(c if c.isprintable() else "?" for c in heading)


def _lines(outcome: Outcome, verdict: Verdict) -> list[str]:
    condition = verdict.condition
    expectation = f", {'matches' if verdict.holds else 'breaks'} expectation" * condition.expected
    if condition.quantifier is not Quantifier.FORALL:
        answer = "SAT, outcome permitted" if verdict.positive else "UNSAT, outcome not permitted"
        return [f"{condition.name}: {answer}{expectation}"]
    if not outcome.states:
        reason = "no allowed execution meets the '== value' constraints"
        return [f"{condition.name}: UNSAT, assertion vacuous: {reason}"]
    if verdict.holds:
        return [f"{condition.name}: UNSAT, assertion confirmed{expectation}"]
    states = [x for x in outcome.sorted_states() if not satisfies(x, condition.proposition)]
    lines = [f"{condition.name}: SAT, assertion violated{expectation}"]
    for state in states[:_MOST_COUNTEREXAMPLES]:
        lines.append("\t" + state_text(zip(outcome.labels, state, strict=True)))
    if len(states) > _MOST_COUNTEREXAMPLES:
        lines.append(f"\tand {len(states) - _MOST_COUNTEREXAMPLES} more")
    return lines
