"""Terms written back as cat, by the model's own names."""

from __future__ import annotations

from relmodel.algebra import terms
from relmodel.algebra.terms import Kind, Op, Term

#: Each operator with its binding power, as the parser has them.
_INFIX = {
    Op.UNION: (" | ", 1),
    Op.SEQUENCE: (" ; ", 3),
    Op.DIFFERENCE: (" \\ ", 4),
    Op.INTERSECTION: (" & ", 5),
    Op.PRODUCT: (" * ", 6),
}
_POSTFIX = {Op.INVERSE: "^-1", Op.CLOSURE: "+"}
_ENCLOSING = {Op.IDENTITY: "[{}]", Op.DOMAIN: "domain({})", Op.RANGE: "range({})"}
_UNARY, _ATOM = 7, 8
_DEEPEST = 4


def written(term: Term, *, operand: bool = False) -> str:
    """Write a term, with `...` for what lies deep or has no notation.

    As an `operand`, it is in parentheses unless it is a single item.
    """
    return _inside(term, _ATOM if operand else 0, 0)


def _inside(term: Term, least: int, depth: int) -> str:
    text, power = _write(term, depth)
    return text if power >= least else f"({text})"


def _write(term: Term, depth: int) -> tuple[str, int]:
    op, args = term.op, term.args
    if op in (Op.NAMED, Op.BASE, Op.INPUT):
        return repr(term), _ATOM
    if op is Op.EMPTY:
        return ("{}" if term.kind is Kind.SET else "0"), _ATOM
    if op is Op.UNIVERSE or term is terms.ID:
        return ("_" if op is Op.UNIVERSE else "id"), _ATOM
    if depth < _DEEPEST:
        if op is Op.UNION and len(args) == 2 and terms.ID in args:
            rest = args[args[0] is terms.ID]
            rest, mark = (rest.args[0], "*") if rest.op is Op.CLOSURE else (rest, "?")
            return _inside(rest, _ATOM, depth + 1) + mark, _ATOM
        if op is Op.DIFFERENCE and args[0].op is Op.UNIVERSE:
            return "~" + _inside(args[1], _ATOM, depth + 1), _UNARY
        if op in _INFIX:
            mark, power = _INFIX[op]
            return mark.join(_inside(arg, power + 1, depth + 1) for arg in args), power
        if op in _POSTFIX:
            return _inside(args[0], _ATOM, depth + 1) + _POSTFIX[op], _ATOM
        if op in _ENCLOSING:
            return _ENCLOSING[op].format(_inside(args[0], 0, depth + 1)), _ATOM
    return "...", _ATOM
