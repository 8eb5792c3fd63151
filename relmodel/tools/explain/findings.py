"""Why a model allows or forbids an outcome of a test."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from relmodel.base.errors import InputError, LimitError, RelmodelError
from relmodel.base.files import PathLike
from relmodel.base.limits import deep_recursion
from relmodel.base.memos import one_run
from relmodel.base.source import Source
from relmodel.engine.settings import Settings
from relmodel.engine.states import State
from relmodel.program.expressions import op
from relmodel.program.litmus import Quantifier, Test
from relmodel.running.api import ModelLike, as_model
from relmodel.running.loading import TestLike, listed, load_tests
from relmodel.tools.explain.explanation import Explanation, Finding, Position
from relmodel.tools.explain.search import Searcher
from relmodel.tools.explain.states import state_goal


@one_run()
def explain(
    test: TestLike,
    model: ModelLike = None,
    settings: Settings | None = None,
    show: Iterable[str] = (),
    state: State | str | None = None,
    macros: PathLike | Source | None = None,
) -> Explanation:
    """Explain each condition of a test and each flag that it raises, or else one final state.

    `state` is a key of `Outcome.states`, or text such as `0:EAX=0; x=1`, which may leave parts out.
    `show` names definitions of the model, whose values each execution then has.
    """
    model = as_model(model)
    if names := tuple(listed(show)):
        model = replace(model, show=names)
    tests = load_tests(test, model=model, macros=macros)
    if len(tests) != 1:
        raise InputError(f"expected one test, found {len(tests)}; load_tests gives each of them")
    test = tests[0]
    searcher = Searcher(test, model, settings or Settings())
    vacuity = None
    try:
        with deep_recursion():
            if state is None:
                findings, flags = tuple(_findings(test, searcher)), searcher.flags()
                # A question's own finding already says why it has no execution.
                vacuity = None if test.architecture.question else _vacuity(searcher, findings)
            else:
                findings, flags = (searcher.finding(*state_goal(test, state)),), ()
    except RelmodelError as error:
        raise error.at(test.span) from None
    if vacuity and searcher.job.stray:
        raise searcher.job.stray
    if vacuity:
        # No value is reached then, so naming some would mislead.
        findings = tuple(replace(finding, unreachable=()) for finding in findings)
    name, architecture = model.name(test.architecture), test.architecture.name
    loop = next((Position.of(x) for _, x in searcher.job.loops.values() if x), None)
    file = test.span.source.name
    return Explanation(test.name, file, architecture, name, findings, flags, vacuity, loop)


def _vacuity(searcher: Searcher, findings: Iterable[Finding]) -> Finding | None:
    if any(condition.proposition == 1 for condition in searcher.job.test.conditions):
        return None  # Its finding is about any final state already.
    if all(finding.conclusive and not finding.allowed for finding in findings):
        # The verdicts stand without this remark, so it is not worth failing for.
        with suppress(LimitError):
            example, _ = searcher.witness(1)
            return None if example else searcher.finding("any final state at all", 1)
    return None


def _findings(test: Test, searcher: Searcher) -> Iterator[Finding]:
    for condition in test.conditions:
        text = f"{condition.name}: {condition.text}" if condition.name else condition.text
        if condition.quantifier is not Quantifier.FORALL:
            yield searcher.finding(text, condition.proposition)
            continue
        broken = searcher.finding(f"a state that breaks {text}", op("not", condition.proposition))
        yield broken
        if broken.allowed:
            # That the condition never holds is worth knowing too.
            met = searcher.finding(f"a state that meets {text}", condition.proposition)
            if not met.allowed:
                yield met
