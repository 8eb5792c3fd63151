"""A smallest test for each mutant that no test notices."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import PurePath

import numpy as np

from relmodel.algebra.plan import UNDEFINED_FLAG, Check
from relmodel.algebra.terms import Op, Term
from relmodel.base import files
from relmodel.base.errors import LimitError, UnsupportedError
from relmodel.base.limits import Deadline, deep_recursion
from relmodel.engine.model import Model
from relmodel.engine.outcome import Outcome
from relmodel.engine.settings import Settings
from relmodel.program.litmus import Test
from relmodel.query.relation import Array
from relmodel.running.loading import load_tests
from relmodel.tools.coverage.effects import Effects
from relmodel.tools.coverage.marking import Mutator
from relmodel.tools.coverage.mutants import Mutant
from relmodel.tools.coverage.noticing import Noticer
from relmodel.tools.synthesis.judge import flag_of
from relmodel.tools.synthesis.untried import Gaps
from relmodel.tools.synthesis.workshop import Question, Specimen, Workshop, slug


@dataclass(frozen=True)
class NewTest:
    name: str
    text: str
    events: int


@dataclass
class Quest:
    """The search for one mutant's test."""

    questions: list[Question]
    deadline: Deadline
    #: No program of up to this many events notices the mutant.
    none_up_to: int = 0
    test: NewTest | None = None
    #: A test that needs an execution with a flag, to fall back on.
    reserve: Specimen | None = None
    #: Why the search ended early, if it did.
    stopped: LimitError | UnsupportedError | None = None


@dataclass
class Filler:
    workshop: Workshop
    mutator: Mutator
    settings: Settings
    #: Names that new tests must not have.
    taken: set[str]
    #: A mutant that no instruction of the search could show has none.
    quests: dict[Mutant, Quest] = field(default_factory=dict)
    tests: dict[Test, NewTest] = field(default_factory=dict)

    def run(self, mutants: Sequence[Mutant], events: int) -> Iterator[None]:
        """Go size by size, so that whichever new test notices a mutant is a smallest for it.

        Yields after each mutant at each size.
        """
        self._start(mutants)
        for size in range(1, events + 1):
            for mutant in mutants:
                if (quest := self.quests.get(mutant)) and not quest.test and not quest.stopped:
                    self._advance(mutant, quest, size)
                yield
        for mutant, quest in self.quests.items():
            if quest.reserve and not quest.test:
                self._add(mutant, quest.reserve)

    def _start(self, mutants: Sequence[Mutant]) -> None:
        workshop, model = self.workshop, self.mutator.model
        marked = self.mutator.marked(workshop.architecture, frozenset(), {})
        with deep_recursion():
            # There is one case, which stands for all programs of the search.
            effects = Effects(marked, mutants, partial(_unfilled, workshop.gaps))
            (reshapes,) = effects.may_reshape()
            weaker = effects.may_spare(effects.axioms)[0] | reshapes
            stronger = effects.may_strike(effects.axioms)[0] | reshapes
            raises = {flag: effects.may_strike([flag])[0] for flag in effects.flags}
            lowers = {flag: effects.may_spare([flag])[0] for flag in effects.flags}
        for i, mutant in enumerate(mutants):
            mutated = self.mutator.mutated(mutant)
            questions = [
                *_questions(model, mutated, weaker[i], {x: may[i] for x, may in raises.items()}),
                *_questions(mutated, model, stronger[i], {x: may[i] for x, may in lowers.items()}),
            ]
            if questions:
                self.quests[mutant] = Quest(questions, Deadline(self.settings.timeout))

    def _advance(self, mutant: Mutant, quest: Quest, size: int) -> None:
        try:
            for question in quest.questions:
                found = self.workshop.answer(question, size, quest.deadline, not quest.reserve)
                if found and not found.tainted:
                    self._add(mutant, found)
                    return
                quest.reserve = quest.reserve or found
        except (LimitError, UnsupportedError) as error:
            quest.stopped = error
        else:
            if not quest.reserve:
                quest.none_up_to = size

    def _add(self, mutant: Mutant, specimen: Specimen) -> None:
        model, start = self.mutator.model, mutant.start
        stem = f"{slug(model.name())}+{slug(mutant.definition)}"
        names = (stem + (f"+{n}" if n > 1 else "") for n in count(1))
        name = next(name for name in names if name.lower() not in self.taken)
        self.taken.add(name.lower())
        file = ".".join(map(slug, PurePath(start.source.name).name.split(".")))
        is_first = specimen.question.forbidding is model
        sketch = specimen.sketch._replace(
            name=name,
            purpose=f"Notices a change to {slug(mutant.definition)} in {file}",
            result=self._result(specimen.forbidden if is_first else specimen.allowed, specimen),
        )
        new = NewTest(name, self.workshop.writer.write(sketch), specimen.events)
        source = files.from_text(new.text, f"{name}.litmus")
        (test,) = load_tests(source, model=model, macros=self.workshop.writer.reading.macros)
        self.tests[test] = self.quests[mutant].test = new
        # A test is judged by its verdict, so other states are not enough for it to serve.
        noticer = Noticer(self.mutator, self.settings, by_verdict=True)
        noticer.try_all([test], [other for other, x in self.quests.items() if not x.test])
        for other in noticer.noticed:
            self.quests[other].test = new

    def _result(self, outcome: Outcome, specimen: Specimen) -> str:
        """Return the words by which `run --judge` holds a model to this outcome."""
        races = outcome.flags & {UNDEFINED_FLAG, *self.workshop.architecture.race_flags}
        for flag in outcome.flags & specimen.question.flags - races:
            if re.fullmatch(r"[\w-]+", flag):
                return f"Flag {flag}"
        word = str(outcome.observation) if outcome.states else "DEADLOCK"
        return f"{word} DATARACE" if races else word


def _questions(
    first: Model, second: Model, may_allow_more: bool, may_raise: Mapping[Check, bool]
) -> Iterator[Question]:
    """Ask about what only the second model may show. A new outcome can have any flag."""
    if may_allow_more:
        yield Question(first, second)
    flags = (str(flag_of(x)) for x, may in may_raise.items() if may or may_allow_more)
    yield from (Question(first, second, frozenset([flag])) for flag in dict.fromkeys(flags))


def _unfilled(gaps: Gaps, term: Term) -> tuple[Array, Array] | None:
    if term.op is Op.BASE and gaps.is_unfilled(term):
        return np.ones(1, np.bool_), np.zeros(1, np.bool_)
    return None
