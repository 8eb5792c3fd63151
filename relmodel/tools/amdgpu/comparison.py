"""What compiled code can do that its source may not."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

from relmodel.base.errors import InputError, LimitError, RelmodelError, UnsupportedError, suggestion
from relmodel.engine.model import Model
from relmodel.engine.outcome import Failure, Outcome, Result
from relmodel.engine.settings import Settings
from relmodel.engine.states import State
from relmodel.formats.gpu.gcn import reader as gcn
from relmodel.formats.gpu.gcn.assembly import Listing
from relmodel.formats.ssa.llvm import reader as llvm
from relmodel.formats.ssa.llvm.module import Module
from relmodel.program.expressions import Free, Value
from relmodel.program.litmus import Test
from relmodel.running.api import check_all
from relmodel.running.loading import listed, load_model
from relmodel.tools.amdgpu.compiled import Compiled, compiled_test
from relmodel.tools.amdgpu.progress import StaleSpin, stale_spins

#: What gcn.cat leaves open.
VARIANTS = ("cu-in-order", "stores-in-order")
VARIANT_SETS = [frozenset(x) for n in range(len(VARIANTS) + 1) for x in combinations(VARIANTS, n)]


@dataclass(frozen=True)
class Violation:
    """A final state that the target allows and the source forbids."""

    state: State
    #: The smallest sets of variants under which the target forbids it too.
    forbidden_by: tuple[frozenset[str], ...]

    def stands(self, assumed: frozenset[str]) -> bool:
        return not any(variants <= assumed for variants in self.forbidden_by)


class Subject(NamedTuple):
    """A test, what its source allows, and code for it."""

    module: Module
    test: Test
    allowed: Outcome
    listing: Listing


class Comparison(NamedTuple):
    compiled: Compiled
    #: What the target allows under no variant.
    outcome: Outcome
    violations: tuple[Violation, ...]
    spins: tuple[StaleSpin, ...]


class Comparer:
    """Compares many tests at a time, as the engine's cost is mostly for each batch."""

    def __init__(self, assumed: Collection[str], settings: Settings | None) -> None:
        self.assumed = frozenset(listed(assumed))
        for variant in sorted(self.assumed):
            if variant not in VARIANTS:
                hint = suggestion(variant, VARIANTS) or f"; there are {' and '.join(VARIANTS)}"
                raise InputError(f"unknown variant '{variant}'{hint}")
        # States are compared, so witnesses alone would hide violations.
        self.settings = replace(settings or Settings(), verdict_only=False)
        self._target = load_model(gcn.ARCHITECTURE.default_model)

    @cached_property
    def _variants(self) -> list[Model]:
        return [load_model(gcn.ARCHITECTURE.default_model, variants=x) for x in VARIANT_SETS[1:]]

    def subjects(self, pairs: Sequence[tuple[Module, Listing]]) -> list[Subject]:
        tests = [llvm.lower_module(module) for module, _ in pairs]
        # The compiler may peel a loop, which lets the target go round once more.
        unroll = self.settings.unroll
        settings = replace(self.settings, unroll=None if unroll is None else unroll + 1)
        rows = check_all(tests, [load_model(llvm.ARCHITECTURE.default_model)], settings)
        return [
            Subject(module, test, _outcome(result), listing)
            for (module, listing), test, (result,) in zip(pairs, tests, rows, strict=True)
        ]

    def compare(
        self, subjects: Sequence[Subject], repair: bool = False
    ) -> list[Comparison | RelmodelError]:
        """With `repair`, the code waits for a register wherever it touches it too early."""
        compiled = [compiled_test(x.module, x.test, x.listing, repair) for x in subjects]
        rows = check_all([x.test for x in compiled], [self._target], self.settings)
        results = [self._compare(*x) for x in zip(subjects, compiled, rows, strict=True)]
        doubtful = {
            i: x for i, x in enumerate(results) if isinstance(x, Comparison) and x.violations
        }
        if doubtful:
            tests = [x.compiled.test for x in doubtful.values()]
            rows = check_all(tests, self._variants, self.settings)
            for (i, found), row in zip(doubtful.items(), rows, strict=True):
                violations = tuple(self._qualified(x.state, row) for x in found.violations)
                results[i] = found._replace(violations=violations)
        return results

    def _compare(
        self, subject: Subject, compiled: Compiled, row: Sequence[Result]
    ) -> Comparison | RelmodelError:
        try:
            outcome = _outcome(row[0])
        except RelmodelError as error:
            return error
        if not outcome.states:
            message = "no execution of the compiled code ends within the loop bound and the filter"
            return UnsupportedError(message, subject.test.span)
        violations = tuple(
            Violation(state, ())
            for state in outcome.sorted_states()
            if not _permits(subject.allowed, state)
        )
        spins = tuple(stale_spins(subject.module, subject.test, compiled.test))
        return Comparison(compiled, outcome, violations, spins)

    def _qualified(self, state: State, row: Sequence[Result]) -> Violation:
        pairs = zip(self._variants, row, strict=True)
        enough = [model.variants for model, x in pairs if state not in _outcome(x).states]
        return Violation(state, tuple(x for x in enough if not any(y < x for y in enough)))


def succeeded(result: Comparison | RelmodelError) -> Comparison:
    if isinstance(result, RelmodelError):
        raise result
    return result


def _outcome(result: Result) -> Outcome:
    if isinstance(result, Failure):
        raise result.error
    if result.inconclusive:
        raise result.inconclusive
    if not result.exhaustive:
        raise LimitError(f"{result.test} has too many executions for its states to be compared")
    return result


def _permits(source: Outcome, state: State) -> bool:
    return state in source.states or any(_is_instance(state, x) for x in source.states)


def _is_instance(state: State, pattern: State) -> bool:
    """A free value stands for any, but for the same one wherever it appears."""
    chosen: dict[Free, Value] = {}
    return all(
        value == (chosen.setdefault(wanted, value) if isinstance(wanted, Free) else wanted)
        for wanted, value in zip(pattern, state, strict=True)
    )
