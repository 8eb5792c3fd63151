"""The processors whose counters and caches are modelled."""

from __future__ import annotations

import re
from typing import NamedTuple

from relmodel.base.errors import InputError, UnsupportedError

#: Each with its other names. Code object version 2 adds 1 to a gfx9 that has XNACK.
#: gfx90a and gfx94x are absent: their caches are not those of gfx9.
_PROCESSORS = {
    "gfx600": "tahiti", "gfx601": "pitcairn verde", "gfx602": "hainan oland",
    "gfx700": "kaveri", "gfx701": "hawaii", "gfx702": "", "gfx703": "kabini mullins",
    "gfx704": "bonaire", "gfx705": "",
    "gfx801": "carrizo", "gfx802": "iceland tonga", "gfx803": "fiji polaris10 polaris11",
    "gfx805": "tongapro", "gfx810": "stoney",
    "gfx900": "gfx901", "gfx902": "gfx903", "gfx904": "gfx905", "gfx906": "gfx907",
    "gfx908": "", "gfx909": "", "gfx90c": "",
}  # fmt: skip
_FAMILIES = {6: "gfx6 si", 7: "gfx7 ci", 8: "gfx8 vi", 9: "gfx9 gfx9-generic"}


class Target(NamedTuple):
    name: str
    generation: int
    #: The processors that the name may stand for.
    processors: frozenset[str]


def target(name: str) -> Target:
    """Look up a processor or a family. Features, as in gfx900:xnack-, are dropped."""
    name = re.split("[:+]", name)[0].strip().lower()
    for processor, aliases in _PROCESSORS.items():
        if name in (processor, *aliases.split()):
            return Target(name, int(processor[3]), frozenset({processor}))
    for generation, names in _FAMILIES.items():
        if name in names.split():
            members = frozenset(x for x in _PROCESSORS if int(x[3]) == generation)
            return Target(name, generation, members)
    raise UnsupportedError(
        f"the target '{name[:40]}'; only gfx6 to gfx9 are modelled, without gfx90a and gfx94x"
    )


def stated_target(name: str) -> Target:
    """Look up a name in a compiler's output, where old versions have since been renumbered."""
    retired = re.fullmatch("gfx[678][0-9]{2}", name) and name not in _PROCESSORS
    return target(name[:4] if retired else name)


def version_name(major: int, minor: int, stepping: int) -> str:
    return f"gfx{major}{minor}{stepping:x}"


def agreed(known: Target | None, stated: Target) -> Target:
    """Return the more precise of two names for one target."""
    if known and known.processors.isdisjoint(stated.processors):
        raise InputError(f"this code is for {stated.name}, not {known.name}")
    return known if known and known.processors <= stated.processors else stated
