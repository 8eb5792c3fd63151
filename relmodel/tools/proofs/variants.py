"""A model unfolds differently under the variants that a test brings, so proofs are repeated."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from itertools import combinations
from typing import NamedTuple

from relmodel.algebra.plan import Plan
from relmodel.base.errors import UnsupportedError
from relmodel.base.limits import Deadline
from relmodel.engine.model import Model
from relmodel.program.architecture import Architecture
from relmodel.tools.proofs import scope
from relmodel.tools.proofs.inclusion import Prover
from relmodel.tools.proofs.laws import Laws, laws_of
from relmodel.tools.proofs.plans import Implication, Provers
from relmodel.tools.synthesis.workshop import sound_plan

#: Proves that the second of two plans allows all that the first does.
Prove = Callable[[Plan, Plan, Laws, Provers], Implication | None]
#: Beside the features, this many variants are tried in all combinations. Each doubles the proofs.
_MOST_VARIANTS = 2


class Reach(NamedTuple):
    #: From the first model to the second and back, on tests that bring no variant.
    proofs: tuple[Implication | None, Implication | None]
    unproved_features: list[str]
    excluded: list[str]


def _contents(plan: Plan) -> Hashable:
    return (*plan.choices, *((x.role, x.label, x.query) for x in plan.checks))


def reach_of(
    models: Sequence[Model], architecture: Architecture, prove: Prove, deadline: Deadline
) -> Reach:
    """Try the plainest tests first, and then see to which others the proofs that succeed extend."""
    plans = [sound_plan(model, architecture) for model in models]
    given = models[0].variants | models[1].variants
    provers = cache(partial(Prover, deadline=deadline))
    proved: dict[Hashable, Implication | None] = {}

    def proof(first: Plan, second: Plan, laws: Laws) -> Implication | None:
        if first.error or second.error or scope.presumed_absent([first, second]) is None:
            return None
        if (key := (_contents(first), _contents(second), laws)) not in proved:
            proved[key] = prove(first, second, laws, provers)
        return proved[key]

    # Models are mostly written as if M were R | W.
    usual = laws_of(architecture, given, other_accesses=False)
    forth, back = proof(plans[0], plans[1], usual), proof(plans[1], plans[0], usual)
    if not (forth or back):
        return Reach((None, None), [], [])

    def holds_under(variants: frozenset[str], other_accesses: bool) -> bool:
        pair = [x for model in models if (x := _unless_refused(model, architecture, variants))]
        if len(pair) < 2:
            return not pair
        laws = laws_of(architecture, given | variants, other_accesses=other_accesses)
        for known, (first, second) in ((forth, pair), (back, pair[::-1])):
            if known and not ((new := proof(first, second, laws)) and new.flags <= known.flags):
                return False
        plans.extend(pair)
        return True

    has_all_accesses = holds_under(frozenset(), other_accesses=True)
    features, free = scope.features(architecture), scope.free_variants(models, architecture)
    covered: list[str] = []
    for variant in [*features, *(free if len(free) <= _MOST_VARIANTS else ())]:
        others = (x for size in range(len(covered) + 1) for x in combinations(covered, size))
        if all(holds_under(frozenset({variant, *x}), has_all_accesses) for x in others):
            covered.append(variant)
    unproved = [words for variant, words in features.items() if variant not in covered]
    excluded = scope.exclusions(models, plans, [x for x in free if x not in covered])
    if not has_all_accesses:
        excluded.insert(0, f"tests with an event in {', '.join(architecture.other_accesses)}")
    return Reach((forth, back), unproved, excluded)


def _unless_refused(
    model: Model, architecture: Architecture, variants: frozenset[str]
) -> Plan | None:
    """A model refuses the tests with a feature that it knows nothing of."""
    try:
        return model.plan(architecture, variants, {})
    except UnsupportedError:
        return None
