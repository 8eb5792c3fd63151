"""Where herd7 comes to a mistake in a `;`, which it evaluates only as far as an empty operand."""

from __future__ import annotations

from functools import cache

from relmodel.algebra import terms
from relmodel.algebra.conditions import ALWAYS, NEVER, Condition, all_of, any_of, is_empty, negation
from relmodel.algebra.terms import Op, Term
from relmodel.cat.values import unfinished


def without_errors(term: Term) -> Term:
    """Return a term's value in the candidates where no mistake is met."""

    def replacement(part: Term) -> Term | None:
        if part.op is Op.ERROR:
            return terms.NOTHING
        return None if part.has_error else part

    return terms.substitute(term, replacement)


def failure(term: Term) -> Condition:
    """Return where a mistake in a term is met."""

    @cache
    def visit(part: Term) -> Condition:
        if not part.has_error:
            return NEVER
        if part.op in (Op.ERROR, Op.COMPONENT):
            return ALWAYS if unfinished(part) else NEVER
        if part.op is not Op.SEQUENCE:
            return any_of(*map(visit, part.args))
        fails, reached = NEVER, ALWAYS
        run: list[Term] = []
        for operand in part.args:
            fails = any_of(fails, all_of(reached, visit(operand)))
            if operand.op is Op.IDENTITY and any(x.op is not Op.IDENTITY for x in run):
                # From an [S] on, herd7 composes the rest first (seq_args in lib/interpreter.ml).
                run = []
            run.append(without_errors(operand))
            reached = all_of(reached, negation(is_empty(terms.sequence(*run))))
        return fails

    return visit(term) if term.has_error else NEVER
