"""An explanation as text and as JSON."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import groupby
from pathlib import PurePath

from relmodel.running.wording import as_text, counted, state_text
from relmodel.tools.explain.explanation import (
    MOST_LISTED,
    Edge,
    Execution,
    Explanation,
    Finding,
    Pair,
    Position,
    Rejection,
    Violation,
    touched,
)
from relmodel.tools.explain.routes import Graph

#: Where the model's lines are given, unless the text before them is longer.
_POSITION_COLUMN = 64
#: Lists are wrapped at this width, and an axiom's text is cut after two such lines.
_WIDTH, _LONGEST_STATEMENT = 100, 200


def explanation_text(explanation: Explanation) -> str:
    """Return the whole account, ending with a newline."""
    lines = [f"Test {explanation.test} under {explanation.model}"]
    if loop := explanation.open_loop:
        lines += ["", f"The test is inconclusive: the loop at line {loop.line} may go on changing"]
        lines += ["something for more turns than can be explored."]
    if explanation.vacuity:
        lines += [
            "",
            "Every verdict is vacuous: no allowed execution ends and meets the test's constraints,",
            "such as its filter or its '== value'.",
            "",
        ]
        lines += _finding(explanation.vacuity)
    for finding in explanation.findings:
        lines += ["", *_finding(finding)]
    for flag in explanation.flags:
        lines += ["", f"{flag_heading(flag)} in this allowed execution:", "", *_violation(flag)]
    return as_text(lines)


def explanation_record(explanation: Explanation) -> dict[str, object]:
    data = asdict(explanation)
    for finding, entry in zip(explanation.findings, data["findings"], strict=True):
        entry["allowed"] = finding.allowed
    return data | {"axioms": explanation.axioms}


def heading(finding: Finding) -> str:
    if not finding.conclusive:
        return f"Inconclusive: {finding.outcome}"
    return f"{'Allowed' if finding.allowed else 'Forbidden'}: {finding.outcome}"


def flag_heading(flag: Violation) -> str:
    if flag.axiom.text.startswith("undefined_unless"):
        return f"Undefined: {flag.axiom.name} fails"
    return f"Flag {flag.axiom.name} is raised"


def _finding(finding: Finding) -> Iterator[str]:
    yield heading(finding)
    if finding.witness:
        yield from ("This execution reaches it and passes every axiom:", "")
        yield from _execution(finding.witness, ())
        return
    if not finding.conclusive:
        yield "No execution that was explored reaches it."
        return
    if finding.cut_loops:
        yield "Executions that go beyond the loop bound were left out."
    total = sum(rejection.count for rejection in finding.rejections)
    if not finding.complete:
        yield "No allowed execution reaches it. There are too many candidates to group them all:"
        yield f"what follows is about a sample of {total:,}."
    elif total:
        yield f"{counted(total, 'candidate execution')} would reach it."
    elif finding.built_in:
        yield "Each candidate that would reach it breaks a rule that the architecture builds into"
        yield "co or another predefined choice, whatever the axioms say. See 'relmodel names'."
    else:
        yield "No candidate execution reaches it, whatever the axioms say."
        if finding.unreachable:
            yield f"None ends with {' or with '.join(finding.unreachable)}."
    for rejection in finding.rejections:
        yield from ("", _summary(rejection, total), "", *_violation(rejection.example))
        if rejection.also:
            yield from ("", f"  This candidate also fails {', '.join(rejection.also)}.")


def _summary(rejection: Rejection, total: int) -> str:
    axiom, count, alone = rejection.example.axiom, rejection.count, rejection.alone
    share = f"{count:,} of them"
    if count == total:
        share = "it" if total == 1 else "all of them"
    summary = f"Axiom {axiom.name} rejects {share}"
    if axiom.implied:
        summary = f"The choice {axiom.name} has nothing to choose from in {share}"
    if alone:
        summary += ", and no other axiom does" if alone == count else f", {alone:,} on its own"
    return summary + (". For example:" if count > 1 else ":")


def _violation(violation: Violation) -> Iterator[str]:
    axiom, execution = violation.axiom, violation.execution
    names = [event.name for event in execution.events]
    statement = axiom.text[:_LONGEST_STATEMENT] + "..." * (len(axiom.text) > _LONGEST_STATEMENT)
    yield from (_at(f"  {statement}", axiom.position), "")
    yield from _execution(execution, violation.edges)
    yield ""
    if not violation.edges and not violation.member:
        if axiom.implied:
            yield "  The set to choose from is empty."
        else:
            fact = "is empty" if "empty" in axiom.predicate else "has no cycle"
            yield f"  What it checks {fact}."
        return
    if violation.member:
        what = "Pair" if len(violation.member) > 1 else "Event"
        yield f"  {what}: {' and '.join(names[event] for event in violation.member)}"
    elif cycle := violation.cycle:
        what = "The order would have to contain this cycle" if axiom.implied else "Cycle"
        yield f"  {what}: {_chain(cycle, names)}"
    else:
        yield f"  Cycle: {names[violation.edges[0].source]} is related to itself"
    yield from _tree(violation.edges, names, "    ", set())


def _execution(execution: Execution, edges: Iterable[Edge]) -> Iterator[str]:
    names = [event.name for event in execution.events]
    wanted = touched(edges).union(*(pair for x in execution.shown.values() for pair in x))
    sources = {read: write for write, read in execution.rf}
    rows = [
        (
            "-" if event.thread is None else execution.threads[event.thread].name,
            event.name,
            event.action + (f" from {names[sources[number]]}" if number in sources else ""),
            f"line {event.line}",
            event.instruction,
        )
        for number, event in enumerate(execution.events)
        if "IW" not in event.tags and (number in wanted or not event.minor)
    ]
    # What the hardware does in no thread comes first.
    rows.sort(key=lambda row: row[0] != "-")
    if len(rows) > MOST_LISTED and not execution.is_excerpt:
        yield f"  It has {len(rows):,} events. --format json gives them all, with rf and co."
        rows, execution = [], replace(execution, co=(), shown={})
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for _, group in groupby(rows, lambda row: row[0]):
        for i, (thread, *cells) in enumerate(group):
            yield "  " + "  ".join(map(str.ljust, ["" if i else thread, *cells], widths))
    if execution.is_excerpt:
        others = sum("IW" not in event.tags for event in execution.events) - len(rows)
        yield f"  and {others:,} other events"
    if execution.co:
        yield from _wrapped("  co: ", _runs(Graph.of(execution.co).covering(), names))
    for name, pairs in execution.shown.items():
        members = [names[a] if a == b else f"{names[a]} -> {names[b]}" for a, b in pairs]
        yield from _wrapped(f"  {name}: ", members or ["empty"])
    if execution.state:
        yield "  Final state: " + state_text(execution.state)


def _runs(pairs: Iterable[Pair], names: Sequence[str]) -> list[str]:
    """Join edges that meet, as in `a -> b -> c`."""
    left, runs = sorted(pairs), []
    while left:
        targets = {b for _, b in left}
        run = [next((a for a, _ in left if a not in targets), left[0][0])]
        while edge := next((pair for pair in left if pair[0] == run[-1]), None):
            left.remove(edge)
            run.append(edge[1])
        runs.append(" -> ".join(names[event] for event in run))
    return runs


def _wrapped(start: str, items: Sequence[str]) -> Iterator[str]:
    if not items:
        return
    line = start + items[0]
    for item in items[1:]:
        if len(line) + len(item) + 2 > _WIDTH:
            yield line + ","
            line = " " * len(start) + item
        else:
            line += ", " + item
    yield line


def _at(line: str, position: Position | None) -> str:
    if position is None:
        return line
    return f"{line:<{_POSITION_COLUMN - 2}}  {PurePath(position.file).name}:{position.line}"


def _chain(edges: Sequence[Edge], names: Sequence[str]) -> str:
    chain = names[edges[0].ends[0]]
    for edge in edges:
        label = edge.relation if " " not in edge.relation else f"({edge.relation})"
        chain += f" <-{label}- " if edge.backwards else f" -{label}-> "
        chain += names[edge.ends[1]]
    return chain


def _fact(edge: Edge, names: Sequence[str]) -> str:
    if edge.is_set:
        return f"{names[edge.source]} {'not in' if edge.absent else 'in'} {edge.relation}"
    return "not " * edge.absent + _chain([edge], names)


def _tree(
    edges: Sequence[Edge], names: Sequence[str], indent: str, seen: set[Edge]
) -> Iterator[str]:
    """Give each defined edge a line, with its steps below. Plain facts share lines."""
    facts: list[str] = []
    for edge in edges:
        repeated = edge in seen
        if not (edge.steps or edge.position) or edge.absent or (repeated and edge.is_set):
            if (fact := _fact(edge, names)) not in facts:
                facts.append(fact)
            continue
        yield from _wrapped(indent, facts)
        facts = []
        seen.add(edge)
        note = ", as above" if repeated and edge.steps else ""
        yield _at(indent + _fact(edge, names) + note, edge.position)
        if not repeated:
            yield from _tree(edge.steps, names, indent + "  ", seen)
    yield from _wrapped(indent, facts)
