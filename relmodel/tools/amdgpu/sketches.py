"""A compiled kernel's accesses, waits and invalidations in short, as in `Gy vm inv Rx`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from relmodel.events.exploration import unrolled
from relmodel.events.paths import Event, Path
from relmodel.formats.ssa.llvm.module import Module
from relmodel.program.expressions import Address
from relmodel.program.litmus import Test

LEGEND = (
    "W store, R load, G load with glc, K scalar load, X atomic update; capitals are in LDS; "
    "vm, lg: waits; inv: L1 invalidation"
)


def sketches(module: Module, test: Test) -> dict[str, str]:
    """Follow each kernel's longest way that goes round no loop."""
    paths = [
        max(found, key=lambda path: (not (path.cut or path.fault), len(path.events)))
        for found in unrolled(test, 0)
    ]
    uses = Counter(event.location for path in paths for event in path.events)
    # A store that only hands a value to the condition is no part of the pattern.
    results = {x.place for x in test.observed if uses[x.place] == 1}
    return {
        kernel.name: _sketch(path, results, module.lds)
        for kernel, path in zip(module.kernels, paths, strict=True)
    }


def _sketch(path: Path, results: Collection[object], lds: frozenset[str]) -> str:
    def counter(event: Event) -> str:
        local = isinstance(event.location, Address) and event.location.name in lds
        return "lg" if local or "K" in event.tags else "vm"

    words: list[str] = []
    for i, event in enumerate(path.events):
        if "Wait" in event.tags:
            covered = [path.events[a] for a, b in path.edges.get("covers", ()) if b == i]
            words += sorted({counter(x) for x in covered}, reverse=True)
        elif "Inv" in event.tags:
            words.append("inv")
        elif isinstance(event.location, Address) and (event.reads or event.location not in results):
            letter = next(x for x in ("X", "GLC", "K", "R", "W") if x in event.tags)[0]
            name = event.location.name
            words.append(letter + (name.upper() if name in lds else name))
    while words and words[-1] in ("vm", "lg"):
        words.pop()
    return " ".join(words)
