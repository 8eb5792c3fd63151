"""From options to models, macros and settings, whoever gives them: a command line, a campaign or
a .cfg file of herd7's."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from relmodel.base.errors import InputError, UnsupportedError, suggestion
from relmodel.base.limits import INCLUDE_DEPTH
from relmodel.base.source import Source, Span, words
from relmodel.cat.library import Library
from relmodel.engine.model import OPTACE, THROUGH, Model
from relmodel.engine.settings import Settings
from relmodel.formats.litmus.variants import refuse_unsupported
from relmodel.program.architecture import PIECE_SIZES
from relmodel.running import herd, selection
from relmodel.running.loading import load_model
from relmodel.running.selection import Selection
from relmodel.running.variants import KnownVariants

_LINE = re.compile(r"^[ \t]*([^\s#%][^\s=]*)[ \t]*=?[ \t]*(.*)", re.MULTILINE)
_KEYS = (
    "model", "cat", "bell", "macros", "conf", "local-conf", "include", "variant", "skipchecks",
    "unroll", "timeout", "speedcheck",
)  # fmt: skip
#: The keys that only `run` acts on.
_RUN_KEYS = (
    "show", "showflag", "doshow", "unshow", "nshow", "hexa", "exit", "badflag", *selection.KEYS
)  # fmt: skip
#: Options that stand for a variant: for each value, the variant if there is one.
MODES = {
    "machsize": {"auto": "", **{x.removeprefix("machsize:"): x for x in PIECE_SIZES}},
    "through": {"none": "", "invalid": THROUGH, "all": THROUGH},
    "optace": {"iico": "", "false": "", "true": OPTACE},
}


class Given(NamedTuple):
    """The value of an option, and where it stands if it is in a file."""

    text: str
    span: Span | None = None


class Scope(NamedTuple):
    """The options of a whole run, or of one of its models."""

    include: Sequence[Given] = ()
    #: herd7's -set-libdir, which is searched after all of `include`.
    libdir: Given | None = None
    conf: Sequence[Given] = ()
    model: Given | None = None
    bell: Given | None = None
    macros: Given | None = None
    variants: Sequence[Given] = ()
    skip: Sequence[Given] = ()
    defines: Sequence[Given] = ()
    #: By their keys in `MODES`.
    modes: Mapping[str, Given] = {}
    #: Each of `selection.KEYS` that is given, with its value.
    selecting: Sequence[tuple[str, str]] = ()
    dialect: Given | None = None


class Drawing(NamedTuple):
    """Which allowed executions are drawn, and with what."""

    #: One of `herd.SHOW`.
    show: str
    #: For each test.
    most: int | None
    #: True for a name of `-doshow`, and False for one of `-unshow`.
    drawn: Mapping[str, bool]


class Reporting(NamedTuple):
    """What herd7's options say of the log."""

    hexa: bool
    #: A flag that makes the verdict Undef.
    bad_flag: str | None
    #: Whether the run ends at the first test that gets no result.
    stops: bool


@dataclass
class Configuration:
    """The options so far. Files are looked for last, when all folders to search are known."""

    include: tuple[str, ...] = ()
    libdir: tuple[str, ...] = ()
    variants: tuple[Given, ...] = ()
    skip: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()
    #: By key: the model, its dialect, the bell and the macros.
    #: A scope's own come before any .cfg file's.
    named: dict[str, Given] = field(default_factory=dict)
    configured: dict[str, Given] = field(default_factory=dict)
    #: Fields of `Settings`.
    limits: dict[str, Any] = field(default_factory=dict)
    #: What .cfg files say of the log and of pictures, and which names are drawn or not.
    display: dict[str, Given] = field(default_factory=dict)
    drawn: dict[str, bool] = field(default_factory=dict)
    #: None for any command but `run`.
    selection: Selection | None = None
    warnings: tuple[str, ...] = ()
    _files_read: int = field(default=0, repr=False)

    def within(self, scope: Scope) -> Configuration:
        """Return these options with those of a scope added, and its .cfg files read."""
        inner = copy(self)
        inner.configured, inner.limits = {**self.configured}, {**self.limits}
        inner.display, inner.drawn = {**self.display}, {**self.drawn}
        inner.include += tuple(map(_folder, scope.include))
        if scope.libdir:
            inner.libdir = (_folder(scope.libdir),)
        for name, span in scope.conf:
            inner._read(Library(inner._folders).find(name, span))
        for given in scope.variants:
            inner._add_variants(given)
        for key, given in scope.modes.items():
            inner._set_mode(key, given)
        for key, value in scope.selecting:
            inner.selection = (inner.selection or Selection()).with_option(key, value, None)
        inner.skip += tuple(words(x.text for x in scope.skip))
        inner.defines += tuple(x.text for x in scope.defines)
        files = {"model": scope.model, "bell": scope.bell, "macros": scope.macros}
        named = files | {"dialect": scope.dialect}
        inner.named = self.named | {key: given for key, given in named.items() if given}
        return inner

    @property
    def _folders(self) -> tuple[str, ...]:
        return self.include + self.libdir

    def model(self, label: str | None = None) -> Model:
        return load_model(
            self._file("model"),
            include=self._folders,
            bell=self._file("bell"),
            variants=[variant.text for variant in self.variants],
            skip=self.skip,
            defines=self.defines,
            label=label,
            dialect=self.named.get("dialect", Given("herd7")).text,
        )

    def _chosen(self, key: str) -> Given | None:
        return self.named.get(key) or self.configured.get(key)

    def _file(self, key: str) -> Source | None:
        if not (given := self._chosen(key)):
            return None
        library = Library(self._folders)
        return library.model(*given) if key == "model" else library.find(*given)

    def macros(self, models: Sequence[Configuration]) -> Source | None:
        """Return the macros of a run, which the .cfg file of one of its models may name."""
        others = [x for x in models if x._chosen("macros") != self._chosen("macros")]
        found = {x.text: x for scope in (self, *others) if (x := scope._file("macros"))}
        if len(found) > 1:
            names = " and ".join(source.name for source in found.values())
            raise InputError(f"a run has one file of macros, not {names}; -macros picks one")
        return next(iter(found.values()), None)

    def settings(self, models: Sequence[Configuration], **given: Any) -> Settings:
        """Return the settings of a run. Those `given` come before any .cfg file's."""
        limits: dict[str, Any] = {}
        for configuration in models or [self]:
            for key, value in configuration.limits.items():
                if key not in given and limits.setdefault(key, value) != value:
                    raise InputError(
                        f"the models' .cfg files differ on '{key}'; set it for the run"
                    )
        return Settings(**limits, **given)

    def drawing(self, show: str | None, most: int | None, drawn: Mapping[str, bool]) -> Drawing:
        """Return what to draw. The arguments come before any .cfg file's keys."""
        if not show and "showflag" in self.display:
            raise UnsupportedError("herd7's option 'showflag'", self.display["showflag"].span)
        which, span = Given(show) if show else self.display.get("show", Given("none"))
        if which.lower() not in herd.SHOW:
            raise InputError(f"expected one of {', '.join(herd.SHOW)} for show", span)
        count = self.display.get("nshow", Given("none"))
        if most is None and count.text != "none":
            most = _count("nshow", count)
        return Drawing(which.lower(), most, {**self.drawn, **drawn})

    def reporting(self, given: Mapping[str, str]) -> Reporting:
        """Return how to report. The options that are `given` come before any .cfg file's keys."""
        options = self.display | {key: Given(text) for key, text in given.items()}

        def is_set(key: str) -> bool:
            return _one_of(("true", "false"), key, options.get(key, Given("false"))) == "true"

        flag = options.get("badflag", Given("none")).text
        return Reporting(is_set("hexa"), None if flag == "none" else flag, is_set("exit"))

    def _add_variants(self, given: Given) -> None:
        for variant in words([given.text]):
            refuse_unsupported(variant, given.span)
            self.variants += (Given(variant, given.span),)

    def _set_mode(self, key: str, given: Given) -> None:
        value = _one_of(MODES[key], key, given)
        if (key, value) == ("optace", "false"):
            # herd7 then lets an update read its own write, which we never do.
            self.warnings += (herd.without_effect("optace false", given.span),)
        self.variants = tuple(x for x in self.variants if x.text not in MODES[key].values())
        if variant := MODES[key][value]:
            self.variants += (Given(variant, given.span),)

    def _read(self, source: Source) -> None:
        self._files_read += 1
        for line in _LINE.finditer(source.text):
            key, at = line[1], source.at(line.start(1))
            value = Given(line[2].partition(" #")[0].strip(), source.at(line.start(2)))
            if key in _KEYS:
                self._set(key, value, source)
            elif key in MODES:
                self._set_mode(key, value)
            elif key in _RUN_KEYS and self.selection:
                self._set_for_run(key, value, self.selection)
            elif key in herd.OPTIONS:
                self.warnings += tuple(herd.check_option(key, value.text, at))
            else:
                hint = suggestion(key, [*_KEYS, *MODES, *herd.OPTIONS])
                raise InputError(f"unknown key '{key}'{hint}", at)

    def _set(self, key: str, given: Given, source: Source) -> None:
        value, span = given
        if key in ("model", "cat", "bell", "macros"):
            self.configured["model" if key == "cat" else key] = given
        elif key in ("conf", "local-conf"):
            if self._files_read > INCLUDE_DEPTH:
                message = f"more than {INCLUDE_DEPTH} configuration files; does one read itself?"
                raise UnsupportedError(message, span)
            beside = os.path.join(os.path.dirname(source.name), value)
            self._read(Library(self._folders).find(value if key == "conf" else beside, span))
        elif key == "include":
            self.include += (value,)
        elif key == "variant":
            self._add_variants(given)
        elif key == "skipchecks":
            self.skip += tuple(words([value]))
        elif key == "speedcheck":
            self.limits["verdict_only"] = _one_of(("false", "true", "fast"), key, given) != "false"
        elif value == "none":
            self.limits[key] = None
        elif key == "timeout" and re.fullmatch(r"[0-9]{0,9}\.[0-9]+|[0-9]{1,9}\.?", value):
            self.limits[key] = float(value)
        else:
            self.limits[key] = _count(key, given)

    def _set_for_run(self, key: str, given: Given, selected: Selection) -> None:
        if key in selection.KEYS:
            self.selection = selected.with_option(key, *given)
        elif key in ("doshow", "unshow"):
            self.drawn |= dict.fromkeys(words([given.text]), key == "doshow")
        else:
            if key == "show":  # In herd7, the later of the two counts.
                self.display.pop("showflag", None)
            self.display[key] = given


def _folder(given: Given) -> str:
    if not os.path.isdir(given.text):
        raise InputError(f"there is no folder {given.text} to search", given.span)
    return given.text


def _count(key: str, given: Given) -> int:
    if not re.fullmatch("[0-9]{1,9}", given.text):
        raise InputError(f"expected a number for {key}", given.span)
    return int(given.text)


def _one_of(values: Collection[str], key: str, given: Given) -> str:
    if given.text.lower() not in values:
        *others, last = values
        raise InputError(f"expected {', '.join(others)} or {last} for {key}", given.span)
    return given.text.lower()


def check_given_variants(configurations: Iterable[Configuration], models: Iterable[Model]) -> None:
    """The run would refuse an unknown variant too, but only here is it known where one stands."""
    known = KnownVariants(list(models))
    for configuration in configurations:
        for variant in configuration.variants:
            known(*variant)
