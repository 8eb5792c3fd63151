"""Listing the executions of tests, in the order of the tests and with their ids.

Small tests share a search, and are numbered before they are narrowed. A large one is searched on
its own, for no more than is wanted of it, and is numbered as it comes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from relmodel.algebra.plan import Plan
from relmodel.base import limits
from relmodel.base.errors import LimitError, RelmodelError
from relmodel.base.limits import deep_recursion
from relmodel.engine.batch import Batch
from relmodel.engine.goal import Goal, HugeError, Job, Wish
from relmodel.engine.model import Model
from relmodel.engine.outcome import Failure
from relmodel.engine.search import search
from relmodel.engine.settings import Settings
from relmodel.engine.tally import Tally
from relmodel.events.skeletons import Skeleton
from relmodel.program.expressions import Expr
from relmodel.program.litmus import Test
from relmodel.tools.executions.names import Names
from relmodel.tools.executions.pieces import Member, Piece, Solved, members, piece_of

#: Enough to share the cost of starting each query, and few enough to hold all their candidates.
_TESTS_AT_A_TIME = 256
#: A test with more candidates than this is large: they are passed on as they come, and not held.
_SMALL = 1 << 14
#: A skeleton, or a candidate whose values depend on themselves, counts as this many.
_COSTLY = 16
#: Listing this many candidates would take weeks.
ENDLESS = 1 << 40
NARROW_IT = "ask for the allowed ones only, or for those that meet the condition"


class Wanted(NamedTuple):
    #: Whether rejected candidates are left out.
    allowed: bool = False
    #: Gives what the final states must meet.
    proposition: Callable[[Test], Expr] = lambda _: 1
    #: With rejected candidates, a skeleton that may have more than this is refused at once.
    largest: float = ENDLESS
    #: A test's search stops at this many.
    most: float = float("inf")


@dataclass
class Summary:
    """Follows a test's last piece."""

    id: str
    #: None if it could not be read.
    test: Test | None
    failure: Failure | None = None
    cut_loops: bool = False
    #: If not, only a witness was looked for.
    exhaustive: bool = True


def listing(
    tests: Iterable[Test | Failure], model: Model, settings: Settings, wanted: Wanted
) -> Iterator[Piece | Summary]:
    """Yield each test's pieces and then its summary. Only a large test can fail after a piece."""
    names, remaining = Names(), iter(tests)
    while unit := list(islice(remaining, _TESTS_AT_A_TIME)):
        small = iter(_small([x for x in unit if isinstance(x, Test)], model, settings))
        for test in unit:
            if isinstance(test, Failure):
                yield Summary(names.fresh(test.test or test.file), None, test)
                continue
            found = next(small)
            if isinstance(found.job.errors.get(0), HugeError):
                found, pieces = _large(found.job, model, settings, wanted)
            elif found.error():
                pieces = iter(())
            else:
                pieces = iter(sorted(found.held, key=lambda piece: piece.skeleton.serial))
            name = names.fresh(test.name)
            yield from _narrowed(_numbered(pieces, name), wanted.proposition(test), wanted)
            failure = Failure.of(test, model, error) if (error := found.error()) else None
            yield Summary(name, test, failure, found.cut_loops, found.exhaustive)


def _numbered(pieces: Iterable[Piece], test: str) -> Iterator[Piece]:
    known: dict[int, tuple[int, int]] = {}
    events = candidates = 0
    for piece in pieces:
        if piece.skeleton.serial not in known:
            known[piece.skeleton.serial] = len(known), events
            events += len(piece.skeleton.events)
        number, first = known[piece.skeleton.serial]
        ids = np.arange(candidates, candidates + len(piece))
        candidates += len(piece)
        yield replace(piece, test=test, skeleton_id=number, first_event=first, ids=ids)


def _narrowed(pieces: Iterable[Piece], proposition: Expr, wanted: Wanted) -> Iterator[Piece]:
    room = wanted.most
    for piece in pieces:
        kept = piece.allowed if wanted.allowed else np.ones(len(piece), np.bool_)
        if proposition != 1:
            kept = kept & piece.meets(proposition)
        rows = kept.nonzero()[0][: int(min(room, len(piece)))]
        yield piece.take(rows)
        room -= len(rows)
        if room <= 0:
            return


class _Found:
    """What a search has found of one test."""

    def __init__(
        self, job: Job, rejected: bool = True, exhaustive: bool = True, most: float = float("inf")
    ) -> None:
        self.job, self._rejected, self.exhaustive, self._most = job, rejected, exhaustive, most
        self.held: list[Piece] = []
        self._size = 0
        self._solved: Solved = {}
        self.cut_loops = self.has_allowed = False

    def add(self, member: Member) -> None:
        sifted = member.sifted
        if sifted.allowed or sifted.broken_assertion:
            # The tally knows which allowed executions are errors, or were cut short.
            tally = Tally(limits.MEMORY, self.exhaustive)
            tally.add(sifted)
            self.cut_loops |= tally.cut_loops
            self.has_allowed |= bool(tally.states)
        mask = member.real if self._rejected else sifted.allowed
        if mask and sifted.candidates.space.skeleton.complete:
            cyclic = mask & ~sifted.candidates.values.determined
            self._size += mask.bit_count() + _COSTLY * (1 + cyclic.bit_count())
            if self._size > self._most:
                raise HugeError
            if piece := piece_of(member, mask, self._solved, self.exhaustive):
                self.held.append(piece)

    def error(self) -> RelmodelError | None:
        has_none = not self.has_allowed and self.job.goal is None
        return self.job.trouble(0) or (self.job.stray if has_none else None)


def _search(
    found: Sequence[_Found], model: Model, settings: Settings, goal: Goal
) -> Iterator[None]:
    """Add batches to what is found, and pause after each."""
    by_job = {x.job: x for x in found}
    batches = search(list(by_job), [model], settings, goal)
    while True:
        try:
            with deep_recursion():
                if (batch := next(batches, None)) is None:
                    return
                with batch.budget:
                    _add(batch, by_job)
        except (RelmodelError, MemoryError) as error:
            for job in by_job:
                failed = error if isinstance(error, RelmodelError) else LimitError("out of memory")
                job.errors.setdefault(0, failed)
                job.unlucky.add(0)
            return
        yield


def _add(batch: Batch, found: dict[Job, _Found]) -> None:
    try:
        evaluated = list(members(batch))
    except RelmodelError as error:
        batch.fail(error)
        return
    for member in evaluated:
        try:
            if not member.job.errors:
                with member.job.budget:
                    found[member.job].add(member)
        except RelmodelError as error:
            member.job.errors[0] = error


def _small(tests: Sequence[Test], model: Model, settings: Settings) -> list[_Found]:
    """Find every candidate, but stop at a `HugeError` in the large tests."""
    jobs = (replace(Job.of(test, settings), largest=_SMALL) for test in tests)
    found = [_Found(job, most=_SMALL) for job in jobs]
    for _ in _search(found, model, settings, Goal(rejected=True, pruned=False)):
        pass
    if len(tests) == 1:
        return found
    # The failure of a shared query says nothing of most that shared it.
    return [_small([x.job.test], model, settings)[0] if x.job.unlucky else x for x in found]


def _large(
    job: Job, model: Model, settings: Settings, wanted: Wanted
) -> tuple[_Found, Iterator[Piece]]:
    """Return what will have been found once the pieces are taken."""
    test, proposition = job.test, wanted.proposition(job.test)
    largest = float("inf") if wanted.allowed else wanted.largest
    job = replace(job, errors={}, unlucky=set(), largest=largest)
    job = job if proposition == 1 else job.narrowed(proposition)
    one_is_enough = wanted.allowed and (settings.verdict_only or test.architecture.verdict_only)
    found = _Found(job, not wanted.allowed, not one_is_enough)

    def wishes(_job: Job, _model: int, skeleton: Skeleton, plan: Plan) -> list[Wish]:
        if skeleton.complete or skeleton.error():
            return [Wish(plan.axioms, lambda: found.has_allowed)]
        return [Wish(plan.axioms, lambda: found.cut_loops)]

    def pieces() -> Iterator[Piece]:
        goal = Goal(not wanted.allowed, wanted.allowed, wishes if one_is_enough else None)
        for _ in _search([found], model, settings, goal):
            held, found.held = found.held, []
            yield from held
            if job.errors or (one_is_enough and found.has_allowed):
                break
        if isinstance(job.errors.get(0), HugeError):
            job.errors[0] = LimitError(f"too many candidates for the memory limit; {NARROW_IT}")

    return found, pieces()
