"""Two models, or two relations, compared both ways: by a proof, and failing that by a search."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from relmodel import formats
from relmodel.algebra import terms
from relmodel.algebra.plan import Check, Facts, Plan, Predicate, Role
from relmodel.algebra.terms import Op, Term
from relmodel.base.errors import InputError, TimeLimitError, UnsupportedError
from relmodel.base.files import PathLike
from relmodel.base.limits import Deadline, deep_recursion
from relmodel.base.memos import one_run
from relmodel.base.source import Source
from relmodel.cat.unfold import unfold
from relmodel.engine.model import Model, misspelt_option
from relmodel.program.architecture import Architecture
from relmodel.running import api
from relmodel.running.variants import together
from relmodel.tools.proofs import scope
from relmodel.tools.proofs.laws import Laws
from relmodel.tools.proofs.plans import Executions, Implication, Provers
from relmodel.tools.proofs.variants import Prove, reach_of
from relmodel.tools.synthesis.search import Distinction, DistinguishingTest, distinguish
from relmodel.tools.synthesis.workshop import EVENTS, sound_plan, writers_for

Verdict = Literal[
    "equivalent", "same outcomes", "first inside", "second inside", "in part", "incomparable",
    "unknown",
]  # fmt: skip


@dataclass(frozen=True)
class Inclusion:
    """Whether one model allows all outcomes of another, or one relation has all its edges."""

    #: Whether that is proved for tests of every size.
    proved: bool
    #: If it is not, the search for a test that refutes it.
    search: Distinction | None = None
    #: Why there was no such search, though one was asked for.
    refusal: str | None = None

    @property
    def refuted(self) -> bool:
        return bool(self.search and self.search.test)

    @property
    def timed_out(self) -> bool:
        return bool(self.search and self.search.timed_out)


@dataclass(frozen=True)
class Equivalence:
    architecture: str
    first: str
    second: str
    #: For two relations, their model.
    model: str | None = None
    first_in_second: Inclusion = Inclusion(proved=False)
    second_in_first: Inclusion = Inclusion(proved=False)
    #: What a test may contain, such as mixed-size accesses, for which the proofs do not go through.
    unproved_features: list[str] = field(default_factory=list)
    #: Other kinds of test that the proofs are not about.
    excluded: list[str] = field(default_factory=list)
    #: If the outcomes are the same, the flags that are not proved to be.
    unproved_flags: list[str] = field(default_factory=list)
    #: The search for a test that raises one of those under just one model.
    flag_search: Distinction | None = None
    timed_out: bool = False
    #: Why the search for flags was refused, if it was.
    flag_refusal: str | None = None

    @property
    def refusals(self) -> list[str]:
        reasons = self.first_in_second.refusal, self.second_in_first.refusal, self.flag_refusal
        return list(dict.fromkeys(filter(None, reasons)))

    @property
    def tests(self) -> list[DistinguishingTest]:
        searches = self.first_in_second.search, self.second_in_first.search, self.flag_search
        return [x.test for x in searches if x and x.test]

    @property
    def verdict(self) -> Verdict:
        forth, back = self.first_in_second, self.second_in_first
        if self.unproved_features:
            return "in part"
        if forth.proved and back.proved:
            return "same outcomes" if self.unproved_flags else "equivalent"
        if forth.proved or back.proved:
            return "first inside" if forth.proved else "second inside"
        return "incomparable" if forth.refuted and back.refuted else "unknown"


@one_run()
def distinguish_both(
    first: api.ModelLike,
    second: api.ModelLike,
    architecture: str,
    events: int = 6,
    *,
    only: Collection[str] | None = None,
    macros: PathLike | Source | None = None,
    timeout: float | None = None,
    progress: Callable[[int], None] = lambda _: None,
) -> Equivalence:
    """Try to prove that each model allows all outcomes of the other, and else search for a test.

    The options are those of `distinguish`. With 0 `events` there is no search.
    """
    ours, theirs = models = together([api.as_model(first), api.as_model(second)])
    inquiry = _Inquiry(models, architecture, events, only, macros, timeout, progress)
    target = inquiry.architecture

    found = Equivalence(target.name, ours.name(target), theirs.name(target))
    if scope.see_alike(ours, theirs, target):
        found = inquiry.proofs(found, models, _allows)
    else:
        for model in models:
            sound_plan(model, target)
    if found.unproved_flags and events:
        flags = inquiry.search(ours, theirs, flags=True)
        return replace(
            found, flag_search=flags.search, flag_refusal=flags.refusal, timed_out=flags.timed_out
        )
    return inquiry.searches(found, [(theirs, ours), (ours, theirs)])


@one_run()
def distinguish_relations(
    model: api.ModelLike,
    first: str,
    second: str,
    architecture: str,
    events: int = 6,
    *,
    only: Collection[str] | None = None,
    macros: PathLike | Source | None = None,
    timeout: float | None = None,
    progress: Callable[[int], None] = lambda _: None,
) -> Equivalence:
    """Ask the same of two expressions at the end of a model, in all its candidate executions."""
    (given,) = together([api.as_model(model)])
    inquiry = _Inquiry([given], architecture, events, only, macros, timeout, progress)
    target = inquiry.architecture
    forth, back = _having(given, first, second), _having(given, second, first)

    found = Equivalence(target.name, first, second, given.name(target))
    if scope.see_alike(given, given, target):
        found = inquiry.proofs(found, [forth, back], _lacks_excess)
    # Nothing exceeds itself, so the first model of each search forbids everything.
    pairs = [(_having(given, second, second), forth), (_having(given, first, first), back)]
    return inquiry.searches(found, pairs)


def _allows(first: Plan, second: Plan, laws: Laws, provers: Provers) -> Implication | None:
    return Executions(first, laws, provers).allowed_by(second)


def _lacks_excess(plan: Plan, _: Plan, laws: Laws, provers: Provers) -> Implication | None:
    """Prove that a plan of `_having` allows nothing."""
    *checks, excess = plan.checks
    candidates = Executions(replace(plan, checks=checks), laws, provers)
    return Implication(frozenset()) if candidates.have_inside(*excess.term.args) else None


def _having(model: Model, part: str, whole: str) -> Model:
    """Return a model that allows the candidates in which one expression exceeds another."""
    sources = [Source("--relations", text) for text in (part, whole)]

    def planner(architecture: Architecture, variants: frozenset[str], facts: Facts) -> Plan:
        request = replace(model.request(architecture, variants, facts), show=sources)
        plan = unfold(request)
        if error := plan.error or misspelt_option(request):
            return replace(plan, error=error)
        inner, outer = _of_one_kind(plan.shown[part], plan.shown[whole], sources[1])
        excess = terms.difference(inner, outer)
        check = Check(Role.AXIOM, Predicate.EMPTY, True, excess, None, sources[0].at(0))
        return replace(plan, checks=[*(x for x in plan.checks if x.implied), check], shown={})

    return replace(model, planner=planner, label=part)


def _of_one_kind(first: Term, second: Term, source: Source) -> tuple[Term, Term]:
    if first.op is Op.EMPTY:
        return terms.empty(second.kind), second
    if second.op is Op.EMPTY:
        return first, terms.empty(first.kind)
    if first.kind is not second.kind:
        raise InputError(f"expected {first.kind.value}, found {second.kind.value}", source.at(0))
    return first, second


class _Inquiry:
    """The proofs and the searches of one call, which share its time."""

    def __init__(
        self,
        models: list[Model],
        architecture: str,
        events: int,
        only: Collection[str] | None,
        macros: PathLike | Source | None,
        timeout: float | None,
        progress: Callable[[int], None],
    ) -> None:
        if events and events not in EVENTS:
            raise InputError(f"the search takes up to {EVENTS[-1]} events, not {events}")
        self.architecture = formats.architecture(architecture)
        if only is not None:
            # A misspelt label is an error even if a proof makes the search needless.
            writers_for(models, architecture, only, macros)
        self._events, self._timeout, self._deadline = events, timeout, Deadline(timeout)
        self._distinguish = partial(distinguish, only=only, macros=macros, progress=progress)

    def proofs(self, found: Equivalence, models: list[Model], prove: Prove) -> Equivalence:
        try:
            with self._deadline, deep_recursion():
                reach = reach_of(models, self.architecture, prove, self._deadline)
        except TimeLimitError:
            return replace(found, timed_out=True)
        forth, back = reach.proofs
        return replace(
            found,
            first_in_second=Inclusion(bool(forth)),
            second_in_first=Inclusion(bool(back)),
            excluded=reach.excluded,
            unproved_features=reach.unproved_features,
            unproved_flags=sorted(forth.flags | back.flags) if forth and back else [],
        )

    def searches(self, found: Equivalence, pairs: list[tuple[Model, Model]]) -> Equivalence:
        """`pairs` has, for each way round, a forbidding and an allowing model."""
        if found.timed_out or not self._events:
            return found
        forth, back = found.first_in_second, found.second_in_first
        if not forth.proved:
            # One way round must not take all the time.
            forth = self.search(*pairs[0], share=1 if back.proved else 0.5)
        if not back.proved:
            back = self.search(*pairs[1])
        timed_out = forth.timed_out or back.timed_out
        return replace(found, first_in_second=forth, second_in_first=back, timed_out=timed_out)

    def search(
        self, forbidding: Model, allowing: Model, *, flags: bool = False, share: float = 1
    ) -> Inclusion:
        # A search that has no time left still says what it would have covered.
        left = self._timeout and max(self._timeout - self._deadline.spent, 1e-3) * share
        try:
            with self._deadline:
                search = self._distinguish(
                    forbidding, allowing, self.architecture.name, self._events,
                    flags=flags, timeout=left,
                )  # fmt: skip
        except UnsupportedError as error:
            return Inclusion(proved=False, refusal=error.message)
        return Inclusion(proved=False, search=search)
