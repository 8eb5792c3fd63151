"""Verifying a C program: its loops are unrolled further until no execution reaches their bounds."""

from __future__ import annotations

from functools import partial

from relmodel.base.errors import InconclusiveError, UnsupportedError
from relmodel.engine.model import Model
from relmodel.formats.ssa.llvm.ir import Module
from relmodel.formats.ssa.programs.context import Program
from relmodel.formats.ssa.programs.translation import ARCHITECTURE
from relmodel.program.dartagnan import DIALECT
from relmodel.program.logic import all_of
from relmodel.tools.verify import checks
from relmodel.tools.verify.findings import Kind, Progress
from relmodel.tools.verify.passes import unrolled_program
from relmodel.tools.verify.scheduling import is_fair_to_program
from relmodel.tools.verify.search import Searcher

#: How often a loop may go round again, unless the user says. One that needs more seldom has an end.
_MOST_TURNS = 12
#: A program of many events gets only a few turns, as each further one multiplies the time.
_FEW_TURNS, _MANY_EVENTS = 3, 300
#: Once something is found, the bounds are raised only this many more times to look for more.
_FURTHER_ROUNDS = 1


def check_program(
    module: Module, model: Model, searcher: Searcher, unroll: int | None, progress: Progress
) -> None:
    plan = model.plan(ARCHITECTURE, frozenset(), {})
    if plan.error:
        raise plan.error
    if model.is_detailed(ARCHITECTURE):
        raise UnsupportedError("a catdep model, which is about a processor's registers")
    races = checks.race_flags(plan, is_program=True)
    architecture = checks.asking(ARCHITECTURE, races, is_program=True)
    frees = Kind.MEMORY in searcher.kinds
    may_not_start = Kind.HANG in searcher.kinds and progress is not Progress.FAIR
    program = Program(
        module,
        dependencies=checks.has_dependencies(plan),
        races=bool(races) and (frees or Kind.RACE in searcher.kinds),
        frees=frees,
        splits=DIALECT in model.variants,
        may_not_start=may_not_start,
        may_not_resume=may_not_start and progress is Progress.HSA,
    )
    most, further = _MOST_TURNS if unroll is None else unroll, _FURTHER_ROUNDS
    while True:
        unrolled, charts = unrolled_program(program)
        unrolled.test.architecture = architecture
        unrolled.hangs = all_of([unrolled.hangs, is_fair_to_program(unrolled, progress)])
        if further <= 0:
            limit = 0
        elif unroll is None and sum(len(chart.events) for chart in charts) > _MANY_EVENTS:
            limit = _FEW_TURNS
        else:
            limit = most
        searcher.run(unrolled, charts, may_grow=partial(program.is_below, limit))
        if searcher.refusal and not searcher.findings:
            raise UnsupportedError(searcher.refusal.text, searcher.refusal.span)
        if searcher.is_done or not searcher.cuts:
            return
        if searcher.findings:
            further -= 1
        for loop, stop in searcher.cuts.items():
            if (turns := program.bounds.get(loop, 0)) >= limit:
                message = f"{stop.text} still changes something after {turns + 1} turns"
                raise InconclusiveError(f"{message}; -unroll N allows more", stop.span)
            # Each further turn may multiply the work, so the steps are short.
            program.bounds[loop] = min(most, turns + 1 + turns // 3)
