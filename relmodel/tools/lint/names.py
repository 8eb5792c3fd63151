"""The names that a piece of a model takes from its surroundings, whether it is ever run or not."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from relmodel.cat import syntax


class Need(Enum):
    REQUIRED = auto()
    #: It follows the `with` of a `try`, so that it matters only if the first part fails.
    FALLBACK = auto()
    OPTIONAL = auto()


class Mention(NamedTuple):
    variable: syntax.Var
    need: Need
    #: The names that are bound inside the piece, at this place.
    local: frozenset[str]


def _tests_variants(condition: syntax.Expr) -> bool:
    return isinstance(condition, syntax.Operation) and condition.operator == "||"


class Mentions:
    """`holds` decides a condition on variants. Only the branch that it selects is looked at."""

    def __init__(self, holds: Callable[[syntax.Expr], bool]) -> None:
        self._holds = holds

    def of(
        self, node: object, local: frozenset[str] = frozenset(), need: Need = Need.REQUIRED
    ) -> Iterator[Mention]:
        """Yield the free names of an expression or a statement."""

        def each(parts: Iterable[object], *names: str) -> Iterator[Mention]:
            for part in parts:
                yield from self.of(part, local.union(names), need)

        match node:
            case syntax.Var(_, name) if name not in local:
                yield Mention(node, need, local)
            case syntax.Operation(_, "try", (first, second)):
                yield from self.of(first, local, Need.OPTIONAL)
                yield from self.of(second, local, need if need is Need.OPTIONAL else Need.FALLBACK)
            case syntax.Operation(_, "if", (test, then, otherwise)) if _tests_variants(test):
                yield from each([then if self._holds(test) else otherwise])
            case syntax.Operation(args=parts) | syntax.Instructions(annotations=parts):
                yield from each(parts)
            case syntax.Show(_, values):
                # herd7 leaves out of its pictures what it cannot find.
                for value in values:
                    yield from self.of(value, local, Need.OPTIONAL)
            case syntax.Function(_, parameter, body):
                yield from each([body], *syntax.names_in(parameter))
            case syntax.Let(_, bindings, recursive):
                yield from each((x.value for x in bindings), *(defined(node) if recursive else ()))
            case syntax.LetIn(_, let, body):
                yield from each([let])
                yield from each([body], *defined(let))
            case syntax.MatchTag(_, subject, cases):
                yield from each([subject, *cases.values()])
            case syntax.MatchSet(_, subject, if_empty, names, otherwise):
                yield from each([subject, if_empty])
                yield from each([otherwise], *names)
            case syntax.Test(value=part) | syntax.With(members=part) | syntax.Match(subject=part):
                yield from each([part])
            case syntax.Call(_, procedure, argument):
                yield from each([procedure, argument])
            case syntax.Forall(_, name, members, block):
                yield from each([members])
                yield from self._block(block, local | {name})
            case syntax.Procedure(_, name, parameter, block, recursive):
                own = [*syntax.names_in(parameter), *([name] if recursive else [])]
                yield from self._block(block, local.union(own))

    def _block(self, block: syntax.Block, local: frozenset[str]) -> Iterator[Mention]:
        for i, statement in enumerate(block):
            if isinstance(statement, syntax.If):
                taken = statement.then if self._holds(statement.condition) else statement.otherwise
                yield from self._block(taken + block[i + 1 :], local)
                return
            yield from self.of(statement, local)
            if isinstance(
                statement, syntax.Include | syntax.Match | syntax.Enum | syntax.Instructions
            ):
                return  # Only running these tells which names they bind.
            local = local.union(defined(statement))


def defined(statement: syntax.Statement) -> list[str]:
    """Return the names that a `let`, a `with` or a procedure binds."""
    if isinstance(statement, syntax.Let):
        return [name for x in statement.bindings for name in syntax.names_in(x.pattern)]
    return [statement.name] if isinstance(statement, syntax.With | syntax.Procedure) else []
