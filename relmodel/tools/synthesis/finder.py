"""The search for a program of one size that two models treat differently."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from relmodel.algebra.plan import Plan
from relmodel.sat.circuit import FALSE, TRUE
from relmodel.sat.solver import Solver
from relmodel.tools.synthesis.formula import Answer, Gates
from relmodel.tools.synthesis.judge import Judge, Picks, counterparts, settled
from relmodel.tools.synthesis.programs import Programs
from relmodel.tools.synthesis.solutions import preferences, sketch_of
from relmodel.tools.synthesis.vocabulary import Vocabulary
from relmodel.tools.synthesis.writers.sketch import Sketch

_Find = Callable[[list[int]], set[int] | None]


class Side(NamedTuple):
    plan: Plan
    #: Whether the model sees register events.
    detailed: bool


class Wanted(NamedTuple):
    """Which executions count."""

    #: If there are any, an execution of either model must raise one of these flags.
    flagged: frozenset[str] = frozenset()
    #: The execution of the allowing model must raise none of these.
    unflagged: frozenset[str] = frozenset()


class UnfinishedError(Exception):
    """The answer depends on more rounds of a recursion than were unrolled."""

    def __init__(self, may_never_end: bool) -> None:
        #: Whether that recursion is not monotone.
        self.may_never_end = may_never_end


class Finder:
    """Looks for a program and outcome that some picks allow in one model and none in the other.

    The proposer finds an outcome that the forbidding model rejects under all picks tried so far.
    If the prover finds picks under which that model accepts it, those are tried from then on.
    """

    def __init__(
        self, vocabulary: Vocabulary, size: int, gates: Gates, forbidding: Side, allowing: Side
    ) -> None:
        self._size, self._gates = size, gates
        self._programs = programs = Programs(vocabulary, size, gates)
        self._strict, self._lenient = (Judge(programs, gates, *x) for x in (forbidding, allowing))
        self._proposer, self._prover = Solver(gates, gates.deadline), Solver(gates, gates.deadline)
        self._witness, witness_clauses = self._lenient.free_picks()
        self._picks, clauses = self._strict.free_picks()
        self._allowed = self._lenient.allows(self._witness)
        self._clauses = [*programs.clauses, *witness_clauses, *clauses]
        self._proposer.add([*programs.clauses, *witness_clauses, [self._allowed.maybe]])
        pairs = counterparts(forbidding.plan.choices, allowing.plan.choices)
        self._borrowed = {ours: self._witness[theirs] for ours, theirs in pairs.items()}
        #: The picks tried so far, each with whether the forbidding model allows it.
        self._tried: list[tuple[Picks, Answer]] = []
        # As a rule both models choose co alone, and this one instance settles the question.
        if len(pairs) == len(forbidding.plan.choices):
            self._try(self._borrowed)

    def _try(self, picks: Picks) -> tuple[Picks, Answer]:
        self._tried.append((picks, self._strict.allows(picks)))
        return self._tried[-1]

    def _counts(self, judge: Judge, wanted: Wanted, picks: Picks, allowed: Answer) -> Answer:
        raised = [judge.raises(wanted.flagged, picks)] if wanted.flagged else []
        return self._programs.symbols.all_of([allowed, *raised])

    @cached_property
    def _accepted(self) -> Answer:
        """Most searches end with no proposal, so the prover is told nothing until there is one."""
        self._prover.add(self._clauses)
        return self._strict.allows(self._picks)

    def exists(self, wanted: Wanted) -> bool:
        return self._first(self._searcher(wanted)) is not None

    def best(self, wanted: Wanted) -> Sketch | None:
        """Return the test with the fewest threads and the plainest instructions."""
        find = self._searcher(wanted)
        if not (first := self._first(find)):
            return None
        assumed, solution = first
        for preference in dict.fromkeys(preferences(self._programs, self._gates)):
            if preference not in (TRUE, FALSE) and (better := find([*assumed, preference])):
                solution = better
                assumed.append(preference)
        return sketch_of(self._programs, solution)

    def _first(self, find: _Find) -> tuple[list[int], set[int]] | None:
        for sizes in sorted(_partitions(self._size, self._size), key=len):
            assumed = self._programs.thread_sizes(sizes)
            if solution := find(assumed):
                return assumed, solution
        return None

    def _searcher(self, wanted: Wanted) -> _Find:
        """Return a function from assumptions to a solution that the prover cannot refute."""
        quiet = self._lenient.raises(wanted.unflagged, self._witness).negation()
        allowed = self._counts(self._lenient, wanted, self._witness, self._allowed)
        allowed = self._programs.symbols.all_of([allowed, quiet])
        rejected = [-self._counts(self._strict, wanted, *tried).surely for tried in self._tried]

        def find(assumed: list[int]) -> set[int] | None:
            while solution := self._proposer.solve([*assumed, allowed.maybe, *rejected]):
                test = [x if x in solution else -x for x in self._programs.variables]
                accepted = self._counts(self._strict, wanted, self._picks, self._accepted)
                if (picks := self._refutation(test, solution, accepted)) is not None:
                    rejected.append(-self._counts(self._strict, wanted, *self._try(picks)).surely)
                    continue
                prove = self._prover.solve
                if prove([*test, accepted.maybe]) or not prove([*test, allowed.surely]):
                    raise UnfinishedError(bool(prove([*test, self._gates.restless])))
                return solution
            return None

        return find

    def _refutation(self, test: list[int], solution: set[int], accepted: Answer) -> Picks | None:
        copied = [
            self._picks[choice][pair] * (1 if x in solution else -1)
            for choice, pick in self._borrowed.items()
            for pair, x in pick.items()
        ]
        # Picks that follow the other model's refute more tests than constant ones do.
        if found := self._prover.solve([*test, *copied, accepted.surely]):
            return {**settled(self._picks, found), **self._borrowed}
        found = self._prover.solve([*test, accepted.surely])
        return settled(self._picks, found) if found else None


def _partitions(total: int, largest: int) -> Iterator[tuple[int, ...]]:
    """Yield the sizes that threads can have. Their order makes no difference to a model."""
    if total == 0:
        yield ()
    for first in range(1, min(total, largest) + 1):
        yield from ((first, *rest) for rest in _partitions(total - first, first))
