"""What a picture of an explanation shows: which execution, and which of its edges."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from relmodel.tools.explain.explanation import Edge, Execution, Explanation, Violation, leaves, path
from relmodel.tools.explain.report import flag_heading, heading
from relmodel.tools.explain.routes import Graph

HIGHLIGHT = "#c62828"
_COLOURS = {"rf": "#2e7d32", "co": "#1565c0", "fr": "#b26a00"}
_SHOWN_COLOURS = ("#7b1fa2", "#00838f", "#ad1457", "#5d4037")
#: Base relations that say too little to label an edge, if the model has a name for it.
_VAGUE = frozenset({"po", "loc", "int", "ext", "id", "same-instance"})


class Picture(NamedTuple):
    title: str
    execution: Execution
    violation: Violation | None = None


class Arrow(NamedTuple):
    source: int
    target: int
    label: str
    colour: str


def pictures(explanation: Explanation) -> list[Picture]:
    """Return what can be drawn, the most telling first: rejections, flags, then witnesses."""
    findings = explanation.findings
    found = []
    for finding in findings:
        for example in (rejection.example for rejection in finding.rejections):
            title = f"{heading(finding)}\nRejected by {example.axiom.name}"
            found.append(Picture(title, example.execution, example))
    found += (Picture(flag_heading(flag), flag.execution, flag) for flag in explanation.flags)
    found += (Picture(heading(finding), finding.witness) for finding in findings if finding.witness)
    return found


def _legs(edges: Iterable[Edge], execution: Execution) -> Iterator[Edge]:
    """Open up the edges of a path until none passes unseen through another thread."""
    for edge in path(edges):
        hops = leaves(edge.steps)
        threads = {execution.events[x].thread for hop in hops for x in hop.ends}
        # Back along one edge and on along another is how fr is made, and reads best whole.
        whole = len(hops) == 2 and hops[0].backwards and not hops[1].backwards
        if len(hops) < 2 or len(threads) == 1 or whole:
            yield edge
        else:
            yield from _legs(edge.steps, execution)


def _label(edge: Edge) -> str:
    """Return an edge's name, and the innermost one that accounts for all of it."""
    inner = edge
    while len(steps := path(inner.steps)) == 1 and steps[0].relation not in _VAGUE:
        if steps[0].backwards or " " in steps[0].relation:
            break
        inner = steps[0]
    if edge.relation.startswith(inner.relation):
        return edge.relation
    return f"{edge.relation}: {inner.relation}"


def _highlighted(violation: Violation) -> list[Arrow]:
    edges, execution = violation.edges, violation.execution
    if len(violation.member) == 2:
        # A pair that has a name is drawn as it is. Otherwise each operand shows its own way.
        single = len(path(edges)) == 1 and not any(x.aside and x.position for x in edges)
        if single or violation.member[0] == violation.member[1]:
            return [Arrow(*violation.member, violation.axiom.name, HIGHLIGHT)]
        beside = [x for x in edges if x.aside and not (x.is_set or x.absent) and x.position]
        legs = [*_legs(edges, execution), *beside]
    else:
        legs = list(_legs(edges, execution))
    return [Arrow(leg.source, leg.target, _label(leg), HIGHLIGHT) for leg in legs]


def arrows_of(picture: Picture) -> list[Arrow]:
    execution, events = picture.execution, picture.execution.events
    arrows = _highlighted(picture.violation) if picture.violation else []
    covered = {arrow[:2] for arrow in arrows}
    for i, (name, pairs) in enumerate(execution.shown.items()):
        colour = _COLOURS.get(name) or _SHOWN_COLOURS[i % len(_SHOWN_COLOURS)]
        arrows += [Arrow(a, b, name, colour) for a, b in pairs if a != b]
    # Initial writes are drawn only where the point of the picture needs them.
    wanted = {end for arrow in arrows for end in arrow[:2]}
    co = list(Graph.of(execution.co).covering())
    fr = [(read, b) for write, read in execution.rf for a, b in co if a == write and b != read]
    for name, edges in (("rf", execution.rf), ("co", co), ("fr", fr)):
        if name not in execution.shown:
            arrows += [
                Arrow(a, b, name, _COLOURS[name])
                for a, b in edges
                if (a, b) not in covered and (events[a].thread is not None or a in wanted)
            ]
    return list(dict.fromkeys(arrows))
