"""Which of the waits and invalidations in compiled code a test needs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import count
from typing import NamedTuple

from relmodel.base.errors import UnsupportedError
from relmodel.formats.gpu.gcn.assembly import Listing, statement
from relmodel.formats.gpu.gcn.counters import Counter, wait_counts, wait_text
from relmodel.formats.gpu.gcn.effects import INVALIDATIONS
from relmodel.tools.amdgpu.comparison import (
    VARIANT_SETS,
    Comparer,
    Comparison,
    Subject,
    Violation,
    succeeded,
)
from relmodel.tools.amdgpu.places import Place


class Purpose(StrEnum):
    NONE = "not needed"
    REGISTER = "register"
    ORDERING = "ordering"
    PROGRESS = "progress"


@dataclass(frozen=True)
class Need:
    """An invalidation, or one counter of a wait. All those with no purpose can go together."""

    kernel: str
    place: Place
    counter: Counter | None
    purpose: Purpose
    #: For ORDERING, what appears without it.
    violations: tuple[Violation, ...] = ()


class _Part(NamedTuple):
    kernel: str
    statement: int
    counter: Counter | None


def minimize(
    comparer: Comparer, subjects: Sequence[Subject], baselines: Sequence[Comparison]
) -> list[tuple[Need, ...]]:
    """Remove each part in turn, and leave it out if nothing new goes wrong."""
    parts = [list(_parts(*pair)) for pair in zip(subjects, baselines, strict=True)]
    reduced, needs = list(subjects), [list[Need]() for _ in subjects]
    for turn in count():
        trials = {
            i: subject._replace(listing=_without(subject.listing, parts[i][turn]))
            for i, subject in enumerate(reduced)
            if turn < len(parts[i])
        }
        if not trials:
            break
        for i, (result, hazard) in _try(comparer, trials).items():
            kernel, index, counter = parts[i][turn]
            violations = _new_violations(baselines[i], result, comparer.assumed)
            purpose = Purpose.REGISTER if hazard else Purpose.NONE
            if violations or len(result.spins) > len(baselines[i].spins):
                purpose = Purpose.ORDERING if violations else Purpose.PROGRESS
            place = Place.of(subjects[i].listing, index)
            needs[i].append(Need(kernel, place, counter, purpose, violations))
            if purpose is Purpose.NONE:
                reduced[i] = trials[i]
    return [tuple(found) for found in needs]


def _parts(subject: Subject, baseline: Comparison) -> Iterator[_Part]:
    listing = subject.listing
    for kernel, indices in zip(subject.module.kernels, baseline.compiled.statements, strict=True):
        for index in dict.fromkeys(indices):
            found = listing.statements[index]
            if found.mnemonic in INVALIDATIONS:
                yield _Part(kernel.name, index, None)
            elif found.mnemonic == "s_waitcnt":
                counts = wait_counts(found.operands, listing.target.generation)
                yield from (_Part(kernel.name, index, counter) for counter in counts)


def _without(listing: Listing, part: _Part) -> Listing:
    statements, counts = list(listing.statements), {}
    if part.counter:
        counts = wait_counts(statements[part.statement].operands, listing.target.generation)
        del counts[part.counter]
    statements[part.statement] = statement(wait_text(counts) if counts else "s_nop 0")
    return listing._replace(statements=statements)


def _try(comparer: Comparer, trials: Mapping[int, Subject]) -> dict[int, tuple[Comparison, bool]]:
    """Also return whether a register is touched too early, which must not hide what is ordered."""
    results = dict(zip(trials, comparer.compare(list(trials.values())), strict=True))
    # A repair mends nothing else, so any other refusal comes again.
    hazards = [i for i, x in results.items() if isinstance(x, UnsupportedError)]
    results |= zip(hazards, comparer.compare([trials[i] for i in hazards], True), strict=True)
    return {i: (succeeded(result), i in hazards) for i, result in results.items()}


def _new_violations(
    baseline: Comparison, result: Comparison, assumed: frozenset[str]
) -> tuple[Violation, ...]:
    """A violation is new, too, if a variant that ruled it out no longer does."""
    known = {x.state: x for x in baseline.violations}
    return tuple(
        x
        for x in result.violations
        if any(
            x.stands(variants) and not (x.state in known and known[x.state].stands(variants))
            for variants in VARIANT_SETS
            if assumed <= variants
        )
    )
