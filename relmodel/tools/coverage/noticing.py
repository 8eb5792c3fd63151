"""Which tests notice which mutants: those whose final states or flags the mutant changes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from relmodel.base.errors import InputError, TimeLimitError
from relmodel.base.limits import Budget, deep_recursion
from relmodel.engine.checking import check_batch
from relmodel.engine.goal import HugeError, Job
from relmodel.engine.outcome import Failure, Outcome, Result
from relmodel.engine.settings import Settings
from relmodel.engine.strategy import SMALL
from relmodel.program.litmus import Test
from relmodel.tools.coverage.effects import Effects
from relmodel.tools.coverage.marking import Mutator
from relmodel.tools.coverage.mutants import Mutant
from relmodel.tools.coverage.together import Findings, search_together

#: Most mutants fall to the first few tests, so rounds start with this many and grow by this factor.
_FIRST_ROUND, _GROWTH = 64, 6
#: Past this many candidates of a skeleton, each mutant had better prune them by its own axioms.
_MOST_SHARED = 1 << 22
#: With more instructions than this, just counting a recorded run's candidates takes seconds.
_LONG = 64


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
        #: The tests with many candidates, which come last. Each has one time limit for all mutants.
        self._large: dict[Test, Budget] = {}
        #: For each mutant, the tests that it needs a run of its own on.
        self._apart: dict[Mutant, list[Test]] = defaultdict(list)
        #: Ordinary runs of the model on those.
        self._outcomes: dict[Test, Outcome | None] = {}

    def run(self, tests: Sequence[Test], mutants: Sequence[Mutant]) -> Iterator[int]:
        """Try the tests, smallest first, until each mutant is noticed. Yields how many are done."""
        tests = sorted(tests, key=_length)
        for part in _rounds(len(tests), _FIRST_ROUND):
            self._search(tests[part], self._unnoticed(mutants))
            yield part.stop - len(self._large)
        for part in _rounds(max(map(len, self._apart.values()), default=0), 1):
            self._run_apart({x: self._apart[x][part] for x in self._unnoticed(self._apart)})
        # By now few mutants are left for the tests that cost the most.
        for done, test in enumerate(self._large, len(tests) - len(self._large) + 1):
            self._search_large(test, self._unnoticed(mutants))
            yield done

    def try_all(self, tests: Sequence[Test], mutants: Sequence[Mutant]) -> None:
        """Try each test on each mutant, whatever other tests notice it."""
        self._search(tests, mutants)
        self._run_apart(self._apart)
        for test in self._large:
            self._search_large(test, mutants)

    def _unnoticed(self, mutants: Iterable[Mutant]) -> list[Mutant]:
        return [mutant for mutant in mutants if mutant not in self.noticed]

    def _together(self, jobs: Sequence[Job], mutants: Sequence[Mutant]) -> list[Findings]:
        return search_together(self._mutator, mutants, jobs, self._settings, self._by_verdict)

    def _search(self, tests: Sequence[Test], mutants: Sequence[Mutant]) -> None:
        """Search the small tests, and set the large ones aside."""
        jobs = []
        for test in tests:
            job = replace(Job.of(test, self._settings), largest=SMALL)
            if _is_long_recording(test):
                self._large[test] = job.budget
            else:
                jobs.append(job)
        troubled = []
        for job, found in zip(jobs, self._together(jobs, mutants), strict=True):
            if isinstance(found.trouble, HugeError):
                self._large[job.test] = job.budget
            elif found.is_unlucky and len(tests) > 1:
                self._search([job.test], mutants)
            else:
                for mutant in self._record(job.test, mutants, found):
                    self._apart[mutant].append(job.test)
                if found.trouble:
                    troubled.append(job.test)
        # Only an ordinary run can tell whether the trouble is the test's own.
        self._run_model(troubled)

    def _record(self, test: Test, mutants: Sequence[Mutant], found: Findings) -> list[Mutant]:
        """Note what a search has settled, and return the mutants that need a run of their own."""
        if isinstance(found.trouble, TimeLimitError):
            self._doubt(test, mutants, found.trouble.message)
            return []
        if found.trouble:
            return list(mutants)
        for mutant in found.noticed():
            self.noticed[mutant].append(test)
        return [mutant for mutant in mutants if mutant in found.apart]

    def _search_large(self, test: Test, mutants: Sequence[Mutant]) -> None:
        budget, apart = self._large[test], []
        if _is_long_recording(test):
            apart = list(mutants)
            self._run_model([test])
        else:
            for group in self._by_weakened_axioms(test, mutants):
                (found,) = self._together([Job(test, budget, largest=_MOST_SHARED)], group)
                apart += self._record(test, group, found)
                if found.trouble or apart:
                    self._run_model([test])
        for mutant in apart if self._outcomes.get(test) else ():
            try:
                settings = replace(self._settings, timeout=budget.left())
                with budget:
                    ((result,),) = check_batch([test], [self._mutator.mutated(mutant)], settings)
                budget.check()
            except TimeLimitError as error:
                self._doubt(test, [mutant], error.message)
            else:
                self._compare(test, mutant, result)

    def _by_weakened_axioms(self, test: Test, mutants: Sequence[Mutant]) -> list[list[Mutant]]:
        """Group mutants so that each group has as many axioms left to prune by as it can.

        With no mutants there is one empty group, to find out whether the test has a verdict.
        """
        with deep_recursion():
            effects = Effects(self._mutator.marked(test.architecture, test.variants, {}), mutants)
            spared = [effects.may_spare([check])[0] for check in effects.axioms]
        groups: dict[tuple[bool, ...], list[Mutant]] = defaultdict(list)
        for i, mutant in enumerate(mutants):
            groups[tuple(row[i] for row in spared)].append(mutant)
        return list(groups.values()) or [[]]

    def _run_apart(self, tests_of: Mapping[Mutant, Sequence[Test]]) -> None:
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
            if isinstance(result, Failure):
                self.failures.append(result)
            self._outcomes[test] = result if isinstance(result, Outcome) else None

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
            self._doubt(test, [mutant], doubt)

    def _doubt(self, test: Test, mutants: Iterable[Mutant], reason: str) -> None:
        """A test that has no verdict under the model itself counts for nothing."""
        self._run_model([test])
        for mutant in mutants if self._outcomes[test] else ():
            self.doubts.setdefault(mutant, f"{test.name}: {reason}")


def _length(test: Test) -> int:
    return sum(len(thread.code) for thread in test.threads)


def _is_long_recording(test: Test) -> bool:
    """A run asks such a test only for its verdict, and its candidates are too many to list."""
    return test.architecture.verdict_only and _length(test) > _LONG


def _verdicts(outcome: Outcome) -> object:
    return outcome.flags, [(bool(x.positive), bool(x.negative)) for x in outcome.verdicts]


def _rounds(count: int, size: int) -> Iterator[slice]:
    start = 0
    while start < count:
        yield slice(start, min(start + size, count))
        start, size = start + size, size * _GROWTH
