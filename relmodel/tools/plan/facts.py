"""A skeleton's events, base relations and choices of writes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from relmodel.algebra.terms import Op, Term, walk
from relmodel.events.skeletons import Skeleton
from relmodel.tools.plan.cases import Case
from relmodel.tools.plan.rules import variables
from relmodel.tools.plan.syntax import Body, atom, comment, error, exactly_one, pool, rule


def skeleton_facts(case: Case, given: Mapping[Term, str], guard: Body) -> Iterator[str]:
    """`given` has the terms that the model's rules use and do not define."""
    skeleton = case.skeleton
    yield from (comment(_description(skeleton, i)) for i in range(len(skeleton.events)))
    # Another plan's recursion may name events that this skeleton lacks.
    used = set(walk([*case.plan.choices, *(check.query.term for check in case.plan.checks)]))
    for term, predicate in given.items():
        if term.op is Op.COMPONENT and term not in used:
            continue
        if term.static and (edges := case.edges(term)):
            arity = len(variables(term.kind))
            yield rule(pool(predicate, (edge[:arity] for edge in edges)), guard)
    for read, writes in skeleton.sources.items():
        yield rule(exactly_one(atom("rf", write, read) for write in writes), guard)
    for writes in skeleton.finals.values():
        yield rule(exactly_one(atom("fw", write) for write in writes), guard)
    if fault := skeleton.error():
        yield rule(error(fault.message), guard)


def _description(skeleton: Skeleton, number: int) -> str:
    event, thread = skeleton.events[number], skeleton.thread_of(number)
    if thread < 0:
        return f"{number}: initially {event.location}={event.value}"
    action = "R" * event.reads + "W" * (event.value is not None)
    access = f" ({action} {event.location})" if action else ""
    instruction = skeleton.test.threads[thread].code[event.instruction].text
    return f"{number}: P{thread} {instruction}{access}"
