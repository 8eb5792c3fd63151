"""Unfolding a model with a mark on each term that a mutant replaces, or with one replaced."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from relmodel.algebra import terms
from relmodel.algebra.plan import Facts, Plan, Role
from relmodel.algebra.terms import Kind, Name, Op, Term
from relmodel.base.errors import RelmodelError, UnsupportedError
from relmodel.base.limits import deep_recursion
from relmodel.base.source import Span
from relmodel.cat import syntax
from relmodel.cat.unfold import Request, Unfolder
from relmodel.cat.values import UNLISTED, Environment, Lifted, Value, as_term
from relmodel.engine.model import Model
from relmodel.program.architecture import Architecture
from relmodel.tools.coverage.mutants import Mutant, changed_operands

#: A mark is a name, which says what the mutant puts in the term's place. No model can spell these.
NOTHING, EVERYTHING = "<nothing>", "<everything>"
#: A widened set of options soon has so many that listing them would never end.
_MOST_MEMBERS = 256


def mark_of(term: Term) -> Name | None:
    return term.data if term.op is Op.NAMED and term.data.text in (NOTHING, EVERYTHING) else None


@dataclass(eq=False)
class Marked:
    """A model's plan, whose checks have marks."""

    plan: Plan
    #: The terms that unfolding has looked into or built choices from. A mutant that changes one
    #: has other candidates, and so needs a plan of its own.
    consumed: list[Term] = field(default_factory=list)
    #: The operands that are neither sets of events nor relations, and so have no mutant after all.
    higher_order: set[Span] = field(default_factory=set)
    #: The arms `r ; r` that make a recursion a closure, which is far quicker to evaluate.
    closing: set[Span] = field(default_factory=set)


class Mutator:
    def __init__(self, model: Model, mutants: Collection[Mutant]) -> None:
        self.model, self._keys = model, frozenset(mutant.key for mutant in mutants)
        #: By architecture and variants.
        self._marked: dict[Hashable, list[Marked]] = defaultdict(list)
        #: By mutant, architecture and variants.
        self._plans: dict[Hashable, list[Plan]] = defaultdict(list)

    def marked(self, architecture: Architecture, variants: frozenset[str], facts: Facts) -> Marked:
        known = self._marked[architecture, variants]
        for marked in known:
            if _serves(marked.plan, facts):
                return marked
        marker = _Marker(self.model.request(architecture, variants, facts), self._keys)
        marker.unfold()
        known.append(marker.found)
        return marker.found

    def mutated(self, mutant: Mutant) -> Model:
        return replace(self.model, planner=partial(self._plan, mutant), label="mutant")

    def _plan(
        self, mutant: Mutant, architecture: Architecture, variants: frozenset[str], facts: Facts
    ) -> Plan:
        known = self._plans[mutant, architecture, variants]
        for plan in known:
            if _serves(plan, facts):
                return plan
        plan = _Replacer(self.model.request(architecture, variants, facts), {mutant.key}).unfold()
        # What the model asserts of itself need not hold of a mutant.
        plan.checks = [x for x in plan.checks if x.role is not Role.ASSERTION or x.implied]
        if plan.error:
            plan.error = UnsupportedError(f"the mutant cannot be unfolded: {plan.error.message}")
        known.append(plan)
        return plan


def _serves(plan: Plan, facts: Facts) -> bool:
    """Whether a plan holds wherever one that was unfolded with these facts would.

    Models that run together are given each other's facts, and most only count them or ignore them.
    """
    for term, pairs in plan.facts.items():
        given = facts.get(term, frozenset())
        is_bound = term in plan.counted and not plan.error
        if given != pairs and not (is_bound and len(given) <= len(pairs)):
            return False
    return True


class _Changer(Unfolder, ABC):
    """Puts `changed` terms in the place of the operands and checks that have these keys."""

    def __init__(self, request: Request, keys: Collection[Span]) -> None:
        super().__init__(request)
        self._keys = keys

    @abstractmethod
    def changed(self, term: Term, key: Span, text: str) -> Term: ...

    def unfold(self) -> Plan:
        try:
            with deep_recursion():
                self.run()
        except RelmodelError as error:
            self.plan.error = error
        return self.plan

    def operate(self, operator: str, values: Sequence[Value], spans: Sequence[Span]) -> Value:
        result = super().operate(operator, values, spans)
        chosen = [i for i in changed_operands(operator, len(values)) if spans[i] in self._keys]
        if not chosen or not isinstance(result, Term):
            return result
        kind = Kind.SET if operator in ("*", "[]") else result.kind
        text = NOTHING if operator in ("|", "\\") else EVERYTHING
        operands = list(values)
        for i in chosen:
            operands[i] = self.changed(as_term(values[i], kind), spans[i], text)
        return super().operate(operator, operands, spans)

    def execute(self, statement: syntax.Statement, env: Environment) -> Environment:
        checks, before = self.plan.checks, len(self.plan.checks)
        env = super().execute(statement, env)
        if isinstance(statement, syntax.Test) and statement.span in self._keys:
            for i, check in enumerate(checks[before:], before):
                # On nothing a plain check holds, and on everything a negated one does.
                text = NOTHING if check.negated == (check.role is Role.FLAG) else EVERYTHING
                checks[i] = replace(check, term=self.changed(check.term, statement.span, text))
        return env


class _Replacer(_Changer):
    """Unfolds one mutant as a model of its own."""

    def changed(self, term: Term, key: Span, text: str) -> Term:  # noqa: ARG002
        return terms.empty(term.kind) if text == NOTHING else terms.universe(term.kind)

    def evaluate(self, expr: syntax.Expr, env: Environment) -> Value:
        value = super().evaluate(expr, env)
        if isinstance(value, frozenset) and len(value) > _MOST_MEMBERS:
            raise UnsupportedError(f"it lists a set of more than {_MOST_MEMBERS} members")
        return value


class _Marker(_Changer):
    """Marks the places of all mutants, and notes which terms unfolding itself depends on."""

    def __init__(self, request: Request, keys: Collection[Span]) -> None:
        super().__init__(request, keys)
        self.found = Marked(self.plan)
        #: The expressions whose values are compared or taken apart.
        self._inspected: set[int] = set()

    def changed(self, term: Term, key: Span, text: str) -> Term:
        if term.op is Op.SEQUENCE and all(x.op is Op.VARIABLE for x in term.args):
            self.found.closing.add(key)
        if self._probing:
            # The function is being tried on made-up relations, to be replaced by what it means.
            self.found.consumed.append(terms.named(Name(NOTHING, key), terms.EVENTS))
        return terms.named(Name(text, key), term)

    def operate(self, operator: str, values: Sequence[Value], spans: Sequence[Span]) -> Value:
        result = super().operate(operator, values, spans)
        changed = changed_operands(operator, len(values))
        if operator in ("{}", "++") or (changed and not isinstance(result, Term)):
            self.found.consumed += _terms_in(tuple(values))
            self.found.higher_order.update(spans[i] for i in changed)
        elif operator == ";" and any(x.op is Op.ERROR for x in _terms_in(tuple(values))):
            # The error counts as soon as the other operands have edges.
            self.found.consumed += _terms_in(result)
        return result

    def evaluate(self, expr: syntax.Expr, env: Environment) -> Value:
        if isinstance(expr, syntax.MatchSet):
            self._inspected.add(id(expr.subject))
        elif isinstance(expr, syntax.Operation) and expr.operator in ("=", "<=", "in"):
            self._inspected.update(map(id, expr.args))
        value = super().evaluate(expr, env)
        if id(expr) in self._inspected or not isinstance(value, Term | tuple):
            self.found.consumed += _terms_in(value)
        return value

    def execute(self, statement: syntax.Statement, env: Environment) -> Environment:
        if isinstance(statement, syntax.Forall):
            self._inspected.add(id(statement.members))
        return super().execute(statement, env)


def _terms_in(value: Value) -> Iterator[Term]:
    """Yield the terms of a value, but for a set's members, which were seen as they were put in."""
    match value:
        case Term():
            yield value
        case tuple():
            yield from (term for part in value for term in _terms_in(part))
        case _ if isinstance(value, (Lifted, *UNLISTED)):
            yield from _terms_in(value.fields())
