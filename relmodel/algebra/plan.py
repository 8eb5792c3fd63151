"""A compiled model: its choices and its checks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from relmodel.algebra import terms
from relmodel.algebra.simplify import diagonal, generators, simplify
from relmodel.algebra.terms import Op, Term
from relmodel.base.errors import RelmodelError
from relmodel.base.source import Span

UNDEFINED_FLAG = "*undef*"

#: Pairs of event numbers. A set is given by its diagonal.
Pairs = frozenset[tuple[int, int]]
#: The values of static terms on one skeleton, for models that take sets apart.
Facts = Mapping[Term, Pairs]


class Predicate(Enum):
    ACYCLIC = "acyclic"
    IRREFLEXIVE = "irreflexive"
    EMPTY = "empty"


class Role(Enum):
    AXIOM = "axiom"  # failing rejects the candidate
    FLAG = "flag"  # holding raises a flag
    UNDEFINED = "undefined_unless"  # failing makes the verdict Undef
    ASSERTION = "assert"  # failing is an error


class Query(NamedTuple):
    """A question with one bit for an answer: is this simplified term acyclic, or empty?"""

    term: Term
    acyclic: bool
    negated: bool

    def negation(self) -> Query:
        return self._replace(negated=not self.negated)

    @property
    def trivial(self) -> bool:
        return self.term.op is Op.EMPTY and not self.negated


@dataclass(frozen=True)
class Check:
    """A check as the model states it: `term` keeps the model's names."""

    role: Role
    predicate: Predicate
    negated: bool
    term: Term
    name: str | None
    span: Span
    #: Whether it comes with a choice (co extends co0), and so was not written as a check.
    implied: bool = False

    @property
    def label(self) -> str:
        return self.name or f"{self.predicate.value}@{self.span.line}"

    @property
    def striking(self) -> Query:
        """The query that is true where a flag is raised, or where any other check fails."""
        return self.query if self.role is Role.FLAG else self.query.negation()

    @cached_property
    def query(self) -> Query:
        term = simplify(self.term)
        if self.predicate is Predicate.EMPTY:
            return Query(term, False, self.negated)
        if self.predicate is Predicate.ACYCLIC or term.op is Op.CLOSURE:
            return Query(generators(term), True, self.negated)
        return Query(diagonal(term), False, self.negated)


@dataclass(eq=False, repr=False)
class Plan:
    """A model, unfolded for the skeletons on which `facts` hold."""

    checks: list[Check] = field(default_factory=list)
    #: Simplified CHOICE and SELECT terms. Each multiplies the executions, used or not.
    choices: list[Term] = field(default_factory=list)
    facts: Facts = field(default_factory=dict)
    #: The definitions that the caller asked for by name.
    shown: dict[str, Term] = field(default_factory=dict)
    #: Why unfolding stopped. It counts only for skeletons on which the facts hold.
    error: RelmodelError | None = None
    #: The facts of which only the size mattered. The plan holds wherever they are no larger.
    counted: set[Term] = field(default_factory=set)

    @cached_property
    def static_assertions(self) -> list[Check]:
        asserted = (x for x in self.checks if x.role is Role.ASSERTION and not x.query.trivial)
        return [check for check in asserted if check.query.term.static]

    @cached_property
    def unasserted(self) -> Plan:
        """The plan for skeletons that meet the static assertions, which then hinder no pruning."""
        settled = set(self.static_assertions)
        return (
            replace(self, checks=[x for x in self.checks if x not in settled]) if settled else self
        )

    @cached_property
    def phases(self) -> list[tuple[list[Query], Check | None]]:
        """The axioms, cheapest first, in runs that each end at an assertion or at the end."""
        phases: list[tuple[list[Query], Check | None]] = []
        axioms: list[Query] = []
        for check in self.checks:
            if check.role is Role.AXIOM and not check.query.trivial:
                axioms.append(check.query)
            elif check.role is Role.ASSERTION and not check.query.trivial:
                phases.append((axioms, check))
                axioms = []
        phases.append((axioms, None))
        return [(sorted(dict.fromkeys(run), key=_cost), end) for run, end in phases]

    @property
    def axioms(self) -> list[Query]:
        return [query for queries, _ in self.phases for query in queries]

    @property
    def pruning(self) -> list[Query]:
        """The axioms that a candidate may be dropped by without hiding a failed assertion."""
        return self.phases[0][0]

    @cached_property
    def flags(self) -> list[tuple[str, Query]]:
        """Each flag's name, with the query that raises it."""
        flags = [(c.label, c.striking) for c in self.checks if c.role is Role.FLAG]
        flags += [(UNDEFINED_FLAG, c.striking) for c in self.checks if c.role is Role.UNDEFINED]
        return [(name, query) for name, query in flags if not query.negation().trivial]


def _cost(query: Query) -> int:
    return terms.cost(query.term) + 4 * query.acyclic
