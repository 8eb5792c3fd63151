"""The one evaluator of terms. Its notes are words for candidates, or literals for SAT."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

import numpy as np

from relmodel.algebra import terms
from relmodel.algebra.plan import Query
from relmodel.algebra.terms import Kind, Op, Term
from relmodel.base.limits import budget
from relmodel.base.memos import memo
from relmodel.query import relation as ops
from relmodel.query.narrowing import BatchNarrowing, Narrowing
from relmodel.query.relation import NO_EDGES, Array, Notes, Relation, edge_keys
from relmodel.query.table import EventTable
from relmodel.query.words import Words, is_dense

#: From this many pairs of events, a join's rows cost more than asking for it twice does.
_LARGE_BATCH = 20_000

#: Is entered around the work on each term, and on each phase of a search, to time it.
Watch = Callable[[Hashable], AbstractContextManager[None]]


class Inputs(Protocol):
    """What differs between candidates."""

    def chosen(self, term: Term) -> Relation:
        """Return rf, FW or a CHOICE."""

    def option(self, select: Term, index: int) -> Relation:
        """Return where a SELECT takes an option, with a skeleton's number for each key."""

    def same_value(self, among: Relation) -> Relation:
        """Return the edges of a relation, noted with where their ends have the same value."""


class Evaluator:
    """Evaluates simplified terms, each once. On its own, it knows static terms only."""

    def __init__(
        self, table: EventTable, algebra: Notes | None = None, watch: Watch | None = None
    ) -> None:
        self.table, self.watch = table, watch
        #: What the values so far take.
        self.bytes = 0
        self.algebra: Notes = algebra or Words(1)
        self._known: dict[Term, Relation] = {}
        #: Values that last only while the variables of a recursion keep theirs.
        self._open: dict[Term, Relation] = {}
        self._variables: dict[int, list[Relation]] = {}
        self._solutions: dict[Term, list[Relation]] = {}
        self.narrowing = Narrowing(self)

    def value(self, term: Term) -> Relation:
        found = (self._open if term.free else self._known).get(term)
        if found is None:
            if self.watch:
                with self.watch(term):
                    found = self.compute(term)
            else:
                found = self.compute(term)
            (self._open if term.free else self._known)[term] = found
            if len(found) and not term.free:
                self.pay_for(found)
        return found

    def value_in(self, skeleton: int, term: Term) -> Relation:
        """Return a static term's edges in one skeleton, by that skeleton's own event numbers."""
        return Relation(self.table.split(self.value(term))[skeleton])

    def knows(self, term: Term) -> bool:
        return term in self._known

    def pay_for(self, edges: Relation) -> None:
        # An edge's ends are kept beside its key once they have been asked for.
        self.bytes += 3 * edges.keys.nbytes + (0 if edges.notes is None else edges.notes.nbytes)
        allowance = budget()
        allowance.check()
        allowance.afford(self.bytes, "the model's relations")

    def compute(self, term: Term) -> Relation:
        table, args = self.table, term.args
        match term.op:
            case Op.EMPTY:
                return NO_EDGES
            case Op.UNIVERSE | Op.BASE if term.kind is Kind.SET:
                events = table.everything if term.op is Op.UNIVERSE else table.members(term.data)
                return Relation(edge_keys(events, events))
            case Op.BASE if not table.is_decided(term.data):
                return table.listed(term.data)
            case Op.UNIVERSE | Op.BASE:
                return table.pairs(self.decided(term), table.everything, table.everything)
            case Op.CONSTANT:
                local = np.array(sorted(a << 32 | b for a, b in term.data))
                starts = np.array(table.starts)
                return Relation((edge_keys(starts, starts)[:, None] + local).ravel())
            case Op.IDENTITY:
                return self.value(args[0])
            case Op.PRODUCT:
                return self._restrict(terms.universe(Kind.RELATION), *args)
            case Op.RESTRICT:
                return self._restrict(*args)
            case Op.UNION:
                return ops.union([self.value(arg) for arg in args], self.algebra)
            case Op.INTERSECTION:
                return self._intersection(term)
            case Op.DIFFERENCE:
                return self.without(self.value(args[0]), args[1])
            case Op.SEQUENCE:
                return self._sequence(args)
            case Op.VARIABLE:
                return self._variables[term.data[0]][int(term.data[1])]
            case Op.COMPONENT:
                return self._solve(args[0])[int(term.data)]
        operand = self.value(args[0])
        if not len(operand):
            return NO_EDGES
        if term.op is Op.INVERSE:
            return ops.inverse(operand)
        if term.op is Op.CLOSURE:
            return self.algebra.closure(operand)
        ends = {Op.DOMAIN: operand.src, Op.RANGE: operand.dst}[term.op]
        return ops.project(ends, operand, self.algebra)

    def decided(self, term: Term) -> list[str]:
        """Return the names that a term is the intersection of, if columns decide them all."""
        if term.kind is Kind.SET:
            return []
        if term.op is Op.UNIVERSE:
            return ["skeleton"]
        parts = term.args if term.op is Op.INTERSECTION else (term,)
        if all(part.op is Op.BASE and self.table.is_decided(part.data) for part in parts):
            return [part.data for part in parts]
        return []

    def _restrict(self, term: Term, sources: Term, targets: Term) -> Relation:
        ends = self._all_or_nothing((sources, targets))
        if ends is None:
            return NO_EDGES
        before, after = ends
        if (names := self.decided(term)) and not self._is_listed_whole(term, names):
            edges = self.table.pairs(names, before.src, after.src)
        else:
            edges = self._between(term, before.src, after.src)
        return self._confined(edges, before, after)

    def _is_listed_whole(self, term: Term, names: Sequence[str]) -> bool:
        """Picking among the edges of a short po is quicker than a join for each restriction."""
        is_short = not self.narrowing.has_long_skeleton and self.table.is_confined(names)
        return is_short or term in self._known

    def _confined(self, edges: Relation, before: Relation, after: Relation) -> Relation:
        """Keep the edges from the members of one set to those of another."""
        edges = self.table.cut(edges, before.src, after.src)
        if before.notes is not None:
            edges = ops.keep(edges, edge_keys(edges.src, edges.src), before, self.algebra)
        if after.notes is not None:
            edges = ops.keep(edges, edge_keys(edges.dst, edges.dst), after, self.algebra)
        return edges

    def _all_or_nothing(self, operands: Sequence[Term]) -> list[Relation] | None:
        """Evaluate operands cheapest first, and stop at an empty one. The likes of po never are."""
        values = {}
        for operand in self.in_order(operands):
            values[operand] = self.value(operand)
            if not len(values[operand]):
                return None
        return [values[operand] for operand in operands]

    def _intersection(self, term: Term) -> Relation:
        if names := self.decided(term):
            return self.table.pairs(names, self.table.everything, self.table.everything)
        first, *others = self.in_order(term.args)
        return self.within(self.value(first), others)

    def in_order(self, operands: Sequence[Term]) -> list[Term]:
        """Sort operands so that the first is the cheapest to list."""
        return sorted(operands, key=lambda x: (self._is_test(x), _expense(x)))

    def within(self, edges: Relation, others: Sequence[Term]) -> Relation:
        for other in sorted(others, key=_expense):
            if len(edges):
                edges = self._filter(edges, other)
        return edges

    def _is_test(self, term: Term) -> bool:
        """Whether a term is quicker to test edges against than to list."""
        return term is terms.SAME_VALUE or bool(self.decided(term))

    def _filter(self, edges: Relation, term: Term) -> Relation:
        if names := self.decided(term):
            return edges.where(self.table.holds(names, edges))
        return ops.keep(edges, edges.keys, self.among(edges, term), self.algebra)

    def without(self, edges: Relation, term: Term) -> Relation:
        if not len(edges):
            return edges
        if names := self.decided(term):
            return edges.where(~self.table.holds(names, edges))
        return ops.difference(edges, self.among(edges, term), self.algebra)

    def among(self, edges: Relation, term: Term) -> Relation:
        """Return a relation that agrees with the term on these edges."""
        if term.op is Op.PRODUCT and not self.knows(term):
            return self._confined(Relation(edges.keys), *map(self.value, term.args))
        found = self.narrowing.among(term, edges) if self.narrowing.applies(term) else None
        return self.value(term) if found is None else found

    def _between(self, term: Term, sources: Array, targets: Array) -> Relation:
        """Return some edges of a term, with all those from the sources to the targets."""
        if self.narrowing.applies(term) and self.narrowing.are_few(min(len(sources), len(targets))):
            return self._select(self.narrowing.between(term, sources, targets))
        return self.value(term)

    def _select(self, static: Relation) -> Relation:
        """Keep the edges of the skeletons that are being evaluated."""
        return static

    def _factors(self, factors: Sequence[Term]) -> list[Relation] | None:
        """Evaluate the factors of a sequence, the long ones only where their neighbours reach."""
        short = [x for x in factors if not self.narrowing.is_long(x)]
        values = self._all_or_nothing(short)
        if values is None or len(short) == len(factors):
            return values
        everything = self.table.everything
        chain = {i: self.value(x) for i, x in enumerate(factors) if x in short}
        for i, factor in enumerate(factors):
            if i not in chain:
                sources = self.table.occurring(chain[i - 1].dst) if i - 1 in chain else everything
                targets = self.table.occurring(chain[i + 1].src) if i + 1 in chain else everything
                chain[i] = self._between(factor, sources, targets)
                if not len(chain[i]):
                    return None
        return [chain[i] for i in range(len(factors))]

    def _sequence(self, factors: Sequence[Term]) -> Relation:
        chain = self._factors(factors)
        while chain and len(chain) > 1:
            # Composition is associative, so the smallest join can go first.
            sizes = list(map(ops.join_size, chain, chain[1:])) if len(chain) > 2 else [0]
            i = sizes.index(min(sizes))
            chain[i : i + 2] = [self.compose(chain[i], chain[i + 1])]
            if not len(chain[i]):
                return NO_EDGES
        return chain[0] if chain else NO_EDGES

    def compose(self, left: Relation, right: Relation) -> Relation:
        return ops.compose(left, right, self.algebra)

    def _solve(self, recursion: Term) -> list[Relation]:
        if recursion in self._solutions:
            return self._solutions[recursion]
        outer, outer_values = self._variables, self._open
        users = _users(recursion)
        latest: list[Relation | None] = [None] * len(users)
        kept: dict[Term, Relation] = {}

        def step(index: int, values: list[Relation]) -> Relation:
            # What uses no variable that has changed keeps its value.
            for value, before, stale in zip(values, latest, users, strict=True):
                for term in stale & kept.keys() if value is not before else ():
                    del kept[term]
            latest[:] = values
            self._variables, self._open = outer | {recursion.data: values}, kept
            return self.value(recursion.args[index])

        monotone = terms.is_monotone(recursion)
        try:
            solution = self.algebra.fixpoint(len(recursion.args), step, monotone, self.table.owners)
        finally:
            self._variables, self._open = outer, outer_values
        if not recursion.free:
            self._solutions[recursion] = solution
        return solution

    def _graph(self, term: Term) -> Relation:
        """Return edges with the same cycles. Most of a long po is dropped before it gets notes."""
        if term.op is Op.UNION and not term.static and term.args[0].static:
            if self.narrowing.has_long_skeleton or is_dense(self.value(term.args[0])):
                static = self._select(self.narrowing.generators(term.args[0]))
                return ops.union([static, *map(self.value, term.args[1:])], self.algebra)
        return self.value(term)

    def violations(self, query: Query) -> Relation:
        """Return edges that hold just where a term is not empty, or not acyclic."""
        edges = self._graph(query.term) if query.acyclic else self.value(query.term)
        return self.algebra.on_cycles(edges) if query.acyclic and len(edges) else edges

    def answer(self, query: Query, skeletons: Array) -> Array:
        """Return a note for each of these skeletons, which says where the query is true."""
        algebra, edges = self.algebra, self.violations(query)
        rows = np.arange(len(edges))
        found = ops.group(self.table.owners[edges.src], algebra, (edges.notes, rows))
        failed = algebra.negate(algebra.true(len(skeletons)))
        failed[skeletons.searchsorted(found.keys)] = ops.notes_of(found, algebra)
        return failed if query.negated else algebra.negate(failed)


@memo(256)
def _users(recursion: Term) -> list[set[Term]]:
    """Return, for each variable of a recursion, the terms inside it that depend on it."""
    depth = recursion.data
    users: list[set[Term]] = [set() for _ in recursion.args]
    inside = terms.walk(recursion.args, lambda term: depth in term.free)
    # A term is made after its operands.
    for term in sorted(inside, key=lambda term: term.serial):
        for position, found in enumerate(users):
            is_variable = term.op is Op.VARIABLE and term.data == (depth, position)
            if is_variable or not found.isdisjoint(term.args):
                found.add(term)
    return users


def _expense(term: Term) -> tuple[bool, int]:
    return not term.static, term.height


class CandidateEvaluator(Evaluator):
    """Evaluates terms on candidates of some skeletons, leaving static ones to `statics`."""

    def __init__(
        self, statics: Evaluator, skeletons: Array, algebra: Notes, inputs: Inputs
    ) -> None:
        super().__init__(statics.table, algebra, statics.watch)
        self._statics, self._inputs = statics, inputs
        bounds = np.array([*self.table.starts, len(self.table.everything)])
        self._starts, self._ends = bounds[skeletons], bounds[skeletons + 1]
        sizes = self._ends - self._starts
        self.narrowing = statics.narrowing
        if sizes @ sizes >= _LARGE_BATCH and not self.narrowing.has_long_skeleton:
            self.narrowing = BatchNarrowing(self, int(sizes.sum()))

    def _select(self, static: Relation) -> Relation:
        if len(self._starts) == len(self.table.starts) or not len(static):
            return static
        return ops.leaving(static, self._starts, self._ends)

    def compute(self, term: Term) -> Relation:
        if term.static:
            return self._select(self._statics.value(term))
        if term is terms.SAME_VALUE:
            return self._inputs.same_value(self.value(terms.universe(Kind.RELATION)))
        if term.op in (Op.INPUT, Op.CHOICE):
            return self._inputs.chosen(term)
        if term.op is Op.SELECT:
            owners, parts = self.table.owners, []
            for i, option in enumerate(map(self.value, term.args)):
                taken = self._inputs.option(term, i)
                parts.append(ops.keep(option, owners[option.src], taken, self.algebra))
            return ops.union(parts, self.algebra)
        return super().compute(term)

    def among(self, edges: Relation, term: Term) -> Relation:
        if term is terms.SAME_VALUE:
            return self._inputs.same_value(edges)
        if term.static and term.op is not Op.PRODUCT:
            return self._statics.value(term)
        return super().among(edges, term)
