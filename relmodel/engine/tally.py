"""Counting allowed executions by final state."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import reduce
from operator import or_

from relmodel.base.errors import InputError, LimitError, UnsupportedError
from relmodel.engine import cycles
from relmodel.engine.batch import Sifted
from relmodel.engine.candidates import Candidates
from relmodel.engine.counting import StateCounter, split
from relmodel.engine.cycles import Choice
from relmodel.engine.equations import with_names
from relmodel.engine.states import State, counts_by
from relmodel.engine.symmetry import in_every_order
from relmodel.program.expressions import Expr

#: What a state takes until it has been printed.
_BYTES_PER_STATE, _BYTES_PER_PLACE = 200, 32


class Tally:
    """What one model has allowed of one test so far."""

    def __init__(self, memory: int, exhaustive: bool) -> None:
        self._counter = StateCounter()
        self.flags: set[str] = set()
        self.cut_loops = False
        self._memory, self._exhaustive = memory, exhaustive

    def add(self, sifted: Sifted) -> None:
        """Raises the error of an allowed execution that has one."""
        _, _, candidates, allowed, flags, assertion = sifted
        if assertion and assertion.implied:
            raise UnsupportedError(assertion.label, assertion.span)
        if assertion:
            raise InputError(
                f"the model's assertion '{assertion.label}' fails on this test", assertion.span
            )
        skeleton, values = candidates.space.skeleton, candidates.values
        counted = allowed & values.determined
        found: list[tuple[State, int]] = []
        if counted != allowed:
            for choice, mask in by_sources(candidates, allowed & ~counted):
                solutions = cycles.final_states(skeleton, choice, self._exhaustive)
                found += [(state, mask) for state in solutions]
        real = counted
        for _, mask in found:
            real |= mask
        if not real:
            return
        if error := skeleton.error():
            raise error
        shown = skeleton.test.shown if skeleton.complete else 0
        observed = [values.observed(i) for i in range(shown)]
        if error := values.undefined(real, observed):
            raise error
        if not skeleton.complete:
            self.cut_loops = True
            return
        self.flags.update(name for name, mask in flags.items() if mask & real)
        twins = candidates.space.twins if self._exhaustive else ()
        counter = StateCounter() if twins else self._counter
        for state, mask in found:
            counter.add(state, mask.bit_count())
        if counted:
            counter.add_spreads(counted, observed)
        if twins:
            for state, count in in_every_order(skeleton.test, twins, counter.counted()):
                # Free values are numbered as they come.
                self._counter.add(with_names(state) if found else state, count)
                self._afford(shown)
        self._afford(shown)

    @property
    def states(self) -> Mapping[State, int]:
        return self._counter.counted()

    def has(self, proposition: Expr) -> bool:
        return counts_by(self.states, proposition)[0] > 0

    def _afford(self, places: int) -> None:
        if len(self._counter) * (_BYTES_PER_STATE + _BYTES_PER_PLACE * places) > self._memory:
            raise LimitError("too many final states for the memory limit; try --verdict-only")


def with_values(candidates: Candidates, mask: int) -> int:
    """Keep the candidates whose values are determined, or else have a solution."""
    undetermined = mask & ~candidates.values.determined
    solved = self_dependent(candidates, undetermined) if undetermined else ()
    return reduce(or_, (same for _, same in solved), mask & ~undetermined)


def self_dependent(candidates: Candidates, mask: int) -> Iterator[tuple[State, int]]:
    """Yield a final state of those candidates whose values depend on themselves and have one."""
    for choice, same in by_sources(candidates, mask):
        if (state := cycles.some_state(candidates.space.skeleton, choice)) is not None:
            yield state, same


def by_sources(candidates: Candidates, mask: int) -> Iterator[tuple[Choice, int]]:
    """Split candidates by their guards, the write that each read takes, and their final writes."""
    values, skeleton = candidates.values, candidates.space.skeleton
    guards = [[(1, holds), (0, ~holds)] for holds in values.guards]
    reads = [[*x, (-1, ~values.guards[skeleton.guard(read)])] for read, x in values.sources.items()]
    for parts in split(mask, [*guards, *reads, *values.finals.values()]):
        for picks, same in parts:
            writes = picks[len(guards) :]
            sources = {r: w for r, w in zip(values.sources, writes, strict=False) if w >= 0}
            finals = dict(zip(values.finals, writes[len(reads) :], strict=True))
            yield Choice(sources, finals, picks[: len(guards)]), same
