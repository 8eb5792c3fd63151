"""The skeletons of a test, each with the plan that the model has on it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from relmodel.algebra.plan import Plan
from relmodel.algebra.terms import Term
from relmodel.base.errors import InconclusiveError, LimitError
from relmodel.base.limits import budget
from relmodel.engine.goal import Job
from relmodel.engine.loops import Deepening, first_bounds, given_bound
from relmodel.engine.model import Model
from relmodel.engine.planning import planned
from relmodel.engine.settings import Settings
from relmodel.events.exploration import explore, requests
from relmodel.events.paths import Path
from relmodel.events.skeletons import Skeleton, skeletons
from relmodel.program.litmus import Test
from relmodel.query.evaluator import Evaluator

#: Each pair may be a fact of several relations, so more would make a program too long to ground.
MOST_PAIRS = 2_000_000


class Case(NamedTuple):
    """A skeleton, with what the model unfolds to on it."""

    skeleton: Skeleton
    plan: Plan
    #: Gives the pairs of a static term. A set comes as its diagonal.
    edges: Callable[[Term], list[tuple[int, int]]]


def _paths(test: Test, model: Model, settings: Settings) -> list[list[Path]]:
    """Follow each loop as far as `run` does."""
    detailed = model.is_detailed(test.architecture)
    threads = explore(test, requests(test, first_bounds(test, settings).unrollings, detailed))
    is_cut = any(path.cut for paths in threads for path in paths)
    if given_bound(test, settings) is not None or not is_cut:
        return threads
    loops = Deepening(Job(test, budget()), model, settings).loops()
    if loops.still_open:
        raise InconclusiveError.at_loop(loops.still_open)
    return explore(test, requests(test, loops.unrollings, detailed))


def cases(test: Test, model: Model, settings: Settings) -> Iterator[Case]:
    pairs = 0
    for skeleton in skeletons(test, _paths(test, model, settings)):
        pairs += len(skeleton.events) ** 2
        if pairs > MOST_PAIRS:
            raise LimitError(f"more than {MOST_PAIRS:,} pairs of events to list", test.span)
        # Alone in its table, a skeleton keeps its own event numbers.
        ((statics, _, (plan,)),) = planned([skeleton], [model])
        if plan.error:
            raise plan.error
        yield Case(skeleton, plan, partial(_edges, statics))


def _edges(statics: Evaluator, term: Term) -> list[tuple[int, int]]:
    relation = statics.value(term)
    return list(zip(relation.src.tolist(), relation.dst.tolist(), strict=True))
