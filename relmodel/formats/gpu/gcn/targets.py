"""The processors whose counters and caches are modelled."""

from __future__ import annotations

from typing import NamedTuple

from relmodel.base.errors import UnsupportedError

#: gfx90a and gfx94x are absent: their caches are not those of gfx9.
_NAMES = {
    6: "gfx600 gfx601 gfx602 tahiti pitcairn verde hainan oland si",
    7: "gfx700 gfx701 gfx702 gfx703 gfx704 gfx705 kaveri hawaii kabini mullins bonaire ci",
    8: "gfx801 gfx802 gfx803 gfx805 gfx810 carrizo iceland tonga fiji polaris10 polaris11 "
    "tongapro stoney vi",
    9: "gfx900 gfx902 gfx904 gfx906 gfx908 gfx909 gfx90c gfx9-generic",
}


class Target(NamedTuple):
    name: str
    generation: int


def target(name: str) -> Target:
    """Look up a processor. Features after a colon, as in gfx900:xnack-, are dropped."""
    name = name.partition(":")[0].strip().lower()
    for generation, names in _NAMES.items():
        if name in (f"gfx{generation}", *names.split()):
            return Target(name, generation)
    raise UnsupportedError(
        f"the target '{name[:40]}'; only gfx6 to gfx9 are modelled, without gfx90a and gfx94x"
    )
