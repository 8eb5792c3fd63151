"""The candidate executions of tests under a model, to be queried as polars frames."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial
from itertools import islice

import numpy as np
import polars as pl

from relmodel.base.errors import InputError, LimitError, suggestion
from relmodel.base.files import PathLike
from relmodel.base.limits import Budget, deep_recursion
from relmodel.base.memos import one_run, streamed_run
from relmodel.base.source import Source
from relmodel.engine.outcome import Failure
from relmodel.engine.settings import Settings
from relmodel.program.expressions import Expr
from relmodel.program.litmus import Test
from relmodel.running.api import ModelLike, as_model
from relmodel.running.loading import Tests, listed, options_for, read_tests
from relmodel.running.wording import as_text, counted
from relmodel.tools.executions import frames
from relmodel.tools.executions.listing import ENDLESS, Summary, Wanted, listing
from relmodel.tools.executions.pictures import Painter
from relmodel.tools.executions.pieces import Piece
from relmodel.tools.executions.relations import BYTES_PER_ROW, relation_frame
from relmodel.tools.executions.scope import Scope
from relmodel.tools.explain import notebook
from relmodel.tools.explain.explanation import MOST_LISTED
from relmodel.tools.explain.graph import rendered

#: Beside the cells of its state: a candidate's entries in a piece and a frame, and a state's tuple.
_BYTES_PER_CANDIDATE, _BYTES_PER_STATE = 96, 64
#: A skeleton's size is only a bound on its candidates. It is refused unseen only if it passes what
#: the memory can hold by this factor.
_SLACK = 64


class _Run:
    """What the batches of one call have in common."""

    def __init__(self, model: ModelLike, settings: Settings | None) -> None:
        self.model, self.settings = as_model(model), settings or Settings()
        self.scope = cache(partial(Scope, self.model))

    def listing(
        self, tests: Tests, macros: PathLike | Source | None, wanted: Wanted
    ) -> Iterator[Piece | Summary]:
        read = read_tests(listed(tests), options_for(self.model, macros))
        return listing(read, self.model, self.settings, wanted)


class Executions:
    """Frames that join on `test`, `candidate` and `event`. Each is built when first asked for."""

    def __init__(self, run: _Run, found: Sequence[Piece | Summary]) -> None:
        self._run = run
        self._pieces = [x for x in found if isinstance(x, Piece)]
        self._summaries = [x for x in found if isinstance(x, Summary)]

    @contextmanager
    def _within_limits(self) -> Iterator[None]:
        settings, tests = self._run.settings, len({piece.test for piece in self._pieces})
        try:
            with Budget((settings.timeout or 0) * tests, settings.memory), deep_recursion():
                yield
        except MemoryError:
            raise LimitError("out of memory") from None

    @property
    def failures(self) -> list[Failure]:
        """The tests whose executions could not be listed."""
        return [x.failure for x in self._summaries if x.failure]

    @cached_property
    def tests(self) -> pl.DataFrame:
        return frames.tests_frame(self._summaries)

    @cached_property
    def events(self) -> pl.DataFrame:
        return frames.events_frame(self._pieces)

    @cached_property
    def candidates(self) -> pl.DataFrame:
        """A check's column says whether it passes, and a flag's whether it is raised."""
        with self._within_limits():
            return frames.candidates_frame(self._pieces)

    @cached_property
    def values(self) -> pl.DataFrame:
        """What each access reads or writes in each candidate."""
        with self._within_limits():
            return frames.values_frame(self._pieces)

    def relation(self, expression: str) -> pl.DataFrame:
        """Return the edges of a name or a cat expression. A set's members have `src == dst`."""
        source = Source("<expression>", expression)
        scope = self._run.scope((source,))
        with self._within_limits():
            for summary in self._summaries:
                if summary.test and not summary.failure:
                    scope.check(summary.test)
            return relation_frame(self._pieces, scope, source)

    def dot(self, candidate: int, test: str | None = None, show: Iterable[str] = ()) -> str:
        """Draw a candidate for Graphviz, with the names or expressions in `show` added."""
        ids = list(dict.fromkeys(piece.test for piece in self._pieces))
        if test is None and len(ids) > 1:
            raise InputError(f"there are {len(ids)} tests, so name one")
        if test is not None and test not in ids:
            raise InputError(f"there is no candidate of a test '{test}'{suggestion(test, ids)}")
        scope = Scope(self._run.model, [Source("<expression>", x) for x in listed(show)], {})
        for piece in self._pieces:
            if test in (None, piece.test) and candidate in piece.ids:
                with self._within_limits():
                    one = piece.take((piece.ids == candidate).nonzero()[0])
                    return next(Painter(self._run.model, scope).graphs(one))
        raise InputError(f"there is no candidate {candidate}")

    def svg(self, candidate: int, test: str | None = None, show: Iterable[str] = ()) -> str:
        """Like `dot`, as an `<svg>` element. It needs Graphviz."""
        return rendered(self.dot(candidate, test, show))

    def __repr__(self) -> str:
        tests = {x.test for x in self._pieces} | {x.id for x in self._summaries}
        allowed = sum(int(piece.allowed.sum()) for piece in self._pieces)
        parts = [counted(len(tests), "test"), counted(sum(map(len, self._pieces)), "candidate")]
        parts.append(f"{allowed:,} allowed")
        if self.failures:
            parts.append(counted(len(self.failures), "failure"))
        return f"<Executions under {self._run.model.name()}: {', '.join(parts)}>"

    def _repr_html_(self) -> str:
        short = (x for x in self._pieces if len(x.skeleton.events) <= MOST_LISTED)
        first = islice(((i, x.test) for x in short for i in x.ids), notebook.MOST_PICTURES)
        errors = dict.fromkeys(str(failure.error) for failure in self.failures)
        text = "\n".join([repr(self), *errors, str(self.candidates)])
        return notebook.page(as_text(text.split("\n")), (self.dot(*x) for x in first))


@one_run()
def executions(
    tests: Tests,
    model: ModelLike = None,
    settings: Settings | None = None,
    macros: PathLike | Source | None = None,
    *,
    allowed: bool = False,
    condition: bool = False,
) -> Executions:
    """Return every candidate, or only the `allowed` ones, or those that meet the `condition`.

    A test that fails is among the `failures` and has no rows. If all fail, that is raised.
    """
    run = _Run(model, settings)
    memory = run.settings.memory
    wanted = _wanted(allowed, condition, _SLACK * memory // _BYTES_PER_CANDIDATE)
    found: list[Piece | Summary] = []
    size = before = 0
    for item in run.listing(tests, macros, wanted):
        if isinstance(item, Piece):
            size += _size(item)
            with Budget(None, memory):
                frames.afford(size, f"the candidates, as far as those of {item.test},")
        elif item.failure:
            while found and isinstance(found[-1], Piece):
                found.pop()
            size = before
        else:
            before = size
        found.append(item)
    result = Executions(run, found)
    if found and len(result.failures) == len(found):
        raise result.failures[0].error
    return result


@streamed_run
def stream_executions(
    tests: Tests,
    model: ModelLike = None,
    settings: Settings | None = None,
    macros: PathLike | Source | None = None,
    *,
    allowed: bool = False,
    condition: bool = False,
    size: int = 65_536,
) -> Iterator[Executions]:
    """Yield what `executions` has, in batches of one architecture and up to `size` candidates.

    A batch is small enough for any relation on it to fit in memory. A test is in the `tests` and
    the `failures` of the batch in which it ends, and a large one may fail after some of its rows.
    """
    if size < 1:
        raise InputError(f"a batch cannot have {size} candidates")
    run = _Run(model, settings)
    found = run.listing(tests, macros, _wanted(allowed, condition, ENDLESS))
    return (Executions(run, batch) for batch in _batches(found, size, run.settings.memory))


def _wanted(allowed: bool, condition: bool, largest: int) -> Wanted:
    def proposition(test: Test) -> Expr:
        return test.conditions[0].proposition if condition and test.conditions else 1

    return Wanted(allowed, proposition, largest)


def _size(piece: Piece) -> int:
    """Return about how many bytes a piece takes, with its rows in `events` and `candidates`."""
    cells = piece.skeleton.test.shown
    candidate = _BYTES_PER_CANDIDATE + 8 * cells + len(piece.checks)
    states = len(piece.states) * (_BYTES_PER_STATE + 8 * cells)
    masks = len(piece.candidates.masks) * (8 + len(piece) // 8)
    events = len(piece.skeleton.events) * frames.BYTES_PER_EVENT
    return len(piece) * candidate + states + masks + events


def _batches(
    found: Iterable[Piece | Summary], size: int, memory: int
) -> Iterator[list[Piece | Summary]]:
    batch: list[Piece | Summary] = []
    candidates = weight = 0
    last: Hashable = None
    for item, count, own in _portions(found, size, memory):
        test = item.skeleton.test if isinstance(item, Piece) else item.test
        # Which names a model has depends on these.
        kind = (test.architecture.name, test.variants) if test else last
        is_full = own and (candidates + count > size or weight + own > memory)
        if last and (is_full or kind != last):
            yield batch
            batch, candidates, weight = [], 0, 0
        batch.append(item)
        candidates, weight, last = candidates + count, weight + own, kind
    if batch:
        yield batch


def _portions(
    found: Iterable[Piece | Summary], size: int, memory: int
) -> Iterator[tuple[Piece | Summary, int, int]]:
    """Cut pieces to fit a batch. Yield each with its candidates, and the bytes that it may need."""
    for item in found:
        if isinstance(item, Summary):
            yield item, 0, 0
            continue
        # The largest relation has every pair of events.
        each = len(item.skeleton.events) ** 2 * BYTES_PER_ROW + _size(item) // max(1, len(item))
        step = max(1, min(size, memory // max(1, each)))
        for start in range(0, max(1, len(item)), step):
            piece = item.take(np.arange(start, min(start + step, len(item))))
            yield piece, len(piece), max(1, len(piece)) * each
