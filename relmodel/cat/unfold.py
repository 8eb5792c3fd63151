"""Running a model's statements, to gather its choices and checks in a plan."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from relmodel.algebra import terms
from relmodel.algebra.conditions import ALWAYS, Condition, all_of, any_of, choose, negation
from relmodel.algebra.plan import Check, Facts, Plan, Predicate, Role
from relmodel.algebra.terms import Kind
from relmodel.base import limits
from relmodel.base.errors import InputError, LimitError, RelmodelError, UnsupportedError
from relmodel.base.source import Source
from relmodel.cat import syntax
from relmodel.cat.choices import Chooser
from relmodel.cat.conditional import either, gathered
from relmodel.cat.evaluator import Evaluator, UnboundNameError, bind, named
from relmodel.cat.expression_parser import ExpressionParser
from relmodel.cat.library import Library
from relmodel.cat.parser import parse, parse_expression
from relmodel.cat.primitives import PRIMITIVES, annotated
from relmodel.cat.values import (
    UNIVERSE,
    Closure,
    Environment,
    Guarded,
    Lazy,
    Lifted,
    Members,
    OneSourceEach,
    Orders,
    Orientations,
    Tag,
    Value,
    as_term,
    describe,
    in_order,
    kind_of,
    unfinished,
)

_INPUTS = {term.data: term for term in (terms.RF, terms.FW)}
_PREDEFINED = "predefined "


class Epilogue(NamedTuple):
    """A test's `Question`, with the flags that report races."""

    checks: str
    only_axioms: frozenset[str] | None
    race_flags: frozenset[str]


@dataclass(eq=False, repr=False)
class Request:
    """Everything that unfolding depends on, apart from the facts about a skeleton."""

    #: The bell file, if any, and the model. `stdlib.cat` comes before them.
    sources: Sequence[Source]
    library: Library
    #: Each predefined name's kind and, unless the events give it, its definition in cat.
    predefined: Mapping[str, tuple[Kind, str]]
    dartagnan: bool = False
    variants: frozenset[str] = frozenset()
    skip: frozenset[str] = frozenset()
    #: Those of `sources` whose axioms reject nothing.
    through: Sequence[Source] = ()
    #: Replacements for every definition of their names.
    defines: Sequence[syntax.Binding] = ()
    #: Expressions for `Plan.shown`, in the scope at the model's end. A string is from `--show`.
    show: Sequence[str | Source] = ()
    #: If given, `Plan.shown` has what the model's `show` statements ask pictures for, and then each
    #: of these names is shown or not. What is not to be drawn is there too, but empty.
    drawn: Mapping[str, bool] | None = None
    facts: Facts = field(default_factory=dict)
    question: Epilogue | None = None


def unfold(request: Request) -> Plan:
    """Return the plan of a model. An error is left in the plan, as it may rest on a presumption."""
    unfolder = Unfolder(request)
    try:
        with limits.deep_recursion():
            unfolder.run()
    except LimitError:
        raise  # The plan is kept for other tests, which have their own time.
    except RelmodelError as error:
        unfolder.plan.error = error.explained() if isinstance(error, UnboundNameError) else error
    return unfolder.plan


def is_predefined(name: terms.Name) -> bool:
    """Whether the architecture gives a definition, so that there is no file to look it up in."""
    return name.span.source.name.startswith(_PREDEFINED)


def _is_stated_axiom(check: Check) -> bool:
    return check.role is Role.AXIOM and not check.implied


def _races(checks: Sequence[Check], race_flags: frozenset[str]) -> terms.Term:
    """Return the pairs that a model reports as races. One that reports nothing has none."""
    reports = [x for x in checks if x.role in (Role.FLAG, Role.UNDEFINED)]
    races = [
        x.term
        for x in reports
        if x.label in race_flags
        and x.predicate is Predicate.EMPTY
        and x.negated == (x.role is Role.FLAG)
    ]
    if reports and not races:
        message = "the test asks about races, so the model needs a 'flag ~empty' named "
        raise UnsupportedError(message + " or ".join(sorted(race_flags)), reports[0].span)
    pairs = (terms.identity(x) if x.kind is Kind.SET else x for x in races)
    return terms.union(terms.NOTHING, *pairs)


def _either_scope(condition: Condition, then: Environment, otherwise: Environment) -> Environment:
    def merged(*bindings: Value) -> Value:
        return either(condition, *(x.force() if isinstance(x, Lazy) else x for x in bindings))

    shared = ((name, then[name], otherwise[name]) for name in then if name in otherwise)
    return {name: x if x is y else Lazy(partial(merged, x, y)) for name, x, y in shared}


class Unfolder(Evaluator):
    def __init__(self, request: Request) -> None:
        super().__init__(request.variants, request.facts, request.defines)
        self._request = request
        self.plan = Plan(facts=self.lister.consulted, counted=self.lister.counted)
        self._chooser = Chooser(self.plan, self.lister)
        #: The candidates for which the statement at hand is run.
        self._reached = ALWAYS
        self._includes = self._definitions = 0
        #: The name of the innermost named `call`, which its unnamed checks go by.
        self._caller: str | None = None
        #: By label, what to draw and its scope; None after an `unshow`.
        self._drawn: dict[str, tuple[syntax.Expr, Environment] | None] = {}

    def run(self) -> None:
        request, env = self._request, self._predefined()
        for source in (request.library.find("stdlib.cat"), *request.sources):
            checks, start = self.plan.checks, len(self.plan.checks)
            env = self._block(parse(source, request.dartagnan).body, env)
            if source in request.through:
                checks[start:] = [x for x in checks[start:] if not _is_stated_axiom(x)]
        if request.question:
            self._ask(request.question, env)
        for shown in request.show:
            source = Source("--show", shown) if isinstance(shown, str) else shown
            expr = parse_expression(source, request.dartagnan)
            self.plan.shown[source.text] = self._shown(expr, env)
        if request.drawn is not None:
            self._draw(request.drawn, env)
        self._chooser.finish()

    def _shown(self, expr: syntax.Expr, env: Environment) -> terms.Term:
        value = self.evaluate(expr, env)
        kind = Kind.SET if value is UNIVERSE else kind_of(value) or Kind.RELATION
        try:
            term = as_term(value, kind)
        except InputError as error:
            raise error.at(expr.span) from None
        if failure := unfinished(term):
            raise failure
        return term

    def _show(self, show: syntax.Show, env: Environment) -> None:
        for value in show.values:
            name = value.name if isinstance(value, syntax.Var) else f"show@{show.span.line}"
            self._drawn[show.label or name] = (value, env) if show.keyword == "show" else None

    def _draw(self, names: Mapping[str, bool], env: Environment) -> None:
        """This comes last, so that drawing cannot change the order in which choices are made."""
        for name, is_shown in names.items():
            variable = syntax.Var(Source("-doshow", name).at(0), name)
            if not is_shown:
                self._drawn[name] = None
            elif name in env:
                self._drawn[name] = variable, env
        for label, scoped in self._drawn.items():
            # herd7 leaves out of its pictures what it cannot evaluate.
            with suppress(InputError, UnsupportedError):
                self.plan.shown[label] = self._shown(*scoped) if scoped else terms.NOTHING

    def _ask(self, question: Epilogue, env: Environment) -> None:
        checks, kept = self.plan.checks, question.only_axioms
        env = env | {"data-races": Lazy(partial(_races, checks[:], question.race_flags))}
        if kept is not None:
            checks[:] = [x for x in checks if not _is_stated_axiom(x) or x.name in kept]
        try:
            self._block(parse(Source("expectation", question.checks), False).body, env)
        except UnboundNameError as error:
            message = f"the test asks about '{error.name}', which the model does not define"
            raise UnsupportedError(message) from None

    def _predefined(self) -> Environment:
        env: Environment = dict(PRIMITIVES)
        built_in = self._chooser.built_in(Source(_PREDEFINED + "names", "").at(0))
        # For a definition that hides some of rf from the model.
        inner: Environment = {**built_in, "all-rf": terms.RF}
        if self._request.dartagnan:
            env |= {name: built_in[name] for name in ("newSet", "newRelation")}
        for name, (kind, definition) in self._request.predefined.items():
            env[name] = _INPUTS.get(name) or terms.base(name, kind)
            if definition:
                env[name] = Lazy(partial(self._definition, name, kind, definition, env | inner))
        return {name: self.replaced(name, value, env) for name, value in env.items()}

    def _definition(self, name: str, kind: Kind, text: str, env: Environment) -> Value:
        expr = ExpressionParser(Source(_PREDEFINED + name, text), dartagnan=False).expression()
        return terms.named(terms.Name(name, expr.span), as_term(self.evaluate(expr, env), kind))

    def _block(self, block: syntax.Block, env: Environment) -> Environment:
        try:
            with limits.deep_recursion():
                for statement in block:
                    env = self.execute(statement, env)
        except RelmodelError as error:
            raise error.at(statement.span) from None
        return env

    def execute(self, statement: syntax.Statement, env: Environment) -> Environment:
        match statement:
            case syntax.Let():
                self._count_definitions(statement)
                return self.let(statement, env)
            case syntax.Test() if statement.name not in self._request.skip:
                self._check(statement, env)
            case syntax.Include():
                return self._include(statement, env)
            case syntax.Procedure(_, name, _, _, recursive):
                procedure = Closure(statement, env)
                env = env | {name: procedure}
                if recursive:
                    procedure.environment = env
            case syntax.Call():
                self._call(statement, env)
            case syntax.Forall(_, name, members, body):
                listed = self.lister.members(self.evaluate(members, env))
                for member in in_order(listed):
                    with self, self._only_if(listed[member]):
                        self._block(body, env | {name: member})
            case syntax.With(span, name, members):
                options = self.evaluate(members, env)
                if isinstance(options, Orders):
                    chosen = self._chooser.order(options, self._reached, name, span)
                elif isinstance(options, Orientations) and self._reached is ALWAYS:
                    chosen = self._chooser.orientation(options)
                elif isinstance(options, OneSourceEach) and self._reached is ALWAYS:
                    chosen = self._chooser.sources(options, name, span)
                else:
                    chosen = self._chooser.option(self._options(options), self._reached, name, span)
                return env | {name: self.replaced(name, named(name, span, chosen), env)}
            case syntax.If(_, condition, then, otherwise):
                return self._block(then if self.evaluate(condition, env) else otherwise, env)
            case syntax.Match(_, subject, cases):
                return self._match(self.cases(subject, cases, env), cases, env)
            case syntax.Show() if statement.keyword != "debug":
                self._show(statement, env)
            case syntax.Enum():
                return env | self._enum(statement)
            case syntax.Instructions(_, _, annotations, default) if not default:
                tags = (tag for x in annotations for tag in self._tags(self.evaluate(x, env)))
                return env | {tag[0].upper() + tag[1:]: annotated(tag) for tag in tags}
        return env

    @contextmanager
    def _only_if(self, condition: Condition) -> Iterator[None]:
        outer, self._reached = self._reached, all_of(self._reached, condition)
        try:
            yield
        finally:
            self._reached = outer

    def _match(
        self,
        taken: Sequence[tuple[str, Condition]],
        cases: dict[str, syntax.Block],
        env: Environment,
    ) -> Environment:
        """Run each case that may be taken. A name that one of them lacks is unbound after it."""
        merged: Environment = {}
        for case, condition in taken:
            with self._only_if(condition):
                after = self._block(cases[case], env)
            merged = _either_scope(condition, after, merged) if merged else after
        return merged

    def _count_definitions(self, let: syntax.Let) -> None:
        """Each keeps a copy of the names before it, so memory grows as the square."""
        self._definitions += len(let.bindings) * (self._calls == self._includes)
        if self._definitions > limits.DEFINITIONS:
            raise UnsupportedError(f"more than {limits.DEFINITIONS} definitions")

    def _options(self, value: Value) -> Members:
        if isinstance(value, terms.Term):
            raise InputError(f"'with' takes a set of relations or of sets, not {describe(value)}")
        members = self.lister.members(value)
        if len(members) < 2:
            return members
        # Equal members count once, so they must be in a form that can be compared.
        return gathered((self.written_out(x), there) for x, there in members.items())

    def _tags(self, value: Value) -> list[str]:
        members = [value] if isinstance(value, Tag) else list(self.lister.members(value))
        if not all(isinstance(member, Tag) for member in members):
            raise InputError("expected a set of tags")
        return [member.name for member in members]

    def _enum(self, enum: syntax.Enum) -> Environment:
        names: Environment = {enum.name: frozenset(map(Tag, enum.tags))}
        if enum.name == "scopes":
            names |= {tag: annotated(tag, Kind.RELATION) for tag in enum.tags}
        elif enum.name == "regions":
            names |= {tag[0].upper() + tag[1:]: annotated(tag) for tag in enum.tags}
        return names

    def _check(self, test: syntax.Test, env: Environment) -> None:
        value = self.written_out(self.evaluate(test.value, env))
        if isinstance(value, Lifted):
            value = value.edges
        kind = Kind.RELATION
        if test.predicate is Predicate.EMPTY:
            if isinstance(value, frozenset | Guarded) and not kind_of(value):
                # A condition is itself empty where it holds.
                value = negation(any_of(*self.lister.members(value).values()))
            kind = kind_of(value) or Kind.SET
        try:
            term = as_term(value, kind)
        except InputError as error:
            raise error.at(test.value.span) from None
        if failure := unfinished(term):
            raise failure
        # Where the statement is not reached, an axiom holds and a flag does not.
        is_full = test.negated != (test.role is Role.FLAG)
        term = choose(self._reached, term, terms.universe(kind) if is_full else terms.empty(kind))
        name = test.name or self._caller
        self.plan.checks.append(
            Check(test.role, test.predicate, test.negated, term, name, test.span)
        )

    def _include(self, include: syntax.Include, env: Environment) -> Environment:
        if self._includes >= limits.INCLUDE_DEPTH:
            raise UnsupportedError(
                f"includes nest more than {limits.INCLUDE_DEPTH} deep; does a file include itself?"
            )
        source = self._request.library.find(include.file, include.span)
        self._includes += 1
        try:
            with self:
                return self._block(parse(source, self._request.dartagnan).body, env)
        finally:
            self._includes -= 1

    def _call(self, call: syntax.Call, env: Environment) -> None:
        if {call.name, call.procedure.name} & self._request.skip:
            return
        procedure = self.lookup(call.procedure, env)
        definition = procedure.definition if isinstance(procedure, Closure) else None
        if not isinstance(definition, syntax.Procedure):
            raise InputError(f"expected a procedure, found {describe(procedure)}")
        argument = self.evaluate(call.argument, env)
        outer, self._caller = self._caller, call.name or self._caller
        with self:
            self._block(
                definition.body, bind(definition.parameter, argument, procedure.environment)
            )
        self._caller = outer
