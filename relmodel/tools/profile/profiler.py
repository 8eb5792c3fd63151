"""Where a model's time goes, and what each of its axioms rejects."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from relmodel.algebra.plan import Plan, Role
from relmodel.algebra.terms import Term
from relmodel.base.errors import LimitError, RelmodelError
from relmodel.base.files import PathLike
from relmodel.base.limits import deep_recursion
from relmodel.base.memos import one_run
from relmodel.base.source import Source
from relmodel.engine.batch import Batch, stated
from relmodel.engine.goal import Goal, HugeError, Job, Wish
from relmodel.engine.model import Model
from relmodel.engine.outcome import Failure
from relmodel.engine.search import search
from relmodel.engine.settings import Settings
from relmodel.engine.tables import Stage
from relmodel.engine.tally import with_values
from relmodel.events.skeletons import Skeleton
from relmodel.program.litmus import Test
from relmodel.query.relation import Array
from relmodel.running.api import ModelLike, as_model
from relmodel.running.loading import Tests, options_for, parsed, read_once
from relmodel.running.rows import frame_of
from relmodel.tools.profile.accounts import Ledger, Owner, Stopwatch, warm_up

if TYPE_CHECKING:
    import polars as pl

_PARSING, _ENUMERATION, _EVALUATION = "parsing", "enumeration", "evaluation"
#: A test with more is refused. It would take hours, and a run gives it only a verdict.
_MOST_CANDIDATES = 1 << 32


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


@one_run()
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
    jobs = [Job.of(test, profiler.settings) for test in read if isinstance(test, Test)]
    for job in jobs:
        job.largest = _MOST_CANDIDATES
    with deep_recursion():
        profiler.run(jobs)
    return profiler.summary(jobs, [x for x in read if isinstance(x, Failure)])


class _Profiler:
    def __init__(self, model: Model, settings: Settings) -> None:
        self._model, self.settings = model, settings
        self.clock, self._ledger = Stopwatch(), Ledger()
        self._rows: Counter[Owner] = Counter()
        self._rejects: Counter[Owner] = Counter()
        self._alone: Counter[Owner] = Counter()
        self._candidates = self._allowed = 0
        #: The `with`s, which are listed only if they had nothing to choose from at times.
        self._implied: set[Owner] = set()
        #: The tests that have an allowed candidate which runs to its end.
        self._ending: set[Job] = set()

    def run(self, jobs: Sequence[Job]) -> None:
        goal = Goal(rejected=True, wishes=self._wishes, watch=self.clock.charging)
        with self.clock.charging(_ENUMERATION):
            for batch in search(jobs, [self._model], self.settings, goal):
                try:
                    with batch.budget:
                        self._evaluate(batch)
                except RelmodelError as error:
                    batch.fail(error)
        for job in jobs:
            if job.stray and job not in self._ending:
                job.errors.setdefault(0, job.stray)
            if isinstance(job.errors.get(0), HugeError):
                job.errors[0] = LimitError("too many candidates to count; profile a smaller test")

    def _wishes(self, job: Job, _model: int, _skeleton: Skeleton, plan: Plan) -> list[Wish] | None:
        """As in a run, a large recorded execution is searched only for a witness."""
        if job.test.architecture.verdict_only:
            return [Wish(plan.axioms, lambda: job in self._ending)]
        return None

    def _evaluate(self, batch: Batch) -> None:
        struck: dict[Owner, Array] = {}
        with self.clock.charging(_EVALUATION):
            for check in filter(None, map(stated, batch.plan.checks)):
                with self.clock.charging(owner := Owner.of(check)):
                    struck[owner] = batch.struck(check) | struck.get(owner, 0)
                if check.implied:
                    self._implied.add(owner)
            real = batch.real
        with self.clock.stopped():
            self._count(real, struck)
            self._note_faults(batch)
            # A run never builds some of these, having merged them into what uses them.
            for owner, term in self._ledger.values(batch.plan):
                self._rows[owner] += len(batch.evaluation.value(term))

    def _note_faults(self, batch: Batch) -> None:
        """A test that `run` rejects for what an allowed execution does is an error here too."""
        for sifted in batch.sifted():
            skeleton = sifted.candidates.space.skeleton
            if (error := skeleton.error()) and with_values(sifted.candidates, sifted.allowed):
                sifted.job.errors.setdefault(batch.model, error)
            elif skeleton.complete:
                self._ending.add(sifted.job)

    def _count(self, real: Array, struck: dict[Owner, Array]) -> None:
        # The candidates that fail at least one axiom, and at least two.
        once, twice = np.zeros_like(real), np.zeros_like(real)
        for owner, words in struck.items():
            if owner.role is Role.AXIOM:
                twice |= once & words
                once |= words
        self._candidates += _bits(real)
        self._allowed += _bits(real & ~once)
        for owner, words in struck.items():
            self._rejects[owner] += _bits(real & words)
            others = twice if owner.role is Role.AXIOM else once
            self._alone[owner] += _bits(real & words & ~others)

    def summary(self, jobs: Sequence[Job], unread: Sequence[Failure]) -> Profile:
        checks, definitions = [], []
        for owner in self._ledger.uses:
            file, line = owner.span.source.name, owner.span.line
            costs = file, line, *self._ledger.seconds(owner, self.clock), self._rows[owner]
            if owner in self._implied and not self._rejects[owner]:
                continue
            if owner.role:
                counts = self._rejects[owner], self._alone[owner]
                checks.append(CheckProfile(owner.name, owner.role.value, *costs, *counts))
            else:
                definitions.append(Definition(owner.name, *costs))
        seconds = self.clock.seconds
        evaluation = sum(x for key, x in seconds.items() if isinstance(key, Term | Owner))
        phases = [Phase(str(x), seconds[x]) for x in (_PARSING, *Stage, _ENUMERATION)]
        errors = {job.test: error for job in jobs if (error := job.trouble(0))}
        failures = [*unread, *(Failure.of(test, self._model, x) for test, x in errors.items())]
        names = dict.fromkeys(self._model.name(job.test.architecture) for job in jobs)
        return Profile(
            model=", ".join(names) or self._model.name(),
            tests=len(jobs) - len(errors),
            candidates=self._candidates,
            allowed=self._allowed,
            pruned=[job.test.name for job in jobs if job.thinned],
            phases=[*phases, Phase(_EVALUATION, seconds[_EVALUATION] + evaluation)],
            checks=sorted(checks, key=lambda x: x.role != Role.AXIOM.value),
            definitions=sorted(definitions, key=lambda x: -x.seconds),
            failures=failures,
        )


def _bits(words: Array) -> int:
    return int(np.bitwise_count(words).sum())
