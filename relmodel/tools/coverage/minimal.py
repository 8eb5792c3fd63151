"""A few tests that notice all the mutants that any test does."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from relmodel.engine.settings import Settings
from relmodel.program.litmus import Test
from relmodel.tools.coverage.filling import Filler, NewTest
from relmodel.tools.coverage.marking import Mutator
from relmodel.tools.coverage.mutants import Mutant
from relmodel.tools.coverage.noticing import Noticer


def minimal_tests(
    mutator: Mutator, settings: Settings, noticer: Noticer, filler: Filler | None
) -> list[str | NewTest]:
    """Return the files of some given tests, and some new tests."""
    new = filler.tests if filler else {}
    noticed: dict[Mutant, list[Test]] = defaultdict(list, noticer.noticed)
    by_name = {made.name: test for test, made in new.items()}
    for mutant, quest in filler.quests.items() if filler else ():
        if quest.test:
            noticed[mutant] = [by_name[quest.test.name]]
    # A mutant was dropped once it was noticed, so the tests of a first cover may notice more.
    again, first = Noticer(mutator, settings), _cover(noticed)
    again.try_all(first, list(noticed))
    for mutant, tests in noticed.items():
        again.noticed[mutant] += (test for test in tests if test in first)
    few = _cover({mutant: again.noticed[mutant] for mutant in noticed})
    return list(dict.fromkeys(new.get(test, test.span.source.name) for test in few))


def _cover(noticed: Mapping[Mutant, Sequence[Test]]) -> list[Test]:
    """Take the test that notices the most, and so on; then drop those that the rest make idle."""
    mutants_of_test: dict[Test, set[Mutant]] = defaultdict(set)
    for mutant, tests in noticed.items():
        for test in tests:
            mutants_of_test[test].add(mutant)
    chosen, left = [], set(noticed)
    while left:
        chosen.append(max(mutants_of_test, key=lambda test: len(mutants_of_test[test] & left)))
        left -= mutants_of_test[chosen[-1]]
    for test in chosen[::-1]:
        others = [other for other in chosen if other is not test]
        if mutants_of_test[test] <= {x for other in others for x in mutants_of_test[other]}:
            chosen = others
    return chosen
