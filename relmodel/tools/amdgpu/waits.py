"""Whether each register that an access still holds is waited for before it is touched."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from relmodel.base import files
from relmodel.base.errors import InputError, LimitError, UnsupportedError
from relmodel.base.files import PathLike
from relmodel.base.limits import MEMORY, Budget, budget
from relmodel.base.memos import one_run
from relmodel.base.source import Source
from relmodel.formats.gpu.gcn.assembly import Listing, read_listing
from relmodel.formats.gpu.gcn.counters import NOTHING, Counter, Outstanding, merge, wait_text
from relmodel.formats.gpu.gcn.effects import (
    Assumptions,
    Effects,
    Flat,
    advance,
    conflict,
    effects_at,
    successors,
)
from relmodel.tools.amdgpu.llc import module_target, run_llc
from relmodel.tools.amdgpu.places import Place

IMAGE_DIMENSIONS = (1, 2, 3)
#: One number for all plain stores, of which thousands could otherwise be outstanding.
_ANY_STORE = -1


@dataclass(frozen=True)
class Hazard:
    """The first instruction on some path that touches a register which `access` still holds."""

    access: Place
    use: Place
    registers: tuple[str, ...]
    overwrites: bool
    #: The largest counts that would do, in a wait just before the use.
    counts: dict[Counter, int]
    #: If the listing cannot tell: the weakest assumptions under which there is no hazard.
    unless: Assumptions | None = None

    @property
    def wait(self) -> str:
        return wait_text(self.counts)


@dataclass(frozen=True)
class WaitReport:
    file: str
    target: str
    instructions: int
    waits: int
    hazards: list[Hazard]

    @property
    def status(self) -> int:
        return int(bool(self.hazards))


@one_run()
def check_waits(
    listing: PathLike | Source,
    *,
    mcpu: str | None = None,
    image_dim: int | None = None,
    flat_is_global: bool = False,
    llc: str | None = None,
    timeout: float | None = None,
) -> WaitReport:
    """Check an assembly listing, or what llc makes of a .mir or .ll file.

    After `timeout` seconds there is a `LimitError`, and no verdict.
    """
    if image_dim not in (None, *IMAGE_DIMENSIONS):
        raise InputError("an image has 1, 2 or 3 dimensions")
    source = files.read(listing)
    assumed = Assumptions(Flat.GLOBAL if flat_is_global else Flat.ANY, image_dim)
    try:
        with Budget(timeout, MEMORY):
            code = read_listing(_assembly(source, mcpu, llc), mcpu)
            hazards = _hazards(code, assumed)
            further = _further(code, assumed) if hazards else ()
            others = {x: _hazards(code, x) for x in further}
    except LimitError as error:
        raise error.at(source.at(0)) from None
    # A hazard that may not be one must not hide a certain one behind it.
    certain = next(reversed(others.values()), hazards)
    hazards = certain | hazards
    for key, hazard in hazards.items():
        unless = next((x for x in others if key not in others[x] and key not in certain), None)
        hazards[key] = replace(hazard, unless=unless)
    waits = sum(x.mnemonic == "s_waitcnt" for x in code.statements)
    found = [hazards[key] for key in sorted(hazards)]
    return WaitReport(source.name, code.target.name, len(code.statements), waits, found)


def _assembly(source: Source, mcpu: str | None, llc: str | None) -> Source:
    suffix = source.name.lower().rpartition(".")[2]
    if suffix not in ("mir", "ll"):
        return source
    if not (processor := module_target(source, mcpu)):
        raise InputError(f"give --mcpu, for llc to compile {source.name}")
    flags = ["-x=mir", "-start-before=machine-scheduler"] if suffix == "mir" else []
    return run_llc(source, processor.name, llc, flags)


def _further(listing: Listing, given: Assumptions) -> Iterator[Assumptions]:
    """Yield what else the user might know, weakest first."""
    families = {x.mnemonic.partition("_")[0] for x in listing.statements}
    flats, dimensions = [given.flat], [given.image_dim]
    if "flat" in families and given.flat is Flat.ANY:
        flats.append(Flat.GLOBAL)
    if "image" in families and not given.image_dim:
        dimensions += reversed(IMAGE_DIMENSIONS)
    for facts in product(flats, dimensions):
        if facts != given:
            yield Assumptions(*facts)


def _hazards(listing: Listing, assumed: Assumptions) -> dict[tuple[int, int], Hazard]:
    """Return the hazards by the statements of their use and their access."""
    all_effects = []
    for index in range(len(listing.statements)):
        budget().check()
        all_effects.append(effects_at(listing, index, assumed))
    hazards: dict[tuple[int, int], Hazard] = {}
    for index, outstanding in _fixed_point(listing, all_effects).items():
        budget().check()
        done = all_effects[index]
        for pending in outstanding:
            request = pending.request
            if done.indexes and any(x[0] == done.indexes for x in request.registers):
                message = "an indexed register is used while an access holds one of its bank"
                raise UnsupportedError(message, listing.position(index))
            if touched := conflict(pending, done):
                hazard = Hazard(
                    Place.of(listing, pending.statement),
                    Place.of(listing, index),
                    tuple(sorted(touched, key=lambda name: (len(name), name))),
                    request.counter is Counter.EXP or not (touched & done.reads or done.returns),
                    {},
                )
                hazard = hazards.setdefault((index, pending.statement), hazard)
                hazard.counts[request.counter] = pending.younger
    return hazards


def _is_plain_store(done: Effects) -> bool:
    """Whether an instruction matters only for the order of others, so that it needs no number.

    One on expcnt does need its own: the end of an access ends the expcnt request of that number.
    """
    return not any(x.registers or x.counter is Counter.EXP for x in done.requests)


def _fixed_point(listing: Listing, all_effects: list[Effects]) -> dict[int, Outstanding]:
    """Return what may be outstanding before each statement, over all paths to it."""
    before: dict[int, Outstanding] = {}
    # Code that nothing leads to is taken as a function's entry.
    for entry in range(len(all_effects)):
        work = [] if entry in before else [entry]
        before.setdefault(entry, NOTHING)
        while work:
            budget().check()
            index = heapq.heappop(work)
            done, after = all_effects[index], before[index]
            # Later uses of a result would only repeat the hazard of the first.
            if reported := [x for x in after if conflict(x, done)]:
                after = after.difference(reported)
            if done.waits or done.requests:
                statement = _ANY_STORE if _is_plain_store(done) else index
                after = merge(advance(after, done, statement, 0, listing.target.generation))
            for following in successors(listing, index, done):
                known = before.get(following)
                joined = after if known is None else merge(known | after)
                if joined != known and following < len(all_effects):
                    before[following] = joined
                    heapq.heappush(work, following)
    return before
