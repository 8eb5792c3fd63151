"""How tests are run, whatever the model."""

from __future__ import annotations

from dataclasses import dataclass

from relmodel.base import limits


@dataclass(frozen=True)
class Settings:
    #: How often a backward jump may be taken; by default, as often as can change the result.
    unroll: int | None = None
    #: Seconds for each test.
    timeout: float | None = None
    #: Bytes for each process.
    memory: int = limits.MEMORY
    #: Look for witnesses with SAT, and compute no states or counts.
    verdict_only: bool = False
    #: Processes to use; 0 for one on each core, as soon as the work proves worth it.
    jobs: int = 1
    #: The address of a Dask scheduler, whose workers are then used in place of local ones.
    scheduler: str | None = None
    #: (i, n): do only the i-th of n parts of each test, for the outcomes to be merged.
    share: tuple[int, int] = (0, 1)
