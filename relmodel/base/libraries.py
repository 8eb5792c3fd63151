"""Importing polars and NumPy without the parts that few runs use. That saves a fifth of a start."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

#: What each library would import only to offer its functions, or to document them.
_SELDOM_USED = {
    "numpy": ("linalg", "_core._add_newdocs", "_core._add_newdocs_scalars"),
    "polars": ("io", "io.cloud", "catalog.unity", "convert", "sql"),
}
#: Bytes. glibc keeps no block of 32 MiB.
_LARGEST_KEPT = 31 << 20


class _StandIn(ModuleType):
    """Each of its names is a function that imports the real module, and calls that one's.

    The library keeps those functions, so the likes of `pl.SQLContext` are no longer classes.
    """

    def __getattr__(self, name: str) -> Callable[..., object]:
        if name.startswith("__"):
            raise AttributeError(name)

        def call(*arguments: object, **keywords: object) -> object:
            return getattr(import_module(self.__name__), name)(*arguments, **keywords)

        return call


def import_libraries() -> None:
    """Import both, and prepare the allocator for arrays. Only for a process of our own."""
    for library, parts in _SELDOM_USED.items():
        if library not in sys.modules:
            _import_without(library, parts)
    # Once glibc has freed a block, it keeps smaller ones for the next array. Until then it returns
    # each to the system, and mapping them afresh is a sixteenth of a large batch.
    import_module("numpy").empty(_LARGEST_KEPT, "uint8")


def _import_without(library: str, parts: Sequence[str]) -> None:
    spec = find_spec(library)
    assert spec and spec.origin
    for part in parts:
        stand_in = sys.modules[f"{library}.{part}"] = _StandIn(f"{library}.{part}")
        # Another version of the library may need a module inside the part, and gets the real one.
        stand_in.__path__ = [os.path.join(os.path.dirname(spec.origin), *part.split("."))]
    try:
        import_module(library)
    finally:
        for part in parts:
            del sys.modules[f"{library}.{part}"]
