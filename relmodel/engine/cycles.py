"""Values that depend on themselves through rf, solved for one candidate."""

from __future__ import annotations

from collections.abc import Mapping

from relmodel.base.errors import UnsupportedError
from relmodel.events.equations import Problem, bind, satisfiable, solutions, trials
from relmodel.events.skeletons import Skeleton, shown_as
from relmodel.program.expressions import (
    SYMBOLIC,
    Address,
    Apply,
    Expr,
    Free,
    Slot,
    Value,
    fold,
    subexpressions,
    substitute,
)


def final_states(
    skeleton: Skeleton, sources: Mapping[int, int], finals: Mapping[Address, int]
) -> list[tuple[Value, ...]]:
    """Return the observed values of each solution that passes the filter."""
    test = skeleton.test
    equations, (constraints, observed) = _state_problem(skeleton, sources, finals)
    if not test.architecture.orders_within_instructions:
        if _feeds_its_own_read(skeleton, sources, equations):
            return []
    solved: dict[Expr, Expr] = {}
    for read, written in equations:
        value = substitute(written, dict(solved))
        if read in subexpressions(value):
            constraints.append(fold("==", read, value))
        else:
            solved = {x: substitute(y, {read: value}) for x, y in solved.items()} | {read: value}
    asked = [test.filter, *(condition.proposition for condition in test.conditions)]
    states: dict[tuple[Value, ...], None] = {}
    for rest, values in solutions(bind((constraints, observed), solved)):
        if not satisfiable(rest):
            raise UnsupportedError("values that depend on themselves in this way", test.span)
        found = [_with_names(values)]
        if test.architecture.free_values_match:
            found += (x for _, x in trials((rest, values), asked))  # type: ignore[misc]
        for state in found:
            known: dict[Expr, Expr] = {Slot(i): value for i, value in enumerate(state)}
            if substitute(skeleton.filter, known) != 0:
                states[tuple(state)] = None
    return list(states)


def _feeds_its_own_read(
    skeleton: Skeleton, sources: Mapping[int, int], equations: list[tuple[Slot, Expr]]
) -> bool:
    """Whether what an instruction such as INC writes comes round to its own read.

    No machine does that. But no edge of po joins the two, so models leave it to the tool.
    """
    uses = {
        read.number: [part.number for part in subexpressions(value) if type(part) is Slot]
        for read, value in equations
    }
    events = skeleton.events
    for reader, write in sources.items():
        for read in uses[reader]:
            if read != write and events[read].step == events[write].step:
                reached = [read]
                for other in reached:
                    reached += [x for x in uses[other] if x not in reached]
                if reader in reached:
                    return True
    return False


def _state_problem(
    skeleton: Skeleton, sources: Mapping[int, int], finals: Mapping[Address, int]
) -> tuple[list[tuple[Slot, Expr]], Problem]:
    """Return each read's equation and the rest, with slots numbered across all threads."""

    def renumber(expr: Expr | None, thread: int) -> Expr:
        assert expr is not None
        slots = (part for part in subexpressions(expr) if type(part) is Slot)
        return substitute(expr, {x: Slot(skeleton.starts[thread] + x.number) for x in slots})

    def written(write: int) -> Expr:
        return renumber(skeleton.events[write].value, skeleton.thread_of(write))

    constraints = [
        renumber(c, t) for t, path in enumerate(skeleton.paths) for c in path.constraints
    ]
    observed = [
        shown_as(x, written(finals[x.place]))
        if isinstance(x.place, Address)
        else renumber(skeleton.register(x), x.thread or 0)
        for x in (skeleton.test.observed if skeleton.complete else ())
    ]
    return [(Slot(r), written(w)) for r, w in sources.items()], (constraints, observed)


def _with_names(observed: list[Expr]) -> list[Value]:
    """Call each undetermined value S and a number, the same for equal ones."""
    names: dict[Expr, Free] = {}
    state: list[Value] = []
    for expr in observed:
        value = expr
        while type(value) is Apply and value.name in ("signed", "unsigned"):
            value = value.args[0]
        if type(value) in SYMBOLIC:
            value = names.setdefault(value, Free(f"S{len(names) + 1}"))
        state.append(value)  # type: ignore[arg-type]  # no longer symbolic
    return state
