"""Finding the mistakes in a model, all at once and with no test."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from relmodel import formats
from relmodel.algebra import terms
from relmodel.algebra.plan import Check, Role
from relmodel.algebra.terms import Op
from relmodel.base.errors import InputError, RelmodelError, UnsupportedError
from relmodel.base.files import PathLike
from relmodel.base.limits import Deadline, deep_recursion
from relmodel.base.memos import one_run
from relmodel.base.source import Source, Span
from relmodel.cat import syntax
from relmodel.cat.evaluator import ReplacementError, UnboundNameError
from relmodel.cat.library import is_bundled
from relmodel.cat.parser import parse
from relmodel.cat.unfold import Request
from relmodel.engine.model import Model, all_nodes, misspelt_option
from relmodel.program.architecture import REGISTER_NAMES, Architecture
from relmodel.program.dartagnan import DIALECT
from relmodel.running.loading import load_model, options_for
from relmodel.tools.lint.axioms import constrains_coherence
from relmodel.tools.lint.trial import Definition, TimedUnfolder, Trial, Usage
from relmodel.tools.lint.vacuity import vacuity

#: Each costs one more unfolding of the model.
_MOST_VARIANTS = 32
_EVERY_VARIANT = "with all its variants"


@dataclass(frozen=True)
class Diagnostic:
    severity: Literal["error", "warning"]
    #: unbound, invalid, unsupported, unused, late, non-monotone, vacuous, repeated, coherence
    #: or names.
    code: str
    message: str
    span: Span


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
        return LintReport(main.name, tuple(_error(x, main) for x in errors[:1] if x), ())
    nearest = _nearest(readable)
    others = {
        name: (kind, "") for x in readable.values() for name, (kind, _) in x.predefined.items()
    }
    own = readable[nearest].predefined
    predefined = {name: x for name, x in others.items() if name not in own} | dict(own)
    review = _Review(replace(readable[nearest], predefined=predefined), deadline)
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
        review = review if architecture else _Review(readable[meant[0]], deadline)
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


def _error(error: RelmodelError, main: Source) -> Diagnostic:
    code = "unsupported" if isinstance(error, UnsupportedError) else "invalid"
    code = "unbound" if isinstance(error, UnboundNameError | ReplacementError) else code
    error = error.explained() if isinstance(error, UnboundNameError) else error
    return Diagnostic("error", code, error.message, error.span or main.at(0))


class _Review:
    """Tries a model with the variants given, and then with each of its variants switched."""

    def __init__(self, request: Request, deadline: Deadline) -> None:
        self._request, self._main, self._deadline = request, request.sources[-1], deadline
        given = frozenset(variant.lower() for variant in request.variants)
        literals = (x for x in all_nodes(request) if isinstance(x, syntax.Literal))
        variants = sorted({x.text.lower() for x in literals if not x.is_tag})[:_MOST_VARIANTS]
        self._given = self._trial(request)
        #: By how they differ from the first, in words.
        self._trials = {"": self._given}
        for variant in variants:
            words = f"{'without' if variant in given else 'with'} -variant {variant}"
            self._trials[words] = self._trial(replace(request, variants=given ^ {variant}))
        if len(variants) > 1:
            everything = replace(request, variants=given.union(variants))
            self._trials[_EVERY_VARIANT] = self._trial(everything)
        #: Those sets were taken to be empty, so a test may have other checks than the trials had.
        self._takes_sets_apart = any(trial.plan.facts for trial in self._trials.values())

    def _trial(self, request: Request) -> Trial:
        trial = Trial(request, self._deadline)
        trial.run()
        return trial

    def diagnostics(self) -> Iterator[Diagnostic]:
        yield from self._mistakes()
        if misspelt := misspelt_option(self._request):
            yield _error(misspelt, self._main)
        warnings = [*self._recursions(), *self._repeated()]
        if not self._given.incomplete and not self._is_part():
            # With no check at all, every definition is unused, and one warning says it.
            if self._written_checks() or self._takes_sets_apart:
                warnings += self._unused()
            if not self._takes_sets_apart:
                warnings += self._coherence()
        yield from (x for x in warnings if self._is_users(x.span))

    def _is_part(self) -> bool:
        """Whether this is one of the bundled files that are only there to be included."""
        has_checks = any(x.span.source == self._main for x in self._written_checks())
        statements = parse(self._main, self._request.dartagnan).body
        has_calls = any(isinstance(x, syntax.Call) for x in statements)
        return is_bundled(self._main) and not has_checks and not has_calls

    def _is_users(self, span: Span) -> bool:
        """Whether a place is one that the author of the model can do something about."""
        return span.source == self._main or not is_bundled(span.source)

    def _mistakes(self) -> Iterator[Diagnostic]:
        seen: set[object] = set()
        for words, trial in self._trials.items():
            live = trial.usage.live()
            for mistake in trial.mistakes():
                found = _error(mistake.error, self._main)
                unused = mistake.owners and live.isdisjoint(mistake.owners)
                own = found.span.source == self._main
                # An included file serves many models, and need not make sense for all of them.
                if found.span in seen or (not own and (unused or mistake.excuse)):
                    continue
                seen.add(found.span)
                if remark := f"harmless, as {mistake.excuse}" if mistake.excuse else words:
                    found = replace(found, message=f"{found.message} ({remark})")
                # Some variants are meant for other models, or not to be set together.
                if mistake.excuse or words == _EVERY_VARIANT or (words and not own):
                    found = replace(found, severity="warning")
                yield found

    def _unused(self) -> Iterator[Diagnostic]:
        usages: list[Usage] = [trial.usage for trial in self._trials.values()]
        live = set[Definition]().union(*(usage.live() for usage in usages))
        mentioned = {
            x for usage in usages for user, used in usage.mentions.items() for x in used - {user}
        }
        hides = {new: old for usage in reversed(usages) for new, old in usage.hides.items()}
        for definition, old in hides.items():
            name, span = definition
            if definition in live or span is None or span.source != self._main:
                continue
            if old is not None and old in live:
                where = f"its definition at {old.span}" if old.span else "its earlier meaning"
                message = f"'{name}' is redefined too late to affect any axiom: they use {where}"
                yield Diagnostic("warning", "late", message, span)
            elif not name.startswith("_"):
                how = "used only by unused definitions" if definition in mentioned else "never used"
                yield Diagnostic("warning", "unused", f"'{name}' is {how}", span)

    def _recursions(self) -> Iterator[Diagnostic]:
        roots = (
            x for t in self._trials.values() for x in (*t.terms, *(c.term for c in t.plan.checks))
        )
        recursions = (x for x in terms.walk(roots) if x.op is Op.RECURSION)
        names = (x.args[0].data for x in recursions if not terms.is_monotone(x))
        for name in dict.fromkeys(x for x in names if isinstance(x, terms.Name)):
            message = (
                f"the recursion of '{name.text}' is not monotone: it subtracts or complements one "
                "of its own names, so its value depends on the order of evaluation"
            )
            yield Diagnostic("warning", "non-monotone", message, name.span)

    def _written_checks(self) -> list[Check]:
        return [x for trial in self._trials.values() for x in trial.plan.checks if not x.implied]

    def vacuous(self, unfilled: Mapping[str, str]) -> Iterator[Diagnostic]:
        if self._takes_sets_apart:
            return
        instances: dict[Span, list[Check]] = {}
        for check in self._written_checks():
            instances.setdefault(check.span, []).append(check)
        for span, checks in instances.items():
            self._deadline.check()
            if checks[0].role is Role.ASSERTION or not self._is_users(span):
                continue
            if message := vacuity(checks, unfilled):
                yield Diagnostic("warning", "vacuous", message, span)

    def _repeated(self) -> Iterator[Diagnostic]:
        """Axioms that no one setting of the variants has together may share a name."""
        twins: dict[Span, tuple[str, Span]] = {}
        for trial in self._trials.values():
            firsts: dict[str, Span] = {}
            for span, name in trial.axiom_names.items():
                if (first := firsts.setdefault(name, span)) != span:
                    here, there = (span, first) if self._is_users(span) else (first, span)
                    twins.setdefault(here, (name, there))
        for here, (name, there) in twins.items():
            message = f"'{name}' also names the axiom at {there}, so -skipcheck leaves out both"
            yield Diagnostic("warning", "repeated", message, here)

    def _coherence(self) -> Iterator[Diagnostic]:
        errors = (x.error for x in self._given.mistakes())
        lacks_cos = any(isinstance(x, UnboundNameError) and x.needs_cos for x in errors)
        axioms = [x for x in self._written_checks() if x.role is Role.AXIOM]
        may_be_co = bool(self._given.plan.choices) or lacks_cos
        checks = (x for trial in self._trials.values() for x in trial.plan.checks)
        if self._given.interrupted or constrains_coherence(checks, unknown_may_be_co=may_be_co):
            return
        if axioms:
            message = (
                "no axiom relates co to po, so the model never constrains coherence; the usual "
                "axiom is 'acyclic po-loc | rf | co | fr', after include \"cos.cat\""
            )
        else:
            message = "the model has no axioms, so it never constrains coherence or anything else"
        yield Diagnostic("warning", "coherence", message, self._main.at(0))
