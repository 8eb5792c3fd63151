"""Unfolding a model with no test, going on past each mistake and noting what uses what."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from relmodel.algebra.plan import Role
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import Op, Term
from relmodel.base.errors import InputError, RelmodelError, UnsupportedError
from relmodel.base.limits import Deadline
from relmodel.base.source import Span
from relmodel.cat import syntax
from relmodel.cat.evaluator import UnboundNameError
from relmodel.cat.unfold import Request, Unfolder
from relmodel.cat.values import UNKNOWN, Environment, FollowOnError, Lazy, Value
from relmodel.tools.lint.names import Mentions, Need, defined


class Definition(NamedTuple):
    name: str
    #: None if the name is predefined, or comes from a declaration.
    span: Span | None


@dataclass
class Mistake:
    error: RelmodelError
    #: The definitions whose values it spoils; none if it is in a check or another statement.
    owners: list[Definition]
    #: Why it may never stop a test, if there is a reason.
    excuse: str = ""


@dataclass
class Usage:
    """Which definitions each one mentions. None stands for the checks and other statements."""

    mentions: dict[Definition | None, set[Definition]] = field(default_factory=dict)
    #: Each definition, with the one whose name it takes over.
    hides: dict[Definition, Definition | None] = field(default_factory=dict)

    def live(self) -> set[Definition]:
        found = list(self.mentions.get(None, ()))
        reached = set(found)
        for definition in found:
            fresh = self.mentions.get(definition, set()) - reached
            found += fresh
            reached |= fresh
        return reached


class TimedUnfolder(Unfolder):
    def __init__(self, request: Request, deadline: Deadline) -> None:
        super().__init__(request)
        self._deadline = deadline

    def evaluate(self, expr: syntax.Expr, env: Environment) -> Value:
        self._deadline.check()
        return super().evaluate(expr, env)


class Trial(TimedUnfolder):
    """Every definition is evaluated where it stands, and a mistake gives an unknown value."""

    def __init__(self, request: Request, deadline: Deadline) -> None:
        super().__init__(request, deadline)
        #: A mistake is here once for each time that it was met.
        self._met: list[Mistake] = []
        self._spans_met: set[Span | None] = set()
        self.usage = Usage()
        #: The values of the definitions that are sets or relations.
        self.terms: list[Term] = []
        #: The name of each axiom and call that has one, by its place, in the order met.
        self.axiom_names: dict[Span, str] = {}
        #: Whether an include failed, so that any name could have been in it.
        self.incomplete = False
        #: Whether a mistake stopped some statement, so that the plan may lack checks.
        self.interrupted = False
        self._mentions = Mentions(lambda condition: bool(self.evaluate(condition, {})))
        #: By the identity of what an environment holds; that is kept too, so that it stays unique.
        self._by_value: dict[int, tuple[Definition, Value]] = {}
        self._owners: list[Definition] = []

    def mistakes(self) -> list[Mistake]:
        """Return one mistake for each place. It has an excuse only if it had one every time."""
        found: dict[Span | None, Mistake] = {}
        for mistake in sorted(self._met, key=lambda x: bool(x.excuse)):
            found.setdefault(mistake.error.span, mistake)
        return list(found.values())

    def _note(self, error: RelmodelError, excuse: str = "") -> None:
        # The time limit is the one error not to go on past.
        self._deadline.check()
        if isinstance(error, UnboundNameError) and self.incomplete:
            return
        if not isinstance(error, FollowOnError):
            self._met.append(Mistake(error, self._owners, excuse))
            self._spans_met.add(error.span)

    def evaluate(self, expr: syntax.Expr, env: Environment) -> Value:
        before = len(self._met)
        try:
            value = super().evaluate(expr, env)
        except InputError as error:
            if self._tries or self._probing:
                raise
            self._note(error)
            return UNKNOWN
        if len(self._met) > before and isinstance(value, Term):
            if simplify(value).op is Op.EMPTY:
                for mistake in self._met[before:]:
                    mistake.excuse = "it stands beside an empty relation"
        return value

    def operate(self, operator: str, values: Sequence[Value], spans: Sequence[Span]) -> Value:
        """Go on to the other operands after one of the wrong kind."""
        values = list(values)
        while True:
            try:
                return super().operate(operator, values, spans)
            except InputError as error:
                wrong = [
                    i for i, x in enumerate(spans) if x == error.span and values[i] is not UNKNOWN
                ]
                if self._tries or self._probing or not wrong:
                    raise
                self._note(error)
                values[wrong[0]] = UNKNOWN

    def attempt(self, expr: syntax.Expr, env: Environment) -> Value | None:
        value = super().attempt(expr, env)
        return None if value is UNKNOWN else value

    def execute(self, statement: syntax.Statement, env: Environment) -> Environment:
        if isinstance(statement, syntax.Let):
            return self._let(statement, env)
        match statement:
            case syntax.Test(role=Role.AXIOM, name=str(name)) | syntax.Call(name=str(name)):
                self.axiom_names[statement.span] = name
        self._owners = []
        try:
            after = super().execute(statement, env)
        except RelmodelError as error:
            if isinstance(error, UnsupportedError) and self._calls:
                raise  # Going on inside a runaway recursion would take for ever.
            self._note(error.at(statement.span))
            self.interrupted = True
            self.incomplete |= isinstance(statement, syntax.Include)
            after = env | dict.fromkeys(defined(statement), UNKNOWN)
        self._owners = []
        if isinstance(statement, syntax.Procedure):
            self._owners = self._register([statement.name], statement.span, env, after)
        self._resolve([statement], env)
        return after

    def _let(self, let: syntax.Let, env: Environment) -> Environment:
        try:
            after = self.let(let, env)
        except RelmodelError as error:
            self._note(error)
            return env | dict.fromkeys(defined(let), UNKNOWN)
        owners = [
            self._register(syntax.names_in(x.pattern), x.span, env, after) for x in let.bindings
        ]
        for binding, own in zip(let.bindings, owners, strict=True):
            self._owners = own
            for name, _ in own:
                try:
                    value = self.lookup(syntax.Var(binding.span, name), after)
                    if isinstance(value, Term):
                        self.terms.append(value)
                except RelmodelError as error:
                    self._note(error.at(binding.span))
                    after[name] = unknown = Lazy(lambda: UNKNOWN)
                    self._by_value[id(unknown)] = Definition(name, binding.span), unknown
            names = syntax.names_in(binding.pattern)
            replacements = [x.value for x in self._request.defines if x.pattern in names]
            self._resolve([binding.value], after if let.recursive else env)
            self._resolve(replacements, after)
        return after

    def _register(
        self, names: Iterable[str], span: Span, before: Environment, after: Environment
    ) -> list[Definition]:
        definitions = [Definition(name, span) for name in names if name != "_"]
        for definition in definitions:
            name = definition.name
            self._by_value[id(after[name])] = definition, after[name]
            self.usage.hides[definition] = self._meaning(name, before) if name in before else None
        return definitions

    def _meaning(self, name: str, env: Environment) -> Definition:
        known = self._by_value.get(id(env[name]))
        return known[0] if known else Definition(name, None)

    def _resolve(self, nodes: Iterable[object], env: Environment) -> None:
        """Look up the names in some syntax, parts that evaluation did not come to included."""
        users: list[Definition | None] = [*self._owners] or [None]
        for variable, need, local in (x for node in nodes for x in self._mentions.of(node)):
            if variable.name in env:
                meaning = self._meaning(variable.name, env)
                for user in users:
                    self.usage.mentions.setdefault(user, set()).add(meaning)
            elif need is not Need.OPTIONAL and variable.span not in self._spans_met:
                excuse = "its 'try' has no need of it here" if need is Need.FALLBACK else ""
                self._note(UnboundNameError(variable, {*env, *local}), excuse)
