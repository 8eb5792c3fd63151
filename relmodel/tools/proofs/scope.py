"""Which tests a proof about unfolded models is not about."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache

from relmodel import formats
from relmodel.algebra import terms
from relmodel.algebra.plan import Plan, Role
from relmodel.algebra.terms import Kind, Op, Term
from relmodel.cat import syntax
from relmodel.engine.model import Model
from relmodel.formats.cpu import speculation
from relmodel.program.architecture import COMMON_NAMES, MIXED, Architecture
from relmodel.running.variants import check_variants, read_whole
from relmodel.tools.proofs.laws import variants_in

_EMPTY_WITH_AN_OPERAND = (
    Op.INTERSECTION, Op.SEQUENCE, Op.RESTRICT, Op.PRODUCT, Op.INVERSE, Op.CLOSURE, Op.IDENTITY,
    Op.DOMAIN, Op.RANGE,
)  # fmt: skip


def see_alike(first: Model, second: Model, architecture: Architecture) -> bool:
    """Whether a test has the same events under both models, and those are the architecture's."""

    def reading(model: Model) -> object:
        variants = {x.lower() for x in model.variants} & formats.READING_VARIANTS
        return variants, model.bell and model.bell.text, model.is_detailed(architecture)

    # Speculated events come with other definitions of the predefined names.
    speculates = speculation.VARIANT in map(str.lower, first.variants | second.variants)
    return reading(first) == reading(second) and not speculates


def presumed_absent(plans: Iterable[Plan]) -> list[str] | None:
    """Return sets such that the plans hold on any test that has no event in them.

    A model that takes sets apart is unfolded as if they were empty. None means that this takes
    more than the absence of some special instructions.
    """
    presumed = list(dict.fromkeys(term for plan in plans for term in plan.facts))

    def suffice(absent: Sequence[Term]) -> bool:
        @cache
        def vanishes(term: Term) -> bool:
            if term.op is Op.UNION:
                return all(map(vanishes, term.args))
            if term.op in _EMPTY_WITH_AN_OPERAND:
                return any(map(vanishes, term.args))
            return vanishes(term.args[0]) if term.op is Op.DIFFERENCE else term in absent

        return all(map(vanishes, presumed))

    sets = (x for x in terms.walk(presumed) if x.op is Op.BASE and x.kind is Kind.SET)
    absent = [x for x in sets if x.data not in COMMON_NAMES]
    if not suffice(absent):
        return None
    for events in absent[::-1]:
        if suffice(fewer := [x for x in absent if x is not events]):
            absent = fewer
    return sorted(x.data for x in absent)


def _tested_by(architecture: Architecture) -> set[str]:
    return {variant for name in architecture.names.values() for variant in variants_in(name)}


def features(architecture: Architecture) -> dict[str, str]:
    """Return the variants that a test gets for what it contains, each with the words for that."""
    found = {MIXED: "mixed-size accesses"} if architecture.mixed_sizes else {}
    found |= {x: x for x in sorted(_tested_by(architecture) - formats.READING_VARIANTS)}
    return found | {variant: words for variant, (words, _) in architecture.features.items()}


def free_variants(models: Sequence[Model], architecture: Architecture) -> list[str]:
    """Return the other variants by which a test's header could change either model."""
    everywhere = frozenset.intersection(*(model.variants for model in models))
    tested = check_variants(models).of_models() | _tested_by(architecture)
    return sorted(tested - {MIXED, *features(architecture), *map(str.lower, everywhere)})


def exclusions(models: Sequence[Model], plans: Sequence[Plan], variants: list[str]) -> list[str]:
    """`variants` are those of `free_variants` under which there is no proof."""
    found = []
    if absent := presumed_absent(plans):
        found.append(f"tests with an event in {', '.join(absent)}")
    checks = (check for plan in plans for check in plan.checks)
    if any(x.role is Role.ASSERTION and not x.query.trivial for x in checks):
        found.append("tests that fail an assertion")
    nodes = (node for model in models for node in read_whole(model)[0])
    if any(isinstance(x, syntax.Var) and x.name in speculation.SIGNS for x in nodes):
        variants = [*variants, speculation.VARIANT]
    if variants:
        found.append(
            f"tests that set a variant of their own ({', '.join(dict.fromkeys(variants))})"
        )
    return found
