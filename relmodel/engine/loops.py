"""Unrolling each loop until no allowed execution needs more, or a limit is reached."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from relmodel.algebra.plan import Plan
from relmodel.base import limits
from relmodel.base.errors import LimitError, TimeLimitError, UnsupportedError
from relmodel.engine.goal import Goal, Job, Loops, Wish
from relmodel.engine.layout import laid_out
from relmodel.engine.model import Model
from relmodel.engine.settings import Settings
from relmodel.engine.tables import Tables
from relmodel.engine.tally import with_values
from relmodel.events.executor import Unrolling
from relmodel.events.exploration import counted_turns, requests
from relmodel.events.paths import Cut
from relmodel.events.skeletons import Skeleton
from relmodel.events.turns import IdleWatcher
from relmodel.program.litmus import Test


def given_bound(test: Test, settings: Settings) -> int | None:
    return settings.unroll if test.unroll is None else test.unroll


def first_bounds(test: Test, settings: Settings) -> Loops:
    if (turns := given_bound(test, settings)) is None:
        return Loops((Unrolling(test.architecture.unroll),) * len(test.threads))
    return Loops((Unrolling(turns, strict=True),) * len(test.threads))


class Deepening:
    """Finds the bounds for one test under one model."""

    def __init__(
        self, job: Job, model: Model, settings: Settings, most_turns: int = limits.LOOP_TURNS
    ) -> None:
        self._most_turns = most_turns
        #: The threads with a loop that has needed many turns, and whose count is not known.
        self._busy: set[int] = set()
        # What a thread would do after the bound may be just what the filter asks for.
        self._test = replace(job.test, filter=1, unroll=None)
        self._budget, self._model = job.budget, model
        self._settings = replace(settings, share=(0, 1))
        self._detailed = model.is_detailed(job.test.architecture)

    def loops(self) -> Loops:
        unrollings = first_bounds(self._test, self._settings).unrollings
        with self._budget:
            overrun = self._overrun(unrollings, None)
            # An open loop is left at the bound that it had, as its log would only get longer.
            shown = unrollings
            while overrun:
                thread, cut = overrun
                is_open = Loops(shown, self._test.position(thread, cut.instruction))
                if not (deeper := self._deepened(unrollings, thread, cut.loop)):
                    return is_open
                try:
                    unrollings, overrun = deeper, self._overrun(deeper, (thread, cut.loop))
                except TimeLimitError:
                    raise
                except (LimitError, UnsupportedError):
                    return is_open
                if overrun and (overrun[0], overrun[1].loop) != (thread, cut.loop):
                    shown = unrollings
        return Loops(unrollings)

    def _deepened(
        self, unrollings: tuple[Unrolling, ...], thread: int, loop: str
    ) -> tuple[Unrolling, ...] | None:
        """Raise the bound of a loop, and of its copies in other threads, up to the limit."""
        turns = unrollings[thread].bound(loop)
        request = requests(self._test, unrollings, self._detailed)[thread]
        # Each further turn may multiply the work, so the steps are short.
        step = min(turns + 1 + turns // 4, self._most_turns)
        if self._busy - {thread}:
            step = min(step, limits.RIVAL_TURNS)
        counted = counted_turns(self._test, request, loop)
        if (further := max(step, counted)) <= turns:
            return None
        texts = [([x.operations for x in own.code], own.registers) for own in self._test.threads]
        copies = {i for i, text in enumerate(texts) if text == texts[thread]}
        if step > max(counted, limits.RIVAL_TURNS):
            self._busy |= copies
        return tuple(
            own.with_bound(loop, further) if i in copies else own
            for i, own in enumerate(unrollings)
        )

    def _overrun(
        self, unrollings: Sequence[Unrolling], likeliest: tuple[int, str] | None
    ) -> tuple[int, Cut] | None:
        """Find a thread that can reach a loop's bound by turns that all change something."""
        test, asked = self._test, requests(self._test, unrollings, self._detailed)
        paths = laid_out(test, asked, [self._model]).paths
        watched = [
            request._replace(watcher=IdleWatcher(test, i, [*chain(*paths[:i], *paths[i + 1 :])]))
            for i, request in enumerate(asked)
        ]
        threads = laid_out(test, watched, [self._model])
        cuts = {(thread, cut.loop): cut for thread, cut in threads.cuts() if cut.loop}
        for thread, loop in sorted(cuts, key=lambda x: x != likeliest):
            skeletons = threads.reaching(thread, loop)
            if self._is_allowed(_limited(skeletons) if likeliest else skeletons):
                return thread, cuts[thread, loop]
        return None

    def _is_allowed(self, skeletons: Iterator[Skeleton]) -> bool:
        job = Job(self._test, self._budget)
        tables = Tables({0: self._model}, self._settings, Goal(wishes=_any_allowed, summary=True))
        for batch in chain(tables.add(job, skeletons), tables.finish()):
            if any(with_values(x.candidates, x.allowed) for x in batch.sifted()):
                return True
        if job.errors:
            raise job.errors[0]
        return False


def _limited(skeletons: Iterator[Skeleton]) -> Iterator[Skeleton]:
    for count, skeleton in enumerate(skeletons):
        if count == limits.LOOP_SKELETONS:
            raise LimitError("too many paths")
        yield skeleton


def _any_allowed(_job: Job, _model: int, _skeleton: Skeleton, plan: Plan) -> list[Wish]:
    return [Wish(plan.axioms, lambda: False)]
