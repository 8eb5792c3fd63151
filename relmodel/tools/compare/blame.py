"""The axiom that is responsible for a final state which one model forbids and another allows.

Axioms are taken away from the stricter model, last first, and the one whose going lets the state
in is responsible. Where both models choose among the same candidates, the other model's axioms stay
in force. Then only the axioms that it lacks are suspects, and a lone suspect needs no run at all.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import NamedTuple

from relmodel.algebra.plan import Check, Facts, Plan, Role
from relmodel.base.source import Span
from relmodel.engine.batch import stated
from relmodel.engine.model import Model
from relmodel.program.architecture import Architecture
from relmodel.program.litmus import Test
from relmodel.tools.compare.matrix import Task, digest
from relmodel.tools.compare.runner import Runner


class Axiom(NamedTuple):
    name: str
    span: Span


@dataclass
class Case:
    """States of a test that `lax` reaches and `strict` does not."""

    test: Test
    strict: Task
    lax: Task
    #: Those for which no axiom has been found.
    states: list[str]
    #: As in their rows.
    exhaustive: bool
    blamed: dict[Axiom, list[str]] = field(default_factory=dict)

    def blame(self, axiom: Axiom, reached: Sequence[str]) -> None:
        known = set(reached)
        if found := [state for state in self.states if state in known]:
            self.blamed[axiom] = found
            self.states = [state for state in self.states if state not in known]


def _weakened(
    strict: Model,
    lax: Model | None,
    dropped: frozenset[Axiom],
    architecture: Architecture,
    variants: frozenset[str],
    facts: Facts,
) -> Plan:
    """`strict` without some axioms, and with those of `lax` if it has the same choices."""
    whole = strict.plan(architecture, variants, facts)
    checks = [x for x in _axioms(whole) if Axiom(x.label, x.span) not in dropped]
    plan = Plan(checks, whole.choices, whole.facts, error=whole.error)
    if lax:
        other = lax.plan(architecture, variants, facts)
        plan.facts = {**whole.facts, **other.facts}
        if other.choices == whole.choices:
            plan.checks += _axioms(other)
    return plan


def _axioms(plan: Plan) -> list[Check]:
    return [x for x in plan.checks if x.role is Role.AXIOM and not x.query.trivial]


class _Suspects(NamedTuple):
    #: Last first: an axiom, and the strict model without it and the later suspects.
    trials: list[tuple[Axiom, Model]]
    #: The axiom that must be responsible for whatever the trials do not let in.
    remaining: Axiom | None


def _suspects(
    strict: Model, lax: Model | None, architecture: Architecture, variants: frozenset[str]
) -> _Suspects:
    plan = strict.plan(architecture, variants, {})
    other = lax.plan(architecture, variants, {}) if lax else None
    if lax and other and lax.is_detailed(architecture) != strict.is_detailed(architecture):
        other = None
    if other and other.choices == plan.choices:
        shared: set[Hashable] = {check.query for check in _axioms(other)}
        checks = [check for check in _axioms(plan) if check.query not in shared]
        # A plan that rests on facts may be another one for the test at hand.
        certain = not (plan.facts or other.facts)
    else:
        lax, certain = None, False
        checks = [check for check in _axioms(plan) if stated(check)]
    axioms = list(dict.fromkeys(Axiom(check.label, check.span) for check in checks))
    remaining = axioms.pop(0) if certain and axioms else None
    trials = [
        (axiom, replace(strict, planner=partial(_weakened, strict, lax, frozenset(axioms[i:]))))
        for i, axiom in enumerate(axioms)
    ]
    return _Suspects(trials[::-1], remaining)


def find_axioms(cases: Sequence[Case], runner: Runner) -> None:
    """Move each case's states to `blamed`, a round of trials for all cases at a time."""
    suspects_of = cache(_suspects)
    pending = []
    for case in cases:
        lax = case.lax.model if case.lax.test is case.test else None
        suspects = suspects_of(case.strict.model, lax, case.test.architecture, case.test.variants)
        pending.append((case, suspects))
    round_ = 0
    while pending:
        trying, tasks = [], []
        for case, suspects in pending:
            if round_ < len(suspects.trials):
                axiom, model = suspects.trials[round_]
                name = f"{case.strict.name} against {case.lax.name}, trial {round_ + 1}"
                key = digest(case.strict.key, case.lax.key, round_)
                tasks.append(case.strict._replace(name=name, model=model, key=key))
                trying.append((case, suspects, axiom))
            elif suspects.remaining:
                case.blame(suspects.remaining, case.states)
        pending = []
        for (case, suspects, axiom), row in zip(trying, runner.rows(tasks), strict=True):
            reached = row if case.exhaustive else row.without_states()
            case.blame(axiom, reached.states)
            # After a trial with no verdict or no states, the next could only blame the wrong axiom.
            if case.states and row.ok and reached.exhaustive == case.exhaustive:
                pending.append((case, suspects))
        round_ += 1
