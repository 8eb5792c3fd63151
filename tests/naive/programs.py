"""The runs of a test's threads put together, and what a model allows of them."""

from collections import Counter
from itertools import product
from math import inf, prod
from typing import NamedTuple

from relmodel.algebra.plan import UNDEFINED_FLAG, Role
from relmodel.program.expressions import Invalid, compute
from tests.naive.relations import close, executions, holds
from tests.naive.threads import CUT, UNKNOWN, Event, Flow, Interpreter, evaluated

_COMBINATIONS_PER_RUN = 200


class NotComparable(Exception):
    """The model allows an execution in which a value may depend on itself."""


class TooLarge(Exception):
    pass


class Result(NamedTuple):
    #: Each final state's number of executions.
    states: dict
    flags: set
    #: Whether an allowed execution reaches the loop bound. None if it is up to the filter.
    cut_loops: bool | None


class Skeleton:
    """One run of each thread. The initial writes are numbered first, then each thread's events."""

    def __init__(self, test, runs):
        self.test, self.paths = test, runs
        self.stops = {run.stop for run in runs} - {None}
        observed = [x.place for x in test.observed if x.thread is None]
        accessed = [x.location for run in runs for x in run.events if x.location]
        self.events = [
            Event(
                frozenset({"W", "M", "IW", *test.location_tags.get(x.name, ())}),
                x,
                written=test.memory.get(x, 0),
            )
            for x in dict.fromkeys([*test.memory, *accessed, *observed])
        ]
        self.threads, self.starts = [-1] * len(self.events), []
        for thread, run in enumerate(runs):
            self.starts.append(len(self.events))
            self.events += run.events
            self.threads += [thread] * len(run.events)
        self.events = [
            x._replace(tags=x.tags.union(test.regions.get(x.location and x.location.name, ())))
            for x in self.events
        ]
        #: By location, the initial write and then the others.
        self.writes = {}
        for number, event in enumerate(self.events):
            if event.written is not None:
                self.writes.setdefault(event.location, []).append(number)
        self.sources = {
            read: [write for write in self.writes[event.location] if self._may_read(read, write)]
            for read, event in enumerate(self.events)
            if event.read is not None
        }
        self.finals = {x: self.writes[x][1:] or self.writes[x] for x in observed if not self.stops}

    def thread_of(self, event):
        return self.threads[event]

    def _site(self, event):
        thread = self.threads[event]
        return None if thread < 0 else (thread, self.events[event].instruction)

    def _may_read(self, read, write):
        r, w = self.events[read], self.events[write]
        same_instance = (self.threads[read], r.step) == (self.threads[write], w.step)
        if r.read != w.written or (same_instance and read <= write):
            return False
        return self.test.sources.get(self._site(read), self._site(write)) == self._site(write)

    def observed(self, finals):
        for place in self.test.observed:
            if place.thread is None:
                value = self.events[finals[place.place]].written
            else:
                value = self.paths[place.thread].registers.get(str(place.place), Flow(0)).value
            cast = "signed" if place.signed else "unsigned"
            yield compute(cast, (value, place.bits)) if place.bits else value


def _runs(test, unroll, most):
    """Return each thread's runs, with every guess that a chain of writes can produce.

    A guess of UNKNOWN reaches every write, so a value that justifies the branch to its own write,
    or that write's address, is found too. One that is computed from itself stays UNKNOWN.
    """
    guesses, rounds = {x: {value: None} for x, value in test.memory.items()}, 0
    while True:
        threads = [[] for _ in test.threads]
        for thread, runs in zip(test.threads, threads, strict=True):
            for run in Interpreter(thread, unroll, guesses).runs():
                runs.append(run)
                if len(runs) > most:
                    raise TooLarge
        grown = {x: dict(values) for x, values in guesses.items()}
        for event in (x for runs in threads for run in runs for x in run.events if x.location):
            values = grown.setdefault(event.location, {0: None})
            if event.written not in (None, UNKNOWN):
                values[event.written] = None
        # A chain starts at a constant, and each round follows it through one computed write.
        longest = sum(
            max((sum(x.computed for x in run.events) for run in runs), default=0)
            for runs in threads
        )
        rounds = rounds + 1 if grown.keys() == guesses.keys() else 0
        if grown == guesses or rounds > longest + 1:
            return threads
        guesses = grown


def skeletons(test, unroll=2, most=inf):
    """Yield the combinations of runs in which every guess is also written.

    Raises TooLarge if a thread has more than `most` runs, or they have too many combinations.
    """
    threads = _runs(test, unroll, most)
    if prod(map(len, threads)) > _COMBINATIONS_PER_RUN * most:
        raise TooLarge

    def offer(run):
        reads = {(x.location, x.read) for x in run.events if x.read is not None}
        needs = {(x, value) for x, value in reads if value != test.memory.get(x, 0)}
        return run, needs, {(x.location, x.written) for x in run.events}

    for offers in product(*([offer(run) for run in runs] for runs in threads)):
        runs, needs, gives = zip(*offers, strict=True)
        if set().union(*needs) <= set().union(*gives):
            skeleton = Skeleton(test, runs)
            if all(skeleton.sources.values()):
                yield skeleton


def _allowed(skeletons, plan):
    axioms = [check for check in plan.checks if check.role is Role.AXIOM]
    for skeleton in skeletons:
        for execution in executions(skeleton, plan):
            if all(holds(axiom, execution) for axiom in axioms):
                yield skeleton, execution


def _feeds_its_own_read(execution):
    """Whether what an instruction such as x86's INC writes comes round to its own read.

    That is no execution, though a model cannot say so where po does not join the two.
    """
    skeleton = execution.skeleton
    if skeleton.test.architecture.orders_within_instructions:
        return False
    data = {
        (start + a, start + b)
        for run, start in zip(skeleton.paths, skeleton.starts, strict=True)
        for a, b in run.edges.get("data", ())
    }
    flow = close(data | {(write, read) for read, write in execution.sources.items()})
    return any((b, a) in flow for a, b in data if execution.related("same-instance", a, b))


def result(test, model, skeletons):
    plan = model.plan(test.architecture, test.variants, {})
    assert not plan.error and not plan.facts and not model.is_detailed(test.architecture)
    states, flags, cut_loops = Counter(), set(), False
    for skeleton, execution in _allowed(skeletons, plan):
        # An unknown value is read from a write of an unknown value, and so on round a cycle.
        is_unknown = any(event.read == UNKNOWN for event in skeleton.events)
        if _feeds_its_own_read(execution):
            if is_unknown:
                continue
            # Known values fit the cycle, so one of its dependencies may be false.
            raise NotComparable(test.name)
        if is_unknown:
            raise NotComparable(test.name)
        assert skeleton.stops <= {CUT}, f"an allowed execution has a fault: {skeleton.stops}"
        if skeleton.stops:
            cut_loops = True if test.filter == 1 else None
            continue
        values = list(skeleton.observed(execution.finals))
        assert not any(isinstance(value, Invalid) for value in values)
        if evaluated(test.filter, dict(enumerate(map(Flow, values)))).value == 0:
            continue
        states[tuple(values[: test.shown])] += 1
        for check in plan.checks:
            if check.role is Role.FLAG and holds(check, execution):
                flags.add(check.name)
            if check.role is Role.UNDEFINED and not holds(check, execution):
                flags.add(UNDEFINED_FLAG)
    return Result(dict(states), flags, cut_loops)


def outcome(test, model, unroll=2):
    """Return the final states with their counts, and the flags."""
    return result(test, model, skeletons(test, unroll))[:2]
