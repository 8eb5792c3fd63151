"""Expressions in a model's scope, as terms on the candidates that were found without them."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from relmodel.algebra import terms
from relmodel.algebra.plan import Facts, Plan
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import Op, Term
from relmodel.base.source import Source
from relmodel.cat.unfold import unfold
from relmodel.engine.model import Model
from relmodel.engine.planning import planned
from relmodel.events.skeletons import Skeleton
from relmodel.program.architecture import Architecture
from relmodel.program.litmus import Test
from relmodel.tools.executions.pieces import Piece

_Listed = tuple[tuple[Term, frozenset[tuple[int, int]]], ...]


class Scope:
    """A model that is unfolded again, with the `show` and `drawn` of a `Request`."""

    def __init__(
        self, model: Model, show: Sequence[Source] = (), drawn: Mapping[str, bool] | None = None
    ) -> None:
        @cache
        def unfolded(architecture: Architecture, variants: frozenset[str], facts: _Listed) -> Plan:
            request = model.request(architecture, variants, dict(facts))
            return unfold(replace(request, show=show, drawn=drawn))

        def planner(architecture: Architecture, variants: frozenset[str], facts: Facts) -> Plan:
            return unfolded(architecture, variants, tuple(facts.items()))

        self._model = replace(model, planner=planner)

    def check(self, test: Test) -> None:
        """Raise an error that does not depend on the test's events, even if it has no candidate."""
        plan = self._model.plan(test.architecture, test.variants, {})
        if plan.error and not plan.facts:
            raise plan.error

    def terms(self, pieces: Sequence[Piece]) -> Iterator[tuple[Mapping[str, Term], list[Piece]]]:
        """Yield the values of the expressions, with pieces that have them and the same choices."""
        alike: dict[Hashable, dict[Skeleton, list[Piece]]] = {}
        for piece in pieces:
            test = piece.skeleton.test
            group = alike.setdefault((test.architecture, test.variants, *piece.plan.choices), {})
            group.setdefault(piece.skeleton, []).append(piece)
        for group in alike.values():
            for statics, numbers, (plan,) in planned(list(group), [self._model]):
                if plan.error:
                    raise plan.error
                skeletons = statics.table.skeletons
                yield plan.shown, [piece for x in numbers for piece in group[skeletons[x]]]


def is_decided(term: Term, plan: Plan) -> bool:
    """Whether a plan's candidates fix a term. A built-in choice is made only if a check uses it."""
    parts = terms.walk([simplify(term)])
    return all(part in plan.choices for part in parts if part.op is Op.CHOICE)
