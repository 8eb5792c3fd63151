"""What is wrong with a model, under each setting of its variants."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from relmodel.algebra import terms
from relmodel.algebra.plan import Check, Role
from relmodel.algebra.terms import Op, Term
from relmodel.base.limits import Deadline
from relmodel.base.source import Span
from relmodel.cat import syntax
from relmodel.cat.evaluator import UnboundNameError
from relmodel.cat.library import is_bundled
from relmodel.cat.parser import parse
from relmodel.cat.unfold import Request
from relmodel.engine.model import all_nodes, misspelt_option
from relmodel.tools.lint.axioms import constrains_coherence
from relmodel.tools.lint.diagnostics import Diagnostic, from_error
from relmodel.tools.lint.trial import Definition, Trial, Usage
from relmodel.tools.lint.vacuity import vacuity

#: Each costs one more unfolding of the model.
_MOST_VARIANTS = 32
_EVERY_VARIANT = "with all its variants"


class Review:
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
            yield from_error(misspelt, self._main)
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
                found = from_error(mistake.error, self._main)
                unused = mistake.owners and live.isdisjoint(mistake.owners)
                own = found.span.source == self._main
                # An included file serves many models, and need not make sense for all of them.
                if found.span in seen or (not own and (unused or mistake.excuse)):
                    continue
                seen.add(found.span)
                remark = f"harmless, as {mistake.excuse}" if mistake.excuse else words
                if remark:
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
        roots: list[Term] = []
        for trial in self._trials.values():
            roots += [*trial.terms, *(check.term for check in trial.plan.checks)]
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
