"""Counting allowed executions by final state."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import chain
from operator import or_
from typing import TypeVar

from relmodel.base.errors import InputError, LimitError, UnsupportedError
from relmodel.engine import cycles
from relmodel.engine.batch import Sifted
from relmodel.engine.candidates import Candidates
from relmodel.engine.outcome import State
from relmodel.program.expressions import Address, Invalid

T = TypeVar("T")

_MASKS_AT_A_TIME = 256
_BYTES_PER_STATE = 600


class Tally:
    """What one model has allowed of one test so far."""

    def __init__(self, memory: int, exhaustive: bool) -> None:
        self.states: dict[State, int] = {}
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
            for sources, finals, mask in _by_sources(candidates, allowed & ~counted):
                solutions = cycles.final_states(skeleton, sources, finals, self._exhaustive)
                found += [(state, mask) for state in solutions]
        real = counted
        for _, mask in found:
            real |= mask
        if not real:
            return
        if error := skeleton.error():
            raise error
        if skeleton.constrained:
            for reason, mask in values.undefined():
                if mask & real:
                    raise InputError(reason, skeleton.test.span)
        if not skeleton.complete:
            self.cut_loops = True
            return
        self.flags.update(name for name, mask in flags.items() if mask & real)
        spreads = [list(values.observed(i).items()) for i in range(skeleton.test.shown)]
        for value, mask in (entry for spread in spreads for entry in spread):
            if type(value) is Invalid and mask & counted:
                raise InputError(value, skeleton.test.span)
        states = self.states
        for part in chain([found], split(counted, spreads) if counted else ()):
            for state, mask in part:
                states[state] = states.get(state, 0) + mask.bit_count()
        if len(states) * (_BYTES_PER_STATE + 16 * len(spreads)) > self._memory:
            raise LimitError("too many final states for the memory limit; try --verdict-only")


def split(
    mask: int, spreads: Sequence[Sequence[tuple[T, int]]]
) -> Iterator[list[tuple[tuple[T, ...], int]]]:
    """Split candidates by their entry in each spread. The result comes in short lists."""
    stack: list[tuple[int, list[tuple[tuple[T, ...], int]]]] = [(0, [((), mask)])]
    while stack:
        depth, parts = stack.pop()
        for spread in spreads[depth:]:
            if len(parts) > _MASKS_AT_A_TIME:
                stack.append((depth, parts[len(parts) // 2 :]))
                parts = parts[: len(parts) // 2]
            parts = [
                ((*prefix, value), both)
                for prefix, before in parts
                for value, holds in spread
                if (both := before & holds)
            ]
            depth += 1
        yield parts


def with_values(candidates: Candidates, mask: int) -> int:
    """Keep the candidates whose values are determined, or else have a solution."""
    undetermined = mask & ~candidates.values.determined
    solved = self_dependent(candidates, undetermined) if undetermined else ()
    return reduce(or_, (same for _, same in solved), mask & ~undetermined)


def self_dependent(candidates: Candidates, mask: int) -> Iterator[tuple[State, int]]:
    """Yield a final state of those candidates whose values depend on themselves and have one."""
    for sources, finals, same in _by_sources(candidates, mask):
        if (state := cycles.some_state(candidates.space.skeleton, sources, finals)) is not None:
            yield state, same


def _by_sources(
    candidates: Candidates, mask: int
) -> Iterator[tuple[dict[int, int], dict[Address, int], int]]:
    """Split candidates by the write that each read takes, and by their final writes."""
    values = candidates.values
    reads = len(values.sources)
    for parts in split(mask, [*values.sources.values(), *values.finals.values()]):
        for writes, same in parts:
            sources = dict(zip(values.sources, writes[:reads], strict=True))
            yield sources, dict(zip(values.finals, writes[reads:], strict=True)), same
