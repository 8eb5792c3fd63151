"""Proofs about unfolded models, whose choices have to be matched."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice, product
from math import prod
from typing import NamedTuple

from relmodel.algebra import terms
from relmodel.algebra.plan import Check, Plan, Predicate, Role
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import ID, Choice, Op, Shape, Term
from relmodel.tools.proofs import laws
from relmodel.tools.proofs.congruence import Congruence
from relmodel.tools.proofs.inclusion import Prover
from relmodel.tools.proofs.normal import converse, normal, then
from relmodel.tools.proofs.statements import Statement, contradict, statement
from relmodel.tools.synthesis.judge import flag_of, lacking

#: For each CHOICE the term that stands for it, and for the `Choice` of each SELECT an option.
_Picks = Mapping[Term | Choice, Term | int]
#: Gives the prover for some laws. It remembers what it has proved.
Provers = Callable[[laws.Laws], Prover]
#: Each way to make a model's choices needs a proof of its own, so only this many are tried.
_MOST_PICKS = 64


class Implication(NamedTuple):
    """A proof that one model allows every outcome that another does."""

    #: The flags that the other raises, and that this one is not proved to raise there too.
    flags: frozenset[str]


def _picked(term: Term, picks: _Picks) -> Term:
    def replacement(part: Term) -> Term | None:
        if part.op is Op.SELECT and isinstance(option := picks.get(part.data), int):
            return _picked(part.args[option], picks)
        return _chosen(simplify(part), picks) if part.op is Op.CHOICE else None

    return terms.substitute(term, replacement)


def _chosen(choice: Term, picks: _Picks) -> Term:
    pick = picks.get(choice)
    return pick if isinstance(pick, Term) else choice


def _stated(check: Check, picks: _Picks) -> Statement:
    return statement(check.predicate, _picked(check.term, picks), check.negated)


def _axioms(plan: Plan, picks: _Picks) -> list[Statement]:
    """Return what an allowed execution meets, beyond the shapes of its choices."""
    found = [_stated(x, picks) for x in plan.checks if x.role is Role.AXIOM]
    choices = (x for x in plan.choices if x.op is Op.CHOICE)
    return found + [statement(Predicate.EMPTY, lacking(x, _chosen(x, picks))) for x in choices]


def _flags(plan: Plan, picks: _Picks) -> dict[str, list[Statement]]:
    """Return, for each flag, the statements any of which raises it."""
    flags: dict[str, list[Statement]] = {}
    for check in plan.checks:
        if name := flag_of(check):
            stated = _stated(check, picks)
            raising = stated if check.role is Role.FLAG else stated.negation()
            flags.setdefault(name, []).append(raising)
    return flags


class Executions:
    """The executions that a model allows, on the tests for which some laws hold."""

    def __init__(self, plan: Plan, known: laws.Laws, provers: Provers) -> None:
        self._plan, self._static = plan, provers(known)
        self._empty, self._transitive = list(known.empty), list(known.transitive)
        self._orders = [laws.PO]
        for choice in (x for x in plan.choices if x.op is Op.CHOICE):
            self._describe(choice)
        self._prover = provers(laws.Laws(tuple(self._empty), tuple(self._transitive)))

    def _is_inside(self, part: Term, whole: Term) -> bool:
        return self._static.attempt(lambda: self._static.includes(part, whole))

    def _describe(self, choice: Term) -> None:
        pairs, shape = normal(choice.args[0]), choice.data.shape
        self._empty += [terms.difference(choice, pairs), lacking(choice, choice)]
        if shape is Shape.SUBSET:
            return
        self._orders.append(choice)
        self._empty.append(terms.intersection(choice, converse(choice)))
        is_total = shape is Shape.ORDER and self._is_inside(converse(pairs), pairs)
        if is_total:
            self._empty.append(terms.difference(pairs, terms.union(choice, converse(choice), ID)))
        if shape is Shape.PARTIAL_ORDER or (
            is_total and self._is_inside(then(pairs, pairs), pairs)
        ):
            self._transitive.append(choice)

    def _cases(self) -> Iterator[tuple[_Picks, list[Statement]]]:
        """Yield what is known under each way to take the options of the model's SELECTs."""
        selects = {x.data: range(len(x.args)) for x in self._plan.choices if x.op is Op.SELECT}
        # Too many are left as they are. Each is then some relation, of which nothing is known.
        selects = selects if prod(map(len, selects.values())) <= _MOST_PICKS else {}
        orders = (x for order in self._orders for x in (order, converse(order)))
        acyclic = [statement(Predicate.ACYCLIC, order) for order in orders]
        for options in product(*selects.values()):
            picks: _Picks = dict(zip(selects, options, strict=True))
            yield picks, [*_axioms(self._plan, picks), *acyclic]

    def have_inside(self, part: Term, whole: Term) -> bool:
        """Whether one of the model's terms lies inside another in every execution."""
        for picks, given in self._cases():
            inner, outer = _picked(part, picks), _picked(whole, picks)
            excess = statement(Predicate.EMPTY, terms.difference(inner, outer), negated=True)
            if not Congruence(self._prover).includes(inner, outer):
                if not contradict(self._prover, [*given, excess]):
                    return False
        return True

    def allowed_by(self, other: Plan) -> Implication | None:
        """Prove that, for each execution, another model has choices under which it allows it."""
        flags: set[str] = set()
        for ours, given in self._cases():
            for theirs in self._counterparts(other, ours):
                goals = _axioms(other, theirs)
                if all(contradict(self._prover, [*given, x.negation()]) for x in goals):
                    break
            else:
                return None
            their_flags = _flags(other, theirs)
            for name, causes in _flags(self._plan, ours).items():
                quiet = [x.negation() for x in their_flags.get(name, ())]
                if not all(contradict(self._prover, [*given, *quiet, x]) for x in causes):
                    flags.add(name)
        return Implication(frozenset(flags))

    def _counterparts(self, other: Plan, ours: _Picks) -> Iterator[_Picks]:
        """Yield ways to make another model's choices out of this one's, the likeliest first."""
        options: dict[Term | Choice, Sequence[Term | int]] = {}
        for choice in other.choices:
            if choice.op is Op.SELECT:
                taken = ours.get(choice.data)
                options[choice.data] = sorted(range(len(choice.args)), key=lambda x: x != taken)
            else:
                options[choice] = sorted(self._alike(choice), key=lambda x: x.data != choice.data)
        for picks in islice(product(*options.values()), _MOST_PICKS):
            yield dict(zip(options, picks, strict=True))

    def _alike(self, theirs: Term) -> list[Term]:
        """Return the model's choices that range over the same things as another's."""

        def is_equal(pairs: Term) -> bool:
            first, second = normal(pairs), normal(theirs.args[0])
            return self._is_inside(first, second) and self._is_inside(second, first)

        shape = theirs.kind, theirs.data.shape
        ours = [x for x in self._plan.choices if (x.kind, x.data.shape) == shape]
        same = [x for x in ours if x.args[0] is theirs.args[0]]
        return same or [x for x in ours if is_equal(x.args[0])]
