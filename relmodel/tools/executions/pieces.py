"""Candidates kept from the engine's batches, with their verdicts and final states."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from relmodel.algebra.plan import Plan, Role
from relmodel.base.errors import InputError, UnsupportedError
from relmodel.engine.batch import Batch, Sifted, stated
from relmodel.engine.candidates import Candidates, from_words, to_masks, to_words
from relmodel.engine.goal import Job
from relmodel.engine.states import State, satisfies
from relmodel.engine.tally import Tally, by_sources, with_values
from relmodel.events.skeletons import Skeleton
from relmodel.events.values import Spread
from relmodel.program.expressions import Expr, Invalid
from relmodel.query.bits import unpacked, words_for
from relmodel.query.relation import Array

#: The states of value cycles, by the writes that are read and last. They recur with each co.
Solved = dict[tuple[Skeleton, tuple[int, ...]], Sequence[State | None]]
#: So many take about 100 MB. Past that they are forgotten, and solved again if they recur.
_MOST_SOLVED = 1 << 18


class CheckName(NamedTuple):
    label: str
    is_flag: bool


def bits(mask: int, count: int) -> Array:
    row: Array = unpacked(to_words([mask & (1 << count) - 1], words_for(count)), count)[0]
    return row


def entries(spread: Spread, count: int) -> Array:
    """Return the place in a spread of each candidate's value; past its end for one with none."""
    places = np.full(count, len(spread))
    for place, mask in enumerate(spread.values()):
        places[bits(mask, count)] = place
    return places


@dataclass(frozen=True, eq=False)
class Piece:
    """Some executions of one skeleton. Each array has an entry for each of them."""

    plan: Plan
    candidates: Candidates
    #: Places in `candidates`. One whose values depend on themselves is here for each solution.
    places: Array
    allowed: Array
    #: Where each check passes, and where each flag is raised.
    checks: Mapping[CheckName, Array]
    #: The final states. A rejected candidate may have none, as when it divides by zero.
    states: list[State | None]
    #: Places in `states`.
    endings: Array
    #: The ids in frames: of the test, the skeleton, its first event and each execution.
    test: str = ""
    skeleton_id: int = 0
    first_event: int = 0
    ids: Array = field(default_factory=lambda: np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.places)

    @property
    def skeleton(self) -> Skeleton:
        return self.candidates.space.skeleton

    def meets(self, proposition: Expr) -> Array:
        truths = [state is not None and satisfies(state, proposition) for state in self.states]
        met: Array = np.array(truths, np.bool_)[self.endings]
        return met

    def take(self, rows: Array) -> Piece:
        """Return the executions at some places, which ascend."""
        if len(rows) == len(self):
            return self
        candidates, places = _selected(self.candidates, self.places[rows])
        used, endings = np.unique(self.endings[rows], return_inverse=True)
        return replace(
            self,
            candidates=candidates,
            places=places,
            allowed=self.allowed[rows],
            checks={name: column[rows] for name, column in self.checks.items()},
            states=[self.states[i] for i in used.tolist()],
            endings=endings,
            ids=self.ids[rows],
        )


def _selected(candidates: Candidates, places: Array) -> tuple[Candidates, Array]:
    """Return just the candidates at some places, and their new places."""
    kept = np.zeros(candidates.count, np.bool_)
    kept[places] = True
    (mask,) = to_masks(kept[None, :])
    return candidates.select(mask), kept.cumsum()[places] - 1


class Member(NamedTuple):
    """One member of a batch, with masks."""

    job: Job
    plan: Plan
    sifted: Sifted
    real: int
    checks: Mapping[CheckName, int]


def members(batch: Batch) -> Iterator[Member]:
    """Evaluate every check. Those that share a name count as one."""
    columns: dict[CheckName, Array] = {}
    for check in filter(None, map(stated, batch.plan.checks)):
        if check.implied and check.role is Role.ASSERTION:
            continue
        name, struck = CheckName(check.label, check.role is Role.FLAG), batch.struck(check)
        columns[name] = columns[name] | struck if name in columns else struck
    masks = {name: from_words(x if name.is_flag else ~x) for name, x in columns.items()}
    sifted = {x.row: x for x in batch.sifted()}
    for row, real in enumerate(from_words(batch.real)):
        job = batch.jobs[row]
        own = sifted.get(row) or Sifted(job, row, batch.members[row], 0, {}, None)
        yield Member(job, batch.plan, own, real, {name: x[row] for name, x in masks.items()})


def piece_of(member: Member, mask: int, solved: Solved, exhaustive: bool) -> Piece:
    """Return the executions among some candidates of a complete skeleton."""
    candidates = member.sifted.candidates
    count, determined = candidates.count, candidates.values.determined
    places = bits(mask & determined, count).nonzero()[0]
    states, endings = _states(candidates, places)
    if mask & ~determined:
        all_places, all_endings = [places], [endings]
        for state, same in _solutions(member, mask & ~determined, solved, exhaustive):
            all_places.append(bits(same, count).nonzero()[0])
            all_endings.append(np.full(same.bit_count(), len(states)))
            states.append(state)
        order = np.concatenate(all_places).argsort(kind="stable")
        places, endings = np.concatenate(all_places)[order], np.concatenate(all_endings)[order]
    allowed = bits(member.sifted.allowed, count)[places]
    checks = {name: bits(x, count)[places] for name, x in member.checks.items()}
    return Piece(member.plan, *_selected(candidates, places), allowed, checks, states, endings)


def _states(candidates: Candidates, places: Array) -> tuple[list[State | None], Array]:
    """Return the distinct final states of some candidates, and which one each has."""
    spreads = [candidates.values.observed(i) for i in range(candidates.space.skeleton.test.shown)]
    columns = [entries(spread, candidates.count)[places] for spread in spreads]
    endings, firsts = np.zeros(len(places), np.int64), np.arange(min(1, len(places)))
    for spread, column in zip(spreads, columns, strict=True):
        if len(spread) > 1:
            keys = endings * len(spread) + column
            _, firsts, endings = np.unique(keys, return_index=True, return_inverse=True)
    parts = [
        map(list(spread).__getitem__, column[firsts].tolist())
        for spread, column in zip(spreads, columns, strict=True)
    ]
    states = zip(*parts, strict=True) if parts else [()] * len(firsts)
    return [None if Invalid in map(type, state) else state for state in states], endings


def _solutions(
    member: Member, mask: int, solved: Solved, exhaustive: bool
) -> Iterator[tuple[State | None, int]]:
    """Yield a state for each execution that `run` would count, with the candidates that have it."""
    candidates = member.sifted.candidates
    if len(solved) > _MOST_SOLVED:
        solved.clear()
    for choice, same in by_sources(candidates, mask):
        member.job.budget.check()
        key = candidates.space.skeleton, (*choice.sources.values(), *choice.finals.values())
        if key not in solved:
            solved[key] = _solve(member, same & -same, exhaustive)
        yield from ((state, same) for state in solved[key])


def _solve(member: Member, bit: int, exhaustive: bool) -> Sequence[State | None]:
    """Return one candidate's states, with None for a solution that has no defined state."""
    tally = Tally(member.job.budget.memory, exhaustive)
    try:
        tally.add(member.sifted._replace(allowed=bit, flags={}))
    except (InputError, UnsupportedError):
        # An allowed candidate's error has been raised by now, and a rejected one's is none.
        return [None] if with_values(member.sifted.candidates, bit) else []
    return [state for state, count in tally.states.items() for _ in range(count)]
