"""Control barriers: whom each one meets, and when a thread waits at one for ever.

A thread counts its arrivals in registers that no test can name. An execution in which a thread
would never leave a barrier has no final state, so a filter on those registers drops it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from typing import NamedTuple

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.formats.gpu.dartagnan.instructions import value
from relmodel.formats.litmus.operands import number
from relmodel.program.architecture import Predefined, event_set, relation
from relmodel.program.expressions import Expr, Reg, Slot, op
from relmodel.program.instructions import Assign, Either, Emit, Jump, Label, Operation, flattened
from relmodel.program.litmus import Observed, Test, Thread, Wait
from relmodel.program.logic import all_of

_PLAIN, _NAMED = "arrivals at barrier ", "resource of barrier "
_QUORUM, _IN_QUORUM, _ARRIVED = ": quorum", ": in the quorum", ": arrived"


def barrier_names(group: str) -> dict[str, Predefined]:
    """`group` relates the threads that can meet at a barrier."""
    return {
        "CBAR": event_set("control barriers"),
        "ARRIVE": event_set("control barriers that signal and do not wait"),
        "LATE": event_set("control barriers that arrive after their quorum is complete"),
        "same-barrier": relation("control barriers with the same number"),
        "same-meeting": relation("control barriers with the same resource or count of arrivals"),
        "syncbar": relation(
            "from a control barrier to those that wait for it",
            rf"[CBAR \ LATE] ; same-barrier & same-meeting & {group} ; [CBAR \ ARRIVE]",
        ),
    }


def barrier(operands: list[str], tags: Iterable[str]) -> list[Operation]:
    """The operands are the barrier's number and, for a named one, a resource and a quorum."""
    if not 1 <= len(operands) <= 3:
        raise InputError("expected a barrier's number, and optionally a resource and a quorum")
    # Dartagnan compares the number as it is written, so 0 and 00 are different barriers.
    number(operands[0])
    name = (_NAMED if operands[1:] else _PLAIN) + operands[0]
    meeting = value(operands[1]) if operands[1:] else op("+", Reg(name), 1)
    keys = (("same-barrier", name), ("same-meeting", Reg(name)))
    event = Emit(frozenset({"CBAR", *tags}), keys=keys)
    if not operands[1:]:
        return [Assign(name, meeting), event]
    on_time = (Assign(name + _IN_QUORUM, 1), event)
    if not operands[2:]:
        return [Assign(name, meeting), Assign(name + _ARRIVED, 1), *on_time]
    late = (event._replace(tags=event.tags | {"LATE"}),)
    quorum = Assign(name + _QUORUM, value(operands[2]))
    return [Assign(name, meeting), Assign(name + _ARRIVED, 1), quorum, Either((on_time, late))]


class _Meeting(NamedTuple):
    """Barrier instructions, each given by its thread and its place there."""

    name: str
    members: list[tuple[int, int]]
    #: The members that meet exactly these. That is all of them, unless their scopes differ.
    hosts: list[tuple[int, int]]


def _meetings(test: Test, groups: Mapping[str, str]) -> Iterator[_Meeting]:
    scopes = [dict(thread.scopes) for thread in test.threads]
    # For each name, the barriers of each thread and scope.
    barriers: dict[str, dict[tuple[int, str], list[tuple[int, int]]]] = {}
    for t, thread in enumerate(test.threads):
        for i, instruction in enumerate(thread.code):
            first = instruction.operations[0]
            if type(first) is Assign and first.register.startswith((_PLAIN, _NAMED)):
                tags = next(x.tags for x in flattened(instruction.operations) if type(x) is Emit)
                group = next(groups[tag] for tag in groups if tag in tags)
                barriers.setdefault(first.register, {}).setdefault((t, group), []).append((t, i))
    for name, parties in barriers.items():
        hosts: dict[tuple[tuple[int, str], ...], list[tuple[int, int]]] = {}
        for (t, group), own in parties.items():
            met = tuple(
                (u, other)
                for u, other in parties
                if scopes[t][group] == scopes[u][group] and scopes[t][other] == scopes[u][other]
            )
            hosts.setdefault(met, []).extend(own)
        for met, own in hosts.items():
            yield _Meeting(name, [member for party in met for member in parties[party]], own)


def drop_hangs(test: Test, groups: Mapping[str, str]) -> None:
    """Add to a test's filter that every thread gets past its barriers.

    `groups` gives, by a barrier's tag, the relation between the threads that it can meet.
    """
    slots: dict[Observed, Slot] = {}

    def final(thread: int, register: str) -> Slot:
        return slots.setdefault(
            Observed(register, thread, register), Slot(len(test.observed) + len(slots))
        )

    def total(conditions: Iterable[Expr]) -> Expr:
        return reduce(lambda a, b: op("+", a, b), conditions)

    waits: list[Wait] = []
    unmatched: list[Expr] = []
    for meeting in _meetings(test, groups):
        name, threads = meeting.name, list(dict(meeting.members))
        if name.startswith(_PLAIN):
            unmatched += (op("==", final(threads[0], name), final(t, name)) for t in threads[1:])
            for waiting in dict(meeting.hosts):
                own, others = final(waiting, name), [final(t, name) for t in threads]
                passes = all_of(op("<=", own, other) for other in others)
                before = all_of(op("<=", own, op("+", other, 1)) for other in others)
                waits.append(
                    Wait(waiting, _waiting(test, meeting, waiting), passes, before, passes)
                )
            continue
        for waiting in _with_quorum(test, meeting):
            quorum = final(waiting, name + _QUORUM)
            same = {t: op("==", final(t, name), final(waiting, name)) for t in threads}
            counted = total(op("and", final(t, name + _IN_QUORUM), x) for t, x in same.items())
            arrived = total(op("and", final(t, name + _ARRIVED), x) for t, x in same.items())
            passes, is_open = op("<=", quorum, counted), op("<=", quorum, arrived)
            unmatched.append(passes)
            waits.append(Wait(waiting, _waiting(test, meeting, waiting), passes, 1, is_open))
    if unmatched:
        test.observed, test.waits = [*test.observed, *slots], waits
        test.stated_filter, test.filter = test.filter, op("and", test.filter, *unmatched)


def _waiting(test: Test, meeting: _Meeting, thread: int) -> tuple[int, ...]:
    """Return where a thread waits, as opposed to only arriving."""
    code = test.threads[thread].code
    return tuple(
        i
        for t, i in meeting.hosts
        if t == thread
        and not any(type(x) is Emit and "ARRIVE" in x.tags for x in flattened(code[i].operations))
    )


def _with_quorum(test: Test, meeting: _Meeting) -> Iterator[int]:
    """Yield the threads that wait for a quorum, having checked that each member arrives once."""
    members = meeting.members
    for thread, i in meeting.hosts:
        if _is_jumped_over(test.threads[thread], i):
            message = "a named barrier that a jump may skip or repeat"
            raise UnsupportedError(message, test.position(thread, i))
        if type(test.threads[thread].code[i].operations[-1]) is Either:
            if len(dict(members)) < len(members):
                message = "a quorum for a barrier number that one thread uses twice"
                raise UnsupportedError(message, test.position(thread, i))
            yield thread


def _is_jumped_over(thread: Thread, place: int) -> bool:
    steps = [(i, x) for i, instruction in enumerate(thread.code) for x in instruction.operations]
    labels = {x.name: i for i, x in steps if type(x) is Label}
    return any((i < place) != (labels[x.label] < place) for i, x in steps if type(x) is Jump)
