"""herd7's log format."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice

from relmodel.base.errors import printable
from relmodel.engine.outcome import Outcome
from relmodel.program.litmus import Quantifier

#: The text of a million states would take several times the memory that they do.
_LINES_AT_A_TIME = 1024
#: A place, and a number or an array's numbers.
_EQUATION = re.compile(r"([^\s=(]+)=(-?[0-9]+\b(?!:)|\{[-0-9,]*\})")
_KINDS = {
    Quantifier.EXISTS: "Allowed",
    Quantifier.NOT_EXISTS: "Forbidden",
    Quantifier.FORALL: "Required",
}


def _in_hexadecimal(bits: Mapping[str, int], text: str) -> str:
    """A negative value is shown by its bits, of which there are 64 unless its place says."""

    def equation(match: re.Match[str]) -> str:
        mask = (1 << (bits.get(match[1]) or bits.get(match[1] + "{0}") or 64)) - 1
        values = re.sub("-?[0-9]+", lambda x: hex(max(int(x[0]), int(x[0]) & mask)), match[2])
        return f"{match[1]}={values}"

    return _EQUATION.sub(equation, text)


def block(outcome: Outcome, hexa: bool = False, bad_flag: str | None = None) -> Iterator[str]:
    """Yield a test's block in pieces, with the blank line that ends it."""
    # The log has no other words than herd7's, so it speaks of the executions that were found.
    verdict = replace(outcome.verdict, conclusive=True) if outcome.open_loop else outcome.verdict
    name = printable(outcome.test)
    quantifier = verdict.condition.quantifier
    counts = verdict.positive, verdict.negative
    lines = [f"Test {name} {_KINDS[quantifier]}"]
    if outcome.exhaustive:
        lines.append(f"States {len(outcome.states)}")
        states = outcome.each_state_line()
        if hexa:
            bits = dict(zip(outcome.labels, outcome.bits, strict=True))
            states = map(partial(_in_hexadecimal, bits), states)
        while len(some := list(islice(states, _LINES_AT_A_TIME))) == _LINES_AT_A_TIME:
            yield "\n".join([*lines, *some, ""])
            lines = []
        lines += some
    else:
        lines.append("States and counts were not computed; 1 below stands for at least one")
        counts = min(counts[0], 1), min(counts[1], 1)
    witnesses = counts[::-1] if quantifier is Quantifier.NOT_EXISTS else counts
    condition = _in_hexadecimal({}, verdict.condition.text) if hexa else verdict.condition.text
    is_bad = outcome.undefined or bad_flag in outcome.flags
    validation = "Undef" if is_bad else "Ok" if verdict.holds else "No"
    lines += [
        "Loop " * outcome.cut_loops + validation,
        "Witnesses",
        f"Positive: {witnesses[0]} Negative: {witnesses[1]}",
        *(f"Flag {flag}" for flag in sorted(outcome.flags)),
        f"Condition {condition}",
        f"Observation {name} {verdict.observation} {counts[0]} {counts[1]}",
        f"Time {name} {outcome.seconds:.2f}",
    ]
    if outcome.open_loop:
        lines.append(f"Note inconclusive: the loop at line {outcome.open_loop.line} is still open")
    elif not outcome.states:
        lines.append("Note no allowed execution reaches the end and passes the filter")
    yield "\n".join(lines) + "\n\n"
