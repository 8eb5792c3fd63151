"""Which tests notice which mutants: those whose final states or flags the mutant changes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from relmodel.base.errors import InputError
from relmodel.base.limits import deep_recursion
from relmodel.engine.checking import check_batch
from relmodel.engine.goal import HugeError
from relmodel.engine.outcome import Failure, Outcome, Result
from relmodel.engine.settings import Settings
from relmodel.engine.strategy import SMALL
from relmodel.program.litmus import Test
from relmodel.tools.coverage.effects import Effects
from relmodel.tools.coverage.marking import Mutator
from relmodel.tools.coverage.mutants import Mutant
from relmodel.tools.coverage.together import search_together

#: Most mutants fall to the first few tests, so rounds start with this many and grow by this factor.
_FIRST_ROUND, _GROWTH = 64, 6
#: Past this many candidates of a skeleton, each mutant had better prune them by its own axioms.
_MOST_SHARED = 1 << 22


class Noticer:
    """With `by_verdict`, states count only for whether they meet the test's condition."""

    def __init__(self, mutator: Mutator, settings: Settings, *, by_verdict: bool = False) -> None:
        self._mutator, self._settings, self._by_verdict = mutator, settings, by_verdict
        #: For each mutant, some tests that notice it.
        self.noticed: dict[Mutant, list[Test]] = defaultdict(list)
        #: For each mutant, why some test may or may not notice it.
        self.doubts: dict[Mutant, str] = {}
        #: The tests that the model itself gives no verdict on.
        self.failures: list[Failure] = []
        #: The tests with too many candidates for all mutants to share.
        self._large: list[Test] = []
        #: For each mutant, the tests that it needs a run of its own on.
        self._apart: dict[Mutant, list[Test]] = defaultdict(list)
        #: Ordinary runs of the model on those.
        self._outcomes: dict[Test, Outcome | None] = {}

    def run(self, tests: Sequence[Test], mutants: Sequence[Mutant]) -> Iterator[int]:
        """Try the tests, smallest first, until each mutant is noticed. Yields how many are done."""
        tests = sorted(tests, key=lambda test: sum(len(thread.code) for thread in test.threads))
        for part in _rounds(len(tests), _FIRST_ROUND):
            self._search(tests[part], self._unnoticed(mutants), SMALL)
            yield min(part.stop, len(tests))
        # By now few mutants are left for the tests that cost the most.
        for part in _rounds(len(self._large), 1):
            self._search_large(self._large[part], self._unnoticed(mutants))
        for part in _rounds(max(map(len, self._apart.values()), default=0), 1):
            self._one_by_one({x: self._apart[x][part] for x in self._unnoticed(self._apart)})

    def try_all(self, tests: Sequence[Test], mutants: Sequence[Mutant]) -> None:
        """Try each test on each mutant, whatever other tests notice it."""
        self._search(tests, mutants, SMALL)
        self._search_large(self._large, mutants)
        self._one_by_one(self._apart)

    def _unnoticed(self, mutants: Iterable[Mutant]) -> list[Mutant]:
        return [mutant for mutant in mutants if mutant not in self.noticed]

    def _search(self, tests: Sequence[Test], mutants: Sequence[Mutant], most: int) -> None:
        findings = search_together(
            self._mutator, mutants, tests, self._settings, most, self._by_verdict
        )
        troubled = []
        for test, found in zip(tests, findings, strict=True):
            if isinstance(found.trouble, HugeError) and most == SMALL:
                self._large.append(test)
                continue
            if found.trouble:
                troubled.append(test)
            else:
                for mutant in found.noticed():
                    self.noticed[mutant].append(test)
            for mutant in (x for x in mutants if found.trouble or x in found.apart):
                self._apart[mutant].append(test)
        # Only an ordinary run can tell whether the trouble is the test's own.
        self._run_model(troubled)

    def _search_large(self, tests: Sequence[Test], mutants: Sequence[Mutant]) -> None:
        groups: dict[tuple[Mutant, ...], list[Test]] = defaultdict(list)
        for test in tests:
            for group in self._by_weakened_axioms(test, mutants):
                groups[group].append(test)
        for group, own in groups.items():
            self._search(own, group, _MOST_SHARED)

    def _by_weakened_axioms(
        self, test: Test, mutants: Sequence[Mutant]
    ) -> Collection[tuple[Mutant, ...]]:
        """Group mutants so that each group has as many axioms left to prune by as it can."""
        with deep_recursion():
            effects = Effects(self._mutator.marked(test.architecture, test.variants, {}), mutants)
            spared = [effects.may_spare([check])[0] for check in effects.axioms]
        groups: dict[tuple[bool, ...], list[Mutant]] = defaultdict(list)
        for i, mutant in enumerate(mutants):
            groups[tuple(row[i] for row in spared)].append(mutant)
        return [tuple(group) for group in groups.values()] or [()]

    def _one_by_one(self, tests_of: Mapping[Mutant, Sequence[Test]]) -> None:
        """Run each mutant as a model of its own."""
        self._run_model([test for tests in tests_of.values() for test in tests])
        groups: dict[tuple[Test, ...], list[Mutant]] = defaultdict(list)
        for mutant, tests in tests_of.items():
            groups[tuple(test for test in tests if self._outcomes[test])].append(mutant)
        for group, mutants in groups.items():
            rows = check_batch(group, list(map(self._mutator.mutated, mutants)), self._settings)
            for test, results in zip(group, rows, strict=True):
                for mutant, result in zip(mutants, results, strict=True):
                    self._compare(test, mutant, result)

    def _run_model(self, tests: Sequence[Test]) -> None:
        model = self._mutator.model
        due = [test for test in dict.fromkeys(tests) if test not in self._outcomes]
        for test, (result,) in zip(due, check_batch(due, [model], self._settings), strict=True):
            if isinstance(result, Outcome) and result.inconclusive:
                result = Failure.of(test, model, result.inconclusive)
            self._outcomes[test] = result if isinstance(result, Outcome) else None
            self.failures += [result] if isinstance(result, Failure) else []

    def _compare(self, test: Test, mutant: Mutant, result: Result) -> None:
        original, doubt = self._outcomes[test], None
        assert original
        if isinstance(result, Failure):
            # The mutant allows an execution that does something invalid, unless it met a limit.
            differs = isinstance(result.error, InputError)
            doubt = result.error.message
        elif result.inconclusive:
            differs, doubt = False, result.inconclusive.message
        elif original.exhaustive and result.exhaustive and not self._by_verdict:
            differs = (set(original.states), original.flags) != (set(result.states), result.flags)
        else:
            differs = _verdicts(original) != _verdicts(result)
            doubt = None if test.architecture.verdict_only else "too many executions to list"
        if differs:
            self.noticed[mutant].append(test)
        elif doubt:
            self.doubts.setdefault(mutant, f"{test.name}: {doubt}")


def _verdicts(outcome: Outcome) -> object:
    return outcome.flags, [(bool(x.positive), bool(x.negative)) for x in outcome.verdicts]


def _rounds(count: int, size: int) -> Iterator[slice]:
    start = 0
    while start < count:
        yield slice(start, start + size)
        start, size = start + size, size * _GROWTH
