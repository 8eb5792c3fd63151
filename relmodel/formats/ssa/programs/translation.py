"""One pass over a program: all its threads, as a test."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from relmodel.base.errors import InputError
from relmodel.formats import c
from relmodel.formats.c.dartagnan import C11_NAMES
from relmodel.formats.ssa.programs.code import Line
from relmodel.formats.ssa.programs.context import Pass, Program, Spawn
from relmodel.formats.ssa.programs.library import Library
from relmodel.formats.ssa.programs.objects import Objects
from relmodel.formats.ssa.programs.threads import JOINED, JOINING, Life
from relmodel.program.architecture import event_set, relation
from relmodel.program.expressions import Expr, op
from relmodel.program.instructions import Instruction
from relmodel.program.litmus import Test, Thread
from relmodel.program.logic import all_of, any_of, implies, negation
from relmodel.program.stops import FATE, REPEATING_NAMES, STOP, Fate, Finals, Unrolled

ARCHITECTURE = replace(
    c.ARCHITECTURE,
    unordered_operands=False,
    checks_sizes=True,
    dartagnan_names={
        **C11_NAMES,
        "STRONG": event_set("the writes of updates, which do not fail spuriously", "W & RMW"),
    },
    own_names={
        "SIGNAL": event_set("creations and ends of threads"),
        "AWAIT": event_set("starts of threads, and joins"),
        "QUERY": event_set("marks that are no part of the program"),
        "same-signal": relation("a creation and its starts, or a join and its ends"),
        **c.ARCHITECTURE.own_names,
        **REPEATING_NAMES,
        "po": relation("program order", "[~QUERY] ; po ; [~QUERY]"),
        "rf": relation("reads-from, and signals", "rf | [SIGNAL] ; same-signal ; [AWAIT]"),
        "X": event_set("what is a locked instruction on x86", "RMW | W & SC"),
        "MFENCE": event_set("what is a fence on x86", "F & SC"),
        "ALLOC": event_set("the writes by which an allocation starts"),
        "FREE": event_set("the writes by which an allocation ends"),
        "UNSET": event_set("writes that leave no value"),
        "LACKING": event_set("writes whose values may have unset bits"),
        "COPY": event_set("accesses that only move bytes"),
        "BLOCKED": event_set("those in STUCK that wait in a library function"),
        "UNLOCK": event_set("releases of a mutex"),
    },
)


class Translation(NamedTuple):
    #: Its test has no memory yet.
    unrolled: Unrolled
    objects: Objects
    lines: Sequence[Sequence[Line]]


def translate(program: Program) -> Translation:
    source = program.module.source
    if not (main := program.module.functions.get("main")):
        raise InputError("the program has no function main", source.at(0))
    run = Pass(program, Objects(program.module, program.debug, program.allocations))
    run.spawns.append(Spawn(main, 1))
    lives: list[Life] = []
    while len(lives) < len(run.spawns):
        lives.append(Library(run, len(lives)).life)
        lives[-1].run()
    lines = [life.lines() for life in lives]
    finals = Finals()
    for number in range(len(lines)):
        finals.register(number, FATE)
        finals.register(number, STOP)
    threads = [
        Thread(
            tuple(Instruction(line.text, line.operations) for line in own),
            [0] * len(own),
            name=f"thread {i} ({spawn.function.name})" if i else "main",
        )
        for i, (spawn, own) in enumerate(zip(run.spawns, lines, strict=True))
    ]
    filter_ = all_of(_agreements(run, finals))
    test = Test(
        source.name, ARCHITECTURE, source.at(0), threads, {}, finals.observed, 0, (), filter_
    )
    stuck, every = (Fate.SPINNING, Fate.BLOCKED), range(len(threads))
    quiet = (Fate.DONE, Fate.UNBORN, Fate.STALLED)
    ended = all_of(finals.ended(i, *quiet, *stuck) for i in every)
    hangs = all_of([ended, any_of(finals.ended(i, *stuck) for i in every)])
    spans = [[line.span for line in own] for own in lines]
    objects = run.objects
    unrolled = Unrolled(test, run.stops, finals, spans, hangs, True, objects.name, objects.shown)
    return Translation(unrolled, objects, lines)


def _agreements(run: Pass, finals: Finals) -> Iterator[Expr]:
    """A thread runs just if it is created, and a join returns just if its threads have ended."""
    for number, spawn in enumerate(run.spawns):
        if not spawn.is_certain:
            is_created = op("==", finals.register(spawn.parent, spawn.signal), 1)
            yield op("!=", is_created, finals.ended(number, Fate.UNBORN))
    for signal, (thread, joined) in run.joins.items():
        state = finals.register(thread, signal)
        ended = all_of(finals.ended(x, Fate.DONE) if x < len(run.spawns) else 0 for x in joined)
        yield implies(op("==", state, JOINED), ended)
        yield implies(op("==", state, JOINING), negation(ended))
