"""A model with its options, compiled on demand for each architecture."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from relmodel.algebra.plan import Facts, Plan
from relmodel.algebra.terms import Kind
from relmodel.base.errors import InputError, RelmodelError, UnsupportedError, nearest, suggestion
from relmodel.base.files import bundled
from relmodel.base.memos import memo
from relmodel.base.source import Source
from relmodel.cat import syntax
from relmodel.cat.library import Library
from relmodel.cat.parser import parse, parse_define
from relmodel.cat.primitives import PRIMITIVES
from relmodel.cat.unfold import Epilogue, Request, unfold
from relmodel.program.architecture import CUT_UNASKED, MIXED, Architecture
from relmodel.program.dartagnan import DIALECT, dialect_names

_MOST_PLANS = 512
#: The variants that stand for herd7's `-through all` and `-optace true`.
THROUGH, OPTACE = "through:all", "optace:true"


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
    #: Each `NAME = EXPR` replaces every definition of NAME, and may use its original value.
    defines: tuple[str, ...] = ()
    #: Variants that other models of its run test, and that are therefore no misspellings.
    tolerated: frozenset[str] = frozenset()
    #: For a model that is derived from others: makes its plans, in place of unfolding.
    planner: Callable[[Architecture, frozenset[str], Facts], Plan] | None = None
    _plans: dict[Hashable, Plan] = field(default_factory=dict, init=False, repr=False)
    _defaults: dict[str, Source] = field(default_factory=dict, init=False, repr=False)
    _mentioned: dict[str, set[str]] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        # A malformed replacement is one error, not one for each test.
        for text in self.defines:
            parse_define(text, dartagnan=True)

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_plans": {}}

    def name(self, architecture: Architecture | None = None) -> str:
        if self.label or self.source:
            return self.label or _stem(self.source.name if self.source else "")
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
        main = parse(self._main(architecture), self._is_dartagnans(architecture))
        return main.catdep or architecture.has_register_events

    def _is_dartagnans(self, architecture: Architecture) -> bool:
        return architecture.dartagnan or DIALECT in self.variants

    def _bundled(self, name: str) -> Source:
        return self.library.find(str(bundled("cat") / name))

    def _used(self, architecture: Architecture) -> set[str]:
        """Return the names that the model's own files mention."""
        if architecture.name not in self._mentioned:
            sources = [*filter(None, [self.bell]), self._main(architecture)]
            dartagnan = self._is_dartagnans(architecture)
            nodes, _ = reachable(sources, self.library, dartagnan, stdlib=False)
            names = {x.name for x in nodes if isinstance(x, syntax.Var)}
            self._mentioned[architecture.name] = names
        return self._mentioned[architecture.name]

    def request(self, architecture: Architecture, variants: Iterable[str], facts: Facts) -> Request:
        dartagnan = self._is_dartagnans(architecture)
        is_foreign = dartagnan and not architecture.dartagnan
        names = dialect_names(architecture) if is_foreign else architecture.names
        predefined = {
            name: (Kind.SET if entry.is_set else Kind.RELATION, entry.definition)
            for name, entry in names.items()
        }
        question = architecture.question
        variants = self.variants.union(variants)
        sources = [*filter(None, [self.bell]), self._main(architecture)]
        through = tuple(sources) if THROUGH in variants else ()
        if CUT_UNASKED in variants and self._used(architecture).isdisjoint(("sm", "si")):
            raise UnsupportedError(
                "mixed-size accesses under a model that does not use 'sm', and so would order "
                "each piece on its own; -variant mixed runs it all the same"
            )
        for variant, (feature, signs) in architecture.features.items():
            if variant in variants and self._used(architecture).isdisjoint(signs):
                raise UnsupportedError(
                    f"{feature} under a model that does not use {' or '.join(signs)}; give one "
                    "that does with -model, such as herdtools7's aarch64.cat"
                )
        if OPTACE in variants:
            sources.insert(0, self._bundled("optace.inc"))
            variants |= {"cos-opt"}
        if is_foreign:
            sources.insert(0, self._bundled("dartagnan.inc"))
        if MIXED in map(str.lower, variants):
            sources.insert(0, self._bundled("cells.inc"))
        return Request(
            sources=sources,
            library=self.library,
            predefined=predefined,
            dartagnan=dartagnan,
            variants=variants,
            skip=self.skip,
            through=through,
            defines=[parse_define(text, dartagnan) for text in self.defines],
            show=self.show,
            facts=facts,
            question=question and Epilogue(*question, architecture.race_flags),
        )

    def plan(self, architecture: Architecture, variants: frozenset[str], facts: Facts) -> Plan:
        """`variants` are those that the test adds."""
        if self.planner:
            return self.planner(architecture, variants, facts)
        key = (architecture.name, architecture.question, variants, frozenset(facts.items()))
        if key not in self._plans:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            request = self.request(architecture, variants, facts)
            plan = self._plans[key] = unfold(request)
            if (self.skip or self.defines) and not plan.error:
                plan.error = misspelt_option(request)
        return self._plans[key]


@memo(64)
def _stem(name: str) -> str:
    return Path(name).stem


def all_nodes(request: Request) -> list[object]:
    """Return the syntax of a model and of every file that it may include."""
    # A file that is missing or broken matters only where unfolding reaches it.
    return reachable(request.sources, request.library, request.dartagnan)[0]


def reachable(
    sources: Iterable[Source], library: Library, dartagnan: bool, stdlib: bool = True
) -> tuple[list[object], list[RelmodelError]]:
    """Return the syntax of some files and all that they include, and why any cannot be read."""
    files = [library.find("stdlib.cat"), *sources] if stdlib else list(sources)
    nodes: list[object] = []
    errors: list[RelmodelError] = []
    for file in files:
        try:
            found = list(syntax.nodes(parse(file, dartagnan).body))
        except RelmodelError as error:
            errors.append(error)
            continue
        nodes += found
        for include in (node for node in found if isinstance(node, syntax.Include)):
            try:
                included = library.find(include.file, include.span)
                files += [] if included in files else [included]
            except RelmodelError as error:
                errors.append(error)
    return nodes, errors


def misspelt_option(request: Request) -> RelmodelError | None:
    """Return the error of a check to skip, or a name to replace, that the model lacks."""
    checks, names = {}, {*request.predefined, *PRIMITIVES}
    for node in all_nodes(request):
        if isinstance(node, syntax.Test | syntax.Call) and node.name:
            checks[node.name] = node.span
        if isinstance(node, syntax.Call):
            checks[node.procedure.name] = node.span
        elif isinstance(node, syntax.Binding):
            names.update(syntax.names_in(node.pattern))
        elif isinstance(node, syntax.With):
            names.add(node.name)
    for name in sorted(request.skip - checks.keys()):
        meant = nearest(name, checks)
        listing = f"; its checks are: {', '.join(sorted(checks)) or 'unnamed'}"
        hint = suggestion(name, checks) or listing
        message = f"-skipcheck: the model has no check named '{name}'{hint}"
        return InputError(message, checks[meant] if meant else request.sources[-1].at(0))
    for define in request.defines:
        if (name := str(define.pattern)) not in names:
            message = f"the model does not define '{name}'{suggestion(name, names)}"
            return InputError(message, define.span)
    return None
