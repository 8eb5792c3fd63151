"""Most of a refactored model is as it was. So go down two terms as they are written, side by side,
and prove something only of the smallest parts that differ.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import starmap

from relmodel.algebra import terms
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import Kind, Op, Term
from relmodel.tools.proofs.inclusion import Prover
from relmodel.tools.proofs.normal import normal, opaque, unfolded

_LEAVES = (Op.CHOICE, Op.SELECT)
#: After failing on so many parts of a term, the prover is not given larger ones, which are harder.
_MOST_FAILURES = 3
#: So many layers of shared definitions are opened in turn, each for one more proof. Then all are.
_MOST_GENERALISED = 3


def _unnamed(term: Term) -> Term:
    return _unnamed(term.args[0]) if term.op is Op.NAMED else term


def _value(term: Term) -> Term:
    return normal(simplify(term))


def _generalised(part: Term, whole: Term) -> Iterator[tuple[Term, Term]]:
    """Yield two terms with unknown relations for the definitions that both have, the largest
    first, and in the end as they are.
    """

    def definitions(term: Term) -> set[Term]:
        parts = terms.walk([term], lambda x: x.op not in _LEAVES)
        named = (x for x in parts if x.op is Op.NAMED and x.kind is Kind.RELATION and not x.free)
        return {value for value in map(_value, named) if value.args and value.op not in _LEAVES}

    shared, hidden = definitions(part) & definitions(whole), set[Term]()

    def replacement(term: Term) -> Term | None:
        if term.op is not Op.NAMED or term.free or (value := _value(term)) not in shared:
            return term if term.op in _LEAVES else None
        hidden.add(value)
        unknown = opaque(value.serial, Kind.RELATION)
        return terms.closure(unknown) if value.op is Op.CLOSURE else unknown

    for _ in range(_MOST_GENERALISED):
        yield (
            _value(terms.substitute(part, replacement)),
            _value(terms.substitute(whole, replacement)),
        )
        shared -= hidden
    yield _value(part), _value(whole)


class Congruence:
    def __init__(self, prover: Prover) -> None:
        self._prover, self._failures = prover, 0
        self.includes = cache(self._includes)

    def _includes(self, part: Term, whole: Term) -> bool:
        part, whole = _unnamed(part), _unnamed(whole)
        inner, outer = _value(part), _value(whole)
        if inner is outer:
            return True
        if part.kind is not whole.kind or self._prover.refutes(inner, outer):
            return False
        if self._by_operands(part, whole):
            return True
        if self._failures >= _MOST_FAILURES:
            return False
        claims = dict.fromkeys(_generalised(part, whole))
        is_proved = self._prover.attempt(lambda: any(starmap(self._prover.includes, claims)))
        if not is_proved:
            self._failures += 1
        return is_proved

    def _by_operands(self, part: Term, whole: Term) -> bool:
        shapes = [(x.op, x.data, len(x.args)) for x in (part, whole)]
        if shapes[0] != shapes[1] or not part.args or part.op in _LEAVES:
            return False
        if part.op is Op.COMPONENT:
            return self._by_bodies(part.args[0], whole.args[0])
        pairs = list(zip(part.args, whole.args, strict=True))
        if part.op is Op.DIFFERENCE:
            pairs[1] = pairs[1][::-1]
        return all(self.includes(*pair) for pair in pairs)

    def _by_bodies(self, ours: Term, theirs: Term) -> bool:
        """Compare two recursions for any values of their variables."""
        if [x.kind for x in ours.args] != [x.kind for x in theirs.args]:
            return False
        values = [opaque((ours.serial, i), body.kind) for i, body in enumerate(ours.args)]
        pairs = list(zip(unfolded(ours, values), unfolded(theirs, values), strict=True))
        if not (terms.is_monotone(ours) and terms.is_monotone(theirs)):
            pairs += [pair[::-1] for pair in pairs]
        return all(self.includes(*pair) for pair in pairs)
