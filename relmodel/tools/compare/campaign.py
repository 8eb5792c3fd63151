"""A comparison described in YAML."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from relmodel.base import files, inputs
from relmodel.base.documents import Document, Fields, compose
from relmodel.base.errors import InputError
from relmodel.base.files import PathLike
from relmodel.base.memos import one_run
from relmodel.base.source import Source
from relmodel.engine.model import Model
from relmodel.engine.settings import Settings
from relmodel.running.configuration import Configuration, Given, Scope, check_given_variants
from relmodel.running.loading import TestLike
from relmodel.tools.compare.comparison import Comparison, compare
from relmodel.tools.compare.expectations import Expectation, Expectations
from relmodel.tools.compare.logs import kind_of, read_expectations

_MODEL_OPTIONS = ("conf", "include", "bell", "variants", "skip", "define", "dialect", "expect")
_OUTPUTS = ("out", "csv", "html")
_KEYS = ("models", "tests", "macros", "limits", *_OUTPUTS, *_MODEL_OPTIONS)
_LIMITS = ("timeout", "memory", "unroll", "verdict-only", "jobs")
#: No limit is meant to be this large, and timers overflow not far above it.
_TOO_LARGE = 10**9


@dataclass(frozen=True)
class Campaign:
    models: Mapping[str, Model]
    tests: Sequence[TestLike]
    settings: Settings
    macros: Source | None
    #: By model name.
    expect: Mapping[str, Expectations]
    out: str | None = None
    csv: str | None = None
    html: str | None = None
    #: About the keys of its .cfg files that have no effect.
    warnings: Sequence[str] = ()

    def run(self, progress: Callable[[int, int], None] | None = None) -> Comparison:
        """Compare the models. `csv` and `html` are for the caller to write."""
        return compare(
            self.tests,
            self.models,
            self.settings,
            macros=self.macros,
            expect=self.expect,
            out=self.out,
            progress=progress,
        )


@one_run()
def read_campaign(file: PathLike | Source) -> Campaign:
    """Read a campaign, and its models and expectations. Its paths start from its own folder."""
    source = files.read(file)
    if (root := compose(source)) is None:
        raise InputError("the campaign is empty; it needs 'models' and 'tests'", source.at(0))
    return _Reader(source).campaign(root)


class _Reader(Document):
    def __init__(self, source: Source) -> None:
        super().__init__(source, "a campaign")
        self._folder = os.path.dirname(source.name)

    def _path(self, node: yaml.Node) -> str:
        return os.path.join(self._folder, _portable(self.text(node)))

    def _file(self, node: yaml.Node) -> str:
        """Return a file beside the campaign, or else its name, for the library to find."""
        return path if os.path.isfile(path := self._path(node)) else self.text(node)

    def campaign(self, root: yaml.Node) -> Campaign:
        top = self.fields(root, _KEYS)
        for key in ("models", "tests"):
            if not self.items(top.get(key)):
                raise InputError(f"the campaign has no '{key}'", self.at(top.get(key, root)))
        shared = Configuration().within(self._scope(top))
        models, configurations, expect = {}, [], {}
        for node in self.items(top["models"]):
            own: Fields = {"model": node}
            if not isinstance(node, yaml.ScalarNode):
                own = self.fields(node, ("name", "model", *_MODEL_OPTIONS))
            with self.placing_errors(node):
                configurations.append(configuration := shared.within(self._scope(own)))
                model = configuration.model(self.text(own["name"]) if "name" in own else None)
            if (name := model.name()) in models:
                message = f"there is already a model called '{name}'; give this one a 'name'"
                raise InputError(message, self.at(node))
            models[name] = model
            if expected := own.get("expect", top.get("expect")):
                expect[name] = self._expectations(expected)
        check_given_variants(configurations, models.values())
        tests = [path for node in self.items(top["tests"]) for path in self._tests(node)]
        with self.placing_errors(top["models"]):
            macros = shared.macros(configurations)
            settings = shared.settings(configurations, **self._limits(top.get("limits")))
        outputs = {key: self._path(top[key]) for key in _OUTPUTS if key in top}
        warnings = dict.fromkeys(x for own in configurations for x in own.warnings)
        return Campaign(models, tests, settings, macros, expect, **outputs, warnings=[*warnings])

    def _scope(self, fields: Fields) -> Scope:
        def each(key: str, read: Callable[[yaml.Node], str]) -> list[Given]:
            return [Given(read(node), self.at(node)) for node in self.items(fields.get(key))]

        def one(key: str, read: Callable[[yaml.Node], str]) -> Given | None:
            return Given(read(fields[key]), self.at(fields[key])) if key in fields else None

        return Scope(
            include=each("include", self._path),
            conf=each("conf", self._file),
            model=one("model", self._file),
            bell=one("bell", self._file),
            macros=one("macros", self._file),
            variants=each("variants", self.text),
            dialect=one("dialect", self.text),
            skip=each("skip", self.text),
            defines=[x for node in self.items(fields.get("define")) for x in self._defines(node)],
        )

    def _defines(self, node: yaml.Node) -> list[Given]:
        if isinstance(node, yaml.ScalarNode):
            return [Given(self.text(node))]
        return [Given(f"{name} = {self.text(x)}") for name, x in self.fields(node).items()]

    def _tests(self, node: yaml.Node) -> list[str]:
        if os.path.exists(path := self._path(node)):
            return [path]
        pattern = os.path.join(glob.escape(self._folder), _portable(self.text(node)))
        folders = os.path.join(os.path.dirname(pattern), "")
        inputs.note_sought(path, *glob.glob(folders, recursive=True))
        if not (found := sorted(glob.glob(pattern, recursive=True))):
            raise InputError(f"no test matches {path}", self.at(node))
        return found

    def _expectations(self, node: yaml.Node) -> Expectations:
        if isinstance(node, yaml.ScalarNode):
            with self.placing_errors(node):
                return read_expectations(self._path(node))
        tests = {
            name: [Expectation(self.at(value), kind_of(self.text(value), self.at(value)))]
            for name, value in self.fields(node).items()
        }
        return Expectations(str(self.at(node)), tests)

    def _limits(self, node: yaml.Node | None) -> dict[str, Any]:
        changes: dict[str, Any] = {"jobs": 0}
        for key, value in self.fields(node, _LIMITS).items() if node and node.value else ():
            text = self.text(value).lower()
            try:
                changes[key.replace("-", "_")] = _limit(key, text)
            except ValueError as error:
                raise InputError(f"'{key}' takes {error}", self.at(value)) from None
        return changes


def _limit(key: str, text: str) -> float:
    if key == "verdict-only":
        if text not in yaml.SafeLoader.bool_values:
            raise ValueError("true or false")
        return bool(yaml.SafeLoader.bool_values[text])
    if key in ("unroll", "jobs"):
        if not (text.isdecimal() and len(text) < len(str(_TOO_LARGE))):
            raise ValueError("a whole number")
        return int(text)
    number = float(text) if text.replace(".", "", 1).isdecimal() else 0
    if not 0 < number < _TOO_LARGE:
        raise ValueError("a positive number of " + ("seconds" if key == "timeout" else "gigabytes"))
    return number if key == "timeout" else int(number * 2**30)


def _portable(path: str) -> str:
    """A campaign that was written on Windows works anywhere."""
    return os.path.expanduser(path.replace("\\", "/"))
