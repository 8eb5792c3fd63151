"""A relation as an automaton that reads paths. Its states are terms: what is left to be read.

Each transition is sound: an edge in its label, followed by one in its target, is in the relation.
Intersections, complements and recursion have more edges than their automata find.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from itertools import product
from math import prod

from relmodel.algebra import terms
from relmodel.algebra.terms import EVENTS, ID, Kind, Op, Term
from relmodel.tools.proofs import normal
from relmodel.tools.proofs.normal import both, either, memoised, star, test, then

#: A label, and the state that follows.
Transition = tuple[Term, Term]
#: The transitions of an intersection multiply. Past this many, it is read as a single edge.
_MOST_PAIRED = 64


@memoised
def accepting(term: Term) -> Term:
    """Return events that a relation relates to themselves, without any step."""
    match term.op:
        case Op.UNIVERSE:
            return EVENTS
        case Op.IDENTITY:
            return term.args[0]
        case Op.UNION:
            return either(map(accepting, term.args), Kind.SET)
        case Op.INTERSECTION | Op.SEQUENCE | Op.CLOSURE:
            return both(map(accepting, term.args))
    return terms.empty(Kind.SET)


def automaton(transitive: Iterable[Term]) -> Callable[[Term], list[Transition]]:
    """Return the function that gives the transitions of a state."""
    repeatable = {normal.ALL, *transitive}

    @cache
    def transitions(term: Term) -> list[Transition]:
        match term.op:
            case Op.EMPTY | Op.IDENTITY:
                return []
            case Op.UNION:
                return list(dict.fromkeys(x for arm in term.args for x in transitions(arm)))
            case Op.CLOSURE:
                return [(x, then(rest, star(term))) for x, rest in transitions(term.args[0])]
            case Op.SEQUENCE:
                first, others = term.args[0], then(*term.args[1:])
                found = [(label, then(rest, others)) for label, rest in transitions(first)]
                if (skipping := accepting(first)).op is not Op.EMPTY:
                    found += [(then(test(skipping), x), rest) for x, rest in transitions(others)]
                return found
            case Op.INTERSECTION:
                return [(term, ID), *_in_step([transitions(arg) for arg in term.args])]
        return [(term, ID), (term, term)] if term in repeatable else [(term, ID)]

    return transitions


def _in_step(operands: list[list[Transition]]) -> Iterable[Transition]:
    """A path that all the operands read is in their intersection."""
    if prod(map(len, operands)) <= _MOST_PAIRED:
        for picks in product(*operands):
            labels, rests = zip(*picks, strict=True)
            if ID not in rests or all(accepting(x).op is not Op.EMPTY for x in rests):
                yield both(labels, Kind.RELATION), both(rests, Kind.RELATION)
