"""Which checks each mutant could change, judged only by what is empty. It may err towards yes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import and_, or_
from typing import NamedTuple

import numpy as np

from relmodel.algebra import terms
from relmodel.algebra.bounds import upper_bound
from relmodel.algebra.plan import Check, Role
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import Kind, Op, Term
from relmodel.base.memos import memo
from relmodel.query.base import BASE_RELATIONS
from relmodel.query.relation import Array
from relmodel.tools.coverage.marking import NOTHING, Marked, mark_of
from relmodel.tools.coverage.mutants import Mutant

#: For a term, in which cases it is known to be empty, and in which to have every event.
Extremes = Callable[[Term], tuple[Array, Array] | None]
_NONE, _ALL = np.zeros((1, 1), np.uint8), np.full((1, 1), 0xFF, np.uint8)
#: These are empty if any operand is.
_STRICT = (Op.INTERSECTION, Op.SEQUENCE, Op.PRODUCT, Op.RESTRICT)
_OPAQUE = (Op.CHOICE, Op.SELECT)
#: Room for all the terms of a few unfoldings of a large model, such as Arm's.
TERMS_REMEMBERED = 1 << 14


class _Effect(NamedTuple):
    """Each has a row for each case, or one for all, and a bit for each mutant."""

    empty: Array = _NONE
    grows: Array = _NONE
    shrinks: Array = _NONE


class Effects:
    """Answers have a row for each case, such as a skeleton, and a column for each mutant."""

    def __init__(
        self,
        marked: Marked,
        mutants: Sequence[Mutant],
        extremes: Extremes = lambda _: None,
        cases: int = 1,
    ) -> None:
        self._marked, self._extremes, self._shape = marked, extremes, (cases, len(mutants))
        self._numbers = {mutant.key: i for i, mutant in enumerate(mutants)}
        self._known: dict[Term, _Effect] = {}
        self.axioms = [x for x in marked.plan.checks if x.role is Role.AXIOM]
        self.flags = [x for x in marked.plan.checks if x.role in (Role.FLAG, Role.UNDEFINED)]

    def may_strike(self, checks: Iterable[Check]) -> Array:
        """Whether a check may newly fail, or a flag be newly raised."""
        return self._table(self._ways(check)[0] for check in checks)

    def may_spare(self, checks: Iterable[Check]) -> Array:
        """Whether a check may newly pass, or a flag be no longer raised."""
        return self._table(self._ways(check)[1] for check in checks)

    def may_reshape(self) -> Array:
        """Whether the mutant may have other candidates than the model."""
        effects = map(self._of, dict.fromkeys(self._marked.consumed))
        return self._table(effect.grows | effect.shrinks for effect in effects)

    def may_matter(self) -> Array:
        checks = [*self.axioms, *self.flags]
        return self.may_strike(checks) | self.may_spare(checks) | self.may_reshape()

    def _ways(self, check: Check) -> tuple[Array, Array]:
        """Return the mutants that may make a check strike, and those that may make it spare."""
        _, grows, shrinks = self._of(check.term)
        return (grows, shrinks) if check.negated == (check.role is Role.FLAG) else (shrinks, grows)

    def _table(self, masks: Iterable[Array]) -> Array:
        cases, count = self._shape
        packed = reduce(or_, masks, np.zeros((cases, (count + 7) // 8), np.uint8))
        return np.unpackbits(packed, axis=1, count=count).astype(np.bool_)

    def _bit(self, number: int) -> Array:
        return np.packbits(np.arange(len(self._numbers)) == number)[None, :]

    def _of(self, term: Term) -> _Effect:
        if term not in self._known:
            effect = self._from_operands(term)
            if simplify(term).op is Op.EMPTY:
                effect = effect._replace(empty=_ALL, shrinks=_NONE)
            elif known := self._extremes(term):
                empty, full = (x[:, None] * _ALL for x in known)
                empty = empty | effect.empty
                effect = _Effect(empty, effect.grows & ~full, effect.shrinks & ~empty)
            self._known[term] = effect
        return self._known[term]

    def _from_operands(self, term: Term) -> _Effect:
        if not term.args or term.op in _OPAQUE:
            return _Effect()
        parts = [self._of(arg) for arg in term.args]
        parts = [self._in_place(term, i, parts) for i in range(len(parts))]
        empties, grows, shrinks = zip(*parts, strict=True)
        if (mark := mark_of(term)) and mark.span in self._numbers:
            bit = self._bit(self._numbers[mark.span])
            if mark.text == NOTHING:
                return parts[0]._replace(shrinks=shrinks[0] | bit & ~empties[0])
            return parts[0]._replace(grows=grows[0] | bit)
        if term.op is Op.DIFFERENCE:
            (empty, grew, shrank), right = parts
            return _Effect(empty, grew | right.shrinks & ~empty, shrank | right.grows & ~empty)
        grew, shrank = reduce(or_, grows), reduce(or_, shrinks)
        if term.op in _STRICT:
            empty = reduce(or_, empties)
            fillable = reduce(and_, (part.grows | ~part.empty for part in parts))
            return _Effect(empty, grew & fillable, shrank & ~empty)
        if term.op is Op.RECURSION and not terms.is_monotone(term):
            return _Effect(_NONE, grew | shrank, grew | shrank)
        return _Effect(reduce(and_, empties), grew, shrank)

    def _in_place(self, term: Term, i: int, parts: Sequence[_Effect]) -> _Effect:
        """Return an operand's effect, less what the other operands hide as long as they stay."""
        part, is_union = parts[i], term.op is Op.UNION
        own = part.shrinks if is_union else part.grows
        if not own.any() or not (room := _room(term, i)) or not (known := self._extremes(room)):
            return part
        others = (x.shrinks if is_union else x.grows for j, x in enumerate(parts) if j != i)
        own = own & reduce(or_, others, ~(known[0][:, None] * _ALL))
        return part._replace(shrinks=own) if is_union else part._replace(grows=own)


@memo(TERMS_REMEMBERED)
def _room(term: Term, i: int) -> Term | None:
    """Return the events by which an operand that is a set, or `[S]`, could change a term."""
    operand, others = term.args[i], term.args[:i] + term.args[i + 1 :]
    if term.kind is Kind.SET and term.op is Op.UNION and others:
        return terms.difference(operand, terms.union(*others))
    if term.kind is Kind.SET and term.op is Op.INTERSECTION and others:
        return terms.difference(terms.intersection(*others), operand)
    if term.op is not Op.SEQUENCE or operand.op is not Op.IDENTITY:
        return None
    ends = []
    if i > 0:
        ends.append(_ends(term.args[i - 1], terms.range_))
    if i + 1 < len(term.args):
        ends.append(_ends(term.args[i + 1], terms.domain))
    return terms.difference(terms.intersection(terms.EVENTS, *ends), operand.args[0])


@memo(TERMS_REMEMBERED)
def _ends(relation: Term, side: Callable[[Term], Term]) -> Term:
    """Return a static set with all of a relation's sources or targets, which takes no join."""
    plain, is_source = simplify(relation), side is terms.domain
    match plain.op:
        case Op.BASE | Op.IDENTITY if plain.static and plain.data not in BASE_RELATIONS:
            return side(plain)
        case Op.INPUT | Op.CHOICE if plain is not terms.SAME_VALUE:
            return side(upper_bound(plain))
        case Op.UNION | Op.INTERSECTION:
            return terms.make(plain.op, Kind.SET, tuple(_ends(x, side) for x in plain.args))
        case Op.DIFFERENCE | Op.CLOSURE:
            return _ends(plain.args[0], side)
        case Op.SEQUENCE:
            return _ends(plain.args[0 if is_source else -1], side)
        case Op.INVERSE:
            return _ends(plain.args[0], terms.range_ if is_source else terms.domain)
        case Op.RESTRICT if (events := plain.args[1 if is_source else 2]).static:
            return terms.intersection(events, _ends(plain.args[0], side))
    return terms.EVENTS
