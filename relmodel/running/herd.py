"""herd7's options that a command does not act on, on a command line or as keys of a .cfg file.

The names are those of herd/herd.ml and herd/lexConf_herd.mll in herdtools7 7.58.
"""

from __future__ import annotations

from relmodel.base.errors import UnsupportedError, describe
from relmodel.base.source import Span

#: These take no value. Every other option takes one.
SWITCHES = frozenset({"v", "q", "switch", "web", "libdir", "gv", "evince", "preview"})

#: These tune herd7, or style its pictures. `run` acts on nshow.
_IGNORED = frozenset(
    """q switch archcheck
    web nshow showkind shortlegend texmacros tikz dotmode dotcom dotheader showevents
    graph mono fontname fontsize edgefontsizedelta penwidth arrowsize splines overlap sep margin pad
    scale xscale yscale dsiy siwidth boxscale ptscale squished showpo relabel withbox labelbox
    showfinalrf showinitrf finalrfpos initrfpos oneinit labelinit initpos threadposy showinitwrites
    showthread showlegend brackets showobserved movelabel fixedsize extrachars noid symetric classes
    showraw edgeattr shift edgemerge showfr""".split()  # noqa: SIM905
)
#: These change what herd7 writes, but no observation. Any other value than this gets a warning.
#: `run` acts on exit and badflag.
_UNHEEDED = {
    "v": None, "verbose": "0", "debug": None, "candidates": "false", "showone": "false",
    "suffix": "", "exit": "false", "badflag": "none",
}  # fmt: skip
#: These ask for other output. Many .cfg files have them, so only a command line is held to the
#: value that we always give them; None means that there is no such value. `run` acts on show,
#: doshow, unshow and hexa.
_DISPLAY = {
    "show": "none", "doshow": None, "unshow": None, "showflag": None, "view": None, "gv": None,
    "evince": None, "preview": None, "hexa": "false",
}  # fmt: skip
#: These change results, or which of them there are. Likewise with the value that we always have.
#: `run` acts on libdir, and on those that select tests.
_FIXED = {
    "restrict": "none", "throughflag": "none", "strictskip": "false", "initwrites": "true",
    "badexecs": "true", "checkfilter": "true", "outcomereads": "false", "dumpallfaults": "false",
    "statelessrc11": "false", "dumpes": "false", "endian": "little", "maxphantom": "none",
    "cycles": None, "kinds": None, "conds": None, "names": None, "oknames": None, "excl": None,
    "nonames": None, "rename": None, "libdir": None,
}  # fmt: skip

#: The values of `-show`.
SHOW = ("prop", "neg", "all", "wit", "cond", "none")

OPTIONS = frozenset({*_IGNORED, *_UNHEEDED, *_DISPLAY, *_FIXED})


def check_option(name: str, value: str, span: Span | None = None) -> list[str]:
    """Refuse one of `OPTIONS`, or return the warnings for it. A .cfg file's key has a `span`."""
    if name in _UNHEEDED and _UNHEEDED[name] != value.lower():
        return [without_effect(name, span)]
    spelt = _spelt(name, span)
    held = _FIXED if span else _FIXED | _DISPLAY
    if name not in held or held[name] == value.lower():
        return []
    if held[name] is None:
        raise UnsupportedError(f"herd7's option '{spelt}'", span)
    raise UnsupportedError(
        f"herd7's option '{spelt} {value}'; relmodel always has {held[name]}", span
    )


def without_effect(option: str, span: Span | None) -> str:
    return describe("warning", f"herd7's option '{_spelt(option, span)}' has no effect here", span)


def _spelt(option: str, span: Span | None) -> str:
    return option if span else f"-{option}"
