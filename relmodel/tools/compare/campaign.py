"""A comparison described in YAML.

The document is only composed into nodes, never constructed into objects. So no tag can run
anything, each value knows its line, and a test called `no` or `1e3` stays text.
"""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import yaml

from relmodel.base import files
from relmodel.base.errors import InputError, RelmodelError, suggestion
from relmodel.base.files import PathLike
from relmodel.base.source import Source, Span
from relmodel.engine.model import Model
from relmodel.engine.settings import Settings
from relmodel.running.configuration import Configuration, Given, Scope, check_given_variants
from relmodel.running.loading import TestLike
from relmodel.tools.compare.comparison import Comparison, compare
from relmodel.tools.compare.expectations import (
    Expectation,
    Expectations,
    kind_of,
    read_expectations,
)

_MODEL_OPTIONS = ("conf", "include", "bell", "variants", "skip", "define", "dialect", "expect")
_OUTPUTS = ("out", "csv", "html")
_KEYS = ("models", "tests", "macros", "limits", *_OUTPUTS, *_MODEL_OPTIONS)
_LIMITS = ("timeout", "memory", "unroll", "verdict-only", "jobs")
_CORE_TAG = "tag:yaml.org,2002:"
_PLAIN_TAGS = ("map", "seq", "str", "int", "float", "bool", "null", "timestamp", "value")

Fields = Mapping[str, yaml.Node]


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


def read_campaign(file: PathLike | Source) -> Campaign:
    """Read a campaign, and its models and expectations. Its paths start from its own folder."""
    source = file if isinstance(file, Source) else files.read(file)
    return _Reader(source).campaign(_compose(source))


def _compose(source: Source) -> yaml.Node:
    try:
        root: yaml.Node | None = yaml.compose(source.text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        span = source.at(error.problem_mark.index if error.problem_mark else 0)
        message = ", ".join(filter(None, [error.context, error.problem]))
        marks = filter(None, [error.problem_mark, error.context_mark])
        if any(source.text.startswith(("*", "@"), mark.index) for mark in marks):
            message += "; put a value that starts with * or @ in quotes"
        raise InputError(f"not valid YAML: {message}", span) from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"not valid YAML: {error.reason}", source.at(error.position)) from None
    except (RecursionError, ValueError, OverflowError):
        raise InputError("not valid YAML, or nested too deep", source.at(0)) from None
    if root is None:
        raise InputError("the campaign is empty; it needs 'models' and 'tests'", source.at(0))
    return root


class _Reader:
    def __init__(self, source: Source) -> None:
        self._source, self._folder = source, os.path.dirname(source.name)

    def _at(self, node: yaml.Node) -> Span:
        return self._source.at(node.start_mark.index)

    @contextmanager
    def _placing_errors(self, node: yaml.Node) -> Iterator[None]:
        try:
            yield
        except RelmodelError as error:
            raise error.at(self._at(node)) from None

    def _require(self, node: yaml.Node, kind: type[yaml.Node], what: str) -> None:
        if node.tag.removeprefix(_CORE_TAG) not in _PLAIN_TAGS:
            raise InputError("a campaign takes neither YAML tags nor merge keys", self._at(node))
        if not isinstance(node, kind) or node.value == "":
            raise InputError(f"expected {what}", self._at(node))

    def _text(self, node: yaml.Node) -> str:
        self._require(node, yaml.ScalarNode, "one value")
        if "\0" in node.value:
            raise InputError("a value cannot hold a NUL", self._at(node))
        return str(node.value)

    def _list(self, node: yaml.Node | None) -> list[yaml.Node]:
        """One item needs no list around it, and a key with nothing after it has no items."""
        if not isinstance(node, yaml.SequenceNode):
            return [node] if node and node.value != "" else []
        self._require(node, yaml.SequenceNode, "a list")
        return list(node.value)

    def _fields(self, node: yaml.Node, known: Collection[str] | None = None) -> Fields:
        self._require(node, yaml.MappingNode, "keys with values, as in 'key: value'")
        fields: dict[str, yaml.Node] = {}
        lines: dict[str, int] = {}
        for key, value in node.value:
            name = self._text(key)
            if known and name not in known:
                hint = suggestion(name, known) or f"; the keys here are {', '.join(known)}"
                raise InputError(f"unknown key '{name}'{hint}", self._at(key))
            if name in fields:
                raise InputError(f"'{name}' is already given on line {lines[name]}", self._at(key))
            fields[name], lines[name] = value, key.start_mark.line + 1
        return fields

    def _path(self, node: yaml.Node) -> str:
        return os.path.join(self._folder, _portable(self._text(node)))

    def _file(self, node: yaml.Node) -> str:
        """Return a file beside the campaign, or else its name, for the library to find."""
        return path if os.path.isfile(path := self._path(node)) else self._text(node)

    def campaign(self, root: yaml.Node) -> Campaign:
        top = self._fields(root, _KEYS)
        for key in ("models", "tests"):
            if not self._list(top.get(key)):
                raise InputError(f"the campaign has no '{key}'", self._at(top.get(key, root)))
        shared = Configuration().within(self._scope(top))
        models, configurations, expect = {}, [], {}
        for node in self._list(top["models"]):
            own: Fields = {"model": node}
            if not isinstance(node, yaml.ScalarNode):
                own = self._fields(node, ("name", "model", *_MODEL_OPTIONS))
            with self._placing_errors(node):
                configurations.append(configuration := shared.within(self._scope(own)))
                model = configuration.model(self._text(own["name"]) if "name" in own else None)
            if (name := model.name()) in models:
                message = f"there is already a model called '{name}'; give this one a 'name'"
                raise InputError(message, self._at(node))
            models[name] = model
            if expected := own.get("expect", top.get("expect")):
                expect[name] = self._expectations(expected)
        check_given_variants(configurations, models.values())
        tests = [path for node in self._list(top["tests"]) for path in self._tests(node)]
        with self._placing_errors(top["models"]):
            macros = shared.macros(configurations)
            settings = shared.settings(configurations, **self._limits(top.get("limits")))
        outputs = {key: self._path(top[key]) for key in _OUTPUTS if key in top}
        return Campaign(models, tests, settings, macros, expect, **outputs)

    def _scope(self, fields: Fields) -> Scope:
        def each(key: str, read: Callable[[yaml.Node], str]) -> list[Given]:
            return [Given(read(node), self._at(node)) for node in self._list(fields.get(key))]

        def file(key: str) -> Given | None:
            return Given(self._file(fields[key]), self._at(fields[key])) if key in fields else None

        return Scope(
            include=each("include", self._path),
            conf=each("conf", self._file),
            model=file("model"),
            bell=file("bell"),
            macros=file("macros"),
            variants=each("variants", self._text),
            dialect=next(iter(each("dialect", self._text)), None),
            skip=each("skip", self._text),
            defines=[x for node in self._list(fields.get("define")) for x in self._defines(node)],
        )

    def _defines(self, node: yaml.Node) -> list[Given]:
        if isinstance(node, yaml.ScalarNode):
            return [Given(self._text(node))]
        return [Given(f"{name} = {self._text(x)}") for name, x in self._fields(node).items()]

    def _tests(self, node: yaml.Node) -> list[str]:
        if os.path.exists(path := self._path(node)):
            return [path]
        pattern = os.path.join(glob.escape(self._folder), _portable(self._text(node)))
        if not (found := sorted(glob.glob(pattern, recursive=True))):
            raise InputError(f"no test matches {path}", self._at(node))
        return found

    def _expectations(self, node: yaml.Node) -> Expectations:
        if isinstance(node, yaml.ScalarNode):
            with self._placing_errors(node):
                return read_expectations(self._path(node))
        tests = {
            name: [Expectation(self._at(value), kind_of(self._text(value), self._at(value)))]
            for name, value in self._fields(node).items()
        }
        return Expectations(str(self._at(node)), tests)

    def _limits(self, node: yaml.Node | None) -> dict[str, Any]:
        changes: dict[str, Any] = {"jobs": 0}
        for key, value in self._fields(node, _LIMITS).items() if node and node.value else ():
            text = self._text(value).lower()
            try:
                changes[key.replace("-", "_")] = _limit(key, text)
            except ValueError as error:
                raise InputError(f"'{key}' takes {error}", self._at(value)) from None
        return changes


def _limit(key: str, text: str) -> float:
    if key == "verdict-only":
        if text not in yaml.SafeLoader.bool_values:
            raise ValueError("true or false")
        return bool(yaml.SafeLoader.bool_values[text])
    if key in ("unroll", "jobs"):
        if not (text.isdecimal() and len(text) < 10):
            raise ValueError("a whole number")
        return int(text)
    number = float(text) if text.replace(".", "", 1).isdecimal() else 0
    if not 0 < number < 1e9:
        raise ValueError("a positive number of " + ("seconds" if key == "timeout" else "gigabytes"))
    return number if key == "timeout" else int(number * 2**30)


def _portable(path: str) -> str:
    """A campaign that was written on Windows works anywhere."""
    return os.path.expanduser(path.replace("\\", "/"))
