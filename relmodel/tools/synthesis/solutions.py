"""Which solutions of the formula of all programs read best, and the test that one stands for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

from relmodel.sat.circuit import FALSE
from relmodel.tools.synthesis.formula import Gates
from relmodel.tools.synthesis.programs import Pairs, Programs
from relmodel.tools.synthesis.vocabulary import Part
from relmodel.tools.synthesis.writers.sketch import Sketch, Step


def preferences(programs: Programs, gates: Gates) -> list[int]:
    """Return literals that make a test easier to read, the most wanted first."""
    writer, parts, where = programs.vocabulary.writer, programs.vocabulary.parts, programs.where
    common_tags = {tag for part in parts if not part.form.rare for tag in part.tags}
    rare_tags = sorted({tag for part in parts for tag in part.tags} - common_tags)
    return [
        *where(lambda part: not part.form.view),
        *where(lambda part: not part.form.rare),
        *_without_optional_level(programs),
        *where(lambda part: not (part.form.action.reads and part.form.action.writes)),
        *(-gates.some(sources.values()) for sources in programs.sources.values()),
        *(-x for sources in programs.sources.values() for x in sources.values() if x != FALSE),
        *where(lambda part: writer.is_plain(part.form)),
        *where(lambda part: part.form.scope not in writer.scopes[:-1]),
        *(gates.every(same.values()) for same in reversed(programs.groups.values())),
        *(-x for (i, j), x in programs.location.items() if i < j),
        *(x for tag in rare_tags for x in where(partial(_lacks, tag))),
    ]


def _without_optional_level(programs: Programs) -> list[int]:
    """Other tools can read a test that neither has that scope nor needs the level."""
    if not (level := programs.vocabulary.writer.optional_level):
        return []
    unscoped = programs.where(lambda part: part.form.scope != level.name)
    return [*unscoped, programs.is_left_out(level.name)]


def _lacks(tag: str, part: Part) -> bool:
    return tag not in part.tags


def sketch_of(programs: Programs, solution: set[int]) -> Sketch:
    """Return a solution's test. Its outcome has every read and every written location."""
    size = len(programs.slots)
    parts = [next(part for part, x in at.items() if x in solution) for at in programs.parts]
    located = [i for i in programs.slots if parts[i].located]
    location = _classes(located, programs.location, solution)
    stored, counts = {}, dict.fromkeys(location.values(), 0)
    for i in located:
        if parts[i].writes:
            counts[location[i]] += 1
            stored[i] = counts[location[i]]
    seen = {b - size: stored.get(a - size, 0) for (a, b), x in programs.rf.items() if x in solution}
    threads: list[list[Step]] = []
    #: For each slot, the place of its step in its thread.
    positions: dict[int, int] = {}
    firsts = []
    for i, part in enumerate(parts):
        if programs.starts[i] in solution:
            threads.append([])
            firsts.append(i)
        if not part.position:
            own = range(i, i + part.remaining + 1)
            positions |= dict.fromkeys(own, len(threads[-1]))
            sources = {
                kind: positions[read]
                for kind, chosen in programs.sources.items()
                for read in range(i)
                if chosen[read, i] in solution
            }
            place, written, read = (_first(x, own) for x in (location, stored, seen))
            threads[-1].append(Step(part.form, place, written, read, sources))
    finals = {location[i]: stored[i] for i in programs.slots if programs.final[i] in solution}
    groups = {
        level: list(_classes(firsts, same, solution).values())
        for level, same in programs.groups.items()
    }
    return Sketch("", "", threads, finals, groups)


def _first(values: Mapping[int, int], slots: Sequence[int]) -> int | None:
    return next((values[slot] for slot in slots if slot in values), None)


def _classes(members: Sequence[int], same: Pairs, solution: set[int]) -> dict[int, int]:
    """Number the classes of an equivalence in the order of their first members."""
    leaders = {i: next(j for j in members if i == j or same[i, j] in solution) for i in members}
    order = list(dict.fromkeys(leaders.values()))
    return {i: order.index(leader) for i, leader in leaders.items()}
