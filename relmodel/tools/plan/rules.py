"""Simplified terms as predicates: a set has one argument, and a relation two.

Apart from the choices the rules are stratified, so an answer set gives each predicate its least
fixed point, and `not` is the complement, as in cat.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePath
from typing import NamedTuple

from relmodel.algebra import terms
from relmodel.algebra.terms import Kind, Name, Op, Term
from relmodel.base.errors import UnsupportedError
from relmodel.base.source import Span
from relmodel.cat.unfold import is_predefined
from relmodel.tools.plan.definitions import Definitions
from relmodel.tools.plan.syntax import Body, Identifiers, atom, comment, pool, rule

INPUTS = {terms.EVENTS: "event", terms.RF: "rf", terms.FW: "fw", terms.SAME_VALUE: "same_value"}
#: The other predicates whose meaning is the same in every program.
_RESERVED = (
    "skeleton", "unfolding", "option", "flag", "error", "final", "observed", "read_value",
    "write_value", "event_value", "value", "circular", "solution",
)  # fmt: skip
_CONJUNCTIONS = (
    Op.INTERSECTION, Op.DIFFERENCE, Op.RESTRICT, Op.PRODUCT, Op.IDENTITY, Op.INVERSE, Op.SEQUENCE,
    Op.DOMAIN, Op.RANGE,
)  # fmt: skip
#: Each further variable in a rule multiplies its ground instances by the number of events.
_INNER_VARIABLES = ("Z", "W")
#: A rule with more of a term's operators would be too long to read.
_MOST_OPERATORS = 12


class Scope(NamedTuple):
    """Where a term is written."""

    #: The definition or check around it, which its parts are named after.
    owner: Name
    #: For each enclosing `let rec`, by depth, the predicates of its names.
    recursions: Mapping[int, tuple[str, ...]] = {}


@dataclass
class _Room:
    """What one rule may still take in. The rest of its term gets predicates of its own."""

    variables: list[str]
    operators: int = _MOST_OPERATORS


def variables(kind: Kind) -> tuple[str, ...]:
    return ("X",) if kind is Kind.SET else ("X", "Y")


class Rules:
    """Collects lines. A predicate is defined once, before the first rule that uses it."""

    def __init__(self, definitions: Definitions) -> None:
        self._definitions = definitions
        self._predicates: dict[tuple[Term, object], str] = {}
        self._solved: dict[tuple[Term, object], tuple[str, ...]] = {}
        self._files: dict[str, str] = {}
        self.identifiers = Identifiers([*INPUTS.values(), *_RESERVED])
        self.lines: list[str] = []
        #: The terms that a test must give, with their predicates.
        self.given: dict[Term, str] = {}

    def add(self, head: str, bodies: Sequence[Body], owner: Name) -> None:
        place = "predefined" if is_predefined(owner) else self.position(owner.span)
        self.lines += [f"{rule(head, body)}  {comment(place)}" for body in bodies]

    def position(self, span: Span) -> str:
        """A file goes by its last name, unless another has that."""
        path = span.source.name
        short = PurePath(path).name
        return f"{short if self._files.setdefault(short, path) == path else path}:{span.line}"

    def scope_of(self, term: Term, outer: Scope) -> Scope:
        return outer._replace(owner=self._definitions.names.get(term, outer.owner))

    def bodies(self, term: Term, scope: Scope) -> list[Body]:
        """Return the ways in which X, or X and Y, can be in a term."""
        if term in self._definitions.names:
            return [self.literals(term, variables(term.kind), scope)]
        return self._definition(term, scope)

    def literals(self, term: Term, ends: Sequence[str], scope: Scope) -> list[str]:
        return self._inlined(term, ends, scope, _Room(list(_INNER_VARIABLES)))

    def predicate(self, term: Term, scope: Scope) -> str:
        if term.op is Op.VARIABLE:
            return scope.recursions[term.data[0]][int(term.data[1])]
        key = _key(term, scope)
        if key not in self._predicates:
            self._predicates[key] = self._define(term, self.scope_of(term, scope))
        return self._predicates[key]

    def _define(self, term: Term, scope: Scope) -> str:
        if term in INPUTS or term.op is Op.BASE:
            self.given[term] = INPUTS.get(term) or self.identifiers.like(term.data)
            return self.given[term]
        if term.op is Op.COMPONENT:
            return self._component(term, scope)
        if term.op is Op.CLOSURE and term not in self._definitions.names:
            name = self.identifiers.like(f"{self.predicate(term.args[0], scope)} plus")
        elif term is terms.ID:
            name = self.identifiers.like("id")
        else:
            name = self.identifiers.like(scope.owner.text)
        head = atom(name, *variables(term.kind))
        if term.op is Op.CLOSURE:
            step = self.predicate(term.args[0], scope)
            self.add(head, [[f"{step}(X,Y)"], [f"{name}(X,Z)", f"{step}(Z,Y)"]], scope.owner)
        elif term.op is Op.CONSTANT:
            rows = sorted(pair[: len(variables(term.kind))] for pair in term.data)
            self.add(pool(name, rows), [()], scope.owner)
        elif term.op is not Op.CHOICE:
            self.add(head, self._definition(term, scope), scope.owner)
        return name

    def _component(self, term: Term, scope: Scope) -> str:
        (recursion,) = term.args
        if _negates_itself(recursion):
            return self._by_rounds(term, scope.owner)
        key = _key(recursion, scope)
        if key not in self._solved:
            scopes = [self.scope_of(body, scope) for body in recursion.args]
            names = self._solved[key] = tuple(self.identifiers.like(x.owner.text) for x in scopes)
            recursions = {**scope.recursions, recursion.data: names}
            for name, body, (owner, _) in zip(names, recursion.args, scopes, strict=True):
                bodies = self._definition(body, Scope(owner, recursions))
                self.add(atom(name, *variables(body.kind)), bodies, owner)
        return self._solved[key][int(term.data)]

    def _by_rounds(self, term: Term, owner: Name) -> str:
        """cat iterates such a recursion, and no stable model need be where that stops."""
        reason = f"'{owner.text}' is recursive through a negation, which Datalog cannot state"
        if not term.static:
            raise UnsupportedError(f"{reason}, and it depends on the execution", owner.span)
        name = self.given[term] = self.identifiers.like(owner.text)
        place = self.position(owner.span)
        self.lines.append(comment(f"{place}: {reason}. Events alone decide {name}: it is given."))
        return name

    def _definition(self, term: Term, scope: Scope) -> list[Body]:
        """Return bodies for a term's own operator, whether or not the term has a name."""
        ends = variables(term.kind)
        if term.op is Op.UNION:
            return [self.literals(x, ends, scope) for x in self._definitions.alternatives(term)]
        if term.op is Op.SELECT:
            return [
                [atom("option", term.data.serial, i), *self.literals(option, ends, scope)]
                for i, option in enumerate(term.args)
            ]
        if term.op in _CONJUNCTIONS:
            return [self._conjunction(term, ends, scope, _Room(list(_INNER_VARIABLES)))]
        return [self.literals(term, ends, scope)]

    def _inlined(self, term: Term, ends: Sequence[str], scope: Scope, room: _Room) -> list[str]:
        if term.op in (Op.UNIVERSE, Op.EMPTY):
            events = [atom(self.predicate(terms.EVENTS, scope), x) for x in ends]
            return [*events, "#false"] if term.op is Op.EMPTY else events
        fits = room.operators > 0 and _inner_variables(term) <= len(room.variables)
        if term.op in _CONJUNCTIONS and fits and term not in self._definitions.names:
            room.operators -= 1
            return self._conjunction(term, ends, scope, room)
        return [atom(self.predicate(term, scope), *ends)]

    def _conjunction(self, term: Term, ends: Sequence[str], scope: Scope, room: _Room) -> list[str]:
        parts = list(_operands(term, ends, room.variables))
        # Beside another literal, being an event says nothing.
        needed = [(x, at) for x, at in parts if x is not terms.EVENTS or term.op is not Op.RESTRICT]
        found = [literal for x, at in needed for literal in self._inlined(x, at, scope, room)]
        if term.op is Op.IDENTITY:
            found.append(" = ".join(ends))
        elif term.op is Op.DIFFERENCE and term.args[1] is terms.ID:
            found.append(" != ".join(ends))
        elif term.op is Op.DIFFERENCE:
            found.append(f"not {atom(self.predicate(term.args[1], scope), *ends)}")
        return list(dict.fromkeys(found))


def _inner_variables(term: Term) -> int:
    if term.op is Op.SEQUENCE:
        return len(term.args) - 1
    return 1 if term.op in (Op.DOMAIN, Op.RANGE) else 0


def _operands(
    term: Term, ends: Sequence[str], spare: list[str]
) -> Iterator[tuple[Term, Sequence[str]]]:
    """Yield the operands that must hold, with their variables. New ones are taken from `spare`."""
    args = term.args
    match term.op:
        case Op.INTERSECTION:
            yield from ((arg, ends) for arg in args)
        case Op.DIFFERENCE:
            yield args[0], ends
        case Op.RESTRICT:
            yield from ((args[1], ends[:1]), (args[0], ends), (args[2], ends[1:]))
        case Op.PRODUCT:
            yield from ((args[0], ends[:1]), (args[1], ends[1:]))
        case Op.IDENTITY:
            yield args[0], ends[:1]
        case Op.INVERSE:
            yield args[0], ends[::-1]
        case Op.DOMAIN:
            yield args[0], (ends[0], spare.pop(0))
        case Op.RANGE:
            yield args[0], (spare.pop(0), ends[0])
        case Op.SEQUENCE:
            if (extra := len(args) - len(spare)) > 1:
                args = terms.sequence(*args[:extra]), *args[extra:]
            stops = ends[0], *(spare.pop(0) for _ in args[1:]), ends[1]
            yield from zip(args, pairwise(stops), strict=True)


def _key(term: Term, scope: Scope) -> tuple[Term, object]:
    """A term with a recursion's variables means something else in each recursion."""
    return term, tuple(scope.recursions[depth] for depth in sorted(term.free))


def _negates_itself(recursion: Term) -> bool:
    """Even a double negation counts: it is monotone, but has stable models beyond the least."""
    parts = terms.walk(recursion.args, lambda part: bool(part.free))
    return any(part.op is Op.DIFFERENCE and part.args[1].free for part in parts)
