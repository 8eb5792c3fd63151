"""Proofs that some checks imply another. All come down to a relation that has no loop."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from relmodel.algebra import terms
from relmodel.algebra.plan import Predicate
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import EVENTS, Kind, Op, Term
from relmodel.tools.proofs import normal
from relmodel.tools.proofs.automata import accepting
from relmodel.tools.proofs.congruence import Congruence
from relmodel.tools.proofs.inclusion import Prover
from relmodel.tools.proofs.logic import targets
from relmodel.tools.proofs.normal import converse, either, operands, plus, star, test, then
from relmodel.tools.proofs.paths import Reader

#: A loop is read from each state of an automaton at once, which costs the square of their number.
_MOST_ORIGINS = 40


class Statement(NamedTuple):
    """That a relation in normal form is empty, or else irreflexive; or the opposite."""

    term: Term
    is_emptiness: bool
    negated: bool
    #: The same relation, as the model writes it.
    written: Term

    def negation(self) -> Statement:
        return self._replace(negated=not self.negated)


def statement(predicate: Predicate, term: Term, negated: bool = False) -> Statement:
    term = terms.identity(term) if term.kind is Kind.SET else term
    term = terms.closure(term) if predicate is Predicate.ACYCLIC else term
    return Statement(normal.normal(simplify(term)), predicate is Predicate.EMPTY, negated, term)


def contradict(prover: Prover, statements: Sequence[Statement]) -> bool:
    """Whether no execution makes all the statements true."""
    given = [x for x in statements if not x.negated]
    return any(_follows(prover, given, x.negation()) for x in statements[::-1] if x.negated)


def _follows(prover: Prover, given: Sequence[Statement], goal: Statement) -> bool:
    alike = [x for x in given if x.is_emptiness == goal.is_emptiness]
    if any(x.term is goal.term for x in alike):
        return True
    # Other premises only enlarge the automaton, so each that may do is tried alone first.
    congruence = Congruence(prover)
    for other in sorted(alike, key=lambda x: abs(x.term.height - goal.term.height)):
        if congruence.includes(goal.written, other.written):
            return True
    premises = _Premises(prover, given)
    prove = premises.is_empty if goal.is_emptiness else premises.is_irreflexive
    return prover.attempt(partial(prove, goal.term))


def _loops(arm: Term) -> Iterator[Term]:
    """Yield relations that have a loop just if a relation has an edge."""
    sources, core, ending = normal.ends(arm)
    conjuncts = operands(Op.INTERSECTION, core)
    for forth in conjuncts:
        back = normal.both((x for x in conjuncts if x is not forth), Kind.RELATION)
        there, home = then(test(sources), forth), then(test(ending), converse(back))
        yield from (then(there, home), then(home, there))


def _rotations(arm: Term) -> Iterator[Term]:
    """Yield relations that have a loop just if a relation has one."""
    is_closure = arm.op is Op.CLOSURE
    factors = operands(Op.SEQUENCE, arm.args[0] if is_closure else arm)
    for i in range(len(factors)):
        turned = then(*factors[i:], *factors[:i])
        for term in (turned, converse(turned)):
            yield plus(term) if is_closure else term
            if not is_closure:
                # A loop ends in the set that it starts from.
                yield then(term, test(normal.ends(term)[0]))


class _Premises:
    def __init__(self, prover: Prover, given: Sequence[Statement]) -> None:
        self._prover = prover
        self._empty = either(x.term for x in given if x.is_emptiness)
        self._stated = [x.term for x in given if not x.is_emptiness]
        self._loopless = self._stated + [x for y in normal.spread(self._empty) for x in _loops(y)]

    def is_empty(self, term: Term) -> bool:
        includes = partial(self._prover.includes, whole=self._empty)
        return includes(term) or all(
            includes(arm) or any(map(self.is_irreflexive, _loops(arm)))
            for arm in normal.spread(term)
        )

    def is_irreflexive(self, term: Term) -> bool:
        includes = partial(self._prover.includes, whole=either(self._loopless))
        return all(
            any(map(includes, _rotations(arm)))
            or self._prover.includes(normal.meet(arm, terms.ID), self._empty)
            or any(self._from_anywhere(arm, whole) for whole in self._likely(arm))
            for arm in normal.arms(term)
        )

    def _likely(self, term: Term) -> Iterator[Term]:
        """Yield unions of premises that have a loop in each sample in which a relation has one."""
        loops = normal.meet(term, terms.ID)
        for whole in (*self._loopless, either(self._stated), either(self._loopless)):
            somewhere = then(normal.ALL, normal.both([whole, terms.ID], Kind.RELATION), normal.ALL)
            if not self._prover.refutes(loops, somewhere):
                yield whole

    def _from_anywhere(self, term: Term, whole: Term) -> bool:
        """Whether each loop of a relation is one of another, if read from some event on it."""
        prover = self._prover
        origins = [whole]
        for state in origins:
            origins += dict.fromkeys(x for _, x in prover.transitions(state) if x not in origins)
            if len(origins) > _MOST_ORIGINS:
                return False
        reader = Reader(
            cache(partial(_onward, prover.transitions, whole)), partial(_home, whole), prover.split
        )
        start = [_Turn(x, x, has_wrapped=False) for x in origins]
        # The event that a loop starts from is also the one that its last step leads to.
        steps = normal.arms(term.args[0]) if term.op is Op.CLOSURE else (term,)
        earlier = star(term) if term.op is Op.CLOSURE else terms.ID
        return all(reader.accepts(then(test(targets(x)), earlier, x), start) for x in steps)


class _Turn(NamedTuple):
    """An automaton starts in the middle, runs to its end, and starts again until it is back."""

    origin: Term
    state: Term
    has_wrapped: bool


def _onward(
    transitions: Callable[[Term], list[tuple[Term, Term]]], whole: Term, turn: _Turn
) -> list[tuple[Term, _Turn]]:
    found = [(label, turn._replace(state=x)) for label, x in transitions(turn.state)]
    if not turn.has_wrapped and (ending := accepting(turn.state)).op is not Op.EMPTY:
        for label, state in transitions(whole):
            found.append((then(test(ending), label), _Turn(turn.origin, state, has_wrapped=True)))
    return found


def _home(whole: Term, turn: _Turn) -> Term:
    if turn.has_wrapped:
        return EVENTS if turn.state is turn.origin else terms.empty(Kind.SET)
    return accepting(turn.state) if turn.origin is whole else terms.empty(Kind.SET)
