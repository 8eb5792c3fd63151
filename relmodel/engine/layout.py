"""Whether a test gets a skeleton for each combination of paths, or its paths are merged."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import islice
from math import factorial, prod

from relmodel.algebra.guards import obstacles
from relmodel.base.errors import UnsupportedError
from relmodel.engine.model import Model
from relmodel.engine.spreads import MOST_VALUES
from relmodel.engine.strategy import SMALL
from relmodel.events.contents import Contents
from relmodel.events.executor import Request, TooManyPathsError
from relmodel.events.exploration import explore, flowcharts
from relmodel.events.flowchart import Flowchart
from relmodel.events.paths import Path
from relmodel.events.sizes import check_sizes
from relmodel.events.threads import Merged, Separate, Threads
from relmodel.program.litmus import Test
from relmodel.query.evaluator import Evaluator
from relmodel.query.table import EventTable

#: Small skeletons share their queries, and this many take as long as encoding a merged one.
_FEW_SKELETONS = 256
#: A skeleton with many candidates has an encoding of its own, so far fewer of those are worth it.
_FEW_LARGE = 8
#: This many take from seconds to a minute.
_MANY_SKELETONS = 4096


def laid_out(
    test: Test,
    threads: Sequence[Request],
    models: Collection[Model],
    charts: Sequence[Flowchart] = (),
) -> Threads:
    if charts and _can_be_guarded(test, given := Merged(test, charts), models):
        return given
    with suppress(TooManyPathsError):
        paths = explore(test, threads, _FEW_SKELETONS)
        if _are_few(test, paths) or _have_many_values(test, paths):
            return Separate(test, paths)
    with suppress(TooManyPathsError, UnsupportedError):
        merged = Merged(test, flowcharts(test, threads))
        if _can_be_guarded(test, merged, models):
            return merged
    return Separate(test, explore(test, threads))


def _are_few(test: Test, threads: Sequence[Sequence[Path]]) -> bool:
    count = prod(map(len, threads))
    if count <= _FEW_LARGE or count > _FEW_SKELETONS:
        return count <= _FEW_SKELETONS
    if not _is_large([max(paths, key=lambda path: len(path.events)) for paths in threads]):
        return True
    # A filter may well leave just one.
    large = (x for x in Separate(test, threads).skeletons() if _is_large(x.paths))
    return not any(islice(large, _FEW_LARGE, None))


def _have_many_values(test: Test, threads: Sequence[Sequence[Path]]) -> bool:
    """A merged skeleton has its branches decided in the formula, which for many values is slow."""
    if prod(map(len, threads)) > _MANY_SKELETONS:
        return False
    return Contents.after(test.memory, threads, astray=False).has_more_than(MOST_VALUES)


def _is_large(paths: Sequence[Path]) -> bool:
    """Guess from the choices of rf and of an order of writes, which most models have."""
    writes = Counter(event.location for path in paths for _, event in path.writes)
    sources = (writes[event.location] + 1 for path in paths for _, event in path.reads)
    return prod(sources) * prod(map(factorial, writes.values())) > SMALL


def _can_be_guarded(test: Test, merged: Merged, models: Collection[Model]) -> bool:
    # Some formats cut an access by what else its own path does.
    if test.architecture.confined_accesses and merged.stray():
        return False
    if not (skeleton := merged.widest):
        return True
    check_sizes(test, skeleton.paths)
    statics = Evaluator(EventTable([skeleton]))
    plans = [model.plan(test.architecture, test.variants, {}) for model in models]
    return not any(x.error or any(len(statics.value(y)) for y in obstacles(x)) for x in plans)
