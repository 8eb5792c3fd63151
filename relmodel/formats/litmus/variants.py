"""herd7's variants, under every spelling that its herd/variant.ml reads."""

from __future__ import annotations

from relmodel.base.errors import UnsupportedError
from relmodel.base.source import Span

#: These change what instructions do. Ignoring one would give wrong verdicts.
_REFUSED = {
    "unchecked mixed-size accesses": ("unaligned", "dontcheckmixed"),
    "128-bit descriptors": ("d128",),
    "Morello capabilities": ("morello",),
    "pointer authentication": ("pac", "pauth1", "pauth2", "fpac", "const-pac-field"),
    "scalable vectors": ("sve", "sme"),
    "guarded control stacks": ("shadowstack", "gcs"),
    "executions whose values are left unsolved": ("oota",),
    "herd7's other instruction semantics": (
        "asl", "asl_aarch64", "aslaarch64", "asl+aarch64", "success", "instr", "specialx0",
        "amox0", "x0", "normw", "acqrelasfence", "backcompat", "back", "fullscdepend", "scdepend",
        "splittedrmw", "switchdepscwrite", "switchdepscresult", "lrscdiffok", "notweakpredicated",
        "notweakpred", "cutoff", "cu", "constrainedunpredictable", "nv2",
    ),
}  # fmt: skip

#: These add kinds of events, on an architecture that has the feature. Models know the first name.
FEATURES = {
    **dict.fromkeys(("vmsa", "kvm"), "vmsa"),
    **dict.fromkeys(("memtag", "tagmem", "mte"), "memtag"),
    **dict.fromkeys(("ifetch", "self"), "ifetch"),
    "deps": "deps",
}
#: These adjust a feature, and do nothing without it.
ADJUSTING = frozenset({
    "handled", "imprecise", "fatal", "precise", "faulttonext", "skip",
    "sync", "synchronous", "async", "asynchronous", "asym", "asymmetric", "store-only",
    "pte2", "pte-squared", "noptebranch", "nobranch",
})  # fmt: skip

#: These are for models to test, tune herd7's search, or adjust a feature that may not be in use.
HARMLESS = frozenset({
    "ets", "ets2", "ets3", "exs", "eis", "eos", "exp", "test", "cos-opt", "instance", "instances",
    *(f"t{number:02}" for number in range(100)),
    "optrfrmw", "oldsolver", "neon", *ADJUSTING,
    "no-key-da", "no-key-db", "no-key-ia", "no-key-ib",
    "aslv0", "asl0", "asl_0", "aslv1", "asl1", "asl_1", "asl+aarch64+udf", "strict", "warn",
    "asltype+warn", "asltype+silence", "asltype+check",
})  # fmt: skip

REFUSED = {name: feature for feature, names in _REFUSED.items() for name in names}


def refuse_unsupported(variant: str, span: Span | None = None) -> None:
    # A length may follow, as in sve:256.
    if feature := REFUSED.get(variant.lower().partition(":")[0]):
        raise UnsupportedError(f"{feature} (variant {variant})", span)
