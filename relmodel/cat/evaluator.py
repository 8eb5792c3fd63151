"""Evaluation of cat expressions to terms: functions, tuples and matches vanish here."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial

from relmodel.algebra import terms
from relmodel.algebra.conditions import ALWAYS, NEVER, Condition, is_within
from relmodel.algebra.plan import Facts
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import Kind, Name, Op, Term
from relmodel.base import limits
from relmodel.base.errors import InputError, LimitError, RelmodelError, UnsupportedError, suggestion
from relmodel.base.source import Span
from relmodel.cat import idioms, syntax
from relmodel.cat.conditional import as_set, contains, each_way, either, equal, subset, ways
from relmodel.cat.failures import failure, without_errors
from relmodel.cat.members import Lister
from relmodel.cat.operators import apply_operator, typed
from relmodel.cat.values import (
    EMPTY,
    UNIVERSE,
    UNLISTED,
    Closure,
    Either,
    Environment,
    Lazy,
    Tag,
    Value,
    as_term,
    common_kind,
    describe,
    kind_of,
)

_FROM_COS = frozenset({"co", "coi", "coe", "fr", "fri", "fre", "ca"})


class UnboundNameError(InputError):
    """Its suggestion is worked out late: `try` discards most of these errors."""

    def __init__(self, variable: syntax.Var, known: Collection[str]) -> None:
        super().__init__(f"unbound name '{variable.name}'", variable.span)
        self.name, self._known = variable.name, known

    @property
    def needs_cos(self) -> bool:
        return self.name in _FROM_COS

    def explained(self) -> InputError:
        if self.needs_cos:
            hint = 'include "cos.cat" to define it, or pass --dialect dartagnan for its models'
            return InputError(f"{self.message}; {hint}", self.span)
        return InputError(self.message + suggestion(self.name, self._known), self.span)


class ReplacementError(RelmodelError):
    """A mistake in a `--define`. It is no InputError, which a model's `try` would hide."""


class Evaluator:
    """Evaluates expressions, knowing of the test's events only what `facts` say."""

    def __init__(
        self, variants: Collection[str], facts: Facts, defines: Sequence[syntax.Binding] = ()
    ) -> None:
        self._defines = defines
        self._variants = {variant.lower() for variant in variants}
        self.lister = Lister(facts)
        self._recursions = self._calls = self._steps = self._tries = self._forks = 0
        #: Both ways of a fork tend to make the same calls, which would double at each level.
        self._applied: dict[tuple[Closure, Value], Value] = {}

    @property
    def _probing(self) -> bool:
        return self.lister.is_blind

    def evaluate(self, expr: syntax.Expr, env: Environment) -> Value:
        try:
            # Nearly all expressions are these two, and `match` is slow to try a class.
            if type(expr) is syntax.Var:
                return self.lookup(expr, env)
            if type(expr) is syntax.Operation:
                return self._operation(expr, env)
            match expr:
                case syntax.Literal(_, text, is_tag):
                    return Tag(text) if is_tag else text.lower() in self._variants
                case syntax.Function():
                    return Closure(expr, env)
                case syntax.LetIn(_, let, body):
                    return self.evaluate(body, self.let(let, env))
                case syntax.MatchTag(_, subject, cases):
                    return self._match_tag(self.cases(subject, cases, env), cases, env)
                case syntax.MatchSet():
                    return self._match_set(expr, env)
            raise AssertionError(expr)
        except RelmodelError as error:
            raise error.at(expr.span) from None

    def lookup(self, variable: syntax.Var, env: Environment) -> Value:
        value = env.get(variable.name)
        if value is None:
            raise UnboundNameError(variable, env)
        return value.force() if isinstance(value, Lazy) else value

    def _operation(self, expr: syntax.Operation, env: Environment) -> Value:
        args = expr.args
        match expr.operator:
            case "apply":
                return self._apply(self.evaluate(args[0], env), self.evaluate(args[1], env))
            case "0":
                return terms.NOTHING
            case "_":
                return UNIVERSE
            case "try":
                return self._try(args[0], args[1], env)
            case "if":
                then, otherwise = (partial(self.evaluate, arg, env) for arg in args[1:])
                outcome = self.evaluate(args[0], env)
                if isinstance(outcome, Term):
                    return self._fork(outcome, then, otherwise)
                return then() if outcome else otherwise()
            case "not":
                return not self.evaluate(args[0], env)
            case "&&":
                return all(self.evaluate(arg, env) for arg in args)
            case "||":
                return any(self.evaluate(arg, env) for arg in args)
            case "=" | "<=" | "in":
                return self.lister.settled(self._compare(expr, env))
            case ";":
                values = [self._factor(arg, env) for arg in args]
            case _:
                values = [self.evaluate(arg, env) for arg in args]
        return self.operate(expr.operator, values, [arg.span for arg in args])

    def operate(self, operator: str, values: Sequence[Value], spans: Sequence[Span]) -> Value:
        # Terms alone, by far the commonest operands, need nothing written out or taken both ways.
        if operator in (",", "{}") or set(map(type, values)) == {Term}:
            return apply_operator(operator, values, spans)
        if operator in ("|", "&", "\\"):
            values = list(map(self.written_out, values))
        elif operator == "++":
            values = [*values[:-1], self.written_out(values[-1])]
        return each_way(lambda plain: apply_operator(operator, plain, spans), tuple(values))

    def written_out(self, value: Value) -> Value:
        if isinstance(value, UNLISTED):
            return as_set(self.lister.members(value).items())
        return value

    def _factor(self, expr: syntax.Expr, env: Environment) -> Value:
        """herd7 stops at the first empty operand of `;`, and shipped models rely on it."""
        try:
            return self.evaluate(expr, env)
        except InputError as error:
            return terms.make(Op.ERROR, Kind.RELATION, data=error)

    def _try(self, first: syntax.Expr, second: syntax.Expr, env: Environment) -> Value:
        value, fallback = self.attempt(first, env), partial(self.evaluate, second, env)
        if isinstance(value, Term) and value.has_error:
            return self._fork(failure(value), fallback, partial(without_errors, value))
        return fallback() if value is None else value

    def attempt(self, expr: syntax.Expr, env: Environment) -> Value | None:
        """Evaluate the first part of a `try`."""
        self._tries += 1
        try:
            value = self.evaluate(expr, env)
        except InputError:
            return None
        finally:
            self._tries -= 1
        is_broken = isinstance(value, Term) and failure(value) is ALWAYS
        return None if is_broken else value

    def _compare(self, expr: syntax.Operation, env: Environment) -> Condition:
        left, right = (self.evaluate(arg, env) for arg in expr.args)
        if expr.operator == "in" and not isinstance(right, Term) and right is not UNIVERSE:
            return contains(self.lister.members(right), left)
        if expr.operator == "in":
            left = as_set([(left, ALWAYS)])
        if isinstance(left, Term) or isinstance(right, Term) or right is UNIVERSE:
            kind = common_kind([left, right]) or Kind.SET
            left, right = typed([left, right], [arg.span for arg in expr.args], kind)
            if expr.operator != "=":
                return is_within(left, right)
        if expr.operator == "=":
            return equal(self.written_out(left), self.written_out(right))
        return subset(self.lister.members(left), self.lister.members(right))

    def _fork(
        self, condition: Condition, then: Callable[[], Value], otherwise: Callable[[], Value]
    ) -> Value:
        """Evaluate one way if the condition is decided, and else both."""
        if condition in (ALWAYS, NEVER):
            return then() if condition is ALWAYS else otherwise()
        self._forks += 1
        try:
            return either(condition, then(), otherwise())
        except InputError as error:
            if self._tries:
                message = f"a 'try' that fails in some candidates only ({error.message})"
                raise UnsupportedError(message, error.span) from None
            raise
        finally:
            self._forks -= 1

    def _apply(self, function: Value, argument: Value) -> Value:
        if callable(function):
            return each_way(function, argument)
        if isinstance(function, Either):
            calls = (partial(self._apply, x, argument) for x in (function.then, function.otherwise))
            return self._fork(function.condition, *calls)
        if not isinstance(function, Closure) or isinstance(function.definition, syntax.Procedure):
            raise InputError(f"expected a function, found {describe(function)}")
        return self._recognised(function, argument) or self._run(function, argument)

    def _recognised(self, function: Closure, argument: Value) -> Value | None:
        """Return the result of an application that is one of the idioms."""
        if isinstance(argument, Term):
            if not _takes_apart(function) or not simplify(argument).static:
                return None
        elif self._probing:
            return None
        probe = partial(self._probe, function)
        listed = Lazy(partial(self._run, function, argument))
        if isinstance(argument, Term):
            return idioms.of_term(probe, argument, listed, self.lister)
        return idioms.of_value(probe, argument, listed, self.lister)

    def _run(self, function: Closure, argument: Value) -> Value:
        if self._forks and (function, argument) in self._applied:
            return self._applied[function, argument]
        definition = function.definition
        assert isinstance(definition, syntax.Function)
        with self:
            scope = bind(definition.parameter, argument, function.environment)
            result = self.evaluate(definition.body, scope)
        if self._forks:
            self._applied[function, argument] = result
        return result

    def __enter__(self) -> None:
        """Enter a function, a procedure or a recursive definition."""
        limits.budget().check()
        self._steps += 1
        if self._calls >= limits.CALL_DEPTH:
            raise UnsupportedError(f"recursion more than {limits.CALL_DEPTH} calls deep")
        if self._steps > limits.UNFOLDING_STEPS:
            raise UnsupportedError(f"more than {limits.UNFOLDING_STEPS} calls to unfold the model")
        self._calls += 1

    def __exit__(self, *_: object) -> None:
        self._calls -= 1

    def _probe(self, function: Closure, argument: Value) -> Value | None:
        was_blind, self.lister.is_blind = self.lister.is_blind, True
        try:
            return self._apply(function, argument)
        except LimitError:
            raise
        except RelmodelError:
            return None
        finally:
            self.lister.is_blind = was_blind

    def _match_set(self, expr: syntax.MatchSet, env: Environment) -> Value:
        subject = self.evaluate(expr.subject, env)
        is_empty, parts = self.lister.split(subject, middle=bool(expr.names[0]))
        if is_empty is ALWAYS:
            return self.evaluate(expr.if_empty, env)
        return self._fork(
            is_empty,
            partial(self.evaluate, expr.if_empty, env),
            partial(self.evaluate, expr.otherwise, bind(expr.names, parts, env)),
        )

    def _match_tag(
        self,
        taken: Sequence[tuple[str, Condition]],
        cases: dict[str, syntax.Expr],
        env: Environment,
    ) -> Value:
        (case, condition), *others = taken
        this = partial(self.evaluate, cases[case], env)
        return self._fork(
            condition if others else ALWAYS, this, partial(self._match_tag, others, cases, env)
        )

    def cases(
        self, subject: syntax.Expr, cases: Collection[str], env: Environment
    ) -> list[tuple[str, Condition]]:
        """Return each case that a tag may select, with where it does."""
        taken = []
        for tag, condition in ways(self.evaluate(subject, env)).items():
            if not isinstance(tag, Tag):
                raise InputError(f"expected a tag, found {describe(tag)}", subject.span)
            if tag.name not in cases and "_" not in cases:
                raise InputError(f"no case matches the tag '{tag.name}", subject.span)
            taken.append((tag.name if tag.name in cases else "_", condition))
        return taken

    def let(self, let: syntax.Let, env: Environment) -> Environment:
        inner = dict(env)
        if not let.recursive:
            for binding in let.bindings:
                self.define(binding, env, inner)
            return inner
        names = [_single_name(binding) for binding in let.bindings]
        relations = [b for b in let.bindings if not isinstance(b.value, syntax.Function)]
        solved = Lazy(partial(self._recursion, relations, inner))
        for name, binding in zip(names, let.bindings, strict=True):
            if isinstance(binding.value, syntax.Function):
                inner[name] = self.replaced(name, Closure(binding.value, inner), inner)
            else:
                inner[name] = Lazy(partial(_item, solved, relations.index(binding)))
        return inner

    def define(self, binding: syntax.Binding, env: Environment, into: Environment) -> None:
        pattern, span = binding.pattern, binding.span
        if isinstance(pattern, str):
            value = Lazy(lambda: named(pattern, span, self.evaluate(binding.value, env)))
            into[pattern] = self.replaced(pattern, value, env)
            return
        parts = Lazy(lambda: bind(pattern, self.evaluate(binding.value, env), {}))
        for name in pattern:
            into[name] = self.replaced(name, Lazy(partial(_item, parts, name)), env)

    def replaced(self, name: str, value: Value, env: Environment) -> Value:
        """Return what a name is bound to, once the user's replacements for it are applied."""
        for define in self._defines:
            if define.pattern == name:
                value = Lazy(partial(self._replacement, define, name, value, env))
        return value

    def _replacement(
        self, define: syntax.Binding, name: str, original: Value, env: Environment
    ) -> Value:
        try:
            value = self.evaluate(define.value, env | {name: original})
        except UnboundNameError as error:
            if error.span and error.span.source != define.span.source:
                raise
            raise ReplacementError(error.explained().message, error.span) from None
        # `{}` has every type, so `= 0` can remove a set as well as a relation.
        return EMPTY if value is terms.NOTHING else named(name, define.span, value)

    def _round(self, binding: syntax.Binding, env: Environment) -> Value:
        """Evaluate the body of a recursive definition once."""
        body = Lazy(partial(self.evaluate, binding.value, env))
        with self:
            return self.replaced(_single_name(binding), body, env).force()

    def _recursion(self, bindings: list[syntax.Binding], env: Environment) -> list[Value]:
        names = [_single_name(binding) for binding in bindings]
        depth = self._recursions
        self._recursions += 1
        try:
            # Starting from {}, which has every type, each round learns the kinds of more names.
            scope = env | dict.fromkeys(names, EMPTY)
            kinds: list[Kind | None] = [None] * len(names)
            for _ in names:
                for i, binding in enumerate(bindings):
                    if kinds[i] is None and (kind := kind_of(self._round(binding, scope))):
                        kinds[i] = kind
                        scope = scope | {names[i]: terms.variable(depth, i, kind)}
            variables = [terms.variable(depth, i, k or Kind.RELATION) for i, k in enumerate(kinds)]
            scope = env | dict(zip(names, variables, strict=True))
            bodies = [
                named(name, b.span, as_term(self._round(b, scope), variable.kind))
                for name, b, variable in zip(names, bindings, variables, strict=True)
            ]
        finally:
            self._recursions = depth
        recursion = terms.make(Op.RECURSION, Kind.RELATION, tuple(bodies), depth)
        return [
            named(names[i], b.span, terms.make(Op.COMPONENT, bodies[i].kind, (recursion,), i))
            for i, b in enumerate(bindings)
        ]


def _takes_apart(function: Closure) -> bool:
    """Whether the first thing that a function does is to `match` the set that it is given."""
    match function.definition:
        case syntax.Function(_, parameter, syntax.MatchSet(_, syntax.Var(_, subject))):
            return subject == parameter
    return False


def _item(container: Lazy, key: int | str) -> Value:
    return container.force()[key]


def named(name: str, span: Span, value: Value) -> Value:
    return terms.named(Name(name, span), value) if isinstance(value, Term) else value


def _single_name(binding: syntax.Binding) -> str:
    if not isinstance(binding.pattern, str):
        raise InputError("'let rec' binds names, not tuples", binding.span)
    return binding.pattern


def bind(pattern: syntax.Pattern, value: Value, env: Environment) -> Environment:
    if isinstance(pattern, str):
        return env | {pattern: value}
    if not isinstance(value, tuple) or len(value) != len(pattern):
        raise InputError(f"expected {len(pattern)} values in parentheses, found {describe(value)}")
    return env | dict(zip(pattern, value, strict=True))
