"""One search of some tests, in which all mutants share the candidates and the queries."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from relmodel.algebra.plan import Check, Facts, Plan, Role
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import Kind, Op, Term
from relmodel.base.errors import InputError, RelmodelError
from relmodel.base.limits import deep_recursion
from relmodel.base.memos import memo
from relmodel.cat.values import unfinished
from relmodel.engine.batch import Batch, Evaluation, Sifted
from relmodel.engine.candidates import to_masks
from relmodel.engine.goal import Goal, Job
from relmodel.engine.search import search
from relmodel.engine.settings import Settings
from relmodel.engine.states import counts_by
from relmodel.engine.tally import Tally
from relmodel.program.architecture import Architecture
from relmodel.query.relation import Array
from relmodel.tools.coverage.effects import TERMS_REMEMBERED, Effects, Extremes
from relmodel.tools.coverage.lanes import Lanes, in_lanes, strikes, to_bits
from relmodel.tools.coverage.marking import Marked, Mutator
from relmodel.tools.coverage.mutants import Mutant
from relmodel.tools.synthesis.judge import flag_of

#: What a run shows beside states and flags: that an execution does something invalid.
_ERROR = object()


@dataclass
class Findings:
    """What a search has learnt of one test."""

    #: Why it has learnt nothing, if so.
    trouble: RelmodelError | None = None
    #: Whether the trouble came from work that it shared with other tests, and so may be theirs.
    is_unlucky: bool = False
    #: The mutants of which it cannot tell, as they need a run of their own.
    apart: set[Mutant] = field(default_factory=set)
    #: For each state and flag, how many slices of candidates have it under the model.
    seen: Counter[Hashable] = field(default_factory=Counter)
    #: What each mutant adds to those counts.
    changes: dict[Mutant, Counter[Hashable]] = field(default_factory=lambda: defaultdict(Counter))

    def noticed(self) -> Iterator[Mutant]:
        for mutant, changes in self.changes.items():
            differs = any(bool(self.seen[x]) != bool(self.seen[x] + n) for x, n in changes.items())
            if differs and mutant not in self.apart:
                yield mutant


@dataclass(eq=False)
class _Pruning(Plan):
    """The part of a plan that no mutant weakens, by which candidates can be dropped."""

    whole: Marked | None = None


def search_together(
    mutator: Mutator,
    mutants: Sequence[Mutant],
    jobs: Sequence[Job],
    settings: Settings,
    by_verdict: bool,
) -> list[Findings]:
    """Return what is found of each job. With `by_verdict`, see `Noticer`."""
    prune = cache(partial(_pruning, mutants=mutants))

    def planner(architecture: Architecture, variants: frozenset[str], facts: Facts) -> Plan:
        return prune(mutator.marked(architecture, variants, facts))

    findings = {job: Findings() for job in jobs}
    try:
        with deep_recursion():
            for batch in search(jobs, [replace(mutator.model, planner=planner)], settings, Goal()):
                with batch.budget:
                    try:
                        _Comparison(batch, mutants, findings, settings, by_verdict).run()
                    except RelmodelError as error:
                        batch.fail(error)
    except RelmodelError as error:
        return [Findings(trouble=error, is_unlucky=True) for _ in jobs]
    for job, found in findings.items():
        found.trouble = job.trouble(0) or (None if found.seen else job.stray)
        found.is_unlucky = bool(job.unlucky)
    return list(findings.values())


def _pruning(marked: Marked, mutants: Sequence[Mutant]) -> Plan:
    plan, effects = marked.plan, Effects(marked, mutants)
    kept = [
        check
        for check in plan.checks
        if check.role is Role.ASSERTION
        or (check.role is Role.AXIOM and (check.implied or not effects.may_spare([check]).any()))
    ]
    return _Pruning(
        kept, plan.choices, plan.facts, error=plan.error, counted=plan.counted, whole=marked
    )


class _Comparison:
    """Compares the mutants with the model on one batch."""

    def __init__(
        self,
        pruned: Batch,
        mutants: Sequence[Mutant],
        findings: Mapping[Job, Findings],
        settings: Settings,
        by_verdict: bool,
    ) -> None:
        assert isinstance(pruned.plan, _Pruning) and pruned.plan.whole
        self._mutants, self._memory, self._by_verdict = mutants, settings.memory, by_verdict
        self._evaluation = evaluation = pruned.evaluation
        jobs = {x.space.number: job for x, job in zip(pruned.members, pruned.jobs, strict=True)}
        self._batch = Batch(evaluation, jobs, 0, pruned.plan.whole.plan)
        self._findings = [findings[job] for job in pruned.jobs]
        extremes = _extremes(evaluation)
        self._effects = Effects(pruned.plan.whole, mutants, extremes, len(pruned.members))
        self._is_closing = np.array([x.key in pruned.plan.whole.closing for x in mutants], np.bool_)
        #: What each member shows under the model.
        self._shown: dict[int, set[Hashable]] = defaultdict(set)

    def run(self) -> None:
        effects = self._effects
        for sifted in self._batch.sifted():
            try:
                self._shown[sifted.row] = self._observed(sifted)
            except RelmodelError as error:
                sifted.job.errors.setdefault(0, error)
            self._findings[sifted.row].seen.update(self._shown[sifted.row])
        reshaped = effects.may_reshape()
        for row, number in zip(*reshaped.nonzero(), strict=True):
            self._findings[row].apart.add(self._mutants[number])
        checks = [*effects.axioms, *effects.flags]
        telling = np.array([self._may_show(row) for row in range(len(self._findings))])
        wanted = telling[:, None] & ~reshaped
        # The mutants that undo a closure would slow down the others.
        for kind in (self._is_closing, ~self._is_closing):
            work = list(self._lanes(wanted & kind))
            for lanes, struck in strikes(self._evaluation, checks, self._mutants, work):
                self._compare(lanes, struck)

    def _may_show(self, row: int) -> bool:
        """An execution that stops at a loop's bound has no state or flag, though it may fail."""
        candidates = self._batch.members[row]
        if candidates.space.skeleton.complete:
            return True
        no_flags = [0] * len(self._effects.flags)
        return self._observed_in(row, candidates.feasible, *no_flags) != set()

    def _observed(self, sifted: Sifted) -> set[Hashable]:
        tally = Tally(self._memory, exhaustive=True)
        tally.add(sifted)
        if not self._by_verdict:
            return {*tally.states, *tally.flags}
        counts = counts_by(tally.states, sifted.job.test.conditions[0].proposition)
        truths = [truth for truth, count in zip((True, False), counts, strict=True) if count]
        return {*truths, *tally.flags}

    def _lanes(self, wanted: Array) -> Iterator[Lanes]:
        """Leave out the candidates on which a mutant is bound to agree with the model."""
        effects, batch = self._effects, self._batch
        spares = {check: effects.may_spare([check]) for check in effects.axioms}
        # Without this, what the model allows the mutant allows too, and with the same flags.
        doubts = effects.may_strike([*effects.axioms, *effects.flags])
        doubts |= effects.may_spare(effects.flags)
        rows, mutants = (wanted & (doubts | effects.may_spare(effects.axioms))).nonzero()
        needed = self._evaluation.feasible[rows]
        for check, is_spared in spares.items():
            firm = ~is_spared[rows, mutants]
            needed[firm] &= ~batch.struck(check)[rows[firm]]
        sure = ~doubts[rows, mutants]
        needed[sure] &= ~batch.allowed[rows[sure]]
        kept = needed.any(axis=1)
        return in_lanes(rows[kept], mutants[kept], needed[kept])

    def _compare(self, lanes: Lanes, struck: Mapping[Check, Array]) -> None:
        """Each row of a table here is for the allowed candidates, or for those with one flag."""
        batch, row, flags = self._batch, lanes.row, self._effects.flags
        before = to_bits(np.stack([batch.allowed[row], *(batch.struck(x)[row] for x in flags)]))
        after = before[:, lanes.candidates]
        after[0] = True
        for check, bits in struck.items():
            if check.role is Role.AXIOM:
                after[0] &= ~bits
            else:
                after[1 + flags.index(check)] = bits
        before[1:] &= before[0]
        after[1:] &= after[0]
        differs = (after != before[:, lanes.candidates]).any(axis=0)
        observed = cache(partial(self._observed_in, row))
        for number in np.unique(lanes.mutants[differs]).tolist():
            own, table = lanes.mutants == number, before.copy()
            table[:, lanes.candidates[own]] = after[:, own]
            found, mutant = self._findings[row], self._mutants[number]
            if (shown := observed(*to_masks(table))) is None:
                found.apart.add(mutant)
            else:
                found.changes[mutant].update(shown - self._shown[row])
                found.changes[mutant].subtract(self._shown[row] - shown)

    def _observed_in(self, row: int, allowed: int, *raised: int) -> set[Hashable] | None:
        flags: dict[str, int] = defaultdict(int)
        for check, mask in zip(self._effects.flags, raised, strict=True):
            flags[str(flag_of(check))] |= mask
        job, candidates = self._batch.jobs[row], self._batch.members[row]
        try:
            return self._observed(Sifted(job, row, candidates, allowed, flags, None))
        except InputError:
            return {_ERROR}
        except RelmodelError:
            return None


_is_unfinished = memo(TERMS_REMEMBERED)(unfinished)


def _extremes(evaluation: Evaluation) -> Extremes:
    """Evaluate only what takes no join, or what the model's own checks have needed anyway."""
    table, members = evaluation.table, np.array([x.space.number for x in evaluation.members])
    sizes = np.bincount(table.owners, minlength=len(table.skeletons))

    @cache
    def of_simplified(term: Term) -> tuple[Array, Array] | None:
        is_set = term.kind is Kind.SET
        is_listed = term.op is Op.BASE and not table.is_decided(term.data)
        if not term.static or not (is_set or is_listed or term.op is Op.COMPONENT):
            return None
        if _is_unfinished(term):
            return None
        counts = np.bincount(table.owners[evaluation.value(term).src], minlength=len(sizes))
        return counts[members] == 0, is_set & (counts == sizes)[members]

    return lambda term: of_simplified(simplify(term))
