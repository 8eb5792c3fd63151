"""The names in a model that the search leaves empty, so that it says nothing about them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from relmodel.algebra import terms
from relmodel.algebra.plan import Plan, Role
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import Op, Term
from relmodel.cat.unfold import is_predefined
from relmodel.program.architecture import REGISTER_NAMES
from relmodel.tools.synthesis.formula import Gates
from relmodel.tools.synthesis.programs import Programs
from relmodel.tools.synthesis.registers import Registers
from relmodel.tools.synthesis.vocabulary import Vocabulary

_INSIDE = ("iico_data", "iico_ctrl", "iico_order")


class Gaps:
    """Knows which base sets and relations no instruction of a vocabulary fills."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        # There is room for any two instructions with a branch between them.
        longest, gates = 1 + max(part.remaining for part in vocabulary.parts), Gates(rounds=0)
        programs = Programs(vocabulary, 2 * longest + 1, gates)
        self._meaning = (Registers(programs, gates) if vocabulary.registers else programs).meaning
        self._omitted = vocabulary.writer.lacking

    def is_unfilled(self, base: Term) -> bool:
        return self._meaning(base) is terms.empty(base.kind)

    def of_plans(self, plans: Sequence[Plan]) -> list[str]:
        """Return the names of those that bear on a verdict or a flag."""
        checks = [x for plan in plans for x in plan.checks if x.role is not Role.ASSERTION]
        implied = [x.term for x in checks if x.implied]
        implied += [x for plan in plans for x in (*plan.choices, *plan.facts)]
        return self.of_terms([x.term for x in checks if not x.implied], implied)

    def of_terms(self, written: Sequence[Term], implied: Sequence[Term] = ()) -> list[str]:
        given = {x for x in terms.walk(written, _is_spelt_out) if _is_given(x) and _matters(x)}
        roots = [*written, *implied]
        bases = _bases(roots)
        # Choices and facts have lost the model's names. In them, iico_data and its like mean po.
        given.update(x for x in bases - _bases(given) if x.data not in _INSIDE)
        unfilled = set(filter(self.is_unfilled, bases))
        names = {_name(x) for x in given if not _matters(terms.without(x, unfilled))}
        used = {_name(x) for x in terms.walk(roots, _matters) if x.op in (Op.BASE, Op.NAMED)}
        names.update(x for x, signs in self._omitted.items() if used.intersection(signs))
        # These are empty in every test, unless the model is catdep; and then they are filled.
        return sorted(names - REGISTER_NAMES)


def _bases(roots: Iterable[Term]) -> set[Term]:
    return {x for x in terms.walk(map(simplify, roots)) if x.op is Op.BASE}


def _name(term: Term) -> str:
    return str(term.data if term.op is Op.BASE else term.data.text)


def _is_given(term: Term) -> bool:
    return term.op is Op.BASE or (term.op is Op.NAMED and is_predefined(term.data))


def _is_spelt_out(term: Term) -> bool:
    return _matters(term) and not _is_given(term) and term.op is not Op.CHOICE


def _matters(term: Term) -> bool:
    return simplify(term).op is not Op.EMPTY
