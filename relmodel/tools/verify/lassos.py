"""A litmus test rewritten so that an execution that never ends is a finite one.

At the head of a loop a thread may move to a second copy of its code, whose events are in REPEATED.
It may stop there once it is back at that head with the same registers. If memory too is then as it
was, the threads can do the same again, for ever. A last thread probes memory to tell.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from relmodel.program.architecture import Architecture, event_set, relation
from relmodel.program.expressions import Address, Expr, Reg, op
from relmodel.program.instructions import (
    Assign,
    Assume,
    Either,
    Emit,
    Halt,
    If,
    Instruction,
    Jump,
    Label,
    Operation,
    flattened,
    loops_of,
)
from relmodel.program.litmus import Test, Thread
from relmodel.program.liveness import Use, live_registers
from relmodel.program.logic import all_of, any_of, implies, negation
from relmodel.program.stops import (
    FATE,
    REPEATING_NAMES,
    STOP,
    Fate,
    Finals,
    StopPoint,
    StopPoints,
    Unrolled,
)
from relmodel.tools.verify.findings import Progress
from relmodel.tools.verify.scheduling import is_fair

#: Comes before each label of the second copy.
AGAIN = "again: "
_HEAD = Reg("the head that it left")
_PROBES = ("PROBE-BEFORE", "PROBE-AFTER")
_Code = Iterator[tuple[int, Instruction]]


def with_probes(architecture: Architecture) -> Architecture:
    names = {
        **{name: event_set("reads that are no part of the test") for name in _PROBES},
        "probed": relation("what those read", f"all-rf ; [{' | '.join(_PROBES)}]"),
        "rf": relation("reads-from", f"rf ; [~({' | '.join(_PROBES)})]"),
    }
    return replace(architecture, own_names={**names, **architecture.own_names, **REPEATING_NAMES})


def _repeated(operation: Operation) -> Operation:
    def each(operations: Iterable[Operation]) -> tuple[Operation, ...]:
        return tuple(map(_repeated, operations))

    match operation:
        case Emit():
            return operation._replace(tags=operation.tags | {"REPEATED"})
        case Label(name):
            return Label(AGAIN + name)
        case Jump(label, _, _, until):
            return operation._replace(label=AGAIN + label, until=until and AGAIN + until)
        case If(_, then, otherwise):
            return operation._replace(then=each(then), otherwise=each(otherwise))
        case Either(ways):
            return Either(tuple(map(each, ways)))
        case Assume(_, for_ever) if for_ever is not None:
            return Assume(for_ever)
    return operation


def _writes(code: Iterable[Instruction]) -> list[Emit]:
    operations = (x for instruction in code for x in flattened(instruction.operations))
    return [x for x in operations if type(x) is Emit and x.value is not None]


def _aside(*operations: Operation) -> Instruction:
    return Instruction("", operations)


class _Rewriter:
    """Yields instructions, each after the number of the one that it comes from."""

    def __init__(self, test: Test, thread: int, stops: StopPoints, progress: Progress) -> None:
        self._test, self._thread, self._stops, self._progress = test, thread, stops, progress
        self._code = test.threads[thread].code
        self._heads = {head for head, _, _ in loops_of(self._code)}
        self._live = live_registers(self._code, (), Use.VALUE)
        self._waits = {i for x in test.waits if x.thread == thread for i in x.instructions}

    def stop(self, place: int, fate: Fate, text: str) -> StopPoint:
        return StopPoint(fate, text, self._test.position(self._thread, place))

    def blocked(self, place: int) -> StopPoint:
        return self.stop(place, Fate.BLOCKED, "waits for ever at a barrier")

    def unstarted(self) -> StopPoint | None:
        return self.stop(0, Fate.STALLED, "is never started") if self._code else None

    def _may_stop(self, stop: StopPoint) -> Either:
        return Either(((), self._stops.halt(stop)))

    def _parts(self, place: int) -> tuple[list[Operation], list[Operation]]:
        operations = self._code[place].operations
        labels: list[Operation] = [x for x in operations if type(x) is Label]
        return labels, [x for x in operations if type(x) is not Label]

    def first_copy(self, leaves: bool) -> _Code:
        """Unless it `leaves` for the second copy, it just ends where it would."""
        if self._progress is not Progress.FAIR and (unstarted := self.unstarted()):
            yield 0, _aside(self._may_stop(unstarted))
        for i, instruction in enumerate(self._code):
            labels, rest = self._parts(i)
            yield from [(i, _aside(*labels))] if labels else ()
            if i in self._heads:
                saves = (Assign(f"saved {x}", Reg(x)) for x in sorted(self._live[i]))
                move: tuple[Operation, ...] = (
                    *saves,
                    Assign(_HEAD.name, i + 1),
                    Jump(f"entry {i}"),
                )
                cut = self._stops.halt(self.stop(i, Fate.DISCARDED, "goes no further"))
                yield i, _aside(Either(((), move, cut) if leaves else ((), (Halt(),))))
            # Only under HSA may a thread that has started be left waiting.
            if self._progress is Progress.HSA and (_writes([instruction]) or i in self._waits):
                yield i, _aside(self._may_stop(self.stop(i, Fate.STALLED, "is never resumed")))
            yield i, Instruction(instruction.text, tuple(rest))
            if i in self._waits:
                yield i, _aside(self._may_stop(self.blocked(i)))

    def second_copy(self) -> _Code:
        if not self._heads:
            return
        yield 0, _aside(Halt())
        for i, instruction in enumerate(self._code):
            labels, rest = self._parts(i)
            yield from [(i, _aside(*map(_repeated, labels)))] if labels else ()
            if i in self._heads:
                same = (op("==", Reg(f"saved {x}"), Reg(x)) for x in sorted(self._live[i]))
                is_back = all_of([op("==", _HEAD, i + 1), *same])
                spins = self._may_stop(self.stop(i, Fate.SPINNING, "loops for ever"))
                yield i, _aside(If(is_back, (spins,)))
                yield i, _aside(Label(f"entry {i}"))
            yield i, Instruction(instruction.text, tuple(map(_repeated, rest)))
        yield 0, _aside(*self._stops.halt(self.stop(0, Fate.DISCARDED, "leaves its loop")))


def _thread(thread: Thread, code: Iterable[tuple[int, Instruction]]) -> Thread:
    code = list(code)
    offsets = [thread.offsets[place] for place, _ in code]
    return thread._replace(code=tuple(instruction for _, instruction in code), offsets=offsets)


def without_repeats(test: Test) -> Test:
    """Return a test whose loops go as far as those of the first copies, to find their bounds."""
    threads = [
        _thread(thread, _Rewriter(test, i, StopPoints(), Progress.FAIR).first_copy(leaves=False))
        for i, thread in enumerate(test.threads)
    ]
    return replace(test, threads=threads, observed=(), shown=0, conditions=(), filter=1)


def _probed(test: Test) -> list[Address]:
    """Return the locations that a loop may write."""
    loops = (x.code[head : end + 1] for x in test.threads for head, end, _ in loops_of(x.code))
    places = [write.address for code in loops for write in _writes(code)]
    if not all(isinstance(place, Address) for place in places):
        every = (x.address for thread in test.threads for x in _writes(thread.code))
        places += [*test.memory, *every]
        held = [*test.memory.values(), *(x for t in test.threads for _, x in t.registers)]
        places += [value for value in held if isinstance(value, Address)]
    return [place for place in dict.fromkeys(places) if isinstance(place, Address)]


def _barriers(
    test: Test, rewriters: Sequence[_Rewriter], stops: StopPoints, finals: Finals
) -> Iterator[Expr]:
    for thread, instructions, passes, passed_before, is_open in test.waits:
        numbers = (stops.number(rewriters[thread].blocked(i)) for i in instructions)
        is_waiting = any_of(op("==", finals.register(thread, STOP), x) for x in numbers)
        if instructions:
            yield implies(is_waiting, all_of([passed_before, negation(is_open)]))
            yield implies(negation(is_waiting), passes)


def with_lassos(test: Test, progress: Progress) -> Unrolled:
    stated = test.stated_filter if test.waits else test.filter
    finals = Finals(test.observed if test.waits or stated != 1 else ())
    stops, every = StopPoints(), range(len(test.threads))
    rewriters = [_Rewriter(test, i, stops, progress) for i in every]
    threads = [
        _thread(thread, [*own.first_copy(leaves=True), *own.second_copy()])
        for thread, own in zip(test.threads, rewriters, strict=True)
    ]
    probes = [
        Emit(frozenset({tag}), place, reads=True, result=f"{tag} {place}")
        for place in _probed(test)
        for tag in _PROBES
    ]
    threads += [Thread((_aside(*probes),), [0])] if probes else []
    for i in range(len(threads)):
        finals.register(i, FATE)
        finals.register(i, STOP)
    seen = [finals.register(len(every), probe.result or "") for probe in probes]
    is_restored = all_of(op("==", *pair) for pair in zip(seen[::2], seen[1::2], strict=True))
    stuck = (Fate.SPINNING, Fate.BLOCKED)
    ended = all_of(finals.ended(i, Fate.DONE, Fate.STALLED, *stuck) for i in every)
    started = [
        op("!=", finals.register(i, STOP), stops.number(stop)) if (stop := x.unstarted()) else 1
        for i, x in enumerate(rewriters)
    ]
    is_stuck = any_of(finals.ended(i, *stuck) for i in every)
    hangs = all_of([ended, is_stuck, is_restored, is_fair(test, progress, finals, started)])
    # The test's own filter is about final states.
    is_wanted = implies(all_of(finals.ended(i, Fate.DONE) for i in every), stated)
    filter_ = all_of([is_wanted, *_barriers(test, rewriters, stops, finals)])
    rewritten = replace(
        test, threads=threads, observed=finals.observed, shown=0, conditions=(), filter=filter_
    )
    spans = [[test.span.source.at(offset) for offset in x.offsets] for x in threads]
    return Unrolled(rewritten, stops, finals, spans, hangs)
