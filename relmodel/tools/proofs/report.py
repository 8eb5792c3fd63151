"""The result of `distinguish --both` and `--relations`, as text and as a JSON record."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from relmodel.base.errors import printable
from relmodel.running.wording import counted
from relmodel.tools.proofs.api import Equivalence, Inclusion
from relmodel.tools.synthesis.report import (
    distinction_record,
    distinction_summary,
    out_of_time,
    wrapped,
)
from relmodel.tools.synthesis.search import Distinction


def equivalence_record(found: Equivalence) -> dict[str, object]:
    def inclusion(way: Inclusion) -> dict[str, object]:
        search = way.search and distinction_record(way.search)
        return {"proved": way.proved, "search": search, "refusal": way.refusal}

    return {
        "architecture": found.architecture,
        "first": found.first,
        "second": found.second,
        "model": found.model,
        "verdict": found.verdict,
        "first_in_second": inclusion(found.first_in_second),
        "second_in_first": inclusion(found.second_in_first),
        "unproved_features": found.unproved_features,
        "excluded": found.excluded,
        "unproved_flags": found.unproved_flags,
        "flag_search": found.flag_search and distinction_record(found.flag_search),
        "flag_refusal": found.flag_refusal,
        "timed_out": found.timed_out,
    }


def equivalence_summary(found: Equivalence) -> str:
    lines = [printable(line) for line in _conclusion(found)]
    if found.excluded:
        excluded = printable(f"The proof leaves out {'; '.join(found.excluded)}.")
        lines.append(wrapped(excluded))
    ways = found.first_in_second, found.second_in_first
    for search in filter(None, [*(way.search for way in ways), found.flag_search]):
        lines.append(_of_relations(search) if found.model else distinction_summary(search))
    return "\n".join(lines + [printable(f"No search for a test: {x}") for x in found.refusals])


def _of_relations(search: Distinction) -> str:
    excess = f"a candidate in which {_quoted(search.allowing)} exceeds {_quoted(search.forbidding)}"
    if search.test:
        return printable(f"A smallest test with {excess} has size {search.test.events}.")
    tests = f"{search.architecture} test of up to {counted(search.none_up_to, 'event')}"
    stopped = f" {out_of_time(search)}" if search.timed_out else ""
    untried = f" Not tried: {', '.join(search.untried)}." if search.untried else ""
    return printable(f"The search found no {tests} with {excess}.{stopped}{untried}")


def _quoted(expression: str) -> str:
    return f"'{expression}'"


def _conclusion(found: Equivalence) -> Iterator[str]:
    """Only equivalence is said to hold "at every size", so that a script can look for that."""
    first, second = found.first, found.second
    if found.model:
        first, second = _quoted(first), _quoted(second)
    both, tests = f"{first} and {second}", f"{found.architecture} tests of any size"
    if found.unproved_features:
        yield f"No proof was found for tests with {'; '.join(found.unproved_features)}."
        tests = f"other {tests}"
    match replace(found, unproved_features=[]).verdict:
        case "equivalent" if found.unproved_features:
            yield f"{both} agree in {tests}."
        case "equivalent":
            yield f"{both} are {'equal' if found.model else 'equivalent'} at every size."
        case "same outcomes":
            yield f"{both} allow the same outcomes in {tests}."
            yield f"These flags are not proved to agree: {', '.join(found.unproved_flags)}."
        case "incomparable":
            yield f"{both} are incomparable."
        case "unknown" if found.timed_out:
            yield f"The time ran out, and nothing is proved of {both}."
        case "unknown":
            yield f"Nothing is proved of {both} in {tests}."
        case verdict:
            inner, outer, back = first, second, found.second_in_first
            if verdict == "second inside":
                inner, outer, back = second, first, found.first_in_second
            if found.model:
                degree = "strictly inside" if back.refuted else "inside"
                yield f"{inner} lies {degree} {outer}, in {tests}."
            else:
                degree = "stronger than" if back.refuted else "at least as strong as"
                yield f"{inner} is {degree} {outer}, in {tests}."
            if not back.refuted:
                yield "The converse is neither proved nor refuted."
