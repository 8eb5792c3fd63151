"""The search for a smallest test that tells two models apart."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

from relmodel.base.errors import TimeLimitError
from relmodel.base.files import PathLike
from relmodel.base.limits import Deadline, deep_recursion
from relmodel.base.memos import one_run
from relmodel.base.source import Source
from relmodel.engine.outcome import Outcome
from relmodel.running import api
from relmodel.running.variants import together
from relmodel.tools.synthesis.workshop import Question, Specimen, Workshop


@dataclass(frozen=True)
class DistinguishingTest:
    name: str
    text: str
    events: int
    #: Ordinary runs of the test under the first model and the second.
    forbidden: Outcome
    allowed: Outcome
    #: If the models differ in a flag and not in an outcome, its name.
    flag: str | None = None


@dataclass(frozen=True)
class Distinction:
    architecture: str
    forbidding: str
    allowing: str
    #: No program of up to this many events, made of `instructions`, tells the models apart.
    none_up_to: int
    #: What programs may use beside plain loads and stores.
    instructions: list[str]
    test: DistinguishingTest | None = None
    #: Whether the time limit ended the search.
    timed_out: bool = False
    #: The sets and relations that a model uses and no instruction of the search fills. A test that
    #: fills one may tell the models apart, whatever its size.
    untried: list[str] = field(default_factory=list)


@one_run()
def distinguish(
    forbidding: api.ModelLike,
    allowing: api.ModelLike,
    architecture: str,
    events: int,
    *,
    only: Collection[str] | None = None,
    macros: PathLike | Source | None = None,
    flags: bool = True,
    timeout: float | None = None,
    progress: Callable[[int], None] = lambda _: None,
) -> Distinction:
    """Search the programs of up to `events` accesses, fences and branches, smallest first.

    The test has an outcome that one model forbids and the other allows, if possible with no flag.
    Failing that, and if `flags` count, it raises a flag in just one of the two.
    `only` narrows the instructions. `progress` is told each size that has been searched.
    """
    first, second = models = together([api.as_model(forbidding), api.as_model(allowing)])
    workshop, deadline = Workshop(models, architecture, events, only, macros), Deadline(timeout)
    target = workshop.architecture
    with deep_recursion():
        untried = workshop.gaps.of_plans([workshop.plan(model) for model in models])
    names = first.name(target), second.name(target)
    found = Distinction(target.name, *names, 0, workshop.writer.labels, untried=untried)
    about_flags = list(workshop.flag_questions(first, second)) if flags else []
    try:
        for size in range(1, events + 1):
            has_outcome = bool(found.test and not found.test.flag)
            specimen = workshop.answer(Question(first, second), size, deadline, not has_outcome)
            if specimen and not specimen.tainted:
                return replace(found, test=_test(workshop, specimen, False))
            if not specimen and not found.test:
                answers = (workshop.answer(question, size, deadline) for question in about_flags)
                specimen = next(filter(None, answers), None)
            if specimen:
                swapped = specimen.question.forbidding is not first
                found = replace(found, test=_test(workshop, specimen, swapped))
            elif not found.test:
                found = replace(found, none_up_to=size)
            progress(size)
    except TimeLimitError:
        return replace(found, timed_out=True)
    return found


def _test(workshop: Workshop, specimen: Specimen, swapped: bool) -> DistinguishingTest:
    sketch, runs = specimen.sketch, (specimen.forbidden, specimen.allowed)
    flag = min(specimen.allowed.flags & specimen.question.flags, default=None)
    first, second = reversed(runs) if swapped else runs
    text = workshop.writer.write(sketch)
    return DistinguishingTest(sketch.name, text, specimen.events, first, second, flag)
