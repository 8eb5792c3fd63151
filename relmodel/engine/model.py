"""A model with its options, compiled on demand for each architecture."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from relmodel.algebra.plan import Facts, Plan
from relmodel.algebra.terms import Kind
from relmodel.cat import syntax
from relmodel.cat.library import Library
from relmodel.cat.parser import parse
from relmodel.cat.unfold import Request, statements, unfold
from relmodel.errors import InputError, RelmodelError, suggestion
from relmodel.program.architecture import Architecture
from relmodel.source import Source

_MOST_PLANS = 512


@dataclass(eq=False)
class Model:
    """Without a source, it stands for the default model of each test's architecture."""

    source: Source | None = None
    library: Library = field(default_factory=Library)
    bell: Source | None = None
    variants: frozenset[str] = frozenset()
    #: Names of checks and procedures to leave out.
    skip: frozenset[str] = frozenset()
    #: Names whose values `Plan.shown` should have.
    show: tuple[str, ...] = ()
    label: str | None = None
    _plans: dict[Hashable, Plan] = field(default_factory=dict, init=False, repr=False)
    _defaults: dict[str, Source] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_plans": {}}

    def name(self, architecture: Architecture | None = None) -> str:
        if self.label or self.source:
            return self.label or Path(self.source.name if self.source else "").stem
        return architecture.default_model if architecture else "default"

    def _main(self, architecture: Architecture) -> Source:
        if self.source:
            return self.source
        name = architecture.default_model
        if name not in self._defaults:
            self._defaults[name] = self.library.model(name)
        return self._defaults[name]

    def is_detailed(self, architecture: Architecture) -> bool:
        """Whether the model wants register events."""
        return parse(self._main(architecture), architecture.dartagnan).catdep

    def request(self, architecture: Architecture, variants: Iterable[str], facts: Facts) -> Request:
        predefined = {
            name: (Kind.SET if entry.is_set else Kind.RELATION, entry.definition)
            for name, entry in architecture.names.items()
        }
        return Request(
            sources=[*filter(None, [self.bell]), self._main(architecture)],
            library=self.library,
            predefined=predefined,
            dartagnan=architecture.dartagnan,
            variants=self.variants.union(variants),
            skip=self.skip,
            show=self.show,
            facts=facts,
        )

    def plan(self, architecture: Architecture, variants: frozenset[str], facts: Facts) -> Plan:
        """`variants` are those that the test adds."""
        key = (architecture.name, variants, frozenset(facts.items()))
        if key not in self._plans:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            request = self.request(architecture, variants, facts)
            plan = self._plans[key] = unfold(request)
            if self.skip and not plan.error:
                plan.error = _misspelt_skip(request)
        return self._plans[key]


def all_statements(request: Request) -> list[syntax.Statement]:
    """Return the statements of a model and of every file that it may include."""
    seen: set[str] = set()

    def included(include: syntax.Include) -> syntax.Block:
        # A file that is missing or broken matters only where unfolding reaches it.
        with suppress(RelmodelError):
            source = request.library.find(include.file, include.span)
            if source.name not in seen:
                seen.add(source.name)
                return parse(source, request.dartagnan).body
        return ()

    files = (request.library.find("stdlib.cat"), *request.sources)
    return [x for file in files for x in statements(parse(file, request.dartagnan).body, included)]


def _misspelt_skip(request: Request) -> RelmodelError | None:
    places = {}
    for statement in all_statements(request):
        if isinstance(statement, syntax.Test | syntax.Call) and statement.name:
            places[statement.name] = statement.span
        if isinstance(statement, syntax.Call):
            places[statement.procedure.name] = statement.span
    for name in sorted(request.skip - places.keys()):
        hint = suggestion(name, places)
        meant = next((span for known, span in places.items() if f"'{known}'" in hint), None)
        hint = hint or f"; its checks are: {', '.join(sorted(places)) or 'unnamed'}"
        message = f"-skipcheck: the model has no check named '{name}'{hint}"
        return InputError(message, meant or request.sources[-1].at(0))
    return None
