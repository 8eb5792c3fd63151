"""A plan's choices as choice rules, its axioms as constraints, and its flags as atoms."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from relmodel.algebra import terms
from relmodel.algebra.plan import UNDEFINED_FLAG, Check, Plan, Query, Role
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import Name, Op, Shape, Term
from relmodel.tools.plan.definitions import Definitions
from relmodel.tools.plan.rules import Rules, Scope, variables
from relmodel.tools.plan.syntax import Body, atom, comment, constant, error, exactly_one, pool

T = TypeVar("T", bound=Hashable)


class ModelRules:
    """The rules of one model, which may have unfolded to several plans for one test."""

    def __init__(self, plans: Sequence[Plan], whole: Name) -> None:
        """`whole` stands for the model, where no definition is nearer."""
        self._plans = plans
        self.rules = Rules(Definitions(check.term for plan in plans for check in plan.checks))
        #: The signatures of the predicates that are chosen.
        self.chosen: list[str] = []
        for choice, guard in self._guarded(lambda plan: plan.choices):
            scope = self.rules.scope_of(choice, Scope(whole))
            self.rules.lines += ["", comment(f"choice of {scope.owner.text}")]
            if choice.op is Op.SELECT:
                options = (atom("option", choice.data.serial, i) for i in range(len(choice.args)))
                self.rules.add(exactly_one(options), [guard], scope.owner)
                self.chosen.append("option/2")
            else:
                self._choice(choice, guard, scope)
        for check, guard in self._guarded(lambda plan: plan.checks):
            self._check(check, guard)

    def _guarded(self, members: Callable[[Plan], Iterable[T]]) -> Iterator[tuple[T, Body]]:
        """Yield each member of any plan once, with the condition for it to apply."""
        owners: dict[T, set[int]] = {}
        for number, plan in enumerate(self._plans):
            for member in members(plan):
                owners.setdefault(member, set()).add(number)
        for member, numbers in owners.items():
            everywhere = len(numbers) == len(self._plans)
            yield member, [] if everywhere else [pool("unfolding", ([x] for x in sorted(numbers)))]

    def _choice(self, choice: Term, guard: Body, scope: Scope) -> None:
        rules, ends, shape = self.rules, variables(choice.kind), choice.data.shape
        name = rules.predicate(choice, scope)
        edge = atom(name, *ends)
        distinct = [] if shape is Shape.SUBSET else ["X != Y"]
        among, forced = (
            [[*guard, *body, *distinct] for body in rules.bodies(arg, scope)] for arg in choice.args
        )
        rules.add(f"{{ {edge} }}", among, scope.owner)
        if choice.args[1].op is not Op.EMPTY:
            rules.add("", [[*body, f"not {edge}"] for body in forced], scope.owner)
        if shape is Shape.PARTIAL_ORDER:
            rules.add("", [[f"{name}(X,Z)", f"{name}(Z,Y)", f"not {edge}"]], scope.owner)
        elif shape is Shape.ORDER:
            # A pair that is left out goes the other way, and the result has no cycle.
            before = rules.identifiers.like(f"{name} before")
            rules.add(f"{before}(X,Y)", [[edge], [f"{before}(X,Z)", f"{before}(Z,Y)"]], scope.owner)
            rules.add(f"{before}(Y,X)", [[*body, f"not {edge}"] for body in among], scope.owner)
            rules.add("", [[f"{before}(X,X)"]], scope.owner)
        self.chosen.append(f"{name}/{len(ends)}")

    def _check(self, check: Check, guard: Body) -> None:
        rules, scope = self.rules, Scope(Name(check.name or check.predicate.value, check.span))
        query = check.query if check.role is Role.FLAG else check.query.negation()
        never = query.negation().trivial
        if never and check.implied:
            return
        title = f"{check.role.value} {check.label}"
        rules.lines += ["", comment(title)]
        if never:
            rules.lines[-1] += f": no rule is needed  {comment(rules.position(check.span))}"
            return
        head = {
            Role.AXIOM: "",
            Role.FLAG: atom("flag", constant(check.label)),
            Role.UNDEFINED: atom("flag", constant(UNDEFINED_FLAG)),
            Role.ASSERTION: error(check.label if check.implied else f"{title} fails"),
        }[check.role]
        rules.add(head, [[*guard, *body] for body in self._holding(query, scope)], scope.owner)

    def _holding(self, query: Query, scope: Scope) -> list[Body]:
        """Return the ways in which a query can be true."""
        rules = self.rules
        if query.acyclic:
            witnesses: list[Body] = [rules.literals(terms.closure(query.term), ("X", "X"), scope)]
        else:
            witnesses = rules.bodies(query.term, scope)
        if query.negated:
            return witnesses
        found = rules.identifiers.like(f"{scope.owner.text} witness")
        rules.add(found, witnesses, scope.owner)
        return [[f"not {found}"]]

    def state_presumptions(self, whole: Name) -> None:
        """With no test, a model that takes sets of events apart is unfolded for empty ones."""
        for term in map(simplify, self._plans[0].facts):
            message = "the model takes this apart, and these rules are for when it is empty"
            self.rules.lines += ["", comment(f"{message}; --facts unfolds it for a test")]
            scope = self.rules.scope_of(term, Scope(whole))
            self.rules.add(error(message), self.rules.bodies(term, scope), scope.owner)
