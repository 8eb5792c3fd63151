"""Finding the executions that an explanation shows: witnesses, flags and rejected candidates."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import islice
from operator import or_
from typing import NamedTuple

from relmodel.algebra.plan import Check, Plan, Query, Role
from relmodel.base.errors import LimitError
from relmodel.base.limits import Deadline
from relmodel.cat.choices import possibility
from relmodel.engine.candidates import Candidates, every_candidate
from relmodel.engine.model import Model
from relmodel.engine.planning import planned
from relmodel.engine.pruning import SMALL
from relmodel.engine.settings import Settings
from relmodel.engine.sieve import Sieve, Sifted
from relmodel.engine.space import Space, spaces
from relmodel.engine.tally import Tally, self_dependent
from relmodel.engine.witnesses import Proposer
from relmodel.events.skeletons import skeletons
from relmodel.program.expressions import SYMBOLIC, Apply, Expr, Slot, conjuncts, op
from relmodel.program.litmus import Test
from relmodel.query.evaluator import Evaluator
from relmodel.tools.explain.example import Example
from relmodel.tools.explain.explanation import Finding, Rejection, Violation

_SKELETONS_AT_A_TIME = 256
#: Bounds on the work of grouping rejected candidates. They have no bearing on the verdict.
_MOST_CANDIDATES = 1 << 20
_MOST_SKELETONS = 1024
_MOST_SAMPLED_SKELETONS = 16
_SAMPLE_BATCHES = 6
_SAMPLING_SECONDS = 20


class _Table(NamedTuple):
    """Skeletons that are evaluated together."""

    statics: Evaluator
    plan: Plan
    spaces: list[Space]


class Searcher:
    def __init__(self, test: Test, model: Model, settings: Settings) -> None:
        self._test, self._model, self._settings = test, model, settings
        self._deadline = Deadline(settings.timeout)

    def _tables(self, test: Test, deadline: Deadline) -> Iterator[_Table]:
        unroll = self._settings.unroll_for(test.architecture)
        found = skeletons(test, unroll, self._model.is_detailed(test.architecture), deadline)
        while some := list(islice(found, _SKELETONS_AT_A_TIME)):
            for statics, numbers, (plan,) in planned(some, [self._model]):
                if plan.error:
                    raise plan.error
                yield _Table(statics, plan, spaces(statics, numbers, plan.choices))

    def _narrowed(self, goal: Expr) -> Test:
        test = self._test
        return replace(test, filter=goal if test.filter == 1 else op("and", test.filter, goal))

    def finding(self, outcome: str, goal: Expr) -> Finding:
        """Explain the final states in which `goal` is true."""
        test = self._narrowed(goal)
        tally, examples = Tally(self._settings.memory), dict[Check | None, Example]()
        with self._deadline:
            for table in self._tables(test, self._deadline):
                self._find(table, [None], tally, examples)
                if examples:
                    return Finding(outcome, examples[None].execution)
        groups = _Groups()
        self._group(test, groups)
        finding = Finding(outcome, None, groups.rejections(), groups.complete, tally.cut_loops)
        if groups.found or not groups.complete:
            return finding
        return replace(finding, unreachable=tuple(self._unreachable(goal)), built_in=groups.reached)

    def _unreachable(self, goal: Expr) -> Iterator[str]:
        """Yield each `place=value` that a goal demands and that no candidate ends with."""
        deadline = self._side_deadline()
        with suppress(LimitError), deadline:
            for part in conjuncts(goal):
                match part:
                    case Apply(name="==", args=(Slot(number), value)) if (
                        type(value) not in SYMBOLIC
                    ):
                        proposers = (
                            Proposer(table.statics, table.plan, space, deadline)
                            for table in self._tables(self._narrowed(part), deadline)
                            for space in table.spaces
                            if space.skeleton.complete
                        )
                        if not any(any(x.proposals([], 1)) for x in proposers):
                            yield f"{self._test.observed[number].label}={value}"

    def _side_deadline(self) -> Deadline:
        return Deadline(min(self._settings.timeout or _SAMPLING_SECONDS, _SAMPLING_SECONDS))

    def flags(self) -> tuple[Violation, ...]:
        """Return an allowed execution for each flag that one raises."""
        test = self._test
        plan = self._model.plan(test.architecture, test.variants, {})
        if not plan.facts and not plan.flags:
            return ()
        tally, found = Tally(self._settings.memory), dict[Hashable, Violation]()
        with self._deadline:
            for table in self._tables(test, self._deadline):
                flags = [x for x in table.plan.checks if x.role in (Role.FLAG, Role.UNDEFINED)]
                examples: dict[Check | None, Example] = {}
                self._find(table, [x for x in flags if _key(x) not in found], tally, examples)
                for flag in filter(examples.__contains__, flags):
                    found.setdefault(_key(flag), examples[flag].violation(flag))
        return tuple(found.values())

    def _find(
        self,
        table: _Table,
        flags: Sequence[Check | None],
        tally: Tally,
        examples: dict[Check | None, Example],
    ) -> None:
        """Look for an allowed execution that raises each flag, or for None for any at all."""
        raising = {str(i): _raising(flag) for i, flag in enumerate(flags) if flag}
        rules = [x for x in table.plan.checks if x.role in (Role.AXIOM, Role.ASSERTION)]
        plan = _flagging(table.plan, rules, raising)

        def record(_: int, sifted: Sifted) -> None:
            # The tally knows which allowed executions are errors, or were cut short.
            tally.add(sifted)
            if tally.error:
                raise tally.error
            real = _real(sifted.candidates, sifted.allowed)
            for i, flag in enumerate(flags):
                mask = real & sifted.flags.get(str(i), 0) if flag else real
                if mask and flag not in examples:
                    examples[flag] = Example(table.plan, sifted.candidates, mask)

        sieve = Sieve(table.statics, [plan], record, self._settings.memory)
        axioms = [query for queries, _ in plan.phases for query in queries]
        for space in table.spaces:
            missing = [flag for flag in flags if flag not in examples]
            if missing and space.size <= SMALL:
                self._deadline.check()
                for candidates in every_candidate(space, sieve.capacity(space)):
                    sieve.add(candidates)
            elif missing:
                proposer = Proposer(table.statics, plan, space, self._deadline)
                for flag in missing:
                    queries = [*axioms, _raising(flag).query] if flag else axioms
                    for candidates in proposer.proposals(queries, sieve.capacity(space)):
                        sieve.add(candidates)
                        sieve.finish()
                        cut = tally.cut_loops and not space.skeleton.complete
                        if flag in examples or (cut and not space.skeleton.error()):
                            break
        sieve.finish()

    def _group(self, test: Test, groups: _Groups) -> None:
        """Sort the candidates of a test, which the model rejects, by the axiom that does."""
        deadline = self._side_deadline()
        room, seen, sampled = _MOST_CANDIDATES, 0, 0
        groups.complete = False
        with suppress(LimitError), deadline:
            for table in self._tables(test, deadline):
                rules = _Rules(table.plan)
                sink: Callable[[int, Sifted], None] = partial(groups.add, rules)
                sieve = Sieve(table.statics, [rules.plan], sink, self._settings.memory)
                for space in (x for x in table.spaces if x.skeleton.complete):
                    seen += 1
                    if space.size <= min(SMALL, room):
                        room -= space.size
                        for candidates in every_candidate(space, sieve.capacity(space)):
                            sieve.add(candidates)
                    elif (sampled := sampled + 1) <= _MOST_SAMPLED_SKELETONS:
                        proposer = Proposer(table.statics, table.plan, space, deadline)
                        _sample(proposer, rules, sieve, groups)
                sieve.finish()
                if groups.found and (seen > _MOST_SKELETONS or sampled > _MOST_SAMPLED_SKELETONS):
                    return
            groups.complete = not sampled


def _key(check: Check) -> Hashable:
    """Return what a check keeps when the model is unfolded again for other skeletons."""
    return check.span, check.name


def _raising(check: Check) -> Check:
    """Return a check that holds where a flag is raised, or where any other check fails."""
    return replace(check, negated=check.negated ^ (check.role is not Role.FLAG))


def _flagging(plan: Plan, rules: Sequence[Check], flags: dict[str, Check]) -> Plan:
    """Return a plan with the same choices, for which a sieve says where each check holds."""
    raised = [replace(check, role=Role.FLAG, name=name) for name, check in flags.items()]
    return Plan([*rules, *raised], plan.choices)


def _real(candidates: Candidates, mask: int) -> int:
    """Keep the candidates that have a final state, and so reach the outcome."""
    if not candidates.space.skeleton.complete:
        return 0
    undetermined = mask & ~candidates.values.determined
    solved = self_dependent(candidates, undetermined) if undetermined else ()
    return reduce(or_, (same for states, same in solved if states), mask & ~undetermined)


class _Rules:
    """A plan's axioms, with the checks that only keep a choice inside its set told apart."""

    def __init__(self, plan: Plan) -> None:
        self.original = plan
        #: The axioms in the model's order, a `with` standing for having something to choose from.
        self.axioms: list[Check] = []
        #: Each implied check, with the number of axioms before it and the one made from it, if any.
        self.implied: list[tuple[Check, int, Check | None]] = []
        for check in plan.checks:
            if check.role is Role.AXIOM and not check.query.trivial:
                axiom = possibility(check) if check.implied else check
                if check.implied:
                    self.implied.append((check, len(self.axioms), axiom))
                self.axioms += filter(None, [axiom])
        checks = dict.fromkeys([*self.axioms, *(check for check, _, _ in self.implied)])
        self._names = {check: str(i) for i, check in enumerate(checks)}
        self.plan = _flagging(plan, [], {name: _raising(x) for x, name in self._names.items()})

    def failing(self, sifted: Sifted) -> dict[Check, int]:
        return {check: sifted.flags.get(name, 0) for check, name in self._names.items()}

    def failing_first(self, index: int) -> Iterator[list[Query]]:
        """Yield queries for candidates that one axiom is the first to reject, the best first."""
        queries = [x.query for x in self.axioms]
        first = [*queries[:index], queries[index].negation()]
        implied = [check.query for check, _, _ in self.implied]
        yield [*implied, *first, *queries[index + 1 :]]
        yield [*implied, *first]
        yield [*(check.query for check, before, _ in self.implied if before < index), *first]


def _sample(proposer: Proposer, rules: _Rules, sieve: Sieve, groups: _Groups) -> None:
    """Ask SAT for a few candidates of each axiom that has no example yet."""
    for index, axiom in reversed(list(enumerate(rules.axioms))):
        for queries in rules.failing_first(index):
            if _key(axiom) in groups.found:
                break
            for candidates in islice(proposer.proposals(queries, 64), _SAMPLE_BATCHES):
                sieve.add(candidates)
            sieve.finish()


@dataclass
class _Group:
    axiom: Check
    #: Its place among the model's axioms.
    place: int
    example: Example
    also: list[Check]
    count: int = 0
    alone: int = 0


class _Groups:
    """Rejected candidates by the first axiom that they fail."""

    def __init__(self) -> None:
        self.found: dict[Hashable, _Group] = {}
        self.complete = True
        #: Whether anything reaches the outcome, even by a choice outside its set.
        self.reached = False

    def add(self, rules: _Rules, _: int, sifted: Sifted) -> None:
        candidates, failing = sifted.candidates, rules.failing(sifted)
        left = _real(candidates, sifted.allowed)
        self.reached |= bool(left)
        for check, _place, axiom in rules.implied:
            left &= ~failing[check] | (failing[axiom] if axiom else 0)
        for place, axiom in enumerate(rules.axioms):
            if not (mine := left & failing[axiom]):
                continue
            left &= ~mine
            others = [x for x in rules.axioms if _key(x) != _key(axiom)]
            alone = mine & ~reduce(or_, map(failing.__getitem__, others), 0)
            example = Example(rules.original, candidates, alone or mine)
            also = [x for x in others if failing[x] & example.bit]
            group = self.found.setdefault(_key(axiom), _Group(axiom, place, example, also))
            if alone and not group.alone:
                group.axiom, group.example, group.also = axiom, example, also
            group.count += mine.bit_count()
            group.alone += alone.bit_count()

    def rejections(self) -> tuple[Rejection, ...]:
        """Models start with their basic axioms, so a later one tells more about a test."""
        return tuple(
            Rejection(
                x.example.violation(x.axiom, chosen=not any(c.implied for c in [x.axiom, *x.also])),
                x.count,
                x.alone,
                tuple(dict.fromkeys(check.label for check in x.also)),
            )
            for x in sorted(self.found.values(), key=lambda x: (not x.alone, -x.place))
        )
