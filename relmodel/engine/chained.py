"""Evaluating terms to gates for a solver, with as few as `sat.chains` allows."""

from __future__ import annotations

from functools import cache, cached_property

from relmodel.algebra.plan import Query
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import EVENTS, Op, Term
from relmodel.base.memos import memo
from relmodel.query.evaluator import CandidateEvaluator
from relmodel.query.relation import Relation, join_size
from relmodel.sat.chains import Closure, Paths, composed
from relmodel.sat.circuit import Circuit

#: A join of fewer rows than this has too few to save.
_FEW_ROWS = 2000
#: A set is small if there are this many events for each of its own.
_FEW_EVENTS = 3


@memo(1024)
def forbids_closures(query: Query) -> bool:
    """Whether a query stays true if its closures lose edges."""

    @cache
    def visit(part: Term, is_forbidden: bool) -> bool:
        if part.static:
            return True
        if part.op is Op.RECURSION or (part.op is Op.CLOSURE and not is_forbidden):
            return False
        negates = part.op is Op.DIFFERENCE
        return all(visit(x, is_forbidden != (negates and i == 1)) for i, x in enumerate(part.args))

    return not (query.acyclic and query.negated) and visit(query.term, not query.negated)


def _restricted_inside(term: Term) -> Term:
    inner, sources, targets = term.args
    if inner.op is Op.UNION:
        return simplify(inner.with_args(term.with_args((x, sources, targets)) for x in inner.args))
    first, *middle, last = inner.args
    first, last = term.with_args((first, sources, EVENTS)), term.with_args((last, EVENTS, targets))
    return simplify(inner.with_args((first, *middle, last)))


class ChainedEvaluator(CandidateEvaluator):
    """Its closures are right only for a query that `forbids_closures`."""

    algebra: Circuit

    @cached_property
    def closures(self) -> list[Closure]:
        """Those that have been evaluated so far."""
        return []

    def compose(self, left: Relation, right: Relation) -> Relation:
        is_long = join_size(left, right) > _FEW_ROWS
        found = composed(self.algebra, left, right) if is_long else None
        return super().compose(left, right) if found is None else found

    def compute(self, term: Term) -> Relation:
        if term.op is Op.CLOSURE and not term.static:
            return self._closure(term).edges
        if term.op is Op.RESTRICT and self._is_narrow(term):
            return self.value(_restricted_inside(term))
        return super().compute(term)

    def _closure(self, term: Term) -> Closure:
        (steps,) = term.args
        if paths := self._paths(steps):
            found = paths.closure()
        else:
            edges = super().compute(term)
            found = Closure(self.value(steps), edges, edges)
        # Nothing needs proving about a closure that has an order among its steps.
        if not any(x.op is Op.CHOICE for x in steps.args):
            self.closures.append(found)
        return found

    def _is_narrow(self, term: Term) -> bool:
        """Whether a restriction would throw away most of a join."""
        inner, *ends = term.args
        if inner.static or inner in self._known or inner.op not in (Op.UNION, Op.SEQUENCE):
            return False
        return any(_FEW_EVENTS * len(self.value(x)) < self.table.largest for x in ends)

    def on_cycles(self, term: Term) -> Relation:
        if paths := self._paths(term):
            return paths.on_cycles()
        return self.algebra.on_cycles(edges) if len(edges := self.value(term)) else edges

    def _paths(self, term: Term) -> Paths | None:
        """Split a union into an order and the rest, if it has one."""
        arms = [self.value(arm) for arm in term.args] if term.op is Op.UNION else []
        for order in sorted(filter(len, arms), key=len, reverse=True):
            jumps = [x for x in arms if x is not order]
            if paths := Paths.of(self.algebra, order, jumps):
                return paths
        return None
