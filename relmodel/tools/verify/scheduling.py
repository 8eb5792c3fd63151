"""Which threads a scheduler may leave waiting, after Dartagnan's ProgramEncoder.

The guarantee holds at each level of the threads' scopes, among the groups just below it.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from relmodel.program.expressions import Expr
from relmodel.program.litmus import Test
from relmodel.program.logic import all_of, any_of, implies, negation
from relmodel.program.stops import Fate, Finals, Unrolled
from relmodel.tools.verify.findings import Progress


class _Group(NamedTuple):
    has_started: Expr
    can_run: Expr
    #: That its threads have been run as they must be, if the group is owed progress.
    is_served: Expr


def _is_owed(progress: Progress, groups: Sequence[_Group], i: int) -> Expr:
    is_lowest = negation(any_of(group.can_run for group in groups[:i]))
    return {
        Progress.FAIR: 1,
        Progress.OBE: groups[i].has_started,
        Progress.HSA: is_lowest,
        Progress.HSA_OBE: any_of([is_lowest, groups[i].has_started]),
        Progress.LOBE: any_of(group.has_started for group in groups[i:]),
    }[progress]


def is_fair(test: Test, progress: Progress, finals: Finals, started: Sequence[Expr]) -> Expr:
    """Return the proposition that each thread that is stalled is owed nothing."""

    def group(threads: Sequence[int], level: int) -> _Group:
        if len(threads) == 1:
            can_run = finals.ended(threads[0], Fate.SPINNING, Fate.STALLED)
            is_served = negation(finals.ended(threads[0], Fate.STALLED))
            return _Group(started[threads[0]], can_run, is_served)
        members: dict[Hashable, list[int]] = {}
        for thread in threads:
            scopes = test.threads[thread].scopes
            members.setdefault(scopes[level] if level < len(scopes) else thread, []).append(thread)
        parts = [group(members[key], level + 1) for key in sorted(members, key=_rank)]
        can_run = any_of(x.can_run for x in parts)
        owed = (implies(_is_owed(progress, parts, i), x.is_served) for i, x in enumerate(parts))
        one_runs = implies(can_run, any_of(all_of([x.can_run, x.is_served]) for x in parts))
        return _Group(any_of(x.has_started for x in parts), can_run, all_of([*owed, one_runs]))

    return 1 if progress is Progress.FAIR else group(range(len(test.threads)), 0).is_served


def is_fair_to_program(program: Unrolled, progress: Progress) -> Expr:
    """A thread of C is stalled midway only under a guarantee that ignores who has started."""
    finals, threads = program.finals, range(len(program.test.threads))
    started = [negation(finals.ended(x, Fate.UNBORN, Fate.STALLED)) for x in threads]
    return is_fair(program.test, progress, finals, started)


def _rank(key: Hashable) -> tuple[int, ...]:
    """Return the numbers in a thread's number or in a scope."""
    if isinstance(key, tuple):
        return tuple(number for part in key for number in _rank(part))
    return (key,) if isinstance(key, int) else ()
