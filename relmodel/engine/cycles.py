"""Values that depend on themselves through rf, solved for one candidate."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.limits import budget
from relmodel.base.memos import memo
from relmodel.engine.equations import Equation, Problem, Solutions, origin, slots, with_names
from relmodel.engine.states import State
from relmodel.events.skeletons import Skeleton, shown_as
from relmodel.program.expressions import (
    Address,
    Apply,
    Expr,
    Free,
    Invalid,
    Slot,
    subexpressions,
    substitute,
)
from relmodel.program.litmus import Observed
from relmodel.sat.circuit import TooLargeError

_INT_BITS = 32
#: These give a truth for an S, as it is equal to nothing else.
_ON_FREE_VALUES = ("==", "!=", "not", "and", "or")


class Choice(NamedTuple):
    """What a candidate's values follow from."""

    #: The write that each read takes, if it exists.
    sources: Mapping[int, int]
    finals: Mapping[Address, int]
    #: 1 or 0 for each guard.
    guards: Sequence[int] = ()


def final_states(skeleton: Skeleton, choice: Choice, exhaustive: bool = True) -> Sequence[State]:
    """Return the state of each solution that passes the filter.

    If not `exhaustive`, return only enough of them to settle each condition.
    """
    written, constraints, observed = _expressions(skeleton, choice)
    test = skeleton.test
    if not test.architecture.orders_within_instructions:
        if _feeds_its_own_read(skeleton, choice.sources, written):
            return []
    known, cyclic = _eliminated(written)
    # Numbered afresh, the same problem comes up in many candidates.
    fresh: dict[Expr, Expr] = {read: Slot(i) for i, (read, _) in enumerate(cyclic)}

    def final(expr: Expr) -> Expr:
        return substitute(substitute(expr, known), fresh)

    def equation(number: int, read: Slot, value: Expr) -> Equation:
        """An access that has no size is an int, unless a copy of it has a narrower type."""
        copies = (origin(substitute(x, known), copied=True)[0] == read for x in observed)
        shown = (x.bits for x in compress(test.observed, copies) if x.bits)
        bits = 8 * skeleton.events[read.number].size or min([_INT_BITS, *shown])
        return Equation(Slot(number), final(value), bits)

    problem = Problem(
        equations=tuple(equation(i, *x) for i, x in enumerate(cyclic)),
        constraints=tuple(map(final, constraints)),
        observed=tuple(map(final, observed)),
        shown_bits=tuple(x.bits for x in test.observed),
        propositions=tuple(x.proposition for x in test.conditions if skeleton.complete),
    )
    if not test.architecture.free_values_match:
        problem = _with_copies_named(problem, skeleton.filter)
    problem = problem._replace(
        constraints=(*problem.constraints, problem.over_reads(skeleton.filter)),
        observed=problem.observed[: test.shown if skeleton.complete else 0],
    )
    try:
        return _states(problem, exhaustive)
    except (InputError, UnsupportedError) as error:
        reads = [cyclic[x.read.number][0] for x in problem.equations]
        reads += (read for read, value in written if slots(value))
        raise error.at(skeleton.position(reads[0].number) if reads else test.span) from None


def some_state(skeleton: Skeleton, choice: Choice) -> State | None:
    """Return a state of a candidate that may be forbidden, and so must not stop its test.

    The state is empty if it is undefined or too hard to find.
    """
    try:
        return next(iter(final_states(skeleton, choice, exhaustive=False)), None)
    except (InputError, UnsupportedError):
        return ()


def _eliminated(
    written: list[tuple[Slot, Expr]],
) -> tuple[dict[Expr, Expr], list[tuple[Slot, Expr]]]:
    """Return most reads' values in terms of a few, and the equations of those few."""
    known: dict[Expr, Expr] = {}
    cyclic = []
    # Backwards, so that a cycle is reported at its first read.
    for read, expr in reversed(written):
        value = substitute(expr, dict(known))
        if read in subexpressions(value):
            cyclic.append((read, value))
        else:
            known = {x: substitute(y, {read: value}) for x, y in known.items()} | {read: value}
    return known, cyclic


def _with_copies_named(problem: Problem, filter_: Expr) -> Problem:
    """Follow herd7 on a value that is only ever copied: it is an S, equal to no constant."""
    asked = (x for expr in (filter_, *problem.propositions) for x in subexpressions(expr))
    if any(type(x) is Apply and x.name not in _ON_FREE_VALUES for x in asked):
        return problem
    computed = (x for i, x in enumerate(problem.observed) if not problem.carried(i, copied=True))
    used = slots(*problem.constraints, *computed)
    for read, written, bits in problem.equations:
        source, narrowest = origin(written, copied=True)
        if source != read or narrowest < bits:
            used |= {read, *slots(written)}
    names: dict[Expr, Expr] = {
        read: Free(f"S{read.number}") for read, _, _ in problem.equations if read not in used
    }
    return problem._replace(
        equations=tuple(x for x in problem.equations if x.read in used),
        observed=tuple(substitute(x, names) for x in problem.observed),
    )


@memo(1 << 12)
def _states(problem: Problem, exhaustive: bool) -> Sequence[State]:
    if 0 in problem.constraints:
        return ()
    if problem.equations:
        try:
            return tuple(Solutions(problem, budget()).states(exhaustive))
        except TooLargeError:
            raise UnsupportedError(
                "this value depends on itself through too much arithmetic"
            ) from None
    state = with_names(problem.observed)
    for value in (*problem.constraints, *state):
        if type(value) is Invalid:
            raise InputError(value)
    return (state,)


def _feeds_its_own_read(
    skeleton: Skeleton, sources: Mapping[int, int], equations: list[tuple[Slot, Expr]]
) -> bool:
    """Whether what an instruction such as INC writes comes round to its own read.

    No machine does that. But no edge of po joins the two, so models leave it to the tool.
    """
    uses = {read.number: [slot.number for slot in slots(value)] for read, value in equations}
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


def _expressions(
    skeleton: Skeleton, choice: Choice
) -> tuple[list[tuple[Slot, Expr]], list[Expr], list[Expr]]:
    """Return the reads' values, the constraints and the observed values, with slots renumbered."""
    sources, finals, guards = choice

    def meaning(slot: Slot, thread: int) -> Expr:
        if slot.number < 0:
            return guards[skeleton.guard_starts[thread] + ~slot.number]
        return Slot(read) if (read := skeleton.starts[thread] + slot.number) in sources else 0

    def renumber(expr: Expr | None, thread: int) -> Expr:
        assert expr is not None
        return substitute(expr, {x: meaning(x, thread) for x in slots(expr)})

    def written(write: int) -> Expr:
        return renumber(skeleton.events[write].value, skeleton.thread_of(write))

    constraints = [
        renumber(c, t) for t, path in enumerate(skeleton.paths) for c in path.constraints
    ]

    def last(place: Observed) -> Expr:
        if place.thread == -1:
            whole = skeleton.register(place)
            cells = skeleton.test.observed
            return substitute(whole, {x: last(cells[x.number]) for x in slots(whole)})
        if not isinstance(place.place, Address):
            return renumber(skeleton.register(place), place.thread or 0)
        # If a thread stops short, memory has no final value, and the filter does not ask for one.
        return shown_as(place, written(finals[place.place])) if skeleton.complete else 0

    observed = [last(x) for x in skeleton.test.observed]
    return [(Slot(r), written(w)) for r, w in sources.items()], constraints, observed
