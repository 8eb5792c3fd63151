"""herd7's .cfg files."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from relmodel.base.errors import InputError, UnsupportedError, suggestion
from relmodel.base.limits import INCLUDE_DEPTH
from relmodel.base.source import Source, Span
from relmodel.cat.library import Library

_LINE = re.compile(r"^[ \t]*([^\s#%]\S*)[ \t]*(.*)", re.MULTILINE)
_DISPLAY_KEYS = frozenset(
    """verbose suffix debug show showflag nshow restrict showkind shortlegend texmacros dotmode
    dotcom view showevents graph mono fontname fontsize edgefontsizedelta penwidth arrowsize splines
    overlap sep margin pad scale xscale yscale dsiy siwidth boxscale ptscale squished showpo relabel
    withbox labelbox showfinalrf showinitrf finalrfpos initrfpos oneinit labelinit initpos
    threadposy showinitwrites showthread showlegend brackets showobserved movelabel fixedsize
    extrachars dotheader doshow unshow noid symetric classes showraw edgeattr shift edgemerge hexa
    archcheck""".split()  # noqa: SIM905
)
#: Keys that change results, with the one value that we give them.
_FIXED = {
    "through": "none", "strictskip": "false", "optace": "iico", "initwrites": "true",
    "badexecs": "true", "outcomereads": "false", "dumpallfaults": "false", "endian": "little",
}  # fmt: skip
_OWN_KEYS = ("model", "bell", "macros", "variant", "skipchecks", "unroll", "timeout", "include")


@dataclass
class Configuration:
    include: list[str] = field(default_factory=list)
    #: By key: the model, the bell and the macros.
    files: dict[str, Source] = field(default_factory=dict)
    variants: list[str] = field(default_factory=list)
    skip: list[str] = field(default_factory=list)
    unroll: int | None = None
    timeout: float | None = None
    verdict_only: bool = False
    _files_read: int = field(default=0, repr=False)

    def read(self, name: str, span: Span | None = None) -> None:
        """Add a file's settings. The files that it names are also looked for beside it."""
        if self._files_read > INCLUDE_DEPTH:
            message = f"more than {INCLUDE_DEPTH} configuration files; does one read itself?"
            raise UnsupportedError(message, span)
        self._files_read += 1
        source = Library(self.include).find(name, span)
        named: dict[str, tuple[str, Span]] = {}
        for line in _LINE.finditer(source.text):
            key, value, at = line[1], line[2].partition(" #")[0].strip(), source.at(line.start(2))
            if key in ("model", "bell", "macros"):
                named[key] = value, at
            elif key in ("conf", "local-conf"):
                self.read(value, at)
            elif not self._set(key, value, at):
                hint = suggestion(key, [*_OWN_KEYS, *_DISPLAY_KEYS])
                raise UnsupportedError(f"the key '{key}'{hint}", source.at(line.start(1)))
        for key, (value, at) in named.items():
            self.files[key] = Library(self.include).find(value, at)

    def _set(self, key: str, value: str, span: Span) -> bool:
        if key == "include":
            self.include.append(value)
        elif key in ("variant", "skipchecks"):
            (self.variants if key == "variant" else self.skip).extend(
                value.replace(",", " ").split()
            )
        elif key in ("unroll", "timeout"):
            if not re.fullmatch(r"[0-9]{1,9}" + r"(\.[0-9]*)?" * (key == "timeout"), value):
                raise InputError(f"expected a number for {key}", span)
            setattr(self, key, int(value) if key == "unroll" else float(value))
        elif key == "speedcheck":
            self.verdict_only = value in ("true", "fast")
        elif key in _FIXED and value.lower() != _FIXED[key]:
            raise UnsupportedError(f"'{key} {value}'; relmodel always has {_FIXED[key]}", span)
        else:
            return key in _DISPLAY_KEYS or key in _FIXED
        return True
