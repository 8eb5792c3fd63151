"""Asking the engine about an unrolled program."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from relmodel.algebra.plan import Plan, Query
from relmodel.base.errors import UnsupportedError
from relmodel.base.limits import Budget
from relmodel.engine.batch import Batch, Sifted
from relmodel.engine.goal import Case, Goal, Job, Loops, Wish
from relmodel.engine.model import Model
from relmodel.engine.search import search
from relmodel.engine.settings import Settings
from relmodel.engine.tally import with_values
from relmodel.events.flowchart import Flowchart
from relmodel.events.skeletons import Skeleton
from relmodel.program.expressions import Expr
from relmodel.program.logic import any_of, equal
from relmodel.program.stops import STOP, Fate, StopPoint, Unrolled
from relmodel.tools.verify import checks
from relmodel.tools.verify.findings import Finding, Kind
from relmodel.tools.verify.story import Story


class _Question(NamedTuple):
    """Is there an execution that raises a flag, and whose threads end in some way?"""

    #: What it would show: a kind of finding, or the way of ending itself.
    topic: Kind | Fate
    proposition: Expr = 1
    flag: str = ""
    fate: Fate | None = None
    loop: Hashable = None


def _spoilers(question: _Question) -> list[str]:
    """What follows a use after free is of no interest, nor is spinning on what has no value."""
    if question.topic is Kind.MEMORY:
        return []
    if question.topic is Kind.HANG:
        return [checks.AFTER_FREE, checks.UNSET_READ]
    return [checks.AFTER_FREE]


def _case(question: _Question, flags: Mapping[str, Query]) -> Case:
    queries = [flags[question.flag]] if question.flag else []
    queries += (flags[x].negation() for x in _spoilers(question) if x in flags)
    return Case(queries, question.proposition)


class Searcher:
    """Keeps what it has found, and looks only for the rest."""

    def __init__(self, model: Model, settings: Settings, kinds: Sequence[Kind]) -> None:
        self._model, self._settings, self.kinds = model, settings, kinds
        self.budget = Budget(settings.timeout, settings.memory)
        self.findings: dict[Kind, Finding] = {}
        #: The loops whose bounds the latest search has reached.
        self.cuts: dict[Hashable, StopPoint] = {}
        self.refusal: StopPoint | None = None

    @property
    def is_done(self) -> bool:
        return len(self.findings) == len(self.kinds)

    def _is_answered(self, question: _Question) -> bool:
        if self.is_done or question.topic in self.findings:
            return True
        if question.topic is Fate.REFUSED:
            return bool(self.refusal)
        return question.topic is Fate.CUT and question.loop in self.cuts

    def _unanswered(self, questions: Sequence[_Question]) -> list[_Question]:
        return [x for x in questions if not self._is_answered(x)]

    def _has_answer(self, questions: Sequence[_Question]) -> bool:
        return any(map(self._is_answered, questions))

    def _questions(self, program: Unrolled) -> Iterator[_Question]:
        threads = range(len(program.test.threads))

        def stopped(topic: Kind | Fate, fate: Fate) -> Iterator[_Question]:
            if program.stops.of(fate):
                somewhere = any_of(program.finals.ended(x, fate) for x in threads)
                yield _Question(topic, somewhere, fate=fate)

        for stop in program.stops.of(Fate.CUT):
            number = program.stops.number(stop)
            there = any_of(equal(program.finals.register(x, STOP), number) for x in threads)
            yield _Question(Fate.CUT, there, fate=Fate.CUT, loop=stop.loop)
        yield from stopped(Fate.REFUSED, Fate.REFUSED)
        yield _Question(Kind.RACE, flag=checks.RACE)
        yield from stopped(Kind.ASSERTION, Fate.ASSERTION)
        yield from stopped(Kind.MEMORY, Fate.MEMORY)
        for flag in (checks.AFTER_FREE, checks.EARLY_OR_LATE, checks.UNSET_READ):
            yield _Question(Kind.MEMORY, flag=flag)
        if program.stops.of(Fate.SPINNING) or program.stops.of(Fate.BLOCKED):
            yield _Question(Kind.HANG, program.hangs, "" if program.is_c else checks.STEADY)

    def run(
        self,
        program: Unrolled,
        charts: Sequence[Flowchart] = (),
        loops: Loops | None = None,
        may_grow: Callable[[Hashable], bool] = lambda _: False,
    ) -> None:
        """A program that still has loops comes with their bounds.

        If the `cuts` are all of loops that `may_grow`, the search has been brief.
        """
        self.cuts = {}
        every = self._questions(program)
        questions = [x for x in every if x.topic in self.kinds or type(x.topic) is Fate]

        def wishes(_job: Job, _model: int, skeleton: Skeleton, plan: Plan) -> Iterator[Wish]:
            if skeleton.error():
                yield Wish(plan.axioms, lambda: False)
            flags = dict(plan.flags)
            asked = [x for x in questions if skeleton.complete and (not x.flag or x.flag in flags)]
            while asked := self._unanswered(asked):
                is_brief = bool(self.cuts) and all(map(may_grow, self.cuts))
                granted = partial(self._has_answer, asked)
                yield Wish(plan.axioms, granted, 1, [_case(x, flags) for x in asked], is_brief)
                if not granted():
                    return

        job = Job(program.test, self.budget, charts=charts, loops={0: loops} if loops else {})
        goal = Goal(wishes=wishes, summary=True)
        for batch in search([job], [self._model], self._settings, goal):
            for sifted in batch.sifted():
                self._examine(program, questions, batch, sifted)
            if self.is_done:
                return
        if error := job.trouble(0):
            raise error

    def _examine(
        self, program: Unrolled, questions: Sequence[_Question], batch: Batch, sifted: Sifted
    ) -> None:
        if check := sifted.broken_assertion:
            raise UnsupportedError(f"the model's assertion '{check.label}' fails", check.span)
        candidates, values = sifted.candidates, sifted.candidates.values
        if not (real := with_values(candidates, sifted.allowed)):
            return
        skeleton = candidates.space.skeleton
        for thread, path in enumerate(skeleton.paths):
            if path.fault:
                span = program.position(thread, path.fault.instruction)
                raise UnsupportedError(path.fault.reason, span)
        if error := skeleton.error() or values.undefined(real, (), program.position):
            raise UnsupportedError(error.message, error.span)
        for question in questions if skeleton.complete else ():
            mask = real & ~values.breach(-1, question.proposition)
            mask &= sifted.flags.get(question.flag, 0) if question.flag else -1
            for flag in _spoilers(question):
                mask &= ~sifted.flags.get(flag, 0)
            if mask and not self._is_answered(question):
                if not mask & values.determined:
                    message = "the model allows values that come out of thin air"
                    raise UnsupportedError(message, program.test.span)
                self._note(question, Story(program, batch.plan, candidates, mask))

    def _note(self, question: _Question, story: Story) -> None:
        stops = [x for x in story.stops.values() if x.fate is question.fate]
        if isinstance(question.topic, Kind):
            self.findings[question.topic] = story.finding(question.topic, question.flag)
        elif question.topic is Fate.CUT:
            self.cuts |= {stop.loop: stop for stop in stops}
        else:
            self.refusal = stops[0]
