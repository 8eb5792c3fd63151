"""The names that a model sees in a recorded execution: those of five processors."""

from __future__ import annotations

from relmodel.formats.cpu import aarch64, arm, ppc, riscv, x86
from relmodel.program.architecture import (
    COMMON_NAMES,
    ONE_EVENT_UPDATES,
    Architecture,
    event_set,
    relation,
)

_CPUS = [x.ARCHITECTURE for x in (x86, riscv, aarch64, arm, ppc)]


def _processors_by_tag() -> dict[str, list[str]]:
    """Return the sets that the processors' own tests fill, which here are filled by tags."""
    processors: dict[str, list[str]] = {}
    for cpu in _CPUS:
        for name, entry in cpu.own_names.items():
            if entry.is_set and not entry.definition:
                processors.setdefault(name, []).append(cpu.name)
    return processors


#: Each tag, with the processors that have it.
TAGS = _processors_by_tag()
ACCESS_TAGS = frozenset({"X", "EX", "Acq", "Rel", "AcqRel", "A", "Q", "L", "NoRet", "NT"})
#: A full fence has all of these, so that it is one under every processor's model.
FULL = frozenset({"MFENCE", "Fence.rw.rw", "DMB.SY", "DMB", "BARRIER.ALL", "SYNC"})
#: The tags that a fence's tag brings with it.
IMPLIED = {
    **dict.fromkeys(FULL, FULL),
    **dict.fromkeys(("DMB.ISH", "DMB.OSH", "DSB", "DSB.SY", "DSB.ISH", "DSB.OSH"), FULL),
    **{f"{x}.{y}ST": frozenset({"BARRIER.ST"}) for x in ("DMB", "DSB") for y in ("", "ISH", "OSH")},
}

ARCHITECTURE = Architecture(
    name="Recorded",
    default_model="sc",
    verdict_only=True,
    borrows_names=True,
    unfilled=ONE_EVENT_UPDATES
    | dict.fromkeys(("addr", "data", "ctrl"), "a recorded run has no dependencies"),
    own_names={
        **{
            name: entry
            for cpu in _CPUS
            for name, entry in cpu.own_names.items()
            if name not in COMMON_NAMES
        },
        **{
            name: event_set(f"rows with this tag, as on {' and '.join(x)}")
            for name, x in TAGS.items()
        },
        "X": event_set("updates, each one event in both R and W"),
        "recorded-co": relation("from each write with a place in co to the next"),
        "pco": relation(
            "the part of co that is given: initial writes first, and the column co",
            r"loc & IW * (W \ IW) | recorded-co+",
        ),
    },
)
