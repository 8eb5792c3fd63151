"""Values that depend on themselves. A least fixed point gives them none, so they are listed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import count, product
from math import prod

from relmodel.base.errors import RelmodelError
from relmodel.base.limits import budget
from relmodel.engine.cycles import Choice, final_states
from relmodel.events.skeletons import Skeleton
from relmodel.tools.plan.syntax import Body, atom, comment, constant, error, exactly_one, rule
from relmodel.tools.plan.values import slots

#: Each choice of writes is solved here and gets rules of its own, which takes seconds for so many.
MOST_CANDIDATES = 4_096


def circular_values(skeleton: Skeleton, guard: Body) -> Iterator[str]:
    """Yield an answer for each solution of each choice of writes that makes a cycle of values."""
    uses = {
        number: [skeleton.starts[skeleton.thread_of(number)] + x.number for x in slots(event.value)]
        for number, event in enumerate(skeleton.events)
    }
    if not _has_cycle(skeleton.sources, uses):
        return
    yield comment("values that depend on themselves")
    yield rule("circular", [*guard, "rf(_,R)", "not read_value(R,_)"])
    reads, places = skeleton.sources, skeleton.finals
    if prod(map(len, [*reads.values(), *places.values()])) > MOST_CANDIDATES:
        yield rule(
            error("values depend on themselves, in too many ways to list"), [*guard, "circular"]
        )
        return
    yield rule("", [*guard, "circular", "not solution(_)", "not error(_)"])
    serials, shown = count(), skeleton.test.observed[: skeleton.test.shown]
    for writes in product(*reads.values()):
        budget().check()
        sources = dict(zip(reads, writes, strict=True))
        if not _has_cycle({read: [write] for read, write in sources.items()}, uses):
            continue
        for finals in product(*places.values()):
            body = [*guard, *(atom("rf", w, r) for r, w in sources.items())]
            body += [atom("fw", write) for write in finals]
            choice = Choice(sources, dict(zip(places, finals, strict=True)))
            try:
                states = final_states(skeleton, choice)
            except RelmodelError as refusal:
                yield rule(error(refusal.message), body)
                continue
            solutions = [atom("solution", next(serials)) for _ in states]
            if solutions:
                yield rule(exactly_one(solutions), body)
            for solution, state in zip(solutions, states, strict=True):
                for observed, value in zip(shown, state, strict=False):
                    final = atom("final", constant(observed.label), constant(value))
                    yield rule(final, [*guard, solution])


def _has_cycle(sources: Mapping[int, Sequence[int]], uses: Mapping[int, Sequence[int]]) -> bool:
    graph = {read: [x for write in writes for x in uses[write]] for read, writes in sources.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError:
        return True
    return False
