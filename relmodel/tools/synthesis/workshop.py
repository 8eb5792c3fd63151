"""From a question about two models to a test that an ordinary run confirms."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from relmodel import formats
from relmodel.algebra.plan import UNDEFINED_FLAG, Plan
from relmodel.base import files
from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.files import PathLike
from relmodel.base.limits import Deadline, deep_recursion
from relmodel.base.source import Source
from relmodel.engine.model import Model
from relmodel.engine.outcome import Outcome
from relmodel.program.architecture import Architecture
from relmodel.running import api
from relmodel.running.loading import listed, shared_options
from relmodel.tools.synthesis.finder import Finder, Side, UnfinishedError, Wanted
from relmodel.tools.synthesis.formula import Gates
from relmodel.tools.synthesis.untried import Gaps
from relmodel.tools.synthesis.vocabulary import Vocabulary
from relmodel.tools.synthesis.writers import writer_for
from relmodel.tools.synthesis.writers.sketch import Sketch
from relmodel.tools.synthesis.writers.writer import Writer

#: The time of a search grows so steeply that a larger one would not end.
EVENTS = range(1, 17)
#: Two of these, and a number, must fit a file's name.
_LONGEST_SLUG = 60


class Question(NamedTuple):
    """Is there an outcome that one model forbids and another allows?"""

    forbidding: Model
    allowing: Model
    #: If there are any: an outcome with which only the allowing model raises one of these?
    flags: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Specimen:
    """A test that answers a question, with ordinary runs of it under each model."""

    question: Question
    sketch: Sketch
    events: int
    forbidden: Outcome
    allowed: Outcome
    #: Whether it needs an execution that raises a flag which was not asked about, such as a race.
    tainted: bool


def sound_plan(model: Model, architecture: Architecture) -> Plan:
    """Return a model's plan for ordinary tests, or raise the error that it has."""
    plan = model.plan(architecture, frozenset(), {})
    if plan.error:
        raise plan.error
    return plan


def writers_for(
    models: Sequence[Model],
    architecture: str,
    only: Collection[str] | None,
    macros: PathLike | Source | None,
) -> list[Writer]:
    """Return a writer for each way in which the models read tests."""
    labels = None if only is None else listed(only)
    readings = dict.fromkeys(shared_options(models, macros))
    return [writer_for(architecture, reading).only(labels) for reading in readings]


class Workshop:
    """Makes up tests of one architecture, for some models or for others that read tests alike."""

    def __init__(
        self,
        models: Sequence[Model],
        architecture: str,
        events: int,
        only: Collection[str] | None,
        macros: PathLike | Source | None,
    ) -> None:
        if events not in EVENTS:
            message = f"the search takes from {EVENTS[0]} to {EVENTS[-1]} events, not {events}"
            raise InputError(message)
        self.writer, *others = writers_for(models, architecture, only, macros)
        self.architecture = formats.architecture(self.writer.architecture)
        for model in models:
            self.plan(model)
        detailed = any(model.is_detailed(self.architecture) for model in models)
        self._vocabulary = Vocabulary(self.writer, detailed)
        if any(Vocabulary(other).parts != self._vocabulary.parts for other in others):
            raise UnsupportedError(
                "the search cannot take models whose variants give one test different events"
            )
        self._rounds = 1
        # The questions about two models share their formulas, of which there is one each way.
        self._finder = lru_cache(maxsize=2)(self._new_finder)

    def plan(self, model: Model) -> Plan:
        return sound_plan(model, self.architecture)

    @cached_property
    def gaps(self) -> Gaps:
        return Gaps(self._vocabulary)

    def flag_questions(self, first: Model, second: Model) -> Iterator[Question]:
        """Yield a question for each flag that either model has."""
        ours, theirs = self._flags(first), self._flags(second)
        races = {UNDEFINED_FLAG, *self.architecture.race_flags}
        # Two models may each have their own name for a race.
        alike = races if len(ours & races) == len(theirs & races) == 1 else set()
        for forbidding, allowing, flags in ((first, second, theirs), (second, first, ours)):
            for flag in sorted(flags):
                yield Question(forbidding, allowing, frozenset(alike if flag in alike else [flag]))

    def _flags(self, model: Model) -> frozenset[str]:
        return frozenset(name for name, _ in self.plan(model).flags)

    def answer(
        self, question: Question, size: int, deadline: Deadline, accept_tainted: bool = True
    ) -> Specimen | None:
        """Return a test of just this many events, and if possible one that is not tainted."""
        rounds = self._rounds
        while True:
            try:
                with deadline, deep_recursion():
                    finder = self._finder(*question[:2], size, rounds, deadline)
                    found = self._sketch(finder, question, accept_tainted)
            except UnfinishedError as error:
                rounds += 1
                if rounds > size + 1 and error.may_never_end:
                    message = "the search cannot take a 'let rec' that is still changing"
                    raise UnsupportedError(message) from None
            else:
                # The next question is likely to need as many.
                self._rounds = rounds
                return found and self._confirmed(question, size, *found)

    def _sketch(
        self, finder: Finder, question: Question, accept_tainted: bool
    ) -> tuple[Sketch, bool] | None:
        flags = question.flags
        if accept_tainted and not finder.exists(Wanted(flags)):
            return None
        if sketch := finder.best(Wanted(flags, self._flags(question.allowing) - flags)):
            return sketch, False
        sketch = finder.best(Wanted(flags)) if accept_tainted else None
        return (sketch, True) if sketch else None

    def _new_finder(
        self, forbidding: Model, allowing: Model, size: int, rounds: int, deadline: Deadline
    ) -> Finder:
        sides = (
            Side(self.plan(x), x.is_detailed(self.architecture)) for x in (forbidding, allowing)
        )
        return Finder(self._vocabulary, size, Gates(rounds, deadline), *sides)

    def _confirmed(self, question: Question, size: int, found: Sketch, tainted: bool) -> Specimen:
        """Run the test, if possible without the final values that could not be otherwise."""
        steps = (step for own in found.threads for step in own if step.written)
        writes = Counter(step.location for step in steps)
        contested = {place: value for place, value in found.finals.items() if writes[place] > 1}
        found = self._titled(found, question)
        # A flag may be raised with other outcomes too, which a filter then leaves out.
        for filtered in (False, True) if question.flags else (False,):
            for finals in (contested, found.finals):
                sketch = found._replace(finals=finals, filtered=filtered)
                forbidden, allowed = (self.run(sketch, model) for model in question[:2])
                if _differ(forbidden, allowed, question.flags):
                    return Specimen(question, sketch, size, forbidden, allowed, tainted)
        text = self.writer.write(found)
        raise UnsupportedError(
            f"an ordinary run does not confirm what the search found; please report this:\n{text}"
        )

    def run(self, sketch: Sketch, model: Model) -> Outcome:
        text = files.from_text(self.writer.write(sketch), sketch.name)
        return api.check(text, model, macros=self.writer.reading.macros)

    def _titled(self, sketch: Sketch, question: Question) -> Sketch:
        first, second = (slug(model.name(self.architecture)) for model in question[:2])
        purpose = f"Forbidden by {first}, allowed by {second}"
        if question.flags:
            purpose = f"Flagged by {second}, and not by {first}"
        return sketch._replace(name=f"{first or 'A'}_vs_{second or 'B'}", purpose=purpose)


def slug(text: str) -> str:
    """What comes from the user must not break a test's syntax or a file's name."""
    return "-".join(re.findall(r"\w+", text, re.ASCII))[:_LONGEST_SLUG]


def _differ(forbidden: Outcome, allowed: Outcome, flags: frozenset[str]) -> bool:
    """A model that forbids the outcome raises no flag with it, so that needs no filter."""
    if allowed.verdict.positive and not forbidden.verdict.positive:
        return True
    return bool(allowed.flags & flags) and not forbidden.flags & flags
