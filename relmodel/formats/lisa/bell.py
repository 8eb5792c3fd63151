"""What a bell file declares: annotations for each kind of instruction, scopes and regions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from relmodel.algebra.terms import Kind
from relmodel.base import limits
from relmodel.base.errors import InputError
from relmodel.base.source import Source
from relmodel.cat import syntax
from relmodel.cat.library import Library
from relmodel.cat.unfold import Request, Unfolder
from relmodel.cat.values import Environment
from relmodel.program.architecture import Predefined


@dataclass(eq=False)
class Bell:
    #: For a kind such as R or RMW, each `instructions` line: the tags allowed in each position.
    annotations: dict[str, list[list[list[str]]]] = field(default_factory=dict)
    defaults: dict[str, list[str]] = field(default_factory=dict)
    enums: dict[str, Sequence[str]] = field(default_factory=dict)
    #: For each scope but the widest, the one just above it.
    wider: dict[str, str] = field(default_factory=dict)

    def checked(self, kind: str, given: list[str]) -> list[str]:
        """Return an instruction's annotations, or the default ones if it has none."""
        tags, lines = given or self.defaults.get(kind, []), self.annotations.get(kind, [[]])
        if any(
            len(line) == len(tags) and all(map(list.__contains__, line, tags)) for line in lines
        ):
            return tags
        allowed = " or ".join(
            "[" + ", ".join("|".join(sorted(place)) for place in line) + "]" for line in lines
        )
        raise InputError(f"the bell file allows {kind}{allowed}, not {kind}[{', '.join(tags)}]")


def read_bell(source: Source, library: Library, names: Mapping[str, Predefined]) -> Bell:
    predefined = {
        name: (Kind.SET if entry.is_set else Kind.RELATION, entry.definition)
        for name, entry in names.items()
    }
    reader = _Reader(Request([source], library, predefined))
    with limits.deep_recursion():
        reader.run()
    return reader.bell


class _Reader(Unfolder):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.bell = Bell()

    def execute(self, statement: syntax.Statement, env: Environment) -> Environment:
        after = super().execute(statement, env)
        match statement:
            case syntax.Enum(_, name, tags):
                self.bell.enums[name] = tags
            case syntax.Instructions(_, kind, annotations, default):
                line = [self._tags(self.evaluate(x, env)) for x in annotations]
                if default:
                    self.bell.defaults[kind] = [tag for place in line for tag in place]
                else:
                    self.bell.annotations.setdefault(kind, []).append(line)
            case syntax.Let(_, bindings, _):
                for binding in bindings:
                    if binding.pattern in ("wider", "narrower"):
                        self._order(syntax.Var(binding.span, str(binding.pattern)), after)
        return after

    def _order(self, function: syntax.Var, env: Environment) -> None:
        for scope in self.bell.enums.get("scopes", ()):
            tag = syntax.Literal(function.span, scope, True)
            call = syntax.Operation(function.span, "apply", (function, tag))
            # The function has no case for a scope at its end of the order.
            with suppress(InputError):
                for other in self._tags(self.evaluate(call, env)):
                    narrow, wide = (scope, other) if function.name == "wider" else (other, scope)
                    self.bell.wider[narrow] = wide
