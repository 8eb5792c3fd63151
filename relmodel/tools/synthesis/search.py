"""The search for a smallest test with an outcome that one model forbids and another allows."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace

from relmodel.algebra.plan import Plan
from relmodel.base import files
from relmodel.base.errors import InputError, TimeLimitError, UnsupportedError
from relmodel.base.limits import Deadline, deep_recursion
from relmodel.engine.model import Model
from relmodel.engine.outcome import Outcome
from relmodel.program.architecture import Architecture
from relmodel.running import api
from relmodel.running.loading import listed
from relmodel.running.variants import together
from relmodel.sat.solver import Solver
from relmodel.tools.synthesis.coverage import untried
from relmodel.tools.synthesis.formula import Gates
from relmodel.tools.synthesis.judge import Judge, Picks, counterparts, settled
from relmodel.tools.synthesis.programs import Programs
from relmodel.tools.synthesis.vocabulary import Vocabulary
from relmodel.tools.synthesis.writers import writer_for
from relmodel.tools.synthesis.writers.sketch import Sketch
from relmodel.tools.synthesis.writers.writer import Writer

EVENTS = range(1, 17)


@dataclass(frozen=True)
class DistinguishingTest:
    name: str
    text: str
    events: int
    #: Ordinary runs of the test under each model.
    forbidden: Outcome
    allowed: Outcome


@dataclass(frozen=True)
class Distinction:
    architecture: str
    forbidding: str
    allowing: str
    #: No program of up to this many events, made of `instructions`, tells the models apart.
    none_up_to: int
    #: What programs may use beside plain loads and stores.
    instructions: list[str]
    test: DistinguishingTest | None = None
    #: Whether the time limit ended the search.
    timed_out: bool = False
    #: The sets and relations that a model uses and no instruction of the search fills. A test that
    #: fills one may tell the models apart, whatever its size.
    untried: list[str] = field(default_factory=list)


def distinguish(
    forbidding: api.ModelLike,
    allowing: api.ModelLike,
    architecture: str,
    events: int,
    *,
    only: Collection[str] | None = None,
    timeout: float | None = None,
    progress: Callable[[int], None] = lambda _: None,
) -> Distinction:
    """Search the programs of up to `events` accesses, fences and branches, smallest first.

    `only` narrows the instructions. `progress` is told each size that has been ruled out.
    """
    if events not in EVENTS:
        raise InputError(f"the search takes from {EVENTS[0]} to {EVENTS[-1]} events, not {events}")
    writer = writer_for(architecture).only(None if only is None else listed(only))
    vocabulary, deadline = Vocabulary(writer), Deadline(timeout)
    target = vocabulary.test.architecture
    models = together([api.as_model(forbidding), api.as_model(allowing)])
    plans = [_plan(model, target) for model in models]
    first, second = (model.name(target) for model in models)
    with deep_recursion():
        found = Distinction(
            target.name, first, second, events, writer.labels, untried=untried(plans, vocabulary)
        )
    size = rounds = 1
    while size <= events:
        try:
            with deadline, deep_recursion():
                sketch = _Search(vocabulary, size, Gates(rounds), plans, deadline).run()
        except _UnfinishedError:
            rounds += 1
            continue
        except TimeLimitError:
            return replace(found, none_up_to=size - 1, timed_out=True)
        if sketch:
            sketch = _titled(sketch, first, second)
            test = _confirmed(writer, sketch, size, models)
            return replace(found, none_up_to=size - 1, test=test)
        progress(size)
        size += 1
    return found


def _plan(model: Model, architecture: Architecture) -> Plan:
    plan = model.plan(architecture, frozenset(), {})
    if plan.error:
        raise plan.error
    if model.is_detailed(architecture):
        raise UnsupportedError(
            f"{model.name(architecture)} is a catdep model, and distinguish cannot search over"
            " register events; use a model that takes addr, data and ctrl as given"
        )
    return plan


class _UnfinishedError(Exception):
    """The answer depends on more rounds of a recursion than were unrolled."""


class _Search:
    """Looks for a program and outcome that some picks allow in one model and none in the other.

    The proposer finds an outcome that the forbidding model rejects under all picks tried so far.
    If the prover finds picks under which that model accepts it, those are tried from then on.
    """

    def __init__(
        self, vocabulary: Vocabulary, size: int, gates: Gates, plans: list[Plan], limit: Deadline
    ) -> None:
        forbidding, allowing = plans
        self._size, self._forbidding = size, forbidding
        self._programs = programs = Programs(vocabulary, size, gates)
        self._judge = judge = Judge(programs, gates)
        self._proposer, self._prover = Solver(gates, limit), Solver(gates, limit)
        witness, witness_clauses = judge.free_picks(allowing)
        self._picks, clauses = judge.free_picks(forbidding)
        self._allowed = judge.allows(allowing, witness)
        self._accepted = judge.allows(forbidding, self._picks)
        self._prover.add([*programs.clauses, *witness_clauses, *clauses])
        self._proposer.add([*programs.clauses, *witness_clauses, [self._allowed.maybe]])
        pairs = counterparts(forbidding.choices, allowing.choices)
        self._borrowed = {ours: witness[theirs] for ours, theirs in pairs.items()}
        # As a rule both models choose co alone, and this one instance settles the question.
        if len(pairs) == len(forbidding.choices):
            self._must_reject(self._borrowed)

    def _must_reject(self, picks: Picks) -> None:
        self._proposer.add([[-self._judge.allows(self._forbidding, picks).surely]])

    def run(self) -> Sketch | None:
        for sizes in sorted(_partitions(self._size, self._size), key=len):
            wanted = self._programs.thread_sizes(sizes)
            if solution := self._find(wanted):
                for preference in self._programs.preferences():
                    if better := self._find([*wanted, preference]):
                        solution = better
                        wanted.append(preference)
                return self._programs.sketch(solution)
        return None

    def _find(self, wanted: list[int]) -> set[int] | None:
        while solution := self._proposer.solve(wanted):
            test = [x if x in solution else -x for x in self._programs.variables]
            prove = self._prover.solve
            copied = [
                self._picks[choice][pair] * (1 if x in solution else -1)
                for choice, pick in self._borrowed.items()
                for pair, x in pick.items()
            ]
            # Picks that follow the other model's refute more tests than constant ones do.
            if refutation := prove([*test, *copied, self._accepted.surely]):
                self._must_reject({**settled(self._picks, refutation), **self._borrowed})
            elif refutation := prove([*test, self._accepted.surely]):
                self._must_reject(settled(self._picks, refutation))
            elif prove([*test, self._accepted.maybe]) or not prove([*test, self._allowed.surely]):
                raise _UnfinishedError
            else:
                return solution
        return None


def _partitions(total: int, largest: int) -> Iterator[tuple[int, ...]]:
    """Yield the sizes that threads can have. Their order makes no difference to a model."""
    if total == 0:
        yield ()
    for first in range(1, min(total, largest) + 1):
        yield from ((first, *rest) for rest in _partitions(total - first, first))


def _titled(sketch: Sketch, forbidding: str, allowing: str) -> Sketch:
    # A model's name comes from the user, and must not break the test's syntax or a file name.
    first, second = ("-".join(re.findall(r"\w+", x, re.ASCII))[:60] for x in (forbidding, allowing))
    purpose = f"Forbidden by {first}, allowed by {second}"
    return sketch._replace(name=f"{first or 'A'}_vs_{second or 'B'}", purpose=purpose)


def _confirmed(
    writer: Writer, sketch: Sketch, events: int, models: list[Model]
) -> DistinguishingTest:
    """Run the test, if possible without the final values that could not be otherwise."""
    writes = Counter(step.location for steps in sketch.threads for step in steps if step.written)
    contested = {place: value for place, value in sketch.finals.items() if writes[place] > 1}
    for finals in (contested, sketch.finals):
        text = writer.write(sketch._replace(finals=finals))
        forbidden, allowed = (
            api.check(files.from_text(text, sketch.name), model) for model in models
        )
        if allowed.verdict.positive and not forbidden.verdict.positive:
            return DistinguishingTest(sketch.name, text, events, forbidden, allowed)
    raise UnsupportedError(
        f"an ordinary run does not confirm what the search found; please report this:\n{text}"
    )
