"""The tasks of many tests under many models, each with a key that says what it depends on."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from relmodel import __version__
from relmodel.base.errors import InputError, RelmodelError
from relmodel.base.files import PathLike
from relmodel.base.source import Source
from relmodel.cat.syntax import Include
from relmodel.engine.model import Model, all_nodes
from relmodel.engine.outcome import Failure
from relmodel.engine.settings import Settings
from relmodel.formats import Options
from relmodel.program.architecture import Architecture
from relmodel.program.litmus import Test
from relmodel.running.api import ModelLike, as_model
from relmodel.running.loading import (
    Item,
    Tests,
    listed,
    parsed,
    read_once,
    shared_options,
)
from relmodel.running.variants import together

#: Models, or models by the names that results should give them.
Models = ModelLike | Iterable[ModelLike] | Mapping[str, ModelLike]


class Task(NamedTuple):
    """One row to fill."""

    test: Test | Failure
    position: int
    name: str
    model: Model
    key: str


def named_models(models: Models) -> dict[str, Model]:
    """Load the models, and give them names that differ."""
    given = list(models.values()) if isinstance(models, Mapping) else listed(models)
    loaded = together([as_model(model) for model in given])
    if not loaded:
        raise InputError("no model was given")
    if isinstance(models, Mapping):
        return dict(zip(models, loaded, strict=True))
    named: dict[str, Model] = {}
    for model in loaded:
        name = base = model.name()
        namesakes = {x.source.name for x in loaded if x.source and x.name() == name}
        if model.source and not model.label and len(namesakes) > 1:
            name = base = model.source.name
        serial = 1
        while name in named:
            serial += 1
            name = f"{base}#{serial}"
        named[name] = model
    return named


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _fingerprint(model: Model, architecture: Architecture) -> str:
    """Digest the text of a model with all that it may include, and its options."""
    try:
        request = model.request(architecture, (), {})
        includes = (node for node in all_nodes(request) if isinstance(node, Include))
        texts = [source.text for source in (request.library.find("stdlib.cat"), *request.sources)]
    except RelmodelError as error:
        return digest(str(error))
    for include in includes:
        try:
            texts.append(request.library.find(include.file, include.span).text)
        except RelmodelError:
            texts.append(f"no {include.file}")
    return digest(texts, sorted(model.variants), sorted(model.skip), model.defines)


def tasks_for(
    tests: Tests, models: Mapping[str, Model], settings: Settings, macros: PathLike | Source | None
) -> list[list[Task]]:
    """Parse the tests, and return for each a task for every model."""
    options = dict(zip(models, shared_options(models.values(), macros), strict=True))
    # Some formats name their tests after the file.
    content = cache(lambda source: digest(os.path.basename(source.name), source.text))

    @cache
    def context(name: str, architecture: Architecture) -> str:
        definitions = options[name].macros
        settled = settings.unroll, settings.verdict_only, definitions and definitions.text
        return digest(__version__, *settled, _fingerprint(models[name], architecture))

    def task(test: Test | Failure, position: int, name: str) -> Task:
        key = ""
        if isinstance(test, Test):
            own = content(test.span.source), position, test.name
            key = digest(*own, context(name, test.architecture))
        return Task(test, position, name, models[name], key)

    return [
        [task(readings[options[name]], position, name) for name in models]
        for item in read_once(tests)
        for position, readings in enumerate(_readings(item, set(options.values())))
    ]


def _readings(item: Item, options: set[Options]) -> Iterator[dict[Options, Test | Failure]]:
    """Yield each test of a file as it reads under each set of options, as a rule only one."""
    found = {x: list(parsed([item], x)) for x in options}
    for position in range(max(map(len, found.values()))):
        # A reading that is short has one failure for the whole file.
        yield {x: tests[min(position, len(tests) - 1)] for x, tests in found.items()}
