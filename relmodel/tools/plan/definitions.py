"""The names that a model gave to terms, which simplification drops."""

from __future__ import annotations

from collections.abc import Iterable

from relmodel.algebra import terms
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import Name, Op, Term
from relmodel.cat.unfold import is_predefined


class Definitions:
    def __init__(self, written: Iterable[Term]) -> None:
        #: For each simplified term, the innermost definition, as the others only rename it.
        self.names: dict[Term, Name] = {}
        named = (term for term in terms.walk(written) if term.op is Op.NAMED)
        for term in sorted(named, key=lambda term: term.height):
            known = self.names.setdefault(simplify(term), term.data)
            # Users know a predefined relation by its own name, and not by those inside it.
            if is_predefined(known) and known.span.source == term.data.span.source:
                self.names[simplify(term)] = term.data
        unions = {term: set(_leaves(term)) for term in self.names if term.op is Op.UNION}
        self._unions = sorted(unions.items(), key=lambda entry: -len(entry[1]))

    def alternatives(self, union: Term) -> list[Term]:
        """Return a union's operands, with the named unions that were merged into it put back."""
        leaves = _leaves(union)
        whole, rest = set(leaves), set(leaves)
        owners: dict[Term, Term] = {}
        for named, members in self._unions:
            if members <= rest and members != whole:
                rest -= members
                owners |= dict.fromkeys(members, named)
        return list(dict.fromkeys(owners.get(leaf, leaf) for leaf in leaves))


def _leaves(term: Term) -> list[Term]:
    return [part for part in terms.walk([term], _is_union) if not _is_union(part)]


def _is_union(term: Term) -> bool:
    return term.op is Op.UNION
