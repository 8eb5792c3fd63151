"""relmodel: a weak-memory model checker for cat models."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from relmodel.public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        """Import on first use, so that `relmodel --help` does not wait for NumPy."""
        from importlib.util import find_spec

        # `from relmodel import files` asks here before it looks for a submodule.
        if (name.startswith("_") and name != "__all__") or find_spec(f"{__name__}.{name}"):
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        return getattr(import_module("relmodel.public"), name)
