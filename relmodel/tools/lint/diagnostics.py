"""One thing that lint has to say."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from relmodel.base.errors import RelmodelError, UnsupportedError
from relmodel.base.source import Source, Span
from relmodel.cat.evaluator import ReplacementError, UnboundNameError


@dataclass(frozen=True)
class Diagnostic:
    severity: Literal["error", "warning"]
    #: unbound, invalid, unsupported, unused, late, non-monotone, vacuous, repeated, coherence
    #: or names.
    code: str
    message: str
    span: Span


def from_error(error: RelmodelError, main: Source) -> Diagnostic:
    """An error that has no position is put at the start of the model."""
    if isinstance(error, UnboundNameError):
        code, error = "unbound", error.explained()
    elif isinstance(error, ReplacementError):
        code = "unbound"
    else:
        code = "unsupported" if isinstance(error, UnsupportedError) else "invalid"
    return Diagnostic("error", code, error.message, error.span or main.at(0))
