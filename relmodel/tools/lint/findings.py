"""Finding the mistakes in a model, all at once and with no test."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from relmodel import formats
from relmodel.base.errors import InputError, RelmodelError
from relmodel.base.files import PathLike
from relmodel.base.limits import Deadline, deep_recursion
from relmodel.base.memos import one_run
from relmodel.base.source import Source
from relmodel.cat import syntax
from relmodel.cat.evaluator import UnboundNameError
from relmodel.cat.library import is_bundled
from relmodel.cat.parser import parse
from relmodel.cat.unfold import Request
from relmodel.engine.model import Model, all_nodes
from relmodel.program.architecture import REGISTER_NAMES, Architecture
from relmodel.program.dartagnan import DIALECT
from relmodel.running.loading import load_model, options_for
from relmodel.tools.lint.diagnostics import Diagnostic, from_error
from relmodel.tools.lint.review import Review
from relmodel.tools.lint.trial import TimedUnfolder


@dataclass(frozen=True)
class LintReport:
    model: str
    #: By file and position.
    diagnostics: tuple[Diagnostic, ...]
    #: Of the architectures tried, those that can run the model. None can if it has errors.
    architectures: tuple[str, ...]

    @property
    def errors(self) -> list[Diagnostic]:
        return [x for x in self.diagnostics if x.severity == "error"]

    @property
    def status(self) -> int:
        return InputError.status if self.errors else 0


@one_run()
def lint(
    model: Model | Source | PathLike,
    architecture: str | None = None,
    *,
    macros: PathLike | Source | None = None,
    timeout: float | None = None,
) -> LintReport:
    """Check a model. Without an architecture, a name is known if any architecture has it.

    `macros` are those that its tests will have. Past `timeout` seconds it raises a LimitError.
    """
    model = model if isinstance(model, Model) else load_model(model)
    if model.source is None and architecture is None:
        raise InputError("name a model, or an architecture whose default model to check")
    has_macros, deadline = bool(options_for(model, macros).macros), Deadline(timeout)
    with deadline, deep_recursion():
        return _report(model, architecture, has_macros, deadline)


def _report(
    model: Model, architecture: str | None, has_macros: bool, deadline: Deadline
) -> LintReport:
    tried = [formats.architecture(architecture)] if architecture else formats.architectures()
    requests = [model.request(x, (), {}) for x in tried]
    main = requests[0].sources[-1]
    errors = [_syntax_error(request) for request in requests]
    readable = {x: r for x, r, error in zip(tried, requests, errors, strict=True) if not error}
    if not readable:
        assert errors[0]
        return LintReport(main.name, (from_error(errors[0], main),), ())
    nearest = _nearest(readable)
    others = {
        name: (kind, "") for x in readable.values() for name, (kind, _) in x.predefined.items()
    }
    own = readable[nearest].predefined
    predefined = {name: x for name, x in others.items() if name not in own} | dict(own)
    review = Review(replace(readable[nearest], predefined=predefined), deadline)
    found = list(review.diagnostics())
    fitting: list[Architecture] = []
    if all(x.severity != "error" for x in found):
        failures = {x: _failure(request, deadline) for x, request in readable.items()}
        fitting = [x for x, error in failures.items() if not error]
        if not fitting and (error := failures[nearest]):
            message = f"no one architecture runs the model; on {nearest.name}: {error.message}"
            found.append(Diagnostic("warning", "names", message, error.span or main.at(0)))
    # A model for several architectures may have an axiom that only some of them need.
    unfilled: dict[str, str] = {}
    meant = [x for x in fitting if not x.borrows_names] or tried
    if len(meant) == 1 and not is_bundled(main):
        review = review if architecture else Review(readable[meant[0]], deadline)
        unfilled = _unfilled(model, meant[0], has_macros)
    found += review.vacuous(unfilled)
    deadline.check()
    found.sort(key=lambda x: (x.span.source != main, x.span.source.name, x.span.offset))
    return LintReport(main.name, tuple(found), tuple(x.name for x in fitting))


def _failure(request: Request, deadline: Deadline) -> RelmodelError | None:
    """Return what would stop a run of the model."""
    try:
        TimedUnfolder(request, deadline).run()
    except RelmodelError as error:
        deadline.check()
        return error.explained() if isinstance(error, UnboundNameError) else error
    return None


def _unfilled(model: Model, architecture: Architecture, has_macros: bool) -> dict[str, str]:
    """Return the names that no test fills, each with the reason."""
    # A bell, like macros, is for tests that spell out their own events.
    # In Dartagnan's dialect, every update of C is two events.
    is_spelt_out = has_macros or model.bell or DIALECT in model.variants
    reasons = {} if is_spelt_out else dict(architecture.unfilled)
    if not model.is_detailed(architecture):
        reasons |= dict.fromkeys(REGISTER_NAMES, "only a catdep model sees register events")
    return {name: f"on {architecture.name}: {reason}" for name, reason in reasons.items()}


def _syntax_error(request: Request) -> RelmodelError | None:
    try:
        for source in request.sources:
            parse(source, request.dartagnan)
    except RelmodelError as error:
        return error
    return None


def _nearest(requests: Mapping[Architecture, Request]) -> Architecture:
    """Return the architecture that has most of the names that the model does not define."""
    nodes = all_nodes(next(iter(requests.values())))
    names = {node.name for node in nodes if isinstance(node, syntax.Var)}
    names -= {node.name for node in nodes if isinstance(node, syntax.With)}
    for binding in (node for node in nodes if isinstance(node, syntax.Binding)):
        names.difference_update(syntax.names_in(binding.pattern))
    return max(requests, key=lambda x: len(names & x.names.keys()))
