"""Mutating a model, to see what its tests notice and to write the tests that are missing."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from relmodel import formats
from relmodel.base.errors import InputError, RelmodelError
from relmodel.base.files import PathLike
from relmodel.base.limits import deep_recursion
from relmodel.base.memos import one_run
from relmodel.base.source import Source
from relmodel.engine.model import Model
from relmodel.engine.outcome import Failure
from relmodel.engine.settings import Settings
from relmodel.program.architecture import Architecture
from relmodel.program.litmus import Test
from relmodel.running.api import ModelLike, as_model
from relmodel.running.loading import Tests, options_for, parsed, read_once
from relmodel.tools.coverage.effects import Effects
from relmodel.tools.coverage.filling import Filler
from relmodel.tools.coverage.marking import Mutator
from relmodel.tools.coverage.minimal import minimal_tests
from relmodel.tools.coverage.mutants import Mutant, mutants_of
from relmodel.tools.coverage.noticing import Noticer
from relmodel.tools.coverage.results import Coverage, Finding, Status
from relmodel.tools.synthesis.workshop import Workshop
from relmodel.tools.synthesis.writers import WRITABLE

#: An architecture, and the variants that a test adds.
_Context = tuple[Architecture, frozenset[str]]


@one_run()
def coverage(
    model: ModelLike,
    tests: Tests = (),
    *,
    fill: int | None = None,
    architecture: str | None = None,
    only: Collection[str] | None = None,
    minimal: bool = False,
    settings: Settings | None = None,
    macros: PathLike | Source | None = None,
    progress: Callable[[int, int], None] = lambda *_: None,
) -> Coverage:
    """Find out which tests notice each small change to a model.

    With `fill`, search for a test of up to that many events for each change that none notices. It
    is for the tests' architecture unless one is given, and `only` narrows its instructions.
    `progress` is told the steps done and their number: first the tests, and then the searches.
    """
    model, settings = as_model(model), replace(settings or Settings(), verdict_only=False)
    items = list(parsed(read_once(tests), options_for(model, macros)))
    given = [item for item in items if isinstance(item, Test)]
    failures = [item for item in items if isinstance(item, Failure)]
    if not given and (failures or fill is None):
        raise failures[0].error if failures else InputError("give some tests, or --fill")
    target = None
    kinds = sorted({test.architecture.name for test in given})
    if len(kinds) > 1 and not (model.source or architecture):
        raise InputError(f"the tests are for {' and '.join(kinds)}, so name one model with -m")
    if fill is not None or architecture or not model.source:
        target = _architecture(architecture, given, model, macros)
        model = replace(model, source=model.source or model.library.model(target.default_model))
    workshop = None
    contexts = list(dict.fromkeys((test.architecture, test.variants) for test in given))
    if fill is not None and target:
        workshop = Workshop([model], target.name, fill, only, macros)
        contexts.append((target, frozenset()))
    mutator, mutants, used = _mutate(model, contexts)
    noticer = Noticer(mutator, settings)
    for done in noticer.run(given, used):
        progress(done, len(given))
    filler = None
    if workshop and fill:
        filler = Filler(workshop, mutator, settings, {test.name.lower() for test in given})
        survivors = [mutant for mutant in used if mutant not in noticer.noticed]
        for done, _ in enumerate(filler.run(survivors, fill), 1):
            progress(done, len(survivors) * fill)
    findings = {mutant: Finding(mutant, Status.UNUSED) for mutant in mutants}
    findings |= {mutant: _finding(mutant, noticer, filler) for mutant in used}
    with deep_recursion():
        untried = workshop.gaps.of_plans([workshop.plan(model)]) if workshop else []
    return Coverage(
        model.name(),
        list(findings.values()),
        len(given) - len(noticer.failures),
        failures + noticer.failures,
        fill,
        list(filler.tests.values()) if filler else [],
        untried,
        minimal_tests(mutator, settings, noticer, filler) if minimal else None,
    )


def _architecture(
    name: str | None, tests: Sequence[Test], model: Model, macros: PathLike | Source | None
) -> Architecture:
    """Without tests, take the one whose default the model is, or the only one that it suits."""
    names = {name} if name else {test.architecture.name for test in tests}
    if not names and macros:
        names = {"C"}
    elif not names and model.source:
        writable = list(map(formats.architecture, WRITABLE))
        own = [x for x in writable if model.library.model(x.default_model) == model.source]
        names = {x.name for x in own or writable if not model.plan(x, frozenset(), {}).error}
    if len(names) != 1:
        choices = f", such as {' or '.join(sorted(names)[:3])}" if names else ""
        raise InputError(f"choose one architecture with --arch{choices}")
    return formats.architecture(names.pop())


def _mutate(
    model: Model, contexts: Sequence[_Context]
) -> tuple[Mutator, list[Mutant], list[Mutant]]:
    """Return all mutants, and those that may change a check in some context."""
    errors = {context: _error(model, context) for context in contexts}
    # Where the model is broken for some tests only, those fail and the others go on.
    if not (sound := [context for context, error in errors.items() if not error]):
        raise next(filter(None, errors.values()))
    mutants = mutants_of(model.request(*sound[0], {}))
    mutator, used, higher_order = Mutator(model, mutants), set[Mutant](), set[object]()
    depends_on_events = False
    for context in sound:
        marked = mutator.marked(*context, {})
        with deep_recursion():
            (matters,) = Effects(marked, mutants).may_matter()
        used.update(mutant for mutant, may in zip(mutants, matters, strict=True) if may)
        higher_order |= marked.higher_order
        depends_on_events |= bool(marked.plan.facts)
    mutants = [x for x in mutants if x in used or x.key not in higher_order]
    # A model that takes sets apart unfolds otherwise on other events.
    used = set(mutants) if depends_on_events else used
    return mutator, mutants, [mutant for mutant in mutants if mutant in used]


def _error(model: Model, context: _Context) -> RelmodelError | None:
    try:
        return model.plan(*context, {}).error
    except RelmodelError as error:
        return error


def _finding(mutant: Mutant, noticer: Noticer, filler: Filler | None) -> Finding:
    if mutant in noticer.noticed:
        test = noticer.noticed[mutant][0]
        return Finding(mutant, Status.NOTICED, test.name, test.span.source.name)
    quest = filler.quests.get(mutant) if filler else None
    searched = quest.none_up_to if quest else None
    if quest and quest.test:
        return Finding(mutant, Status.FILLED, quest.test.name, none_up_to=searched)
    if doubt := noticer.doubts.get(mutant):
        return Finding(mutant, Status.UNDECIDED, none_up_to=searched, reason=doubt)
    if not quest:
        return Finding(mutant, Status.UNTRIED if filler else Status.UNNOTICED)
    if quest.stopped:
        return Finding(mutant, Status.UNNOTICED, none_up_to=searched, reason=quest.stopped.message)
    return Finding(mutant, Status.REDUNDANT, none_up_to=searched)
