"""Evaluation of cat expressions to terms: functions, tuples and matches vanish here."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from itertools import permutations, product

from relmodel.algebra import terms
from relmodel.algebra.plan import Facts
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import Kind, Name, Op, Term
from relmodel.base import limits
from relmodel.base.errors import InputError, RelmodelError, UnsupportedError, suggestion
from relmodel.base.source import Span
from relmodel.cat import idioms, syntax
from relmodel.cat.operators import apply_operator, common_kind, typed
from relmodel.cat.values import (
    EMPTY,
    UNIVERSE,
    Classes,
    Closure,
    Environment,
    Lazy,
    Orders,
    OrdersByClass,
    Tag,
    Value,
    as_term,
    describe,
    from_pairs,
    in_order,
    kind_of,
    make_set,
    outside,
    unfinished,
)

_FROM_COS = frozenset({"co", "coi", "coe", "fr", "fri", "fre", "ca"})
_LONGEST_LISTED_ORDER = 6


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
            return InputError(f'{self.message}; include "cos.cat" to define it', self.span)
        return InputError(self.message + suggestion(self.name, self._known), self.span)


class ReplacementError(RelmodelError):
    """A mistake in a `--define`. It is no InputError, which a model's `try` would hide."""


class Evaluator:
    """Evaluates expressions, knowing of the test's events only what `facts` say.

    A static term that the model takes apart is presumed empty if the facts do not give it.
    `consulted` records what was relied on, for the caller to confirm on each skeleton.
    """

    def __init__(
        self, variants: Collection[str], facts: Facts, defines: Sequence[syntax.Binding] = ()
    ) -> None:
        self._defines = defines
        self._variants = {variant.lower() for variant in variants}
        self._facts = facts
        self.consulted: dict[Term, frozenset[tuple[int, int]]] = {}
        self._recursions = self._calls = self._steps = 0
        self._probing = False

    def evaluate(self, expr: syntax.Expr, env: Environment) -> Value:
        try:
            match expr:
                case syntax.Var():
                    return self.lookup(expr, env)
                case syntax.Operation():
                    return self._operation(expr, env)
                case syntax.Literal(_, text, is_tag):
                    return Tag(text) if is_tag else text.lower() in self._variants
                case syntax.Function():
                    return Closure(expr, env)
                case syntax.LetIn(_, let, body):
                    return self.evaluate(body, self.let(let, env))
                case syntax.MatchTag(_, subject, cases):
                    return self.evaluate(cases[self.case(subject, cases, env)], env)
                case syntax.MatchSet():
                    return self._match_set(expr, env)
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
                value = self.attempt(args[0], env)
                return self.evaluate(args[1], env) if value is None else value
            case "if":
                return self._if(args[0], args[1], args[2], env)
            case "not":
                return not self.evaluate(args[0], env)
            case "&&":
                return all(self.evaluate(arg, env) for arg in args)
            case "||":
                return any(self.evaluate(arg, env) for arg in args)
            case "=" | "<=" | "in":
                return self._compare(expr, env)
            case ";":
                values = [self._factor(arg, env) for arg in args]
            case _:
                values = [self.evaluate(arg, env) for arg in args]
        return self.operate(expr.operator, values, [arg.span for arg in args])

    def operate(self, operator: str, values: Sequence[Value], spans: Sequence[Span]) -> Value:
        return apply_operator(operator, values, spans)

    def _factor(self, expr: syntax.Expr, env: Environment) -> Value:
        """herd7 stops at the first empty operand of `;`, and shipped models rely on it."""
        try:
            return self.evaluate(expr, env)
        except InputError as error:
            return terms.make(Op.ERROR, Kind.RELATION, data=error)

    def attempt(self, expr: syntax.Expr, env: Environment) -> Value | None:
        """Evaluate the first part of a `try`."""
        try:
            value = self.evaluate(expr, env)
        except InputError:
            return None
        return None if isinstance(value, Term) and unfinished(value) else value

    def _compare(self, expr: syntax.Operation, env: Environment) -> bool | Term:
        """Return the outcome, or a term that is empty in just the candidates where it is true."""
        left, right = (self.evaluate(arg, env) for arg in expr.args)
        if expr.operator == "in":
            left = make_set([left])
        if not isinstance(left, Term) and not isinstance(right, Term):
            if expr.operator == "=":
                if not (isinstance(left, frozenset) and isinstance(right, frozenset)):
                    left, right = make_set([left]), make_set([right])
                return not outside(left, right) and not outside(right, left)
            return not outside(self.members(left), self.members(right))
        kind = common_kind([left, right]) or Kind.RELATION
        left, right = typed([left, right], [arg.span for arg in expr.args], kind)
        excess = terms.difference(left, right)
        if expr.operator == "=":
            excess = terms.union(excess, terms.difference(right, left))
        return not self.members(excess) if simplify(excess).static else excess

    def _if(
        self, condition: syntax.Expr, then: syntax.Expr, otherwise: syntax.Expr, env: Environment
    ) -> Value:
        outcome = self.evaluate(condition, env)
        if not isinstance(outcome, Term):
            return self.evaluate(then if outcome else otherwise, env)
        values = [self.evaluate(then, env), self.evaluate(otherwise, env)]
        kind = common_kind(values)
        if kind is None:
            raise UnsupportedError("a condition on rf or co must choose between sets or relations")
        when_true, when_false = typed(values, [then.span, otherwise.span], kind)
        events = outcome if outcome.kind is Kind.SET else terms.domain(outcome)
        failed = terms.range_(terms.product(events, terms.EVENTS))
        if kind is Kind.RELATION:
            failed = terms.product(failed, terms.EVENTS)
        return terms.union(
            terms.difference(when_true, failed), terms.intersection(when_false, failed)
        )

    def _apply(self, function: Value, argument: Value) -> Value:
        if callable(function):
            return function(argument)
        if not isinstance(function, Closure) or isinstance(function.definition, syntax.Procedure):
            raise InputError(f"expected a function, found {describe(function)}")
        if not self._probing and (
            known := idioms.recognise(partial(self._probe, function), argument)
        ):
            return known
        definition = function.definition
        with self:
            return self.evaluate(
                definition.body, bind(definition.parameter, argument, function.environment)
            )

    def __enter__(self) -> None:
        """Enter a function, a procedure or a recursive definition."""
        self._steps += 1
        if self._calls >= limits.CALL_DEPTH:
            raise UnsupportedError(f"recursion more than {limits.CALL_DEPTH} calls deep")
        if self._steps > limits.UNFOLDING_STEPS:
            raise UnsupportedError(f"more than {limits.UNFOLDING_STEPS} calls to unfold the model")
        self._calls += 1

    def __exit__(self, *_: object) -> None:
        self._calls -= 1

    def _probe(self, function: Closure, argument: Value) -> Value | None:
        self._probing = True
        try:
            return self._apply(function, argument)
        except RelmodelError:
            return None
        finally:
            self._probing = False

    def members(self, value: Value) -> frozenset[Value]:
        """List a set. For a term, that depends on the test."""
        match value:
            case frozenset():
                return value
            case Term():
                return from_pairs(self._pairs(value), value.kind)
            case Classes(equivalence):
                return make_set(self._classes(equivalence))
            case OrdersByClass(orders):
                squares = (terms.product(x, x) for x in self._classes(orders.pairs))
                return frozenset(Orders((orders._replace(pairs=x),)) for x in squares)
            case Orders(factors, None):
                lists = [self._orders(x, f.base) for f in factors for x in self._classes(f.pairs)]
                return make_set(terms.union(terms.NOTHING, *picks) for picks in product(*lists))
        if value is UNIVERSE:
            return self.members(terms.EVENTS)
        raise InputError(f"expected a set, found {describe(value)}")

    def _pairs(self, term: Term) -> frozenset[tuple[int, int]]:
        term = simplify(term)
        if term.op in (Op.EMPTY, Op.CONSTANT):
            return term.data or frozenset()
        if error := unfinished(term):
            raise error
        if self._probing or not term.static:
            raise UnsupportedError(
                "taking apart a set that depends on rf, FW, co or a 'let rec' under way"
            )
        return self.consulted.setdefault(term, self._facts.get(term, frozenset()))

    def _classes(self, equivalence: Term) -> list[Term]:
        pairs = self._pairs(equivalence)
        leaders = sorted({a for a, _ in pairs} - {b for a, b in pairs if a < b})
        return [terms.constant(((b, b) for a, b in pairs if a == x), Kind.SET) for x in leaders]

    def _orders(self, events: Term, base: Term) -> list[Term]:
        numbers = sorted(a for a, _ in events.data)
        if len(numbers) > _LONGEST_LISTED_ORDER:
            raise UnsupportedError(f"listing the orders of {len(numbers)} events one by one")
        needed = self._pairs(terms.intersection(terms.closure(base), terms.product(events, events)))
        orders = (
            {(a, b) for i, a in enumerate(line) for b in line[i + 1 :]}
            for line in permutations(numbers)
        )
        return [terms.constant(order, Kind.RELATION) for order in orders if needed <= order]

    def _match_set(self, expr: syntax.MatchSet, env: Environment) -> Value:
        members = in_order(self.members(self.evaluate(expr.subject, env)))
        if not members:
            return self.evaluate(expr.if_empty, env)
        at = len(members) // 2 if expr.names[0] else 0
        parts = (frozenset(members[:at]), members[at], frozenset(members[at + 1 :]))
        return self.evaluate(expr.otherwise, bind(expr.names, parts, env))

    def case(self, subject: syntax.Expr, cases: Collection[str], env: Environment) -> str:
        """Return the case that a tag selects."""
        tag = self.evaluate(subject, env)
        if not isinstance(tag, Tag):
            raise InputError(f"expected a tag, found {describe(tag)}", subject.span)
        if tag.name not in cases and "_" not in cases:
            raise InputError(f"no case matches the tag '{tag.name}", subject.span)
        return tag.name if tag.name in cases else "_"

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
