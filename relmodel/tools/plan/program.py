"""The whole program: a model's rules and, if a test is given, its facts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from relmodel import formats
from relmodel.algebra import terms
from relmodel.algebra.plan import Plan
from relmodel.algebra.terms import Name
from relmodel.base.errors import InputError
from relmodel.base.files import PathLike
from relmodel.base.limits import Budget, deep_recursion
from relmodel.base.memos import one_run
from relmodel.base.source import Source
from relmodel.engine.model import Model
from relmodel.engine.settings import Settings
from relmodel.program.architecture import Architecture
from relmodel.program.litmus import Test
from relmodel.running.api import ModelLike, as_model
from relmodel.running.loading import TestLike, load_tests
from relmodel.tools.plan.cases import Case, cases
from relmodel.tools.plan.checks import ModelRules
from relmodel.tools.plan.circular import circular_values
from relmodel.tools.plan.facts import skeleton_facts
from relmodel.tools.plan.rules import variables
from relmodel.tools.plan.syntax import atom, comment, exactly_one, rule
from relmodel.tools.plan.values import Values, event_values

_SHOWN = ("skeleton/1", "rf/2", "fw/1", "solution/1", "final/2", "flag/1", "error/1")
_HIDDEN = ("read_value/2", "write_value/2", "event_value/2")


@one_run()
def plan(
    model: ModelLike = None,
    architecture: str | None = None,
    *,
    facts: TestLike | None = None,
    settings: Settings | None = None,
    macros: PathLike | Source | None = None,
) -> str:
    """Return what a model compiles to, as Datalog rules in clingo's syntax.

    With a test for `facts`, the program's answer sets are that test's allowed executions.
    """
    loaded, named = as_model(model), formats.architecture(architecture) if architecture else None
    with deep_recursion():
        if facts is not None:
            test = _one_test(load_tests(facts, model=loaded, macros=macros), named)
            lines = _with_test(loaded, test, settings or Settings())
        elif named:
            lines = _alone(loaded, named)
        else:
            raise InputError("give an architecture with --arch, or a test with --facts")
    return "\n".join(lines) + "\n"


def _one_test(tests: Sequence[Test], architecture: Architecture | None) -> Test:
    if len(tests) != 1:
        raise InputError(f"expected one test, found {len(tests)}; take one from load_tests")
    (test,) = tests
    if architecture and architecture is not test.architecture:
        message = f"this test is for {test.architecture.name}, not {architecture.name}"
        raise InputError(message, test.span)
    return test


def _whole(model: Model, architecture: Architecture) -> Name:
    return Name(model.name(architecture), model.request(architecture, (), {}).sources[-1].at(0))


def _alone(model: Model, architecture: Architecture) -> list[str]:
    compiled, whole = model.plan(architecture, frozenset(), {}), _whole(model, architecture)
    if compiled.error:
        raise compiled.error
    written = ModelRules([compiled], whole)
    written.state_presumptions(whole)
    return _model_lines(written, model, architecture)


def _model_lines(written: ModelRules, model: Model, architecture: Architecture) -> list[str]:
    given = [f"{name}/{len(variables(term.kind))}" for term, name in written.rules.given.items()]
    return [
        comment(f"The model {model.name(architecture)} on {architecture.name}. A test gives:"),
        _directives("defined", given),
        *written.rules.lines,
    ]


def _directives(name: str, signatures: Sequence[str]) -> str:
    return " ".join(f"#{name} {signature}." for signature in dict.fromkeys(signatures))


def _with_test(model: Model, test: Test, settings: Settings) -> list[str]:
    architecture = test.architecture
    presumed = model.plan(architecture, test.variants, {})
    if presumed.error and not presumed.facts:
        raise presumed.error
    with Budget(settings.timeout, settings.memory):
        found = list(cases(test, model, settings))
        kept = [case for case in found if case.skeleton.complete or case.skeleton.error()]
        plans = list(dict.fromkeys(case.plan for case in kept))
        written = ModelRules(plans, _whole(model, architecture))
        lines = [*_model_lines(written, model, architecture), "", comment(f"The test {test.name}")]
        if len(kept) < len(found):
            lines.append(
                comment("As in relmodel run, paths that stop at a loop's bound are left out.")
            )
        lines += _test_lines(kept, plans, written)
    return lines


def _test_lines(kept: Sequence[Case], plans: Sequence[Plan], written: ModelRules) -> Iterator[str]:
    given = written.rules.given
    yield _directives("defined", [*_SHOWN, *_HIDDEN])
    yield _directives("show", [*_SHOWN, *written.chosen])
    yield rule(exactly_one(atom("skeleton", number) for number in range(len(kept))))
    yield rule("read_value(R,V)", ["rf(W,R)", "write_value(W,V)"])
    if terms.SAME_VALUE in given:
        yield rule("same_value(X,Y)", ["event_value(X,V)", "event_value(Y,V)"])
    for number, case in enumerate(kept):
        guard = [atom("skeleton", number)] if len(kept) > 1 else []
        yield from ("", comment(f"skeleton {number}"))
        if len(plans) > 1:
            yield rule(atom("unfolding", plans.index(case.plan)), guard)
        yield from skeleton_facts(case, given, guard)
        yield from Values(case.skeleton, guard).lines
        yield from circular_values(case.skeleton, guard)
        if terms.SAME_VALUE in given:
            yield from event_values(case.skeleton, guard)
