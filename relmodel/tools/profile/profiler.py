"""Where a model's time goes, and what each of its axioms rejects."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from relmodel.algebra.plan import Plan, Role
from relmodel.algebra.terms import Term
from relmodel.base.errors import RelmodelError
from relmodel.base.files import PathLike
from relmodel.base.limits import Deadline, deep_recursion
from relmodel.base.source import Source
from relmodel.engine.candidates import Candidates, every_candidate, to_words, words_for
from relmodel.engine.inputs import evaluator_for
from relmodel.engine.model import Model
from relmodel.engine.outcome import Failure
from relmodel.engine.planning import planned
from relmodel.engine.pruning import SMALL, Pruner
from relmodel.engine.settings import Settings
from relmodel.engine.sieve import Sieve
from relmodel.engine.space import Space, spaces
from relmodel.events.skeletons import Skeleton, skeletons
from relmodel.program.litmus import Test
from relmodel.query.evaluator import Evaluator
from relmodel.query.relation import Array
from relmodel.running.api import ModelLike, as_model
from relmodel.running.loading import Tests, options_for, parsed, read_once
from relmodel.running.rows import frame_of
from relmodel.tools.profile.accounts import Ledger, Owner, Stopwatch, warm_up

if TYPE_CHECKING:
    import polars as pl

_PARSING, _COMPILING, _EVENTS = "parsing", "compiling", "events"
_ENUMERATION, _EVALUATION = "enumeration", "evaluation"
_SKELETONS_PER_TABLE = 2048


class Definition(NamedTuple):
    name: str
    file: str
    line: int
    #: In its own operators, and with the definitions that it uses.
    seconds: float
    total_seconds: float
    #: The pairs or events that it holds in some candidate, summed over the tests.
    rows: int


class CheckProfile(NamedTuple):
    name: str
    #: axiom, flag, undefined_unless or assert.
    role: str
    file: str
    line: int
    seconds: float
    total_seconds: float
    rows: int
    #: The candidates that an axiom fails on, and those of them that pass all other axioms.
    #: For other checks: the candidates that set it off, and the allowed ones among them.
    rejects: int
    alone: int


class Phase(NamedTuple):
    name: str
    seconds: float


@dataclass
class Profile:
    model: str
    tests: int
    candidates: int
    allowed: int
    #: The tests so large that the solver dropped candidates before they could be counted.
    pruned: Sequence[str]
    phases: Sequence[Phase]
    #: The axioms in the model's order, then the other checks.
    checks: Sequence[CheckProfile]
    #: Slowest first.
    definitions: Sequence[Definition]
    failures: Sequence[Failure]

    @property
    def status(self) -> int:
        return max((failure.status for failure in self.failures), default=0)

    def definitions_frame(self) -> pl.DataFrame:
        return frame_of(Definition, self.definitions)

    def checks_frame(self) -> pl.DataFrame:
        return frame_of(CheckProfile, self.checks)

    def phases_frame(self) -> pl.DataFrame:
        return frame_of(Phase, self.phases)


def profile(
    tests: Tests,
    model: ModelLike = None,
    settings: Settings | None = None,
    *,
    macros: PathLike | Source | None = None,
) -> Profile:
    """Run the tests in this process, evaluating every check on every candidate."""
    loaded = as_model(model)
    profiler = _Profiler(loaded, settings or Settings())
    items = read_once(tests)
    warm_up(items)
    with profiler.clock.charging(_PARSING):
        read = list(parsed(items, options_for(loaded, macros)))
    alike: dict[object, list[Test]] = {}
    for test in read:
        if isinstance(test, Test):
            alike.setdefault((test.architecture, test.variants), []).append(test)
    with deep_recursion():
        for group in alike.values():
            profiler.run(group)
    return profiler.summary(read)


class _Batches(Sieve):
    """Gathers candidates as a run does, and leaves their evaluation to the profiler."""

    def __init__(
        self,
        statics: Evaluator,
        plan: Plan,
        evaluate: Callable[[list[Candidates]], None],
        memory: int,
    ) -> None:
        super().__init__(statics, [plan], lambda *_: None, memory)
        self._delegate = evaluate

    def _evaluate(self, batch: list[Candidates]) -> None:
        self._delegate(batch)


class _Profiler:
    def __init__(self, model: Model, settings: Settings) -> None:
        self._model, self._settings = model, settings
        self.clock, self._ledger = Stopwatch(), Ledger()
        self._rows: Counter[Owner] = Counter()
        self._rejects: Counter[Owner] = Counter()
        self._alone: Counter[Owner] = Counter()
        self._candidates = self._allowed = 0
        self._pruned: dict[Test, None] = {}
        self._errors: dict[Test, RelmodelError] = {}
        self._deadlines: dict[Test, Deadline] = defaultdict(lambda: Deadline(settings.timeout))

    def run(self, tests: Sequence[Test]) -> None:
        """The tests have one architecture and the same variants."""
        found = (skeleton for test in tests for skeleton in self._skeletons(test))
        with self.clock.charging(_EVENTS):
            while table := list(islice(found, _SKELETONS_PER_TABLE)):
                for statics, numbers, (plan,) in planned(table, [self._model]):
                    try:
                        self._search(statics, numbers, plan)
                    except RelmodelError as error:
                        self._errors |= {statics.table.skeletons[n].test: error for n in numbers}

    def _skeletons(self, test: Test) -> Iterator[Skeleton]:
        architecture, deadline = test.architecture, self._deadlines[test]
        unroll = self._settings.unroll_for(architecture)
        try:
            with self.clock.charging(_COMPILING):
                self._model.plan(architecture, test.variants, {})
            with deadline:
                found = list(
                    skeletons(test, unroll, self._model.is_detailed(architecture), deadline)
                )
        except RelmodelError as error:
            self._errors[test] = error
        else:
            yield from found

    def _search(self, statics: Evaluator, numbers: Sequence[int], plan: Plan) -> None:
        if plan.error:
            raise plan.error
        self.clock.watch(statics)
        evaluate = partial(self._evaluate, statics, plan)
        sieve = _Batches(statics, plan, evaluate, self._settings.memory)
        with self.clock.charging(_ENUMERATION):
            for space in spaces(statics, numbers, plan.choices):
                if space.size > SMALL:
                    self._prune(statics, plan, space, sieve)
                    continue
                for candidates in every_candidate(space, sieve.capacity(space)):
                    sieve.add(candidates)
            sieve.finish()

    def _prune(self, statics: Evaluator, plan: Plan, space: Space, sieve: Sieve) -> None:
        test = space.skeleton.test
        self._pruned[test], deadline = None, self._deadlines[test]
        try:
            with deadline:
                pruner = Pruner(statics, plan, space, deadline)
                for candidates in pruner.candidates(sieve.capacity(space), (0, 1)):
                    deadline.check()
                    sieve.add(candidates)
        except RelmodelError as error:
            self._errors[test] = error

    def _evaluate(self, statics: Evaluator, plan: Plan, batch: list[Candidates]) -> None:
        width = words_for(max(candidates.count for candidates in batch))
        real = to_words([candidates.feasible for candidates in batch], width)
        struck: dict[Owner, Array] = defaultdict(lambda: np.zeros_like(real))
        with self.clock.charging(_EVALUATION):
            evaluator, numbers = evaluator_for(statics, plan.choices, batch)
            self.clock.watch(evaluator)
            for check in plan.checks:
                if check.implied:
                    real = real & evaluator.answer(check.query, numbers)
                    continue
                with self.clock.charging(owner := Owner.of(check)):
                    holds = evaluator.answer(check.query, numbers)
                struck[owner] |= holds if check.role is Role.FLAG else ~holds
        with self.clock.stopped():
            self._count(real, struck)
            # A run never builds some of these, having merged them into what uses them.
            for owner, term in self._ledger.values(plan):
                self._rows[owner] += len(evaluator.value(term))

    def _count(self, real: Array, struck: dict[Owner, Array]) -> None:
        once, twice = np.zeros_like(real), np.zeros_like(real)
        for owner, words in struck.items():
            if owner.role is Role.AXIOM:
                once, twice = once | words, twice | once & words
        self._candidates += _bits(real)
        self._allowed += _bits(real & ~once)
        for owner, words in struck.items():
            self._rejects[owner] += _bits(real & words)
            self._alone[owner] += _bits(
                real & words & ~(twice if owner.role is Role.AXIOM else once)
            )

    def summary(self, read: Sequence[Test | Failure]) -> Profile:
        checks, definitions = [], []
        for owner in self._ledger.uses:
            file, line = owner.span.source.name, owner.span.line
            costs = file, line, *self._ledger.seconds(owner, self.clock), self._rows[owner]
            if owner.role:
                counts = self._rejects[owner], self._alone[owner]
                checks.append(CheckProfile(owner.name, owner.role.value, *costs, *counts))
            else:
                definitions.append(Definition(owner.name, *costs))
        seconds = self.clock.seconds
        evaluation = sum(x for key, x in seconds.items() if isinstance(key, Term | Owner))
        phases = [Phase(x, seconds[x]) for x in (_PARSING, _COMPILING, _EVENTS, _ENUMERATION)]
        failures = [x for x in read if isinstance(x, Failure)]
        failures += [Failure.of(test, self._model, error) for test, error in self._errors.items()]
        return Profile(
            model=self._model.name(),
            tests=len(read) - len(failures),
            candidates=self._candidates,
            allowed=self._allowed,
            pruned=[test.name for test in self._pruned],
            phases=[*phases, Phase(_EVALUATION, seconds[_EVALUATION] + evaluation)],
            checks=sorted(checks, key=lambda x: x.role != Role.AXIOM.value),
            definitions=sorted(definitions, key=lambda x: -x.seconds),
            failures=failures,
        )


def _bits(words: Array) -> int:
    return int(np.bitwise_count(words).sum())
