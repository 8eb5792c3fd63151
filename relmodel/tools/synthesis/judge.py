"""A model's verdict on an unknown program, for one way of making the model's choices.

A choice is its pairs cut down by a pick, which is a relation on all events and so means something
in every program. That lets the pick which refutes one test refute others too.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import permutations, product

from relmodel.algebra import terms
from relmodel.algebra.plan import UNDEFINED_FLAG, Check, Plan, Query, Role
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import Kind, Op, Shape, Term
from relmodel.base.errors import UnsupportedError
from relmodel.query.relation import Relation
from relmodel.sat.circuit import FALSE, TRUE, Clause
from relmodel.sat.domains import domain, one_of
from relmodel.tools.synthesis.formula import Answer, Edges, Gates
from relmodel.tools.synthesis.programs import Programs
from relmodel.tools.synthesis.registers import Registers

#: For each of a plan's choices, a literal for each pair of events, or (i, i) for option i.
Picks = Mapping[Term, Edges]


class Judge:
    """Models that are given the same picks share their gates."""

    def __init__(self, programs: Programs, gates: Gates, plan: Plan, detailed: bool) -> None:
        """A `detailed` model sees register events."""
        self._programs, self._gates, self._symbols = programs, gates, programs.symbols
        self._plan = plan
        self._meaning = Registers(programs, gates).meaning if detailed else programs.meaning
        self._leaf = self._symbols.leaf

    def free_picks(self) -> tuple[Picks, list[Clause]]:
        """Return picks that may be anything, and the clauses that keep each to its shape."""
        picks, events = {}, self._programs.events
        clauses: list[Clause] = []
        for choice in self._plan.choices:
            if choice.op is Op.SELECT:
                values = one_of(len(choice.args))
            elif choice.kind is Kind.SET:
                values = domain(Shape.SUBSET, tuple((i, i) for i in events))
            elif choice.data.shape is Shape.SUBSET:
                values = domain(Shape.SUBSET, tuple(product(events, events)))
            else:
                values = domain(choice.data.shape, tuple(permutations(events, 2)))
            literals, shaping = values.encode(self._gates)
            picks[choice] = dict(zip(values.edges, literals, strict=True))
            clauses += shaping
        return picks, clauses

    def allows(self, picks: Picks) -> Answer:
        """Return whether the picks make choices under which the axioms hold."""
        plan = self._plan
        self._refuse_what_picks_miss(picks)
        strays = (self._rewrite(x, picks) for choice in plan.choices for x in _strays(choice))
        axioms = (x for x in plan.checks if x.role is Role.AXIOM)
        queries = [
            *(Query(simplify(term), acyclic=False, negated=False) for term in strays),
            *(self._rewritten(check, picks).query for check in axioms),
        ]
        return self._symbols.all_hold(queries)

    def raises(self, flags: Collection[str], picks: Picks) -> Answer:
        """Return whether any of some flags is raised."""
        checks = (x for x in self._plan.checks if flag_of(x) in flags)
        lowered = (self._rewritten(check, picks).striking.negation() for check in checks)
        return self._symbols.all_hold(lowered).negation()

    def _refuse_what_picks_miss(self, picks: Picks) -> None:
        def value(term: Term) -> Relation:
            return self._symbols.value(simplify(self._rewrite(term, picks)))

        if any(len(value(presumed)) for presumed in self._plan.facts):
            raise UnsupportedError("the search cannot take a model that takes sets of events apart")
        for pairs in (value(x.args[0]) for x in self._plan.choices if x.op is Op.CHOICE):
            if not {*pairs.src.tolist(), *pairs.dst.tolist()}.issubset(self._programs.events):
                raise UnsupportedError("the search cannot take a choice among register events")

    def _rewritten(self, check: Check, picks: Picks) -> Check:
        return replace(check, term=self._rewrite(check.term, picks))

    def _rewrite(self, term: Term, picks: Picks) -> Term:
        def replacement(part: Term) -> Term | None:
            if part.op is Op.CHOICE:
                # A choice is not in the plan if simplification shows that nothing depends on it.
                pick = self._leaf(part.kind, picks.get(simplify(part), {}))
                return terms.intersection(self._rewrite(part.args[0], picks), pick)
            if part.op is Op.SELECT:
                taken = next(x for choice, x in picks.items() if choice.data == part.data)
                options = (self._rewrite(option, picks) for option in part.args)
                return terms.union(*(self._if(taken[i, i], x) for i, x in enumerate(options)))
            return self._meaning(part)

        return terms.substitute(term, replacement)

    def _if(self, literal: int, term: Term) -> Term:
        everything = range(len(self._symbols.table.owners))
        events = self._leaf(Kind.SET, {(i, i): literal for i in everything})
        if term.kind is Kind.SET:
            return terms.intersection(events, term)
        return terms.sequence(terms.identity(events), term)


def flag_of(check: Check) -> str | None:
    """Return the name of the flag that a check raises, if it is of that kind."""
    return {Role.FLAG: check.label, Role.UNDEFINED: UNDEFINED_FLAG}.get(check.role)


def lacking(choice: Term, value: Term) -> Term:
    """Return what a choice is forced to have, and a value for it lacks."""
    missing = terms.difference(choice.args[1], value)
    return missing if choice.data.shape is Shape.SUBSET else terms.difference(missing, terms.ID)


def _strays(choice: Term) -> Iterator[Term]:
    """Yield terms that are empty when a choice is one of the values that it ranges over."""
    if choice.op is Op.CHOICE:
        yield lacking(choice, choice)
        if choice.data.shape is Shape.PARTIAL_ORDER:
            yield terms.difference(terms.sequence(choice, choice), choice)


def settled(picks: Picks, solution: set[int]) -> Picks:
    """Return the picks of a solution as constants."""
    return {
        choice: {pair: TRUE if x in solution else FALSE for pair, x in pick.items()}
        for choice, pick in picks.items()
    }


def counterparts(ours: Iterable[Term], theirs: Iterable[Term]) -> dict[Term, Term]:
    """Pair off the choices of two models that can share a pick, the most alike first."""
    pairs: dict[Term, Term] = {}
    for a, b in sorted(product(ours, theirs), key=lambda x: _unlikeness(*x)):
        alike = (a.kind, a.data.shape, len(a.args)) == (b.kind, b.data.shape, len(b.args))
        if alike and a not in pairs and b not in pairs.values():
            pairs[a] = b
    return pairs


def _unlikeness(a: Term, b: Term) -> tuple[bool, bool]:
    return a is not b, a.args[0] is not b.args[0]
