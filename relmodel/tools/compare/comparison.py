"""Where models differ, which axiom is responsible, and how the models rank."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, permutations
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from relmodel.base.errors import InputError, suggestion
from relmodel.base.files import PathLike
from relmodel.base.memos import one_run
from relmodel.base.source import Source
from relmodel.engine.model import Model
from relmodel.engine.outcome import Failure
from relmodel.engine.settings import Settings
from relmodel.program.litmus import Test
from relmodel.running.loading import Tests
from relmodel.running.rows import Row, comparable, frame_of, row_of
from relmodel.tools.compare.blame import Case, find_axioms
from relmodel.tools.compare.expectations import Expectations, Mismatch, Unseen
from relmodel.tools.compare.logs import read_expectations
from relmodel.tools.compare.matrix import Models, Task, named_models, tasks_for
from relmodel.tools.compare.runner import Runner
from relmodel.tools.compare.store import Store

if TYPE_CHECKING:
    import polars as pl

ExpectationsLike = Expectations | PathLike | Source

#: A trial may take this long, or this many times the slowest result. Few that end need more.
_LEAST_TRIAL_SECONDS, _TRIAL_SLOWDOWN = 30.0, 20
_RELATIONS = {
    (False, False): "equal",
    (False, True): "stronger",
    (True, False): "weaker",
    (True, True): "incomparable",
}


class Difference(NamedTuple):
    """Final states of a test that one model allows, and that an axiom of another forbids."""

    file: str
    test: str
    forbidden_by: str
    allowed_by: str
    #: Empty if no axiom was found: the model's own choices leave the states out, or the search
    #: for the axiom ran into a limit.
    axiom: str
    axiom_at: str
    states: tuple[str, ...]
    #: Whether the two models also differ in their verdict on this test.
    verdicts_differ: bool


class Rank(NamedTuple):
    """How `first` stands to `second`, over the tests on which both have a verdict."""

    first: str
    #: stronger, weaker, equal or incomparable; unknown if there are no such tests.
    relation: str
    second: str
    compared: int
    #: The tests in which only `first` reaches some state, and those in which only `second` does.
    only_first: int
    only_second: int
    verdicts_differ: int
    flags_differ: int


@dataclass
class Line:
    """One test. Its rows and its readings are by model name."""

    rows: Mapping[str, Row]
    #: Empty for a model under which the test could not be read.
    tests: Mapping[str, Test]
    differences: list[Difference]

    @property
    def file(self) -> str:
        return next(iter(self.rows.values())).file

    @property
    def name(self) -> str:
        return next((row.test for row in self.rows.values() if row.test), self.file)

    @cached_property
    def differs(self) -> bool:
        """Whether two models that both have a verdict differ in verdict, states or flags."""
        return len({row.answer for row in self.rows.values() if row.ok}) > 1

    def axioms(self, model: str) -> list[str]:
        """Return a model's axioms that forbid something which another model allows here."""
        found = (x.axiom for x in self.differences if x.forbidden_by == model and x.axiom)
        return list(dict.fromkeys(found))


@dataclass
class Comparison:
    models: Mapping[str, Model] = field(repr=False)
    settings: Settings
    lines: Sequence[Line] = field(repr=False)
    #: The results that contradict an expectation, and how many results had one.
    mismatches: Sequence[Mismatch]
    expected: int
    #: How many rows came from the store.
    reused: int
    #: For the logs of hardware among the expectations.
    unseen: Sequence[Unseen] = ()
    #: The names that have an expectation, and that no test with a verdict has.
    unchecked: Sequence[str] = ()

    @property
    def rows(self) -> list[Row]:
        return [row for line in self.lines for row in line.rows.values()]

    @property
    def differences(self) -> list[Difference]:
        return [difference for line in self.lines for difference in line.differences]

    @cached_property
    def ranking(self) -> list[Rank]:
        return [self.rank(first, second) for first, second in combinations(self.models, 2)]

    def rank(self, first: str, second: str) -> Rank:
        for name in {first, second} - self.models.keys():
            raise InputError(f"there is no model '{name}'; there are: {', '.join(self.models)}")
        pairs = [(line.rows[first], line.rows[second]) for line in self.lines]
        pairs = [(a, b) for a, b in pairs if a.ok and b.ok]
        only_first = sum(not set(a.states) <= set(b.states) for a, b in pairs)
        only_second = sum(not set(b.states) <= set(a.states) for a, b in pairs)
        relation = _RELATIONS[bool(only_first), bool(only_second)] if pairs else "unknown"
        verdicts = sum(a.observation != b.observation for a, b in pairs)
        flags = sum(a.flags != b.flags for a, b in pairs)
        return Rank(first, relation, second, len(pairs), only_first, only_second, verdicts, flags)

    @property
    def status(self) -> int:
        """The exit status: 1 for a mismatch, and 2 or 3 if some test got no verdict."""
        return max([int(bool(self.mismatches)), *(row.exit_status for row in self.rows)])

    def results_frame(self) -> pl.DataFrame:
        return frame_of(Row, self.rows)

    def differences_frame(self) -> pl.DataFrame:
        return frame_of(Difference, self.differences)

    def unseen_frame(self) -> pl.DataFrame:
        return frame_of(Unseen, self.unseen)

    def ranking_frame(self) -> pl.DataFrame:
        return frame_of(Rank, self.ranking)


@one_run()
def compare(
    tests: Tests,
    models: Models,
    settings: Settings | None = None,
    *,
    macros: PathLike | Source | None = None,
    expect: ExpectationsLike | Mapping[str, ExpectationsLike] | None = None,
    out: PathLike | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Comparison:
    """Run the tests under each model.

    `expect` is for every model, or by model name. The folder `out` keeps the results, and those
    that it already has are not computed again. `progress` is told how many results are done, and
    of how many.
    """
    named, settings = named_models(models), settings or Settings()
    expectations = _expectations(expect, named)
    store, trial_store = (None, None) if out is None else (Store(out), Store(Path(out) / "trials"))
    matrix = tasks_for(tests, named, settings, macros)
    namesakes = _by_name(matrix)
    _check_coverage(expectations, namesakes)
    runner = Runner(settings, store, progress)
    rows = iter(runner.rows([task for tasks in matrix for task in tasks]))
    lines = [
        _line(tasks, [_unless_misfit(next(rows), x, expectations, namesakes) for x in tasks])
        for tasks in matrix
    ]
    if store:
        store.retire_gone(row for line in lines for row in line.rows.values())
    _add_differences(lines, matrix, Runner(_for_trials(settings, lines), trial_store))
    judged = [
        (expected, row, line.tests[name])
        for line in lines
        for name, expected in expectations.items()
        if (row := line.rows[name]).ok and expected.about(line.tests[name])
    ]
    mismatches = [x for expected, row, test in judged if (x := expected.mismatch(row, test))]
    unseen = [y for expected, row, test in judged if (y := expected.unseen(row, test))]
    wanted = {name for expected in expectations.values() for name in expected.tests}
    unchecked = sorted(wanted - {row.test for _, row, _ in judged})
    return Comparison(
        named, settings, lines, mismatches, len(judged), runner.reused, unseen, unchecked
    )


def _line(tasks: Sequence[Task], rows: list[Row]) -> Line:
    by_name = {task.name: row for task, row in zip(tasks, comparable(rows), strict=True)}
    return Line(by_name, {x.name: x.test for x in tasks if isinstance(x.test, Test)}, [])


def _for_trials(settings: Settings, lines: Sequence[Line]) -> Settings:
    """Without its axioms a model can have far more executions, so trials always have a limit."""
    slowest = max((row.seconds for line in lines for row in line.rows.values()), default=0.0)
    limit = max(_LEAST_TRIAL_SECONDS, _TRIAL_SLOWDOWN * slowest)
    return replace(settings, timeout=settings.timeout or limit)


def _expectations(
    expect: ExpectationsLike | Mapping[str, ExpectationsLike] | None, models: Mapping[str, Model]
) -> dict[str, Expectations]:
    def read(given: ExpectationsLike) -> Expectations:
        return given if isinstance(given, Expectations) else read_expectations(given)

    if not isinstance(expect, Mapping):
        return {} if expect is None else dict.fromkeys(models, read(expect))
    for name in expect.keys() - models.keys():
        raise InputError(f"an expectation is for '{name}', not a model{suggestion(name, models)}")
    return {name: read(given) for name, given in expect.items()}


def _by_name(matrix: list[list[Task]]) -> dict[str, list[Test]]:
    tests: dict[str, list[Test]] = {}
    for test in dict.fromkeys(x.test for row in matrix for x in row if isinstance(x.test, Test)):
        tests.setdefault(test.name, []).append(test)
    return tests


def _check_coverage(expectations: Mapping[str, Expectations], names: Collection[str]) -> None:
    """Expectations that are about other tests would pass without having checked anything."""
    for expected in expectations.values():
        if names and not any(name in names for name in expected.tests):
            raise InputError(f"{expected.origin} expects nothing of any of these tests")


def _unless_misfit(
    row: Row,
    task: Task,
    expectations: Mapping[str, Expectations],
    namesakes: Mapping[str, Sequence[Test]],
) -> Row:
    """Return an error in place of a result, if what is expected of it is about another test."""
    expected = expectations.get(task.name)
    if row.ok and expected and isinstance(task.test, Test):
        if error := expected.misfit(task.test, namesakes[task.test.name]):
            return row_of(Failure(row.test, row.file, row.model, error), row.position, row.model)
    return row


def _add_differences(lines: Sequence[Line], matrix: list[list[Task]], runner: Runner) -> None:
    cases: list[tuple[Line, Case]] = []
    for line, tasks in zip(lines, matrix, strict=True):
        decided = [task for task in tasks if line.rows[task.name].ok] if line.differs else []
        for strict, lax in permutations(decided, 2):
            reached = set(line.rows[strict.name].states)
            if states := [x for x in line.rows[lax.name].states if x not in reached]:
                test, exhaustive = line.tests[strict.name], line.rows[lax.name].exhaustive
                cases.append((line, Case(test, strict, lax, states, exhaustive)))
    find_axioms([case for _, case in cases], runner)
    for line, case in cases:
        row, other = line.rows[case.strict.name], line.rows[case.lax.name]
        found = [(axiom.name, str(axiom.span), states) for axiom, states in case.blamed.items()]
        if case.states:
            found.append(("", "", case.states))
        names = row.file, row.test, case.strict.name, case.lax.name
        line.differences += [
            Difference(*names, axiom, at, tuple(states), row.observation != other.observation)
            for axiom, at, states in found
        ]
