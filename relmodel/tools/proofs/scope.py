"""Which tests a proof about unfolded models is not about."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from relmodel import formats
from relmodel.algebra import terms
from relmodel.algebra.plan import Plan, Role
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import Kind, Op, Term
from relmodel.engine.model import Model
from relmodel.program.architecture import COMMON_NAMES, MIXED, Architecture
from relmodel.running.variants import check_variants


def see_alike(first: Model, second: Model, architecture: Architecture) -> bool:
    """Whether a test has the same events under both models."""

    def reading(model: Model) -> object:
        variants = {x.lower() for x in model.variants} & formats.READING_VARIANTS
        return variants, model.bell and model.bell.text, model.is_detailed(architecture)

    return reading(first) == reading(second)


def presumed_absent(plans: Iterable[Plan]) -> list[str] | None:
    """Return sets such that the plans hold on any test that has no event in them.

    A model that takes sets apart is unfolded as if they were empty. None means that this takes
    more than the absence of some special instructions.
    """
    presumed = [term for plan in plans for term in plan.facts]

    def suffice(absent: Sequence[Term]) -> bool:
        return all(simplify(terms.without(x, absent)).op is Op.EMPTY for x in presumed)

    sets = (x for x in terms.walk(presumed) if x.op is Op.BASE and x.kind is Kind.SET)
    absent = [x for x in sets if x.data not in COMMON_NAMES]
    if not suffice(absent):
        return None
    for events in absent[::-1]:
        if suffice(fewer := [x for x in absent if x is not events]):
            absent = fewer
    return sorted(x.data for x in absent)


def free_variants(models: Sequence[Model]) -> list[str]:
    """Return the variants, other than mixed, by which a test could change either model."""
    everywhere = frozenset.intersection(*(model.variants for model in models))
    return sorted(check_variants(models).of_models() - {MIXED, *map(str.lower, everywhere)})


def exclusions(plans: Sequence[Plan], variants: Sequence[str]) -> list[str]:
    """`variants` are those under which there is no proof."""
    found = []
    if absent := presumed_absent(plans):
        found.append(f"tests with an event in {', '.join(absent)}")
    if MIXED in variants:
        found.append("tests with mixed-size accesses")
    checks = (check for plan in plans for check in plan.checks)
    if any(x.role is Role.ASSERTION and not x.query.trivial for x in checks):
        found.append("tests that fail an assertion")
    if others := [x for x in variants if x != MIXED]:
        found.append(f"tests that set a variant of their own ({', '.join(others)})")
    return found
