"""A misspelt variant would silently check another model, so each must be known to someone."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from relmodel import formats
from relmodel.base.errors import InputError, RelmodelError, suggestion
from relmodel.base.source import Source, Span
from relmodel.cat import syntax
from relmodel.cat.library import bundled_names
from relmodel.cat.parser import parse_define
from relmodel.engine.model import OPTACE, THROUGH, Model, reachable
from relmodel.formats.litmus.variants import HARMLESS, REFUSED

_CONDITION = re.compile(r'\bif\b[^"\n]*"')


def _main_files(model: Model) -> list[Source]:
    if model.source:
        return [model.source]
    # Few of the default models test a variant, and parsing them all would be slow.
    return [x for x in map(model.library.model, bundled_names()) if _CONDITION.search(x.text)]


def read_whole(model: Model) -> tuple[list[object], list[RelmodelError]]:
    """Return the syntax of all that a model may run, and why any part cannot be read."""
    sources = [*filter(None, [model.bell]), *_main_files(model)]
    nodes, errors = reachable(sources, model.library, dartagnan=False)
    if errors:
        other_nodes, other_errors = reachable(sources, model.library, dartagnan=True)
        nodes, errors = nodes + other_nodes, min(errors, other_errors, key=len)
    defines = [parse_define(text, dartagnan=True) for text in model.defines]
    return [*nodes, *syntax.nodes(defines)], errors


def _tested(model: Model) -> set[str]:
    literals = (x for x in read_whole(model)[0] if isinstance(x, syntax.Literal))
    return {x.text.lower() for x in literals if not x.is_tag} | model.tolerated


@dataclass(unsafe_hash=True)
class KnownVariants:
    """Those of herd7 and of a run's models. The models are read only if a variant asks for it."""

    # Nothing here bears on what a test means, so readings that differ only in this are equal.
    models: Sequence[Model] = field(compare=False)
    _names: set[str] | None = field(default=None, compare=False)

    def of_models(self) -> set[str]:
        if self._names is None:
            self._names = set[str]().union(*map(_tested, self.models))
        return self._names

    def __call__(self, variant: str, span: Span | None = None) -> None:
        """Raise an error unless the variant is known."""
        name = variant.lower()
        if name in HARMLESS or name in formats.READING_VARIANTS or name in (THROUGH, OPTACE):
            return
        if name in self.of_models():
            return
        for model in self.models:
            # The variant may well be in the part that cannot be read.
            for error in read_whole(model)[1]:
                raise error
        own, herds = self.of_models(), [*HARMLESS, *REFUSED, *formats.READING_VARIANTS]
        hint = suggestion(name, own) or suggestion(name, herds)
        if own and not hint:
            hint = f"; the variants tested are {', '.join(sorted(own))}"
        models = "any of the models" if len(self.models) > 1 else "the model"
        message = f"neither herd7 nor {models} knows the variant '{variant}'{hint}"
        raise InputError(message, span)


def check_variants(models: Iterable[Model]) -> KnownVariants:
    """Check the variants that are set on a run's models, and return the check for its tests."""
    known = KnownVariants(list(models))
    for model in known.models:
        for variant in sorted(model.variants):
            known(variant)
    return known


def together(models: Sequence[Model]) -> list[Model]:
    """Return the models of one run, such that each can run alone with the others' variants."""
    everyones = check_variants(models).of_models() - HARMLESS
    return [
        x if everyones <= _tested(x) else replace(x, tolerated=frozenset(everyones)) for x in models
    ]
