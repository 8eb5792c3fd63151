"""What a caller asks the engine for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from relmodel.algebra.plan import Plan, Query
from relmodel.base.errors import InconclusiveError, LimitError, RelmodelError
from relmodel.base.limits import Budget
from relmodel.base.source import Span
from relmodel.engine.settings import Settings
from relmodel.events.executor import Unrolling
from relmodel.events.flowchart import Flowchart
from relmodel.events.skeletons import Skeleton
from relmodel.program.expressions import Expr
from relmodel.program.litmus import Test
from relmodel.query.evaluator import Watch


class HugeError(LimitError):
    """A skeleton has more candidates than its job would have listed."""

    def __init__(self, message: str = "too many candidates", span: Span | None = None) -> None:
        super().__init__(message, span)


class Loops(NamedTuple):
    """How far a test's loops are run under one model."""

    #: One for each thread.
    unrollings: tuple[Unrolling, ...]
    #: A loop that still changes something at the limit, which makes any verdict inconclusive.
    still_open: Span | None = None


@dataclass(eq=False)
class Job:
    """A test on its way through searches. What is said of a model is kept by the model's number."""

    test: Test
    budget: Budget
    #: The search leaves a model once it has an error, which the caller may set too.
    errors: dict[int, RelmodelError] = field(default_factory=dict)
    #: The models whose error came from work that was shared, and so may be another's.
    unlucky: set[int] = field(default_factory=set)
    #: The models for which a search passed over some candidates.
    thinned: set[int] = field(default_factory=set)
    loops: dict[int, Loops] = field(default_factory=dict)
    #: What to report if there turns out to be no execution: why some were never built.
    stray: RelmodelError | None = None
    #: A skeleton that would yield more candidates than this gives a `HugeError`.
    largest: float = float("inf")
    #: The proposition that the test's filter was narrowed to, if any.
    goal: Expr | None = None
    #: For a test without loops, its threads' flowcharts, if the caller has them already.
    charts: Sequence[Flowchart] = ()

    @classmethod
    def of(cls, test: Test, settings: Settings) -> Job:
        return cls(test, Budget(settings.timeout, settings.memory))

    def trouble(self, model: int) -> RelmodelError | None:
        """Return why a search that has ended did not yield all that was asked for."""
        if model in self.errors:
            return self.errors[model]
        loop = self.loops[model].still_open
        return InconclusiveError.at_loop(loop) if loop else None

    def narrowed(self, goal: Expr) -> Job:
        """Return a job for the executions that end with `goal` true. It shares the rest."""
        return replace(self, test=self.test.narrowed(goal), goal=goal)


class Case(NamedTuple):
    """Queries for a candidate to pass, and what its final state must meet."""

    queries: Sequence[Query] = ()
    proposition: Expr = 1


class Wish(NamedTuple):
    """For a few candidates that pass some queries."""

    queries: Sequence[Query]
    #: Is asked after each batch: whether the caller has seen enough of them.
    granted: Callable[[], bool]
    #: What their final states must meet.
    proposition: Expr = 1
    #: They must also be in one of these. One proof that there is none is quicker than several.
    cases: Sequence[Case] = (Case(),)
    #: If so, the search may give up soon, and finding nothing shows nothing.
    is_brief: bool = False


@dataclass(frozen=True)
class Goal:
    """By default: every allowed candidate."""

    #: Whether candidates that the axioms reject are wanted too.
    rejected: bool = False
    #: Whether the solver may drop those all the same, where they are too many to evaluate.
    pruned: bool = True
    #: If given, a large skeleton yields only what this wishes for, given the model's number.
    #: It may answer None, for all its candidates.
    wishes: Callable[[Job, int, Skeleton, Plan], Iterable[Wish] | None] | None = None
    #: Whether the caller only tallies. Then skeletons may have guards, and spaces twins.
    summary: bool = False
    watch: Watch | None = None

    @property
    def may_merge(self) -> bool:
        """Whether merged paths serve: a witness can be taken back to the paths that it takes."""
        return self.summary or (self.wishes is not None and not self.rejected)
